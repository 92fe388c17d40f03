#include "common/slice.h"

bool slice_starts(struct slice in, struct slice prefix)
{
    return slice_equal(slice_head(in, prefix.len), prefix);
}

bool slice_ends(struct slice in, struct slice suffix)
{
    return in.len >= suffix.len && slice_equal(slice_skip(in, in.len - suffix.len), suffix);
}

size_t slice_find(struct slice in, uint8_t byte)
{
    const uint8_t *found = in.len ? memchr(in.ptr, byte, in.len) : NULL;
    return found ? (size_t)(found - in.ptr) : in.len;
}

bool slice_has(struct slice in, uint8_t byte)
{
    return slice_find(in, byte) < in.len;
}

size_t slice_search(struct slice in, struct slice needle)
{
    const uint8_t *found = in.len ? memmem(in.ptr, in.len, needle.ptr, needle.len) : NULL;

    return found ? (size_t)(found - in.ptr) : in.len;
}

bool slice_contains(struct slice in, struct slice needle)
{
    return needle.len == 0 || slice_search(in, needle) < in.len;
}

static bool is_blank(uint8_t c)
{
    return c == ' ' || c == '\t';
}

struct slice slice_trim(struct slice in)
{
    while (in.len && is_blank(in.ptr[0]))
        in = slice_skip(in, 1);
    while (in.len && is_blank(in.ptr[in.len - 1]))
        in.len--;
    return in;
}

struct slice slice_trim_lines(struct slice in)
{
    while (in.len && ascii_in(in.ptr[0], " \t\r\n"))
        in = slice_skip(in, 1);
    while (in.len && ascii_in(in.ptr[in.len - 1], " \t\r\n"))
        in.len--;
    return in;
}

bool slice_is_token(struct slice in)
{
    static const bool is_allowed[256] = {
        ['0' ... '9'] = true, ['A' ... 'Z'] = true, ['a' ... 'z'] = true, ['!'] = true,
        ['#'] = true,         ['$'] = true,         ['%'] = true,         ['&'] = true,
        ['\''] = true,        ['*'] = true,         ['+'] = true,         ['-'] = true,
        ['.'] = true,         ['^'] = true,         ['_'] = true,         ['`'] = true,
        ['|'] = true,         ['~'] = true,
    };

    for (size_t i = 0; i < in.len; i++) {
        if (!is_allowed[in.ptr[i]])
            return false;
    }
    return in.len > 0;
}

bool slice_take_prefix(struct slice *in, struct slice prefix)
{
    if (!slice_starts(*in, prefix))
        return false;
    *in = slice_skip(*in, prefix.len);
    return true;
}

bool slice_take_prefix_nocase(struct slice *in, struct slice prefix)
{
    if (!slice_equal_nocase(slice_head(*in, prefix.len), prefix))
        return false;
    *in = slice_skip(*in, prefix.len);
    return true;
}

bool slice_take_u64(struct slice *in, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;
    size_t used = 0;

    for (; used < in->len && ascii_is_digit(in->ptr[used]); used++) {
        if (__builtin_mul_overflow(value, 10U, &value) ||
            __builtin_add_overflow(value, in->ptr[used] - '0', &value) || value > max)
            return false;
    }
    if (used == 0)
        return false;
    *in = slice_skip(*in, used);
    *out = value;
    return true;
}

struct slice slice_take_until(struct slice *in, uint8_t separator)
{
    struct slice before = slice_head(*in, slice_find(*in, separator));
    *in = slice_skip(*in, before.len + 1);
    return before;
}

bool slice_to_u64(struct slice in, uint64_t max, uint64_t *out)
{
    uint64_t value = 0;
    if (!slice_take_u64(&in, max, &value) || in.len != 0)
        return false;
    *out = value;
    return true;
}

bool slice_to_string(struct slice in, char *out, size_t size)
{
    if (in.len >= size || slice_has(in, 0))
        return false;
    if (in.len)
        memcpy(out, in.ptr, in.len);
    out[in.len] = '\0';
    return true;
}

struct slice slice_of_u64(uint64_t value, uint8_t room[U64_MAX_DIGITS])
{
    size_t start = U64_MAX_DIGITS;

    do {
        room[--start] = (uint8_t)('0' + value % 10);
        value /= 10;
    } while (value);
    return slice_make(room + start, U64_MAX_DIGITS - start);
}
