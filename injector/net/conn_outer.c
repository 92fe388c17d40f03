#include "injector/net/conn_outer.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "injector/net/tls.h"

#define SEALED_MAX (16 * MIB) /* more than conn.outgoing can grow to, once encrypted */

struct conn_outer *conn_outer_make(SSL *ssl)
{
    struct conn_outer *outer = ssl ? calloc(1, sizeof(*outer)) : NULL;

    if (outer) {
        outer->ssl = ssl;
        outer->sealed = BUF(SEALED_MAX);
        outer->pipes.out = &outer->sealed;
        if (tls_pipes_attach(&outer->pipes, ssl))
            return outer;
    }
    SSL_free(ssl);
    free(outer);
    return NULL;
}

void conn_outer_free(struct conn_outer **outer)
{
    if (!*outer)
        return;
    SSL_free((*outer)->ssl);
    buf_free(&(*outer)->sealed);
    free(*outer);
    *outer = NULL;
}

struct slice conn_outer_decrypt(struct conn *conn, struct slice ciphertext, bool *has_ended)
{
    struct conn_outer *outer = conn->outer;
    uint8_t *out = conn->loop->wire;
    size_t len = 0, done = 0;
    int result = 1;

    if (!outer->has_begun && ciphertext.ptr[0] != SSL3_RT_HANDSHAKE) {
        conn_outer_free(&conn->outer);
        conn->outer_handshaking = false;
        memcpy(out, ciphertext.ptr, ciphertext.len);
        return slice_make(out, ciphertext.len);
    }
    outer->has_begun = true;
    outer->pipes.in = ciphertext;
    ERR_clear_error();
    /* There is always room for a whole record, so OpenSSL keeps no plaintext back. */
    while (outer->pipes.in.len > 0 &&
           (result = SSL_read_ex(outer->ssl, out + len, LOOP_READ_SIZE - len, &done)) == 1)
        len += done;
    outer->pipes.in = S("");
    if (SSL_is_init_finished(outer->ssl))
        conn->outer_handshaking = false;

    int error = SSL_get_error(outer->ssl, result);
    *has_ended = error == SSL_ERROR_ZERO_RETURN;
    if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ && !*has_ended)
        conn_fail(conn, tls_take_failure());
    return slice_make(out, len);
}

void conn_outer_seal(struct conn *conn)
{
    struct conn_outer *outer = conn->outer;
    bool can_encrypt = !conn->outer_handshaking && !conn->unwritable;
    size_t done = 0;

    if (can_encrypt && conn->outgoing.len > 0 &&
        SSL_write_ex(outer->ssl, conn->outgoing.ptr, conn->outgoing.len, &done) != 1) {
        ERR_clear_error();
        conn_fail(conn, "cannot encrypt");
        can_encrypt = false;
    }
    buf_clear(&conn->outgoing);
    if (can_encrypt && outer->owes_close_notify && SSL_shutdown(outer->ssl) < 0)
        ERR_clear_error();
    outer->owes_close_notify = false;
}
