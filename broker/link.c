#include "broker/link.h"

#include "broker/agent/agent.h"
#include "broker/api/runs.h"
#include "broker/api/trip.h"
#include "broker/budget.h"
#include "broker/ca.h"
#include "broker/document.h"
#include "broker/holds.h"
#include "broker/mint/engine.h"
#include "common/clock.h"
#include "store/audit.h"
#include "store/grant.h"

struct link_call {
    struct broker *broker;
    const struct http_request *request;
    struct http_response *response;
    json_t *body;
};

static json_t *address_json(const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];

    address_format(address, text);
    return json_string(text);
}

static bool hello(struct link_call *call, struct err *err)
{
    const struct config *config = &call->broker->config;
    json_t *own = json_array();
    struct egress listeners = { 0 };

    config_own_addresses(config, &listeners);
    for (size_t i = 0; i < listeners.own_count; i++)
        json_append(&own, address_json(&listeners.own[i]));
    /* clang-format off */
    return http_reply(call->response, json_pack(
        "{s:I, s:s, s:I, s:I, s:{s:I, s:I, s:I, s:I}, s:o, s:o}",
        "threads", (json_int_t)config->injector.threads,
        "log_level", log_level_name(config->log_level),
        "spool_limit", (json_int_t)config->injector.spool_limit_mb * (json_int_t)MIB,
        "drain_ms", (json_int_t)config->injector.drain_ms,
        "timeouts_ms",
            "connect", (json_int_t)config->injector.connect_ms,
            "first_byte", (json_int_t)config->injector.first_byte_ms,
            "idle", (json_int_t)config->injector.idle_ms,
            "header", (json_int_t)config->injector.header_ms,
        "egress", egress_to_json(&config->egress),
        "own_addresses", own), err);
    /* clang-format on */
}

static bool certificate(struct link_call *call, struct err *err)
{
    OWNED(buf_free) struct buf pem = BUF(16 * KIB);
    const char *public_key = NULL;

    return json_need_string(call->body, "public_key", &public_key, err) &&
           ca_issue(call->broker->store, slice_of(public_key), &pem, err) &&
           http_reply(call->response, json_pack("{s:s}", "certificate", buf_string(&pem)), err);
}

static bool lease(struct link_call *call, struct err *err)
{
    struct lease_report report = { .applied = -1 };
    json_t *answer = NULL;

    return json_get_int(call->body, "applied", 0, INT64_MAX, &report.applied, err) &&
           json_get_int(call->body, "flushed", 0, INT64_MAX, &report.flushed, err) &&
           json_get_string(call->body, "problem", &report.problem, err) &&
           lease_renew(call->broker->lease, call->request->bearer, &report, &answer, err) &&
           http_reply(call->response, answer, err);
}

static bool resolve(struct link_call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    const char *credential = NULL;
    json_t *grant = NULL;

    if (!json_need_string(call->body, "credential", &credential, err) ||
        !store_read(call->broker->store, &txn, err))
        return false;
    if (store_grant(txn, slice_of(credential), clock_wall_ms(), &grant, err) &&
        budget_mark_grant(txn, grant, err) &&
        engine_fill_grant(call->broker->engine, txn, grant, err))
        return http_reply(call->response, grant, err);
    if (err->kind == &ERR_TOKEN_EXPIRED || err->kind == &ERR_TOKEN_REVOKED)
        call->response->problem_members = grant;
    else
        json_decref(grant);
    return false;
}

static bool mint(struct link_call *call, struct err *err)
{
    json_t *answer = NULL;

    if (engine_ask(call->broker->engine, call->body, &answer, err))
        return http_reply(call->response, answer, err);
    call->response->problem_members =
        json_pack("{s:I}", "retry_after_seconds", (json_int_t)err->retry_after_seconds);
    return false;
}

static bool spend(struct link_call *call, struct err *err)
{
    json_t *refusals = NULL;

    return budget_spend(call->broker->store, json_object_get(call->body, "claims"), &refusals,
                        err) &&
           http_reply(call->response, json_pack("{so}", "refusals", refusals), err);
}

static bool records(struct link_call *call, struct err *err)
{
    const char *spool = NULL;

    return json_need_string(call->request->query, "spool", &spool, err) &&
           store_audit_records(call->broker->store, spool, call->request->body, err) &&
           http_reply(call->response, json_object(), err);
}

static bool abandon(struct link_call *call, struct err *err)
{
    const char *id = NULL;

    return json_need_string(call->body, "run_id", &id, err) && run_abandon(call->broker, id, err) &&
           http_reply(call->response, json_object(), err);
}

static bool hold(struct link_call *call, struct err *err)
{
    json_t *answer = NULL;

    return hold_ask(call->broker, call->body, &answer, err) &&
           http_reply(call->response, answer, err);
}

static bool give_back(struct link_call *call, struct err *err)
{
    return hold_give_back(call->broker, call->body, err) &&
           http_reply(call->response, json_object(), err);
}

static bool canary(struct link_call *call, struct err *err)
{
    return canary_trip(call->broker, call->body, err) &&
           http_reply(call->response, json_object(), err);
}

static bool agent(struct link_call *call, struct err *err)
{
    return agent_handle(call->broker, call->request, call->body, call->response, err);
}

static const struct link_route {
    const char *path;
    bool (*handle)(struct link_call *, struct err *);
    bool takes_json;
} ROUTES[] = {
    { "/link/v1/hello", hello, true },     { "/link/v1/certificate", certificate, true },
    { "/link/v1/lease", lease, true },     { "/link/v1/resolve", resolve, true },
    { "/link/v1/spend", spend, true },     { "/link/v1/records", records, false },
    { "/link/v1/abandon", abandon, true }, { "/link/v1/canary", canary, true },
    { "/link/v1/hold", hold, true },       { "/link/v1/give-back", give_back, true },
    { "/link/v1/agent", agent, true },     { "/link/v1/mint", mint, true },
};

bool link_handle(void *context, const struct http_request *request, struct http_response *response,
                 struct err *err)
{
    struct broker *broker = context;
    OWNED(json_release) json_t *body = NULL;

    if (!request->from_own_user || !lease_admits(broker->lease, request->bearer))
        return fail(err, &ERR_UNAUTHENTICATED, "only this broker's injector may use the link");
    for (const struct link_route *route = ROUTES; route < ROUTES + COUNT(ROUTES); route++) {
        if (!slice_is(request->path, route->path) || strcmp(request->method, "POST") != 0)
            continue;
        return (!route->takes_json || http_json_body(request, &body, err)) &&
               route->handle(&(struct link_call){ broker, request, response, body }, err);
    }
    return fail(err, &ERR_NOT_FOUND, "the link has no such route");
}
