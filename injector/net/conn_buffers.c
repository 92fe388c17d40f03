#include "injector/net/conn_buffers.h"

#include "injector/net/conn_outer.h"

#define MAX_BUFFERED 256

void conn_buffers_keep(struct conn *conn)
{
    struct loop *loop = conn->loop;

    if (list_is_empty(&conn->buffered))
        loop->buffered_count++;
    list_remove(&conn->buffered);
    list_append(&loop->buffered, &conn->buffered);
    if (loop->buffered_count > MAX_BUFFERED)
        conn_buffers_shed(CONTAINER_OF(loop->buffered.next, struct conn, buffered));
}

static void free_if_empty(struct buf *buf)
{
    if (buf->ptr && buf->len == 0 && buf_ok(buf))
        buf_free(buf);
}

static void free_if_between_records(SSL *ssl)
{
    /* Before 3.0.14, OpenSSL would free a record that it had begun to read (CVE-2024-4741). */
    if (!SSL_has_pending(ssl) && strcmp(SSL_rstate_string(ssl), "RH") == 0)
        (void)SSL_free_buffers(ssl);
}

void conn_buffers_shed(struct conn *conn)
{
    if (list_is_empty(&conn->buffered))
        return;
    list_remove(&conn->buffered);
    conn->loop->buffered_count--;

    free_if_empty(&conn->unread);
    free_if_empty(&conn->staged);
    free_if_empty(&conn->outgoing);
    if (conn->ssl)
        free_if_between_records(conn->ssl);
    if (conn->outer) {
        free_if_empty(&conn->outer->sealed);
        free_if_between_records(conn->outer->ssl);
    }
}
