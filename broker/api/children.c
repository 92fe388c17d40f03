/* A child's row never expires after its parent's, so that lists and filters need not look up the
 * chain. One that was given a ttl keeps the end that it asked for as `own_expires_at_ms`. */
#include "broker/api/children.h"

#include "broker/api/tokens.h"
#include "store/family.h"

#define HOLDER_MAX_RULES 64

static const struct err_kind ERR_FAMILY_LIMIT = { "family_limit", 403 };
/* Not 401, as at the injector: here the caller's own credential is good. */
static const struct err_kind ERR_PARENT_REVOKED = { "parent_revoked", 409 };
static const struct err_kind ERR_PARENT_EXPIRED = { "parent_expired", 409 };

bool child_create(struct call *call, struct store_txn *txn, const json_t *parent, json_t **out,
                  struct err *err)
{
    json_t *allow = NULL;

    return json_get_strings(call->body, "allow", HOLDER_MAX_RULES, &allow, err) &&
           token_create_under(call, txn, USE_ANYWHERE, parent, out, err);
}

static bool check_parent_live(struct store_txn *txn, const json_t *parent, int64_t now_ms,
                              struct err *err)
{
    if (store_token_check_live(txn, parent, now_ms, err))
        return true;
    if (err->kind == &ERR_TOKEN_REVOKED)
        err->kind = &ERR_PARENT_REVOKED;
    else if (err->kind == &ERR_TOKEN_EXPIRED)
        err->kind = &ERR_PARENT_EXPIRED;
    return fail_context(err, "the parent");
}

static bool check_room(struct store_txn *txn, const json_t *parent, struct err *err)
{
    struct family_size size;

    if (json_array_size(json_object_get(parent, "ancestor_ids")) >= POLICY_MAX_ANCESTORS) {
        err_set(err, &ERR_FAMILY_LIMIT, "a token may have %d ancestors at most",
                POLICY_MAX_ANCESTORS);
        return fail_hint(err, "Make it the child of a token further up.");
    }
    if (!store_family_size(txn, parent, &size, err))
        return false;
    if (size.count >= FAMILY_MAX_DESCENDANTS)
        err_set(err, &ERR_FAMILY_LIMIT, "token %s already has %d descendants, counting ended ones",
                store_token_root(parent), FAMILY_MAX_DESCENDANTS);
    else if (size.length >= (int64_t)FAMILY_MAX_LENGTH)
        err_set(err, &ERR_FAMILY_LIMIT, "the descendants of token %s and their rules fill %zu MiB",
                store_token_root(parent), FAMILY_MAX_LENGTH / MIB);
    else
        return true;
    return fail_hint(err, "Let sub-agents share children, or start from a new token.");
}

/* A child's scopes. */

static bool has_scope_like(const struct holdings *holdings, const json_t *scope, const char *key)
{
    for (size_t i = 0; i < json_array_size(holdings->scopes); i++) {
        if (json_equal(json_object_get(json_array_get(holdings->scopes, i), key),
                       json_object_get(scope, key)))
            return true;
    }
    return false;
}

/* Any scope would be safe, as the parent's still apply. But its rules would show in refusals. */
static bool agent_may_name(const struct call *call, const struct holdings *parent,
                           const json_t *scope)
{
    return has_scope_like(parent, scope, "id") ||
           strings_have(json_object_get(call->identity, "scope_ids"),
                        document_string(scope, "id")) ||
           (json_is_true(json_object_get(scope, "automatic")) &&
            has_scope_like(parent, scope, "secret_id"));
}

static bool add_scope(const struct call *call, struct store_txn *txn, const struct holdings *parent,
                      const char *name, struct holdings *out, struct err *err)
{
    OWNED(json_release) json_t *scope = NULL;

    if (!name_check("scope", slice_of(name), true, err))
        return false;
    if (!store_find(txn, STORE_SCOPE, name, &scope, err) &&
        (call->role != ROLE_AGENT || err->kind != &ERR_NOT_FOUND))
        return false;
    if (call->role == ROLE_AGENT && !(scope && agent_may_name(call, parent, scope))) {
        err_set(err, &ERR_SCOPE_DENIED, "the parent cannot hand down the scope '%s'", name);
        return fail_hint(err, "Name some of its own scopes, or none for all of them.");
    }
    if (!has_scope_like(parent, scope, "secret_id")) {
        err_set(err, &ERR_SCOPE_DENIED, "the scope '%s' could allow nothing: the parent has no %s",
                name, document_has(scope, "secret_id") ? "scope on its secret" : "plain egress");
        return fail_hint(err, "A child gets no more than its parent. Leave that scope out.");
    }
    return holdings_add(txn, out, scope, err);
}

bool child_holdings(const struct call *call, struct store_txn *txn, const json_t *parent,
                    struct holdings *out, struct err *err)
{
    OWNED(holdings_free) struct holdings held = { 0 };
    json_t *names = NULL;

    if (!check_parent_live(txn, parent, clock_wall_ms(), err) || !check_room(txn, parent, err) ||
        !json_get_strings(call->body, "scopes", POLICY_MAX_SCOPES, &names, err) ||
        !holdings_of_token(txn, parent, names ? &held : out, err))
        return false;
    if (!names)
        return json_array_size(out->scopes) > 0 ||
               fail(err, &ERR_CONFLICT, "all of the parent's scopes were removed");
    if (json_array_size(names) == 0)
        return fail(err, &ERR_INVALID, "'scopes' must name a scope; leave it out for the parent's");
    if (!holdings_init(out, err))
        return false;
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (!add_scope(call, txn, &held, json_string_value(json_array_get(names, i)), out, err))
            return false;
    }
    return true;
}

bool child_inherit(const json_t *parent, json_t *row, struct err *err)
{
    json_t *above = json_object_get(parent, "ancestor_ids");
    json_t *ancestors = json_pack("[s]", document_string(parent, "id"));

    if (!document_set(row, "ancestor_ids", ancestors, err))
        return false;
    if (above && json_array_extend(ancestors, above) != 0)
        return fail_memory(err);
    return document_set(row, "parent_id", json_string(document_string(parent, "id")), err) &&
           document_set(row, "root_id", json_string(store_token_root(parent)), err) &&
           document_copy(row, parent, KEYS("identity_id", "job_id", "sandbox_id", "ttl_seconds"),
                         err);
}

/* A child's lifetime. */

static void keep_within(const json_t *parent, struct lifetime *lifetime)
{
    if (lifetime->expires_at_ms > document_int(parent, "expires_at_ms"))
        lifetime->expires_at_ms = document_int(parent, "expires_at_ms");
    if (lifetime->max_expires_at_ms > document_int(parent, "max_expires_at_ms"))
        lifetime->max_expires_at_ms = document_int(parent, "max_expires_at_ms");
}

bool child_fit_lifetime(const struct call *call, struct store_txn *txn, json_t *row,
                        struct lifetime *lifetime, struct err *err)
{
    OWNED(json_release) json_t *ancestors = NULL;

    if (!document_has(row, "parent_id"))
        return true;
    if (!store_token_ancestors(txn, row, &ancestors, err))
        return false;

    const json_t *parent = json_array_get(ancestors, 0);
    int64_t now = clock_wall_ms();
    /* A parent that has lapsed for good ends the child's lifetime too, which its caller reports. */
    if (now < document_int(parent, "max_expires_at_ms") &&
        !check_parent_live(txn, parent, now, err))
        return false;
    if ((document_has(call->body, "ttl_seconds") || document_has(row, "own_expires_at_ms")) &&
        !document_set(row, "own_expires_at_ms", json_integer(lifetime->expires_at_ms), err))
        return false;
    keep_within(parent, lifetime);
    return true;
}

/* Of a row, all that following its parent changes, and what names it. NULL without memory. */
static json_t *lifetime_view(const json_t *row)
{
    /* clang-format off */
    return json_pack("{ss ss? sO? sI so so}",
        "id", document_string(row, "id"),
        "subject", document_string(row, "subject"),
        "scopes", json_object_get(row, "scopes"),
        "ttl_seconds", (json_int_t)document_int(row, "ttl_seconds"),
        "expires_at", document_time(row, "expires_at_ms"),
        "max_expires_at", document_time(row, "max_expires_at_ms"));
    /* clang-format on */
}

static bool prolong(struct call *call, struct store_txn *txn, json_t *row,
                    const struct lifetime *lifetime, struct err *err)
{
    OWNED(json_release) json_t *before = lifetime_view(row);

    if (!lifetime_apply(lifetime, row, err) || !store_update(txn, STORE_TOKEN, row, err))
        return false;

    OWNED(json_release) json_t *after = lifetime_view(row);
    return before && after ? token_audit(call, txn, "token.renewed", before, after, err)
                           : fail_memory(err);
}

/* known has the scopes already read, by id, since a family mostly shares them. */
static bool read_scopes(struct store_txn *txn, const json_t *row, json_t *known,
                        struct holdings *out, struct err *err)
{
    const json_t *ids = json_object_get(row, "scope_ids");

    if (!holdings_init(out, err))
        return false;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        json_t *scope = json_object_get(known, id);

        if (!scope && !(store_get(txn, STORE_SCOPE, id, &scope, err) &&
                        document_set(known, id, scope, err))) {
            if (err->kind != &ERR_NOT_FOUND)
                return false;
        } else if (json_array_append(out->scopes, scope) != 0) {
            return fail_memory(err);
        }
    }
    return true;
}

static bool follow(struct call *call, struct store_txn *txn, const json_t *parent, json_t *row,
                   json_t *known_scopes, struct err *err)
{
    OWNED(holdings_free) struct holdings holdings = { 0 };
    OWNED(json_release) json_t *wish = json_copy(row);
    bool has_own_end = document_has(row, "own_expires_at_ms");
    int64_t now = clock_wall_ms();
    struct lifetime next;

    if (!wish)
        return fail_memory(err);
    /* What is wrong with a child must not keep its parent from being renewed. */
    if (!read_scopes(txn, row, known_scopes, &holdings, err))
        return err->kind == &ERR_STORE_DAMAGED;
    if ((!has_own_end && !document_copy(wish, parent, KEYS("ttl_seconds"), err)) ||
        !holdings_lifetime(&holdings, NULL, wish, now, &next, err))
        return false;
    if (has_own_end && next.expires_at_ms > document_int(row, "own_expires_at_ms"))
        next.expires_at_ms = document_int(row, "own_expires_at_ms");
    keep_within(parent, &next);
    return next.expires_at_ms <= now || next.expires_at_ms <= document_int(row, "expires_at_ms") ||
           prolong(call, txn, row, &next, err);
}

bool children_follow(struct call *call, struct store_txn *txn, json_t *token, struct err *err)
{
    OWNED(json_release) json_t *descendants = NULL;
    OWNED(json_release) json_t *by_id = json_pack("{sO}", document_string(token, "id"), token);
    OWNED(json_release) json_t *known_scopes = json_object();

    if (!by_id || !known_scopes)
        return fail_memory(err);
    if (!store_token_descendants(txn, token, &descendants, err))
        return false;
    for (size_t i = 0; i < json_array_size(descendants); i++) {
        json_t *row = json_array_get(descendants, i);
        const json_t *parent = json_object_get(by_id, document_string(row, "parent_id"));

        if (!parent || document_has(row, "revoked_at_ms"))
            continue;
        if (!follow(call, txn, parent, row, known_scopes, err) ||
            !document_set(by_id, document_string(row, "id"), json_incref(row), err))
            return false;
    }
    return true;
}
