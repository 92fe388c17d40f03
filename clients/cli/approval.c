/* locum approval */
#include <termios.h>
#include <unistd.h>

#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/clock.h"

#define APPROVALS "/v1/approvals"
#define WATCH_INTERVAL_MS 500
#define WATCH_PAGE_SIZE 1000
#define ANSWER_SIZE 1024

static const struct field columns[] = {
    { "ID", "id", NULL },
    { "STATE", "state", NULL },
    { "KIND", "kind", NULL },
    { "ASKED", "created_at", format_time },
    { "SUBJECT", "subject", NULL },
    { "SUMMARY", "summary", NULL },
    { 0 },
};

static void format_request(const json_t *approval, struct buf *out)
{
    if (text_of(approval, "url")[0])
        buf_printf(out, "%s %s%s", text_of(approval, "method"), text_of(approval, "url"),
                   text_of(approval, "query"));
}

static void format_body_size(const json_t *approval, struct buf *out)
{
    const char *shown = text_of(approval, "body_shown");
    json_int_t size = number_of(approval, "body_bytes");

    if (strcmp(shown, "refs") == 0)
        buf_add_string(out, "a push: the approval covers these commands, with any pack");
    else if (size > 0)
        buf_printf(out, "%" JSON_INTEGER_FORMAT " byte%s%s", size, size == 1 ? "" : "s",
                   strcmp(shown, "start") == 0  ? ", of which ONLY THE START IS SHOWN"
                   : strcmp(shown, "none") == 0 ? ", compressed, and NOT SHOWN"
                                                : "");
}

static const struct field details[] = {
    { "Id", "id", NULL },
    { "State", "state", NULL },
    { "Kind", "kind", NULL },
    { "Summary", "summary", NULL },
    { "Request", NULL, format_request },
    { "Rule", "rule", NULL },
    { "Scope", "scope", NULL },
    { "Secret", "secret", NULL },
    { "Subject", "subject", NULL },
    { "Token", "token_id", NULL },
    { "Agent's reason", "reason", NULL },
    { "Asked", "created_at", format_time },
    { "Expires", "expires_at", format_time },
    { "Decided by", "decided_by", NULL },
    { "Decided", "decided_at", format_time },
    { "Because", "decision_reason", NULL },
    { "Headers", "headers", NULL },
    { "Body", NULL, format_body_size },
    { 0 },
};

/* The margin keeps a body from passing for Locum's own lines. */
static void print_approval(const json_t *approval)
{
    struct slice body = json_slice(json_object_get(approval, "body"));

    print_fields(details, approval);
    while (body.len)
        print_quoted("  | ", "  : ", slice_take_until(&body, '\n'));
    if (strcmp(text_of(approval, "body_shown"), "start") == 0)
        print_line("The body goes on, and an approval covers the rest too.");
}

static void print_decision(const json_t *approval)
{
    print_line("%s %s: %s", strcmp(text_of(approval, "state"), "denied") ? "Approved" : "Denied",
               text_of(approval, "id"), text_of(approval, "summary"));
}

static bool handle_approval_list(struct call *call, struct err *err)
{
    return check_token_id(call_text(call, "token"), err) &&
           request_list(call, APPROVALS, columns,
                        call_flag(call, "state")
                            ? "No approvals match."
                            : "Nothing is waiting. --state all shows those that are past.",
                        err);
}

static bool handle_approval_show(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *approval = NULL;

    if (!request_item(call, "GET", APPROVALS, NULL, &approval, err))
        return false;
    if (!printed_as_json(call, approval))
        print_approval(approval);
    return true;
}

static bool decide(struct call *call, const char *action, struct err *err)
{
    OWNED(json_release) json_t *approval = NULL;

    if (!request_item(call, "POST", APPROVALS, action, &approval, err))
        return false;
    if (!printed_as_json(call, approval))
        print_decision(approval);
    return true;
}

static bool handle_approval_approve(struct call *call, struct err *err)
{
    return decide(call, "approve", err);
}

static bool handle_approval_deny(struct call *call, struct err *err)
{
    return decide(call, "deny", err);
}

/* Watching. */

struct watch {
    const struct call *call;
    struct api api;
    json_t *seen; /* the ids that were waiting at the last look, as keys */
    bool asks, input_ended;
};

/* What was typed before the question cannot answer it. *out is empty at the end of input. */
static bool ask(struct watch *watch, const char *question, char line[ANSWER_SIZE],
                struct slice *out, struct err *err)
{
    struct slice answer = S("");

    tcflush(STDIN_FILENO, TCIFLUSH);
    print_line("%s", question);
    if (!output_flush(err))
        return false;

    ssize_t len = read(STDIN_FILENO, line, ANSWER_SIZE);
    watch->input_ended = len <= 0;
    if (len > 0)
        answer = slice_make(line, (size_t)len);
    *out = slice_trim(slice_take_until(&answer, '\n'));
    return true;
}

static bool is_word(struct slice answer, struct slice word)
{
    return slice_equal_nocase(answer, word) || slice_equal_nocase(answer, slice_head(word, 1));
}

static bool offer_decision(struct watch *watch, const json_t *approval, struct err *err)
{
    OWNED(json_release) json_t *members = json_object();
    OWNED(json_release) json_t *decided = NULL;
    const char *id = text_of(approval, "id");
    char line[ANSWER_SIZE];
    struct slice answer;

    /* A long body has pushed the first lines off the screen. */
    print_blank_line();
    print_line("%s: %s", id, text_of(approval, "summary"));
    if (!ask(watch, "Approve it? Type y or n, or just Enter to leave it waiting.", line, &answer,
             err))
        return false;

    bool approves = is_word(answer, S("yes"));
    if (!approves && !is_word(answer, S("no"))) {
        print_line("Left %s waiting.", id);
        return true;
    }
    if (!approves) {
        if (!ask(watch, "Why not? The agent will read this.", line, &answer, err))
            return false;
        /* A reason that is not UTF-8 is dropped: the denial matters more. */
        json_object_set_new(members, "reason", json_stringn((const char *)answer.ptr, answer.len));
    }
    if (api_call_item(&watch->api, "POST", APPROVALS, id, approves ? "approve" : "deny", members,
                      &decided, err))
        print_decision(decided);
    else
        print_failure(err);
    return true;
}

static bool present(struct watch *watch, const char *id, struct err *err)
{
    OWNED(json_release) json_t *approval = NULL;

    if (!api_call_item(&watch->api, "GET", APPROVALS, id, NULL, NULL, &approval, err))
        return false;
    if (strcmp(text_of(approval, "state"), "pending") != 0)
        return true;
    if (!printed_as_json(watch->call, approval)) {
        print_blank_line();
        print_approval(approval);
    }
    return (!watch->asks || offer_decision(watch, approval, err)) && output_flush(err);
}

static bool present_new(struct watch *watch, const json_t *items, json_t *waiting, struct err *err)
{
    for (size_t i = 0; i < json_array_size(items) && !watch->input_ended; i++) {
        const char *id = text_of(json_array_get(items, i), "id");

        if ((!json_object_get(watch->seen, id) && !present(watch, id, err)) ||
            !member_set(watch->seen, id, json_true(), err) ||
            !member_set(waiting, id, json_true(), err))
            return false;
    }
    return true;
}

static bool look(struct watch *watch, struct err *err)
{
    OWNED(json_release) json_t *query = NULL;
    OWNED(json_release) json_t *waiting = json_object();

    if (!call_members(watch->call, &query, err) ||
        !member_set(query, "limit", json_integer(WATCH_PAGE_SIZE), err))
        return false;
    for (;;) {
        OWNED(json_release) json_t *page = NULL;

        if (!api_call(&watch->api, "GET", APPROVALS, query, &page, err) ||
            !present_new(watch, json_object_get(page, "items"), waiting, err))
            return false;
        if (!text_of(page, "next")[0])
            break;
        if (!member_set(query, "cursor", json_string(text_of(page, "next")), err))
            return false;
    }
    json_decref(watch->seen);
    watch->seen = json_incref(waiting);
    return true;
}

/* It outlasts a restart of the broker. */
static bool keep_watching(struct watch *watch, struct err *err)
{
    bool was_reachable = true;

    while (!watch->input_ended) {
        clock_sleep_ms(WATCH_INTERVAL_MS);
        bool ok = look(watch, err);

        if (!ok && (!api_failure_may_pass(err) || !output_flush(err)))
            return false;
        if (!ok && was_reachable)
            print_warning("%s; still watching", err->message);
        was_reachable = ok;
    }
    return true;
}

static bool handle_approval_watch(struct call *call, struct err *err)
{
    struct watch watch = { .call = call,
                           .seen = json_object(),
                           .asks = !call->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) };
    bool ok = check_token_id(call_text(call, "token"), err) && daemon_connect(&watch.api, err);

    if (ok && !call->json)
        print_note("Watching for approvals. Press Ctrl-C to stop.");
    ok = ok && look(&watch, err) && keep_watching(&watch, err);
    json_decref(watch.seen);
    api_close(&watch.api);
    return ok;
}

/* clang-format off */
const struct command approval_commands[] = {
    {
        .name = "approval list",
        .summary = "List the requests and proposed rules that wait for a person",
        .flags = FLAGS(
            TEXT("state", "STATE", "state", "Only those in this state (default: pending)"),
            TEXT("token", "ID", "token_id", "Only those of this token"),
            NUMBER("limit", NULL, "Stop after this many")),
        .details = "A STATE is pending, approved, denied, used, expired, cancelled or all.\n",
        .example = "locum approval list --state all",
        .handle = handle_approval_list,
    }, {
        .name = "approval show",
        .summary = "Show what an agent asks for, with its headers and body",
        .arguments = { "ID" },
        .example = "locum approval show apr_4n7d2k9q1x8c5v3b6m0z",
        .handle = handle_approval_show,
    }, {
        .name = "approval approve",
        .summary = "Let that request through once, or grant that rule",
        .arguments = { "ID" },
        .flags = FLAGS(REASON),
        .example = "locum approval approve apr_4n7d2k9q1x8c5v3b6m0z",
        .handle = handle_approval_approve,
    }, {
        .name = "approval deny",
        .summary = "Refuse it, and tell the agent why",
        .arguments = { "ID" },
        .flags = FLAGS(TEXT("reason", "TEXT", "reason", "Why, for the agent and the audit")),
        .example = "locum approval deny apr_4n7d2k9q1x8c5v3b6m0z --reason 'fix the tests first'",
        .handle = handle_approval_deny,
    }, {
        .name = "approval watch",
        .summary = "Show each as it comes; on a terminal, ask for a decision",
        .flags = FLAGS(TEXT("token", "ID", "token_id", "Only those of this token")),
        .example = "locum approval watch",
        .handle = handle_approval_watch,
    },
    { 0 },
};
/* clang-format on */
