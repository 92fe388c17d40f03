/* broker/api/holdings.h: the scopes that a token holds, or would hold, with their secrets. */
#pragma once
#include "broker/api/call.h"
#include "common/policy/decide.h"

/* Arrays of stored rows, each row once. The rows are shared (see store_peek): change none. */
struct holdings {
    json_t *scopes, *secrets;
};

MUST_USE bool holdings_init(struct holdings *holdings, struct err *err);

/* Call it whatever the result of what filled them. */
void holdings_free(struct holdings *holdings);

/* Those that the body's `scopes` names. To an agent, a scope that is not its own looks the same
 * whether it exists or not. */
MUST_USE bool holdings_of_request(const struct call *call, struct store_txn *txn,
                                  struct holdings *out, struct err *err);

/* Those of a token's `scope_ids` that still exist. */
MUST_USE bool holdings_of_token(struct store_txn *txn, const json_t *token, struct holdings *out,
                                struct err *err);

/* Adds a stored scope, and its secret. */
MUST_USE bool holdings_add(struct store_txn *txn, struct holdings *holdings, json_t *scope,
                           struct err *err);

/* The key's value in each scope. Caller owns it; NULL without memory. */
MUST_USE json_t *holdings_scope_values(const struct holdings *holdings, const char *key);

/* A policy, and what it borrows. */
struct owned_policy {
    struct policy policy;
    struct scope *scopes[POLICY_MAX_SCOPES];
    struct secret *secrets[POLICY_MAX_SCOPES];
};

/* Leaves policy.narrow as it is. Call owned_policy_free whatever the result. */
MUST_USE bool holdings_policy(const struct holdings *holdings, struct owned_policy *out,
                              struct err *err);
void owned_policy_free(struct owned_policy *owned);

struct lifetime {
    int64_t ttl_seconds;
    int64_t expires_at_ms, max_expires_at_ms;
};

/* How long a token may live from now, by the body's `ttl_seconds` and the scopes' ceilings.
 * token has issued_at_ms, its usual ttl_seconds, and key_expires_at_ms if its identity's does. */
MUST_USE bool holdings_lifetime(const struct holdings *holdings, const json_t *body,
                                const json_t *token, int64_t now_ms, struct lifetime *out,
                                struct err *err);

/* Writes those three into token. */
MUST_USE bool lifetime_apply(const struct lifetime *lifetime, json_t *token, struct err *err);
