/* injector/scrub/escapes.h: the ways in which text spells one character with several. */
#pragma once
#include "common/slice.h"

#define ESCAPE_MAX_LEN 12 /* for each byte that it spells, as in "&#x0000002F;" */

struct escaping {
    uint8_t introducer;
    /* Decodes the escape at the start of text into out, setting *out_len. Returns the bytes that
     * it spans, never fewer than *out_len; or 0 if there is none. */
    size_t (*decode)(struct slice text, uint8_t out[4], size_t *out_len);
};

/* Percent, JSON and HTML. */
extern const struct escaping escapings[3];

/* Whether text has the introducer of any. */
bool may_hold_escape(struct slice text);
