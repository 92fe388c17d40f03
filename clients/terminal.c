#include "clients/terminal.h"

#include <langinfo.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "common/encoding.h"

size_t terminal_columns(int fd)
{
    struct winsize size;
    uint64_t columns;

    if (ioctl(fd, TIOCGWINSZ, &size) != 0)
        return 0;
    if (slice_to_u64(slice_of(getenv("COLUMNS")), UINT16_MAX, &columns) && columns > 0)
        return (size_t)columns;
    return size.ws_col;
}

bool terminal_is_smart(int fd)
{
    struct slice name = slice_of(getenv("TERM"));

    return name.len && !slice_is(name, "dumb") && isatty(fd);
}

bool terminal_wants_colour(int fd)
{
    return slice_of(getenv("NO_COLOR")).len == 0 && terminal_is_smart(fd);
}

void terminal_escape_for(int fd, struct slice text, struct buf *out)
{
    if (strcmp(nl_langinfo(CODESET), "UTF-8") == 0 || !isatty(fd)) {
        terminal_escape(text, out);
        return;
    }
    for (size_t i = 0; i < text.len; i++) /* alone, no byte above 0x7F is well formed */
        terminal_escape(slice_make(text.ptr + i, 1), out);
}

/* Consumes a character. One that the locale does not know counts as one cell. */
static size_t take_character(struct slice *text)
{
    size_t len = size_max(utf8_char_len(*text), 1);
    mbstate_t state = { 0 };
    wchar_t wide;
    int cells = 1;

    if (len > 1 && mbrtowc(&wide, (const char *)text->ptr, len, &state) == len)
        cells = wcwidth(wide);
    *text = slice_skip(*text, len);
    return cells < 0 ? 1 : (size_t)cells;
}

size_t text_width(struct slice text)
{
    size_t width = 0;

    while (text.len)
        width += take_character(&text);
    return width;
}

struct slice text_fit(struct slice text, size_t width)
{
    size_t used = 0;

    for (struct slice rest = text; rest.len;) {
        size_t len = text.len - rest.len;

        used += take_character(&rest);
        if (used > width)
            return slice_head(text, len);
    }
    return text;
}

struct slice text_take_line(struct slice *text, size_t width)
{
    struct slice line = text_fit(*text, width);

    for (size_t len = line.len; len > 0 && line.len < text->len; len--) {
        if (text->ptr[len] == ' ') {
            *text = slice_skip(*text, len + 1);
            return slice_head(line, len);
        }
    }
    *text = slice_skip(*text, line.len);
    return line;
}
