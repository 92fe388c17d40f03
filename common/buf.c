#include "common/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/spares.h"

#define FIRST_CAPACITY 128

/* Each block has one byte more than its capacity, for a terminator. A large one is not worth
 * zeroing first. */
static uint8_t *allocate(size_t capacity)
{
    if (capacity < SPARE_MAX_SIZE)
        return spare_take(capacity + 1);
    return capacity < SIZE_MAX / 2 ? malloc(capacity + 1) : NULL;
}

static void wipe_and_free(struct buf *buf)
{
    if (buf->ptr)
        spare_give(buf->ptr, buf->capacity + 1, buf->capacity + 1);
}

void buf_free(struct buf *buf)
{
    wipe_and_free(buf);
    *buf = BUF(buf->limit);
}

void buf_clear(struct buf *buf)
{
    buf->len = 0;
    buf->failed = buf->overflowed = false;
}

/* Not realloc(), which would leave the old bytes unwiped. */
static bool grow(struct buf *buf, size_t needed)
{
    size_t capacity = size_max(buf->capacity * 2, FIRST_CAPACITY);
    capacity = size_min(size_max(capacity, needed), buf->limit);

    uint8_t *ptr = allocate(capacity);
    if (!ptr)
        return false;
    if (buf->ptr)
        memcpy(ptr, buf->ptr, buf->len);
    wipe_and_free(buf);
    buf->ptr = ptr;
    buf->capacity = capacity;
    return true;
}

uint8_t *buf_grow(struct buf *buf, size_t len)
{
    if (buf->failed)
        return NULL;
    buf->overflowed = len > buf->limit - buf->len;
    if (buf->overflowed || !grow(buf, buf->len + len)) {
        buf->failed = true;
        return NULL;
    }
    return buf->ptr + buf->len;
}

void buf_add_string(struct buf *buf, const char *string)
{
    buf_add(buf, slice_of(string));
}

void buf_add_u64(struct buf *buf, uint64_t value)
{
    uint8_t digits[U64_MAX_DIGITS];

    buf_add(buf, slice_of_u64(value, digits));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int len = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    uint8_t *room = len >= 0 ? buf_reserve(buf, (size_t)len) : NULL;
    if (!room) {
        buf->failed = true;
        return;
    }
    va_start(arguments, format);
    vsnprintf((char *)room, (size_t)len + 1, format, arguments);
    va_end(arguments);
    buf->len += (size_t)len;
}

void buf_consume(struct buf *buf, size_t len)
{
    len = size_min(len, buf->len);
    buf->len -= len;
    if (len && buf->len)
        memmove(buf->ptr, buf->ptr + len, buf->len);
}

const char *buf_string(struct buf *buf)
{
    uint8_t *end = buf_reserve(buf, 0);
    if (!end)
        return NULL;
    *end = '\0';
    return (const char *)buf->ptr;
}
