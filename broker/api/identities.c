/* Identities. A row keeps `role`, `disabled`, `scope_ids`, and `expires_at_ms` if its key expires.
 * One with `oidc` never has a key.
 * Scopes are held by id, so a new scope that takes an old one's name is granted to nobody. */
#include "broker/api/identities.h"

#include "broker/api/budgets.h"
#include "broker/api/handlers.h"
#include "broker/api/tokens.h"
#include "broker/api/workload.h"
#include "broker/console/sessions.h"
#include "broker/oidc/trust.h"
#include "broker/redact.h"
#include "common/policy/shape.h"
#include "store/grant.h"

#define IDENTITY_MAX_SCOPES 1000

/* A scope that is gone or damaged grants nothing, and is left out. */
static bool add_scope_names(struct store_txn *txn, const json_t *identity, json_t *view,
                            struct err *err)
{
    const json_t *ids = json_object_get(identity, "scope_ids");
    OWNED(json_release) json_t *names = json_array();

    for (size_t i = 0; i < json_array_size(ids); i++) {
        OWNED(json_release) json_t *scope = NULL;

        if (store_get(txn, STORE_SCOPE, json_string_value(json_array_get(ids, i)), &scope, err))
            json_append(&names, json_string(document_string(scope, "name")));
        else if (err->kind != &ERR_NOT_FOUND && err->kind != &ERR_STORE_DAMAGED)
            return false;
    }
    return document_set(view, "scopes", json_incref(names), err);
}

bool identity_view(struct store_txn *txn, const json_t *row, json_t **out, struct err *err)
{
    *out = json_object();
    return document_copy(*out, row, KEYS("id", "name", "version", "role", "disabled", "oidc"),
                         err) &&
           add_scope_names(txn, row, *out, err) && budget_describe_identity(txn, row, *out, err) &&
           document_set(*out, "expires_at", document_time(row, "expires_at_ms"), err) &&
           view_add_times(*out, row, err);
}

static bool audit_change(struct call *call, struct store_txn *txn, const char *type, json_t *before,
                         json_t *after, struct err *err)
{
    const json_t *identity = after ? after : before;

    return call_audit(call, txn, type,
                      json_pack("{ss sO? sO? sO?}", "identity", document_string(identity, "name"),
                                "scopes", json_object_get(identity, "scopes"), "before", before,
                                "after", after),
                      err);
}

static bool apply_scopes(const json_t *body, struct store_txn *txn, json_t *row, struct err *err)
{
    OWNED(json_release) json_t *ids = json_array();
    json_t *names = NULL;
    char id[ID_SIZE];

    if (!json_get_strings(body, "scopes", IDENTITY_MAX_SCOPES, &names, err))
        return false;
    if (json_array_size(names) > 0 &&
        strcmp(document_string(row, "role"), ROLE_NAMES[ROLE_AGENT]) != 0) {
        err_set(err, &ERR_INVALID, "only an identity with the role 'agent' has scopes");
        return fail_hint(err, "An admin may use every scope, and the other roles none.");
    }
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!store_find_id(txn, STORE_SCOPE, name, id, err) || !strings_add(ids, id, err))
            return false;
    }
    return !names || document_set(row, "scope_ids", json_incref(ids), err);
}

/* A key that was handed out must not live on behind an identity that is shown as having none. */
static bool apply_trust(const json_t *body, json_t *row, struct err *err)
{
    bool is_new = !document_has(row, "id");
    json_t *trust = NULL;

    if (!json_object_get(body, "oidc"))
        return true;
    if (!json_get_object(body, "oidc", &trust, err))
        return false;
    if (!is_new && document_has(row, "oidc") != (trust != NULL)) {
        err_set(err, &ERR_CONFLICT, "an identity cannot change between a key and 'oidc'");
        return fail_hint(err, "Add one under a new name, and remove this one.");
    }
    if (!trust)
        return true;
    if (strcmp(document_string(row, "role"), ROLE_NAMES[ROLE_AGENT]) != 0)
        return fail(err, &ERR_INVALID, "only an identity with the role 'agent' has 'oidc'");
    if (document_has(body, "expires_in_seconds"))
        return fail(err, &ERR_INVALID, "an identity with 'oidc' has no key that could expire");
    return (trust_check(trust, err) || fail_context(err, "oidc")) &&
           document_set(row, "oidc", json_incref(trust), err);
}

bool identities_apply_body(const json_t *body, struct store_txn *txn, json_t *row, struct err *err)
{
    bool disabled = json_is_true(json_object_get(row, "disabled"));

    return json_get_bool(body, "disabled", &disabled, err) &&
           document_set(row, "disabled", json_boolean(disabled), err) &&
           apply_scopes(body, txn, row, err) && apply_trust(body, row, err) &&
           budget_apply_to_identity(body, row, err);
}

static bool apply_expiry(const json_t *body, json_t *row, struct err *err)
{
    int64_t now = clock_wall_ms(), seconds = 0;

    if (!json_get_int(body, "expires_in_seconds", 1, SECONDS_MAX, &seconds, err))
        return false;
    if (seconds > 0)
        return document_set(row, "expires_at_ms", json_integer(now + seconds * SECOND_MS), err);
    if (document_has(row, "expires_at_ms") && document_int(row, "expires_at_ms") <= now) {
        err_set(err, &ERR_CONFLICT, "the identity's key has expired, and a new one would be too");
        return fail_hint(err, "Say how long the new key is to last.");
    }
    return true;
}

/* A reply is the only place where the key ever appears. */
static bool add_new_key(struct store_txn *txn, json_t *view, struct err *err)
{
    OWNED(buf_free) struct buf key = BUF(PLACEHOLDER_MAX_LEN);

    shape_generate(IDENTITY_KEY_SHAPE, &key);
    return document_set(view, "key", json_string(buf_string(&key)), err) &&
           store_identity_set_key(txn, document_string(view, "id"), buf_slice(&key), err);
}

bool identities_add(struct call *call, struct store_txn *txn, const char *name, const json_t *body,
                    json_t **after, struct err *err)
{
    const char *role = NULL;
    size_t known_role;

    if (!json_need_string(body, "role", &role, err) ||
        !json_get_choice(body, "role", ROLE_NAMES, &known_role, err))
        return false;
    OWNED(json_release)
    json_t *row = json_pack("{ss ss s[]}", "name", name, "role", role, "scope_ids");
    if (!row)
        return fail_memory(err);
    return apply_expiry(body, row, err) && identities_apply_body(body, txn, row, err) &&
           store_insert(txn, STORE_IDENTITY, row, err) && identity_view(txn, row, after, err) &&
           audit_change(call, txn, "identity.added", NULL, *after, err) &&
           (document_has(row, "oidc") || add_new_key(txn, *after, err));
}

bool identity_add(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *after = NULL;
    const char *name = NULL;

    return call_new_name(call, "identity", false, &name, err) && call_write(call, &txn, err) &&
           identities_add(call, txn, name, call->body, &after, err) &&
           call_reply(call, 201, json_incref(after), err) && call_commit(call, &txn, err);
}

void identity_change_free(struct identity_change *change)
{
    json_release(&change->row);
    json_release(&change->before);
    json_release(&change->after);
}

bool identities_open(struct store_txn *txn, const char *name, struct identity_change *change,
                     struct err *err)
{
    return store_find(txn, STORE_IDENTITY, name, &change->row, err) &&
           identity_view(txn, change->row, &change->before, err);
}

static bool change_save(struct call *call, struct store_txn *txn, struct identity_change *change,
                        const char *type, struct err *err)
{
    return store_update(txn, STORE_IDENTITY, change->row, err) &&
           identity_view(txn, change->row, &change->after, err) &&
           audit_change(call, txn, type, change->before, change->after, err);
}

static bool change_revoke(struct call *call, struct store_txn *txn, struct identity_change *change,
                          const json_t *kept_scope_ids, struct err *err)
{
    if (!tokens_revoke_of(call, txn, document_string(change->before, "id"), kept_scope_ids,
                          &change->tokens_revoked, err))
        return false;
    if (change->tokens_revoked > 0)
        call_use_reserve(call, txn);
    return true;
}

/* Ends all that its key has obtained. */
static bool change_cut_off(struct call *call, struct store_txn *txn, struct identity_change *change,
                           struct err *err)
{
    call_use_reserve(call, txn);
    return change_revoke(call, txn, change, NULL, err) &&
           sessions_end_of(call, txn, document_string(change->before, "id"), err);
}

bool identities_save(struct call *call, struct store_txn *txn, struct identity_change *change,
                     struct err *err)
{
    if (!change_save(call, txn, change, "identity.edited", err))
        return false;
    if (json_is_true(json_object_get(change->row, "disabled")) ||
        !trust_carries_on(json_object_get(change->before, "oidc"),
                          json_object_get(change->after, "oidc")))
        return change_cut_off(call, txn, change, err);
    if (json_equal(json_object_get(change->before, "scopes"),
                   json_object_get(change->after, "scopes")))
        return true;
    return change_revoke(call, txn, change, json_object_get(change->row, "scope_ids"), err);
}

bool identity_edit(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(identity_change_free) struct identity_change change = { 0 };

    return call_write(call, &txn, err) && identities_open(txn, call->name, &change, err) &&
           call_check_version(call, "identity", change.row, err) &&
           identities_apply_body(call->body, txn, change.row, err) &&
           identities_save(call, txn, &change, err) &&
           call_reply(call, 200, json_incref(change.after), err) && call_commit(call, &txn, err);
}

static bool check_has_key(const json_t *row, struct err *err)
{
    if (!document_has(row, "oidc"))
        return true;
    err_set(err, &ERR_CONFLICT, "the identity has no key: its callers send OIDC tokens");
    return fail_hint(err, "To end its tokens, disable it and enable it again.");
}

bool identity_rotate(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(identity_change_free) struct identity_change change = { 0 };

    return call_write(call, &txn, err) && identities_open(txn, call->name, &change, err) &&
           check_has_key(change.row, err) && apply_expiry(call->body, change.row, err) &&
           change_save(call, txn, &change, "identity.rotated", err) &&
           change_cut_off(call, txn, &change, err) && add_new_key(txn, change.after, err) &&
           call_reply(call, 200, json_incref(change.after), err) && call_commit(call, &txn, err);
}

bool identities_remove(struct call *call, struct store_txn *txn, const char *name,
                       struct identity_change *change, struct err *err)
{
    return view_for_removal(txn, STORE_IDENTITY, name, identity_view, &change->before, err) &&
           change_cut_off(call, txn, change, err) &&
           store_remove(txn, STORE_IDENTITY, document_string(change->before, "id"), err) &&
           audit_change(call, txn, "identity.removed", change->before, NULL, err);
}

bool identity_remove(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(identity_change_free) struct identity_change change = { 0 };

    return call_write(call, &txn, err) && identities_remove(call, txn, call->name, &change, err) &&
           call_reply(call, 200,
                      json_pack("{ss ss sI}", "id", document_string(change.before, "id"), "name",
                                call->name, "tokens_revoked", (json_int_t)change.tokens_revoked),
                      err) &&
           call_commit(call, &txn, err);
}

bool identities_list(struct call *call, struct err *err)
{
    return call_list(call, STORE_IDENTITY, (struct store_filter){ 0 }, identity_view, err);
}

bool identity_show(struct call *call, struct err *err)
{
    return call_show(call, STORE_IDENTITY, identity_view, err);
}

bool whoami(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release)
    json_t *view = json_pack("{ss ss sb so}", "name", call->actor.name, "role",
                             ROLE_NAMES[call->role], "local", !call->identity, "expires_at",
                             document_time(call->identity, "expires_at_ms"));

    if (workload_job(call) && !document_set(view, "job_id", json_string(workload_job(call)), err))
        return false;
    return call_read(call, &txn, err) && add_scope_names(txn, call->identity, view, err) &&
           call_reply(call, 200, json_incref(view), err);
}
