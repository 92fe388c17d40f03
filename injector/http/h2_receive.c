#include "common/clock.h"
#include "injector/errors.h"
#include "injector/http/h2_session.h"

/* A head past its limit fails one stream. One past these is a flood, and ends the connection. */
#define FLOOD_SIZE (4 * HEAD_MAX_SIZE)
#define FLOOD_FRAMES 64
/* Opening and resetting streams costs a client nothing, and would get round their limit. */
#define MAX_RESETS 500
#define RESETS_PERIOD_MS (10 * SECOND_MS)

static struct h2_stream *stream_of(nghttp2_session *library, int32_t id)
{
    return id ? nghttp2_session_get_stream_user_data(library, id) : NULL;
}

static int on_begin_frame(nghttp2_session *library, const nghttp2_frame_hd *header, void *context)
{
    struct h2_session *session = context;

    (void)library;
    if (header->type != NGHTTP2_CONTINUATION)
        session->block_size = session->block_frames = 0;
    return ++session->block_frames > FLOOD_FRAMES ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static struct h2_stream *accept_stream(struct h2_session *session, int32_t id)
{
    struct h2_stream *h2 = h2_stream_make(session, false);

    if (!h2)
        return NULL;
    h2->id = id;
    if (nghttp2_session_set_stream_user_data(session->library, id, h2) == 0)
        return h2;
    h2_stream_close(h2, NGHTTP2_INTERNAL_ERROR);
    return NULL;
}

static int on_begin_headers(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    bool is_request = session->server && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    struct h2_stream *h2 = is_request ? accept_stream(session, frame->hd.stream_id)
                                      : stream_of(library, frame->hd.stream_id);

    session->block_began_ms = h2 ? session->loop->now_ms : 0;
    if (h2 && h2->has_final_head)
        return 0;
    if (!h2 || h2->heads_begun == H2_MAX_HEADS ||
        !(h2->heads[h2->heads_begun] = arena_alloc(&h2->arena, 1, sizeof(struct head))))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    h2->heads_begun++;
    return 0;
}

static int on_header(nghttp2_session *library, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context)
{
    struct h2_session *session = context;
    struct h2_stream *h2 = stream_of(library, frame->hd.stream_id);

    session->block_size += name_len + value_len + 4; /* as HTTP/1.1 would write it */
    if (session->block_size > FLOOD_SIZE)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (h2 && h2->heads_begun)
        h2_read_field(h2, h2->has_final_head ? NULL : h2->heads[h2->heads_begun - 1],
                      slice_make(name, name_len), slice_make(value, value_len),
                      flags & NGHTTP2_NV_FLAG_NO_INDEX);
    return 0;
}

/* Rather than have nghttp2 drop the field, as some of its versions would. */
static int on_invalid_header(nghttp2_session *library, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_len, const uint8_t *value,
                             size_t value_len, uint8_t flags, void *context)
{
    (void)library, (void)frame, (void)name, (void)name_len, (void)value, (void)value_len,
        (void)flags, (void)context;
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static void finish_block(struct h2_stream *h2, bool ends_stream)
{
    if (h2->has_final_head || h2->heads_begun == 0) {
        trailers_drop_forbidden(&h2->ending.trailers);
        return;
    }
    struct head *head = h2->heads[h2->heads_begun - 1];
    h2_finish_head(h2, head, ends_stream);
    h2->heads_read = h2->heads_begun;
    h2->has_final_head = h2->session->server || head->status >= 200;
    h2->session->has_answered = true;
}

static int on_frame(nghttp2_session *library, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    struct h2_stream *h2 = stream_of(library, frame->hd.stream_id);
    bool ends_stream = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

    session->block_began_ms = 0;
    if (!h2 || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS)
        finish_block(h2, ends_stream);
    h2->received_all |= ends_stream;
    h2_stream_schedule(h2);
    return 0;
}

static int on_data(nghttp2_session *library, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t len, void *context)
{
    struct h2_stream *h2 = stream_of(library, id);

    (void)flags, (void)context;
    if (nghttp2_session_consume_connection(library, len) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (!h2)
        return 0;
    h2_queue_add(&h2->incoming, slice_make(bytes, len));
    if (!buf_ok(&h2->incoming.bytes))
        h2->fault = &ERR_INTERNAL;
    h2_stream_schedule(h2);
    return 0;
}

static bool count_reset(struct h2_session *session)
{
    if (session->loop->now_ms - session->resets_since_ms > RESETS_PERIOD_MS) {
        session->resets_since_ms = session->loop->now_ms;
        session->resets = 0;
    }
    return ++session->resets <= MAX_RESETS;
}

static int on_close(nghttp2_session *library, int32_t id, uint32_t error, void *context)
{
    struct h2_session *session = context;
    struct h2_stream *h2 = stream_of(library, id);

    if (!h2)
        return 0;
    /* By the client, or by nghttp2 at the client's provocation. */
    if (session->server && !h2->sent_all && !h2->breaks_off && !count_reset(session))
        h2_terminate(session, NGHTTP2_ENHANCE_YOUR_CALM);
    session->block_began_ms = 0;
    h2_stream_close(h2, error);
    return 0;
}

/* A head that cannot go, being too large for the peer, would leave its stream waiting for ever. */
static int on_not_sent(nghttp2_session *library, const nghttp2_frame *frame, int why, void *context)
{
    struct h2_stream *h2 = stream_of(library, frame->hd.stream_id);

    (void)why, (void)context;
    if (h2 && frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        h2_stream_reset(h2, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

void h2_set_receiving_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_not_sent);
}
