#include "store/family.h"

#include "common/policy/decide.h"
#include "store/table.h"

/* LIKE only saves parsing: each row that it finds is then checked. */
#define MENTIONS_TOKEN "root_id <> '' AND document LIKE '%' || $1 || '%'"

static const char *id_of(const json_t *token)
{
    return json_string_value(json_object_get(token, "id"));
}

const char *store_token_root(const json_t *token)
{
    const char *root = json_string_value(json_object_get(token, "root_id"));

    return root ? root : id_of(token);
}

static bool get_ancestor(struct store_txn *txn, const char *id, json_t **out, struct err *err)
{
    if (store_get(txn, STORE_TOKEN, id, out, err))
        return true;
    if (err->kind != &ERR_NOT_FOUND)
        return false;
    err_set(err, &ERR_STORE_DAMAGED, "token %s was deleted outside Locum", id);
    return fail_hint(err, "Issue its children again under another parent.");
}

bool store_token_ancestors(struct store_txn *txn, const json_t *token, json_t **out,
                           struct err *err)
{
    const json_t *ids = json_object_get(token, "ancestor_ids");
    OWNED(json_release) json_t *rows = json_array();

    *out = NULL;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_t *row = NULL;

        if (!get_ancestor(txn, json_string_value(json_array_get(ids, i)), &row, err))
            return false;
        json_append(&rows, row);
    }
    *out = json_incref(rows);
    return rows || fail_memory(err);
}

/* 1 for a child of id, 2 for a grandchild, and 0 for no descendant. */
static size_t generations_below(const json_t *row, const char *id)
{
    const json_t *ids = json_object_get(row, "ancestor_ids");

    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (slice_is(json_slice(json_array_get(ids, i)), id))
            return i + 1;
    }
    return 0;
}

static struct db_rows select_relatives(struct db *db, const json_t *token)
{
    struct db_value id = DB_STRING(id_of(token));

    /* A damaged row no longer says which family it is of. */
    if (json_object_get(token, "damaged"))
        return db_query(db, SELECT_TOKENS " WHERE " MENTIONS_TOKEN, DB_ARGS(id));
    return db_query(db, SELECT_TOKENS " WHERE " MENTIONS_TOKEN " AND root_id = $2",
                    DB_ARGS(id, DB_STRING(store_token_root(token))));
}

bool store_token_descendants(struct store_txn *txn, const json_t *token, json_t **out,
                             struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = select_relatives(txn->db, token);
    OWNED(json_release) json_t *found = json_array();

    *out = NULL;
    while (db_next(&rows)) {
        json_t *row = NULL;

        if (table_read(txn, table_of(STORE_TOKEN), &rows, &row, err))
            json_append(&found, row);
        else if (err->kind != &ERR_STORE_DAMAGED)
            return false;
    }
    if (!db_rows_ok(&rows, err))
        return false;

    *out = found ? json_array() : NULL;
    for (size_t generation = 1; generation <= POLICY_MAX_ANCESTORS; generation++) {
        for (size_t i = 0; i < json_array_size(found); i++) {
            if (generations_below(json_array_get(found, i), id_of(token)) == generation)
                json_append(out, json_incref(json_array_get(found, i)));
        }
    }
    return *out || fail_memory(err);
}

bool store_token_has_descendants(struct store_txn *txn, const json_t *token, bool *out,
                                 struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        txn->db,
        "SELECT 1 FROM tokens WHERE " MENTIONS_TOKEN " AND root_id = $2 AND id <> $1 LIMIT 1",
        DB_ARGS(DB_STRING(id_of(token)), DB_STRING(store_token_root(token))));

    *out = db_next(&rows);
    return db_rows_ok(&rows, err);
}

bool store_family_size(struct store_txn *txn, const json_t *token, struct family_size *out,
                       struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(txn->db,
                                   "SELECT COUNT(*), COALESCE(SUM(LENGTH(document)), 0) FROM tokens"
                                   " WHERE root_id <> '' AND root_id = $1",
                                   DB_ARGS(DB_STRING(store_token_root(token))));

    *out = (struct family_size){ 0 };
    if (db_next(&rows))
        *out = (struct family_size){ db_int(&rows, 0), db_int(&rows, 1) };
    return db_rows_ok(&rows, err);
}

static bool check_active(const json_t *token, int64_t now_ms, struct err *err)
{
    switch (store_token_state(token, now_ms)) {
    case TOKEN_ACTIVE:
        return true;
    case TOKEN_EXPIRED:
        err_set(err, &ERR_TOKEN_EXPIRED, "token %s has expired", id_of(token));
        return fail_hint(
            err, "Ask its issuer to renew it with `locum token renew`, or to issue another.");
    default:
        err_set(err, &ERR_TOKEN_REVOKED, "token %s was revoked", id_of(token));
        return fail_hint(err, "Ask its issuer for another.");
    }
}

/* A child's row already follows its ancestors' ends. They are read all the same, so that putting
 * back an old copy of that one row gains nothing. */
bool store_token_check_live(struct store_txn *txn, const json_t *token, int64_t now_ms,
                            struct err *err)
{
    OWNED(json_release) json_t *ancestors = NULL;

    if (!check_active(token, now_ms, err) || !store_token_ancestors(txn, token, &ancestors, err))
        return false;
    for (size_t i = 0; i < json_array_size(ancestors); i++) {
        if (!check_active(json_array_get(ancestors, i), now_ms, err))
            return false;
    }
    return true;
}
