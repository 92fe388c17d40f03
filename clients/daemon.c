#include "clients/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/config.h"
#include "common/file.h"
#include "common/prompt.h"

#define READY_TIMEOUT_MS (2 * MINUTE_MS) /* a key_command may wait for a person */
#define REPORT_MAX_LEN (16 * KIB)

/* All the descriptors that the broker starts with. */
enum {
    FD_INPUT,
    FD_OUTPUT,
    FD_ERROR,
    FD_READY,
    FD_PASSPHRASE,
    FD_COUNT
};

struct pipe {
    int reader, writer;
};

static void pipe_close(struct pipe *pipe)
{
    fd_close(&pipe->reader);
    fd_close(&pipe->writer);
}

static bool pipe_open(struct pipe *pipe, struct err *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    *pipe = (struct pipe){ ends[0], ends[1] };
    return true;
}

/* Leaves passphrase empty if the broker needs none. */
static bool ask_passphrase(const struct paths *paths, struct buf *passphrase, struct err *err)
{
    OWNED(config_free) struct config config = { 0 };

    if (!config_load(paths, &config, err))
        return false;
    if (!config_asks_passphrase(&config))
        return true;
    if (!prompt_available()) {
        err_set(err, &ERR_INVALID, "the store needs its passphrase, and there is no terminal");
        return fail_hint(err, "Run a command from a terminal first, or set store.passphrase_file.");
    }
    if (!(config.store.url || file_exists(paths->store_file)
              ? prompt_secret("Passphrase of the store: ", passphrase, err)
              : prompt_new_secret("Passphrase for the new store: ", passphrase, err)))
        return false;
    return passphrase->len > 0 || fail(err, &ERR_INVALID, "the passphrase is empty");
}

/* Gives sources[i] the number i, and closes all others. */
static bool arrange_descriptors(const int *sources, int count)
{
    int moved[FD_COUNT];

    for (int i = 0; i < count; i++) {
        moved[i] = fcntl(sources[i], F_DUPFD, FD_COUNT);
        if (moved[i] < 0)
            return false;
    }
    for (int i = 0; i < count; i++) {
        if (dup2(moved[i], i) < 0)
            return false;
    }
    closefrom(count);
    return true;
}

static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Forks again, so that the daemon is nobody's child and can never gain a terminal. */
static _Noreturn void become_broker(const char *program, const struct paths *paths,
                                    const int sources[FD_COUNT])
{
    bool has_passphrase = sources[FD_PASSPHRASE] >= 0;
    const char *home = getenv("LOCUM_HOME");
    pid_t broker = setsid() < 0 ? -1 : fork();

    if (broker != 0)
        _exit(broker < 0);
    reset_signals();
    /* A relative LOCUM_HOME would mean another folder after the chdir. */
    if (arrange_descriptors(sources, has_passphrase ? FD_COUNT : FD_PASSPHRASE) &&
        (!home || !home[0] || setenv("LOCUM_HOME", paths->config_dir, 1) == 0) && chdir("/") == 0) {
        _Static_assert(FD_READY == 3 && FD_PASSPHRASE == 4, "the arguments name them");
        execl(program, program, "--ready-fd", "3", has_passphrase ? "--passphrase-fd" : NULL, "4",
              NULL);
    }
    fprintf(stderr, "locum: cannot run %s: %s\n", program, strerror(errno));
    _exit(EXIT_FAILURE);
}

static bool spawn_broker(const struct paths *paths, struct slice passphrase, int ready,
                         struct err *err)
{
    OWNED(string_free) char *program = NULL;
    OWNED(pipe_close) struct pipe secret = { -1, -1 };
    OWNED(fd_close) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    OWNED(fd_close)
    int log = open(paths->log_file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int status;

    if (nothing < 0 || log < 0)
        return fail_errno(err, "cannot open %s", log < 0 ? paths->log_file : "/dev/null");
    if (!sibling_executable(BROKER_PROGRAM, &program, err))
        return false;
    if (passphrase.len) {
        if (!pipe_open(&secret, err))
            return false;
        if (!fd_write_all(secret.writer, passphrase)) /* it fits the pipe */
            return fail_errno(err, "cannot pass the passphrase on");
    }

    pid_t child = fork();

    if (child == 0)
        become_broker(program, paths, (const int[]){ nothing, log, log, ready, secret.reader });
    if (child < 0)
        return fail_errno(err, "cannot start a process");
    if (waitpid(child, &status, 0) == child && status != 0)
        return fail(err, &ERR_INTERNAL, "cannot start a detached process");
    return true;
}

/* Reads "ready\n", or whatever else comes before the end. */
static bool read_report(int fd, struct buf *report, struct err *err)
{
    while (!slice_is(buf_slice(report), "ready\n")) {
        struct pollfd watch = { .fd = fd, .events = POLLIN };
        uint8_t bytes[KIB];

        if (poll(&watch, 1, READY_TIMEOUT_MS) == 0)
            return fail(err, &ERR_INTERNAL, "it is still not ready after two minutes");

        ssize_t len = read(fd, bytes, sizeof bytes);

        if (len < 0)
            return fail_errno(err, "cannot read its report");
        if (len == 0)
            break;
        buf_add(report, slice_make(bytes, (size_t)len));
    }
    return true;
}

/* Fails with ERR_CONFLICT if another broker has the store. */
static bool start_broker(const struct paths *paths, struct slice passphrase, struct err *err)
{
    OWNED(pipe_close) struct pipe ready = { -1, -1 };
    OWNED(buf_free) struct buf report = BUF(REPORT_MAX_LEN);
    OWNED(json_release) json_t *problem = NULL;

    if (!pipe_open(&ready, err) || !spawn_broker(paths, passphrase, ready.writer, err))
        return false;
    fd_close(&ready.writer);
    if (read_report(ready.reader, &report, err)) {
        if (slice_is(buf_slice(&report), "ready\n"))
            return true;

        bool parsed = json_parse(buf_slice(&report), &problem, err);
        bool has_rival = slice_is(json_slice(json_object_get(problem, "code")), ERR_CONFLICT.code);

        if (!parsed || !problem_read(problem, has_rival ? &ERR_CONFLICT : &ERR_INTERNAL, err))
            err_set(err, &ERR_INTERNAL, "it ended without saying why");
    }
    return err->hint[0] ? false : fail_hint(err, "Its log is %s.", paths->log_file);
}

static bool start_in_turn(const struct api *api, struct err *err)
{
    OWNED(buf_free) struct buf passphrase = BUF(PASSPHRASE_MAX_LEN);
    OWNED(fd_close) int turn = -1;
    struct err ignored;

    if (!paths_create(&api->paths, err))
        return false;
    /* Of several first uses at once, one starts the daemon and the others find it running. */
    turn = open(api->paths.run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (turn < 0 || flock(turn, LOCK_EX) != 0)
        return fail_errno(err, "cannot lock %s", api->paths.run_dir);
    if (api_check_listening(api, &ignored))
        return true;
    if (!ask_passphrase(&api->paths, &passphrase, err))
        return false;
    /* A `locum serve` that was starting too may have won. */
    return start_broker(&api->paths, buf_slice(&passphrase), err) ||
           (err->kind == &ERR_CONFLICT && api_check_listening(api, &ignored));
}

/* Beside the system's broker, a first use is most likely meant for it, and a second store would
 * quietly take the secrets. */
static bool check_own_is_meant(const struct paths *paths, struct err *err)
{
    if (slice_of(getenv("LOCUM_HOME")).len || !file_exists(SERVICE_RUN_DIR) ||
        file_exists(paths->config_file) || file_exists(paths->store_file))
        return true;
    err_set(err, &ERR_INVALID, "this machine runs Locum as a service, so no daemon was started");
    return fail_hint(err, "Run 'sudo -u locum locum ...', or set LOCUM_URL and LOCUM_KEY_FILE. "
                          "For a daemon of your own, write a config.json or set LOCUM_HOME.");
}

bool daemon_connect(struct api *out, struct err *err)
{
    if (!api_open(out, err))
        return false;
    if (out->url || api_check_listening(out, err))
        return true;
    if (err->kind != &ERR_NOT_RUNNING || out->paths.service ||
        !check_own_is_meant(&out->paths, err))
        return false;
    return start_in_turn(out, err) || fail_context(err, "cannot start the daemon");
}
