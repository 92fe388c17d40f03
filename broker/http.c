#include "broker/http.h"

#include <microhttpd.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "broker/callers.h"
#include "broker/redact.h"
#include "broker/strangers.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/id.h"
#include "common/log.h"

#define HEAD_LIMIT (32 * KIB)
#define RESPONSE_LIMIT (256 * MIB)
#define DRAIN_MS (10 * SECOND_MS)
/* A client that is still sending may miss the refusal, so this much is read and dropped. */
#define DISCARD_LIMIT (32 * MIB)
#define SMALL_BODY_LIMIT (64 * KIB)
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

const struct err_kind ERR_UNAUTHENTICATED = { "unauthenticated", 401 };
const struct err_kind ERR_METHOD = { "method_not_allowed", 405 };
const struct err_kind ERR_UNAVAILABLE = { "unavailable", 503 };

struct http_server {
    struct http_options options;
    struct MHD_Daemon *daemon;
    int closed_port; /* -1 while libmicrohttpd has the listener */
    atomic_uint in_hand, answering;
    atomic_bool stopping;
    struct strangers strangers;
    struct callers callers;
};

/* One connection, on a server that counts strangers. */
struct http_peer {
    struct http_server *server;
    int fd;
    struct caller *caller;
    bool drops_body; /* of its present request */
};

struct exchange {
    struct buf body;
    size_t received;
    bool is_in_hand; /* its head came before the server began to stop */
    bool answering;
};

struct query_reader {
    json_t *query;
    struct err *err;
    bool failed;
};

/* libmicrohttpd lends its read buffer as const, and never reads these bytes again. */
static void wipe_lent(const char *bytes, size_t len)
{
    sodium_memzero((char *)bytes, len);
}

bool http_unescape(struct slice text, struct buf *out, struct err *err)
{
    percent_decode(text, out);
    if (!buf_string(out))
        return fail(err, &ERR_INVALID, "a part of the URL is longer than %zu bytes", out->limit);
    if (slice_has(buf_slice(out), '\0') || !utf8_is_valid(buf_slice(out)))
        return fail(err, &ERR_INVALID, "the URL holds bytes that are not text");
    return true;
}

bool http_json_body(const struct http_request *request, json_t **out, struct err *err)
{
    if (!json_parse(request->body.len ? request->body : S("{}"), out, err))
        return fail_context(err, "the request's body");
    if (json_is_object(*out))
        return true;
    json_release(out);
    return fail(err, &ERR_INVALID, "the request's body must be a JSON object");
}

bool http_reply(struct http_response *response, json_t *document, struct err *err)
{
    if (!document)
        return fail_memory(err);
    json_write(document, &response->body);
    json_decref(document);
    return true;
}

static bool add_parameter(json_t *query, const char *raw_key, const char *raw_value,
                          struct err *err)
{
    OWNED(buf_free) struct buf key = BUF(KIB);
    OWNED(buf_free) struct buf value = BUF(8 * KIB);

    if (!http_unescape(slice_of(raw_key), &key, err) ||
        !http_unescape(slice_of(raw_value), &value, err))
        return false;
    const char *name = buf_string(&key);
    if (json_object_get(query, name))
        return fail(err, &ERR_INVALID, "the query has '%s' twice", name);
    return json_object_set_new(query, name, json_string(buf_string(&value))) == 0 ||
           fail_memory(err);
}

static enum MHD_Result visit_parameter(void *context, enum MHD_ValueKind kind, const char *key,
                                       const char *value)
{
    struct query_reader *reader = context;

    (void)kind;
    reader->failed = !add_parameter(reader->query, key, value, reader->err);
    return reader->failed ? MHD_NO : MHD_YES;
}

static bool read_query(struct MHD_Connection *connection, json_t **out, struct err *err)
{
    struct query_reader reader = { .query = json_object(), .err = err };

    *out = reader.query;
    if (!reader.query)
        return fail_memory(err);
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, visit_parameter, &reader);
    return !reader.failed;
}

static int socket_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);

    return info ? info->connect_fd : -1;
}

/* NULL if the server counts no strangers. */
static struct http_peer *state_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);

    return info ? info->socket_context : NULL;
}

static bool is_own_user(struct MHD_Connection *connection)
{
    uid_t uid;

    return unix_peer_uid(socket_of(connection), &uid) && uid == geteuid();
}

/* Zeroed if it is not known. */
static struct address peer_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    struct address peer;

    return info && address_from_socket(info->client_addr, &peer) ? peer : (struct address){ 0 };
}

static struct slice bearer_of(struct slice authorization)
{
    return slice_take_prefix_nocase(&authorization, S("Bearer ")) ? slice_trim(authorization)
                                                                  : S("");
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool run_handler(struct http_server *server, struct MHD_Connection *connection,
                        const struct exchange *exchange, struct http_request *request,
                        struct http_response *response, struct err *err)
{
    const struct http_options *options = &server->options;

    if (!exchange->is_in_hand)
        return fail(err, &ERR_UNAVAILABLE, "the broker is stopping");
    if (exchange->received > options->body_limit)
        return fail(err, &ERR_TOO_LARGE, "the request's body is larger than %zu bytes",
                    options->body_limit);
    if (!buf_ok(&exchange->body))
        return fail_memory(err);
    request->body = buf_slice(&exchange->body);
    request->over_tcp = !options->unix_socket;
    if (request->over_tcp)
        request->peer = peer_of(connection);
    request->from_own_user = options->unix_socket && is_own_user(connection);
    if (!read_query(connection, &request->query, err) ||
        !options->handle(options->context, request, response, err))
        return false;
    if (buf_ok(&response->body))
        return true;
    err_set(err, &ERR_INTERNAL, "the answer is too large");
    return fail_hint(err, "Ask for fewer items with 'limit'.");
}

static void write_problem(struct err *err, const char *request_id, struct http_response *response)
{
    OWNED(json_release) json_t *document = NULL;
    struct err ignored;

    redact_string(err->message);
    redact_string(err->hint);
    response->status = err->kind->status;
    buf_clear(&response->body);
    err_write_problem(err, slice_of(request_id), &response->body);
    if (response->problem_members && json_parse(buf_slice(&response->body), &document, &ignored) &&
        json_object_update(document, response->problem_members) == 0) {
        buf_clear(&response->body);
        json_write(document, &response->body);
    }
}

static void log_exchange(const struct http_server *server, const struct http_request *request,
                         unsigned status, const char *request_id, const struct err *failure)
{
    enum log_level level = status == 500 ? LOG_ERROR : LOG_DEBUG;
    OWNED(buf_free) struct buf line = BUF(2 * HEAD_LIMIT);

    if (!log_enabled(level))
        return;
    buf_printf(&line, "%s ", request->method);
    percent_decode(request->path, &line);
    redact(line.ptr, line.len);
    log_line(level, "%s %s: %.*s: %u %s", server->options.name, request_id,
             SLICE_ARG(slice_head(buf_slice(&line), 256)), status, failure ? failure->message : "");
}

static void release_body(void *body)
{
    buf_free(body);
    free(body);
}

static bool add_headers(const struct http_server *server, struct MHD_Response *reply,
                        struct http_response *response, const struct err *failure)
{
    const char *type = response->content_type ? response->content_type : "application/json";
    const struct http_header headers[] = {
        { "Content-Type", failure ? "application/problem+json" : type },
        { "Location", failure ? NULL : response->location },
        { "Cache-Control", "no-store" },
        { "X-Content-Type-Options", "nosniff" },
        { "Locum-Error", failure ? failure->kind->code : NULL },
        { "WWW-Authenticate", response->status == 401 ? "Bearer realm=\"locum\"" : NULL },
        { "Allow", response->status == 405 ? buf_string(&response->allow) : NULL },
    };

    for (size_t i = 0; i < COUNT(headers); i++) {
        if (headers[i].value && !MHD_add_response_header(reply, headers[i].name, headers[i].value))
            return false;
    }
    for (const struct http_header *more = server->options.headers; more && more->name; more++) {
        if (!MHD_add_response_header(reply, more->name, more->value))
            return false;
    }
    return true;
}

/* Moves the body into the reply, which sends it without a copy and then wipes it. */
static enum MHD_Result send_response(const struct http_server *server,
                                     struct MHD_Connection *connection,
                                     struct http_response *response, const struct err *failure)
{
    struct buf *body = malloc(sizeof(*body));

    if (!body)
        return MHD_NO;
    *body = response->body;
    response->body = BUF(0);
    struct MHD_Response *reply = MHD_create_response_from_buffer_with_free_callback_cls(
        body->len, body->ptr, release_body, body);
    if (!reply) {
        release_body(body);
        return MHD_NO;
    }
    bool queued = add_headers(server, reply, response, failure) &&
                  MHD_queue_response(connection, response->status, reply) == MHD_YES;
    MHD_destroy_response(reply);
    return queued ? MHD_YES : MHD_NO;
}

static enum MHD_Result answer(struct http_server *server, struct MHD_Connection *connection,
                              struct exchange *exchange, const char *method, const char *path)
{
    const char *authorization = header(connection, "Authorization");
    struct http_request request = { .method = method,
                                    .path = slice_of(path),
                                    .has_authorization = authorization != NULL,
                                    .bearer = bearer_of(slice_of(authorization)),
                                    .host = header(connection, "Host"),
                                    .origin = header(connection, "Origin"),
                                    .fetch_site = header(connection, "Sec-Fetch-Site"),
                                    .instance = header(connection, "Locum-Instance"),
                                    .server = server,
                                    .connection = state_of(connection) };
    struct http_response response = { .status = 200,
                                      .body = BUF(RESPONSE_LIMIT),
                                      .allow = BUF(KIB) };
    char request_id[ID_SIZE];
    struct err err;

    exchange->answering = true;
    server->answering++;
    id_generate("req", request_id);
    bool ok = run_handler(server, connection, exchange, &request, &response, &err);
    if (!ok)
        write_problem(&err, request_id, &response);
    log_exchange(server, &request, response.status, request_id, ok ? NULL : &err);

    if (authorization)
        wipe_lent(authorization, strlen(authorization));
    buf_free(&exchange->body);
    enum MHD_Result result = send_response(server, connection, &response, ok ? NULL : &err);
    buf_free(&response.body);
    buf_free(&response.allow);
    json_decref(response.problem_members);
    json_decref(request.query);
    return result;
}

/* 0 if it declares none. */
static size_t declared_length(struct MHD_Connection *connection)
{
    uint64_t value = 0;

    return slice_to_u64(slice_of(header(connection, "Content-Length")), SIZE_MAX, &value) ? value
                                                                                          : 0;
}

/* Growing by steps would copy and wipe a batch of audit records several times over. A failure is
 * reported once the body has come. */
static void expect_body(struct exchange *exchange, size_t len)
{
    if (len > 0 && len <= exchange->body.limit)
        exchange->body.failed = !buf_reserve(&exchange->body, len);
}

static bool has_small_body(struct MHD_Connection *connection)
{
    return !header(connection, "Transfer-Encoding") &&
           declared_length(connection) <= SMALL_BODY_LIMIT;
}

static bool has_unknown_key(const struct http_peer *peer, struct MHD_Connection *connection)
{
    const struct http_options *options = &peer->server->options;

    if (!options->knows_key || (options->caller_limit && has_small_body(connection)))
        return false;
    if (!options->knows_key(options->context,
                            bearer_of(slice_of(header(connection, "Authorization")))))
        return true;
    if (!options->caller_limit)
        strangers_remove(&peer->server->strangers, peer->fd);
    return false;
}

bool http_vouch(const struct http_request *request, const char *caller, struct err *err)
{
    struct http_peer *peer = request->connection;

    if (peer && peer->drops_body) {
        err_set(err, &ERR_UNAVAILABLE, "the key could not be checked when the request began");
        return fail_hint(err, "Nothing was done. Try again.");
    }
    if (!peer || peer->caller)
        return true;
    struct http_server *server = peer->server;
    if (!callers_enter(&server->callers, caller, server->options.caller_limit, &peer->caller, err))
        return false;
    strangers_remove(&server->strangers, peer->fd);
    return true;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = context;
    struct http_peer *peer = *state;

    if (!server->options.stranger_limit)
        return;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const struct address address = peer_of(connection);

        *state = peer = malloc(sizeof(*peer));
        if (!peer)
            return;
        *peer = (struct http_peer){ .server = server, .fd = socket_of(connection) };
        strangers_add(&server->strangers, peer->fd, &address);
    } else if (peer) {
        strangers_remove(&server->strangers, peer->fd);
        callers_leave(&server->callers, &peer->caller);
        free(peer);
    }
}

/* Called for the head, for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_len, void **state)
{
    struct http_server *server = context;
    struct exchange *exchange = *state;
    struct http_peer *peer = state_of(connection);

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
            peer->drops_body = has_unknown_key(peer, connection);
        if (!peer || !peer->drops_body)
            expect_body(exchange, declared_length(connection));
        if (declared_length(connection) <= DISCARD_LIMIT)
            return MHD_YES;
        exchange->received = SIZE_MAX;
    } else if (*upload_len > 0) {
        if (!peer || !peer->drops_body)
            buf_add(&exchange->body, slice_make(upload, *upload_len));
        wipe_lent(upload, *upload_len);
        exchange->received += *upload_len;
        *upload_len = 0;
        return exchange->received <= DISCARD_LIMIT ? MHD_YES : MHD_NO;
    }
    return answer(server, connection, exchange, method, path);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    struct http_server *server = context;
    struct exchange *exchange = *state;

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
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, HEAD_LIMIT,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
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
