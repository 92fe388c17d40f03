/* locum-init: process 1 of a sandbox, on Linux. It confines itself, starts the command, and ends
 * with it, or with `locum run`. The kernel then ends all that is left, and lets none of them signal
 * this process. It is a program of its own because libcurl takes long to load. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pty.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/output.h"
#include "clients/sandbox/channel.h"
#include "clients/sandbox/confine.h"
#include "common/clock.h"
#include "common/file.h"

#define CHANNEL 3
#define GRACE_MS 2000 /* from SIGTERM at the timeout to SIGKILL */
#define PACKED_MAX (16 * MIB)
#define REAPS_A_TURN 64
#define EVERYONE_ELSE (-1)

struct init {
    struct plan plan;
    struct buf packed;
    char **words, **environment;
    int streams[STREAM_COUNT];
    int terminal, children; /* the second is readable after SIGCHLD */
    pid_t command;
    struct message end;
};

/* Whatever else was inherited could be a way out. */
static bool keep_only_channel(const char *number)
{
    uint64_t fd;

    if (!slice_to_u64(slice_of(number), INT_MAX, &fd) || dup2((int)fd, CHANNEL) < 0 ||
        fcntl(CHANNEL, F_SETFD, FD_CLOEXEC) != 0)
        return false;
    closefrom(CHANNEL + 1);
    return true;
}

static char **unpack(struct slice *packed, size_t count)
{
    char **list = calloc(count + 1, sizeof(char *));

    for (size_t i = 0; list && i < count; i++)
        list[i] = (char *)slice_take_until(packed, '\0').ptr;
    return list;
}

static bool receive_plan(struct init *init, struct err *err)
{
    OWNED(descriptors_close) struct descriptors fds = { 0 };
    struct message message;
    size_t next = 1;

    channel_say(CHANNEL, MESSAGE_READY, NULL);
    channel_receive(CHANNEL, &message, &fds);
    if (message.type != MESSAGE_PLAN || !fds.count)
        return fail(err, &ERR_INTERNAL, "the sandbox was given no command");
    init->plan = message.plan;
    for (size_t i = 0; i < STREAM_COUNT; i++)
        init->streams[i] = init->plan.on_terminal[i] ? -1 : descriptors_take(&fds, next++);
    if (!fd_read_all(fds.items[0], "the command", &init->packed, err))
        return false;

    struct slice packed = buf_slice(&init->packed);

    init->words = unpack(&packed, init->plan.word_count);
    init->environment = unpack(&packed, init->plan.variable_count);
    return (init->words && init->environment) || fail_memory(err);
}

/* Made in here, so that it has a name in the sandbox's /dev/pts. */
static bool open_terminal(struct init *init, struct descriptors *master, struct err *err)
{
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if (!init->plan.on_terminal[i])
            continue;
        if (init->terminal < 0) {
            if (openpty(&master->items[0], &init->terminal, NULL, NULL, NULL) != 0 ||
                fcntl(init->terminal, F_SETFD, FD_CLOEXEC) != 0 ||
                ioctl(init->terminal, TIOCSCTTY, 0) != 0)
                return fail_errno(err, "cannot make a terminal in the sandbox");
            master->count = 1;
        }
        init->streams[i] = init->terminal;
    }
    return true;
}

static bool prepare(struct init *init, struct err *err)
{
    OWNED(descriptors_close) struct descriptors master = { 0 };
    sigset_t all, children;

    sigfillset(&all);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    /* Not dumpable, it cannot be traced by the command, nor have its descriptors taken. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0 || setsid() < 0 ||
        sigprocmask(SIG_SETMASK, &all, NULL) != 0)
        return fail_errno(err, "cannot set up the sandbox's first process");
    init->children = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    if (init->children < 0)
        return fail_errno(err, "cannot watch the sandbox's processes");
    if (!receive_plan(init, err) || !open_terminal(init, &master, err) ||
        !confine_self(&init->plan.limits, err))
        return false;
    channel_say(CHANNEL, MESSAGE_ARMED, &master);
    return true;
}

/* The command leads a group of its own, as under a shell: an orphaned group ignores Ctrl-Z. */
static bool start_command(struct init *init, struct err *err)
{
    init->command = fork();
    if (init->command < 0)
        return fail_errno(err, "cannot start the command");
    setpgid(init->command, 0);
    if (init->command == 0) {
        if (init->terminal >= 0)
            tcsetpgrp(init->terminal, getpid());
        for (int i = 0; i < STREAM_COUNT; i++) {
            if (dup2(init->streams[i], i) < 0)
                _exit(EXIT_CANNOT_EXECUTE);
        }
        child_execute(init->words, init->environment, &init->plan.mask);
    }
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        if (init->streams[i] != init->terminal)
            fd_close(&init->streams[i]);
    }
    return true;
}

/* Each of these two is false once the sandbox is to end. */

static bool reap(struct init *init)
{
    struct signalfd_siginfo ignored;
    int status;

    if (read(init->children, &ignored, sizeof(ignored)) < 0 && errno != EAGAIN)
        return false;
    for (int i = 0; i < REAPS_A_TURN; i++) {
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED);

        if (pid <= 0)
            return true;
        if (pid != init->command)
            continue;
        if (!WIFSTOPPED(status)) {
            init->end.ending.exit_status = child_exit_status(status);
            return false;
        }
        channel_say(CHANNEL, MESSAGE_STOPPED, NULL);
    }
    return raise(SIGCHLD) == 0; /* the rest after a look at the clock */
}

static bool obey(const struct init *init)
{
    struct message order;

    channel_receive(CHANNEL, &order, NULL);
    if (order.type != MESSAGE_SIGNAL)
        return false;
    if (!order.signal.to_group || killpg(init->command, order.signal.number) != 0)
        kill(init->command, order.signal.number);
    return true;
}

static void watch(struct init *init)
{
    int64_t timeout = init->plan.limits.timeout_ms;
    int64_t deadline = timeout ? clock_steady_ms() + timeout : INT64_MAX;

    for (;;) {
        struct pollfd fds[] = { { CHANNEL, POLLIN, 0 }, { init->children, POLLIN, 0 } };
        int64_t left = deadline - clock_steady_ms();

        if (left <= 0) {
            if (init->end.ending.timed_out)
                return;
            init->end.ending.timed_out = true;
            deadline = clock_steady_ms() + GRACE_MS;
            kill(EVERYONE_ELSE, SIGTERM);
            kill(EVERYONE_ELSE, SIGCONT);
            continue;
        }
        /* Never for long: poll does not count the time that the machine sleeps. */
        if ((poll(fds, COUNT(fds), (int)int64_min(left, MINUTE_MS)) < 0 && errno != EINTR) ||
            (fds[0].revents && !obey(init)) || (fds[1].revents && !reap(init)))
            return;
    }
}

/* Reaping adds each process's use of resources to ours. Then stay until `locum run` has read the
 * control group, which systemd removes as soon as it is empty. */
static _Noreturn void finish(const struct init *init)
{
    struct pollfd room = { CHANNEL, POLLOUT, 0 }, hangup = { CHANNEL, 0, 0 };

    kill(EVERYONE_ELSE, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0)
        continue;
    if (poll(&room, 1, -1) > 0 && channel_send(CHANNEL, &init->end, NULL))
        poll(&hangup, 1, -1);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    /* Anywhere else, it would end all of the user's processes. */
    if (getpid() != 1 || argc != 2) {
        print_note(INIT_PROGRAM ": only 'locum run' starts this program");
        return EXIT_FAILURE;
    }

    struct init init = {
        .packed = BUF(PACKED_MAX),
        .terminal = -1,
        .end = { .type = MESSAGE_ENDED, .ending = { .exit_status = EXIT_SIGNAL_BASE + SIGKILL } },
    };
    struct err err;

    if (!keep_only_channel(argv[1]))
        return EXIT_FAILURE;
    if (!prepare(&init, &err) || !channel_expect(CHANNEL, MESSAGE_GO, NULL, &err) ||
        !start_command(&init, &err))
        channel_exit_failed(CHANNEL, &err);
    watch(&init);
    finish(&init);
}
