/* store/rows.h: secrets, scopes, identities and tokens, each a JSON document under a MAC.
 *
 * The store sets `id`, `version`, `created_at_ms` and `updated_at_ms`. It reads the keys below,
 * and keeps any others as they are.
 *
 *   secret    what secret_to_json(…, RULE_AS_OBJECT) gives
 *   scope     what scope_to_json(…, RULE_AS_OBJECT) gives
 *   identity  name
 *   canary    name
 *   token     expires_at_ms, scope_ids: [ID], scopes: [NAME], subject?, identity_id?, job_id?,
 *             allow?: [RULE as object], granted?, a child's root_id and ancestor_ids: [ID],
 *             and revoked_at_ms, which store_token_revoke sets
 *
 * Reading a row that was edited outside Locum fails with ERR_STORE_DAMAGED, which names it.
 * The caller owns every json_t that comes out; those that go in are borrowed. */
#pragma once
#include "common/id.h"
#include "common/json.h"
#include "store/store.h"

#define STORE_DOCUMENT_MAX_SIZE (8 * MIB)
#define STORE_CURSOR_SIZE 96

enum store_kind {
    STORE_SECRET,
    STORE_SCOPE,
    STORE_IDENTITY,
    STORE_TOKEN,
    STORE_CANARY,
};

/* These fail with ERR_NOT_FOUND. Tokens have no names. */
MUST_USE bool store_get(struct store_txn *txn, enum store_kind kind, const char *id, json_t **out,
                        struct err *err);
MUST_USE bool store_find(struct store_txn *txn, enum store_kind kind, const char *name,
                         json_t **out, struct err *err);
/* As store_get and store_find, but quicker for a secret, scope or identity that is read often.
 * Other threads may hold that very document, so release it, but change no part of it. */
MUST_USE bool store_peek(struct store_txn *txn, enum store_kind kind, const char *id, json_t **out,
                         struct err *err);
MUST_USE bool store_peek_named(struct store_txn *txn, enum store_kind kind, const char *name,
                               json_t **out, struct err *err);
/* Works on a damaged row too, so that it can be removed. */
MUST_USE bool store_find_id(struct store_txn *txn, enum store_kind kind, const char *name,
                            char id[ID_SIZE], struct err *err);

enum token_state {
    TOKEN_ANY,
    TOKEN_ACTIVE,
    TOKEN_EXPIRED,
    TOKEN_REVOKED,
    TOKEN_UNREVOKED, /* for filters: active, or expired and so perhaps renewable */
};

/* Active, expired or revoked. */
enum token_state store_token_state(const json_t *token, int64_t now_ms);

/* Zeroed, it lists everything. */
struct store_filter {
    size_t limit;         /* 0: none */
    const char *cursor;   /* the `next` of the page before */
    const char *owner_id; /* scopes of this secret; tokens of this identity */
    /* For tokens alone: */
    enum token_state state;
    int64_t now_ms;
    const char *subject, *scope; /* scope is a name */
    const char *parent_id, *job_id;
};

/* An array, by name; tokens come newest first. next, which may be NULL, is empty after the last
 * page. A damaged row comes as {"id", "name" (not for a token), "damaged": true}. */
MUST_USE bool store_list(struct store_txn *txn, enum store_kind kind,
                         const struct store_filter *filter, json_t **out,
                         char next[STORE_CURSOR_SIZE], struct err *err);

/* Adds a scope, identity or token, and sets the store's keys in document.
 * ERR_CONFLICT if the name is taken. */
MUST_USE bool store_insert(struct store_txn *txn, enum store_kind kind, json_t *document,
                           struct err *err);

/* Replaces the scope, identity or token with document's `id`, and sets the store's keys in
 * document, with the next version. ERR_CONFLICT for a revoked token. */
MUST_USE bool store_update(struct store_txn *txn, enum store_kind kind, json_t *document,
                           struct err *err);

/* Removes a secret with its values, a scope, or an identity with its key, damaged or not.
 * The caller first removes a secret's scopes and revokes an identity's tokens, since each has an
 * event of its own: list them by owner_id. */
MUST_USE bool store_remove(struct store_txn *txn, enum store_kind kind, const char *id,
                           struct err *err);

/* Gives the token as it now is. *changed is false if it was revoked already. Nothing in a
 * damaged token is believed: it becomes a revoked one with no scopes and "damaged": true. */
MUST_USE bool store_token_revoke(struct store_txn *txn, const char *id, json_t **out, bool *changed,
                                 struct err *err);

/* As store_insert if definition's `id` is absent or empty, else as store_update.
 * values is {NAME: STRING}, and may be empty; it is sealed, bound to every byte of the definition.
 */
MUST_USE bool store_secret_put(struct store_txn *txn, json_t *definition, const json_t *values,
                               struct err *err);

/* Seals other bytes under a name, such as "ca" for the root key and certificate.
 * This change needs no audit event. */
MUST_USE bool store_sealed_put(struct store_txn *txn, const char *name, struct slice bytes,
                               struct err *err);
/* Appends them to out. ERR_NOT_FOUND if there are none. */
MUST_USE bool store_sealed_get(struct store_txn *txn, const char *name, struct buf *out,
                               struct err *err);
