/* common/policy/json_field.h: the value of a field in a request's JSON body. */
#pragma once
#include "common/policy/content.h"

#define JSON_FIELD_MAX_DEPTH 8
#define JSON_FIELD_MAX_ITEMS 100
#define JSON_FIELD_VALUE_MAX_LEN 256

/* A child token's rules are an agent's own, so they must not decide how long a request takes. */
#define JSON_FIELDS_MAX 16
#define JSON_FIELDS_MAX_WORK (4 * POLICY_JSON_MAX_LEN)

/* Those that were asked for in one request. Start with it zeroed. */
struct json_fields {
    struct slice body; /* once it has been checked */
    size_t count, work;
    struct json_field {
        struct slice path;
        struct buf values;
        bool is_in_url;
    } items[JSON_FIELDS_MAX];
};

void json_fields_free(struct json_fields *fields);

/* Names with dots between. */
bool json_field_path_is_valid(struct slice path);

/* Comes first. Fails unless the body is a JSON object, or there is none. */
MUST_USE bool json_fields_start(const struct content *content, struct json_fields *fields,
                                struct err *err);

/* *values has a '\n' after each, and lasts as fields does, which borrows path. */
enum reading json_fields_read(const struct content *content, struct json_fields *fields,
                              struct slice path, struct slice *values, struct err *err);
