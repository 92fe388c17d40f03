#include "injector/agent/agent.h"

#include "common/encoding.h"
#include "injector/agent/calls.h"
#include "injector/pipeline/canary.h"
#include "injector/pipeline/refusal.h"

#define BODY_MAX_LEN (64 * KIB)
#define PATH_MAX_LEN 128
#define ANSWER_MAX_LEN (16 * MIB)

#define TOKEN_HINT "Send 'Authorization: Bearer $LOCUM_TOKEN'."

static bool refuse_missing_token(struct err *err)
{
    err_set(err, &ERR_TOKEN_MISSING, "the call carries no token");
    return fail_hint(err, TOKEN_HINT);
}

/* A header that was meant to name a child must never fall back to the sandbox's own token. */
static bool choose_credential(struct exchange *exchange, struct err *err)
{
    const struct fields *fields = &exchange->request.head->fields;
    const struct field *field = fields_find(fields, FIELD_AUTHORIZATION);
    struct slice value = field ? field->value : S("");

    if (!field)
        return exchange->target.password.len || exchange->sandbox || refuse_missing_token(err);
    if (fields_count(fields, FIELD_AUTHORIZATION) > 1 ||
        !slice_take_prefix_nocase(&value, S("Bearer ")) || slice_trim(value).len == 0)
        return refuse_missing_token(err);
    exchange->target.password = slice_trim(value);
    return true;
}

static bool check_size(const struct exchange *exchange, struct err *err)
{
    if (exchange->target.path.len > PATH_MAX_LEN)
        return fail(err, &ERR_NOT_FOUND, "the agent API has no such path");
    return (exchange->request.head->length <= BODY_MAX_LEN &&
            exchange->request.body.len <= BODY_MAX_LEN) ||
           fail(err, &ERR_TOO_LARGE, "the body is larger than %zu bytes", BODY_MAX_LEN);
}

/* As base64, since none of it need be UTF-8. */
static json_t *encoded(struct slice bytes)
{
    OWNED(buf_free) struct buf text = BUF(2 * BODY_MAX_LEN);

    base64_encode(bytes, &text);
    return json_string(buf_string(&text));
}

static bool call_broker(struct exchange *exchange, struct err *err)
{
    struct slice body = exchange->request.body, method = exchange->request.head->method;

    /* What an agent writes here reaches people and the audit, and it may have come by a value. */
    if (!grant_mask_values(exchange->grant, &body, &exchange->arena))
        return fail_memory(err);
    json_t *request = json_pack("{ss% ss% so so}", "credential", exchange->credential.ptr,
                                exchange->credential.len, "method", method.ptr, method.len, "path",
                                encoded(exchange->target.path), "body", encoded(body));
    return agent_call_start(exchange->pipeline, exchange->grant->share, request,
                            &exchange->next_step, &exchange->agent_call, err);
}

/* Nothing left for an upstream, and the broker has recorded whatever changed. */
static void pass_on_answer(struct exchange *exchange, const struct link_call *result)
{
    OWNED(buf_free) struct buf body = BUF(ANSWER_MAX_LEN);
    const json_t *document = result->ok ? json_object_get(result->answer, "body") : result->answer;
    json_int_t status = json_integer_value(json_object_get(result->answer, "status"));
    struct slice code = json_slice(json_object_get(result->answer, "code"));
    struct field fields[] = {
        { .name = S("Content-Type"),
          .value = result->ok ? S("application/json") : S("application/problem+json") },
        { .name = S("Cache-Control"), .value = S("no-store") },
        { .name = S("Locum-Error"), .value = code },
    };
    struct err err;

    if (status < 200 || status > 599 || (!result->ok && !slice_is_token(code))) {
        describe_no_broker(&err);
        exchange_fail(exchange, &err);
        return;
    }
    json_write(document, &body);
    buf_add_byte(&body, '\n');
    if (!buf_ok(&body)) {
        exchange_fail_for_memory(exchange);
        return;
    }
    stream_send_head(exchange->agent,
                     &(struct head){ .status = (unsigned)status,
                                     .reason = slice_of(http_status_text((unsigned)status)),
                                     .fields = { fields, result->ok ? 2 : 3, COUNT(fields) },
                                     .body = BODY_SIZED,
                                     .length = body.len });
    stream_send_data(exchange->agent, buf_slice(&body));
    stream_send_end(exchange->agent, &(struct ending){ 0 });
    exchange_dismiss(exchange);
}

static bool begin(struct exchange *exchange, struct err *err)
{
    struct places none = { .count = 0 };

    if (!choose_credential(exchange, err))
        return false;
    enum identification result = identify(exchange, &none, err);
    /* The usual hint offers a placeholder too. */
    if (result == UNIDENTIFIED && err->kind == &ERR_TOKEN_INVALID)
        err_set_hint(err, TOKEN_HINT);
    if (result != IDENTIFIED)
        return result == IDENTITY_PENDING;
    if (!canary_check(exchange, err) || !check_size(exchange, err))
        return false;
    if (exchange->request.head->body == BODY_NONE || exchange->request_ended)
        return call_broker(exchange, err);
    buffering_start(exchange);
    return true;
}

void agent_serve(struct exchange *exchange)
{
    struct err err;

    if (!exchange->agent_call) {
        if (!begin(exchange, &err))
            exchange_fail(exchange, &err);
    } else if (agent_call_result(exchange->agent_call)) {
        pass_on_answer(exchange, agent_call_result(exchange->agent_call));
    }
}
