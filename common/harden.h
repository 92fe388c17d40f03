/* common/harden.h: keeping a process's memory to itself. */
#pragma once
#include "common/err.h"

/* No core dumps, and no tracing or reading by other processes of the same user.
 * Children inherit the limit on core size. Call it before opening anything: it also fills the three
 * standard descriptors, if they are closed. */
MUST_USE bool harden_process(struct err *err);
