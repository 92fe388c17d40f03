/* store/changes.c: the revocation counter, and the last changes that it counted. */
#include "store/grant.h"
#include "store/internal.h"

static bool set_counter(struct store_txn *txn, int64_t counter, struct err *err)
{
    txn->counter = counter;
    return db_run(txn->db, "UPDATE meta SET value = $1 WHERE name = 'counter'",
                  DB_ARGS(DB_INT(counter)), err);
}

bool changes_note(struct store_txn *txn, const char *id, bool ended, struct err *err)
{
    return set_counter(txn, txn->counter + 1, err) &&
           db_run(txn->db, "DELETE FROM changes WHERE counter <= $1 OR counter >= $2",
                  DB_ARGS(DB_INT(txn->counter - STORE_CHANGES_KEPT), DB_INT(txn->counter)), err) &&
           db_run(txn->db, "INSERT INTO changes (counter, id, ended) VALUES ($1, $2, $3)",
                  DB_ARGS(DB_INT(txn->counter), DB_STRING(id), DB_INT(ended)), err);
}

bool changes_reset(struct store_txn *txn, int64_t at_least, struct err *err)
{
    return set_counter(txn, int64_max(at_least, txn->counter) + 1, err) &&
           db_run(txn->db, "DELETE FROM changes", DB_NO_ARGS, err);
}

static bool read_changes(struct store_txn *txn, int64_t applied, struct store_changes *out,
                         struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT id, ended FROM changes WHERE counter > $1 ORDER BY counter",
                 DB_ARGS(DB_INT(applied)));

    while (db_next(&rows)) {
        struct slice id = db_bytes(&rows, 0);
        json_append(&out->changes, json_pack("{s:s%, s:b}", "id", (const char *)id.ptr, id.len,
                                             "ended", db_int(&rows, 1) != 0));
        out->secrets_changed |=
            slice_starts(id, S(SECRET_ID_PREFIX "_")) || slice_starts(id, S(CANARY_ID_PREFIX "_"));
    }
    return db_rows_ok(&rows, err);
}

bool store_changes_since(struct store_txn *txn, int64_t applied, struct store_changes *out,
                         struct err *err)
{
    *out = (struct store_changes){ .changes = json_array() };
    if (applied >= 0 && applied < txn->counter && !read_changes(txn, applied, out, err)) {
        json_release(&out->changes);
        return false;
    }
    /* Each step of the counter has one row, so fewer rows mean that some are gone. */
    if (applied < 0 || (int64_t)json_array_size(out->changes) != txn->counter - applied) {
        json_release(&out->changes);
        *out = (struct store_changes){ json_array(), .reset = true, .secrets_changed = true };
    }
    return out->changes || fail_memory(err);
}
