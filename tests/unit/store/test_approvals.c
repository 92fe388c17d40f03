/* What is kept of a held request, and for how long. */
#include "store/approvals.h"
#include "tests/unit/store/fixture.h"

#define PRIVATE "the-private-body"

/* Caller owns it. */
static json_t *add_approval(int64_t expires_at_ms)
{
    OWNED(json_release) json_t *contents = json_pack("{ss}", "body", PRIVATE);
    json_t *approval =
        json_pack("{ss ss ss ss sI}", "token_id", "tok_a", "family_id", "tok_a", "identity_id", "",
                  "digest", "d", "expires_at_ms", (json_int_t)expires_at_ms);
    struct store_txn *txn = begin();

    assert_ok(store_approval_insert(txn, approval, contents, &err));
    commit(txn);
    return approval;
}

static bool read_contents(const json_t *approval)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *contents = NULL;

    assert_ok(store_read(store, &txn, &err));
    if (!store_approval_contents(txn, approval, &contents, &err))
        return false;
    assert_string_equal(text_of(contents, "body"), PRIVATE);
    return true;
}

static void contents_are_sealed_to_their_approval(void **state)
{
    OWNED(json_release) json_t *first = add_approval(clock_wall_ms() + HOUR_MS);
    OWNED(json_release) json_t *second = add_approval(clock_wall_ms() + HOUR_MS);

    (void)state;
    assert_false(folder_contains(PRIVATE));
    assert_ok(read_contents(first));
    tamper(store_path, "DELETE FROM sealed WHERE name = '%s'", text_of(first, "id"));
    assert_fails(read_contents(first), &ERR_STORE_DAMAGED, "edited outside");
    tamper(store_path, "UPDATE sealed SET name = '%s' WHERE name = '%s'", text_of(first, "id"),
           text_of(second, "id"));
    assert_fails(read_contents(first), &ERR_STORE_DAMAGED, "edited outside");
}

static void those_long_expired_go_with_their_contents(void **state)
{
    int64_t limit_ms = clock_wall_ms() - APPROVAL_KEPT_MS;
    OWNED(json_release) json_t *recent = add_approval(limit_ms + HOUR_MS);
    OWNED(json_release) json_t *old = add_approval(limit_ms - HOUR_MS);
    OWNED(json_release) json_t *newest = add_approval(clock_wall_ms());
    OWNED(json_release) json_t *row = NULL;
    OWNED(buf_free) struct buf sealed = BUF(KIB);
    OWNED(store_end) struct store_txn *txn = NULL;

    (void)state;
    assert_ok(read_contents(recent) && read_contents(newest));
    assert_ok(store_read(store, &txn, &err));
    assert_fails(store_approval_get(txn, text_of(old, "id"), &row, &err), &ERR_NOT_FOUND,
                 "no approval");
    assert_fails(store_sealed_get(txn, text_of(old, "id"), &sealed, &err), &ERR_NOT_FOUND,
                 "nothing is sealed");
    assert_ok(store_approval_get(txn, text_of(recent, "id"), &row, &err));
    assert_int_equal(approval_state_of(row), APPROVAL_EXPIRED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(contents_are_sealed_to_their_approval),
        STORE_TEST(those_long_expired_go_with_their_contents),
    };

    return RUN_STORE_TESTS(tests);
}
