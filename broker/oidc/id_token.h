/* broker/oidc/id_token.h: reading a workload's OIDC token, a JWT in compact form. Nothing in it is
 * believed until jwks_verify has passed. No error quotes it. */
#pragma once
#include "common/clock.h"
#include "common/json.h"

#define ID_TOKEN_MAX_LEN (16 * KIB)
#define ID_TOKEN_MAX_DEPTH 8
#define ID_TOKEN_SKEW_MS MINUTE_MS

enum id_token_algorithm {
    ID_TOKEN_RS256,
    ID_TOKEN_ES256,
};

/* By enum id_token_algorithm; ends with NULL. */
extern const char *const ID_TOKEN_ALGORITHMS[];

/* Zeroed, it is empty. */
struct id_token {
    json_t *header, *claims;
    enum id_token_algorithm algorithm;
    const char *key_id; /* may be NULL */
    const char *issuer;
    int64_t not_before_ms, expires_at_ms;
    struct slice signed_part; /* borrowed from the text */
    struct buf signature;
};

/* Whether a bearer is meant as one. No key of Locum's starts as a JSON object does. */
bool id_token_is_meant(struct slice bearer);

/* Call id_token_free whatever the result. */
MUST_USE bool id_token_parse(struct slice text, struct id_token *out, struct err *err);
void id_token_free(struct id_token *token);

MUST_USE bool id_token_check_time(const struct id_token *token, int64_t now_ms, struct err *err);
