/* locum-broker: keeps the store, serves the admin API, and runs the injector. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/daemon.h"
#include "broker/migration.h"
#include "common/file.h"
#include "common/harden.h"
#include "common/log.h"
#include "common/notify.h"

#define EXIT_USAGE 2

static const char USAGE[] =
    "Usage: locum-broker [--ready-fd N] [--passphrase-fd N]\n"
    "       locum-broker --migrate [--passphrase-fd N]\n"
    "\n"
    "Runs Locum's broker and its injector in the foreground, as 'locum serve' does.\n"
    "\n"
    "  --ready-fd N       write \"ready\" to descriptor N once both serve, or why they cannot\n"
    "  --migrate          do the work of 'locum store migrate' instead, and report in JSON\n"
    "  --passphrase-fd N  read the store's passphrase from descriptor N\n";

struct options {
    int ready_fd, passphrase_fd;
};

static bool parse_fd(const char *text, int *out)
{
    uint64_t number;

    if (!slice_to_u64(slice_of(text), INT_MAX, &number) || fcntl((int)number, F_GETFD) < 0)
        return false;
    *out = (int)number;
    return true;
}

static bool parse_options(char **words, struct options *out)
{
    for (; *words; words += 2) {
        int *fd = strcmp(*words, "--ready-fd") == 0        ? &out->ready_fd
                  : strcmp(*words, "--passphrase-fd") == 0 ? &out->passphrase_fd
                                                           : NULL;
        if (!fd || !parse_fd(words[1], fd))
            return false;
    }
    return true;
}

static bool prepare_process(struct err *err)
{
    if (!harden_process(err))
        return false;
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    return base_init() || fail(err, &ERR_INTERNAL, "cannot start libsodium");
}

/* The standard three stay open, so that their numbers are not used again. */
static void close_given(int *fd)
{
    if (*fd > STDERR_FILENO)
        fd_close(fd);
}

/* failure is NULL if the broker is ready. */
static void report_start(int *fd, const struct err *failure)
{
    OWNED(buf_free) struct buf report = BUF(16 * KIB);

    if (*fd < 0)
        return;
    if (failure)
        err_write_problem(failure, S(""), &report);
    buf_add_string(&report, failure ? "\n" : "ready\n");
    if (!fd_write_all(*fd, buf_slice(&report)))
        log_line(LOG_WARNING, "nobody was waiting on --ready-fd");
    close_given(fd);
}

static int migrate(int passphrase_fd)
{
    OWNED(buf_free) struct buf text = BUF(64 * KIB);
    OWNED(json_release) json_t *report = NULL;
    struct err err;
    bool ok = prepare_process(&err) && migration_run(passphrase_fd, &report, &err);

    if (ok)
        json_write(report, &text);
    else
        err_write_problem(&err, S(""), &text);
    buf_add_byte(&text, '\n');
    return fd_write_all(STDOUT_FILENO, buf_slice(&text)) && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct options options = { -1, -1 };
    struct daemon *daemon = NULL;
    struct err err;

    if (argc == 2 && strcmp(argv[1], "--help") == 0)
        return fputs(USAGE, stdout) < 0;
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return puts("locum-broker " LOCUM_VERSION) < 0;

    bool migrates = argc > 1 && strcmp(argv[1], "--migrate") == 0;
    if (argc < 1 || !parse_options(argv + 1 + migrates, &options) ||
        (migrates && options.ready_fd >= 0)) {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }

    log_init("locum-broker", LOG_INFO);
    if (migrates)
        return migrate(options.passphrase_fd);

    bool started = prepare_process(&err) && daemon_start(options.passphrase_fd, &daemon, &err);
    close_given(&options.passphrase_fd);
    if (!started) {
        log_failure(LOG_ERROR, "cannot start", &err);
        daemon_stop(&daemon);
        report_start(&options.ready_fd, &err);
        return EXIT_FAILURE;
    }
    /* A command that starts the daemon may itself be part of some other service. */
    if (options.ready_fd < 0)
        notify_manager(NOTIFY_READY);
    report_start(&options.ready_fd, NULL);
    daemon_run(daemon);
    daemon_stop(&daemon);
    return EXIT_SUCCESS;
}
