/* store/summary.h: what the index says of one block: its times, and which events have each term. */
#pragma once
#include "common/arena.h"
#include "common/map.h"
#include "store/block.h"
#include "store/crowd.h"
#include "store/event.h"

/* Event i of the block is bit i % 8 of byte i / 8. */
struct event_set {
    uint8_t bits[BLOCK_MAX_EVENTS / 8];
};

static inline bool event_set_has(const struct event_set *set, size_t index)
{
    return (set->bits[index / 8] >> (index % 8)) & 1;
}

/* Of event index, which must be within a block's `times`. */
int64_t stored_time(struct slice times, size_t index);

struct term {
    struct slice text;
    enum audit_field field;
    struct event_set events;
    size_t uses;
    struct term *next;
};

/* Zeroed, it is empty. */
struct summary {
    size_t count; /* of events */
    int64_t min_time_ms, max_time_ms;
    uint8_t times[BLOCK_MAX_EVENTS * TIME_SIZE];
    struct term *terms;
    struct map by_text;
    struct {
        struct slice value;
        struct term *term;
    } latest[AUDIT_FIELD_COUNT]; /* most events repeat the one before */
    struct buf scratch;
    struct arena arena;
};

static inline struct slice summary_times(const struct summary *summary)
{
    return slice_make(summary->times, summary->count * TIME_SIZE);
}

/* Adds the next event, of at most BLOCK_MAX_EVENTS. */
MUST_USE bool summary_add(struct summary *summary, const struct event *event, int64_t time_ms,
                          struct err *err);

MUST_USE bool summary_save(const struct summary *summary, struct db *db, int64_t first_seq,
                           struct err *err);

/* Takes the block's events out of the index, for a block that is being pruned. */
MUST_USE bool summary_remove(const struct summary *summary, struct db *db, int64_t first_seq,
                             struct err *err);

/* Sets *hidden to the index of the first event that the stored index would hide from a search,
 * or to summary->count. */
MUST_USE bool summary_check(const struct summary *summary, struct db *db, int64_t first_seq,
                            struct crowd_check *crowd, size_t *hidden, struct err *err);

/* Leaves it empty. */
void summary_free(struct summary *summary);
