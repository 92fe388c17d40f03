#include "common/enrolments.h"

#include <sodium.h>
#include <stdlib.h>

#include "common/encoding.h"
#include "common/id.h"

#define SCOPES_MAX 1024

/* Hashes are compared, so the time that it takes says nothing of a key. */
static const struct enrolment *find_hash(const struct enrolments *enrolments,
                                         const uint8_t hash[ENROLMENT_HASH_SIZE])
{
    for (size_t i = 0; i < enrolments->count; i++) {
        const struct enrolment *enrolment = &enrolments->items[i];

        for (size_t k = 0; k < enrolment->key_count; k++) {
            if (sodium_memcmp(enrolment->key_hashes[k], hash, ENROLMENT_HASH_SIZE) == 0)
                return enrolment;
        }
    }
    return NULL;
}

const struct enrolment *enrolments_find(const struct enrolments *enrolments, struct slice key)
{
    uint8_t hash[ENROLMENT_HASH_SIZE];

    if (key.len == 0)
        return NULL;
    crypto_hash_sha256(hash, key.ptr, key.len);
    return find_hash(enrolments, hash);
}

bool enrolment_has_scope(const struct enrolment *enrolment, struct slice scope)
{
    for (size_t i = 0; i < enrolment->scope_count; i++) {
        if (slice_is(scope, enrolment->scopes[i]))
            return true;
    }
    return !enrolment->scopes;
}

static bool fail_key(struct err *err)
{
    err_set(err, &ERR_INVALID, "'key_sha256' must be 64 hex digits, or a list of 1 to %d such",
            ENROLMENT_KEYS_MAX);
    return fail_hint(err, "On the injector's machine, `locum-injector --enrol NAME` prints it.");
}

static bool add_key(const struct enrolments *earlier, const json_t *digits, struct enrolment *out,
                    struct err *err)
{
    uint8_t *hash = out->key_hashes[out->key_count++];

    if (!hex_to_bytes(json_slice(digits), hash, ENROLMENT_HASH_SIZE))
        return fail_key(err);

    const struct enrolment *other = find_hash(earlier, hash);
    return !other || fail(err, &ERR_INVALID, "'%s' has the same key", other->name);
}

static bool parse_keys(const struct enrolments *earlier, const json_t *keys, struct enrolment *out,
                       struct err *err)
{
    if (!json_is_array(keys))
        return add_key(earlier, keys, out, err);
    if (json_array_size(keys) == 0 || json_array_size(keys) > ENROLMENT_KEYS_MAX)
        return fail_key(err);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        if (!add_key(earlier, json_array_get(keys, i), out, err))
            return false;
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A template's unset variable must not come to mean every scope, so null is refused too. */
static bool parse_scopes(const json_t *names, struct arena *arena, struct enrolment *out,
                         struct err *err)
{
    out->scope_count = json_array_size(names);
    if (!names)
        return true;
    if (out->scope_count == 0 || out->scope_count > SCOPES_MAX) {
        err_set(err, &ERR_INVALID, "'scopes' must be a list of 1 to %d names", SCOPES_MAX);
        return fail_hint(err, "Leave the key out to allow every scope.");
    }
    out->scopes = (const char **)arena_alloc(arena, out->scope_count, sizeof(*out->scopes));
    if (!out->scopes)
        return fail_memory(err);
    for (size_t i = 0; i < out->scope_count; i++) {
        struct slice name = json_slice(json_array_get(names, i));

        if (!name_check("scope", name, true, err))
            return false;
        out->scopes[i] = arena_string(arena, name);
        if (!out->scopes[i])
            return fail_memory(err);
    }
    qsort((void *)out->scopes, out->scope_count, sizeof(*out->scopes), compare_names);
    return true;
}

bool enrolments_parse(json_t *section, struct arena *arena, struct enrolments *out, struct err *err)
{
    static const char *const keys[] = { "key_sha256", "scopes", NULL };
    const char *name = NULL;
    json_t *object = NULL;

    *out = (struct enrolments){ 0 };
    if (json_object_size(section) > ENROLMENTS_MAX)
        return fail(err, &ERR_INVALID, "there can be %d at most", ENROLMENTS_MAX);
    json_object_foreach (section, name, object) {
        if (!name_check("injector", slice_of(name), false, err))
            return false;
        if (strcmp(name, OWN_INJECTOR_NAME) == 0)
            return fail(err, &ERR_INVALID, "'%s' is the name of the broker's own injector", name);
        if (!out->items)
            out->items = arena_alloc(arena, json_object_size(section), sizeof(*out->items));
        if (!out->items)
            return fail_memory(err);

        struct enrolment *enrolment = &out->items[out->count];
        enrolment->name = arena_string(arena, slice_of(name));
        if (!enrolment->name)
            return fail_memory(err);
        if (!json_check_keys(object, keys, err) ||
            !parse_keys(out, json_object_get(object, "key_sha256"), enrolment, err) ||
            !parse_scopes(json_object_get(object, "scopes"), arena, enrolment, err))
            return fail_context(err, "%s", name);
        out->count++;
    }
    return true;
}
