#include "clients/output.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/terminal.h"
#include "common/encoding.h"

#define LINE_MAX_LEN (16 * MIB)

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

/* Sets errno when it fails. */
PRINTF_LIKE(3, 0)
static bool write_line(FILE *stream, const char *prefix, const char *format, va_list arguments)
{
    OWNED(string_wipe_free) char *text = NULL;
    OWNED(buf_free) struct buf line = BUF(LINE_MAX_LEN);

    if (vasprintf(&text, format, arguments) < 0) {
        text = NULL;
        return false;
    }
    buf_add_string(&line, prefix);
    terminal_escape(slice_of(text), &line);
    buf_add_byte(&line, '\n');
    if (!buf_ok(&line)) {
        errno = ENOMEM;
        return false;
    }
    make_way(stream);
    return fwrite(line.ptr, 1, line.len, stream) == line.len;
}

void print_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (!write_line(stdout, "", format, arguments))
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

void print_json(const json_t *value)
{
    make_way(stdout);
    errno = ENOMEM;
    if (json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII) != 0 || putchar('\n') == EOF)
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
    write_line(stderr, "", format, arguments);
    va_end(arguments);
}

void print_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(stderr, "locum: warning: ", format, arguments);
    va_end(arguments);
}

void print_json_note(const json_t *value)
{
    make_way(stderr);
    if (json_dumpf(value, stderr, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
        print_note("%s", "");
}

void print_failure(const struct err *err)
{
    print_note("locum: %s", err->message);
    if (err->hint[0])
        print_note("%s", err->hint);
}

void print_status(struct slice text)
{
    OWNED(buf_free) struct buf line = BUF(LINE_MAX_LEN);
    size_t columns = terminal_columns(STDERR_FILENO);

    terminal_escape(text, &line);
    if (line.len == 0) {
        clear_status();
    } else if (columns && terminal_is_smart(STDERR_FILENO) &&
               tcgetpgrp(STDERR_FILENO) == getpgrp()) {
        /* A line that wrapped could not be taken back. */
        fprintf(stderr, "\r%.*s\033[K", SLICE_ARG(text_fit(buf_slice(&line), columns - 1)));
        atomic_store(&status_is_shown, true);
    }
}
