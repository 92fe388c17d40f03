/* The approver's routes. No token is a key, and the `agent` role may use none of them. */
#include "broker/approvals.h"

#include "broker/agent/asks.h"
#include "broker/api/handlers.h"

bool approvals_list(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *rows = NULL;
    struct approval_filter filter = { .token_id = document_string(call->query, "token_id"),
                                      .cursor = document_string(call->query, "cursor") };
    size_t state = APPROVAL_PENDING, order = 0;
    char next[STORE_CURSOR_SIZE];

    if (!json_get_choice(call->query, "state", APPROVAL_STATE_NAMES, &state, err) ||
        !json_get_choice(call->query, "order", KEYS("asc", "desc"), &order, err))
        return false;
    filter.state = (enum approval_state)state;
    filter.newest_first = order == 1;
    if (!call_limit(call, &filter.limit, err) || !call_read(call, &txn, err) ||
        !store_approval_list(txn, &filter, &rows, next, err))
        return false;

    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_append(&items, approval_view(json_array_get(rows, i)));
    return call_reply(call, 200,
                      json_pack("{so ss?}", "items", items, "next", next[0] ? next : NULL), err);
}

static bool reply_whole(struct call *call, struct store_txn *txn, const json_t *row,
                        struct err *err)
{
    json_t *view = NULL;

    return approval_view_whole(txn, row, &view, err) && call_reply(call, 200, view, err);
}

bool approval_show(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;

    return call_read(call, &txn, err) && store_approval_get(txn, call->name, &row, err) &&
           reply_whole(call, txn, row, err);
}

static bool is_proposal(const json_t *row)
{
    return slice_is(json_slice(json_object_get(row, "kind")), APPROVAL_KIND_RULE);
}

/* A person may change their mind, until the approval has had its effect. */
static bool check_open(const json_t *row, enum approval_state wanted, struct err *err)
{
    enum approval_state state = approval_state_of(row);
    bool in_time = clock_wall_ms() < document_int(row, "expires_at_ms");

    if (state == APPROVAL_PENDING ||
        (state == APPROVAL_DENIED && wanted == APPROVAL_APPROVED && in_time) ||
        (state == APPROVAL_APPROVED && wanted == APPROVAL_DENIED && !is_proposal(row)))
        return true;
    if (state == APPROVAL_CANCELLED) {
        err_set(err, &ERR_CONFLICT, "the token that asked has been revoked, or its run has ended");
        return fail_hint(err, "There is nothing left to decide.");
    }
    if (state == APPROVAL_EXPIRED || (state != APPROVAL_USED && !in_time)) {
        err_set(err, &ERR_CONFLICT, "the approval has expired");
        return fail_hint(err, "Have the agent ask again.");
    }
    err_set(err, &ERR_CONFLICT, "%s has already %s it%s", document_string(row, "decided_by"),
            state == APPROVAL_DENIED ? "denied" : "approved",
            state == APPROVAL_USED ? ", and the request was sent" : "");
    if (state == APPROVAL_APPROVED && wanted == APPROVAL_DENIED)
        return fail_hint(err, "To take the rule back, revoke the token.");
    return fail_hint(err, "'locum approval list' shows those that are waiting.");
}

/* Gives the token its rule, which lasts as long as it does. */
static bool grant_proposal(struct call *call, struct store_txn *txn, json_t *row, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;

    return ask_grant(call, txn, row, err) &&
           store_get(txn, STORE_TOKEN, document_string(row, "token_id"), &token, err) &&
           document_set(row, "expires_at_ms",
                        json_integer(document_int(token, "max_expires_at_ms")), err);
}

static bool decide(struct call *call, enum approval_state state, const char *type,
                   const char *title, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    const char *reason = call->actor.reason;

    if (!call_write(call, &txn, err) || !store_approval_get(txn, call->name, &row, err) ||
        !check_open(row, state, err))
        return false;

    int64_t now_ms = clock_wall_ms(), expiry_ms = call->broker->config.approvals.expiry_ms;
    if (!document_set(row, "decided_by", json_string(call->actor.name), err) ||
        !document_set(row, "decided_at_ms", json_integer(now_ms), err) ||
        !document_set(row, "decision_reason", reason ? json_string(reason) : json_null(), err) ||
        !document_set(row, "expires_at_ms", json_integer(now_ms + expiry_ms), err))
        return false;
    if (state == APPROVAL_APPROVED && is_proposal(row) && !grant_proposal(call, txn, row, err))
        return false;
    return store_approval_update(txn, row, state, err) &&
           approval_audit(txn, type, &call->actor, row, NULL, err) &&
           approval_announce(call->broker, txn, type, title, row, err) &&
           reply_whole(call, txn, row, err) && call_commit(call, &txn, err);
}

bool approval_approve(struct call *call, struct err *err)
{
    return decide(call, APPROVAL_APPROVED, "approval.approved", "An approval was given", err);
}

bool approval_deny(struct call *call, struct err *err)
{
    if (slice_of(call->actor.reason).len > DENIAL_REASON_MAX_LEN) {
        err_set(err, &ERR_INVALID, "'reason' is longer than %d bytes", DENIAL_REASON_MAX_LEN);
        return fail_hint(err, "Nothing was decided. Give the agent a shorter one.");
    }
    return decide(call, APPROVAL_DENIED, "approval.denied", "An approval was denied", err);
}
