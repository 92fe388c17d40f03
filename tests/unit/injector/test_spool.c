#include "tests/unit/common/scratch.h"

#include "injector/link/spool.h"

#define LIMIT MIB

static struct spool *open_spool(void)
{
    struct spool *spool = NULL;
    struct err err;

    assert_succeeds(spool_open("spool", LIMIT, &spool, &err));
    return spool;
}

static struct spool_slot *begin(struct spool *spool, struct slice path)
{
    return spool_begin(spool,
                       &(struct record){ .result.allowed = true, .text[RECORD_PATH] = path });
}

static void finish(struct spool *spool, struct spool_slot *slot)
{
    assert_non_null(slot);
    spool_finish(spool, slot, &(struct record_result){ OUTCOME_COMPLETE, true, .status = 200 });
}

static char peeked_id[ID_SIZE];

/* Checks the next batch, as "PATH:STATUS ...", and returns the last number. */
static uint64_t assert_waiting(struct spool *spool, const char *expected)
{
    OWNED(buf_free) struct buf batch = BUF(MIB), seen = BUF(KIB);
    size_t count = spool_peek(spool, peeked_id, &batch);
    struct slice rest = buf_slice(&batch);
    uint64_t last = 0, number = 0;
    struct record record;

    for (; count > 0; count--, last = number) {
        assert_true(record_batch_take(&rest, &number, &record));
        assert_true(number > last);
        buf_printf(&seen, "%.*s:%u ", SLICE_ARG(slice_head(record.text[RECORD_PATH], 2)),
                   record.result.status);
    }
    assert_slice(buf_slice(&seen), expected);
    return last;
}

static void records_wait_in_the_order_that_they_ended(void **state)
{
    OWNED(spool_close) struct spool *spool = open_spool();
    char long_path[2000] = "/c";

    (void)state;
    struct spool_slot *slow = begin(spool, S("/a"));
    finish(spool, begin(spool, S("/b")));
    finish(spool, begin(spool, slice_make(long_path, sizeof(long_path))));
    assert_waiting(spool, "/b:200 /c:200 ");
    finish(spool, slow);
    spool_drop(spool, 1);
    assert_waiting(spool, "/c:200 /a:200 ");
}

static void what_is_left_keeps_its_number_and_what_was_open_gets_one(void **state)
{
    OWNED(spool_close) struct spool *spool = open_spool();
    char id[64];

    (void)state;
    assert_non_null(begin(spool, S("/a")));
    finish(spool, begin(spool, S("/b")));
    finish(spool, begin(spool, S("/c")));
    spool_drop(spool, 1);
    uint64_t before = assert_waiting(spool, "/c:200 ");
    snprintf(id, sizeof(id), "%s", peeked_id);

    spool_close(&spool);
    spool = open_spool();
    assert_true(assert_waiting(spool, "/c:200 ") == before);
    assert_string_equal(peeked_id, id);
    spool_drop(spool, 1);
    uint64_t after = assert_waiting(spool, "/a:0 ");
    assert_string_not_equal(peeked_id, id);
    snprintf(id, sizeof(id), "%s", peeked_id);

    spool_close(&spool);
    spool = open_spool();
    finish(spool, begin(spool, S("/d")));
    assert_true(assert_waiting(spool, "/a:0 ") == after);
    assert_string_equal(peeked_id, id);
    spool_drop(spool, 1);
    assert_waiting(spool, "/d:200 ");
    assert_string_not_equal(peeked_id, id);
}

static void a_full_spool_refuses_until_the_broker_has_taken_some(void **state)
{
    OWNED(spool_close) struct spool *spool = open_spool();

    static const char path[2000] = "/a";

    (void)state;
    for (int round = 0; round < 2; round++) {
        size_t count = 0;

        /* Neither kind of record can take the other's room for good. */
        for (struct spool_slot *slot = NULL;
             (slot = begin(spool, slice_make(path, round ? 2 : sizeof(path)))); count++)
            finish(spool, slot);
        assert_int_equal(count, LIMIT / 4096);
        spool_drop(spool, count);
    }
}

static void a_damaged_record_does_not_hold_up_the_others(void **state)
{
    OWNED(spool_close) struct spool *spool = open_spool();

    (void)state;
    finish(spool, begin(spool, S("/a")));
    finish(spool, begin(spool, S("/b")));
    spool_close(&spool);

    FILE *file = fopen("spool/short", "r+");
    assert_non_null(file);
    assert_int_equal(fseek(file, 2, SEEK_SET), 0);
    assert_int_equal(fwrite("\xFF\xFF", 1, 2, file), 2);
    assert_int_equal(fclose(file), 0);
    spool = open_spool();
    assert_waiting(spool, "/b:200 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(records_wait_in_the_order_that_they_ended),
        SCRATCH_TEST(what_is_left_keeps_its_number_and_what_was_open_gets_one),
        SCRATCH_TEST(a_full_spool_refuses_until_the_broker_has_taken_some),
        SCRATCH_TEST(a_damaged_record_does_not_hold_up_the_others),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
