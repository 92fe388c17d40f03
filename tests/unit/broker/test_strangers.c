/* Who is put out when the room for connections without a key is full. */
#include "tests/unit/check.h"

#include <unistd.h>

#include "broker/strangers.h"

#define LIMIT 128
#define PAIR_COUNT (LIMIT + 3)

static bool is_out(const int pair[2])
{
    char byte;

    return recv(pair[1], &byte, 1, MSG_DONTWAIT) == 0;
}

static void a_crowd_makes_room_at_its_own_expense(void **state)
{
    struct strangers strangers = STRANGERS_INIT(LIMIT);
    const struct address lone = { .ip = { 1 } }, crowd = { .ip = { 2 } };
    int pairs[PAIR_COUNT][2];

    (void)state;
    for (size_t i = 0; i < PAIR_COUNT; i++)
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]), 0);
    strangers_add(&strangers, pairs[0][0], &crowd);
    strangers_remove(&strangers, pairs[0][0]); /* it showed a key */
    strangers_add(&strangers, pairs[1][0], &lone);
    for (size_t i = 2; i < PAIR_COUNT - 1; i++)
        strangers_add(&strangers, pairs[i][0], &crowd);
    for (size_t i = 0; i < PAIR_COUNT; i++)
        assert_int_equal(is_out(pairs[i]), i == 2);

    strangers_add(&strangers, pairs[PAIR_COUNT - 1][0], &(struct address){ .ip = { 3 } });
    for (size_t i = 0; i < PAIR_COUNT; i++) {
        assert_int_equal(is_out(pairs[i]), i == 1 || i == 2);
        close(pairs[i][0]);
        close(pairs[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_crowd_makes_room_at_its_own_expense) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
