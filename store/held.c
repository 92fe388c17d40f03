#include "store/held.h"

#include "store/internal.h"

#define PAGE_TOKENS 256

bool store_tokens_held(struct store_txn *txn, int64_t at_ms, struct held_cursor *cursor,
                       json_t **out, struct err *err)
{
    const struct held_cursor after = *cursor;
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        txn->db,
        "SELECT created_at_ms, id FROM tokens WHERE (created_at_ms, id) > ($1, $2)"
        " AND created_at_ms < $3 AND expires_at_ms > $3"
        " AND (revoked_at_ms = 0 OR revoked_at_ms > $3) ORDER BY created_at_ms, id LIMIT $4",
        DB_ARGS(DB_INT(after.created_at_ms), DB_STRING(after.id), DB_INT(at_ms),
                DB_INT(PAGE_TOKENS)));

    *out = json_array();
    while (db_next(&rows)) {
        cursor->created_at_ms = db_int(&rows, 0);
        if (cursor->created_at_ms < 0 || !slice_is_token(db_bytes(&rows, 1)) ||
            !slice_to_string(db_bytes(&rows, 1), cursor->id, sizeof(cursor->id))) {
            err_set(err, &ERR_STORE_DAMAGED, "a token's id or age was edited outside Locum");
            return fail_hint(err, "Restore a backup.");
        }
        json_append(out, json_string(cursor->id));
    }
    return db_rows_ok(&rows, err) && (*out || fail_memory(err));
}
