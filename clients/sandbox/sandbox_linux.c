#include "clients/sandbox/sandbox.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/sandbox/bubblewrap.h"
#include "clients/sandbox/publish.h"
#include "clients/sandbox/terminal.h"

struct sandbox {
    struct namespaces namespaces;
    struct publisher publisher;
    struct cgroup cgroup;
    struct bubblewrap bubblewrap;
    struct terminal terminal;
    int signals;
    bool suspend_asked; /* we got SIGTSTP, and stop when the command has */
};

bool sandbox_create(const struct sandbox_network *network, struct sandbox **out, struct err *err)
{
    struct sandbox *sandbox = malloc(sizeof(*sandbox));

    *out = NULL;
    if (!sandbox)
        return fail_memory(err);
    *sandbox = (struct sandbox){ .namespaces = NAMESPACES_NONE,
                                 .publisher = PUBLISHER_NONE,
                                 .bubblewrap = BUBBLEWRAP_NONE,
                                 .terminal.master = -1,
                                 .signals = -1 };
    if (!namespaces_make(network, &sandbox->namespaces, err) ||
        !publisher_start(network, &sandbox->namespaces, &sandbox->publisher, err)) {
        sandbox_free(&sandbox);
        return false;
    }
    *out = sandbox;
    return true;
}

const struct handover_sockets *sandbox_listeners(const struct sandbox *sandbox)
{
    return &sandbox->namespaces.listeners;
}

static size_t count_strings(char *const *list)
{
    size_t count = 0;

    while (list[count])
        count++;
    return count;
}

static bool send_plan(struct sandbox *sandbox, const struct sandbox_command *command,
                      const sigset_t *mask, struct err *err)
{
    OWNED(fd_close) int packed = -1;
    struct message message = { .type = MESSAGE_PLAN,
                               .plan = { .word_count = count_strings(command->words),
                                         .variable_count = count_strings(command->environment),
                                         .mask = *mask,
                                         .limits = command->limits } };

    if (!strings_pack(command->words, command->environment, &packed, err))
        return false;

    struct descriptors lent = { { packed }, 1 };

    for (int i = 0; i < STREAM_COUNT; i++) {
        message.plan.on_terminal[i] = sandbox->terminal.streams[i];
        if (!message.plan.on_terminal[i])
            lent.items[lent.count++] = i;
    }
    cgroup_remaining(&sandbox->cgroup, sandbox->bubblewrap.pid, &message.plan.limits);
    return channel_send(sandbox->bubblewrap.channel, &message, &lent) ||
           fail_errno(err, "cannot give the sandbox its command");
}

/* All but MESSAGE_GO, which starts the command. */
static bool arm(struct sandbox *sandbox, const struct sandbox_command *command,
                const sigset_t *mask, struct err *err)
{
    OWNED(descriptors_close) struct descriptors master = { 0 };

    return cgroup_prepare(&sandbox->cgroup, &command->limits, command->view, err) &&
           bubblewrap_start(command, &sandbox->namespaces, &sandbox->cgroup, &sandbox->bubblewrap,
                            err) &&
           send_plan(sandbox, command, mask, err) &&
           channel_expect(sandbox->bubblewrap.channel, MESSAGE_ARMED, &master, err) &&
           (!master.count ||
            terminal_attach(&sandbox->terminal, descriptors_take(&master, 0), err));
}

static bool say_go(const struct sandbox *sandbox, struct err *err)
{
    return channel_say(sandbox->bubblewrap.channel, MESSAGE_GO, NULL) ||
           fail_errno(err, "cannot start the command");
}

/* Through an open folder, ".." leads to every file of the host. A socket stays in the host's
 * network, and one for TCP or UDP can be connected anew. */
static bool check_streams(struct err *err)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        struct stat status;
        int family;
        socklen_t size = sizeof(family);

        if (fstat(i, &status) == 0 && S_ISDIR(status.st_mode)) {
            err_set(err, &ERR_INVALID, "a folder cannot be the command's input or output");
            return fail_hint(err, "Show it with --read instead.");
        }
        if (getsockopt(i, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family != AF_UNIX) {
            err_set(err, &ERR_INVALID, "a network socket cannot be the command's input or output");
            return fail_hint(err, "Pipe it through cat.");
        }
    }
    return true;
}

static bool watch_signals(struct sandbox *sandbox, const struct held_signals *signals,
                          struct err *err)
{
    sigset_t watched = signals->held;

    sigdelset(&watched, SIGCHLD);
    sigaddset(&watched, SIGWINCH);
    sigaddset(&watched, SIGTSTP);
    sigaddset(&watched, SIGCONT);
    if (sigprocmask(SIG_BLOCK, &watched, NULL) == 0)
        sandbox->signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    return sandbox->signals >= 0 || fail_errno(err, "cannot watch for signals");
}

bool sandbox_start(struct sandbox *sandbox, const struct sandbox_command *command,
                   const struct held_signals *signals, struct err *err)
{
    terminal_detect(&sandbox->terminal);
    return check_streams(err) && watch_signals(sandbox, signals, err) &&
           arm(sandbox, command, &signals->earlier, err) && say_go(sandbox, err);
}

static void signal_command(const struct sandbox *sandbox, int number, bool to_group)
{
    struct message order = { .type = MESSAGE_SIGNAL, .signal = { number, to_group } };

    channel_send(sandbox->bubblewrap.channel, &order, NULL);
}

static void pass_signal(struct sandbox *sandbox)
{
    struct signalfd_siginfo got;

    if (read(sandbox->signals, &got, sizeof(got)) != (ssize_t)sizeof(got))
        return;
    if (got.ssi_signo == SIGCONT)
        terminal_resume(&sandbox->terminal);
    if (got.ssi_signo == SIGCONT || got.ssi_signo == SIGWINCH) {
        terminal_resize(&sandbox->terminal);
        return;
    }
    if (got.ssi_signo == SIGTSTP)
        sandbox->suspend_asked = true;
    /* What a terminal sends is meant for the whole job. */
    signal_command(sandbox, (int)got.ssi_signo,
                   got.ssi_code == SI_KERNEL || got.ssi_signo == SIGTSTP);
}

/* The command has stopped. Stop too, so that the shell takes over; and stop the rest of our job,
 * which did not see Ctrl-Z, only if the user did type it. */
static void suspend(struct sandbox *sandbox)
{
    struct terminal *terminal = &sandbox->terminal;
    sigset_t stop;

    if (!sandbox->suspend_asked && !terminal->raw)
        return;
    terminal_release(terminal);
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    kill(terminal->suspend_typed ? 0 : getpid(), SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL); /* returns when we are continued */
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    sandbox->suspend_asked = terminal->suspend_typed = false;
    signal_command(sandbox, SIGCONT, true);
}

/* Until init has something other than a stop to report. */
static bool relay(struct sandbox *sandbox, struct message *report, struct err *err)
{
    for (;;) {
        struct pollfd fds[2 + TERMINAL_POLL_COUNT] = { { sandbox->bubblewrap.channel, POLLIN, 0 },
                                                       { sandbox->signals, POLLIN, 0 } };
        int wait_ms = terminal_before_poll(&sandbox->terminal, fds + 2);

        if (poll(fds, COUNT(fds), wait_ms) < 0 && errno != EINTR)
            return fail_errno(err, "cannot wait for the command");
        terminal_after_poll(&sandbox->terminal, fds + 2);
        if (fds[1].revents)
            pass_signal(sandbox);
        if (!fds[0].revents)
            continue;
        channel_receive(sandbox->bubblewrap.channel, report, NULL);
        if (report->type != MESSAGE_STOPPED)
            return report->type != MESSAGE_FAILED || channel_take_failure(report, err);
        suspend(sandbox);
    }
}

static void stop(struct sandbox *sandbox, struct sandbox_outcome *outcome)
{
    terminal_close(&sandbox->terminal);
    cgroup_measure(&sandbox->cgroup, outcome);
    bubblewrap_stop(&sandbox->bubblewrap, outcome);
    cgroup_remove(&sandbox->cgroup);
    publisher_stop(&sandbox->publisher);
}

bool sandbox_wait(struct sandbox *sandbox, struct sandbox_outcome *out, struct err *err)
{
    struct message report = { .type = MESSAGE_CLOSED };
    bool relayed = relay(sandbox, &report, err);

    /* With no report, init itself was killed, and the command with it. */
    *out = (struct sandbox_outcome){ .exit_status = EXIT_SIGNAL_BASE + SIGKILL };
    if (report.type == MESSAGE_ENDED) {
        out->timed_out = report.ending.timed_out;
        out->exit_status = out->timed_out ? SANDBOX_EXIT_TIMEOUT : report.ending.exit_status;
    }
    stop(sandbox, out);
    return relayed;
}

void sandbox_free(struct sandbox **sandbox)
{
    if (!*sandbox)
        return;
    stop(*sandbox, &(struct sandbox_outcome){ 0 });
    namespaces_close(&(*sandbox)->namespaces);
    fd_close(&(*sandbox)->signals);
    free(*sandbox);
    *sandbox = NULL;
}

bool sandbox_probe(const struct sandbox_limits *limits, struct err *err)
{
    OWNED(sandbox_free) struct sandbox *sandbox = NULL;
    char *const words[] = { "/bin/sh", "-c", ":", NULL }, *const nothing[] = { NULL };
    struct sandbox_command command = { .words = words, .environment = nothing, .limits = *limits };
    struct message report;
    sigset_t mask;

    sigemptyset(&mask);
    if (!sandbox_create(&(struct sandbox_network){ 0 }, &sandbox, err) ||
        !arm(sandbox, &command, &mask, err) || !say_go(sandbox, err))
        return false;
    channel_receive(sandbox->bubblewrap.channel, &report, NULL);
    if (report.type != MESSAGE_ENDED)
        return channel_take_failure(&report, err);
    return report.ending.exit_status == 0 ||
           fail(err, &ERR_NOT_SUPPORTED, "%s ended with status %d in the sandbox", words[0],
                report.ending.exit_status);
}
