/* injector/net/tls_pipes.h: has OpenSSL read a slice and write a buffer, and never a socket. */
#pragma once
#include <openssl/ssl.h>

#include "common/buf.h"

struct tls_pipes {
    struct slice in; /* ciphertext, while OpenSSL reads it */
    struct buf *out;
};

/* pipes must last as long as ssl. False without memory. */
MUST_USE bool tls_pipes_attach(struct tls_pipes *pipes, SSL *ssl);
