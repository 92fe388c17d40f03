/* store/shapes.c: the shapes of all secrets' placeholders, read again only when a secret changes.
 */
#include "store/grant.h"
#include "store/internal.h"

static bool add_shapes(const json_t *secret, json_t *shapes, struct err *err)
{
    const json_t *parts = json_object_get(secret, "parts");

    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *shape = json_object_get(json_array_get(parts, i), "placeholder");

        if (json_is_string(shape) &&
            json_object_set_new(shapes, json_string_value(shape), json_true()) != 0)
            return fail_memory(err);
    }
    return true;
}

static bool read_shapes(struct store_txn *txn, struct err *err)
{
    OWNED(json_release) json_t *secrets = NULL;
    OWNED(json_release) json_t *shapes = json_object();

    if (!shapes)
        return fail_memory(err);
    if (!store_list(txn, STORE_SECRET, &(struct store_filter){ 0 }, &secrets, NULL, err))
        return false;
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        if (!add_shapes(json_array_get(secrets, i), shapes, err))
            return false;
    }
    json_decref(txn->shapes);
    txn->shapes = json_incref(shapes);
    return true;
}

bool store_placeholder_shapes(struct store_txn *txn, json_t **out, struct err *err)
{
    struct store_changes news;

    if (!store_changes_since(txn, txn->shapes ? txn->shapes_counter : -1, &news, err))
        return false;
    json_decref(news.changes);
    if (news.secrets_changed && !read_shapes(txn, err))
        return false;
    txn->shapes_counter = txn->counter;
    *out = txn->shapes;
    return true;
}
