#include "store/approvals.h"

#include <inttypes.h>
#include <stdio.h>

#include "store/table.h"

#define CONTENTS_MAX_SIZE MIB

#define SELECT_APPROVALS                                                                           \
    "SELECT mac, id, document, created_at_ms, expires_at_ms, state, digest, token_id, family_id,"  \
    " identity_id, (SELECT revoked_at_ms FROM tokens WHERE tokens.id = approvals.token_id)"        \
    " FROM approvals"

const char *const APPROVAL_STATE_NAMES[] = { "all",  "pending", "approved",  "denied",
                                             "used", "expired", "cancelled", NULL };

static const struct table approvals = {
    .noun = "approval",
    .copies = { { "created_at_ms", DB_TYPE_INT },
                { "expires_at_ms", DB_TYPE_INT },
                { "state", DB_TYPE_TEXT },
                { "digest", DB_TYPE_TEXT },
                { "token_id", DB_TYPE_TEXT },
                { "family_id", DB_TYPE_TEXT },
                { "identity_id", DB_TYPE_TEXT } },
    .copy_count = 7,
    .insert = "INSERT INTO approvals (mac, id, document, created_at_ms, expires_at_ms, state,"
              " digest, token_id, family_id, identity_id)"
              " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
    .remove = "DELETE FROM approvals WHERE id = $1",
};

enum approval_state approval_state_of(const json_t *approval)
{
    struct slice name = json_slice(json_object_get(approval, "state"));

    for (size_t i = APPROVAL_PENDING; APPROVAL_STATE_NAMES[i]; i++) {
        if (slice_is(name, APPROVAL_STATE_NAMES[i]))
            return (enum approval_state)i;
    }
    return APPROVAL_ANY;
}

static bool set_state(json_t *approval, enum approval_state state, struct err *err)
{
    return json_object_set_new(approval, "state", json_string(APPROVAL_STATE_NAMES[state])) == 0 ||
           fail_memory(err);
}

static bool fail_damaged(struct err *err)
{
    err_set(err, &ERR_STORE_DAMAGED, "the approval was edited outside Locum");
    return fail_hint(err, "It no longer counts. Have the agent ask again.");
}

static bool read_row(const struct store_txn *txn, const struct db_rows *row, json_t **out,
                     struct err *err)
{
    OWNED(json_release) json_t *approval = NULL;

    *out = NULL;
    if (!table_read(txn, &approvals, row, &approval, err))
        return err->kind == &ERR_STORE_DAMAGED && fail_damaged(err);

    enum approval_state state = approval_state_of(approval);
    if (state == APPROVAL_PENDING || state == APPROVAL_APPROVED) {
        if (clock_wall_ms() >= json_integer_value(json_object_get(approval, "expires_at_ms")))
            state = APPROVAL_EXPIRED;
        else if (db_int(row, COLUMN_COPIES + approvals.copy_count) != 0)
            state = APPROVAL_CANCELLED;
    }
    if (!set_state(approval, state, err))
        return false;
    *out = json_incref(approval);
    return true;
}

/* The next row that is sound. *out is NULL after the last. */
static bool read_next(const struct store_txn *txn, struct db_rows *rows, json_t **out,
                      struct err *err)
{
    *out = NULL;
    while (db_next(rows)) {
        if (read_row(txn, rows, out, err))
            return true;
        if (err->kind != &ERR_STORE_DAMAGED)
            return false;
    }
    return db_rows_ok(rows, err);
}

bool store_approval_get(struct store_txn *txn, const char *id, json_t **out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, SELECT_APPROVALS " WHERE id = $1", DB_ARGS(DB_STRING(id)));

    *out = NULL;
    if (db_next(&rows))
        return read_row(txn, &rows, out, err);
    if (!db_rows_ok(&rows, err))
        return false;
    err_set(err, &ERR_NOT_FOUND, "there is no approval with that id");
    return fail_hint(err, "An id starts with '" APPROVAL_ID_PREFIX
                          "_'. List them with `locum approval list`.");
}

bool store_approval_find(struct store_txn *txn, const char *token_id, const char *digest,
                         json_t **out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db,
                 SELECT_APPROVALS " WHERE token_id = $1 AND digest = $2 AND expires_at_ms > $3"
                                  " AND state <> 'used' ORDER BY state, created_at_ms",
                 DB_ARGS(DB_STRING(token_id), DB_STRING(digest), DB_INT(clock_wall_ms())));

    if (!read_next(txn, &rows, out, err))
        return false;
    if (approval_state_of(*out) == APPROVAL_EXPIRED)
        json_release(out);
    return true;
}

#define SELECT_OF_TOKEN SELECT_APPROVALS " WHERE ($3 = '' OR token_id = $3)"
#define SELECT_PENDING SELECT_OF_TOKEN " AND state = 'pending' AND expires_at_ms > $4"
#define OLDEST_FIRST " AND (created_at_ms, id) > ($1, $2) ORDER BY created_at_ms, id"
#define NEWEST_FIRST " AND (created_at_ms, id) < ($1, $2) ORDER BY created_at_ms DESC, id DESC"

static bool select_page(struct db *db, const struct approval_filter *filter, struct db_rows *rows,
                        struct err *err)
{
    struct slice cursor = slice_of(filter->cursor);
    uint64_t created_at_ms = filter->newest_first ? INT64_MAX : 0;

    if (!table_take_age(&approvals, &cursor, &created_at_ms, err))
        return false;

    struct db_args args = DB_ARGS(DB_INT((int64_t)created_at_ms), DB_TEXT(cursor),
                                  DB_STRING(filter->token_id), DB_INT(clock_wall_ms()));
    if (filter->state == APPROVAL_PENDING) {
        *rows = db_scan(
            db, filter->newest_first ? SELECT_PENDING NEWEST_FIRST : SELECT_PENDING OLDEST_FIRST,
            args);
        return true;
    }
    args.count--;
    *rows = db_scan(
        db, filter->newest_first ? SELECT_OF_TOKEN NEWEST_FIRST : SELECT_OF_TOKEN OLDEST_FIRST,
        args);
    return true;
}

bool store_approval_list(struct store_txn *txn, const struct approval_filter *filter, json_t **out,
                         char next[STORE_CURSOR_SIZE], struct err *err)
{
    OWNED(json_release) json_t *items = json_array();
    OWNED(db_rows_close) struct db_rows rows = { 0 };

    *out = NULL;
    next[0] = '\0';
    if (!select_page(txn->db, filter, &rows, err))
        return false;
    while (items && !next[0]) {
        OWNED(json_release) json_t *item = NULL;
        const json_t *last = json_array_get(items, filter->limit - 1);

        if (!read_next(txn, &rows, &item, err))
            return false;
        if (!item)
            break;
        if (filter->state != APPROVAL_ANY && approval_state_of(item) != filter->state)
            continue;
        if (last)
            snprintf(next, STORE_CURSOR_SIZE, "%" PRId64 ".%.*s",
                     (int64_t)json_integer_value(json_object_get(last, "created_at_ms")),
                     SLICE_ARG(json_slice(json_object_get(last, "id"))));
        else
            json_append(&items, json_incref(item));
    }
    *out = json_incref(items);
    return *out || fail_memory(err);
}

bool store_approval_count(struct store_txn *txn, const char *family_id, const char *identity_id,
                          struct approval_counts *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db,
                 "SELECT COUNT(CASE WHEN family_id = $1 THEN 1 END),"
                 " COUNT(CASE WHEN identity_id = $2 AND $2 <> '' THEN 1 END)"
                 " FROM approvals WHERE state = 'pending' AND expires_at_ms > $3",
                 DB_ARGS(DB_STRING(family_id), DB_STRING(identity_id), DB_INT(clock_wall_ms())));

    *out = (struct approval_counts){ 0 };
    if (db_next(&rows))
        *out = (struct approval_counts){ db_int(&rows, 0), db_int(&rows, 1) };
    return db_rows_ok(&rows, err);
}

static bool save(struct store_txn *txn, json_t *approval, enum approval_state state,
                 struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(STORE_DOCUMENT_MAX_SIZE);

    return set_state(approval, state, err) && table_write(txn, &approvals, approval, &text, err);
}

static bool prune(struct db *db, int64_t expired_before_ms, struct err *err)
{
    return db_run(db,
                  "DELETE FROM sealed WHERE name IN (SELECT id FROM approvals"
                  " WHERE expires_at_ms < $1 AND id LIKE '" APPROVAL_ID_PREFIX "%')",
                  DB_ARGS(DB_INT(expired_before_ms)), err) &&
           db_run(db, "DELETE FROM approvals WHERE expires_at_ms < $1",
                  DB_ARGS(DB_INT(expired_before_ms)), err);
}

static bool seal_contents(struct store_txn *txn, const char *id, const json_t *contents,
                          struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(CONTENTS_MAX_SIZE);

    json_write(contents, &text);
    return buf_ok(&text) ? store_sealed_put(txn, id, buf_slice(&text), err) : fail_memory(err);
}

bool store_approval_contents(struct store_txn *txn, const json_t *approval, json_t **out,
                             struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(CONTENTS_MAX_SIZE);

    *out = NULL;
    if (!json_is_true(json_object_get(approval, "has_contents")))
        return true;
    if (store_sealed_get(txn, json_string_value(json_object_get(approval, "id")), &text, err))
        return json_parse(buf_slice(&text), out, err);
    return (err->kind == &ERR_NOT_FOUND || err->kind == &ERR_STORE_DAMAGED) && fail_damaged(err);
}

bool store_approval_insert(struct store_txn *txn, json_t *approval, const json_t *contents,
                           struct err *err)
{
    int64_t now_ms = clock_wall_ms();
    bool has_contents = json_object_size(contents) > 0;
    char id[ID_SIZE];

    id_generate(APPROVAL_ID_PREFIX, id);
    if (json_object_set_new(approval, "id", json_string(id)) != 0 ||
        json_object_set_new(approval, "created_at_ms", json_integer(now_ms)) != 0 ||
        json_object_set_new(approval, "has_contents", json_boolean(has_contents)) != 0)
        return fail_memory(err);
    return prune(txn->db, now_ms - APPROVAL_KEPT_MS, err) &&
           (!has_contents || seal_contents(txn, id, contents, err)) &&
           save(txn, approval, APPROVAL_PENDING, err);
}

bool store_approval_update(struct store_txn *txn, json_t *approval, enum approval_state state,
                           struct err *err)
{
    bool is_news = approval_state_of(approval) == APPROVAL_PENDING;

    return save(txn, approval, state, err) &&
           (!is_news ||
            changes_note(txn, json_string_value(json_object_get(approval, "id")), false, err));
}
