/* broker/ca.h: Locum's root certificate authority. It lives in the store and is unsealed for each
 * use, so a restored store's, or another broker's rotation, is used at once.
 *
 * A rotation has three steps, and at each one every published bundle has the root that signs:
 *
 *                   signs   published
 *   ca_rotate       old     old, new
 *   ca_retire       new     new, old     the old key is erased
 *   ca_unpublish    new     new          once every injector has a new intermediate */
#pragma once
#include "common/json.h"
#include "store/store.h"

#define CA_BUNDLE_LIMIT (16 * KIB)

/* Makes the root if the store has none, and renews it if it is due. */
MUST_USE bool ca_ensure(struct store *store, struct err *err);

/* Appends, as PEM, an intermediate for an injector's P-256 key, as docs/link.md describes. */
MUST_USE bool ca_issue(struct store *store, struct slice public_key, struct buf *out,
                       struct err *err);

/* All that is public. */
struct ca_state {
    struct buf bundle;     /* the PEM that clients must trust */
    json_t *view;          /* the API's `Roots` */
    int64_t retires_at_ms; /* 0 outside an overlap */
    bool has_retired_root;
};

#define CA_STATE_INIT ((struct ca_state){ .bundle = BUF(CA_BUNDLE_LIMIT) })

/* out begins as CA_STATE_INIT. Free it whatever the result. */
MUST_USE bool ca_read(struct store_txn *txn, struct ca_state *out, struct err *err);
void ca_state_free(struct ca_state *state);

/* With no overlap, the new root replaces all others at once. The first two record their events. */
MUST_USE bool ca_rotate(struct store_txn *txn, int64_t overlap_ms, const struct store_actor *actor,
                        struct err *err);
MUST_USE bool ca_retire(struct store_txn *txn, const struct store_actor *actor, struct err *err);
MUST_USE bool ca_unpublish(struct store_txn *txn, struct err *err);
