#include "common/textfile.h"

#include "common/encoding.h"
#include "common/file.h"

static bool take_unit(struct slice *in, bool big_endian, uint32_t *unit)
{
    if (in->len < 2)
        return false;
    *unit = (uint32_t)in->ptr[big_endian ? 0 : 1] << 8 | in->ptr[big_endian ? 1 : 0];
    *in = slice_skip(*in, 2);
    return true;
}

static bool utf16_decode(struct slice in, bool big_endian, struct buf *out)
{
    uint32_t code, low;
    uint8_t utf8[4];

    while (take_unit(&in, big_endian, &code)) {
        if (code >= 0xd800 && code < 0xdc00) {
            if (!take_unit(&in, big_endian, &low) || low < 0xdc00 || low > 0xdfff)
                return false;
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        }
        size_t len = utf8_encode(code, utf8);
        if (len == 0)
            return false;
        buf_add(out, slice_make(utf8, len));
    }
    return in.len == 0;
}

/* zero_at is where each ASCII character has its zero byte. */
static bool starts_as_utf16(struct slice bytes, size_t zero_at)
{
    return bytes.len >= 2 && bytes.len % 2 == 0 && bytes.ptr[zero_at] == 0 &&
           bytes.ptr[1 - zero_at] > 0 && bytes.ptr[1 - zero_at] < 0x80;
}

bool text_decode(struct slice bytes, struct buf *out, struct err *err)
{
    bool well_formed = true;

    if (slice_take_prefix(&bytes, S("\xff\xfe")) || starts_as_utf16(bytes, 1))
        well_formed = utf16_decode(bytes, false, out);
    else if (slice_take_prefix(&bytes, S("\xfe\xff")) || starts_as_utf16(bytes, 0))
        well_formed = utf16_decode(bytes, true, out);
    else
        buf_add(out, slice_skip(bytes, slice_starts(bytes, S("\xef\xbb\xbf")) ? 3 : 0));

    if (!well_formed) {
        err_set(err, &ERR_INVALID, "the text is malformed UTF-16");
        return fail_hint(err, "Save it as UTF-8.");
    }
    if (!buf_ok(out))
        return fail_buf(err, out, &ERR_TOO_LARGE, "the text is larger than %zu bytes", out->limit);
    return true;
}

bool textfile_read(const char *path, struct buf *out, struct err *err)
{
    OWNED(buf_free) struct buf bytes = BUF(out->limit);

    if (!file_read(path, &bytes, err))
        return false;
    return text_decode(buf_slice(&bytes), out, err) || fail_context(err, "%s", path);
}

struct slice text_without_line_end(struct slice text)
{
    if (slice_ends(text, S("\r\n")))
        return slice_head(text, text.len - 2);
    return slice_ends(text, S("\n")) ? slice_head(text, text.len - 1) : text;
}
