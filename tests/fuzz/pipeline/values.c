#include "tests/fuzz/pipeline/values.h"

#include <sodium.h>

#include "common/encoding.h"
#include "tests/fuzz/fuzz.h"

#define ESCAPINGS "-%Pmjux&En"
#define TEXT_MAX_LEN MIB

/* Each @ becomes a letter or digit. The API's cover the scrubber's alphabets, and both its ways of
 * striding. */
static const char *const API_SHAPES[] = { "sk-@@@@@@/@@@@@+@@@@@@_@@@@@@@@=", "@@@@@@@@@@@@",
                                          "p\"@@@@@\\@@@@&amp;@@@@%41@@@@", "@@@@@ @@@@@, @@@@@" };
static const char BOT_SHAPE[] = "1234:@@@@@@@@@@@@@@@@@@@@@@@@", FIELD_SHAPE[] = "@@@@@@@@@@@@@@@@";

static char values[SECRET_COUNT + 1][64];
static struct buf forms[SECRET_COUNT]; /* a line each */
static bool is_watched[sizeof(ESCAPINGS)][sizeof(ESCAPINGS)];

struct slice value_of(enum host host)
{
    return slice_of(values[host]);
}

struct slice field_value(void)
{
    return slice_of(values[SECRET_COUNT]);
}

static void escape_byte(char escaping, uint8_t c, struct buf *out)
{
    bool is_plain = ascii_is_alnum(c) || ascii_in(c, "-._~");

    if (escaping == 'P' || (ascii_in((uint8_t)escaping, "%m") && !is_plain))
        buf_printf(out, "%%%02X", c);
    else if (escaping == 'm' && c % 3 == 0)
        buf_printf(out, "%%%02x", c);
    else if (escaping == 'u' || (ascii_in((uint8_t)escaping, "jn") && c < ' '))
        buf_printf(out, "\\u%04x", c);
    else if (ascii_in((uint8_t)escaping, "jn") && ascii_in(c, "\"\\/"))
        buf_printf(out, "\\%c", c);
    else if (escaping == 'n' && c % 16 == 1)
        buf_printf(out, "%c\\n", c);
    else if (escaping == 'x' && !is_plain)
        buf_printf(out, "\\x%02x", c);
    else if (escaping == 'E')
        buf_printf(out, "&#x%X;", c);
    else if (escaping == '&' && !is_plain)
        buf_printf(out, c == '&' ? "&amp;" : "&#%u;", c);
    else
        buf_add_byte(out, c);
}

static void escape_once(struct slice text, size_t escaping, struct buf *out)
{
    if (escaping == 0)
        buf_add(out, text);
    for (size_t i = 0; escaping && i < text.len; i++)
        escape_byte(ESCAPINGS[escaping], text.ptr[i], out);
}

static void escape(struct slice text, size_t inner, size_t outer, struct buf *out)
{
    OWNED(buf_free) struct buf once = BUF(TEXT_MAX_LEN);

    escape_once(text, inner, &once);
    escape_once(buf_slice(&once), outer, out);
}

static void encode(struct slice text, uint8_t letter, size_t skew, struct buf *out)
{
    OWNED(buf_free) struct buf skewed = BUF(TEXT_MAX_LEN);

    buf_add(&skewed, slice_head(S("u:"), skew));
    buf_add(&skewed, text);
    if (ascii_in(letter, "hH"))
        hex_encode(text, out);
    else if (ascii_in(letter, "bcd"))
        base64_encode(buf_slice(&skewed), out);
    else if (letter == 'B')
        base64url_encode(buf_slice(&skewed), out);
    else
        buf_add(out, text);
    for (size_t i = 0; letter == 'H' && i < out->len; i++)
        out->ptr[i] = ascii_upper(out->ptr[i]);
}

static void watch_form(enum host host, uint8_t letter, size_t skew, size_t inner, size_t outer)
{
    OWNED(buf_free) struct buf encoded = BUF(KIB), form = BUF(TEXT_MAX_LEN);

    encode(value_of(host), letter, skew, &encoded);
    struct slice own = buf_slice(&encoded);
    if (ascii_lower(letter) == 'b') /* the characters that its neighbours have no part in */
        own = slice_skip(slice_head(own, (skew + value_of(host).len) * 4 / 3), skew ? skew + 1 : 0);
    escape(own, inner, outer, &form);
    REQUIRE(buf_ok(&form));
    buf_add(&forms[host], buf_slice(&form));
    buf_add_byte(&forms[host], '\n');
}

static void watch(size_t inner, size_t outer)
{
    if (is_watched[inner][outer])
        return;
    is_watched[inner][outer] = true;
    for (enum host host = 0; host < SECRET_COUNT; host++) {
        for (size_t i = 0; i < 3; i++) {
            watch_form(host, (uint8_t) "-hH"[i], 0, inner, outer);
            watch_form(host, 'b', i, inner, outer);
            watch_form(host, 'B', i, inner, outer);
        }
        REQUIRE(buf_ok(&forms[host]));
    }
}

void values_choose(struct slice input)
{
    static const char letters[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    uint8_t hash[crypto_generichash_BYTES_MAX];
    const char *shapes[] = { API_SHAPES[(input.len ? input.ptr[0] : 0) % COUNT(API_SHAPES)],
                             BOT_SHAPE, FIELD_SHAPE };

    for (size_t i = 0; i < COUNT(shapes); i++) {
        crypto_generichash(hash, sizeof(hash), input.ptr, input.len, (const uint8_t *)shapes[i],
                           strlen(shapes[i]));
        for (size_t j = 0; j <= strlen(shapes[i]); j++)
            values[i][j] = *(shapes[i][j] == '@' ? &letters[hash[j] % 62] : &shapes[i][j]);
    }
    for (size_t i = 0; i < COUNT(forms); i++) {
        buf_free(&forms[i]);
        forms[i] = BUF(TEXT_MAX_LEN);
    }
    memset(is_watched, 0, sizeof(is_watched));
    watch(0, 0);
    watch(1, 0); /* as a query has it */
}

static size_t escaping_named(uint8_t letter)
{
    return slice_find(S(ESCAPINGS), letter) % S(ESCAPINGS).len;
}

void echo(struct slice text, struct slice letters, struct buf *out)
{
    OWNED(buf_free) struct buf encoded = BUF(TEXT_MAX_LEN);
    uint8_t letter = take_byte(&letters);
    size_t inner = escaping_named(take_byte(&letters));
    size_t outer = escaping_named(take_byte(&letters));

    watch(inner, outer);
    watch(outer ? 0 : 1, outer ? 0 : inner); /* of what came escaped already */
    encode(text, letter, ascii_in(letter, "cd") ? (size_t)(letter - 'b') : 0, &encoded);
    /* As an encoder would, leave no escape unfinished just before it. */
    if (inner || outer)
        buf_add(out, S("zzzzzzzzzzzz"));
    escape(buf_slice(&encoded), inner, outer, out);
}

/* Empty if there is none. */
static struct slice form_in(struct slice text, enum host host)
{
    for (struct slice rest = buf_slice(&forms[host]); rest.len;) {
        struct slice form = slice_take_until(&rest, '\n');

        if (form.len <= text.len && slice_contains(text, form))
            return form;
    }
    return S("");
}

bool holds_value(struct slice text, enum host host)
{
    return form_in(text, host).len > 0;
}

void require_no_value(struct slice text, const char *where)
{
    for (enum host host = 0; host < SECRET_COUNT; host++) {
        struct slice form = form_in(text, host);

        if (form.len)
            fprintf(stderr, "%s is in %s, as %.*s\n", values[host], where, SLICE_ARG(form));
        REQUIRE(form.len == 0);
    }
}
