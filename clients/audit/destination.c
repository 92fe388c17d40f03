#include "clients/audit/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/output.h"
#include "common/audit/export_line.h"
#include "common/file.h"
#include "common/textfile.h"

static int descriptor(const struct destination *destination)
{
    return destination->fd >= 0 ? destination->fd : STDOUT_FILENO;
}

static bool open_partial(const char *path, bool exists, struct destination *out, struct err *err)
{
    char *partial = NULL;

    /* It is the file behind a link that is replaced. */
    out->path = exists ? realpath(path, NULL) : strdup(path);
    if (!out->path || asprintf(&partial, "%s.partial-XXXXXX", out->path) < 0)
        return fail_errno(err, "cannot write %s", path);
    out->fd = mkostemp(partial, O_CLOEXEC);
    if (out->fd < 0) {
        err_set_errno(err, "cannot write %s", path);
        free(partial);
        return false;
    }
    out->partial_path = partial;
    return true;
}

/* The file behind such a name is the shell's to empty, or to add to. */
static bool names_descriptor(struct slice path, uint64_t *number)
{
    *number = slice_is(path, "/dev/stdout") ? STDOUT_FILENO : STDERR_FILENO;
    if (slice_take_prefix(&path, S("/dev/fd/")) || slice_take_prefix(&path, S("/proc/self/fd/")))
        return slice_to_u64(path, INT_MAX, number);
    return slice_is(path, "/dev/stdout") || slice_is(path, "/dev/stderr");
}

bool destination_open(const char *path, struct destination *out, struct err *err)
{
    struct stat status;
    uint64_t number = 0;

    *out = DESTINATION_NONE;
    if (!path || strcmp(path, "-") == 0)
        return true;
    if (names_descriptor(slice_of(path), &number)) {
        out->fd = fcntl((int)number, F_DUPFD_CLOEXEC, 0);
        return out->fd >= 0 || fail_errno(err, "cannot write %s", path);
    }

    bool exists = stat(path, &status) == 0;
    if (!exists || S_ISREG(status.st_mode))
        return open_partial(path, exists, out, err);
    out->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return out->fd >= 0 || fail_errno(err, "cannot write %s", path);
}

bool destination_write(struct destination *destination, struct slice text, struct err *err)
{
    destination->is_started = true;
    if (isatty(descriptor(destination))) {
        while (text.len > 0) {
            struct slice line = slice_head(text, slice_find(text, '\n') + 1);

            text = slice_skip(text, line.len);
            print_line("%.*s", SLICE_ARG(text_without_line_end(line)));
        }
        return output_flush(err);
    }
    if (fd_write_all(descriptor(destination), text))
        return true;
    if (errno == EPIPE)
        return fail(err, &ERR_OUTPUT_CLOSED, "the reader of the export left");
    return fail_errno(err, "cannot write %s", destination->path ? destination->path : "the export");
}

bool destination_finish(struct destination *destination, struct err *err)
{
    if (destination->partial_path && fsync(destination->fd) != 0)
        return fail_errno(err, "cannot write %s", destination->path);
    destination->is_whole = !destination->partial_path ||
                            file_rename(destination->partial_path, destination->path, err);
    return destination->is_whole;
}

void destination_close(struct destination *destination)
{
    if (!destination->is_whole && destination->partial_path)
        unlink(destination->partial_path);
    else if (!destination->is_whole && destination->is_started &&
             !fd_write_all(descriptor(destination), S(EXPORT_FAILED "\n")) && errno != EPIPE)
        print_warning("what was written of the export is incomplete");
    fd_close(&destination->fd);
    string_free(&destination->path);
    string_free(&destination->partial_path);
}
