#include "common/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The helpers return 0 or an error number, as posix_spawn's own functions do. */

static int give_fd(posix_spawn_file_actions_t *actions, int fd, int as)
{
    return fd < 0 ? posix_spawn_file_actions_addopen(actions, as, "/dev/null", O_RDWR, 0)
                  : posix_spawn_file_actions_adddup2(actions, fd, as);
}

/* By way of numbers above them all, since one may lie where another is to go. */
static int give_extras(const struct spawn *spawn, posix_spawn_file_actions_t *actions)
{
    int count = (int)spawn->extra_count, aside = SPAWN_FIRST_EXTRA_FD + count, error = 0;

    for (int i = 0; i < count; i++)
        aside = spawn->extras[i] < aside ? aside : spawn->extras[i] + 1;
    for (int i = 0; !error && i < count; i++)
        error = give_fd(actions, spawn->extras[i], aside + i);
    for (int i = 0; !error && i < count; i++)
        error = give_fd(actions, aside + i, SPAWN_FIRST_EXTRA_FD + i);
    return error ? error
                 : posix_spawn_file_actions_addclosefrom_np(actions, SPAWN_FIRST_EXTRA_FD + count);
}

static int plan_files(const struct spawn *spawn, posix_spawn_file_actions_t *actions)
{
    int error = give_fd(actions, spawn->input, STDIN_FILENO);

    if (!error)
        error = give_fd(actions, spawn->output, STDOUT_FILENO);
    if (!error && spawn->quiet)
        error = give_fd(actions, -1, STDERR_FILENO);
    if (!error)
        error = give_extras(spawn, actions);
    if (!error && spawn->folder)
        error = posix_spawn_file_actions_addchdir_np(actions, spawn->folder);
    return error;
}

static int plan_signals(const struct spawn *spawn, posix_spawnattr_t *attributes)
{
    short flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    sigset_t none, all;

    if (spawn->own_group)
        flags |= POSIX_SPAWN_SETPGROUP;
    sigemptyset(&none);
    sigfillset(&all);
    int error = posix_spawnattr_setsigmask(attributes, &none);
    if (!error)
        error = posix_spawnattr_setsigdefault(attributes, &all);
    return error ? error : posix_spawnattr_setflags(attributes, flags);
}

static int start_with(const struct spawn *spawn, posix_spawn_file_actions_t *actions, pid_t *out)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);

    if (error)
        return error;
    error = plan_files(spawn, actions);
    if (!error)
        error = plan_signals(spawn, &attributes);
    if (!error)
        error = posix_spawnp(out, spawn->program ? spawn->program : spawn->argv[0], actions,
                             &attributes, spawn->argv, spawn->env);
    posix_spawnattr_destroy(&attributes);
    return error;
}

bool spawn_start(const struct spawn *spawn, pid_t *out, struct err *err)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);

    if (!error) {
        error = start_with(spawn, &actions, out);
        posix_spawn_file_actions_destroy(&actions);
    }
    errno = error;
    return !error || fail_errno(err, "cannot run %s", spawn->argv[0]);
}

/* Whichever end of a pipe closes first, the other signals its owner. PR_SET_PDEATHSIG would reach
 * only the child itself, and posix_spawn cannot set it. */
bool tether_group(pid_t leader, struct tether *out, struct err *err)
{
    if (pipe2(out->ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    for (size_t i = 0; i < COUNT(out->ends); i++) {
        if (fcntl(out->ends[i], F_SETOWN, -leader) != 0 ||
            fcntl(out->ends[i], F_SETSIG, SIGKILL) != 0 ||
            fcntl(out->ends[i], F_SETFL, O_ASYNC) != 0)
            return fail_errno(err, "cannot watch over it");
    }
    return true;
}

void tether_release(struct tether *tether)
{
    for (size_t i = 0; i < COUNT(tether->ends); i++) {
        if (tether->ends[i] >= 0)
            fcntl(tether->ends[i], F_SETOWN, 0);
    }
    fd_close(&tether->ends[0]);
    fd_close(&tether->ends[1]);
}

bool spawn_reap(pid_t pid, int *status)
{
    return waitpid(pid, status, WNOHANG) == pid;
}

void spawn_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

void spawn_describe_exit(int status, char out[SPAWN_EXIT_TEXT_SIZE])
{
    if (WIFSIGNALED(status))
        snprintf(out, SPAWN_EXIT_TEXT_SIZE, "was killed by signal %d", WTERMSIG(status));
    else
        snprintf(out, SPAWN_EXIT_TEXT_SIZE, "exited with status %d", WEXITSTATUS(status));
}
