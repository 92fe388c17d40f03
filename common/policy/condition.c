#include "common/policy/condition.h"

#include <stdio.h>

#include "common/encoding.h"
#include "common/policy/aws_condition.h"
#include "common/policy/graphql_request.h"
#include "common/policy/pattern.h"

struct condition_kind {
    const char *key; /* one that ends with a dot goes on with a field's path */
    enum content_format format;
    enum aws_key aws_key;
    bool (*is_choice)(struct slice choice);
    const char *choices_help;
    size_t values, values_to_allow; /* where in the findings its lists are; the second may be 0 */
    const char *reason;             /* goes before a value */
};

static enum reading sure_if(bool ok)
{
    return ok ? READING_SURE : READING_UNSURE;
}

static enum reading read_graphql(struct findings *findings, struct err *err)
{
    graphql_summary_init(&findings->graphql);
    return sure_if(graphql_read_request(&findings->content, &findings->graphql, err));
}

static enum reading read_push(struct findings *findings, struct err *err)
{
    return git_read_request(&findings->content, &findings->push, err);
}

static enum reading read_mcp(struct findings *findings, struct err *err)
{
    return sure_if(mcp_read_request(&findings->content, &findings->mcp, err));
}

static enum reading read_json(struct findings *findings, struct err *err)
{
    return sure_if(json_fields_start(&findings->content, &findings->json, err));
}

static enum reading read_aws(struct findings *findings, struct err *err)
{
    return sure_if(aws_read_request(&findings->content, &findings->aws, err));
}

static const struct {
    const char *name;
    enum reading (*read)(struct findings *findings, struct err *err);
    uint8_t separator; /* in its lists */
} formats[FORMAT_COUNT] = {
    [FORMAT_GRAPHQL] = { "GraphQL", read_graphql, ',' },
    [FORMAT_GIT_PUSH] = { "a git push", read_push, '\n' },
    [FORMAT_MCP] = { "MCP", read_mcp, '\n' },
    [FORMAT_JSON_FIELDS] = { "JSON", read_json, '\n' },
    [FORMAT_AWS] = { "a request to AWS", read_aws, '\n' },
};

void findings_free(struct findings *findings)
{
    graphql_summary_free(&findings->graphql);
    git_push_free(&findings->push);
    mcp_summary_free(&findings->mcp);
    json_fields_free(&findings->json);
    aws_request_free(&findings->aws);
    buf_free(&findings->aws_values);
}

enum reading findings_read(struct findings *findings, enum content_format format)
{
    struct format_reading *reading = &findings->readings[format];

    if (!reading->tried)
        reading->result = formats[format].read(findings, &reading->failure);
    reading->tried = true;
    return reading->result;
}

static bool is_text_pattern(struct slice choice)
{
    for (size_t i = 0; i < choice.len; i++) {
        if (choice.ptr[i] <= ' ' || choice.ptr[i] == 0x7F)
            return false;
    }
    return choice.len > 0 && utf8_is_valid(choice);
}

static bool is_name_pattern(struct slice choice)
{
    for (size_t i = 0; i < choice.len; i++) {
        if (choice.ptr[i] > 0x7F)
            return false;
    }
    return is_text_pattern(choice);
}

static bool is_ref_pattern(struct slice choice)
{
    for (size_t i = 0; i < choice.len; i++) {
        if (ascii_in(choice.ptr[i], "~^:?[\\"))
            return false;
    }
    return is_text_pattern(choice) && !slice_ends(choice, S("/")) &&
           (slice_starts(choice, S("refs/")) || slice_starts(choice, S("*")));
}

static bool is_field_pattern(struct slice choice)
{
    for (size_t i = 0; i < choice.len; i++) {
        if (!ascii_is_alnum(choice.ptr[i]) && !ascii_in(choice.ptr[i], "_*"))
            return false;
    }
    return choice.len > 0 && !ascii_is_digit(choice.ptr[0]);
}

static const struct condition_kind kinds[] = {
    {
        .key = "graphql.operation",
        .format = FORMAT_GRAPHQL,
        .is_choice = graphql_is_operation_type,
        .choices_help = "query, mutation or subscription",
        .values = offsetof(struct findings, graphql.operations),
        .reason = "this is a",
    },
    {
        .key = "graphql.field",
        .format = FORMAT_GRAPHQL,
        .is_choice = is_field_pattern,
        .choices_help = "the name of a root field, in which * is any text",
        .values = offsetof(struct findings, graphql.fields),
        .reason = "this has the root field",
    },
    {
        .key = "graphql.selects",
        .format = FORMAT_GRAPHQL,
        .is_choice = is_field_pattern,
        .choices_help = "the name of a field, in which * is any text",
        .values = offsetof(struct findings, graphql.selected),
        .reason = "this selects the field",
    },
    {
        .key = "git.ref",
        .format = FORMAT_GIT_PUSH,
        .is_choice = is_ref_pattern,
        .choices_help = "a ref's full name, such as refs/heads/main or refs/heads/agent/*",
        .values = offsetof(struct findings, push.refs),
        .reason = "this pushes to",
    },
    {
        .key = "git.action",
        .format = FORMAT_GIT_PUSH,
        .is_choice = git_is_action,
        .choices_help = "create, update or delete",
        .values = offsetof(struct findings, push.actions),
        .reason = "this push has the action",
    },
    {
        .key = "git.option",
        .format = FORMAT_GIT_PUSH,
        .is_choice = is_text_pattern,
        .choices_help = "a push option, in which * is any text",
        .values = offsetof(struct findings, push.options),
        .reason = "this push has the option",
    },
    {
        .key = "mcp.method",
        .format = FORMAT_MCP,
        .is_choice = is_name_pattern,
        .choices_help = "a method, such as tools/call or resources/*",
        .values = offsetof(struct findings, mcp.methods),
        .values_to_allow = offsetof(struct findings, mcp.wishes),
        .reason = "this has the method",
    },
    {
        .key = "mcp.tool",
        .format = FORMAT_MCP,
        .is_choice = is_name_pattern,
        .choices_help = "the name of a tool, in which * is any text",
        .values = offsetof(struct findings, mcp.tools),
        .reason = "this calls the tool",
    },
    {
        .key = "aws.service",
        .format = FORMAT_AWS,
        .aws_key = AWS_KEY_SERVICE,
        .is_choice = aws_is_name_choice,
        .choices_help = "a service in lower case, such as s3 or dynamodb",
        .reason = "this is for the service",
    },
    {
        .key = "aws.region",
        .format = FORMAT_AWS,
        .aws_key = AWS_KEY_REGION,
        .is_choice = aws_is_name_choice,
        .choices_help = "a region, such as us-east-1 or eu-*",
        .reason = "this is for the region",
    },
    {
        .key = "aws.action",
        .format = FORMAT_AWS,
        .aws_key = AWS_KEY_ACTION,
        .is_choice = aws_is_action_choice,
        .choices_help = "an action, such as s3:GetObject, ec2:Describe* or List*",
        .reason = "this is the action",
    },
    {
        .key = "aws.bucket",
        .format = FORMAT_AWS,
        .aws_key = AWS_KEY_BUCKET,
        .is_choice = aws_is_bucket_choice,
        .choices_help = "the name of a bucket, in which * is any text",
        .reason = "this uses the bucket",
    },
    {
        .key = "json.",
        .format = FORMAT_JSON_FIELDS,
        .is_choice = is_text_pattern,
        .choices_help = "the field's value, without quotes, in which * is any text",
    },
};

static bool refuse_key(struct slice key, struct err *err)
{
    OWNED(buf_free) struct buf known = BUF(KIB);

    for (size_t i = 0; i < COUNT(kinds); i++)
        buf_printf(&known, "%s%s%s", i ? ", " : "", kinds[i].key,
                   kinds[i].format == FORMAT_JSON_FIELDS ? "FIELD" : "");
    err_set(err, &ERR_NOT_SUPPORTED, "unknown condition '%.*s'", SLICE_ARG(slice_head(key, 40)));
    return fail_hint(err, "The conditions are: %.*s.", SLICE_ARG(buf_slice(&known)));
}

static bool check_choices(const struct condition_kind *kind, struct slice key, struct slice value,
                          struct err *err)
{
    for (bool more = true; more;) {
        more = slice_has(value, ',');
        struct slice choice = slice_take_until(&value, ',');

        if (!kind->is_choice(choice)) {
            err_set(err, &ERR_INVALID, "'%.*s' is not a value of %.*s",
                    SLICE_ARG(slice_head(choice, 40)), SLICE_ARG(key));
            return fail_hint(err, "Give %s. Join several with commas and no spaces.",
                             kind->choices_help);
        }
    }
    return true;
}

static bool is_key_of(const struct condition_kind *kind, struct slice key)
{
    if (kind->format != FORMAT_JSON_FIELDS)
        return slice_is(key, kind->key);
    return slice_take_prefix(&key, slice_of(kind->key)) && json_field_path_is_valid(key);
}

bool condition_parse(struct slice key, struct slice value, struct arena *arena,
                     struct condition *out, struct err *err)
{
    for (const struct condition_kind *kind = kinds; kind < kinds + COUNT(kinds); kind++) {
        if (!is_key_of(kind, key))
            continue;
        if (!check_choices(kind, key, value, err))
            return false;
        *out = (struct condition){ kind, arena_string(arena, key), arena_string(arena, value) };
        return (out->key && out->value) || fail_memory(err);
    }
    return refuse_key(key, err);
}

enum content_format condition_format(const struct condition *condition)
{
    return condition->kind->format;
}

static bool fits(const struct condition *condition, struct findings *findings, struct slice value,
                 bool denying)
{
    if (condition->kind->aws_key == AWS_KEY_ACTION)
        return aws_action_fits(&findings->aws, slice_of(condition->value), denying);
    return pattern_list_matches(slice_of(condition->value), value, denying, &findings->work);
}

static struct slice field_path(const struct condition *condition)
{
    return slice_of(condition->key + strlen(condition->kind->key));
}

/* Sets the reason unless it is sure. */
static enum reading read_values(const struct condition *condition, struct findings *findings,
                                bool denying, struct slice *values)
{
    const struct condition_kind *kind = condition->kind;
    const struct err *failure = &findings->readings[kind->format].failure;
    enum reading result = findings_read(findings, kind->format);
    struct err err;

    if (result == READING_SURE && kind->format == FORMAT_JSON_FIELDS) {
        result = json_fields_read(&findings->content, &findings->json, field_path(condition),
                                  values, &err);
        failure = &err;
    } else if (result == READING_SURE && kind->format == FORMAT_AWS) {
        result = aws_values(&findings->aws, kind->aws_key, slice_of(condition->value), denying,
                            &findings->aws_values, &err);
        *values = buf_slice(&findings->aws_values);
        failure = &err;
    } else if (result == READING_SURE) {
        size_t offset = !denying && kind->values_to_allow ? kind->values_to_allow : kind->values;
        *values = buf_slice((const struct buf *)((const char *)findings + offset));
    }

    if (result == READING_UNSURE)
        snprintf(findings->reason, sizeof(findings->reason), "this cannot be read as %.20s: %.140s",
                 formats[kind->format].name, failure->message);
    else if (result == READING_UNRELATED)
        snprintf(findings->reason, sizeof(findings->reason), "%.140s", failure->message);
    return result;
}

static void blame_value(const struct condition *condition, struct slice value,
                        struct findings *findings)
{
    OWNED(buf_free) struct buf shown = BUF(KIB);

    terminal_escape(slice_head(value, 80), &shown);
    value = slice_head(buf_slice(&shown), 100);
    if (condition->kind->reason)
        snprintf(findings->reason, sizeof(findings->reason), "%s %.*s", condition->kind->reason,
                 SLICE_ARG(value));
    else
        snprintf(findings->reason, sizeof(findings->reason), "its %.*s is '%.*s'",
                 SLICE_ARG(slice_head(field_path(condition), 60)), SLICE_ARG(value));
}

/* If so, sets the reason. */
static bool is_overworked(struct findings *findings)
{
    if (findings->work <= CONDITIONS_MAX_WORK)
        return false;
    snprintf(findings->reason, sizeof(findings->reason),
             "this has too many values to compare with the token's conditions");
    return true;
}

/* Whether something speaks against the request: a value that fits a denial, a value that does not
 * fit an allowance, or doubt. */
static bool finds_fault(const struct condition *condition, struct findings *findings, bool denying)
{
    struct slice values = S("");
    enum reading result = read_values(condition, findings, denying, &values);

    if (result != READING_SURE)
        return result == READING_UNSURE || !denying;
    while (values.len) {
        struct slice value = slice_take_until(&values, formats[condition->kind->format].separator);

        if (is_overworked(findings))
            return true;
        if (fits(condition, findings, value, denying) == denying) {
            blame_value(condition, value, findings);
            return true;
        }
    }
    return false;
}

bool condition_must_hold(const struct condition *condition, struct findings *findings)
{
    return !finds_fault(condition, findings, false);
}

bool condition_may_hold(const struct condition *condition, struct findings *findings)
{
    return finds_fault(condition, findings, true);
}

bool condition_can_read(const struct condition *condition, struct findings *findings)
{
    struct slice values;

    return read_values(condition, findings, true, &values) != READING_UNSURE &&
           !is_overworked(findings);
}

bool condition_list_values(const struct condition *condition, struct findings *findings,
                           struct buf *out)
{
    struct slice values = S("");

    if (read_values(condition, findings, false, &values) != READING_SURE)
        return false;
    while (values.len) {
        buf_add(out, slice_take_until(&values, formats[condition->kind->format].separator));
        buf_add_byte(out, '\n');
    }
    return true;
}
