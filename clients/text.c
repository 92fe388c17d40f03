#include "clients/text.h"

#include "common/encoding.h"

void text_make_valid(struct slice text, struct buf *out)
{
    while (text.len > 0) {
        size_t len = text.ptr[0] ? utf8_char_len(text) : 0;

        buf_add(out, len ? slice_head(text, len) : S("?"));
        text = slice_skip(text, size_max(len, 1));
    }
}

json_t *text_to_json(struct slice text)
{
    OWNED(buf_free) struct buf copy = BUF(text.len + 1);

    text_make_valid(text, &copy);
    return json_string(buf_string(&copy));
}

void shell_quote(struct slice word, struct buf *out)
{
    bool plain = word.len > 0;

    for (size_t i = 0; i < word.len; i++)
        plain = plain && (ascii_is_alnum(word.ptr[i]) || ascii_in(word.ptr[i], "-_.:/@"));
    if (plain) {
        buf_add(out, word);
        return;
    }
    buf_add_byte(out, '\'');
    for (size_t i = 0; i < word.len; i++)
        buf_add(out, word.ptr[i] == '\'' ? S("'\\''") : slice_make(word.ptr + i, 1));
    buf_add_byte(out, '\'');
}
