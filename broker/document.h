/* broker/document.h: reading and building JSON documents that are already trusted. */
#pragma once
#include "common/json.h"

/* A list of keys for json_check_keys. */
#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* NULL, or 0, if the key is absent or of another type. */
const char *document_string(const json_t *document, const char *key);
int64_t document_int(const json_t *document, const char *key);

/* Whether the key is there and not null. */
bool document_has(const json_t *document, const char *key);

#define TIME_NEVER INT64_MAX

/* RFC 3339, or null for TIME_NEVER. Caller owns it; NULL without memory. */
MUST_USE json_t *time_to_json(int64_t wall_ms);

/* Milliseconds at that key as RFC 3339, or null if it is absent. Caller owns it. */
MUST_USE json_t *document_time(const json_t *document, const char *key);

/* Takes value, and reads NULL as a lack of memory. */
MUST_USE bool document_set(json_t *document, const char *key, json_t *value, struct err *err);

/* Copies those of keys that from has, null or not. */
MUST_USE bool document_copy(json_t *to, const json_t *from, const char *const *keys,
                            struct err *err);

/* Arrays of strings, as sets that keep their order. */
size_t strings_find(const json_t *strings, const char *string); /* its size if not there */
bool strings_have(const json_t *strings, const char *string);
/* Reads a NULL string as a lack of memory. */
MUST_USE bool strings_add(json_t *strings, const char *string, struct err *err);

/* As json_get_array, for an array of strings. */
MUST_USE bool json_get_strings(const json_t *object, const char *key, size_t max_count,
                               json_t **out, struct err *err);
