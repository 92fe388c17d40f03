#include "broker/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"

#define LOCK_WAIT_MS (15 * SECOND_MS)
#define DATA_LOCK_WAIT_MS (2 * SECOND_MS)
#define RETRY_MS 10

static bool broker_answers(const struct paths *paths)
{
    OWNED(fd_close) int fd = -1;
    struct err ignored;

    return unix_connect(paths->admin_socket, &fd, &ignored);
}

/* Fails with errno EWOULDBLOCK if another broker keeps it. */
static bool take_lock(int fd, const struct paths *paths, int64_t wait_ms)
{
    int64_t deadline = clock_steady_ms() + wait_ms;

    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return false;
        if (broker_answers(paths) || clock_steady_ms() > deadline) {
            errno = EWOULDBLOCK;
            return false;
        }
        clock_sleep_ms(RETRY_MS);
    }
    return true;
}

bool claim_folders(const struct paths *paths, struct claim *out, struct err *err)
{
    out->run_lock = open(paths->lock_file, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (out->run_lock < 0 || !take_lock(out->run_lock, paths, LOCK_WAIT_MS)) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock %s", paths->lock_file);
        err_set(err, &ERR_CONFLICT, "a broker is already running: it holds %s", paths->lock_file);
        return fail_hint(err, "'locum status' shows it, and 'locum stop' stops it.");
    }

    /* Two logins can share a store and differ in their runtime folders. */
    out->data_lock = open(paths->data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (out->data_lock < 0 || !take_lock(out->data_lock, paths, DATA_LOCK_WAIT_MS)) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "cannot lock %s", paths->data_dir);
        err_set(err, &ERR_INVALID, "a broker with its sockets elsewhere is using %s",
                paths->data_dir);
        return fail_hint(err, "Set XDG_RUNTIME_DIR as it was when that broker started.");
    }
    return true;
}

void claim_release(struct claim *claim)
{
    fd_close(&claim->data_lock);
    fd_close(&claim->run_lock);
}

bool claim_is_intact(const struct claim *claim)
{
    struct stat status;

    return fstat(claim->run_lock, &status) == 0 && status.st_nlink > 0;
}
