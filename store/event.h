/* store/event.h: picks what the log is searched by out of an event's line, with no allocation.
 * Searching and verifying both read events this way, so they cannot disagree. */
#pragma once
#include "store/audit.h"

/* Each is a member's JSON text as the line has it, or empty. */
struct event {
    struct slice fields[AUDIT_FIELD_COUNT];
    struct slice seq, time, scopes;
};

const char *event_field_name(enum audit_field field);

/* Reads the compact JSON that Locum writes. It is safe on any bytes, but no validator. */
MUST_USE bool event_read(struct slice line, struct event *out);

/* Consumes the next member of a line, from its start. Both are JSON text: the key has its quotes.
 * False at the end, and where the line is malformed. */
MUST_USE bool event_take_member(struct slice *line, struct slice *key, struct slice *value);

/* Takes the quotes off a JSON value, and leaves its escapes. False if it is no string. */
MUST_USE bool event_unquote(struct slice *value);

/* -1 if it has none. */
int64_t event_time_ms(const struct event *event);

/* Consumes the next item from what is left of an array, such as event.scopes. */
MUST_USE bool event_take_item(struct slice *array, struct slice *item);

/* Appends the index term "FIELD=TEXT" for a JSON value. False if that is no string. */
MUST_USE bool event_term(enum audit_field field, struct slice value, struct buf *out);
