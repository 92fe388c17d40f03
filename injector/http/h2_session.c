#include "injector/http/h2_session.h"

#include <stdlib.h>

#include "common/clock.h"

#define POOL_IDLE_MS (30 * SECOND_MS)
#define PING_AFTER_MS (5 * SECOND_MS)
#define PING_WAIT_MS (10 * SECOND_MS)
#define CONNECTION_WINDOW (16 << 20)
/* Frames that a peer has provoked and does not read. */
#define MAX_QUEUED_FRAMES 2000
/* Until the upstream says, RFC 9113's least recommended. */
#define ASSUMED_PEER_STREAMS 100

void h2_schedule(struct h2_session *session)
{
    loop_defer(session->loop, &session->flush);
}

void h2_terminate(struct h2_session *session, uint32_t error)
{
    if (session->library && nghttp2_session_terminate_session(session->library, error) != 0)
        conn_fail(session->conn, "out of memory");
    session->is_ending = true;
    h2_schedule(session);
}

static bool has_room(const struct h2_session *session)
{
    if (!session->library || session->is_ending ||
        !nghttp2_session_check_request_allowed(session->library))
        return false;
    uint32_t most = nghttp2_session_get_remote_settings(session->library,
                                                        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    return session->stream_count < size_min(most, H2_MAX_STREAMS);
}

static void update_offer(struct h2_session *session)
{
    if (session->server)
        return;
    if (has_room(session) && !session->is_retired && pool_offer(&session->member))
        return;
    pool_withdraw(&session->member);
    if (session->owned_count == 0 && session->library && !session->is_ending &&
        (session->stream_count == 0 || session->is_retired))
        h2_terminate(session, NGHTTP2_NO_ERROR);
}

static void end_connection(struct h2_session *session)
{
    LIST_EACH (member, &session->streams)
        h2_stream_close(CONTAINER_OF(member, struct h2_stream, link), NGHTTP2_CONNECT_ERROR);
    pool_leave(&session->member);
    nghttp2_session_del(session->library);
    conn_finish(session->conn, FAREWELL_CLEAN);
    session->library = NULL;
    session->conn = NULL;
    h2_schedule(session);
}

static void flush(struct task *task)
{
    struct h2_session *session = CONTAINER_OF(task, struct h2_session, flush);
    nghttp2_session *library = session->library;

    if (library) {
        if (nghttp2_session_send(library) != 0 || session->is_ending ||
            (!nghttp2_session_want_read(library) && !nghttp2_session_want_write(library)))
            end_connection(session);
        else
            update_offer(session);
    } else if (session->stream_count == 0) {
        if (session->server)
            session->server->on_close(session->server);
        free(session);
    }
}

static ssize_t send_bytes(nghttp2_session *library, const uint8_t *bytes, size_t len, int flags,
                          void *context)
{
    struct conn *conn = ((struct h2_session *)context)->conn;

    (void)library, (void)flags;
    if (conn_is_congested(conn))
        return NGHTTP2_ERR_WOULDBLOCK;
    conn_write(conn, slice_make(bytes, len));
    return (ssize_t)len;
}

static size_t on_input(void *owner, struct slice bytes)
{
    struct h2_session *session = owner;
    ssize_t used = bytes.len && !session->is_ending
                       ? nghttp2_session_mem_recv(session->library, bytes.ptr, bytes.len)
                       : 0;

    if (used == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        h2_terminate(session, NGHTTP2_PROTOCOL_ERROR);
    else if (used < 0 ||
             nghttp2_session_get_outbound_queue_size(session->library) > MAX_QUEUED_FRAMES)
        h2_terminate(session, NGHTTP2_ENHANCE_YOUR_CALM);
    if (bytes.len) {
        session->heard_ms = session->loop->now_ms;
        session->pinged_ms = 0;
    }
    session->is_ending |= session->conn->end != CONN_OPEN;
    h2_schedule(session);
    return bytes.len;
}

static void on_drain(void *session)
{
    h2_schedule(session);
}

static void trim(struct h2_queue *queue)
{
    if (h2_queue_slice(queue).len == 0 && buf_ok(&queue->bytes)) {
        buf_free(&queue->bytes);
        queue->taken = 0;
    }
}

static bool has_waited_too_long(const struct h2_session *session)
{
    const struct server *server = session->server;
    int64_t now = session->loop->now_ms, idle = now - session->idle_since_ms;

    if (server && session->block_began_ms &&
        now - session->block_began_ms > server->header_timeout_ms)
        return true;
    if (session->pinged_ms && now - session->pinged_ms > PING_WAIT_MS)
        return true;
    if (session->owned_count > 0)
        return false;
    if (session->stream_count > 0) /* the end of a response may still be on its way */
        idle = now - session->conn->active_ms;
    return idle > (!server                 ? POOL_IDLE_MS
                   : session->has_answered ? server->idle_timeout_ms
                                           : server->header_timeout_ms);
}

/* nghttp2 ends the session once the streams that it has taken are done. */
static void say_goodbye(struct h2_session *session)
{
    int32_t last_id = nghttp2_session_get_last_proc_stream_id(session->library);

    if (last_id == 0 && session->loop->now_ms - session->idle_since_ms <= FIRST_REQUEST_GRACE_MS)
        return;
    session->said_goodbye = nghttp2_submit_goaway(session->library, NGHTTP2_FLAG_NONE, last_id,
                                                  NGHTTP2_NO_ERROR, NULL, 0) == 0;
    h2_schedule(session);
}

static void on_tick(void *owner)
{
    struct h2_session *session = owner;

    LIST_EACH (member, &session->streams) {
        trim(&CONTAINER_OF(member, struct h2_stream, link)->incoming);
        trim(&CONTAINER_OF(member, struct h2_stream, link)->outgoing);
    }
    if (session->loop->stopping)
        session->is_ending = true; /* after the refusals that are queued */
    else if (has_waited_too_long(session))
        h2_terminate(session, NGHTTP2_NO_ERROR);
    else if (session->loop->draining && session->server && !session->said_goodbye)
        say_goodbye(session);
    if (session->is_ending)
        h2_schedule(session);
}

static bool start_library(struct h2_session *session)
{
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
          session->server ? H2_AGENT_WINDOW : H2_UPSTREAM_WINDOW },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_MAX_SIZE },
        session->server
            ? (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS }
            : (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
    };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_mem memory = h2_memory();
    bool ok = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0;

    if (ok) {
        h2_set_receiving_callbacks(callbacks);
        nghttp2_session_callbacks_set_send_callback(callbacks, send_bytes);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, h2_stream_send_frame);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_peer_max_concurrent_streams(options, ASSUMED_PEER_STREAMS);
        nghttp2_option_set_max_send_header_block_length(options, 4 * HEAD_MAX_SIZE);
        ok = (session->server ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(
                 &session->library, callbacks, session, options, &memory) == 0;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return ok &&
           nghttp2_submit_settings(session->library, NGHTTP2_FLAG_NONE, settings,
                                   COUNT(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session->library, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
}

static struct h2_session *start(struct conn *conn, struct server *server)
{
    static const struct conn_events events = { on_input, on_drain, on_tick };
    struct h2_session *session = calloc(1, sizeof(*session));

    if (session)
        session->server = server;
    if (!session || !start_library(session)) {
        if (session)
            nghttp2_session_del(session->library);
        free(session);
        conn_close(conn);
        return NULL;
    }
    session->loop = conn->loop;
    session->conn = conn;
    session->uses_tls = conn->ssl != NULL;
    session->idle_since_ms = session->heard_ms = conn->loop->now_ms;
    list_init(&session->streams);
    task_init(&session->flush, flush);
    conn_set_owner(conn, &events, session);
    h2_schedule(session);
    return session;
}

void h2_serve(struct conn *conn, struct server *server)
{
    if (!start(conn, server))
        server->on_close(server);
}

static struct stream *open_stream(struct pool_member *member)
{
    struct h2_session *session = CONTAINER_OF(member, struct h2_session, member);
    struct h2_stream *h2 = has_room(session) ? h2_stream_make(session, true) : NULL;

    if (!h2)
        return NULL;
    h2->was_reused = session->has_answered;
    /* A path that has died says nothing, and every later request would be sent down it. */
    if (!session->pinged_ms && session->loop->now_ms - session->heard_ms > PING_AFTER_MS &&
        nghttp2_submit_ping(session->library, NGHTTP2_FLAG_NONE, NULL) == 0)
        session->pinged_ms = session->loop->now_ms;
    update_offer(session);
    return &h2->stream;
}

/* It closes once the streams that it has are done. */
static void retire(struct pool_member *member)
{
    struct h2_session *session = CONTAINER_OF(member, struct h2_session, member);

    session->is_retired = true;
    h2_schedule(session);
}

struct stream *h2_open(struct conn *conn, struct pool *pool, struct slice key)
{
    struct h2_session *session = start(conn, NULL);

    if (!session)
        return NULL;
    session->member.open_stream = open_stream;
    session->member.retire = retire;
    pool_join(pool, key, &session->member);
    return open_stream(&session->member);
}
