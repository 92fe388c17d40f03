#include "injector/scrub/needles.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#include "common/arena.h"
#include "common/encoding.h"
#include "common/word.h"
#include "injector/scrub/kernels.h"

#define FORMS_PER_VALUE 10
/* A longer one would reach back to a key's well-known prefix, and give guesses a place to start. */
#define MAX_STRIDE WORD_SIZE

struct needle {
    struct slice text;
    /* In base64, a character at either end may hold a few bits of the value among others. */
    bool shares_before, shares_after;
};

/* A word from the end of a needle. With one at each of `stride` offsets in a row, it is enough to
 * look at every stride-th position of a text. */
struct anchor {
    uint64_t word;
    const struct needle *needle;
    size_t offset;
};

struct needles {
    struct needle *items;
    struct anchor *anchors;
    size_t count, anchor_count, shortest, longest_value;
    enum alphabet alphabet;
    size_t word_len, stride;
    uint64_t word_mask;
    struct word_filter filter;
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

static uint64_t word_at(const struct needles *needles, struct slice text, size_t at)
{
    uint64_t word = 0;

    memcpy(&word, text.ptr + at, size_min(WORD_SIZE, text.len - at));
    return word & needles->word_mask;
}

static bool is_base64(uint8_t c)
{
    return ascii_is_alnum(c) || ascii_in(c, "+/-_");
}

static void check_position(const struct needles *needles, struct slice text, size_t at,
                           uint64_t word, struct marks *marks)
{
    for (size_t i = 0; i < needles->anchor_count; i++) {
        const struct anchor *anchor = &needles->anchors[i];
        if (anchor->word != word || at < anchor->offset)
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

/* Every word of the text in turn, which suits all but the shortest values. */
static void mark_by_words(const struct needles *needles, struct slice text, struct marks *marks)
{
    for (size_t at = 0;; at += WORD_SIZE) {
        at += needles->kernels->find_word(slice_skip(text, at), &needles->filter);
        if (at >= text.len)
            return;
        check_position(needles, text, at, word_at(needles, text, at), marks);
    }
}

static void mark_by_strides(const struct needles *needles, struct slice text, struct marks *marks)
{
    const size_t stride = needles->stride;
    const uint64_t word_mask = needles->word_mask;
    size_t at = 0;

    for (; at + WORD_SIZE <= text.len; at += stride) {
        uint64_t word = 0;

        memcpy(&word, text.ptr + at, WORD_SIZE);
        if (__builtin_expect(word_filter_passes(&needles->filter, word & word_mask), 0))
            check_position(needles, text, at, word & word_mask, marks);
    }
    for (; at + needles->word_len <= text.len; at += stride)
        check_position(needles, text, at, word_at(needles, text, at), marks);
}

void needles_mark(const struct needles *needles, struct slice text, struct marks *marks)
{
    if (text.len < needles->shortest)
        return;
    if (needles->stride == WORD_SIZE)
        mark_by_words(needles, text, marks);
    else
        mark_by_strides(needles, text, marks);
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
    return !text->ptr || add_needle(needles, (struct needle){ .text = buf_slice(text) });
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

static bool add_anchors(struct needles *needles)
{
    needles->word_len = size_min(needles->shortest, WORD_SIZE);
    needles->stride = size_min(needles->shortest - needles->word_len + 1, MAX_STRIDE);
    memset(&needles->word_mask, 0xFF, needles->word_len);
    randombytes_buf(&needles->filter.multiplier, sizeof(needles->filter.multiplier));
    needles->filter.multiplier |= 1;
    needles->kernels = fastest_kernels();

    needles->anchors =
        arena_alloc(&needles->arena, needles->count * needles->stride, sizeof(struct anchor));
    for (size_t i = 0; needles->anchors && i < needles->count * needles->stride; i++) {
        const struct needle *needle = &needles->items[i / needles->stride];
        size_t offset = needle->text.len - needles->word_len - i % needles->stride;
        uint64_t word = word_at(needles, needle->text, offset);

        needles->anchors[needles->anchor_count++] = (struct anchor){ word, needle, offset };
        word_filter_add(&needles->filter, word);
    }
    return needles->anchors != NULL;
}

struct needles *needles_make(const struct slice *values, size_t count)
{
    struct needles *needles = calloc(1, sizeof(*needles));
    const uint8_t *table = alphabet_table();

    if (!needles)
        return NULL;
    needles->shortest = SIZE_MAX;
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
    if (!ok || !add_anchors(needles))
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
