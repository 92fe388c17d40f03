/* clients/cli/nearest.h: which of some words was meant by one that is none of them. */
#pragma once
#include "common/slice.h"

/* Zeroed but for typed, it is ready. */
struct nearest {
    struct slice typed;
    struct slice best; /* borrowed; empty while nothing is near enough */
    size_t distance;   /* of best; 0 if it is what was typed */
};

/* Returns whether word is the new best. Of equals, the first stays. */
bool nearest_offer(struct nearest *nearest, struct slice word);
