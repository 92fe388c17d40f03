/* The index of a log in which many tokens take turns. */
#include <stdio.h>

#include "store/crowd.h"
#include "store/internal.h"
#include "tests/unit/store/fixture.h"

#define TOKENS 1000
#define BATCH 2000
#define RECORDS 70000 /* an epoch, and some of the next */

/* Record n is event n + 1. The tokens take turns, but for one batch that token 7 has to itself. */
static unsigned token_of(uint64_t n)
{
    return n > 10000 && n <= 10300 ? 7 : (unsigned)(n % TOKENS);
}

static void deliver_crowd(uint64_t count)
{
    for (uint64_t first = 1; first <= count; first += BATCH) {
        OWNED(buf_free) struct buf batch = BUF(4 * MIB);

        for (uint64_t n = first; n < first + BATCH; n++) {
            struct record record = sample_record(n);
            char token[ID_SIZE];

            snprintf(token, sizeof(token), "tok_%u", token_of(n));
            record.time_ms = clock_wall_ms();
            record.result.allowed = n % 500 != 0;
            record.text[RECORD_TOKEN_ID] = slice_of(token);
            add_to_batch(&batch, n, &record);
        }
        assert_ok(store_audit_records(store, "s", buf_slice(&batch), &err));
    }
}

static int64_t count_rows(const char *sql)
{
    OWNED(store_end) struct store_txn *txn = begin();
    OWNED(db_rows_close) struct db_rows rows = db_query(txn->db, sql, DB_NO_ARGS);

    assert_true(db_next(&rows));
    return db_int(&rows, 0);
}

static void assert_finds(unsigned number, int64_t first_seq)
{
    char token[ID_SIZE];

    snprintf(token, sizeof(token), "tok_%u", number);
    for (int descending = 0; descending < 2; descending++) {
        OWNED(json_release)
        json_t *found = search((struct audit_query){
            .equals[AUDIT_TOKEN_ID] = token, .descending = descending, .limit = 25 });
        size_t count = 0, size = json_array_size(found);

        for (int64_t seq = first_seq; seq <= RECORDS + 1; seq++) {
            if (token_of((uint64_t)seq - 1) != number)
                continue;
            assert_int_equal(
                number_of(json_array_get(found, descending ? size - 1 - count : count), "seq"),
                seq);
            count++;
        }
        assert_int_equal(size, count);
    }
}

/* No fixture is long enough to have a bucket, so its stored form is pinned here. */
static void assert_bucket_has(int64_t bucket, struct slice entry)
{
    OWNED(store_end) struct store_txn *txn = begin();
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT entries FROM audit_crowds WHERE bucket = $1 AND start = 0",
                 DB_ARGS(DB_INT(bucket)));

    assert_true(db_next(&rows));
    assert_true(slice_contains(db_bytes(&rows, 0), entry));
}

static void prune_to(int64_t seq, struct audit_pruning *pruning)
{
    while (pruning->cut.seq < seq)
        assert_ok(store_audit_prune(store, pruning, &admin, &err));
}

static void a_crowd_is_found_proved_and_pruned_across_an_epoch(void **state)
{
    struct audit_pruning pruning = { .before_ms = INT64_MAX };
    int64_t since_ms = clock_wall_ms() / AUDIT_TICK_MS * AUDIT_TICK_MS;
    struct audit_count count;

    (void)state;
    deliver_crowd(RECORDS);
    assert_in_range(count_rows("SELECT COUNT(*) FROM audit_terms"), 1, 1000);
    assert_in_range(count_rows("SELECT COUNT(*) FROM audit_crowds WHERE bucket = -1"), 1, 25);
    assert_bucket_has(0x42,
                      S("\xf1\x03\x61\x2f\x7e\xa8\x92\x42")); /* token_id=tok_8, at event 1009 */
    assert_finds(7, 2);
    assert_finds(535, 2); /* the first event of the second epoch is this one's */
    assert_finds(TOKENS, 2);
    assert_ok(store_audit_count(store, since_ms, DAY_MS, &count, 1, &err));
    assert_int_equal(count.refused, RECORDS / 500);

    prune_to(1, &pruning);
    assert_finds(7, pruning.cut.seq + 1);
    assert_verifies();
    prune_to(RECORDS + 1, &pruning);
    assert_int_equal(count_rows("SELECT COUNT(*) FROM audit_crowds"), 0);
}

static void an_edit_that_hides_an_event_is_found(void **state)
{
    static const char *const edits[] = {
        "DELETE FROM audit_crowds WHERE start = 258",
        "UPDATE audit_crowds SET entries = x'00' WHERE start = 258",
        "UPDATE audit_crowds SET start = 5000 WHERE start = 258",
        "UPDATE audit_crowds SET bucket = 3 WHERE start = 258",
    };

    for (size_t i = 0; i < COUNT(edits); i++) {
        deliver_crowd(BATCH);
        assert_verifies();
        tamper(store_path, "%s", edits[i]);
        assert_non_null(strstr(check_log().problem, "event 258 is hidden"));
        assert_int_equal(fixture_teardown(state), 0);
        assert_int_equal(fixture_setup(state), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_crowd_is_found_proved_and_pruned_across_an_epoch),
        STORE_TEST(an_edit_that_hides_an_event_is_found),
    };

    return RUN_STORE_TESTS(tests);
}
