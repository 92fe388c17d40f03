#include "broker/audit_csv.h"

#include <inttypes.h>

#include "common/audit/head.h"
#include "common/encoding.h"
#include "common/json.h"
#include "common/json_memory.h"
#include "store/store.h"

/* A last column, `details`, has the other members. People's formulas refer to these by place. */
static const char *const COLUMNS[] = {
    "seq",     "time",   "type",     "actor",      "reason",      "token_id",
    "subject", "scope",  "scopes",   "secret",     "method",      "scheme",
    "host",    "port",   "path",     "rule",       "decision",    "outcome",
    "code",    "status", "bytes_up", "bytes_down", "duration_ms", "request_id",
};

void audit_csv_heading(struct buf *out)
{
    for (size_t i = 0; i < COUNT(COLUMNS); i++)
        buf_printf(out, "%s,", COLUMNS[i]);
    buf_add(out, S("details\r\n"));
}

/* Spreadsheets take full-width signs too. An apostrophe gets another, so that taking one off always
 * gives the text back. */
static bool starts_with_sign(struct slice text)
{
    static const char *const wide[] = {
        "\uff1d", "\uff0b", "\uff0d", "\uff20", "\u00a0", "\u3000"
    };

    for (size_t i = 0; i < COUNT(wide); i++) {
        if (slice_starts(text, slice_of(wide[i])))
            return true;
    }
    return text.len > 0 && ascii_in(text.ptr[0], "=+-@'");
}

/* Where the separator is the semicolon, as in much of Europe, a spreadsheet ignores our quotes. It
 * starts a cell after each semicolon and line feed, and may trim or unquote it. */
static bool would_start_formula(struct slice rest)
{
    while (rest.len > 0 && ascii_in(rest.ptr[0], " \""))
        rest = slice_skip(rest, 1);
    return starts_with_sign(rest);
}

static void add_text(struct slice text, struct buf *out)
{
    buf_add_byte(out, '"');
    if (text.len > 0 && (text.ptr[0] <= ' ' || starts_with_sign(text)))
        buf_add_byte(out, '\'');
    while (text.len > 0) {
        size_t len = 0;

        while (len < text.len && !ascii_in(text.ptr[len], "\";\n"))
            len++;
        terminal_escape(slice_head(text, len), out);
        if (len == text.len)
            break;
        buf_add_byte(out, text.ptr[len]);
        if (text.ptr[len] == '"')
            buf_add_byte(out, '"');
        else if (would_start_formula(slice_skip(text, len + 1)))
            buf_add_byte(out, '\'');
        text = slice_skip(text, len + 1);
    }
    buf_add_byte(out, '"');
}

/* JSON lets these stand as they are, and add_text would change what it says. */
static int keep_json(const char *bytes, size_t len, void *out)
{
    for (size_t i = 0; i < len; i++) {
        if (bytes[i] == 0x7f || bytes[i] == ';')
            buf_printf(out, "\\u%04X", (unsigned)bytes[i]);
        else
            buf_add_byte(out, (uint8_t)bytes[i]);
    }
    return buf_ok(out) ? 0 : -1;
}

static bool add_cell(const json_t *value, struct buf *out)
{
    if (json_is_string(value)) {
        add_text(json_slice(value), out);
    } else if (json_is_integer(value)) {
        buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (value && !json_is_null(value)) {
        OWNED(buf_free) struct buf json = BUF(6 * EVENT_MAX_SIZE);

        /* In ASCII, so that it is still JSON once control codes are escaped. */
        if (json_dump_callback(value, keep_json, &json,
                               JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII) != 0)
            return false;
        add_text(buf_slice(&json), out);
    }
    return true;
}

bool audit_csv_row(struct slice line, struct buf *out, struct err *err)
{
    OWNED(json_release) json_t *event = NULL;

    if (!json_try_parse(line, JSON_ALLOW_NUL, &event, NULL, err))
        return false;
    if (!json_is_object(event)) {
        err_set(err, &ERR_STORE_DAMAGED, "audit event %" PRId64 " cannot be read", line_seq(line));
        return fail_hint(err, "Run `locum audit verify` to find what was changed.");
    }
    for (size_t i = 0; i < COUNT(COLUMNS); i++) {
        if (!add_cell(json_object_get(event, COLUMNS[i]), out))
            return fail_memory(err);
        buf_add_byte(out, ',');
        json_object_del(event, COLUMNS[i]);
    }
    if (json_object_size(event) > 0 && !add_cell(event, out))
        return fail_memory(err);
    buf_add(out, S("\r\n"));
    return true;
}
