/* store/ended.c: removes the tokens that ended before the audit log now starts. One stays for as
 * long as anything names it, so no review, search or grant finds it missing. */
#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "store/event.h"
#include "store/family.h"
#include "store/index.h"
#include "store/internal.h"
#include "store/proof.h"

#define PAGE_TOKENS 128

static int64_t time_in(const json_t *token, const char *key)
{
    return json_integer_value(json_object_get(token, key));
}

/* One that has only lapsed can be renewed. A row that is damaged has no times, and is evidence. */
static bool had_ended(const json_t *token, int64_t at_ms)
{
    int64_t end_ms = time_in(token, "revoked_at_ms");

    if (end_ms == 0)
        end_ms = time_in(token, "max_expires_at_ms");
    return end_ms > 0 && end_ms <= at_ms;
}

static bool is_in_log(struct db *db, const struct audit_anchor *anchor, const char *id, bool *out,
                      struct err *err)
{
    char term[sizeof("token_id=") + ID_SIZE];
    const struct span_range kept = { (anchor->seq + 1) / SPAN_EVENTS, SPAN_MAX, false };
    struct posting first;

    snprintf(term, sizeof(term), "%s=%s", event_field_name(AUDIT_TOKEN_ID), id);
    if (!index_next_term(db, &kept, slice_of(term), &first, err))
        return false;
    *out = first.span != SPAN_NONE;
    return true;
}

static bool has_approvals(struct db *db, const char *id, bool *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db, "SELECT 1 FROM approvals WHERE token_id = $1 LIMIT 1", DB_ARGS(DB_STRING(id)));

    *out = db_next(&rows);
    return db_rows_ok(&rows, err);
}

static bool remove_unless_named(struct store_txn *txn, const json_t *token, int64_t *count,
                                struct err *err)
{
    const char *id = json_string_value(json_object_get(token, "id"));
    struct db_args args = DB_ARGS(DB_STRING(id));
    bool is_named = false;

    if (!has_approvals(txn->db, id, &is_named, err) ||
        (!is_named && !store_token_has_descendants(txn, token, &is_named, err)))
        return false;
    if (is_named)
        return true;
    ++*count;
    return credentials_remove(txn, id, err) &&
           db_run(txn->db, "DELETE FROM meters WHERE holder_id = $1", args, err) &&
           db_run(txn->db, "DELETE FROM tokens WHERE id = $1", args, err);
}

static json_t *describe(int64_t count, int64_t until_ms)
{
    char until[TIME_TEXT_SIZE];

    time_format(until_ms, until);
    return json_pack("{sI ss}", "count", (json_int_t)count, "until", until);
}

/* Adds the ids of those in the next page that may go: newest first, so children before their
 * parents. It searches the log, which is too slow for a writer. */
static bool choose(struct store *store, char cursor[STORE_CURSOR_SIZE], struct audit_anchor *anchor,
                   json_t *ids, struct err *err)
{
    const struct store_filter page = { .limit = PAGE_TOKENS, .cursor = cursor };
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *tokens = NULL;

    if (!store_read(store, &txn, err) || !anchor_load(txn, anchor, NULL, err))
        return false;
    if (!cursor[0])
        snprintf(cursor, STORE_CURSOR_SIZE, "%" PRId64 ".", anchor->until_ms + 1);
    if (!store_list(txn, STORE_TOKEN, &page, &tokens, cursor, err))
        return false;
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        json_t *id = json_object_get(json_array_get(tokens, i), "id");
        bool is_named = false;

        if (!had_ended(json_array_get(tokens, i), anchor->until_ms))
            continue;
        if (!is_in_log(txn->db, anchor, json_string_value(id), &is_named, err))
            return false;
        if (!is_named && json_array_append(ids, id) != 0)
            return fail_memory(err);
    }
    return true;
}

/* A renewal, a restore or another broker may have come between. */
static bool remove_chosen(struct store_txn *txn, const json_t *ids,
                          const struct audit_anchor *chosen_at, int64_t *count, struct err *err)
{
    struct audit_anchor anchor;

    if (!anchor_load(txn, &anchor, NULL, err))
        return false;
    for (size_t i = 0; anchor.seq >= chosen_at->seq && i < json_array_size(ids); i++) {
        OWNED(json_release) json_t *token = NULL;

        if (store_get(txn, STORE_TOKEN, json_string_value(json_array_get(ids, i)), &token, err)) {
            if (had_ended(token, chosen_at->until_ms) &&
                !remove_unless_named(txn, token, count, err))
                return false;
        } else if (err->kind != &ERR_NOT_FOUND) {
            return false;
        }
    }
    return true;
}

bool ended_tokens_remove(struct store *store, char cursor[STORE_CURSOR_SIZE],
                         const struct store_actor *actor, int64_t *removed, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *ids = json_array();
    struct audit_anchor anchor;
    int64_t count = 0;

    if (!ids)
        return fail_memory(err);
    if (!choose(store, cursor, &anchor, ids, err))
        return false;
    if (json_array_size(ids) == 0)
        return true;
    if (!store_write(store, &txn, err) || !remove_chosen(txn, ids, &anchor, &count, err))
        return false;
    if (count > 0 &&
        !(store_audit(txn, "token.pruned", actor, describe(count, anchor.until_ms), err) &&
          store_commit(&txn, err)))
        return false;
    *removed += count;
    return true;
}
