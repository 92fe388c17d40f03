/* broker/local_port.h: the plain loopback port beside a proxy port that has TLS. */
#pragma once
#include "common/address.h"
#include "common/paths.h"

/* Listens on the same port as last time if it can, since runs outlive a broker. Fills in *address.
 * Caller closes *out whatever the result. */
MUST_USE bool local_port_claim(const struct paths *paths, int64_t patience_ms,
                               struct address *address, int *out, struct err *err);
