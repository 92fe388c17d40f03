/* What the search's time can tell an agent that guesses. The work is counted, not timed. */
#include "tests/unit/check.h"

#include "common/encoding.h"
#include "injector/scrub/needles.h"
#include "injector/scrub/window_set.h"

#define LONG_VALUE "q7Zr2mXw9LkD4vTb8NcY1hGs6JpF3aUe5RiO0zVxKdWn"
#define FILLER_LEN 40

static size_t closer_looks(const struct needles *needles, struct slice guess, size_t alignment,
                           bool *is_masked)
{
    OWNED(buf_free) struct buf text = BUF(KIB);
    struct marks marks = { .flags = BUF(KIB) };

    buf_printf(&text, "%*s", (int)(FILLER_LEN + alignment), "");
    buf_add(&text, guess);
    buf_printf(&text, "%*s", FILLER_LEN, "");
    assert_true(buf_ok(&text));
    marks_reset(&marks, text.len);

    size_t looks = needles_mark(needles, buf_slice(&text), &marks);
    *is_masked = marks.flags.len > 0;
    buf_free(&marks.flags);
    return looks;
}

/* A window is taken for one of a set by chance, but hardly of two that were drawn apart. */
static void check_form(struct needles *const twins[2], struct slice form, size_t window_len)
{
    bool is_masked = false;

    for (size_t alignment = 0; alignment < WORD_SIZE; alignment++) {
        assert_true(closer_looks(twins[0], form, alignment, &is_masked) > 0);
        assert_true(is_masked);
        for (size_t at = 0; at + window_len - 1 <= form.len; at++) {
            struct slice guess = slice_head(slice_skip(form, at), window_len - 1);

            assert_true(closer_looks(twins[0], guess, alignment, &is_masked) == 0 ||
                        closer_looks(twins[1], guess, alignment, &is_masked) == 0);
        }
    }
}

static void a_guess_one_character_short_of_a_window_costs_no_more_than_any(void **state)
{
    (void)state;
    for (size_t len = 4; len < sizeof(LONG_VALUE); len++) {
        struct slice value = slice_head(S(LONG_VALUE), len);
        struct needles *twins[] = { needles_make(&value, 1), needles_make(&value, 1) };
        OWNED(buf_free) struct buf hex = BUF(KIB), base64 = BUF(KIB);

        hex_encode(value, &hex);
        base64_encode(value, &base64);
        assert_true(twins[0] && twins[1] && buf_ok(&hex) && buf_ok(&base64));
        check_form(twins, value, size_min(len, WINDOW_MAX_LEN));
        check_form(twins, buf_slice(&hex), size_min(2 * len, WINDOW_MAX_LEN));
        check_form(twins, buf_slice(&base64), size_min(len, WINDOW_MAX_LEN));
        needles_free(&twins[0]);
        needles_free(&twins[1]);
    }
}

static void values_of_every_length_are_found_together(void **state)
{
    struct slice values[sizeof(LONG_VALUE) - 4];
    bool is_masked = false;

    (void)state;
    for (size_t i = 0; i < COUNT(values); i++)
        values[i] = slice_skip(S(LONG_VALUE), i);

    struct needles *needles = needles_make(values, COUNT(values));
    assert_non_null(needles);
    for (size_t i = 0; i < COUNT(values) * WORD_SIZE; i++) {
        struct slice value = values[i / WORD_SIZE];
        OWNED(buf_free) struct buf hex = BUF(KIB);
        struct marks marks = { .flags = BUF(KIB) };

        buf_printf(&hex, "%*s", (int)(i % WORD_SIZE), "");
        hex_encode(value, &hex);
        marks_reset(&marks, hex.len);
        needles_mark(needles, buf_slice(&hex), &marks);
        assert_int_equal(marks.flags.len, hex.len);
        for (size_t at = 0; at < hex.len; at++)
            assert_int_equal(marks.flags.ptr[at], at >= i % WORD_SIZE);
        buf_free(&marks.flags);
    }
    closer_looks(needles, slice_head(S(LONG_VALUE), sizeof(LONG_VALUE) - 2), 0, &is_masked);
    assert_false(is_masked);
    needles_free(&needles);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guess_one_character_short_of_a_window_costs_no_more_than_any),
        cmocka_unit_test(values_of_every_length_are_found_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
