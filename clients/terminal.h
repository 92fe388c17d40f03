/* clients/terminal.h: what a terminal can show, and how much room text takes on it. */
#pragma once
#include "common/buf.h"

/* The width of the terminal at fd, or 0 if it is none. $COLUMNS overrides the terminal's word. */
size_t terminal_columns(int fd);

/* Whether fd is a terminal that acts on escape sequences. */
bool terminal_is_smart(int fd);

/* The same, and NO_COLOR is unset or empty. */
bool terminal_wants_colour(int fd);

/* These take text that has been through terminal_escape, and count in cells. */
size_t text_width(struct slice text);
/* The longest start of text that fits, in whole characters. */
struct slice text_fit(struct slice text, size_t width);
