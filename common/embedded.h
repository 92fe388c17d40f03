/* common/embedded.h: files built into an executable by config/build/embed.sh. */
#pragma once
#include "common/slice.h"

/* A table of these ends with a NULL name. */
struct embedded_file {
    const char *name; /* its path within the embedded folder */
    struct slice bytes;
};
