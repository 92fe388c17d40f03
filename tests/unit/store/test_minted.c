/* Minted records, master values and the claim to mint. */
#include "store/minted.h"
#include "tests/unit/store/fixture.h"

#define MINTED "the-minted-value"

static void put(const char *secret_id, const char *narrowing)
{
    OWNED(json_release) json_t *record = json_pack("{ss}", "value", MINTED);
    struct store_txn *txn = begin();

    assert_ok(store_minted_put(txn, secret_id, narrowing, record, &err));
    commit(txn);
}

static size_t count_records(const char *secret_id)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *records = NULL;

    assert_ok(store_read(store, &txn, &err) && store_minted_list(txn, secret_id, &records, &err));
    return json_object_size(records);
}

static bool claim(const char *holder, int64_t now_ms)
{
    OWNED(store_end) struct store_txn *txn = begin();

    return store_mint_claim(txn, "sec_a", holder, now_ms, now_ms + 100, &err) &&
           store_commit(&txn, &err);
}

static void release(const char *holder)
{
    struct store_txn *txn = begin();

    assert_ok(store_mint_release(txn, "sec_a", holder, &err) && store_commit(&txn, &err));
}

static void a_record_is_sealed_to_its_secret_and_narrowing(void **state)
{
    struct ids a = add_all("a", TOKEN, PLACEHOLDER), b = add_all("b", "lcm_b", "ghp_b");

    (void)state;
    put(a.secret, "");
    put(a.secret, "1");
    put(a.secret, "2");
    assert_false(folder_contains(MINTED));
    assert_ok(store_rotate_key(store, &KEY_B, NULL, NULL, &admin, &err));
    assert_int_equal(count_records(a.secret), 3);

    tamper(store_path, "UPDATE minted SET secret_id = '%s' WHERE narrowing = '1'", b.secret);
    tamper(store_path, "UPDATE minted SET narrowing = '3' WHERE narrowing = '2'");
    assert_int_equal(count_records(a.secret), 1);
    assert_int_equal(count_records(b.secret), 0);
}

static void master_values_are_not_sealed_to_an_edited_definition(void **state)
{
    OWNED(json_release) json_t *master = json_pack("{ss}", "value", "the-next-value");
    struct ids ids = add_all("a", TOKEN, PLACEHOLDER);
    struct store_txn *txn = begin();

    (void)state;
    assert_ok(store_master_put(txn, ids.secret, master, &err));
    commit(txn);
    assert_grants_value(TOKEN, "the-next-value");

    tamper(store_path, "UPDATE secrets SET document = document || ' '");
    txn = begin();
    assert_fails(store_master_put(txn, ids.secret, master, &err), &ERR_STORE_DAMAGED, "edited");
    store_end(&txn);
}

static void a_claim_excludes_others_until_it_ends(void **state)
{
    (void)state;
    assert_ok(claim("first", 1000));
    assert_ok(claim("first", 1001));
    assert_fails(claim("second", 1100), &ERR_CONFLICT, "another broker");
    assert_ok(claim("second", 1101));

    release("first");
    assert_fails(claim("first", 1102), &ERR_CONFLICT, "another broker");
    release("second");
    assert_ok(claim("first", 1102));
}

static void renew(const char *holder, int64_t until_ms)
{
    struct store_txn *txn = begin();

    assert_ok(store_mint_renew(txn, "sec_a", holder, until_ms, &err) && store_commit(&txn, &err));
}

static void only_a_claim_that_is_held_can_be_renewed(void **state)
{
    (void)state;
    assert_ok(claim("first", 1000));
    renew("first", 2000);
    renew("second", 9000);
    assert_fails(claim("second", 1999), &ERR_CONFLICT, "another broker");
    assert_ok(claim("second", 2000));

    release("second");
    renew("second", 9000);
    assert_ok(claim("first", 2001));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_record_is_sealed_to_its_secret_and_narrowing),
        STORE_TEST(master_values_are_not_sealed_to_an_edited_definition),
        STORE_TEST(a_claim_excludes_others_until_it_ends),
        STORE_TEST(only_a_claim_that_is_held_can_be_renewed),
    };

    return base_init() ? RUN_STORE_TESTS(tests) : 1;
}
