/* store/sieve.h: a search's conditions. They are put to the index, to find the events worth
 * reading, and then to each of those, since the index is not signed. */
#pragma once
#include "common/arena.h"
#include "common/map.h"
#include "store/event.h"
#include "store/index.h"

/* Met by an event whose field has any one of some texts. */
struct condition {
    enum audit_field field;
    struct map by_term;
    struct choice *choices;
    int64_t *spans; /* each choice's next: apart, since a family has many to scan at each step */
    size_t count;
};

struct sieve {
    struct db *db;
    struct condition conditions[AUDIT_FIELD_COUNT + 2]; /* also the types and the family */
    size_t condition_count;
    bool has_period;
    struct period period;
    struct span_range range;
    struct arena arena;
    struct buf scratch;
};

/* Call sieve_free whatever the result. */
MUST_USE bool sieve_start(struct sieve *out, struct store_txn *txn, const struct audit_query *query,
                          struct err *err);
void sieve_free(struct sieve *sieve);

static inline bool sieve_passes_all(const struct sieve *sieve)
{
    return sieve->condition_count == 0 && !sieve->has_period;
}

struct candidates {
    int64_t span; /* SPAN_NONE after the last */
    struct span_set events;
    bool is_at_edge; /* some may be just outside the period */
};

/* Of the next span that has any. Not for a sieve that passes all. */
MUST_USE bool sieve_next(struct sieve *sieve, struct candidates *out, struct err *err);

bool sieve_passes(struct sieve *sieve, const struct event *event);
