/* Shares, turns and allowances, and that one party's slow names hold up no other's. */
#include "tests/unit/check.h"

#include <netdb.h>
#include <semaphore.h>

#include "injector/limits/share.h"
#include "injector/limits/turns.h"
#include "injector/net/lookups.h"
#include "injector/net/pool.h"

static const char GREEDY, MODEST;

static void an_allowance_gives_its_burst_and_then_keeps_its_pace(void **state)
{
    const struct pace pace = { 3, 100 };
    struct allowance allowance = { 0 };

    (void)state;
    for (int i = 0; i < 5; i++)
        assert_int_equal(allowance_take(&allowance, pace, 1000), i < 3);
    assert_false(allowance_take(&allowance, pace, 1099));
    assert_true(allowance_take(&allowance, pace, 1100));
    assert_false(allowance_take(&allowance, pace, 1100));
    for (int i = 0; i < 5; i++)
        assert_int_equal(allowance_take(&allowance, pace, 99000), i < 3);
}

static void an_allowance_in_debt_gives_nothing_until_time_has_paid_it(void **state)
{
    const struct pace pace = { 3, 100 };
    struct allowance allowance = { 0 };

    (void)state;
    allowance_charge(&allowance, pace, 3, 1000);
    assert_false(allowance_is_in_debt(&allowance, pace, 1000));
    allowance_charge(&allowance, pace, 7, 1000);
    assert_true(allowance_is_in_debt(&allowance, pace, 1699));
    assert_false(allowance_is_in_debt(&allowance, pace, 1700));
    assert_false(allowance_take(&allowance, pace, 1799));
    assert_true(allowance_take(&allowance, pace, 1800));
}

static void a_family_has_one_share_while_anything_holds_it(void **state)
{
    struct share *first = share_of("tok_a"), *again = share_of("tok_a"), *other = share_of("tok_b");

    (void)state;
    assert_ptr_equal(first, again);
    assert_true(usage_take(&first->requests, 2, 2));
    share_release(&first);
    assert_false(usage_take(&again->requests, 1, 2));
    assert_false(usage_take(&again->requests, SIZE_MAX, 2));
    assert_true(usage_take(&other->requests, 1, 2));
    usage_give(&again->requests, 1);
    assert_true(usage_take(&again->requests, 1, 2));
    share_release(&again);
    share_release(&other);
}

static void a_full_line_delays_another_party_by_one_item(void **state)
{
    static struct list items[TURNS_MAX_LINE];
    struct list last;
    struct turns turns;

    (void)state;
    turns_init(&turns);
    for (size_t i = 0; i < COUNT(items); i++)
        assert_true(turns_add(&turns, &GREEDY, &items[i]));
    assert_false(turns_add(&turns, &GREEDY, &last));
    assert_true(turns_add(&turns, &MODEST, &last));

    assert_ptr_equal(turns_take(&turns), &items[0]);
    assert_ptr_equal(turns_take(&turns), &last);
    for (size_t i = 1; i < COUNT(items); i++)
        assert_ptr_equal(turns_take(&turns), &items[i]);
    assert_null(turns_take(&turns));
    turns_free(&turns);
}

static struct pool_member *retired;

static void note_retired(struct pool_member *member)
{
    retired = member;
}

static void a_crowd_in_the_pool_makes_room_at_its_own_expense(void **state)
{
    static struct pool_member members[514];
    struct pool pool;

    (void)state;
    pool_init(&pool);
    for (size_t i = 0; i < COUNT(members); i++) {
        members[i].retire = note_retired;
        pool_join(&pool, i == 0 || i == 513 ? S("modest") : S("greedy"), &members[i]);
        assert_true(pool_offer(&members[i]));
        assert_ptr_equal(retired, i < 512 ? NULL : &members[i == 512 ? 1 : 0]);
    }
    for (size_t i = 0; i < COUNT(members); i++)
        pool_leave(&members[i]);
    pool_free(&pool);
}

static bool is_key(struct slice key, const void *wanted)
{
    return slice_is(key, wanted);
}

static void a_closed_key_keeps_neither_its_idle_members_nor_its_busy_ones(void **state)
{
    struct pool_member idle = { .retire = pool_leave }, alone = idle, busy = idle, other = idle;
    struct pool pool;

    (void)state;
    pool_init(&pool);
    pool_join(&pool, S("a"), &idle);
    pool_join(&pool, S("a"), &busy);
    pool_join(&pool, S("b"), &alone);
    pool_join(&pool, S("c"), &other);
    assert_true(pool_offer(&idle) && pool_offer(&alone) && pool_offer(&other));
    pool_close_keys(&pool, is_key, "a");
    pool_close_keys(&pool, is_key, "b");
    assert_false(pool_offer(&busy));
    assert_int_equal(pool.offer_count, 1);
    pool_leave(&busy);
    pool_leave(&other);
    assert_int_equal(pool.groups.count, 0);
    pool_free(&pool);
}

static sem_t slow_answers;

/* In place of the C library's, so that nothing is looked up. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    (void)service, (void)req;
    *pai = NULL;
    if (strcmp(name, "slow.test") == 0)
        sem_wait(&slow_answers);
    return EAI_NONAME;
}

static void count_answer(void *count, const struct resolution *found)
{
    assert_int_equal(found->error, EAI_NONAME);
    ++*(size_t *)count;
}

static void slow_names_hold_up_only_their_own_party(void **state)
{
    static struct loop loop;
    struct lookups lookups = { .loop = &loop, .most_at_once = 1 };
    struct name_lookup *slow[20];
    size_t slow_count = 0, quick_count = 0;
    struct err err;

    (void)state;
    assert_int_equal(sem_init(&slow_answers, 0, 0), 0);
    assert_true(loop_init(&loop, &err));
    for (size_t i = 0; i < COUNT(slow); i++) {
        slow[i] = lookup_start(&lookups, &GREEDY, "slow.test", count_answer, &slow_count);
        assert_non_null(slow[i]);
    }
    assert_non_null(lookup_start(&lookups, &MODEST, "quick.test", count_answer, &quick_count));
    while (quick_count == 0)
        uv_run(&loop.uv, UV_RUN_ONCE);
    assert_int_equal(slow_count, 0);

    lookup_cancel(&slow[0]); /* under way */
    lookup_cancel(&slow[5]); /* waiting */
    for (size_t i = 0; i < COUNT(slow); i++)
        sem_post(&slow_answers);
    while (lookups.parties.count > 0)
        uv_run(&loop.uv, UV_RUN_ONCE);
    assert_int_equal(slow_count, COUNT(slow) - 2);

    loop_stop(&loop);
    loop_run(&loop);
    lookups_free(&lookups);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allowance_gives_its_burst_and_then_keeps_its_pace),
        cmocka_unit_test(an_allowance_in_debt_gives_nothing_until_time_has_paid_it),
        cmocka_unit_test(a_family_has_one_share_while_anything_holds_it),
        cmocka_unit_test(a_full_line_delays_another_party_by_one_item),
        cmocka_unit_test(a_crowd_in_the_pool_makes_room_at_its_own_expense),
        cmocka_unit_test(a_closed_key_keeps_neither_its_idle_members_nor_its_busy_ones),
        cmocka_unit_test(slow_names_hold_up_only_their_own_party),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
