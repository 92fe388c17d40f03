/* broker/reach.h: which tokens an injector may serve, if its enrolment is limited to some scopes.
 * A NULL enrolment is the broker's own injector, which may serve any. */
#pragma once
#include "common/enrolments.h"
#include "store/store.h"

extern const struct err_kind ERR_OUTSIDE_ENROLMENT; /* 403 */

static inline bool reach_is_limited(const struct enrolment *enrolment)
{
    return enrolment && enrolment->scopes;
}

/* token is a row. Fails with ERR_OUTSIDE_ENROLMENT, in words for the agent. */
MUST_USE bool reach_check(struct store_txn *txn, const struct enrolment *enrolment,
                          const json_t *token, struct err *err);
