/* locum doctor */
#include "clients/doctor/doctor.h"

#include <stdlib.h>

#include "clients/cli/commands.h"
#include "clients/cli/table.h"
#include "clients/sandbox/sandbox.h"
#include "common/clock.h"
#include "common/disk.h"
#include "common/file.h"

#define STATUS_TIMEOUT_MS (5 * SECOND_MS)

/* Any value will do: only whether it can be enforced is asked. Every sandbox can enforce
 * --timeout and --scratch. */
static const struct limit {
    const char *flag;
    struct sandbox_limits limits;
} limits[] = {
    { "--memory", { .memory_bytes = 512 * MIB } },
    { "--cpus", { .millicpus = 1000 } },
    { "--pids", { .pids = 256 } },
};

static void check_disk(struct report *report, const struct paths *paths)
{
    if (disk_is_full(paths->data_dir))
        report_add(report, VERDICT_FAILED, "disk", "Free some space on it.",
                   "the disk that holds %s is full", paths->data_dir);
    else if (file_exists(paths->data_dir))
        report_add(report, VERDICT_OK, "disk", "", "%s has room", paths->data_dir);
}

static void check_local_files(struct report *report)
{
    OWNED(paths_free) struct paths paths = { 0 };
    OWNED(config_free) struct config config = { 0 };
    struct err err;

    if (!paths_find(&paths, &err)) {
        report_failure(report, VERDICT_FAILED, "configuration", &err);
    } else if (!config_load(&paths, &config, &err)) {
        report_failure(report, VERDICT_FAILED, "configuration", &err);
        check_file_modes(report, &paths, NULL);
    } else {
        report_add(report, VERDICT_OK, "configuration", "", "%s %s", paths.config_file,
                   file_exists(paths.config_file) ? "is valid" : "is absent: the defaults apply");
        check_file_modes(report, &paths, &config);
        check_disk(report, &paths);
    }
}

static void judge_status(struct report *report, const struct api *api, const json_t *status)
{
    const char *version = text_of(status, "version");

    if (!json_is_true(json_object_get(status, "healthy")))
        report_add(report, VERDICT_FAILED, "daemon", "See its log.", "not healthy: %s",
                   text_of(status, "problem"));
    else if (strcmp(version, LOCUM_VERSION) != 0)
        report_add(report, VERDICT_WARNING, "daemon",
                   api->paths.service
                       ? "After an upgrade, restart the service."
                       : "After an upgrade, run 'locum stop': it starts again on first use.",
                   "version %s, but this command is %s", version, LOCUM_VERSION);
    else
        report_add(report, VERDICT_OK, "daemon", "", "healthy, with its proxy at %s",
                   text_of(status, "proxy_url"));

    const json_t *warnings = json_object_get(status, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        report_add(report, VERDICT_WARNING, "confinement", "", "%.*s",
                   SLICE_ARG(json_slice(json_array_get(warnings, i))));
}

static void check_daemon(struct report *report)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *status = NULL;
    struct err err;
    bool opened = api_open(&api, &err);

    api.timeout_ms = STATUS_TIMEOUT_MS;
    if (opened && api_call(&api, "GET", "/v1/status", NULL, &status, &err))
        judge_status(report, &api, status);
    else if (err.kind == &ERR_NOT_RUNNING && !api.url && !api.paths.service)
        report_add(report, VERDICT_WARNING, "daemon",
                   "It starts on first use, as with 'locum secret list'.", "not running");
    else
        report_failure(report, VERDICT_FAILED, "daemon", &err);
}

static void check_sandbox(struct report *report)
{
    struct err err;

    if (!sandbox_probe(&(struct sandbox_limits){ 0 }, &err)) {
        report_failure(report, VERDICT_FAILED, "sandbox", &err);
        return;
    }
    report_add(report, VERDICT_OK, "sandbox", "", "a command ran in one");
    for (size_t i = 0; i < COUNT(limits); i++) {
        if (sandbox_probe(&limits[i].limits, &err))
            report_add(report, VERDICT_OK, limits[i].flag, "", "can be enforced");
        else
            report_failure(report, VERDICT_WARNING, limits[i].flag, &err);
    }
}

static bool handle_doctor(struct call *call, struct err *err)
{
    struct report report = { .json = call->json };

    (void)err;
    check_local_files(&report);
    check_sandbox(&report); /* it forks, so it comes before any look-up's thread */
    check_daemon(&report);
    check_clients(&report);
    call->exit_status = report.failures ? EXIT_FAILURE : EXIT_SUCCESS;
    return true;
}

/* clang-format off */
const struct command doctor_commands[] = {
    {
        .name = "doctor",
        .summary = "Check the daemon, file modes, the sandbox and your clients",
        .details = "Says how to mend each fault, and exits with 1 if a check failed. It changes no\n"
                   "file, and does not start the daemon.\n",
        .example = "locum doctor",
        .handle = handle_doctor,
    },
    { 0 },
};
/* clang-format on */
