/* injector/pipeline/claims.h: what a request's places say, once its token is known: which secret
 * it asks for, and whether it carries someone else's credential. */
#pragma once
#include "injector/link/grant.h"
#include "injector/pipeline/places.h"

/* Sets has_placeholder, candidates and has_foreign. policy is that of the token. */
void claims_read(const struct places *places, const struct policy *policy,
                 const struct origin *origin, struct policy_request *out);

/* The slot, among those of host, that the string in this place stands in; or NULL.
 * secret is host's own. */
const struct slot *claimed_slot(const struct place *place, const struct secret *secret,
                                const struct secret_host *host);

/* Whether the place is one of slot's with nothing in it. */
bool place_is_vacant(const struct place *place, const struct slot *slot);
