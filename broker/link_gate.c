#include "broker/link_gate.h"

#include <stdatomic.h>
#include <stdio.h>

#include "broker/document.h"
#include "broker/reach.h"
#include "common/clock.h"
#include "store/approvals.h"
#include "store/audit.h"
#include "store/grant.h"

/* Whoever causes a refusal can repeat it, so only one in this long is written down. */
#define QUIET_MS (10 * SECOND_MS)

static _Atomic int64_t next_key_warning_ms;
static _Atomic int64_t next_refusal_event_ms[ENROLMENTS_MAX];

static bool take_turn(_Atomic int64_t *next_ms)
{
    int64_t now_ms = clock_steady_ms(), due_ms = *next_ms;

    return now_ms >= due_ms && atomic_compare_exchange_strong(next_ms, &due_ms, now_ms + QUIET_MS);
}

bool link_knows_key(void *context, struct slice key)
{
    const struct broker *broker = context;

    return enrolments_find(&broker->config.link.injectors, key) != NULL;
}

static bool refuse_key(const struct http_request *request, const char *address, struct err *err)
{
    if (request->has_authorization && take_turn(&next_key_warning_ms))
        log_line(LOG_WARNING, "refused an injector at %s: its key is not in link.injectors",
                 address);
    err_set(err, &ERR_UNAUTHENTICATED, "this broker has no injector enrolled with that key");
    return fail_hint(err, "Add what `locum-injector --enrol NAME` prints to the broker's "
                          "link.injectors, and restart the broker.");
}

bool link_identify(struct broker *broker, const struct http_request *request,
                   struct link_caller *out, struct err *err)
{
    *out = (struct link_caller){ 0 };
    if (!request->over_tcp)
        return (request->from_own_user && lease_admits(broker->lease, request->bearer, &out->id)) ||
               fail(err, &ERR_UNAUTHENTICATED, "only this broker's injector may use the link");

    address_format_ip(&request->peer, out->address);
    out->enrolment = enrolments_find(&broker->config.link.injectors, request->bearer);
    if (!out->enrolment)
        return refuse_key(request, out->address, err);
    if (!name_check("instance", slice_of(request->instance), false, err))
        return fail_context(err, "Locum-Instance");
    snprintf(out->id.name, sizeof(out->id.name), "%s", out->enrolment->name);
    snprintf(out->id.instance, sizeof(out->id.instance), "%s", request->instance);
    return true;
}

static bool find_token(struct store_txn *txn, enum link_subject subject, const json_t *body,
                       json_t **out, struct err *err)
{
    OWNED(json_release) json_t *approval = NULL;
    const char *text = NULL;

    if (subject == ABOUT_CREDENTIAL)
        return json_need_string(body, "credential", &text, err) &&
               store_token_by_credential(txn, slice_of(text), out, err);
    if (subject == ABOUT_APPROVAL && !(json_need_string(body, "id", &text, err) &&
                                       store_approval_get(txn, text, &approval, err)))
        return false;
    return json_need_string(approval ? approval : body, "token_id", &text, err) &&
           store_get(txn, STORE_TOKEN, text, out, err);
}

/* Leaves the row of the last token that it looked at in *token. */
static bool check_tokens(struct store *store, const struct enrolment *enrolment,
                         enum link_subject subject, const json_t *body, json_t **token,
                         struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    json_t *claims = NULL;

    if ((subject == ABOUT_CLAIMS &&
         !json_get_array(body, "claims", LINK_CLAIMS_MAX, &claims, err)) ||
        !store_read(store, &txn, err))
        return false;
    for (size_t i = 0; i < (claims ? json_array_size(claims) : 1); i++) {
        json_release(token);
        if (!find_token(txn, subject, claims ? json_array_get(claims, i) : body, token, err)) {
            if (err->kind != &ERR_NOT_FOUND && err->kind != &ERR_TOKEN_INVALID)
                return false;
        } else if (!reach_check(txn, enrolment, *token, err)) {
            return false;
        }
    }
    return true;
}

static bool record_refusal(struct store *store, const struct link_caller *caller, json_t *token,
                           const char *why, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    json_t *fields = json_pack("{ss ss ss}", "injector", caller->id.name, "instance",
                               caller->id.instance, "address", caller->address);

    if (json_object_update(fields, token) != 0)
        json_release(&fields);
    if (!store_write(store, &txn, err)) {
        json_decref(fields);
        return false;
    }
    return store_audit(txn, "injector.refused", &(struct store_actor){ "locum", why }, fields,
                       err) &&
           store_commit(&txn, err);
}

bool link_check_reach(struct broker *broker, const struct link_caller *caller,
                      enum link_subject subject, const json_t *body, json_t **token,
                      struct err *err)
{
    OWNED(json_release) json_t *row = NULL;
    struct err failure;

    if (subject == ABOUT_NO_TOKEN || !reach_is_limited(caller->enrolment) ||
        check_tokens(broker->store, caller->enrolment, subject, body, &row, err))
        return true;
    if (err->kind != &ERR_OUTSIDE_ENROLMENT)
        return false;
    *token = json_pack("{ss ss?}", "token_id", document_string(row, "id"), "subject",
                       document_string(row, "subject"));
    if (take_turn(
            &next_refusal_event_ms[caller->enrolment - broker->config.link.injectors.items]) &&
        !record_refusal(broker->store, caller, *token, err->message, &failure))
        log_failure(LOG_WARNING, "cannot record an injector's refusal", &failure);
    return false;
}
