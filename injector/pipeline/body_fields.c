#include "injector/pipeline/body_fields.h"

#include "common/encoding.h"
#include "common/json.h"
#include "common/json_memory.h"
#include "injector/errors.h"

bool body_format_of(const struct head *head, enum body_format *out, struct err *err)
{
    const struct field *field = fields_find(&head->fields, FIELD_CONTENT_TYPE);
    struct slice type = field ? field->value : S("");

    *out = FORMAT_OTHER;
    type = slice_trim(slice_take_until(&type, ';'));
    if (fields_count(&head->fields, FIELD_CONTENT_TYPE) > 1 || slice_has(type, ','))
        return fail(err, &ERR_MALFORMED, "there is more than one Content-Type");
    if (head->body == BODY_NONE || fields_find(&head->fields, FIELD_CONTENT_ENCODING))
        return true;

    if (slice_equal_nocase(type, S("application/x-www-form-urlencoded")))
        *out = FORMAT_FORM;
    else if (slice_equal_nocase(type, S("application/json")) ||
             (type.len > 5 && slice_equal_nocase(slice_skip(type, type.len - 5), S("+json"))))
        *out = FORMAT_JSON;
    return true;
}

bool form_is_unmistakable(struct slice body)
{
    return body.len == 0 || ascii_is_alnum(body.ptr[0]) || ascii_in(body.ptr[0], "_%&");
}

static void skip_any(struct slice *text, const char *set)
{
    while (text->len && ascii_in(text->ptr[0], set))
        *text = slice_skip(*text, 1);
}

/* jansson vouches for the whole first. On lax JSON, with comments or single quotes, a server could
 * take what looks here like the slot for the inside of some other field, and publish the secret. */
bool json_members_of(struct slice body, struct slice *members, struct err *err)
{
    OWNED(json_release) json_t *value = NULL;
    json_error_t error;

    *members = slice_make(NULL, 0);
    if (body.len == 0)
        return true;
    if (!json_try_parse(body, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &value,
                        &error, err))
        return false;
    if (!value) {
        err_set(err, &ERR_MALFORMED, "the body is not valid JSON, at line %d, column %d",
                error.line, error.column);
        return fail_hint(err,
                         "This host takes its credential in a field, so Locum must read the body.");
    }
    if (json_is_object(value))
        *members = slice_skip(body, slice_find(body, '{') + 1);
    return true;
}

/* One value of JSON that is known to be valid. */
static struct slice take_json_value(struct slice *text)
{
    size_t len = 0, depth = 0;

    for (bool quoted = false; len < text->len; len++) {
        uint8_t c = text->ptr[len];

        if (quoted && c == '\\')
            len++;
        else if (c == '"')
            quoted = !quoted;
        else if (!quoted && depth == 0 && ascii_in(c, ",:}] \t\r\n"))
            break;
        else if (!quoted && (c == '{' || c == '['))
            depth++;
        else if (!quoted && (c == '}' || c == ']'))
            depth--;
    }
    struct slice value = slice_head(*text, len);
    *text = slice_skip(*text, len);
    return value;
}

bool body_field_take(enum body_format format, struct slice *rest, struct body_field *out)
{
    if (format == FORMAT_FORM) {
        bool any = rest->len > 0;
        out->value = slice_take_until(rest, '&');
        out->has_value = slice_has(out->value, '=');
        out->name = slice_take_until(&out->value, '=');
        return any;
    }

    skip_any(rest, ", \t\r\n");
    if (!slice_starts(*rest, S("\"")))
        return false;
    out->name = take_json_value(rest);
    out->name = slice_skip(slice_head(out->name, out->name.len - 1), 1);
    skip_any(rest, ": \t\r\n");
    out->value = take_json_value(rest);
    out->has_value = true;
    return true;
}

void body_text_decode(enum body_format format, struct slice text, struct buf *out)
{
    if (format == FORMAT_FORM) {
        form_decode(text, out);
        return;
    }
    while (text.len) {
        uint8_t room[4];
        size_t len = 0, span = json_escape_decode(text, room, &len);

        buf_add(out, span ? slice_make(room, len) : slice_head(text, 1));
        text = slice_skip(text, size_max(span, 1));
    }
}

void body_text_encode(enum body_format format, struct slice text, struct buf *out)
{
    if (format == FORMAT_FORM)
        percent_encode(text, "", out);
    else
        json_escape(text, out);
}
