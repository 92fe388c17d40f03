/* clients/cli/table.h: the admin API's objects, laid out for people. */
#pragma once
#include "common/json.h"

#define TABLE_MAX_COLUMNS 8

/* A column of a table, or a line of a description. A list of them ends with a NULL label.
 * One labelled State, Result or Decision is coloured by its first word. */
struct field {
    const char *label;
    const char *key; /* NULL: format gets the whole object */
    /* Appends the text. It is called for each member of an array. NULL: format_plain. */
    void (*format)(const json_t *value, struct buf *out);
};

/* Zeroed but for columns, it is ready. */
struct table {
    const struct field *columns;
    size_t widths[TABLE_MAX_COLUMNS];
    size_t row_count;
};

/* Prints an array of objects, after the headings if they are the first. Columns only ever widen,
 * so a long list can be printed a page at a time. In a pipe a row is a line. On a terminal long
 * cells are folded, and the last columns go below their row if there is no room beside it. */
void table_print_rows(struct table *table, const json_t *rows);

/* One labelled line for each field that has a value, and for each member of an array. */
void print_fields(const struct field *fields, const json_t *object);

/* The string at key, or "". */
const char *text_of(const json_t *object, const char *key);
/* The integer at key, or 0. */
json_int_t number_of(const json_t *object, const char *key);

void format_plain(const json_t *value, struct buf *out);
/* An RFC 3339 time, to the second. */
void format_time(const json_t *value, struct buf *out);
void format_seconds(const json_t *value, struct buf *out);
