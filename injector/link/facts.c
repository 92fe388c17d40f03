#include "injector/link/facts.h"

#include <stdlib.h>

#define MAX_MASKED 65536

typedef bool fact_reader(const json_t *object, struct fact *fact, struct err *err);

void facts_make_stale(struct map *table, struct slice id)
{
    struct fact *fact = map_remove(table, id);
    if (fact)
        fact->table = NULL;
}

static void detach(void *fact)
{
    ((struct fact *)fact)->table = NULL;
}

void facts_make_all_stale(struct map *table)
{
    map_free(table, detach);
}

void fact_release(struct fact **fact)
{
    struct fact *self = *fact;

    *fact = NULL;
    if (!self || --self->references > 0)
        return;
    if (self->table)
        map_remove(self->table, slice_of(self->id));
    scope_free(&self->scope);
    secret_free(&self->secret);
    mask_release(&self->mask);
    mask_board_release(&self->board);
    free(self->subject);
    free(self->sandbox_id);
    free(self->root_id);
    arena_free(&self->arena);
    free(self);
}

/* header has the id and version; object is what read takes. */
static bool share_or_read(struct map *table, const json_t *header, const json_t *object,
                          fact_reader *read, struct fact **out, struct err *err)
{
    const char *id = NULL;
    int64_t version = 0;

    *out = NULL;
    if (!json_need_string(header, "id", &id, err) ||
        !json_get_int(header, "version", 0, UINT32_MAX, &version, err))
        return false;
    struct fact *fact = map_get(table, slice_of(id));
    if (fact && fact->version == version) {
        fact->references++;
        *out = fact;
        return true;
    }

    fact = calloc(1, sizeof(*fact));
    if (!fact)
        return fail_memory(err);
    fact->references = 1;
    fact->version = (uint32_t)version;
    facts_make_stale(table, slice_of(id));
    if (!(slice_to_string(slice_of(id), fact->id, sizeof(fact->id)) ||
          fail(err, &ERR_INVALID, "an id is too long")) ||
        !read(object, fact, err) || !(map_add(table, slice_of(id), fact) || fail_memory(err))) {
        fact_release(&fact);
        return false;
    }
    fact->table = table;
    *out = fact;
    return true;
}

static char *copy_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return strdup(text ? text : "");
}

/* Most tokens have no rules, and so need no block of an arena. */
static bool read_token(const json_t *object, struct fact *fact, struct err *err)
{
    fact->subject = copy_text(object, "subject");
    fact->sandbox_id = copy_text(object, "sandbox_id");
    if (!fact->subject || !fact->sandbox_id)
        return fail_memory(err);
    return rules_parse(object, "allow", &fact->arena, &fact->narrow, err) &&
           granted_parse(object, &fact->arena, &fact->granted, err);
}

static bool read_scope(const json_t *object, struct fact *fact, struct err *err)
{
    return scope_parse(object, &fact->scope, err);
}

/* Checked again here, since this is the process that writes them into a header. */
static bool read_values(const json_t *values, struct fact *fact, struct slice *out, struct err *err)
{
    for (size_t i = 0; i < fact->secret->part_count; i++) {
        out[i] = json_slice(json_object_get(values, fact->secret->parts[i].name));
        if (!secret_check_value(fact->secret, i, out[i], err))
            return false;
        if (!arena_keep(&fact->arena, &out[i]))
            return fail_memory(err);
    }
    return true;
}

static bool read_minted(const json_t *item, struct fact *fact, struct err *err)
{
    const json_t *use = json_object_get(item, "use");

    if (!json_is_object(use))
        return true;

    struct minted *minted = &fact->minted[fact->minted_count++];
    const char *id = NULL, *narrowing = NULL;

    minted->to_inject.secret = fact->secret;
    return json_need_string(use, "id", &id, err) &&
           json_need_string(use, "narrowing", &narrowing, err) &&
           ((slice_to_string(slice_of(id), minted->id, sizeof(minted->id)) &&
             slice_to_string(slice_of(narrowing), minted->narrowing, sizeof(minted->narrowing))) ||
            fail(err, &ERR_INVALID, "an id is too long")) &&
           json_get_int(use, "until_ms", 0, INT64_MAX, &minted->until_ms, err) &&
           json_get_int(use, "renew_at_ms", 0, INT64_MAX, &minted->renew_at_ms, err) &&
           json_get_int(use, "rejectable_from_ms", 0, INT64_MAX, &minted->rejectable_from_ms,
                        err) &&
           read_values(json_object_get(item, "values"), fact, minted->to_inject.values, err);
}

static bool read_secret(const json_t *object, struct fact *fact, struct err *err)
{
    const json_t *values = json_object_get(object, "values");
    const json_t *minted = json_object_get(object, "minted");

    if (!secret_parse(json_object_get(object, "definition"), &fact->secret, err))
        return false;
    fact->arena.is_locked = true;
    fact->is_minted = secret_is_minted(fact->secret);
    if (!fact->is_minted && !read_values(values, fact, fact->values, err))
        return false;

    if (json_array_size(minted) &&
        !(fact->minted = arena_alloc(&fact->arena, json_array_size(minted), sizeof(struct minted))))
        return fail_memory(err);
    for (size_t i = 0; i < json_array_size(minted); i++) {
        if (!read_minted(json_array_get(minted, i), fact, err))
            return false;
    }
    return true;
}

/* By whatever names: an old value may be of parts that the secret no longer has. */
static void add_to_mask(json_t *values, struct buf *slices)
{
    const char *part;
    json_t *value;

    json_object_foreach (values, part, value) {
        struct slice bytes = json_slice(value);

        if (bytes.len)
            buf_add(slices, slice_make(&bytes, sizeof(bytes)));
    }
}

static bool make_mask(const json_t *object, int64_t counter, struct fact *fact)
{
    OWNED(buf_free) struct buf slices = BUF(MAX_MASKED * sizeof(struct slice));
    const json_t *minted = json_object_get(object, "minted");

    add_to_mask(json_object_get(object, "values"), &slices);
    for (size_t i = 0; i < json_array_size(minted); i++)
        add_to_mask(json_object_get(json_array_get(minted, i), "values"), &slices);
    if (!buf_ok(&slices) ||
        !mask_post(fact->id, counter, (const void *)slices.ptr, slices.len / sizeof(struct slice),
                   &fact->board, &fact->mask))
        return false;
    fact->needles = mask_needles(fact->mask);
    return true;
}

struct minted *fact_minted_for(struct fact *secret, const char *narrowing, int64_t wall_ms)
{
    for (size_t i = 0; i < secret->minted_count; i++) {
        struct minted *minted = &secret->minted[i];

        if (strcmp(minted->narrowing, narrowing) == 0 && wall_ms < minted->until_ms)
            return minted;
    }
    return NULL;
}

bool fact_of_token(struct map *table, const json_t *object, struct fact **out, struct err *err)
{
    return share_or_read(table, object, object, read_token, out, err);
}

bool fact_of_scope(struct map *table, const json_t *object, struct fact **out, struct err *err)
{
    return share_or_read(table, object, object, read_scope, out, err);
}

bool fact_of_secret(struct map *table, const json_t *object, int64_t counter, struct fact **out,
                    struct err *err)
{
    if (!share_or_read(table, json_object_get(object, "definition"), object, read_secret, out, err))
        return false;
    if ((*out)->needles || make_mask(object, counter, *out))
        return true;
    fact_release(out);
    return fail_memory(err);
}

struct fact *fact_of_dead_token(const json_t *problem)
{
    struct slice id = json_slice(json_object_get(problem, "token_id"));
    struct fact *fact = id.len ? calloc(1, sizeof(*fact)) : NULL;
    struct err err;

    if (!fact)
        return NULL;
    fact->references = 1;
    fact->root_id = copy_text(problem, "root_id");
    if (!fact->root_id || !slice_to_string(id, fact->id, sizeof(fact->id)) ||
        !read_token(problem, fact, &err))
        fact_release(&fact);
    return fact;
}
