#include "injector/scrub/kernels.h"

#include "common/word.h"

static size_t find_window(struct slice text, const struct window_set *set)
{
    for (size_t at = 0; at + WINDOW_MAX_LEN <= text.len; at += WORD_SIZE) {
        if (window_set_has(set, window_fold(text.ptr + at, WINDOW_MAX_LEN)))
            return at;
    }
    return text.len;
}

/* How many bytes at the start are surely no quote, backslash or line end. Eight at a time. */
static size_t ordinary_len(struct slice bytes)
{
    size_t len = 0;

    for (; len + WORD_SIZE <= bytes.len; len += WORD_SIZE) {
        uint64_t word = word_load(bytes.ptr + len);
        uint64_t special = word_bytes_below(word, '\r' + 1) | word_bytes_equal(word, '"') |
                           word_bytes_equal(word, '\\');
        if (special)
            return len + (size_t)__builtin_ctzll(special) / 8;
    }
    return len;
}

static size_t find_in_json(struct slice text, const struct ascii_set *initials, bool *in_string)
{
    for (size_t at = 0; (at += ordinary_len(slice_skip(text, at))) < text.len; at++) {
        uint8_t c = text.ptr[at];
        bool is_last = at + 1 == text.len;

        if (c == '"') {
            if (!*in_string && (is_last || ascii_set_has(initials, text.ptr[at + 1])))
                return at;
            *in_string = !*in_string;
        } else if (c == '\\') {
            if (!*in_string || is_last || ends_line(text.ptr[++at]))
                return at;
        } else if (*in_string && ends_line(c)) {
            return at;
        }
    }
    return text.len;
}

const struct kernels portable_kernels = { "portable", find_window, find_in_json };

const struct kernels *fastest_kernels(void)
{
    const struct kernels *kernels = avx512_kernels();

    if (!kernels)
        kernels = avx2_kernels();
    if (!kernels)
        kernels = neon_kernels();
    return kernels ? kernels : &portable_kernels;
}
