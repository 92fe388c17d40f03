/* Unlocking, sealing and changing rows while memory runs out, or any one step of SQLite fails. */
#include <sodium.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/unit/scarcity.h"
#include "tests/unit/store/fixture.h"

#include "store/match.h"
#include "store/minted.h"

WRAP(void *, sodium_malloc, (size_t size), (size), NULL)
WRAP(int, sqlite3_step, (sqlite3_stmt * statement), (statement), SQLITE_NOMEM)

/* A failure must not be taken for damage, a wrong key or an absent row: people act on those. */
static bool judge(bool succeeded)
{
    if (!make_plenty())
        assert_ok(succeeded);
    if (!succeeded)
        assert_string_equal(err.kind == &ERR_INTERNAL ? "" : err.message, "");
    return succeeded;
}

static bool finish(struct store_txn **txn)
{
    return store_audit(*txn, "test", &admin, json_object(), &err) && store_commit(txn, &err);
}

static json_t *find(enum store_kind kind, const char *name)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    json_t *document = NULL;

    assert_ok(store_read(store, &txn, &err));
    assert_ok(store_find(txn, kind, name, &document, &err) || err.kind == &ERR_NOT_FOUND);
    return document;
}

static bool exists(enum store_kind kind, const char *name)
{
    OWNED(json_release) json_t *document = find(kind, name);

    return document != NULL;
}

static void a_store_is_made_whole_or_not_at_all(void **state)
{
    (void)state;
    FOR_EACH_FAILURE () {
        struct store *other = NULL;

        make_scarce();
        if (judge(store_create(scratch("other.db"), &KEY_B, &admin, &err))) {
            assert_ok(store_open(scratch("other.db"), &KEY_B, &other, &err));
            store_close(&other);
            assert_int_equal(unlink(scratch("other.db")), 0);
        }
        assert_false(store_exists(scratch("other.db")));
    }
}

static void a_store_opens_or_stays_as_it_was(void **state)
{
    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    FOR_EACH_FAILURE () {
        store_close(&store);
        make_scarce();
        if (!judge(store_open(store_path, &KEY_A, &store, &err)))
            reopen(KEY_A);
        assert_grants_value(TOKEN, VALUE);
    }
}

static void a_grant_is_whole_or_refused(void **state)
{
    OWNED(json_release) json_t *whole = NULL;
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);

    (void)state;
    for (int round = 0; round < 2; round++) {
        json_release(&whole);
        assert_ok(resolve(PLACEHOLDER, &whole));
        FOR_EACH_FAILURE () {
            OWNED(json_release) json_t *grant = NULL;
            struct store_txn *txn = NULL;

            make_scarce();
            bool ok = store_read(store, &txn, &err) &&
                      store_grant(txn, S(PLACEHOLDER), clock_wall_ms(), &grant, &err);
            store_end(&txn);
            assert_true(!judge(ok) || json_equal(grant, whole));
        }
        /* Once more, with the proof that its scope was removed. */
        struct store_txn *txn = begin();
        assert_ok(round || store_remove(txn, STORE_SCOPE, ids.scope, &err));
        commit(txn);
    }
}

static void a_value_and_its_definition_change_together(void **state)
{
    char held[32] = VALUE, next[32];

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    FOR_EACH_FAILURE () {
        snprintf(next, sizeof(next), "value-%zu", scarcity.due);
        OWNED(json_release) json_t *values = json_pack("{s:s}", "value", next);
        OWNED(json_release) json_t *secret = find(STORE_SECRET, "github");
        struct store_txn *txn = begin();

        make_scarce();
        if (judge(store_secret_put(txn, secret, values, &err) && finish(&txn)))
            memcpy(held, next, sizeof(held));
        store_end(&txn);
        assert_grants_value(TOKEN, held);
    }
    assert_verifies();
}

static void a_rotation_strands_no_value(void **state)
{
    const struct unlock keys[] = { KEY_A, KEY_B };
    size_t current = 0;

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    FOR_EACH_FAILURE () {
        make_scarce();
        if (judge(store_rotate_key(store, &keys[!current], NULL, NULL, &admin, &err)))
            current = !current;
        assert_grants_value(TOKEN, VALUE);
        reopen(keys[current]);
        assert_grants_value(TOKEN, VALUE);
    }
    assert_verifies();
}

static bool put(struct store_txn *txn, enum store_kind kind, json_t *document)
{
    OWNED(json_release) json_t *values = json_object();

    if (kind == STORE_SECRET)
        return values ? store_secret_put(txn, document, values, &err) : fail_memory(&err);
    return (json_object_get(document, "id") ? store_update : store_insert)(txn, kind, document,
                                                                           &err);
}

static void a_row_is_added_changed_and_removed_or_left_alone(void **state)
{
    const enum store_kind kinds[] = { STORE_SECRET, STORE_SCOPE, STORE_IDENTITY, STORE_CANARY };

    (void)state;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        FOR_EACH_FAILURE () {
            OWNED(json_release) json_t *kept = json_pack("{s:s}", "name", "kept");
            OWNED(json_release) json_t *gone = json_pack("{s:s}", "name", "gone");
            struct store_txn *txn = begin();

            make_scarce();
            /* NOLINTNEXTLINE(misc-redundant-expression): the second is an update */
            bool ok = put(txn, kinds[i], kept) && put(txn, kinds[i], kept) &&
                      put(txn, kinds[i], gone) &&
                      store_remove(txn, kinds[i], text_of(gone, "id"), &err) && finish(&txn);
            judge(ok);
            store_end(&txn);
            assert_int_equal(exists(kinds[i], "kept"), ok);
            assert_false(exists(kinds[i], "gone"));
            if (ok) {
                txn = begin();
                assert_ok(store_remove(txn, kinds[i], text_of(kept, "id"), &err));
                commit(txn);
            }
        }
    }
    assert_verifies();
}

static void a_revocation_that_succeeds_holds(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    char string[32] = TOKEN;

    (void)state;
    FOR_EACH_FAILURE () {
        OWNED(json_release) json_t *token = NULL;
        struct store_txn *txn = begin();
        bool changed = false;

        make_scarce();
        bool ok = judge(store_token_revoke(txn, ids.token, &token, &changed, &err) && finish(&txn));
        store_end(&txn);
        if (!ok) {
            assert_ok(resolve(string, NULL));
            continue;
        }
        assert_null(json_object_get(token, "damaged"));
        assert_fails(resolve(string, NULL), &ERR_TOKEN_REVOKED, "revoked");
        snprintf(string, sizeof(string), "lcm_%zu", scarcity.due);
        txn = begin();
        add_token(txn, ids.scope, "github", clock_wall_ms() + HOUR_MS, string, ids.token);
        commit(txn);
    }
}

static void no_minted_record_is_taken_for_an_edited_one(void **state)
{
    OWNED(json_release) json_t *record = json_pack("{ss}", "value", VALUE);
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_minted_put(txn, "sec_a", "", record, &err) && finish(&txn));
    FOR_EACH_FAILURE () {
        OWNED(json_release) json_t *records = NULL;

        assert_ok(store_read(store, &txn, &err));
        make_scarce();
        bool ok = judge(store_minted_list(txn, "sec_a", &records, &err));
        store_end(&txn);
        assert_int_equal(json_object_size(records), ok);
    }
}

static bool count_match(void *count, const struct store_match *match, struct err *error)
{
    (void)match;
    (void)error;
    ++*(size_t *)count;
    return true;
}

#define X8(text) text text text text text text text text
#define KEY_FILE(line) "-----BEGIN PRIVATE KEY-----" X8(line) "-----END"

static void a_private_key_is_found_or_the_search_fails(void **state)
{
    OWNED(json_release) json_t *secret = json_pack("{ss}", "name", "app");
    OWNED(json_release) json_t *values = json_pack("{ss}", "value", KEY_FILE(X8("AbCd") "\n"));
    const struct slice joined = S(KEY_FILE(X8("AbCd") " "));
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_secret_put(txn, secret, values, &err) && finish(&txn));
    FOR_EACH_FAILURE () {
        size_t count = 0;

        assert_ok(store_read(store, &txn, &err));
        make_scarce();
        bool ok = judge(store_match(txn, &joined, 1, count_match, &count, &err));
        store_end(&txn);
        assert_true(!ok || count == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(a_store_is_made_whole_or_not_at_all),
        FILE_TEST(a_store_opens_or_stays_as_it_was),
        FILE_TEST(a_grant_is_whole_or_refused),
        FILE_TEST(a_value_and_its_definition_change_together),
        FILE_TEST(a_rotation_strands_no_value),
        FILE_TEST(a_row_is_added_changed_and_removed_or_left_alone),
        FILE_TEST(a_revocation_that_succeeds_holds),
        FILE_TEST(no_minted_record_is_taken_for_an_edited_one),
        FILE_TEST(a_private_key_is_found_or_the_search_fails),
    };

    return RUN_STORE_TESTS(tests);
}
