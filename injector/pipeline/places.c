#include "injector/pipeline/places.h"

#include "common/aws/sigv4.h"
#include "common/encoding.h"
#include "injector/errors.h"
#include "injector/link/grant.h"
#include "injector/pipeline/token_request.h"

struct finder {
    const struct request_parts *request;
    const struct slot_list *slots;
    struct arena *arena;
    struct places *places;
    struct err *err;
};

bool place_is_authorization(const struct place *place)
{
    return place_is_basic(place) ||
           (place->type == PLACE_HEADER && slice_equal_nocase(place->name, S("Authorization")));
}

struct slice basic_slot_other_half(const struct slot *slot)
{
    return slot_is_basic_user(slot) ? slice_skip(slot->suffix, 1)
                                    : slice_head(slot->prefix, slot->prefix.len - 1);
}

/* The hole runs from the slot's prefix to its suffix, within one segment. */
static bool find_path_hole(struct slice path, const struct slot *slot, struct slice *hole)
{
    struct slice ending = slot->suffix, in_segment = slice_head(ending, slice_find(ending, '/'));

    if (!slice_take_prefix_nocase(&path, slot->prefix))
        return false;
    *hole = slice_head(path, slice_find(path, '/'));
    if (hole->len < in_segment.len)
        return false;
    hole->len -= in_segment.len;
    return slice_starts(slice_skip(path, hole->len), ending);
}

bool place_is_of(const struct place *place, const struct slot *slot)
{
    struct slice hole;

    switch (slot->type) {
    case SLOT_HEADER:
        return place->type == PLACE_HEADER && field_names_alike(place->name, slot->name);
    case SLOT_BASIC:
        return place_is_basic(place);
    case SLOT_QUERY:
        return place->type == PLACE_QUERY && slice_equal(place->name, slot->name);
    case SLOT_FIELD:
        return place->type == PLACE_FIELD && slice_equal(place->name, slot->name);
    case SLOT_PATH:
        return place->type == PLACE_PATH &&
               (place->is_disguised ||
                (find_path_hole(place->name, slot, &hole) && hole.ptr == place->span.ptr &&
                 hole.len == place->span.len));
    }
    return false;
}

/* Schemes such as "Bearer" have no case, and "Bearer " with nothing after it arrives trimmed. */
static bool read_header(const struct place *place, const struct slot *slot, struct slice *hole)
{
    *hole = place->value;
    if (!slice_equal_nocase(place->name, slot->name))
        return false;
    if (slot->suffix.len == 0 && slice_equal_nocase(*hole, slice_trim(slot->prefix))) {
        hole->len = 0;
        return true;
    }
    if (!slice_take_prefix_nocase(hole, slot->prefix) || !slice_ends(*hole, slot->suffix))
        return false;
    *hole = slice_trim(slice_head(*hole, hole->len - slot->suffix.len));
    return true;
}

bool place_read(const struct place *place, const struct slot *slot, struct slice *hole)
{
    if (!place_is_of(place, slot))
        return false;
    if (slot->type == SLOT_HEADER)
        return read_header(place, slot, hole);

    *hole = place->value;
    if (slot->type == SLOT_BASIC || slot->type == SLOT_PATH)
        return true;
    if (!slice_take_prefix(hole, slot->prefix) || !slice_ends(*hole, slot->suffix))
        return false;
    hole->len -= slot->suffix.len;
    return true;
}

static struct slice last_word(struct slice text)
{
    while (slice_has(text, ' '))
        slice_take_until(&text, ' ');
    return text;
}

/* A client with a stub key signs its own bearer token, and names the key by its placeholder. */
static void read_hole(struct slice hole, struct arena *arena, struct place *place)
{
    struct slice key_id = place->type == PLACE_HEADER ? jwt_key_id(hole, arena) : S("");

    if (could_be_credential(key_id)) {
        place->candidate = key_id;
        place->carrier = hole;
    } else if (could_be_credential(hole)) {
        place->candidate = hole;
    } else {
        return;
    }
    place->fits = true;
}

/* A string in no slot's form is still looked up: one of Locum's is not someone else's. */
static void find_candidate(const struct finder *finder, struct place *place)
{
    const struct slot_list *slots = finder->slots;
    struct slice hole;

    for (size_t i = 0; i < slots->count && !place->fits; i++) {
        if (place_read(place, slots->items[i], &hole))
            read_hole(hole, finder->arena, place);
    }
    if (!place->fits && could_be_credential(last_word(place->value)))
        place->candidate = last_word(place->value);
}

static bool takes_aws_keys(const struct slot_list *slots)
{
    for (size_t i = 0; i < slots->count; i++) {
        if (slice_is(slots->items[i]->name, "X-Amz-Security-Token"))
            return true;
    }
    return false;
}

/* Of SigV4 or of its forerunner, in a header or a presigned URL. */
static bool is_aws_signature(const struct finder *finder, const struct place *place,
                             struct slice *key_id)
{
    struct slice value = place->value;

    if (place->type == PLACE_QUERY && (slice_equal_nocase(place->name, S("X-Amz-Credential")) ||
                                       slice_equal_nocase(place->name, S("AWSAccessKeyId"))))
        *key_id = slice_take_until(&value, '/');
    else if (place->type == PLACE_HEADER && sigv4_is_authorization(value))
        *key_id = sigv4_key_id_in(value);
    else if (place->type == PLACE_HEADER && slice_take_prefix(&value, S("AWS ")))
        *key_id = slice_take_until(&value, ':');
    else
        return false;
    return (place->type == PLACE_QUERY || place_is_authorization(place)) &&
           takes_aws_keys(finder->slots);
}

static bool add_place(struct finder *finder, struct place place)
{
    struct places *places = finder->places;
    struct slice key_id;

    if (places->count >= PLACES_MAX_FOUND && place.type != PLACE_BASIC_PASSWORD) {
        err_set(finder->err, &ERR_MALFORMED, "the request has credentials in more than %d places",
                PLACES_MAX_FOUND);
        return fail_hint(finder->err, "Send one.");
    }
    place.is_signature = is_aws_signature(finder, &place, &key_id);
    if (!place.is_signature)
        find_candidate(finder, &place);
    else if (could_be_credential(key_id))
        place.candidate = key_id;
    places->items[places->count++] = place;
    return true;
}

static bool is_wanted(const struct finder *finder, const struct place *place)
{
    struct slice key_id;

    for (size_t i = 0; i < finder->slots->count; i++) {
        if (place_is_of(place, finder->slots->items[i]))
            return true;
    }
    return is_aws_signature(finder, place, &key_id);
}

static bool find_in_header(struct finder *finder, size_t index)
{
    const struct field *field = &finder->request->head->fields.items[index];
    struct place place = {
        .type = PLACE_HEADER, .name = field->name, .value = field->value, .field = index
    };
    struct place user = { .type = PLACE_BASIC_USER, .field = index };
    struct place password = { .type = PLACE_BASIC_PASSWORD, .field = index };

    if (field->kind != FIELD_AUTHORIZATION)
        return !is_wanted(finder, &place) || add_place(finder, place);

    /* A header slot may itself be "Basic {}", with a value that is already encoded. */
    find_candidate(finder, &place);
    if (place.fits || !basic_decode(field->value, finder->arena, &user.value, &password.value))
        return add_place(finder, place);
    return add_place(finder, user) && add_place(finder, password);
}

static bool keep(struct finder *finder, const struct buf *text, struct slice *out)
{
    *out = buf_slice(text);
    return (buf_ok(text) && arena_keep(finder->arena, out)) || fail_memory(finder->err);
}

/* The slot spelt another way, as in "//%62ot", is never filled, so all in it is foreign. */
static bool find_disguised_in_path(struct finder *finder, const struct slot *slot,
                                   struct place place)
{
    OWNED(path_readings_free) struct path_readings readings = { 0 };
    struct slice hole;

    if (!path_readings_make(place.name, &readings, finder->err))
        return false;
    for (size_t i = 0; i < readings.count; i++)
        place.is_disguised |= find_path_hole(readings.all[i], slot, &hole);
    place.span = place.value = place.name;
    return !place.is_disguised || add_place(finder, place);
}

static bool find_in_path(struct finder *finder, const struct slot *slot)
{
    struct place place = { .type = PLACE_PATH, .name = finder->request->target->path };

    if (!find_path_hole(place.name, slot, &place.span) || !slice_starts(place.name, slot->prefix))
        return find_disguised_in_path(finder, slot, place);
    for (size_t i = 0; i < finder->places->count; i++) {
        if (place_is_of(&finder->places->items[i], slot))
            return true;
    }
    OWNED(buf_free) struct buf decoded = BUF(place.span.len);
    percent_decode(place.span, &decoded);
    return keep(finder, &decoded, &place.value) && add_place(finder, place);
}

static bool find_in_fields(struct finder *finder, enum place_type type, enum body_format format,
                           struct slice rest)
{
    OWNED(buf_free) struct buf decoded = BUF(rest.len);
    struct body_field field;

    while (body_field_take(format, &rest, &field)) {
        struct place place = { .type = type,
                               .span = field.value,
                               .lacks_equals = !field.has_value };

        buf_clear(&decoded);
        body_text_decode(format, field.name, &decoded);
        place.name = buf_slice(&decoded);
        if (buf_ok(&decoded) && !is_wanted(finder, &place))
            continue;
        if (!keep(finder, &decoded, &place.name))
            return false;

        /* A JSON value that is no string stays as written, and so is nobody's placeholder. */
        if (format == FORMAT_JSON && slice_starts(field.value, S("\"")))
            field.value = slice_skip(slice_head(field.value, field.value.len - 1), 1);
        else if (format == FORMAT_JSON && slice_equal(field.value, S("null")))
            field.value.len = 0;
        buf_clear(&decoded);
        body_text_decode(format, field.value, &decoded);
        if (!keep(finder, &decoded, &place.value) || !add_place(finder, place))
            return false;
    }
    return true;
}

bool places_find(const struct request_parts *request, const struct slot_list *slots,
                 struct arena *arena, struct places *out, struct err *err)
{
    struct finder finder = { request, slots, arena, out, err };
    bool ok = true, in_query = false;

    out->count = 0;
    if (slots->count == 0)
        return true;
    /* Someone else's credential could pass in a slot that is not looked at. */
    if (slots->is_cut) {
        err_set(err, &ERR_CONFLICT, "the secrets on this host have more than %d different slots",
                CATALOG_MAX_SLOTS);
        return fail_hint(err, "Nothing was sent. An admin must remove some of those secrets.");
    }
    for (size_t i = 0; ok && i < request->head->fields.count; i++)
        ok = find_in_header(&finder, i);
    for (size_t i = 0; ok && i < slots->count; i++) {
        in_query |= slots->items[i]->type == SLOT_QUERY;
        ok = slots->items[i]->type != SLOT_PATH || find_in_path(&finder, slots->items[i]);
    }
    return ok &&
           (!in_query || find_in_fields(&finder, PLACE_QUERY, FORMAT_FORM,
                                        slice_skip(request->target->query, 1))) &&
           (!request->members.len ||
            find_in_fields(&finder, PLACE_FIELD, request->format, request->members));
}
