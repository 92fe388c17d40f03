#include "clients/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "common/encoding.h"

#define DEFAULT_COLUMNS 80

size_t terminal_columns(int fd)
{
    struct winsize size;
    uint64_t columns;

    if (ioctl(fd, TIOCGWINSZ, &size) != 0)
        return 0;
    if (slice_to_u64(slice_of(getenv("COLUMNS")), UINT16_MAX, &columns) && columns > 0)
        return (size_t)columns;
    return size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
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
