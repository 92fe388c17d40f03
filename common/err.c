#include "common/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/disk.h"
#include "common/encoding.h"

const struct err_kind ERR_INVALID = { "invalid_request", 400 };
const struct err_kind ERR_NOT_SUPPORTED = { "not_supported", 400 };
const struct err_kind ERR_TOKEN_MISSING = { "token_missing", 401 };
const struct err_kind ERR_TOKEN_INVALID = { "token_invalid", 401 };
const struct err_kind ERR_TOKEN_EXPIRED = { "token_expired", 401 };
const struct err_kind ERR_TOKEN_REVOKED = { "token_revoked", 401 };
const struct err_kind ERR_SCOPE_DENIED = { "scope_denied", 403 };
const struct err_kind ERR_FOREIGN_CREDENTIAL = { "foreign_credential", 403 };
const struct err_kind ERR_AMBIGUOUS_CREDENTIAL = { "ambiguous_credential", 403 };
const struct err_kind ERR_ADDRESS_BLOCKED = { "address_blocked", 403 };
const struct err_kind ERR_NOT_FOUND = { "not_found", 404 };
const struct err_kind ERR_CONFLICT = { "conflict", 409 };
const struct err_kind ERR_TOO_LARGE = { "too_large", 413 };
const struct err_kind ERR_INTERNAL = { "internal_error", 500 };

/* Through a copy, since the arguments may point into the text that is being replaced. */
PRINTF_LIKE(3, 0)
static void format_into(char *out, size_t size, const char *format, va_list arguments)
{
    char text[sizeof(((struct err *)NULL)->message)] = "";
    vsnprintf(text, size_min(size, sizeof(text)), format, arguments);
    memcpy(out, text, strlen(text) + 1);
}

static void append(char *out, size_t size, const char *text)
{
    size_t used = strlen(out);
    size_t len = size_min(strlen(text), size - 1 - used);
    memcpy(out + used, text, len);
    out[used + len] = '\0';
}

void err_set(struct err *err, const struct err_kind *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_into(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    err->kind = kind;
    err->hint[0] = '\0';
    err->retry_after_seconds = 0;
    err->approval_id[0] = '\0';
}

void err_set_hint(struct err *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_into(err->hint, sizeof(err->hint), format, arguments);
    va_end(arguments);
}

void err_add_context(struct err *err, const char *format, ...)
{
    struct err cause = *err;
    va_list arguments;

    va_start(arguments, format);
    format_into(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    append(err->message, sizeof(err->message), ": ");
    append(err->message, sizeof(err->message), cause.message);
}

void err_set_errno(struct err *err, const char *format, ...)
{
    int number = errno;
    char action[sizeof(err->message)], text[128];
    va_list arguments;

    va_start(arguments, format);
    format_into(action, sizeof(action), format, arguments);
    va_end(arguments);
    err_set(err, &ERR_INTERNAL, "%s: %s", action, strerror_r(number, text, sizeof(text)));
    if (disk_refused(number))
        err_set_hint(err, DISK_FULL_HINT);
    errno = number;
}

static void write_whole_message(const struct err *err, struct buf *out)
{
    buf_add(out, S("\"Locum: "));
    json_escape(slice_of(err->message), out);
    buf_add_string(out, err->hint[0] ? ". " : ".");
    json_escape(slice_of(err->hint), out);
    buf_add_byte(out, '"');
}

void err_write_problem(const struct err *err, struct slice request_id, struct buf *out)
{
    err_write_problem_as(err, request_id, false, out);
}

void err_write_problem_as(const struct err *err, struct slice request_id, bool nested,
                          struct buf *out)
{
    buf_printf(out, "{\"type\":\"about:blank\",\"title\":\"%s\",\"status\":%u,\"code\":",
               http_status_text(err->kind->status), err->kind->status);
    json_quote(slice_of(err->kind->code), out);
    buf_add(out, S(",\"detail\":"));
    json_quote(slice_of(err->message), out);
    buf_add(out, S(",\"hint\":"));
    json_quote(slice_of(err->hint), out);
    buf_add(out, S(",\"request_id\":"));
    json_quote(request_id, out);
    if (err->approval_id[0]) {
        buf_add(out, S(",\"approval_id\":"));
        json_quote(slice_of(err->approval_id), out);
    }
    buf_add(out, S(",\"message\":"));
    write_whole_message(err, out);
    buf_add(out, S(",\"error\":"));
    if (nested)
        buf_printf(out, "{\"code\":\"%s\",\"message\":", err->kind->code);
    write_whole_message(err, out);
    buf_add(out, nested ? S("}}\n") : S("}\n"));
}

const char *http_status_text(unsigned status)
{
    static const struct {
        unsigned status;
        const char *text;
    } phrases[] = {
        { 100, "Continue" },
        { 200, "OK" },
        { 201, "Created" },
        { 202, "Accepted" },
        { 204, "No Content" },
        { 206, "Partial Content" },
        { 301, "Moved Permanently" },
        { 302, "Found" },
        { 304, "Not Modified" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 405, "Method Not Allowed" },
        { 407, "Proxy Authentication Required" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 413, "Content Too Large" },
        { 415, "Unsupported Media Type" },
        { 429, "Too Many Requests" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
        { 504, "Gateway Timeout" },
    };

    for (size_t i = 0; i < COUNT(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].text;
    }
    return status >= 400 ? "Error" : "";
}
