/* broker/oidc/trust.h: which OIDC tokens stand for an identity. A trust is the identity's `oidc`:
 * {"issuer", "audience", "claims", "job_claims"?, "jwks"?}. See docs/workload-identity.md. */
#pragma once
#include "broker/oidc/id_token.h"
#include "common/id.h"

/* The other functions take only a trust that has passed this. */
MUST_USE bool trust_check(const json_t *trust, struct err *err);

/* The name of the first claim that does not fit, or NULL. The issuer and the signature are the
 * caller's to check. */
const char *trust_mismatch(const json_t *trust, const json_t *claims);

/* Whether the two differ in nothing but keys that were added. Either may be NULL. */
bool trust_carries_on(const json_t *before, const json_t *after);

/* "job_…", the same for tokens that agree on `job_claims`, or else only for the same token. */
MUST_USE bool trust_job_id(const json_t *trust, const struct id_token *token, char out[ID_SIZE],
                           struct err *err);
