#include "store/grant.h"

#include "common/policy/secret.h"
#include "store/family.h"
#include "store/internal.h"

static bool find_token(struct store_txn *txn, struct slice string, struct credential *credential,
                       json_t **token, struct err *err)
{
    if (credential_find(txn, STORE_TOKEN, string, credential, err) &&
        store_get(txn, STORE_TOKEN, credential->owner_id, token, err))
        return true;
    if (err->kind != &ERR_NOT_FOUND)
        return false;
    err_set(err, &ERR_TOKEN_INVALID, "the token or placeholder is not one that this Locum issued");
    return fail_hint(err, "Get one with `locum token issue`, or start the agent with `locum run`.");
}

bool store_token_by_string(struct store_txn *txn, struct slice string, json_t **out,
                           struct err *err)
{
    struct credential credential;

    *out = NULL;
    if (!find_token(txn, string, &credential, out, err))
        return false;
    if (!credential.secret_id[0])
        return true;
    json_release(out);
    err_set(err, &ERR_TOKEN_INVALID, "that is a placeholder, and not the token's own string");
    return fail_hint(err, "Send the string that starts with lcm_.");
}

bool store_token_by_credential(struct store_txn *txn, struct slice string, json_t **out,
                               struct err *err)
{
    struct credential credential;

    *out = NULL;
    return find_token(txn, string, &credential, out, err);
}

static bool has_secret(const json_t *secrets, const char *id)
{
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *definition = json_object_get(json_array_get(secrets, i), "definition");
        if (slice_is(json_slice(json_object_get(definition, "id")), id))
            return true;
    }
    return false;
}

/* What a minted secret has in the store are its master values, and no grant has those. */
static bool read_values(struct store_txn *txn, const json_t *definition, json_t **out,
                        struct err *err)
{
    OWNED(secret_free) struct secret *secret = NULL;
    const char *id = json_string_value(json_object_get(definition, "id"));
    bool is_plain = slice_is(json_slice(json_object_get(definition, "kind")), "static") &&
                    !json_object_get(definition, "source");

    if (!is_plain && !secret_parse(definition, &secret, err))
        return false;
    return (secret && secret_is_minted(secret)) || sealed_read_values(txn, id, out, err);
}

static bool add_secret(struct store_txn *txn, const char *id, json_t *secrets, struct err *err)
{
    OWNED(json_release) json_t *definition = NULL;
    OWNED(json_release) json_t *values = NULL;

    if (!store_peek(txn, STORE_SECRET, id, &definition, err)) {
        if (err->kind != &ERR_NOT_FOUND)
            return false;
        err_set(err, &ERR_STORE_DAMAGED, "secret %s was deleted outside Locum", id);
        return fail_hint(err, "Remove its scopes and add it again, or restore a backup.");
    }
    if (!read_values(txn, definition, &values, err))
        return false;
    json_t *secret = json_pack("{s:O, s:O*}", "definition", definition, "values", values);
    return json_array_append_new(secrets, secret) == 0 || fail_memory(err);
}

static bool add_scope(struct store_txn *txn, const char *id, json_t *scopes, json_t *secrets,
                      struct err *err)
{
    OWNED(json_release) json_t *scope = NULL;

    if (!store_peek(txn, STORE_SCOPE, id, &scope, err))
        return err->kind == &ERR_NOT_FOUND && scope_check_removed(txn, id, err);
    if (json_array_append(scopes, scope) != 0)
        return fail_memory(err);

    const char *secret_id = json_string_value(json_object_get(scope, "secret_id"));
    return !secret_id || has_secret(secrets, secret_id) || add_secret(txn, secret_id, secrets, err);
}

/* Caller owns it. A row may leave out a list that is empty. */
static json_t *list_at(const json_t *row, const char *key)
{
    json_t *list = json_object_get(row, key);

    return list ? json_incref(list) : json_array();
}

/* Puts `token` and `scopes` in into, and adds the scopes' secrets to secrets. */
static bool add_token(struct store_txn *txn, const json_t *token, json_t *into, json_t *secrets,
                      struct err *err)
{
    const json_t *scope_ids = json_object_get(token, "scope_ids");
    /* clang-format off */
    OWNED(json_release) json_t *members = json_pack(
        "{s:{s:O, s:O?, s:O?, s:O, s:o, s:o}, s:[]}",
        "token",
            "id", json_object_get(token, "id"),
            "subject", json_object_get(token, "subject"),
            "sandbox_id", json_object_get(token, "sandbox_id"),
            "expires_at_ms", json_object_get(token, "expires_at_ms"),
            "allow", list_at(token, "allow"),
            "granted", list_at(token, "granted"),
        "scopes");
    /* clang-format on */

    if (json_object_update(into, members) != 0)
        return fail_memory(err);
    for (size_t i = 0; i < json_array_size(scope_ids); i++) {
        if (!add_scope(txn, json_string_value(json_array_get(scope_ids, i)),
                       json_object_get(into, "scopes"), secrets, err))
            return false;
    }
    return true;
}

static bool add_ancestors(struct store_txn *txn, const json_t *token, json_t *grant,
                          struct err *err)
{
    OWNED(json_release) json_t *rows = NULL;

    if (!store_token_ancestors(txn, token, &rows, err))
        return false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *ancestor = json_object();

        if (json_array_append_new(json_object_get(grant, "ancestors"), ancestor) != 0)
            return fail_memory(err);
        if (!add_token(txn, json_array_get(rows, i), ancestor, json_object_get(grant, "secrets"),
                       err))
            return false;
    }
    return true;
}

static json_t *empty_grant(int64_t counter, const struct credential *credential)
{
    json_t *placeholder =
        credential->secret_id[0]
            ? json_pack("{s:s, s:s}", "secret_id", credential->secret_id, "part", credential->part)
            : json_null();

    return json_pack("{s:I, s:o, s:[], s:[]}", "counter", (json_int_t)counter, "placeholder",
                     placeholder, "ancestors", "secrets");
}

bool store_grant(struct store_txn *txn, struct slice string, int64_t now_ms, json_t **out,
                 struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *grant = NULL;
    struct credential credential;

    *out = NULL;
    if (!find_token(txn, string, &credential, &token, err))
        return false;
    if (!store_token_check_live(txn, token, now_ms, err)) {
        *out = json_pack("{s:s, s:s, s:O?}", "token_id", credential.owner_id, "root_id",
                         store_token_root(token), "subject", json_object_get(token, "subject"));
        return false;
    }
    grant = empty_grant(txn->counter, &credential);
    if (!grant)
        return fail_memory(err);
    if (!add_token(txn, token, grant, json_object_get(grant, "secrets"), err) ||
        !add_ancestors(txn, token, grant, err))
        return false;
    *out = json_incref(grant);
    return true;
}
