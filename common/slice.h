/* common/slice.h: borrowed, unterminated bytes. Nothing here allocates or reads past len. */
#pragma once
#include <string.h>

#include "common/base.h"

struct slice {
    const uint8_t *ptr;
    size_t len;
};

/* For string literals. */
#define S(literal) ((struct slice){ (const uint8_t *)"" literal, sizeof(literal) - 1 })

/* The arguments for "%.*s". */
#define SLICE_ARG(slice) (int)(slice).len, (slice).ptr ? (const char *)(slice).ptr : ""

static inline struct slice slice_make(const void *ptr, size_t len)
{
    return (struct slice){ ptr, len };
}

/* NULL gives the empty slice. */
static inline struct slice slice_of(const char *string)
{
    return slice_make(string, string ? strlen(string) : 0);
}

/* The first len bytes, or all if there are fewer. */
static inline struct slice slice_head(struct slice in, size_t len)
{
    return slice_make(in.ptr, size_min(len, in.len));
}

/* What follows the first len bytes. */
static inline struct slice slice_skip(struct slice in, size_t len)
{
    len = size_min(len, in.len);
    return len ? slice_make(in.ptr + len, in.len - len) : in;
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool slice_is(struct slice a, const char *string)
{
    return slice_equal(a, slice_of(string));
}

static inline bool ascii_is_digit(uint8_t c)
{
    return c >= '0' && c <= '9';
}

static inline uint8_t ascii_lower(uint8_t c)
{
    return c >= 'A' && c <= 'Z' ? (uint8_t)(c + 32) : c;
}

static inline uint8_t ascii_upper(uint8_t c)
{
    return c >= 'a' && c <= 'z' ? (uint8_t)(c - 32) : c;
}

static inline bool ascii_is_alpha(uint8_t c)
{
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

static inline bool ascii_is_alnum(uint8_t c)
{
    return ascii_is_alpha(c) || ascii_is_digit(c);
}

/* Whether c is one of the characters of set. NUL never is. */
static inline bool ascii_in(uint8_t c, const char *set)
{
    return c != 0 && strchr(set, c) != NULL;
}

/* 0 to 15, or -1. */
static inline int ascii_hex_value(uint8_t c)
{
    if (ascii_is_digit(c))
        return c - '0';
    c = ascii_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static inline bool slice_equal_nocase(struct slice a, struct slice b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++) {
        if (ascii_lower(a.ptr[i]) != ascii_lower(b.ptr[i]))
            return false;
    }
    return true;
}

bool slice_starts(struct slice in, struct slice prefix);
bool slice_ends(struct slice in, struct slice suffix);

/* The index of the first such byte, or in.len. */
size_t slice_find(struct slice in, uint8_t byte);
bool slice_has(struct slice in, uint8_t byte);
/* Where needle, which is not empty, first stands; or in.len. */
size_t slice_search(struct slice in, struct slice needle);
bool slice_contains(struct slice in, struct slice needle);

/* Without spaces and tabs at either end. */
struct slice slice_trim(struct slice in);
/* Without line ends there either. */
struct slice slice_trim_lines(struct slice in);

/* Whether it is a token as HTTP defines one (RFC 9110 5.6.2): a method or a field's name. */
bool slice_is_token(struct slice in);

/* The slice_take functions consume from *in. One that fails changes nothing. */
MUST_USE bool slice_take_prefix(struct slice *in, struct slice prefix);
MUST_USE bool slice_take_prefix_nocase(struct slice *in, struct slice prefix);
MUST_USE bool slice_take_u64(struct slice *in, uint64_t max, uint64_t *out);

/* Returns what precedes the first separator and consumes both; with none, all of *in. */
struct slice slice_take_until(struct slice *in, uint8_t separator);

/* The whole of in as a decimal up to max. */
MUST_USE bool slice_to_u64(struct slice in, uint64_t max, uint64_t *out);

#define U64_MAX_DIGITS 20

/* In decimal, somewhere in room. */
struct slice slice_of_u64(uint64_t value, uint8_t room[U64_MAX_DIGITS]);

/* Copies with a terminator. Fails if it does not fit or holds a NUL. */
MUST_USE bool slice_to_string(struct slice in, char *out, size_t size);
