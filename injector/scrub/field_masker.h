/* injector/scrub/field_masker.h: masking the values of named fields in JSON as it streams.
 *
 * A field's value is masked if it is a string or a list of strings. The masker follows strings
 * and not nesting, so depth costs nothing, it holds nothing back, and it reads any run of JSON
 * texts: JSON Lines, server-sent events or JSONP. A line's end also ends a string, so a stray quote
 * in one line does not hide the fields of the next. */
#pragma once
#include "common/policy/secret.h"
#include "injector/scrub/kernels.h"

struct field_masker {
    const char *const *names;
    size_t name_count;
    struct ascii_set initials; /* what the spelling of a name can start with */
    const struct kernels *kernels;
    enum masker_state {
        MASKER_OUTSIDE,
        MASKER_IN_STRING,
        MASKER_AFTER_NAME, /* after a string that is one of names */
        MASKER_AFTER_COLON,
        MASKER_IN_LIST,
        MASKER_IN_VALUE,
        MASKER_IN_ITEM,
    } state;
    uint64_t candidates; /* a bit for each name that starts as the current string does */
    size_t string_len;   /* unescaped, for as long as there are any */
    uint8_t escape[6];   /* the current one, from its backslash */
    size_t escape_len;
    struct slice line_prefix; /* what may yet come of "data:" at the start of this line */
    bool value_is_counted;
    uint32_t mask_count; /* of values that it changed */
    /* Gets the bytes in order, never an empty piece, and as many as were fed. */
    void (*emit)(void *context, struct slice bytes);
    void *context;
};

/* Borrows names, which are ASCII and not empty: SECRET_MAX_MASK_FIELDS at most. */
void field_masker_init(struct field_masker *masker, const char *const *names, size_t name_count,
                       void (*emit)(void *context, struct slice bytes), void *context);
void field_masker_feed(struct field_masker *masker, struct slice bytes);
