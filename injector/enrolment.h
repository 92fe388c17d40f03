/* injector/enrolment.h: the key that a remote injector shows its brokers. */
#pragma once
#include "common/err.h"

/* Caller frees *out, whose bytes are terminated. */
MUST_USE bool enrolment_read_key(const char *path, struct buf *out, struct err *err);

/* Makes the key if there is none, and prints the entry for a broker's link.injectors. */
MUST_USE bool enrolment_print(const char *name, const char *path, struct err *err);
