/* The keyring, sealed values and rows, when they are edited outside Locum or asked for amiss. */
#include "tests/unit/store/fixture.h"

static void an_edited_keyring_is_refused_before_any_work(void **state)
{
    static const char *const edits[] = {
        "method = 'other'",
        "method = 'passphrase', passes = 0, memory = 8192",
        "method = 'passphrase', passes = 17, memory = 8192",
        "method = 'passphrase', passes = 1, memory = 1",
        "method = 'passphrase', passes = 1, memory = 2000000000",
        "method = 'key', salt = x'00'",
    };

    (void)state;
    store_close(&store);
    for (size_t i = 0; i < COUNT(edits); i++) {
        tamper(store_path, "UPDATE keyring SET %s", edits[i]);
        assert_fails(store_open(store_path, &PASSPHRASE, &store, &err), &ERR_STORE_DAMAGED,
                     "keyring was edited");
    }
    tamper(store_path, "DELETE FROM keyring");
    assert_fails(store_open(store_path, &KEY_A, &store, &err), &ERR_STORE_DAMAGED, "removed");
}

static void a_key_is_known_whatever_space_is_around_it(void **state)
{
    const struct unlock padded = { UNLOCK_COMMAND, S(" \t0123456789abcdef0123456789abcdef-first") };
    const struct unlock blank = { UNLOCK_COMMAND, S(" \r\n") };

    (void)state;
    assert_true(store_uses_key(store, &padded));
    assert_false(store_uses_key(store, &KEY_B) || store_uses_key(store, &PASSPHRASE));
    reopen(padded);
    store_close(&store);
    assert_fails(store_open(store_path, &blank, &store, &err), &ERR_STORE_KEY,
                 "the output of key_command has 0 bytes");
}

static void a_sealed_value_has_a_name_and_a_size(void **state)
{
    static const uint8_t large[MIB + 1];
    OWNED(buf_free) struct buf small = BUF(4);
    OWNED(store_end) struct store_txn *txn = begin();

    (void)state;
    assert_fails(store_sealed_put(txn, "ca", S(""), &err), &ERR_INVALID, "between 1 byte");
    assert_fails(store_sealed_put(txn, "ca", slice_make(large, MIB + 1), &err), &ERR_INVALID,
                 "MiB");
    assert_fails(store_sealed_put(txn, "sec_1", S("x"), &err), &ERR_INVALID, "through a grant");
    assert_ok(store_sealed_put(txn, "ca", slice_make(large, MIB), &err));
    assert_fails(store_sealed_get(txn, "ca", &small, &err), &ERR_INTERNAL, "memory");
}

static void a_sealed_value_cannot_be_renamed(void **state)
{
    OWNED(buf_free) struct buf value = BUF(KIB);
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_sealed_put(txn, "ca", S("root key"), &err) && store_commit(&txn, &err));
    tamper(store_path, "UPDATE sealed SET name = 'other'");
    txn = begin();
    assert_fails(store_sealed_get(txn, "other", &value, &err), &ERR_STORE_DAMAGED, "'other'");
    store_end(&txn);
    assert_int_equal(value.len, 0);

    tamper(store_path, "UPDATE sealed SET name = '%0200d'", 0);
    assert_fails(store_rotate_key(store, &KEY_B, NULL, NULL, &admin, &err), &ERR_STORE_DAMAGED,
                 "sealed value");
}

static void a_value_whose_secret_was_deleted_does_not_block_a_rotation(void **state)
{
    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    tamper(store_path, "INSERT INTO sealed (name, value) SELECT 'sec_gone', value FROM sealed");
    assert_ok(store_rotate_key(store, &KEY_B, NULL, NULL, &admin, &err));
    assert_grants_value(TOKEN, VALUE);
}

static void a_row_is_refused_what_its_kind_does_not_allow(void **state)
{
    struct ids ids = add_all("github", TOKEN, PLACEHOLDER);
    OWNED(json_release) json_t *named = json_pack("{s:s}", "name", "bait");
    OWNED(json_release) json_t *twin = json_deep_copy(named);
    OWNED(json_release) json_t *nameless = json_object();
    OWNED(store_end) struct store_txn *txn = begin();
    json_t *found = NULL;

    (void)state;
    assert_fails(store_find(txn, STORE_TOKEN, "x", &found, &err), &ERR_INTERNAL, "has no name");
    assert_fails(store_remove(txn, STORE_TOKEN, ids.token, &err), &ERR_INTERNAL, "is revoked, not");
    assert_fails(store_remove(txn, STORE_SCOPE, "scp_0", &err), &ERR_NOT_FOUND, "scp_0");
    assert_fails(store_insert(txn, STORE_SECRET, named, &err), &ERR_INTERNAL, "with its value");
    assert_fails(store_update(txn, STORE_SECRET, named, &err), &ERR_INTERNAL, "with its value");
    assert_fails(store_secret_put(txn, named, NULL, &err), &ERR_INVALID, "needs a value");
    assert_fails(store_insert(txn, STORE_SCOPE, nameless, &err), &ERR_INVALID, "'name'");
    assert_ok(store_insert(txn, STORE_CANARY, named, &err));
    assert_fails(store_insert(txn, STORE_CANARY, twin, &err), &ERR_CONFLICT, "already exists");
}

static void an_edited_id_is_named(void **state)
{
    char id[ID_SIZE];

    (void)state;
    add_all("github", TOKEN, PLACEHOLDER);
    tamper(store_path, "UPDATE scopes SET id = '%0200d'", 0);
    OWNED(store_end) struct store_txn *txn = begin();
    assert_fails(store_find_id(txn, STORE_SCOPE, "github", id, &err), &ERR_STORE_DAMAGED,
                 "the id of scope 'github'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(an_edited_keyring_is_refused_before_any_work),
        STORE_TEST(a_key_is_known_whatever_space_is_around_it),
        STORE_TEST(a_sealed_value_has_a_name_and_a_size),
        STORE_TEST(a_sealed_value_cannot_be_renamed),
        STORE_TEST(a_value_whose_secret_was_deleted_does_not_block_a_rotation),
        STORE_TEST(a_row_is_refused_what_its_kind_does_not_allow),
        FILE_TEST(an_edited_id_is_named),
    };

    return RUN_STORE_TESTS(tests);
}
