#include "injector/pipeline/inject.h"

#include "common/encoding.h"
#include "injector/errors.h"
#include "injector/pipeline/claims.h"

#define NEW_FIELD SIZE_MAX
#define EDITED_MAX_SIZE (2 * MIB)

struct injection {
    const struct request_parts *request;
    struct places *places;
    struct arena *arena;
    bool changed[COUNT(((struct places *)NULL)->items)];
    bool ok;
};

static struct slice join(struct injection *injection, struct slice a, struct slice b,
                         struct slice c)
{
    const struct slice pieces[] = { a, b, c };
    uint8_t *start = arena_alloc(injection->arena, a.len + b.len + c.len + 1, 1), *end = start;

    injection->ok &= start != NULL;
    for (size_t i = 0; start && i < COUNT(pieces); i++) {
        if (pieces[i].len)
            end = mempcpy(end, pieces[i].ptr, pieces[i].len);
    }
    return slice_make(start, start ? (size_t)(end - start) : 0);
}

static struct slice keep(struct injection *injection, const struct buf *text)
{
    injection->ok &= buf_ok(text);
    return join(injection, buf_slice(text), S(""), S(""));
}

static void set_value(struct injection *injection, struct place *place, struct slice value)
{
    place->value = value;
    injection->changed[place - injection->places->items] = true;
}

/* Choosing the places. */

/* The value goes only in the half that was registered, wherever the placeholder was. */
static void fill_basic(struct injection *injection, struct place *place, const struct slot *slot,
                       struct slice value)
{
    struct place *user = place->type == PLACE_BASIC_USER ? place : place - 1;
    struct place *own = slot_is_basic_user(slot) ? user : user + 1;
    struct place *other = own == user ? user + 1 : user;

    if (own != place || (!place->grant && other->value.len == 0))
        set_value(injection, other, basic_slot_other_half(slot));
    set_value(injection, own, value);
}

static void fill(struct injection *injection, struct place *place, const struct slot *slot,
                 struct slice value)
{
    /* The client's own spelling of "Bearer" stays. */
    struct slice prefix = place->grant ? slice_head(place->value, slot->prefix.len) : slot->prefix;

    if (slot->type == SLOT_BASIC)
        fill_basic(injection, place, slot, value);
    else if (slot->type == SLOT_PATH)
        set_value(injection, place, value);
    else
        set_value(injection, place, join(injection, prefix, value, slot->suffix));
}

static bool is_taken(const struct places *places, const struct slot *slot)
{
    bool in_authorization =
        slot->type == SLOT_BASIC ||
        (slot->type == SLOT_HEADER && field_kind_of(slot->name) == FIELD_AUTHORIZATION);

    for (const struct place *place = places->items; place < places->items + places->count;
         place++) {
        if (place_is_of(place, slot) || (in_authorization && place_is_authorization(place)))
            return true;
    }
    return false;
}

/* NULL if the request cannot be given that slot. */
static struct place *add_place(struct injection *injection, const struct slot *slot)
{
    static const enum place_type types[] = {
        [SLOT_HEADER] = PLACE_HEADER,
        [SLOT_BASIC] = PLACE_BASIC_USER,
        [SLOT_QUERY] = PLACE_QUERY,
        [SLOT_FIELD] = PLACE_FIELD,
    };
    struct places *places = injection->places;
    struct place *place = &places->items[places->count];

    if (slot->type == SLOT_PATH || (slot->type == SLOT_FIELD && !injection->request->members.ptr) ||
        is_taken(places, slot))
        return NULL;
    places->items[places->count++] =
        (struct place){ .type = types[slot->type], .name = slot->name, .field = NEW_FIELD };
    if (slot->type != SLOT_BASIC)
        return place;
    places->items[places->count++] =
        (struct place){ .type = PLACE_BASIC_PASSWORD, .field = NEW_FIELD };
    return slot_is_basic_user(slot) ? place : place + 1;
}

static struct place *vacant_place(struct injection *injection, const struct slot *slot)
{
    struct places *places = injection->places;

    for (struct place *place = places->items; place < places->items + places->count; place++) {
        /* An earlier part may have filled the other half of Basic, and left this one empty. */
        if (place_is_vacant(place, slot) || (injection->changed[place - places->items] &&
                                             place_is_of(place, slot) && place->value.len == 0))
            return place;
    }
    return NULL;
}

/* A part with no placeholder goes in a slot that was left empty, else in the first that can be
 * added. */
static void supply_part(struct injection *injection, const struct secret_host *host, size_t part,
                        struct slice value)
{
    struct place *(*const ways[])(struct injection *, const struct slot *) = { vacant_place,
                                                                               add_place };

    for (size_t way = 0; way < COUNT(ways); way++) {
        for (const struct slot *slot = host->slots; slot < host->slots + host->slot_count; slot++) {
            struct place *place = slot->part == part ? ways[way](injection, slot) : NULL;
            if (place) {
                fill(injection, place, slot, value);
                return;
            }
        }
    }
}

/* Whether the part is one half of Basic, and another part the other. */
static bool shares_basic(const struct secret_host *host, size_t part)
{
    bool has_own = false, has_other = false;

    for (const struct slot *slot = host->slots; slot < host->slots + host->slot_count; slot++) {
        has_own |= slot->type == SLOT_BASIC && slot->part == part;
        has_other |= slot->type == SLOT_BASIC && slot->part != part;
    }
    return has_own && has_other;
}

static void set_values(struct injection *injection, const struct fact *fact)
{
    const struct secret_host *host =
        secret_host_for(fact->secret, &injection->request->target->origin);
    struct places *places = injection->places;
    bool supplied[SECRET_MAX_PARTS] = { false };

    for (size_t i = 0; host && i < places->count; i++) {
        const struct slot *slot = claimed_slot(&places->items[i], fact->secret, host);
        if (slot) {
            fill(injection, &places->items[i], slot, fact->values[slot->part]);
            supplied[slot->part] |= slot->type == SLOT_BASIC || !shares_basic(host, slot->part);
        }
    }
    for (size_t part = 0; host && part < fact->secret->part_count; part++) {
        if (!supplied[part])
            supply_part(injection, host, part, fact->values[part]);
    }
}

/* Writing them. */

static struct slice basic_header(struct injection *injection, const struct place *user)
{
    OWNED(buf_free) struct buf text = BUF(EDITED_MAX_SIZE);

    buf_add(&text, S("Basic "));
    base64_encode(join(injection, user[0].value, S(":"), user[1].value), &text);
    return keep(injection, &text);
}

static void write_headers(struct injection *injection, struct fields *fields)
{
    for (size_t i = 0; i < injection->places->count; i++) {
        const struct place *place = &injection->places->items[i];
        bool basic =
            place->type == PLACE_BASIC_USER && (injection->changed[i] || injection->changed[i + 1]);

        if (!basic && !(place->type == PLACE_HEADER && injection->changed[i]))
            continue;
        struct slice value = basic ? basic_header(injection, place) : place->value;
        if (place->field == NEW_FIELD) {
            injection->ok &= fields_add_marked(
                fields, injection->arena, basic ? S("Authorization") : place->name, value, true);
        } else {
            fields->items[place->field].value = value;
            fields->items[place->field].is_sensitive = true;
        }
    }
}

static void write_value(const struct place *place, enum body_format format, struct buf *out)
{
    if (place->type == PLACE_PATH)
        percent_encode(place->value, ":@", out);
    else if (format == FORMAT_JSON)
        json_quote(place->value, out);
    else
        body_text_encode(format, place->value, out);
}

/* out holds all before the new field, and rest is all after it. */
static void write_new_field(const struct place *place, enum body_format format, struct slice rest,
                            struct buf *out)
{
    struct body_field next;

    if (format == FORMAT_JSON) {
        json_quote(place->name, out);
        buf_add_byte(out, ':');
        write_value(place, format, out);
        if (body_field_take(format, &rest, &next))
            buf_add_byte(out, ',');
        return;
    }
    if (place->type == PLACE_QUERY && out->len == 0)
        buf_add_byte(out, '?');
    else if (out->len > 0 && !(place->type == PLACE_QUERY && out->len == 1))
        buf_add_byte(out, '&');
    body_text_encode(format, place->name, out);
    buf_add_byte(out, '=');
    write_value(place, format, out);
}

/* text with the changed places of that type rewritten. Places lie in the order of the text. */
static struct slice rewrite_existing(struct injection *injection, enum place_type type,
                                     enum body_format format, struct slice text)
{
    OWNED(buf_free) struct buf out = BUF(EDITED_MAX_SIZE);
    struct slice rest = text;
    bool any = false;

    for (size_t i = 0; i < injection->places->count; i++) {
        const struct place *place = &injection->places->items[i];

        if (place->type != type || !injection->changed[i] || place->field == NEW_FIELD ||
            place->span.ptr < rest.ptr)
            continue;
        size_t before = (size_t)(place->span.ptr - rest.ptr);
        buf_add(&out, slice_head(rest, before));
        buf_add(&out, place->lacks_equals ? S("=") : S(""));
        write_value(place, format, &out);
        rest = slice_skip(rest, before + place->span.len);
        any = true;
    }
    if (!any)
        return text;
    buf_add(&out, rest);
    return keep(injection, &out);
}

/* A form grows at its end, and a JSON object at its start. */
static struct slice rewrite(struct injection *injection, enum place_type type,
                            enum body_format format, struct slice text)
{
    text = rewrite_existing(injection, type, format, text);
    for (size_t i = 0; i < injection->places->count; i++) {
        const struct place *place = &injection->places->items[i];
        if (place->type != type || place->field != NEW_FIELD)
            continue;

        OWNED(buf_free) struct buf out = BUF(EDITED_MAX_SIZE);
        size_t at = format == FORMAT_JSON ? slice_find(text, '{') + 1 : text.len;
        buf_add(&out, slice_head(text, at));
        write_new_field(place, format, slice_skip(text, at), &out);
        buf_add(&out, slice_skip(text, at));
        text = keep(injection, &out);
    }
    return text;
}

bool inject(const struct request_parts *request, struct places *places, const struct fact *secret,
            struct arena *arena, struct outgoing *out, struct err *err)
{
    struct injection injection = {
        .request = request, .places = places, .arena = arena, .ok = true
    };
    const struct target *target = request->target;

    out->head = *request->head;
    if (!fields_copy(&request->head->fields, arena, &out->head.fields))
        return fail_memory(err);
    if (secret && secret->secret->kind != KIND_AWS) /* which is for sign.c */
        set_values(&injection, secret);

    write_headers(&injection, &out->head.fields);
    fields_remove(&out->head.fields, FIELD_PROXY_AUTHORIZATION);
    out->head.authority = target->authority;
    out->head.target = join(&injection, rewrite(&injection, PLACE_PATH, FORMAT_FORM, target->path),
                            rewrite(&injection, PLACE_QUERY, FORMAT_FORM, target->query), S(""));
    out->body = rewrite(&injection, PLACE_FIELD, request->format, request->body);
    if (request->format == FORMAT_FORM && out->body.ptr != request->body.ptr &&
        !form_is_unmistakable(request->body)) {
        err_set(err, &ERR_MALFORMED, "the body is sent as a form, but does not start like one");
        return fail_hint(err, "If it is JSON, send it with 'Content-Type: application/json'.");
    }
    if (request->body.ptr) {
        out->head.length = out->body.len;
        fields_remove(&out->head.fields, FIELD_EXPECT); /* the injector has answered it */
    }
    return injection.ok || fail_memory(err);
}
