/* broker/api/workload.h: callers that have no key of their own. One that sends an OIDC token acts
 * for its job. Each token that it gets comes with a renewal key, which outlasts the OIDC token and
 * reaches that token and its descendants alone. */
#pragma once
#include "broker/api/call.h"

/* Sets call->workload from a renewal key. Caller owns *identity. */
MUST_USE bool workload_by_renewal_key(struct call *call, struct store_txn *txn, json_t **identity,
                                      struct err *err);

/* The caller's identity as it now is, if it still has the trust that admitted the caller. Caller
 * owns *identity, whatever the result. */
MUST_USE bool workload_recheck(const struct call *call, struct store_txn *txn, json_t **identity,
                               struct err *err);

/* The caller's job, or NULL if it is no workload. */
const char *workload_job(const struct call *call);

/* True for a caller that is no workload. */
bool workload_reaches(const struct call *call, const json_t *token);

/* Puts the caller's job in a new token's row, and a secret for workload_hand_out in *secret.
 * These two do nothing for a caller that is no workload. */
MUST_USE bool workload_mark(const struct call *call, json_t *row, struct buf *secret,
                            struct err *err);
MUST_USE bool workload_hand_out(struct slice secret, json_t *reply, struct err *err);
