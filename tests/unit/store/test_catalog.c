/* What the store keeps in memory between transactions: the catalog, and parsed rows. */
#include "store/catalog.h"
#include "tests/unit/store/fixture.h"

static void put(const char *id, const char *name, const char *shape, char id_out[ID_SIZE])
{
    OWNED(json_release)
    json_t *secret = json_pack("{ss* ss s[{ss}] s[s]}", "id", id, "name", name, "parts",
                               "placeholder", shape, "deny", "api.test/keys");
    OWNED(json_release) json_t *values = json_pack("{ss}", "value", VALUE);
    struct store_txn *txn = begin();

    assert_ok(store_secret_put(txn, secret, values, &err));
    if (id_out)
        snprintf(id_out, ID_SIZE, "%s", text_of(secret, "id"));
    commit(txn);
}

/* wanted has each name with its shape. txn is NULL for the present. */
static void assert_catalog(struct store_txn *txn, bool afresh, const char *wanted)
{
    OWNED(store_end) struct store_txn *own = NULL;
    OWNED(json_release) json_t *catalog = NULL;
    OWNED(json_release) json_t *shapes = NULL;
    OWNED(buf_free) struct buf found = BUF(KIB);

    assert_ok(txn || store_read(store, &own, &err));
    assert_ok(store_catalog(txn ? txn : own, afresh, &catalog, &err));
    assert_ok(store_placeholder_shapes(txn ? txn : own, &shapes, &err));
    assert_int_equal(json_object_size(shapes), json_array_size(catalog));
    for (size_t i = 0; i < json_array_size(catalog); i++) {
        const json_t *secret = json_array_get(catalog, i);
        const char *shape =
            text_of(json_array_get(json_object_get(secret, "parts"), 0), "placeholder");

        assert_null(json_object_get(secret, "deny"));
        assert_non_null(json_object_get(shapes, shape));
        buf_printf(&found, "%s=%s ", text_of(secret, "name"), shape);
    }
    assert_string_equal(buf_string(&found), wanted);
}

static void the_catalog_follows_each_change_and_each_snapshot(void **state)
{
    OWNED(store_end) struct store_txn *older = NULL;
    struct store_restored restored;
    char a[ID_SIZE], b[ID_SIZE];

    (void)state;
    assert_catalog(NULL, false, "");
    put(NULL, "b", "1", b);
    assert_catalog(NULL, false, "b=1 ");
    assert_ok(store_backup(store, scratch("backup"), &admin, &err));
    assert_ok(store_read(store, &older, &err));
    put(NULL, "a", "2", a);
    put(b, "b", "3", NULL);
    assert_catalog(NULL, false, "a=2 b=3 ");
    assert_catalog(older, false, "b=1 ");
    store_end(&older);

    struct store_txn *txn = begin();
    assert_ok(store_remove(txn, STORE_SECRET, b, &err));
    commit(txn);
    assert_catalog(NULL, false, "a=2 ");
    assert_ok(store_restore(store, scratch("backup"), NULL, &admin, &restored, &err));
    assert_catalog(NULL, false, "b=1 ");
    tamper(store_path, "UPDATE secrets SET name = 'c'");
    assert_catalog(NULL, true, "");
}

static void what_a_writer_rolls_back_is_forgotten(void **state)
{
    char a[ID_SIZE];

    (void)state;
    put(NULL, "a", "1", a);

    struct store_txn *txn = begin();
    assert_catalog(txn, false, "a=1 ");
    assert_ok(store_remove(txn, STORE_SECRET, a, &err));
    assert_catalog(txn, false, "");
    store_end(&txn);
    put(NULL, "b", "2", NULL);
    assert_catalog(NULL, false, "a=1 b=2 ");
}

static bool peek(const char *id, json_t **out)
{
    OWNED(store_end) struct store_txn *txn = begin();

    json_release(out);
    return store_peek(txn, STORE_SECRET, id, out, &err);
}

static void a_parsed_row_is_shared_until_it_changes_and_is_always_checked(void **state)
{
    OWNED(json_release) json_t *first = NULL;
    OWNED(json_release) json_t *second = NULL;
    char id[ID_SIZE];

    (void)state;
    put(NULL, "a", "1", id);
    assert_ok(peek(id, &first) && peek(id, &second));
    assert_ptr_equal(first, second);
    put(id, "a", "2", NULL);
    assert_ok(peek(id, &second));
    assert_int_equal(number_of(first, "version"), 1);
    assert_int_equal(number_of(second, "version"), 2);
    tamper(store_path, "UPDATE secrets SET document = '{}'");
    assert_fails(peek(id, &second), &ERR_STORE_DAMAGED, "edited outside");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(the_catalog_follows_each_change_and_each_snapshot),
        STORE_TEST(what_a_writer_rolls_back_is_forgotten),
        STORE_TEST(a_parsed_row_is_shared_until_it_changes_and_is_always_checked),
    };

    return RUN_STORE_TESTS(tests);
}
