/* Creating and opening a store, and changing its key. */
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/store/fixture.h"

static void assert_refused_untouched(const struct unlock *unlock, const struct err_kind *kind,
                                     const char *words)
{
    store_close(&store);
    OWNED(buf_free) struct buf before = read_folder();
    assert_fails(store_open(store_path, unlock, &store, &err), kind, words);
    assert_null(store);
    assert_true(strlen(err.hint) > 0);
    OWNED(buf_free) struct buf after = read_folder();
    assert_true(slice_equal(buf_slice(&before), buf_slice(&after)));
}

/* Runs act in a process that dies without closing the store. */
static void crash_after(void (*act)(void))
{
    int status = 0;

    store_close(&store);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        reopen(KEY_A);
        act();
        _exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void a_new_store_is_private_and_never_overwritten(void **state)
{
    struct stat status;

    (void)state;
    assert_int_equal(stat(store_path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(stat(scratch("store.db-wal"), &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(count_events("store.created"), 1);
    assert_fails(store_create(store_path, &KEY_B, &admin, &err), &ERR_CONFLICT, "already exists");
    assert_verifies();
    assert_false(folder_contains(".partial"));
}

static void a_weak_key_makes_no_store(void **state)
{
    (void)state;
    assert_fails(store_create(scratch("new"), &(struct unlock){ UNLOCK_COMMAND, S("short\n") },
                              &admin, &err),
                 &ERR_STORE_KEY, "key_command has 5 bytes");
    assert_fails(
        store_create(scratch("new"), &(struct unlock){ UNLOCK_PASSPHRASE, S("") }, &admin, &err),
        &ERR_STORE_KEY, "shorter");
    assert_false(store_exists(scratch("new")));
}

static void a_generated_key_opens_from_a_file_or_a_command(void **state)
{
    OWNED(buf_free) struct buf key = BUF(KIB);

    (void)state;
    store_generate_key(&key);
    assert_ok(store_rotate_key(store, &(struct unlock){ UNLOCK_KEY_FILE, buf_slice(&key) }, NULL,
                               NULL, &admin, &err));
    key.len--;
    buf_add_string(&key, "\r\n");
    reopen((struct unlock){ UNLOCK_COMMAND, buf_slice(&key) });
}

static void a_wrong_or_missing_key_changes_nothing(void **state)
{
    (void)state;
    assert_refused_untouched(&KEY_B, &ERR_STORE_KEY, "wrong key");
    assert_refused_untouched(NULL, &ERR_STORE_KEY, "its key is missing");
    assert_refused_untouched(&PASSPHRASE, &ERR_STORE_KEY, "a key, not a passphrase");
    reopen(KEY_A);
}

static void add_github(void)
{
    add_all("github", TOKEN, PLACEHOLDER);
}

static void a_wrong_key_leaves_the_log_of_a_crash_alone(void **state)
{
    (void)state;
    crash_after(add_github);
    assert_int_equal(access(scratch("store.db-wal"), F_OK), 0);
    assert_refused_untouched(&KEY_B, &ERR_STORE_KEY, "wrong key");
    reopen(KEY_A);
    assert_grants_value(TOKEN, VALUE);
    assert_verifies();
}

static void a_newer_format_is_refused(void **state)
{
    (void)state;
    tamper(store_path, "UPDATE meta SET value = 2 WHERE name = 'format'");
    assert_refused_untouched(&KEY_A, &ERR_STORE_FORMAT, "its format is 2");
}

static void other_files_are_refused(void **state)
{
    (void)state;
    store_close(&store);
    assert_int_equal(truncate(store_path, 20000), 0);
    assert_refused_untouched(&KEY_A, &ERR_STORE_DAMAGED, "damaged");
    write_file(store_path, S("these are someone's notes, and not a database at all"));
    assert_refused_untouched(&KEY_A, &ERR_STORE_FORMAT, "not a Locum store");
    write_file(store_path, S(""));
    assert_refused_untouched(&KEY_A, &ERR_STORE_FORMAT, "not a Locum store");
    tamper(store_path, "CREATE TABLE meta (a); INSERT INTO meta VALUES (1)");
    assert_refused_untouched(&KEY_A, &ERR_STORE_FORMAT, "not a Locum store");
}

static void a_passphrase_locks_the_store(void **state)
{
    (void)state;
    add_github();
    assert_ok(store_rotate_key(store, &PASSPHRASE, NULL, NULL, &admin, &err));
    assert_refused_untouched(&(struct unlock){ UNLOCK_PASSPHRASE, S("incorrect") }, &ERR_STORE_KEY,
                             "wrong passphrase");
    assert_refused_untouched(&KEY_A, &ERR_STORE_KEY, "a passphrase, not a key");
    reopen(PASSPHRASE);
    assert_grants_value(TOKEN, VALUE);
    tamper(store_path, "UPDATE keyring SET memory = 1099511627776");
    assert_refused_untouched(&PASSPHRASE, &ERR_STORE_DAMAGED, "keyring");
}

static struct buf read_blob(const char *sql)
{
    struct buf blob = BUF(KIB);
    sqlite3_stmt *query = NULL;
    sqlite3 *db = NULL;

    assert_int_equal(sqlite3_open(store_path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(db, sql, -1, &query, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    buf_add(&blob,
            slice_make(sqlite3_column_blob(query, 0), (size_t)sqlite3_column_bytes(query, 0)));
    sqlite3_finalize(query);
    sqlite3_close(db);
    return blob;
}

static void rotation_reseals_and_erases_the_old_keyring(void **state)
{
    OWNED(buf_free) struct buf ca = BUF(KIB);
    OWNED(store_end) struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_sealed_put(txn, "ca", S("root key"), &err) && store_commit(&txn, &err));
    add_github();
    OWNED(buf_free) struct buf wrapped = read_blob("SELECT wrapped FROM keyring");
    OWNED(buf_free)
    struct buf sealed = read_blob("SELECT hex(value) FROM sealed WHERE name = 'ca'");

    assert_ok(store_rotate_key(store, &KEY_B, NULL, NULL, &admin, &err));
    assert_grants_value(PLACEHOLDER, VALUE);
    OWNED(buf_free) struct buf files = read_folder();
    assert_false(slice_contains(buf_slice(&files), buf_slice(&wrapped)));
    assert_refused_untouched(&KEY_A, &ERR_STORE_KEY, "wrong key");

    reopen(KEY_B);
    assert_grants_value(TOKEN, VALUE);
    assert_int_equal(count_events("key.rotated"), 1);
    assert_verifies();
    assert_ok(store_read(store, &txn, &err) && store_sealed_get(txn, "ca", &ca, &err));
    assert_true(slice_is(buf_slice(&ca), "root key"));
    store_end(&txn);

    /* The sealing key changed too, so what the old one sealed no longer opens. */
    tamper(store_path, "UPDATE sealed SET value = x'%s' WHERE name = 'ca'", buf_string(&sealed));
    assert_ok(store_read(store, &txn, &err));
    assert_fails(store_sealed_get(txn, "ca", &ca, &err), &ERR_STORE_DAMAGED, "'ca'");
}

static void a_reader_keeps_the_keys_of_its_snapshot(void **state)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *grant = NULL;

    (void)state;
    add_github();
    assert_ok(store_read(store, &txn, &err));
    assert_ok(store_rotate_key(store, &KEY_A, NULL, NULL, &admin, &err));
    assert_ok(store_grant(txn, S(TOKEN), clock_wall_ms(), &grant, &err));
    assert_grants_value(TOKEN, VALUE);
}

static bool die(void *context, struct err *error)
{
    (void)context;
    (void)error;
    _exit(0);
}

static void die_in_rotation(void)
{
    add_github();
    _exit(store_rotate_key(store, &KEY_B, die, NULL, &admin, &err) ? 1 : 2);
}

static void a_crash_before_the_key_is_saved_keeps_the_old(void **state)
{
    (void)state;
    crash_after(die_in_rotation);
    reopen(KEY_A);
    assert_grants_value(TOKEN, VALUE);
    assert_int_equal(count_events("key.rotation_abandoned"), 1);
    assert_refused_untouched(&KEY_B, &ERR_STORE_KEY, "wrong key");
}

static void a_crash_after_the_key_is_saved_keeps_the_new(void **state)
{
    (void)state;
    crash_after(die_in_rotation);
    reopen(KEY_B);
    assert_grants_value(TOKEN, VALUE);
    assert_int_equal(count_events("key.rotated"), 1);
    assert_refused_untouched(&KEY_A, &ERR_STORE_KEY, "wrong key");
}

static bool refuse(void *context, struct err *error)
{
    (void)context;
    return fail(error, &ERR_INTERNAL, "cannot sync the key file");
}

static void failed_saves_leave_every_key_working(void **state)
{
    struct store_restored restored;

    (void)state;
    add_github();
    assert_ok(store_backup(store, scratch("backup"), &admin, &err));
    assert_fails(store_rotate_key(store, &KEY_B, refuse, NULL, &admin, &err), &ERR_INTERNAL,
                 "both keys");
    assert_fails(store_rotate_key(store, &KEY_C, refuse, NULL, &admin, &err), &ERR_INTERNAL,
                 "both keys");
    assert_fails(store_restore(store, scratch("backup"), NULL, &admin, &restored, &err),
                 &ERR_CONFLICT, "rotation");
    reopen(KEY_B);
    assert_grants_value(TOKEN, VALUE);
}

static void rotation_will_not_strand_a_damaged_value(void **state)
{
    (void)state;
    add_github();
    tamper(store_path, "UPDATE secrets SET document = document || ' '");
    assert_fails(store_rotate_key(store, &KEY_B, NULL, NULL, &admin, &err), &ERR_STORE_DAMAGED,
                 "secret 'github'");
    assert_refused_untouched(&KEY_B, &ERR_STORE_KEY, "wrong key");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_new_store_is_private_and_never_overwritten),
        FILE_TEST(a_weak_key_makes_no_store),
        STORE_TEST(a_generated_key_opens_from_a_file_or_a_command),
        STORE_TEST(a_wrong_or_missing_key_changes_nothing),
        FILE_TEST(a_wrong_key_leaves_the_log_of_a_crash_alone),
        STORE_TEST(a_newer_format_is_refused),
        FILE_TEST(other_files_are_refused),
        STORE_TEST(a_passphrase_locks_the_store),
        FILE_TEST(rotation_reseals_and_erases_the_old_keyring),
        STORE_TEST(a_reader_keeps_the_keys_of_its_snapshot),
        FILE_TEST(a_crash_before_the_key_is_saved_keeps_the_old),
        FILE_TEST(a_crash_after_the_key_is_saved_keeps_the_new),
        FILE_TEST(failed_saves_leave_every_key_working),
        STORE_TEST(rotation_will_not_strand_a_damaged_value),
    };

    return RUN_STORE_TESTS(tests);
}
