/* Each set of kernels that this processor can run, against the plainest reading of their header.
 * The texts lie against pages that cannot be read, so that a load past either end is a crash. */
#include "tests/unit/check.h"

#include <sys/mman.h>
#include <unistd.h>

#include "injector/scrub/kernels.h"

#define TEXT_MAX_LEN 200 /* three blocks and a tail */

static uint8_t *page;
static size_t page_size;
static uint64_t seed = 1;

static uint64_t next_random(void)
{
    seed ^= seed << 13;
    seed ^= seed >> 7;
    return seed ^= seed << 17;
}

/* Ending at the page's end, as len varies, gives every alignment. */
static uint8_t *place(size_t len, bool at_start)
{
    return at_start ? page : page + page_size - len;
}

static size_t plainly_find_in_json(struct slice text, const struct ascii_set *initials,
                                   bool *in_string)
{
    bool is_escaped = false;

    for (size_t at = 0; at < text.len; at++) {
        uint8_t c = text.ptr[at];
        bool is_last = at + 1 == text.len, is_quote = c == '"' && !is_escaped;

        is_escaped = c == '\\' && !is_escaped;
        if ((*in_string && (c == '\n' || c == '\r')) || (is_escaped && (!*in_string || is_last)) ||
            (is_quote && !*in_string && (is_last || ascii_set_has(initials, text.ptr[at + 1]))))
            return at;
        *in_string ^= is_quote;
    }
    return text.len;
}

static void check_json(const struct kernels *kernels, struct slice text,
                       const struct ascii_set *initials)
{
    for (int begins_inside = 0; begins_inside < 2; begins_inside++) {
        bool expected = begins_inside, found = begins_inside;

        assert_int_equal(kernels->find_in_json(text, initials, &found),
                         plainly_find_in_json(text, initials, &expected));
        assert_int_equal(found, expected);
    }
}

static void each_special_sequence_is_read_alike_at_every_offset(void **state)
{
    static const char *const sequences[] = {
        "\"t", "\"x", "\"\"t", "\\\"t", "\\\\\"t", "\\\\\\\"t", "\\\n", "\n", "\r\"t", "\"\\u",
    };
    const struct kernels *kernels = *state;
    struct ascii_set initials = { 0 };

    ascii_set_add(&initials, 't');
    ascii_set_add(&initials, '\\');
    for (size_t len = 0; len <= TEXT_MAX_LEN; len++) {
        uint8_t *text = place(len, false);

        for (size_t i = 0; i < len * COUNT(sequences); i++) {
            size_t at = i / COUNT(sequences);
            struct slice sequence = slice_head(slice_of(sequences[i % COUNT(sequences)]), len - at);

            memset(text, 'x', len);
            memcpy(text + at, sequence.ptr, sequence.len);
            check_json(kernels, slice_make(text, len), &initials);
        }
    }
}

static void every_byte_is_told_from_every_initial(void **state)
{
    const struct kernels *kernels = *state;
    uint8_t *text = place(TEXT_MAX_LEN, true);

    for (size_t i = 0; i < (size_t)128 * 256; i++) {
        struct ascii_set initials = { 0 };
        uint8_t initial = (uint8_t)(i / 256), c = (uint8_t)i;

        ascii_set_add(&initials, initial);
        assert_int_equal(ascii_set_has(&initials, c), c == initial);
        memset(text, 'x', TEXT_MAX_LEN);
        text[i % 67] = '"';
        text[i % 67 + 1] = c;
        check_json(kernels, slice_make(text, TEXT_MAX_LEN), &initials);
    }
}

static void random_json_is_read_alike(void **state)
{
    static const char *const specials[] = { "\"", "\"\\\\\\", "\"\"\"\\\\\n\rt\xF4" };
    const struct kernels *kernels = *state;
    struct ascii_set initials = { 0 };

    ascii_set_add(&initials, 't');
    for (size_t round = 0; round < 30000; round++) {
        struct slice special = slice_of(specials[round % COUNT(specials)]);
        size_t len = next_random() % TEXT_MAX_LEN, rarity = 1 + next_random() % 40;
        uint8_t *text = place(len, round % 2);

        for (size_t i = 0; i < len; i++)
            text[i] = next_random() % rarity ? 'x' : special.ptr[next_random() % special.len];
        check_json(kernels, slice_make(text, len), &initials);
    }
}

static void a_window_is_found_at_every_offset(void **state)
{
    const struct kernels *kernels = *state;

    for (size_t i = 0; i < 2 * (size_t)TEXT_MAX_LEN; i++) {
        struct window_set set;
        uint64_t folds[WINDOW_SET_CAPACITY];
        size_t len = i / 2, count = 0;
        uint8_t *bytes = place(len, i % 2);
        struct slice text = slice_make(bytes, len);

        memset(bytes, 0, len);
        assert_true(window_set_fill(&set, folds, 0));
        assert_int_equal(kernels->find_window(text, &set), len);
        for (size_t j = 0; j < len; j++)
            bytes[j] = (uint8_t)next_random();
        for (size_t end = len - len % WORD_SIZE; end >= WINDOW_MAX_LEN; end -= WORD_SIZE) {
            size_t found = 0, at = end - WINDOW_MAX_LEN;

            folds[count++] = window_fold(bytes + at, WINDOW_MAX_LEN);
            assert_true(window_set_fill(&set, folds, count));
            found = kernels->find_window(text, &set);
            /* An earlier one may pass by chance. */
            assert_true(found <= at && found % WORD_SIZE == 0);
            assert_true(window_set_has(&set, window_fold(bytes + found, WINDOW_MAX_LEN)));
        }
    }
}

static int run_on(const struct kernels *kernels)
{
    void *state = (void *)kernels;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(each_special_sequence_is_read_alike_at_every_offset, state),
        cmocka_unit_test_prestate(every_byte_is_told_from_every_initial, state),
        cmocka_unit_test_prestate(random_json_is_read_alike, state),
        cmocka_unit_test_prestate(a_window_is_found_at_every_offset, state),
    };
    return cmocka_run_group_tests_name(kernels->name, tests, NULL, NULL);
}

int main(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = mmap(NULL, 3 * page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED || mprotect(pages + page_size, page_size, PROT_READ | PROT_WRITE) != 0)
        return 1;
    page = pages + page_size;

    const struct kernels *all[] = { avx512_kernels(), avx2_kernels(), neon_kernels(),
                                    &portable_kernels };
    if (fastest_kernels() == &portable_kernels)
        print_message("[  SKIPPED ] the vector kernels, which this processor cannot run\n");
    for (size_t i = 0; i < COUNT(all); i++) {
        if (all[i] && run_on(all[i]) != 0)
            return 1;
    }
    return 0;
}
