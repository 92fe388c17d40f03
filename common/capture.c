#include "common/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <unistd.h>

#include "common/clock.h"

#define POLL_MS 10

struct child {
    pid_t pid;
    bool own_group;
    int output;
};

static bool is_set(const atomic_bool *flag)
{
    return flag && atomic_load(flag);
}

/* Takes what is in the pipe, waiting briefly for the first bytes. Closes it at its end. */
static void read_available(int *pipe, int wait_ms, struct buf *out)
{
    struct pollfd readable = { .fd = *pipe, .events = POLLIN };
    uint8_t chunk[512];

    for (; buf_ok(out) && poll(&readable, 1, wait_ms) > 0; wait_ms = 0) {
        ssize_t got = read(*pipe, chunk, sizeof(chunk));

        if (got <= 0) {
            fd_close(pipe);
            break;
        }
        buf_add(out, slice_make(chunk, (size_t)got));
    }
    sodium_memzero(chunk, sizeof(chunk));
}

static void end_child(const struct child *child)
{
    if (child->own_group)
        kill(-child->pid, SIGKILL);
    spawn_kill(child->pid);
}

/* It waits for the exit, not for the pipe's end: an agent that the command starts (gpg's, say)
 * may hold the pipe open. */
static bool collect(struct child *child, int64_t timeout_ms, const atomic_bool *cancelled,
                    struct buf *out, struct err *err)
{
    OWNED(tether_release) struct tether tether = TETHER_NONE;
    int64_t deadline = clock_steady_ms() + timeout_ms;
    char limit[DURATION_TEXT_SIZE], how[SPAWN_EXIT_TEXT_SIZE];
    int status = 0;
    bool ended = false;

    if (child->own_group && !tether_group(child->pid, &tether, err)) {
        end_child(child);
        return false;
    }
    while (!ended && buf_ok(out) && !is_set(cancelled) && clock_steady_ms() < deadline) {
        ended = spawn_reap(child->pid, &status);
        read_available(&child->output, ended ? 0 : POLL_MS, out);
    }
    if (!ended)
        end_child(child);
    duration_format(timeout_ms, limit);
    spawn_describe_exit(status, how);
    if (!buf_ok(out))
        return fail_buf(err, out, &ERR_INVALID, "printed more than %zu bytes", out->limit);
    if (!ended && is_set(cancelled))
        return fail(err, &ERR_INVALID, "was stopped");
    if (!ended)
        return fail(err, &ERR_INVALID, "did not finish within %s", limit);
    return status == 0 || fail(err, &ERR_INVALID, "%s", how);
}

bool capture_output_unless(const atomic_bool *cancelled, struct spawn spawn, int64_t timeout_ms,
                           struct buf *out, struct err *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    struct child child = { .own_group = spawn.own_group, .output = ends[0] };
    spawn.output = ends[1];
    bool ok = spawn_start(&spawn, &child.pid, err);

    fd_close(&ends[1]);
    if (ok)
        ok = collect(&child, timeout_ms, cancelled, out, err) ||
             fail_context(err, "%s", spawn.argv[0]);
    else
        err->kind = &ERR_INVALID;
    fd_close(&child.output);
    return ok;
}

bool capture_output(struct spawn spawn, int64_t timeout_ms, struct buf *out, struct err *err)
{
    return capture_output_unless(NULL, spawn, timeout_ms, out, err);
}
