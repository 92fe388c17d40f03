#include "clients/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/terminal.h"

#define LINE_MAX_LEN (16 * MIB)
#define USUAL_COLUMNS 80
#define NO_PREFIX ((struct span){ .text = S("") })

const struct err_kind ERR_OUTPUT_CLOSED = { "output_closed", 500 };

static int first_error; /* an errno of standard output */
static atomic_bool status_is_shown;

static void note_error(int number)
{
    if (!first_error)
        first_error = number;
}

static void clear_status(void)
{
    if (atomic_exchange(&status_is_shown, false))
        fputs("\r\033[K", stderr);
}

static void make_way(FILE *stream)
{
    if (atomic_load(&status_is_shown) && isatty(fileno(stream)))
        clear_status();
}

static void add_span(int fd, const struct span *span, struct buf *line)
{
    static const char *const codes[] = {
        [STYLE_HEADING] = "1", [STYLE_FAINT] = "2",    [STYLE_GOOD] = "32",
        [STYLE_BAD] = "31",    [STYLE_CAUTION] = "33",
    };
    bool styled = span->style != STYLE_PLAIN && span->text.len && terminal_wants_colour(fd);

    for (size_t i = 0; i < span->gap; i++)
        buf_add_byte(line, ' ');
    if (styled)
        buf_printf(line, "\033[%sm", codes[span->style]);
    terminal_escape_for(fd, span->text, line);
    if (styled)
        buf_add_string(line, "\033[0m");
}

/* Sets errno when it fails, as does the next. */
static bool write_spans(FILE *stream, const struct span *spans, size_t count)
{
    OWNED(buf_free) struct buf line = BUF(LINE_MAX_LEN);

    for (size_t i = 0; i < count; i++)
        add_span(fileno(stream), &spans[i], &line);
    buf_add_byte(&line, '\n');
    if (!buf_ok(&line)) {
        errno = ENOMEM;
        return false;
    }
    make_way(stream);
    return fwrite(line.ptr, 1, line.len, stream) == line.len;
}

PRINTF_LIKE(3, 0)
static bool write_line(FILE *stream, struct span prefix, const char *format, va_list arguments)
{
    OWNED(string_wipe_free) char *text = NULL;

    if (vasprintf(&text, format, arguments) < 0) {
        text = NULL;
        return false;
    }
    return write_spans(stream, (const struct span[]){ prefix, { .text = slice_of(text) } }, 2);
}

/* Jansson leaves DEL as it is, the one control code that JSON allows in a string. */
static int write_json_part(const char *bytes, size_t len, void *stream)
{
    for (struct slice rest = slice_make(bytes, len); rest.len;) {
        size_t left = rest.len;
        struct slice plain = slice_take_until(&rest, 0x7F);

        if (fwrite(plain.ptr, 1, plain.len, stream) != plain.len ||
            (plain.len < left && fputs("\\u007F", stream) == EOF))
            return -1;
    }
    return 0;
}

static bool write_json(FILE *stream, const json_t *value)
{
    make_way(stream);
    errno = ENOMEM;
    return json_dump_callback(value, write_json_part, stream, JSON_COMPACT | JSON_ENSURE_ASCII) ==
               0 &&
           fputc('\n', stream) != EOF;
}

void print_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!write_line(stdout, NO_PREFIX, format, arguments))
        note_error(errno);
    va_end(arguments);
}

void print_blank_line(void)
{
    print_line("%s", "");
}

void print_lines(const char *indent, const char *text)
{
    for (struct slice rest = slice_of(text); rest.len;) {
        struct slice line = slice_take_until(&rest, '\n');

        print_line("%s%.*s", line.len ? indent : "", SLICE_ARG(line));
    }
}

void print_quoted(const char *margin, const char *continued, struct slice text)
{
    OWNED(buf_free) struct buf escaped = BUF(LINE_MAX_LEN);
    size_t columns = terminal_columns(STDOUT_FILENO);
    size_t room = columns >= strlen(margin) + 2 ? columns - strlen(margin) : SIZE_MAX;

    terminal_escape_for(STDOUT_FILENO, text, &escaped);
    if (!buf_ok(&escaped))
        note_error(ENOMEM);
    text = buf_slice(&escaped);
    do {
        struct slice line = text_fit(text, room);

        print_line("%s%.*s", margin, SLICE_ARG(line));
        text = slice_skip(text, line.len);
        margin = continued;
    } while (text.len);
}

void print_spans(const struct span *spans, size_t count)
{
    if (!write_spans(stdout, spans, count))
        note_error(errno);
}

void print_json(const json_t *value)
{
    if (!write_json(stdout, value))
        note_error(errno);
}

void output_note_no_memory(void)
{
    note_error(ENOMEM);
}

bool output_flush(struct err *err)
{
    if (fflush(stdout) != 0)
        note_error(errno);
    if (!first_error)
        return true;
    return fail(err, first_error == EPIPE ? &ERR_OUTPUT_CLOSED : &ERR_INTERNAL,
                "cannot write to standard output: %s", strerror(first_error));
}

void print_note(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(stderr, NO_PREFIX, format, arguments);
    va_end(arguments);
}

void print_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(stderr, (struct span){ 0, S("locum: warning: "), STYLE_CAUTION }, format, arguments);
    va_end(arguments);
}

void print_json_note(const json_t *value)
{
    write_json(stderr, value);
}

void print_failure(const struct err *err)
{
    const struct span line[] = { { 0, S("locum:"), STYLE_BAD },
                                 { 1, slice_of(err->message), STYLE_PLAIN } };

    write_spans(stderr, line, COUNT(line));
    if (err->hint[0])
        print_note("%s", err->hint);
}

void print_status(struct slice text)
{
    OWNED(buf_free) struct buf line = BUF(LINE_MAX_LEN);

    if (text.len == 0) {
        clear_status();
    } else if (terminal_is_smart(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp()) {
        size_t columns = terminal_columns(STDERR_FILENO);

        /* A line that wrapped could not be taken back. */
        terminal_escape_for(STDERR_FILENO, text, &line);
        text = text_fit(buf_slice(&line), (columns ? columns : USUAL_COLUMNS) - 1);
        fprintf(stderr, "\r%.*s\033[K", SLICE_ARG(text));
        atomic_store(&status_is_shown, true);
    }
}
