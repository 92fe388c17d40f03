#include "common/spares.h"
#include "injector/errors.h"
#include "injector/http/h2_session.h"

#define FRAME_HEADER_SIZE 9
#define CONGESTED_AT (96 * KIB)
/* Owners stop at CONGESTED_AT, and may then still send one buffered body or message. */
#define OUTGOING_MAX (12 * MIB)
/* An owner's buffers are sized for this much at a time. */
#define DELIVERY_MAX (128 * KIB)

static struct h2_stream *h2_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct h2_stream, stream);
}

void h2_queue_add(struct h2_queue *queue, struct slice bytes)
{
    /* Moving the rest down only once half is gone keeps the cost of a byte constant. */
    if (queue->taken >= queue->bytes.len / 2) {
        buf_consume(&queue->bytes, queue->taken);
        queue->taken = 0;
    }
    buf_add(&queue->bytes, bytes);
}

void h2_stream_schedule(struct h2_stream *h2)
{
    loop_defer(h2->session->loop, &h2->progress);
}

void h2_stream_close(struct h2_stream *h2, uint32_t error)
{
    if (h2->closed)
        return;
    h2->closed = true;
    h2->error = error;
    h2_stream_schedule(h2);
}

void h2_stream_reset(struct h2_stream *h2, uint32_t error)
{
    h2->breaks_off = true;
    h2->outgoing.taken = h2->outgoing.bytes.len;
    if (h2->closed)
        return;
    if (h2->id == 0)
        h2_stream_close(h2, error);
    else if (nghttp2_submit_rst_stream(h2->session->library, NGHTTP2_FLAG_NONE, h2->id, error) != 0)
        h2_terminate(h2->session, NGHTTP2_INTERNAL_ERROR);
    h2_schedule(h2->session);
}

/* Sending. */

static ssize_t offer_data(nghttp2_session *library, int32_t id, uint8_t *room, size_t most,
                          uint32_t *flags, nghttp2_data_source *source, void *session)
{
    struct h2_stream *h2 = source->ptr;
    size_t waiting = h2_queue_slice(&h2->outgoing).len, count = 0;

    (void)room, (void)session;
    if (waiting == 0 && h2->breaks_off)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (waiting == 0 && !h2->sent_all)
        return NGHTTP2_ERR_DEFERRED;

    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (waiting > most || !h2->sent_all || h2->breaks_off)
        return (ssize_t)size_min(waiting, most);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (h2->trailers.count == 0)
        return (ssize_t)waiting;

    const nghttp2_nv *list = h2_write_fields(h2, NULL, &h2->trailers, &count);
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    if (!list || nghttp2_submit_trailer(library, id, list, count) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return (ssize_t)waiting;
}

int h2_stream_send_frame(nghttp2_session *library, nghttp2_frame *frame, const uint8_t *header,
                         size_t len, nghttp2_data_source *source, void *session)
{
    struct conn *conn = ((struct h2_session *)session)->conn;
    struct h2_stream *h2 = source->ptr;
    struct slice data = slice_head(h2_queue_slice(&h2->outgoing), len);

    (void)library, (void)frame;
    if (data.len < len)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; /* it was reset while this frame waited */
    if (conn_is_congested(conn))
        return NGHTTP2_ERR_WOULDBLOCK;
    conn_write(conn, slice_make(header, FRAME_HEADER_SIZE));
    conn_write(conn, data);
    h2->outgoing.taken += len;
    if (h2->was_congested)
        h2_stream_schedule(h2);
    return 0;
}

static bool submit_head(struct h2_stream *h2, const struct head *head)
{
    nghttp2_session *library = h2->session->library;
    const nghttp2_data_provider provider = { .source.ptr = h2, .read_callback = offer_data };
    size_t count = 0;
    const nghttp2_nv *list = h2_write_fields(h2, head, &head->fields, &count);

    if (!list)
        return false;
    if (head->status && head->status < 200)
        return nghttp2_submit_headers(library, NGHTTP2_FLAG_NONE, h2->id, NULL, list, count,
                                      NULL) == 0;

    bool is_empty = head->body == BODY_SIZED && head->length == 0 && !head->may_have_trailers;
    h2->sent_head = true;
    h2->sends_body = head->body != BODY_NONE && !is_empty && !(head->status && h2->is_head_request);
    if (head->status)
        return nghttp2_submit_response(library, h2->id, list, count,
                                       h2->sends_body ? &provider : NULL) == 0;

    int32_t id =
        nghttp2_submit_request(library, NULL, list, count, h2->sends_body ? &provider : NULL, h2);
    h2->is_head_request = slice_equal(head->method, S("HEAD"));
    h2->id = id > 0 ? id : 0;
    return id > 0;
}

static void send_head(struct stream *stream, const struct head *head)
{
    struct h2_stream *h2 = h2_of(stream);

    if (!h2->closed && !submit_head(h2, head))
        h2_stream_reset(h2, h2->id ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_REFUSED_STREAM);
    h2_schedule(h2->session);
}

static void resume_sending(struct h2_stream *h2)
{
    if (h2->closed || !h2->sends_body)
        return;
    /* This also fails, harmlessly, when nghttp2 was not waiting. */
    if (nghttp2_session_resume_data(h2->session->library, h2->id) == NGHTTP2_ERR_NOMEM)
        h2_terminate(h2->session, NGHTTP2_INTERNAL_ERROR);
    h2_schedule(h2->session);
}

static void send_data(struct stream *stream, struct slice data)
{
    struct h2_stream *h2 = h2_of(stream);

    if (h2->closed || !h2->sends_body || h2->breaks_off)
        return;
    h2_queue_add(&h2->outgoing, data);
    if (buf_ok(&h2->outgoing.bytes))
        resume_sending(h2);
    else
        h2_stream_reset(h2, NGHTTP2_INTERNAL_ERROR);
}

static void send_end(struct stream *stream, const struct ending *ending)
{
    struct h2_stream *h2 = h2_of(stream);
    bool ok = true;

    for (size_t i = 0; ok && i < ending->trailers.count; i++) {
        struct field field = ending->trailers.items[i];
        ok = arena_keep(&h2->arena, &field.name) && arena_keep(&h2->arena, &field.value) &&
             fields_add_marked(&h2->trailers, &h2->arena, field.name, field.value,
                               field.is_sensitive);
    }
    h2->sent_all = true;
    /* HTTP/2 has no way to end a body that may or may not be whole. */
    h2->breaks_off |= ending->unconfirmed;
    if (ok)
        resume_sending(h2);
    else
        h2_stream_reset(h2, NGHTTP2_INTERNAL_ERROR);
}

static bool is_congested(struct stream *stream)
{
    struct h2_stream *h2 = h2_of(stream);
    bool congested = !h2->closed && h2_queue_slice(&h2->outgoing).len >= CONGESTED_AT;

    h2->was_congested |= congested;
    return congested;
}

static void wake(struct stream *stream)
{
    h2_stream_schedule(h2_of(stream));
}

static void release(struct stream *stream, enum release how)
{
    struct h2_stream *h2 = h2_of(stream);
    struct h2_session *session = h2->session;
    bool towards_agent = session->server != NULL;

    h2->owned = stream->paused = false;
    stream->events = NULL;
    session->owned_count--;
    session->idle_since_ms = session->loop->now_ms;
    h2_stream_schedule(h2);

    if (how == RELEASE_UNPROCESSED) {
        h2_stream_reset(h2, NGHTTP2_REFUSED_STREAM);
    } else if (how == RELEASE_AT_ONCE || (!towards_agent && !(h2->sent_all && h2->received_all))) {
        h2_stream_reset(h2, NGHTTP2_CANCEL);
    } else if (!h2->sent_head) {
        h2_stream_reset(h2, NGHTTP2_INTERNAL_ERROR);
    } else if (!h2->sent_all) {
        h2->breaks_off = true; /* once what is queued has gone */
        resume_sending(h2);
    }
}

/* Telling the owner. */

static void describe_fault(const struct h2_stream *h2, struct err *err)
{
    if (h2->fault == &ERR_INTERNAL)
        err_set(err, h2->fault, "out of memory");
    else if (h2->fault == &ERR_HEADERS_TOO_LARGE)
        err_set(err, h2->fault, "the headers are more than %d, or longer than %zu bytes",
                HEAD_MAX_FIELDS, HEAD_MAX_SIZE);
    else
        err_set(err, h2->fault, "the method, target, authority or a header is not valid");

    if (h2->session->server)
        err_set_hint(err, "Correct the request and send it again.");
    else
        blame_upstream(err);
}

static void describe_close(struct h2_stream *h2, struct err *err)
{
    bool heard = h2->heads_begun > 0;

    if (h2->session->server) {
        err_set(err, &ERR_CLIENT_GONE, "the client reset the stream or closed the connection");
        return;
    }
    h2->stream.unprocessed = !heard && h2->error == NGHTTP2_REFUSED_STREAM;
    h2->stream.stale = !heard && h2->was_reused && !h2->session->conn;
    err_set(err, &ERR_UPSTREAM_PROTOCOL, "the upstream ended the stream %s (%s)",
            heard ? "in the middle of its response" : "without answering",
            nghttp2_http2_strerror(h2->error));
    err_set_hint(err, h2->stream.unprocessed
                          ? "It did nothing with the request. Send it again."
                          : "The request may have had its effect. Send it again if that is safe.");
}

static void tell_request(struct h2_stream *h2)
{
    struct h2_session *session = h2->session;
    struct err err;

    h2->heads_told = 1;
    h2->owned = true;
    h2->is_head_request = slice_equal(h2->heads[0]->method, S("HEAD"));
    session->owned_count++;
    if (!h2->fault) {
        session->server->on_request(session->server, &h2->stream, h2->heads[0]);
        return;
    }
    describe_fault(h2, &err);
    session->server->on_malformed(session->server, &h2->stream, &err);
}

static bool is_listening(const struct h2_stream *h2)
{
    return h2->owned && !h2->stream.paused && !h2->fault;
}

/* With no owner the data is dropped, so that a client that was answered early can finish. */
static void pass_data(struct h2_stream *h2)
{
    struct stream *stream = &h2->stream;
    struct slice data;

    while ((data = slice_head(h2_queue_slice(&h2->incoming), DELIVERY_MAX)).len &&
           (!h2->owned || is_listening(h2))) {
        size_t used = h2->owned ? stream->events->on_data(stream->owner, data) : data.len;

        h2->incoming.taken += used;
        if (!h2->closed && nghttp2_session_consume_stream(h2->session->library, h2->id, used) != 0)
            h2_terminate(h2->session, NGHTTP2_INTERNAL_ERROR);
        h2_schedule(h2->session);
    }
}

/* What an upstream sent before it broke off is still passed on; an agent's is of no more use. */
static bool has_failed(const struct h2_stream *h2)
{
    if (h2->fault)
        return true;
    return h2->closed &&
           (h2->session->server || (!h2->stream.paused && !(h2->told_end && h2->sent_all)));
}

static void tell_owner(struct h2_stream *h2)
{
    struct stream *stream = &h2->stream;
    struct err err;

    while (is_listening(h2) && h2->heads_told < h2->heads_read)
        stream->events->on_head(stream->owner, h2->heads[h2->heads_told++]);
    pass_data(h2);
    if (is_listening(h2) && h2->received_all && !h2->told_end) {
        h2->told_end = true;
        stream->events->on_end(stream->owner, &h2->ending);
    }

    if (h2->owned && has_failed(h2)) {
        if (h2->fault)
            describe_fault(h2, &err);
        else
            describe_close(h2, &err);
        stream->events->on_error(stream->owner, &err);
    } else if (h2->owned && h2->was_congested &&
               h2_queue_slice(&h2->outgoing).len < CONGESTED_AT / 2) {
        h2->was_congested = false;
        stream->events->on_drain(stream->owner);
    }
}

static void dispose(struct h2_stream *h2)
{
    struct h2_session *session = h2->session;

    task_cancel(&h2->progress);
    list_remove(&h2->link);
    arena_free(&h2->arena);
    buf_free(&h2->incoming.bytes);
    buf_free(&h2->outgoing.bytes);
    spare_give(h2, sizeof(*h2), sizeof(*h2));
    session->stream_count--;
    h2_schedule(session);
}

static void progress(struct task *task)
{
    struct h2_stream *h2 = CONTAINER_OF(task, struct h2_stream, progress);

    /* A request that was reset before its turn came is never begun. */
    if (h2->session->server && h2->heads_told < h2->heads_read && !h2->closed &&
        !h2->session->loop->stopping)
        tell_request(h2);
    tell_owner(h2);
    if (h2->closed && !h2->owned)
        dispose(h2);
}

struct h2_stream *h2_stream_make(struct h2_session *session, bool owned)
{
    static const struct stream_operations operations = {
        .send_head = send_head,
        .send_data = send_data,
        .send_end = send_end,
        .is_congested = is_congested,
        .wake = wake,
        .release = release,
    };
    struct h2_stream *h2 = spare_take(sizeof(*h2));

    if (!h2)
        return NULL;
    h2->stream.operations = &operations;
    h2->session = session;
    h2->owned = owned;
    h2->incoming.bytes = BUF(2 * H2_UPSTREAM_WINDOW + KIB);
    h2->outgoing.bytes = BUF(OUTGOING_MAX);
    task_init(&h2->progress, progress);
    list_append(&session->streams, &h2->link);
    session->stream_count++;
    session->owned_count += owned;
    return h2;
}
