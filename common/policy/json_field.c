#include "common/policy/json_field.h"

#include "common/policy/json_text.h"

void json_fields_free(struct json_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++)
        buf_free(&fields->items[i].values);
}

bool json_field_path_is_valid(struct slice path)
{
    size_t depth = 1;

    for (size_t i = 0; i < path.len; i++) {
        if (!ascii_is_alnum(path.ptr[i]) && !ascii_in(path.ptr[i], "_-$@."))
            return false;
        depth += path.ptr[i] == '.';
    }
    return path.len > 0 && depth <= JSON_FIELD_MAX_DEPTH && !slice_starts(path, S(".")) &&
           !slice_ends(path, S(".")) && !slice_contains(path, S(".."));
}

bool json_fields_start(const struct content *content, struct json_fields *fields, struct err *err)
{
    if (content->is_websocket)
        return fail(err, &ERR_INVALID, "conditions do not see a WebSocket's messages");
    if (content->body.len == 0)
        return true;
    if (!content_check_json(content, POLICY_JSON_MAX_LEN, err) ||
        !json_text_check(content->body, &fields->body, err))
        return false;
    return json_text_is_object(fields->body) ||
           fail(err, &ERR_INVALID, "its body is not an object");
}

/* 1.0, 1e0 and -0 are other spellings of what a denial may name. */
static bool has_one_spelling(struct slice scalar)
{
    return ascii_is_alpha(scalar.ptr[0]) || !(slice_has(scalar, '.') || slice_has(scalar, 'e') ||
                                              slice_has(scalar, 'E') || slice_is(scalar, "-0"));
}

static bool add_value(struct slice value, struct buf *out)
{
    OWNED(buf_free) struct buf text = BUF(JSON_FIELD_VALUE_MAX_LEN);
    bool ok = !json_text_is_object(value) && !json_text_is_array(value);

    if (json_text_is_string(value))
        ok = json_text_decode(value, &text);
    else if (ok && (ok = has_one_spelling(value)))
        buf_add(&text, value);
    for (size_t i = 0; i < text.len; i++)
        ok &= text.ptr[i] >= ' ';
    buf_add(out, buf_slice(&text));
    buf_add_byte(out, '\n');
    /* Some servers trim what they are given. */
    return ok && buf_ok(&text) && buf_ok(out) && slice_trim(buf_slice(&text)).len == text.len;
}

static bool add_values(struct slice value, struct buf *out)
{
    struct slice item;

    if (!json_text_is_array(value))
        return add_value(value, out);
    for (size_t count = 1; json_text_take_item(&value, &item); count++) {
        if (count > JSON_FIELD_MAX_ITEMS || !add_value(item, out))
            return false;
    }
    return true;
}

/* Leaves no values if the field is not there. */
static bool find(struct json_fields *fields, struct json_field *field, struct err *err)
{
    struct slice value = fields->body;

    for (struct slice path = field->path; path.len && value.len && !slice_is(value, "null");) {
        fields->work += value.len;
        if (fields->work > JSON_FIELDS_MAX_WORK)
            return fail(err, &ERR_INVALID, "its body is too long to search for so many fields");
        if (!json_text_is_object(value))
            return fail(err, &ERR_INVALID, "something on the way to %.*s is not an object",
                        SLICE_ARG(field->path));
        if (!json_text_find(value, slice_take_until(&path, '.'), &value, err))
            return false;
        if (path.len == 0 && value.len && !add_values(value, &field->values))
            return fail(err, &ERR_INVALID,
                        "%.*s is not a short plain string, an integer, a boolean or a list of them",
                        SLICE_ARG(field->path));
    }
    return true;
}

static struct slice outermost(struct slice path)
{
    return slice_head(path, slice_find(path, '.'));
}

static const struct json_field *look_up(const struct content *content, struct json_fields *fields,
                                        struct slice path, struct err *err)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (slice_equal(fields->items[i].path, path))
            return &fields->items[i];
    }
    if (fields->count == JSON_FIELDS_MAX) {
        err_set(err, &ERR_INVALID, "the rules ask for more than %d fields", JSON_FIELDS_MAX);
        return NULL;
    }

    struct json_field *field = &fields->items[fields->count];
    field->path = path;
    field->values = BUF(JSON_FIELD_MAX_ITEMS * (JSON_FIELD_VALUE_MAX_LEN + (size_t)1));
    if (!find(fields, field, err)) {
        buf_free(&field->values);
        return NULL;
    }
    field->is_in_url = content_has_parameter_like(content, outermost(path));
    fields->count++;
    return field;
}

enum reading json_fields_read(const struct content *content, struct json_fields *fields,
                              struct slice path, struct slice *values, struct err *err)
{
    const struct json_field *field = look_up(content, fields, path, err);

    if (!field)
        return READING_UNSURE;
    if (field->is_in_url) {
        err_set(err, &ERR_INVALID, "its URL has a parameter named %.*s",
                SLICE_ARG(outermost(path)));
        return READING_UNSURE;
    }
    *values = buf_slice(&field->values);
    if (values->len)
        return READING_SURE;
    err_set(err, &ERR_INVALID, "this has no %.*s", SLICE_ARG(path));
    return READING_UNRELATED;
}
