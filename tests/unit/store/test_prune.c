/* Pruning the audit log: what goes, what is carried over, and what still proves. */
#include "store/approvals.h"
#include "store/internal.h"
#include "store/meters.h"
#include "tests/unit/store/fixture.h"

#define SAMPLE_TIME_MS(n) (INT64_C(1700000000000) + INT64_C(10) * (n))

static int64_t prune(int64_t before_ms, bool dry_run)
{
    struct audit_pruning pruning = { .before_ms = before_ms, .dry_run = dry_run };

    while (!pruning.is_done)
        assert_ok(store_audit_prune(store, &pruning, &admin, &err));
    return pruning.events;
}

/* All but the events of the pruning itself. */
static int64_t prune_all(void)
{
    int64_t latest_ms = clock_wall_ms();

    while (clock_wall_ms() <= latest_ms)
        clock_sleep_ms(1);
    return prune(latest_ms + 1, false);
}

static void log_event(const char *type, json_t *fields)
{
    struct store_txn *txn = begin();

    assert_ok(store_audit(txn, type, &admin, fields, &err));
    assert_ok(store_commit(&txn, &err));
}

static void a_long_log_goes_in_batches_and_the_rest_proves(void **state)
{
    (void)state;
    deliver("s", 1, 20000);
    /* Old requests wait behind the store's first event, which is of today. */
    assert_int_equal(prune(SAMPLE_TIME_MS(30000), false), 0);
    assert_int_equal(prune(clock_wall_ms() + DAY_MS, true), 20001);
    assert_int_equal(count_events("request"), 20000);

    assert_int_equal(prune_all(), 20001);
    assert_int_equal(count_events("audit.pruned"), 3);
    assert_int_equal(count_events(NULL), 3);
    deliver("s", 20001, 20300);
    reopen(KEY_A);
    assert_int_equal(count_events("request"), 300);
    assert_int_equal(check_log().first_seq, 20002);
    assert_verifies();
}

static int64_t count_spools(void)
{
    OWNED(store_end) struct store_txn *txn = begin();
    OWNED(db_rows_close)
    struct db_rows rows = db_query(txn->db, "SELECT COUNT(*) FROM spools", DB_NO_ARGS);

    assert_true(db_next(&rows));
    return db_int(&rows, 0);
}

static void a_spool_is_forgotten_with_its_last_record(void **state)
{
    (void)state;
    deliver("gone", 1, 10);
    deliver("kept", 1, 10);
    int64_t cut_ms = clock_wall_ms() + 1;
    while (clock_wall_ms() < cut_ms)
        clock_sleep_ms(1);
    log_event("scope.added", json_object());
    deliver("kept", 11, 15);

    assert_int_equal(prune(cut_ms, false), 21);
    assert_int_equal(count_spools(), 1);
    deliver("kept", 1, 15);
    assert_int_equal(count_events("request"), 5);
}

static void the_definitions_at_the_cut_are_carried(void **state)
{
    OWNED(json_release) json_t *carried = NULL;
    struct audit_anchor anchor;

    (void)state;
    log_event("scope.added", json_pack("{s{ss}}", "after", "id", "edited"));
    log_event("scope.added", json_pack("{s{ss}}", "after", "id", "removed"));
    log_event("secret.added", json_pack("{s{ss}}", "after", "id", "untouched"));
    log_event("secret.logged_in", json_pack("{ss}", "secret", "kept"));
    log_event("secret.logged_in", json_pack("{ss}", "secret", "gone"));
    assert_int_equal(prune_all(), 6);
    log_event("scope.edited", json_pack("{s{ss}}", "after", "id", "edited"));
    log_event("scope.removed", json_pack("{s{ss} sn}", "before", "id", "removed", "after"));
    log_event("secret.removed", json_pack("{ss s{ss}}", "secret", "gone", "before", "id", "x"));
    log_event("secret.logged_in", json_pack("{ss}", "secret", "kept"));
    assert_int_equal(prune_all(), 5);

    assert_ok(store_audit_anchor(store, &anchor, &carried, &err));
    assert_int_equal(anchor.seq, 11);
    assert_int_equal(json_array_size(carried), 3);
    assert_int_equal(number_of(json_array_get(carried, 0), "seq"), 4);
    assert_int_equal(number_of(json_array_get(carried, 1), "seq"), 8);
    assert_int_equal(number_of(json_array_get(carried, 2), "seq"), 11);
}

static void only_locum_can_prune(void **state)
{
    static const struct {
        const char *sql, *problem;
    } cases[] = {
        { "DELETE FROM audit_blocks WHERE first_seq = 12", "event 12 is missing" },
        { "UPDATE audit_anchor SET (seq, hash) ="
          " (SELECT last_seq, hash FROM audit_blocks WHERE first_seq = 12);"
          "DELETE FROM audit_blocks WHERE first_seq = 12",
          "event 1 is missing" },
        { "UPDATE audit_anchor SET carried = '[{}]'", "event 1 is missing" },
        { "DELETE FROM audit_anchor", "event 1 is missing" },
        { "INSERT INTO audit_blocks SELECT 5, 5, min_time_ms, max_time_ms, hash, key_id, signature,"
          " encoding, times, marks, lines FROM audit_blocks WHERE first_seq = 12",
          "out of order" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        deliver("s", 1, 10);
        assert_int_equal(prune_all(), 11);
        deliver("s", 11, 20);
        tamper(store_path, "%s", cases[i].sql);
        struct audit_verdict verdict = check_log();
        _assert_true(strstr(verdict.problem, cases[i].problem) != NULL, cases[i].sql, __FILE__,
                     __LINE__);
        assert_int_equal(fixture_teardown(state), 0);
        assert_int_equal(fixture_setup(state), 0);
    }
}

static void a_restore_brings_its_own_anchor(void **state)
{
    struct store_restored restored;

    (void)state;
    deliver("s", 1, 10);
    assert_ok(store_backup(store, scratch("whole"), &admin, &err));
    prune_all();
    assert_ok(store_backup(store, scratch("pruned"), &admin, &err));

    assert_ok(store_restore(store, scratch("whole"), NULL, &admin, &restored, &err));
    assert_int_equal(check_log().first_seq, 1);
    assert_verifies();
    assert_ok(store_restore(store, scratch("pruned"), NULL, &admin, &restored, &err));
    assert_int_equal(check_log().first_seq, 13);
    assert_verifies();
}

/* With its id for its string. root_id and parent_id are NULL but for a child. */
static void add_ending(const char *key, int64_t at_ms, const char *root_id, const char *parent_id,
                       char id[ID_SIZE])
{
    OWNED(json_release)
    json_t *token =
        json_pack("{sI sI ss* s[s*s*]}", "expires_at_ms", (json_int_t)1, key, (json_int_t)at_ms,
                  "root_id", root_id, "ancestor_ids", parent_id, root_id);
    struct store_txn *txn = begin();

    assert_ok(store_insert(txn, STORE_TOKEN, token, &err));
    snprintf(id, ID_SIZE, "%s", text_of(token, "id"));
    assert_ok(store_token_add_string(txn, id, slice_of(id), NULL, NULL, &err));
    assert_ok(store_meter_put(txn, id, "", &(struct meter){ .used = 1 }, &err));
    commit(txn);
}

static bool is_kept(const char *id)
{
    OWNED(store_end) struct store_txn *txn = begin();
    OWNED(json_release) json_t *token = NULL;
    struct meter meter;
    bool has_string = false;
    bool has_row = store_get(txn, STORE_TOKEN, id, &token, &err) || err.kind != &ERR_NOT_FOUND;

    assert_ok(store_token_string_exists(txn, slice_of(id), &has_string, &err));
    assert_ok(store_meter_get(txn, id, "", &meter, &err));
    assert_int_equal(has_string, has_row);
    assert_int_equal(meter.used, has_row);
    return has_row;
}

static void tokens_that_ended_go_unless_something_names_them(void **state)
{
    char revoked[ID_SIZE], spent[ID_SIZE], lapsed[ID_SIZE], logged[ID_SIZE], asked[ID_SIZE];
    char damaged[ID_SIZE], root[ID_SIZE], middle[ID_SIZE], leaf[ID_SIZE], sibling[ID_SIZE];
    int64_t later_ms = clock_wall_ms() + HOUR_MS;

    (void)state;
    add_ending("revoked_at_ms", 2, NULL, NULL, revoked);
    add_ending("max_expires_at_ms", 2, NULL, NULL, spent);
    add_ending("max_expires_at_ms", later_ms, NULL, NULL, lapsed);
    add_ending("revoked_at_ms", 2, NULL, NULL, logged);
    add_ending("revoked_at_ms", 2, NULL, NULL, asked);
    add_ending("revoked_at_ms", 2, NULL, NULL, damaged);
    add_ending("revoked_at_ms", 2, NULL, NULL, root);
    add_ending("revoked_at_ms", 2, root, NULL, middle);
    add_ending("revoked_at_ms", later_ms, root, middle, leaf);
    add_ending("revoked_at_ms", 2, root, NULL, sibling);
    tamper(store_path, "UPDATE tokens SET subject = 'x' WHERE id = '%s'", damaged);

    OWNED(json_release)
    json_t *approval =
        json_pack("{ss sI}", "token_id", asked, "expires_at_ms", (json_int_t)later_ms);
    struct store_txn *txn = begin();
    assert_ok(store_approval_insert(txn, approval, NULL, &err));
    commit(txn);

    int64_t cut_ms = clock_wall_ms() + 1;
    while (clock_wall_ms() < cut_ms)
        clock_sleep_ms(1);
    log_event("test", json_pack("{ss}", "token_id", logged));
    prune(cut_ms, true);
    assert_true(is_kept(revoked));
    prune(cut_ms, false);
    assert_false(is_kept(revoked) || is_kept(spent) || is_kept(sibling));
    assert_true(is_kept(lapsed) && is_kept(logged) && is_kept(asked) && is_kept(damaged));
    assert_true(is_kept(root) && is_kept(middle) && is_kept(leaf));
    assert_int_equal(count_events("token.pruned"), 1);

    prune_all();
    assert_false(is_kept(logged));
    assert_verifies();
}

static void many_tokens_go_in_pages(void **state)
{
    struct audit_pruning pruning = { .before_ms = INT64_MAX };
    struct store_txn *txn = begin();

    (void)state;
    for (size_t i = 0; i < 300; i++) {
        OWNED(json_release) json_t *token = json_pack("{si}", "revoked_at_ms", 2);
        assert_ok(store_insert(txn, STORE_TOKEN, token, &err));
    }
    commit(txn);
    while (!pruning.is_done)
        assert_ok(store_audit_prune(store, &pruning, &admin, &err));
    assert_int_equal(pruning.tokens, 300);
    assert_int_equal(count_events("token.pruned"), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_long_log_goes_in_batches_and_the_rest_proves),
        STORE_TEST(a_spool_is_forgotten_with_its_last_record),
        STORE_TEST(the_definitions_at_the_cut_are_carried),
        STORE_TEST(tokens_that_ended_go_unless_something_names_them),
        STORE_TEST(many_tokens_go_in_pages),
        STORE_TEST(only_locum_can_prune),
        STORE_TEST(a_restore_brings_its_own_anchor),
    };

    return RUN_STORE_TESTS(tests);
}
