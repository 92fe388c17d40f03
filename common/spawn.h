/* common/spawn.h: starting a child that inherits only what it is given. No shell is involved. */
#pragma once
#include <sys/types.h>

#include "common/err.h"

#define SPAWN_FIRST_EXTRA_FD 3
#define SPAWN_EXIT_TEXT_SIZE 64

struct spawn {
    char *const *argv;   /* argv[0] is looked for on PATH if it has no slash */
    const char *program; /* if it is not NULL, it is run in place of argv[0] */
    char *const *env;
    const char *folder; /* NULL: this process's own */
    int input, output;  /* -1: /dev/null. */
    bool quiet;         /* standard error is /dev/null, and not shared */
    const int *extras;  /* become SPAWN_FIRST_EXTRA_FD and those after it */
    size_t extra_count;
    bool own_group; /* so that the terminal's signals do not reach it */
};

MUST_USE bool spawn_start(const struct spawn *spawn, pid_t *out, struct err *err);

/* While it holds, the kernel kills a process group if this process ends, however it ends. */
struct tether {
    int ends[2];
};

#define TETHER_NONE ((struct tether){ { -1, -1 } })

/* leader was started with own_group. Call tether_release whatever the result. */
MUST_USE bool tether_group(pid_t leader, struct tether *out, struct err *err);

/* Lets the group live. Safe to repeat. */
void tether_release(struct tether *tether);

/* Whether the child has ended; if so it is reaped, and *status is as waitpid gives it. */
bool spawn_reap(pid_t pid, int *status);

/* Ends the child at once, and reaps it. */
void spawn_kill(pid_t pid);

/* "exited with status 1", "was killed by signal 9". */
void spawn_describe_exit(int status, char out[SPAWN_EXIT_TEXT_SIZE]);
