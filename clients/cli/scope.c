/* locum scope */
#include "clients/cli/commands.h"
#include "clients/cli/edit.h"
#include "clients/cli/mint.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/discover/discover.h"
#include "clients/output.h"
#include "common/id.h"
#include "common/policy/rule.h"

#define SCOPES "/v1/scopes"

static void format_first_allow(const json_t *scope, struct buf *out)
{
    const json_t *rules = json_object_get(scope, "allow");

    format_plain(json_array_get(rules, 0), out);
    if (json_array_size(rules) > 1)
        buf_printf(out, " (and %zu more)", json_array_size(rules) - 1);
}

static const struct field columns[] = {
    { "NAME", "name", NULL },
    { "SECRET", "secret", NULL },
    { "MAX TTL", "max_ttl_seconds", format_seconds },
    { "ALLOW", NULL, format_first_allow },
    { 0 },
};

static const struct field summary[] = {
    { "  Secret", "secret", NULL },
    { "  Allow", "allow", NULL },
    { "  Approve", "approve", NULL },
    { "  Deny", "deny", NULL },
    { "  Tunnel", "tunnel", NULL },
    { "  Max uses", "max_uses", NULL },
    { "  Rate", "rate", NULL },
    { "  Narrowed to", "mint_lines", NULL },
    { 0 },
};

static const struct field details[] = {
    { "Name", "name", NULL },
    { "Id", "id", NULL },
    { "Version", "version", NULL },
    { "Secret", "secret", NULL },
    { "Created", "created_at", format_time },
    { "Updated", "updated_at", format_time },
    { "Max TTL", "max_ttl_seconds", format_seconds },
    { "Max lifetime", "max_lifetime_seconds", format_seconds },
    { "Max uses", "max_uses", NULL },
    { "Rate", "rate", NULL },
    { "Foreign credentials", "foreign_credentials", NULL },
    { "Narrowed to", "mint_lines", NULL },
    { "Allow", "allow", NULL },
    { "Approve", "approve", NULL },
    { "Deny", "deny", NULL },
    { "Tunnel", "tunnel", NULL },
    { 0 },
};

static bool spell_rule(struct slice text, struct buf *out, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct rule rule;

    if (!rule_parse(text, &arena, &rule, err))
        return false;
    buf_add_string(out, rule.text);
    return true;
}

static bool spell_host(struct slice text, struct buf *out, struct err *err)
{
    struct host_pattern pattern;
    char spelling[ORIGIN_TEXT_SIZE];

    if (!host_pattern_parse(text, &pattern, err))
        return false;
    host_pattern_format(&pattern, spelling);
    buf_add_string(out, spelling);
    return true;
}

/* Puts the hosts that the preset's client uses in the request. */
static bool find_hosts(const struct api *api, const char *name, struct discovery *found,
                       json_t *request, struct err *err)
{
    OWNED(json_release) json_t *preset = NULL;

    if (!api_call_item(api, "GET", "/v1/presets", name, NULL, NULL, &preset, err))
        return false;

    const char *client = text_of(json_object_get(preset, "egress"), "discover");
    if (!client[0])
        return true; /* the broker says what is lacking */
    if (!discover(client, found, err))
        return false;
    for (size_t i = 0; i < json_array_size(found->places); i++) {
        const json_t *place = json_array_get(found->places, i);
        bool is_index = json_is_true(json_object_get(place, "is_index"));

        if (!member_append(request, is_index ? "indexes" : "file_hosts",
                           json_incref(json_object_get(place, "url")), err))
            return false;
    }
    return true;
}

static void print_found(const struct discovery *found)
{
    for (size_t i = 0; i < json_array_size(found->places); i++) {
        const json_t *place = json_array_get(found->places, i);

        print_note("found %s in %s", text_of(place, "host"), text_of(place, "from"));
    }
    for (size_t i = 0; i < json_array_size(found->doubts); i++)
        print_warning("%s", json_string_value(json_array_get(found->doubts, i)));
    if (json_array_size(found->doubts) > 0)
        print_note("if a download is refused, 'locum audit list --decision deny' names its host, "
                   "and 'locum scope edit' can allow it");
}

static bool add_params(const struct call *call, json_t *request, struct err *err)
{
    OWNED(json_release) json_t *params = json_object();

    for (size_t i = 0; i < call->flag_count; i++) {
        struct slice value = slice_of(call->flags[i].text);
        char key[NAME_MAX_LEN + 1];

        if (!flag_is(&call->flags[i], "param"))
            continue;
        if (!slice_has(value, '=') ||
            !slice_to_string(slice_take_until(&value, '='), key, sizeof(key)))
            return fail(err, &ERR_USAGE, "--param takes KEY=VALUE");
        if (json_object_get(params, key))
            return fail(err, &ERR_USAGE, "a --param is given twice");
        if (!member_set(params, key, json_stringn((const char *)value.ptr, value.len), err))
            return fail(err, &ERR_USAGE, "--param takes UTF-8 text");
    }
    return json_object_size(params) == 0 || member_set(request, "params", json_incref(params), err);
}

static bool handle_scope_add(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(discovery_free) struct discovery found = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *scope = NULL;
    const char *preset = call_text(call, "preset");

    if (!preset && call_flag(call, "host")) {
        err_set(err, &ERR_USAGE, "--host goes with --preset");
        return fail_hint(err, "Without a preset, name a host with --allow.");
    }
    if (!call_members(call, &request, err) || !add_params(call, request, err) ||
        !mint_add_narrowing(call, NULL, request, err) ||
        !member_set(request, "name", json_string(call->arguments[0]), err) ||
        !daemon_connect(&api, err) ||
        (preset && !call_flag(call, "host") && !find_hosts(&api, preset, &found, request, err)))
        return false;
    print_found(&found);
    if (!api_call(&api, "POST", SCOPES, request, &scope, err))
        return false;
    if (!printed_as_json(call, scope)) {
        print_line("Added scope %s.", call->arguments[0]);
        mint_spell_out(scope);
        print_fields(summary, scope);
        print_lines("", text_of(scope, "notice"));
    }
    return true;
}

static bool handle_scope_list(struct call *call, struct err *err)
{
    return request_list(call, SCOPES, columns,
                        "No scopes yet. Adding a secret makes one, and 'locum scope add' others.",
                        err);
}

static bool handle_scope_show(struct call *call, struct err *err)
{
    return mint_show(call, SCOPES, details, err);
}

static bool handle_scope_edit(struct call *call, struct err *err)
{
    static const struct editable_list lists[] = {
        { "allow", "allow", spell_rule },
        { "approve", "approve", spell_rule },
        { "deny", "deny", spell_rule },
        { "tunnel", "tunnel", spell_host },
        { 0 },
    };

    return request_edit(call, SCOPES, "scope", lists, err);
}

static bool handle_scope_remove(struct call *call, struct err *err)
{
    return request_remove(call, SCOPES, "scope", err);
}

/* clang-format off */
#define NARROWING_FLAGS \
    LIST("repository", "OWNER/NAME", NULL, "Mint a GitHub App's token for these alone"), \
    LIST("permission", "NAME=LEVEL", NULL, "And with these alone, as in contents=read"), \
    TEXT("policy", "FILE", NULL, "Assume an AWS role under this session policy"), \
    LIST("oauth-scope", "SCOPE", NULL, "Mint an OAuth or Google token with these alone")

#define SCOPE_LIMIT_FLAGS \
    DURATION("max-ttl", "max_ttl_seconds", "The most that a token may last unrenewed"), \
    DURATION("max-lifetime", "max_lifetime_seconds", "The most that it may last with renewals"), \
    TEXT("foreign-credentials", "refuse|pass", "foreign_credentials", \
         "What becomes of a request with another credential"), \
    NUMBER("max-uses", "max_uses", "The most requests that each token may make under it"), \
    RATE("How fast each token may make them, as in 60/min")

#define RULE_DETAILS \
    "A RULE is '[METHODS ][http://]HOST[:PORT][/PATH]'. In a path, * stays within a\n" \
    "segment and ** spans segments. Deny beats approve, which beats allow.\n"

const struct command scope_commands[] = {
    {
        .name = "scope add",
        .summary = "Name a set of requests that a token may make",
        .arguments = { "NAME" },
        .flags = FLAGS(
            TEXT("secret", "SECRET", "secret", "The secret to inject (default: none)"),
            TEXT("preset", "PRESET", "preset", "Rules for github, npm, pip, cargo, go or apt"),
            LIST("param", "KEY=VALUE", NULL, "The preset's parameters, as in repo=acme/widgets"),
            LIST("host", "HOST", "indexes", "The preset's hosts (default: ask that client)"),
            LIST("allow", "RULE", "allow", "Allow these (default: the secret's hosts)"),
            LIST("approve", "RULE", "approve", "Hold these until a person approves"),
            LIST("deny", "RULE", "deny", "Refuse these"),
            LIST("tunnel", "HOST", "tunnel", "Pass this host's TLS through unread"),
            NARROWING_FLAGS,
            SCOPE_LIMIT_FLAGS,
            REASON),
        .details = RULE_DETAILS,
        .example =
            "locum scope add npm --preset npm\n"
            "locum scope add widgets --preset github --param repo=acme/widgets\n"
            "locum scope add triage --secret github \\\n"
            "    --allow 'GET,POST api.github.com/repos/acme/*/issues/**'",
        .stray_hint = "Put quotes around a rule that has a space or a *.",
        .handle = handle_scope_add,
    }, {
        .name = "scope list",
        .summary = "List the scopes",
        .example = "locum scope list",
        .handle = handle_scope_list,
    }, {
        .name = "scope show",
        .summary = "Show a scope's rules and limits",
        .arguments = { "NAME" },
        .example = "locum scope show github:read",
        .handle = handle_scope_show,
    }, {
        .name = "scope edit",
        .summary = "Change a scope, for running agents too",
        .arguments = { "NAME" },
        .flags = FLAGS(
            LIST("add-allow", "RULE", NULL, "Add an allow rule"),
            LIST("remove-allow", "RULE", NULL, "Remove one"),
            LIST("allow", "RULE", NULL, "Replace them all"),
            LIST("add-approve", "RULE", NULL, "Add a rule that holds for approval"),
            LIST("remove-approve", "RULE", NULL, "Remove one"),
            LIST("approve", "RULE", NULL, "Replace them all"),
            LIST("add-deny", "RULE", NULL, "Add a denial"),
            LIST("remove-deny", "RULE", NULL, "Remove one"),
            LIST("deny", "RULE", NULL, "Replace them all"),
            LIST("add-tunnel", "HOST", NULL, "Add a tunnelled host"),
            LIST("remove-tunnel", "HOST", NULL, "Remove one"),
            LIST("tunnel", "HOST", NULL, "Replace them all"),
            LIST("clear", "allow|approve|deny|tunnel|max-uses|rate|repository|permission|policy|"
                 "oauth-scope", NULL, "Empty that list, or remove that limit"),
            NARROWING_FLAGS,
            SCOPE_LIMIT_FLAGS,
            NUMBER("if-version", "version", "Fail unless the scope is at this version"),
            REASON),
        .details = "What no flag names stays as it is.\n\n" RULE_DETAILS,
        .example = "locum scope edit triage --add-deny 'api.github.com/repos/acme/payroll/**'",
        .stray_hint = "Put quotes around a rule that has a space or a *.",
        .handle = handle_scope_edit,
    }, {
        .name = "scope remove",
        .summary = "Remove a scope",
        .arguments = { "NAME" },
        .flags = FLAGS(REASON),
        .example = "locum scope remove triage",
        .handle = handle_scope_remove,
    },
    { 0 },
};
/* clang-format on */
