/* store/prune.c: removes the oldest blocks of the audit log, and moves its anchor past them.
 *
 * A batch is proved in a snapshot first, so pruning never destroys the evidence of a break, and the
 * writer is held only to delete. */
#include "common/clock.h"
#include "common/json_memory.h"
#include "store/internal.h"
#include "store/proof.h"
#include "store/verify.h"

#define BATCH_EVENTS 8192
#define BATCH_BLOCKS 512

struct batch {
    struct head start;
    struct audit_anchor anchor; /* as it will be */
    json_t *carried;
    struct audit_verdict verdict;
    bool is_full;
};

static void batch_free(struct batch *batch)
{
    json_decref(batch->carried);
}

static bool changes_a_definition(const struct event *event)
{
    struct slice type = event->fields[AUDIT_TYPE];

    if (!event_unquote(&type))
        return false;
    for (const char *const *defining = DEFINING_EVENTS; *defining; defining++) {
        if (slice_is(type, *defining))
            return true;
    }
    return false;
}

static const json_t *id_in(const json_t *event, const char *state)
{
    return json_object_get(json_object_get(event, state), "id");
}

static bool has_type(const json_t *event, const char *type)
{
    return slice_is(json_slice(json_object_get(event, "type")), type);
}

/* A login has no state, and names its secret only by name. */
static bool outdates(const json_t *event, const json_t *earlier)
{
    const json_t *after = id_in(event, "after");

    if (!has_type(earlier, "secret.logged_in"))
        return json_equal(after ? after : id_in(event, "before"), id_in(earlier, "after"));
    return (has_type(event, "secret.logged_in") || has_type(event, "secret.removed")) &&
           json_equal(json_object_get(event, "secret"), json_object_get(earlier, "secret"));
}

static bool carry(json_t *carried, struct slice line, struct err *err)
{
    OWNED(json_release) json_t *event = NULL;

    if (!json_try_parse(line, JSON_ALLOW_NUL, &event, NULL, err) || !event)
        return fail_memory(err);
    for (size_t i = json_array_size(carried); i > 0; i--) {
        if (outdates(event, json_array_get(carried, i - 1)))
            json_array_remove(carried, i - 1);
    }
    if (!id_in(event, "after") && !has_type(event, "secret.logged_in"))
        return true;
    return json_array_append(carried, event) == 0 || fail_memory(err);
}

static bool take_block(struct batch *batch, const struct block *block, int64_t max_time_ms,
                       struct err *err)
{
    for (struct slice lines = block->lines; lines.len > 0;) {
        struct slice line = slice_take_until(&lines, '\n');
        struct event event;

        if (event_read(line, &event) && changes_a_definition(&event) &&
            !carry(batch->carried, line, err))
            return false;
    }
    batch->anchor.seq = batch->verdict.good.seq;
    memcpy(batch->anchor.hash, batch->verdict.good.hash, HASH_SIZE);
    if (max_time_ms > batch->anchor.until_ms)
        batch->anchor.until_ms = max_time_ms;
    return true;
}

static bool choose_blocks(struct db *db, int64_t before_ms, struct batch *batch, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = blocks_from(db, batch->start.seq + 1);
    OWNED(crowd_check_free) struct crowd_check crowd = { 0 };
    struct block block;

    for (size_t count = 1; !batch->is_full && blocks_next(&rows, &block); count++) {
        OWNED(summary_free) struct summary summary = { 0 };

        if (!verify_block(db, &block, &batch->verdict, &crowd, &summary, err))
            return false;
        if (!verdict_is_ok(&batch->verdict) || summary.max_time_ms >= before_ms)
            break;
        if (!take_block(batch, &block, summary.max_time_ms, err))
            return false;
        batch->is_full =
            count == BATCH_BLOCKS || batch->anchor.seq - batch->start.seq >= BATCH_EVENTS;
    }
    return db_rows_ok(&rows, err);
}

static bool plan(struct store *store, const struct audit_pruning *pruning, struct batch *batch,
                 struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    if (!store_read(store, &txn, err) || !anchor_load(txn, &batch->anchor, &batch->carried, err))
        return false;
    if (pruning->dry_run && pruning->cut.seq > batch->anchor.seq) {
        batch->anchor.seq = pruning->cut.seq;
        memcpy(batch->anchor.hash, pruning->cut.hash, HASH_SIZE);
    }
    batch->start = anchor_head(&batch->anchor);
    signer_describe(txn->keys, &batch->verdict.signer);
    return verdict_start(&batch->verdict, &batch->start, err) &&
           choose_blocks(txn->db, pruning->before_ms, batch, err);
}

static bool unindex(struct db *db, const struct block *block, struct err *err)
{
    OWNED(summary_free) struct summary summary = { 0 };

    for (struct slice lines = block->lines; lines.len > 0;) {
        struct event event;

        if (summary.count == BLOCK_MAX_EVENTS ||
            !event_read(slice_take_until(&lines, '\n'), &event))
            return fail(err, &ERR_STORE_DAMAGED, "the audit log was edited while it was pruned");
        if (!summary_add(&summary, &event, event_time_ms(&event), err))
            return false;
    }
    return summary_remove(&summary, db, block->first_seq, err);
}

static bool remove_blocks(struct db *db, const struct batch *batch, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = blocks_from(db, batch->start.seq + 1);
    struct block block;

    while (blocks_next(&rows, &block) && block.first_seq <= batch->anchor.seq) {
        if (!unindex(db, &block, err))
            return false;
    }
    if (!db_rows_ok(&rows, err))
        return false;
    db_rows_close(&rows);
    return db_run(db, "DELETE FROM audit_blocks WHERE first_seq BETWEEN $1 AND $2",
                  DB_ARGS(DB_INT(batch->start.seq + 1), DB_INT(batch->anchor.seq)), err);
}

/* A spool's mark keeps its records from being in the log twice, so it goes with the last of them.
 */
static bool forget_spools(struct db *db, const struct batch *batch, struct err *err)
{
    return db_run(db, "DELETE FROM spools WHERE last_seq <= $1", DB_ARGS(DB_INT(batch->anchor.seq)),
                  err);
}

/* Another broker may have pruned, or a restore have come between. */
static bool is_current(struct store_txn *txn, const struct batch *batch, bool *out, struct err *err)
{
    struct head cut = anchor_head(&batch->anchor);
    struct audit_anchor anchor;
    struct checkpoint end;

    if (!anchor_load(txn, &anchor, NULL, err) || !block_end(txn->db, cut.seq, &end, err))
        return false;
    *out = anchor.seq == batch->start.seq && head_equal(&end.head, &cut);
    return true;
}

static json_t *describe(const struct batch *batch)
{
    struct head cut = anchor_head(&batch->anchor);
    char hash[AUDIT_HASH_TEXT_SIZE], until[TIME_TEXT_SIZE];

    head_format(&cut, hash);
    time_format(batch->anchor.until_ms, until);
    return json_pack("{sI sI ss ss}", "from_seq", (json_int_t)batch->start.seq + 1, "to_seq",
                     (json_int_t)cut.seq, "hash", hash, "until", until);
}

static bool apply(struct store *store, const struct batch *batch, const struct store_actor *actor,
                  bool *applied, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    if (!store_write(store, &txn, err) || !is_current(txn, batch, applied, err))
        return false;
    /* The event comes first: it goes on from the last block, which may be among these. */
    return !*applied ||
           (store_audit(txn, "audit.pruned", actor, describe(batch), err) &&
            remove_blocks(txn->db, batch, err) && forget_spools(txn->db, batch, err) &&
            anchor_save(txn, &batch->anchor, batch->carried, err) && store_commit(&txn, err));
}

static bool prune_events(struct store *store, struct audit_pruning *pruning,
                         const struct store_actor *actor, struct err *err)
{
    OWNED(batch_free) struct batch batch = { 0 };
    bool applied = true;

    if (!plan(store, pruning, &batch, err))
        return false;

    int64_t count = batch.anchor.seq - batch.start.seq;
    if (count > 0 && !pruning->dry_run && !apply(store, &batch, actor, &applied, err))
        return false;
    if (!applied)
        return true;
    pruning->events += count;
    pruning->cut = anchor_head(&batch.anchor);
    pruning->is_done = !batch.is_full;
    if (verdict_is_ok(&batch.verdict))
        return true;
    err_set(err, &ERR_STORE_DAMAGED, "pruning stops at a break in the audit log: %s",
            batch.verdict.problem);
    return fail_hint(err, "The events from there on are kept as evidence, until a restore.");
}

bool store_audit_prune(struct store *store, struct audit_pruning *pruning,
                       const struct store_actor *actor, struct err *err)
{
    if (!pruning->token_cursor[0]) {
        if (!prune_events(store, pruning, actor, err))
            return false;
        if (!pruning->is_done || pruning->dry_run)
            return true;
    }
    bool ok = ended_tokens_remove(store, pruning->token_cursor, actor, &pruning->tokens, err);
    pruning->is_done = ok && !pruning->token_cursor[0];
    return ok;
}
