/* broker/review/tally.h: counts by key, in bounded memory.
 *
 * Agents choose some of the keys. Once a tally is full, new keys share one row, so the totals and
 * the rows that it has stay exact. */
#pragma once
#include "common/arena.h"
#include "common/json.h"
#include "common/map.h"

#define TALLY_MAX_ROWS 10000
#define TALLY_MAX_COUNTS 4

struct tally_row {
    struct slice key; /* a JSON array */
    int64_t counts[TALLY_MAX_COUNTS];
    struct tally_row *next;
};

/* Zeroed but for the names, which end with NULL, it is empty. It must not move once it is used. */
struct tally {
    const char *const *key_names, *const *count_names;
    struct tally_row *rows, overflow;
    size_t key_bytes;
    struct map by_key;
    struct buf scratch;
    struct arena arena;
};

/* key has the JSON text of a value for each of key_names; an empty one is null. The row lasts as
 * long as the tally. NULL without memory. */
MUST_USE struct tally_row *tally_row(struct tally *tally, const struct slice *key);

/* Adds one to a count of that row. */
MUST_USE bool tally_add(struct tally *tally, const struct slice *key, size_t count,
                        struct err *err);

/* Sets into[name] to {total, items, others}, with the limit largest rows as items. */
MUST_USE bool tally_write(const struct tally *tally, size_t limit, json_t *into, const char *name,
                          struct err *err);

void tally_free(struct tally *tally);
