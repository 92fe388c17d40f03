/* The only bodies that do not stream: those that a field slot or a rule's condition must read. */
#include "injector/errors.h"
#include "injector/pipeline/exchange.h"
#include "injector/pipeline/push_head.h"

static void refuse_large_body(struct exchange *exchange)
{
    struct err err;

    err_set(&err, &ERR_TOO_LARGE, "the body is larger than %zu bytes",
            exchange->buffered_body.limit);
    err_set_hint(&err, "It has to be read whole, for a credential in one of its fields, a rule's "
                       "condition, an approval or a signature. Send less at a time.");
    exchange_fail(exchange, &err);
}

bool buffering_choose_format(struct exchange *exchange, struct err *err)
{
    const struct head *head = exchange->request.head;
    struct slot_list slots;

    if (head->body == BODY_NONE || exchange->target.way == WAY_CONNECT)
        return true;
    catalog_slots(exchange->pipeline->catalog, &exchange->target.origin, &slots);
    for (size_t i = 0; i < slots.count; i++) {
        if (slots.items[i]->type == SLOT_FIELD)
            return body_format_of(head, &exchange->request.format, err);
    }
    return true;
}

static bool is_push(const struct exchange *exchange)
{
    return exchange->target.way != WAY_OWN && exchange->request.format == FORMAT_OTHER &&
           git_is_push(exchange->request.head->method, exchange->target.path);
}

void buffering_start(struct exchange *exchange)
{
    const struct head *head = exchange->request.head;
    struct err err;

    if (!fairness_admit_early(exchange, &err)) {
        exchange_fail(exchange, &err);
        return;
    }
    exchange->stage = STAGE_BUFFERING;
    if (exchange->formats &
        (FORMAT_BIT(FORMAT_JSON_FIELDS) | FORMAT_BIT(FORMAT_MCP) | FORMAT_BIT(FORMAT_AWS)))
        exchange->buffered_body.limit = POLICY_JSON_MAX_LEN;
    if (is_push(exchange)) {
        /* With room for what comes in the same read as the last command. */
        exchange->buffered_body.limit = 2 * GIT_PUSH_HEAD_MAX_LEN;
        if (!push_head_make(head, &exchange->push, &err)) {
            exchange_fail(exchange, &err);
            return;
        }
    } else if (head->length > exchange->buffered_body.limit) {
        refuse_large_body(exchange);
        return;
    }
    if (fields_list_has(&head->fields, FIELD_EXPECT, S("100-continue")))
        stream_send_head(exchange->agent, &(struct head){ .status = 100, .reason = S("Continue") });
    stream_resume(exchange->agent);
}

/* Counts len more bytes as held. False if it failed the exchange. */
static bool charge(struct exchange *exchange, size_t len)
{
    struct err err;

    if (!fairness_take_room(exchange, len, &err)) {
        exchange_fail(exchange, &err);
        return false;
    }
    exchange->buffered_size += len;
    return true;
}

void buffering_free(struct exchange *exchange)
{
    fairness_give_room(exchange, exchange->buffered_size);
    exchange->buffered_size = 0;
    push_head_free(&exchange->push);
    buf_free(&exchange->buffered_body);
}

void buffering_release(struct exchange *exchange)
{
    /* The token may lie in a body with a field slot, and a refusal names a push's refs. */
    if (exchange->buffered_size == 0 || exchange->unsent.len || exchange->push ||
        exchange->request.format != FORMAT_OTHER)
        return;
    exchange->request.body = exchange->outgoing.body = exchange->unsent = S("");
    buffering_free(exchange);
}

/* False if it failed the exchange. */
static bool read_push(struct exchange *exchange)
{
    struct push_head *head = exchange->push;
    size_t decoded_before = head->decoded.len;
    struct err err;

    if (!push_head_read(head, buf_slice(&exchange->buffered_body), exchange->request_ended, &err)) {
        exchange_fail(exchange, &err);
        return false;
    }
    return charge(exchange, head->decoded.len - decoded_before + head->push.commands.len +
                                head->push.refs.len + head->push.options.len);
}

void buffering_add(struct exchange *exchange, struct slice data)
{
    buf_add(&exchange->buffered_body, data);
    if (exchange->buffered_body.overflowed) {
        refuse_large_body(exchange);
    } else if (!buf_ok(&exchange->buffered_body)) {
        exchange_fail_for_memory(exchange);
    } else if (charge(exchange, data.len) && exchange->push && read_push(exchange) &&
               exchange->push->is_read) {
        identify_forget(exchange);
        admit(exchange);
    }
}

void buffering_end(struct exchange *exchange, const struct ending *ending)
{
    struct request_parts *request = &exchange->request;
    struct err err;

    /* They lie with the head, which outlasts this call. */
    exchange->buffered_trailers = ending->trailers;
    if (!buf_string(&exchange->buffered_body)) {
        exchange_fail_for_memory(exchange);
        return;
    }
    if (exchange->push && !read_push(exchange))
        return;
    identify_forget(exchange); /* the token may have changed while the body came */
    request->body = buf_slice(&exchange->buffered_body);
    if (request->format == FORMAT_FORM)
        request->members = request->body;
    /* That matters only to a token with a field slot here, so it is judged later. */
    exchange->body_is_unreadable =
        request->format == FORMAT_JSON && !json_members_of(request->body, &request->members, &err);
    if (exchange->body_is_unreadable && err.kind != &ERR_MALFORMED)
        exchange_fail_for_memory(exchange);
    else
        admit(exchange);
}

const struct git_push *buffering_push(const struct exchange *exchange)
{
    return exchange->push && exchange->push->is_read ? &exchange->push->push : NULL;
}

bool buffering_is_done(const struct exchange *exchange)
{
    return exchange->request.head->body == BODY_NONE || exchange->request_ended ||
           buffering_push(exchange);
}

/* A server could go by either of two, so two become what no body agrees with. */
static void note_header(const struct field *field, struct slice name, struct slice *out)
{
    if (field->name.len == name.len && field_names_alike(field->name, name))
        *out = out->len ? S("\n") : field->value;
}

/* These pick the action, so one that a server might ignore is as bad as two. */
static void note_aws_header(const struct field *field, struct slice name, struct slice *out)
{
    if (field->name.len == name.len && field_names_alike(field->name, name))
        *out = out->len || !field->value.len || !slice_equal_nocase(field->name, name)
                   ? S("\n")
                   : field->value;
}

struct content buffering_content(const struct exchange *exchange)
{
    const struct head *head = exchange->request.head;
    bool has_push = buffering_push(exchange) != NULL;
    struct content content = {
        .host = exchange->target.origin.host,
        .method = head->websocket ? S(METHOD_WEBSOCKET) : head->method,
        .path = exchange->target.path,
        .query = exchange->target.query,
        .body = has_push ? exchange->push->text : exchange->request.body,
        .is_coded = !has_push && fields_find(&head->fields, FIELD_CONTENT_ENCODING),
        .is_websocket = head->websocket,
    };

    /* Here too, two are as good as none. */
    if (fields_count(&head->fields, FIELD_CONTENT_TYPE) == 1)
        content.type = fields_find(&head->fields, FIELD_CONTENT_TYPE)->value;
    for (size_t i = 0; i < head->fields.count; i++) {
        note_header(&head->fields.items[i], S("Mcp-Method"), &content.mcp_method);
        note_header(&head->fields.items[i], S("Mcp-Name"), &content.mcp_name);
        note_header(&head->fields.items[i], S("Authorization"), &content.aws.authorization);
        note_aws_header(&head->fields.items[i], S("X-Amz-Target"), &content.aws.target);
        note_aws_header(&head->fields.items[i], S("X-Amz-Copy-Source"), &content.aws.copy_source);
    }
    return content;
}
