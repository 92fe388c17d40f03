/* injector/scrub/scrubber.h: masking secrets in bytes that come a piece at a time.
 *
 * A value may straddle two pieces, so the end of each is held back. How much must not depend on
 * how like the value it looks, or an agent could read the value from the delays of its guesses.
 * What is held is therefore any trailing run of characters that a credential could have, until a
 * delimiter, the end, or a bound that is set by the values' lengths and by whether the run has
 * escapes. */
#pragma once
#include "common/arena.h"
#include "injector/scrub/search.h"

#define SCRUB_MASK '*'

struct scrubber {
    struct search search;
    size_t bound; /* what is held of a long run: more than any form that could lie there */
    struct buf held, masked;
    struct buf held_flags; /* marks on what is held, from values that began before it */
    bool in_mask;
    bool was_cut; /* what is held is the rest of a long run */
    uint32_t mask_count;
    /* Gets the bytes in order, never an empty piece, and the same count in the end. */
    void (*emit)(void *context, struct slice bytes);
    void *context;
};

/* Borrows sets. With none, it passes everything straight on. */
void scrubber_init(struct scrubber *scrubber, const struct needles *const *sets, size_t set_count,
                   void (*emit)(void *context, struct slice bytes), void *context);

/* As search_add_sets, for one that began with some. It may be called between any two pieces. */
void scrubber_add_sets(struct scrubber *scrubber, const struct needles *const *sets,
                       size_t set_count);

/* Drops what is held. */
void scrubber_free(struct scrubber *scrubber);

/* These fail only without memory, and then the message must be broken off. */

/* last: nothing follows, so nothing is held. */
MUST_USE bool scrubber_feed(struct scrubber *scrubber, struct slice bytes, bool last);

/* For a whole text apart from the stream: if it has a secret, *text becomes a masked copy. */
MUST_USE bool scrubber_clean(struct scrubber *scrubber, struct slice *text, struct arena *arena);
