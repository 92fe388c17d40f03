#include "injector/pipeline/canary.h"

#include "common/clock.h"
#include "common/encoding.h"
#include "injector/canary/scanner.h"
#include "injector/errors.h"

/* How much of a refused request's body is waited for. */
#define REFUSED_BODY_MAX_SIZE (16 * MIB)
#define REFUSED_BODY_MAX_MS (2 * SECOND_MS)

/* For a thread. Each may take 16 MiB. */
#define MAX_ZSTD_SEARCHES 4

#define SHOWN_MAX_LEN 512

static const struct err_kind ERR_CANARY = { "canary_tripped", 403 };

struct canary_watch {
    struct exchange *exchange;
    struct scanner scanner;
    const char *seen_in; /* NULL until one is seen */
    uint64_t body_size;
    bool searches_zstd;

    /* Once its end has been put off. */
    bool was_delayed, was_reported;
    enum record_outcome outcome;
    struct err why;
    uint64_t read_until_size;
    int64_t read_until_ms;
    struct task finish;
};

/* Searching. */

static bool note(struct canary_watch *watch, const char *place, bool searched)
{
    if (!watch->seen_in && watch->scanner.seen[0])
        watch->seen_in = place;
    return searched;
}

static bool read_text(struct canary_watch *watch, const char *place, struct slice text)
{
    return note(watch, place,
                scanner_read_text(&watch->scanner, watch->exchange->pipeline->canaries, text));
}

static bool read_fields(struct canary_watch *watch, const char *place, const struct fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!read_text(watch, place, fields->items[i].name) ||
            !read_text(watch, place, fields->items[i].value))
            return false;
    }
    return true;
}

static bool begin_body(struct canary_watch *watch, const struct head *head)
{
    const struct field *field = fields_find(&head->fields, FIELD_CONTENT_ENCODING);
    size_t *zstd_searches = &watch->exchange->pipeline->zstd_searches;

    if (!field || head->body == BODY_NONE)
        return true;

    enum coding coding = coding_named(field->value);
    if (coding == CODING_ZSTD) {
        if (*zstd_searches == MAX_ZSTD_SEARCHES)
            return true;
        ++*zstd_searches;
        watch->searches_zstd = true;
    }
    return scanner_expect_coding(&watch->scanner, coding);
}

static void end_body(struct canary_watch *watch)
{
    if (watch->searches_zstd)
        watch->exchange->pipeline->zstd_searches--;
    watch->searches_zstd = false;
    scanner_free(&watch->scanner);
}

static bool read_head(struct canary_watch *watch, const struct head *head)
{
    return read_text(watch, "url", head->method) && read_text(watch, "url", head->authority) &&
           read_text(watch, "url", head->target) && read_fields(watch, "headers", &head->fields) &&
           read_text(watch, "headers", watch->exchange->target.password) && begin_body(watch, head);
}

static void describe_trip(struct err *err)
{
    err_set(err, &ERR_CANARY, "the request carries a decoy credential");
    err_set_hint(err, "It was blocked and reported, and its token is revoked. Stop, and tell "
                      "whoever runs this agent.");
}

bool canary_check(const struct exchange *exchange, struct err *err)
{
    if (!exchange->canary || !exchange->canary->seen_in)
        return true;
    describe_trip(err);
    return false;
}

/* Ending. */

/* One with no token to lose is refused as it would be anyway, and no sooner. Or it could ask
 * whether a key is a decoy; and a client that waits to be challenged would never show its token. */
static bool has_token_to_lose(const struct exchange *exchange)
{
    return exchange->sandbox || (exchange->grant && exchange->grant->refusal != &ERR_TOKEN_REVOKED);
}

static json_t *shown(const struct exchange *exchange, enum record_text which)
{
    OWNED(buf_free) struct buf text = BUF(8 * SHOWN_MAX_LEN);

    terminal_escape(slice_head(exchange->record.text[which], SHOWN_MAX_LEN), &text);
    return json_string(buf_string(&text));
}

static json_t *sighting_of(const struct exchange *exchange)
{
    bool names_token = exchange->record.text[RECORD_TOKEN_ID].len > 0;
    struct slice password = exchange->target.password;
    bool has_password = !names_token && could_be_credential(password) && utf8_is_valid(password);

    /* clang-format off */
    return json_pack("{ss ss sI so so so so so so}",
        "canary_id", exchange->canary->scanner.seen,
        "seen_in", exchange->canary->seen_in,
        "time_ms", (json_int_t)exchange->record.time_ms,
        "token_id", names_token ? shown(exchange, RECORD_TOKEN_ID) : json_null(),
        "credential",
            has_password ? json_stringn((const char *)password.ptr, password.len) : json_null(),
        "request_id", shown(exchange, RECORD_REQUEST_ID),
        "method", shown(exchange, RECORD_METHOD),
        "host", shown(exchange, RECORD_HOST),
        "path", shown(exchange, RECORD_PATH));
    /* clang-format on */
}

static void finish(struct task *task)
{
    struct canary_watch *watch = CONTAINER_OF(task, struct canary_watch, finish);

    if (watch->exchange->stage != STAGE_INSPECTING)
        return;
    if (watch->outcome == OUTCOME_CUT)
        exchange_cut(watch->exchange, &watch->why);
    else
        exchange_fail(watch->exchange, &watch->why);
}

static void stop_reading(struct canary_watch *watch)
{
    watch->read_until_ms = 0;
    stream_pause(watch->exchange->agent);
    loop_defer(watch->exchange->pipeline->loop, &watch->finish);
}

static void delay(struct canary_watch *watch)
{
    struct exchange *exchange = watch->exchange;

    watch->was_delayed = true;
    watch->read_until_ms = 0;
    exchange->stage = STAGE_INSPECTING;
    task_cancel(&exchange->next_step);
    connect_abandon(exchange);
    stream_release(&exchange->upstream, RELEASE_AT_ONCE);
    stream_pause(exchange->agent);
}

static void raise_alarm(struct exchange *exchange, struct task *heard)
{
    audit_describe_early(exchange);
    alarms_raise(&exchange->pipeline->alarms, sighting_of(exchange), heard);
}

/* Where the agent is there to be answered, the answer waits until its token is revoked. */
static bool report(struct canary_watch *watch, bool can_wait)
{
    watch->was_reported = true;
    watch->outcome = OUTCOME_CUT;
    describe_trip(&watch->why);
    task_cancel(&watch->finish);
    raise_alarm(watch->exchange, can_wait ? &watch->finish : NULL);
    if (can_wait)
        delay(watch);
    return can_wait;
}

/* A thief's first try is likely to be a post to a host that no rule allows. */
static bool has_unread_body(const struct exchange *exchange)
{
    const struct head *head = exchange->request.head;

    if (!head || head->body == BODY_NONE || exchange->request_ended || exchange->upstream ||
        exchange->response_began)
        return false;
    return exchange->canary->body_size > 0 ||
           !fields_list_has(&head->fields, FIELD_EXPECT, S("100-continue"));
}

bool canary_delays_end(struct exchange *exchange, enum record_outcome outcome,
                       const struct err **err)
{
    struct canary_watch *watch = exchange->canary;

    if (!watch)
        return false;

    bool can_wait = exchange->agent && (*err)->kind != &ERR_CLIENT_GONE &&
                    outcome == OUTCOME_FAILED && !exchange->pipeline->loop->stopping;
    if (watch->seen_in && !watch->was_reported && has_token_to_lose(exchange) &&
        report(watch, can_wait))
        return true;

    bool has_reason = watch->was_delayed || watch->was_reported;
    if (has_reason)
        *err = &watch->why;
    if (has_reason || !can_wait || !has_unread_body(exchange)) {
        if (watch->seen_in && !watch->was_reported)
            raise_alarm(exchange, NULL);
        return false;
    }
    delay(watch);
    watch->outcome = outcome;
    watch->why = **err;
    watch->read_until_size = watch->body_size + REFUSED_BODY_MAX_SIZE;
    watch->read_until_ms = exchange->pipeline->loop->now_ms + REFUSED_BODY_MAX_MS;
    stream_resume(exchange->agent);
    return true;
}

void canary_tick(struct exchange *exchange)
{
    struct canary_watch *watch = exchange->canary;

    if (watch->read_until_ms && exchange->pipeline->loop->now_ms >= watch->read_until_ms)
        stop_reading(watch);
}

/* The stream. */

static bool may_go_on(struct exchange *exchange, bool searched, bool is_last)
{
    struct canary_watch *watch = exchange->canary;
    struct err err;

    /* Where the token is in the body, it is known only once that is whole. */
    bool awaits_token = exchange->stage == STAGE_BUFFERING && !exchange->grant;
    bool stays_quiet = exchange->stage == STAGE_INSPECTING && !has_token_to_lose(exchange);
    if (!searched) {
        exchange_fail_for_memory(exchange);
        return false;
    }
    if (!awaits_token && !stays_quiet && !canary_check(exchange, &err)) {
        exchange_fail(exchange, &err);
        return false;
    }
    if (exchange->stage != STAGE_INSPECTING)
        return true;
    if (is_last || watch->body_size >= watch->read_until_size)
        stop_reading(watch);
    return false;
}

bool canary_pass_data(struct exchange *exchange, struct slice data)
{
    struct canary_watch *watch = exchange->canary;

    if (!watch)
        return true;
    /* The head goes when the connection is upgraded. */
    if (!exchange->request.head && !watch->scanner.reads_frames)
        scanner_expect_frames(&watch->scanner);
    watch->body_size += data.len;

    bool searched = scanner_feed(&watch->scanner, exchange->pipeline->canaries, data);
    return may_go_on(
        exchange, note(watch, watch->scanner.reads_frames ? "websocket" : "body", searched), false);
}

bool canary_pass_end(struct exchange *exchange, const struct ending *ending)
{
    struct canary_watch *watch = exchange->canary;

    if (!watch)
        return true;
    end_body(watch);
    return may_go_on(exchange, read_fields(watch, "trailers", &ending->trailers), true);
}

bool canary_watch(struct exchange *exchange, struct err *err)
{
    /* What a CONNECT names is seen again in the requests inside it. */
    if (!exchange->pipeline->canaries || exchange->target.way == WAY_CONNECT)
        return true;

    struct canary_watch *watch = exchange->canary =
        arena_alloc(&exchange->arena, 1, sizeof(*watch));
    if (!watch)
        return fail_memory(err);
    watch->exchange = exchange;
    task_init(&watch->finish, finish);
    return read_head(watch, exchange->request.head) || fail_memory(err);
}

void canary_unwatch(struct exchange *exchange)
{
    if (!exchange->canary)
        return;
    task_cancel(&exchange->canary->finish);
    end_body(exchange->canary);
    exchange->canary = NULL;
}
