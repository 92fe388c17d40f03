/* store/group.h: changes from many threads that share one commit: one signed head, one sync. */
#pragma once
#include "store/store.h"

/* Makes one change, with its audit event, and neither commits nor ends txn. It may run on another
 * thread, and more than once: only its last run counts. */
typedef bool store_work(struct store_txn *txn, void *context, struct err *err);

/* As store_write, work and store_commit: on success the change is on disk. A work that fails
 * leaves nothing behind and does not affect the others. A commit that fails fails them all. */
MUST_USE bool store_write_grouped(struct store *store, store_work *work, void *context,
                                  struct err *err);
