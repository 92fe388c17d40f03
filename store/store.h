/* store/store.h: opening a store, its unlock key, and transactions. See docs/store.md.
 *
 * A store may be used from any thread; a transaction belongs to the thread that began it. */
#pragma once
#include "common/err.h"
#include "common/unlock.h"

extern const struct err_kind ERR_STORE_KEY;     /* 400 wrong_key: missing, malformed or not it */
extern const struct err_kind ERR_STORE_FORMAT;  /* 400 unknown_format: no store, or a newer one */
extern const struct err_kind ERR_STORE_DAMAGED; /* 500 store_damaged: names what was edited */
extern const struct err_kind ERR_STORE_FULL;    /* 503 store_full: no room, and nothing changed */
/* 503 store_unavailable: the database's server is away. A commit that fails so may have happened.
 */
extern const struct err_kind ERR_STORE_UNAVAILABLE;

struct store;
struct store_txn;
struct store_watch;

/* A key, from a file or a command alike, is 32 bytes or more once white space around it is
 * dropped. A passphrase is taken as it is, without its line end; a new one needs 8 bytes. */
struct unlock {
    enum unlock_method method;
    struct slice secret; /* borrowed */
};

#define UNLOCK_KEY_LIMIT (16 * KIB)

/* Who made a change, for its audit event. reason may be NULL. */
struct store_actor {
    const char *name, *reason;
};

/* Appends the text of a new key file. */
void store_generate_key(struct buf *out);

/* Whether anything is at path. If so, never make a new key: it could not open that store. */
bool store_exists(const char *path);

/* Wherever a path names the store below, a PostgreSQL URL may. See docs/postgresql.md. */
bool store_is_url(const char *path);
/* As store_exists, but it has to ask a server, which may be down. */
MUST_USE bool store_probe(const char *path, bool *exists, struct err *err);

/* Makes a store (0600) whole or not at all, and records store.created. Never overwrites: of two
 * brokers that try at once, one gets ERR_CONFLICT. The key must be safely on disk first. */
MUST_USE bool store_create(const char *path, const struct unlock *unlock,
                           const struct store_actor *actor, struct err *err);

/* unlock is NULL if there is no key; the error then says which kind the store wants. With
 * ERR_STORE_KEY and ERR_STORE_FORMAT no file has been touched. The caller keeps other processes
 * from opening the same file, and owns *out. */
MUST_USE bool store_open(const char *path, const struct unlock *unlock, struct store **out,
                         struct err *err);

/* Whether other brokers may be using it too. */
bool store_is_shared(const struct store *store);
/* Whether its disk is full, or has just refused a write. Never true of a shared one. */
bool store_is_full(const struct store *store);

/* What a shared store needs of the broker's own machine. All is borrowed for good. */
struct store_home {
    const char *path; /* a restore's working copy and safety copy are named after it */
    /* Appends the unlock key as it is now, after another broker has rotated it. Any thread. */
    bool (*read_key)(void *context, enum unlock_method *method, struct buf *out, struct err *err);
    void *context;
};

/* Before other threads use the store. */
void store_set_home(struct store *store, const struct store_home *home);

/* Whether that is the unlock key that it was last opened or locked with. */
bool store_uses_key(struct store *store, const struct unlock *unlock);

/* Drops what it keeps in memory only for speed. It waits for no transaction. */
void store_shrink(struct store *store);

/* Every transaction and watch must have ended. Safe to repeat. */
void store_close(struct store **handle);

/*     OWNED(store_end) struct store_txn *txn = NULL;
 *     return store_write(store, &txn, err) && store_insert(txn, …) && store_audit(txn, …) &&
 *            store_commit(&txn, err);
 *
 * A reader sees one snapshot, and never holds up the writer. Writers take turns, so a thread
 * must not begin a second one, nor call a function that changes a `struct store`, inside one.
 * Nor may it wait for anything else there: PostgreSQL ends a writer that is idle for seconds. */
MUST_USE bool store_read(struct store *store, struct store_txn **out, struct err *err);
MUST_USE bool store_write(struct store *store, struct store_txn **out, struct err *err);

/* Ends the transaction, whatever the result; on success it is on disk. Refuses one that changed
 * rows and has no audit event. After a failed change, do not commit. */
MUST_USE bool store_commit(struct store_txn **handle, struct err *err);

/* Rolls back what was not committed. Safe to repeat. */
void store_end(struct store_txn **handle);

/* How much of the room that is kept for a full disk a transaction may take. */
enum store_reserve {
    STORE_RESERVE_NONE,
    STORE_RESERVE_HALF, /* for revocations that are routine, or that an agent can cause */
    STORE_RESERVE_ALL,
};

/* For a writer that takes access away. It lasts until txn ends. Does nothing on PostgreSQL. */
void store_use_reserve(struct store_txn *txn, enum store_reserve share);

/* Has the commit wake the watchers, as one that changes rows, keys or the counter does anyway. */
void store_announce(struct store_txn *txn);

typedef void store_news(void *context);

/* Calls back, on one thread for all watchers, after such a commit by any broker and whenever it
 * has connected. It is a hint, which may be late or lost. The callback must not watch or unwatch.
 * Caller owns *out, which is NULL unless the store is shared. */
MUST_USE bool store_watch(struct store *store, store_news *call, void *context,
                          struct store_watch **out, struct err *err);
/* Waits for a call in progress. Safe to repeat. */
void store_unwatch(struct store_watch **watch);

/* Puts the new key where the next start will look: atomically, and synced. */
typedef bool store_save_key(void *context, struct err *err);

/* Changes the unlock key and the sealing key, reseals every value and records key.rotated.
 * Tokens and identities' keys keep working; older backups still need the older key.
 *
 * The store first learns to open with both keys, then calls save (NULL if there is nothing to
 * write), then forgets the old one. After a crash or a failure either key opens it, and
 * store_open keeps the one that it was given. With no save, a shared store does it in one commit.
 */
MUST_USE bool store_rotate_key(struct store *store, const struct unlock *next, store_save_key *save,
                               void *context, const struct store_actor *actor, struct err *err);
