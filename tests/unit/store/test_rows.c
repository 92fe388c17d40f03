/* Secrets, scopes, identities and tokens; grants; and rows edited behind Locum's back. */
#include <stdio.h>

#include "tests/unit/store/fixture.h"

static json_t *list(enum store_kind kind, struct store_filter filter)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    char cursor[STORE_CURSOR_SIZE] = "";
    json_t *all = json_array();

    filter.cursor = cursor;
    assert_ok(store_read(store, &txn, &err));
    do {
        OWNED(json_release) json_t *page = NULL;
        assert_ok(store_list(txn, kind, &filter, &page, cursor, &err));
        assert_true(filter.limit == 0 || json_array_size(page) <= filter.limit);
        json_array_extend(all, page);
    } while (cursor[0]);
    return all;
}

static size_t count(enum store_kind kind, struct store_filter filter)
{
    OWNED(json_release) json_t *all = list(kind, filter);

    return json_array_size(all);
}

static void remove_row(enum store_kind kind, const char *name)
{
    struct store_txn *txn = begin();
    char id[ID_SIZE];

    assert_ok(store_find_id(txn, kind, name, id, &err) && store_remove(txn, kind, id, &err));
    commit(txn);
}

static void a_grant_has_all_that_the_link_needs(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    OWNED(json_release) json_t *by_token = NULL;
    OWNED(json_release) json_t *by_placeholder = NULL;

    (void)state;
    assert_ok(resolve(TOKEN, &by_token) && resolve(PLACEHOLDER, &by_placeholder));
    assert_int_equal(number_of(by_token, "counter"), 1);
    assert_true(json_is_null(json_object_get(by_token, "placeholder")));
    const json_t *token = json_object_get(by_token, "token");
    assert_string_equal(text_of(token, "id"), ids.token);
    assert_string_equal(text_of(token, "subject"), "github");
    assert_true(json_is_array(json_object_get(token, "allow")));
    assert_string_equal(text_of(json_array_get(json_object_get(by_token, "scopes"), 0), "id"),
                        ids.scope);
    const json_t *placeholder = json_object_get(by_placeholder, "placeholder");
    assert_string_equal(text_of(placeholder, "secret_id"), ids.secret);
    assert_string_equal(text_of(placeholder, "part"), "value");
    assert_grants_value(PLACEHOLDER, VALUE);
    assert_fails(resolve("lcm_other", NULL), &ERR_TOKEN_INVALID, "not one");
    assert_fails(resolve("", NULL), &ERR_TOKEN_INVALID, "not one");
}

static void no_value_or_token_is_on_disk(void **state)
{
    OWNED(buf_free) struct buf value = BUF(KIB);
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    OWNED(store_end) struct store_txn *txn = NULL;

    (void)state;
    assert_true(folder_contains("api.test"));
    assert_false(folder_contains(VALUE) || folder_contains(TOKEN) || folder_contains(PLACEHOLDER));
    assert_ok(store_read(store, &txn, &err));
    assert_fails(store_sealed_get(txn, ids.secret, &value, &err), &ERR_INVALID, "grant");
    assert_fails(store_sealed_get(txn, "ca", &value, &err), &ERR_NOT_FOUND, "ca");
}

static void a_snapshot_does_not_see_a_later_rotation(void **state)
{
    OWNED(json_release) json_t *values = json_pack("{s:s}", "value", "second");
    OWNED(json_release) json_t *secret = NULL;
    OWNED(json_release) json_t *grant = NULL;
    OWNED(store_end) struct store_txn *reader = NULL;

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    assert_ok(store_read(store, &reader, &err));
    struct store_txn *txn = begin();
    assert_ok(store_find(txn, STORE_SECRET, "github", &secret, &err));
    assert_ok(store_secret_put(txn, secret, values, &err));
    assert_int_equal(number_of(secret, "version"), 2);
    commit(txn);

    assert_grants_value(TOKEN, "second");
    assert_ok(store_grant(reader, S(TOKEN), clock_wall_ms(), &grant, &err));
    assert_int_equal(number_of(grant, "counter"), 1);
    const json_t *granted = json_array_get(json_object_get(grant, "secrets"), 0);
    assert_string_equal(text_of(json_object_get(granted, "values"), "value"), VALUE);
}

static void a_token_expires_renews_and_stays_revoked(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *refusal = NULL;
    OWNED(json_release) json_t *revoked = NULL;
    OWNED(store_end) struct store_txn *txn = begin();
    bool changed = true;

    (void)state;
    assert_ok(store_get(txn, STORE_TOKEN, ids.token, &token, &err));
    int64_t end = number_of(token, "expires_at_ms");
    assert_int_equal(store_token_state(token, end - 1), TOKEN_ACTIVE);
    assert_fails(store_grant(txn, S(TOKEN), end, &refusal, &err), &ERR_TOKEN_EXPIRED, ids.token);
    assert_string_equal(text_of(refusal, "token_id"), ids.token);
    assert_null(json_object_get(refusal, "secrets"));
    json_release(&refusal);
    json_object_set_new(token, "expires_at_ms", json_integer(end + 1));
    assert_ok(store_update(txn, STORE_TOKEN, token, &err) &&
              store_grant(txn, S(TOKEN), end, &refusal, &err));
    store_end(&txn);

    revoke_token(ids.token);
    assert_fails(resolve(PLACEHOLDER, NULL), &ERR_TOKEN_REVOKED, ids.token);
    txn = begin();
    assert_fails(store_update(txn, STORE_TOKEN, token, &err), &ERR_CONFLICT, "revoked");
    assert_ok(store_token_revoke(txn, ids.token, &revoked, &changed, &err));
    assert_false(changed);
}

static void a_change_commits_only_with_an_event(void **state)
{
    OWNED(json_release) json_t *scope = json_pack("{s:s}", "name", "web");
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_insert(txn, STORE_SCOPE, scope, &err));
    assert_fails(store_commit(&txn, &err), &ERR_INTERNAL, "no audit event");
    txn = begin();
    assert_ok(store_insert(txn, STORE_SCOPE, scope, &err));
    assert_ok(store_audit(txn, "scope.added", &admin, json_object(), &err));
    store_end(&txn);
    assert_int_equal(count(STORE_SCOPE, (struct store_filter){ 0 }), 0);
    assert_int_equal(count_events("scope.added"), 0);
    commit(begin());
    assert_verifies();
}

static void a_name_can_return_but_not_its_id(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    OWNED(json_release) json_t *scope = json_pack("{s:s, s:i}", "name", "github", "later_key", 7);
    OWNED(json_release) json_t *stored = NULL;
    OWNED(json_release) json_t *grant = NULL;
    struct store_txn *txn = begin();

    (void)state;
    assert_fails(store_insert(txn, STORE_SCOPE, scope, &err), &ERR_CONFLICT,
                 "scope 'github' already");
    assert_fails(store_remove(txn, STORE_SECRET, ids.secret, &err), &ERR_CONFLICT, "still holds");
    assert_ok(store_remove(txn, STORE_SCOPE, ids.scope, &err));
    assert_fails(store_remove(txn, STORE_SCOPE, ids.scope, &err), &ERR_NOT_FOUND, ids.scope);
    assert_ok(store_insert(txn, STORE_SCOPE, scope, &err));
    assert_ok(store_find(txn, STORE_SCOPE, "github", &stored, &err));
    commit(txn);
    assert_string_not_equal(text_of(stored, "id"), ids.scope);
    assert_int_equal(number_of(stored, "later_key"), 7);
    assert_ok(resolve(TOKEN, &grant));
    assert_int_equal(json_array_size(json_object_get(grant, "scopes")), 0);
    assert_int_equal(json_array_size(json_object_get(grant, "secrets")), 0);
}

static void lists_filter_and_page(void **state)
{
    struct ids ids = add_all("b", TOKEN, PLACEHOLDER);
    int64_t now = clock_wall_ms();
    char id[ID_SIZE], string[16];

    (void)state;
    add_all("c", "2", "3");
    add_all("a", "4", "5");
    struct store_txn *txn = begin();
    for (int i = 0; i < 10; i++) {
        snprintf(string, sizeof(string), "lcm_%d", i);
        add_token(txn, ids.scope, "old", now - 1, string, id);
    }
    commit(txn);
    revoke_token(id);

    OWNED(json_release) json_t *secrets = list(STORE_SECRET, (struct store_filter){ .limit = 2 });
    assert_int_equal(json_array_size(secrets), 3);
    assert_string_equal(text_of(json_array_get(secrets, 0), "name"), "a");
    assert_string_equal(text_of(json_array_get(secrets, 2), "name"), "c");
    assert_int_equal(count(STORE_SCOPE, (struct store_filter){ .owner_id = ids.secret }), 1);

    static const size_t by_state[] = { [TOKEN_ANY] = 13,
                                       [TOKEN_ACTIVE] = 3,
                                       [TOKEN_EXPIRED] = 9,
                                       [TOKEN_REVOKED] = 1,
                                       [TOKEN_UNREVOKED] = 12 };
    for (enum token_state s = 0; s < COUNT(by_state); s++)
        assert_int_equal(
            count(STORE_TOKEN, (struct store_filter){ .limit = 2, .state = s, .now_ms = now }),
            by_state[s]);
    assert_int_equal(count(STORE_TOKEN, (struct store_filter){ .limit = 3, .subject = "old" }), 10);
    assert_int_equal(count(STORE_TOKEN, (struct store_filter){ .limit = 1, .scope = "b" }), 1);
    assert_int_equal(count(STORE_TOKEN, (struct store_filter){ .owner_id = "idn_none" }), 0);

    json_t *page = NULL;
    txn = begin();
    assert_fails(
        store_list(txn, STORE_TOKEN, &(struct store_filter){ .cursor = "x" }, &page, NULL, &err),
        &ERR_INVALID, "cursor");
    store_end(&txn);
}

static bool authenticate(const char *key)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *identity = NULL;

    return store_read(store, &txn, &err) &&
           store_identity_by_key(txn, slice_of(key), &identity, &err);
}

static void an_identity_has_one_key_which_is_no_token(void **state)
{
    OWNED(json_release) json_t *identity = json_pack("{s:s, s:s}", "name", "ci", "role", "agent");

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    struct store_txn *txn = begin();
    assert_ok(store_insert(txn, STORE_IDENTITY, identity, &err));
    assert_ok(store_identity_set_key(txn, text_of(identity, "id"), S("first"), &err));
    assert_ok(store_identity_set_key(txn, text_of(identity, "id"), S("second"), &err));
    commit(txn);
    assert_ok(authenticate("second"));
    assert_fails(authenticate("first"), &ERR_NOT_FOUND, "no identity");
    assert_fails(authenticate(TOKEN), &ERR_NOT_FOUND, "no identity");
    assert_fails(resolve("second", NULL), &ERR_TOKEN_INVALID, "not one");

    tamper(store_path, "UPDATE identities SET document = replace(document, 'agent', 'admin')");
    assert_fails(authenticate("second"), &ERR_STORE_DAMAGED, "identity 'ci'");
    remove_row(STORE_IDENTITY, "ci");
    assert_fails(authenticate("second"), &ERR_NOT_FOUND, "no identity");
}

static void every_edit_is_refused_and_harms_no_other_row(void **state)
{
    enum {
        SECRET,
        SCOPE,
        OWN_TOKEN
    };
    const struct {
        int row;
        const char *sql;
    } edits[] = {
        { SECRET,
          "UPDATE secrets SET document = replace(document, 'api.test', 'evil.test') WHERE id" },
        { SECRET, "UPDATE secrets SET name = 'renamed' WHERE id" },
        { SECRET, "UPDATE sealed SET value = (SELECT value FROM sealed, secrets"
                  " WHERE sealed.name = id AND secrets.name = 'other') WHERE name" },
        { SECRET, "UPDATE sealed SET value = x'' WHERE name" },
        { SECRET, "DELETE FROM sealed WHERE name" },
        { SECRET, "DELETE FROM secrets WHERE id" },
        { SCOPE, "UPDATE scopes SET document = json_set(document, '$.allow', 'all') WHERE id" },
        { SCOPE, "UPDATE scopes SET secret_id = '' WHERE id" },
        { SCOPE, "UPDATE scopes SET mac = x'' WHERE id" },
        { SCOPE, "DELETE FROM scopes WHERE id" },
        { OWN_TOKEN, "UPDATE tokens SET document = 'not json' WHERE id" },
        { OWN_TOKEN, "UPDATE tokens SET expires_at_ms = expires_at_ms + 1 WHERE id" },
        { OWN_TOKEN, "UPDATE tokens SET created_at_ms = 1 WHERE id" },
        { OWN_TOKEN, has_postgres() ? "UPDATE tokens SET revoked_at_ms = -1 WHERE id"
                                    : "UPDATE tokens SET revoked_at_ms = 'x' WHERE id" },
        { OWN_TOKEN, "UPDATE tokens SET identity_id = subject, subject = '' WHERE id" },
        { OWN_TOKEN, "UPDATE credentials SET part = 'other' WHERE owner_id" },
        { OWN_TOKEN, "UPDATE credentials SET secret_id = 'sec_other' WHERE owner_id" },
    };

    (void)state;
    add_all("other", TOKEN, PLACEHOLDER);
    for (size_t i = 0; i < COUNT(edits); i++) {
        char name[16], placeholder[16];
        snprintf(name, sizeof(name), "n%zu", i);
        snprintf(placeholder, sizeof(placeholder), "p%zu", i);
        struct ids ids = add_all(name, name, placeholder);
        const char *id = (const char *[]){ ids.secret, ids.scope, ids.token }[edits[i].row];

        tamper(store_path, "%s = '%s'", edits[i].sql, id);
        assert_fails(resolve(placeholder, NULL), &ERR_STORE_DAMAGED, id);
        assert_grants_value(TOKEN, VALUE);
    }
}

static void a_credential_cannot_be_moved_to_another_token(void **state)
{
    struct ids own = add_all("own", TOKEN, PLACEHOLDER), other = add_all("other", "1", "2");

    (void)state;
    tamper(store_path, "UPDATE credentials SET owner_id = '%s' WHERE owner_id = '%s'", other.token,
           own.token);
    assert_fails(resolve(TOKEN, NULL), &ERR_STORE_DAMAGED, "credential");
}

static void damaged_rows_are_listed_and_can_be_ended(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);

    (void)state;
    revoke_token(ids.token);
    tamper(
        store_path,
        "UPDATE tokens SET revoked_at_ms = 0, document = json_remove(document, '$.revoked_at_ms');"
        "UPDATE scopes SET document = '{}'; UPDATE secrets SET document = x'ff'");
    assert_fails(resolve(TOKEN, NULL), &ERR_STORE_DAMAGED, ids.token);
    OWNED(json_release) json_t *scopes = list(STORE_SCOPE, (struct store_filter){ 0 });
    assert_string_equal(text_of(json_array_get(scopes, 0), "name"), "github");
    assert_true(json_is_true(json_object_get(json_array_get(scopes, 0), "damaged")));

    revoke_token(ids.token);
    assert_fails(resolve(TOKEN, NULL), &ERR_TOKEN_REVOKED, ids.token);
    remove_row(STORE_SCOPE, "github");
    remove_row(STORE_SECRET, "github");
    add_all("github", "1", "2");
    assert_grants_value("1", VALUE);
}

static struct store_changes changes_since(int64_t applied)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct store_changes news;

    assert_ok(store_read(store, &txn, &err));
    assert_ok(store_changes_since(txn, applied, &news, &err));
    return news;
}

static void assert_news(int64_t applied, bool reset, size_t changes, bool secrets_changed)
{
    struct store_changes news = changes_since(applied);

    assert_int_equal(news.reset, reset);
    assert_int_equal(json_array_size(news.changes), changes);
    assert_int_equal(news.secrets_changed, secrets_changed);
    json_release(&news.changes);
}

static void changes_are_listed_until_the_log_overflows(void **state)
{
    const size_t crowd = 4200;
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    OWNED(json_release) json_t *scope = NULL;

    (void)state;
    revoke_token(ids.token);
    struct store_changes news = changes_since(0);
    OWNED(json_release)
    json_t *expected = json_pack("[{s:s, s:b}, {s:s, s:b}]", "id", ids.secret, "ended", false, "id",
                                 ids.token, "ended", true);
    assert_true(json_equal(news.changes, expected));
    json_release(&news.changes);
    assert_news(0, false, 2, true);
    assert_news(1, false, 1, false);
    assert_news(2, false, 0, false);
    assert_news(3, true, 0, true);
    assert_news(-1, true, 0, true);

    struct store_txn *txn = begin();
    assert_ok(store_get(txn, STORE_SCOPE, ids.scope, &scope, &err));
    for (size_t i = 0; i < crowd; i++)
        assert_ok(store_update(txn, STORE_SCOPE, scope, &err));
    commit(txn);
    assert_news(0, false, 2 + crowd, true);

    /* One change far ahead, and then back, to see what it has dropped. */
    tamper(store_path, "UPDATE meta SET value = %d WHERE name = 'counter'", STORE_CHANGES_KEPT + 1);
    txn = begin();
    assert_ok(store_update(txn, STORE_SCOPE, scope, &err));
    commit(txn);
    tamper(store_path, "DELETE FROM changes WHERE counter > %d", STORE_CHANGES_KEPT);
    tamper(store_path, "UPDATE meta SET value = %zu WHERE name = 'counter'", 2 + crowd);
    assert_news(2, false, crowd, false);
    assert_news(1, true, 0, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_grant_has_all_that_the_link_needs),
        STORE_TEST(no_value_or_token_is_on_disk),
        STORE_TEST(a_snapshot_does_not_see_a_later_rotation),
        STORE_TEST(a_token_expires_renews_and_stays_revoked),
        STORE_TEST(a_change_commits_only_with_an_event),
        STORE_TEST(a_name_can_return_but_not_its_id),
        STORE_TEST(lists_filter_and_page),
        STORE_TEST(an_identity_has_one_key_which_is_no_token),
        STORE_TEST(every_edit_is_refused_and_harms_no_other_row),
        STORE_TEST(a_credential_cannot_be_moved_to_another_token),
        STORE_TEST(damaged_rows_are_listed_and_can_be_ended),
        STORE_TEST(changes_are_listed_until_the_log_overflows),
    };

    return RUN_STORE_TESTS(tests);
}
