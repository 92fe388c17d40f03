#include "clients/run/beside.h"

#include <errno.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/config.h"
#include "common/file.h"

#define START_PATIENCE_MS (3 * SECOND_MS) /* a script may have started it a moment ago */
#define RETRY_MS 50

static bool await_listener(const char *path, int64_t patience_ms, struct err *err)
{
    OWNED(fd_close) int probe = -1;
    int64_t deadline = clock_steady_ms() + patience_ms;

    while (!unix_connect_for_packets(path, &probe, err)) {
        if (err->kind != &ERR_NOT_FOUND || clock_steady_ms() >= deadline)
            return fail_context(err, "with LOCUM_URL, the sandbox needs an injector here");
        clock_sleep_ms(RETRY_MS);
    }
    return true;
}

static bool find_service(const struct paths *paths, const char *run_socket, struct err *err)
{
    if (access(SERVICE_INJECTOR_RUN_DIR, X_OK) != 0 && errno == EACCES) {
        err_set(err, &ERR_INVALID, "this user may not hand a sandbox to locum-injector.service");
        return fail_hint(err, "Add it to the group " SERVICE_RUN_GROUP ", and log in again.");
    }
    return await_listener(run_socket, 0, err) ||
           fail_hint(err,
                     "Start locum-injector.service, or 'locum-injector' with 'join' in %s: see "
                     "docs/injectors.md. Or use --no-sandbox.",
                     paths->config_file);
}

bool beside_find(const struct paths *paths, const char **run_socket, struct err *err)
{
    OWNED(config_free) struct config config = { 0 };

    if (!config_load(paths, &config, err))
        return false;
    if (config.join.broker_count == 0) {
        *run_socket = SERVICE_INJECTOR_RUN_DIR "/run.sock";
        return find_service(paths, *run_socket, err);
    }
    *run_socket = paths->run_socket;
    return await_listener(*run_socket, START_PATIENCE_MS, err) ||
           fail_hint(err, "Start 'locum-injector' as this user, with the same LOCUM_HOME.");
}
