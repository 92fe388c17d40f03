#include "clients/cli/table.h"

#include <unistd.h>

#include "clients/output.h"
#include "clients/terminal.h"
#include "common/clock.h"

#define TEXT_MAX_LEN (4 * MIB)
#define COLUMN_GAP 2
#define INDENT 2
#define COLUMN_MAX_WIDTH 60 /* in a pipe, a longer cell pushes its own row along, and no other */
#define COLUMN_MIN_WIDTH 24 /* on a terminal, none is squeezed further: an id stays whole */

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void format_plain(const json_t *value, struct buf *out)
{
    if (json_is_string(value))
        buf_add(out, json_slice(value));
    else if (json_is_boolean(value))
        buf_add_string(out, json_is_true(value) ? "yes" : "no");
    else if (json_is_integer(value))
        buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_object(value) || json_is_array(value))
        json_write(value, out);
}

void format_time(const json_t *value, struct buf *out)
{
    struct slice time = json_slice(value);

    buf_add(out, slice_take_until(&time, '.'));
    if (time.len)
        buf_add_byte(out, 'Z');
}

void format_seconds(const json_t *value, struct buf *out)
{
    char text[DURATION_TEXT_SIZE];
    int64_t ms;

    if (__builtin_mul_overflow(json_integer_value(value), SECOND_MS, &ms))
        return;
    duration_format(ms, text);
    buf_add_string(out, text);
}

static const json_t *field_value(const struct field *field, const json_t *object)
{
    return field->key ? json_object_get(object, field->key) : object;
}

/* Anything but an array counts as a list of one, or of none if it is absent or null. */
static const json_t *member_at(const json_t *value, size_t index)
{
    if (json_is_array(value))
        return json_array_get(value, index);
    return index == 0 && !json_is_null(value) ? value : NULL;
}

static void add_member(const struct field *field, const json_t *member, struct buf *out)
{
    OWNED(buf_free) struct buf raw = BUF(TEXT_MAX_LEN);

    (field->format ? field->format : format_plain)(member, &raw);
    terminal_escape_for(STDOUT_FILENO, buf_slice(&raw), out);
    if (!buf_ok(&raw) || !buf_ok(out))
        output_note_no_memory();
}

static void add_cell(const struct field *column, const json_t *row, struct buf *out)
{
    const json_t *value = field_value(column, row);

    for (size_t i = 0; member_at(value, i); i++) {
        if (i > 0)
            buf_add_string(out, ", ");
        add_member(column, member_at(value, i), out);
    }
}

static bool is_among(struct slice word, const char *words)
{
    for (struct slice rest = slice_of(words); rest.len;) {
        if (slice_equal_nocase(slice_take_until(&rest, ' '), word))
            return true;
    }
    return false;
}

/* Only Locum's own verdicts are coloured, so that an agent cannot choose how its text looks. */
static enum style style_of(const struct field *field, struct slice text)
{
    struct slice word = slice_take_until(&text, ' ');
    uint64_t status;

    if (!is_among(slice_of(field->label), "state result decision"))
        return STYLE_PLAIN;
    if (slice_to_u64(word, 999, &status)) /* of HTTP, before the cause of a refusal or a failure */
        return text.len ? STYLE_BAD : status < 400 ? STYLE_GOOD : STYLE_CAUTION;
    if (is_among(word, "active allow allowed approved ready"))
        return STYLE_GOOD;
    if (is_among(word, "deny denied refused revoked failed"))
        return STYLE_BAD;
    if (is_among(word, "pending held needs"))
        return STYLE_CAUTION;
    return is_among(word, "expired used cancelled") ? STYLE_FAINT : STYLE_PLAIN;
}

/* As text_take_line, but a long word of ASCII stays whole, to be copied. With no blank of any
 * kind, it cannot pass for a line of Locum's own where the terminal folds it. */
static struct slice take_value_line(struct slice *text, size_t room)
{
    struct slice rest = *text;
    struct slice word = slice_take_until(&rest, ' ');
    bool stays_whole = word.len > room;

    for (size_t i = 0; i < word.len && stays_whole; i++)
        stays_whole = word.ptr[i] < 0x80;
    if (!stays_whole)
        return text_take_line(text, room);
    *text = rest;
    return word;
}

/* Prints label, and then value from the column start, folded to fit the screen. */
static void print_labelled(struct span label, size_t start, struct slice value, enum style style)
{
    size_t screen = terminal_columns(STDOUT_FILENO);
    struct span line[] = { label, { start - label.gap - label.text.len, S(""), style } };
    size_t room = screen >= start + INDENT + 2 ? screen - start : SIZE_MAX;

    line[1].text = take_value_line(&value, room);
    print_spans(line, COUNT(line));
    while (value.len)
        print_spans(&(struct span){ start + INDENT, take_value_line(&value, room - INDENT), style },
                    1);
}

/* The first `beside` columns stand side by side, and the others each take a line below. */
struct layout {
    size_t widths[TABLE_MAX_COLUMNS];
    size_t count, beside;
    bool folds;
};

static void measure_rows(struct table *table, const json_t *rows, size_t widest)
{
    OWNED(buf_free) struct buf cell = BUF(TEXT_MAX_LEN);

    for (size_t i = 0; i < TABLE_MAX_COLUMNS && table->columns[i].label; i++) {
        table->widths[i] = size_max(table->widths[i], strlen(table->columns[i].label));
        for (size_t row = 0; row < json_array_size(rows); row++) {
            buf_clear(&cell);
            add_cell(&table->columns[i], json_array_get(rows, row), &cell);
            size_t width = text_width(buf_slice(&cell));

            if (width <= widest)
                table->widths[i] = size_max(table->widths[i], width);
        }
    }
}

/* Of the columns side by side, if none were wider than cap. */
static size_t row_width(const struct layout *layout, size_t cap)
{
    size_t width = 0;

    for (size_t i = 0; i < layout->beside; i++)
        width += size_min(layout->widths[i], cap) + (i ? COLUMN_GAP : 0);
    return width;
}

static struct layout lay_out(const struct table *table, size_t screen)
{
    struct layout layout = { .folds = screen > 0 };
    size_t cap = COLUMN_MIN_WIDTH;

    while (layout.count < TABLE_MAX_COLUMNS && table->columns[layout.count].label)
        layout.count++;
    layout.beside = layout.count;
    memcpy(layout.widths, table->widths, sizeof layout.widths);
    if (!layout.folds)
        return layout;
    while (layout.beside > 1 && row_width(&layout, cap) > screen)
        layout.beside--;
    while (cap < screen && row_width(&layout, cap + 1) <= screen)
        cap++;
    for (size_t i = 0; i < layout.beside; i++)
        layout.widths[i] = size_min(layout.widths[i], cap);
    return layout;
}

/* Prints the next line of each cell, and consumes it. Returns whether any has more. */
static bool print_cells(const struct layout *layout, struct span *cells)
{
    struct span line[TABLE_MAX_COLUMNS];
    size_t count = 0, gap = 0;
    bool more = false;

    for (size_t i = 0; i < layout->beside; i++) {
        size_t width = layout->widths[i];
        struct slice text =
            text_take_line(&cells[i].text, layout->folds ? size_max(width, 2) : SIZE_MAX);

        if (text.len) {
            line[count++] = (struct span){ gap, text, cells[i].style };
            gap = 0;
        }
        gap += width - size_min(text_width(text), width) + COLUMN_GAP;
        more = more || cells[i].text.len;
    }
    print_spans(line, count);
    return more;
}

static void print_headings(const struct field *columns, const struct layout *layout)
{
    struct span cells[TABLE_MAX_COLUMNS];

    for (size_t i = 0; i < layout->beside; i++)
        cells[i] = (struct span){ 0, slice_of(columns[i].label), STYLE_HEADING };
    print_cells(layout, cells);
}

static void print_row(const struct field *columns, const struct layout *layout, const json_t *row)
{
    struct buf texts[TABLE_MAX_COLUMNS];
    struct span cells[TABLE_MAX_COLUMNS];
    size_t start = 0;

    for (size_t i = 0; i < layout->count; i++) {
        texts[i] = BUF(TEXT_MAX_LEN);
        add_cell(&columns[i], row, &texts[i]);
        struct slice text = buf_slice(&texts[i]);

        cells[i] = text.len ? (struct span){ 0, text, style_of(&columns[i], text) }
                            : (struct span){ 0, S("-"), STYLE_FAINT };
        if (i >= layout->beside)
            start = size_max(start, INDENT + strlen(columns[i].label) + COLUMN_GAP);
    }
    while (print_cells(layout, cells))
        continue;
    for (size_t i = 0; i < layout->count; i++) {
        if (i >= layout->beside && texts[i].len)
            print_labelled((struct span){ INDENT, slice_of(columns[i].label), STYLE_FAINT }, start,
                           cells[i].text, cells[i].style);
        buf_free(&texts[i]);
    }
}

void table_print_rows(struct table *table, const json_t *rows)
{
    size_t count = json_array_size(rows);
    size_t screen = terminal_columns(STDOUT_FILENO);

    measure_rows(table, rows, screen ? SIZE_MAX : COLUMN_MAX_WIDTH);
    struct layout layout = lay_out(table, screen);

    if (count > 0 && table->row_count == 0)
        print_headings(table->columns, &layout);
    for (size_t i = 0; i < count; i++)
        print_row(table->columns, &layout, json_array_get(rows, i));
    table->row_count += count;
}

void print_fields(const struct field *fields, const json_t *object)
{
    size_t start = 0;

    for (const struct field *field = fields; field->label; field++)
        start = size_max(start, strlen(field->label) + COLUMN_GAP);

    for (const struct field *field = fields; field->label; field++) {
        const json_t *value = field_value(field, object);

        for (size_t i = 0; member_at(value, i); i++) {
            OWNED(buf_free) struct buf text = BUF(TEXT_MAX_LEN);

            add_member(field, member_at(value, i), &text);
            if (text.len)
                print_labelled((struct span){ 0, slice_of(i ? "" : field->label), STYLE_HEADING },
                               start, buf_slice(&text), style_of(field, buf_slice(&text)));
        }
    }
}
