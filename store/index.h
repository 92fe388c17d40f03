/* store/index.h: the audit log's index. For each span of events it has a bit for each that has a
 * term, and for each that began in a tick. So a search costs the same however small the commits
 * were. docs/audit.md specifies the rows. */
#pragma once
#include "store/block.h"

#define SPAN_MAX (COUNTER_MAX / SPAN_EVENTS)
#define SPAN_NONE (-1)

/* Event seq is in span seq / SPAN_EVENTS, at place seq % SPAN_EVENTS. */
struct span_set {
    uint64_t words[SPAN_EVENTS / 64];
};

static inline bool span_set_has(const struct span_set *set, size_t place)
{
    return (set->words[place / 64] >> (place % 64)) & 1;
}

static inline void span_set_add(struct span_set *set, size_t place)
{
    set->words[place / 64] |= UINT64_C(1) << (place % 64);
}

static inline void span_set_drop(struct span_set *set, size_t place)
{
    set->words[place / 64] &= ~(UINT64_C(1) << (place % 64));
}

void span_set_unite(struct span_set *set, const struct span_set *other);
void span_set_subtract(struct span_set *set, const struct span_set *other);
/* False if that leaves it empty. */
bool span_set_intersect(struct span_set *set, const struct span_set *other);
int64_t span_set_count_shared(const struct span_set *set, const struct span_set *other);

/* Adds the events of a stored set, which may be any bytes. */
void span_set_read(struct span_set *set, struct slice stored);

/* Names a row: of a term, or of a tick if term is empty. */
struct index_key {
    int64_t span;
    struct slice term;
    int64_t tick;
};

/* A missing row is an empty set, both ways. */
MUST_USE bool index_load(struct db *db, const struct index_key *key, struct span_set *out,
                         struct err *err);
MUST_USE bool index_save(struct db *db, const struct index_key *key, const struct span_set *set,
                         struct err *err);

#define INDEX_TERMS_AT_ONCE 16

/* Loads from 1 to that many rows of terms, in one round trip. */
MUST_USE bool index_load_terms(struct db *db, int64_t span, const struct slice *terms, size_t count,
                               struct span_set *out, struct err *err);

/* The spans that are still to be searched, from low to high, and from which end. */
struct span_range {
    int64_t low, high;
    bool descending;
};

struct posting {
    int64_t span; /* or SPAN_NONE */
    struct span_set events;
};

/* The range's first span that has the term, here or in a crowd (store/crowd.h). */
MUST_USE bool index_next_term(struct db *db, const struct span_range *range, struct slice term,
                              struct posting *out, struct err *err);

/* since_ms <= time < until_ms */
struct period {
    int64_t since_ms, until_ms;
};

struct span_times {
    int64_t span; /* or SPAN_NONE */
    int64_t min_ms, max_ms;
};

/* The range's first span whose times overlap the period. Times do not rise with seq, since a
 * request is logged when it ends and clocks step, so there is no search by halves. */
MUST_USE bool index_next_span(struct db *db, const struct span_range *range, struct period period,
                              struct span_times *out, struct err *err);

/* The span's ticks that overlap the period, as rows of the tick and its stored set. */
MUST_USE struct db_rows index_ticks(struct db *db, int64_t span, struct period period);
