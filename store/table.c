#include "store/table.h"

static const struct table tables[] = {
    [STORE_SECRET] = {
        .noun = "secret",
        .id_prefix = SECRET_ID_PREFIX,
        .copies = { { "name", DB_TYPE_TEXT } },
        .copy_count = 1,
        .by_id = SELECT_SECRETS " WHERE id = $1",
        .by_name = SELECT_SECRETS " WHERE name = $1",
        .insert = "INSERT INTO secrets (mac, id, document, name) VALUES ($1, $2, $3, $4)",
        .remove = "DELETE FROM secrets WHERE id = $1",
    },
    [STORE_SCOPE] = {
        .noun = "scope",
        .id_prefix = "scp",
        .copies = { { "name", DB_TYPE_TEXT }, { "secret_id", DB_TYPE_TEXT } },
        .copy_count = 2,
        .by_id = SELECT_SCOPES " WHERE id = $1",
        .by_name = SELECT_SCOPES " WHERE name = $1",
        .insert = "INSERT INTO scopes (mac, id, document, name, secret_id)"
                  " VALUES ($1, $2, $3, $4, $5)",
        .remove = "DELETE FROM scopes WHERE id = $1",
    },
    [STORE_IDENTITY] = {
        .noun = "identity",
        .id_prefix = IDENTITY_ID_PREFIX,
        .copies = { { "name", DB_TYPE_TEXT } },
        .copy_count = 1,
        .by_id = SELECT_IDENTITIES " WHERE id = $1",
        .by_name = SELECT_IDENTITIES " WHERE name = $1",
        .insert = "INSERT INTO identities (mac, id, document, name) VALUES ($1, $2, $3, $4)",
        .remove = "DELETE FROM identities WHERE id = $1",
    },
    [STORE_CANARY] = {
        .noun = "canary",
        .id_prefix = CANARY_ID_PREFIX,
        .copies = { { "name", DB_TYPE_TEXT } },
        .copy_count = 1,
        .by_id = SELECT_CANARIES " WHERE id = $1",
        .by_name = SELECT_CANARIES " WHERE name = $1",
        .insert = "INSERT INTO canaries (mac, id, document, name) VALUES ($1, $2, $3, $4)",
        .remove = "DELETE FROM canaries WHERE id = $1",
    },
    [STORE_TOKEN] = {
        .noun = "token",
        .id_prefix = "tok",
        .copies = { { "created_at_ms", DB_TYPE_INT }, { "expires_at_ms", DB_TYPE_INT },
                    { "revoked_at_ms", DB_TYPE_INT }, { "identity_id", DB_TYPE_TEXT },
                    { "subject", DB_TYPE_TEXT }, { "root_id", DB_TYPE_TEXT } },
        .copy_count = 6,
        .by_id = SELECT_TOKENS " WHERE id = $1",
        .insert = "INSERT INTO tokens (mac, id, document, created_at_ms, expires_at_ms,"
                  " revoked_at_ms, identity_id, subject, root_id)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        .remove = "DELETE FROM tokens WHERE id = $1",
    },
};

const struct table *table_of(enum store_kind kind)
{
    return &tables[kind];
}

static bool fail_damaged(const struct table *table, const struct db_rows *row, struct err *err)
{
    struct slice id = db_bytes(row, COLUMN_ID), name = db_bytes(row, COLUMN_COPIES);

    if (!table->by_name) {
        err_set(err, &ERR_STORE_DAMAGED, "token %.*s was edited outside Locum", SLICE_ARG(id));
        return fail_hint(err, "Revoke it with `locum token revoke`, and issue another.");
    }
    err_set(err, &ERR_STORE_DAMAGED, "%s '%.*s' (%.*s) was edited outside Locum", table->noun,
            SLICE_ARG(name), SLICE_ARG(id));
    return fail_hint(err, "Remove it with `locum %s remove` and add it again, or restore a backup.",
                     table->noun);
}

static bool check_row(const struct store_txn *txn, const struct table *table,
                      const struct db_rows *row, struct err *err)
{
    struct db_value columns[COLUMN_COPIES + TABLE_MAX_COPIES];
    size_t count = COLUMN_COPIES + table->copy_count;
    struct db_args covered = { columns + COLUMN_ID, count - COLUMN_ID };

    for (size_t i = COLUMN_ID; i < count; i++)
        columns[i] = db_column(row, i);
    return mac_matches(txn->keys->mac, table->noun, covered, db_bytes(row, COLUMN_MAC)) ||
           fail_damaged(table, row, err);
}

bool table_read(const struct store_txn *txn, const struct table *table, const struct db_rows *row,
                json_t **out, struct err *err)
{
    *out = NULL;
    return check_row(txn, table, row, err) && json_parse(db_bytes(row, COLUMN_DOCUMENT), out, err);
}

bool table_peek(const struct store_txn *txn, const struct table *table, const struct db_rows *row,
                json_t **out, struct err *err)
{
    const struct parsed_row checked = { db_bytes(row, COLUMN_ID), db_bytes(row, COLUMN_MAC),
                                        db_bytes(row, COLUMN_DOCUMENT) };

    *out = NULL;
    return check_row(txn, table, row, err) && parsed_get(&txn->store->parsed, &checked, out, err);
}

bool table_take_age(const struct table *table, struct slice *cursor, uint64_t *created_at_ms,
                    struct err *err)
{
    if (cursor->len == 0 ||
        (slice_take_u64(cursor, INT64_MAX, created_at_ms) && slice_take_prefix(cursor, S("."))))
        return true;
    err_set(err, &ERR_INVALID, "the cursor is not one from a list of %ss", table->noun);
    return fail_hint(err, "Pass the `next` of the page before, unchanged.");
}

bool table_write(struct store_txn *txn, const struct table *table, const json_t *document,
                 struct buf *text, struct err *err)
{
    struct db_value columns[COLUMN_COPIES + TABLE_MAX_COPIES];
    size_t count = COLUMN_COPIES + table->copy_count;
    uint8_t mac[MAC_SIZE];

    json_write(document, text);
    if (!buf_ok(text))
        return fail_buf(err, text, &ERR_TOO_LARGE, "the %s is larger than %zu MiB", table->noun,
                        text->limit / MIB);
    columns[COLUMN_ID] = DB_TEXT(json_slice(json_object_get(document, "id")));
    columns[COLUMN_DOCUMENT] = DB_TEXT(buf_slice(text));
    for (size_t i = 0; i < table->copy_count; i++) {
        const json_t *value = json_object_get(document, table->copies[i].key);
        bool is_int = table->copies[i].type == DB_TYPE_INT;
        columns[COLUMN_COPIES + i] =
            is_int ? DB_INT(json_integer_value(value)) : DB_TEXT(json_slice(value));
    }
    mac_compute(txn->keys->mac, table->noun,
                (struct db_args){ columns + COLUMN_ID, count - COLUMN_ID }, mac);
    columns[COLUMN_MAC] = DB_ARRAY(mac);

    txn->changed_rows = true;
    return db_run(txn->db, table->remove, DB_ARGS(columns[COLUMN_ID]), err) &&
           db_run(txn->db, table->insert, (struct db_args){ columns, count }, err);
}
