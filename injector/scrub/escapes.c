#include "injector/scrub/escapes.h"

#include "common/encoding.h"

static size_t decode_percent(struct slice text, uint8_t out[4], size_t *out_len)
{
    int value = percent_escape_value(text);

    if (value < 0)
        return 0;
    out[0] = (uint8_t)value;
    *out_len = 1;
    return 3;
}

/* With the two that JavaScript and Python add when they print a string. */
static size_t decode_backslash(struct slice text, uint8_t out[4], size_t *out_len)
{
    if (text.len >= 2 && text.ptr[1] == '\'') {
        out[0] = '\'';
        *out_len = 1;
        return 2;
    }
    if (text.len >= 4 && text.ptr[1] == 'x') {
        const uint8_t as_percent[] = { '%', text.ptr[2], text.ptr[3] };
        return decode_percent(slice_make(as_percent, 3), out, out_len) ? 4 : 0;
    }
    return json_escape_decode(text, out, out_len);
}

/* 0 if it is none. */
static uint32_t numeric_entity(struct slice digits)
{
    uint64_t code = 0;

    if (!slice_take_prefix_nocase(&digits, S("x")))
        return slice_to_u64(digits, UINT32_MAX, &code) ? (uint32_t)code : 0;
    for (size_t i = 0; i < digits.len; i++) {
        int digit = ascii_hex_value(digits.ptr[i]);
        if (digit < 0)
            return 0;
        code = code * 16 + (uint64_t)digit;
    }
    return code <= UINT32_MAX ? (uint32_t)code : 0;
}

/* HTML's names for ASCII. 0 if it is none. */
static uint32_t named_entity(struct slice name)
{
    static const struct {
        const char *name;
        char character;
    } entities[] = {
        { "amp", '&' },      { "lt", '<' },     { "gt", '>' },     { "quot", '"' },
        { "apos", '\'' },    { "sol", '/' },    { "plus", '+' },   { "equals", '=' },
        { "lowbar", '_' },   { "period", '.' }, { "colon", ':' },  { "semi", ';' },
        { "comma", ',' },    { "excl", '!' },   { "num", '#' },    { "dollar", '$' },
        { "percnt", '%' },   { "lpar", '(' },   { "rpar", ')' },   { "ast", '*' },
        { "quest", '?' },    { "commat", '@' }, { "lbrack", '[' }, { "lsqb", '[' },
        { "bsol", '\\' },    { "rbrack", ']' }, { "rsqb", ']' },   { "Hat", '^' },
        { "grave", '`' },    { "lbrace", '{' }, { "lcub", '{' },   { "vert", '|' },
        { "verbar", '|' },   { "rbrace", '}' }, { "rcub", '}' },   { "Tab", '\t' },
        { "NewLine", '\n' },
    };

    for (size_t i = 0; i < COUNT(entities); i++) {
        if (slice_is(name, entities[i].name))
            return (uint8_t)entities[i].character;
    }
    return 0;
}

static size_t decode_entity(struct slice text, uint8_t out[4], size_t *out_len)
{
    struct slice window = slice_head(text, ESCAPE_MAX_LEN);
    size_t end = slice_find(window, ';');

    if (end == window.len)
        return 0;
    struct slice name = slice_skip(slice_head(window, end), 1);
    uint32_t code = slice_take_prefix(&name, S("#")) ? numeric_entity(name) : named_entity(name);
    *out_len = code ? utf8_encode(code, out) : 0;
    return *out_len ? end + 1 : 0;
}

const struct escaping escapings[3] = {
    { '%', decode_percent },
    { '\\', decode_backslash },
    { '&', decode_entity },
};

bool may_hold_escape(struct slice text)
{
    for (size_t i = 0; i < COUNT(escapings); i++) {
        if (slice_has(text, escapings[i].introducer))
            return true;
    }
    return false;
}
