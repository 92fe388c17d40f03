#include "broker/agent/agent.h"

#include "broker/agent/asks.h"
#include "broker/agent/holder.h"
#include "broker/stats.h"
#include "common/agent_api.h"
#include "common/encoding.h"
#include "store/family.h"
#include "store/grant.h"

#define MEMBER_MAX_LEN (64 * KIB)
#define ROUTE_LIST "GET whoami, POST explain, POST tokens, POST asks and GET asks/ID"

static const struct route {
    const char *method, *path; /* a path that ends in '/' is followed by an id */
    agent_handler *handle;
    const char *const *keys;
    bool writes;
} ROUTES[] = {
    { "GET", "/whoami", holder_whoami, KEYS(NULL), false },
    { "POST", "/explain", holder_explain, KEYS("method", "url", "headers", "body", "content_type"),
      false },
    { "POST", "/tokens", holder_make_child,
      KEYS("scopes", "allow", "ttl_seconds", "uses", "rate", "subject", "reason"), true },
    { "POST", "/asks", ask_file, KEYS("rule", "reason", "secret"), true },
    { "GET", "/asks/", ask_show, KEYS(NULL), false },
};

static bool decode_member(const json_t *message, const char *key, struct buf *out, struct err *err)
{
    return (base64_decode(json_slice(json_object_get(message, key)), out) && buf_string(out)) ||
           fail(err, &ERR_INVALID, "the call's %s cannot be read", key);
}

/* *id is the end of path. */
static const struct route *find_route(struct slice method, struct slice path, struct slice *id,
                                      struct err *err)
{
    bool is_this_version = slice_take_prefix(&path, S(AGENT_API_PATH));

    for (const struct route *route = ROUTES; route < ROUTES + COUNT(ROUTES); route++) {
        struct slice pattern = slice_of(route->path);

        *id = path;
        if (is_this_version && slice_is(method, route->method) && slice_take_prefix(id, pattern) &&
            slice_ends(pattern, S("/")) == (id->len > 0))
            return route;
    }
    err_set(err, &ERR_NOT_FOUND, "the agent API has no such route");
    err_set_hint(err, "Under " AGENT_API_PATH "/ are " ROUTE_LIST ".");
    return NULL;
}

static bool read_body(struct call *call, const struct route *route, struct slice text,
                      struct err *err)
{
    return http_json_body(&(struct http_request){ .body = text }, &call->body, err) &&
           json_check_keys(call->body, route->keys, err) &&
           call_text(call, call->body, "reason", REASON_MAX_LEN, &call->actor.reason, err);
}

/* A placeholder stands for one secret, so it must not lead to a child with all of them. */
static bool find_token(struct store_txn *txn, const json_t *message, json_t **out, struct err *err)
{
    if (store_token_by_string(txn, json_slice(json_object_get(message, "credential")), out, err))
        return store_token_check_live(txn, *out, clock_wall_ms(), err);
    if (err->kind != &ERR_TOKEN_INVALID)
        return false;
    err_set(err, &ERR_TOKEN_INVALID, "the agent API takes a token's own string, not a placeholder");
    return fail_hint(err, "Send 'Authorization: Bearer $LOCUM_TOKEN'.");
}

static bool serve(struct call *call, const struct route *route, const json_t *message,
                  struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *answer = NULL;

    if (!(route->writes ? call_write : call_read)(call, &txn, err) ||
        !find_token(txn, message, &token, err))
        return false;
    call->actor.name = document_string(token, "id");
    /* Neither a new token nor an ask is news to an injector, so none is waited for. */
    return route->handle(call, txn, token, &answer, err) &&
           http_reply(call->response,
                      json_pack("{si sO}", "status", route->writes ? 201 : 200, "body", answer),
                      err) &&
           (!route->writes || store_commit(&txn, err));
}

static void call_clear(struct call *call)
{
    json_decref(call->body);
    arena_free(&call->arena);
}

bool agent_handle(struct broker *broker, const struct http_request *request, const json_t *message,
                  struct http_response *response, struct err *err)
{
    OWNED(buf_free) struct buf path = BUF(MEMBER_MAX_LEN);
    OWNED(buf_free) struct buf body = BUF(MEMBER_MAX_LEN + 1);
    OWNED(call_clear)
    struct call call = { broker, request, response, .role = ROLE_AGENT };
    struct slice id;

    if (!decode_member(message, "path", &path, err) ||
        !decode_member(message, "body", &body, err) ||
        !json_get_string(message, "proxy_url", &call.proxy_url, err))
        return false;
    const struct route *route =
        find_route(json_slice(json_object_get(message, "method")), buf_slice(&path), &id, err);
    if (!route)
        return false;
    call.name = (const char *)id.ptr;
    bool ok = read_body(&call, route, buf_slice(&body), err) && serve(&call, route, message, err);
    if (route->handle == holder_make_child)
        stats_count_issuance(ok ? NULL : err);
    return ok;
}
