/* store/verify.c: proves the audit log whole, or names the first event that is not. */
#include "store/verify.h"

#include "store/internal.h"
#include "store/proof.h"

/* The checks below return false only when they cannot be made. */
static bool found(struct audit_verdict *verdict, const char *problem)
{
    verdict_blame(verdict, problem);
    return true;
}

/* Follows the chain through a block's lines, keeping the head after each. */
static bool check_lines(const struct block *block, struct audit_verdict *verdict,
                        struct head *heads, struct summary *summary, struct err *err)
{
    struct slice lines = block->lines, marks = block->marks;

    while (lines.len > 0) {
        struct slice line = slice_take_until(&lines, '\n');
        struct event event;

        if (summary->count == BLOCK_MAX_EVENTS)
            return found(verdict, "was inserted");
        if (!event_read(line, &event))
            return found(verdict, "was edited");
        verdict_follow(verdict, line, slice_head(marks, MARK_SIZE));
        if (!verdict_is_ok(verdict))
            return true;
        if (!summary_add(summary, &event, event_time_ms(&event), err))
            return false;
        heads[summary->count] = verdict->good;
        marks = slice_skip(marks, MARK_SIZE);
    }
    if (summary->count == 0 || verdict->good.seq < block->last_seq)
        return found(verdict, "is missing");
    return true;
}

static bool is_signed(const struct block *block, const struct audit_verdict *verdict)
{
    return block->last_seq == verdict->good.seq &&
           slice_equal(block->hash, slice_make(verdict->good.hash, HASH_SIZE)) &&
           slice_is(block->key_id, verdict->signer.id) &&
           head_is_signed(&verdict->good, &verdict->signer, block->signature);
}

bool verify_block(struct db *db, const struct block *block, struct audit_verdict *verdict,
                  struct crowd_check *crowd, struct summary *summary, struct err *err)
{
    struct head heads[BLOCK_MAX_EVENTS + 1]; /* heads[i] is the chain before event i */
    size_t hidden = 0;

    heads[0] = verdict->good;
    if (block->first_seq != verdict->good.seq + 1)
        return found(verdict, "is missing or out of order");
    if (block->encoding != BLOCK_ENCODING_PLAIN)
        return found(verdict, "is in a block with an unknown encoding");
    if (!check_lines(block, verdict, heads, summary, err))
        return false;
    if (!verdict_is_ok(verdict))
        return true;
    if (!is_signed(block, verdict)) {
        verdict->good = heads[0];
        return found(verdict, "starts a block that does not match its signature");
    }
    if (!summary_check(summary, db, block->first_seq, crowd, &hidden, err))
        return false;
    if (hidden == summary->count)
        return true;
    verdict->good = heads[hidden];
    return found(verdict, "is hidden from searches: the index was edited");
}

static bool check_blocks(struct db *db, int64_t from_seq, size_t limit,
                         struct audit_verdict *verdict, bool *has_more, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = blocks_from(db, from_seq);
    OWNED(crowd_check_free) struct crowd_check crowd = { 0 };
    struct block block;
    size_t count = 0;

    while (verdict_is_ok(verdict) && blocks_next(&rows, &block)) {
        OWNED(summary_free) struct summary summary = { 0 };

        *has_more = limit > 0 && count >= limit;
        if (*has_more)
            break;
        if (!verify_block(db, &block, verdict, &crowd, &summary, err))
            return false;
        count += summary.count;
    }
    return db_rows_ok(&rows, err);
}

static bool check_end(const struct store_txn *txn, struct audit_verdict *verdict, struct err *err)
{
    struct head head;

    if (!head_load(txn->db, txn->keys, &head, err))
        return false;
    if (head.seq > verdict->good.seq || txn->known_seq > verdict->good.seq)
        return found(verdict, "is missing: the log was cut short");
    if (head.seq == 0 || !head_equal(&head, &verdict->good))
        return found(verdict, "may be missing: the signed head was edited or removed");
    verdict_finish(verdict);
    return true;
}

static bool resume(struct db *db, int64_t cursor, struct audit_verdict *verdict, struct err *err)
{
    struct checkpoint end;

    if (!block_end(db, cursor, &end, err))
        return false;
    verdict->good = end.head;
    if (head_is_signed(&end.head, &verdict->signer, slice_make(end.signature, crypto_sign_BYTES)))
        return true;
    err_set(err, &ERR_CONFLICT, "the log has no signed block that ends at the cursor");
    return fail_hint(err, "It may have been restored meanwhile. Start the check again.");
}

bool store_audit_check(struct store *store, const struct audit_check *check,
                       struct audit_verdict *out, int64_t *next, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct audit_anchor anchor;
    bool has_more = false;

    *out = (struct audit_verdict){ 0 };
    *next = 0;
    if (!store_read(store, &txn, err) || !anchor_load(txn, &anchor, NULL, err))
        return false;
    signer_describe(txn->keys, &out->signer);

    struct head start = anchor_head(&anchor);
    bool resumes = check->cursor > anchor.seq;
    if ((check->checkpoint &&
         !checkpoint_read(check->checkpoint, &out->signer, &out->checkpoint, err)) ||
        !verdict_start(out, &start, err) || (resumes && !resume(txn->db, check->cursor, out, err)))
        return false;
    /* From the very start, since a search would show a block that was put before the anchor. */
    if (!check_blocks(txn->db, resumes ? check->cursor + 1 : INT64_MIN, check->limit, out,
                      &has_more, err))
        return false;
    if (has_more)
        *next = out->good.seq;
    return has_more || !verdict_is_ok(out) || check_end(txn, out, err);
}

static bool read_oldest_time(struct db *db, int64_t *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db, "SELECT min_time_ms FROM audit_blocks ORDER BY first_seq LIMIT 1", DB_NO_ARGS);

    *out = db_next(&rows) ? db_int(&rows, 0) : -1;
    return db_rows_ok(&rows, err);
}

bool store_audit_ends(struct store_txn *txn, struct audit_ends *out, struct err *err)
{
    struct head head;

    *out = (struct audit_ends){ 0 };
    signer_describe(txn->keys, &out->signer);
    if (!anchor_load(txn, &out->anchor, NULL, err) ||
        !read_oldest_time(txn->db, &out->oldest_ms, err) ||
        !store_audit_last_seq(txn, &out->last_seq, err) ||
        !head_load(txn->db, txn->keys, &head, err) ||
        !block_end(txn->db, head.seq, &out->checkpoint, err))
        return false;
    out->is_head_intact = head.seq > 0 && head.seq == out->last_seq && head.seq >= txn->known_seq &&
                          head_equal(&head, &out->checkpoint.head) &&
                          head_is_signed(&head, &out->signer,
                                         slice_make(out->checkpoint.signature, crypto_sign_BYTES));
    if (out->last_seq < head.seq || out->last_seq > COUNTER_MAX)
        out->last_seq = head.seq;
    return true;
}
