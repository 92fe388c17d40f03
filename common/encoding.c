#include "common/encoding.h"

#include <sodium.h>

#include "common/word.h"

static const char upper_hex[] = "0123456789ABCDEF";

/* libsodium's encoders add a terminator, for which a buf always has room. */
static void encode_as(int variant, struct slice in, struct buf *out)
{
    size_t size = sodium_base64_encoded_len(in.len, variant);
    uint8_t *room = in.len ? buf_reserve(out, size - 1) : NULL;
    if (!room)
        return;
    sodium_bin2base64((char *)room, size, in.ptr, in.len, variant);
    out->len += size - 1;
}

static bool decode_as(int variant, struct slice in, struct buf *out)
{
    for (int padding = 0; padding < 2 && slice_ends(in, S("=")); padding++)
        in.len--;
    size_t most = in.len / 4 * 3 + in.len % 4 * 3 / 4, len = 0;
    uint8_t *room = buf_reserve(out, most);

    if (!room || (in.len && sodium_base642bin(room, most, (const char *)in.ptr, in.len, NULL, &len,
                                              NULL, variant)))
        return false;
    out->len += len;
    return true;
}

void base64_encode(struct slice in, struct buf *out)
{
    encode_as(sodium_base64_VARIANT_ORIGINAL, in, out);
}

bool base64_decode(struct slice in, struct buf *out)
{
    return decode_as(sodium_base64_VARIANT_ORIGINAL_NO_PADDING, in, out);
}

void base64url_encode(struct slice in, struct buf *out)
{
    encode_as(sodium_base64_VARIANT_URLSAFE_NO_PADDING, in, out);
}

bool base64url_decode(struct slice in, struct buf *out)
{
    return decode_as(sodium_base64_VARIANT_URLSAFE_NO_PADDING, in, out);
}

void hex_encode(struct slice in, struct buf *out)
{
    uint8_t *room = in.len ? buf_reserve(out, in.len * 2) : NULL;
    if (!room)
        return;
    sodium_bin2hex((char *)room, in.len * 2 + 1, in.ptr, in.len);
    out->len += in.len * 2;
}

bool hex_to_bytes(struct slice text, uint8_t *out, size_t size)
{
    return text.len == 2 * size &&
           sodium_hex2bin(out, size, (const char *)text.ptr, text.len, NULL, NULL, NULL) == 0;
}

static void add_hex_byte(uint8_t byte, struct buf *out)
{
    buf_add_byte(out, (uint8_t)upper_hex[byte >> 4]);
    buf_add_byte(out, (uint8_t)upper_hex[byte & 15]);
}

void percent_encode(struct slice in, const char *keep, struct buf *out)
{
    for (size_t i = 0; i < in.len; i++) {
        uint8_t c = in.ptr[i];
        if (ascii_is_alnum(c) || ascii_in(c, "-._~") || ascii_in(c, keep)) {
            buf_add_byte(out, c);
        } else {
            buf_add_byte(out, '%');
            add_hex_byte(c, out);
        }
    }
}

/* count hex digits at the start of in, or -1. */
static int32_t hex_number(struct slice in, size_t count)
{
    int32_t value = 0;
    for (size_t i = 0; i < count; i++) {
        int digit = i < in.len ? ascii_hex_value(in.ptr[i]) : -1;
        if (digit < 0)
            return -1;
        value = value * 16 + digit;
    }
    return value;
}

int percent_escape_value(struct slice in)
{
    return in.len >= 3 && in.ptr[0] == '%' ? hex_number(slice_skip(in, 1), 2) : -1;
}

static void decode_escapes(struct slice in, uint8_t plus, struct buf *out)
{
    while (in.len) {
        int value = percent_escape_value(in);
        buf_add_byte(out, value >= 0 ? (uint8_t)value : in.ptr[0] == '+' ? plus : in.ptr[0]);
        in = slice_skip(in, value >= 0 ? 3 : 1);
    }
}

void percent_decode(struct slice in, struct buf *out)
{
    decode_escapes(in, '+', out);
}

void form_decode(struct slice in, struct buf *out)
{
    decode_escapes(in, ' ', out);
}

static bool is_scalar_value(uint32_t code)
{
    return code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
}

static size_t utf8_decode(struct slice in, uint32_t *code)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };

    if (in.len == 0)
        return 0;
    uint8_t first = in.ptr[0];
    *code = first;
    if (first < 0x80)
        return 1;

    size_t len = first >= 0xF8 ? 0 : first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : first >= 0xC0 ? 2 : 0;
    if (len == 0 || len > in.len)
        return 0;
    *code = first & (0x7FU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((in.ptr[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (in.ptr[i] & 0x3FU);
    }
    return *code >= smallest[len] && is_scalar_value(*code) ? len : 0;
}

size_t utf8_char_len(struct slice in)
{
    uint32_t code = 0;
    return utf8_decode(in, &code);
}

bool utf8_is_valid(struct slice in)
{
    for (size_t len = 0; (len = utf8_char_len(in)) > 0;)
        in = slice_skip(in, len);
    return in.len == 0;
}

size_t utf8_encode(uint32_t code, uint8_t out[4])
{
    static const uint8_t marks[] = { 0, 0, 0xC0, 0xE0, 0xF0 };

    if (!is_scalar_value(code))
        return 0;
    size_t len = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = len - 1; i > 0; i--, code >>= 6)
        out[i] = (uint8_t)(0x80 | (code & 0x3F));
    out[0] = (uint8_t)(marks[len] | code);
    return len;
}

static int32_t json_code_unit(struct slice in)
{
    return slice_take_prefix(&in, S("\\u")) ? hex_number(in, 4) : -1;
}

size_t json_escape_decode(struct slice in, uint8_t out[4], size_t *out_len)
{
    static const char letters[] = "\"\\/bfnrt", bytes[] = "\"\\/\b\f\n\r\t";

    if (in.len < 2 || in.ptr[0] != '\\')
        return 0;
    if (ascii_in(in.ptr[1], letters)) {
        out[0] = (uint8_t)bytes[strchr(letters, in.ptr[1]) - letters];
        *out_len = 1;
        return 2;
    }

    int32_t code = json_code_unit(in), low = json_code_unit(slice_skip(in, 6));
    size_t span = 6;
    if (code >= 0xD800 && code < 0xDC00 && low >= 0xDC00 && low < 0xE000) {
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
        span = 12;
    }
    *out_len = code < 0 ? 0 : utf8_encode((uint32_t)code, out);
    return *out_len ? span : 0;
}

static bool is_plain_in_json(uint8_t c)
{
    return c >= 0x20 && c < 0x7F && c != '"' && c != '\\';
}

static size_t plain_json_len(struct slice in)
{
    size_t len = 0;

    for (; in.len - len >= WORD_SIZE; len += WORD_SIZE) {
        uint64_t word = word_load(in.ptr + len);
        if (word_bytes_unprintable(word) || word_bytes_equal(word, '"') ||
            word_bytes_equal(word, '\\'))
            break;
    }
    while (len < in.len && is_plain_in_json(in.ptr[len]))
        len++;
    return len;
}

void json_escape(struct slice in, struct buf *out)
{
    while (in.len) {
        size_t len = plain_json_len(in);
        uint8_t c = in.ptr[0];
        if (len > 0 || (c >= 0x80 && (len = utf8_char_len(in)) > 0)) {
            buf_add(out, slice_head(in, len));
        } else if (c >= 0x80) {
            buf_add(out, S("\\ufffd"));
        } else if (c == '"' || c == '\\') {
            buf_add_byte(out, '\\');
            buf_add_byte(out, c);
        } else {
            buf_add(out, S("\\u00"));
            add_hex_byte(c, out);
        }
        in = slice_skip(in, size_max(len, 1));
    }
}

void json_quote(struct slice in, struct buf *out)
{
    buf_add_byte(out, '"');
    json_escape(in, out);
    buf_add_byte(out, '"');
}

size_t printable_ascii_len(struct slice in)
{
    size_t len = 0;

    while (in.len - len >= WORD_SIZE && !word_bytes_unprintable(word_load(in.ptr + len)))
        len += WORD_SIZE;
    while (len < in.len && in.ptr[len] >= 0x20 && in.ptr[len] < 0x7F)
        len++;
    return len;
}

static void add_code_unit(uint32_t unit, struct buf *out)
{
    buf_add(out, S("\\u"));
    add_hex_byte((uint8_t)(unit >> 8), out);
    add_hex_byte((uint8_t)unit, out);
}

void json_to_ascii(struct slice json, struct buf *out)
{
    while (json.len) {
        uint32_t code = 0;
        size_t len = printable_ascii_len(json);

        if (len > 0) {
            buf_add(out, slice_head(json, len));
        } else if ((len = utf8_decode(json, &code)) == 0) {
            add_code_unit(0xFFFD, out);
        } else if (code < 0x10000) {
            add_code_unit(code, out);
        } else {
            add_code_unit(0xD800 + ((code - 0x10000) >> 10), out);
            add_code_unit(0xDC00 + (code & 0x3FF), out);
        }
        json = slice_skip(json, size_max(len, 1));
    }
}

static bool is_inert(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    bool steers_text = code == 0x061C || code == 0x200E || code == 0x200F ||
                       (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    /* Not the joiners or the first variation selectors, which scripts and emoji need. */
    bool hides_text = code == 0x00AD || code == 0x180E || code == 0x200B || code == 0xFEFF ||
                      (code >= 0x2060 && code <= 0x206F) || (code >= 0xFFF9 && code <= 0xFFFB) ||
                      (code >= 0xE0000 && code <= 0xE0FFF);
    return !control && !steers_text && !hides_text;
}

void terminal_escape(struct slice in, struct buf *out)
{
    while (in.len) {
        uint32_t code = 0;
        size_t len = utf8_decode(in, &code);

        if (len > 0 && is_inert(code)) {
            buf_add(out, slice_head(in, len));
        } else {
            len = 1;
            buf_add(out, S("\\x"));
            add_hex_byte(in.ptr[0], out);
        }
        in = slice_skip(in, len);
    }
}
