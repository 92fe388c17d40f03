#include "injector/run/socket.h"

#include <sys/stat.h>

#include "common/file.h"

#define SHARED_MODE 0666

static bool is_taken(const char *path)
{
    OWNED(fd_close) int probe = -1;
    struct err ignored;

    return unix_connect_for_packets(path, &probe, &ignored);
}

/* A token alone must not be enough, since the agent knows it and could pass it to another user. */
static bool share(const struct paths *paths, struct err *err)
{
    struct stat folder;

    if (stat(paths->run_dir, &folder) != 0)
        return fail_errno(err, "cannot read %s", paths->run_dir);
    if (folder.st_mode & S_IRWXO) {
        err_set(err, &ERR_INVALID, "%s is open to every user", paths->run_dir);
        return fail_hint(err, "Give it mode 750, and the group " SERVICE_RUN_GROUP ".");
    }
    return chmod(paths->run_socket, SHARED_MODE) == 0 ||
           fail_errno(err, "cannot share %s", paths->run_socket);
}

bool run_socket_claim(const struct paths *paths, int *out, struct err *err)
{
    *out = -1;
    if (!paths_create(paths, err))
        return false;
    if (is_taken(paths->run_socket)) {
        err_set(err, &ERR_CONFLICT, "another process listens on %s", paths->run_socket);
        return fail_hint(err, "Give this injector a LOCUM_HOME of its own.");
    }
    if (unix_listen_for_packets(paths->run_socket, out, err) &&
        (!paths->service || share(paths, err)))
        return true;
    fd_close(out);
    return false;
}
