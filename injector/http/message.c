#include "injector/http/message.h"

#include "common/encoding.h"
#include "common/policy/rule.h"
#include "injector/errors.h"

#define MOST_OF_ONE_LENGTH 4

/* By the length of their names. */
static const struct known_field {
    const char *name;
    enum field_kind kind;
} known_fields[][MOST_OF_ONE_LENGTH] = {
    [2] = { { "te", FIELD_TE } },
    [4] = { { "host", FIELD_HOST } },
    [5] = { { "range", FIELD_RANGE } },
    [6] = { { "cookie", FIELD_COOKIE },
            { "digest", FIELD_CONTENT_DIGEST },
            { "expect", FIELD_EXPECT } },
    [7] = { { "trailer", FIELD_TRAILER }, { "upgrade", FIELD_UPGRADE } },
    [10] = { { "connection", FIELD_CONNECTION },
             { "keep-alive", FIELD_KEEP_ALIVE },
             { "set-cookie", FIELD_SET_COOKIE },
             { "user-agent", FIELD_USER_AGENT } },
    [11] = { { "content-md5", FIELD_CONTENT_DIGEST },
             { "locum-error", FIELD_LOCUM_ERROR },
             { "repr-digest", FIELD_CONTENT_DIGEST } },
    [12] = { { "content-type", FIELD_CONTENT_TYPE } },
    [13] = { { "authorization", FIELD_AUTHORIZATION },
             { "grpc-encoding", FIELD_MESSAGE_ENCODING },
             { "x-http-method", FIELD_METHOD_OVERRIDE } },
    [14] = { { "content-digest", FIELD_CONTENT_DIGEST },
             { "content-length", FIELD_CONTENT_LENGTH },
             { "http2-settings", FIELD_HOP_BY_HOP } },
    [15] = { { "accept-encoding", FIELD_ACCEPT_ENCODING } },
    [16] = { { "content-encoding", FIELD_CONTENT_ENCODING },
             { "proxy-connection", FIELD_CONNECTION } },
    [17] = { { "transfer-encoding", FIELD_TRANSFER_ENCODING },
             { "x-method-override", FIELD_METHOD_OVERRIDE } },
    [18] = { { "proxy-authenticate", FIELD_HOP_BY_HOP } },
    [19] = { { "proxy-authorization", FIELD_PROXY_AUTHORIZATION } },
    [20] = { { "grpc-accept-encoding", FIELD_ACCEPT_MESSAGE_ENCODING } },
    [22] = { { "x-http-method-override", FIELD_METHOD_OVERRIDE } },
    [23] = { { "connect-accept-encoding", FIELD_ACCEPT_MESSAGE_ENCODING } },
    [24] = { { "connect-content-encoding", FIELD_MESSAGE_ENCODING },
             { "sec-websocket-extensions", FIELD_WEBSOCKET_EXTENSIONS } },
};

/* "WS" is what rules call a handshake, so no request may pass for one by its method. */
bool method_is_valid(struct slice method)
{
    return method.len <= METHOD_MAX_LEN && slice_is_token(method) &&
           !slice_equal_nocase(method, S(METHOD_WEBSOCKET));
}

bool method_expects_body(struct slice method)
{
    return slice_equal(method, S("POST")) || slice_equal(method, S("PUT")) ||
           slice_equal(method, S("PATCH"));
}

bool target_is_valid(struct slice target)
{
    bool bad = target.len == 0;

    for (size_t i = 0; i < target.len; i++)
        bad |= target.ptr[i] <= ' ' || target.ptr[i] == 0x7F || target.ptr[i] == '#';
    return !bad;
}

bool status_allows_body(unsigned status)
{
    return status >= 200 && status != 204 && status != 304;
}

static uint8_t folded(uint8_t c)
{
    return c == '_' ? '-' : ascii_lower(c);
}

bool field_names_alike(struct slice a, struct slice b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++) {
        if (a.ptr[i] != b.ptr[i] && folded(a.ptr[i]) != folded(b.ptr[i]))
            return false;
    }
    return true;
}

enum field_kind field_kind_of(struct slice name)
{
    if (name.len >= COUNT(known_fields))
        return FIELD_OTHER;
    for (size_t i = 0; i < MOST_OF_ONE_LENGTH && known_fields[name.len][i].name; i++) {
        const struct known_field *known = &known_fields[name.len][i];

        if (!field_names_alike(name, slice_make(known->name, name.len)))
            continue;
        if (known->kind == FIELD_METHOD_OVERRIDE || !slice_has(name, '_'))
            return known->kind;
        /* It would describe the body to some servers and not to others, so none gets it. */
        if (known->kind == FIELD_CONTENT_LENGTH || known->kind == FIELD_TRANSFER_ENCODING ||
            known->kind == FIELD_CONTENT_TYPE || known->kind == FIELD_CONTENT_ENCODING)
            return FIELD_HOP_BY_HOP;
    }
    return FIELD_OTHER;
}

bool field_value_is_valid(struct slice value)
{
    bool bad = false;

    for (size_t i = printable_ascii_len(value); i < value.len; i++)
        bad |= (value.ptr[i] < 0x20 && value.ptr[i] != '\t') || value.ptr[i] == 0x7F;
    return !bad && slice_trim(value).len == value.len;
}

struct field *fields_find(const struct fields *fields, enum field_kind kind)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind == kind)
            return &fields->items[i];
    }
    return NULL;
}

size_t fields_count(const struct fields *fields, enum field_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < fields->count; i++)
        count += fields->items[i].kind == kind;
    return count;
}

void fields_remove(struct fields *fields, enum field_kind kind)
{
    size_t kept = 0;

    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind != kind)
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

static bool copy_with_room(const struct fields *fields, size_t capacity, struct arena *arena,
                           struct fields *out)
{
    struct field *items = arena_alloc(arena, capacity, sizeof(*items));

    if (!items)
        return false;
    if (fields->count)
        memcpy(items, fields->items, fields->count * sizeof(*items));
    *out = (struct fields){ items, fields->count, capacity };
    return true;
}

bool fields_copy(const struct fields *fields, struct arena *arena, struct fields *out)
{
    return copy_with_room(fields, fields->count + 2, arena, out);
}

bool fields_add_marked(struct fields *fields, struct arena *arena, struct slice name,
                       struct slice value, bool is_sensitive)
{
    if (fields->count == fields->capacity &&
        !copy_with_room(fields, size_max(fields->count * 2, 16), arena, fields))
        return false;
    fields->items[fields->count++] =
        (struct field){ name, value, field_kind_of(name), is_sensitive };
    return true;
}

bool fields_add(struct fields *fields, struct arena *arena, struct slice name, struct slice value)
{
    return fields_add_marked(fields, arena, name, value, false);
}

bool value_take_member(struct slice *list, struct slice *member)
{
    while (list->len) {
        *member = slice_trim(slice_take_until(list, ','));
        if (member->len)
            return true;
    }
    return false;
}

bool fields_list_has(const struct fields *fields, enum field_kind kind, struct slice word)
{
    for (size_t i = 0; i < fields->count; i++) {
        struct slice list = fields->items[i].value, member;

        while (fields->items[i].kind == kind && value_take_member(&list, &member)) {
            if (slice_equal_nocase(member, word))
                return true;
        }
    }
    return false;
}

/* Naming a field must not remove one that the message's framing or meaning depends on. */
static bool can_be_named_away(enum field_kind kind)
{
    return kind == FIELD_OTHER || kind == FIELD_AUTHORIZATION || kind == FIELD_METHOD_OVERRIDE ||
           kind == FIELD_USER_AGENT || kind == FIELD_RANGE || kind == FIELD_COOKIE ||
           kind == FIELD_SET_COOKIE;
}

static void mark_named(struct fields *fields, struct slice names)
{
    struct slice name;

    while (value_take_member(&names, &name)) {
        for (size_t i = 0; i < fields->count; i++) {
            struct field *field = &fields->items[i];
            if (slice_equal_nocase(field->name, name) && can_be_named_away(field->kind))
                field->kind = FIELD_HOP_BY_HOP;
        }
    }
}

static bool is_hop_by_hop(const struct field *field)
{
    /* "TE: trailers" speaks for the client at the far end, and gRPC needs it. */
    if (field->kind == FIELD_TE)
        return !slice_equal_nocase(field->value, S("trailers"));
    return field->kind == FIELD_CONNECTION || field->kind == FIELD_HOP_BY_HOP ||
           field->kind == FIELD_KEEP_ALIVE || field->kind == FIELD_UPGRADE;
}

void fields_drop_hop_by_hop(struct fields *fields)
{
    size_t kept = 0;

    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].kind == FIELD_CONNECTION)
            mark_named(fields, fields->items[i].value);
    }
    for (size_t i = 0; i < fields->count; i++) {
        if (!is_hop_by_hop(&fields->items[i]))
            fields->items[kept++] = fields->items[i];
    }
    fields->count = kept;
}

void blame_upstream(struct err *err)
{
    if (err->kind != &ERR_INTERNAL)
        err->kind = &ERR_UPSTREAM_PROTOCOL;
    err_add_context(err, "the upstream's response cannot be read safely");
    err_set_hint(err, "The request did reach it. Report this to those who run it.");
}

void trailers_drop_forbidden(struct fields *trailers)
{
    size_t kept = 0;

    for (size_t i = 0; i < trailers->count; i++) {
        enum field_kind kind = trailers->items[i].kind;
        if (kind == FIELD_OTHER || kind == FIELD_CONTENT_DIGEST)
            trailers->items[kept++] = trailers->items[i];
    }
    trailers->count = kept;
}
