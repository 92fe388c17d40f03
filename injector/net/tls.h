/* injector/net/tls.h: TLS settings for both legs. Shared by all threads. */
#pragma once
#include <openssl/ssl.h>

#include "common/egress.h"
#include "common/tls_files.h"
#include "injector/net/tickets.h"

struct tls {
    SSL_CTX *to_upstreams;
    struct tickets *tickets; /* from upstreams */
    SSL_CTX *of_port;        /* NULL unless the proxy port has TLS */
};

/* Upstreams are verified against the system's roots and egress.ca_files.
 * Call tls_free whatever the result. */
MUST_USE bool tls_init(struct tls *tls, const struct egress *egress, struct err *err);

/* After tls_init: gives the proxy port a certificate. */
MUST_USE bool tls_equip_port(struct tls *tls, const struct tls_files *files, struct err *err);

void tls_free(struct tls *tls);

/* What an agent is shown for one host. */
struct tls_guise {
    X509 *leaf;
    EVP_PKEY *key;
    uint8_t id[SSL_MAX_SID_CTX_LENGTH]; /* a ticket is good only under the id that gave it */
};

/* For every leaf of this issuer, since a context is several times a leaf's size.
 * Takes a reference of its own. Caller owns it; NULL without memory. */
MUST_USE SSL_CTX *tls_context_for_agents(X509 *intermediate);

/* Caller owns each; NULL without memory. */
MUST_USE SSL *tls_for_agent(SSL_CTX *context, const struct tls_guise *guise);
MUST_USE SSL *tls_for_port(const struct tls *tls);
MUST_USE SSL *tls_for_upstream(const struct tls *tls, const char *host, bool offers_h2);

/* Why OpenSSL's last call on this thread failed, as static text. Clears its errors. */
const char *tls_take_failure(void);

enum alpn {
    ALPN_NONE,
    ALPN_HTTP1,
    ALPN_HTTP2,
};

/* What ALPN settled on. ssl may be NULL. */
enum alpn tls_alpn(const SSL *ssl);

/* Whether the client asked for some host other than this one. */
bool tls_server_name_differs(const SSL *ssl, const char *host);
