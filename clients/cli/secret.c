/* locum secret */
#include "clients/cli/secret.h"

#include "clients/cli/commands.h"
#include "clients/cli/definition.h"
#include "clients/cli/input.h"
#include "clients/cli/mint.h"
#include "clients/cli/names.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/id.h"
#include "common/policy/secret.h"

#define SECRETS "/v1/secrets"

void format_host(const json_t *host, struct buf *out)
{
    buf_add_string(out, text_of(host, "host"));
}

void format_host_and_slots(const json_t *host, struct buf *out)
{
    const json_t *slots = json_object_get(host, "slots");

    format_host(host, out);
    for (size_t i = 0; i < json_array_size(slots); i++) {
        const json_t *slot = json_array_get(slots, i);
        const char *type = text_of(slot, "type"), *name = text_of(slot, "name");
        const char *separator = strcmp(type, "header") == 0 ? ": " : "=";

        buf_printf(out, "%s %s '%s%s%s'", i ? "," : ":", type, name, name[0] ? separator : "",
                   text_of(slot, "template"));
    }
}

static void format_variables(const json_t *part, struct buf *out)
{
    const json_t *names = json_object_get(part, "env");

    for (size_t i = 0; i < json_array_size(names); i++)
        buf_printf(out, "%s%.*s", i ? ", " : "", SLICE_ARG(json_slice(json_array_get(names, i))));
}

void format_part(const json_t *part, struct buf *out)
{
    if (strcmp(text_of(part, "name"), SECRET_DEFAULT_PART) != 0)
        buf_printf(out, "%s: ", text_of(part, "name"));
    buf_add_string(out, text_of(part, "placeholder"));
    if (json_array_size(json_object_get(part, "env")) > 0)
        buf_add_string(out, " in ");
    format_variables(part, out);
}

static void format_state(const json_t *state, struct buf *out)
{
    buf_add_string(out, text_of(state, "state"));
}

static void format_source(const json_t *secret, struct buf *out)
{
    if (!json_object_get(secret, "source"))
        return;
    buf_printf(out, "%s %s, kept for ", text_of(secret, "source"), text_of(secret, "source_path"));
    format_seconds(json_object_get(secret, "source_ttl_seconds"), out);
}

static const struct field columns[] = {
    { "NAME", "name", NULL },          { "KIND", "kind", NULL },
    { "PRESET", "preset", NULL },      { "STATE", "mint_state", format_state },
    { "VERSION", "version", NULL },    { "UPDATED", "updated_at", format_time },
    { "HOSTS", "hosts", format_host }, { 0 },
};

static const struct field summary[] = {
    { "  Hosts", "hosts", format_host },
    { "  Settings", "mint_lines", NULL },
    { "  Placeholder", "parts", format_part },
    { "  Scopes", "scopes", NULL },
    { 0 },
};

static const struct field details[] = {
    { "Name", "name", NULL },
    { "Id", "id", NULL },
    { "Version", "version", NULL },
    { "Kind", "kind", NULL },
    { "Source", NULL, format_source },
    { "Settings", "mint_lines", NULL },
    { "State", "mint_state", format_mint_state },
    { "Preset", "preset", NULL },
    { "Created", "created_at", format_time },
    { "Updated", "updated_at", format_time },
    { "Placeholder", "parts", format_part },
    { "Hosts", "hosts", format_host_and_slots },
    { "Cookies", "cookies", NULL },
    { "Masked fields", "mask_fields", NULL },
    { "Scopes", "scopes", NULL },
    { "Deny", "deny", NULL },
    { 0 },
};

/* The broker would refuse these too, but only once the value had been typed. */
static bool check_preset(const struct call *call, const json_t *preset, struct err *err)
{
    const char *name = text_of(preset, "name"), *needs_host = text_of(preset, "needs_host");

    if (json_object_get(preset, "egress") &&
        (call_flag(call, "preset") || !call_flag(call, "host"))) {
        err_set(err, &ERR_USAGE, "the preset '%s' is for a scope, and has no secret", name);
        return fail_hint(err, "Run 'locum scope add %s --preset %s', or see 'locum preset list'.",
                         name, name);
    }
    if (needs_host[0] && !call_flag(call, "host")) {
        err_set(err, &ERR_USAGE, "the preset '%s' needs --host", name);
        return fail_hint(err, "%s", needs_host);
    }
    return true;
}

static bool find_preset_of_kind(const struct call *call, const struct api *api, json_t *request,
                                json_t **out, struct err *err)
{
    const char *kind = call_text(call, "kind");
    OWNED(json_release) json_t *preset = NULL;

    if (!api_call_item(api, "GET", "/v1/presets", kind, NULL, NULL, &preset, err))
        return err->kind == &ERR_NOT_FOUND;
    if (!kind_takes_preset(request, preset))
        return true;
    *out = json_incref(preset);
    return member_set(request, "preset", json_string(kind), err);
}

/* *out is NULL if the secret has no preset. No error quotes NAME, which may be the value. */
static bool find_preset(const struct call *call, const struct api *api, json_t *request,
                        json_t **out, struct err *err)
{
    const char *named = call_text(call, "preset");

    if (api_call_item(api, "GET", "/v1/presets", named ? named : call->arguments[0], NULL, NULL,
                      out, err))
        return check_preset(call, *out, err);
    if (named || err->kind != &ERR_NOT_FOUND ||
        (call_flag(call, "kind") && !find_preset_of_kind(call, api, request, out, err)))
        return false;
    if (*out || call_flag(call, "host"))
        return true;
    err_set(err, &ERR_USAGE, "there is no preset of that name, so the secret needs its hosts");
    err_set_hint(err, "Add --host HOST, or --preset with one of those in 'locum preset list'.");
    names_suggest_preset(call->arguments[0], err);
    return false;
}

/* The parts that the slots name, else the preset's, else the kind's. */
static bool add_parts(const struct call *call, const json_t *preset, enum secret_kind kind,
                      json_t *request, struct err *err)
{
    const json_t *preset_parts = json_object_get(preset, "parts");
    json_t *parts;

    if (!definition_find_parts(call, &parts, err))
        return false;
    if (!parts && !preset_parts && kind_of(kind)->parts &&
        !json_parse(slice_of(kind_of(kind)->parts), &parts, err))
        return false;
    if (!parts)
        parts = preset_parts ? json_deep_copy(preset_parts)
                             : json_pack("[{s:s}]", "name", SECRET_DEFAULT_PART);
    return member_set(request, "parts", parts, err) && definition_fill_parts(call, parts, err);
}

static bool check_is_stored(const json_t *secret, struct err *err)
{
    if (!json_object_get(secret, "source"))
        return true;
    err_set(err, &ERR_CONFLICT, "secret %s comes from a source in config.json",
            text_of(secret, "name"));
    return fail_hint(err, "Change its value where it is kept, and anything else in that file.");
}

/* So that nobody types a value only to be told that the name is taken. */
static bool check_name_is_free(const struct api *api, const char *name, struct err *err)
{
    OWNED(json_release) json_t *existing = NULL;

    if (!api_call_item(api, "GET", SECRETS, name, NULL, NULL, &existing, err))
        return err->kind == &ERR_NOT_FOUND;
    if (!check_is_stored(existing, err))
        return false;
    err_set(err, &ERR_CONFLICT, "secret %s already exists", name);
    return fail_hint(err, "To give it a new value, run 'locum secret rotate %s'.", name);
}

static bool add_value(const struct input *input, const struct planned *planned, const json_t *parts,
                      json_t *request, struct err *err)
{
    json_t *value;

    if (!(planned->kind == KIND_STATIC
              ? input_read_value(input, parts, &value, err)
              : input_read_master(input, planned->kind, planned->settings, &value, err)))
        return false;
    return !value || member_set(request, "value", value, err);
}

static bool awaits_login(const json_t *secret)
{
    return strcmp(text_of(json_object_get(secret, "mint_state"), "state"), "login_required") == 0;
}

static bool handle_secret_add(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(input_free) struct input input = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *preset = NULL;
    OWNED(json_release) json_t *secret = NULL;
    OWNED(planned_free) struct planned planned = { 0 };
    const char *name = call->arguments[0];

    if (!name_check("secret", slice_of(name), false, err) || !call_members(call, &request, err) ||
        !definition_add_hosts(call, request, err) ||
        !member_set(request, "name", json_string(name), err) ||
        !input_open(call_text(call, "from-env"), &input, err))
        return false;
    if (!daemon_connect(&api, err) || !find_preset(call, &api, request, &preset, err) ||
        !mint_add_settings(call, preset, request, &planned, err) ||
        !add_parts(call, preset, planned.kind, request, err) ||
        !check_name_is_free(&api, name, err) ||
        !add_value(&input, &planned, json_object_get(request, "parts"), request, err) ||
        !api_call(&api, "POST", SECRETS, request, &secret, err))
        return false;

    warn_if_short(json_object_get(request, "value"));
    if (!printed_as_json(call, secret)) {
        print_line("Added secret %s.", name);
        mint_spell_out(secret);
        print_fields(summary, secret);
        print_blank_line();
        if (awaits_login(secret))
            print_line("Next: locum secret login %s", name);
        else
            print_line("Next: locum run --scope %s -- COMMAND", name);
    }
    return true;
}

/* The API changes the variables of a secret of one part only. */
static bool add_variables(const struct call *call, const json_t *secret, json_t *request,
                          struct err *err)
{
    OWNED(json_release) json_t *parts = NULL;

    if (!call_flag(call, "env"))
        return true;
    if (json_array_size(json_object_get(secret, "parts")) != 1) {
        err_set(err, &ERR_USAGE, "--env cannot change the variables of a secret of several parts");
        return fail_hint(err, "Remove the secret and add it again.");
    }
    parts = json_deep_copy(json_object_get(secret, "parts"));
    if (!parts)
        return fail_memory(err);
    return definition_fill_parts(call, parts, err) &&
           member_set(request, "env", json_incref(json_object_get(json_array_get(parts, 0), "env")),
                      err);
}

static bool handle_secret_rotate(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(input_free) struct input input = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *before = NULL;
    OWNED(json_release) json_t *after = NULL;
    OWNED(planned_free) struct planned planned = { 0 };
    const char *name = call->arguments[0];

    if (!call_members(call, &request, err) || !definition_add_hosts(call, request, err) ||
        !input_open(call_text(call, "from-env"), &input, err))
        return false;
    if (!daemon_connect(&api, err) ||
        !api_call_item(&api, "GET", SECRETS, name, NULL, NULL, &before, err) ||
        !check_is_stored(before, err) || !add_variables(call, before, request, err) ||
        !mint_add_settings(call, before, request, &planned, err) ||
        !add_value(&input, &planned, json_object_get(before, "parts"), request, err) ||
        !api_call_item(&api, "POST", SECRETS, name, "rotate", request, &after, err))
        return false;

    warn_if_short(json_object_get(request, "value"));
    if (!printed_as_json(call, after)) {
        print_line("Rotated secret %s. Running agents use it from their next request.", name);
        mint_spell_out(after);
        print_fields(summary, after);
        if (awaits_login(after))
            print_line("Its login is gone with the old value. Next: locum secret login %s", name);
    }
    return true;
}

static bool handle_secret_list(struct call *call, struct err *err)
{
    return request_list(call, SECRETS, columns,
                        "No secrets yet. Add one with 'locum secret add github', or\n"
                        "'locum secret add NAME --host HOST --env VAR'.",
                        err);
}

static bool handle_secret_show(struct call *call, struct err *err)
{
    return mint_show(call, SECRETS, details, err);
}

static bool handle_secret_remove(struct call *call, struct err *err)
{
    return request_remove(call, SECRETS, "secret", err);
}

/* clang-format off */
#define DEFINITION_FLAGS \
    TEXT("from-env", "VAR", NULL, "Read the value from this variable"), \
    LIST("host", "HOST", NULL, "Where it may go: [http://][*.]HOST[:PORT]"), \
    LIST("header", "TEMPLATE", NULL, "Slot: a header, as in 'X-Api-Key: {}'"), \
    LIST("basic", "TEMPLATE", NULL, "Slot: half of Basic, 'USER:{}' or '{}:PASSWORD'"), \
    LIST("query", "KEY", NULL, "Slot: a query parameter"), \
    LIST("path", "TEMPLATE", NULL, "Slot: a path segment, as in '/bot{}'"), \
    LIST("field", "KEY", NULL, "Slot: a top-level form or JSON field"), \
    LIST("env", "VAR", NULL, "A variable that gets the placeholder"), \
    LIST("deny", "RULE", "deny", "Add a denial that binds every scope"), \
    LIST("lift", "RULE", "lift", "Remove one of its denials"), \
    LIST("mask-field", "NAME", "mask_fields", "Mask this field of JSON responses too"), \
    TEXT("cookies", "drop|pass", "cookies", "What becomes of Set-Cookie (default: drop)"), \
    LIST("set", "KEY=VALUE", NULL, "A setting of its kind, as in region=eu-west-1")

#define VALUE_HINT \
    "A value is never an argument: type it at the prompt, pipe it in, or use --from-env VAR. " \
    "If that was one, clear it from your shell's history."

const struct command secret_commands[] = {
    {
        .name = "secret add",
        .summary = "Store a credential, and make its scopes",
        .arguments = { "NAME" },
        .flags = FLAGS(
            TEXT("preset", "PRESET", "preset", "Start from this preset, not the one called NAME"),
            DEFINITION_FLAGS,
            LIST("placeholder", "SHAPE", NULL, "The placeholder's look, as in 'sk-{alnum:40}'"),
            TEXT("kind", "static|oauth|google|github-app|aws", "kind",
                 "Its kind (default: the preset's, or static)"),
            REASON),
        .details =
            "The value comes from a hidden prompt, standard input or --from-env, never from an\n"
            "argument. A preset (see 'locum preset list') supplies all the rest.\n"
            "\n"
            "A slot is where the value goes; the default is 'Authorization: Bearer {}'. Slot\n"
            "flags apply to every --host, unless several hosts are each followed by their own.\n"
            "\n"
            "For a secret of several parts, write {PART} in the slots, start --env and\n"
            "--placeholder with PART=, and give the value as a JSON object.\n"
            "\n"
            "The value of an oauth secret is its client secret; of google and github-app, the\n"
            "key file; of aws, the two keys, as JSON or the console's CSV file.\n",
        .example =
            "locum secret add github\n"
            "locum secret add acme --host api.acme.test --env ACME_KEY --from-env ACME_KEY\n"
            "locum secret add forge --host api.forge.test --header 'X-Token: {}' \\\n"
            "    --host git.forge.test --basic 'oauth2:{}' <token.txt\n"
            "locum secret add crm --kind oauth --host api.crm.test --env CRM_TOKEN \\\n"
            "    --set token_url=https://login.crm.test/token --set client_id=agents\n"
            "locum secret add app --preset github-app --set app_id=12345 <app.pem",
        .stray_hint = VALUE_HINT,
        .handle = handle_secret_add,
    }, {
        .name = "secret list",
        .summary = "List the secrets",
        .example = "locum secret list",
        .handle = handle_secret_list,
    }, {
        .name = "secret show",
        .summary = "Show all of a secret but its value",
        .arguments = { "NAME" },
        .example = "locum secret show github",
        .handle = handle_secret_show,
    }, {
        .name = "secret rotate",
        .summary = "Give a secret a new value, or new hosts or slots",
        .arguments = { "NAME" },
        .flags = FLAGS(DEFINITION_FLAGS, REASON),
        .details =
            "Any change takes the value again, read as for 'secret add'. Hosts, slots and\n"
            "variables that are given replace the old ones. Placeholders stay the same.\n"
            "Settings change one by one, and '--set KEY=' unsets one.\n",
        .example = "locum secret rotate github --reason 'quarterly rotation'",
        .stray_hint = VALUE_HINT,
        .handle = handle_secret_rotate,
    }, {
        .name = "secret remove",
        .summary = "Remove a secret and its scopes",
        .arguments = { "NAME" },
        .flags = FLAGS(REASON),
        .example = "locum secret remove github",
        .handle = handle_secret_remove,
    },
    { 0 },
};
/* clang-format on */
