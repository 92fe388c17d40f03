/* broker/oidc/admission.h: from an OIDC token to the one identity that trusts it. The caller of
 * the API learns only that it was refused; the audit has the cause. Any thread may call. */
#pragma once
#include "common/config.h"
#include "common/id.h"
#include "store/store.h"

struct admission;

/* Borrows store and config. Caller owns *out. */
MUST_USE bool admission_create(struct store *store, const struct config *config,
                               struct admission **out, struct err *err);
void admission_free(struct admission **admission);

/* It may block on the network, so hold no transaction. Whether the identity is disabled is the
 * caller's to check. Caller owns *identity and *claims. */
MUST_USE bool admission_judge(struct admission *admission, struct slice bearer, json_t **identity,
                              json_t **claims, char job_id[ID_SIZE], struct err *err);
