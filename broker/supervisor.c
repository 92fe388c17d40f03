#include "broker/supervisor.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "broker/stats.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/id.h"
#include "common/spawn.h"

#define TICK_MS SECOND_MS
#define POLL_MS 2
#define PAUSE_MS 20
#define START_WAIT_MS (30 * SECOND_MS)
#define STOP_WAIT_MS (10 * SECOND_MS)
#define FIRST_BACKOFF_MS 50
#define LAST_BACKOFF_MS (5 * SECOND_MS)
#define STEADY_RUN_MS (2 * SECOND_MS) /* a run this long resets the back-off */
/* Counted in ticks and not on the clock, which leaps when the machine wakes from sleep. */
#define HUNG_TICKS 60
#define ENV_MAX 64

static const char *const KEPT_VARIABLES[] = {
    "SSL_CERT_FILE",   "SSL_CERT_DIR", "TZ",          "*SAN_OPTIONS", "LD_PRELOAD",
    "LD_LIBRARY_PATH", "FAKETIME*",    "http_proxy",  "https_proxy",  "all_proxy",
    "no_proxy",        "HTTP_PROXY",   "HTTPS_PROXY", "ALL_PROXY",    "NO_PROXY",
};

static sigset_t watched_signals(void)
{
    const int numbers[] = { SIGTERM, SIGINT, SIGHUP, SIGCHLD };
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;

        /* nohup has asked for the hang-up to be ignored. */
        if (numbers[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) != 0 ||
            action.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    return set;
}

void supervisor_block_signals(void)
{
    sigset_t set = watched_signals();

    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* The signal that came within wait_ms, or -1. */
static int next_signal(int64_t wait_ms)
{
    const struct timespec wait = { wait_ms / SECOND_MS, wait_ms % SECOND_MS * 1000000 };
    sigset_t set = watched_signals();

    return sigtimedwait(&set, NULL, &wait);
}

static bool means_stop(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP;
}

static bool is_kept(const struct broker *broker, const char *variable)
{
    struct slice value = slice_of(variable);
    char name[64];

    if (!slice_to_string(slice_take_until(&value, '='), name, sizeof(name)))
        return false;
    /* Proxy settings that lead back to Locum, as under `locum run`. */
    if (slice_contains(value, S(TOKEN_PREFIX)) ||
        slice_contains(value, slice_of(broker->proxy_url + strlen("http://"))))
        return false;
    for (size_t i = 0; i < COUNT(KEPT_VARIABLES); i++) {
        if (fnmatch(KEPT_VARIABLES[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool spawn_injector(struct supervisor *supervisor, int input, struct err *err)
{
    const struct paths *paths = &supervisor->broker->paths;
    const struct {
        const char *flag;
        int fd;
    } offers[] = { { "--listen-fd", supervisor->ports->proxy },
                   { "--run-fd", supervisor->ports->runs },
                   { "--link-fd", supervisor->link },
                   { "--metrics-fd", supervisor->metrics_ends[1] },
                   { "--local-fd", supervisor->ports->local_proxy } };
    static const char *const numbers[COUNT(offers)] = { "3", "4", "5", "6", "7" };
    const char *argv[6 + 2 * COUNT(offers)] = { supervisor->program };
    int sockets[COUNT(offers)];
    size_t argc = 1, socket_count = 0;

    for (size_t i = 0; i < COUNT(offers); i++) {
        if (offers[i].fd < 0)
            continue;
        argv[argc++] = offers[i].flag;
        argv[argc++] = numbers[socket_count];
        sockets[socket_count++] = offers[i].fd;
    }
    argv[argc++] = "--spool";
    argv[argc++] = paths->spool_dir;
    argv[argc++] = "--log-format";
    argv[argc] = LOG_FORMAT_NAMES[supervisor->broker->config.log_format];

    char *env[ENV_MAX + 1] = { NULL };
    size_t count = 0;

    for (char **variable = environ; *variable && count < ENV_MAX; variable++) {
        if (is_kept(supervisor->broker, *variable))
            env[count++] = *variable;
    }
    const struct spawn spawn = { .argv = (char *const *)argv,
                                 .env = env,
                                 .folder = "/",
                                 .input = input,
                                 .output = -1,
                                 .extras = sockets,
                                 .extra_count = socket_count,
                                 .own_group = true };
    return spawn_start(&spawn, &supervisor->pid, err);
}

static bool launch(struct supervisor *supervisor, struct err *err)
{
    struct lease *lease = supervisor->broker->lease;
    char key[LINK_KEY_LEN + 1];
    int ends[2];

    supervisor->started_ms = clock_steady_ms();
    supervisor->silent_ticks = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    OWNED(fd_close) int input = ends[0];
    supervisor->lifeline = ends[1];

    lease_admit(lease, key);
    key[LINK_KEY_LEN] = '\n';
    bool sent = fd_write_all(supervisor->lifeline, slice_make(key, sizeof(key)));
    sodium_memzero(key, sizeof(key));
    if (!sent)
        return fail_errno(err, "cannot pass the injector its key");
    if (!spawn_injector(supervisor, input, err))
        return false;
    lease_set_pid(lease, supervisor->pid);
    return true;
}

/* Call only once the injector is gone: changes stop waiting for it. */
static void forget(struct supervisor *supervisor, const char *why)
{
    supervisor->pid = 0;
    fd_close(&supervisor->lifeline);
    lease_dismiss(supervisor->broker->lease, why);
}

/* If the injector has exited, says how in err. */
static bool has_exited(const struct supervisor *supervisor, struct err *err)
{
    char how[SPAWN_EXIT_TEXT_SIZE];
    int status;

    if (!supervisor->pid || !spawn_reap(supervisor->pid, &status))
        return false;
    spawn_describe_exit(status, how);
    err_set(err, &ERR_INTERNAL, "the injector %s", how);
    return true;
}

static bool is_leased(const struct supervisor *supervisor)
{
    struct lease_status status;

    lease_status(supervisor->broker->lease, &status);
    return status.held;
}

bool supervisor_start(struct supervisor *supervisor, struct err *err)
{
    if (!supervisor->broker->config.injector.serves)
        return true;
    if (!launch(supervisor, err))
        return false;
    while (!is_leased(supervisor)) {
        if (means_stop(next_signal(POLL_MS)))
            return fail(err, &ERR_INTERNAL, "the broker was stopped as it started");
        if (has_exited(supervisor, err)) {
            forget(supervisor, err->message);
            return fail_hint(err, "It wrote the cause to the log.");
        }
        if (clock_steady_ms() - supervisor->started_ms > START_WAIT_MS)
            return fail(err, &ERR_INTERNAL, "the injector did not become ready");
    }
    return true;
}

static void schedule_restart(struct supervisor *supervisor, const struct err *cause)
{
    int64_t now = clock_steady_ms();

    if (now - supervisor->started_ms >= STEADY_RUN_MS || supervisor->backoff_ms == 0)
        supervisor->backoff_ms = FIRST_BACKOFF_MS;
    else if ((supervisor->backoff_ms *= 2) > LAST_BACKOFF_MS)
        supervisor->backoff_ms = LAST_BACKOFF_MS;
    supervisor->restart_at_ms = now + supervisor->backoff_ms;
    counter_add(&broker_stats.injector_restarts, 1);
    log_line(LOG_WARNING, "%s; starting another in %d ms", cause->message,
             (int)supervisor->backoff_ms);
    forget(supervisor, cause->message);
}

/* One that asks in vain, as while the database is down, is not hung. */
static void end_if_hung(struct supervisor *supervisor)
{
    struct lease_status status;

    lease_status(supervisor->broker->lease, &status);
    bool is_alive = status.held || status.asks != supervisor->asks;
    supervisor->asks = status.asks;
    supervisor->silent_ticks = is_alive ? 0 : supervisor->silent_ticks + 1;
    if (supervisor->pid && supervisor->silent_ticks == HUNG_TICKS) {
        log_line(LOG_ERROR, "the injector has stopped answering; killing it");
        kill(supervisor->pid, SIGKILL);
    }
}

static bool lacks_injector(const struct supervisor *supervisor)
{
    return !supervisor->pid && supervisor->broker->config.injector.serves;
}

static int64_t time_to_wait(const struct supervisor *supervisor)
{
    int64_t left = supervisor->restart_at_ms - clock_steady_ms();

    if (!lacks_injector(supervisor) || left > TICK_MS)
        return TICK_MS;
    return left > 0 ? left : 0;
}

static void keep_running(struct supervisor *supervisor)
{
    struct err err;

    if (has_exited(supervisor, &err))
        schedule_restart(supervisor, &err);
    if (lacks_injector(supervisor) && clock_steady_ms() >= supervisor->restart_at_ms &&
        !launch(supervisor, &err))
        schedule_restart(supervisor, &err);
}

bool supervisor_step(struct supervisor *supervisor)
{
    int number = next_signal(time_to_wait(supervisor));

    supervisor->may_drain = number == SIGTERM;
    if (means_stop(number))
        return false;
    if (number < 0)
        end_if_hung(supervisor);
    keep_running(supervisor);
    return true;
}

bool supervisor_pause(struct supervisor *supervisor, int64_t deadline_ms)
{
    if (!supervisor->may_drain || clock_steady_ms() >= deadline_ms)
        return false;
    supervisor->may_drain = !means_stop(next_signal(PAUSE_MS));
    return supervisor->may_drain;
}

void supervisor_linger(struct supervisor *supervisor, int64_t deadline_ms)
{
    while (supervisor_pause(supervisor, deadline_ms))
        keep_running(supervisor);
}

static void tell_injector(const struct supervisor *supervisor, int number)
{
    if (!supervisor->pid)
        return;
    kill(supervisor->pid, number);
    kill(supervisor->pid, SIGCONT);
}

static bool has_stopped(struct supervisor *supervisor)
{
    char how[SPAWN_EXIT_TEXT_SIZE];
    int status = 0;

    if (supervisor->pid && !spawn_reap(supervisor->pid, &status))
        return false;
    spawn_describe_exit(status, how);
    if (status != 0)
        log_line(LOG_WARNING, "the injector %s", how);
    forget(supervisor, "the injector was stopped");
    return true;
}

void supervisor_drain(struct supervisor *supervisor, int64_t deadline_ms)
{
    tell_injector(supervisor, SIGTERM);
    while (!has_stopped(supervisor) && supervisor_pause(supervisor, deadline_ms))
        continue;
}

void supervisor_stop(struct supervisor *supervisor)
{
    int64_t deadline = clock_steady_ms() + STOP_WAIT_MS;

    tell_injector(supervisor, SIGINT);
    while (!has_stopped(supervisor)) {
        if (clock_steady_ms() > deadline) {
            log_line(LOG_WARNING, "the injector did not stop; its spool waits for the next one");
            spawn_kill(supervisor->pid);
            supervisor->pid = 0;
        }
        clock_sleep_ms(POLL_MS);
    }
}

void supervisor_request_stop(void)
{
    kill(getpid(), SIGINT);
}
