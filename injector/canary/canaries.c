#include "injector/canary/canaries.h"

#include <stdlib.h>

#include "common/policy/shape.h"
#include "injector/scrub/scrubber.h"

/* The longest escape of a byte, as in "&#x000002F;". */
#define MAX_EXPANSION 12

static bool add(struct canaries *canaries, const json_t *canary, struct err *err)
{
    struct slice value = json_slice(json_object_get(canary, "value"));
    uint8_t lower[PLACEHOLDER_MAX_LEN];

    if (value.len == 0 || value.len > sizeof(lower) ||
        !slice_to_string(json_slice(json_object_get(canary, "id")), canaries->ids[canaries->count],
                         ID_SIZE))
        return fail(err, &ERR_INVALID, "a canary lacks its id or value");
    /* As clients write it when it is part of a host's name. */
    for (size_t i = 0; i < value.len; i++)
        lower[i] = ascii_lower(value.ptr[i]);

    const struct slice forms[] = { value, slice_make(lower, value.len) };
    canaries->needles[canaries->count] = needles_make(forms, COUNT(forms));
    canaries->longest_form = size_max(canaries->longest_form, value.len * MAX_EXPANSION);
    return canaries->needles[canaries->count++] || fail_memory(err);
}

bool canaries_make(const json_t *list, struct canaries **out, struct err *err)
{
    OWNED(canaries_free) struct canaries *canaries = NULL;
    size_t count = json_array_size(list);

    *out = NULL;
    if (count == 0)
        return true;
    canaries = calloc(1, sizeof(*canaries));
    if (!canaries)
        return fail_memory(err);
    canaries->needles = arena_alloc(&canaries->arena, count, sizeof(struct needles *));
    canaries->ids = arena_alloc(&canaries->arena, count, ID_SIZE);
    if (!canaries->needles || !canaries->ids)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        if (!add(canaries, json_array_get(list, i), err))
            return false;
    }
    *out = canaries;
    canaries = NULL;
    return true;
}

void canaries_free(struct canaries **canaries)
{
    if (!*canaries)
        return;
    for (size_t i = 0; i < (*canaries)->count; i++)
        needles_free((struct needles **)&(*canaries)->needles[i]);
    arena_free(&(*canaries)->arena);
    free(*canaries);
    *canaries = NULL;
}

static bool has_any(const struct needles *const *sets, size_t count, struct slice text, bool *out)
{
    OWNED(search_free) struct search search = { 0 };

    search_init(&search, sets, count);
    bool ok = search_run(&search, text);
    *out = search.marks[0].flags.len > 0;
    return ok;
}

bool canaries_find(const struct canaries *canaries, struct slice text, const char **id)
{
    bool found = false;

    *id = NULL;
    if (!has_any(canaries->needles, canaries->count, text, &found))
        return false;
    for (size_t i = 0; found && !*id && i < canaries->count; i++) {
        bool is_this = false;

        if (!has_any(&canaries->needles[i], 1, text, &is_this))
            return false;
        *id = is_this ? canaries->ids[i] : NULL;
    }
    return true;
}

bool canaries_mask(const struct canaries *canaries, struct slice *text, struct arena *arena)
{
    if (!canaries)
        return true;

    OWNED(scrubber_free) struct scrubber scrubber = { 0 };
    scrubber_init(&scrubber, canaries->needles, canaries->count, NULL, NULL);
    return scrubber_clean(&scrubber, text, arena);
}
