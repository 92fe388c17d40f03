/* store/list.c: pages of secrets, scopes, identities and tokens. */
#include <inttypes.h>
#include <stdio.h>

#include "common/encoding.h"
#include "store/table.h"

#define TOKENS_WHERE                                                                               \
    SELECT_TOKENS " WHERE (created_at_ms, id) < ($1, $2) AND ($3 = '' OR identity_id = $3)"        \
                  " AND ($4 = '' OR subject = $4)"
#define NEWEST_FIRST " ORDER BY created_at_ms DESC, id DESC"

/* $5 is the time. */
static const char *const token_queries[] = {
    [TOKEN_ANY] = TOKENS_WHERE NEWEST_FIRST,
    /* Few of all tokens are active, so find those first, and then sort them. */
    [TOKEN_ACTIVE] = TOKENS_WHERE " AND id IN (SELECT id FROM tokens"
                                  " WHERE revoked_at_ms = 0 AND expires_at_ms > $5)" NEWEST_FIRST,
    [TOKEN_EXPIRED] = TOKENS_WHERE " AND revoked_at_ms = 0 AND expires_at_ms <= $5" NEWEST_FIRST,
    [TOKEN_REVOKED] = TOKENS_WHERE " AND revoked_at_ms <> 0" NEWEST_FIRST,
    [TOKEN_UNREVOKED] = TOKENS_WHERE " AND revoked_at_ms = 0" NEWEST_FIRST,
};

static bool select_tokens(struct db *db, const struct store_filter *filter, struct db_rows *rows,
                          struct err *err)
{
    struct slice cursor = slice_of(filter->cursor);
    uint64_t created_at_ms = INT64_MAX;

    if (!table_take_age(table_of(STORE_TOKEN), &cursor, &created_at_ms, err))
        return false;

    struct db_args args =
        DB_ARGS(DB_INT((int64_t)created_at_ms), DB_TEXT(cursor), DB_STRING(filter->owner_id),
                DB_STRING(filter->subject), DB_INT(filter->now_ms));
    if (filter->state != TOKEN_ACTIVE && filter->state != TOKEN_EXPIRED)
        args.count--;
    *rows = db_scan(db, token_queries[filter->state], args);
    return true;
}

static bool select_rows(struct db *db, enum store_kind kind, const struct store_filter *filter,
                        struct db_rows *rows, struct err *err)
{
    struct db_value after = DB_STRING(filter->cursor);

    switch (kind) {
    case STORE_SECRET:
        *rows = db_scan(db, SELECT_SECRETS " WHERE name > $1 ORDER BY name", DB_ARGS(after));
        return true;
    case STORE_SCOPE:
        *rows = db_scan(
            db, SELECT_SCOPES " WHERE name > $1 AND ($2 = '' OR secret_id = $2) ORDER BY name",
            DB_ARGS(after, DB_STRING(filter->owner_id)));
        return true;
    case STORE_CANARY:
        *rows = db_scan(db, SELECT_CANARIES " WHERE name > $1 ORDER BY name", DB_ARGS(after));
        return true;
    case STORE_IDENTITY:
        *rows = db_scan(db, SELECT_IDENTITIES " WHERE name > $1 ORDER BY name", DB_ARGS(after));
        return true;
    default:
        return select_tokens(db, filter, rows, err);
    }
}

static void make_cursor(enum store_kind kind, const struct db_rows *row,
                        char out[STORE_CURSOR_SIZE])
{
    struct slice id = db_bytes(row, COLUMN_ID), name = db_bytes(row, COLUMN_COPIES);

    if (kind == STORE_TOKEN)
        snprintf(out, STORE_CURSOR_SIZE, "%" PRId64 ".%.*s", db_int(row, COLUMN_COPIES),
                 SLICE_ARG(id));
    else
        snprintf(out, STORE_CURSOR_SIZE, "%.*s", SLICE_ARG(name));
}

/* A damaged row may hold any bytes. */
static json_t *untrusted_string(struct slice bytes)
{
    OWNED(buf_free) struct buf text = BUF(KIB);

    terminal_escape(slice_head(bytes, NAME_MAX_LEN), &text);
    return json_string(buf_string(&text));
}

static json_t *describe_damaged(enum store_kind kind, const struct db_rows *row)
{
    json_t *id = untrusted_string(db_bytes(row, COLUMN_ID));

    if (kind == STORE_TOKEN)
        return json_pack("{s:o, s:b}", "id", id, "damaged", true);
    return json_pack("{s:o, s:o, s:b}", "id", id, "name",
                     untrusted_string(db_bytes(row, COLUMN_COPIES)), "damaged", true);
}

static bool has_scope(const json_t *token, const char *scope)
{
    const json_t *names = json_object_get(token, "scopes");

    for (size_t i = 0; i < json_array_size(names); i++) {
        if (slice_is(json_slice(json_array_get(names, i)), scope))
            return true;
    }
    return false;
}

/* Leaves *out NULL if the filter passes over the row. */
static bool read_item(const struct store_txn *txn, enum store_kind kind,
                      const struct store_filter *filter, const struct db_rows *row, json_t **out,
                      struct err *err)
{
    if (!table_read(txn, table_of(kind), row, out, err)) {
        if (err->kind != &ERR_STORE_DAMAGED)
            return false;
        if (filter->job_id)
            return true;
        *out = describe_damaged(kind, row);
        return *out || fail_memory(err);
    }
    if ((filter->scope && !has_scope(*out, filter->scope)) ||
        (filter->job_id &&
         !slice_is(json_slice(json_object_get(*out, "job_id")), filter->job_id)) ||
        (filter->parent_id &&
         !slice_is(json_slice(json_object_get(*out, "parent_id")), filter->parent_id)))
        json_release(out);
    return true;
}

bool store_list(struct store_txn *txn, enum store_kind kind, const struct store_filter *filter,
                json_t **out, char next[STORE_CURSOR_SIZE], struct err *err)
{
    OWNED(json_release) json_t *items = json_array();
    OWNED(db_rows_close) struct db_rows rows = { 0 };
    char last[STORE_CURSOR_SIZE] = "";
    bool has_more = false;

    *out = NULL;
    if (!select_rows(txn->db, kind, filter, &rows, err))
        return false;
    while (!has_more && db_next(&rows)) {
        OWNED(json_release) json_t *item = NULL;
        if (!read_item(txn, kind, filter, &rows, &item, err))
            return false;
        has_more = item && filter->limit > 0 && json_array_size(items) == filter->limit;
        if (item && !has_more) {
            json_append(&items, json_incref(item));
            make_cursor(kind, &rows, last);
        }
    }
    if (!db_rows_ok(&rows, err))
        return false;
    if (!items)
        return fail_memory(err);
    db_rows_close(&rows); /* next may be the very cursor that the rows borrow */
    if (next)
        snprintf(next, STORE_CURSOR_SIZE, "%s", has_more ? last : "");
    *out = json_incref(items);
    return true;
}
