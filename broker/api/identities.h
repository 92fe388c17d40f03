/* broker/api/identities.h: changes to identities, within another handler's transaction.
 * Each adds its own audit events. */
#pragma once
#include "broker/api/call.h"

/* What an identity may do. In an edit, null takes a limit away. */
#define IDENTITY_POLICY_KEYS "scopes", "max_uses", "rate", "oidc"
#define IDENTITY_NEW_KEYS "role", "expires_in_seconds", IDENTITY_POLICY_KEYS

row_view identity_view;

/* Start with it zeroed, and free it whatever the result. */
struct identity_change {
    json_t *row;
    json_t *before, *after; /* views */
    int64_t tokens_revoked;
};

void identity_change_free(struct identity_change *change);

/* *after is its view with its `key`, if any, which the caller owns whatever the result. */
MUST_USE bool identities_add(struct call *call, struct store_txn *txn, const char *name,
                             const json_t *body, json_t **after, struct err *err);

/* An edit has three steps: open, change the row, and save. */
MUST_USE bool identities_open(struct store_txn *txn, const char *name,
                              struct identity_change *change, struct err *err);
/* Sets those of `disabled` and IDENTITY_POLICY_KEYS that body has. */
MUST_USE bool identities_apply_body(const json_t *body, struct store_txn *txn, json_t *row,
                                    struct err *err);
/* Also ends the tokens that the identity could no longer get. */
MUST_USE bool identities_save(struct call *call, struct store_txn *txn,
                              struct identity_change *change, struct err *err);

MUST_USE bool identities_remove(struct call *call, struct store_txn *txn, const char *name,
                                struct identity_change *change, struct err *err);
