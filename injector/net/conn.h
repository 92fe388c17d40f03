/* injector/net/conn.h: a TCP connection, with or without TLS.
 *
 * Writes never block or fail: they queue, and the owner stops while conn_is_congested(). No
 * function here calls the owner back before it returns. */
#pragma once
#include <openssl/ssl.h>

#include "common/address.h"
#include "injector/net/loop.h"
#include "injector/net/tls_pipes.h"

/* The most that an owner can leave unconsumed and still be sure of more. */
#define CONN_UNREAD_MAX (72 * KIB)

enum conn_end {
    CONN_OPEN,
    CONN_CLOSED,        /* the peer has finished sending */
    CONN_CLOSED_RAGGED, /* the same, but without TLS's close_notify, so possibly cut short */
    CONN_BROKEN,        /* conn.failure says how */
};

struct conn_events {
    /* Called with all that is unconsumed, which may be nothing, whenever there is news: bytes, a
     * change in the fields below, or conn_wake(). Returns how much it consumed. */
    size_t (*on_input)(void *owner, struct slice bytes);
    /* It was congested and no longer is. Optional. */
    void (*on_drain)(void *owner);
    /* Every LOOP_TICK_MS. If the loop is stopping, the owner must close the connection. */
    void (*on_tick)(void *owner);
};

struct conn {
    /* For the owner to read. */
    struct loop *loop;
    SSL *ssl;
    struct conn_outer *outer; /* NULL unless all of it lies inside the proxy port's TLS */
    bool connecting, handshaking, outer_handshaking;
    bool unwritable; /* the peer has gone, though what it sent may still be unread */
    enum conn_end end;
    const char *failure; /* static text; never the peer's */
    int64_t active_ms;   /* when bytes last moved */

    /* Optional, for whoever accepted it: called at the very end, whoever owns it by then. */
    void (*on_freed)(void *context);
    void *freed_context;

    const struct conn_events *events;
    void *owner;
    int fd, watching;
    uv_poll_t poll;
    struct task settle;
    struct ticker ticker;
    struct list buffered;
    struct buf unread;   /* plaintext that the owner has not consumed */
    struct buf staged;   /* plaintext short of a whole TLS record */
    struct buf outgoing; /* ready for the socket, or for `outer` */
    struct tls_pipes pipes;
    int64_t shut_at_ms; /* when sending was shut down, or 0 */
    bool unread_is_ciphertext, wake, was_congested, shutting, finishing, reset_when_sent, closed;
};

/* Takes fd, a non-blocking socket, even on failure (NULL). Set an owner before returning to the
 * loop. The owner ends the connection with conn_close, conn_reset or conn_finish. */
MUST_USE struct conn *conn_accept(struct loop *loop, int fd);

/* The same for a new connection: on_input comes once `connecting` is clear or `end` is set.
 * On failure errno says why. */
MUST_USE struct conn *conn_connect(struct loop *loop, const struct address *address);

/* The new owner is offered whatever is unconsumed. */
void conn_set_owner(struct conn *conn, const struct conn_events *events, void *owner);

/* Takes ssl. What is unconsumed is the start of the handshake; on_input comes once
 * `handshaking` is clear or `end` is set. */
void conn_start_tls(struct conn *conn, SSL *ssl);

/* Puts a connection that was just accepted inside TLS, whatever it then carries. Takes ssl, which
 * may be NULL for want of memory. A peer that does not begin a handshake loses `outer`, and its
 * bytes come as they are. */
void conn_start_outer_tls(struct conn *conn, SSL *ssl);

void conn_write(struct conn *conn, struct slice bytes);
bool conn_is_congested(struct conn *conn);

/* Whether any of the loop's connections has bytes that its socket has not taken yet. */
bool conn_any_unsent(struct loop *loop);

/* Asks for on_input again. */
void conn_wake(struct conn *conn);

/* Breaks it, as the owner will hear. failure is static text. */
void conn_fail(struct conn *conn, const char *failure);

/* The same, for whoever accepted it and needs its place. What is queued is not waited for. */
void conn_evict(struct conn *conn);

/* Ends the sending side once all is sent. */
void conn_shutdown(struct conn *conn);

enum conn_farewell {
    FAREWELL_CLEAN,
    FAREWELL_RAGGED, /* no close_notify */
    FAREWELL_RESET,  /* the peer must not take what it got for the whole */
};

/* After each of these the owner hears no more, and must not use conn once back in the loop. */

/* Sends what is queued, then closes without letting unread input turn that into a reset. */
void conn_finish(struct conn *conn, enum conn_farewell farewell);
/* Drops what is queued. */
void conn_close(struct conn *conn);
/* Drops what the kernel has queued too. */
void conn_reset(struct conn *conn);
