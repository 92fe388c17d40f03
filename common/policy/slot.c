#include "common/policy/slot.h"

#include "common/json_memory.h"

#define SLOT_TEXT_MAX_LEN 256

static const char *const type_names[] = { "header", "basic", "query", "path", "field", NULL };

static bool has_control(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] < 0x20 || text.ptr[i] == 0x7F)
            return true;
    }
    return false;
}

/* No error quotes a template: the real value may have been typed in place of the hole. */
static bool split_template(struct slot *slot, struct err *err)
{
    struct slice text = slice_of(slot->template);

    slot->suffix = text;
    slot->prefix = slice_take_until(&slot->suffix, '{');
    bool closed = slice_has(slot->suffix, '}');
    slot->part_name = slice_take_until(&slot->suffix, '}');
    if (!closed || slice_has(slot->suffix, '{') || slice_has(slot->part_name, '{')) {
        err_set(err, &ERR_INVALID, "a slot needs exactly one {} to show where the value goes");
        return fail_hint(err, "For example 'Authorization: Bearer {}', 'user:{}' or '/bot{}'.");
    }
    if (text.len > SLOT_TEXT_MAX_LEN || has_control(text))
        return fail(err, &ERR_INVALID,
                    "a slot's template is at most %d bytes, with no control codes",
                    SLOT_TEXT_MAX_LEN);
    return true;
}

static bool check_header(const struct slot *slot, struct err *err)
{
    static const char *const reserved[] = {
        "Host",   "Content-Length",  "Transfer-Encoding",   "Connection",       "Keep-Alive",
        "TE",     "Upgrade",         "Proxy-Authorization", "Proxy-Connection", "Trailer",
        "Expect", "Accept-Encoding",
    };
    struct slice template = slice_of(slot->template);

    if (!slice_is_token(slot->name))
        return fail(err, &ERR_INVALID, "a header slot needs a name such as Authorization");
    for (size_t i = 0; i < COUNT(reserved); i++) {
        if (slice_equal_nocase(slot->name, slice_of(reserved[i])))
            return fail(err, &ERR_INVALID, "%s steers the connection, so it cannot carry a secret",
                        reserved[i]);
    }
    if (slice_trim(template).len != template.len)
        return fail(err, &ERR_INVALID, "a header's template cannot start or end with a space");
    return true;
}

bool slot_is_basic_user(const struct slot *slot)
{
    return slot->prefix.len == 0;
}

static bool check_basic(const struct slot *slot, struct err *err)
{
    if (slot_is_basic_user(slot)
            ? slice_starts(slot->suffix, S(":"))
            : slice_find(slot->prefix, ':') == slot->prefix.len - 1 && slot->suffix.len == 0)
        return true;
    err_set(err, &ERR_INVALID, "in a basic slot, {} is the whole user name or the whole password");
    return fail_hint(err, "Write 'USER:{}' or '{}:'.");
}

static bool check_path(const struct slot *slot, struct err *err)
{
    struct slice template = slice_of(slot->template);
    bool ok = slice_starts(slot->prefix, S("/"));

    for (size_t i = 0; i < template.len; i++)
        ok = ok && template.ptr[i] < 0x7F && !ascii_in(template.ptr[i], " ?#%\\*");
    if (ok)
        return true;
    err_set(err, &ERR_INVALID, "a path slot is the plain beginning of a path");
    return fail_hint(err, "For example '/bot{}' or '/v1/{}/send'.");
}

static bool check_slot(const struct slot *slot, struct err *err)
{
    bool named = slot->type != SLOT_BASIC && slot->type != SLOT_PATH;

    if (named != (slot->name.len > 0))
        return fail(err, &ERR_INVALID, "a %s slot %s", type_names[slot->type],
                    named ? "needs a name" : "has no name");
    if (slot->name.len > SLOT_TEXT_MAX_LEN || has_control(slot->name))
        return fail(err, &ERR_INVALID, "a slot's name is at most %d bytes, with no control codes",
                    SLOT_TEXT_MAX_LEN);
    switch (slot->type) {
    case SLOT_HEADER:
        return check_header(slot, err);
    case SLOT_BASIC:
        return check_basic(slot, err);
    case SLOT_PATH:
        return check_path(slot, err);
    default:
        return true;
    }
}

bool slot_parse(const json_t *object, struct arena *arena, struct slot *out, struct err *err)
{
    static const char *const keys[] = { "type", "name", "template", NULL };
    const char *type_name = NULL, *name = "", *template = "{}";
    size_t type = 0;

    if (!json_check_keys(object, keys, err) || !json_need_string(object, "type", &type_name, err) ||
        !json_get_choice(object, "type", type_names, &type, err) ||
        !json_get_string(object, "name", &name, err) ||
        !json_get_string(object, "template", &template, err))
        return fail_context(err, "slot");

    *out = (struct slot){ .type = (enum slot_type)type, .name = slice_of(name) };
    out->template = arena_string(arena, slice_of(template));
    if (!out->template || !arena_keep(arena, &out->name))
        return fail_memory(err);
    return split_template(out, err) && check_slot(out, err);
}

json_t *slot_to_json(const struct slot *slot)
{
    const char *name = slot->name.len ? (const char *)slot->name.ptr : NULL;
    return json_pack_whole("{ss ss* ss}", "type", type_names[slot->type], "name", name, "template",
                           slot->template);
}

static bool refuse_value(const struct slot *slot, const char *fault, struct err *err)
{
    err_set(err, &ERR_INVALID, "the value %s, which a %s slot cannot carry", fault,
            type_names[slot->type]);
    return fail_hint(err, "Check that you copied the credential alone.");
}

bool slot_check_value(const struct slot *slot, struct slice value, struct err *err)
{
    if (slot->type == SLOT_FIELD || slot->type == SLOT_QUERY)
        return true;
    if (slice_has(value, '\n') || slice_has(value, '\r'))
        return refuse_value(slot, "has more than one line", err);
    if (has_control(value))
        return refuse_value(slot, "has a control character", err);
    if (slot->type == SLOT_HEADER && slice_trim(value).len != value.len)
        return refuse_value(slot, "starts or ends with a space", err);
    if (slot->type == SLOT_BASIC && slot_is_basic_user(slot) && slice_has(value, ':'))
        return refuse_value(slot, "has a colon in what would be the user name", err);
    return true;
}

void slot_describe(const struct slot *slot, struct buf *out)
{
    switch (slot->type) {
    case SLOT_HEADER:
        buf_printf(out, "the header '%.*s: %s'", SLICE_ARG(slot->name), slot->template);
        break;
    case SLOT_BASIC:
        buf_printf(out, "Basic authentication as '%s'", slot->template);
        break;
    case SLOT_QUERY:
        buf_printf(out, "the query parameter '%.*s'", SLICE_ARG(slot->name));
        break;
    case SLOT_PATH:
        buf_printf(out, "the path, as '%s'", slot->template);
        break;
    case SLOT_FIELD:
        buf_printf(out, "the form or JSON field '%.*s'", SLICE_ARG(slot->name));
        break;
    }
}
