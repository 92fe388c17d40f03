#include <malloc.h>
#include <pthread.h>

#include "tests/unit/check.h"

#include "common/arena.h"
#include "common/buf.h"
#include "common/instrumented.h"
#include "common/spares.h"

#if CHECKS_ADDRESSES
#define KEPT(size) 0
#else
#define KEPT(size) (size)
#endif

static int start(void **state)
{
    (void)state;
    spares_start();
    return 0;
}

static int stop(void **state)
{
    (void)state;
    spares_stop();
    return 0;
}

static void assert_all_spares_are_zero(void)
{
    static const uint8_t zeros[SPARE_MAX_SIZE];

    for (size_t size = 1; size <= SPARE_MAX_SIZE; size += 61) {
        uint8_t *block = spare_take(size);

        assert_non_null(block);
        assert_memory_equal(block, zeros, size);
        memset(block, 0xFF, size);
        spare_give(block, size, size);
        spares_trim();
    }
}

static void nothing_of_a_buffer_or_an_arena_reaches_the_next_owner(void **state)
{
    (void)state;
    for (size_t len = 1; len < SPARE_MAX_SIZE; len = len * 3 + 1) {
        struct buf text = BUF(len);
        struct arena arena = { 0 };

        while (text.len < len)
            buf_add_byte(&text, 's');
        assert_non_null(arena_string(&arena, buf_slice(&text)));
        size_t size = text.capacity + 1;
        buf_clear(&text);
        buf_free(&text);
        arena_free(&arena);

        uint8_t *block = spare_take(size);
        const uint8_t *room = arena_alloc(&arena, 1, len + 1);
        assert_true(block && room);
        assert_null(memchr(block, 's', size));
        assert_null(memchr(room, 's', len + 1));
        spare_give(block, size, 0);
        arena_free(&arena);
    }
    assert_all_spares_are_zero();
}

static void a_size_is_kept_for_as_long_as_it_is_wanted(void **state)
{
    (void)state;
    for (int tick = 0; tick < 3; tick++) {
        spare_give(spare_take(128), 128, 0);
        spares_trim();
        assert_int_equal(spares_size(), KEPT(128));
    }
    spares_trim();
    assert_int_equal(spares_size(), 0);
}

static void a_thread_keeps_only_so_much(void **state)
{
    void *blocks[2 * SPARES_MAX_SIZE / KIB];

    (void)state;
    spare_give(spare_take(SPARE_MAX_SIZE + 1), SPARE_MAX_SIZE + 1, 0);
    assert_int_equal(spares_size(), 0);
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = spare_take(KIB);
    for (size_t i = 0; i < COUNT(blocks); i++)
        spare_give(blocks[i], KIB, 0);
    assert_int_equal(spares_size(), KEPT(SPARES_MAX_SIZE));
}

static void *take_a_byte(void *unused)
{
    (void)unused;
    return spare_take(1);
}

static void a_block_from_a_thread_that_keeps_none_has_the_full_size(void **state)
{
    pthread_t thread;
    void *block = NULL;

    (void)state;
    assert_int_equal(pthread_create(&thread, NULL, take_a_byte, NULL), 0);
    assert_int_equal(pthread_join(thread, &block), 0);
    assert_true(malloc_usable_size(block) >= KEPT(64));
    spare_give(block, 1, 1);
    assert_int_equal(spares_size(), KEPT(64));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(nothing_of_a_buffer_or_an_arena_reaches_the_next_owner,
                                        start, stop),
        cmocka_unit_test_setup_teardown(a_size_is_kept_for_as_long_as_it_is_wanted, start, stop),
        cmocka_unit_test_setup_teardown(a_thread_keeps_only_so_much, start, stop),
        cmocka_unit_test_setup_teardown(a_block_from_a_thread_that_keeps_none_has_the_full_size,
                                        start, stop),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
