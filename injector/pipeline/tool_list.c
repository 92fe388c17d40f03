#include "injector/pipeline/tool_list.h"

#include <stdlib.h>

#include "injector/errors.h"
#include "injector/scrub/tool_filter.h"

struct tool_list {
    struct policy_request call; /* but for its body */
    struct policy policy;
    struct tool_filter filter;
    struct exchange *exchange;
    struct err failure; /* has a kind once some tool could not be judged */
    void (*emit)(void *context, struct slice bytes);
};

/* A session's GET stream is where an answer that broke off is resumed. */
static bool may_list_tools(const struct policy_request *request)
{
    OWNED(mcp_summary_free) struct mcp_summary mcp = { 0 };
    struct content content = policy_content(request);
    struct err err;

    return slice_is(request->method, "GET") ||
           (mcp_read_request(&content, &mcp, &err) && mcp.lists_tools);
}

bool tool_list_expect(struct exchange *exchange, const struct policy_request *request)
{
    struct fields *fields = &exchange->outgoing.head.fields;

    tool_list_free(&exchange->tool_list);
    if (!(exchange->formats & FORMAT_BIT(FORMAT_MCP)) || !may_list_tools(request))
        return true;

    struct tool_list *list = exchange->tool_list = calloc(1, sizeof(*list));
    if (!list)
        return false;
    list->exchange = exchange;
    list->call = (struct policy_request){
        .method = S("POST"),
        .origin = request->origin,
        .path = request->path,
        .query = request->query,
        .has_placeholder = request->has_placeholder,
        .candidates = request->candidates,
        .has_foreign = request->has_foreign,
        .content_type = S("application/json"),
        .is_sketch = true,
        .work = request->work,
    };
    grant_policy(exchange->grant, &list->policy);
    fields_remove(fields, FIELD_ACCEPT_ENCODING);
    return fields_add(fields, &exchange->arena, S("Accept-Encoding"), S("identity"));
}

void tool_list_free(struct tool_list **list)
{
    if (*list)
        tool_filter_free(&(*list)->filter);
    free(*list);
    *list = NULL;
}

/* The decision itself is asked, so the list cannot disagree with what a call would get. */
static bool could_call(void *context, struct slice name)
{
    struct tool_list *list = context;
    OWNED(buf_free) struct buf body = BUF(4 * KIB);
    struct policy_request call = list->call;
    struct decision decision;
    struct err err;

    buf_add(&body, S("{\"jsonrpc\":\"2.0\",\"method\":\"tools/call\",\"params\":{\"name\":"));
    buf_add(&body, name);
    buf_add(&body, S("}}"));
    call.body = buf_slice(&body);

    if (list->failure.kind || !fairness_may_decide(list->exchange, &list->failure))
        return false;

    bool could =
        buf_ok(&body) ? policy_decide(&list->policy, &call, &decision, &err) : fail_memory(&err);
    fairness_pay_for_work(list->exchange);
    if (!could && err.kind == &ERR_INTERNAL)
        list->failure = err;
    return could;
}

static void pass_on(void *context, struct slice bytes)
{
    struct tool_list *list = context;

    if (!list->failure.kind)
        list->emit(list->exchange, bytes);
}

static bool has_type(const struct head *response, struct slice wanted)
{
    const struct field *field = fields_find(&response->fields, FIELD_CONTENT_TYPE);
    struct slice type = field ? field->value : S("");

    return slice_equal_nocase(slice_trim(slice_take_until(&type, ';')), wanted);
}

bool tool_list_begin(struct exchange *exchange, struct head *response,
                     void (*emit)(void *context, struct slice bytes), struct err *err)
{
    struct tool_list *list = exchange->tool_list;
    const struct field *coding = fields_find(&response->fields, FIELD_CONTENT_ENCODING);
    bool is_event_stream = has_type(response, S("text/event-stream"));

    if (response->status != 200 || response->body == BODY_NONE ||
        (!is_event_stream && !has_type(response, S("application/json")))) {
        tool_list_free(&exchange->tool_list);
        return true;
    }
    if (coding && coding_named(coding->value) != CODING_IDENTITY) {
        err_set(err, &ERR_UNREADABLE_CODING, "the MCP server compressed its answer unasked");
        return fail_hint(err, "Locum must read it, to list only the tools that are allowed.");
    }
    list->emit = emit;
    list->filter = (struct tool_filter){ .is_allowed = could_call,
                                         .emit = pass_on,
                                         .context = list,
                                         .is_event_stream = is_event_stream };
    fields_remove(&response->fields, FIELD_CONTENT_LENGTH);
    fields_remove(&response->fields, FIELD_CONTENT_DIGEST);
    response->body = BODY_STREAMED;
    return true;
}

void tool_list_feed(struct tool_list *list, struct slice bytes)
{
    tool_filter_feed(&list->filter, bytes);
}

void tool_list_finish(struct tool_list *list)
{
    tool_filter_finish(&list->filter);
}

bool tool_list_check(const struct tool_list *list, struct err *err)
{
    if (list->failure.kind) {
        *err = list->failure;
        return false;
    }
    return tool_filter_ok(&list->filter) ||
           fail(err, &ERR_UPSTREAM_PROTOCOL, "a message of the MCP server is longer than %zu bytes",
                TOOL_FILTER_MESSAGE_MAX_LEN);
}
