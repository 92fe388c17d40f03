/* locum secret import. The broker is sent only the variables that a preset names. */
#include <unistd.h>

#include "clients/cli/commands.h"
#include "clients/cli/import_report.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/dotenv.h"
#include "clients/output.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/harden.h"
#include "common/id.h"
#include "common/policy/kind.h"
#include "common/policy/shape.h"

static bool read_environment(struct dotenv *out, struct err *err)
{
    size_t count = 0;

    while (environ[count])
        count++;
    out->variables = arena_alloc(&out->arena, count + 1, sizeof(*out->variables));
    if (!out->variables)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        struct slice value = slice_of(environ[i]), name = slice_take_until(&value, '=');
        struct dotenv_variable *variable = &out->variables[out->count++];

        variable->name = arena_string(&out->arena, name);
        variable->value = arena_string(&out->arena, value);
        if (!variable->name || !variable->value)
            return fail_memory(err);
    }
    return true;
}

static bool read_file(const char *path, struct dotenv *out, struct err *err)
{
    OWNED(buf_free) struct buf bytes = BUF(DOTENV_MAX_LEN);
    bool is_input = strcmp(path, "-") == 0;
    const char *what = is_input ? "standard input" : path;

    /* A name that no file has may be NAME=VALUE, so it is not repeated. */
    if (!is_input && !file_exists(path)) {
        err_set(err, &ERR_NOT_FOUND, "there is no %s",
                strcmp(path, ".env") == 0 ? ".env in this folder" : "such file");
        return fail_hint(err, "Name a .env file, or - for standard input, or give --from-env.");
    }
    if (!(is_input ? fd_read_all(STDIN_FILENO, what, &bytes, err) : file_read(path, &bytes, err)))
        return false;
    return dotenv_parse(buf_slice(&bytes), out, err) || fail_context(err, "%s", what);
}

/* Makes each variable that a usable preset names a key of *out, which the caller owns. */
static bool find_known_names(const struct api *api, json_t **out, struct err *err)
{
    OWNED(json_release) json_t *page = NULL;

    *out = json_object();
    /* The broker's limit on presets keeps them within one page. */
    if (!api_call(api, "GET", "/v1/presets?limit=1000", NULL, &page, err))
        return false;
    for (size_t i = 0; i < json_array_size(json_object_get(page, "items")); i++) {
        const json_t *preset = json_array_get(json_object_get(page, "items"), i);
        const json_t *parts = json_object_get(preset, "parts");

        if (json_object_get(preset, "problem"))
            print_warning("the preset %s is unusable, so its variables are unknown: %s",
                          text_of(preset, "name"), text_of(preset, "problem"));
        for (size_t part = 0; part < json_array_size(parts); part++) {
            const json_t *names = json_object_get(json_array_get(parts, part), "env");

            for (size_t k = 0; k < json_array_size(names); k++) {
                if (!member_set(*out, json_string_value(json_array_get(names, k)), json_true(),
                                err))
                    return false;
            }
        }
    }
    return true;
}

/* These say where AWS keys are used, so they go only with such keys. */
static bool add_companions(const struct dotenv *source, json_t *known, struct err *err)
{
    bool has_keys = false;

    for (size_t i = 0; i < source->count; i++)
        has_keys = has_keys || strcmp(source->variables[i].name, "AWS_ACCESS_KEY_ID") == 0;
    for (const char *const *name = kind_of(KIND_AWS)->variables; has_keys && *name; name++) {
        if (!member_set(known, *name, json_true(), err))
            return false;
    }
    return true;
}

/* A misspelt --skip would import the very thing that was to be left out. */
static bool check_skips(const struct call *call, const struct dotenv *source, struct err *err)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        bool found = !flag_is(&call->flags[i], "skip");

        for (size_t k = 0; !found && k < source->count; k++)
            found = strcmp(source->variables[k].name, call->flags[i].text) == 0;
        if (!found) {
            err_set(err, &ERR_USAGE, "a --skip names no variable that is there");
            return fail_hint(err, "Give the name alone, without a '$'.");
        }
    }
    return true;
}

static bool looks_like_credential(const char *name)
{
    static const char *const endings[] = { "KEY", "TOKEN", "SECRET", "PASSWORD" };

    for (size_t i = 0; i < COUNT(endings); i++) {
        if (slice_ends(slice_of(name), slice_of(endings[i])))
            return utf8_is_valid(slice_of(name));
    }
    return false;
}

/* A stray line of base64 reads as a name followed by nothing but padding. */
static json_t *printable_name(const struct dotenv_variable *variable)
{
    bool may_be_value = variable->value[strspn(variable->value, "=")] == '\0' ||
                        strlen(variable->name) > NAME_MAX_LEN;

    return variable->line && may_be_value ? json_sprintf("line %zu", variable->line)
                                          : json_string(variable->name);
}

static void pass_over(const struct dotenv_variable *variable, const char *cause, json_t **list)
{
    json_append(list, json_pack("{s[o] ss sn sn}", "variables", printable_name(variable), "cause",
                                cause, "preset", "hint"));
}

static void pass_over_unknown(const struct dotenv_variable *variable, json_t **list)
{
    struct slice value = slice_of(variable->value);

    /* Most of an environment is no credential, and would drown the report. */
    if (!variable->line && !looks_like_credential(variable->name))
        return;
    pass_over(variable,
              shape_match(TOKEN_SHAPE, value) || shape_match(DEFAULT_PLACEHOLDER_SHAPE, value)
                  ? "locums_own"
                  : "no_preset",
              list);
}

static bool add_variable(const struct dotenv_variable *variable, json_t *values, struct err *err)
{
    const json_t *earlier = json_object_get(values, variable->name);

    if (!utf8_is_valid(slice_of(variable->value))) {
        err_set(err, &ERR_INVALID, "the value of %s is not UTF-8", variable->name);
        return fail_hint(err, "Save it as UTF-8, or leave it out with --skip %s.", variable->name);
    }
    /* Programs that read .env files disagree on which of the two wins. */
    if (json_string_length(earlier) > 0 && !slice_is(json_slice(earlier), variable->value)) {
        err_set(err, &ERR_CONFLICT, "line %zu sets %s again, to another value", variable->line,
                variable->name);
        return fail_hint(err, "Put # before the line that is wrong.");
    }
    if (variable->value[0] == '$' || strstr(variable->value, "${"))
        print_warning("%s seems to refer to another variable, but is taken as it is written",
                      variable->name);
    return member_set(values, variable->name, json_string(variable->value), err);
}

/* Puts each variable in the request, or in *passed_over. */
static bool sort_variables(const struct call *call, const struct api *api,
                           const struct dotenv *source, json_t *request, json_t **passed_over,
                           struct err *err)
{
    OWNED(json_release) json_t *known = NULL;

    if (!find_known_names(api, &known, err) || !add_companions(source, known, err) ||
        !member_set(request, "variables", json_object(), err))
        return false;
    for (size_t i = 0; i < source->count; i++) {
        const struct dotenv_variable *variable = &source->variables[i];

        if (call_has(call, "skip", variable->name))
            pass_over(variable, "skipped", passed_over);
        else if (!json_object_get(known, variable->name))
            pass_over_unknown(variable, passed_over);
        else if (!add_variable(variable, json_object_get(request, "variables"), err))
            return false;
    }
    return *passed_over || fail_memory(err);
}

static bool import(const struct call *call, const char *path, json_t **report, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(dotenv_free) struct dotenv source = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *passed_over = json_array();

    if (!harden_process(err) ||
        !(path ? read_file(path, &source, err) : read_environment(&source, err)) ||
        !check_skips(call, &source, err) || !call_members(call, &request, err) ||
        !member_set(request, "dry_run", json_boolean(call_flag(call, "dry-run")), err) ||
        !daemon_connect(&api, err) ||
        !sort_variables(call, &api, &source, request, &passed_over, err) ||
        !api_call(&api, "POST", "/v1/import", request, report, err))
        return false;
    return json_array_extend(json_object_get(*report, "passed_over"), passed_over) == 0 ||
           fail_memory(err);
}

static bool handle_secret_import(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *report = NULL;
    const char *path = call->arguments[0];

    if (path && call_flag(call, "from-env"))
        return fail(err, &ERR_USAGE, "--from-env takes the whole environment, and no FILE or name");
    if (!path && !call_flag(call, "from-env"))
        path = ".env";
    if (!import(call, path, &report, err)) {
        /* With no answer, there is no telling. */
        return report || err->kind == &ERR_UNREACHABLE ? false
                                                       : fail_context(err, "nothing was imported");
    }
    if (!printed_as_json(call, report))
        import_report_print(report, path);
    return true;
}

/* clang-format off */
const struct command import_commands[] = {
    {
        .name = "secret import",
        .summary = "Store the credentials in a .env file or the environment",
        .arguments = { "[FILE]" },
        .flags = FLAGS(
            SWITCH("from-env", "Read the environment instead of a file"),
            SWITCH("dry-run", "Say what would happen, and change nothing"),
            LIST("skip", "VAR", NULL, "Leave this variable out"),
            REASON),
        .details =
            "Finds each secret's preset by the variable's name. FILE is .env by default, and - is\n"
            "standard input. It adds all or nothing, never changes FILE or a stored secret, and\n"
            "never prints a value.\n",
        .example =
            "locum secret import .env --dry-run\n"
            "locum secret import --from-env --skip GITHUB_TOKEN",
        .stray_hint = "Import one file at a time.",
        .handle = handle_secret_import,
    },
    { 0 },
};
/* clang-format on */
