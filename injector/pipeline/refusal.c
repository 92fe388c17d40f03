#include "injector/pipeline/refusal.h"

#include <stdio.h>

#include "common/encoding.h"
#include "injector/errors.h"
#include "injector/http/drain.h"
#include "injector/pipeline/dialect.h"
#include "injector/pipeline/exchange.h"

void describe_no_broker(struct err *err)
{
    err_set(err, &ERR_BROKER_UNAVAILABLE, "the injector cannot confirm the token with the broker");
    err_set_hint(err, "Try again in a moment. If it lasts, an admin can check `locum status`.");
}

void describe_broker_failure(struct slice code, struct err *err)
{
    if (!slice_is(code, "store_full")) {
        describe_no_broker(err);
        return;
    }
    err_set(err, &ERR_AUDIT_UNAVAILABLE,
            "the broker's disk has no room to record the request, so it was not sent");
    err_set_hint(err, "Try again once an admin has freed some space.");
}

void describe_brokers_refusal(const struct err_kind *kind, const json_t *problem, struct err *err)
{
    err_set(err, kind, "%.*s", SLICE_ARG(json_slice(json_object_get(problem, "detail"))));
    err_set_hint(err, "%.*s", SLICE_ARG(json_slice(json_object_get(problem, "hint"))));
    err->retry_after_seconds =
        (unsigned)json_integer_value(json_object_get(problem, "retry_after_seconds"));
}

void describe_token_refusal(const struct err_kind *kind, struct err *err)
{
    if (kind == &ERR_TOKEN_EXPIRED) {
        err_set(err, kind, "the token has expired");
        err_set_hint(err, "Whoever issued it can run `locum token renew ID`, or issue another.");
    } else if (kind == &ERR_TOKEN_REVOKED) {
        err_set(err, kind, "the token has been revoked");
        err_set_hint(err, "It cannot be renewed. Ask for a new one.");
    } else if (kind == &ERR_TOKEN_INVALID) {
        err_set(err, kind, "the credential in the request is not one that Locum issued");
        err_set_hint(err, "Send the token or a placeholder from `locum token issue`, whole.");
    } else if (kind == &ERR_OUTSIDE_ENROLMENT) {
        err_set(err, kind, "the token has a scope that this injector is not enrolled for");
        err_set_hint(err, "Use another injector, or a token with fewer scopes. An admin can widen "
                          "this one's scopes in link.injectors.");
    } else if (kind == &ERR_TOKEN_MISSING || kind == &ERR_PROXY_PASSWORD_MISSING) {
        err_set(err, kind, "the request carries no token");
        err_set_hint(err, "Give the token as the proxy password, or a placeholder where this API "
                          "takes its key. `locum run` sets up both.");
    } else {
        describe_no_broker(err);
    }
}

static struct slice user_agent(const struct head *request)
{
    const struct field *field = request ? fields_find(&request->fields, FIELD_USER_AGENT) : NULL;
    return field ? field->value : S("");
}

/* git prints it line by line, after "remote:". */
static void write_plain_text(const struct err *err, struct slice request_id, struct buf *out)
{
    buf_add(out, S("Locum: "));
    terminal_escape(slice_of(err->message), out);
    buf_printf(out, " (%s, %.*s)\n", err->kind->code, SLICE_ARG(request_id));
    terminal_escape(slice_of(err->hint), out);
    buf_add_byte(out, '\n');
}

static void add_field(struct head *head, struct slice name, struct slice value)
{
    head->fields.items[head->fields.count++] = (struct field){ .name = name, .value = value };
}

/* gRPC's clients show only its own status and message: trailers, or a head with no body. */
static void send_as_grpc(struct stream *agent, const struct err *err, struct slice request_id,
                         bool has_begun)
{
    OWNED(buf_free) struct buf text = BUF(32 * KIB), message = BUF(32 * KIB);
    struct field fields[4];
    struct head head = { .status = 200,
                         .fields = { fields, 0, COUNT(fields) },
                         .body = BODY_SIZED };

    buf_printf(&text, "Locum: %s (%s, %.*s). %s", err->message, err->kind->code,
               SLICE_ARG(request_id), err->hint);
    percent_encode(slice_trim(buf_slice(&text)), " !\"#$&'()*+,/:;<=>?@[]^`{|}", &message);
    if (!has_begun)
        add_field(&head, S("Content-Type"), S("application/grpc"));
    add_field(&head, S("Locum-Error"), slice_of(err->kind->code));
    add_field(&head, S("grpc-status"), slice_of(grpc_status_for(err->kind->status)));
    add_field(&head, S("grpc-message"), slice_trim(buf_slice(&message)));
    if (!has_begun)
        stream_send_head(agent, &head);
    stream_send_end(agent,
                    &(struct ending){ .trailers = has_begun ? head.fields : (struct fields){ 0 } });
}

void refusal_send_as_trailers(struct stream *agent, const struct err *err, struct slice request_id)
{
    send_as_grpc(agent, err, request_id, true);
}

static bool is_from_git(const struct head *request)
{
    return slice_starts(user_agent(request), S("git/"));
}

/* The caller frees the body. */
static struct dialect_answer compose(struct exchange *exchange, const struct err *err)
{
    const struct head *request = exchange->request.head;
    const struct git_push *push = buffering_push(exchange);
    struct dialect_answer plain = { .status = err->kind->status,
                                    .type = S("application/problem+json"),
                                    .body = BUF(32 * KIB) };
    struct dialect_answer own = { 0 };
    bool has_own = false;

    if (is_from_git(request) || exchange->push) {
        /* On a 401 git would hide the reason and ask for a password. */
        if (plain.status == 401 && err->kind != &ERR_TOKEN_MISSING)
            plain.status = 403;
        plain.type = S("text/plain; charset=utf-8");
        write_plain_text(err, audit_request_id(exchange), &plain.body);
        has_own = push && dialect_for_push(push, err, buf_slice(&plain.body), &own);
    } else {
        err_write_problem_as(err, audit_request_id(exchange),
                             slice_contains(user_agent(request), S("OpenAI/")), &plain.body);
        if (request && exchange->target.way != WAY_OWN) {
            struct content content = buffering_content(exchange);
            struct slice problem = buf_slice(&plain.body);

            has_own = dialect_for_json(&content, exchange->formats, err, problem, &own);
            if (!has_own) {
                buf_free(&own.body);
                has_own = dialect_for_aws(request, err, audit_request_id(exchange), problem, &own);
            }
        }
    }
    buf_free(has_own ? &plain.body : &own.body);
    return has_own ? own : plain;
}

static unsigned send_as_http(struct exchange *exchange, const struct err *err)
{
    struct dialect_answer answer = compose(exchange, err);
    OWNED(buf_free) struct buf body = answer.body;
    struct field fields[5];
    struct head head = { .status = answer.status,
                         .fields = { fields, 0, COUNT(fields) },
                         .body = BODY_SIZED };
    bool invites_retry = err->kind == &ERR_TOKEN_MISSING;
    char retry_after[sizeof("4294967295")];

    snprintf(retry_after, sizeof(retry_after), "%u", err->retry_after_seconds);
    add_field(&head, S("Content-Type"), answer.type);
    add_field(&head, S("Cache-Control"), S("no-store"));
    add_field(&head, S("Locum-Error"), slice_of(err->kind->code));
    if (answer.header.name.len)
        add_field(&head, answer.header.name, answer.header.value);
    if (head.status == 407)
        add_field(&head, S("Proxy-Authenticate"), S("Basic realm=\"Locum\""));
    else if (head.status == 401)
        add_field(&head, S("WWW-Authenticate"),
                  invites_retry ? S("Basic realm=\"Locum\"") : S("Bearer realm=\"Locum\""));
    else if (head.status == 503)
        add_field(&head, S("Retry-After"), S("1"));
    else if (err->retry_after_seconds > 0)
        add_field(&head, S("Retry-After"), slice_of(retry_after));

    /* A report to git ends only when its pack has. */
    bool must_drain = head.status == 200 && !exchange->request_ended;
    if (must_drain)
        head.body = BODY_STREAMED;
    head.reason = slice_of(http_status_text(head.status));
    head.length = buf_ok(&body) ? body.len : 0;
    stream_send_head(exchange->agent, &head);
    stream_send_data(exchange->agent, slice_head(buf_slice(&body), head.length));
    if (must_drain)
        drain_then_end(exchange->pipeline->loop, &exchange->agent,
                       exchange->pipeline->services->settings.timeouts.idle_ms);
    else
        stream_send_end(exchange->agent, &(struct ending){ 0 });
    return head.status;
}

unsigned refusal_send(struct exchange *exchange, const struct err *err)
{
    const struct head *request = exchange->request.head;

    if (!request || !request->over_h2 || !grpc_is_native(request))
        return send_as_http(exchange, err);
    send_as_grpc(exchange->agent, err, audit_request_id(exchange), false);
    return 200;
}
