/* common/err.h: a failure, with its cause and the next step. Never put a secret in one. */
#pragma once
#include "common/buf.h"

/* A kind of failure: its stable name in APIs and its HTTP status. Compared by address.
 * A module defines the kinds that only it raises. */
struct err_kind {
    const char *code;
    unsigned status;
};

extern const struct err_kind ERR_INVALID;       /* 400 invalid_request */
extern const struct err_kind ERR_NOT_SUPPORTED; /* 400 not_supported */
extern const struct err_kind ERR_TOKEN_MISSING; /* 401, as are the next three */
extern const struct err_kind ERR_TOKEN_INVALID;
extern const struct err_kind ERR_TOKEN_EXPIRED;
extern const struct err_kind ERR_TOKEN_REVOKED;
extern const struct err_kind ERR_SCOPE_DENIED; /* 403, as are the next three */
extern const struct err_kind ERR_FOREIGN_CREDENTIAL;
extern const struct err_kind ERR_AMBIGUOUS_CREDENTIAL;
extern const struct err_kind ERR_ADDRESS_BLOCKED;
extern const struct err_kind ERR_NOT_FOUND; /* 404 */
extern const struct err_kind ERR_CONFLICT;  /* 409 */
extern const struct err_kind ERR_TOO_LARGE; /* 413 */
extern const struct err_kind ERR_INTERNAL;  /* 500 internal_error */

struct err {
    const struct err_kind *kind;
    char message[512];            /* the cause: lower case, no full stop */
    char hint[384];               /* what to do next: a sentence, or empty */
    unsigned retry_after_seconds; /* 0 unless it is known when to try again */
    char approval_id[32];         /* of the approval that it is about, or empty */
};

PRINTF_LIKE(3, 4)
void err_set(struct err *err, const struct err_kind *kind, const char *format, ...);
PRINTF_LIKE(2, 3) void err_set_hint(struct err *err, const char *format, ...);
PRINTF_LIKE(2, 3) void err_add_context(struct err *err, const char *format, ...);
PRINTF_LIKE(2, 3) void err_set_errno(struct err *err, const char *format, ...);

static inline bool err_false(void)
{
    return false;
}

/* Each of these is false, for `return fail(...)`. They are macros so that analysers see it. */

/* fail(err, kind, format, ...): sets the kind and message, and clears the hint. */
#define fail(...) (err_set(__VA_ARGS__), err_false())
/* fail_hint(err, format, ...): adds the hint to a failure already set. */
#define fail_hint(...) (err_set_hint(__VA_ARGS__), err_false())
/* fail_context(err, format, ...): puts "context: " before the message. */
#define fail_context(...) (err_add_context(__VA_ARGS__), err_false())
/* fail_errno(err, format, ...): an internal error, with ": " and errno's text appended. */
#define fail_errno(...) (err_set_errno(__VA_ARGS__), err_false())
#define fail_memory(err) fail(err, &ERR_INTERNAL, "out of memory")
/* fail_buf(err, buf, kind, format, ...): for a buffer that has failed. The message is for its
 * limit, and is not used if it lacked memory. */
#define fail_buf(err, buf, ...) ((buf)->overflowed ? fail(err, __VA_ARGS__) : fail_memory(err))

/* Appends err as an RFC 9457 document, with `message` and `error` for clients that print those. */
void err_write_problem(const struct err *err, struct slice request_id, struct buf *out);

/* The same. nested: `error` is an object with `message` and `code`, as OpenAI's SDKs need. */
void err_write_problem_as(const struct err *err, struct slice request_id, bool nested,
                          struct buf *out);

/* The reason phrase of a common status. */
const char *http_status_text(unsigned status);
