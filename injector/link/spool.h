/* injector/link/spool.h: request records on their way to the broker. Any thread.
 *
 * The spool is a table of slots in files mapped into memory. Filling a slot costs no system call,
 * yet the record outlives the process from that moment. A slot is taken before a request leaves,
 * is numbered when the request ends, and is freed once the broker has it. Disk space is claimed
 * when the table grows, so a request that could begin can always be finished. */
#pragma once
#include "common/id.h"
#include "common/record.h"

struct spool;
struct spool_slot;

/* Locks folder, and queues what an earlier injector left there. limit bounds its files' size.
 * Caller owns *out. */
MUST_USE bool spool_open(const char *folder, size_t limit, struct spool **out, struct err *err);
void spool_close(struct spool **spool);

/* NULL if there is no room. Should the process die now, the record is delivered as it stands. */
MUST_USE struct spool_slot *spool_begin(struct spool *spool, const struct record *record);

/* Whether records take up three quarters of the limit. It takes no lock. */
bool spool_is_crowded(struct spool *spool);

/* Returns how many finished records now wait. */
size_t spool_finish(struct spool *spool, struct spool_slot *slot,
                    const struct record_result *result);

/* The next two are for one thread. */

/* Appends the oldest finished records, as many as fit, and returns their count. id names the
 * series that they are all numbered in. */
size_t spool_peek(struct spool *spool, char id[ID_SIZE], struct buf *batch);
/* Frees that many, now that the broker has them. */
void spool_drop(struct spool *spool, size_t count);

/* How many records have ever been finished, and dropped, by this process. */
void spool_progress(struct spool *spool, uint64_t *finished, uint64_t *dropped);

/* Writes changes to the disk. While that fails, spool_begin finds no room. */
void spool_sync(struct spool *spool);

/* A descriptor that is readable while spool_sync has work to do. Only for polling. */
int spool_bell(const struct spool *spool);
