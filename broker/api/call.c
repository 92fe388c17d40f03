#include "broker/api/call.h"

#include <inttypes.h>

#include "broker/api/workload.h"
#include "broker/mint/engine.h"
#include "broker/oidc/admission.h"
#include "broker/oidc/id_token.h"
#include "broker/placeholders.h"
#include "broker/redact.h"
#include "common/policy/shape.h"
#include "store/audit.h"
#include "store/grant.h"
#include "store/group.h"

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000

const struct err_kind ERR_FORBIDDEN = { "forbidden", 403 };

const char *const ROLE_NAMES[] = { "admin", "auditor", "approver", "agent", NULL };

static bool check_usable(const json_t *identity, struct err *err)
{
    const char *name = document_string(identity, "name");

    if (json_is_true(json_object_get(identity, "disabled"))) {
        err_set(err, &ERR_UNAUTHENTICATED, "the identity '%s' is disabled", name);
        return fail_hint(err, "Ask an admin to enable it.");
    }
    if (document_has(identity, "expires_at_ms") &&
        document_int(identity, "expires_at_ms") <= clock_wall_ms()) {
        err_set(err, &ERR_UNAUTHENTICATED, "the key of the identity '%s' has expired", name);
        return fail_hint(err, "Ask an admin to run 'locum identity rotate %s'.", name);
    }
    return true;
}

/* Takes identity. */
static bool become(struct call *call, json_t *identity, struct err *err)
{
    size_t role = ROLE_AGENT;

    json_decref(call->identity);
    call->identity = identity;
    call->actor.name = document_string(identity, "name");
    if (!json_get_choice(identity, "role", ROLE_NAMES, &role, err))
        return false;
    call->role = (enum role)role;
    return check_usable(identity, err);
}

static bool identify_by_key(struct call *call, struct store_txn *txn, struct err *err)
{
    json_t *identity = NULL;

    if (store_identity_by_key(txn, call->request->bearer, &identity, err))
        return become(call, identity, err);
    if (err->kind != &ERR_NOT_FOUND)
        return false;
    err_set(err, &ERR_UNAUTHENTICATED, "that is not the key of any identity");
    return fail_hint(err, "Send the key that 'locum identity add' printed. A token is no key.");
}

static bool identify_by_session(struct call *call, struct store_txn *txn, struct err *err)
{
    struct session *session = &call->session, found;
    json_t *identity = NULL;

    if (!store_session_by_key(txn, call->request->bearer, clock_wall_ms(), &found, err) ||
        (found.identity_id[0] &&
         !store_get(txn, STORE_IDENTITY, found.identity_id, &identity, err))) {
        if (err->kind != &ERR_NOT_FOUND)
            return false;
        err_set(err, &ERR_UNAUTHENTICATED,
                "that session has ended, or that link has been used or has expired");
        return fail_hint(err, "Run 'locum console' for a new link, or sign in with a key.");
    }
    *session = found;
    if (identity)
        return become(call, identity, err);
    call->role = ROLE_ADMIN;
    call->actor.name = session->name;
    return true;
}

static bool identify_by_oidc_token(struct call *call, struct err *err)
{
    struct workload *workload = &call->workload;
    json_t *identity = NULL;

    if (!admission_judge(call->broker->admission, call->request->bearer, &identity,
                         &workload->claims, workload->job_id, err))
        return false;
    workload->proof = PROOF_OIDC_TOKEN;
    return become(call, identity, err);
}

static bool identify(struct call *call, struct store_txn *txn, struct err *err)
{
    OWNED(json_release) json_t *identity = NULL;

    if (call->workload.proof == PROOF_OIDC_TOKEN)
        return workload_recheck(call, txn, &identity, err) &&
               become(call, json_incref(identity), err);
    if (slice_starts(call->request->bearer, shape_prefix(RENEWAL_KEY_SHAPE)))
        return workload_by_renewal_key(call, txn, &identity, err) &&
               become(call, json_incref(identity), err);
    return slice_starts(call->request->bearer, shape_prefix(SESSION_KEY_SHAPE))
               ? identify_by_session(call, txn, err)
               : identify_by_key(call, txn, err);
}

static bool refuse_link(struct call *call, struct err *err)
{
    call->actor.name = NULL;
    err_set(err, &ERR_UNAUTHENTICATED, "a link's code is good only for signing in");
    return fail_hint(err, "Open the link in a browser, or send the code to POST /v1/sessions.");
}

bool call_authenticate(struct call *call, bool takes_link, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    if (id_token_is_meant(call->request->bearer))
        return identify_by_oidc_token(call, err);
    if (call->request->has_authorization)
        return call_read(call, &txn, err) && identify(call, txn, err) &&
               (takes_link || !call->session.is_link || refuse_link(call, err));
    if (!call->request->from_own_user) {
        err_set(err, &ERR_UNAUTHENTICATED, "this call needs an identity's key");
        return fail_hint(err, "Send 'Authorization: Bearer KEY'; 'locum identity add' makes one.");
    }
    call->role = ROLE_ADMIN;
    call->actor.name = call->broker->local_actor;
    return true;
}

bool call_read(struct call *call, struct store_txn **out, struct err *err)
{
    return store_read(call->broker->store, out, err);
}

static bool identify_again(struct call *call, struct store_txn *txn, struct err *err)
{
    bool has_key = call->identity || call->session.id[0];

    return !has_key || identify(call, txn, err);
}

bool call_write(struct call *call, struct store_txn **out, struct err *err)
{
    return store_write(call->broker->store, out, err) && identify_again(call, *out, err);
}

struct grouped_call {
    struct call *call;
    call_work *work;
};

static bool run_grouped(struct store_txn *txn, void *context, struct err *err)
{
    const struct grouped_call *grouped = context;

    buf_clear(&grouped->call->response->body); /* of a run that was rolled back */
    return identify_again(grouped->call, txn, err) && grouped->work(grouped->call, txn, err);
}

bool call_write_grouped(struct call *call, call_work *work, struct err *err)
{
    return store_write_grouped(call->broker->store, run_grouped,
                               &(struct grouped_call){ call, work }, err);
}

void call_use_reserve(const struct call *call, struct store_txn *txn)
{
    store_use_reserve(txn, call->role == ROLE_ADMIN ? STORE_RESERVE_ALL : STORE_RESERVE_HALF);
}

bool call_audit(struct call *call, struct store_txn *txn, const char *type, json_t *fields,
                struct err *err)
{
    json_t *masked = NULL;
    bool ok = redact_document(fields, &masked, err);

    json_decref(fields);
    return ok && store_audit(txn, type, &call->actor, masked, err);
}

bool call_commit(struct call *call, struct store_txn **txn, struct err *err)
{
    return lease_commit(call->broker->lease, txn, err);
}

bool call_reply(struct call *call, unsigned status, json_t *document, struct err *err)
{
    call->response->status = status;
    return http_reply(call->response, document, err);
}

bool call_text(struct call *call, const json_t *object, const char *key, size_t max_len,
               const char **out, struct err *err)
{
    return call_text_in(call, NULL, object, key, max_len, out, err);
}

bool call_text_in(struct call *call, struct store_txn *txn, const json_t *object, const char *key,
                  size_t max_len, const char **out, struct err *err)
{
    const char *given = "";

    if (!json_get_string(object, key, &given, err))
        return false;
    if (strlen(given) > max_len)
        return fail(err, &ERR_INVALID, "'%s' is longer than %zu bytes", key, max_len);
    if (given[0] == '\0')
        return true;
    char *copy = arena_string(&call->arena, slice_of(given));
    if (!copy)
        return fail_memory(err);
    if (!(txn ? placeholders_mask_in(txn, copy, err)
              : placeholders_mask(call->broker->store, copy, err)))
        return false;
    redact_string(copy);
    *out = copy;
    return true;
}

bool call_new_name(struct call *call, const char *what, bool with_colon, const char **out,
                   struct err *err)
{
    return json_need_string(call->body, "name", out, err) &&
           name_check(what, slice_of(*out), with_colon, err) &&
           redact_refuse("the name", slice_of(*out), err);
}

bool call_check_version(const struct call *call, const char *what, const json_t *row,
                        struct err *err)
{
    int64_t present = document_int(row, "version"), expected = present;

    if (!json_get_int(call->body, "version", 1, UINT32_MAX, &expected, err))
        return false;
    if (expected == present)
        return true;
    err_set(err, &ERR_CONFLICT, "the %s has changed: it is at version %lld", what,
            (long long)present);
    return fail_hint(err, "Read it again, and repeat the edit.");
}

bool call_number(const struct call *call, const char *key, int64_t min, int64_t max, int64_t *out,
                 struct err *err)
{
    const char *text = document_string(call->query, key);
    uint64_t number = 0;

    if (!text)
        return true;
    if (!slice_to_u64(slice_of(text), (uint64_t)max, &number) || (int64_t)number < min)
        return fail(err, &ERR_INVALID, "'%s' must be from %" PRId64 " to %" PRId64, key, min, max);
    *out = (int64_t)number;
    return true;
}

bool call_limit(const struct call *call, size_t *out, struct err *err)
{
    int64_t limit = PAGE_DEFAULT;

    if (!call_number(call, "limit", 1, PAGE_MAX, &limit, err))
        return false;
    *out = (size_t)limit;
    return true;
}

bool call_cursor(const struct call *call, int64_t *out, struct err *err)
{
    *out = 0;
    return call_number(call, "cursor", 0, INT64_MAX, out, err) ||
           fail(err, &ERR_INVALID, "'cursor' must be the 'next' of an earlier page");
}

bool call_reply_page(struct call *call, const json_t *all, struct err *err)
{
    int64_t index = 0, count = (int64_t)json_array_size(all);
    size_t limit = 0;

    if (!all)
        return fail_memory(err);
    if (!call_limit(call, &limit, err) || !call_cursor(call, &index, err))
        return false;

    json_t *items = json_array();
    for (; limit > 0 && index < count; limit--, index++)
        json_append(&items, json_incref(json_array_get(all, (size_t)index)));
    json_t *next = index < count ? json_sprintf("%" PRId64, index) : json_null();
    return call_reply(call, 200, json_pack("{so so}", "items", items, "next", next), err);
}

/* With what changes while the row does not, which has no place in a view for the audit. */
static bool view_now(struct call *call, struct store_txn *txn, enum store_kind kind, row_view *view,
                     const json_t *row, json_t **out, struct err *err)
{
    return view(txn, row, out, err) &&
           (kind != STORE_SECRET || engine_add_state(call->broker->engine, txn, row, *out, err));
}

bool call_list(struct call *call, enum store_kind kind, struct store_filter filter, row_view *view,
               struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *items = NULL;
    char next[STORE_CURSOR_SIZE];

    filter.cursor = document_string(call->query, "cursor");
    if (!call_limit(call, &filter.limit, err) || !call_read(call, &txn, err) ||
        !store_list(txn, kind, &filter, &items, next, err))
        return false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        OWNED(json_release) json_t *item = NULL;
        const json_t *row = json_array_get(items, i);

        if (document_has(row, "damaged") && !document_has(row, "version"))
            continue;
        if (!view_now(call, txn, kind, view, row, &item, err))
            return false;
        if (json_array_set(items, i, item) != 0)
            return fail_memory(err);
    }
    return call_reply(call, 200,
                      json_pack("{sO ss?}", "items", items, "next", next[0] ? next : NULL), err);
}

bool call_show(struct call *call, enum store_kind kind, row_view *view, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *shown = NULL;

    return call_read(call, &txn, err) && store_find(txn, kind, call->name, &row, err) &&
           view_now(call, txn, kind, view, row, &shown, err) &&
           call_reply(call, 200, json_incref(shown), err);
}

bool view_for_removal(struct store_txn *txn, enum store_kind kind, const char *name, row_view *view,
                      json_t **out, struct err *err)
{
    OWNED(json_release) json_t *row = NULL;
    char id[ID_SIZE];

    if (store_find(txn, kind, name, &row, err))
        return view(txn, row, out, err);
    if (err->kind != &ERR_STORE_DAMAGED || !store_find_id(txn, kind, name, id, err))
        return false;
    *out = json_pack("{ss ss sb}", "id", id, "name", name, "damaged", true);
    return *out || fail_memory(err);
}

bool view_add_times(json_t *view, const json_t *row, struct err *err)
{
    return document_set(view, "created_at", document_time(row, "created_at_ms"), err) &&
           document_set(view, "updated_at", document_time(row, "updated_at_ms"), err);
}
