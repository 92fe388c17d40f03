/* store/sessions.h: who is signed in to the console. Only a keyed hash of each key is stored.
 * A row that was edited outside Locum counts as absent. */
#pragma once
#include "common/id.h"
#include "store/store.h"

#define SESSION_NAME_SIZE 80
#define SESSION_ROLE_SIZE 16

struct session {
    char id[ID_SIZE];
    char identity_id[ID_SIZE];                             /* empty for the daemon's own user */
    char name[SESSION_NAME_SIZE], role[SESSION_ROLE_SIZE]; /* its holder's */
    bool is_link; /* its key is a link's code, good only for starting it */
    int64_t created_at_ms, expires_at_ms;
};

/* Replaces the one with that id, if any. Forgets all that had expired when it was created. */
MUST_USE bool store_session_put(struct store_txn *txn, const struct session *session,
                                struct slice key, struct err *err);

/* These two fail with ERR_NOT_FOUND, also for one that has expired by now_ms. */
MUST_USE bool store_session_by_key(struct store_txn *txn, struct slice key, int64_t now_ms,
                                   struct session *out, struct err *err);
MUST_USE bool store_session_get(struct store_txn *txn, const char *id, int64_t now_ms,
                                struct session *out, struct err *err);

struct session_filter {
    int64_t now_ms;
    const char *identity_id; /* NULL: anyone's */
    int64_t after_ms;        /* with after_id, the last session of the page before */
    const char *after_id;    /* NULL for the first page */
};

/* Fills out with up to limit that have not expired, oldest first. */
MUST_USE bool store_sessions_list(struct store_txn *txn, const struct session_filter *filter,
                                  struct session *out, size_t limit, size_t *count,
                                  struct err *err);

MUST_USE bool store_session_remove(struct store_txn *txn, const char *id, struct err *err);
MUST_USE bool store_sessions_clear(struct store_txn *txn, struct err *err);
