/* broker/callers.h: how many of a server's connections each identity holds. Any thread. */
#pragma once
#include <pthread.h>

#include "common/err.h"
#include "common/map.h"

struct callers {
    pthread_mutex_t mutex;
    struct map by_name;
};

#define CALLERS_INIT ((struct callers){ .mutex = PTHREAD_MUTEX_INITIALIZER })

struct caller;

/* Counts one more, unless name has limit already. */
MUST_USE bool callers_enter(struct callers *callers, const char *name, unsigned limit,
                            struct caller **out, struct err *err);
/* Safe to repeat. */
void callers_leave(struct callers *callers, struct caller **caller);
void callers_free(struct callers *callers);
