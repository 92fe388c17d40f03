#include "common/json.h"

#include <inttypes.h>
#include <sodium.h>

#include "common/json_memory.h"

void json_release(json_t **value)
{
    json_decref(*value);
    *value = NULL;
}

/* jansson's own message quotes the text near the fault, which may be a secret. */
static const char *describe_fault(const json_error_t *error)
{
    switch (json_error_code(error)) {
    case json_error_duplicate_key:
        return "a key appears twice";
    case json_error_invalid_utf8:
        return "it is not UTF-8";
    case json_error_premature_end_of_input:
        return "it ends too soon";
    case json_error_end_of_input_expected:
        return "there is text after the end";
    case json_error_null_character:
    case json_error_null_byte_in_key:
        return "a string holds a NUL";
    case json_error_numeric_overflow:
        return "a number is too large";
    case json_error_stack_overflow:
        return "it nests too deeply";
    default:
        return "look for a missing or extra comma, quote or bracket, or a comment";
    }
}

bool json_parse(struct slice text, json_t **out, struct err *err)
{
    json_error_t error;

    if (!json_try_parse(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, out, &error, err))
        return false;
    if (*out)
        return true;
    err_set(err, &ERR_INVALID, "not valid JSON at line %d, column %d: %s", error.line, error.column,
            describe_fault(&error));
    sodium_memzero(&error, sizeof(error));
    return false;
}

bool json_opens_object(struct slice text)
{
    return slice_starts(slice_trim_lines(text), S("{"));
}

static int add_to_buf(const char *bytes, size_t len, void *out)
{
    buf_add(out, slice_make(bytes, len));
    return buf_ok(out) ? 0 : -1;
}

void json_write(const json_t *value, struct buf *out)
{
    if (json_dump_callback(value, add_to_buf, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

struct slice json_slice(const json_t *string)
{
    return slice_make(json_string_value(string), json_string_length(string));
}

static bool find_name(const char *const *names, const char *name, size_t *index)
{
    for (*index = 0; names[*index]; ++*index) {
        if (strcmp(names[*index], name) == 0)
            return true;
    }
    return false;
}

static bool hint_at_names(const char *lead, const char *const *names, struct err *err)
{
    OWNED(buf_free) struct buf list = BUF(sizeof(err->hint));

    for (size_t i = 0; names[i]; i++)
        buf_printf(&list, "%s%s", i ? ", " : "", names[i]);
    if (list.len == 0)
        return false;
    return fail_hint(err, "%s: %.*s.", lead, SLICE_ARG(buf_slice(&list)));
}

bool json_check_keys(const json_t *object, const char *const *known, struct err *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    size_t index = 0;

    if (!json_is_object(object))
        return fail(err, &ERR_INVALID, "expected a JSON object");
    json_object_foreach ((json_t *)object, key, value) {
        if (!find_name(known, key, &index)) {
            err_set(err, &ERR_INVALID, "unknown key '%.64s'", key);
            return hint_at_names("The keys here are", known, err);
        }
    }
    return true;
}

/* *out is NULL where the key is absent or null. */
static bool get_typed(const json_t *object, const char *key, json_type type, const char *type_name,
                      json_t **out, struct err *err)
{
    json_t *value = json_object_get(object, key);

    *out = json_is_null(value) ? NULL : value;
    if (*out && (json_is_boolean(value) ? JSON_TRUE : json_typeof(value)) != type)
        return fail(err, &ERR_INVALID, "'%s' must be %s", key, type_name);
    return true;
}

bool json_get_string(const json_t *object, const char *key, const char **out, struct err *err)
{
    json_t *value = NULL;
    if (!get_typed(object, key, JSON_STRING, "a string", &value, err))
        return false;
    if (value)
        *out = json_string_value(value);
    return true;
}

bool json_need_string(const json_t *object, const char *key, const char **out, struct err *err)
{
    *out = NULL;
    if (!json_get_string(object, key, out, err))
        return false;
    return *out || fail(err, &ERR_INVALID, "'%s' is required", key);
}

bool json_get_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *out,
                  struct err *err)
{
    json_t *value = NULL;
    if (!get_typed(object, key, JSON_INTEGER, "a whole number", &value, err))
        return false;
    if (!value)
        return true;
    if (json_integer_value(value) < min || json_integer_value(value) > max)
        return fail(err, &ERR_INVALID, "'%s' must be from %" PRId64 " to %" PRId64, key, min, max);
    *out = json_integer_value(value);
    return true;
}

bool json_get_bool(const json_t *object, const char *key, bool *out, struct err *err)
{
    json_t *value = NULL;
    if (!get_typed(object, key, JSON_TRUE, "true or false", &value, err))
        return false;
    if (value)
        *out = json_is_true(value);
    return true;
}

bool json_get_array(const json_t *object, const char *key, size_t max_count, json_t **out,
                    struct err *err)
{
    json_t *value = NULL;
    if (!get_typed(object, key, JSON_ARRAY, "a list", &value, err))
        return false;
    if (json_array_size(value) > max_count)
        return fail(err, &ERR_INVALID, "'%s' has more than %zu items", key, max_count);
    if (value)
        *out = value;
    return true;
}

bool json_get_object(const json_t *object, const char *key, json_t **out, struct err *err)
{
    json_t *value = NULL;
    if (!get_typed(object, key, JSON_OBJECT, "an object", &value, err))
        return false;
    if (value)
        *out = value;
    return true;
}

bool json_get_choice(const json_t *object, const char *key, const char *const *choices, size_t *out,
                     struct err *err)
{
    const char *name = NULL;
    size_t index = 0;

    if (!json_get_string(object, key, &name, err))
        return false;
    if (!name)
        return true;
    if (!find_name(choices, name, &index)) {
        err_set(err, &ERR_INVALID, "'%s' cannot be '%.40s'", key, name);
        return hint_at_names("Choose from", choices, err);
    }
    *out = index;
    return true;
}

void json_append(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0)
        json_release(array);
}
