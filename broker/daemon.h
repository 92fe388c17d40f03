/* broker/daemon.h: the broker's life, from reading its configuration to its last file closed. */
#pragma once
#include "common/err.h"

struct daemon;

/* Returns once the API answers and the injector holds a lease. passphrase_fd may be -1.
 * Call daemon_stop whatever the result. */
MUST_USE bool daemon_start(int passphrase_fd, struct daemon **out, struct err *err);

/* Returns when the broker has been told to stop; after SIGTERM, once it has drained. */
void daemon_run(struct daemon *daemon);

void daemon_stop(struct daemon **handle);
