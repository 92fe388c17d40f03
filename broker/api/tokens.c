/* Tokens that have been issued. A row keeps `actor`, `reason`, `issued_at_ms`, `ttl_seconds`,
 * `max_expires_at_ms`, `key_expires_at_ms` and, for a run, `run` besides what the store reads. */
#include "broker/api/tokens.h"

#include "broker/api/budgets.h"
#include "broker/api/children.h"
#include "broker/api/handlers.h"
#include "broker/api/holdings.h"
#include "broker/api/workload.h"
#include "common/policy/rule.h"

/* Not 401, as at the injector: here the caller's own credential is good. */
static const struct err_kind ERR_RENEW_REVOKED = { "token_revoked", 409 };
static const struct err_kind ERR_RENEW_EXPIRED = { "token_expired", 409 };

static const char *const STATE_NAMES[] = { [TOKEN_ANY] = "all",
                                           [TOKEN_ACTIVE] = "active",
                                           [TOKEN_EXPIRED] = "expired",
                                           [TOKEN_REVOKED] = "revoked",
                                           NULL };

/* One item for each rule, with the name of its secret. Those of a removed secret are left out. */
static bool add_granted(struct store_txn *txn, const json_t *row, json_t *view, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(json_release) json_t *items = json_array();
    struct granted granted;

    if (!granted_parse(row, &arena, &granted, err))
        return false;
    for (size_t i = 0; i < granted.count; i++) {
        const struct granted_rules *item = &granted.items[i];
        OWNED(json_release) json_t *secret = NULL;

        if (item->secret_id && !store_get(txn, STORE_SECRET, item->secret_id, &secret, err)) {
            if (err->kind != &ERR_NOT_FOUND && err->kind != &ERR_STORE_DAMAGED)
                return false;
            continue;
        }
        for (size_t j = 0; j < item->allow.count; j++)
            json_append(&items, json_pack("{ss ss?}", "rule", item->allow.items[j].text, "secret",
                                          document_string(secret, "name")));
    }
    return document_set(view, "granted", json_incref(items), err);
}

static bool describe(struct store_txn *txn, const json_t *row, bool with_budgets, json_t **out,
                     struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    const char *id = document_string(row, "id");
    const char *state = STATE_NAMES[store_token_state(row, clock_wall_ms())];
    struct rules allow;

    if (document_has(row, "damaged")) {
        *out = json_pack("{ss ss sb}", "id", id, "state", state, "damaged", true);
        return *out || fail_memory(err);
    }
    if (!rules_parse(row, "allow", &arena, &allow, err))
        return false;
    *out = json_pack("{ss ss ss?}", "id", id, "state", state, "parent_id",
                     document_string(row, "parent_id"));
    return document_copy(*out, row,
                         KEYS("subject", "actor", "reason", "scopes", "ttl_seconds", "job_id"),
                         err) &&
           document_set(*out, "allow", rules_to_json(&allow, RULE_AS_TEXT), err) &&
           add_granted(txn, row, *out, err) &&
           (!with_budgets || budget_describe(txn, row, *out, err)) &&
           document_set(*out, "created_at", document_time(row, "issued_at_ms"), err) &&
           document_set(*out, "expires_at", document_time(row, "expires_at_ms"), err) &&
           document_set(*out, "max_expires_at", document_time(row, "max_expires_at_ms"), err) &&
           document_set(*out, "revoked_at", document_time(row, "revoked_at_ms"), err);
}

bool token_view(struct store_txn *txn, const json_t *row, json_t **out, struct err *err)
{
    return describe(txn, row, true, out, err);
}

bool token_event_view(struct store_txn *txn, const json_t *row, json_t **out, struct err *err)
{
    return describe(txn, row, !document_has(row, "parent_id"), out, err);
}

bool token_find(const struct call *call, struct store_txn *txn, const char *id, json_t **out,
                struct err *err)
{
    if (store_get(txn, STORE_TOKEN, id, out, err)) {
        if (call->role != ROLE_AGENT || (json_equal(json_object_get(*out, "identity_id"),
                                                    json_object_get(call->identity, "id")) &&
                                         workload_reaches(call, *out)))
            return true;
    } else if (err->kind != &ERR_NOT_FOUND &&
               (err->kind != &ERR_STORE_DAMAGED || call->role != ROLE_AGENT)) {
        return false;
    }
    err_set(err, &ERR_NOT_FOUND, "there is no token with that id");
    return fail_hint(err, "Give its id (tok_…), not its string; 'locum token list' shows them.");
}

bool token_audit(struct call *call, struct store_txn *txn, const char *type, json_t *before,
                 json_t *after, struct err *err)
{
    return call_audit(call, txn, type,
                      json_pack("{ss ss? sO? sO* sO? sO}", "token_id", document_string(after, "id"),
                                "subject", document_string(after, "subject"), "scopes",
                                json_object_get(after, "scopes"), "claims",
                                before ? NULL : call->workload.claims, "before", before, "after",
                                after),
                      err);
}

static bool prolong(struct call *call, struct store_txn *txn, json_t *row,
                    const struct lifetime *lifetime, json_t **after, struct err *err)
{
    OWNED(json_release) json_t *before = NULL;

    return token_view(txn, row, &before, err) && lifetime_apply(lifetime, row, err) &&
           store_update(txn, STORE_TOKEN, row, err) && token_view(txn, row, after, err) &&
           token_audit(call, txn, "token.renewed", before, *after, err);
}

static bool extend(struct call *call, struct store_txn *txn, json_t *token, json_t **after,
                   struct err *err)
{
    OWNED(holdings_free) struct holdings holdings = { 0 };
    int64_t now = clock_wall_ms(), expiry = document_int(token, "expires_at_ms");
    struct lifetime next;

    if (store_token_state(token, now) == TOKEN_REVOKED) {
        err_set(err, &ERR_RENEW_REVOKED, "the token was revoked");
        return fail_hint(err, "Issue a new one.");
    }
    if (!holdings_of_token(txn, token, &holdings, err) ||
        !holdings_lifetime(&holdings, call->body, token, now, &next, err) ||
        !child_fit_lifetime(call, txn, token, &next, err))
        return false;
    if (json_array_size(holdings.scopes) == 0) {
        err_set(err, &ERR_CONFLICT, "all of the token's scopes were removed");
        return fail_hint(err, "Issue a new one on other scopes.");
    }
    if (next.expires_at_ms <= now && expiry <= now) {
        err_set(err, &ERR_RENEW_EXPIRED, "the token has reached the end of its lifetime");
        return fail_hint(err, "Issue a new one. A scope's --max-lifetime sets that limit.");
    }
    /* A renewal never shortens, even under a ceiling that has been lowered since. */
    if (next.expires_at_ms < expiry)
        next.expires_at_ms = expiry;
    if (next.max_expires_at_ms < expiry)
        next.max_expires_at_ms = expiry;
    return prolong(call, txn, token, &next, after, err);
}

bool token_renew(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *after = NULL;

    return call_write(call, &txn, err) && token_find(call, txn, call->name, &row, err) &&
           extend(call, txn, row, &after, err) && children_follow(call, txn, row, err) &&
           call_reply(call, 200, json_incref(after), err) && call_commit(call, &txn, err);
}

bool tokens_list(struct call *call, struct err *err)
{
    struct store_filter filter = { .now_ms = clock_wall_ms(),
                                   .subject = document_string(call->query, "subject"),
                                   .scope = document_string(call->query, "scope"),
                                   .parent_id = document_string(call->query, "parent_id"),
                                   .job_id = workload_job(call) };
    size_t state = TOKEN_ANY;

    if (!json_get_choice(call->query, "state", STATE_NAMES, &state, err))
        return false;
    filter.state = (enum token_state)state;
    if (call->role == ROLE_AGENT)
        filter.owner_id = document_string(call->identity, "id");
    return call_list(call, STORE_TOKEN, filter, token_view, err);
}

bool token_show(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *view = NULL;

    return call_read(call, &txn, err) && token_find(call, txn, call->name, &row, err) &&
           token_view(txn, row, &view, err) && call_reply(call, 200, json_incref(view), err);
}
