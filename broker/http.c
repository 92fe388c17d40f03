#include <stdlib.h>
#include <sys/socket.h>

#include "broker/http_internal.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

#define DRAIN_MS (10 * SECOND_MS)
/* A client that is still sending may miss the refusal, so this much is read and dropped. */
#define DISCARD_LIMIT (32 * MIB)
#define SMALL_BODY_LIMIT (64 * KIB)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

const struct err_kind ERR_UNAUTHENTICATED = { "unauthenticated", 401 };
const struct err_kind ERR_METHOD = { "method_not_allowed", 405 };
const struct err_kind ERR_UNAVAILABLE = { "unavailable", 503 };

/* 0 if it declares none. */
static size_t declared_length(struct MHD_Connection *connection)
{
    uint64_t value = 0;

    return slice_to_u64(slice_of(http_header(connection, "Content-Length")), SIZE_MAX, &value)
               ? value
               : 0;
}

/* Growing by steps would copy and wipe a batch of audit records several times over. A failure is
 * reported once the body has come. */
static void expect_body(struct http_exchange *exchange, size_t len)
{
    if (len > 0 && len <= exchange->body.limit)
        exchange->body.failed = !buf_reserve(&exchange->body, len);
}

static bool has_small_body(struct MHD_Connection *connection)
{
    return !http_header(connection, "Transfer-Encoding") &&
           declared_length(connection) <= SMALL_BODY_LIMIT;
}

/* Called for the head, for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_len, void **state)
{
    struct http_server *server = context;
    struct http_exchange *exchange = *state;
    struct http_peer *peer = http_peer_of(connection);

    (void)version;
    if (server->options.stranger_limit && !peer)
        return MHD_NO;
    if (!exchange) {
        *state = exchange = calloc(1, sizeof(*exchange));
        if (!exchange)
            return MHD_NO;
        exchange->body = BUF(server->options.body_limit);
        server->in_hand++; /* first, or a stop could miss it */
        exchange->is_in_hand = !server->stopping;
        server->in_hand -= !exchange->is_in_hand;
        if (peer)
            http_peer_check_key(peer, connection, has_small_body(connection));
        if (!peer || !peer->drops_body)
            expect_body(exchange, declared_length(connection));
        if (declared_length(connection) <= DISCARD_LIMIT)
            return MHD_YES;
        exchange->received = SIZE_MAX;
    } else if (*upload_len > 0) {
        if (!peer || !peer->drops_body)
            buf_add(&exchange->body, slice_make(upload, *upload_len));
        http_wipe_lent(upload, *upload_len);
        exchange->received += *upload_len;
        *upload_len = 0;
        return exchange->received <= DISCARD_LIMIT ? MHD_YES : MHD_NO;
    }
    return http_answer(server, connection, exchange, method, path);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    struct http_server *server = context;
    struct http_exchange *exchange = *state;

    (void)connection;
    (void)how;
    if (!exchange)
        return;
    if (exchange->answering)
        server->answering--;
    if (exchange->is_in_hand)
        server->in_hand--;
    buf_free(&exchange->body);
    free(exchange);
    *state = NULL;
}

/* Decoding is left to http_unescape, so that %00 cannot end a name nor %2F split one. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context;
    (void)connection;
    return strlen(text);
}

bool http_start(const struct http_options *options, int *listener, struct http_server **out,
                struct err *err)
{
    struct http_server *server = calloc(1, sizeof(*server));
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    struct MHD_OptionItem port[] = {
        { MHD_OPTION_LISTEN_SOCKET, *listener, NULL },
        { MHD_OPTION_END, 0, NULL },
    };
    struct MHD_OptionItem tls[] = {
        { MHD_OPTION_HTTPS_MEM_CERT, 0, (char *)options->tls_cert },
        { MHD_OPTION_HTTPS_MEM_KEY, 0, (char *)options->tls_key },
        { MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
        { MHD_OPTION_END, 0, NULL },
    };

    flags |= options->tls_cert ? MHD_USE_TLS : 0;
    flags |= *listener < 0 ? MHD_USE_NO_LISTEN_SOCKET : 0;
    *out = NULL;
    if (!server) {
        fd_close(listener);
        return fail_memory(err);
    }
    server->options = *options;
    server->closed_port = -1;
    server->strangers = STRANGERS_INIT(options->stranger_limit);
    server->callers = CALLERS_INIT;
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_ARRAY, *listener >= 0 ? port : &port[1],
        MHD_OPTION_CONNECTION_LIMIT, options->connection_limit,
        MHD_OPTION_CONNECTION_TIMEOUT, options->idle_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, HTTP_HEAD_LIMIT,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, http_peer_notify, server,
        MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
        MHD_OPTION_ARRAY, options->tls_cert ? tls : &tls[COUNT(tls) - 1],
        MHD_OPTION_END);
    /* clang-format on */
    *listener = -1;
    if (!server->daemon) {
        free(server);
        return fail(err, &ERR_INTERNAL, "cannot start the %s server", options->name);
    }
    *out = server;
    return true;
}

void http_adopt(struct http_server *server, int fd)
{
    const struct sockaddr unnamed = { .sa_family = AF_UNIX };

    if (MHD_add_connection(server->daemon, fd, &unnamed, sizeof(unnamed)) != MHD_YES)
        log_line(LOG_DEBUG, "the %s server could not take a connection", server->options.name);
}

bool http_stopping(const struct http_request *request)
{
    return request->server->stopping;
}

void http_close_port(struct http_server *server)
{
    server->stopping = true;
    /* Its thread may still poll the descriptor, which is therefore closed later. */
    server->closed_port = MHD_quiesce_daemon(server->daemon);
    if (server->closed_port >= 0)
        shutdown(server->closed_port, SHUT_RDWR);
}

bool http_has_requests(const struct http_server *server)
{
    return server->in_hand > 0;
}

void http_stop(struct http_server **server)
{
    int64_t deadline = clock_steady_ms() + DRAIN_MS;

    if (!*server)
        return;
    (*server)->stopping = true;
    while ((*server)->answering > 0 && clock_steady_ms() < deadline)
        clock_sleep_ms(2);
    MHD_stop_daemon((*server)->daemon);
    fd_close(&(*server)->closed_port);
    callers_free(&(*server)->callers);
    free(*server);
    *server = NULL;
}
