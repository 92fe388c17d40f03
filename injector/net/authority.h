/* injector/net/authority.h: the certificates shown to agents, signed by a short-lived
 * intermediate from the broker. Any thread. Times are wall-clock milliseconds. */
#pragma once
#include <openssl/ssl.h>

#include "common/err.h"

struct authority;

/* Caller owns *out. */
MUST_USE bool authority_make(struct authority **out, struct err *err);
void authority_free(struct authority **authority);

/* Takes references of its own. */
MUST_USE bool authority_set_intermediate(struct authority *authority, X509 *certificate,
                                         EVP_PKEY *key, struct err *err);

/* There is none, half its life has passed, or the clock has gone back past its start. */
bool authority_needs_intermediate(struct authority *authority, int64_t now_ms);

/* Of the intermediate; 0 if there is none. */
int64_t authority_expiry(struct authority *authority);

/* A server with a chain for host. Its tickets are good only for that chain. Caller owns *out. */
MUST_USE bool authority_pose(struct authority *authority, const char *host, int64_t now_ms,
                             SSL **out, struct err *err);

/* Whether posing as host is likely to need no new certificate. */
bool authority_has_leaf(struct authority *authority, const char *host);
