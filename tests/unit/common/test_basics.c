#include <errno.h>

#include "tests/unit/check.h"

#include "common/arena.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/map.h"
#include "common/record.h"

static void numbers_stop_at_their_limit(void **state)
{
    uint64_t value = 0;

    (void)state;
    assert_true(slice_to_u64(S("18446744073709551615"), UINT64_MAX, &value));
    assert_true(value == UINT64_MAX);
    assert_false(slice_to_u64(S("18446744073709551616"), UINT64_MAX, &value));
    assert_false(slice_to_u64(S("6"), 5, &value));
    assert_false(slice_to_u64(S(""), 5, &value));
    assert_false(slice_to_u64(S("+1"), 5, &value));
    assert_false(slice_to_u64(S("1 "), 5, &value));
}

static void a_buffer_fails_at_its_limit_and_stays_failed(void **state)
{
    OWNED(buf_free) struct buf buf = BUF(5);

    (void)state;
    buf_printf(&buf, "%d", 12345);
    assert_string_equal(buf_string(&buf), "12345");
    buf_add_byte(&buf, '6');
    buf_consume(&buf, 3);
    buf_add_byte(&buf, '7');
    assert_false(buf_ok(&buf));
    assert_null(buf_string(&buf));
    assert_slice(buf_slice(&buf), "45");
}

static void an_arena_gives_zeros_again_after_a_reset(void **state)
{
    OWNED(arena_free) struct arena arena = { 0 };
    static const uint8_t zeros[8];

    (void)state;
    assert_non_null(arena_string(&arena, S("a secret")));
    arena_reset(&arena);
    assert_memory_equal(arena_alloc(&arena, 1, sizeof(zeros)), zeros, sizeof(zeros));
    assert_null(arena_alloc(&arena, SIZE_MAX / 2, 4));
}

static void times_and_durations_read_back(void **state)
{
    char time[TIME_TEXT_SIZE], duration[DURATION_TEXT_SIZE];
    int64_t ms = 0;
    struct err err;

    (void)state;
    assert_succeeds(time_parse(S("2024-02-29T01:30:00.1239+02:00"), &ms, &err));
    time_format(ms, time);
    assert_string_equal(time, "2024-02-28T23:30:00.123Z");
    assert_refused(time_parse(S("2023-02-29"), &ms, &err), "not a time");
    assert_refused(time_parse(S("2023-02-28T10:00:00"), &ms, &err), "not a time");

    assert_succeeds(duration_parse(S("1w1h30m5s250ms"), &ms, &err));
    duration_format(ms, duration);
    assert_string_equal(duration, "7d1h30m5s250ms");
    assert_succeeds(duration_parse(S("90"), &ms, &err));
    assert_int_equal(ms, 90000);
    assert_refused(duration_parse(S("1h30"), &ms, &err), "not a duration");
    assert_refused(duration_parse(S("99999999999w"), &ms, &err), "not a duration");
}

static void assert_encodes(void (*encode)(struct slice, struct buf *), struct slice in,
                           const char *expected)
{
    OWNED(buf_free) struct buf out = BUF(KIB);

    encode(in, &out);
    assert_slice(buf_slice(&out), expected);
}

static void hostile_text_stays_text(void **state)
{
    (void)state;
    assert_encodes(json_quote, S("a\"\\\n\xC3\xA9\xC0\xAE"),
                   "\"a\\\"\\\\\\u000A\xC3\xA9\\ufffd\\ufffd\"");
    assert_encodes(json_to_ascii, S("\"~\\n\x7F\xC2\x9B\xEF\xBF\xBF\xF4\x8F\xBF\xBF\xC0\""),
                   "\"~\\n\\u007F\\u009B\\uFFFF\\uDBFF\\uDFFF\\uFFFD\"");
    assert_encodes(terminal_escape, S("\x1B[2J\xC2\x9B\xC3\xA9"), "\\x1B[2J\\xC2\\x9B\xC3\xA9");
    assert_encodes(form_decode, S("a+%2b%zz%4"), "a +%zz%4");
    assert_false(utf8_is_valid(S("\xED\xA0\x80")));
}

static void an_error_about_json_does_not_quote_it(void **state)
{
    json_t *value = NULL;
    struct err err;

    (void)state;
    assert_refused(json_parse(S("{\n\"value\": hunter2}"), &value, &err), "line 2");
    assert_null(strstr(err.message, "hunter"));
}

static void a_failure_keeps_nothing_of_what_its_memory_held(void **state)
{
    (void)state;
    for (int from_errno = 0; from_errno < 2; from_errno++) {
        OWNED(buf_free) struct buf problem = BUF(4 * KIB);
        struct err stale;

        memset(&stale, 'Z', sizeof(stale));
        errno = ENOENT;
        if (from_errno)
            err_set_errno(&stale, "cannot open %s", "it");
        else
            err_set(&stale, &ERR_INTERNAL, "cannot open it: %s", strerror(ENOENT));
        err_write_problem(&stale, S("req_1"), &problem);
        assert_string_equal(stale.message, "cannot open it: No such file or directory");
        assert_false(slice_has(buf_slice(&problem), 'Z'));
        assert_int_equal(stale.retry_after_seconds, 0);
    }
}

static void a_map_keeps_its_entries_as_it_grows(void **state)
{
    struct map map = { 0 };
    int numbers[1000];

    (void)state;
    for (int i = 0; i < 1000; i++)
        assert_true(map_add(&map, slice_make(&i, sizeof(i)), &numbers[i]));
    for (int i = 1; i < 1000; i += 2)
        assert_ptr_equal(map_remove(&map, slice_make(&i, sizeof(i))), &numbers[i]);
    for (int i = 0; i < 1000; i++)
        assert_ptr_equal(map_get(&map, slice_make(&i, sizeof(i))), i % 2 ? NULL : &numbers[i]);
    map_free(&map, NULL);
}

static void the_largest_record_fits_and_every_shorter_cut_is_refused(void **state)
{
    struct record record = { .time_ms = 5, .port = 443 }, back;
    uint8_t text[3 * KIB], encoded[RECORD_MAX_SIZE];

    (void)state;
    memset(text, 'x', sizeof(text));
    for (size_t i = 0; i < RECORD_TEXT_COUNT; i++)
        record.text[i] = slice_make(text, sizeof(text));
    size_t size = record_size(&record);
    assert_in_range(size, 1, RECORD_MAX_SIZE);
    record_encode(&record, encoded);
    record_encode_result(&(struct record_result){ OUTCOME_CUT, true, 200, .code = "why" }, encoded);

    assert_true(record_decode(slice_make(encoded, size), &back));
    assert_true(back.result.outcome == OUTCOME_CUT && back.result.status == 200 &&
                back.port == 443);
    assert_true(slice_ends(back.text[RECORD_PATH], S("x...")));
    while (size-- > 0)
        assert_false(record_decode(slice_make(encoded, size), &back));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_stop_at_their_limit),
        cmocka_unit_test(a_buffer_fails_at_its_limit_and_stays_failed),
        cmocka_unit_test(an_arena_gives_zeros_again_after_a_reset),
        cmocka_unit_test(times_and_durations_read_back),
        cmocka_unit_test(hostile_text_stays_text),
        cmocka_unit_test(an_error_about_json_does_not_quote_it),
        cmocka_unit_test(a_failure_keeps_nothing_of_what_its_memory_held),
        cmocka_unit_test(a_map_keeps_its_entries_as_it_grows),
        cmocka_unit_test(the_largest_record_fits_and_every_shorter_cut_is_refused),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
