#include "injector/agent/calls.h"

#include <stdio.h>
#include <stdlib.h>

#include "injector/errors.h"

struct agent_call {
    struct list link; /* in pipeline.agent_calls, until it is done */
    struct loop *loop;
    char root_id[ID_SIZE];
    struct link_call *call;
    struct task on_done;
    struct task *answered; /* NULL once it is released */
    bool is_done;
};

static void call_free(struct agent_call *call)
{
    link_call_release(&call->call);
    free(call);
}

static void on_done(struct task *task)
{
    struct agent_call *call = CONTAINER_OF(task, struct agent_call, on_done);

    list_remove(&call->link);
    call->is_done = true;
    if (call->answered)
        loop_defer(call->loop, call->answered);
    else
        call_free(call);
}

static bool check_room(const struct list *calls, const char *root_id, struct err *err)
{
    size_t all = 0, own = 0;

    for (struct list *link = calls->next; link != calls; link = link->next) {
        all++;
        own += strcmp(CONTAINER_OF(link, struct agent_call, link)->root_id, root_id) == 0;
    }
    if (all < AGENT_CALLS_PER_THREAD && own < AGENT_CALLS_PER_FAMILY)
        return true;
    err_set(err, &ERR_OVERLOADED, "too many calls to the agent API are waiting");
    return fail_hint(err, "Nothing was done. Try again in a moment.");
}

static bool add_proxy_url(const struct pipeline *pipeline, json_t *request)
{
    const char *url = pipeline->services->settings.proxy_url;

    return !url[0] || json_object_set_new(request, "proxy_url", json_string(url)) == 0;
}

bool agent_call_start(struct pipeline *pipeline, const struct share *share, json_t *request,
                      struct task *answered, struct agent_call **out, struct err *err)
{
    bool has_room = check_room(&pipeline->agent_calls, share->root_id, err);
    struct agent_call *call =
        has_room && add_proxy_url(pipeline, request) ? malloc(sizeof(*call)) : NULL;

    if (!call) {
        json_decref(request);
        return has_room && fail_memory(err);
    }
    *call = (struct agent_call){ .loop = pipeline->loop, .answered = answered };
    snprintf(call->root_id, sizeof(call->root_id), "%s", share->root_id);
    task_init(&call->on_done, on_done);
    call->call = link_call_start_for(share, pipeline->services->lanes, LANE_AGENTS, "agent",
                                     request, pipeline->loop, &call->on_done);
    if (!call->call) {
        free(call);
        return fail_memory(err);
    }
    list_append(&pipeline->agent_calls, &call->link);
    *out = call;
    return true;
}

const struct link_call *agent_call_result(const struct agent_call *call)
{
    return call->is_done ? call->call : NULL;
}

void agent_call_release(struct agent_call **call)
{
    if (*call && (*call)->is_done)
        call_free(*call);
    else if (*call)
        (*call)->answered = NULL;
    *call = NULL;
}
