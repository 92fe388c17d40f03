/* The root CA: what clients must trust, and rotating it. */
#include "broker/ca.h"

#include "broker/api/handlers.h"
#include "broker/ca_watch.h"

#define DEFAULT_OVERLAP_MS (7 * DAY_MS)
#define MAX_OVERLAP_MS (365 * DAY_MS)

bool ca_show(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(ca_state_free) struct ca_state state = CA_STATE_INIT;

    return call_read(call, &txn, err) && ca_read(txn, &state, err) &&
           call_reply(
               call, 200,
               json_pack("{ss sO}", "certificate", buf_string(&state.bundle), "roots", state.view),
               err);
}

static bool finish(struct call *call, struct store_txn **txn, struct err *err)
{
    if (!call_commit(call, txn, err))
        return false;
    if (!ca_watch_look(call->broker->ca_watch, err))
        return fail_context(err, "the CA was changed, but not yet published here");
    return ca_show(call, err);
}

bool ca_start_rotation(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    int64_t seconds = DEFAULT_OVERLAP_MS / SECOND_MS;

    return json_get_int(call->body, "overlap_seconds", 0, MAX_OVERLAP_MS / SECOND_MS, &seconds,
                        err) &&
           call_write(call, &txn, err) && ca_rotate(txn, seconds * SECOND_MS, &call->actor, err) &&
           finish(call, &txn, err);
}

bool ca_end_overlap(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return call_write(call, &txn, err) && ca_retire(txn, &call->actor, err) &&
           finish(call, &txn, err);
}
