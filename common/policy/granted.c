#include "common/policy/granted.h"

bool granted_parse(const json_t *token, struct arena *arena, struct granted *out, struct err *err)
{
    json_t *list = NULL;

    *out = (struct granted){ 0 };
    if (!json_get_array(token, "granted", GRANTED_MAX, &list, err))
        return false;
    if (json_array_size(list) == 0)
        return true;
    out->items = arena_alloc(arena, json_array_size(list), sizeof(*out->items));
    if (!out->items)
        return fail_memory(err);

    for (; out->count < json_array_size(list); out->count++) {
        const json_t *object = json_array_get(list, out->count);
        struct granted_rules *item = &out->items[out->count];
        const char *secret_id = NULL;

        if (!json_is_object(object))
            return fail(err, &ERR_INVALID, "each of 'granted' must be an object");
        if (!json_get_string(object, "secret_id", &secret_id, err) ||
            !rules_parse(object, "allow", arena, &item->allow, err))
            return false;
        item->secret_id = secret_id ? arena_string(arena, slice_of(secret_id)) : NULL;
        if (secret_id && !item->secret_id)
            return fail_memory(err);
    }
    return true;
}
