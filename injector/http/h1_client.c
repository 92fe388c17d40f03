/* HTTP/1.1 towards an upstream. */
#include <stdlib.h>

#include "common/clock.h"
#include "injector/errors.h"
#include "injector/http/h1_wire.h"
#include "injector/http/h1_write.h"

#define POOL_IDLE_MS (30 * SECOND_MS)
#define MAX_INTERIM_RESPONSES 16

struct h1_client {
    struct h1_wire wire;
    struct pool_member member;
    bool in_use, reused;
    bool asked_to_upgrade, after_head_request, sent_body, body_is_unusual;
    bool heard;   /* some of the response has come */
    bool tainted; /* the two ends may disagree on where the next message starts */
    unsigned interim_count;
    int64_t idle_until_ms;
};

static struct h1_client *client_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct h1_client, wire.stream);
}

static void dispose(struct task *task)
{
    struct h1_client *h1 = CONTAINER_OF(task, struct h1_client, wire.disposal);

    h1_wire_free(&h1->wire);
    free(h1);
}

static struct conn *surrender(struct stream *stream)
{
    struct h1_client *h1 = client_of(stream);

    pool_leave(&h1->member);
    return h1_wire_let_go(&h1->wire);
}

static void retire(struct pool_member *member)
{
    conn_close(surrender(&CONTAINER_OF(member, struct h1_client, member)->wire.stream));
}

static struct stream *open_stream(struct pool_member *member)
{
    struct h1_client *h1 = CONTAINER_OF(member, struct h1_client, member);

    if (h1->wire.conn->end != CONN_OPEN || h1->wire.loop->now_ms >= h1->idle_until_ms) {
        retire(member);
        return NULL;
    }
    h1_wire_restart(&h1->wire);
    h1->in_use = h1->reused = true;
    h1->heard = false;
    h1->interim_count = 0;
    return &h1->wire.stream;
}

static void send_head(struct stream *stream, const struct head *head)
{
    struct h1_client *h1 = client_of(stream);
    struct slice method = head->method;

    h1->after_head_request = slice_equal(method, S("HEAD"));
    h1->sent_body = head->body == BODY_STREAMED || (head->body == BODY_SIZED && head->length > 0);
    h1->body_is_unusual = !method_expects_body(method);
    h1->asked_to_upgrade = head->websocket;
    h1_wire_send_head(&h1->wire, head, h1_framing_for(head),
                      fields_find(&head->fields, FIELD_TE) ? S("TE") : S(""));
}

static int64_t idle_allowance_ms(const struct h1_connection *peer)
{
    /* Leave before the server does, so that a request never races its close. */
    int64_t offered = (int64_t)peer->idle_seconds * SECOND_MS - SECOND_MS;
    return peer->idle_seconds && offered < POOL_IDLE_MS ? offered : POOL_IDLE_MS;
}

static void release(struct stream *stream, enum release how)
{
    struct h1_client *h1 = client_of(stream);
    struct h1_wire *wire = &h1->wire;
    bool whole = wire->writing == H1_AT_END && wire->reading == H1_AT_END;

    h1->in_use = false;
    stream->events = NULL;
    h1->idle_until_ms = wire->loop->now_ms + idle_allowance_ms(&wire->peer);
    if (how == RELEASE_AT_ONCE || !whole)
        conn_reset(surrender(stream));
    else if (h1->tainted || !wire->peer.persists || wire->conn->end != CONN_OPEN ||
             wire->conn->unwritable || !pool_offer(&h1->member))
        conn_finish(surrender(stream), FAREWELL_CLEAN);
}

static const struct stream_operations operations = {
    .send_head = send_head,
    .send_data = h1_wire_send_data,
    .send_end = h1_wire_send_end,
    .is_congested = h1_wire_is_congested,
    .wake = h1_wire_wake,
    .release = release,
    .surrender = surrender,
};

/* A server that answers without reading a body may take that body for the next request, and the
 * next request's credential for a part of it. So where it might have, the connection ends. */
static bool may_have_ignored_body(const struct h1_client *h1, const struct head *response)
{
    return h1->wire.writing != H1_AT_END ||
           (h1->sent_body && (h1->body_is_unusual || response->status >= 300));
}

/* H1_END: a head was passed on. */
static enum h1_step read_head(struct h1_client *h1, struct slice *in, struct err *err)
{
    struct h1_wire *wire = &h1->wire;
    struct head head;

    if (!slice_starts(S("HTTP/1."), slice_head(*in, 7))) {
        err_set(err, &ERR_MALFORMED, "it does not start like HTTP/1.1");
        return H1_ERROR;
    }
    enum h1_step step = h1_scan_block(*in, &wire->scanned, err);
    if (step != H1_END)
        return step;

    arena_reset(&wire->arena);
    if (!h1_parse_response(slice_head(*in, wire->scanned), h1->after_head_request, &wire->arena,
                           &head, &wire->peer, err))
        return H1_ERROR;
    *in = slice_skip(*in, wire->scanned);
    wire->scanned = 0;
    head.websocket &= head.status == 101 && h1->asked_to_upgrade && wire->writing == H1_AT_END;
    if ((head.status == 101 && !head.websocket) ||
        (head.status < 200 && ++h1->interim_count > MAX_INTERIM_RESPONSES)) {
        err_set(err, &ERR_MALFORMED,
                "it switched protocols unasked, or sent endless interim responses");
        return H1_ERROR;
    }
    if (head.status >= 200) {
        h1->tainted = may_have_ignored_body(h1, &head);
        h1_body_start(&wire->body, &head);
        wire->reading = H1_AT_BODY;
    }
    wire->stream.events->on_head(wire->stream.owner, &head);
    arena_free(&wire->arena); /* the body may go on for hours */
    return H1_END;
}

static bool is_reading(const struct h1_client *h1, enum h1_phase phase)
{
    return h1->wire.conn && h1->in_use && h1->wire.reading == phase && !h1->wire.stream.paused;
}

static bool read_response(struct h1_client *h1, struct slice *in, struct err *err)
{
    enum h1_step step = H1_END;

    h1->heard |= in->len > 0;
    while (step == H1_END && is_reading(h1, H1_AT_HEAD))
        step = read_head(h1, in, err);
    if (step != H1_ERROR && (!h1->in_use || h1_wire_read_body(&h1->wire, in, err)))
        return true;

    blame_upstream(err);
    return false;
}

/* The upstream has closed, and all that it sent has been passed on. */
static bool read_close(struct h1_client *h1, struct err *err)
{
    struct h1_wire *wire = &h1->wire;
    struct ending ending = { .unconfirmed = wire->conn->end == CONN_CLOSED_RAGGED };

    if (wire->reading == H1_AT_BODY && wire->body.kind == BODY_UNTIL_CLOSE &&
        wire->conn->end != CONN_BROKEN) {
        h1_wire_end_reading(wire, &ending);
        if (!wire->conn || !h1->in_use)
            return true;
    }
    wire->stream.stale = h1->reused && !h1->heard;
    err_set(err, &ERR_UPSTREAM_PROTOCOL, "the upstream closed the connection %s",
            h1->heard ? "in the middle of its response" : "without answering");
    return fail_hint(err, "The request may have had its effect. Send it again if that is safe.");
}

static size_t on_input(void *owner, struct slice bytes)
{
    struct h1_client *h1 = owner;
    struct h1_wire *wire = &h1->wire;
    struct stream *stream = &wire->stream;
    struct slice in = bytes;
    struct err err;

    bool ok = !h1->in_use || read_response(h1, &in, &err);
    if (ok && wire->conn && h1->in_use && wire->conn->end != CONN_OPEN && !stream->paused)
        ok = read_close(h1, &err);
    if (!ok && stream->events)
        stream->events->on_error(stream->owner, &err);

    /* Bytes that answer no request must never be taken for the answer to the next. */
    h1->tainted |= wire->reading == H1_AT_END && in.len > 0;
    if (wire->conn && !h1->in_use && (h1->tainted || wire->conn->end != CONN_OPEN))
        retire(&h1->member);
    return bytes.len - in.len;
}

static void on_drain(void *owner)
{
    struct stream *stream = &((struct h1_client *)owner)->wire.stream;

    if (stream->events)
        stream->events->on_drain(stream->owner);
}

static void on_tick(void *owner)
{
    struct h1_client *h1 = owner;
    struct loop *loop = h1->wire.loop;

    h1_wire_trim(&h1->wire);
    if (!h1->in_use && (loop->stopping || loop->now_ms >= h1->idle_until_ms))
        conn_finish(surrender(&h1->wire.stream), FAREWELL_CLEAN);
}

struct stream *h1_open(struct conn *conn, struct pool *pool, struct slice key)
{
    static const struct conn_events events = { on_input, on_drain, on_tick };
    struct h1_client *h1 = calloc(1, sizeof(*h1));

    if (!h1) {
        conn_close(conn);
        return NULL;
    }
    h1_wire_init(&h1->wire, conn, &operations, dispose);
    h1->in_use = true;
    h1->member.open_stream = open_stream;
    h1->member.retire = retire;
    pool_join(pool, key, &h1->member);
    conn_set_owner(conn, &events, h1);
    return &h1->wire.stream;
}
