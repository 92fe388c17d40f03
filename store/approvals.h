/* store/approvals.h: what waits for a person's decision, as JSON documents under a MAC.
 *
 * The store sets `id`, `created_at_ms` and `has_contents`. It reads `state`, `expires_at_ms`,
 * `digest`, `token_id`, `family_id` and `identity_id`, and keeps other keys as they are. The caller
 * owns every json_t that comes out. */
#pragma once
#include "common/approval.h"
#include "common/clock.h"
#include "store/rows.h"

/* After its expiry. Its events stay in the audit. */
#define APPROVAL_KEPT_MS DAY_MS

enum approval_state {
    APPROVAL_ANY, /* for filters */
    APPROVAL_PENDING,
    APPROVAL_APPROVED,
    APPROVAL_DENIED,
    APPROVAL_USED,
    /* These are never stored. A pending or approved row is read as one of them: */
    APPROVAL_EXPIRED,   /* once its time is up */
    APPROVAL_CANCELLED, /* once its token is revoked */
};

/* By enum approval_state; ends with NULL. */
extern const char *const APPROVAL_STATE_NAMES[];

enum approval_state approval_state_of(const json_t *approval);

/* Fails with ERR_NOT_FOUND or ERR_STORE_DAMAGED. */
MUST_USE bool store_approval_get(struct store_txn *txn, const char *id, json_t **out,
                                 struct err *err);

/* The one that speaks for that token and digest now: unexpired, and approved, denied or pending,
 * in that order. *out is NULL if there is none. */
MUST_USE bool store_approval_find(struct store_txn *txn, const char *token_id, const char *digest,
                                  json_t **out, struct err *err);

struct approval_filter {
    enum approval_state state;
    const char *token_id, *cursor; /* may be NULL */
    size_t limit;                  /* above 0 */
    bool newest_first;
};

/* As store_list. Damaged rows, which can be neither decided nor used, are left out. */
MUST_USE bool store_approval_list(struct store_txn *txn, const struct approval_filter *filter,
                                  json_t **out, char next[STORE_CURSOR_SIZE], struct err *err);

struct approval_counts {
    int64_t of_family, of_identity;
};

/* Those that are undecided and unexpired, even if their tokens are revoked: a family must not make
 * room by ending its children. identity_id may be NULL, and has none then. */
MUST_USE bool store_approval_count(struct store_txn *txn, const char *family_id,
                                   const char *identity_id, struct approval_counts *out,
                                   struct err *err);

/* Adds it as pending, and removes those that have been kept long enough. The members of contents,
 * which may be NULL, are sealed apart from the row. */
MUST_USE bool store_approval_insert(struct store_txn *txn, json_t *approval, const json_t *contents,
                                    struct err *err);

/* *out is NULL if it has none. Fails with ERR_STORE_DAMAGED if they were edited or deleted. */
MUST_USE bool store_approval_contents(struct store_txn *txn, const json_t *approval, json_t **out,
                                      struct err *err);

/* Writes it in that state. Leaving APPROVAL_PENDING is news for the injectors. */
MUST_USE bool store_approval_update(struct store_txn *txn, json_t *approval,
                                    enum approval_state state, struct err *err);
