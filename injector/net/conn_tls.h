/* injector/net/conn_tls.h: the TLS half of a connection, for conn.c alone.
 * OpenSSL never touches the socket: it reads conn.pipes and writes conn.outgoing. */
#pragma once
#include "injector/net/conn.h"

/* Attaches conn.ssl, and sends a client's first flight. */
void conn_tls_attach(struct conn *conn);

/* Takes at most LOOP_READ_SIZE bytes. The result lies in the loop's buffer. */
struct slice conn_tls_decrypt(struct conn *conn, struct slice ciphertext);

/* Encrypts whole records at once, and stages the rest until conn_tls_flush. */
void conn_tls_write(struct conn *conn, struct slice plaintext);
void conn_tls_flush(struct conn *conn);

void conn_tls_notify_close(struct conn *conn);
