/* tests/bench/load_http1.c: one request after another. An answer must be a 2xx with a length. */
#include "tests/bench/load.h"

#include <stdlib.h>
#include <string.h>

static void send_request(struct connection *connection)
{
    const struct request *request = next_request(connection->load);

    connection->sent = true;
    connection->in_body = false;
    connection->head_len = 0;
    wire_write(&connection->wire, request->http1, request->http1_len);
}

static void parse_head(struct connection *connection)
{
    static const char length_field[] = "\r\nContent-Length:";
    const char *head = connection->head, *end = strstr(head, "\r\n\r\n");

    if (end == NULL)
        return;
    const char *field = strcasestr(head, length_field);
    if (strncmp(head, "HTTP/1.1 2", 10) != 0 || field == NULL || field > end)
        die("unexpected answer: ", head);

    size_t length = strtoul(field + strlen(length_field), NULL, 10);
    size_t arrived = connection->head_len - (size_t)(end + 4 - head);
    if (arrived > length)
        die("a body is longer than its length: ", head);
    connection->in_body = true;
    connection->body_left = length - arrived;
    connection->load->body_bytes += length;
}

/* True once the response is whole. */
static bool read_response(struct connection *connection)
{
    static char sink[64 * 1024];

    while (!connection->in_body) {
        size_t room = sizeof(connection->head) - 1 - connection->head_len;
        if (room == 0)
            die("a head is too long: ", connection->head);
        size_t len = wire_read(&connection->wire, connection->head + connection->head_len, room);
        if (len == 0)
            return false;
        connection->head_len += len;
        connection->head[connection->head_len] = '\0';
        parse_head(connection);
    }
    while (connection->body_left > 0) {
        size_t room = connection->body_left < sizeof(sink) ? connection->body_left : sizeof(sink);
        size_t len = wire_read(&connection->wire, sink, room);
        if (len == 0)
            return false;
        connection->body_left -= len;
    }
    return true;
}

void http1_start(struct connection *connection)
{
    connection->load->unanswered++;
    connection->sent = false;
    connection->sent_ns = now_ns();
    if (wire_advance(&connection->wire, connection->load))
        send_request(connection);
}

void http1_readable(struct connection *connection)
{
    struct load *load = connection->load;

    if (!connection->sent) {
        if (wire_advance(&connection->wire, load))
            send_request(connection);
    } else if (read_response(connection)) {
        bool again = count_answer(load, connection->sent_ns);
        if (load->mode != KEEP_ALIVE)
            wire_close(&connection->wire);
        if (again)
            http1_start(connection);
    }
}
