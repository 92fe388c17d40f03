/* store/crowd.h: the index of blocks in which many tokens take turns. A row for each rare term
 * would cost a page for each event, so these terms are listed by hash instead: in one row for the
 * block at first, and by bucket once its epoch is over. docs/audit.md specifies the rows. */
#pragma once
#include "common/buf.h"
#include "store/index.h"

#define EPOCH_EVENTS 65536
#define CROWD_MAX_SIZE (64 * MIB) /* of an epoch's entries: 128 terms to an event */

/* An entry says that an event has a term, or one with the same hash. */
uint64_t crowd_hash(struct slice term);
void crowd_add_entry(uint64_t hash, int64_t seq, struct buf *entries);

/* Of the events from start on, which are all in one span. */
MUST_USE bool crowd_save(struct db *db, int64_t start, struct slice entries, struct err *err);
/* For pruning, with the same start. end is the next event, and all before it are going. */
MUST_USE bool crowd_remove(struct db *db, int64_t start, int64_t end, struct err *err);

/* Adds to *found, or replaces it if an earlier span of the range has the term. */
MUST_USE bool crowd_next_term(struct db *db, const struct span_range *range, struct slice term,
                              struct posting *found, struct err *err);

/* One epoch's entries, for checking block after block in one snapshot. Zeroed, it is ready. */
struct crowd_check {
    bool is_loaded;
    int64_t epoch_start;
    struct buf sorted;
};

/* Whether a search would find that entry. */
MUST_USE bool crowd_check_entry(struct crowd_check *check, struct db *db, uint64_t hash,
                                int64_t seq, bool *is_there, struct err *err);
void crowd_check_free(struct crowd_check *check);
