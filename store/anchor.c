#include "store/anchor.h"

#include "common/json_memory.h"
#include "store/internal.h"

#define CARRIED_MAX_SIZE (256 * MIB)
#define PURPOSE "audit anchor"

const char *const DEFINING_EVENTS[] = {
    "secret.added",    "secret.rotated",   "secret.logged_in", "secret.removed",
    "scope.added",     "scope.edited",     "scope.removed",    "identity.added",
    "identity.edited", "identity.rotated", "identity.removed", NULL,
};

static bool read_carried(struct slice text, json_t **out, struct err *err)
{
    return json_try_parse(text, JSON_ALLOW_NUL, out, NULL, err) && (*out || fail_memory(err));
}

bool anchor_load(struct store_txn *txn, struct audit_anchor *out, json_t **carried, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT seq, hash, until_ms, carried, mac FROM audit_anchor WHERE id = 1",
                 DB_NO_ARGS);
    bool is_sound = db_next(&rows) && mac_matches(txn->keys->mac, PURPOSE,
                                                  DB_ARGS(db_column(&rows, 0), db_column(&rows, 1),
                                                          db_column(&rows, 2), db_column(&rows, 3)),
                                                  db_bytes(&rows, 4));

    *out = (struct audit_anchor){ 0 };
    if (is_sound && db_copy_bytes(&rows, 1, out->hash, HASH_SIZE)) {
        out->seq = db_int(&rows, 0);
        out->until_ms = db_int(&rows, 2);
    }
    return db_rows_ok(&rows, err) &&
           (!carried || read_carried(is_sound ? db_bytes(&rows, 3) : S("[]"), carried, err));
}

bool store_audit_anchor(struct store *store, struct audit_anchor *out, json_t **carried,
                        struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_read(store, &txn, err) && anchor_load(txn, out, carried, err);
}

bool anchor_save(struct store_txn *txn, const struct audit_anchor *anchor, const json_t *carried,
                 struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(CARRIED_MAX_SIZE);
    uint8_t mac[MAC_SIZE];

    json_write(carried, &text);
    if (!buf_ok(&text))
        return fail_buf(err, &text, &ERR_TOO_LARGE,
                        "no room for the definitions that outlive their events");

    struct db_args row =
        DB_ARGS(DB_INT(anchor->seq), DB_ARRAY(anchor->hash), DB_INT(anchor->until_ms),
                DB_TEXT(buf_slice(&text)), DB_ARRAY(mac));
    mac_compute(txn->keys->mac, PURPOSE, (struct db_args){ row.values, row.count - 1 }, mac);
    return db_run(txn->db,
                  "INSERT INTO audit_anchor (id, seq, hash, until_ms, carried, mac)"
                  " VALUES (1, $1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE"
                  " SET seq = $1, hash = $2, until_ms = $3, carried = $4, mac = $5",
                  row, err);
}

struct head anchor_head(const struct audit_anchor *anchor)
{
    struct head head = { .seq = anchor->seq };

    memcpy(head.hash, anchor->hash, HASH_SIZE);
    return head;
}
