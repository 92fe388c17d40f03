/* broker/oidc/jwks.h: sets of public keys (RFC 7517), and checking a signature with one. */
#pragma once
#include "broker/oidc/id_token.h"

#define JWKS_MAX_KEYS 64

/* Wants {"keys": [...]} with a key that can check RS256 or ES256, and no private one. Keys of
 * other kinds are passed over. */
MUST_USE bool jwks_check(const json_t *set, struct err *err);

/* Whether a key of the set, which may be NULL, signed the token. */
MUST_USE bool jwks_verify(const json_t *set, const struct id_token *token);
