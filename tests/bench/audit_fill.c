/* Adds a month of requests to a stopped broker's store, for audit.py, which names what it finds.
 *
 *     audit_fill STORE KEY_FILE EVENTS END_MS <TOKEN_IDS */
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/record.h"
#include "store/audit.h"

#define PERIOD_MS (30 * DAY_MS)
#define LARGE_COMMIT 4000
#define SMALL_COMMIT 4
#define MAX_RELATIVES 1001
#define NAME_SIZE 64

struct filler {
    uint64_t events, end_ms;
    char relatives[MAX_RELATIVES][NAME_SIZE];
    size_t relative_count;
    char token[NAME_SIZE], subject[NAME_SIZE], request[NAME_SIZE];
};

/* Scatters n, the same way in every run. */
static uint64_t mix(uint64_t n)
{
    n = (n + 1) * UINT64_C(0x9e3779b97f4a7c15);
    n = (n ^ (n >> 31)) * UINT64_C(0xbf58476d1ce4e5b9);
    return n ^ (n >> 29);
}

/* A tenth of the requests are a family's, whose members take turns. The others' tokens make about
 * 500 requests each, 20 tokens at a time. */
static struct slice token_of(struct filler *filler, uint64_t n, bool is_family)
{
    if (is_family)
        return slice_of(filler->relatives[n * filler->relative_count / filler->events]);
    snprintf(filler->token, NAME_SIZE, "tok_%016" PRIx64, mix(n / 10000 * 20 + n % 20));
    return slice_of(filler->token);
}

static struct record request_of(struct filler *filler, uint64_t n)
{
    uint64_t dice = mix(n);
    bool is_code = dice % 2, is_family = dice % 10 == 1;
    struct record record = {
        .result = { .outcome = OUTCOME_COMPLETE, .allowed = (dice >> 8) % 20 != 0, .status = 200 },
        .time_ms = (int64_t)(filler->end_ms - PERIOD_MS + n * PERIOD_MS / filler->events),
        .port = 443,
    };

    /* A stream is logged when it ends, up to a day after it began. */
    if ((dice >> 16) % 1000 == 0)
        record.time_ms -= (int64_t)((dice >> 32) % DAY_MS);
    snprintf(filler->request, NAME_SIZE, "req_%016" PRIx64, dice);
    snprintf(filler->subject, NAME_SIZE, "job-%" PRIu64, n % 20);
    record.text[RECORD_REQUEST_ID] = slice_of(filler->request);
    record.text[RECORD_TOKEN_ID] = token_of(filler, n, is_family);
    record.text[RECORD_SUBJECT] = n == filler->events / 2    ? S("once")
                                  : (dice >> 40) % 2000 == 0 ? S("scattered")
                                                             : slice_of(filler->subject);
    record.text[RECORD_SCOPE] = record.text[RECORD_SECRET] = is_code ? S("code") : S("model");
    record.text[RECORD_SCOPE_ID] = S("scp_0123456789abcdef");
    record.text[RECORD_SECRET_ID] = S("sec_0123456789abcdef");
    record.text[RECORD_HOST] = is_code ? S("code.test") : S("model.test");
    record.text[RECORD_RULE] = record.text[RECORD_HOST];
    record.text[RECORD_METHOD] = S("GET");
    record.text[RECORD_SCHEME] = S("https");
    record.text[RECORD_PATH] = S("/repos/example/project/issues/1234/comments");
    return record;
}

static bool fill(struct filler *filler, struct store *store, struct err *err)
{
    OWNED(buf_free) struct buf batch = BUF(64 * MIB);
    uint8_t encoded[RECORD_MAX_SIZE];

    for (uint64_t n = 0; n < filler->events;) {
        /* A quiet start, with a commit for every few requests. */
        uint64_t end = n + (n < filler->events / 100 ? SMALL_COMMIT : LARGE_COMMIT);

        buf_clear(&batch);
        for (; n < end && n < filler->events; n++) {
            struct record record = request_of(filler, n);
            record_encode(&record, encoded);
            record_batch_add(&batch, n, slice_make(encoded, record_size(&record)));
        }
        if (!buf_ok(&batch))
            return fail_memory(err);
        if (!store_audit_records(store, "bench", buf_slice(&batch), err))
            return false;
    }
    return true;
}

static bool run(char **arguments, struct err *err)
{
    static struct filler filler;
    OWNED(store_close) struct store *store = NULL;
    OWNED(buf_free) struct buf key = BUF(KIB);

    while (filler.relative_count < MAX_RELATIVES &&
           fgets(filler.relatives[filler.relative_count], NAME_SIZE, stdin)) {
        char *id = filler.relatives[filler.relative_count++];
        id[strcspn(id, "\n")] = '\0';
    }
    if (!slice_to_u64(slice_of(arguments[2]), INT32_MAX, &filler.events) ||
        !slice_to_u64(slice_of(arguments[3]), INT64_MAX, &filler.end_ms) ||
        filler.relative_count == 0)
        return fail(err, &ERR_INVALID, "it needs two numbers, and a token's id on each line");
    return file_read(arguments[1], &key, err) &&
           store_open(arguments[0], &(struct unlock){ UNLOCK_KEY_FILE, buf_slice(&key) }, &store,
                      err) &&
           fill(&filler, store, err);
}

int main(int argc, char **argv)
{
    struct err err = { .message = "usage: audit_fill STORE KEY_FILE EVENTS END_MS <TOKEN_IDS" };

    if (argc == 5 && sodium_init() >= 0 && run(argv + 1, &err))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err.message);
    return EXIT_FAILURE;
}
