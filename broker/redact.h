/* broker/redact.h: keeping credentials that someone pasted in out of the audit and the log.
 * They are known by their look: token strings, identities' keys, JWTs, and placeholders in the
 * default shape or a preset's. */
#pragma once
#include "common/id.h"
#include "common/json.h"

/* These overwrite all but the prefix with '*'. */
void redact(uint8_t *text, size_t len);
void redact_string(char *text);

/* A redacted copy, with '?' for malformed UTF-8. Caller owns it; NULL without memory. */
MUST_USE json_t *redact_to_json(struct slice text);

/* document itself, or if need be a redacted copy. NULL is a lack of memory. Caller owns *out. */
MUST_USE bool redact_document(json_t *document, json_t **out, struct err *err);

/* For what is kept as it is given, such as a name. what names it in the error. */
MUST_USE bool redact_refuse(const char *what, struct slice text, struct err *err);
