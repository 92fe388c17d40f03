/* injector/scrub/needles.h: finding a secret's values as they are, in hex, and in base64 of either
 * alphabet at any alignment.
 *
 * An agent can have an upstream echo a guess a million times and time the answer. So the search
 * does the same work for any guess until it has a whole window right: 24 characters in a row near
 * a form's end, or as many as a shorter value has. The rest is compared in constant time. */
#pragma once
#include "common/buf.h"

/* The bytes that can occur inside some form of a value. Each level includes those before it. */
enum alphabet {
    ALPHABET_TOKEN,   /* what keys and their escapes are usually made of */
    ALPHABET_VISIBLE, /* all but spaces and control characters */
    ALPHABET_LINE,    /* all but line ends */
    ALPHABET_ANY,
};

/* The first alphabet that has each byte. */
const uint8_t *alphabet_table(void);

/* Which bytes of a text are to be masked. It takes no memory until one is. */
struct marks {
    struct buf flags; /* empty, or one for each byte of the text */
    size_t len;       /* of the text */
};

/* Forgets all marks. */
void marks_reset(struct marks *marks, size_t text_len);
/* Failure shows in buf_ok(&marks->flags). */
void marks_add(struct marks *marks, size_t start, size_t end);

struct needles;

/* Copies the values, none of which is empty. Caller owns the result; NULL without memory. */
MUST_USE struct needles *needles_make(const struct slice *values, size_t count);
void needles_free(struct needles **needles);

enum alphabet needles_alphabet(const struct needles *needles);
size_t needles_shortest(const struct needles *needles);
size_t needles_longest_value(const struct needles *needles);

/* Returns how many places took a closer look, which is all that its time depends on but text.len.
 */
size_t needles_mark(const struct needles *needles, struct slice text, struct marks *marks);
