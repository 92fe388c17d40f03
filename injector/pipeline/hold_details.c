/* A held request as its approver sees it. Like the record, it is built from what the agent sent. */
#include "common/encoding.h"
#include "common/policy/summary.h"
#include "injector/pipeline/hold.h"
#include "injector/pipeline/redact.h"
#include "injector/pipeline/sign.h"

#define PATH_MAX_LEN (4 * KIB)
#define SUMMARY_PATH_MAX_LEN 200
#define BODY_SHOWN_MAX_LEN (64 * KIB)
/* So that a credential which the cut would split is still known for one. */
#define BODY_MARGIN (64 * KIB)
#define TEXT_MAX_SIZE (4 * MIB)

struct sketch {
    const struct exchange *exchange;
    const struct places *places;
    struct arena arena;
    json_t *details; /* NULL once memory has run out */
};

/* Whatever stands in a slot is somebody's credential. text is a part of the request itself. */
static bool mask_slots(struct sketch *sketch, struct slice *text)
{
    uintptr_t start = (uintptr_t)text->ptr;
    char *copy = arena_string(&sketch->arena, *text);

    for (size_t i = 0; copy && i < sketch->places->count; i++) {
        struct slice span = sketch->places->items[i].span;
        uintptr_t offset = (uintptr_t)span.ptr - start;

        if (span.len && offset < text->len)
            memset(copy + offset, SCRUB_MASK, size_min(span.len, text->len - offset));
    }
    *text = slice_make(copy, text->len);
    return copy != NULL;
}

static bool mask(struct sketch *sketch, struct slice *text)
{
    const struct exchange *exchange = sketch->exchange;

    return text->len == 0 ||
           (mask_slots(sketch, text) && grant_mask_values(exchange->grant, text, &sketch->arena) &&
            redact(exchange->pipeline->catalog, exchange->grant, text, &sketch->arena));
}

static json_t *inert_string(struct slice text)
{
    OWNED(buf_free) struct buf escaped = BUF(TEXT_MAX_SIZE);

    terminal_escape(text, &escaped);
    return json_string(buf_string(&escaped));
}

static json_t *masked_string(struct sketch *sketch, struct slice text)
{
    return mask(sketch, &text) ? inert_string(text) : NULL;
}

static json_t *masked_text(struct sketch *sketch, const struct buf *text)
{
    return buf_ok(text) ? masked_string(sketch, buf_slice(text)) : NULL;
}

static void set(struct sketch *sketch, const char *key, json_t *value)
{
    if (json_object_set_new(sketch->details, key, value) != 0)
        json_release(&sketch->details);
}

static void set_target(struct sketch *sketch)
{
    const struct exchange *exchange = sketch->exchange;
    const struct origin *origin = &exchange->target.origin;
    struct content content = buffering_content(exchange);
    struct slice method = exchange->record.text[RECORD_METHOD];
    struct slice path = exchange->record.text[RECORD_PATH];
    OWNED(buf_free) struct buf url = BUF(TEXT_MAX_SIZE), summary = BUF(TEXT_MAX_SIZE);
    OWNED(buf_free) struct buf deed = BUF(TEXT_MAX_SIZE);
    char place[ORIGIN_TEXT_SIZE];

    content.overrides_method = exchange->decision.overrides_method;
    content.host_may_name_bucket =
        sign_is_due(exchange) &&
        secret_host_for(exchange->decision.secret, origin)->pattern.subdomains;
    origin_format(origin, place);
    buf_printf(&url, "%s%s%.*s", origin->tls ? "https://" : "", place, SLICE_ARG(path));
    /* Where it goes comes first, since any body can be dressed as a harmless query. */
    buf_printf(&summary, "%.*s%s %s%.*s%s", SLICE_ARG(method),
               exchange->decision.overrides_method ? " (with a method override)" : "", place,
               SLICE_ARG(slice_head(path, SUMMARY_PATH_MAX_LEN)),
               path.len > SUMMARY_PATH_MAX_LEN ? "..." : "");
    if (content_summarize(&content, sign_is_due(exchange), &deed))
        buf_printf(&summary, " - %.*s", SLICE_ARG(buf_slice(&deed)));

    set(sketch, "summary", buf_ok(&deed) ? masked_text(sketch, &summary) : NULL);
    set(sketch, "method", inert_string(method));
    set(sketch, "url", masked_text(sketch, &url));
    if (exchange->target.query.len)
        set(sketch, "query", masked_string(sketch, exchange->target.query));
}

static bool holds_credential(const struct sketch *sketch, const struct field *field)
{
    const struct field *headers = sketch->exchange->request.head->fields.items;

    for (size_t i = 0; i < sketch->places->count; i++) {
        const struct place *place = &sketch->places->items[i];

        if (place->type == PLACE_HEADER && &headers[place->field] == field)
            return true;
    }
    return field->kind == FIELD_AUTHORIZATION || field->kind == FIELD_COOKIE;
}

static void add_fields(struct sketch *sketch, const struct fields *fields, json_t **lines)
{
    for (size_t i = 0; i < fields->count; i++) {
        OWNED(buf_free) struct buf line = BUF(TEXT_MAX_SIZE);
        const struct field *field = &fields->items[i];

        if (field->kind == FIELD_PROXY_AUTHORIZATION || field->kind == FIELD_HOST)
            continue;
        buf_printf(&line, "%.*s: ", SLICE_ARG(field->name));
        buf_add(&line, holds_credential(sketch, field) ? S("********") : field->value);
        json_append(lines, masked_text(sketch, &line));
    }
}

static void set_body_lines(struct sketch *sketch, struct slice text, size_t max_len)
{
    json_t *lines = mask(sketch, &text) ? json_array() : NULL;
    bool has_more = true;

    for (text = slice_head(text, max_len); lines && has_more;) {
        has_more = slice_has(text, '\n');
        json_append(&lines, inert_string(slice_take_until(&text, '\n')));
    }
    set(sketch, "body_lines", lines);
}

static void set_push(struct sketch *sketch, const struct git_push *push)
{
    OWNED(buf_free) struct buf text = BUF(TEXT_MAX_SIZE);
    struct slice options = buf_slice(&push->options);

    buf_add(&text, buf_slice(&push->commands));
    while (options.len) {
        struct slice option = slice_take_until(&options, '\n');

        buf_printf(&text, "--push-option=%.*s\n", SLICE_ARG(option));
    }
    set_body_lines(sketch, slice_head(buf_slice(&text), BODY_SHOWN_MAX_LEN + BODY_MARGIN),
                   BODY_SHOWN_MAX_LEN);
    set(sketch, "body_bytes", json_integer((json_int_t)text.len));
    set(sketch, "body_shown",
        buf_ok(&text) ? json_string(text.len > BODY_SHOWN_MAX_LEN ? "start" : "refs") : NULL);
}

static void set_body(struct sketch *sketch)
{
    const struct request_parts *request = &sketch->exchange->request;
    struct slice body = request->body;
    bool is_coded = body.len && fields_find(&request->head->fields, FIELD_CONTENT_ENCODING);

    if (body.len && !is_coded)
        set_body_lines(sketch, slice_head(body, BODY_SHOWN_MAX_LEN + BODY_MARGIN),
                       BODY_SHOWN_MAX_LEN);
    set(sketch, "body_bytes", json_integer((json_int_t)body.len));
    set(sketch, "body_shown",
        json_string(is_coded                        ? "none"
                    : body.len > BODY_SHOWN_MAX_LEN ? "start"
                                                    : "all"));
}

static void set_authority(struct sketch *sketch)
{
    const struct decision *decision = &sketch->exchange->decision;

    set(sketch, "request_id", json_string(sketch->exchange->request_id));
    set(sketch, "rule", json_string(decision->approve_rule->text));
    if (decision->approve_scope)
        set(sketch, "scope", json_string(decision->approve_scope->name));
    if (decision->inject && decision->secret)
        set(sketch, "secret", json_string(decision->secret->name));
}

bool hold_details(struct exchange *exchange, const struct places *places, json_t **out,
                  struct err *err)
{
    if (exchange->target.path.len > PATH_MAX_LEN) {
        err_set(err, &ERR_TOO_LARGE, "the path is longer than %zu bytes", PATH_MAX_LEN);
        return fail_hint(err, "The request needs approval, so a person must be able to read it.");
    }

    struct sketch sketch = { .exchange = exchange, .places = places, .details = json_object() };
    const struct git_push *push = buffering_push(exchange);
    json_t *headers = json_array();

    set_authority(&sketch);
    set_target(&sketch);
    add_fields(&sketch, &exchange->request.head->fields, &headers);
    add_fields(&sketch, &exchange->buffered_trailers, &headers);
    set(&sketch, "headers", headers);
    if (push)
        set_push(&sketch, push);
    else
        set_body(&sketch);
    arena_free(&sketch.arena);
    *out = sketch.details;
    return *out || fail_memory(err);
}
