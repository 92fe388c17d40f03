#include "store/event.h"

#include "common/clock.h"
#include "common/encoding.h"

static const char *const field_names[AUDIT_FIELD_COUNT] = {
    [AUDIT_TYPE] = "type",         [AUDIT_TOKEN_ID] = "token_id", [AUDIT_SUBJECT] = "subject",
    [AUDIT_SCOPE] = "scope",       [AUDIT_SECRET] = "secret",     [AUDIT_HOST] = "host",
    [AUDIT_DECISION] = "decision", [AUDIT_ACTOR] = "actor",
};

const char *event_field_name(enum audit_field field)
{
    return field_names[field];
}

/* With both quotes; 0 if it does not end. in starts with a quote. */
static size_t string_len(struct slice in)
{
    for (size_t at = 1; at < in.len; at++) {
        if (in.ptr[at] == '"')
            return at + 1;
        if (in.ptr[at] == '\\')
            at++;
    }
    return 0;
}

/* Up to the comma or bracket that follows the value; 0 if none does. */
static size_t value_len(struct slice in)
{
    size_t depth = 0;

    for (size_t at = 0; at < in.len; at++) {
        uint8_t c = in.ptr[at];
        if (c == '"') {
            size_t len = string_len(slice_skip(in, at));
            if (len == 0)
                return 0;
            at += len - 1;
        } else if (c == '{' || c == '[') {
            depth++;
        } else if (c == '}' || c == ']' || c == ',') {
            if (depth == 0)
                return at;
            depth -= c != ',';
        }
    }
    return 0;
}

/* Spelt out so that each comparison is against a constant: verifying runs this for every member. */
static struct slice *member_for(struct event *event, struct slice key)
{
    if (slice_equal(key, S("\"type\"")))
        return &event->fields[AUDIT_TYPE];
    if (slice_equal(key, S("\"token_id\"")))
        return &event->fields[AUDIT_TOKEN_ID];
    if (slice_equal(key, S("\"subject\"")))
        return &event->fields[AUDIT_SUBJECT];
    if (slice_equal(key, S("\"scope\"")))
        return &event->fields[AUDIT_SCOPE];
    if (slice_equal(key, S("\"secret\"")))
        return &event->fields[AUDIT_SECRET];
    if (slice_equal(key, S("\"host\"")))
        return &event->fields[AUDIT_HOST];
    if (slice_equal(key, S("\"decision\"")))
        return &event->fields[AUDIT_DECISION];
    if (slice_equal(key, S("\"actor\"")))
        return &event->fields[AUDIT_ACTOR];
    if (slice_equal(key, S("\"seq\"")))
        return &event->seq;
    if (slice_equal(key, S("\"time\"")))
        return &event->time;
    return slice_equal(key, S("\"scopes\"")) ? &event->scopes : NULL;
}

bool event_take_member(struct slice *line, struct slice *key, struct slice *value)
{
    if (line->len < 2 || (line->ptr[0] != '{' && line->ptr[0] != ',') || line->ptr[1] != '"')
        return false;

    struct slice rest = slice_skip(*line, 1);
    *key = slice_head(rest, string_len(rest));
    rest = slice_skip(rest, key->len);
    if (rest.len == 0 || rest.ptr[0] != ':')
        return false;

    rest = slice_skip(rest, 1);
    *value = slice_head(rest, value_len(rest));
    if (value->len == 0)
        return false;
    *line = slice_skip(rest, value->len);
    return true;
}

bool event_read(struct slice line, struct event *out)
{
    struct slice key, value;

    *out = (struct event){ 0 };
    if (!slice_starts(line, S("{")))
        return false;
    while (event_take_member(&line, &key, &value)) {
        struct slice *member = member_for(out, key);
        if (member)
            *member = value;
    }
    return slice_equal(line, S("}"));
}

bool event_unquote(struct slice *value)
{
    if (value->len < 2 || value->ptr[0] != '"')
        return false;
    *value = slice_make(value->ptr + 1, value->len - 2);
    return true;
}

int64_t event_time_ms(const struct event *event)
{
    struct slice text = event->time;
    int64_t time_ms = 0;
    struct err ignored;

    return event_unquote(&text) && time_parse(text, &time_ms, &ignored) ? time_ms : -1;
}

bool event_take_item(struct slice *array, struct slice *item)
{
    if (array->len == 0 || !ascii_in(array->ptr[0], "[,"))
        return false;
    struct slice rest = slice_skip(*array, 1);
    *item = slice_head(rest, value_len(rest));
    *array = slice_skip(rest, item->len);
    return item->len > 0;
}

bool event_term(enum audit_field field, struct slice value, struct buf *out)
{
    if (!event_unquote(&value))
        return false;
    buf_add_string(out, field_names[field]);
    buf_add_byte(out, '=');
    while (value.len > 0) {
        uint8_t decoded[4];
        size_t decoded_len = 0;
        size_t used = value.ptr[0] == '\\' ? json_escape_decode(value, decoded, &decoded_len) : 0;

        /* A term is SQL text, which cannot hold NUL: that escape stays as it is. */
        if (used > 0 && decoded[0] != 0) {
            buf_add(out, slice_make(decoded, decoded_len));
        } else {
            used = 1 + slice_find(slice_skip(value, 1), '\\');
            buf_add(out, slice_head(value, used));
        }
        value = slice_skip(value, used);
    }
    return true;
}
