/* What only PostgreSQL brings: URLs, several brokers at once, and connections that end. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "store/internal.h"
#include "tests/unit/store/fixture.h"

#define OURS                                                                                       \
    "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'locum'"
#define END_CONNECTIONS "SELECT COUNT(pg_terminate_backend(pid, 30000)) " OURS

#define WAIT_UNTIL(condition)                                                                      \
    for (int64_t end_ms = clock_steady_ms() + MINUTE_MS; !(condition); clock_sleep_ms(2))          \
    assert_true(clock_steady_ms() < end_ms)

/* cmocka's assertions are for one thread, so each worker leaves its failure here. */
struct worker {
    pthread_t thread;
    struct err failure;
};

static void run_workers(struct worker *workers, size_t count, void *(*work)(void *))
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
}

static struct store *open_with(const char *parameters)
{
    struct store *other = NULL;
    char url[PATH_MAX + 128];

    snprintf(url, sizeof(url), "%s%s", store_path, parameters);
    assert_ok(store_open(url, &KEY_A, &other, &err));
    return other;
}

static bool log_event(struct store *to, struct err *error)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_write(to, &txn, error) && store_audit(txn, "test", &admin, json_object(), error) &&
           store_commit(&txn, error);
}

static void a_bad_url_is_refused_without_its_password(void **state)
{
    static const char *const urls[] = {
        "postgresql://locum:hunter2%zz@127.0.0.1/locum",
        "postgresql://locum:x@hunter2@127.0.0.1/locum",
        "postgresql://locum:hunter2/x@127.0.0.1/locum",
        "postgresql://locum:1/hunter2@127.0.0.1/locum",
        "postgresql://locum:hunter2@[::1/locum",
        "postgres://127.0.0.1/locum?password=x&hunter2=1",
    };
    bool exists = false;

    (void)state;
    for (size_t i = 0; i < COUNT(urls); i++) {
        assert_fails(store_probe(urls[i], &exists, &err), &ERR_INVALID, "URL is malformed");
        assert_null(strstr(err.message, "hunter2"));
    }
    assert_fails(
        store_probe("postgresql://me:hunter2@/db?host=/dev/null&password=hunter2", &exists, &err),
        &ERR_STORE_UNAVAILABLE, "postgresql://me@/dev/null/db: cannot use PostgreSQL");
    assert_null(strstr(err.message, "hunter2"));
}

static void *create(void *argument)
{
    struct worker *worker = argument;

    if (store_create(store_path, &KEY_A, &admin, &worker->failure))
        worker->failure.kind = NULL;
    return NULL;
}

static void of_brokers_that_create_at_once_one_does(void **state)
{
    struct worker workers[4] = { 0 };
    size_t conflicts = 0;
    bool exists = true;

    (void)state;
    store_close(&store);
    postgres_reset(store_path);
    assert_ok(store_probe(store_path, &exists, &err));
    assert_false(exists);
    assert_fails(store_open(store_path, &KEY_A, &store, &err), &ERR_NOT_FOUND, "holds no store");

    run_workers(workers, COUNT(workers), create);
    for (size_t i = 0; i < COUNT(workers); i++)
        conflicts += workers[i].failure.kind == &ERR_CONFLICT;
    assert_int_equal(conflicts, COUNT(workers) - 1);
    reopen(KEY_A);
    assert_int_equal(count_events(NULL), 1);
    assert_verifies();
}

#define ROUNDS 25

static void *log_as_another_broker(void *argument)
{
    struct worker *worker = argument;
    OWNED(store_close) struct store *own = NULL;
    bool ok = store_open(store_path, &KEY_A, &own, &worker->failure);

    for (int i = 0; ok && i < ROUNDS; i++)
        ok = log_event(own, &worker->failure);
    return NULL;
}

static void brokers_write_one_chain(void **state)
{
    struct worker workers[4] = { 0 };

    (void)state;
    run_workers(workers, COUNT(workers), log_as_another_broker);
    for (size_t i = 0; i < COUNT(workers); i++)
        assert_string_equal(workers[i].failure.message, "");
    assert_int_equal(count_events(NULL), 1 + ROUNDS * COUNT(workers));
    assert_verifies();
}

static void a_silent_writer_loses_the_lock_and_its_change(void **state)
{
    OWNED(store_close) struct store *other = open_with("?options=-clock_timeout%3D0");
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_audit(txn, "lost", &admin, json_object(), &err));
    assert_ok(log_event(other, &err));
    assert_fails(store_commit(&txn, &err), &ERR_STORE_UNAVAILABLE, "connection");
    commit(begin());
    assert_int_equal(count_events("lost"), 0);
    assert_int_equal(count_events("test"), 2);
    assert_verifies();
}

static void a_wait_for_the_lock_ends_and_readers_never_wait(void **state)
{
    OWNED(store_close) struct store *other = open_with("?options=-clock_timeout%3D200");
    OWNED(store_end) struct store_txn *reader = NULL;
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(db_lift_limits(txn->db, &err));
    assert_fails(log_event(other, &err), &ERR_STORE_UNAVAILABLE, "another writer is holding");
    assert_ok(store_read(other, &reader, &err));
    commit(txn);
    WAIT_UNTIL(log_event(other, &err));
}

static void connections_that_died_while_idle_cost_no_failure(void **state)
{
    struct store_txn *readers[3] = { 0 };

    (void)state;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT(readers); i++)
            assert_ok(store_read(store, &readers[i], &err));
        for (size_t i = 0; i < COUNT(readers); i++)
            store_end(&readers[i]);
        commit(begin());
        assert_true(postgres_run(END_CONNECTIONS) > (int64_t)COUNT(readers));
    }
}

static void a_transaction_never_goes_on_over_a_new_connection(void **state)
{
    OWNED(json_release) json_t *scope = json_pack("{s:s}", "name", "web");
    struct store_txn *txn = begin();

    (void)state;
    postgres_run(END_CONNECTIONS);
    for (int i = 0; i < 2; i++)
        assert_fails(store_insert(txn, STORE_SCOPE, scope, &err), &ERR_STORE_UNAVAILABLE, "");
    assert_fails(store_commit(&txn, &err), &ERR_STORE_UNAVAILABLE, "connection");
    assert_null(strstr(err.message, "may or may not"));
    assert_int_equal(postgres_run("SELECT COUNT(*) FROM scopes"), 0);
}

static void a_commit_with_no_answer_says_so(void **state)
{
    (void)state;
    postgres_run("CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS"
                 " 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END';"
                 "CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON audit_blocks INITIALLY DEFERRED"
                 " FOR EACH ROW EXECUTE FUNCTION cut()");
    assert_fails(log_event(store, &err), &ERR_STORE_UNAVAILABLE, "may or may not have been saved");
    postgres_run("DROP FUNCTION cut CASCADE");
    commit(begin());
    assert_verifies();
}

static void a_failure_that_was_not_awaited_fails_its_own_transaction(void **state)
{
    const char *sql = "INSERT INTO spools VALUES ($1, 1, 1)";
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(db_run(txn->db, sql, DB_ARGS(DB_STRING("good")), &err));
    assert_ok(db_run(txn->db, sql, DB_ARGS(DB_STRING("\xff")), &err));
    assert_fails(store_commit(&txn, &err), &ERR_INTERNAL, "not-null");
    assert_null(strstr(err.message, "may or may not"));
    assert_int_equal(postgres_run("SELECT COUNT(*) FROM spools"), 0);

    txn = begin();
    assert_ok(db_run(txn->db, sql, DB_ARGS(DB_TEXT(S("a\0b"))), &err));
    store_end(&txn);
    commit(begin());
}

static void names_sort_by_bytes_and_odd_text_matches_nothing(void **state)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *page = NULL;
    json_t *none = NULL;

    (void)state;
    add_all("a_b", "1", "2");
    add_all("a-b", "3", "4");
    assert_ok(store_read(store, &txn, &err));
    assert_fails(store_find(txn, STORE_SECRET, "a\xff", &none, &err), &ERR_NOT_FOUND, "");
    assert_ok(store_list(txn, STORE_SECRET, &(struct store_filter){ 0 }, &page, NULL, &err));
    assert_string_equal(text_of(json_array_get(page, 0), "name"), "a-b");
}

static void commits_are_durable_whatever_the_url_says(void **state)
{
    OWNED(store_close) struct store *other = open_with("?options=-csynchronous_commit%3Doff");
    OWNED(db_rows_close)
    struct db_rows rows = db_query(other->writer->db, "SHOW synchronous_commit", DB_NO_ARGS);

    (void)state;
    assert_true(db_next(&rows) && slice_is(db_bytes(&rows, 0), "on"));
}

static void a_broker_stops_when_a_newer_one_upgrades_the_store(void **state)
{
    struct store_txn *txn = NULL;

    (void)state;
    tamper(store_path, "UPDATE meta SET value = 2 WHERE name = 'format'");
    assert_fails(store_read(store, &txn, &err), &ERR_STORE_UNAVAILABLE, "a newer Locum");
    assert_fails(store_write(store, &txn, &err), &ERR_STORE_UNAVAILABLE, "a newer Locum");
}

static void *read_for_a_moment(void *argument)
{
    struct worker *worker = argument;
    OWNED(store_end) struct store_txn *txn = NULL;

    if (store_read(store, &txn, &worker->failure))
        clock_sleep_ms(200);
    return NULL;
}

static void many_readers_share_few_connections(void **state)
{
    struct worker workers[30] = { 0 };

    (void)state;
    run_workers(workers, COUNT(workers), read_for_a_moment);
    for (size_t i = 0; i < COUNT(workers); i++)
        assert_string_equal(workers[i].failure.message, "");
    WAIT_UNTIL(postgres_run("SELECT COUNT(*) " OURS) <= 13);
}

static void count_call(void *calls)
{
    atomic_fetch_add((atomic_int *)calls, 1);
}

static void a_watcher_hears_of_changes_and_of_reconnection(void **state)
{
    OWNED(store_close) struct store *other = open_with("");
    atomic_int calls = 0;
    OWNED(store_unwatch) struct store_watch *watch = NULL;

    (void)state;
    assert_ok(store_watch(other, count_call, &calls, &watch, &err));
    WAIT_UNTIL(atomic_load(&calls) == 1);
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    WAIT_UNTIL(atomic_load(&calls) == 2);
    postgres_run(END_CONNECTIONS);
    WAIT_UNTIL(atomic_load(&calls) == 3);
    revoke_token(ids.token);
    WAIT_UNTIL(atomic_load(&calls) == 4);

    struct store_txn *txn = begin();
    store_announce(txn);
    assert_ok(store_commit(&txn, &err));
    WAIT_UNTIL(atomic_load(&calls) == 5);
}

static void after_a_slow_failure_one_caller_tries_for_all(void **state)
{
    struct gate gate = GATE_OPEN;
    struct err cause;
    bool is_scout = false, is_second_scout = false;

    (void)state;
    err_set(&cause, &ERR_STORE_UNAVAILABLE, "no answer");
    gate_note(&gate, clock_steady_ms() + MINUTE_MS, &cause);
    assert_ok(gate_enter(&gate, &is_scout, &err));
    gate_note(&gate, clock_steady_ms() - MINUTE_MS, &cause);
    assert_fails(gate_still_open(&gate, is_scout, &err), &ERR_STORE_UNAVAILABLE, "no answer");

    WAIT_UNTIL(gate_enter(&gate, &is_scout, &err));
    assert_fails(gate_enter(&gate, &is_second_scout, &err), &ERR_STORE_UNAVAILABLE, "no answer");
    gate_note(&gate, clock_steady_ms(), NULL);
    gate_leave(&gate, is_scout);
    assert_ok(gate_enter(&gate, &is_second_scout, &err));
    assert_true(is_scout && !is_second_scout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_bad_url_is_refused_without_its_password),
        FILE_TEST(after_a_slow_failure_one_caller_tries_for_all),
        POSTGRES_TEST(of_brokers_that_create_at_once_one_does),
        POSTGRES_TEST(brokers_write_one_chain),
        POSTGRES_TEST(a_silent_writer_loses_the_lock_and_its_change),
        POSTGRES_TEST(a_wait_for_the_lock_ends_and_readers_never_wait),
        POSTGRES_TEST(connections_that_died_while_idle_cost_no_failure),
        POSTGRES_TEST(a_transaction_never_goes_on_over_a_new_connection),
        POSTGRES_TEST(a_commit_with_no_answer_says_so),
        POSTGRES_TEST(a_failure_that_was_not_awaited_fails_its_own_transaction),
        POSTGRES_TEST(names_sort_by_bytes_and_odd_text_matches_nothing),
        POSTGRES_TEST(commits_are_durable_whatever_the_url_says),
        POSTGRES_TEST(a_broker_stops_when_a_newer_one_upgrades_the_store),
        POSTGRES_TEST(many_readers_share_few_connections),
        POSTGRES_TEST(a_watcher_hears_of_changes_and_of_reconnection),
    };

    return RUN_STORE_TESTS(tests);
}
