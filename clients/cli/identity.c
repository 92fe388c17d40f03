/* locum identity */
#include "clients/cli/commands.h"
#include "clients/cli/edit.h"
#include "clients/cli/request.h"
#include "clients/cli/trust.h"
#include "clients/daemon.h"
#include "clients/output.h"

#define IDENTITIES "/v1/identities"

static const struct field columns[] = {
    { "NAME", "name", NULL },         { "ROLE", "role", NULL },
    { "DISABLED", "disabled", NULL }, { "EXPIRES", "expires_at", format_time },
    { "SCOPES", "scopes", NULL },     { 0 },
};

static const struct field details[] = {
    { "Name", "name", NULL },
    { "Id", "id", NULL },
    { "Version", "version", NULL },
    { "Role", "role", NULL },
    { "Disabled", "disabled", NULL },
    { "Created", "created_at", format_time },
    { "Updated", "updated_at", format_time },
    { "Expires", "expires_at", format_time },
    { "OIDC", "oidc", format_trust },
    { "Max uses", "max_uses", NULL },
    { "Uses left", "uses_left", NULL },
    { "Rate", "rate", NULL },
    { "Scopes", "scopes", NULL },
    { 0 },
};

/* The key is alone on standard output, so that it can go straight to a file. */
static bool print_key(const struct call *call, const json_t *identity, const char *done,
                      struct err *err)
{
    const char *name = call->arguments[0];

    if (!printed_as_json(call, identity))
        print_line("%s", text_of(identity, "key"));
    if (!output_flush(err)) {
        err->kind = &ERR_INTERNAL; /* worth a message even if the reader left */
        return fail_hint(err, "The key is lost: make another with 'locum identity rotate %s'.",
                         name);
    }
    if (!call->json) {
        print_note("%s identity %s. The key is shown only this once.", done, name);
        print_note("To use it, save it in a file, and set LOCUM_KEY_FILE and LOCUM_URL.");
    }
    return true;
}

static bool handle_identity_add(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *identity = NULL;

    if (!call_members(call, &request, err) ||
        !member_set(request, "name", json_string(call->arguments[0]), err) ||
        !trust_add_flags(call, NULL, request, err) || !daemon_connect(&api, err) ||
        !api_call(&api, "POST", IDENTITIES, request, &identity, err))
        return false;
    if (!json_object_get(identity, "oidc"))
        return print_key(call, identity, "Added", err);
    if (!printed_as_json(call, identity))
        print_line("Added identity %s. It has no key: its jobs use --oidc-token-file.",
                   call->arguments[0]);
    return true;
}

static bool handle_identity_rotate(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *identity = NULL;

    return request_item(call, "POST", IDENTITIES, "rotate", &identity, err) &&
           print_key(call, identity, "Replaced the key of", err);
}

static bool handle_identity_list(struct call *call, struct err *err)
{
    return request_list(call, IDENTITIES, columns,
                        "No identities. You need none on this machine; for another caller, run\n"
                        "'locum identity add NAME --role agent --scope SCOPE'.",
                        err);
}

static bool handle_identity_show(struct call *call, struct err *err)
{
    return request_show(call, IDENTITIES, details, err);
}

static bool handle_identity_edit(struct call *call, struct err *err)
{
    static const struct editable_list lists[] = { { "scope", "scopes", NULL }, { 0 } };

    return request_edit(call, IDENTITIES, "identity", lists, err);
}

static bool set_disabled(const struct call *call, bool disabled, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *patch = NULL;
    OWNED(json_release) json_t *identity = NULL;
    const char *name = call->arguments[0];

    if (!call_members(call, &patch, err) ||
        !member_set(patch, "disabled", json_boolean(disabled), err) || !daemon_connect(&api, err) ||
        !api_call_item(&api, "PATCH", IDENTITIES, name, NULL, patch, &identity, err))
        return false;
    if (printed_as_json(call, identity))
        return true;
    if (disabled)
        print_line("Disabled identity %s, and revoked its tokens.", name);
    else
        print_line("Enabled identity %s.", name);
    return true;
}

static bool handle_identity_disable(struct call *call, struct err *err)
{
    return set_disabled(call, true, err);
}

static bool handle_identity_enable(struct call *call, struct err *err)
{
    return set_disabled(call, false, err);
}

static bool handle_identity_remove(struct call *call, struct err *err)
{
    return request_remove(call, IDENTITIES, "identity", err);
}

/* clang-format off */
#define IDENTITY_LIMIT_FLAGS \
    NUMBER("max-uses", "max_uses", "The most requests of all an agent's tokens together"), \
    RATE("How fast they may come, as in 1000/day")

#define TRUST_FLAGS \
    TEXT("oidc-issuer", "URL", NULL, "Have no key, and trust this issuer's OIDC tokens"), \
    TEXT("oidc-audience", "TEXT", NULL, "The audience that they must name"), \
    LIST("oidc-claim", "NAME=VALUE", NULL, "A claim that they must have; '*' may end it"), \
    LIST("oidc-job-claim", "NAME", NULL, "A claim that tells one job from another"), \
    TEXT("oidc-jwks", "PATH", NULL, "The issuer's public keys, in place of discovery")

const struct command identity_commands[] = {
    {
        .name = "identity add",
        .summary = "Add another caller of the admin API, with a key or by OIDC",
        .arguments = { "NAME" },
        .flags = FLAGS(
            REQUIRED("role", "admin|auditor|approver|agent", "role", "What it may do"),
            LIST("scope", "SCOPE", "scopes", "A scope on which an agent may ask for tokens"),
            IDENTITY_LIMIT_FLAGS,
            DURATION("expires-in", "expires_in_seconds", "When the key expires (default: never)"),
            TRUST_FLAGS,
            REASON),
        .details = "The key is printed once, alone on standard output.\n",
        .example = "(umask 077; locum identity add ci --role agent --scope github:read >ci.key)",
        .handle = handle_identity_add,
    }, {
        .name = "identity list",
        .summary = "List the identities",
        .example = "locum identity list",
        .handle = handle_identity_list,
    }, {
        .name = "identity show",
        .summary = "Show an identity",
        .arguments = { "NAME" },
        .example = "locum identity show ci",
        .handle = handle_identity_show,
    }, {
        .name = "identity edit",
        .summary = "Change the scopes, limits or trust of an agent identity",
        .arguments = { "NAME" },
        .flags = FLAGS(
            LIST("add-scope", "SCOPE", NULL, "Add a scope"),
            LIST("remove-scope", "SCOPE", NULL, "Remove one"),
            LIST("scope", "SCOPE", NULL, "Replace them all"),
            IDENTITY_LIMIT_FLAGS,
            TRUST_FLAGS,
            LIST("clear", "max-uses|rate|oidc-job-claim|oidc-jwks", NULL, "Remove that setting"),
            NUMBER("if-version", "version", "Fail unless the identity is at this version"),
            REASON),
        .details = "--oidc-claim replaces all of the claims. A new trust revokes its tokens.\n",
        .example = "locum identity edit ci --add-scope anthropic",
        .handle = handle_identity_edit,
    }, {
        .name = "identity disable",
        .summary = "Refuse an identity's key, and revoke its tokens",
        .arguments = { "NAME" },
        .flags = FLAGS(REASON),
        .example = "locum identity disable ci --reason 'runner was compromised'",
        .handle = handle_identity_disable,
    }, {
        .name = "identity enable",
        .summary = "Accept a disabled identity's key again",
        .arguments = { "NAME" },
        .flags = FLAGS(REASON),
        .example = "locum identity enable ci",
        .handle = handle_identity_enable,
    }, {
        .name = "identity rotate",
        .summary = "Replace an identity's key, and revoke its tokens",
        .arguments = { "NAME" },
        .flags = FLAGS(
            DURATION("expires-in", "expires_in_seconds", "When the new key expires"),
            REASON),
        .example = "(umask 077; locum identity rotate ci >ci.key)",
        .handle = handle_identity_rotate,
    }, {
        .name = "identity remove",
        .summary = "Remove an identity",
        .arguments = { "NAME" },
        .flags = FLAGS(REASON),
        .example = "locum identity remove ci",
        .handle = handle_identity_remove,
    },
    { 0 },
};
/* clang-format on */
