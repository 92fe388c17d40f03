/* store/verify.h: the check of one block, which pruning shares. */
#pragma once
#include "store/summary.h"

/* Moves the verdict past the block, or blames an event. It fails only if it cannot tell.
 * summary starts empty, and the caller frees it. */
MUST_USE bool verify_block(struct db *db, const struct block *block, struct audit_verdict *verdict,
                           struct crowd_check *crowd, struct summary *summary, struct err *err);
