#include "broker/link.h"

#include "broker/agent/agent.h"
#include "broker/api/call.h"
#include "broker/api/runs.h"
#include "broker/api/trip.h"
#include "broker/budget.h"
#include "broker/ca.h"
#include "broker/document.h"
#include "broker/holds.h"
#include "broker/link_gate.h"
#include "broker/mint/engine.h"
#include "broker/reach.h"
#include "common/clock.h"
#include "common/safeguards.h"
#include "store/audit.h"
#include "store/grant.h"

#define ID_TEXT_SIZE 129
#define URL_TEXT_SIZE KIB
#define SIGHTING_TEXT_SIZE (64 * KIB)
/* They become the approval's row, where any other could pass for the broker's own. */
#define DETAIL_KEYS                                                                                \
    KEYS("request_id", "summary", "method", "url", "query", "headers", "rule", "scope", "secret",  \
         "body_lines", "body_bytes", "body_shown")

static const struct err_kind ERR_LINK_VERSION = { "link_version", 400 };

struct link_call {
    struct broker *broker;
    const struct link_caller *caller;
    const struct http_request *request;
    struct http_response *response;
    json_t *body;
};

/* As json_get_string, for a text that has to fit in size bytes. */
static bool get_text(const json_t *object, const char *key, size_t size, const char **out,
                     struct err *err)
{
    return json_get_string(object, key, out, err) &&
           (json_string_length(json_object_get(object, key)) < size ||
            fail(err, &ERR_INVALID, "'%s' is longer than %zu bytes", key, size - 1));
}

/* Each of keys is absent, null or such a text. */
static bool check_texts(const json_t *object, const char *const *keys, size_t size, struct err *err)
{
    const char *text = NULL;

    for (; *keys; keys++) {
        if (!get_text(object, *keys, size, &text, err))
            return false;
    }
    return true;
}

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
    /* The rest is this machine's, and holds the password of its parent proxy. */
    if (call->caller->enrolment)
        return http_reply(call->response,
                          json_pack("{ss ss so}", "name", call->caller->id.name, "version",
                                    LOCUM_VERSION, "own_addresses", own),
                          err);
    /* clang-format off */
    return http_reply(call->response, json_pack(
        "{s:I, s:b, s:s, s:I, s:I, s:{s:I, s:I, s:I, s:I}, s:{s:s?, s:s?}, s:o, s:o, s:o}",
        "threads", (json_int_t)config->injector.threads,
        "require_confinement", config->injector.requires_confinement,
        "log_level", log_level_name(config->log_level),
        "spool_limit", (json_int_t)config->injector.spool_limit_mb * (json_int_t)MIB,
        "drain_ms", (json_int_t)config->shutdown.drain_ms,
        "timeouts_ms",
            "connect", (json_int_t)config->injector.connect_ms,
            "first_byte", (json_int_t)config->injector.first_byte_ms,
            "idle", (json_int_t)config->injector.idle_ms,
            "header", (json_int_t)config->injector.header_ms,
        "tls", "cert_file", config->injector.cert_file, "key_file", config->injector.key_file,
        "limits", config_limits_to_json(&config->injector.limits),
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
    struct roll_report report = { .id = call->caller->id,
                                  .enrolment = call->caller->enrolment,
                                  .applied = -1,
                                  .may_wait = true,
                                  .problem = "",
                                  .address = call->caller->address,
                                  .version = call->caller->enrolment ? "" : LOCUM_VERSION };
    json_t *answer = NULL;

    if (!call->caller->enrolment)
        call->broker->injector_lacks = safeguards_from_json(json_object_get(call->body, "lacks"));
    return json_get_int(call->body, "applied", 0, INT64_MAX, &report.applied, err) &&
           json_get_int(call->body, "flushed", 0, INT64_MAX, &report.flushed, err) &&
           json_get_bool(call->body, "wait", &report.may_wait, err) &&
           get_text(call->body, "problem", INJECTOR_PROBLEM_SIZE, &report.problem, err) &&
           get_text(call->body, "version", INJECTOR_VERSION_SIZE, &report.version, err) &&
           lease_renew(call->broker->lease, &report, &answer, err) &&
           http_reply(call->response, answer, err);
}

static bool leave(struct link_call *call, struct err *err)
{
    /* The broker sees its own injector exit. */
    return (!call->caller->enrolment || lease_leave(call->broker->lease, &call->caller->id, err)) &&
           http_reply(call->response, json_object(), err);
}

/* known has the versions, by id, of secrets that the injector has read already. */
static bool shorten_known(json_t *grant, const json_t *known, struct err *err)
{
    const json_t *secrets = json_object_get(grant, "secrets");

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        json_t *secret = json_array_get(secrets, i);
        const json_t *definition = json_object_get(secret, "definition");
        const char *id = document_string(definition, "id");
        json_int_t version = document_int(definition, "version");

        if (document_int(known, id) == version &&
            !document_set(secret, "definition", json_pack("{ss sI}", "id", id, "version", version),
                          err))
            return false;
    }
    return true;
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
        engine_fill_grant(call->broker->engine, txn, grant, err) &&
        shorten_known(grant, json_object_get(call->body, "known"), err))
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
    json_t *claims = NULL, *refusals = NULL;

    return json_get_array(call->body, "claims", LINK_CLAIMS_MAX, &claims, err) &&
           budget_spend(call->broker->store, claims, &refusals, err) &&
           http_reply(call->response, json_pack("{so}", "refusals", refusals), err);
}

static bool records(struct link_call *call, struct err *err)
{
    struct store *store = call->broker->store;
    struct slice batch = call->request->body;
    const char *spool = NULL;

    return json_need_string(call->request->query, "spool", &spool, err) &&
           (call->caller->enrolment
                ? store_audit_remote_records(store, call->caller->id.name, spool, batch, err)
                : store_audit_records(store, spool, batch, err)) &&
           http_reply(call->response, json_object(), err);
}

static bool abandon(struct link_call *call, struct err *err)
{
    const char *id = NULL;

    return json_need_string(call->body, "token_id", &id, err) &&
           run_abandon(call->broker, id, err) && http_reply(call->response, json_object(), err);
}

static bool hold(struct link_call *call, struct err *err)
{
    json_t *answer = NULL;

    return check_texts(call->body, KEYS("token_id", "digest"), ID_TEXT_SIZE, err) &&
           json_check_keys(json_object_get(call->body, "details"), DETAIL_KEYS, err) &&
           hold_ask(call->broker, call->body, &answer, err) &&
           http_reply(call->response, answer, err);
}

static bool give_back(struct link_call *call, struct err *err)
{
    return hold_give_back(call->broker, call->body, err) &&
           http_reply(call->response, json_object(), err);
}

static bool canary(struct link_call *call, struct err *err)
{
    OWNED(json_release) json_t *outsider = NULL;

    if (!check_texts(call->body, KEYS("canary_id", "token_id", "request_id", "seen_in"),
                     ID_TEXT_SIZE, err) ||
        !check_texts(call->body, KEYS("credential", "method", "host", "path"), SIGHTING_TEXT_SIZE,
                     err))
        return false;
    /* An id is public, so naming one that it cannot serve revokes nothing. The sighting stands. */
    if (document_has(call->body, "token_id") &&
        !link_check_reach(call->broker, call->caller, ABOUT_TOKEN_ID, call->body, &outsider, err)) {
        if (err->kind != &ERR_OUTSIDE_ENROLMENT && err->kind != &ERR_STORE_DAMAGED)
            return false;
        json_object_del(call->body, "token_id");
    }
    return canary_trip(call->broker, call->body, err) &&
           http_reply(call->response, json_object(), err);
}

static bool agent(struct link_call *call, struct err *err)
{
    return check_texts(call->body, KEYS("proxy_url"), URL_TEXT_SIZE, err) &&
           agent_handle(call->broker, call->request, call->body, call->response, err);
}

static const struct link_route {
    const char *name;
    bool (*handle)(struct link_call *, struct err *);
    enum link_subject subject;
    bool is_binary;
} ROUTES[] = {
    { "hello", hello, ABOUT_NO_TOKEN, false },
    { "certificate", certificate, ABOUT_NO_TOKEN, false },
    { "lease", lease, ABOUT_NO_TOKEN, false },
    { "leave", leave, ABOUT_NO_TOKEN, false },
    { "resolve", resolve, ABOUT_CREDENTIAL, false },
    { "mint", mint, ABOUT_CREDENTIAL, false },
    { "agent", agent, ABOUT_CREDENTIAL, false },
    { "spend", spend, ABOUT_CLAIMS, false },
    { "hold", hold, ABOUT_TOKEN_ID, false },
    { "give-back", give_back, ABOUT_APPROVAL, false },
    { "canary", canary, ABOUT_NO_TOKEN, false },
    { "abandon", abandon, ABOUT_TOKEN_ID, false },
    { "records", records, ABOUT_NO_TOKEN, true },
};

static const struct link_route *find_route(const struct http_request *request, struct err *err)
{
    struct slice name = request->path;
    bool is_this_version = slice_take_prefix(&name, S("/link/v1/"));

    for (const struct link_route *route = ROUTES; route < ROUTES + COUNT(ROUTES); route++) {
        if (is_this_version && slice_is(name, route->name) && strcmp(request->method, "POST") == 0)
            return route;
    }
    if (is_this_version || !slice_starts(name, S("/link/v")))
        err_set(err, &ERR_NOT_FOUND, "the link has no such route");
    else
        err_set(err, &ERR_LINK_VERSION, "the injector speaks another version of the link than 1");
    err_set_hint(err, "This broker is Locum " LOCUM_VERSION ". Upgrade brokers before injectors.");
    return NULL;
}

bool link_handle(void *context, const struct http_request *request, struct http_response *response,
                 struct err *err)
{
    struct broker *broker = context;
    OWNED(json_release) json_t *body = NULL;
    struct link_caller caller;

    if (!link_identify(broker, request, &caller, err))
        return false;
    const struct link_route *route = find_route(request, err);
    return route && (route->is_binary || http_json_body(request, &body, err)) &&
           link_check_reach(broker, &caller, route->subject, body, &response->problem_members,
                            err) &&
           route->handle(&(struct link_call){ broker, &caller, request, response, body }, err);
}
