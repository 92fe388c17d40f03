/* injector/pipeline/hold.h: keeping a request back until a person has decided on it.
 *
 * A held request costs no thread and makes no calls: a decision comes as news on the lease. It is
 * then judged afresh, so what was revoked or edited in the meantime counts. */
#pragma once
#include "injector/pipeline/exchange.h"

#define HOLD_DIGEST_SIZE 65

/* hold.c */

/* For a request that the rules allow once it is approved. True if it has its approval. Otherwise
 * it has been refused, or admit() will run again. */
MUST_USE bool hold_until_approved(struct exchange *exchange, const struct places *places);

/* In STAGE_HELD. */
void hold_tick(struct exchange *exchange);

/* In any stage: the approvals with those ids have been decided. */
void hold_hear(struct exchange *exchange, const struct map *ids);

/* True if the exchange has an approval that it will not use. It then fails with err a little
 * later, so that the approval is back by the time that the agent tries again. */
MUST_USE bool hold_delays_refusal(struct exchange *exchange, const struct err *err);

/* Gives the approval back unless the request was let go. Safe to repeat. */
void hold_release(struct exchange *exchange);

/* hold_digest.c: what makes two requests of one token the same, in hex. */
MUST_USE bool hold_digest(const struct exchange *exchange, char out[HOLD_DIGEST_SIZE],
                          struct err *err);

/* hold_details.c: what the approver is shown, with no credential. Caller owns *out. */
MUST_USE bool hold_details(struct exchange *exchange, const struct places *places, json_t **out,
                           struct err *err);
