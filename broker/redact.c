#include "broker/redact.h"

#include "broker/presets.h"
#include "common/encoding.h"
#include "common/policy/shape.h"

#define OWN_STRING_MIN_LEN 20 /* longer than a name is likely to be by chance */
#define JWT_PAYLOAD_START ".eyJ"
#define JWT_PART_MIN_LEN 16
#define DOCUMENT_LIMIT (32 * MIB)

struct match {
    size_t prefix_len, len; /* len is 0 if there is none */
};

/* A dot and the base64url after it; 0 if that is short. */
static size_t jwt_part_len(struct slice text)
{
    size_t len = 1;

    if (!slice_starts(text, S(".")))
        return 0;
    while (len < text.len && (ascii_is_alnum(text.ptr[len]) || ascii_in(text.ptr[len], "-_")))
        len++;
    return len >= JWT_PART_MIN_LEN ? len : 0;
}

/* From the first dot, so that no byte is scanned many times. The header is no secret. */
static size_t jwt_tail_len(struct slice text)
{
    size_t payload_len = slice_starts(text, S(JWT_PAYLOAD_START)) ? jwt_part_len(text) : 0;
    size_t signature_len = payload_len ? jwt_part_len(slice_skip(text, payload_len)) : 0;

    return signature_len ? payload_len + signature_len : 0;
}

static struct match match_at_start(struct slice text)
{
    size_t own_len = shape_match_own(text, OWN_STRING_MIN_LEN), jwt_len = jwt_tail_len(text);

    if (jwt_len)
        return (struct match){ strlen(JWT_PAYLOAD_START), jwt_len };
    if (own_len)
        return (struct match){ OWN_PREFIX_LEN, own_len };
    /* This runs at every byte of every event. */
    if (!presets_shape_may_start(text))
        return (struct match){ 0, 0 };
    for (const char *const *shape = presets_shapes(); *shape; shape++) {
        if (ascii_lower((uint8_t)(*shape)[0]) != ascii_lower(text.ptr[0]))
            continue;

        struct match match = { shape_prefix(*shape).len, shape_match(*shape, text) };

        if (match.prefix_len > 0 && match.len > 0)
            return match;
    }
    return (struct match){ 0, 0 };
}

static bool has_match(struct slice text)
{
    while (text.len > 0 && match_at_start(text).len == 0)
        text = slice_skip(text, 1);
    return text.len > 0;
}

void redact(uint8_t *text, size_t len)
{
    for (size_t at = 0; at < len;) {
        struct match match = match_at_start(slice_make(text + at, len - at));

        memset(text + at + match.prefix_len, '*', match.len - match.prefix_len);
        at += size_max(match.len, 1);
    }
}

void redact_string(char *text)
{
    redact((uint8_t *)text, strlen(text));
}

json_t *redact_to_json(struct slice text)
{
    OWNED(buf_free) struct buf copy = BUF(text.len + 1);

    while (text.len > 0) {
        size_t len = utf8_char_len(text);

        buf_add(&copy, len ? slice_head(text, len) : S("?"));
        text = slice_skip(text, size_max(len, 1));
    }
    redact(copy.ptr, copy.len);
    return json_string(buf_string(&copy));
}

bool redact_document(json_t *document, json_t **out, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(DOCUMENT_LIMIT);

    /* As text, every string is reached, however deep; a mask needs no escaping. */
    json_write(document, &text);
    if (!buf_ok(&text))
        return fail_memory(err);
    if (!has_match(buf_slice(&text))) {
        *out = json_incref(document);
        return true;
    }
    redact(text.ptr, text.len);
    return json_parse(buf_slice(&text), out, err);
}

bool redact_refuse(const char *what, struct slice text, struct err *err)
{
    if (!has_match(text))
        return true;
    err_set(err, &ERR_INVALID, "%s holds what looks like a token or a key", what);
    return fail_hint(err, "It would be shown in lists and in the audit: leave it out.");
}
