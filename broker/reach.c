/* A token is served whole or not at all: leaving a scope out would drop its `deny` rules too. */
#include "broker/reach.h"

#include "broker/document.h"
#include "store/family.h"
#include "store/rows.h"

const struct err_kind ERR_OUTSIDE_ENROLMENT = { "outside_enrolment", 403 };

/* Leaves *out NULL for a scope that was removed, which grants nothing. */
static bool get_scope(struct store_txn *txn, const json_t *id, json_t **out, struct err *err)
{
    return store_get(txn, STORE_SCOPE, json_string_value(id), out, err) ||
           err->kind == &ERR_NOT_FOUND;
}

static bool check_own_scopes(struct store_txn *txn, const struct enrolment *enrolment,
                             const json_t *token, struct err *err)
{
    const json_t *ids = json_object_get(token, "scope_ids");

    for (size_t i = 0; i < json_array_size(ids); i++) {
        OWNED(json_release) json_t *scope = NULL;

        if (!get_scope(txn, json_array_get(ids, i), &scope, err))
            return false;
        if (!scope || enrolment_has_scope(enrolment, json_slice(json_object_get(scope, "name"))))
            continue;
        err_set(err, &ERR_OUTSIDE_ENROLMENT,
                "the token has the scope '%s', which the injector '%s' may not serve",
                document_string(scope, "name"), enrolment->name);
        return fail_hint(err, "Use a token without it, or another injector. An admin can add it "
                              "to the injector's scopes in link.injectors.");
    }
    return true;
}

/* Whether one of the enrolment's scopes is on that secret. */
static bool has_secret(struct store_txn *txn, const struct enrolment *enrolment,
                       const json_t *secret_id, bool *out, struct err *err)
{
    *out = false;
    for (size_t i = 0; i < enrolment->scope_count && !*out; i++) {
        OWNED(json_release) json_t *scope = NULL;

        if (!store_find(txn, STORE_SCOPE, enrolment->scopes[i], &scope, err) &&
            err->kind != &ERR_NOT_FOUND)
            return false;
        *out = json_equal(json_object_get(scope, "secret_id"), secret_id);
    }
    return true;
}

/* A grant has the values of its ancestors' secrets too, so that they are masked. */
static bool check_ancestor(struct store_txn *txn, const struct enrolment *enrolment,
                           const json_t *ancestor, struct err *err)
{
    const json_t *ids = json_object_get(ancestor, "scope_ids");

    for (size_t i = 0; i < json_array_size(ids); i++) {
        OWNED(json_release) json_t *scope = NULL;
        bool is_within = true;

        if (!get_scope(txn, json_array_get(ids, i), &scope, err) ||
            (document_has(scope, "secret_id") &&
             !has_secret(txn, enrolment, json_object_get(scope, "secret_id"), &is_within, err)))
            return false;
        if (is_within)
            continue;
        err_set(err, &ERR_OUTSIDE_ENROLMENT,
                "the token descends from one with a secret that the injector '%s' may not hold",
                enrolment->name);
        return fail_hint(err, "Use a token that has no such parent, or another injector.");
    }
    return true;
}

bool reach_check(struct store_txn *txn, const struct enrolment *enrolment, const json_t *token,
                 struct err *err)
{
    OWNED(json_release) json_t *ancestors = NULL;

    if (!reach_is_limited(enrolment))
        return true;
    if (!check_own_scopes(txn, enrolment, token, err) ||
        !store_token_ancestors(txn, token, &ancestors, err))
        return false;
    for (size_t i = 0; i < json_array_size(ancestors); i++) {
        if (!check_ancestor(txn, enrolment, json_array_get(ancestors, i), err))
            return false;
    }
    return true;
}
