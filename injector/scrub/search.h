/* injector/scrub/search.h: finding needles in a text, and under up to two layers of escapes. */
#pragma once
#include "injector/scrub/needles.h"

#define SEARCH_DEPTH 2
#define SEARCH_TEXT_MAX_LEN (2 * MIB)

struct search {
    const struct needles *const *sets;  /* borrowed */
    const struct needles *const *added; /* the same */
    size_t set_count, added_count, shortest, longest_value;
    enum alphabet alphabet;
    const uint8_t *alphabets;
    struct marks marks[SEARCH_DEPTH + 1]; /* the first is the result */
    struct buf decoded[SEARCH_DEPTH];
};

void search_init(struct search *search, const struct needles *const *sets, size_t set_count);
/* Looks for these too from now on, in place of any that were added before. */
void search_add_sets(struct search *search, const struct needles *const *sets, size_t set_count);
void search_free(struct search *search);

/* Whether c can be part of any form of any value. */
static inline bool search_could_contain(const struct search *search, uint8_t c)
{
    return search->alphabets[c] <= search->alphabet;
}

/* Sets search.marks[0]. False without memory, when the text must not be passed on. */
MUST_USE bool search_run(struct search *search, struct slice text);

/* The same, for a text that begins in the middle of a run, and so perhaps of an escape. */
MUST_USE bool search_run_after_cut(struct search *search, struct slice text);
