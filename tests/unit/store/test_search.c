/* The audit log's index, held to a scan of the whole log. */
#include "store/internal.h"
#include "store/summary.h"
#include "tests/unit/store/fixture.h"

#define START_MS INT64_C(1700000000000)
#define REQUESTS 13000 /* into a fourth span */

static uint64_t random_state;

/* The same run every time. */
static uint64_t below(uint64_t bound)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % bound;
}

#define ONE_OF(array) (array)[below(COUNT(array))]

static const char *const hosts[] = { "a.test", "b.test", "c.test", "early.test", "none.test" };
static const char *const scopes[] = { "odd", "even" };
static const char *const tokens[] = { "tok_rare", "tok_common" };
static const char *const decisions[] = { "allow", "deny" };
static const char *const actors[] = { "ann", "bob" };
static const char *const *const type_lists[] = {
    (const char *const[]){ "request", NULL },
    (const char *const[]){ "token.issued", "response.masked", "token.issued", NULL },
};

static void add_change(void)
{
    struct store_txn *txn = begin();

    assert_ok(store_audit(txn, "token.issued", &(struct store_actor){ ONE_OF(actors), NULL },
                          json_pack("{s:s}", "token_id", ONE_OF(tokens)), &err));
    assert_ok(store_commit(&txn, &err));
}

/* Commits of every size, long requests, a host that stops, and a clock that steps back. */
static void fill(void)
{
    random_state = 1;
    for (uint64_t n = 1; n <= REQUESTS;) {
        OWNED(buf_free) struct buf batch = BUF(4 * MIB);

        for (uint64_t left = 1 + below(below(2) ? 4 : 700); left > 0; left--, n++) {
            struct record record = sample_record(n);
            record.time_ms = START_MS + (int64_t)n * 50 - (n > 9000 ? 100000 : 0);
            if (below(300) == 0)
                record.time_ms -= (int64_t)below(500000);
            if (n < 5000 && below(50) == 0)
                record.text[RECORD_HOST] = S("early.test");
            record.result.masks = below(100) == 0;
            add_to_batch(&batch, n, &record);
        }
        assert_ok(store_audit_records(store, "s", buf_slice(&batch), &err));
        add_change();
    }
}

static int64_t time_of(const json_t *event)
{
    int64_t time_ms = 0;

    assert_ok(time_parse(slice_of(text_of(event, "time")), &time_ms, &err));
    return time_ms;
}

static bool has(const json_t *event, const char *key, const char *text)
{
    return slice_is(json_slice(json_object_get(event, key)), text);
}

static bool matches(const json_t *event, const struct audit_query *query)
{
    bool has_type = !query->types;

    for (const char *const *type = query->types; type && *type; type++)
        has_type = has_type || has(event, "type", *type);
    for (enum audit_field field = 0; field < AUDIT_FIELD_COUNT; field++) {
        if (query->equals[field] && !has(event, event_field_name(field), query->equals[field]))
            return false;
    }
    return has_type && time_of(event) >= query->since_ms &&
           (!query->until_ms || time_of(event) < query->until_ms);
}

static struct audit_query random_query(const json_t *all)
{
    struct audit_query query = { .descending = below(2), .limit = 20 + below(500) };
    /* An event's own time tries both sides of a bound. */
    int64_t time_ms = time_of(json_array_get(all, below(json_array_size(all))));

    query.equals[AUDIT_HOST] = below(2) ? NULL : ONE_OF(hosts);
    query.equals[AUDIT_SCOPE] = below(2) ? NULL : ONE_OF(scopes);
    query.equals[AUDIT_TOKEN_ID] = below(4) ? NULL : ONE_OF(tokens);
    query.equals[AUDIT_DECISION] = below(2) ? NULL : ONE_OF(decisions);
    query.equals[AUDIT_ACTOR] = below(10) ? NULL : ONE_OF(actors);
    query.types = below(4) ? NULL : ONE_OF(type_lists);
    query.since_ms = below(3) ? time_ms - (int64_t)(below(2) * below(100000)) : 0;
    query.until_ms = below(3) ? time_ms + (int64_t)(below(2) * below(300000)) : 0;
    return query;
}

static size_t assert_like_a_scan(const json_t *all, struct audit_query query)
{
    OWNED(json_release) json_t *found = search(query);
    size_t count = 0, total = json_array_size(all);

    for (size_t i = 0; i < total; i++) {
        const json_t *event = json_array_get(all, query.descending ? total - 1 - i : i);
        if (matches(event, &query))
            assert_int_equal(number_of(json_array_get(found, count++), "seq"),
                             number_of(event, "seq"));
    }
    assert_int_equal(json_array_size(found), count);
    return count;
}

static void assert_counts_like_a_scan(const json_t *all, int64_t since_ms, int64_t step_ms)
{
    struct audit_count counts[12], wanted[COUNT(counts)] = { 0 };
    int64_t total = 0;

    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *event = json_array_get(all, i);
        int64_t offset_ms = time_of(event) - since_ms;
        if (offset_ms < 0 || offset_ms >= step_ms * (int64_t)COUNT(counts))
            continue;
        wanted[offset_ms / step_ms].allowed += has(event, "decision", "allow");
        wanted[offset_ms / step_ms].refused += has(event, "decision", "deny");
        total++;
    }
    assert_true(total > 0);
    assert_ok(store_audit_count(store, since_ms, step_ms, counts, COUNT(counts), &err));
    assert_memory_equal(counts, wanted, sizeof(counts));
}

static void random_searches_and_counts_agree_with_a_scan(void **state)
{
    size_t with_results = 0;

    (void)state;
    fill();
    OWNED(json_release) json_t *all = search((struct audit_query){ 0 });
    for (int i = 0; i < 60; i++)
        with_results += assert_like_a_scan(all, random_query(all)) > 0;
    assert_in_range(with_results, 20, 55);

    assert_counts_like_a_scan(all, START_MS + 300000, AUDIT_TICK_MS);
    assert_counts_like_a_scan(all, START_MS - 120000, MINUTE_MS);
    assert_counts_like_a_scan(all, START_MS - HOUR_MS, DAY_MS);
    assert_verifies();
}

static bool count_line(void *count, struct slice line, struct err *error)
{
    (void)line;
    (void)error;
    ++*(size_t *)count;
    return true;
}

static void a_page_starts_at_any_cursor_and_ends_at_its_size(void **state)
{
    static const int64_t cursors[] = { 1, 255, 256, 4095, 4096, 4097, 5001, 5002, INT64_MAX };

    (void)state;
    deliver("s", 1, 5000); /* events 2 to 5001 */
    for (size_t i = 0; i < COUNT(cursors) * 4; i++) {
        int64_t cursor = cursors[i / 4], next = 0;
        int64_t after = cursor < 5001 ? 5001 - cursor : 0,
                up_to = cursor > 5002 ? 5001 : cursor - 1;
        struct audit_query query = { .cursor = cursor, .descending = i & 1 };
        size_t count = 0;

        query.equals[AUDIT_TYPE] = i & 2 ? "request" : NULL;
        assert_ok(store_audit_query(store, &query, count_line, &count, &next, &err));
        assert_int_equal(count, query.descending ? up_to - (i & 2 && up_to > 0) : after);
    }

    size_t count = 0;
    int64_t next = 0;
    assert_ok(store_audit_query(store, &(struct audit_query){ .cursor = 7, .size = 1 }, count_line,
                                &count, &next, &err));
    assert_int_equal(count, 1);
    assert_int_equal(next, 8);
}

/* As pruning does. False if the log has no block that starts before seq. */
static bool remove_oldest_block(struct store_txn *txn, int64_t seq)
{
    OWNED(summary_free) struct summary summary = { 0 };
    struct db_rows rows = db_query(txn->db,
                                   "SELECT first_seq, lines FROM audit_blocks WHERE first_seq < $1"
                                   " ORDER BY first_seq LIMIT 1",
                                   DB_ARGS(DB_INT(seq)));
    int64_t first_seq = db_next(&rows) ? db_int(&rows, 0) : 0;

    for (struct slice rest = first_seq ? db_bytes(&rows, 1) : S(""); rest.len > 0;) {
        struct event event;
        assert_true(event_read(slice_take_until(&rest, '\n'), &event));
        assert_ok(summary_add(&summary, &event, event_time_ms(&event), &err));
    }
    db_rows_close(&rows);
    assert_ok(summary_remove(&summary, txn->db, first_seq, &err));
    assert_ok(db_run(txn->db, "DELETE FROM audit_blocks WHERE first_seq = $1",
                     DB_ARGS(DB_INT(first_seq)), &err));
    return first_seq != 0;
}

static int64_t index_rows(struct store_txn *txn)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db,
                 "SELECT (SELECT COUNT(*) FROM audit_terms) + (SELECT COUNT(*) FROM audit_ticks)"
                 " + (SELECT COUNT(*) FROM audit_spans)",
                 DB_NO_ARGS);

    assert_true(db_next(&rows));
    return db_int(&rows, 0);
}

static void removed_blocks_leave_nothing_in_the_index(void **state)
{
    (void)state;
    fill();
    struct store_txn *txn = begin();
    while (remove_oldest_block(txn, 6000))
        continue;
    assert_ok(store_commit(&txn, &err));

    OWNED(json_release) json_t *all = search((struct audit_query){ 0 });
    assert_in_range(number_of(json_array_get(all, 0), "seq"), 6000, 6000 + BLOCK_MAX_EVENTS);
    for (int i = 0; i < 20; i++)
        assert_like_a_scan(all, random_query(all));
    assert_counts_like_a_scan(all, START_MS, MINUTE_MS);

    txn = begin();
    while (remove_oldest_block(txn, INT64_MAX))
        continue;
    assert_int_equal(index_rows(txn), 0);
    store_end(&txn);
}

/* A request is indexed from its record, and checked against its line, which has escapes. */
static void a_request_is_found_by_text_that_is_not_ascii(void **state)
{
    static const char subject[] = "caf\xC3\xA9 \xF0\x9F\x98\x80 \xC2\x9B";
    OWNED(buf_free) struct buf batch = BUF(MIB);
    struct record record = sample_record(1);

    (void)state;
    record.text[RECORD_SUBJECT] = slice_of(subject);
    add_to_batch(&batch, 1, &record);
    assert_ok(store_audit_records(store, "s", buf_slice(&batch), &err));

    OWNED(json_release)
    json_t *found = search((struct audit_query){ .equals[AUDIT_SUBJECT] = subject });
    assert_int_equal(json_array_size(found), 1);
    assert_string_equal(text_of(json_array_get(found, 0), "subject"), subject);
    assert_verifies();
}

static void a_damaged_index_never_hides_an_unfiltered_list(void **state)
{
    struct audit_query query = { .equals[AUDIT_TYPE] = "request" };
    size_t count = 0;
    int64_t next = 0;

    (void)state;
    deliver("s", 1, 10);
    tamper(store_path, "%s UPDATE audit_terms SET span = 0.5; DELETE FROM audit_spans",
           has_postgres() ? "ALTER TABLE audit_terms ALTER span TYPE real;" : "");
    assert_fails(store_audit_query(store, &query, count_line, &count, &next, &err),
                 &ERR_STORE_DAMAGED, "index");
    OWNED(json_release) json_t *all = search((struct audit_query){ 0 });
    assert_int_equal(json_array_size(all), 11);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(random_searches_and_counts_agree_with_a_scan),
        STORE_TEST(a_page_starts_at_any_cursor_and_ends_at_its_size),
        STORE_TEST(removed_blocks_leave_nothing_in_the_index),
        STORE_TEST(a_request_is_found_by_text_that_is_not_ascii),
        STORE_TEST(a_damaged_index_never_hides_an_unfiltered_list),
    };

    return RUN_STORE_TESTS(tests);
}
