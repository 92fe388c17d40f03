#include "injector/pipeline/sign.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/policy/aws.h"
#include "injector/errors.h"
#include "injector/http/h1_write.h"
#include "injector/pipeline/sign_chunks.h"
#include "injector/pipeline/sign_plan.h"

/* It lies in the exchange's arena. */
struct signing {
    struct aws_scope scope;
    struct sign_plan plan;
    struct slice path;
    char body_hash[SIGV4_HEX_SIZE];

    struct sigv4_signer signer;
    char head_signature[SIGV4_HEX_SIZE];
    struct chunk_signer chunks;
    size_t chunk_room; /* that counts against the thread and the sandbox */

    struct needles *echoes;
    size_t own_needles_count; /* the exchange's, before echoes */
};

bool sign_is_due(const struct exchange *exchange)
{
    return exchange->decision.inject && exchange->decision.secret->kind == KIND_AWS;
}

static bool has_signed_chunks(const struct sign_plan *plan)
{
    return plan->payload == PAYLOAD_SIGNED_CHUNKS ||
           plan->payload == PAYLOAD_SIGNED_CHUNKS_AND_TRAILERS;
}

static bool has_no_body(const struct head *head)
{
    return head->body == BODY_NONE || (head->body == BODY_SIZED && head->length == 0);
}

static bool make_plan(struct exchange *exchange, struct aws_scope *scope, struct sign_plan *plan,
                      struct err *err)
{
    const struct content content = buffering_content(exchange);

    if (exchange->push) /* of which only the start is read */
        return fail(err, &ERR_NOT_SUPPORTED, "Locum cannot sign a git push with AWS keys");
    return aws_scope_read(&content, scope, err) &&
           sign_plan_make(&exchange->request, slice_of(scope->service), exchange->record.time_ms,
                          &exchange->arena, plan, err);
}

bool sign_has_body(struct exchange *exchange)
{
    struct aws_scope scope;
    struct sign_plan plan;
    struct err err;

    if (!sign_is_due(exchange))
        return true;
    if (!make_plan(exchange, &scope, &plan, &err)) {
        exchange_fail(exchange, &err);
        return false;
    }
    if (plan.payload != PAYLOAD_UNSTATED || has_no_body(exchange->request.head) ||
        buffering_is_done(exchange))
        return true;
    exchange_forget_decision(exchange);
    exchange->buffered_body.limit = POLICY_JSON_MAX_LEN;
    buffering_start(exchange);
    return false;
}

/* Preparing. */

/* In the place of the first of that name, and of any others. An empty value removes it. */
static bool set_header(struct exchange *exchange, struct slice name, struct slice value)
{
    struct fields *fields = &exchange->outgoing.head.fields;
    bool is_due = value.len > 0;
    size_t kept = 0;

    for (size_t i = 0; i < fields->count; i++) {
        struct field field = fields->items[i];

        if (slice_equal_nocase(field.name, name)) {
            if (!is_due)
                continue;
            field.value = value;
            field.is_sensitive = true;
            is_due = false;
        }
        fields->items[kept++] = field;
    }
    fields->count = kept;
    return !is_due || fields_add_marked(fields, &exchange->arena, name, value, true);
}

/* A body that is here whole may be what a rule or a person judged, so the signature is made good
 * for that one alone. One that streams was not judged, and the server checks its hash. */
static bool settle_payload(struct exchange *exchange, struct signing *signing, struct err *err)
{
    struct sign_plan *plan = &signing->plan;
    struct slice body = exchange->outgoing.body;
    bool is_empty = has_no_body(&exchange->outgoing.head);

    if (is_empty && has_signed_chunks(plan))
        return fail(err, &ERR_MALFORMED, "the request announces signed chunks, but has no body");
    if (plan->payload >= PAYLOAD_UNSIGNED_CHUNKS || (!is_empty && !exchange->request.body.ptr) ||
        (is_empty && plan->payload == PAYLOAD_UNSIGNED))
        return true;
    if (!hash_payload(body, signing->body_hash, err))
        return false;
    if (plan->payload == PAYLOAD_HASHED && !slice_is(plan->payload_text, signing->body_hash)) {
        err_set(err, &ERR_PAYLOAD_HASH, PAYLOAD_HEADER " is not the hash of the body");
        return fail_hint(err, "Nothing was sent. Hash the bytes that you send.");
    }
    plan->payload_text = slice_of(signing->body_hash);
    return true;
}

static bool drop_presigned_query(struct exchange *exchange, const struct signing *signing)
{
    struct slice *target = &exchange->outgoing.head.target;
    OWNED(buf_free) struct buf text = BUF(target->len);

    if (!signing->plan.was_presigned)
        return true;
    buf_add(&text, signing->path);
    buf_add(&text, signing->plan.query.len ? S("?") : S(""));
    buf_add(&text, signing->plan.query);
    *target = buf_slice(&text);
    return buf_ok(&text) && arena_keep(&exchange->arena, target);
}

/* Checksums in a response's headers are of the body as coded, and clients check them. So none is
 * asked for that Locum would have to undo. */
static void decline_compression(struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind == FIELD_ACCEPT_ENCODING)
            fields->items[i].value = S("identity");
    }
}

bool sign_prepare(struct exchange *exchange, struct err *err)
{
    sign_free(exchange);
    if (!sign_is_due(exchange))
        return true;

    struct signing *signing = exchange->signing =
        arena_alloc(&exchange->arena, 1, sizeof(*signing));
    if (!signing)
        return fail_memory(err);
    const struct sign_plan *plan = &signing->plan;
    signing->path = exchange->target.path;
    signing->own_needles_count = exchange->needles_count;
    if (!make_plan(exchange, &signing->scope, &signing->plan, err) ||
        !settle_payload(exchange, signing, err))
        return false;

    decline_compression(&exchange->outgoing.head.fields);
    return (drop_presigned_query(exchange, signing) &&
            set_header(exchange, S("X-Amz-Security-Token"),
                       exchange->injected->values[AWS_PART_SESSION_TOKEN]) &&
            (plan->payload == PAYLOAD_UNSTATED ||
             set_header(exchange, S(PAYLOAD_HEADER), plan->payload_text))) ||
           fail_memory(err);
}

static void free_chunks(struct exchange *exchange, struct signing *signing)
{
    chunk_signer_free(&signing->chunks);
    fairness_give_room(exchange, signing->chunk_room);
    signing->chunk_room = 0;
}

void sign_free(struct exchange *exchange)
{
    struct signing *signing = exchange->signing;

    if (!signing)
        return;
    free_chunks(exchange, signing);
    needles_free(&signing->echoes);
    sigv4_signer_wipe(&signing->signer);
    exchange->signing = NULL;
}

/* Signing. */

/* Host and Content-Length are as a codec will write them. */
static size_t choose_headers(const struct head *head, const struct sign_plan *plan,
                             struct slice length, struct sigv4_header *out)
{
    bool length_is_due = h1_framing_for(head) == BODY_SIZED;
    size_t count = 0;

    out[count++] = (struct sigv4_header){ S("Host"), head->authority };
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct field *field = &head->fields.items[i];

        if (!sign_plan_covers(plan, field))
            continue;
        if (field->kind != FIELD_CONTENT_LENGTH) {
            out[count++] = (struct sigv4_header){ field->name, field->value };
        } else if (length_is_due) {
            out[count++] = (struct sigv4_header){ field->name, length };
            length_is_due = false;
        }
    }
    return count;
}

static bool write_authorization(struct exchange *exchange, struct signing *signing)
{
    OWNED(buf_free) struct buf text = BUF(SIGV4_AUTHORIZATION_MAX_LEN);
    const struct head *head = &exchange->outgoing.head;
    struct sigv4_header *headers =
        arena_alloc(&exchange->arena, head->fields.count + 1, sizeof(*headers));
    char length[sizeof("18446744073709551615")];

    if (!headers)
        return false;
    snprintf(length, sizeof(length), "%" PRIu64, head->length);
    const struct sigv4_request request = {
        .method = head->method,
        .path = signing->path,
        .query = signing->plan.query,
        .headers = headers,
        .header_count = choose_headers(head, &signing->plan, slice_of(length), headers),
        .payload_hash = signing->plan.payload_text,
    };
    if (!sigv4_sign(&signing->signer, exchange->injected->values[AWS_PART_KEY_ID], &request, &text))
        return false;

    struct slice value = buf_slice(&text);
    return arena_keep(&exchange->arena, &value) && set_header(exchange, S("Authorization"), value);
}

static void send_upstream(void *context, struct slice bytes)
{
    stream_send_data(((struct exchange *)context)->upstream, bytes);
}

bool sign_head(struct exchange *exchange, struct err *err)
{
    struct signing *signing = exchange->signing;
    struct sigv4_signer *signer = &signing->signer;
    const struct sigv4_scope scope = { slice_of(signing->scope.region),
                                       slice_of(signing->scope.service) };

    if (!sigv4_signer_init(signer, exchange->injected->values[AWS_PART_SECRET_KEY], &scope,
                           clock_wall_ms()) ||
        !set_header(exchange, S("X-Amz-Date"), slice_of(signer->time)) ||
        !write_authorization(exchange, signing))
        return fail_memory(err);
    memcpy(signing->head_signature, signer->signature, SIGV4_HEX_SIZE);

    free_chunks(exchange, signing);
    chunk_signer_init(&signing->chunks, signer,
                      signing->plan.payload == PAYLOAD_SIGNED_CHUNKS_AND_TRAILERS, send_upstream,
                      exchange);
    return true;
}

bool sign_send(struct exchange *exchange, struct slice data, struct err *err)
{
    struct signing *signing = exchange->signing;

    if (!has_signed_chunks(&signing->plan)) {
        send_upstream(exchange, data);
        return true;
    }
    if (!chunk_signer_feed(&signing->chunks, data, err))
        return false;

    size_t room = signing->chunks.held.capacity;
    if (room > signing->chunk_room &&
        !fairness_take_room(exchange, room - signing->chunk_room, err))
        return fail_hint(err, "The upload was broken off. Try again in a moment.");
    signing->chunk_room = size_max(room, signing->chunk_room);
    return true;
}

bool sign_end(struct exchange *exchange, struct err *err)
{
    struct signing *signing = exchange->signing;
    bool ok = !has_signed_chunks(&signing->plan) || chunk_signer_finish(&signing->chunks, err);

    free_chunks(exchange, signing);
    return ok;
}

/* Responses. */

bool sign_fetches_object(const struct exchange *exchange)
{
    return sigv4_is_s3(slice_of(exchange->signing->scope.service)) &&
           slice_is(exchange->outgoing.head.method, "GET");
}

/* The signature would let anyone repeat the request for a quarter of an hour, unrecorded. And when
 * S3 refuses one, it dumps the canonical request as "47 45 54 …". Only errors are searched for
 * that form: one with spaces in it makes the scrubber hold whole lines. */
static struct needles *make_echoes(const struct exchange *exchange, bool is_error)
{
    OWNED(buf_free) struct buf dump = BUF(4 * SECRET_VALUE_MAX_LEN);
    struct slice token = exchange->injected->values[AWS_PART_SESSION_TOKEN];

    for (size_t i = 0; is_error && i < token.len; i++)
        buf_printf(&dump, "%s%02x", i ? " " : "", token.ptr[i]);
    const struct slice values[] = { slice_of(exchange->signing->head_signature), buf_slice(&dump) };
    return buf_ok(&dump) ? needles_make(values, dump.len ? 2 : 1) : NULL;
}

bool sign_mask_echoes(struct exchange *exchange, unsigned status, struct err *err)
{
    struct signing *signing = exchange->signing;
    size_t count = signing->own_needles_count;
    const struct needles **all = arena_alloc(&exchange->arena, count + 1, sizeof(struct needles *));
    struct needles *echoes = make_echoes(exchange, status >= 400);

    if (!echoes || !all) {
        needles_free(&echoes);
        return fail_memory(err);
    }
    filter_free(&exchange->filter);
    needles_free(&signing->echoes);
    memcpy(all, exchange->needles, count * sizeof(struct needles *));
    all[count] = signing->echoes = echoes;
    exchange->needles = all;
    exchange->needles_count = count + 1;
    relay_prepare(exchange);
    return true;
}
