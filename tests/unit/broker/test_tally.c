/* The access review's tables of counts, when agents flood them with keys. */
#include "tests/unit/check.h"

#include "broker/document.h"
#include "broker/review/tally.h"

static struct err err;

static void count(struct tally *tally, size_t number, int width)
{
    OWNED(buf_free) struct buf text = BUF(MIB);

    buf_printf(&text, "\"%0*zu\"", width, number);
    struct slice key = buf_slice(&text);
    assert_succeeds(tally_add(tally, &key, 0, &err));
}

static void assert_written(const struct tally *tally, size_t limit, const char *text)
{
    OWNED(json_release) json_t *report = json_object();
    OWNED(json_release) json_t *expected = json_from(text);

    assert_succeeds(tally_write(tally, limit, report, "table", &err));
    assert_true(json_equal(json_object_get(report, "table"), expected));
}

static void a_full_tally_keeps_its_rows_and_its_total_exact(void **state)
{
    OWNED(tally_free) struct tally tally = { .key_names = KEYS("host"), .count_names = KEYS("n") };

    (void)state;
    for (size_t i = 0; i < 30000; i++)
        count(&tally, i, 1);
    count(&tally, 7, 1);
    assert_int_equal(tally.by_key.count, TALLY_MAX_ROWS);
    assert_written(&tally, 2,
                   "{'total': {'n': 30001}, 'others': {'n': 29998},"
                   " 'items': [{'host': '7', 'n': 2}, {'host': '0', 'n': 1}]}");
}

static void long_keys_fill_it_sooner(void **state)
{
    OWNED(tally_free) struct tally tally = { .key_names = KEYS("host"), .count_names = KEYS("n") };

    (void)state;
    count(&tally, 0, 100000);
    assert_int_equal(tally.by_key.count, 0);
    for (size_t i = 0; i < 999; i++)
        count(&tally, i, 10000);
    assert_in_range(tally.key_bytes, 4 * MIB, 4 * MIB + 10004);
    assert_written(&tally, 0, "{'total': {'n': 1000}, 'others': {'n': 1000}, 'items': []}");
}

static void missing_and_malformed_keys_are_null(void **state)
{
    OWNED(tally_free) struct tally tally = { .key_names = KEYS("host"), .count_names = KEYS("n") };

    (void)state;
    assert_succeeds(tally_add(&tally, &S(""), 0, &err));
    assert_succeeds(tally_add(&tally, &S("null"), 0, &err));
    assert_succeeds(tally_add(&tally, &S("\"\xff"), 0, &err));
    assert_written(&tally, 9,
                   "{'total': {'n': 3}, 'others': null,"
                   " 'items': [{'host': null, 'n': 2}, {'host': null, 'n': 1}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_tally_keeps_its_rows_and_its_total_exact),
        cmocka_unit_test(long_keys_fill_it_sooner),
        cmocka_unit_test(missing_and_malformed_keys_are_null),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
