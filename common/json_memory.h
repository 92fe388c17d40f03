/* common/json_memory.h: jansson's allocator, which wipes, and a parser that can run out of it. */
#pragma once
#include <jansson.h>

#include "common/err.h"

/* For base_init. After it, what json_dumps() returns is not for free(): use json_write(). */
void json_memory_init(void);

/* In place of json_loadb, which loses a byte of a string, or reads past its end, if an allocation
 * fails. This fails only for lack of memory. Caller owns *out, which is NULL if text is not valid;
 * then fault, which may be NULL, says why. */
MUST_USE bool json_try_parse(struct slice text, size_t flags, json_t **out, json_error_t *fault,
                             struct err *err);

/* In place of json_pack, for a format with "s*": there json_pack takes a failed allocation for an
 * absent string, and leaves the member out. */
MUST_USE json_t *json_pack_whole(const char *format, ...);
