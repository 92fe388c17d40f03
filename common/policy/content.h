/* common/policy/content.h: the parts of a request that conditions look into. */
#pragma once
#include "common/err.h"

#define POLICY_BODY_MAX_LEN MIB
/* For JSON fields and MCP: a prompt with its history and images is far longer. */
#define POLICY_JSON_MAX_LEN (32 * MIB)

/* The values of the headers that say what a request to AWS is for. One that is there twice is "\n".
 */
struct aws_headers {
    struct slice authorization, target, copy_source;
};

/* All borrowed. */
struct content {
    const char *host; /* may be NULL */
    struct slice method, path;
    struct slice query; /* as sent, with its '?' */
    struct slice type;
    struct slice body; /* of a push, the decoded start is enough: up to the pack's signature */
    struct slice mcp_method, mcp_name; /* the headers that repeat an MCP message's */
    struct aws_headers aws;
    bool host_may_name_bucket; /* it is one of many that an AWS secret's wildcard covers */
    bool overrides_method;
    bool is_coded;
    bool is_sketch;    /* an MCP call with no arguments, to ask if any could be allowed */
    bool is_websocket; /* so what matters comes later, in messages */
};

/* What came of reading a request in some format. */
enum reading {
    READING_UNSURE,    /* with an error: a server might find anything in it */
    READING_UNRELATED, /* with an error: it is certainly something else */
    READING_SURE,
};

/* Fails unless the body is of type application/json, in UTF-8, uncoded and within max_len. */
MUST_USE bool content_check_json(const struct content *content, size_t max_len, struct err *err);

/* Consumes the next "NAME=VALUE" of a query. Some servers split at ';' too, and so does this. */
struct slice query_take_parameter(struct slice *query);

/* Whether the URL has a parameter that some server would take for that member of the body. */
bool content_has_parameter_like(const struct content *content, struct slice name);
