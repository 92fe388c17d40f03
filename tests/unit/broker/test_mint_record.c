/* When a minted value is due, how failures back off, and for how long old values are masked. */
#include "broker/document.h"
#include "broker/mint/record.h"
#include "common/clock.h"
#include "common/minting.h"
#include "tests/unit/check.h"

#define START (20000 * DAY_MS)

static json_t *row, *record;

static int setup(void **state)
{
    (void)state;
    row = json_from("{'version': 1, 'updated_at_ms': 5}");
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    json_release(&row);
    json_release(&record);
    return 0;
}

static void become(json_t *next)
{
    assert_non_null(next);
    json_decref(record);
    record = next;
}

static void mint(enum mint_cause cause, int number, int64_t now_ms, int64_t lifetime_ms)
{
    OWNED(json_release) json_t *parts = json_pack("{s:o}", "value", json_sprintf("v%d", number));

    become(record_with_value(record, row, cause, parts, now_ms + lifetime_ms, now_ms));
}

/* Returns the pause that follows. */
static int64_t fail_once(enum mint_cause cause, bool is_lasting, unsigned retry_after_seconds)
{
    const struct err why = { &ERR_MINT_FAILED, "no", .retry_after_seconds = retry_after_seconds };

    become(record_with_failure(record, row, cause, &why, is_lasting, START));
    return document_int(record_failure(record, row), "retry_at_ms") - START;
}

static enum mint_cause cause_at(int64_t age_ms)
{
    return record_cause(record, row, NULL, START + age_ms);
}

static const char *newest_id(void)
{
    return document_string(json_array_get(json_object_get(record, "values"), 0), "id");
}

static void assert_granted(int64_t age_ms, size_t masked_count, size_t usable_count)
{
    OWNED(json_release) json_t *list = json_array();
    size_t usable = 0;

    record_add_to_grant(record, row, "", START + age_ms, &list);
    for (size_t i = 0; i < json_array_size(list); i++)
        usable += document_has(json_array_get(list, i), "use");
    assert_int_equal(json_array_size(list), masked_count);
    assert_int_equal(usable, usable_count);
}

static void a_value_is_renewed_and_retired_ahead_of_its_expiry(void **state)
{
    static const struct {
        int64_t lifetime_ms, renew_ms, retire_ms;
    } cases[] = {
        { SECOND_MS, 750, 900 },
        { HOUR_MS, 45 * MINUTE_MS, HOUR_MS - 30 * SECOND_MS },
        { DAY_MS, DAY_MS - 15 * MINUTE_MS, DAY_MS - 30 * SECOND_MS },
    };

    (void)state;
    assert_int_equal(cause_at(0), MINT_NEEDED);
    for (size_t i = 0; i < COUNT(cases); i++) {
        mint(MINT_NEEDED, 1, START, cases[i].lifetime_ms);
        assert_int_equal(cause_at(cases[i].renew_ms - 1), MINT_NOT_DUE);
        assert_int_equal(cause_at(cases[i].renew_ms), MINT_RENEWAL);
        assert_int_equal(cause_at(cases[i].retire_ms - 1), MINT_RENEWAL);
        assert_int_equal(cause_at(cases[i].retire_ms), MINT_NEEDED);
    }
}

static void a_clock_that_is_set_back_prolongs_nothing(void **state)
{
    (void)state;
    mint(MINT_NEEDED, 1, START, HOUR_MS);
    assert_int_equal(cause_at(-MINUTE_MS), MINT_NEEDED);
    fail_once(MINT_NEEDED, false, 0);
    assert_true(failure_is_backing_off(record_failure(record, row), START));
    /* Within the margin, it may be another broker's clock that is ahead. */
    assert_true(failure_is_backing_off(record_failure(record, row), START - 30 * SECOND_MS));
    assert_false(failure_is_backing_off(record_failure(record, row), START - 30 * SECOND_MS - 1));
}

static void another_version_only_masks_what_was_minted(void **state)
{
    (void)state;
    mint(MINT_NEEDED, 1, START, HOUR_MS);
    assert_granted(0, 1, 1);
    /* The same number, as after a restore and a rotation. */
    json_object_set_new(row, "updated_at_ms", json_integer(6));
    assert_granted(0, 1, 0);
    fail_once(MINT_NEEDED, false, 0);
    assert_granted(0, 1, 0);
}

static void pauses_double_to_a_limit(void **state)
{
    (void)state;
    for (int64_t seconds = 1; seconds < 60; seconds *= 2)
        assert_int_equal(fail_once(MINT_NEEDED, false, 0), seconds * SECOND_MS);
    for (int i = 0; i < 100; i++)
        assert_int_equal(fail_once(MINT_NEEDED, false, 0), MINUTE_MS);
    assert_int_equal(fail_once(MINT_NEEDED, true, 0), 5 * MINUTE_MS);
    assert_int_equal(fail_once(MINT_NEEDED, false, UINT32_MAX), 15 * MINUTE_MS);

    mint(MINT_NEEDED, 1, START, HOUR_MS);
    assert_null(record_failure(record, row));
    assert_int_equal(fail_once(MINT_RENEWAL, true, 0), SECOND_MS);
    assert_granted(0, 1, 1);
    fail_once(MINT_REJECTED, true, 0);
    assert_granted(0, 1, 0);
}

static void endless_rejections_buy_a_few_mints_an_hour(void **state)
{
    int count = 0;

    (void)state;
    mint(MINT_NEEDED, count, START, HOUR_MS);
    assert_int_equal(record_cause(record, row, "mnt_another", START), MINT_NOT_DUE);
    for (int64_t now_ms = START; now_ms < START + HOUR_MS; now_ms += SECOND_MS) {
        if (record_cause(record, row, newest_id(), now_ms) == MINT_REJECTED)
            mint(MINT_REJECTED, ++count, now_ms, HOUR_MS);
    }
    assert_int_equal(count, 6); /* after 0, 1, 3, 7, 15 and 31 minutes */
}

static void old_values_are_masked_for_a_time_and_to_a_number(void **state)
{
    (void)state;
    mint(MINT_NEEDED, 1, START, HOUR_MS);
    mint(MINT_RENEWAL, 2, START + HOUR_MS, HOUR_MS);
    mint(MINT_RENEWAL, 2, START + HOUR_MS, HOUR_MS);
    assert_granted(HOUR_MS, 2, 1);
    assert_granted(2 * HOUR_MS - 1, 2, 0);
    assert_granted(2 * HOUR_MS, 1, 0);
    assert_granted(100 * HOUR_MS, 1, 0);
    assert_false(record_is_obsolete(record, START + DAY_MS));
    assert_true(record_is_obsolete(record, START + 2 * DAY_MS));

    for (int i = 0; i < 3 * RECORD_MAX_VALUES; i++)
        mint(MINT_RENEWAL, i, START, HOUR_MS);
    assert_granted(0, RECORD_MAX_VALUES, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_value_is_renewed_and_retired_ahead_of_its_expiry),
        TEST(a_clock_that_is_set_back_prolongs_nothing),
        TEST(another_version_only_masks_what_was_minted),
        TEST(pauses_double_to_a_limit),
        TEST(endless_rejections_buy_a_few_mints_an_hour),
        TEST(old_values_are_masked_for_a_time_and_to_a_number),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
