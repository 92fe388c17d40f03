/* clients/terminal.h: what a terminal can show, and how much room text takes on it. */
#pragma once
#include "common/buf.h"

/* The width of the terminal at fd, or $COLUMNS; 0 if it is no terminal, or of no known width. */
size_t terminal_columns(int fd);

/* Whether fd is a terminal that acts on escape sequences. */
bool terminal_is_smart(int fd);

/* The same, and NO_COLOR is unset or empty. */
bool terminal_wants_colour(int fd);

/* terminal_escape, for output to fd. If that is a terminal and the locale is not UTF-8, all but
 * ASCII is spelt out too: there, the bytes of an ordinary letter can be a control code. */
void terminal_escape_for(int fd, struct slice text, struct buf *out);

/* These take text that has been escaped, and count in cells. */
size_t text_width(struct slice text);
/* The longest start of text that fits, in whole characters. */
struct slice text_fit(struct slice text, size_t width);
/* Consumes a line of at most width, which is 2 or more, ending it at a space if it can. */
struct slice text_take_line(struct slice *text, size_t width);
