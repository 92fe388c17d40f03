/* Changes that share a commit. */
#include "store/group.h"
#include "store/internal.h"
#include "store/stats.h"
#include "tests/unit/store/fixture.h"

#define MEMBERS 6

enum ending {
    SUCCEEDS,
    REFUSES_AT_ONCE,
    FAILS_AFTER_ROW,
    FAILS_AFTER_EVENT,
    FAILS_IN_EVENT,
    FAILS_IN_SQL,
    FORGETS_EVENT,
    SPOILS_COMMIT,
};

struct member {
    enum ending ending;
    char name[16];
    pthread_t thread;
    atomic_int runs;
    bool ok, was_visible;
    struct err err;
};

static struct member members[MEMBERS];

static bool refuse(const struct member *member, struct err *failure)
{
    err_set(failure, &ERR_INVALID, "%s", member->name);
    return false;
}

static bool work(struct store_txn *txn, void *context, struct err *failure)
{
    struct member *member = context;
    OWNED(json_release) json_t *row = json_pack("{ss}", "name", member->name);
    struct buf *line = NULL;

    member->runs++;
    if (member->ending == REFUSES_AT_ONCE)
        return refuse(member, failure);
    if (!store_insert(txn, STORE_IDENTITY, row, failure))
        return false;
    if (member->ending == FORGETS_EVENT)
        return true;
    if (member->ending == FAILS_IN_EVENT && !chain_open_event(txn, 1, "test", &line, failure))
        return false;
    if (member->ending == FAILS_AFTER_ROW || member->ending == FAILS_IN_EVENT)
        return refuse(member, failure);
    if (!store_audit(txn, "test", &admin, json_object(), failure))
        return false;
    if (member->ending == FAILS_IN_SQL)
        return db_run(txn->db, "INSERT INTO meta VALUES ('format', 1)", DB_NO_ARGS, failure);
    if (member->ending == SPOILS_COMMIT)
        return db_run(txn->db, "DROP TABLE audit_head", DB_NO_ARGS, failure);
    return member->ending == SUCCEEDS || refuse(member, failure);
}

static bool exists(const char *name)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    char id[ID_SIZE];
    struct err ignored;

    return store_read(store, &txn, &ignored) &&
           store_find_id(txn, STORE_IDENTITY, name, id, &ignored);
}

static void *join(void *argument)
{
    struct member *member = argument;

    member->ok = store_write_grouped(store, work, member, &member->err);
    member->was_visible = exists(member->name);
    return NULL;
}

static size_t count_joined(void)
{
    pthread_mutex_lock(&store->queue.lock);
    size_t count = store->queue.has_leader;
    for (const struct group_member *at = store->queue.first; at; at = at->next)
        count++;
    pthread_mutex_unlock(&store->queue.lock);
    return count;
}

/* They queue in order, behind the writer's lock. */
static void run_group(size_t odd_one, enum ending ending)
{
    static unsigned round;

    round++;
    pthread_mutex_lock(&store->writer_lock);
    for (size_t i = 0; i < MEMBERS; i++) {
        members[i] = (struct member){ .ending = i == odd_one ? ending : SUCCEEDS };
        snprintf(members[i].name, sizeof(members[i].name), "m%u-%zu", round, i);
        assert_int_equal(pthread_create(&members[i].thread, NULL, join, &members[i]), 0);
        while (count_joined() <= i)
            clock_sleep_ms(1);
    }
    pthread_mutex_unlock(&store->writer_lock);
    for (size_t i = 0; i < MEMBERS; i++) {
        assert_int_equal(pthread_join(members[i].thread, NULL), 0);
        assert_int_equal(members[i].was_visible, members[i].ok);
    }
}

static int64_t count_blocks(void)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    assert_ok(store_read(store, &txn, &err));
    OWNED(db_rows_close)
    struct db_rows rows = db_query(txn->db, "SELECT COUNT(*) FROM audit_blocks", DB_NO_ARGS);
    assert_true(db_next(&rows));
    return db_int(&rows, 0);
}

static void those_who_wait_share_one_commit(void **state)
{
    int64_t blocks = count_blocks();

    (void)state;
    store->queue.open_ms = HOUR_MS;
    run_group(2, REFUSES_AT_ONCE);
    for (size_t i = 0; i < MEMBERS; i++) {
        assert_int_equal(members[i].ok, i != 2);
        assert_int_equal(members[i].runs, 1);
    }
    assert_string_equal(members[2].err.message, members[2].name);
    assert_int_equal(count_blocks(), blocks + 1);
    assert_int_equal(count_events("test"), MEMBERS - 1);
    assert_verifies();
}

static void a_group_that_has_closed_passes_the_lead_on(void **state)
{
    int64_t blocks = count_blocks();

    (void)state;
    store->queue.open_ms = 0;
    run_group(0, SUCCEEDS);
    assert_int_equal(count_blocks(), blocks + MEMBERS);
    assert_int_equal(count_joined(), 0);
    assert_verifies();
}

static void a_failure_leaves_nothing_and_spares_the_others(void **state)
{
    const size_t places[] = { 0, 3, MEMBERS - 1 };
    size_t events = 0;

    (void)state;
    store->queue.open_ms = HOUR_MS;
    for (enum ending ending = FAILS_AFTER_ROW; ending <= FORGETS_EVENT; ending++) {
        for (size_t place = 0; place < COUNT(places); place++) {
            run_group(places[place], ending);
            for (size_t i = 0; i < MEMBERS; i++)
                assert_int_equal(members[i].ok, i != places[place]);
            assert_int_equal(members[places[place]].runs, 1);
            events += MEMBERS - 1;
        }
    }
    assert_int_equal(count_events("test"), events);
    assert_verifies();
}

static void a_commit_that_fails_fails_all(void **state)
{
    (void)state;
    store->queue.open_ms = HOUR_MS;
    run_group(3, SPOILS_COMMIT);
    for (size_t i = 0; i < MEMBERS; i++) {
        assert_false(members[i].ok);
        assert_non_null(strstr(members[i].err.message, "audit_head"));
    }
    run_group(0, SUCCEEDS);
    assert_int_equal(count_events("test"), MEMBERS);
    assert_verifies();
}

static void a_failure_of_the_database_is_counted_once(void **state)
{
    OWNED(store_end) struct store_txn *txn = begin();
    uint64_t before = counter_get(&store_stats.errors);

    (void)state;
    assert_false(db_run(txn->db, "INSERT INTO meta VALUES ('format', 1)", DB_NO_ARGS, &err));
    assert_int_equal(counter_get(&store_stats.errors), before + 1);
    assert_false(db_begin(txn->db, &err));
    assert_int_equal(counter_get(&store_stats.errors), before + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(those_who_wait_share_one_commit),
        STORE_TEST(a_group_that_has_closed_passes_the_lead_on),
        STORE_TEST(a_failure_leaves_nothing_and_spares_the_others),
        STORE_TEST(a_commit_that_fails_fails_all),
        FILE_TEST(a_failure_of_the_database_is_counted_once),
    };

    return RUN_STORE_TESTS(tests);
}
