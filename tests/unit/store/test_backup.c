/* Backup and restore, and all of the store's work at once. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/store/fixture.h"

static struct store_restored restored;

static void back_up(const char *name)
{
    assert_ok(store_backup(store, scratch(name), &admin, &err));
}

static bool restore(const char *name, const struct unlock *unlock)
{
    return store_restore(store, scratch(name), unlock, &admin, &restored, &err);
}

static void assert_new_token_works(const char *scope_id, const char *string)
{
    struct store_txn *txn = begin();
    char id[ID_SIZE];

    add_token(txn, scope_id, "later", clock_wall_ms() + HOUR_MS, string, id);
    commit(txn);
    assert_grants_value(string, VALUE);
}

static void a_backup_is_a_private_store_of_one_file(void **state)
{
    struct stat status;

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    back_up("backup");
    assert_int_equal(count_events("store.backed_up"), 1);
    assert_int_equal(stat(scratch("backup"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(status.st_nlink, 1);
    assert_false(folder_contains(".partial") || folder_contains("backup-") ||
                 folder_contains(VALUE));

    store_close(&store);
    assert_ok(store_open(scratch("backup"), &KEY_A, &store, &err));
    assert_grants_value(TOKEN, VALUE);
    assert_verifies();
}

static void a_backup_never_overwrites(void **state)
{
    (void)state;
    write_file(scratch("taken"), S("precious notes"));
    assert_fails(store_backup(store, scratch("taken"), &admin, &err), &ERR_CONFLICT,
                 "already exists");
    assert_fails(store_backup(store, store_path, &admin, &err), &ERR_CONFLICT, "already exists");
    assert_fails(store_backup(store, scratch("no/folder"), &admin, &err), &ERR_INVALID,
                 "No such file");
    assert_true(folder_contains("precious notes"));
    assert_int_equal(symlink("nowhere", scratch("link")), 0);
    assert_fails(store_backup(store, scratch("link"), &admin, &err), &ERR_CONFLICT,
                 "already exists");
    assert_int_equal(count_events("store.backed_up"), 0);
}

static void with_no_room_nothing_is_half_done(void **state)
{
    OWNED(buf_free) struct buf batch = BUF(MIB);
    struct record record = sample_record(1);
    struct rlimit usual;

    (void)state;
    deliver("s", 1, 2000);
    back_up("whole");
    add_to_batch(&batch, 2001, &record);
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 256 * KIB, usual.rlim_max }), 0);
    bool any_worked = store_backup(store, scratch("cut"), &admin, &err) || restore("whole", NULL) ||
                      store_audit_records(store, "s", buf_slice(&batch), &err);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);

    assert_fails(any_worked, &ERR_INTERNAL, "disk");
    assert_false(store_exists(scratch("cut")) || folder_contains(".partial"));
    deliver("s", 2001, 2001);
    assert_int_equal(count_events("request"), 2001);
    assert_verifies();
}

static void a_restore_rewinds_revokes_and_says_so(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    struct store_txn *txn = begin();
    char abandoned_head[AUDIT_HASH_TEXT_SIZE];
    struct store_changes news;
    char id[ID_SIZE];

    (void)state;
    for (int i = 0; i < 300; i++) {
        char string[ID_SIZE];
        id_generate("lcm", string);
        add_token(txn, ids.scope, "lapsed", 1, string, id);
    }
    commit(txn);
    back_up("backup");
    revoke_token(add_all("later", "1", "2").token);
    struct head abandoned = check_log().good;
    head_format(&abandoned, abandoned_head);

    assert_ok(restore("backup", NULL));
    assert_int_equal(restored.tokens_revoked, 301);
    assert_int_equal(restored.abandoned_seq, abandoned.seq);
    assert_fails(resolve(TOKEN, NULL), &ERR_TOKEN_REVOKED, ids.token);
    assert_fails(resolve("1", NULL), &ERR_TOKEN_INVALID, "not one");
    assert_new_token_works(ids.scope, "3");
    assert_verifies();

    OWNED(json_release)
    json_t *events = search((struct audit_query){ .equals[AUDIT_TYPE] = "store.restored" });
    assert_string_equal(text_of(json_object_get(json_array_get(events, 0), "before"), "head"),
                        abandoned_head);

    assert_true(restored.counter > 3);
    assert_ok(store_read(store, &txn, &err) && store_changes_since(txn, 3, &news, &err));
    assert_int_equal(store_counter(txn), restored.counter);
    assert_true(news.reset);
    json_release(&news.changes);
    store_end(&txn);
    assert_false(folder_contains(".partial"));
}

static void the_safety_copy_undoes_a_restore(void **state)
{
    (void)state;
    back_up("empty");
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    assert_ok(restore("empty", NULL));
    struct store_restored first = restored;
    assert_ok(store_restore(store, first.safety_copy, NULL, &admin, &restored, &err));
    assert_string_not_equal(first.safety_copy, restored.safety_copy);
    assert_new_token_works(ids.scope, "1");
    assert_verifies();
}

static void a_restore_neither_repeats_nor_refuses_records(void **state)
{
    (void)state;
    deliver("s", 1, 10);
    back_up("backup");
    deliver("s", 11, 20);
    assert_ok(restore("backup", NULL));
    deliver("s", 11, 25);
    assert_int_equal(count_events("request"), 15);
    store_close(&store);
    assert_ok(store_open(restored.safety_copy, &KEY_A, &store, &err));
    assert_int_equal(count_events("request"), 20);
}

static void an_older_backup_takes_its_own_key(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);

    (void)state;
    back_up("backup");
    assert_ok(store_rotate_key(store, &KEY_B, NULL, NULL, &admin, &err));
    assert_fails(restore("backup", NULL), &ERR_STORE_KEY, "present key");
    assert_fails(restore("backup", &KEY_C), &ERR_STORE_KEY, "wrong key");
    assert_ok(restore("backup", &KEY_A));
    assert_new_token_works(ids.scope, "1");
    store_close(&store);
    assert_fails(store_open(store_path, &KEY_A, &store, &err), &ERR_STORE_KEY, "wrong key");
    reopen(KEY_B);
    assert_grants_value("1", VALUE);
}

static void a_new_machine_restores_another_stores_backup(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);

    (void)state;
    deliver("s", 1, 10);
    back_up("backup");
    store_close(&store);
    assert_int_equal(unlink(store_path), 0);
    assert_ok(store_create(store_path, &KEY_A, &admin, &err));
    reopen(KEY_A);
    assert_ok(restore("backup", NULL));
    assert_new_token_works(ids.scope, "1");
    deliver("s", 1, 11);
    assert_int_equal(count_events("request"), 11);
    assert_verifies();
}

static void a_bad_backup_changes_nothing(void **state)
{
    static const char *const cases[][2] = {
        { "UPDATE meta SET value = 2 WHERE name = 'format'", "newer" },
        { "UPDATE scopes SET secret_id = ''", "scope 'github'" },
        { "UPDATE sealed SET value = zeroblob(80)", "secret 'github'" },
        { "DELETE FROM sealed", "value of secret" },
        { "DELETE FROM audit_blocks WHERE first_seq = 2", "event 2" },
    };

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    for (size_t i = 0; i < COUNT(cases); i++) {
        back_up("bad");
        tamper(scratch("bad"), "%s", cases[i][0]);
        assert_fails(restore("bad", NULL), &ERR_STORE_FORMAT, cases[i][1]);
        assert_int_equal(unlink(scratch("bad")), 0);
    }
    assert_fails(restore("bad", NULL), &ERR_NOT_FOUND, "No such file");
    back_up("bad");
    assert_int_equal(truncate(scratch("bad"), 100000), 0);
    assert_fails(restore("bad", NULL), &ERR_STORE_FORMAT, "damaged");
    assert_fails(restore(".", NULL), &ERR_STORE_FORMAT, "not a file");
    assert_fails(restore("store.db", NULL), &ERR_INVALID, "the store itself");
    assert_grants_value(TOKEN, VALUE);
    assert_verifies();
    assert_false(folder_contains(".partial") || folder_contains(".replaced"));
}

static void a_restore_mends_a_damaged_store(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);

    (void)state;
    back_up("backup");
    tamper(store_path, "DELETE FROM audit_head; UPDATE secrets SET mac = x''");
    /* A shared store reads its keyring for every transaction. */
    if (!has_postgres())
        tamper(store_path, "DELETE FROM keyring");
    assert_ok(restore("backup", NULL));
    reopen(KEY_A);
    assert_new_token_works(ids.scope, "1");
    assert_verifies();
}

static atomic_bool stop_reading;

/* cmocka's assertions are for one thread, so this leaves its first failure in *failure. */
static void *keep_reading(void *failure)
{
    do {
        OWNED(store_end) struct store_txn *txn = NULL;
        OWNED(json_release) json_t *grant = NULL;
        struct audit_verdict verdict;
        int64_t next = 0;
        struct err error;

        bool ok = store_read(store, &txn, &error) &&
                  (store_grant(txn, S(TOKEN), clock_wall_ms(), &grant, &error) ||
                   error.kind == &ERR_TOKEN_REVOKED) &&
                  store_audit_check(store, &(struct audit_check){ 0 }, &verdict, &next, &error) &&
                  (verdict_is_ok(&verdict) || fail(&error, &ERR_INTERNAL, "%s", verdict.problem));
        if (!ok) {
            *(struct err *)failure = error;
            break;
        }
    } while (!atomic_load(&stop_reading));
    return NULL;
}

static void readers_see_a_whole_store_through_every_kind_of_change(void **state)
{
    struct err failures[3] = { 0 };
    pthread_t readers[COUNT(failures)];

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_int_equal(pthread_create(&readers[i], NULL, keep_reading, &failures[i]), 0);
    for (uint64_t round = 0; round < 10; round++) {
        deliver("s", round * 20, round * 20 + 19);
        assert_ok(store_rotate_key(store, round % 2 ? &KEY_A : &KEY_B, NULL, NULL, &admin, &err));
    }
    back_up("backup");
    deliver("s", 1000, 1100);
    assert_ok(restore("backup", NULL));
    atomic_store(&stop_reading, true);
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_int_equal(pthread_join(readers[i], NULL), 0);
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_string_equal(failures[i].message, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_backup_is_a_private_store_of_one_file),
        FILE_TEST(a_backup_never_overwrites),
        FILE_TEST(with_no_room_nothing_is_half_done),
        STORE_TEST(a_restore_rewinds_revokes_and_says_so),
        STORE_TEST(the_safety_copy_undoes_a_restore),
        STORE_TEST(a_restore_neither_repeats_nor_refuses_records),
        STORE_TEST(an_older_backup_takes_its_own_key),
        FILE_TEST(a_new_machine_restores_another_stores_backup),
        FILE_TEST(a_bad_backup_changes_nothing),
        STORE_TEST(a_restore_mends_a_damaged_store),
        STORE_TEST(readers_see_a_whole_store_through_every_kind_of_change),
    };

    return RUN_STORE_TESTS(tests);
}
