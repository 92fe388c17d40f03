/* store/internal.h: what the store's files share, and nothing outside store/ includes. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "store/chain.h"
#include "store/gate.h"
#include "store/group_queue.h"
#include "store/keyring.h"
#include "store/parsed.h"
#include "store/rows.h"

#define SECRET_ID_PREFIX "sec"
#define CANARY_ID_PREFIX "cny"
#define IDENTITY_ID_PREFIX "idn"

/* A connection, which is reused from one transaction to the next. */
struct store_txn {
    struct store *store;
    struct db *db;
    struct keys *keys;          /* a copy that fits this snapshot; wiped in between */
    struct keyring_stamp stamp; /* of those keys, on a shared store */
    int64_t counter, first_counter;
    int64_t asked_at_us; /* 0 unless it is timed */
    int64_t known_seq;   /* the log had reached this before the snapshot began */
    struct chain *chain; /* NULL for a reader */
    bool changed_rows;   /* so it needs an audit event */
    bool changed_keys;   /* so the commit publishes them */
    bool is_news;        /* so other brokers are told, even if nothing above says so */
    struct store_txn *next_idle;
};

/* See catalog.c. Zeroed, they have not been read. */
struct outlines {
    json_t *by_id, *shapes;
    int64_t counter;
};

/* The locks are taken in this order. */
struct store {
    char *path; /* or a URL, perhaps with a password, so never shown */
    bool is_shared;
    struct store_home home;

    pthread_mutex_t maintenance_lock; /* one rotation or restore at a time */

    pthread_mutex_t writer_lock;
    struct store_txn *writer;

    pthread_mutex_t wrapper_lock;
    struct wrapper *wrapper;
    int64_t next_key_read_ms; /* 0 unless the wrapper is known to be outdated */

    pthread_mutex_t reader_lock; /* on SQLite, held while a snapshot starts, so that its keys fit */
    struct keys *keys;
    struct keyring_stamp stamp;
    struct store_txn *idle;
    size_t idle_count, reader_count;
    pthread_cond_t reader_returned;

    struct gate read_gate, write_gate;

    pthread_mutex_t watch_lock; /* held while watchers are called, so before any of the others */
    struct store_watch *watches;
    struct listener *listener;

    pthread_mutex_t outlines_lock;
    struct outlines outlines;

    struct group_queue queue;
    struct parsed parsed;
    _Atomic int64_t committed_seq;
};

/* store.c */

/* Opens the database for writing, and upgrades it. Takes what unlocked holds. */
MUST_USE bool store_attach(const char *path, struct unlocked *unlocked, struct store **out,
                           struct err *err);
/* Opens a store's file so that nothing changes, and checks its format. */
MUST_USE bool store_inspect(const char *path, struct db **out, struct err *err);

/* txn.c */

MUST_USE bool txn_connect(struct store *store, enum db_mode mode, struct store_txn **out,
                          struct err *err);
void txn_disconnect(struct store_txn **txn);
/* As store_write, on an empty database, in which it makes the tables. Else ERR_CONFLICT. */
MUST_USE bool txn_write_first(struct store *store, struct store_txn **out, struct err *err);
/* Fails if it has changed rows, and has had no event since its last was seq. */
MUST_USE bool txn_check_audited(const struct store_txn *txn, int64_t seq, struct err *err);

/* postgres/watch.c */
void listener_stop(struct listener **listener);

/* shared_keys.c */

/* Takes up the keys that db, which is in no transaction, has now. */
MUST_USE bool shared_keys_reload(struct store *store, struct db *db, struct err *err);
/* Caller owns *out. */
MUST_USE bool store_copy_wrapper(struct store *store, struct wrapper **out, struct err *err);

/* rotate.c: ends a rotation that was interrupted, on the side of the key that opened the store. */
MUST_USE bool rotation_settle(struct store *store, bool opened_by_old_key, struct err *err);

/* sealed.c. A value is bound to its name, and a secret's also to its document's bytes. */

MUST_USE bool sealed_write(struct store_txn *txn, const char *name, struct slice document,
                           struct slice plain, struct err *err);
/* Caller owns *out, which is {PART: STRING}. */
MUST_USE bool sealed_read_values(struct store_txn *txn, const char *secret_id, json_t **out,
                                 struct err *err);
/* Unseals every value, and unless key is NULL seals it under that, which becomes txn's. */
MUST_USE bool sealed_reseal_all(struct store_txn *txn, const uint8_t *key, struct err *err);

/* changes.c */

MUST_USE bool changes_note(struct store_txn *txn, const char *id, bool ended, struct err *err);
/* Moves the counter past itself and at_least, leaving no way to list what changed. */
MUST_USE bool changes_reset(struct store_txn *txn, int64_t at_least, struct err *err);

/* catalog.c */
void outlines_free(struct outlines *outlines);

/* ended.c: looks at a page of tokens, and adds those that it removes to *removed. cursor is empty
 * at first, and again after the last page. */
MUST_USE bool ended_tokens_remove(struct store *store, char cursor[STORE_CURSOR_SIZE],
                                  const struct store_actor *actor, int64_t *removed,
                                  struct err *err);

/* credentials.c */

struct credential {
    char owner_id[ID_SIZE];
    char secret_id[ID_SIZE]; /* empty unless it is a placeholder */
    char part[NAME_MAX_LEN + 1];
};

/* kind is the owner's: a token or an identity. Fails with ERR_NOT_FOUND. */
MUST_USE bool credential_find(struct store_txn *txn, enum store_kind kind, struct slice string,
                              struct credential *out, struct err *err);
MUST_USE bool credentials_remove(struct store_txn *txn, const char *owner_id, struct err *err);

/* rows.c: succeeds if Locum removed that scope, and not someone who deleted its row. */
MUST_USE bool scope_check_removed(struct store_txn *txn, const char *id, struct err *err);

/* meters.c: if the identity gained its first limit or lost its last, its tokens have changed. */
MUST_USE bool meters_note_identity(struct store_txn *txn, const json_t *before, const json_t *after,
                                   struct err *err);

/* For a restore. *out has the sound meters of identities by id, and the caller owns it whatever the
 * result. meters_keep puts back each that has spent as much as the restored one, or more. */
MUST_USE bool meters_of_identities(struct store_txn *txn, json_t **out, struct err *err);
MUST_USE bool meters_keep(struct store_txn *txn, json_t *meters, struct err *err);

/* minted.c */

/* Seals every sound record under key. It reads them with txn's, so call it before that changes. */
MUST_USE bool minted_reseal_all(struct store_txn *txn, const uint8_t *key, struct err *err);
/* Removes the records of secrets that are gone. */
MUST_USE bool minted_remove_orphans(struct store_txn *txn, struct err *err);

/* logins.c, for a restore. The caller owns *out whatever the result. logins_keep puts each refresh
 * token back into its secret, if the restored definition is the one that it was sealed to. */
MUST_USE bool logins_of_secrets(struct store_txn *txn, json_t **out, struct err *err);
MUST_USE bool logins_keep(struct store_txn *txn, json_t *logins, struct err *err);

/* backup.c */

/* A backup, without its event. */
MUST_USE bool backup_write(struct store *store, const char *path, struct err *err);
/* For an event: a path need not be UTF-8. Caller owns it; NULL without memory. */
MUST_USE json_t *backup_path_json(const char *path);
