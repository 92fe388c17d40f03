/* injector/net/conn_outer.h: the proxy port's own TLS, for conn.c alone.
 *
 * It lies between the socket and all the rest of a connection, which may have TLS of its own. To
 * the owner it looks like TCP: close_notify stands for the end of sending, in both directions. */
#pragma once
#include "injector/net/conn.h"

/* With the record that was begun in the read before, it decrypts to LOOP_READ_SIZE at most. */
#define CONN_OUTER_READ_SIZE (LOOP_READ_SIZE - 17 * KIB)

struct conn_outer {
    SSL *ssl;
    struct tls_pipes pipes;
    struct buf sealed; /* ready for the socket */
    bool has_begun, owes_close_notify;
};

/* Takes ssl, even on failure (NULL). */
MUST_USE struct conn_outer *conn_outer_make(SSL *ssl);
void conn_outer_free(struct conn_outer **outer);

/* Takes at most CONN_OUTER_READ_SIZE bytes. The result lies in the loop's `wire`. *has_ended: the
 * peer will send no more. */
struct slice conn_outer_decrypt(struct conn *conn, struct slice ciphertext, bool *has_ended);

/* Moves conn.outgoing to `sealed`, and then any close_notify that is owed. */
void conn_outer_seal(struct conn *conn);
