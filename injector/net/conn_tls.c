#include "injector/net/conn_tls.h"

#include <openssl/err.h>

#include "injector/net/tls.h"

#define RECORD_SIZE (16 * KIB)

/* Sets the connection's end, unless OpenSSL only wants more bytes. */
static void note_result(struct conn *conn, int result)
{
    int error = SSL_get_error(conn->ssl, result);

    if (error == SSL_ERROR_ZERO_RETURN)
        conn->end = CONN_CLOSED;
    else if (error != SSL_ERROR_WANT_READ)
        conn_fail(conn, tls_take_failure());
}

static void shake_hands(struct conn *conn)
{
    ERR_clear_error();
    int result = SSL_do_handshake(conn->ssl);
    if (result == 1)
        conn->handshaking = false;
    else
        note_result(conn, result);
}

void conn_tls_attach(struct conn *conn)
{
    conn->pipes.out = &conn->outgoing;
    if (!tls_pipes_attach(&conn->pipes, conn->ssl))
        conn_fail(conn, "out of memory");
    else if (!SSL_is_server(conn->ssl))
        shake_hands(conn);
}

struct slice conn_tls_decrypt(struct conn *conn, struct slice ciphertext)
{
    uint8_t *out = conn->loop->plain;
    size_t len = 0;

    conn->pipes.in = ciphertext;
    if (conn->handshaking && conn->end == CONN_OPEN)
        shake_hands(conn);

    /* There is always room for a whole record, so OpenSSL keeps no plaintext back. */
    while (!conn->handshaking && conn->end == CONN_OPEN && conn->pipes.in.len > 0) {
        size_t done = 0;
        int result = SSL_read_ex(conn->ssl, out + len, sizeof(conn->loop->plain) - len, &done);

        if (result != 1) {
            note_result(conn, result);
            break;
        }
        len += done;
    }
    conn->pipes.in = S("");
    return slice_make(out, len);
}

static void encrypt(struct conn *conn, struct slice plaintext)
{
    size_t done = 0;

    if (plaintext.len == 0 || conn->end == CONN_BROKEN)
        return;
    if (SSL_write_ex(conn->ssl, plaintext.ptr, plaintext.len, &done) != 1) {
        ERR_clear_error();
        conn_fail(conn, "cannot encrypt");
    }
}

void conn_tls_flush(struct conn *conn)
{
    if (!buf_ok(&conn->staged))
        conn_fail(conn, "out of memory");
    if (conn->staged.len == 0)
        return;
    encrypt(conn, buf_slice(&conn->staged));
    explicit_bzero(conn->staged.ptr, conn->staged.len); /* it may hold a credential */
    buf_clear(&conn->staged);
}

void conn_tls_write(struct conn *conn, struct slice plaintext)
{
    if (conn->staged.len > 0) {
        struct slice fill = slice_head(plaintext, RECORD_SIZE - conn->staged.len);

        buf_add(&conn->staged, fill);
        plaintext = slice_skip(plaintext, fill.len);
        if (conn->staged.len == RECORD_SIZE || !buf_ok(&conn->staged))
            conn_tls_flush(conn);
    }
    size_t whole = plaintext.len - plaintext.len % RECORD_SIZE;
    encrypt(conn, slice_head(plaintext, whole));
    buf_add(&conn->staged, slice_skip(plaintext, whole));
}

void conn_tls_notify_close(struct conn *conn)
{
    conn_tls_flush(conn);
    if (!conn->handshaking && conn->end != CONN_BROKEN && SSL_shutdown(conn->ssl) < 0)
        ERR_clear_error();
}
