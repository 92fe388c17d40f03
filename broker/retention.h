/* broker/retention.h: a thread that prunes the audit log to `audit.retention`, at once and hourly.
 */
#pragma once
#include "store/store.h"

struct retention;

/* Caller owns *out, which is NULL if keep_ms is 0. store must outlive it. */
MUST_USE bool retention_start(struct store *store, int64_t keep_ms, struct retention **out,
                              struct err *err);

/* Waits for one batch at most. Safe to repeat. */
void retention_stop(struct retention **retention);
