#include "clients/mcp/tools.h"

#include <stdio.h>

#include "clients/text.h"
#include "common/id.h"

#define TOOL_MAX_PARAMETERS 7
#define RESULT_MAX_LEN (16 * MIB)

struct parameter {
    const char *name;
    const char *type; /* as JSON Schema names it; an array is of strings */
    bool required;
    const char *description;
};

struct mcp_tool {
    const char *name, *description;
    const char *method, *path; /* a path that ends in '/' is followed by the argument `id` */
    bool read_only;
    struct parameter parameters[TOOL_MAX_PARAMETERS + 1]; /* ends with a NULL name */
};

/* clang-format off */
static const struct mcp_tool TOOLS[] = {
    {
        "whoami",
        "Shows what your network access is limited to: your token's scopes and their rules, its "
        "budget, and when it expires.",
        "GET", "/whoami", true, { { 0 } },
    }, {
        "explain",
        "Says whether an HTTP request would be allowed, held for a person's approval or refused, "
        "and why. It sends nothing and spends nothing.",
        "POST", "/explain", true, {
            { "method", "string", true, "Such as GET" },
            { "url", "string", true, "Such as https://api.github.com/user" },
            { "body", "string", false, "The request's JSON body, for rules that look inside it" },
        },
    }, {
        "ask",
        "Asks a person to allow requests that no rule allows yet. Propose the narrowest rule that "
        "will do. It returns at once; ask_status tells the decision. An approved rule is for your "
        "token alone, and never overrides a denial.",
        "POST", "/asks", false, {
            { "rule", "string", true,
              "[METHODS ]HOST[/PATH], such as 'GET api.github.com/repos/acme/docs/**'. In a path, "
              "* stays within a segment and ** spans segments" },
            { "reason", "string", true, "Why you need it, for the person who decides" },
            { "secret", "string", false, "Which of your secrets to use, if several fit the host" },
        },
    }, {
        "ask_status",
        "Says whether an ask is pending, approved, denied or expired, with the person's reason.",
        "GET", "/asks/", true, {
            { "id", "string", true, "The id that ask returned" },
        },
    }, {
        "child_token",
        "Makes a token for a sub-agent. It can never do more than yours, spends your budget too, "
        "and ends when yours does. Start the sub-agent with the variables in the result's env.",
        "POST", "/tokens", false, {
            { "scopes", "array", false, "Some of your scopes (default: all)" },
            { "allow", "array", false, "Rules to narrow it to: a request must match one" },
            { "ttl_seconds", "integer", false, "How long it lasts" },
            { "uses", "integer", false, "How many requests it may make" },
            { "rate", "string", false, "How often it may make them, as in 60/min" },
            { "subject", "string", false, "The sub-agent's name, for the audit" },
            { "reason", "string", false, "What it is for" },
        },
    },
};
/* clang-format on */

const struct mcp_tool *mcp_tool_find(struct slice name)
{
    for (size_t i = 0; i < COUNT(TOOLS); i++) {
        if (slice_is(name, TOOLS[i].name))
            return &TOOLS[i];
    }
    return NULL;
}

static json_t *describe_parameter(const struct parameter *parameter)
{
    if (strcmp(parameter->type, "array") == 0)
        return json_pack("{ss s{ss} ss}", "type", "array", "items", "type", "string", "description",
                         parameter->description);
    return json_pack("{ss ss}", "type", parameter->type, "description", parameter->description);
}

static json_t *describe_tool(const struct mcp_tool *tool)
{
    json_t *properties = json_object(), *required = json_array();

    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        if (json_object_set_new(properties, parameter->name, describe_parameter(parameter)) != 0)
            json_release(&properties);
        if (parameter->required)
            json_append(&required, json_string(parameter->name));
    }
    /* clang-format off */
    return json_pack("{ss ss s{ss so so sb} s{sb sb sb}}",
        "name", tool->name,
        "description", tool->description,
        "inputSchema",
            "type", "object",
            "properties", properties,
            "required", required,
            "additionalProperties", false,
        "annotations",
            "readOnlyHint", tool->read_only,
            "destructiveHint", false,
            "openWorldHint", false);
    /* clang-format on */
}

json_t *mcp_tools_describe(void)
{
    json_t *tools = json_array();

    for (size_t i = 0; i < COUNT(TOOLS); i++)
        json_append(&tools, describe_tool(&TOOLS[i]));
    return tools;
}

static bool is_id(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (!ascii_is_alnum(text.ptr[i]) && text.ptr[i] != '_')
            return false;
    }
    return text.len > 0 && text.len < ID_SIZE;
}

/* The arguments of a POST are its body, which the API checks. */
static bool call_api(const struct mcp_tool *tool, const json_t *arguments,
                     const struct mcp_backend *backend, json_t **answer, struct err *err)
{
    struct slice id = S("");
    char path[64 + ID_SIZE];

    if (slice_ends(slice_of(tool->path), S("/"))) {
        id = json_slice(json_object_get(arguments, "id"));
        if (!is_id(id))
            return fail(err, &ERR_INVALID, "'id' must be the id that ask returned");
    }
    snprintf(path, sizeof(path), "%s%.*s", tool->path, SLICE_ARG(id));
    return backend->call(backend->context, tool->method, path,
                         strcmp(tool->method, "POST") == 0 ? arguments : NULL, answer, err);
}

json_t *mcp_tool_call(const struct mcp_tool *tool, const json_t *arguments,
                      const struct mcp_backend *backend)
{
    OWNED(buf_free) struct buf text = BUF(RESULT_MAX_LEN);
    OWNED(json_release) json_t *answer = NULL;
    struct err err;

    bool ok = call_api(tool, arguments, backend, &answer, &err);
    if (ok) {
        json_write(answer, &text);
    } else {
        /* Either may have been cut within a character. */
        text_make_valid(slice_of(err.message), &text);
        buf_add_string(&text, err.hint[0] ? ". " : "");
        text_make_valid(slice_of(err.hint), &text);
    }
    return json_pack("{s[{ss ss}] sO* sb}", "content", "type", "text", "text", buf_string(&text),
                     "structuredContent", ok ? answer : NULL, "isError", !ok);
}
