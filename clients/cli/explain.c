/* locum explain */
#include <stdlib.h>

#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/encoding.h"
#include "common/policy/decide.h"
#include "common/policy/token_endpoint.h"
#include "common/textfile.h"

static void format_if_true(const json_t *value, struct buf *out)
{
    if (json_is_true(value))
        buf_add_string(out, "yes, unread");
}

static const struct field allowed_fields[] = {
    { "  Scope", "scope", NULL },
    { "  Rule", "rule", NULL },
    { "  Secret", "secret", NULL },
    { "  Injected", "inject", NULL },
    { "  Tunnelled", "tunnel", format_if_true },
    { 0 },
};

static const struct field refused_fields[] = {
    { "  Code", "code", NULL },     { "  Scope", "scope", NULL }, { "  Rule", "rule", NULL },
    { "  Secret", "secret", NULL }, { "  Next", "hint", NULL },   { 0 },
};

/* The value of --body, which is the text itself or @FILE. */
static bool add_body(const char *given, json_t *request, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(POLICY_BODY_MAX_LEN);

    if (!given || given[0] != '@')
        return !given || member_set(request, "body", json_string(given), err);
    if (!textfile_read(given + 1, &text, err))
        return false;
    if (!utf8_is_valid(buf_slice(&text)) || slice_has(buf_slice(&text), 0))
        return fail(err, &ERR_INVALID, "%s is not text in UTF-8 or UTF-16", given + 1);
    return member_set(request, "body", json_string(buf_string(&text)), err);
}

static bool handle_explain(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *verdict = NULL;

    if (!call_flag(call, "scope") == !call_flag(call, "token"))
        return fail(err, &ERR_USAGE, "'explain' needs either --scope or --token");
    if (!check_token_id(call_text(call, "token"), err) || !call_members(call, &request, err) ||
        !member_set(request, "method", json_string(call->arguments[0]), err) ||
        !member_set(request, "url", json_string(call->arguments[1]), err) ||
        !add_body(call_text(call, "body"), request, err) || !daemon_connect(&api, err) ||
        !api_call(&api, "POST", "/v1/explain", request, &verdict, err))
        return false;

    bool held = strcmp(text_of(verdict, "decision"), "approve") == 0;
    bool allowed = held || strcmp(text_of(verdict, "decision"), "allow") == 0;
    call->exit_status = allowed ? EXIT_SUCCESS : EXIT_FAILURE;
    if (printed_as_json(call, verdict))
        return true;
    if (strcmp(text_of(verdict, "rule"), RULE_ANSWERED_LOCALLY) == 0)
        print_line("Answered by Locum with the placeholder, if it asks for a token. Not sent.");
    else if (allowed)
        print_line("%s", held ? "Held until a person approves it." : "Allowed.");
    else
        print_line("Refused: %s", text_of(verdict, "detail"));
    print_fields(allowed ? allowed_fields : refused_fields, verdict);
    return true;
}

/* clang-format off */
const struct command explain_commands[] = {
    {
        .name = "explain",
        .summary = "Say whether a request would be allowed, and why",
        .arguments = { "METHOD", "URL" },
        .flags = FLAGS(
            LIST("scope", "SCOPE", "scopes", "Judge it for a token with these scopes"),
            TEXT("token", "ID", "token_id", "Judge it for this token"),
            LIST("allow", "RULE", "allow", "As if the token were narrowed to these rules"),
            LIST("header", "HEADER", "headers", "One that conditions read, such as 'X-Amz-Target: ...'"),
            TEXT("body", "BODY", NULL, "Its body, or @FILE, for rules with conditions"),
            TEXT("content-type", "TYPE", "content_type", "The body's type (default: JSON)")),
        .details =
            "Sends nothing to the URL. Exits with 0 if allowed, at once or after approval, and\n"
            "with 1 if refused.\n",
        .example = "locum explain --scope github:read POST https://api.github.com/user/repos",
        .handle = handle_explain,
    },
    { 0 },
};
/* clang-format on */
