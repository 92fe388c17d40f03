/* clients/text.h: any bytes, made fit for JSON or for a shell. */
#pragma once
#include "common/json.h"

/* Appends as many bytes, with '?' for NUL and for malformed UTF-8. */
void text_make_valid(struct slice text, struct buf *out);

/* The same as a string. Caller owns it; NULL without memory. */
MUST_USE json_t *text_to_json(struct slice text);

/* Appends it as one word of a POSIX shell, quoted if it has to be. */
void shell_quote(struct slice word, struct buf *out);
