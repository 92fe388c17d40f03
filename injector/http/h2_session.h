/* injector/http/h2_session.h: what the HTTP/2 files share.
 *
 *   h2_session.c   the connection, its limits and its end
 *   h2_receive.c   nghttp2's callbacks, which only note what came
 *   h2_stream.c    telling each stream's owner, later and from the loop, and sending for it
 *   h2_fields.c    between header blocks and the message form
 *   h2_memory.c    nghttp2's allocator
 *
 * Flow control carries across: a stream's window reopens only as its owner takes the data. The
 * connection's reopens at once, so that one stalled stream does not stall the others. */
#pragma once
#include <nghttp2/nghttp2.h>

#include "injector/http/h2.h"

#define H2_MAX_STREAMS 128
#define H2_MAX_HEADS 17 /* interim ones, and the final */
/* An agent is near, but an upstream's window has to cover a real round trip. */
#define H2_AGENT_WINDOW (256 * KIB)
#define H2_UPSTREAM_WINDOW MIB

struct h2_session {
    struct loop *loop;
    struct conn *conn; /* NULL, as is library, once the connection has ended */
    nghttp2_session *library;
    struct server *server; /* NULL towards an upstream */
    struct pool_member member;
    struct task flush;
    struct list streams;
    size_t stream_count, owned_count;
    bool uses_tls, has_answered, is_retired, is_ending, said_goodbye;
    int64_t idle_since_ms, heard_ms;
    int64_t pinged_ms; /* 0 unless an answer is due */

    size_t block_size, block_frames; /* of the header block being read */
    int64_t block_began_ms;          /* 0 between blocks */
    unsigned resets;
    int64_t resets_since_ms;
};

/* Bytes that are added at one end and taken from the other. */
struct h2_queue {
    struct buf bytes;
    size_t taken;
};

struct h2_stream {
    struct stream stream;
    struct h2_session *session;
    struct list link;
    struct task progress;
    struct arena arena;
    int32_t id;     /* 0 until a request is sent */
    bool owned;     /* until it is released */
    bool closed;    /* nghttp2 is done with it */
    uint32_t error; /* with which it was closed */
    bool was_reused, is_head_request;

    struct head *heads[H2_MAX_HEADS];
    size_t heads_begun, heads_read, heads_told;
    bool has_final_head;
    struct ending ending;
    const struct err_kind *fault; /* in what came */
    struct h2_queue incoming;
    bool received_all, told_end;

    struct h2_queue outgoing;
    struct fields trailers;
    bool sent_head, sends_body, sent_all, breaks_off, was_congested;
};

static inline struct slice h2_queue_slice(const struct h2_queue *queue)
{
    return slice_skip(buf_slice(&queue->bytes), queue->taken);
}

void h2_queue_add(struct h2_queue *queue, struct slice bytes);

/* h2_session.c */

/* Has what nghttp2 has queued sent, later in this turn. */
void h2_schedule(struct h2_session *session);
/* Sends GOAWAY and closes. */
void h2_terminate(struct h2_session *session, uint32_t error);

/* h2_receive.c */

void h2_set_receiving_callbacks(nghttp2_session_callbacks *callbacks);

/* h2_stream.c */

/* NULL without memory. It frees itself once it is closed and has no owner. */
MUST_USE struct h2_stream *h2_stream_make(struct h2_session *session, bool owned);
void h2_stream_schedule(struct h2_stream *h2);
void h2_stream_close(struct h2_stream *h2, uint32_t error);
void h2_stream_reset(struct h2_stream *h2, uint32_t error);
int h2_stream_send_frame(nghttp2_session *library, nghttp2_frame *frame, const uint8_t *header,
                         size_t len, nghttp2_data_source *source, void *session);

/* h2_memory.c */

nghttp2_mem h2_memory(void);

/* h2_fields.c */

/* head is NULL for trailers. Sets h2.fault where the field is not acceptable. */
void h2_read_field(struct h2_stream *h2, struct head *head, struct slice name, struct slice value,
                   bool is_sensitive);
/* Checks a head that is complete, and works out its body. */
void h2_finish_head(struct h2_stream *h2, struct head *head, bool ends_stream);

/* The list lives in the stream's arena, and borrows from the fields; NULL without memory.
 * head is NULL for trailers. */
MUST_USE nghttp2_nv *h2_write_fields(struct h2_stream *h2, const struct head *head,
                                     const struct fields *fields, size_t *count);
