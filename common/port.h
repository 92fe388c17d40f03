/* common/port.h: listening on a TCP port. */
#pragma once
#include "common/address.h"

/* Listens on *address, and fills in its port. One in use is tried again for patience_ms.
 * Caller closes *out. */
MUST_USE bool claim_port(struct address *address, int64_t patience_ms, int *out, struct err *err);

/* Raises the limit on open files as far as it goes, for a process with many connections. */
void raise_file_limit(void);
