/* injector/process.h: the process's signals, limits and libraries. For the main thread. */
#pragma once
#include <poll.h>

#include "common/err.h"

/* Before any other thread starts. */
MUST_USE bool process_prepare(struct err *err);
void process_finish(void);

/* As poll(), and the only place where a signal is heard. */
void process_wait(struct pollfd *fds, size_t count, int64_t timeout_ms);

bool process_is_asked_to_stop(void);

/* Whether it is to stop without draining: on SIGINT, or a second SIGTERM where that counts. */
bool process_is_hurried(bool second_term_counts);
