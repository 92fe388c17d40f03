/* common/buf.h: a growing buffer with a mandatory limit, which wipes all that it releases.
 *
 * A failure (the limit, or no memory) is sticky: later additions do nothing, so a caller
 * builds freely and checks buf_ok() once, before using the bytes. */
#pragma once
#include "common/slice.h"

struct buf {
    uint8_t *ptr;
    size_t len, capacity, limit;
    bool failed;
    bool overflowed; /* what failed it was the limit */
};

#define BUF(max) ((struct buf){ .limit = (max) })

/* Wipes and releases the bytes. The buffer stays usable, with its limit. */
void buf_free(struct buf *buf);

/* Empties it and forgets a failure, keeping the memory. */
void buf_clear(struct buf *buf);

MUST_USE static inline bool buf_ok(const struct buf *buf)
{
    return !buf->failed;
}

/* Valid until the next change. */
static inline struct slice buf_slice(const struct buf *buf)
{
    return slice_make(buf->ptr, buf->len);
}

/* The slow half of buf_reserve. */
MUST_USE uint8_t *buf_grow(struct buf *buf, size_t len);

/* Room for len more bytes, or NULL. The caller adds what it wrote to buf->len. */
MUST_USE static inline uint8_t *buf_reserve(struct buf *buf, size_t len)
{
    if (buf->ptr && !buf->failed && len <= buf->capacity - buf->len)
        return buf->ptr + buf->len;
    return buf_grow(buf, len);
}

static inline void buf_add(struct buf *buf, struct slice bytes)
{
    uint8_t *room = bytes.len ? buf_reserve(buf, bytes.len) : NULL;

    if (room) {
        memcpy(room, bytes.ptr, bytes.len);
        buf->len += bytes.len;
    }
}

static inline void buf_add_byte(struct buf *buf, uint8_t byte)
{
    buf_add(buf, slice_make(&byte, 1));
}

void buf_add_string(struct buf *buf, const char *string);
void buf_add_u64(struct buf *buf, uint64_t value);
PRINTF_LIKE(2, 3) void buf_printf(struct buf *buf, const char *format, ...);

/* Drops the first len bytes. */
void buf_consume(struct buf *buf, size_t len);

/* The bytes with a terminator that len does not count; NULL after a failure. */
MUST_USE const char *buf_string(struct buf *buf);
