/* The secrets' values, the forms in which an upstream echoes them, and the search for those forms.
 * It shares nothing with the scrubber: it looks for the very bytes that an echo would have. */
#pragma once
#include "common/buf.h"

enum host {
    HOST_API, /* these two have a secret each */
    HOST_BOT,
    HOST_OTHER,
    HOST_TUNNEL,
    HOST_COUNT,
};

#define SECRET_COUNT 2

/* They are a hash of the input, so that no input can learn or hold them. */
void values_choose(struct slice input);

struct slice value_of(enum host host);
/* What the API puts in a field that is to be masked. */
struct slice field_value(void);

/* Appends text in the form that three letters name. The first is one of
 *     h H  hex, in either case          b c d  base64, after 0, 1 or 2 other bytes
 *     B    base64 for URLs
 * and the others are layers of escapes, the inner first:
 *     %  percent, of punctuation        P  of everything        m  of some letters too
 *     j  JSON                           u  \u, of everything    x  \x, of punctuation
 *     &  HTML, of punctuation           E  of everything        n  JSON, in wrapped lines
 * Any other letter changes nothing. From now on the values are looked for in that form too. */
void echo(struct slice text, struct slice letters, struct buf *out);

bool holds_value(struct slice text, enum host host);

/* Aborts if text holds any. */
void require_no_value(struct slice text, const char *where);
