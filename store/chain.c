#include "store/chain.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "store/internal.h"
#include "store/summary.h"

struct chain {
    bool has_head;
    struct head head;
    uint8_t signature[crypto_sign_BYTES]; /* of the last block written */

    /* The open block. */
    struct buf lines;
    uint8_t marks[BLOCK_MAX_EVENTS * MARK_SIZE];
    struct summary summary;

    /* The open event. */
    bool has_event;
    size_t line_start;
    int64_t time_ms;
    char time_text[TIME_TEXT_SIZE]; /* kept for the next, which often has the same time */
};

struct chain *chain_new(void)
{
    struct chain *chain = calloc(1, sizeof(*chain));

    if (chain) {
        chain->lines = BUF(BLOCK_FULL_SIZE + EVENT_MAX_SIZE);
        chain->time_ms = -1;
    }
    return chain;
}

void chain_free(struct chain **chain)
{
    if (!*chain)
        return;
    buf_free(&(*chain)->lines);
    summary_free(&(*chain)->summary);
    free(*chain);
    *chain = NULL;
}

static void clear_block(struct chain *chain)
{
    if (chain->lines.capacity > MIB)
        buf_free(&chain->lines);
    buf_clear(&chain->lines);
    summary_free(&chain->summary);
}

void chain_reset(struct chain *chain)
{
    clear_block(chain);
    chain->has_head = chain->has_event = false;
    chain->head = (struct head){ 0 };
}

void chain_start(struct chain *chain)
{
    chain->has_head = true;
}

bool chain_is_in_event(const struct chain *chain)
{
    return chain->has_event;
}

int64_t chain_seq(const struct chain *chain)
{
    return chain->head.seq;
}

static bool write_block(struct store_txn *txn, struct err *err)
{
    struct chain *chain = txn->chain;
    const struct summary *summary = &chain->summary;
    int64_t first_seq = chain->head.seq - (int64_t)summary->count + 1;
    struct signer signer;

    signer_describe(txn->keys, &signer);
    head_sign(&chain->head, txn->keys->sign, chain->signature);
    if (!db_run(
            txn->db,
            "INSERT INTO audit_blocks (first_seq, last_seq, min_time_ms, max_time_ms, hash, key_id,"
            " signature, encoding, times, marks, lines)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
            DB_ARGS(DB_INT(first_seq), DB_INT(chain->head.seq), DB_INT(summary->min_time_ms),
                    DB_INT(summary->max_time_ms), DB_ARRAY(chain->head.hash), DB_STRING(signer.id),
                    DB_ARRAY(chain->signature), DB_INT(BLOCK_ENCODING_PLAIN),
                    DB_BYTES(summary_times(summary)),
                    DB_BYTES(slice_make(chain->marks, summary->count * MARK_SIZE)),
                    DB_BYTES(buf_slice(&chain->lines))),
            err) ||
        !summary_save(summary, txn->db, first_seq, err))
        return false;
    clear_block(chain);
    return true;
}

static void start_line(struct chain *chain, int64_t time_ms, const char *type)
{
    struct buf *line = &chain->lines;

    time_ms = time_ms < 0 ? 0 : time_ms > TIME_MAX_MS ? TIME_MAX_MS : time_ms;
    if (time_ms != chain->time_ms)
        time_format(time_ms, chain->time_text);
    chain->time_ms = time_ms;
    chain->has_event = true;
    chain->line_start = line->len;
    buf_add(line, S("{\"seq\":"));
    buf_add_u64(line, (uint64_t)chain->head.seq + 1);
    buf_add(line, S(",\"time\":\""));
    buf_add_string(line, chain->time_text);
    buf_add(line, S("\",\"type\":\""));
    buf_add_string(line, type);
    buf_add_byte(line, '"');
}

/* Where the stored blocks end, believed only so far as to find free numbers. */
static bool read_last_block(struct db *db, struct head *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        db,
        "SELECT first_seq, last_seq, hash FROM audit_blocks WHERE first_seq BETWEEN 1 AND $1"
        " ORDER BY first_seq DESC LIMIT 1",
        DB_ARGS(DB_INT(COUNTER_MAX)));

    *out = (struct head){ 0 };
    if (db_next(&rows)) {
        int64_t first_seq = db_int(&rows, 0), last_seq = db_int(&rows, 1);
        bool is_sane =
            first_seq > 0 && last_seq >= first_seq && last_seq - first_seq < BLOCK_MAX_EVENTS;
        out->seq = is_sane ? last_seq : first_seq;
        db_copy_bytes(&rows, 2, out->hash, HASH_SIZE);
    }
    return db_rows_ok(&rows, err);
}

/* Going on from a forged head would sign it, and stopping would block the revocations and the
 * restore that must follow. So the log goes on, with the break on record for good. */
static bool load_head(struct store_txn *txn, struct err *err)
{
    struct chain *chain = txn->chain;
    struct head last_block;

    if (!head_load(txn->db, txn->keys, &chain->head, err) ||
        !read_last_block(txn->db, &last_block, err))
        return false;
    chain->has_head = true;
    if (chain->head.seq > 0 && chain->head.seq >= last_block.seq &&
        chain->head.seq >= txn->known_seq)
        return true;

    chain->head = last_block;
    start_line(chain, clock_wall_ms(), EVENT_BROKEN);
    buf_add(&chain->lines, S(",\"actor\":\"locum\",\"reason\":\"the head of the log had been "
                             "edited, removed or moved back\""));
    return chain_close_event(txn, NULL, err);
}

bool chain_open_event(struct store_txn *txn, int64_t time_ms, const char *type, struct buf **line,
                      struct err *err)
{
    if (!txn->chain || txn->chain->has_event)
        return fail(err, &ERR_INTERNAL, "this transaction cannot take an audit event");
    if (!txn->chain->has_head && !load_head(txn, err))
        return false;
    start_line(txn->chain, time_ms, type);
    *line = &txn->chain->lines;
    return true;
}

/* Signed bytes can never be changed, so they must be safe to print and to save in any encoding. */
static void make_line_ascii(struct chain *chain)
{
    struct slice line = slice_skip(buf_slice(&chain->lines), chain->line_start);
    struct slice rest = slice_skip(line, printable_ascii_len(line));

    if (rest.len == 0 || !buf_ok(&chain->lines))
        return;

    OWNED(buf_free) struct buf ascii = BUF(EVENT_MAX_SIZE);
    json_to_ascii(rest, &ascii);
    chain->lines.len -= rest.len;
    buf_add(&chain->lines, buf_slice(&ascii));
    chain->lines.failed |= !buf_ok(&ascii);
}

bool chain_close_event(struct store_txn *txn, const struct event *known, struct err *err)
{
    struct chain *chain = txn->chain;
    struct event event;

    make_line_ascii(chain);
    buf_add(&chain->lines, S("}\n"));
    if (!buf_ok(&chain->lines))
        return fail(err, &ERR_INTERNAL, "no room in memory for the audit event");

    struct slice line = slice_skip(buf_slice(&chain->lines), chain->line_start);
    line.len--;
    if (!known && !event_read(line, &event))
        return fail(err, &ERR_INTERNAL, "an audit event is malformed");
    head_advance(&chain->head, line);
    memcpy(chain->marks + chain->summary.count * MARK_SIZE, chain->head.hash, MARK_SIZE);
    if (!summary_add(&chain->summary, known ? known : &event, chain->time_ms, err))
        return false;

    bool is_full = chain->summary.count == BLOCK_MAX_EVENTS || chain->lines.len >= BLOCK_FULL_SIZE;
    if (is_full && !write_block(txn, err))
        return false;
    chain->has_event = false;
    return true;
}

bool chain_finish(struct store_txn *txn, struct err *err)
{
    struct chain *chain = txn->chain;

    if (chain->has_event)
        return fail(err, &ERR_INTERNAL, "an audit event of this transaction failed");
    if (!chain->has_head)
        return true;
    if (chain->summary.count > 0 && !write_block(txn, err))
        return false;
    return head_save(txn->db, txn->keys, &chain->head, chain->signature, err);
}
