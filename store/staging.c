#include "store/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/db.h"

#define INFIX ".partial-"

static bool fail_taken(const char *path, struct err *err)
{
    err_set(err, &ERR_CONFLICT, "%s already exists, or its -wal, -shm or -journal file does", path);
    return fail_hint(err, "Locum never overwrites a file. Choose another name, or move it aside.");
}

bool staging_check_free(const char *path, struct err *err)
{
    return !db_files_exist(path) || fail_taken(path, err);
}

bool staging_create(const char *target, struct staging *out, struct err *err)
{
    char path[PATH_MAX];
    int len = snprintf(path, sizeof(path), "%s" INFIX "XXXXXX", target);

    if (len < 0 || (size_t)len >= sizeof(path))
        return fail(err, &ERR_INVALID, "the path is longer than the system allows");

    OWNED(fd_close) int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        err_set(err, &ERR_INVALID, "cannot create %s: %s", target, strerror(errno));
        return fail_hint(err,
                         "Choose a folder that exists and that the broker's user can write to.");
    }
    memcpy(out->path, path, (size_t)len + 1);
    return true;
}

static bool sync_path(const char *path, struct err *err)
{
    OWNED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);

    /* Some file systems cannot sync a folder, and say EINVAL. */
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        return fail_errno(err, "cannot sync %s", path);
    return true;
}

/* For a file system with no hard links: claims the name with an empty file, then replaces that. */
static bool claim_and_rename(const char *path, const char *target)
{
    OWNED(fd_close) int fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    if (rename(path, target) == 0)
        return true;
    int cause = errno;
    unlink(target);
    errno = cause;
    return false;
}

bool staging_publish(struct staging *staging, const char *target, struct err *err)
{
    char folder[PATH_MAX];

    if (!sync_path(staging->path, err))
        return false;
    if (link(staging->path, target) != 0 && !claim_and_rename(staging->path, target))
        return errno == EEXIST ? fail_taken(target, err)
                               : fail_errno(err, "cannot create %s", target);
    memcpy(folder, staging->path, sizeof(folder));
    staging_discard(staging);
    return sync_path(dirname(folder), err);
}

void staging_discard(struct staging *staging)
{
    if (staging->path[0])
        db_remove_files(staging->path);
    staging->path[0] = '\0';
}

void staging_sweep(const char *target)
{
    char prefix[PATH_MAX];
    int len = snprintf(prefix, sizeof(prefix), "%s" INFIX, target);
    char *slash = len > 0 && (size_t)len < sizeof(prefix) ? strrchr(prefix, '/') : NULL;

    if (!slash)
        return;
    *slash = '\0';

    DIR *folder = opendir(prefix);
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (slice_starts(slice_of(entry->d_name), slice_of(slash + 1)))
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}
