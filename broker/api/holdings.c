#include "broker/api/holdings.h"

static const struct err_kind ERR_TTL_TOO_LONG = { "ttl_too_long", 403 };

void holdings_free(struct holdings *holdings)
{
    json_release(&holdings->scopes);
    json_release(&holdings->secrets);
}

bool holdings_init(struct holdings *holdings, struct err *err)
{
    *holdings = (struct holdings){ json_array(), json_array() };
    return (holdings->scopes && holdings->secrets) || fail_memory(err);
}

static bool has_row(const json_t *rows, const char *id)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (strcmp(document_string(json_array_get(rows, i), "id"), id) == 0)
            return true;
    }
    return false;
}

bool holdings_add(struct store_txn *txn, struct holdings *holdings, json_t *scope, struct err *err)
{
    const char *secret_id = document_string(scope, "secret_id");
    json_t *secret = NULL;

    if (has_row(holdings->scopes, document_string(scope, "id")))
        return true;
    if (json_array_append(holdings->scopes, scope) != 0)
        return fail_memory(err);
    if (!secret_id || has_row(holdings->secrets, secret_id))
        return true;
    return store_peek(txn, STORE_SECRET, secret_id, &secret, err) &&
           (json_array_append_new(holdings->secrets, secret) == 0 || fail_memory(err));
}

static bool check_granted(const struct call *call, struct store_txn *txn, const char *name,
                          struct err *err)
{
    char id[ID_SIZE];

    if (call->role != ROLE_AGENT)
        return true;
    if (!store_find_id(txn, STORE_SCOPE, name, id, err)) {
        if (err->kind != &ERR_NOT_FOUND)
            return false;
    } else if (strings_have(json_object_get(call->identity, "scope_ids"), id)) {
        return true;
    }
    err_set(err, &ERR_SCOPE_DENIED, "the identity '%s' may not use the scope '%s'",
            call->actor.name, name);
    return fail_hint(err, "Ask an admin to add it to the identity's scopes.");
}

bool holdings_of_request(const struct call *call, struct store_txn *txn, struct holdings *out,
                         struct err *err)
{
    json_t *names = NULL;

    if (!holdings_init(out, err) ||
        !json_get_strings(call->body, "scopes", POLICY_MAX_SCOPES, &names, err))
        return false;
    if (json_array_size(names) == 0)
        return fail(err, &ERR_INVALID, "'scopes' must name at least one scope");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        OWNED(json_release) json_t *scope = NULL;

        if (!name_check("scope", slice_of(name), true, err) ||
            !check_granted(call, txn, name, err) ||
            !store_peek_named(txn, STORE_SCOPE, name, &scope, err) ||
            !holdings_add(txn, out, scope, err))
            return false;
    }
    return true;
}

bool holdings_of_token(struct store_txn *txn, const json_t *token, struct holdings *out,
                       struct err *err)
{
    const json_t *ids = json_object_get(token, "scope_ids");

    if (!holdings_init(out, err))
        return false;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        OWNED(json_release) json_t *scope = NULL;

        if (store_peek(txn, STORE_SCOPE, json_string_value(json_array_get(ids, i)), &scope, err)) {
            if (!holdings_add(txn, out, scope, err))
                return false;
        } else if (err->kind != &ERR_NOT_FOUND) {
            return false;
        }
    }
    return true;
}

json_t *holdings_scope_values(const struct holdings *holdings, const char *key)
{
    json_t *values = json_array();

    for (size_t i = 0; i < json_array_size(holdings->scopes); i++)
        json_append(&values,
                    json_string(document_string(json_array_get(holdings->scopes, i), key)));
    return values;
}

static bool refuse_ttl(const json_t *scope, int64_t ceiling_seconds, struct err *err)
{
    char ceiling[DURATION_TEXT_SIZE];

    duration_format(ceiling_seconds * SECOND_MS, ceiling);
    err_set(err, &ERR_TTL_TOO_LONG, "the scope '%s' allows a ttl of %s at most",
            document_string(scope, "name"), ceiling);
    return fail_hint(err, "Ask for less, or have an admin raise its --max-ttl or --max-lifetime.");
}

bool holdings_lifetime(const struct holdings *holdings, const json_t *body, const json_t *token,
                       int64_t now_ms, struct lifetime *out, struct err *err)
{
    int64_t ttl = document_int(token, "ttl_seconds"), lifetime = SECONDS_MAX;

    if (!json_get_int(body, "ttl_seconds", 1, SECONDS_MAX, &ttl, err))
        return false;
    for (size_t i = 0; i < json_array_size(holdings->scopes); i++) {
        const json_t *scope = json_array_get(holdings->scopes, i);
        int64_t ceiling = document_int(scope, "max_lifetime_seconds");

        lifetime = int64_min(lifetime, ceiling);
        if (document_has(scope, "max_ttl_seconds"))
            ceiling = int64_min(ceiling, document_int(scope, "max_ttl_seconds"));
        if (ttl > ceiling && document_has(body, "ttl_seconds"))
            return refuse_ttl(scope, ceiling, err);
        ttl = int64_min(ttl, ceiling);
    }

    int64_t end = document_int(token, "issued_at_ms") + lifetime * SECOND_MS;
    if (document_has(token, "key_expires_at_ms"))
        end = int64_min(end, document_int(token, "key_expires_at_ms"));
    *out = (struct lifetime){ ttl, int64_min(now_ms + ttl * SECOND_MS, end), end };
    return true;
}

bool lifetime_apply(const struct lifetime *lifetime, json_t *token, struct err *err)
{
    return document_set(token, "ttl_seconds", json_integer(lifetime->ttl_seconds), err) &&
           document_set(token, "expires_at_ms", json_integer(lifetime->expires_at_ms), err) &&
           document_set(token, "max_expires_at_ms", json_integer(lifetime->max_expires_at_ms), err);
}

void owned_policy_free(struct owned_policy *owned)
{
    for (size_t i = 0; i < POLICY_MAX_SCOPES; i++) {
        scope_free(&owned->scopes[i]);
        secret_free(&owned->secrets[i]);
    }
}

bool holdings_policy(const struct holdings *holdings, struct owned_policy *out, struct err *err)
{
    struct policy *policy = &out->policy;

    policy->scope_count = size_min(json_array_size(holdings->scopes), POLICY_MAX_SCOPES);
    policy->secret_count = size_min(json_array_size(holdings->secrets), POLICY_MAX_SCOPES);
    for (size_t i = 0; i < policy->scope_count; i++) {
        if (!scope_parse(json_array_get(holdings->scopes, i), &out->scopes[i], err))
            return false;
        policy->scopes[i] = out->scopes[i];
    }
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (!secret_parse(json_array_get(holdings->secrets, i), &out->secrets[i], err))
            return false;
        policy->secrets[i] = out->secrets[i];
    }
    return true;
}
