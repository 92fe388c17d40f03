/* locum audit list and tail */
#include "clients/cli/audit.h"

#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "clients/text.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/policy/host.h"

#define COMMAND_SHOWN_LEN 60

#define TAIL_FIRST_COUNT 10
#define TAIL_PAGE_SIZE 1000
#define TAIL_WAIT_SECONDS 10
#define TAIL_RETRY_MS 250

/* Or is about one. */
static bool is_request(const json_t *event)
{
    return strcmp(text_of(event, "type"), "request") == 0 ||
           strcmp(text_of(event, "type"), "response.masked") == 0;
}

static void format_who(const json_t *event, struct buf *out)
{
    format_plain(json_object_get(event, is_request(event) ? "subject" : "actor"), out);
}

static void format_result(const json_t *event, struct buf *out)
{
    const char *code = text_of(event, "code"), *outcome = text_of(event, "outcome");
    json_int_t status = number_of(event, "status");
    json_int_t masks = number_of(event, "masks");
    const json_t *exit_status = json_object_get(event, "exit_status");

    if (strcmp(text_of(event, "type"), "response.masked") == 0)
        buf_printf(out, "%" JSON_INTEGER_FORMAT " masked", masks);
    if (json_is_integer(exit_status) && strcmp(outcome, "exited") == 0) {
        buf_printf(out, "exit %" JSON_INTEGER_FORMAT, json_integer_value(exit_status));
        return;
    }
    if (status)
        buf_printf(out, "%" JSON_INTEGER_FORMAT, status);
    if (!code[0] && strcmp(outcome, "complete") != 0)
        code = outcome;
    buf_printf(out, "%s%s", status && code[0] ? " " : "", code);
}

static void format_request(const json_t *event, struct buf *out)
{
    bool plain = strcmp(text_of(event, "scheme"), "http") == 0;
    json_int_t port = number_of(event, "port");

    buf_printf(out, "%s %s%s", text_of(event, "method"), plain ? "http://" : "",
               text_of(event, "host"));
    if (port && port != scheme_port(!plain))
        buf_printf(out, ":%" JSON_INTEGER_FORMAT, port);
    format_plain(json_object_get(event, "path"), out);
}

/* Quoted where an agent's words could pass for another pair. */
static void add_value(const json_t *value, struct buf *out)
{
    struct slice text = json_slice(value);

    if (slice_find(text, ' ') < text.len || slice_find(text, '=') < text.len ||
        slice_find(text, '"') < text.len)
        json_quote(text, out);
    else
        format_plain(value, out);
}

/* Appends "KEY=VALUE", if object has that key. */
static void add_pair(const json_t *object, const char *key, struct buf *out)
{
    const json_t *value = json_object_get(object, key);

    if (!json_string_length(value) && !json_array_size(value))
        return;
    buf_printf(out, "%s%s=", out->len ? " " : "", key);
    if (json_is_string(value))
        add_value(value, out);
    for (size_t i = 0; i < json_array_size(value); i++)
        buf_printf(out, "%s%.*s", i ? "," : "", SLICE_ARG(json_slice(json_array_get(value, i))));
}

/* Its start alone: an agent's prompt can fill pages. */
static void add_command(const json_t *words, struct buf *out)
{
    OWNED(buf_free) struct buf line = BUF(MIB);

    for (size_t i = 0; i < json_array_size(words) && line.len <= COMMAND_SHOWN_LEN; i++) {
        buf_add_byte(&line, ' ');
        shell_quote(json_slice(json_array_get(words, i)), &line);
    }
    if (line.len)
        buf_printf(out, " --%.*s%s", SLICE_ARG(slice_head(buf_slice(&line), COMMAND_SHOWN_LEN)),
                   line.len > COMMAND_SHOWN_LEN ? "..." : "");
}

static void format_detail(const json_t *event, struct buf *out)
{
    static const char *const keys[] = { "injector",    "secret",  "secrets", "scope",
                                        "scopes",      "canary",  "webhook", "holder",
                                        "approval_id", "summary", "path" };
    const json_t *after = json_object_get(event, "after");

    if (is_request(event)) {
        format_request(event, out);
        return;
    }
    if (slice_starts(slice_of(text_of(event, "type")), S("identity.")))
        add_pair(json_is_object(after) ? after : json_object_get(event, "before"), "name", out);
    for (size_t i = 0; i < COUNT(keys); i++)
        add_pair(event, keys[i], out);
    if (strcmp(text_of(event, "type"), "token.issued") == 0)
        add_pair(after, "parent_id", out);
    if (!json_equal(json_object_get(event, "subject"), json_object_get(event, "actor")))
        add_pair(event, "subject", out);
    add_pair(event, "reason", out);
    add_command(json_object_get(event, "command"), out);
}

static const struct field columns[] = {
    { "SEQ", "seq", NULL },
    { "TIME", "time", format_time },
    { "TYPE", "type", NULL },
    { "WHO", NULL, format_who },
    { "TOKEN", "token_id", NULL },
    { "RESULT", NULL, format_result },
    { "DETAIL", NULL, format_detail },
    { 0 },
};

static bool check_token_ids(const struct call *call, struct err *err)
{
    return check_token_id(call_text(call, "token"), err) &&
           check_token_id(call_text(call, "family"), err);
}

static bool handle_audit_list(struct call *call, struct err *err)
{
    return check_token_ids(call, err) &&
           request_list(call, "/v1/audit", columns, "No events match.", err);
}

/* Outlasts a restart of the broker, but never starts one: it may have been stopped on purpose. */
static bool fetch_news(const struct api *api, const json_t *query, json_t **page, struct err *err)
{
    int64_t deadline_ms = 0;

    while (!api_call(api, "GET", "/v1/audit/tail", query, page, err)) {
        if (!api_failure_may_pass(err) || !json_object_get(query, "cursor"))
            return false;
        if (deadline_ms == 0) {
            print_warning("%s; trying again for a minute", err->message);
            deadline_ms = clock_steady_ms() + MINUTE_MS;
        }
        if (clock_steady_ms() >= deadline_ms)
            return false;
        clock_sleep_ms(TAIL_RETRY_MS);
    }
    return true;
}

static bool print_news(const struct call *call, struct table *table, const json_t *page,
                       struct err *err)
{
    const json_t *items = json_object_get(page, "items");

    if (!json_is_array(items) || !json_is_string(json_object_get(page, "next")))
        return fail(err, &ERR_INTERNAL, "the broker's answer has no items");
    if (json_is_true(json_object_get(page, "rewound")))
        print_warning("the log went back to event %s, as after a restore", text_of(page, "next"));
    if (!call->json)
        table_print_rows(table, items);
    for (size_t i = 0; call->json && i < json_array_size(items); i++)
        print_json(json_array_get(items, i));
    return output_flush(err);
}

static bool handle_audit_tail(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *query = NULL;
    const struct given_flag *last = call_flag(call, "last");
    struct table table = { .columns = columns };

    if (last && last->number > TAIL_PAGE_SIZE) {
        err_set(err, &ERR_USAGE, "--last may be %d at most", TAIL_PAGE_SIZE);
        return fail_hint(err, "'locum audit list' goes further back.");
    }
    if (!check_token_ids(call, err) || !call_members(call, &query, err) ||
        !member_set(query, "limit", json_integer(last ? last->number : TAIL_FIRST_COUNT), err) ||
        !member_set(query, "wait", json_integer(TAIL_WAIT_SECONDS), err) ||
        !daemon_connect(&api, err))
        return false;
    for (bool is_first = true;; is_first = false) {
        OWNED(json_release) json_t *page = NULL;

        if (!fetch_news(&api, query, &page, err) || !print_news(call, &table, page, err) ||
            !member_set(query, "cursor", json_incref(json_object_get(page, "next")), err) ||
            !member_set(query, "limit", json_integer(TAIL_PAGE_SIZE), err))
            return false;
        if (is_first && !call->json && table.row_count == 0)
            print_note("No events match yet. Waiting; Ctrl-C ends it.");
    }
}

/* clang-format off */
const struct command audit_commands[] = {
    {
        .name = "audit list",
        .summary = "List audit events",
        .flags = FLAGS(
            AUDIT_FILTER_FLAGS,
            TEXT("order", "asc|desc", "order", "Oldest or newest first (default: asc)"),
            NUMBER("limit", NULL, "Stop after this many")),
        .example =
            "locum audit list --decision deny --since 2h\n"
            "locum audit list --type 'token.*' --actor ci\n"
            "locum audit list --order desc --limit 20",
        .handle = handle_audit_list,
    }, {
        .name = "audit tail",
        .summary = "Show the latest audit events, then each new one",
        .flags = FLAGS(
            AUDIT_MATCH_FLAGS,
            NUMBER("last", NULL, "Start with this many earlier events (default: 10)")),
        .details = "It runs until you end it. A request is logged when it ends.\n",
        .example = "locum audit tail --decision deny",
        .handle = handle_audit_tail,
    },
    { 0 },
};
/* clang-format on */
