/* injector/net/tickets.h: what upstreams give so that TLS 1.3 can be resumed. Any thread.
 *
 * A resumed handshake shows no certificate, so a ticket stands for the check that was made of one.
 * That depended on the host, the time, and the context's roots, which never change. */
#pragma once
#include <openssl/ssl.h>

#include "common/policy/host.h"

struct tickets;

/* Collects them from context's connections, which it must outlast. NULL without memory. */
MUST_USE struct tickets *tickets_make(SSL_CTX *context);
void tickets_free(struct tickets **tickets);

/* Before ssl's handshake with origin: has its tickets kept, and spends one if there is one. */
bool tickets_offer(struct tickets *tickets, const struct origin *origin, SSL *ssl);

void tickets_forget(struct tickets *tickets, const struct origin *origin);
