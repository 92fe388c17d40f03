#include "clients/audit/checker.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/audit/export_line.h"
#include "common/encoding.h"
#include "common/textfile.h"

/* A file with no proof on this many lines is something else. */
#define LINES_TO_RECOGNISE 1000
#define DECODED_AT_ONCE (64 * KIB)

#define CUT_SHORT "is missing: the export was cut short"
#define NOT_FIRST "is missing, edited or out of order: it should come first"

void checker_init(struct checker *checker, const struct signer *signer,
                  const struct head *checkpoint)
{
    *checker = (struct checker){ .verdict.signer = *signer,
                                 .undecoded = BUF(2 * DECODED_AT_ONCE),
                                 .line = BUF(EXPORT_LINE_MAX_SIZE),
                                 .event = BUF(EXPORT_LINE_MAX_SIZE) };
    if (checkpoint)
        checker->verdict.checkpoint = *checkpoint;
}

void checker_free(struct checker *checker)
{
    buf_free(&checker->undecoded);
    buf_free(&checker->line);
    buf_free(&checker->event);
}

static bool fail_not_export(struct err *err)
{
    err_set(err, &ERR_INVALID, "no line of it has a proof");
    return fail_hint(err, "Give the JSON Lines of 'locum audit export', as it wrote them. CSV, and "
                          "JSON that another tool rewrote, cannot be proved.");
}

static bool check_first_line(struct slice line, struct err *err)
{
    if (slice_starts(line, S("\x1f\x8b"))) {
        err_set(err, &ERR_INVALID, "it is compressed");
        return fail_hint(err, "Run: gzip -dc FILE | locum audit verify - --key KEY");
    }
    if (export_line_is_unprovable(line)) {
        err_set(err, &ERR_INVALID, "it is a filtered export, which cannot be proved");
        return fail_hint(err,
                         "Export with no filter but --since, --until, --from-seq and --to-seq.");
    }
    return true;
}

static bool check_key(const struct checker *checker, const struct line_proof *proof,
                      struct err *err)
{
    char id[AUDIT_KEY_ID_SIZE];

    sodium_bin2hex(id, sizeof(id), proof->key_id, sizeof(proof->key_id));
    if (strcmp(id, checker->verdict.signer.id) == 0)
        return true;
    err_set(err, &ERR_INVALID, "it says that the key %s signed it, and the key given is %s", id,
            checker->verdict.signer.id);
    return fail_hint(err, "If that is the right key, this is another log, or a forgery.");
}

static void blame_lost_start(struct checker *checker, const char *problem)
{
    checker->verdict.first_seq = checker->first_seq;
    checker->verdict.good.seq = checker->first_seq - 1;
    checker->bad_line_number = 1;
    verdict_blame(&checker->verdict, problem);
}

/* proof is NULL if the line has none. */
static bool seek_start(struct checker *checker, int64_t seq, const struct line_proof *proof,
                       struct err *err)
{
    checker->state = CHECKER_LOST;
    if (!proof)
        return checker->first_seq > 0 || checker->line_number < LINES_TO_RECOGNISE ||
               fail_not_export(err);
    if (checker->first_seq == 0)
        checker->first_seq = seq > 1 ? seq - 1 : 1;
    if (proof->is_last) {
        checker->first_seq = proof->first_seq;
        blame_lost_start(checker, NOT_FIRST);
    }
    return true;
}

static bool start(struct checker *checker, int64_t seq, const struct line_proof *proof,
                  struct err *err)
{
    checker->state = CHECKER_INSIDE;
    checker->first_seq = seq;
    checker->proved.seq = seq - 1;
    if (seq > 1)
        memcpy(checker->proved.hash, proof->previous, HASH_SIZE);
    return check_key(checker, proof, err) &&
           verdict_start(&checker->verdict, &checker->proved, err);
}

static void blame_unproved(struct checker *checker)
{
    checker->verdict.good = checker->proved;
    verdict_blame(&checker->verdict, "starts a block that does not match its signature");
}

static void check_range(struct checker *checker, const struct line_proof *proof)
{
    struct audit_verdict *verdict = &checker->verdict;
    bool is_signed = range_is_signed(proof->first_seq, &verdict->good, &verdict->signer,
                                     slice_make(proof->range_signature, crypto_sign_BYTES));

    if (!is_signed) {
        verdict_blame(verdict,
                      "may be missing: the end of the export does not match its signature");
    } else if (proof->first_seq != checker->first_seq) {
        checker->first_seq = proof->first_seq;
        memset(verdict->good.hash, 0, HASH_SIZE);
        blame_lost_start(checker, NOT_FIRST);
    }
    checker->state = CHECKER_AT_END;
}

static void check_signatures(struct checker *checker, const struct line_proof *proof)
{
    struct audit_verdict *verdict = &checker->verdict;

    if (!proof->is_signed && !proof->is_last)
        return;
    if (!head_is_signed(&verdict->good, &verdict->signer,
                        slice_make(proof->signature, crypto_sign_BYTES))) {
        blame_unproved(checker);
        return;
    }
    checker->proved = verdict->good;
    if (proof->is_last)
        check_range(checker, proof);
}

/* A line after the end of an export must start another, which goes on from it. */
static void check_join(struct checker *checker, int64_t seq, const struct line_proof *proof)
{
    struct audit_verdict *verdict = &checker->verdict;
    char problem[128];

    checker->state = CHECKER_INSIDE;
    checker->first_seq = seq;
    if (!proof || !proof->is_first) {
        verdict_blame(verdict, "was added after the end of the export");
    } else if (seq != verdict->good.seq + 1) {
        snprintf(problem, sizeof(problem),
                 "should start the next export, which starts at event %" PRId64 ": %s", seq,
                 seq > verdict->good.seq ? "there is a gap" : "they overlap, or are out of order");
        verdict_blame(verdict, problem);
    } else if (memcmp(proof->previous, verdict->good.hash, HASH_SIZE) != 0) {
        verdict_blame(verdict, "does not follow from the export before it: the log was restored or "
                               "rewritten between them");
    }
}

static void follow(struct checker *checker, const struct line_proof *proof)
{
    struct slice event = buf_slice(&checker->event);

    verdict_follow(&checker->verdict, event, slice_make(proof->mark, MARK_SIZE));
    if (verdict_is_ok(&checker->verdict))
        check_signatures(checker, proof);
    else if (printable_ascii_len(event) < event.len)
        verdict_blame(&checker->verdict,
                      "was edited, or rewritten by a tool such as jq: it is no longer ASCII");
}

/* A first line whose `seq` or `previous` was edited must not say where the export starts. */
static bool is_start(const struct checker *checker, int64_t seq, const struct line_proof *proof)
{
    struct head head = { .seq = seq - 1 };

    memcpy(head.hash, proof->previous, HASH_SIZE);
    head_advance(&head, buf_slice(&checker->event));
    return proof->is_first && head.seq > 0 && memcmp(head.hash, proof->mark, MARK_SIZE) == 0;
}

static bool check_line(struct checker *checker, struct slice line, bool is_ended, struct err *err)
{
    struct slice open_event = { 0 };
    struct line_proof read;
    const struct line_proof *proof = export_line_read(line, &open_event, &read) ? &read : NULL;
    int64_t seq = line_seq(line);

    buf_clear(&checker->event);
    buf_add(&checker->event, open_event);
    buf_add_byte(&checker->event, '}');
    if (!buf_ok(&checker->event))
        return fail_memory(err);
    if (checker->state == CHECKER_AT_START) {
        if (!check_first_line(line, err))
            return false;
        if (!proof || !is_start(checker, seq, proof))
            return seek_start(checker, seq, proof, err);
        if (!start(checker, seq, proof, err))
            return false;
    }
    if (checker->state == CHECKER_LOST)
        return seek_start(checker, seq, proof, err);
    if (checker->state == CHECKER_AT_END)
        check_join(checker, seq, proof);
    if (!verdict_is_ok(&checker->verdict))
        return true;
    if (!proof)
        verdict_blame(&checker->verdict,
                      is_ended && !slice_is(line, EXPORT_FAILED) ? "was edited" : CUT_SHORT);
    else
        follow(checker, proof);
    return true;
}

static bool end_line(struct checker *checker, bool is_ended, struct err *err)
{
    struct slice line = buf_slice(&checker->line);

    checker->line_number++;
    while (line.len > 0 && ascii_in(line.ptr[line.len - 1], "\r \t"))
        line.len--;
    line = slice_skip(line, slice_starts(line, S("\xef\xbb\xbf")) ? 3 : 0);
    if (line.len > 0 && !check_line(checker, line, is_ended, err))
        return false;
    if (!verdict_is_ok(&checker->verdict) && checker->bad_line_number == 0)
        checker->bad_line_number = checker->line_number;
    buf_clear(&checker->line);
    return true;
}

static bool feed_text(struct checker *checker, struct slice text, struct err *err)
{
    while (text.len > 0 && verdict_is_ok(&checker->verdict)) {
        size_t len = slice_find(text, '\n');

        buf_add(&checker->line, slice_head(text, len));
        if (!buf_ok(&checker->line))
            return fail(err, &ERR_TOO_LARGE, "line %" PRId64 " is longer than any event",
                        checker->line_number + 1);
        if (len < text.len && !end_line(checker, true, err))
            return false;
        text = slice_skip(text, len + 1);
    }
    return true;
}

/* `undecoded` always starts with the byte order mark, and keeps what is half a character. */
static bool feed_utf16(struct checker *checker, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(4 * DECODED_AT_ONCE);
    struct buf *bytes = &checker->undecoded;
    size_t len = bytes->len - bytes->len % 2;
    uint8_t last_high_byte = bytes->ptr[len - (checker->encoding == CHECKER_UTF16_LE ? 1 : 2)];

    if ((last_high_byte & 0xfc) == 0xd8)
        len -= 2;
    if (!text_decode(slice_make(bytes->ptr, len), &text, err))
        return false;
    memmove(bytes->ptr + 2, bytes->ptr + len, bytes->len - len);
    bytes->len -= len - 2;
    return feed_text(checker, buf_slice(&text), err);
}

static bool feed_piece(struct checker *checker, struct slice piece, struct err *err)
{
    if (checker->encoding == CHECKER_UTF8)
        return feed_text(checker, piece, err);
    buf_add(&checker->undecoded, piece);
    if (!buf_ok(&checker->undecoded))
        return fail_memory(err);

    struct slice bytes = buf_slice(&checker->undecoded);
    if (bytes.len < 2)
        return true;
    checker->encoding = slice_starts(bytes, S("\xff\xfe"))   ? CHECKER_UTF16_LE
                        : slice_starts(bytes, S("\xfe\xff")) ? CHECKER_UTF16_BE
                                                             : CHECKER_UTF8;
    return checker->encoding == CHECKER_UTF8 ? feed_text(checker, bytes, err)
                                             : feed_utf16(checker, err);
}

bool checker_feed(struct checker *checker, struct slice bytes, struct err *err)
{
    for (; bytes.len > 0 && verdict_is_ok(&checker->verdict);
         bytes = slice_skip(bytes, DECODED_AT_ONCE)) {
        if (!feed_piece(checker, slice_head(bytes, DECODED_AT_ONCE), err))
            return false;
    }
    return true;
}

bool checker_finish(struct checker *checker, struct err *err)
{
    if (verdict_is_ok(&checker->verdict) && !end_line(checker, false, err))
        return false;
    if (!verdict_is_ok(&checker->verdict))
        return true;
    if (checker->state == CHECKER_AT_START) {
        err_set(err, &ERR_INVALID, "it is empty, which proves nothing");
        return fail_hint(err, "Make it again with 'locum audit export --output FILE'.");
    }
    if (checker->state == CHECKER_LOST && checker->first_seq == 0)
        return fail_not_export(err);
    if (checker->state == CHECKER_LOST)
        blame_lost_start(checker, "is missing or edited, and earlier ones may be: the export has "
                                  "lost both its start and its end");
    verdict_finish(&checker->verdict);
    if (verdict_is_ok(&checker->verdict) && checker->state != CHECKER_AT_END)
        verdict_blame(&checker->verdict, CUT_SHORT);
    return true;
}

int64_t checker_signed_seq(const struct checker *checker)
{
    const struct audit_verdict *verdict = &checker->verdict;

    if (checker->proved.seq < verdict->first_seq)
        return verdict->first_seq - 1;
    return checker->proved.seq < verdict->good.seq ? checker->proved.seq : verdict->good.seq;
}
