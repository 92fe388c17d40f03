#include "store/rows.h"

#include "common/clock.h"
#include "store/table.h"

static int64_t int_of(const json_t *document, const char *key)
{
    return json_integer_value(json_object_get(document, key));
}

static const char *string_of(const json_t *document, const char *key)
{
    const char *string = json_string_value(json_object_get(document, key));

    return string ? string : "";
}

static bool set_int(json_t *document, const char *key, int64_t value)
{
    return json_object_set_new(document, key, json_integer(value)) == 0;
}

/* Moves to the one row that sql selects by an id or a name. */
static bool select_row(struct store_txn *txn, const struct table *table, const char *sql,
                       const char *key, struct db_rows *rows, struct err *err)
{
    if (!sql)
        return fail(err, &ERR_INTERNAL, "a %s has no name", table->noun);
    *rows = db_query(txn->db, sql, DB_ARGS(DB_STRING(key)));
    if (db_next(rows))
        return true;
    if (!db_rows_ok(rows, err))
        return false;
    err_set(err, &ERR_NOT_FOUND, "there is no %s '%s'", table->noun, key);
    return fail_hint(err, "List them with `locum %s list`.", table->noun);
}

bool store_get(struct store_txn *txn, enum store_kind kind, const char *id, json_t **out,
               struct err *err)
{
    const struct table *table = table_of(kind);
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    *out = NULL;
    return select_row(txn, table, table->by_id, id, &rows, err) &&
           table_read(txn, table, &rows, out, err);
}

bool store_find(struct store_txn *txn, enum store_kind kind, const char *name, json_t **out,
                struct err *err)
{
    const struct table *table = table_of(kind);
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    *out = NULL;
    return select_row(txn, table, table->by_name, name, &rows, err) &&
           table_read(txn, table, &rows, out, err);
}

bool store_peek(struct store_txn *txn, enum store_kind kind, const char *id, json_t **out,
                struct err *err)
{
    const struct table *table = table_of(kind);
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    *out = NULL;
    return select_row(txn, table, table->by_id, id, &rows, err) &&
           table_peek(txn, table, &rows, out, err);
}

bool store_peek_named(struct store_txn *txn, enum store_kind kind, const char *name, json_t **out,
                      struct err *err)
{
    const struct table *table = table_of(kind);
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    *out = NULL;
    return select_row(txn, table, table->by_name, name, &rows, err) &&
           table_peek(txn, table, &rows, out, err);
}

bool store_find_id(struct store_txn *txn, enum store_kind kind, const char *name, char id[ID_SIZE],
                   struct err *err)
{
    const struct table *table = table_of(kind);
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    if (!select_row(txn, table, table->by_name, name, &rows, err))
        return false;
    if (slice_to_string(db_bytes(&rows, COLUMN_ID), id, ID_SIZE))
        return true;
    err_set(err, &ERR_STORE_DAMAGED, "the id of %s '%s' was edited outside Locum", table->noun,
            name);
    return fail_hint(err, "Restore a backup.");
}

enum token_state store_token_state(const json_t *token, int64_t now_ms)
{
    if (int_of(token, "revoked_at_ms") != 0)
        return TOKEN_REVOKED;
    return now_ms < int_of(token, "expires_at_ms") ? TOKEN_ACTIVE : TOKEN_EXPIRED;
}

static bool check_name_free(struct store_txn *txn, enum store_kind kind, const json_t *document,
                            struct err *err)
{
    const char *noun = table_of(kind)->noun, *name = NULL;
    char holder[ID_SIZE];

    if (!json_need_string(document, "name", &name, err) ||
        !name_check(noun, slice_of(name), true, err))
        return false;
    if (!store_find_id(txn, kind, name, holder, err))
        return err->kind == &ERR_NOT_FOUND;
    if (strcmp(holder, string_of(document, "id")) == 0)
        return true;
    err_set(err, &ERR_CONFLICT, "%s '%s' already exists", noun, name);
    if (kind == STORE_CANARY)
        return fail_hint(err, "Choose another name, or remove that one first.");
    return fail_hint(err, "Choose another name, or change that one with `locum %s %s`.", noun,
                     kind == STORE_SCOPE ? "edit" : "rotate");
}

/* previous is NULL for a new row. */
static bool save(struct store_txn *txn, enum store_kind kind, json_t *document,
                 const json_t *previous, struct buf *text, struct err *err)
{
    int64_t now_ms = clock_wall_ms();

    if (!set_int(document, "version", int_of(previous, "version") + 1) ||
        !set_int(document, "created_at_ms",
                 previous ? int_of(previous, "created_at_ms") : now_ms) ||
        !set_int(document, "updated_at_ms", now_ms))
        return fail_memory(err);
    if (kind != STORE_TOKEN && !check_name_free(txn, kind, document, err))
        return false;
    return table_write(txn, table_of(kind), document, text, err);
}

static bool insert(struct store_txn *txn, enum store_kind kind, json_t *document, struct buf *text,
                   struct err *err)
{
    char id[ID_SIZE];

    /* Tokens come by the thousand, and several indexes are in the order of their ids. */
    (kind == STORE_TOKEN ? id_generate_in_order : id_generate)(table_of(kind)->id_prefix, id);
    if (json_object_set_new(document, "id", json_string(id)) != 0)
        return fail_memory(err);
    /* No grant can hold a new row, but injectors keep a catalog of all secrets. */
    return save(txn, kind, document, NULL, text, err) &&
           (kind != STORE_SECRET || changes_note(txn, id, false, err));
}

static bool update(struct store_txn *txn, enum store_kind kind, json_t *document, struct buf *text,
                   struct err *err)
{
    OWNED(json_release) json_t *previous = NULL;
    const char *id = string_of(document, "id");

    if (!store_get(txn, kind, id, &previous, err))
        return false;
    if (kind == STORE_TOKEN && int_of(previous, "revoked_at_ms") != 0) {
        err_set(err, &ERR_CONFLICT, "token %s is revoked", id);
        return fail_hint(err, "Issue another with `locum token issue`.");
    }
    if (kind == STORE_CANARY) /* its value never changes */
        return save(txn, kind, document, previous, text, err);
    bool ended = kind == STORE_TOKEN && int_of(document, "revoked_at_ms") != 0;
    return save(txn, kind, document, previous, text, err) &&
           (kind == STORE_IDENTITY ? meters_note_identity(txn, previous, document, err)
                                   : changes_note(txn, id, ended, err));
}

static bool check_not_secret(enum store_kind kind, struct err *err)
{
    return kind != STORE_SECRET ||
           fail(err, &ERR_INTERNAL, "a secret is stored only with its value");
}

bool store_insert(struct store_txn *txn, enum store_kind kind, json_t *document, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(STORE_DOCUMENT_MAX_SIZE);

    return check_not_secret(kind, err) && insert(txn, kind, document, &text, err);
}

bool store_update(struct store_txn *txn, enum store_kind kind, json_t *document, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(STORE_DOCUMENT_MAX_SIZE);

    return check_not_secret(kind, err) && update(txn, kind, document, &text, err);
}

bool store_secret_put(struct store_txn *txn, json_t *definition, const json_t *values,
                      struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(STORE_DOCUMENT_MAX_SIZE);
    OWNED(buf_free) struct buf plain = BUF(STORE_DOCUMENT_MAX_SIZE);
    bool is_new = string_of(definition, "id")[0] == '\0';

    if (!json_is_object(values))
        return fail(err, &ERR_INVALID, "a secret needs a value");
    json_write(values, &plain);
    if (!buf_ok(&plain))
        return fail_memory(err);
    return (is_new ? insert : update)(txn, STORE_SECRET, definition, &text, err) &&
           sealed_write(txn, string_of(definition, "id"), buf_slice(&text), buf_slice(&plain), err);
}

/* A grant leaves out removed scopes, and with them their denials. So removing one leaves proof. */
static bool mark_removed(struct store_txn *txn, const char *id, struct err *err)
{
    uint8_t mac[MAC_SIZE];

    mac_compute(txn->keys->mac, "removed", DB_ARGS(DB_STRING(id)), mac);
    return db_run(txn->db,
                  "INSERT INTO removed (id, mac) VALUES ($1, $2)"
                  " ON CONFLICT (id) DO UPDATE SET mac = excluded.mac",
                  DB_ARGS(DB_STRING(id), DB_ARRAY(mac)), err);
}

bool scope_check_removed(struct store_txn *txn, const char *id, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT mac FROM removed WHERE id = $1", DB_ARGS(DB_STRING(id)));

    if (db_next(&rows) &&
        mac_matches(txn->keys->mac, "removed", DB_ARGS(DB_STRING(id)), db_bytes(&rows, 0)))
        return true;
    if (!db_rows_ok(&rows, err))
        return false;
    err_set(err, &ERR_STORE_DAMAGED, "scope %s was deleted outside Locum", id);
    return fail_hint(err, "Add the scope again and issue another token, or restore a backup.");
}

static bool remove_values(struct store_txn *txn, const char *id, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows scopes =
        db_query(txn->db, "SELECT name FROM scopes WHERE secret_id = $1", DB_ARGS(DB_STRING(id)));

    if (db_next(&scopes)) {
        struct slice name = db_bytes(&scopes, 0);
        return fail(err, &ERR_CONFLICT, "scope '%.*s' still holds the secret", SLICE_ARG(name));
    }
    return db_rows_ok(&scopes, err) &&
           db_run(txn->db, "DELETE FROM minted WHERE secret_id = $1", DB_ARGS(DB_STRING(id)),
                  err) &&
           db_run(txn->db, "DELETE FROM sealed WHERE name = $1", DB_ARGS(DB_STRING(id)), err);
}

static bool remove_dependents(struct store_txn *txn, enum store_kind kind, const char *id,
                              struct err *err)
{
    switch (kind) {
    case STORE_SECRET:
        return remove_values(txn, id, err) && changes_note(txn, id, true, err);
    case STORE_SCOPE:
        return mark_removed(txn, id, err) && changes_note(txn, id, true, err);
    case STORE_CANARY:
        return db_run(txn->db, "DELETE FROM sealed WHERE name = $1", DB_ARGS(DB_STRING(id)), err) &&
               changes_note(txn, id, false, err);
    case STORE_IDENTITY:
        return credentials_remove(txn, id, err);
    default:
        return fail(err, &ERR_INTERNAL, "a token is revoked, not removed");
    }
}

bool store_remove(struct store_txn *txn, enum store_kind kind, const char *id, struct err *err)
{
    const struct table *table = table_of(kind);
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    if (!select_row(txn, table, table->by_id, id, &rows, err))
        return false;
    db_rows_close(&rows);
    txn->changed_rows = true;
    return remove_dependents(txn, kind, id, err) &&
           db_run(txn->db, table->remove, DB_ARGS(DB_STRING(id)), err);
}

static json_t *damaged_token(const char *id, int64_t now_ms)
{
    return json_pack("{s:s, s:b, s:[], s:[], s:I, s:I}", "id", id, "damaged", true, "scope_ids",
                     "scopes", "created_at_ms", (json_int_t)now_ms, "expires_at_ms",
                     (json_int_t)now_ms);
}

bool store_token_revoke(struct store_txn *txn, const char *id, json_t **out, bool *changed,
                        struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(STORE_DOCUMENT_MAX_SIZE + KIB);
    OWNED(json_release) json_t *token = NULL;
    int64_t now_ms = clock_wall_ms();

    *out = NULL;
    *changed = false;
    if (!store_get(txn, STORE_TOKEN, id, &token, err)) {
        if (err->kind != &ERR_STORE_DAMAGED)
            return false;
        token = damaged_token(id, now_ms);
    }
    if (int_of(token, "revoked_at_ms") == 0) {
        /* Never 0, which means unrevoked, even on a clock that was reset. */
        if (!set_int(token, "revoked_at_ms", now_ms > 0 ? now_ms : 1))
            return fail_memory(err);
        if (!save(txn, STORE_TOKEN, token, token, &text, err) || !changes_note(txn, id, true, err))
            return false;
        *changed = true;
    }
    *out = json_incref(token);
    return true;
}
