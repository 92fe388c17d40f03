/* Ending tokens. Each takes its descendants with it. */
#include "broker/api/handlers.h"
#include "broker/api/tokens.h"
#include "broker/api/workload.h"
#include "store/family.h"

#define PAGE_SIZE 1000

/* Caller owns *revoked, the new row, whatever the result. Counts it unless it had ended before. */
static bool end_one(struct call *call, struct store_txn *txn, const char *id, const json_t *row,
                    json_t **revoked, int64_t *count, struct err *err)
{
    OWNED(json_release) json_t *before = NULL;
    OWNED(json_release) json_t *after = NULL;
    bool changed = false;

    if (!store_token_revoke(txn, id, revoked, &changed, err))
        return false;
    *count += changed;
    return !changed || ((!row || token_event_view(txn, row, &before, err)) &&
                        token_event_view(txn, *revoked, &after, err) &&
                        token_audit(call, txn, "token.revoked", before, after, err));
}

static bool descends_from_any(const json_t *row, const json_t *by_id)
{
    const json_t *ids = json_object_get(row, "ancestor_ids");

    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (json_object_get(by_id, json_string_value(json_array_get(ids, i))))
            return true;
    }
    return false;
}

/* Of those below top, ends the ones that descend from a token in ended. */
static bool end_below(struct call *call, struct store_txn *txn, const json_t *top,
                      const json_t *ended, int64_t *count, struct err *err)
{
    OWNED(json_release) json_t *rows = NULL;

    if (!store_token_descendants(txn, top, &rows, err))
        return false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        OWNED(json_release) json_t *revoked = NULL;

        if (descends_from_any(row, ended) &&
            !end_one(call, txn, document_string(row, "id"), row, &revoked, count, err))
            return false;
    }
    return true;
}

/* ended has rows by id. Each family is read once, however many of them it has. */
static bool end_descendants(struct call *call, struct store_txn *txn, json_t *ended, int64_t *count,
                            struct err *err)
{
    OWNED(json_release) json_t *done = json_object();
    const char *id;
    json_t *row;

    json_object_foreach (ended, id, row) {
        const char *root_id = store_token_root(row);

        if (json_object_get(done, root_id))
            continue;
        if (!document_set(done, root_id,
                          strcmp(root_id, id) == 0 ? json_incref(row)
                                                   : json_pack("{ss}", "id", root_id),
                          err) ||
            !end_below(call, txn, json_object_get(done, root_id), ended, count, err))
            return false;
    }
    return true;
}

bool token_end(struct call *call, struct store_txn *txn, const char *id, const json_t *row,
               json_t **after, struct err *err)
{
    OWNED(json_release) json_t *revoked = NULL;
    OWNED(json_release) json_t *ended = json_object();
    int64_t count = 0;

    return end_one(call, txn, id, row, &revoked, &count, err) &&
           document_set(ended, id, json_incref(revoked), err) &&
           end_below(call, txn, revoked, ended, &count, err) &&
           token_view(txn, revoked, after, err);
}

/* A child stays within its parent whatever it holds, so it goes only when that does. */
static bool is_spared(const json_t *token, const json_t *kept_scope_ids)
{
    const json_t *held = json_object_get(token, "scope_ids");

    if (kept_scope_ids && document_has(token, "parent_id"))
        return true;
    for (size_t i = 0; i < json_array_size(held); i++) {
        if (!strings_have(kept_scope_ids, json_string_value(json_array_get(held, i))))
            return false;
    }
    return json_array_size(held) > 0;
}

static bool end_page(struct call *call, struct store_txn *txn, const json_t *rows,
                     const json_t *kept_scope_ids, int64_t *count, struct err *err)
{
    OWNED(json_release) json_t *ended = json_object();

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *id = document_string(row, "id");
        OWNED(json_release) json_t *revoked = NULL;

        if (is_spared(row, kept_scope_ids))
            continue;
        if (!end_one(call, txn, id, document_has(row, "damaged") ? NULL : row, &revoked, count,
                     err) ||
            !document_set(ended, id, json_incref(revoked), err))
            return false;
    }
    return end_descendants(call, txn, ended, count, err);
}

/* Lapsed tokens go too, since they could be renewed. */
static bool end_matching(struct call *call, struct store_txn *txn, struct store_filter filter,
                         const json_t *kept_scope_ids, int64_t *count, struct err *err)
{
    char cursor[STORE_CURSOR_SIZE] = "";

    filter.state = TOKEN_UNREVOKED;
    filter.limit = PAGE_SIZE;
    filter.cursor = cursor;
    do {
        OWNED(json_release) json_t *rows = NULL;

        if (!store_list(txn, STORE_TOKEN, &filter, &rows, cursor, err) ||
            !end_page(call, txn, rows, kept_scope_ids, count, err))
            return false;
    } while (cursor[0]);
    return true;
}

bool tokens_revoke_of(struct call *call, struct store_txn *txn, const char *identity_id,
                      const json_t *kept_scope_ids, int64_t *count, struct err *err)
{
    return end_matching(call, txn, (struct store_filter){ .owner_id = identity_id }, kept_scope_ids,
                        count, err);
}

bool token_revoke(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *after = NULL;

    if (!call_write(call, &txn, err))
        return false;
    call_use_reserve(call, txn);
    if (!token_find(call, txn, call->name, &row, err) && err->kind != &ERR_STORE_DAMAGED)
        return false;
    return token_end(call, txn, call->name, row, &after, err) &&
           call_reply(call, 200, json_incref(after), err) && call_commit(call, &txn, err);
}

/* A client's unset variable must not come to mean every token. */
static bool read_criterion(const json_t *body, const char *key, const char **out, struct err *err)
{
    return json_get_string(body, key, out, err) &&
           (!json_object_get(body, key) || (*out && (*out)[0]) ||
            fail(err, &ERR_INVALID, "'%s' is empty", key));
}

bool tokens_revoke(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct store_filter filter = { .job_id = workload_job(call) };
    int64_t count = 0;
    bool all = false;

    if (!read_criterion(call->body, "subject", &filter.subject, err) ||
        !read_criterion(call->body, "scope", &filter.scope, err) ||
        !json_get_bool(call->body, "all", &all, err))
        return false;
    if (all == (filter.subject || filter.scope))
        return fail(err, &ERR_INVALID, "give 'subject', 'scope' or both, or else 'all'");
    if (!call_write(call, &txn, err))
        return false;
    call_use_reserve(call, txn);
    if (call->role == ROLE_AGENT)
        filter.owner_id = document_string(call->identity, "id");
    return end_matching(call, txn, filter, NULL, &count, err) &&
           call_reply(call, 200, json_pack("{sI}", "revoked", (json_int_t)count), err) &&
           call_commit(call, &txn, err);
}
