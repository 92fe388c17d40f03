#include "injector/scrub/needles.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#include "common/arena.h"
#include "common/encoding.h"
#include "injector/scrub/kernels.h"

#define FORMS_PER_VALUE 10

struct needle {
    struct slice text;
    size_t tail_len; /* its windows lie in so many of its last bytes */
    /* In base64, a character at either end may hold a few bits of the value among others. */
    bool shares_before, shares_after;
};

/* Where a window lies in a needle. It is near the end, away from a key's well-known prefix. */
struct anchor {
    const struct needle *needle;
    size_t offset;
};

/* One reading of a text. Each of its needles has windows at `stride` offsets in a row, so it is
 * enough to look at every stride-th position. */
struct pass {
    struct pass *next;
    size_t window_len, stride, count;
    struct window_set set;
    uint64_t folds[WINDOW_SET_CAPACITY];
    struct anchor anchors[WINDOW_SET_CAPACITY];
};

struct needles {
    struct needle *items;
    struct pass *passes;
    size_t count, shortest, longest_value;
    enum alphabet alphabet;
    const struct kernels *kernels;
    struct arena arena;
};

static uint8_t alphabets[256];

static void fill_alphabets(void)
{
    for (size_t i = 0; i < COUNT(alphabets); i++) {
        uint8_t c = (uint8_t)i;

        alphabets[i] = ascii_is_alnum(c) || ascii_in(c, "-._~+/=:%\\&#;") ? ALPHABET_TOKEN
                       : c > ' '                                          ? ALPHABET_VISIBLE
                       : !ends_line(c)                                    ? ALPHABET_LINE
                                                                          : ALPHABET_ANY;
    }
}

const uint8_t *alphabet_table(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, fill_alphabets);
    return alphabets;
}

void marks_reset(struct marks *marks, size_t text_len)
{
    marks->flags.len = 0;
    marks->len = text_len;
}

void marks_add(struct marks *marks, size_t start, size_t end)
{
    if (start >= end)
        return;
    if (marks->flags.len == 0) {
        uint8_t *flags = buf_reserve(&marks->flags, marks->len);
        if (!flags)
            return;
        memset(flags, 0, marks->len);
        marks->flags.len = marks->len;
    }
    memset(marks->flags.ptr + start, 1, end - start);
}

/* Searching. */

static bool is_base64(uint8_t c)
{
    return ascii_is_alnum(c) || ascii_in(c, "+/-_");
}

static void check_position(const struct pass *pass, struct slice text, size_t at,
                           struct marks *marks)
{
    uint64_t fold = window_fold(text.ptr + at, pass->window_len);

    for (size_t i = 0; i < pass->count; i++) {
        const struct anchor *anchor = &pass->anchors[i];
        if (pass->folds[i] != fold || at < anchor->offset)
            continue;

        const struct needle *needle = anchor->needle;
        size_t start = at - anchor->offset, end = start + needle->text.len;
        if (end > text.len || sodium_memcmp(text.ptr + start, needle->text.ptr, end - start) != 0)
            continue;
        if (needle->shares_before && start > 0 && is_base64(text.ptr[start - 1]))
            start--;
        if (needle->shares_after && end < text.len && is_base64(text.ptr[end]))
            end++;
        marks_add(marks, start, end);
    }
}

/* The offset of the first window that passes, or text.len. */
static size_t find_window(const struct needles *needles, const struct pass *pass, struct slice text)
{
    if (pass->stride == WORD_SIZE)
        return needles->kernels->find_window(text, &pass->set);
    for (size_t at = 0; at + pass->window_len <= text.len; at += pass->stride) {
        if (window_set_has(&pass->set, window_fold(text.ptr + at, pass->window_len)))
            return at;
    }
    return text.len;
}

size_t needles_mark(const struct needles *needles, struct slice text, struct marks *marks)
{
    size_t closer_looks = 0;

    if (text.len < needles->shortest)
        return 0;
    for (const struct pass *pass = needles->passes; pass; pass = pass->next) {
        for (size_t at = 0; (at += find_window(needles, pass, slice_skip(text, at))) < text.len;
             at += pass->stride) {
            check_position(pass, text, at, marks);
            closer_looks++;
        }
    }
    return closer_looks;
}

/* Making them. */

static bool add_needle(struct needles *needles, struct needle needle)
{
    for (size_t i = 0; i < needles->count; i++) {
        if (slice_equal(needles->items[i].text, needle.text))
            return true;
    }
    if (!arena_keep(&needles->arena, &needle.text))
        return false;
    needles->items[needles->count++] = needle;
    needles->shortest = size_min(needles->shortest, needle.text.len);
    return true;
}

static void replace_bytes(struct buf *text, const char *from, const char *to)
{
    for (size_t i = 0; i < text->len; i++) {
        if (ascii_in(text->ptr[i], from))
            text->ptr[i] = (uint8_t)to[strchr(from, text->ptr[i]) - from];
    }
}

/* The characters that the value alone determines, when it follows `skew` other bytes. */
static bool add_base64(struct needles *needles, struct slice value, size_t skew)
{
    OWNED(buf_free) struct buf skewed = BUF(value.len + 2), text = BUF(2 * value.len + 8);
    size_t first = (skew * 8 + 5) / 6, bits = (skew + value.len) * 8;

    buf_add(&skewed, slice_head(S("\0\0"), skew));
    buf_add(&skewed, value);
    base64_encode(buf_slice(&skewed), &text);
    if (!buf_ok(&skewed) || !buf_ok(&text))
        return false;

    struct needle needle = {
        .text = slice_skip(slice_head(buf_slice(&text), bits / 6), first),
        .tail_len = value.len, /* so that it shares a pass with the plain form */
        .shares_before = skew != 0,
        .shares_after = bits % 6 != 0,
    };
    /* Of a value of a byte or two, too little is left to recognise. */
    if (needle.text.len < value.len)
        return true;
    if (!add_needle(needles, needle))
        return false;
    replace_bytes(&text, "+/", "-_");
    return add_needle(needles, needle);
}

static bool add_text(struct needles *needles, const struct buf *text)
{
    if (!buf_ok(text))
        return false;
    return !text->ptr ||
           add_needle(needles, (struct needle){ .text = buf_slice(text), .tail_len = text->len });
}

static bool add_forms(struct needles *needles, struct slice value)
{
    OWNED(buf_free) struct buf plain = BUF(value.len), hex = BUF(2 * value.len);

    buf_add(&plain, value);
    hex_encode(value, &hex);
    if (!add_text(needles, &plain) || !add_text(needles, &hex))
        return false;
    replace_bytes(&plain, " ", "+"); /* as a form has it */
    replace_bytes(&hex, "abcdef", "ABCDEF");
    return add_text(needles, &plain) && add_text(needles, &hex) && add_base64(needles, value, 0) &&
           add_base64(needles, value, 1) && add_base64(needles, value, 2);
}

static struct pass *pass_with_room(struct needles *needles, size_t window_len, size_t stride)
{
    struct pass *pass = needles->passes;

    for (; pass; pass = pass->next) {
        if (pass->window_len == window_len && pass->stride == stride &&
            pass->count + stride <= WINDOW_SET_CAPACITY)
            return pass;
    }
    pass = arena_alloc(&needles->arena, 1, sizeof(*pass));
    if (!pass)
        return NULL;
    pass->window_len = window_len;
    pass->stride = stride;
    pass->next = needles->passes;
    needles->passes = pass;
    return pass;
}

static bool add_windows(struct needles *needles, const struct needle *needle)
{
    size_t window_len = size_min(needle->tail_len, WINDOW_MAX_LEN);
    size_t stride = size_min(needle->tail_len - window_len + 1, WORD_SIZE);
    struct pass *pass = pass_with_room(needles, window_len, stride);

    if (!pass)
        return false;
    for (size_t i = 0; i < stride; i++) {
        size_t offset = needle->text.len - window_len - i;

        pass->folds[pass->count] = window_fold(needle->text.ptr + offset, window_len);
        pass->anchors[pass->count++] = (struct anchor){ needle, offset };
    }
    return true;
}

struct needles *needles_make(const struct slice *values, size_t count)
{
    struct needles *needles = calloc(1, sizeof(*needles));
    const uint8_t *table = alphabet_table();

    if (!needles)
        return NULL;
    needles->shortest = SIZE_MAX;
    needles->kernels = fastest_kernels();
    needles->arena.is_locked = true;
    needles->items = arena_alloc(&needles->arena, count, FORMS_PER_VALUE * sizeof(struct needle));

    bool ok = needles->items != NULL;
    for (const struct slice *value = values; ok && value < values + count; value++) {
        for (size_t i = 0; i < value->len; i++) {
            if (table[value->ptr[i]] > needles->alphabet)
                needles->alphabet = table[value->ptr[i]];
        }
        needles->longest_value = size_max(needles->longest_value, value->len);
        ok = add_forms(needles, *value);
    }
    for (size_t i = 0; ok && i < needles->count; i++)
        ok = add_windows(needles, &needles->items[i]);
    for (struct pass *pass = needles->passes; ok && pass; pass = pass->next)
        ok = window_set_fill(&pass->set, pass->folds, pass->count);
    if (!ok)
        needles_free(&needles);
    return needles;
}

void needles_free(struct needles **needles)
{
    if (!*needles)
        return;
    arena_free(&(*needles)->arena);
    sodium_memzero(*needles, sizeof(**needles));
    free(*needles);
    *needles = NULL;
}

enum alphabet needles_alphabet(const struct needles *needles)
{
    return needles->alphabet;
}

size_t needles_shortest(const struct needles *needles)
{
    return needles->shortest;
}

size_t needles_longest_value(const struct needles *needles)
{
    return needles->longest_value;
}
