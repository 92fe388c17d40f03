#include "store/match.h"

#include "common/encoding.h"
#include "store/internal.h"

#define KEY_LABEL "PRIVATE KEY-----"
#define KEY_MAX_LEN (32 * KIB)
/* PKCS#8 ends with the whole of PKCS#1, so this much is the same in both. */
#define KEY_TAIL_LEN 128

struct search {
    const struct slice *texts;
    size_t count;
    store_match_visit *visit;
    void *context;
};

static bool find_value(const struct search *search, struct slice value, struct store_match *match,
                       struct err *err)
{
    match->len = value.len;
    for (match->text = 0; match->text < search->count; match->text++) {
        struct slice text = search->texts[match->text], rest = text;
        const uint8_t *found;

        if (value.len == 0 || (value.len < MATCH_INSIDE_MIN_LEN && text.len != value.len))
            continue;
        while (rest.len >= value.len &&
               (found = memmem(rest.ptr, rest.len, value.ptr, value.len))) {
            match->offset = (size_t)(found - text.ptr);
            if (!search->visit(search->context, match, err))
                return false;
            rest = slice_skip(text, match->offset + value.len);
        }
    }
    return true;
}

/* Private keys. A variable holds one with its lines joined, escaped or wrapped anew. */

/* What lies between the next label and the dashes after it. False if there is no label. */
static bool take_key_body(struct slice *rest, struct slice *body)
{
    *rest = slice_skip(*rest, slice_search(*rest, S(KEY_LABEL)));
    if (!slice_take_prefix(rest, S(KEY_LABEL)))
        return false;
    *body = slice_head(*rest, slice_search(*rest, S("-----")));
    *rest = slice_skip(*rest, body->len);
    return true;
}

/* All taken beforehand, or a lack of memory would pass for a text that holds no key. */
struct key_room {
    struct buf digits, wanted, found, file;
};

static bool key_room_take(struct key_room *room)
{
    room->digits = room->wanted = room->found = room->file = BUF(KEY_MAX_LEN);
    return buf_reserve(&room->digits, KEY_MAX_LEN) && buf_reserve(&room->wanted, KEY_MAX_LEN) &&
           buf_reserve(&room->found, KEY_MAX_LEN) && buf_reserve(&room->file, KEY_MAX_LEN);
}

static void key_room_free(struct key_room *room)
{
    buf_free(&room->digits);
    buf_free(&room->wanted);
    buf_free(&room->found);
    buf_free(&room->file);
}

static bool decode_key_body(struct slice body, struct buf *digits, struct buf *der)
{
    buf_clear(digits);
    buf_clear(der);
    for (size_t i = 0; i < body.len; i++) {
        uint8_t c = body.ptr[i];
        bool is_line_end = i > 0 && body.ptr[i - 1] == '\\' && ascii_in(c, "nr");

        if (!is_line_end && (ascii_is_alnum(c) || ascii_in(c, "+/")))
            buf_add_byte(digits, c);
    }
    return digits->len > 0 && buf_ok(digits) && base64_decode(buf_slice(digits), der);
}

/* Takes up to the next body that ends as the wanted key does. */
static bool take_key(struct key_room *room, struct slice *rest, struct slice *body)
{
    struct slice tail = slice_skip(buf_slice(&room->wanted), room->wanted.len - KEY_TAIL_LEN);

    while (take_key_body(rest, body)) {
        if (decode_key_body(*body, &room->digits, &room->found) &&
            slice_ends(buf_slice(&room->found), tail))
            return true;
    }
    return false;
}

static bool is_key_file_in_base64(struct key_room *room, struct slice text)
{
    struct slice rest, body;

    buf_clear(&room->file);
    if (text.len < KEY_TAIL_LEN || !base64_decode(text, &room->file))
        return false;
    rest = buf_slice(&room->file);
    return take_key(room, &rest, &body);
}

static bool find_key(const struct search *search, struct slice value, struct store_match *match,
                     struct err *err)
{
    OWNED(key_room_free) struct key_room room = { 0 };
    struct slice body;

    if (!take_key_body(&value, &body))
        return true;
    if (!key_room_take(&room))
        return fail_memory(err);
    if (!decode_key_body(body, &room.digits, &room.wanted) || room.wanted.len < KEY_TAIL_LEN)
        return true;

    for (match->text = 0; match->text < search->count; match->text++) {
        struct slice text = search->texts[match->text], rest = text;

        match->offset = 0;
        match->len = text.len;
        if (is_key_file_in_base64(&room, text) && !search->visit(search->context, match, err))
            return false;
        while (take_key(&room, &rest, &body)) {
            match->offset = (size_t)(body.ptr - text.ptr);
            match->len = body.len;
            if (!search->visit(search->context, match, err))
                return false;
        }
    }
    return true;
}

static bool find_secret(struct store_txn *txn, const struct search *search, const json_t *secret,
                        struct err *err)
{
    OWNED(json_release) json_t *values = NULL;
    struct store_match match = { .secret = json_string_value(json_object_get(secret, "name")) };
    json_t *value;

    if (!sealed_read_values(txn, json_string_value(json_object_get(secret, "id")), &values, err))
        return false;
    json_object_foreach (values, match.part, value) {
        if (!find_value(search, json_slice(value), &match, err) ||
            !find_key(search, json_slice(value), &match, err))
            return false;
    }
    return true;
}

bool store_match(struct store_txn *txn, const struct slice *texts, size_t count,
                 store_match_visit *visit, void *context, struct err *err)
{
    const struct search search = { texts, count, visit, context };
    OWNED(json_release) json_t *secrets = NULL;

    if (!store_list(txn, STORE_SECRET, &(struct store_filter){ 0 }, &secrets, NULL, err))
        return false;
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        if (!find_secret(txn, &search, json_array_get(secrets, i), err))
            return false;
    }
    return true;
}
