/* The audit log: what goes in, what a search finds, and what verification catches. */
#include <sodium.h>
#include <sqlite3.h>
#include <stdio.h>

#include "tests/unit/store/fixture.h"

static void an_event_keeps_its_text_and_is_found_by_it(void **state)
{
    const struct store_actor actor = { "a\"b", "line\nbreak \xff" };
    const char *subject = "caf\xc3\xa9 \"\\\x1f";
    struct store_txn *txn = begin();

    (void)state;
    assert_fails(store_audit(txn, "x", &actor, json_pack("{s:i}", "seq", 1), &err), &ERR_INTERNAL,
                 "twice");
    assert_fails(store_audit(txn, "x\"", &actor, json_object(), &err), &ERR_INVALID, "event type");
    assert_ok(
        store_audit(txn, "token.issued", &actor,
                    json_pack("{s:{s:s, s:[s]}, s:s, s:[s, s]}", "after", "host", "nested.test",
                              "x", "]}", "subject", subject, "scopes", "one", "two"),
                    &err));
    assert_ok(store_commit(&txn, &err));

    OWNED(json_release)
    json_t *found = search(
        (struct audit_query){ .equals = { [AUDIT_SUBJECT] = subject, [AUDIT_SCOPE] = "two" } });
    const json_t *event = json_array_get(found, 0);
    assert_int_equal(number_of(event, "seq"), 2);
    assert_string_equal(text_of(event, "actor"), "a\"b");
    assert_string_equal(text_of(event, "reason"), "line\nbreak \xef\xbf\xbd");
    OWNED(json_release)
    json_t *nested = search((struct audit_query){ .equals[AUDIT_HOST] = "nested.test" });
    assert_int_equal(json_array_size(nested), 0);
    assert_verifies();
}

static void records_arrive_exactly_once(void **state)
{
    (void)state;
    deliver("one", 0, 99);
    deliver("one", 0, 99);
    deliver("one", 50, 149);
    reopen(KEY_A);
    deliver("one", 149, 149);
    deliver("one", 1000, 1009);
    deliver("two", 1, 5);
    assert_int_equal(count_events("request"), 165);
    assert_verifies();
}

static void a_record_with_masks_makes_a_second_event_once(void **state)
{
    OWNED(buf_free) struct buf batch = BUF(MIB);

    (void)state;
    /* Three events to a pair of records, so some of them straddle two blocks. */
    for (uint32_t n = 1; n <= 600; n++) {
        struct record record = sample_record(n);
        record.text[RECORD_REQUEST_ID] = S("req_1");
        record.result.masks = n % 2 ? 0 : n;
        add_to_batch(&batch, n, &record);
    }
    for (int delivery = 0; delivery < 2; delivery++)
        assert_ok(store_audit_records(store, "s", buf_slice(&batch), &err));
    assert_int_equal(count_events("request"), 600);
    assert_int_equal(count_events("response.masked"), 300);

    OWNED(json_release)
    json_t *found = search((struct audit_query){
        .equals = { "response.masked", "tok_rare", "ci", "even", "second", "c.test" } });
    const json_t *event = json_array_get(found, 0);
    assert_int_equal(json_array_size(found), 1);
    assert_int_equal(number_of(event, "masks"), 500);
    assert_string_equal(text_of(event, "request_id"), "req_1");
    assert_true(slice_is(sample_record(500).text[RECORD_PATH], text_of(event, "path")));
    assert_verifies();
}

static void a_bad_batch_adds_nothing(void **state)
{
    OWNED(buf_free) struct buf batch = BUF(MIB);
    struct record record = sample_record(1);

    (void)state;
    for (uint64_t n = 1; n <= 600; n++)
        add_to_batch(&batch, n, &record);
    struct slice whole = buf_slice(&batch);
    assert_fails(store_audit_records(store, "a b", whole, &err), &ERR_INVALID, "spool");
    assert_fails(store_audit_records(store, "", whole, &err), &ERR_INVALID, "spool");
    assert_fails(store_audit_records(store, "s", slice_head(whole, whole.len - 1), &err),
                 &ERR_INVALID, "record 600 of the batch is malformed");
    add_to_batch(&batch, 600, &record);
    assert_fails(store_audit_records(store, "s", buf_slice(&batch), &err), &ERR_INVALID,
                 "out of order");
    assert_ok(store_audit_records(store, "s", S(""), &err));
    assert_int_equal(count_events("request"), 0);
    deliver("s", 1, 3);
    assert_int_equal(count_events("request"), 3);
    assert_verifies();
}

static void hostile_records_stay_one_line_each(void **state)
{
    OWNED(buf_free) struct buf batch = BUF(MIB);
    struct record record = sample_record(1);

    (void)state;
    for (unsigned byte = 0; byte < 256; byte++) {
        const uint8_t text[] = { (uint8_t)byte, '\\', (uint8_t)byte };
        record.text[RECORD_HOST] = record.text[RECORD_SUBJECT] = slice_make(text, sizeof(text));
        record.time_ms = byte % 2 ? INT64_MAX : 0;
        add_to_batch(&batch, byte, &record);
    }
    assert_ok(store_audit_records(store, "s", buf_slice(&batch), &err));
    struct audit_verdict verdict = check_log();
    assert_true(verdict_is_ok(&verdict));
    assert_int_equal(verdict.good.seq, 257);
}

static bool matches(const json_t *event, const struct audit_query *query)
{
    static const char *const keys[] = { "type",   "token_id", "subject", "scope",
                                        "secret", "host",     "decision" };
    int64_t time_ms = 0;

    for (size_t i = 0; i < COUNT(keys); i++) {
        if (query->equals[i] && strcmp(query->equals[i], text_of(event, keys[i])) != 0)
            return false;
    }
    assert_ok(time_parse(slice_of(text_of(event, "time")), &time_ms, &err));
    return time_ms >= query->since_ms && (query->until_ms == 0 || time_ms < query->until_ms);
}

static void assert_like_a_scan(const json_t *all, struct audit_query query, size_t at_least)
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
    assert_true(count >= at_least);
}

static void a_search_finds_what_a_scan_does(void **state)
{
    const int64_t start = sample_record(1).time_ms;
    const struct {
        struct audit_query query;
        size_t at_least;
    } cases[] = {
        { { .limit = 255 }, 9001 },
        { { .equals[AUDIT_TYPE] = "store.created", .limit = 1 }, 1 },
        { { .equals[AUDIT_TOKEN_ID] = "tok_rare", .limit = 1 }, 9 },
        { { .equals[AUDIT_SUBJECT] = "caf\xc3\xa9 \"x\"\\\x1f", .limit = 100 }, 1800 },
        { { .equals = { [AUDIT_HOST] = "b.test",
                        [AUDIT_DECISION] = "deny",
                        [AUDIT_SUBJECT] = "'; --" },
            .limit = 7 },
          80 },
        { { .equals = { [AUDIT_HOST] = "a.test", [AUDIT_TOKEN_ID] = "tok_rare" } }, 3 },
        { { .equals = { [AUDIT_SCOPE] = "odd", [AUDIT_SECRET] = "second" } }, 0 },
        { { .equals[AUDIT_HOST] = "forged.test" }, 0 },
        /* Request 5982 began in this range too, long before its neighbours. */
        { { .since_ms = start, .until_ms = start + 10000, .limit = 300 }, 1000 },
        { { .since_ms = start + 85000, .equals[AUDIT_SCOPE] = "even", .limit = 50 }, 249 },
        { { .until_ms = start }, 5 },
        { { .until_ms = 1 }, 0 },
    };

    (void)state;
    for (uint64_t n = 1; n <= 100; n++)
        deliver("s", n, n);
    deliver("s", 101, 9000);
    OWNED(json_release) json_t *all = search((struct audit_query){ 0 });
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct audit_query query = cases[i].query;
        assert_like_a_scan(all, query, cases[i].at_least);
        query.descending = true;
        assert_like_a_scan(all, query, cases[i].at_least);
    }
    assert_verifies();
}

static bool hash_line(void *hash, struct slice line, struct err *error)
{
    crypto_generichash_state state;

    (void)error;
    crypto_generichash_init(&state, NULL, 0, 32);
    crypto_generichash_update(&state, hash, 32);
    crypto_generichash_update(&state, line.ptr, line.len);
    return crypto_generichash_final(&state, hash, 32) == 0;
}

static void the_documented_bytes_check_with_the_public_key_alone(void **state)
{
    uint8_t hash[32] = { 0 }, key[32];
    char hex[65], statement[128];
    struct audit_verdict verdict;
    sqlite3_stmt *head = NULL;
    sqlite3 *db = NULL;
    int64_t next = 0;

    (void)state;
    deliver("s", 1, 300);
    verdict = check_log();
    assert_ok(store_audit_query(store, &(struct audit_query){ 0 }, hash_line, hash, &next, &err));
    assert_memory_equal(hash, verdict.good.hash, 32);
    sodium_bin2hex(hex, sizeof(hex), hash, 32);
    snprintf(statement, sizeof(statement), "locum-audit-v1 301 %s", hex);

    assert_int_equal(sodium_hex2bin(key, 32, verdict.signer.public_hex, 64, NULL, NULL, NULL), 0);
    crypto_generichash(hash, 32, key, 32, NULL, 0);
    assert_string_equal(sodium_bin2hex(hex, sizeof(hex), hash, 8), verdict.signer.id);

    assert_int_equal(sqlite3_open(store_path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, "SELECT signature FROM audit_head", -1, &head, NULL),
                     SQLITE_OK);
    assert_int_equal(sqlite3_step(head), SQLITE_ROW);
    assert_int_equal(crypto_sign_verify_detached(sqlite3_column_blob(head, 0),
                                                 (const uint8_t *)statement, strlen(statement),
                                                 key),
                     0);
    sqlite3_finalize(head);
    sqlite3_close(db);
}

/* Blocks start at 1, 2, 12 and 22, and the last event is 31. */
static void add_three_blocks(void)
{
    deliver("s", 1, 10);
    deliver("s", 11, 20);
    deliver("s", 21, 30);
}

static void assert_first_bad(int64_t seq, const char *words)
{
    struct audit_verdict verdict;

    verdict = check_log();
    assert_false(verdict_is_ok(&verdict));
    _assert_true(strstr(verdict.problem, words) != NULL, verdict.problem, __FILE__, __LINE__);
    assert_int_equal(verdict.good.seq, seq - 1);
}

#define AT(seq) "instr(lines, CAST('{\"seq\":" #seq ",' AS BLOB))"
#define BEFORE(seq) "substr(lines, 1, " AT(seq) " - 1)"
#define LINE(seq, next) "substr(lines, " AT(seq) ", " AT(next) " - " AT(seq) ")"
#define FROM(seq) "substr(lines, " AT(seq) ")"
#define SET_BLOCK(change) "UPDATE audit_blocks SET " change " WHERE first_seq = 12"
#define CUT_TAIL "DELETE FROM audit_blocks WHERE first_seq = 22;"

static void verification_names_the_first_bad_event(void **state)
{
    const struct {
        const char *sql;
        int64_t seq;
        const char *words;
    } cases[] = {
        { SET_BLOCK("lines = replace(lines, '\"deny\"', '\"allow\"')"), 15, "edited" },
        { SET_BLOCK("lines = " BEFORE(16) " || " FROM(17)), 16, "missing" },
        { SET_BLOCK("lines = " BEFORE(16) " || " LINE(17, 18) " || " LINE(16, 17) " || " FROM(18)),
          16, "order" },
        { SET_BLOCK("lines = " BEFORE(20)), 20, "missing" },
        { SET_BLOCK("lines = " BEFORE(20) ", last_seq = 19"), 12, "signature" },
        { SET_BLOCK("lines = x'00ff'"), 12, "edited" },
        { SET_BLOCK("lines = x''"), 12, "missing" },
        { SET_BLOCK("signature = zeroblob(64)"), 12, "signature" },
        { SET_BLOCK("hash = x''"), 12, "signature" },
        { SET_BLOCK("encoding = 9"), 12, "encoding" },
        { SET_BLOCK("first_seq = 99"), 12, "order" },
        { SET_BLOCK("max_time_ms = min_time_ms"), 12, "hidden" },
        { SET_BLOCK("times = zeroblob(80)"), 12, "hidden" },
        { has_postgres() ? SET_BLOCK("min_time_ms = max_time_ms")
                         : SET_BLOCK("min_time_ms = 'text sorts last'"),
          12, "hidden" },
        { "DELETE FROM audit_blocks WHERE first_seq = 12", 12, "missing" },
        { "DELETE FROM audit_blocks WHERE first_seq = 1", 1, "missing" },
        { "DELETE FROM audit_blocks; DELETE FROM audit_head", 1, "missing" },
        { "DELETE FROM audit_terms WHERE term = 'decision=deny'", 8, "hidden" },
        { "UPDATE audit_terms SET events = x'0000ffff0f' WHERE term = 'type=request'", 20,
          "hidden" },
        { "UPDATE audit_terms SET events = x'ffffff' WHERE term = 'type=request'", 2, "hidden" },
        { "DELETE FROM audit_ticks WHERE tick = 170000000", 2, "hidden" },
        { "UPDATE audit_spans SET min_time_ms = max_time_ms", 2, "hidden" },
        { CUT_TAIL, 22, "cut short" },
        { CUT_TAIL "DELETE FROM audit_head", 22, "missing" },
        { CUT_TAIL "UPDATE audit_head SET (seq, hash, signature) ="
                   " (SELECT last_seq, hash, signature FROM audit_blocks WHERE first_seq = 12)",
          22, "head" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        add_three_blocks();
        store_close(&store);
        tamper(store_path, "%s", cases[i].sql);
        reopen(KEY_A);
        assert_first_bad(cases[i].seq, cases[i].words);
        /* The store goes on working, and later commits do not heal the break. */
        commit(begin());
        assert_first_bad(cases[i].seq, "");
        assert_int_equal(fixture_teardown(state), 0);
        assert_int_equal(fixture_setup(state), 0);
    }
}

static void a_running_store_notices_an_older_head(void **state)
{
    (void)state;
    deliver("s", 1, 10);
    tamper(store_path, "CREATE TABLE saved AS SELECT * FROM audit_head; UPDATE saved SET id = 1");
    deliver("s", 11, 20);
    tamper(store_path, "DELETE FROM audit_blocks WHERE first_seq = 12; DELETE FROM audit_head;"
                       "INSERT INTO audit_head SELECT * FROM saved");
    assert_first_bad(12, "cut short");
    commit(begin());
    reopen(KEY_A);
    assert_first_bad(12, "moved back");
}

static void an_added_term_finds_nothing_false(void **state)
{
    (void)state;
    add_three_blocks();
    tamper(store_path, "INSERT INTO audit_terms VALUES ('subject=framed', 0, x'0000ffffffffff')");
    OWNED(json_release)
    json_t *found = search((struct audit_query){ .equals[AUDIT_SUBJECT] = "framed" });
    assert_int_equal(json_array_size(found), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(an_event_keeps_its_text_and_is_found_by_it),
        STORE_TEST(records_arrive_exactly_once),
        STORE_TEST(a_record_with_masks_makes_a_second_event_once),
        STORE_TEST(a_bad_batch_adds_nothing),
        STORE_TEST(hostile_records_stay_one_line_each),
        STORE_TEST(a_search_finds_what_a_scan_does),
        FILE_TEST(the_documented_bytes_check_with_the_public_key_alone),
        STORE_TEST(verification_names_the_first_bad_event),
        STORE_TEST(a_running_store_notices_an_older_head),
        STORE_TEST(an_added_term_finds_nothing_false),
    };

    return RUN_STORE_TESTS(tests);
}
