/* An ask's row has `rule` and `secret` for people, and `allow` and `secret_id` for its token. */
#include "broker/agent/asks.h"

#include "broker/api/family_policy.h"
#include "broker/api/tokens.h"
#include "broker/approvals.h"

static bool read_rule(struct call *call, struct store_txn *txn, struct rule *out, struct err *err)
{
    const char *given = NULL, *masked = "";

    if (!json_need_string(call->body, "rule", &given, err))
        return fail_hint(err, "Send {\"rule\": \"GET HOST/PATH\", \"reason\": \"why\"}.");
    if (!call_text_in(call, txn, call->body, "rule", RULE_MAX_LEN, &masked, err))
        return false;
    /* Its mask would be read as a wildcard. */
    if (strcmp(given, masked) != 0)
        return fail(err, &ERR_INVALID, "the rule holds a token or a placeholder");
    return rule_parse(slice_of(given), &call->arena, out, err);
}

static bool check_reason(const struct call *call, struct err *err)
{
    if (slice_trim(slice_of(call->actor.reason)).len > 0)
        return true;
    err_set(err, &ERR_INVALID, "an ask needs a 'reason'");
    return fail_hint(err, "Tell the person who decides what it is for.");
}

static bool goes_to(const struct secret *secret, const struct host_pattern *host)
{
    for (size_t i = 0; i < secret->host_count; i++) {
        if (host_patterns_share_name(&secret->hosts[i].pattern, host))
            return true;
    }
    return false;
}

/* A child's policy lists its ancestors' secrets too. */
static bool holds(const struct policy *policy, const struct secret *secret)
{
    for (size_t i = 0; i < policy->scope_count; i++) {
        if (slice_is(slice_of(policy->scopes[i]->secret_id), secret->id))
            return true;
    }
    return false;
}

/* The one that the body names, else the one that goes to the rule's host, else NULL. */
static bool choose_secret(const struct call *call, const struct policy *policy,
                          const struct rule *rule, const struct secret **out, struct err *err)
{
    const char *name = NULL;

    if (!json_get_string(call->body, "secret", &name, err))
        return false;
    bool needs_one = name != NULL;
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = policy->secrets[i];

        if (name ? strcmp(name, secret->name) != 0 : !goes_to(secret, &rule->host))
            continue;
        needs_one = true;
        if (!holds(policy, secret))
            continue;
        if (*out) {
            err_set(err, &ERR_INVALID, "both '%s' and '%s' go to that host", (*out)->name,
                    secret->name);
            return fail_hint(err, "Name one in 'secret'.");
        }
        *out = secret;
    }
    if (*out || !needs_one)
        return true;
    err_set(err, &ERR_INVALID, "the token holds no secret %s",
            name ? "of that name" : "for that host, where an ancestor has one");
    return fail_hint(err, "An ask cannot add one. That takes a new token.");
}

static bool check_room(const json_t *token, struct err *err)
{
    if (json_array_size(json_object_get(token, "granted")) < GRANTED_MAX)
        return true;
    err_set(err, &ERR_CONFLICT, "the token has been granted %d rules already", GRANTED_MAX);
    return fail_hint(err, "An admin can add the rule to one of its scopes.");
}

static json_t *describe(const struct call *call, const struct rules *allow,
                        const struct secret *secret)
{
    const char *text = allow->items[0].text;

    /* clang-format off */
    return json_pack("{so ss ss? ss so ss?}",
        "summary", secret ? json_sprintf("allow %s, with the secret %s", text, secret->name)
                          : json_sprintf("allow %s, with no credential", text),
        "rule", text,
        "secret", secret ? secret->name : NULL,
        "reason", call->actor.reason,
        "allow", rules_to_json(allow, RULE_AS_OBJECT),
        "secret_id", secret ? secret->id : NULL);
    /* clang-format on */
}

/* Who decided is not the agent's business. */
static bool ask_view(const json_t *row, json_t **out, struct err *err)
{
    enum approval_state state = approval_state_of(row);

    /* clang-format off */
    *out = json_pack("{ss ss ss ss? ss? so}",
        "id", document_string(row, "id"),
        "state", APPROVAL_STATE_NAMES[state],
        "rule", document_string(row, "rule"),
        "secret", document_string(row, "secret"),
        "decision_reason", document_string(row, "decision_reason"),
        "expires_at", state == APPROVAL_PENDING ? document_time(row, "expires_at_ms") : json_null());
    /* clang-format on */
    return *out || fail_memory(err);
}

static bool file(struct call *call, struct store_txn *txn, const json_t *token,
                 const json_t *details, json_t **out, struct err *err)
{
    OWNED(buf_free) struct buf digest = BUF(2 * RULE_MAX_LEN);
    OWNED(json_release) json_t *row = NULL;
    bool is_new = false;

    buf_printf(&digest, APPROVAL_KIND_RULE " %.*s %s",
               SLICE_ARG(json_slice(json_object_get(details, "secret_id"))),
               document_string(details, "rule"));
    const struct approval_filing filing = { APPROVAL_KIND_RULE, token, buf_string(&digest),
                                            details };
    return (filing.digest || fail_memory(err)) &&
           approval_file(call->broker, txn, &filing, &row, &is_new, err) && ask_view(row, out, err);
}

bool ask_file(struct call *call, struct store_txn *txn, const json_t *token, json_t **out,
              struct err *err)
{
    OWNED(family_policy_free) struct family_policy family = { 0 };
    const struct secret *secret = NULL;
    struct rule rule;
    const struct scope as_scope = { .allow = { &rule, 1 } };

    if (!read_rule(call, txn, &rule, err) || !check_reason(call, err) || !check_room(token, err) ||
        !family_policy_load(txn, token, &family, err) ||
        !choose_secret(call, &family.levels[0].policy, &rule, &secret, err) ||
        !scope_check(&as_scope, secret, err))
        return false;
    OWNED(json_release) json_t *details = describe(call, &as_scope.allow, secret);
    return (details || fail_memory(err)) && file(call, txn, token, details, out, err);
}

bool ask_show(struct call *call, struct store_txn *txn, const json_t *token, json_t **out,
              struct err *err)
{
    OWNED(json_release) json_t *row = NULL;

    if (!store_approval_get(txn, call->name, &row, err) && err->kind != &ERR_NOT_FOUND)
        return false;
    if (json_equal(json_object_get(row, "token_id"), json_object_get(token, "id")) &&
        slice_is(json_slice(json_object_get(row, "kind")), APPROVAL_KIND_RULE))
        return ask_view(row, out, err);
    err_set(err, &ERR_NOT_FOUND, "the token has no ask with that id");
    return fail_hint(err, "Old asks are forgotten. whoami lists the rules that were granted.");
}

static bool add_granted(json_t *token, const json_t *approval, struct err *err)
{
    json_t *granted = document_has(token, "granted")
                          ? json_incref(json_object_get(token, "granted"))
                          : json_array();

    json_append(&granted, json_pack("{sO? sO}", "secret_id", json_object_get(approval, "secret_id"),
                                    "allow", json_object_get(approval, "allow")));
    return document_set(token, "granted", granted, err);
}

bool ask_grant(struct call *call, struct store_txn *txn, const json_t *approval, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *before = NULL;
    OWNED(json_release) json_t *after = NULL;

    return store_get(txn, STORE_TOKEN, document_string(approval, "token_id"), &token, err) &&
           check_room(token, err) && token_view(txn, token, &before, err) &&
           add_granted(token, approval, err) && store_update(txn, STORE_TOKEN, token, err) &&
           token_view(txn, token, &after, err) &&
           token_audit(call, txn, "token.granted", before, after, err);
}
