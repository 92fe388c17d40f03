/* injector/worker.h: a thread with its own loop, connections and cache. */
#pragma once
#include "injector/pipeline/pipeline.h"

struct worker;

/* Each is -1 if there is none. */
struct worker_sockets {
    int proxy, local_proxy, runs;
};

/* Borrows services. Caller owns *out. */
MUST_USE bool worker_start(const struct services *services, struct worker **out, struct err *err);

/* Each of these returns once the worker's thread has done it. */
void worker_apply(struct worker *worker, const struct news *news);
MUST_USE bool worker_listen(struct worker *worker, const struct worker_sockets *sockets,
                            struct err *err);
/* Takes no more connections, and closes each of its own once that has no request open. The
 * listening sockets may then be closed. */
void worker_drain(struct worker *worker);
bool worker_is_drained(struct worker *worker);
/* Cuts and records every open request, and takes no more. Nothing may be asked of it after this. */
void worker_stop(struct worker *worker);

/* Does not wait for the worker's thread. */
const struct traffic *worker_traffic(const struct worker *worker);

/* After worker_stop. It may have to wait for a name that is still being looked up. */
void worker_free(struct worker **worker);
