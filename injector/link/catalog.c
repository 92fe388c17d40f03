#include "injector/link/catalog.h"

#include <stdlib.h>

#include "common/map.h"
#include "common/policy/shape.h"

struct binding {
    struct binding *next; /* on the same name */
    const struct host_pattern *pattern;
    const struct slot *slot;
};

struct known_shape {
    struct known_shape *next;
    const char *shape;
    struct slice prefix;
};

struct catalog {
    struct secret **secrets;
    size_t secret_count;
    struct map names;           /* a pattern's host, to its bindings */
    struct map token_endpoints; /* a host, to its list */
    bool has_wildcards;
    struct known_shape *shapes[256]; /* by their first byte, in lower case */
    struct arena arena;
};

static bool slots_equal(const struct slot *a, const struct slot *b)
{
    return a->type == b->type && slice_equal(a->name, b->name) &&
           slice_equal(a->prefix, b->prefix) && slice_equal(a->suffix, b->suffix);
}

static bool add_binding(struct catalog *catalog, const struct host_pattern *pattern,
                        const struct slot *slot)
{
    struct binding *first = map_get(&catalog->names, slice_of(pattern->host)), *last = NULL;

    for (struct binding *other = first; other; last = other, other = other->next) {
        if (host_patterns_overlap(other->pattern, pattern) && slots_equal(other->slot, slot))
            return true;
    }
    struct binding *binding = arena_alloc(&catalog->arena, 1, sizeof(*binding));
    if (!binding)
        return false;
    *binding = (struct binding){ .pattern = pattern, .slot = slot };
    catalog->has_wildcards |= pattern->subdomains;
    if (last)
        last->next = binding;
    return last || map_add(&catalog->names, slice_of(pattern->host), binding);
}

static bool add_shape(struct catalog *catalog, const char *shape)
{
    struct slice prefix = shape_prefix(shape);
    if (prefix.len == 0)
        return true;

    struct known_shape **first = &catalog->shapes[ascii_lower(prefix.ptr[0])];
    for (const struct known_shape *other = *first; other; other = other->next) {
        if (strcmp(other->shape, shape) == 0)
            return true;
    }
    struct known_shape *known = arena_alloc(&catalog->arena, 1, sizeof(*known));
    if (!known)
        return false;
    *known = (struct known_shape){ *first, shape, prefix };
    *first = known;
    return true;
}

static bool index_secret(struct catalog *catalog, const struct secret *secret)
{
    bool ok = true;

    for (size_t i = 0; i < secret->part_count; i++)
        ok = ok && add_shape(catalog, secret->parts[i].placeholder);
    for (size_t i = 0; i < secret->host_count; i++) {
        const struct secret_host *host = &secret->hosts[i];
        for (size_t j = 0; j < host->slot_count; j++)
            ok = ok && add_binding(catalog, &host->pattern, &host->slots[j]);
    }
    return ok;
}

static bool index_token_endpoints(struct catalog *catalog, const json_t *definition,
                                  struct err *err)
{
    struct token_endpoint *list = NULL;

    if (!token_endpoints_read(definition, &catalog->arena, &list, err))
        return false;
    while (list) {
        struct token_endpoint *endpoint = list;
        struct slice host = slice_of(endpoint->origin.host);
        struct token_endpoint *first = map_get(&catalog->token_endpoints, host);

        list = endpoint->next;
        endpoint->next = first ? first->next : NULL;
        if (first)
            first->next = endpoint;
        else if (!map_add(&catalog->token_endpoints, host, endpoint))
            return fail_memory(err);
    }
    return true;
}

static bool fill(struct catalog *catalog, const json_t *definitions, struct err *err)
{
    size_t count = json_array_size(definitions);

    catalog->secrets = arena_alloc(&catalog->arena, count, sizeof(struct secret *));
    if (!catalog->secrets)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!secret_parse(json_array_get(definitions, i), &catalog->secrets[i], err))
            return false;
        catalog->secret_count++;
        if (!index_secret(catalog, catalog->secrets[i]))
            return fail_memory(err);
        if (!index_token_endpoints(catalog, json_array_get(definitions, i), err))
            return false;
    }
    return true;
}

bool catalog_make(const json_t *definitions, struct catalog **out, struct err *err)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return fail_memory(err);
    if (fill(*out, definitions, err))
        return true;
    catalog_free(out);
    return false;
}

void catalog_free(struct catalog **catalog)
{
    if (!*catalog)
        return;
    for (size_t i = 0; i < (*catalog)->secret_count; i++)
        secret_free(&(*catalog)->secrets[i]);
    map_free(&(*catalog)->names, NULL);
    map_free(&(*catalog)->token_endpoints, NULL);
    arena_free(&(*catalog)->arena);
    free(*catalog);
    *catalog = NULL;
}

void catalog_slots(const struct catalog *catalog, const struct origin *origin,
                   struct slot_list *out)
{
    struct slice name = slice_of(origin->host);

    out->count = 0;
    out->is_cut = false;
    do {
        for (const struct binding *at = map_get(&catalog->names, name); at; at = at->next) {
            if (!host_pattern_matches(at->pattern, origin))
                continue;
            if (out->count < CATALOG_MAX_SLOTS)
                out->items[out->count++] = at->slot;
            else
                out->is_cut = true;
        }
        slice_take_until(&name, '.');
    } while (catalog->has_wildcards && name.len);
}

bool catalog_has(const struct catalog *catalog, const struct origin *origin)
{
    struct slot_list slots;

    catalog_slots(catalog, origin, &slots);
    return slots.count > 0;
}

const struct token_endpoint *catalog_token_endpoints(const struct catalog *catalog,
                                                     const char *host)
{
    return map_get(&catalog->token_endpoints, slice_of(host));
}

size_t catalog_match_placeholder(const struct catalog *catalog, struct slice text)
{
    size_t longest = 0;

    for (const struct known_shape *at = text.len ? catalog->shapes[ascii_lower(text.ptr[0])] : NULL;
         at; at = at->next) {
        if (slice_equal_nocase(slice_head(text, at->prefix.len), at->prefix))
            longest = size_max(longest, shape_match(at->shape, text));
    }
    return longest;
}
