/* clients/output.h: all that the command line prints. Each line goes through terminal_escape, so
 * text from a broker or an agent can be formatted straight in.
 *
 * A failure to write to standard output is remembered, and output_flush reports it. */
#pragma once
#include "common/json.h"

/* The reader left, as `head` does: a failure that deserves no message. */
extern const struct err_kind ERR_OUTPUT_CLOSED;

PRINTF_LIKE(1, 2) void print_line(const char *format, ...);
void print_blank_line(void);

/* Each line of text, after indent. */
void print_lines(const char *indent, const char *text);

/* As print_line, after margin. A line too long for the terminal goes on after the margin
 * continued, of the same width, so that no part of it can pass for a line of Locum's own. */
void print_quoted(const char *margin, const char *continued, struct slice text);

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_BAD,
    STYLE_CAUTION,
};

struct span {
    size_t gap; /* the spaces before it */
    struct slice text;
    enum style style; /* shown only where colour is wanted */
};

/* One line. */
void print_spans(const struct span *spans, size_t count);

/* On one line and in ASCII, which no terminal acts on. */
void print_json(const json_t *value);

/* For a caller that could not build what it was to print. */
void output_note_no_memory(void);

MUST_USE bool output_flush(struct err *err);

/* These write to standard error, from any thread. */
PRINTF_LIKE(1, 2) void print_note(const char *format, ...);
PRINTF_LIKE(1, 2) void print_warning(const char *format, ...);
void print_json_note(const json_t *value);
void print_failure(const struct err *err);

/* A line on standard error that the next replaces and other output clears, as does empty text.
 * It is shown only on a terminal, by a job in the foreground. */
void print_status(struct slice text);
