/* injector/http/stream.h: one request and its response, as the pipeline sees any protocol.
 *
 * Each direction is a head, data, and an end, even where there is no body; the two directions
 * are independent. No operation calls the owner back before it returns, and none fails: trouble
 * comes later, as on_error. */
#pragma once
#include "injector/http/message.h"

struct stream;

/* What these are given lasts until they return. The owner may change it in place. */
struct stream_events {
    /* A response's head, interim or final. A request's comes through `struct server`. */
    void (*on_head)(void *owner, struct head *head);
    /* Returns how much it took, which is all of it unless it paused or released the stream. */
    size_t (*on_data)(void *owner, struct slice data);
    void (*on_end)(void *owner, struct ending *ending);
    /* The stream was congested and no longer is. */
    void (*on_drain)(void *owner);
    /* Nothing more will arrive, paused or not. The owner must release the stream. */
    void (*on_error)(void *owner, const struct err *err);
};

enum release {
    /* What was sent still goes out; if it had not ended, the peer sees it broken off. */
    RELEASE_GENTLY,
    /* Nothing more goes out. */
    RELEASE_AT_ONCE,
    /* The same, and the client is told that it can safely ask again. Over HTTP/2 alone. */
    RELEASE_UNPROCESSED,
};

struct stream_operations {
    void (*send_head)(struct stream *stream, const struct head *head);
    void (*send_data)(struct stream *stream, struct slice data);
    void (*send_end)(struct stream *stream, const struct ending *ending);
    /* If so, stop sending until on_drain. */
    bool (*is_congested)(struct stream *stream);
    void (*wake)(struct stream *stream);
    /* The owner's last call. It hears no more. */
    void (*release)(struct stream *stream, enum release how);
    /* In place of release: gives up the connection itself, with what is unread on it, after a
     * CONNECT or an upgrade. NULL where the protocol has no such thing. */
    struct conn *(*surrender)(struct stream *stream);
};

struct stream {
    const struct stream_operations *operations;
    const struct stream_events *events;
    void *owner;
    bool paused;      /* no on_data or on_end while set */
    bool stale;       /* with on_error: a reused connection died before any of the response */
    bool unprocessed; /* with on_error: the upstream says that it did nothing with the request */
};

/* How long a draining loop waits for a new connection's first request. Clients try again when a
 * connection that they have used closes, but not when a new one does. */
#define FIRST_REQUEST_GRACE_MS 1000

/* What receives the requests on one connection. */
struct server {
    /* head lasts until the stream is released. The callee must own or release the stream. */
    void (*on_request)(struct server *server, struct stream *stream, struct head *head);
    /* The same, for what could not be read as a request: the stream only takes the answer. */
    void (*on_malformed)(struct server *server, struct stream *stream, const struct err *err);
    /* The last call. */
    void (*on_close)(struct server *server);
    int64_t header_timeout_ms, idle_timeout_ms;
};

static inline void stream_own(struct stream *stream, const struct stream_events *events,
                              void *owner)
{
    stream->events = events;
    stream->owner = owner;
}

static inline void stream_send_head(struct stream *stream, const struct head *head)
{
    stream->operations->send_head(stream, head);
}

static inline void stream_send_data(struct stream *stream, struct slice data)
{
    if (data.len)
        stream->operations->send_data(stream, data);
}

static inline void stream_send_end(struct stream *stream, const struct ending *ending)
{
    stream->operations->send_end(stream, ending);
}

static inline bool stream_is_congested(struct stream *stream)
{
    return stream->operations->is_congested(stream);
}

static inline void stream_pause(struct stream *stream)
{
    stream->paused = true;
}

static inline void stream_resume(struct stream *stream)
{
    if (!stream->paused)
        return;
    stream->paused = false;
    stream->operations->wake(stream);
}

/* Nulls the handle. Safe to repeat. */
static inline void stream_release(struct stream **stream, enum release how)
{
    if (*stream)
        (*stream)->operations->release(*stream, how);
    *stream = NULL;
}

static inline struct conn *stream_surrender(struct stream **stream)
{
    struct conn *conn = (*stream)->operations->surrender(*stream);
    *stream = NULL;
    return conn;
}
