/* injector/net/conn_buffers.h: which connections keep their buffers, for conn.c alone.
 *
 * A loop's few busiest keep them, OpenSSL's too, so that a request allocates none. The others hold
 * only bytes that are on their way. */
#pragma once
#include "injector/net/conn.h"

/* conn has just been busy. The one that has been quiet for longest may lose its buffers. */
void conn_buffers_keep(struct conn *conn);

/* Frees those that are empty. */
void conn_buffers_shed(struct conn *conn);
