/* common/policy/condition.h: "KEY=VALUE[,VALUE]" in a rule, which looks inside the request.
 *
 * For each key a request has a list of values, such as its root fields; or it is certainly about
 * something else; or it is unreadable. */
#pragma once
#include "common/arena.h"
#include "common/policy/aws.h"
#include "common/policy/git_push.h"
#include "common/policy/graphql.h"
#include "common/policy/json_field.h"
#include "common/policy/mcp.h"

#define RULE_MAX_CONDITIONS 8
#define CONDITION_REASON_SIZE 192
/* An agent can choose both the values and, in a child token, the patterns. */
#define CONDITIONS_MAX_WORK (32 * MIB)

struct condition {
    const struct condition_kind *kind;
    const char *key;
    const char *value; /* patterns, with commas between */
};

enum content_format {
    FORMAT_GRAPHQL,
    FORMAT_GIT_PUSH,
    FORMAT_MCP,
    FORMAT_JSON_FIELDS,
    FORMAT_AWS,
    FORMAT_COUNT,
};

/* For a set of them. */
#define FORMAT_BIT(format) (1U << (format))

/* What has been found out about one request. Each format is read once, when first asked about.
 * Start with all but content zeroed. */
struct findings {
    struct content content;
    struct format_reading {
        bool tried;
        enum reading result;
        struct err failure;
    } readings[FORMAT_COUNT];
    struct graphql_summary graphql;
    struct git_push push;
    struct mcp_summary mcp;
    struct json_fields json;
    struct aws_request aws;
    struct buf aws_values;              /* of the condition that was last tried */
    size_t held_count;                  /* of the conditions of the allowance that was last tried */
    size_t work;                        /* steps spent comparing; past the most, it is unreadable */
    char reason[CONDITION_REASON_SIZE]; /* as in "this is a mutation" */
};

void findings_free(struct findings *findings);

/* Reads it in that format, unless that has been tried. */
enum reading findings_read(struct findings *findings, enum content_format format);

/* *out lives in arena. Refuses an unknown key, and a value that nothing could match. */
MUST_USE bool condition_parse(struct slice key, struct slice value, struct arena *arena,
                              struct condition *out, struct err *err);

enum content_format condition_format(const struct condition *condition);

/* For allowing: it is readable, and each of its values fits. If not, sets findings->reason. */
bool condition_must_hold(const struct condition *condition, struct findings *findings);

/* For denying: it is unreadable, or a value fits in any letter case. If so, sets the reason. */
bool condition_may_hold(const struct condition *condition, struct findings *findings);

/* If not, sets the reason. */
bool condition_can_read(const struct condition *condition, struct findings *findings);

/* Appends the values that an allowance must fit, with a '\n' after each. They are the agent's, and
 * may hold ',' and '*'. False if the request is unreadable or about something else. */
bool condition_list_values(const struct condition *condition, struct findings *findings,
                           struct buf *out);
