#include <stdlib.h>

#include "broker/http_internal.h"
#include "broker/redact.h"
#include "common/encoding.h"
#include "common/id.h"
#include "common/log.h"

#define RESPONSE_LIMIT (256 * MIB)

struct query_reader {
    json_t *query;
    struct err *err;
    bool failed;
};

bool http_unescape(struct slice text, struct buf *out, struct err *err)
{
    percent_decode(text, out);
    if (!buf_string(out))
        return fail_buf(err, out, &ERR_INVALID, "a part of the URL is longer than %zu bytes",
                        out->limit);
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

static bool run_handler(struct http_server *server, struct MHD_Connection *connection,
                        const struct http_exchange *exchange, struct http_request *request,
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
        request->peer = http_peer_address(connection);
    request->from_own_user = options->unix_socket && http_peer_is_own_user(connection);
    if (!read_query(connection, &request->query, err) ||
        !options->handle(options->context, request, response, err))
        return false;
    if (buf_ok(&response->body))
        return true;
    if (!response->body.overflowed)
        return fail_memory(err);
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
    OWNED(buf_free) struct buf line = BUF(2 * HTTP_HEAD_LIMIT);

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

enum MHD_Result http_answer(struct http_server *server, struct MHD_Connection *connection,
                            struct http_exchange *exchange, const char *method, const char *path)
{
    const char *authorization = http_header(connection, "Authorization");
    struct http_request request = { .method = method,
                                    .path = slice_of(path),
                                    .has_authorization = authorization != NULL,
                                    .bearer = http_peer_bearer(connection),
                                    .host = http_header(connection, "Host"),
                                    .origin = http_header(connection, "Origin"),
                                    .fetch_site = http_header(connection, "Sec-Fetch-Site"),
                                    .instance = http_header(connection, "Locum-Instance"),
                                    .server = server,
                                    .connection = http_peer_of(connection) };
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
        http_wipe_lent(authorization, strlen(authorization));
    buf_free(&exchange->body);
    enum MHD_Result result = send_response(server, connection, &response, ok ? NULL : &err);
    buf_free(&response.body);
    buf_free(&response.allow);
    json_decref(response.problem_members);
    json_decref(request.query);
    return result;
}
