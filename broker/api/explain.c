/* What the injector would decide about a request, by the function that it uses. */
#include "broker/api/explain.h"

#include "broker/api/family_policy.h"
#include "broker/api/handlers.h"
#include "broker/api/tokens.h"
#include "broker/budget.h"
#include "broker/redact.h"
#include "common/policy/charges.h"
#include "common/policy/token_endpoint.h"
#include "store/family.h"

#define MAX_HEADERS 16

/* Of token, or without one, of what the body describes. */
static bool load_policy(struct call *call, struct store_txn *txn, const json_t *token,
                        struct family_policy *out, struct err *err)
{
    OWNED(holdings_free) struct holdings holdings = { 0 };

    if (token)
        return family_policy_load(txn, token, out, err);
    return holdings_of_request(call, txn, &holdings, err) &&
           holdings_policy(&holdings, &out->levels[0], err) &&
           rules_parse(call->body, "allow", &out->arena, &out->levels[0].policy.narrow, err);
}

/* As in the proxy, one that is there twice becomes what nothing agrees with. */
static bool read_header(struct slice line, struct policy_request *out, struct err *err)
{
    const struct {
        const char *name;
        struct slice *value;
    } read[] = {
        { "Authorization", &out->aws.authorization },
        { "Mcp-Method", &out->mcp_method },
        { "Mcp-Name", &out->mcp_name },
        { "X-Amz-Copy-Source", &out->aws.copy_source },
        { "X-Amz-Target", &out->aws.target },
    };
    struct slice name = slice_take_until(&line, ':'), value = slice_trim(line);

    for (size_t i = 0; value.len && i < COUNT(read); i++) {
        if (slice_equal_nocase(name, slice_of(read[i].name))) {
            *read[i].value = read[i].value->len ? S("\n") : value;
            return true;
        }
    }
    err_set(err, &ERR_INVALID, "'headers' takes only those that conditions read, as 'NAME: VALUE'");
    return fail_hint(err, "They are X-Amz-Target, X-Amz-Copy-Source, an AWS Authorization, "
                          "Mcp-Method and Mcp-Name.");
}

static bool read_request(const json_t *body, struct url *url, struct policy_request *out,
                         struct err *err)
{
    const char *method = NULL, *text = NULL, *content = NULL, *type = NULL;
    json_t *headers = NULL;

    if (!json_get_strings(body, "headers", MAX_HEADERS, &headers, err) ||
        !json_get_string(body, "body", &content, err) ||
        !json_get_string(body, "content_type", &type, err) ||
        !json_need_string(body, "method", &method, err) ||
        !json_need_string(body, "url", &text, err))
        return false;
    if (!slice_is_token(slice_of(method)) || strlen(method) > METHOD_MAX_LEN)
        return fail(err, &ERR_INVALID, "'method' must be an HTTP method, such as GET");
    if (strlen(text) > 32 * KIB)
        return fail(err, &ERR_INVALID, "'url' is longer than 32 KiB");
    if (!url_parse(slice_of(text), url, err))
        return false;
    *out = (struct policy_request){ .method = slice_of(method),
                                    .origin = &url->origin,
                                    .path = url->path.len ? url->path : S("/"),
                                    .query = url->query,
                                    .body = slice_of(content) };
    for (size_t i = 0; i < json_array_size(headers); i++) {
        if (!read_header(json_slice(json_array_get(headers, i)), out, err))
            return false;
    }
    if (out->aws.target.len)
        out->content_type = type ? slice_of(type) : S("application/x-amz-json-1.1");
    else if (content)
        out->content_type = type ? slice_of(type) : S("application/json");
    return true;
}

/* The address guard, where it needs no look-up. Only the injector can tell which of its machine's
 * other addresses lead to a listener on 0.0.0.0. */
static bool check_address(const struct config *config, const struct origin *origin,
                          struct err *refusal)
{
    struct egress egress = config->egress;
    struct address address;

    config_own_addresses(config, &egress);
    return !egress_known_address(&egress, origin, &address) ||
           egress_permits(&egress, &address, false, refusal) ||
           fail_context(refusal, "%s is out of bounds", origin->host);
}

static json_t *text_or_null(const char *text)
{
    return text && text[0] ? redact_to_json(slice_of(text)) : json_null();
}

/* refusal is NULL if the request may go. */
static json_t *verdict(const struct decision *decision, bool tunnel, const struct err *refusal)
{
    bool held = !refusal && decision->needs_approval;
    const struct scope *scope = held ? decision->approve_scope : decision->scope;
    const struct rule *rule = held ? decision->approve_rule : decision->rule;
    const char *outcome = held ? "approve" : "allow";

    /* clang-format off */
    return json_pack("{ss ss? ss? ss? sb sb ss? so so}",
        "decision", refusal ? "deny" : outcome,
        "scope", scope ? scope->name : NULL,
        "secret", decision->secret ? decision->secret->name : NULL,
        "rule", rule ? rule->text : NULL,
        "inject", !refusal && decision->inject,
        "tunnel", !refusal && tunnel,
        "code", refusal ? refusal->kind->code : NULL,
        "detail", text_or_null(refusal ? refusal->message : NULL),
        "hint", text_or_null(refusal ? refusal->hint : NULL));
    /* clang-format on */
}

/* A POST is taken for a request for a token that carries the placeholder. */
static json_t *local_verdict(const struct secret *secret, struct slice method)
{
    const struct rule local = { .text = RULE_ANSWERED_LOCALLY };
    struct err refusal;

    if (slice_is(method, "POST"))
        return verdict(&(struct decision){ .secret = secret, .rule = &local }, false, NULL);
    token_endpoint_refuse(secret->name, &refusal);
    return verdict(&(struct decision){ .secret = secret }, false, &refusal);
}

/* token is NULL for one that would be new, with nothing spent. */
static bool judge(const struct config *config, struct store_txn *txn, const json_t *token,
                  const struct policy *policy, const struct policy_request *request, json_t **out,
                  struct err *err)
{
    struct decision decision = { .scope = policy_tunnel(policy, request->origin) };
    bool tunnel = decision.scope != NULL;
    const struct secret *local = NULL;

    if (!tunnel && !policy_find_token_endpoint(txn, policy, request, &local, err))
        return false;
    if (local) {
        *out = local_verdict(local, request->method);
        return *out || fail_memory(err);
    }

    bool allowed = tunnel || policy_decide(policy, request, &decision, err);
    if (allowed && token) {
        OWNED(json_release)
        json_t *ids = policy_charged_scopes(policy, decision.secret, request->origin,
                                            tunnel ? NULL : request);

        allowed = ids ? budget_check(txn, token, ids, err) : fail_memory(err);
    }
    allowed = allowed && check_address(config, request->origin, err);
    if (!allowed && err->kind->status >= 500)
        return false;
    *out = verdict(&decision, tunnel, allowed ? NULL : err);
    return *out || fail_memory(err);
}

bool explain_token(struct call *call, struct store_txn *txn, const json_t *token, json_t **out,
                   struct err *err)
{
    OWNED(family_policy_free) struct family_policy family = { 0 };
    struct policy_request request;
    struct url url;

    *out = NULL;
    if (!read_request(call->body, &url, &request, err) ||
        !load_policy(call, txn, token, &family, err))
        return false;
    if (!token || store_token_check_live(txn, token, clock_wall_ms(), err))
        return judge(&call->broker->config, txn, token, &family.levels[0].policy, &request, out,
                     err);
    if (err->kind != &ERR_TOKEN_EXPIRED && err->kind != &ERR_TOKEN_REVOKED)
        return false;
    *out = verdict(&(struct decision){ 0 }, false, err);
    return *out || fail_memory(err);
}

bool explain(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *token = NULL;
    const char *token_id = NULL;
    json_t *as_text = NULL, *answer = NULL;

    if (!json_get_string(call->body, "token_id", &token_id, err) ||
        !json_get_strings(call->body, "allow", RULES_MAX, &as_text, err))
        return false;
    if (token_id && (document_has(call->body, "scopes") || json_array_size(as_text) > 0))
        return fail(err, &ERR_INVALID, "'token_id' goes with neither 'scopes' nor 'allow'");
    return call_read(call, &txn, err) &&
           (!token_id || token_find(call, txn, token_id, &token, err)) &&
           explain_token(call, txn, token, &answer, err) && call_reply(call, 200, answer, err);
}
