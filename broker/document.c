#include "broker/document.h"

#include "common/clock.h"

const char *document_string(const json_t *document, const char *key)
{
    return json_string_value(json_object_get(document, key));
}

int64_t document_int(const json_t *document, const char *key)
{
    return json_integer_value(json_object_get(document, key));
}

bool document_has(const json_t *document, const char *key)
{
    const json_t *value = json_object_get(document, key);

    return value && !json_is_null(value);
}

json_t *time_to_json(int64_t wall_ms)
{
    char text[TIME_TEXT_SIZE];

    if (wall_ms == TIME_NEVER)
        return json_null();
    time_format(wall_ms, text);
    return json_string(text);
}

json_t *document_time(const json_t *document, const char *key)
{
    return document_has(document, key) ? time_to_json(document_int(document, key)) : json_null();
}

bool document_set(json_t *document, const char *key, json_t *value, struct err *err)
{
    return json_object_set_new(document, key, value) == 0 || fail_memory(err);
}

bool document_copy(json_t *to, const json_t *from, const char *const *keys, struct err *err)
{
    for (; *keys; keys++) {
        const json_t *value = json_object_get(from, *keys);

        if (value && !document_set(to, *keys, json_deep_copy(value), err))
            return false;
    }
    return true;
}

size_t strings_find(const json_t *strings, const char *string)
{
    size_t index = 0;

    while (index < json_array_size(strings) &&
           !slice_is(json_slice(json_array_get(strings, index)), string))
        index++;
    return index;
}

bool strings_have(const json_t *strings, const char *string)
{
    return strings_find(strings, string) < json_array_size(strings);
}

bool strings_add(json_t *strings, const char *string, struct err *err)
{
    if (string && strings_have(strings, string))
        return true;
    return json_array_append_new(strings, json_string(string)) == 0 || fail_memory(err);
}

bool json_get_strings(const json_t *object, const char *key, size_t max_count, json_t **out,
                      struct err *err)
{
    if (!json_get_array(object, key, max_count, out, err))
        return false;
    for (size_t i = 0; i < json_array_size(*out); i++) {
        if (!json_is_string(json_array_get(*out, i)))
            return fail(err, &ERR_INVALID, "'%s' must be a list of strings", key);
    }
    return true;
}
