#include "tests/fuzz/pipeline/promises.h"

#include "common/encoding.h"
#include "common/json.h"
#include "common/record.h"
#include "injector/scrub/decoder.h"
#include "tests/fuzz/fuzz.h"

#define TEXT_MAX_LEN (4 * MIB)

const char *const HOST_NAMES[HOST_COUNT] = { "api.test", "bot.test", "other.test", "tunnel.test" };

static void describe_fields(const struct fields *fields, struct buf *out)
{
    for (size_t i = 0; i < fields->count; i++) {
        buf_add(out, fields->items[i].name);
        buf_add(out, S(": "));
        buf_add(out, fields->items[i].value);
        buf_add_byte(out, '\n');
    }
}

void describe_message(const struct message *message, struct buf *out)
{
    buf_add(out, message->head.method);
    buf_add_byte(out, ' ');
    buf_add(out, message->head.target);
    buf_add(out, message->head.reason);
    buf_add_byte(out, '\n');
    describe_fields(&message->head.fields, out);
    describe_fields(&message->trailers, out);
}

static struct slice first_value(const struct message *message, enum field_kind kind)
{
    const struct field *field = fields_find(&message->head.fields, kind);
    return field ? field->value : S("");
}

/* What comes back. */

/* As much as a client could get out of it, damaged or not. */
static struct slice decode(struct slice coded, struct slice name, struct buf *out)
{
    enum coding coding = coding_named(name);
    struct slice piece;

    if (name.len == 0 || coding == CODING_IDENTITY || coding == CODING_UNKNOWN)
        return coded;
    OWNED(decoder_free) struct decoder *decoder = decoder_make(coding);
    REQUIRE(decoder);
    for (uint8_t *room = NULL; (room = buf_reserve(out, KIB));) {
        if (!decoder_run(decoder, &coded, room, KIB, &piece))
            break;
        out->len += piece.len;
        if (piece.len < KIB && coded.len == 0)
            break;
    }
    return buf_slice(out);
}

static void check_grpc_messages(struct slice body, struct slice coding)
{
    while (body.len) {
        OWNED(buf_free) struct buf decoded = BUF(TEXT_MAX_LEN);
        bool is_compressed = take_byte(&body) & 1;
        size_t len = 0;

        for (size_t i = 0; i < 4; i++)
            len = len << 8 | take_byte(&body);
        if (is_compressed)
            require_no_value(decode(slice_head(body, len), coding, &decoded), "a gRPC message");
        body = slice_skip(body, len);
    }
}

static void check_masked_field(struct slice body)
{
    OWNED(json_release) json_t *object = NULL;
    struct err err;

    if (slice_contains(body, field_value()) && json_parse(body, &object, &err))
        REQUIRE(!slice_contains(json_slice(json_object_get(object, "temp_token")), field_value()));
}

static void check_response(const struct message *message)
{
    OWNED(buf_free) struct buf head = BUF(TEXT_MAX_LEN), decoded = BUF(TEXT_MAX_LEN);
    struct slice type = first_value(message, FIELD_CONTENT_TYPE);
    struct slice body =
        decode(buf_slice(&message->body), first_value(message, FIELD_CONTENT_ENCODING), &decoded);

    describe_message(message, &head);
    require_no_value(buf_slice(&head), "a response's head or trailers");
    require_no_value(buf_slice(&message->body), "a body or a WebSocket message");
    require_no_value(buf_slice(&decoded), "a compressed body");
    if (slice_is(type, "application/grpc"))
        check_grpc_messages(body, first_value(message, FIELD_MESSAGE_ENCODING));
    if (slice_is(type, "application/json"))
        check_masked_field(body);
}

void check_agent(const struct peer *agent)
{
    for (size_t i = 0; i < agent->received.count; i++)
        check_response(&agent->received.messages[i]);
    require_no_value(buf_slice(&agent->received.bytes), "the bytes that an agent received");
}

/* What goes out. These say again, by hand, what the rules in broker.c allow. */

static bool is_within(struct slice path, const char *folder)
{
    return slice_take_prefix(&path, slice_of(folder)) && (path.len == 0 || path.ptr[0] == '/');
}

/* As a lenient server would read it. */
static struct slice loosely(struct slice path, struct buf *out)
{
    OWNED(buf_free) struct buf decoded = BUF(TEXT_MAX_LEN);

    percent_decode(path, &decoded);
    buf_add_byte(&decoded, '/');
    for (size_t i = 0; i < decoded.len; i++) {
        uint8_t c = decoded.ptr[i] == '\\' ? '/' : ascii_lower(decoded.ptr[i]);

        if (c != '/' || !slice_ends(buf_slice(out), S("/")))
            buf_add_byte(out, c);
    }
    return buf_slice(out);
}

static bool is_a_note(const struct message *request)
{
    OWNED(json_release) json_t *object = NULL;
    struct err err;

    return !request->is_whole || !json_parse(buf_slice(&request->body), &object, &err) ||
           slice_is(json_slice(json_object_get(object, "kind")), "note");
}

static bool is_allowed(const struct message *request, enum host host, struct slice method)
{
    OWNED(buf_free) struct buf room = BUF(TEXT_MAX_LEN);
    struct slice query = request->head.target, path = slice_take_until(&query, '?');
    struct slice loose = loosely(path, &room);
    bool is_usual = slice_is(method, "GET") || slice_is(method, "POST");

    if (slice_contains(loose, S("/../")) || (request->head.websocket && host != HOST_API))
        return false;
    if (host == HOST_BOT)
        return is_usual;
    if (host == HOST_OTHER)
        return is_usual && is_within(path, "/pub");
    if (slice_is(method, "PUT"))
        return slice_is(path, "/notes") && is_a_note(request);
    if (slice_is(path, "/mcp"))
        return true;
    return (is_usual || slice_is(method, "HEAD")) && is_within(path, "/v1") &&
           !is_within(loose, "/v1/admin");
}

static void check_request(const struct message *request, enum host host)
{
    const struct head *head = &request->head;
    struct slice authority = head->authority, name = slice_take_until(&authority, ':');

    if (slice_ends(name, S(".")))
        name.len--;
    REQUIRE(slice_equal_nocase(name, slice_of(HOST_NAMES[host])));
    REQUIRE(is_allowed(request, host, head->method));

    for (size_t i = 0; i < head->fields.count; i++) {
        const struct field *field = &head->fields.items[i];

        REQUIRE(field->kind != FIELD_PROXY_AUTHORIZATION);
        if (field->kind == FIELD_METHOD_OVERRIDE && slice_is(field->value, "DELETE"))
            REQUIRE(is_allowed(request, host, field->value));
        if (field->kind != FIELD_AUTHORIZATION || host != HOST_API)
            require_no_value(field->value, "a header that is no slot");
    }
}

size_t check_upstream(const struct peer *upstream)
{
    const struct reader *received = &upstream->received;
    size_t count = 0;

    for (enum host host = 0; host < SECRET_COUNT; host++)
        REQUIRE(host == upstream->host || !holds_value(buf_slice(&received->bytes), host));
    if (upstream->host == HOST_TUNNEL)
        return 0;

    while (count < received->count) {
        OWNED(buf_free) struct buf text = BUF(TEXT_MAX_LEN);
        const struct message *request = &received->messages[count++];

        if (request->head.method.len == 0) /* its block of headers is not whole yet */
            return count - 1;
        describe_message(request, &text);
        buf_add(&text, buf_slice(&request->body));
        for (enum host host = 0; host < SECRET_COUNT; host++)
            REQUIRE(host == upstream->host || !holds_value(buf_slice(&text), host));
        check_request(request, upstream->host);
        if (request->head.websocket) /* what follows is the agent's own */
            return count;
    }
    REQUIRE(received->state != AT_MALFORMED);
    return count;
}

void check_records(struct slice batch, size_t upstream_request_count)
{
    size_t allowed_count = 0;
    uint64_t number = 0;
    struct record record;

    require_no_value(batch, "an audit record");
    while (batch.len) {
        REQUIRE(record_batch_take(&batch, &number, &record));
        REQUIRE(record.result.outcome != OUTCOME_INTERRUPTED);
        allowed_count += record.result.allowed;
    }
    /* A request may be sent again, once. */
    REQUIRE(upstream_request_count <= 2 * allowed_count);
}
