/* Issuing a token, and recording a refusal to. Its strings exist only in the reply. */
#include "broker/api/budgets.h"
#include "broker/api/children.h"
#include "broker/api/denials.h"
#include "broker/api/handlers.h"
#include "broker/api/holdings.h"
#include "broker/api/tokens.h"
#include "broker/api/workload.h"
#include "broker/placeholders.h"
#include "broker/redact.h"
#include "broker/stubs.h"
#include "common/environment.h"
#include "common/json_memory.h"
#include "common/policy/decide.h"
#include "common/policy/shape.h"
#include "store/grant.h"

#define DEFAULT_TTL_SECONDS (15 * 60)

/* The members of a reply that no other route gives. */
struct handout {
    json_t *env, *placeholders, *hosts, *git_rewrites, *base_urls;
    json_t *claimed_by; /* the secret behind each variable */
};

static bool new_token(struct call *call, struct store_txn *txn, const struct holdings *holdings,
                      const json_t *parent, json_t **out, struct err *err)
{
    const char *subject = parent ? document_string(parent, "subject") : call->actor.name;
    const json_t *claims = call->workload.claims;
    int64_t now = clock_wall_ms();
    struct lifetime lifetime;
    struct rules allow;
    json_t *as_text = NULL;

    if (!parent && json_string_length(json_object_get(claims, "sub")) <= SUBJECT_MAX_LEN &&
        !call_text_in(call, txn, claims, "sub", SUBJECT_MAX_LEN, &subject, err))
        return false;
    if (!call_text_in(call, txn, call->body, "subject", SUBJECT_MAX_LEN, &subject, err) ||
        !json_get_strings(call->body, "allow", RULES_MAX, &as_text, err) ||
        !rules_parse(call->body, "allow", &call->arena, &allow, err))
        return false;
    for (size_t i = 0; i < allow.count; i++) {
        if (!redact_refuse("a rule", slice_of(allow.items[i].text), err))
            return false;
    }
    /* clang-format off */
    *out = json_pack_whole("{so so so ss ss ss? ss* sO* sI si}",
        "scope_ids", holdings_scope_values(holdings, "id"),
        "scopes", holdings_scope_values(holdings, "name"),
        "allow", rules_to_json(&allow, RULE_AS_OBJECT),
        "subject", subject,
        "actor", call->actor.name,
        "reason", call->actor.reason,
        "identity_id", document_string(call->identity, "id"),
        "key_expires_at_ms", json_object_get(call->identity, "expires_at_ms"),
        "issued_at_ms", (json_int_t)now,
        "ttl_seconds", DEFAULT_TTL_SECONDS);
    /* clang-format on */
    if (!*out)
        return fail_memory(err);
    return (!parent || child_inherit(parent, *out, err)) &&
           budget_apply_request(call->body, holdings, *out, err) &&
           holdings_lifetime(holdings, call->body, *out, now, &lifetime, err) &&
           child_fit_lifetime(call, txn, *out, &lifetime, err) &&
           lifetime_apply(&lifetime, *out, err);
}

/* Makes a string of that shape, registers it for the token, and sets into[key] to it. */
static bool mint(struct store_txn *txn, const char *token_id, const char *shape,
                 const char *secret_id, json_t *into, const char *key, struct err *err)
{
    OWNED(buf_free) struct buf string = BUF(PLACEHOLDER_MAX_LEN + 1);

    shape_generate(shape, &string);
    return document_set(into, key, json_string(buf_string(&string)), err) &&
           store_token_add_string(txn, token_id, buf_slice(&string), secret_id,
                                  secret_id ? key : NULL, err);
}

static bool claim_variables(struct handout *handout, const char *secret, const json_t *variables,
                            json_t *placeholder, struct err *err)
{
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));
        const json_t *taken = json_object_get(handout->env, variable);

        if (taken && taken != placeholder) {
            err_set(err, &ERR_CONFLICT, "the secrets '%s' and '%s' both set %s",
                    document_string(handout->claimed_by, variable), secret, variable);
            return fail_hint(err,
                             "Use two tokens, or rename one with 'locum secret rotate --env'.");
        }
        if (!document_set(handout->env, variable, json_incref(placeholder), err) ||
            !document_set(handout->claimed_by, variable, json_string(secret), err))
            return false;
    }
    return true;
}

static bool hand_out_parts(struct store_txn *txn, const char *token_id, const json_t *secret,
                           struct handout *handout, struct err *err)
{
    const char *name = document_string(secret, "name");
    const json_t *parts = json_object_get(secret, "parts");
    json_t *by_part = json_object();

    if (!document_set(handout->placeholders, name, by_part, err))
        return false;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const char *part_name = document_string(part, "name");

        if (!mint(txn, token_id, document_string(part, "placeholder"),
                  document_string(secret, "id"), by_part, part_name, err) ||
            !claim_variables(handout, name, json_object_get(part, "env"),
                             json_object_get(by_part, part_name), err))
            return false;
    }
    return true;
}

static bool hand_out_hosts(const json_t *secret, struct handout *handout, struct err *err)
{
    const json_t *hosts = json_object_get(secret, "hosts");

    for (size_t i = 0; i < json_array_size(hosts); i++) {
        if (!strings_add(handout->hosts, document_string(json_array_get(hosts, i), "host"), err))
            return false;
    }
    return json_array_extend(handout->git_rewrites, json_object_get(secret, "git_rewrites")) == 0 ||
           fail_memory(err);
}

/* A run on this machine needs no way in from elsewhere. */
static const char *proxy_url_for(const struct call *call, enum token_use use)
{
    const char *advertised = call->broker->config.injector.advertise_url;
    bool runs_here =
        use != USE_ANYWHERE && call->request->from_own_user && call->broker->config.injector.serves;

    if (call->proxy_url)
        return call->proxy_url;
    if (runs_here && call->broker->local_proxy_url[0])
        return call->broker->local_proxy_url;
    return advertised && !runs_here ? advertised : call->broker->proxy_url;
}

/* Points each variable at the proxy: "https://HOST/PATH" becomes "PROXY/HOST/PATH". */
static bool hand_out_base_urls(const json_t *secret, const char *proxy_url, struct handout *handout,
                               struct err *err)
{
    const char *variable = NULL;
    json_t *url = NULL;

    json_object_foreach (json_object_get(secret, "base_urls"), variable, url) {
        struct slice rest = json_slice(url);

        if (slice_take_prefix(&rest, S("https://")) &&
            !document_set(handout->base_urls, variable,
                          json_sprintf("%s/%.*s", proxy_url, SLICE_ARG(rest)), err))
            return false;
    }
    return true;
}

static bool hand_out(struct store_txn *txn, const struct holdings *holdings, const char *proxy_url,
                     json_t *reply, struct err *err)
{
    const char *id = document_string(reply, "id");
    OWNED(json_release) json_t *claimed_by = json_object();
    struct handout handout = { json_object(), json_object(), json_array(),
                               json_array(),  json_object(), claimed_by };
    OWNED(json_release)
    json_t *members = json_pack("{so so so so so ss s[] s[]}", "env", handout.env, "placeholders",
                                handout.placeholders, "hosts", handout.hosts, "git_rewrites",
                                handout.git_rewrites, "base_urls", handout.base_urls, "proxy_url",
                                proxy_url, "files", "defaults");

    if (!members)
        return fail_memory(err);
    if (!mint(txn, id, TOKEN_SHAPE, NULL, reply, "token", err))
        return false;
    for (size_t i = 0; i < json_array_size(holdings->secrets); i++) {
        const json_t *secret = json_array_get(holdings->secrets, i);

        if (!hand_out_parts(txn, id, secret, &handout, err) ||
            !stubs_hand_out(secret, members, err) || !hand_out_hosts(secret, &handout, err) ||
            !hand_out_base_urls(secret, proxy_url, &handout, err))
            return false;
    }
    return json_object_update(reply, members) == 0 || fail_memory(err);
}

/* A token that names itself as its sandbox works only on that run's listeners. */
static bool insert(struct store_txn *txn, enum token_use use, json_t *row, struct err *err)
{
    if (use == USE_RUN && document_has(row, "sandbox_id")) {
        err_set(err, &ERR_CONFLICT, "the parent works only in a sandbox, and so must its child");
        return fail_hint(err, "Leave out --no-sandbox.");
    }
    if (use != USE_ANYWHERE && !document_set(row, "run", json_true(), err))
        return false;
    return store_insert(txn, STORE_TOKEN, row, err) &&
           (use != USE_SANDBOX ||
            (document_set(row, "sandbox_id", json_incref(json_object_get(row, "id")), err) &&
             store_update(txn, STORE_TOKEN, row, err)));
}

bool token_create_under(struct call *call, struct store_txn *txn, enum token_use use,
                        const json_t *parent, json_t **out, struct err *err)
{
    OWNED(holdings_free) struct holdings holdings = { 0 };
    OWNED(json_release) json_t *row = NULL;
    OWNED(buf_free) struct buf renewal_secret = BUF(PLACEHOLDER_MAX_LEN);

    return (parent ? child_holdings(call, txn, parent, &holdings, err)
                   : holdings_of_request(call, txn, &holdings, err)) &&
           new_token(call, txn, &holdings, parent, &row, err) &&
           workload_mark(call, row, &renewal_secret, err) && insert(txn, use, row, err) &&
           token_view(txn, row, out, err) &&
           token_audit(call, txn, "token.issued", NULL, *out, err) &&
           workload_hand_out(buf_slice(&renewal_secret), *out, err) &&
           hand_out(txn, &holdings, proxy_url_for(call, use), *out, err);
}

bool token_create(struct call *call, struct store_txn *txn, enum token_use use, json_t **out,
                  struct err *err)
{
    OWNED(json_release) json_t *parent = NULL;
    const char *parent_id = NULL;

    /* A client's unset variable must not turn a child into a token with no parent over it. */
    if (json_object_get(call->body, "parent_id") &&
        !(json_need_string(call->body, "parent_id", &parent_id, err) &&
          token_find(call, txn, parent_id, &parent, err)))
        return fail_context(err, "the parent");
    return token_create_under(call, txn, use, parent, out, err);
}

static bool check_path(const char *key, const char *path, struct err *err)
{
    return !path || environment_takes_path(path) ||
           fail(err, &ERR_INVALID, "'%s' must be an absolute path, without control characters",
                key);
}

/* If the request says where its sandbox has the CA and the stubs, adds that sandbox's variables. */
static bool hand_out_environment(const json_t *body, json_t *reply, struct err *err)
{
    static const char *const keys[] = { "ca_file", "stubs_at", NULL };
    OWNED(environment_free) struct environment environment = { 0 };
    const char *ca_file = NULL, *stubs_at = NULL;
    json_t *asked = NULL;

    if (!json_get_object(body, "environment", &asked, err))
        return false;
    if (!asked)
        return true;
    if (!json_check_keys(asked, keys, err) || !json_need_string(asked, "ca_file", &ca_file, err) ||
        !json_get_string(asked, "stubs_at", &stubs_at, err) ||
        !check_path("ca_file", ca_file, err) || !check_path("stubs_at", stubs_at, err) ||
        !environment_build_outside(reply, ca_file, stubs_at, &environment, err))
        return fail_context(err, "environment");

    json_t *variables = json_object();

    if (!document_set(reply, "environment", variables, err))
        return false;
    for (size_t i = 0; i < environment.count; i++) {
        const char *item = environment.items[i];
        size_t name_len = strcspn(item, "=");

        if (json_object_setn_new(variables, item, name_len, json_string(item + name_len + 1)) != 0)
            return fail_memory(err);
    }
    return true;
}

static bool issue(struct call *call, struct store_txn *txn, struct err *err)
{
    OWNED(json_release) json_t *reply = NULL;

    return token_create(call, txn, USE_ANYWHERE, &reply, err) &&
           hand_out_environment(call->body, reply, err) &&
           call_reply(call, 201, json_incref(reply), err);
}

/* No injector has heard of this token, so there is none to wait for. */
bool token_issue(struct call *call, struct err *err)
{
    return call_write_grouped(call, issue, err);
}

/* The body may be malformed, so what is taken from it is bounded. Masking comes before the cut,
 * which could leave a credential that is no longer recognised. */
static json_t *excerpt(const struct call *call, struct slice text, size_t max_len)
{
    OWNED(arena_free) struct arena arena = { 0 };
    char *copy = arena_string(&arena, slice_head(text, max_len + PLACEHOLDER_MAX_LEN));
    struct err ignored;

    /* The refusal is recorded all the same, without what could not be checked. */
    if (!copy || !placeholders_mask(call->broker->store, copy, &ignored))
        return json_string("?");
    redact_string(copy);
    return redact_to_json(slice_head(slice_of(copy), max_len));
}

static json_t *refusal_fields(const struct call *call, const struct err *refusal)
{
    const json_t *asked = json_object_get(call->body, "scopes");
    struct slice subject = json_slice(json_object_get(call->body, "subject"));
    const json_t *ttl = json_object_get(call->body, "ttl_seconds");
    json_t *scopes = json_array();

    for (size_t i = 0; i < size_min(json_array_size(asked), POLICY_MAX_SCOPES); i++) {
        if (json_is_string(json_array_get(asked, i)))
            json_append(&scopes, excerpt(call, json_slice(json_array_get(asked, i)), NAME_MAX_LEN));
    }
    /* clang-format off */
    return json_pack("{so so so ss so sO* sn sn}",
        "subject", subject.len ? excerpt(call, subject, SUBJECT_MAX_LEN)
                               : json_string(call->actor.name),
        "scopes", scopes,
        "ttl_seconds", json_is_integer(ttl) ? json_deep_copy(ttl) : json_null(),
        "code", refusal->kind->code,
        "detail", excerpt(call, slice_of(refusal->message), sizeof(refusal->message)),
        "claims", call->workload.claims,
        "before", "after");
    /* clang-format on */
}

void token_refused(struct call *call, const struct err *refusal)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *fields = NULL;
    int64_t skipped = 0;
    struct err err;

    /* That is no refusal, and the token may even have been saved. */
    if (refusal->kind == &ERR_STORE_UNAVAILABLE || refusal->kind == &ERR_STORE_FULL)
        return;
    if (!denials_may_record(call->actor.name, &skipped))
        return;
    fields = refusal_fields(call, refusal);
    if ((skipped && !document_set(fields, "skipped", json_integer(skipped), &err)) ||
        !store_write(call->broker->store, &txn, &err) ||
        !call_audit(call, txn, "token.denied", json_incref(fields), &err) ||
        !store_commit(&txn, &err))
        log_failure(LOG_ERROR, "cannot record a refused token", &err);
}
