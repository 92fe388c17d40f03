#include "store/catalog.h"

#include <stdlib.h>

#include "store/grant.h"
#include "store/internal.h"

#define PAGE_SECRETS 64
#define MAX_CATCH_UP 4096 /* past so many changes, reading every secret costs less */

void outlines_free(struct outlines *outlines)
{
    json_release(&outlines->by_id);
    json_release(&outlines->shapes);
}

static struct outlines share(const struct outlines *outlines)
{
    return (struct outlines){ json_incref(outlines->by_id), json_incref(outlines->shapes),
                              outlines->counter };
}

static bool add_outline(json_t *by_id, json_t *secret, struct err *err)
{
    const char *id = json_string_value(json_object_get(secret, "id"));

    json_object_del(secret, "deny");
    return json_object_get(secret, "damaged") || json_object_set(by_id, id, secret) == 0 ||
           fail_memory(err);
}

static bool read_all(struct store_txn *txn, json_t *by_id, struct err *err)
{
    char cursor[STORE_CURSOR_SIZE] = "";
    const struct store_filter filter = { .limit = PAGE_SECRETS, .cursor = cursor };

    do {
        OWNED(json_release) json_t *secrets = NULL;

        if (!store_list(txn, STORE_SECRET, &filter, &secrets, cursor, err))
            return false;
        for (size_t i = 0; i < json_array_size(secrets); i++) {
            if (!add_outline(by_id, json_array_get(secrets, i), err))
                return false;
        }
    } while (cursor[0]);
    return true;
}

static bool read_changed(struct store_txn *txn, const json_t *changes, json_t *by_id,
                         struct err *err)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const char *id = json_string_value(json_object_get(json_array_get(changes, i), "id"));
        OWNED(json_release) json_t *secret = NULL;

        if (!slice_starts(slice_of(id), S(SECRET_ID_PREFIX "_")))
            continue;
        json_object_del(by_id, id);
        if (store_get(txn, STORE_SECRET, id, &secret, err)) {
            if (!add_outline(by_id, secret, err))
                return false;
        } else if (err->kind != &ERR_NOT_FOUND && err->kind != &ERR_STORE_DAMAGED) {
            return false;
        }
    }
    return true;
}

static bool collect_shapes(struct outlines *outlines, struct err *err)
{
    const char *id = NULL;
    json_t *secret = NULL;

    json_object_foreach (outlines->by_id, id, secret) {
        const json_t *parts = json_object_get(secret, "parts");

        for (size_t i = 0; i < json_array_size(parts); i++) {
            const json_t *shape = json_object_get(json_array_get(parts, i), "placeholder");

            if (json_is_string(shape) &&
                json_object_set_new(outlines->shapes, json_string_value(shape), json_true()) != 0)
                return fail_memory(err);
        }
    }
    return true;
}

/* Into new objects, since other threads may be reading the old ones. */
static bool rebuild(struct store_txn *txn, const struct store_changes *news,
                    struct outlines *outlines, struct err *err)
{
    OWNED(outlines_free) struct outlines old = *outlines;

    *outlines = (struct outlines){ .by_id = json_object(), .shapes = json_object() };
    if (!outlines->by_id || !outlines->shapes ||
        (!news->reset && json_object_update(outlines->by_id, old.by_id) != 0))
        return fail_memory(err);
    return (news->reset ? read_all(txn, outlines->by_id, err)
                        : read_changed(txn, news->changes, outlines->by_id, err)) &&
           collect_shapes(outlines, err);
}

/* As this snapshot has them. Caller owns *out whatever the result. */
static bool load(struct store_txn *txn, bool afresh, struct outlines *out, struct err *err)
{
    struct store *store = txn->store;
    struct store_changes news;

    pthread_mutex_lock(&store->outlines_lock);
    *out = share(&store->outlines);
    pthread_mutex_unlock(&store->outlines_lock);
    bool catches_up = out->by_id && !afresh && txn->counter - out->counter <= MAX_CATCH_UP;
    if (!store_changes_since(txn, catches_up ? out->counter : -1, &news, err))
        return false;

    bool ok = !news.secrets_changed || rebuild(txn, &news, out, err);
    json_release(&news.changes);
    if (!ok)
        return false;
    out->counter = txn->counter;
    /* A writer's own changes may yet be rolled back, and others take their numbers. */
    if (txn->counter != txn->first_counter)
        return true;

    pthread_mutex_lock(&store->outlines_lock);
    outlines_free(&store->outlines);
    store->outlines = share(out); /* even over newer ones, which costs only catching up again */
    pthread_mutex_unlock(&store->outlines_lock);
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(json_string_value(json_object_get(*(json_t *const *)a, "name")),
                  json_string_value(json_object_get(*(json_t *const *)b, "name")));
}

/* Caller owns it; NULL without memory. */
static json_t *list_by_name(json_t *by_id)
{
    json_t **sorted = calloc(json_object_size(by_id) + 1, sizeof(json_t *)), *secret = NULL;
    const char *id = NULL;
    size_t count = 0;

    if (!sorted)
        return NULL;
    json_object_foreach (by_id, id, secret)
        sorted[count++] = secret;
    qsort(sorted, count, sizeof(json_t *), compare_names);

    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_append(&list, json_incref(sorted[i]));
    free(sorted);
    return list;
}

bool store_catalog(struct store_txn *txn, bool afresh, json_t **out, struct err *err)
{
    OWNED(outlines_free) struct outlines outlines = { 0 };

    *out = NULL;
    if (!load(txn, afresh, &outlines, err))
        return false;
    *out = list_by_name(outlines.by_id);
    return *out || fail_memory(err);
}

bool store_placeholder_shapes(struct store_txn *txn, json_t **out, struct err *err)
{
    OWNED(outlines_free) struct outlines outlines = { 0 };
    bool ok = load(txn, false, &outlines, err);

    *out = ok ? json_incref(outlines.shapes) : NULL;
    return ok;
}
