/* When a chore runs its job, and how it stops. */
#include "tests/unit/check.h"

#include <stdatomic.h>

#include "common/chore.h"
#include "common/clock.h"

struct tally {
    struct chore chore;
    atomic_int runs;
    bool finished;
};

static bool count_and_fail(void *context, struct err *err)
{
    ((struct tally *)context)->runs++;
    return fail(err, &ERR_INTERNAL, "as the test wants");
}

static bool work_until_stopped(void *context, struct err *err)
{
    struct tally *tally = context;

    (void)err;
    tally->runs++;
    while (!chore_is_stopping(&tally->chore))
        clock_sleep_ms(1);
    tally->finished = true;
    return true;
}

static void run_until(struct tally *tally, struct chore_job job, int runs)
{
    int64_t deadline_ms = clock_steady_ms() + MINUTE_MS;
    struct err err;

    job.context = tally;
    job.complaint = "the job failed";
    assert_true(chore_start(&tally->chore, &job, &err));
    while (tally->runs < runs && clock_steady_ms() < deadline_ms)
        clock_sleep_ms(1);
    chore_stop(&tally->chore);
}

static void a_job_that_fails_is_run_again(void **state)
{
    struct tally tally = { 0 };

    (void)state;
    run_until(&tally, (struct chore_job){ .run = count_and_fail, .rest_ms = 1 }, 3);
    assert_true(tally.runs >= 3);
}

static void a_stop_cuts_a_rest_short(void **state)
{
    struct tally tally = { 0 };

    (void)state;
    chore_stop(&tally.chore);
    run_until(&tally, (struct chore_job){ .run = count_and_fail, .rest_ms = DAY_MS }, 0);
    chore_stop(&tally.chore);
    assert_int_equal(tally.runs, 0);
}

static void a_stop_tells_the_job_and_waits_for_it(void **state)
{
    const struct chore_job job = { work_until_stopped, .rest_ms = DAY_MS, .runs_at_once = true };
    struct tally tally = { 0 };

    (void)state;
    run_until(&tally, job, 1);
    assert_int_equal(tally.runs, 1);
    assert_true(tally.finished);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_fails_is_run_again),
        cmocka_unit_test(a_stop_cuts_a_rest_short),
        cmocka_unit_test(a_stop_tells_the_job_and_waits_for_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
