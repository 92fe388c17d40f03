/* The audit log's chain: its state, a checkpoint, the check of it, and pruning. */
#include "broker/api/audit_filter.h"
#include "broker/api/handlers.h"
#include "store/proof.h"

static bool read_ends(struct call *call, struct audit_ends *out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return call_read(call, &txn, err) && store_audit_ends(txn, out, err);
}

bool audit_chain_show(struct call *call, struct err *err)
{
    int64_t retention_ms = call->broker->config.audit.retention_ms;
    char head[AUDIT_HASH_TEXT_SIZE];
    struct audit_ends ends;

    if (!read_ends(call, &ends, err))
        return false;
    head_format(&ends.checkpoint.head, head);
    /* clang-format off */
    return call_reply(call, 200, json_pack("{sI sI ss ss ss sb so so so}",
        "first_seq", (json_int_t)ends.anchor.seq + 1,
        "last_seq", (json_int_t)ends.last_seq,
        "head", head,
        "key_id", ends.signer.id,
        "public_key", ends.signer.public_hex,
        "head_intact", ends.is_head_intact,
        "oldest_time", ends.oldest_ms >= 0 ? time_to_json(ends.oldest_ms) : json_null(),
        "pruned_until", ends.anchor.seq > 0 ? time_to_json(ends.anchor.until_ms) : json_null(),
        "retention_seconds", retention_ms ? json_integer(retention_ms / SECOND_MS) : json_null()),
        err);
    /* clang-format on */
}

bool audit_checkpoint(struct call *call, struct err *err)
{
    struct audit_ends ends;

    audit_collect_records(call);
    if (!read_ends(call, &ends, err))
        return false;
    if (!ends.is_head_intact) {
        err_set(err, &ERR_STORE_DAMAGED, "the audit log does not end at its signed head");
        return fail_hint(err, "Run `locum audit verify` to find what was changed.");
    }
    return call_reply(call, 200, checkpoint_to_json(&ends.checkpoint, &ends.signer), err);
}

static bool read_check(const struct call *call, struct audit_check *out, struct err *err)
{
    json_t *checkpoint = NULL;
    const char *cursor = NULL;
    uint64_t seq = 0;
    int64_t limit = 0;

    if (!json_get_object(call->body, "checkpoint", &checkpoint, err) ||
        !json_get_string(call->body, "cursor", &cursor, err) ||
        !json_get_int(call->body, "limit", 1, COUNTER_MAX, &limit, err))
        return false;
    if (cursor && !slice_to_u64(slice_of(cursor), COUNTER_MAX, &seq))
        return fail(err, &ERR_INVALID, "'cursor' must be the 'next' of an earlier answer");
    *out = (struct audit_check){ checkpoint, (int64_t)seq, (size_t)limit };
    return true;
}

bool audit_chain_verify(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *reply = NULL;
    struct audit_verdict verdict;
    struct audit_check check;
    int64_t next = 0;

    if (!read_check(call, &check, err))
        return false;
    if (check.cursor == 0)
        audit_collect_records(call);
    if (!store_audit_check(call->broker->store, &check, &verdict, &next, err))
        return false;
    reply = verdict_to_json(&verdict);
    return document_set(reply, "next", next ? json_sprintf("%lld", (long long)next) : json_null(),
                        err) &&
           call_reply(call, 200, json_incref(reply), err);
}

/* The retention is also a floor: what the configuration says to keep, no call removes. */
static bool read_before(const struct call *call, int64_t *out, struct err *err)
{
    int64_t retention_ms = call->broker->config.audit.retention_ms;
    int64_t latest_ms = clock_wall_ms() - retention_ms;
    char retention[DURATION_TEXT_SIZE];
    const char *before = NULL;

    *out = latest_ms;
    if (!json_get_string(call->body, "before", &before, err))
        return false;
    if (!before && !retention_ms) {
        err_set(err, &ERR_INVALID, "nothing says how much of the log to keep");
        return fail_hint(err, "Give --before, as in --before 90d, or set audit.retention.");
    }
    if (before && !time_parse(slice_of(before), out, err))
        return fail_context(err, "before");
    if (*out <= latest_ms)
        return true;
    if (!retention_ms)
        return fail(err, &ERR_INVALID, "'before' is in the future");
    duration_format(retention_ms, retention);
    err_set(err, &ERR_CONFLICT, "audit.retention keeps events for %s", retention);
    return fail_hint(err, "Give an earlier time, or change the configuration.");
}

bool audit_prune(struct call *call, struct err *err)
{
    struct audit_pruning pruning = { 0 };
    int64_t limit = COUNTER_MAX;

    if (!read_before(call, &pruning.before_ms, err) ||
        !json_get_int(call->body, "limit", 1, COUNTER_MAX, &limit, err) ||
        !json_get_bool(call->body, "dry_run", &pruning.dry_run, err))
        return false;
    /* Tokens go in one call, since another would start by passing over the same kept ones. */
    while (!pruning.is_done && (pruning.events < limit || pruning.token_cursor[0])) {
        if (http_stopping(call->request)) {
            err_set(err, &ERR_UNAVAILABLE, BROKER_STOPPING);
            return fail_hint(err, "The log is whole. Prune again to remove the rest.");
        }
        if (!store_audit_prune(call->broker->store, &pruning, &call->actor, err))
            return false;
    }
    /* clang-format off */
    return call_reply(call, 200, json_pack("{sI sI sI so sb sb}",
        "events", (json_int_t)pruning.events,
        "tokens", (json_int_t)pruning.tokens,
        "first_seq", (json_int_t)pruning.cut.seq + 1,
        "before", time_to_json(pruning.before_ms),
        "dry_run", pruning.dry_run,
        "more", !pruning.is_done), err);
    /* clang-format on */
}
