#include "common/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/encoding.h"

#define MESSAGE_SIZE (2 * KIB)

const char *const LOG_FORMAT_NAMES[] = { "text", "json", NULL };

static const char *const level_names[] = { "error", "warning", "info", "debug" };
static const char *program_name = "locum";
static enum log_level threshold = LOG_INFO;
static enum log_format line_format = LOG_TEXT;

void log_init(const char *program, enum log_level level)
{
    program_name = program;
    threshold = level;
}

bool log_level_parse(const char *name, enum log_level *out)
{
    for (size_t i = 0; i < COUNT(level_names); i++) {
        if (strcmp(name, level_names[i]) == 0) {
            *out = (enum log_level)i;
            return true;
        }
    }
    return false;
}

const char *log_level_name(enum log_level level)
{
    return level_names[level];
}

bool log_enabled(enum log_level level)
{
    return level <= threshold;
}

static void format_text(const char *now, enum log_level level, struct slice message,
                        struct buf *line)
{
    buf_printf(line, "%s %s %s: ", now, program_name, level_names[level]);
    terminal_escape(message, line);
}

static void format_json(const char *now, enum log_level level, struct slice message,
                        struct buf *line)
{
    OWNED(buf_free) struct buf object = BUF(line->limit);

    buf_printf(&object, "{\"time\":\"%s\",\"level\":\"%s\",\"program\":\"%s\",\"message\":", now,
               level_names[level], program_name);
    json_quote(message, &object);
    buf_add_byte(&object, '}');
    json_to_ascii(buf_slice(&object), line);
    line->failed |= !buf_ok(&object);
}

/* One write that a pipe takes whole, so that lines of different threads and processes do not mix.
 * A message that escapes make too long for that loses its end. */
static void write_line(enum log_level level, struct slice message)
{
    OWNED(buf_free) struct buf line = BUF(8 * MESSAGE_SIZE);
    char now[TIME_TEXT_SIZE];

    time_format(clock_wall_ms(), now);
    do {
        buf_clear(&line);
        (line_format == LOG_JSON ? format_json : format_text)(now, level, message, &line);
        buf_add_byte(&line, '\n');
        message.len = message.len * 3 / 4;
    } while (line.len > PIPE_BUF);

    while (buf_ok(&line) && write(STDERR_FILENO, line.ptr, line.len) < 0 && errno == EINTR)
        continue;
}

#ifdef __GLIBC__
static ssize_t log_printed(void *context, const char *bytes, size_t len)
{
    (void)context;
    for (struct slice rest = slice_make(bytes, len); rest.len > 0;) {
        struct slice line = slice_take_until(&rest, '\n');

        if (line.len > 0)
            write_line(LOG_WARNING, slice_head(line, MESSAGE_SIZE));
    }
    return (ssize_t)len;
}

/* Not through a pipe and a thread, which would lose the last words before an abort. */
static void adopt_stderr(void)
{
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = log_printed });

    if (!stream)
        return;
    setlinebuf(stream);
    stderr = stream;
}
#else
static void adopt_stderr(void)
{
}
#endif

void log_set_format(enum log_format format)
{
    if (format == LOG_JSON && line_format != LOG_JSON)
        adopt_stderr();
    line_format = format;
}

void log_line(enum log_level level, const char *format, ...)
{
    if (!log_enabled(level))
        return;

    char message[MESSAGE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    write_line(level, slice_of(message));
}

void log_failure(enum log_level level, const char *doing, const struct err *err)
{
    log_line(level, "%s: %s%s%s", doing, err->message, err->hint[0] ? ". " : "", err->hint);
}
