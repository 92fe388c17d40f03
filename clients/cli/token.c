/* locum token */
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/cli/token_format.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "clients/run/renewal.h"
#include "clients/run/run.h"
#include "clients/run/stubs.h"
#include "common/environment.h"
#include "common/id.h"
#include "common/policy/secret.h"

#define TOKENS "/v1/tokens"

static void format_budget(const json_t *budget, struct buf *out)
{
    long long uses = number_of(budget, "uses");
    long long left = number_of(budget, "uses_left");
    const char *rate = text_of(budget, "rate"), *scope = text_of(budget, "scope");

    if (uses)
        buf_printf(out, "%lld of %lld left%s", left, uses, rate[0] ? ", " : "");
    if (text_of(budget, "identity")[0])
        buf_printf(out, "%s (identity %s)", rate, text_of(budget, "identity"));
    else if (scope[0])
        buf_printf(out, "%s (scope %s of %s)", rate, scope, text_of(budget, "token_id"));
    else
        buf_printf(out, "%s (%s)", rate, text_of(budget, "token_id"));
}

static const struct field columns[] = {
    { "ID", "id", NULL },           { "STATE", "state", NULL },
    { "SUBJECT", "subject", NULL }, { "EXPIRES", "expires_at", format_time },
    { "SCOPES", "scopes", NULL },   { 0 },
};

static void format_granted(const json_t *item, struct buf *out)
{
    const char *secret = text_of(item, "secret");

    format_plain(json_object_get(item, "rule"), out);
    buf_printf(out, " (with %s)", secret[0] ? secret : "no secret");
}

static const struct field summary[] = {
    { "  Token", "token", NULL },
    { "  Parent", "parent_id", NULL },
    { "  Scopes", "scopes", NULL },
    { "  Only", "allow", NULL },
    { "  Limits", "budgets", format_budget },
    { "  Expires", "expires_at", format_time },
    { 0 },
};

static const struct field details[] = {
    { "Id", "id", NULL },
    { "State", "state", NULL },
    { "Subject", "subject", NULL },
    { "Parent", "parent_id", NULL },
    { "Issued by", "actor", NULL },
    { "Job", "job_id", NULL },
    { "Reason", "reason", NULL },
    { "Issued", "created_at", format_time },
    { "TTL", "ttl_seconds", format_seconds },
    { "Expires", "expires_at", format_time },
    { "Renewable until", "max_expires_at", format_time },
    { "Revoked", "revoked_at", format_time },
    { "Scopes", "scopes", NULL },
    { "Only", "allow", NULL },
    { "Granted", "granted", format_granted },
    { "Uses left", "uses_left", NULL },
    { "Limits", "budgets", format_budget },
    { 0 },
};

struct delivery {
    const struct call *call;
    const struct api *api;
};

static void print_placeholders(const json_t *token)
{
    json_t *by_secret = json_object_get(token, "placeholders"), *parts, *placeholder;
    const char *secret, *part;

    if (json_object_size(by_secret) > 0)
        print_lines("", "\nPlaceholders, to use in place of the secrets:");
    json_object_foreach (by_secret, secret, parts) {
        json_object_foreach (parts, part, placeholder) {
            bool named = strcmp(part, SECRET_DEFAULT_PART) != 0;

            print_line("  %s%s%s: %.*s", secret, named ? "." : "", named ? part : "",
                       SLICE_ARG(json_slice(placeholder)));
        }
    }
}

static bool print_instructions(const json_t *token, const struct api *api,
                               const struct environment *stubs, struct err *err)
{
    OWNED(buf_free) struct buf proxy = BUF(4 * KIB);
    const char *name;
    json_t *placeholder;

    if (!token_proxy_url(token, &proxy, err))
        return false;
    print_lines("", "\nTo send a client's requests through the proxy:");
    print_export("  ", S("HTTPS_PROXY"), buf_slice(&proxy));
    print_export("  ", S("https_proxy"), buf_slice(&proxy));
    if (!token_ca_is_readable(api))
        print_line("  locum ca export >locum-ca.pem");
    print_export("  ", S("SSL_CERT_FILE"),
                 slice_of(token_ca_is_readable(api) ? api->paths.ca_file : "locum-ca.pem"));
    json_object_foreach (json_object_get(token, "env"), name, placeholder)
        print_export("  ", slice_of(name), json_slice(placeholder));
    for (size_t i = 0; i < stubs->count; i++) {
        struct slice value = slice_of(stubs->items[i]), variable = slice_take_until(&value, '=');

        print_export("  ", variable, value);
    }
    print_blank_line();
    print_line("Or, with no proxy and no CA, use %s/HOST as its base URL.",
               text_of(token, "proxy_url"));
    return true;
}

static bool deliver(const json_t *token, void *context, struct err *err)
{
    OWNED(environment_free) struct environment stubs = { 0 };
    const struct delivery *delivery = context;

    if (call_flag(delivery->call, "format"))
        return token_format_print(delivery->call, delivery->api, token, err);
    if (!stubs_set_defaults(token, &stubs, err) ||
        !token_write_stubs(delivery->call, token, &stubs, err))
        return false;
    if (!printed_as_json(delivery->call, token)) {
        print_line("Issued token %s. Its strings are shown only this once.", text_of(token, "id"));
        print_fields(summary, token);
        print_placeholders(token);
        if (!print_instructions(token, delivery->api, &stubs, err))
            return false;
        if (call_flag(delivery->call, "keep-alive"))
            print_lines("", "\nKeeping it alive. Press Ctrl-C to revoke it.");
    }
    return output_flush(err);
}

static bool handle_token_issue(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *token = NULL;
    struct delivery delivery = { call, &api };

    if (!call_flag(call, "scope") && !call_flag(call, "parent"))
        return fail(err, &ERR_USAGE, "'token issue' needs --scope SCOPE or --parent ID");
    if (!check_token_id(call_text(call, "parent"), err) || !token_format_check(call, err) ||
        !call_members(call, &request, err) || !daemon_connect(&api, err))
        return false;
    if (call_flag(call, "keep-alive"))
        return run_until_signal(&api, request, deliver, &delivery, err);
    if (!api_call(&api, "POST", TOKENS, request, &token, err))
        return false;
    if (deliver(token, &delivery, err))
        return true;
    token_revoke_or_warn(&api, token, "it could not be delivered");
    return false;
}

static bool handle_token_list(struct call *call, struct err *err)
{
    return check_token_id(call_text(call, "parent"), err) &&
           request_list(call, TOKENS, columns,
                        "No tokens match. 'locum token issue --scope SCOPE' makes one.", err);
}

static bool handle_token_show(struct call *call, struct err *err)
{
    return check_token_id(call->arguments[0], err) && request_show(call, TOKENS, details, err);
}

static bool handle_token_renew(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    OWNED(buf_free) struct buf expiry = BUF(KIB);

    if (!check_token_id(call->arguments[0], err) ||
        !request_item(call, "POST", TOKENS, "renew", &token, err))
        return false;
    format_time(json_object_get(token, "expires_at"), &expiry);
    if (!printed_as_json(call, token))
        print_line("Renewed token %s until %.*s.", call->arguments[0],
                   SLICE_ARG(buf_slice(&expiry)));
    return true;
}

static bool revoke_matching(const struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *answer = NULL;

    if (!call_members(call, &request, err) ||
        (call_flag(call, "all") && !member_set(request, "all", json_true(), err)) ||
        !daemon_connect(&api, err) || !api_call(&api, "POST", "/v1/revoke", request, &answer, err))
        return false;
    if (printed_as_json(call, answer))
        return true;

    long long count = number_of(answer, "revoked");
    if (count == 0)
        print_line("Revoked nothing: no token that could still be used matches.");
    else
        print_line("Revoked %lld token%s.", count, count == 1 ? "" : "s");
    return true;
}

static bool handle_token_revoke(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    const char *id = call->arguments[0];
    bool filtered = call_flag(call, "subject") || call_flag(call, "scope");

    if ((id != NULL) + filtered + (call_flag(call, "all") != NULL) != 1)
        return fail(err, &ERR_USAGE,
                    "'token revoke' needs one of: an ID, --subject or --scope, and --all");
    if (!id)
        return revoke_matching(call, err);
    if (!check_token_id(id, err) || !request_item(call, "POST", TOKENS, "revoke", &token, err))
        return false;
    if (!printed_as_json(call, token))
        print_line("Revoked token %s.", id);
    return true;
}

/* clang-format off */
const struct command token_commands[] = {
    {
        .name = "token issue",
        .summary = "Issue a short-lived token and its placeholders",
        .flags = FLAGS(
            TOKEN_FLAGS,
            TEXT("format", "env|docker", NULL, "Print variables, for a shell or for --env-file"),
            TEXT("ca-file", "PATH", NULL, "With --format: where the sandbox has Locum's root"),
            TEXT("stubs", "FOLDER", NULL, "Write its stub files there"),
            TEXT("stubs-at", "PATH", NULL, "With --stubs: where the sandbox has that folder"),
            SWITCH("keep-alive", "Stay, renew it until signalled, then revoke it")),
        .details =
            "It needs --scope or --parent. A child has its parent's scopes and lasts as long as\n"
            "its parent does, unless you give --scope or --ttl.\n",
        .example =
            "locum token issue --scope github:read --ttl 5m --subject nightly-triage\n"
            "locum token issue --scope anthropic --format docker --keep-alive >agent.env &",
        .handle = handle_token_issue,
    }, {
        .name = "token list",
        .summary = "List tokens, newest first",
        .flags = FLAGS(
            TEXT("state", "active|expired|revoked|all", "state", "Only those in this state"),
            TEXT("subject", "NAME", "subject", "Only those for this subject"),
            TEXT("scope", "SCOPE", "scope", "Only those that hold this scope"),
            TEXT("parent", "ID", "parent_id", "Only this token's children"),
            NUMBER("limit", NULL, "Stop after this many"),
            OIDC_TOKEN_FILE),
        .example = "locum token list --state active --scope github:read",
        .handle = handle_token_list,
    }, {
        .name = "token show",
        .summary = "Show all of a token but its strings",
        .arguments = { "ID" },
        .flags = FLAGS(OIDC_TOKEN_FILE),
        .example = "locum token show tok_8f3kq2m9x7c4v1b6n5zd",
        .handle = handle_token_show,
    }, {
        .name = "token renew",
        .summary = "Extend a token, its strings unchanged",
        .arguments = { "ID" },
        .flags = FLAGS(
            DURATION("ttl", "ttl_seconds", "How long from now (default: as issued)"),
            OIDC_TOKEN_FILE,
            REASON),
        .example = "locum token renew tok_8f3kq2m9x7c4v1b6n5zd --ttl 30m",
        .handle = handle_token_renew,
    }, {
        .name = "token revoke",
        .summary = "End tokens and their children, and cut their open requests",
        .arguments = { "[ID]" },
        .flags = FLAGS(
            TEXT("subject", "NAME", "subject", "Every token for this subject"),
            TEXT("scope", "SCOPE", "scope", "Every token that holds this scope"),
            SWITCH("all", "Every token"),
            OIDC_TOKEN_FILE,
            REASON),
        .details = "Give an ID, or --all, or --subject, --scope or both.\n",
        .example =
            "locum token revoke tok_8f3kq2m9x7c4v1b6n5zd --reason 'task finished'\n"
            "locum token revoke --subject nightly-triage",
        .handle = handle_token_revoke,
    },
    { 0 },
};
/* clang-format on */
