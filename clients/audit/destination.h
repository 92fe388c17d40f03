/* clients/audit/destination.h: where an export goes, so that a failed one never looks whole. */
#pragma once
#include "common/err.h"

struct destination {
    int fd;                    /* -1 for standard output */
    char *path, *partial_path; /* NULL unless it is a regular file, written under the second name */
    bool is_started, is_whole;
};

#define DESTINATION_NONE ((struct destination){ .fd = -1 })

/* A NULL path, or "-", is standard output. Call destination_close whatever the result. */
MUST_USE bool destination_open(const char *path, struct destination *out, struct err *err);

/* text is whole lines. A terminal gets them escaped. */
MUST_USE bool destination_write(struct destination *destination, struct slice text,
                                struct err *err);

/* A file takes its name only now, with its bytes on disk. */
MUST_USE bool destination_finish(struct destination *destination, struct err *err);

/* Unless it was finished, removes the partial file, or ends a stream with a line that says so. */
void destination_close(struct destination *destination);
