/* store/anchor.h: where the audit log starts, once its oldest events have been pruned. */
#pragma once
#include "common/audit/head.h"
#include "common/json.h"
#include "store/store.h"

/* The types of the events that an anchor may carry. NULL ends it. */
extern const char *const DEFINING_EVENTS[];

/* Zeroed, nothing was pruned. */
struct audit_anchor {
    int64_t seq; /* of the last event pruned */
    uint8_t hash[HASH_SIZE];
    int64_t until_ms; /* the latest time that a pruned event had */
};

/* Unless carried is NULL, the caller owns *carried: for each secret, scope and identity that
 * existed at the anchor, the last event that defined it, and a secret's last login, in order. An
 * anchor that was edited reads as none, so that the pruned events are found missing. */
MUST_USE bool anchor_load(struct store_txn *txn, struct audit_anchor *out, json_t **carried,
                          struct err *err);

/* The same, in a snapshot of its own. */
MUST_USE bool store_audit_anchor(struct store *store, struct audit_anchor *out, json_t **carried,
                                 struct err *err);

MUST_USE bool anchor_save(struct store_txn *txn, const struct audit_anchor *anchor,
                          const json_t *carried, struct err *err);

struct head anchor_head(const struct audit_anchor *anchor);
