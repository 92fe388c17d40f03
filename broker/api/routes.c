#include "broker/api/routes.h"

#include "broker/api/audit_filter.h"
#include "broker/api/handlers.h"
#include "broker/api/identities.h"
#include "broker/api/scopes.h"
#include "broker/console/sessions.h"
#include "broker/stats.h"

#define ADMIN ROLE_BIT(ROLE_ADMIN)
#define AUDITOR ROLE_BIT(ROLE_AUDITOR)
#define AGENT ROLE_BIT(ROLE_AGENT)
#define APPROVER ROLE_BIT(ROLE_APPROVER)
#define ANYONE (ADMIN | AUDITOR | AGENT | APPROVER)

#define PAGE "limit", "cursor"
#define DEFINITION                                                                                 \
    "value", "hosts", "slots", "env", "deny", "lift", "cookies", "mask_fields", "mint"
#define TOKEN_REQUEST                                                                              \
    "scopes", "parent_id", "ttl_seconds", "uses", "rate", "allow", "subject", "reason"

#define FOR_JOBS .proofs = PROOF_OIDC_TOKEN
#define FOR_RENEWERS .proofs = (PROOF_OIDC_TOKEN | PROOF_RENEWAL_KEY)
#define QUERY(...) .query_keys = KEYS(__VA_ARGS__)
#define BODY(...) .body_keys = KEYS(__VA_ARGS__)
#define ROUTE(verb, pattern, who, handler)                                                         \
    .method = (verb), .path = (pattern), .roles = (who), .handle = (handler)

/* clang-format off */
const struct route API_ROUTES[] = {
    { ROUTE("GET",    "/v1/status",                   ANYONE,          status_show), FOR_JOBS },
    { ROUTE("GET",    "/v1/injectors",                ADMIN | AUDITOR, injectors_list), QUERY(PAGE) },
    { ROUTE("POST",   "/v1/stop",                     ADMIN,           broker_stop),
      BODY("reason") },
    { ROUTE("GET",    "/v1/ca",                       ANYONE,          ca_show), FOR_RENEWERS },
    { ROUTE("POST",   "/v1/ca/rotate",                ADMIN,           ca_start_rotation),
      BODY("overlap_seconds", "reason") },
    { ROUTE("POST",   "/v1/ca/retire",                ADMIN,           ca_end_overlap),
      BODY("reason") },
    { ROUTE("GET",    "/v1/whoami",                   ANYONE,          whoami), FOR_JOBS },
    { ROUTE("GET",    "/v1/presets",                  ANYONE,          presets_list), QUERY(PAGE) },
    { ROUTE("GET",    "/v1/presets/{name}",           ANYONE,          preset_show) },

    { ROUTE("POST",   "/v1/secrets",                  ADMIN,           secret_add),
      BODY("name", "preset", "kind", "parts", DEFINITION, "reason") },
    { ROUTE("GET",    "/v1/secrets",                  ADMIN | AUDITOR, secrets_list), QUERY(PAGE) },
    { ROUTE("GET",    "/v1/secrets/{name}",           ADMIN | AUDITOR, secret_show) },
    { ROUTE("DELETE", "/v1/secrets/{name}",           ADMIN,           secret_remove),
      QUERY("reason") },
    { ROUTE("POST",   "/v1/secrets/{name}/rotate",    ADMIN,           secret_rotate),
      BODY(DEFINITION, "reason") },
    { ROUTE("POST",   "/v1/secrets/{name}/login",     ADMIN,           login_start),
      BODY("redirect_uri") },
    { ROUTE("POST",   "/v1/secrets/{name}/login/finish", ADMIN,        login_finish),
      BODY("ticket", "code", "state", "reason") },
    { ROUTE("POST",   "/v1/import",                   ADMIN,           secrets_import),
      BODY("variables", "dry_run", "reason") },

    { ROUTE("POST",   "/v1/scopes",                   ADMIN,           scope_add),
      BODY("name", SCOPE_NEW_KEYS, "reason") },
    { ROUTE("GET",    "/v1/scopes",                   ADMIN | AUDITOR, scopes_list), QUERY(PAGE) },
    { ROUTE("GET",    "/v1/scopes/{name}",            ADMIN | AUDITOR, scope_show) },
    { ROUTE("PATCH",  "/v1/scopes/{name}",            ADMIN,           scope_edit),
      BODY(SCOPE_POLICY_KEYS, "version", "reason") },
    { ROUTE("DELETE", "/v1/scopes/{name}",            ADMIN,           scope_remove),
      QUERY("reason") },

    { ROUTE("POST",   "/v1/identities",               ADMIN,           identity_add),
      BODY("name", IDENTITY_NEW_KEYS, "reason") },
    { ROUTE("GET",    "/v1/identities",               ADMIN | AUDITOR, identities_list),
      QUERY(PAGE) },
    { ROUTE("GET",    "/v1/identities/{name}",        ADMIN | AUDITOR, identity_show) },
    { ROUTE("PATCH",  "/v1/identities/{name}",        ADMIN,           identity_edit),
      BODY("disabled", IDENTITY_POLICY_KEYS, "version", "reason") },
    { ROUTE("DELETE", "/v1/identities/{name}",        ADMIN,           identity_remove),
      QUERY("reason") },
    { ROUTE("POST",   "/v1/identities/{name}/rotate", ADMIN,           identity_rotate),
      BODY("expires_in_seconds", "reason") },

    { ROUTE("POST",   "/v1/console/links", ANYONE,          console_link), BODY("reason") },
    { ROUTE("POST",   "/v1/sessions",      ANYONE,          session_open), .takes_link = true },
    { ROUTE("GET",    "/v1/sessions",      ADMIN | AUDITOR, sessions_list), QUERY(PAGE) },
    { ROUTE("DELETE", "/v1/sessions/{id}", ANYONE,          session_close), QUERY("reason") },

    { ROUTE("POST",   "/v1/tokens",             ADMIN | AGENT,           token_issue),
      BODY(TOKEN_REQUEST, "environment"), .refused = token_refused, FOR_RENEWERS },
    { ROUTE("GET",    "/v1/tokens",             ADMIN | AGENT | AUDITOR, tokens_list),
      QUERY("state", "subject", "scope", "parent_id", PAGE), FOR_JOBS },
    { ROUTE("POST",   "/v1/revoke",             ADMIN | AGENT,           tokens_revoke),
      BODY("subject", "scope", "all", "reason"), FOR_JOBS },
    { ROUTE("GET",    "/v1/tokens/{id}",        ADMIN | AGENT | AUDITOR, token_show),
      FOR_RENEWERS },
    { ROUTE("POST",   "/v1/tokens/{id}/renew",  ADMIN | AGENT,           token_renew),
      BODY("ttl_seconds", "reason"), FOR_RENEWERS },
    { ROUTE("POST",   "/v1/tokens/{id}/revoke", ADMIN | AGENT,           token_revoke),
      BODY("reason"), FOR_RENEWERS },
    { ROUTE("POST",   "/v1/explain",            ADMIN | AGENT | AUDITOR, explain),
      BODY("scopes", "token_id", "allow", "method", "url", "headers", "body", "content_type"),
      FOR_JOBS },

    { ROUTE("GET",    "/v1/approvals",              ADMIN | APPROVER | AUDITOR, approvals_list),
      QUERY("state", "token_id", "order", PAGE) },
    { ROUTE("GET",    "/v1/approvals/{id}",         ADMIN | APPROVER,           approval_show) },
    { ROUTE("POST",   "/v1/approvals/{id}/approve", ADMIN | APPROVER,           approval_approve),
      BODY("reason") },
    { ROUTE("POST",   "/v1/approvals/{id}/deny",    ADMIN | APPROVER,           approval_deny),
      BODY("reason") },

    { ROUTE("POST",   "/v1/runs",          ADMIN | AGENT, run_start), .refused = token_refused,
      BODY(TOKEN_REQUEST, "command", "sandboxed", "folder", "git_revision"), FOR_RENEWERS },
    { ROUTE("POST",   "/v1/runs/{id}/end", ADMIN | AGENT, run_end),
      BODY("outcome", "exit_status", "usage", "git_revision", "changed_paths",
           "changed_paths_complete", "reason"), FOR_RENEWERS },

    { ROUTE("GET",    "/v1/policy",                 ADMIN | AUDITOR, policy_export) },
    { ROUTE("POST",   "/v1/policy/apply",           ADMIN,           policy_apply),
      BODY("policy", "dry_run", "prune", "reason") },
    { ROUTE("GET",    "/v1/tokens/{id}/suggestion", ADMIN | AUDITOR, token_suggest),
      QUERY("name") },

    { ROUTE("POST",   "/v1/canaries",        ADMIN,           canary_add),
      BODY("name", "preset", "shape", "reason") },
    { ROUTE("GET",    "/v1/canaries",        ADMIN | AUDITOR, canaries_list), QUERY(PAGE) },
    { ROUTE("DELETE", "/v1/canaries/{name}", ADMIN,           canary_remove), QUERY("reason") },
    { ROUTE("POST",   "/v1/webhooks/test",   ADMIN,           webhooks_test) },

    { ROUTE("GET",    "/v1/audit",        ADMIN | AUDITOR, audit_list),
      QUERY(AUDIT_FILTER_KEYS, "order", PAGE) },
    { ROUTE("GET",    "/v1/audit/tail",   ADMIN | AUDITOR, audit_tail),
      QUERY(AUDIT_FILTER_KEYS, "wait", PAGE) },
    { ROUTE("GET",    "/v1/audit/report", ADMIN | AUDITOR, audit_review),
      QUERY("since", "until", "max_secret_age_seconds", "limit") },
    { ROUTE("GET",    "/v1/audit/traffic", ADMIN | AUDITOR, audit_traffic),
      QUERY("step", "count", "until") },
    { ROUTE("POST",   "/v1/audit/verify", ADMIN | AUDITOR, audit_chain_verify),
      BODY("checkpoint", PAGE) },
    { ROUTE("GET",    "/v1/audit/chain",  ADMIN | AUDITOR, audit_chain_show) },
    { ROUTE("GET",    "/v1/audit/checkpoint", ADMIN | AUDITOR, audit_checkpoint) },
    { ROUTE("GET",    "/v1/audit/export", ADMIN | AUDITOR, audit_export),
      QUERY(AUDIT_FILTER_KEYS, "format", "from_seq", "to_seq", "cursor") },
    { ROUTE("POST",   "/v1/audit/prune",  ADMIN,           audit_prune), .local_only = true,
      BODY("before", "dry_run", "limit", "reason") },

    { ROUTE("POST",   "/v1/match",        ADMIN, secrets_match), .local_only = true,
      BODY("texts", "reason") },
    { ROUTE("POST",   "/v1/key/rotate",   ADMIN, key_rotate), .local_only = true,
      BODY("passphrase", "reason") },
    { ROUTE("POST",   "/v1/backup",       ADMIN, backup),     .local_only = true,
      BODY("path", "reason") },
    { ROUTE("POST",   "/v1/restore",      ADMIN, restore),    .local_only = true,
      BODY("path", "key_file", "passphrase", "reason") },
    { .method = NULL },
};
/* clang-format on */

static bool path_matches(const char *route_path, struct slice path, struct slice *parameter)
{
    struct slice pattern = slice_of(route_path);

    *parameter = S("");
    if (slice_ends(path, S("/")))
        return false;
    while (pattern.len > 0 && path.len > 0) {
        struct slice wanted = slice_take_until(&pattern, '/');
        struct slice given = slice_take_until(&path, '/');

        if (slice_starts(wanted, S("{")) && given.len > 0)
            *parameter = given;
        else if (!slice_equal(wanted, given))
            return false;
    }
    return pattern.len == 0 && path.len == 0;
}

static const struct route *find_route(const struct call *call, struct slice *parameter,
                                      struct err *err)
{
    struct buf *allow = &call->response->allow;

    for (const struct route *route = API_ROUTES; route->method; route++) {
        if (!path_matches(route->path, call->request->path, parameter))
            continue;
        if (strcmp(route->method, call->request->method) == 0)
            return route;
        buf_printf(allow, "%s%s", allow->len ? ", " : "", route->method);
    }
    if (allow->len > 0)
        err_set(err, &ERR_METHOD, "this path takes only %.*s", SLICE_ARG(buf_slice(allow)));
    else
        err_set(err, &ERR_NOT_FOUND, "the API has no such path");
    err_set_hint(err, "docs/openapi.json lists the routes.");
    return NULL;
}

static bool authorize(const struct call *call, const struct route *route, struct err *err)
{
    if (!(route->roles & ROLE_BIT(call->role))) {
        err_set(err, &ERR_FORBIDDEN, "the role '%s' may not %s %s", ROLE_NAMES[call->role],
                route->method, route->path);
        return fail_hint(err, "Use the key of an identity with another role.");
    }
    if (call->workload.proof && !(route->proofs & call->workload.proof)) {
        err_set(err, &ERR_FORBIDDEN, "%s may not %s %s",
                call->workload.proof == PROOF_OIDC_TOKEN ? "an OIDC token" : "a renewal key",
                route->method, route->path);
        return fail_hint(err, "docs/workload-identity.md lists what it may do.");
    }
    if (route->local_only && !call->request->from_own_user) {
        err_set(err, &ERR_FORBIDDEN, "%s is served only on the admin socket", route->path);
        return fail_hint(err, "Run it on the broker's machine, as its user, without LOCUM_URL.");
    }
    return true;
}

static bool check_keys(const struct call *call, const struct route *route, struct err *err)
{
    static const char *const none[] = { NULL };

    if (!json_check_keys(call->query, route->query_keys ? route->query_keys : none, err))
        return fail_context(err, "the query");
    return json_check_keys(call->body, route->body_keys ? route->body_keys : none, err);
}

static bool read_parameter(struct call *call, struct slice parameter, struct err *err)
{
    OWNED(buf_free) struct buf name = BUF(KIB);

    if (!http_unescape(parameter, &name, err))
        return false;
    call->name = arena_string(&call->arena, buf_slice(&name));
    return call->name || fail_memory(err);
}

static bool read_input(struct call *call, struct err *err)
{
    return http_json_body(call->request, &call->body, err) &&
           call_text(call, document_has(call->body, "reason") ? call->body : call->query, "reason",
                     REASON_MAX_LEN, &call->actor.reason, err);
}

static bool dispatch(struct call *call, const struct route *route, struct slice parameter,
                     struct err *err)
{
    struct err malformed;
    bool admitted = call_authenticate(call, route->takes_link, err) &&
                    http_vouch(call->request, call->actor.name, err) && authorize(call, route, err);
    /* A stranger's body is never parsed. A known caller's is, for the record of a refusal. */
    bool well_formed = call->actor.name && read_input(call, &malformed);

    if (!admitted)
        return false;
    if (!well_formed) {
        *err = malformed;
        return false;
    }
    return check_keys(call, route, err) && read_parameter(call, parameter, err) &&
           route->handle(call, err);
}

static void call_free(struct call *call)
{
    json_decref(call->identity);
    json_decref(call->workload.claims);
    json_decref(call->body);
    arena_free(&call->arena);
}

bool api_knows_key(void *context, struct slice key)
{
    const struct http_request request = { .has_authorization = true, .bearer = key };
    OWNED(call_free) struct call call = { .broker = context, .request = &request };
    struct err ignored;

    return call_authenticate(&call, true, &ignored);
}

bool api_handle(void *context, const struct http_request *request, struct http_response *response,
                struct err *err)
{
    struct call call = {
        .broker = context, .request = request, .response = response, .query = request->query
    };
    struct slice parameter;
    const struct route *route = find_route(&call, &parameter, err);
    bool ok = route && dispatch(&call, route, parameter, err);

    if (route && route->refused == token_refused)
        stats_count_issuance(ok ? NULL : err);
    if (!ok && route && route->refused && call.actor.name)
        route->refused(&call, err);
    call_free(&call);
    return ok;
}
