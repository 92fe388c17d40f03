/* locum run: from its flags to its options. */
#include "clients/run/run.h"

#include "clients/cli/commands.h"
#include "clients/cli/profile.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/run/passed.h"
#include "common/clock.h"
#include "common/id.h"

static const char *const sandbox_flags[] = { "read",    "write",  "home", "env",  "publish",
                                             "timeout", "memory", "cpus", "pids", "scratch" };

static bool check_flags(const struct call *call, struct err *err)
{
    if (!call_flag(call, "scope") && !call_flag(call, "parent"))
        return fail(err, &ERR_USAGE,
                    "'run' needs --scope SCOPE, or a --profile that has one, or --parent ID");
    if (!check_token_id(call_text(call, "parent"), err))
        return false;
    for (size_t i = 0; call_flag(call, "no-sandbox") && i < COUNT(sandbox_flags); i++) {
        if (call_flag(call, sandbox_flags[i])) {
            err_set(err, &ERR_USAGE, "--%s needs the sandbox", sandbox_flags[i]);
            return fail_hint(err, "Leave out either it or --no-sandbox.");
        }
    }
    return true;
}

static bool collect(const struct call *call, const char *name, struct arena *arena,
                    struct word_list *out, struct err *err)
{
    out->items = arena_alloc(arena, call->flag_count, sizeof *out->items);
    if (!out->items)
        return fail_memory(err);
    for (size_t i = 0; i < call->flag_count; i++) {
        if (flag_is(&call->flags[i], name))
            out->items[out->count++] = call->flags[i].text;
    }
    return true;
}

static bool read_flag(const struct given_flag *given, struct run_options *options, struct err *err)
{
    struct sandbox_limits *limits = &options->limits;

    if (flag_is(given, "memory"))
        return sandbox_parse_size(given->text, &limits->memory_bytes, err);
    if (flag_is(given, "scratch"))
        return sandbox_parse_size(given->text, &limits->scratch_bytes, err);
    if (flag_is(given, "cpus"))
        return sandbox_parse_cpus(given->text, &limits->millicpus, err);
    if (flag_is(given, "publish"))
        return sandbox_add_published(&options->network, given->text, err);
    if (flag_is(given, "env"))
        return passed_check(given->text, err);
    if (flag_is(given, "timeout"))
        limits->timeout_ms = given->number * SECOND_MS;
    if (flag_is(given, "pids"))
        limits->pids = (uint32_t)given->number;
    return true;
}

static bool read_options(const struct call *call, struct arena *arena, struct run_options *out,
                         struct err *err)
{
    *out = (struct run_options){ .words = call->rest,
                                 .sandboxed = !call_flag(call, "no-sandbox"),
                                 .home_name = call_text(call, "home") };
    if (call->json)
        out->summary = SUMMARY_JSON;
    else if (call_flag(call, "quiet"))
        out->summary = SUMMARY_NONE;
    for (size_t i = 0; i < call->flag_count; i++) {
        if (!read_flag(&call->flags[i], out, err)) {
            err->kind = &ERR_USAGE;
            return fail_context(err, "--%s", call->flags[i].flag->name);
        }
    }
    return collect(call, "read", arena, &out->read, err) &&
           collect(call, "write", arena, &out->write, err) &&
           collect(call, "env", arena, &out->variables, err);
}

/* Each request's record then says what ran. */
static bool add_default_subject(const char *program, json_t *request, struct err *err)
{
    const char *slash = strrchr(program, '/');
    const char *name = slash ? slash + 1 : program;
    struct err ignored;

    if (json_object_get(request, "subject") ||
        !name_check("subject", slice_of(name), false, &ignored))
        return true;
    return member_set(request, "subject", json_string(name), err);
}

static bool handle_run(struct call *call, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    struct run_options options;

    if (!profile_apply(call, &arena, err) || !check_flags(call, err) ||
        !read_options(call, &arena, &options, err) || !call_members(call, &request, err) ||
        !add_default_subject(call->rest[0], request, err) || !daemon_connect(&api, err))
        return false;
    /* A sandbox hides this machine's Locum, whichever broker it uses. */
    if (api.url && options.sandboxed && !paths_find(&api.paths, err))
        return false;
    options.token_request = request;
    return run_command(&api, &options, &call->exit_status, err);
}

/* clang-format off */
const struct command run_commands[] = {
    {
        .name = "run",
        .summary = "Run a command in a sandbox whose only way out is the proxy",
        .rest = "COMMAND...",
        .flags = FLAGS(
            TOKEN_FLAGS,
            TEXT("profile", "NAME", NULL, "Add the flags saved under this name in config.json"),
            LIST("read", "PATH", NULL, "Show this file or folder too"),
            LIST("write", "PATH", NULL, "Show it, and let the command change it"),
            TEXT("home", "NAME", NULL, "Keep its home folder between runs, under this name"),
            LIST("env", "NAME[=VALUE]", NULL, "Pass this variable, unless it holds a secret"),
            LIST("publish", "[HOST_PORT:]PORT", NULL, "Show its server on this machine's loopback"),
            DURATION("timeout", NULL, "End it after this long"),
            TEXT("memory", "SIZE", NULL, "The most memory that it may use, as in 4G"),
            TEXT("cpus", "N", NULL, "The most processors that it may use, as in 2 or 0.5"),
            NUMBER("pids", NULL, "The most processes and threads that it may have"),
            TEXT("scratch", "SIZE", NULL, "The room in /tmp and its other scratch space"),
            SWITCH("quiet", "Print no summary"),
            SWITCH("no-sandbox", "Run it unconfined: it can read Locum's store and key")),
        .details =
            "The command gets placeholders for the scopes' secrets, the working folder to write,\n"
            "the system and your toolchains to read, and few of your variables. Its token is\n"
            "revoked when it ends. A summary then lists what was refused, and how to allow it.\n"
            "Exits as the command did. It needs --scope or --parent, here or in a --profile.\n",
        .example =
            "locum run --scope github:read -- gh api user\n"
            "locum run --scope anthropic --home claude --timeout 2h -- claude",
        .handle = handle_run,
    },
    { 0 },
};
/* clang-format on */
