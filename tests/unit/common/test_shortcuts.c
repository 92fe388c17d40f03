/* Each quick way must agree with the plain one, on every small input. */
#include "tests/unit/check.h"

#include "common/encoding.h"
#include "common/policy/path.h"

static void each_byte_is_seen_at_each_place_in_a_word(void **state)
{
    uint8_t text[20];

    (void)state;
    for (size_t at = 0; at < sizeof(text); at++) {
        for (unsigned c = 0; c < 256; c++) {
            OWNED(buf_free) struct buf whole = BUF(KIB);
            OWNED(buf_free) struct buf bytewise = BUF(KIB);

            memset(text, at % 2 ? ' ' : '~', sizeof(text));
            text[at] = (uint8_t)c;
            assert_int_equal(printable_ascii_len(slice_make(text, sizeof(text))),
                             c >= 0x20 && c < 0x7F ? sizeof(text) : at);
            json_escape(slice_make(text, sizeof(text)), &whole);
            for (size_t i = 0; i < sizeof(text); i++)
                json_escape(slice_make(&text[i], 1), &bytewise);
            assert_true(slice_equal(buf_slice(&whole), buf_slice(&bytewise)));
        }
    }
}

static void a_token_has_the_characters_of_rfc_9110(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 256; i++) {
        uint8_t c = (uint8_t)i;
        assert_int_equal(slice_is_token(slice_make(&c, 1)),
                         ascii_is_alnum(c) || ascii_in(c, "!#$%&'*+-.^_`|~"));
    }
}

/* "/", and then the pieces that the digits of number choose. */
static void spell(size_t number, const char *const *pieces, size_t count, struct buf *out)
{
    buf_add_byte(out, '/');
    for (; number > 0; number = (number - 1) / count)
        buf_add_string(out, pieces[(number - 1) % count]);
}

static void no_pattern_that_matches_is_set_aside(void **state)
{
    static const char *const in_patterns[] = { "/", "a", "B", "*", "/**", "%2F", "%61", ";" };
    static const char *const in_paths[] = { "/", "a", "A", "b", "%2f", "%2561", "\\", ";" };
    OWNED(arena_free) struct arena arena = { 0 };
    static struct path_pattern patterns[4681]; /* of up to four pieces */
    size_t count = 0, matched = 0, set_aside = 0;
    struct err err;

    (void)state;
    for (size_t i = 0; i < COUNT(patterns); i++) {
        OWNED(buf_free) struct buf text = BUF(KIB);

        spell(i, in_patterns, COUNT(in_patterns), &text);
        count += path_pattern_parse(buf_slice(&text), &arena, &patterns[count], &err);
    }
    for (size_t i = 0; i < 585; i++) { /* of up to three */
        OWNED(buf_free) struct buf text = BUF(KIB);
        OWNED(path_readings_free) struct path_readings path = { 0 };

        spell(i, in_paths, COUNT(in_paths), &text);
        assert_succeeds(path_readings_make(buf_slice(&text), &path, &err));
        for (const struct path_pattern *pattern = patterns; pattern < patterns + count; pattern++) {
            bool matches = path_matches_any(pattern, &path) || path_matches_every(pattern, &path);

            assert_false(matches && path_cannot_match(pattern, &path));
            matched += matches;
            set_aside += path_cannot_match(pattern, &path);
        }
    }
    assert_true(matched > 0 && set_aside > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_byte_is_seen_at_each_place_in_a_word),
        cmocka_unit_test(a_token_has_the_characters_of_rfc_9110),
        cmocka_unit_test(no_pattern_that_matches_is_set_aside),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
