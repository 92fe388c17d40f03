/* HTTP/1.1 towards an agent. */
#include <stdlib.h>

#include "common/clock.h"
#include "injector/errors.h"
#include "injector/http/h1_wire.h"
#include "injector/http/h1_write.h"

/* How long the rest of a request is read and dropped after its answer, to keep the connection. */
#define DRAIN_MS (30 * SECOND_MS)
/* Then other connections get their turn. */
#define MAX_HEADS_AT_ONCE 16
#define HALF_CLOSED_MS (2 * SECOND_MS)

struct h1_server {
    struct h1_wire wire;
    struct server *server;
    struct head request;
    bool in_use;          /* the stream is the server's until it is released */
    bool awaits_continue; /* the client may be holding its body back */
    bool unreadable;      /* after bad framing, nothing more can be trusted */
    bool ends_ragged;     /* as the upstream's body did */
    bool head_begun, first_request;
    int64_t waiting_since_ms; /* for a head, or for the rest of an answered request */
};

static struct h1_server *server_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct h1_server, wire.stream);
}

static void dispose(struct task *task)
{
    struct h1_server *h1 = CONTAINER_OF(task, struct h1_server, wire.disposal);

    h1->server->on_close(h1->server);
    h1_wire_free(&h1->wire);
    free(h1);
}

static void send_head(struct stream *stream, const struct head *head)
{
    struct h1_server *h1 = server_of(stream);
    struct h1_connection *peer = &h1->wire.peer;
    enum body framing = peer->is_1_0 ? head->body : h1_framing_for(head);

    if (head->status < 200) {
        h1->awaits_continue &= head->status != 100;
        if (!peer->is_1_0)
            h1_wire_send_head(&h1->wire, head, BODY_NONE, S(""));
        return;
    }
    if (slice_equal(h1->request.method, S("HEAD")))
        framing = BODY_NONE;
    else if (framing == BODY_STREAMED && peer->is_1_0)
        framing = BODY_UNTIL_CLOSE;

    if (framing == BODY_UNTIL_CLOSE || h1->unreadable || h1->wire.loop->draining ||
        (h1->awaits_continue && h1->wire.reading != H1_AT_END))
        peer->persists = false;
    h1_wire_send_head(&h1->wire, head, framing,
                      !peer->persists ? S("close")
                      : peer->is_1_0  ? S("keep-alive")
                                      : S(""));
}

static void send_end(struct stream *stream, const struct ending *ending)
{
    server_of(stream)->ends_ragged = ending->unconfirmed;
    h1_wire_send_end(stream, ending);
}

static void await_request(struct h1_server *h1)
{
    h1_wire_restart(&h1->wire);
    h1->head_begun = false;
    h1->waiting_since_ms = h1->wire.loop->now_ms;
}

static void release(struct stream *stream, enum release how)
{
    struct h1_server *h1 = server_of(stream);
    struct h1_wire *wire = &h1->wire;

    h1->in_use = false;
    stream->events = NULL;
    stream->paused = false;
    if (how != RELEASE_GENTLY) {
        conn_reset(h1_wire_let_go(wire));
    } else if (wire->writing != H1_AT_END) {
        /* Other framings show by themselves that the body fell short. */
        bool looks_whole = wire->writing == H1_AT_BODY && wire->framing == BODY_UNTIL_CLOSE;
        conn_finish(h1_wire_let_go(wire), looks_whole ? FAREWELL_RESET : FAREWELL_RAGGED);
    } else if (!wire->peer.persists || h1->unreadable || wire->loop->draining) {
        conn_finish(h1_wire_let_go(wire), h1->ends_ragged ? FAREWELL_RAGGED : FAREWELL_CLEAN);
    } else {
        h1->waiting_since_ms = wire->loop->now_ms;
        conn_wake(wire->conn);
        if (wire->reading == H1_AT_END || h1_body_is_over(&wire->body))
            await_request(h1);
    }
}

static struct conn *surrender(struct stream *stream)
{
    return h1_wire_let_go(&server_of(stream)->wire);
}

static const struct stream_operations operations = {
    .send_head = send_head,
    .send_data = h1_wire_send_data,
    .send_end = send_end,
    .is_congested = h1_wire_is_congested,
    .wake = h1_wire_wake,
    .release = release,
    .surrender = surrender,
};

/* Tells the stream's owner; with none, there is nothing left to do on the connection. */
static void report(struct h1_server *h1, const struct err *err)
{
    struct stream *stream = &h1->wire.stream;

    h1->unreadable = true;
    if (stream->events)
        stream->events->on_error(stream->owner, err);
    else
        conn_finish(h1_wire_let_go(&h1->wire), FAREWELL_CLEAN);
}

static void reject(struct h1_server *h1, struct err *err)
{
    if (!err->hint[0])
        err_set_hint(err, "Nothing was sent upstream. Correct the request and send it again.");
    h1->request = (struct head){ 0 };
    h1->wire.reading = H1_AT_END;
    h1->in_use = h1->unreadable = true;
    h1->server->on_malformed(h1->server, &h1->wire.stream, err);
}

/* So that a request whose bad chunks have already arrived never starts on its way upstream. */
static bool check_body_so_far(struct h1_wire *wire, struct slice in, struct err *err)
{
    struct h1_body body = wire->body;
    struct fields trailers;
    struct slice bytes;
    enum h1_step step = H1_MORE;

    if (body.kind != BODY_STREAMED)
        return true;
    while ((step = h1_body_next(&body, &in, &bytes, err)) == H1_DATA)
        h1_body_consume(&body, &in, bytes.len);
    return step == H1_MORE ||
           (step == H1_END && h1_parse_trailers(bytes, &wire->arena, &trailers, err));
}

static enum h1_step take_head(struct h1_server *h1, struct slice *in, struct err *err)
{
    struct h1_wire *wire = &h1->wire;

    if (!slice_is_token(slice_head(*in, 1))) {
        err_set(err, &ERR_MALFORMED, "this is not HTTP");
        err_set_hint(err, "Locum's port speaks plain HTTP: its address starts with http://.");
        return H1_ERROR;
    }
    enum h1_step step = h1_scan_block(*in, &wire->scanned, err);
    if (step != H1_END)
        return step;

    arena_reset(&wire->arena);
    if (!h1_parse_request(slice_head(*in, wire->scanned), &wire->arena, &h1->request, &wire->peer,
                          err))
        return H1_ERROR;
    *in = slice_skip(*in, wire->scanned);
    h1_body_start(&wire->body, &h1->request);
    return check_body_so_far(wire, *in, err) ? H1_END : H1_ERROR;
}

/* False when it must wait. */
static bool read_head(struct h1_server *h1, struct slice *in)
{
    struct h1_wire *wire = &h1->wire;
    struct err err;

    /* Old clients follow a body with an empty line. */
    while (wire->scanned == 0 && slice_take_prefix(in, S("\r\n")))
        continue;
    /* A client that does not read its answers gets no more of them. */
    if (in->len == 0 || slice_equal(*in, S("\r")) || conn_is_congested(wire->conn))
        return false;
    if (!h1->head_begun && !h1->first_request)
        h1->waiting_since_ms = wire->loop->now_ms;
    h1->head_begun = true;

    enum h1_step step = take_head(h1, in, &err);
    if (step == H1_ERROR)
        reject(h1, &err);
    if (step != H1_END)
        return false;

    wire->reading = H1_AT_BODY;
    h1->in_use = true;
    h1->first_request = false;
    h1->awaits_continue = h1->request.body != BODY_NONE &&
                          fields_list_has(&h1->request.fields, FIELD_EXPECT, S("100-continue"));
    h1->server->on_request(h1->server, &wire->stream, &h1->request);
    return true;
}

static bool read_body(struct h1_server *h1, struct slice *in)
{
    struct h1_wire *wire = &h1->wire;
    struct err err;

    h1->awaits_continue &= in->len == 0;
    if (!h1_wire_read_body(wire, in, &err)) {
        err_set_hint(&err,
                     "The upstream did not get a whole request. Correct it and send it again.");
        report(h1, &err);
        return false;
    }
    if (wire->conn && !h1->in_use && wire->reading == H1_AT_END)
        await_request(h1);
    return wire->reading == H1_AT_HEAD;
}

static void report_gone(struct h1_server *h1)
{
    struct err err;

    err_set(&err, &ERR_CLIENT_GONE, "the client closed the connection");
    report(h1, &err);
}

/* A client that has closed its side has either left or only finished asking. It is taken for the
 * second for as long as an answer keeps flowing to it. */
static bool may_be_listening(const struct h1_server *h1)
{
    const struct h1_wire *wire = &h1->wire;
    const struct conn *conn = wire->conn;

    return h1->in_use && conn->end != CONN_BROKEN && !conn->unwritable &&
           (wire->reading == H1_AT_END || wire->stream.paused) &&
           wire->loop->now_ms - conn->active_ms < HALF_CLOSED_MS;
}

static size_t on_input(void *owner, struct slice bytes)
{
    struct h1_server *h1 = owner;
    struct h1_wire *wire = &h1->wire;
    struct slice in = bytes;
    unsigned heads = 0;

    for (bool going = true; going && wire->conn && !h1->unreadable;) {
        if (wire->reading != H1_AT_HEAD) {
            going = wire->reading == H1_AT_BODY && read_body(h1, &in);
        } else if (heads++ < MAX_HEADS_AT_ONCE || wire->conn->end != CONN_OPEN) {
            going = read_head(h1, &in);
        } else {
            conn_wake(wire->conn);
            going = false;
        }
    }

    if (wire->conn && (wire->conn->end != CONN_OPEN || wire->conn->unwritable) &&
        !may_be_listening(h1))
        report_gone(h1);
    return bytes.len - in.len;
}

static void on_drain(void *owner)
{
    struct h1_server *h1 = owner;
    struct stream *stream = &h1->wire.stream;

    if (stream->events)
        stream->events->on_drain(stream->owner);
    else
        conn_wake(h1->wire.conn);
}

static bool is_idle(const struct h1_server *h1, int64_t waited_ms)
{
    return !h1->head_begun && (!h1->first_request || waited_ms > FIRST_REQUEST_GRACE_MS);
}

static void on_tick(void *owner)
{
    struct h1_server *h1 = owner;
    struct h1_wire *wire = &h1->wire;
    int64_t waited = wire->loop->now_ms - h1->waiting_since_ms;
    int64_t quiet = wire->loop->now_ms - wire->conn->active_ms;
    bool head_due = wire->reading == H1_AT_HEAD && (h1->head_begun || h1->first_request);

    h1_wire_trim(wire);
    if (h1->in_use) {
        /* Its owner keeps the other times. */
        if (wire->conn->end != CONN_OPEN && !may_be_listening(h1))
            report_gone(h1);
        return;
    }
    if (head_due && h1->head_begun && waited > h1->server->header_timeout_ms) {
        struct err err;
        err_set(&err, &ERR_REQUEST_TIMEOUT, "the request's headers did not arrive in time");
        reject(h1, &err);
    } else if (wire->loop->stopping || (wire->loop->draining && is_idle(h1, waited)) ||
               (head_due && waited > h1->server->header_timeout_ms) ||
               (wire->reading == H1_AT_BODY && waited > DRAIN_MS) ||
               (waited > h1->server->idle_timeout_ms && quiet > h1->server->idle_timeout_ms)) {
        conn_finish(h1_wire_let_go(wire), FAREWELL_CLEAN);
    }
}

void h1_serve(struct conn *conn, struct server *server)
{
    static const struct conn_events events = { on_input, on_drain, on_tick };
    struct h1_server *h1 = calloc(1, sizeof(*h1));

    if (!h1) {
        conn_close(conn);
        server->on_close(server);
        return;
    }
    h1_wire_init(&h1->wire, conn, &operations, dispose);
    h1->server = server;
    h1->first_request = true;
    await_request(h1);
    conn_set_owner(conn, &events, h1);
}
