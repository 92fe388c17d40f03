/* broker/oidc/discovery.h: issuers' published keys, fetched when needed and kept in memory.
 * Any thread may call. */
#pragma once
#include "broker/oidc/id_token.h"
#include "common/config.h"

struct discovery;

/* Borrows config. Caller owns *out. */
MUST_USE bool discovery_create(const struct config *config, struct discovery **out,
                               struct err *err);
void discovery_free(struct discovery **discovery);

/* Whether the token's issuer signed it. The caller has seen that an admin named that issuer. It
 * may block on the network, so hold no transaction. Fails if the keys cannot be had. */
MUST_USE bool discovery_verify(struct discovery *discovery, const struct id_token *token,
                               bool *is_signed, struct err *err);
