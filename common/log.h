/* common/log.h: one line a message on standard error, with control codes escaped. Any thread. */
#pragma once
#include "common/err.h"

enum log_level {
    LOG_ERROR,
    LOG_WARNING,
    LOG_INFO,
    LOG_DEBUG,
};

enum log_format {
    LOG_TEXT,
    LOG_JSON,
};

/* By enum log_format; ends with NULL. */
extern const char *const LOG_FORMAT_NAMES[];

/* Call before starting threads. In JSON, what libraries print to `stderr` is logged too. */
void log_set_format(enum log_format format);

/* program is borrowed for good. Call before starting threads. */
void log_init(const char *program, enum log_level level);

/* "error", "warning", "info" or "debug". */
MUST_USE bool log_level_parse(const char *name, enum log_level *out);
const char *log_level_name(enum log_level level);

bool log_enabled(enum log_level level);
PRINTF_LIKE(2, 3) void log_line(enum log_level level, const char *format, ...);

/* "doing: message. hint" */
void log_failure(enum log_level level, const char *doing, const struct err *err);
