#include "tests/unit/check.h"

#include "common/encoding.h"
#include "injector/scrub/scrubber.h"

#define KEY "sk-Ab3/x+Yz_9Qw=Lm2-Zz"

static void collect(void *out, struct slice bytes)
{
    assert_int_not_equal(bytes.len, 0);
    buf_add(out, bytes);
}

/* Feeds text in two pieces, and returns how much came out after the first. */
static size_t scrub(const char *value, struct slice text, size_t split, struct buf *out)
{
    struct slice secret = slice_of(value);
    OWNED(needles_free) struct needles *needles = needles_make(&secret, 1);
    const struct needles *sets[] = { needles };
    OWNED(scrubber_free) struct scrubber scrubber = { 0 };

    scrubber_init(&scrubber, sets, 1, collect, out);
    assert_true(scrubber_feed(&scrubber, slice_head(text, split), false));
    size_t early = out->len;
    assert_true(scrubber_feed(&scrubber, slice_skip(text, split), false));
    assert_true(scrubber_feed(&scrubber, S(""), true));
    return early;
}

static void assert_scrubs(const char *value, const char *text, const char *expected)
{
    for (size_t split = 0; split <= strlen(text); split++) {
        OWNED(buf_free) struct buf out = BUF(MIB);
        scrub(value, slice_of(text), split, &out);
        assert_slice(buf_slice(&out), expected);
    }
}

static void assert_masked_whole(const char *value, const char *form)
{
    OWNED(buf_free) struct buf text = BUF(KIB), expected = BUF(KIB);

    buf_printf(&text, "{\"k\": \"x=%s;\"}", form);
    buf_add_string(&expected, "{\"k\": \"x=");
    for (size_t i = 0; i < strlen(form); i++)
        buf_add_byte(&expected, '*');
    buf_add_string(&expected, ";\"}");
    assert_scrubs(value, buf_string(&text), buf_string(&expected));
}

static void every_form_is_masked_wherever_it_is_split(void **state)
{
    static const char *const forms[][2] = {
        { KEY, KEY },
        { KEY, "sk-Ab3%2Fx%2bYz_9Qw%3DLm2-Zz" },
        { KEY, "sk-Ab3/x%252BYz_9Qw%253DLm2-Zz" },
        { KEY, "\\u0073k-Ab3\\/x\\u002BYz_9Qw\\x3dLm2-Zz" },
        { KEY, "sk-Ab3\\\\\\/x+Yz_9Qw=Lm2-Zz" },
        { KEY, "sk-Ab3\\/x%2BYz_9Qw%3DLm2-Zz" },
        { KEY, "sk-Ab3&#x2F;x&#043;Yz&lowbar;9Qw&equals;Lm2-Zz" },
        { "a\"b\\c", "a\\\"b\\\\c" },
        { "a\"b\\c", "6122625c63" },
        { "a\"b\\c", "6122625C63" },
        { "a+b&c=d", "a%2Bb%26c%3Dd" },
        { "a+b&c=d", "a+b&amp;c=d" },
        { "correct horse, 9", "correct horse, 9" },
        { "correct horse, 9", "correct+horse%2C+9" },
        { "line one\nline two", "line one\nline two" },
        { "line one\nline two", "line one\\nline two" },
        { "p%41ss\"w\xF0\x9F\x94\x91", "p%41ss\\\"w\\ud83d\\udd11" },
        { "tok", "tok" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(forms); i++)
        assert_masked_whole(forms[i][0], forms[i][1]);
}

static void base64_is_masked_at_each_alignment_with_the_characters_it_shares(void **state)
{
    const char *value = "key?\?\?>>>value";

    (void)state;
    assert_scrubs(value, "a2V5Pz8/Pj4+dmFsdWU=", "*******************=");
    assert_scrubs(value, "OmtleT8_Pz4-PnZhbHVl", "O*******************");
    assert_scrubs(value, "dTprZXk/Pz8+Pj52YWx1ZTp4", "dT********************p4");
    assert_scrubs(value, "a2V5Pz8\\/Pj\\n4%2BdmFsdWU", "***********\\n***********");
}

static void an_escape_character_before_a_value_does_not_hide_it(void **state)
{
    (void)state;
    assert_scrubs("41abc/defgh", "%41abc\\/defgh", "%************");
    assert_scrubs("nabc/defgh", "\\nabc%2Fdefgh", "\\************");
}

static void near_misses_and_overlaps(void **state)
{
    (void)state;
    assert_scrubs(KEY, "Sk-Ab3/x+Yz_9Qw=Lm2-Zz 100% \\u12 &amp",
                  "Sk-Ab3/x+Yz_9Qw=Lm2-Zz 100% \\u12 &amp");
    assert_scrubs("abcabcabc", "-abcabcabcabc-", "-************-");
}

static void a_value_is_masked_anywhere_in_a_run_longer_than_the_bound(void **state)
{
    (void)state;
    for (size_t at = 1900; at < 3100; at += 7) {
        OWNED(buf_free) struct buf out = BUF(MIB);
        uint8_t text[4000], expected[sizeof(text)];

        memset(text, 'A', sizeof(text));
        memcpy(expected, text, sizeof(text));
        memcpy(text + at, S(KEY).ptr, S(KEY).len);
        memset(expected + at, '*', S(KEY).len);
        assert_int_equal(scrub(KEY, slice_make(text, sizeof(text)), 3000, &out), 3000 - KIB);
        assert_int_equal(out.len, sizeof(text));
        assert_memory_equal(out.ptr, expected, sizeof(text));
    }
}

struct layer {
    const char *before;
    int digits;
    const char *after;
};

static void escape_all(const struct layer *layer, struct buf *text)
{
    OWNED(buf_free) struct buf plain = *text;

    *text = BUF(plain.limit);
    for (size_t i = 0; i < plain.len; i++)
        buf_printf(text, "%s%0*x%s", layer->before, layer->digits, plain.ptr[i], layer->after);
}

static void a_form_of_any_length_is_masked_wherever_a_long_run_is_cut(void **state)
{
    /* Twice over hex, the last makes the longest form: 288 times the value. */
    static const struct layer layers[] = { { "%", 2, "" }, { "\\u", 4, "" }, { "&#x", 8, ";" } };
    const char *value = "Zq7/Kd2+Xw9_Hn4-Tb6=Ms3.Vc8J";
    const size_t lead = 20000;

    (void)state;
    for (size_t i = 0; i < COUNT(layers) * COUNT(layers); i++) {
        OWNED(buf_free) struct buf form = BUF(MIB), text = BUF(MIB);

        hex_encode(slice_of(value), &form);
        escape_all(&layers[i / COUNT(layers)], &form);
        escape_all(&layers[i % COUNT(layers)], &form);
        buf_printf(&text, "%0*d%.*s0", (int)lead, 0, SLICE_ARG(buf_slice(&form)));
        for (size_t missing = 0; missing <= form.len; missing += 1 + missing / 2) {
            OWNED(buf_free) struct buf out = BUF(MIB);

            scrub(value, buf_slice(&text), lead + form.len - missing, &out);
            assert_int_equal(strspn(buf_string(&out) + lead, "*"), form.len);
        }
    }
}

static void a_run_with_escapes_is_held_to_a_bound_too(void **state)
{
    OWNED(buf_free) struct buf text = BUF(MIB), out = BUF(MIB);
    char longest[8 * KIB + 1] = "";

    (void)state;
    while (text.len < 256 * KIB)
        buf_add(&text, S("a%20"));
    assert_int_equal(scrub(KEY, buf_slice(&text), SIZE_MAX, &out), text.len - 8 * KIB);
    buf_clear(&out);
    memset(longest, 'k', sizeof(longest) - 1);
    assert_int_equal(scrub(longest, buf_slice(&text), SIZE_MAX, &out), text.len - 128 * KIB);
}

/* Read from its second half, a pair would leave a backslash to make "\n" of the value's start. */
static void a_cut_in_a_row_of_backslashes_does_not_hide_what_follows(void **state)
{
    static const char *const cases[][2] = {
        { "\\\\", "npm_Ab3\\/xYz9" },
        { "\\\\\\\\", "npm_Ab3\\\\\\/xYz9" },
        { "%5C%5C", "npm_Ab3%5C%2FxYz9" },
        { "\\u005c\\u005c", "npm_Ab3\\u005c/xYz9" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(buf_free) struct buf text = BUF(MIB);

        while (text.len < 9 * KIB)
            buf_add_string(&text, cases[i][0]);
        size_t lead = text.len;
        buf_add_string(&text, cases[i][1]);
        for (size_t split = lead; split < text.len; split++) {
            OWNED(buf_free) struct buf out = BUF(MIB);

            scrub("npm_Ab3/xYz9", buf_slice(&text), split, &out);
            assert_int_equal(strspn(buf_string(&out) + lead, "*"), text.len - lead);
        }
    }
}

static void what_is_held_does_not_depend_on_the_guess(void **state)
{
    static const char *const texts[] = { "data: sk-Ab3/x+Yz_9Qw", "data: sk-Ab3/x+Yz_9Qq",
                                         "data: zzzzzzzzzzzzzzz" };
    OWNED(buf_free) struct buf out = BUF(KIB);

    (void)state;
    for (size_t i = 0; i < COUNT(texts); i++) {
        buf_clear(&out);
        assert_int_equal(scrub(KEY, slice_of(texts[i]), SIZE_MAX, &out), strlen("data: "));
    }
    buf_clear(&out);
    assert_int_equal(scrub(KEY, S("{\"a\":1}"), SIZE_MAX, &out), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_is_masked_wherever_it_is_split),
        cmocka_unit_test(base64_is_masked_at_each_alignment_with_the_characters_it_shares),
        cmocka_unit_test(an_escape_character_before_a_value_does_not_hide_it),
        cmocka_unit_test(near_misses_and_overlaps),
        cmocka_unit_test(a_value_is_masked_anywhere_in_a_run_longer_than_the_bound),
        cmocka_unit_test(a_form_of_any_length_is_masked_wherever_a_long_run_is_cut),
        cmocka_unit_test(a_run_with_escapes_is_held_to_a_bound_too),
        cmocka_unit_test(a_cut_in_a_row_of_backslashes_does_not_hide_what_follows),
        cmocka_unit_test(what_is_held_does_not_depend_on_the_guess),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
