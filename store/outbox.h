/* store/outbox.h: the messages that webhooks have yet to accept. They need no audit event, and a
 * restore leaves them as they are. */
#pragma once
#include "common/id.h"
#include "common/json.h"
#include "store/store.h"

struct outbox_message {
    char id[ID_SIZE];
    int64_t attempts, due_at_ms;
    json_t *document; /* NULL if it was edited outside Locum */
};

/* Due at once. family_id may be NULL. */
MUST_USE bool outbox_add(struct store_txn *txn, const char *webhook, const char *family_id,
                         const json_t *document, struct err *err);

/* Those of one family, or with NULL all. */
MUST_USE bool outbox_count(struct store_txn *txn, const char *webhook, const char *family_id,
                           int64_t *out, struct err *err);

/* The least tried of those that are due; else the next to be due; else one with an empty id.
 * Caller owns out->document. */
MUST_USE bool outbox_next(struct store_txn *txn, const char *webhook, int64_t now_ms,
                          struct outbox_message *out, struct err *err);

/* Saves its attempts and due_at_ms. */
MUST_USE bool outbox_postpone(struct store_txn *txn, const struct outbox_message *message,
                              struct err *err);
MUST_USE bool outbox_remove(struct store_txn *txn, const char *id, struct err *err);

/* Of these webhooks' messages, makes those that are due after that time due at once. */
MUST_USE bool outbox_hasten(struct store_txn *txn, const char *const *webhooks, size_t count,
                            int64_t after_ms, struct err *err);

/* Of all other webhooks' messages, removes those that were added before that time. */
MUST_USE bool outbox_remove_others(struct store_txn *txn, const char *const *webhooks, size_t count,
                                   int64_t before_ms, struct err *err);
