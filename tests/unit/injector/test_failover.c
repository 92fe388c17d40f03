#include "tests/unit/common/scratch.h"

#include "injector/link/failover.h"

/* From when the last lease was asked for until the next broker is, with so many silent. */
static int64_t time_to_pass_over(unsigned silent, int64_t lease_ms)
{
    struct failover failover = { .count = silent + 1, .lease_ms = lease_ms };
    int64_t spent_ms = lease_ms < 5000 ? lease_ms / 5 : 1000; /* the last answer was held back */

    while (failover.index < silent) {
        spent_ms += failover_timeout_ms(&failover);
        spent_ms += failover_note_failure(&failover);
    }
    assert_false(failover_may_wait(&failover));
    return spent_ms;
}

static void two_silent_brokers_leave_a_fifth_of_the_lease_for_the_third(void **state)
{
    (void)state;
    for (int64_t lease_ms = 1250; lease_ms <= 3600000; lease_ms *= 2)
        assert_true(time_to_pass_over(2, lease_ms) <= lease_ms * 4 / 5);
}

static void when_all_fail_it_grows_patient_within_bounds(void **state)
{
    struct failover failover = { .count = 2, .lease_ms = 200 };

    (void)state;
    assert_int_equal(failover_note_failure(&failover), 0);
    assert_int_equal(failover_timeout_ms(&failover), 250);
    assert_int_equal(failover_note_failure(&failover), 100);
    assert_int_equal(failover_timeout_ms(&failover), 500);
    for (int i = 0; i < 1001; i++)
        failover_note_failure(&failover);
    assert_int_equal(failover_note_failure(&failover), 500);
    assert_int_equal(failover_timeout_ms(&failover), 4000);
    assert_int_equal(failover.index, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_silent_brokers_leave_a_fifth_of_the_lease_for_the_third),
        cmocka_unit_test(when_all_fail_it_grows_patient_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
