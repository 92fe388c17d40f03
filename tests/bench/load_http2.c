/* tests/bench/load_http2.c: several GETs at once on a connection. An answer must be a 200. */
#include "tests/bench/load.h"

#include <stdlib.h>
#include <string.h>

#include <nghttp2/nghttp2.h>

#define WINDOW (1 << 30)

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

static void submit(struct connection *connection)
{
    const struct request *request = next_request(connection->load);
    const nghttp2_nv fields[] = {
        field(":method", "GET"),
        field(":scheme", "https"),
        field(":authority", connection->load->host),
        field(":path", request->path),
        field("user-agent", "load"),
        field("accept", "application/json"),
        field("authorization", request->authorization),
    };
    uint64_t *sent_ns = malloc(sizeof(*sent_ns));

    if (sent_ns == NULL)
        die("out of memory", "");
    *sent_ns = now_ns();
    if (nghttp2_submit_request(connection->http2, NULL, fields, sizeof(fields) / sizeof(fields[0]),
                               NULL, sent_ns) < 0)
        die("cannot open a stream", "");
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                    size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                    void *user)
{
    (void)session, (void)frame, (void)name_len, (void)value_len, (void)flags, (void)user;
    if (strcmp((const char *)name, ":status") == 0 && strcmp((const char *)value, "200") != 0)
        die("unexpected answer: HTTP/2 ", (const char *)value);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *user)
{
    struct connection *connection = user;

    (void)session, (void)flags, (void)id, (void)data;
    connection->load->body_bytes += len;
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *user)
{
    struct connection *connection = user;
    uint64_t *sent_ns = nghttp2_session_get_stream_user_data(session, id);

    if (error != NGHTTP2_NO_ERROR)
        die("a stream was reset: ", nghttp2_http2_strerror(error));
    if (count_answer(connection->load, *sent_ns)) {
        connection->load->unanswered++;
        submit(connection);
    }
    free(sent_ns);
    return 0;
}

static void open_session(struct connection *connection)
{
    const nghttp2_settings_entry window = { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW };
    nghttp2_session_callbacks *callbacks;

    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        die("out of memory", "");
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    if (nghttp2_session_client_new(&connection->http2, callbacks, connection) != 0 ||
        nghttp2_submit_settings(connection->http2, 0, &window, 1) != 0 ||
        nghttp2_session_set_local_window_size(connection->http2, 0, 0, WINDOW) != 0)
        die("cannot start HTTP/2", "");
    nghttp2_session_callbacks_del(callbacks);
}

/* In one write, as a client would. */
static void flush(struct connection *connection)
{
    static uint8_t out[64 * 1024];
    const uint8_t *frame;
    size_t len = 0;
    ssize_t frame_len;

    while ((frame_len = nghttp2_session_mem_send(connection->http2, &frame)) != 0) {
        if (frame_len < 0 || (size_t)frame_len > sizeof(out) - len)
            die("cannot send HTTP/2", "");
        memcpy(out + len, frame, (size_t)frame_len);
        len += (size_t)frame_len;
    }
    if (len > 0)
        wire_write(&connection->wire, out, len);
}

static void send_requests(struct connection *connection)
{
    if (!wire_advance(&connection->wire, connection->load))
        return;
    if (connection->http2 == NULL)
        open_session(connection);
    connection->sent = true;
    for (size_t i = 0; i < connection->load->streams; i++)
        submit(connection);
    flush(connection);
}

void http2_start(struct connection *connection)
{
    connection->load->unanswered += connection->load->streams;
    connection->sent = false;
    send_requests(connection);
}

void http2_readable(struct connection *connection)
{
    static char in[64 * 1024];
    size_t len;

    if (!connection->sent) {
        send_requests(connection);
        return;
    }
    while ((len = wire_read(&connection->wire, in, sizeof(in))) > 0) {
        if (nghttp2_session_mem_recv(connection->http2, (uint8_t *)in, len) != (ssize_t)len)
            die("the server broke HTTP/2", "");
    }
    flush(connection);
}
