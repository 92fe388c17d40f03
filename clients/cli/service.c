/* The commands about the daemon itself. */
#include <stdlib.h>
#include <unistd.h>

#include "clients/cli/ca.h"
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "clients/process.h"
#include "common/clock.h"
#include "common/file.h"

#define STATUS_TIMEOUT_MS (5 * SECOND_MS)
#define STOP_TIMEOUT_MS MINUTE_MS
#define STOP_POLL_MS 10

static const struct field status_fields[] = {
    { "Problem", "problem", NULL }, { "Version", "version", NULL },
    { "Proxy", "proxy_url", NULL }, { "Admin API", "api_url", NULL },
    { "Link", "link_url", NULL },   { "Injectors", "injectors", NULL },
    { "CA file", "ca_file", NULL }, { "CA", "ca", format_roots },
    { "Processes", "pids", NULL },  { 0 },
};

static bool handle_serve(struct call *call, struct err *err)
{
    OWNED(string_free) char *program = NULL;

    (void)call;
    if (!sibling_executable(BROKER_PROGRAM, &program, err))
        return false;
    execl(program, program, NULL);
    return fail_errno(err, "cannot run %s", program);
}

static bool get_status(struct api *api, json_t **status, struct err *err)
{
    api->timeout_ms = STATUS_TIMEOUT_MS;
    return api_call(api, "GET", "/v1/status", NULL, status, err);
}

static bool report_not_running(struct call *call, const struct api *api, struct err *err)
{
    OWNED(json_release)
    json_t *status = json_pack("{s:b, s:b, s:s, s:[]}", "running", false, "healthy", false,
                               "problem", err->message, "pids");

    call->exit_status = EXIT_FAILURE;
    if (printed_as_json(call, status))
        return true;
    if (api->url)
        return false;
    print_line("Locum is not running. %s", err->hint);
    return true;
}

static void print_warnings(const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        print_line("Warning: %.*s", SLICE_ARG(json_slice(json_array_get(warnings, i))));
}

static bool handle_status(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *status = NULL;
    bool healthy;

    if (!api_open(&api, err))
        return false;
    if (!get_status(&api, &status, err))
        return err->kind == &ERR_NOT_RUNNING && report_not_running(call, &api, err);
    if (!member_set(status, "running", json_true(), err))
        return false;
    healthy = json_is_true(json_object_get(status, "healthy"));
    call->exit_status = healthy ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!printed_as_json(call, status)) {
        print_line("Locum is running%s.", healthy ? "" : ", but is not healthy");
        print_fields(status_fields, status);
        print_warnings(json_object_get(status, "warnings"));
    }
    return true;
}

static bool has_stopped(struct api *api, const json_t *pids)
{
    /* Another machine's process ids mean nothing here. */
    if (api->url) {
        OWNED(json_release) json_t *status = NULL;
        struct err err;

        return !get_status(api, &status, &err) && err.kind == &ERR_NOT_RUNNING;
    }
    for (size_t i = 0; i < json_array_size(pids); i++) {
        json_int_t pid = json_integer_value(json_array_get(pids, i));

        if (pid > 0 && pid <= INT32_MAX && !process_has_ended((pid_t)pid))
            return false;
    }
    return true;
}

static bool wait_until_stopped(struct api *api, const json_t *pids, struct err *err)
{
    int64_t deadline = clock_steady_ms() + STOP_TIMEOUT_MS;

    while (!has_stopped(api, pids)) {
        if (clock_steady_ms() > deadline) {
            err_set(err, &ERR_INTERNAL, "Locum was told to stop, and still runs after a minute");
            return fail_hint(err, "See its log.");
        }
        clock_sleep_ms(STOP_POLL_MS);
    }
    return true;
}

static bool handle_stop(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *answer = NULL;
    OWNED(json_release) json_t *result = NULL;

    if (!api_open(&api, err))
        return false;
    if (api_call(&api, "POST", "/v1/stop", NULL, &answer, err)) {
        if (!wait_until_stopped(&api, json_object_get(answer, "pids"), err))
            return false;
    } else if (err->kind != &ERR_NOT_RUNNING || api.url) {
        return false;
    }
    result = json_pack("{s:b, s:b}", "running", false, "stopped", answer != NULL);
    if (!printed_as_json(call, result))
        print_line("%s", answer ? "Stopped Locum." : "Locum is not running.");
    return true;
}

/* clang-format off */
const struct command service_commands[] = {
    {
        .name = "serve",
        .summary = "Run the daemon in the foreground",
        .details = "Other commands start it in the background when they need it.\n",
        .example = "locum serve",
        .handle = handle_serve,
    }, {
        .name = "stop",
        .summary = "Stop the daemon, and wait until it is gone",
        .example = "locum stop",
        .handle = handle_stop,
    }, {
        .name = "status",
        .summary = "Show whether the daemon is running, and where",
        .details = "Exits with 1 if it is not running or not healthy. Starts nothing.\n",
        .example = "locum status --json",
        .handle = handle_status,
    },
    { 0 },
};
/* clang-format on */
