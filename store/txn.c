/* store/txn.c: one writer, and a pool of readers. */
#include <stdlib.h>

#include "common/clock.h"
#include "store/grant.h"
#include "store/internal.h"
#include "store/schema.h"
#include "store/stats.h"

#define MAX_IDLE_READERS 8

/* A server has few connections to give, and each is dear to make, so all are kept. */
#define MAX_SHARED_READERS 12
#define READER_WAIT_MS (5 * SECOND_MS)

#define SELECT_COUNTER "SELECT value FROM meta WHERE name = 'counter'"
#define SELECT_COUNTER_FORMAT_AND_KEYRING                                                          \
    "SELECT value, (SELECT value FROM meta WHERE name = 'format'), (" KEYRING_STAMPED ")"          \
    " FROM meta WHERE name = 'counter'"
#define MAX_KEY_RELOADS 3

bool txn_connect(struct store *store, enum db_mode mode, struct store_txn **out, struct err *err)
{
    struct store_txn *txn = *out = calloc(1, sizeof(*txn));

    if (!txn)
        return fail_memory(err);
    txn->store = store;
    txn->keys = keys_new();
    txn->chain = mode == DB_WRITE ? chain_new() : NULL;
    bool has_memory = txn->keys && (txn->chain || mode != DB_WRITE);
    bool ok = has_memory ? db_open(store->path, mode, &txn->db, err) : fail_memory(err);
    if (!ok)
        txn_disconnect(out);
    return ok;
}

void txn_disconnect(struct store_txn **txn)
{
    if (!*txn)
        return;
    db_close(&(*txn)->db);
    keys_free(&(*txn)->keys);
    chain_free(&(*txn)->chain);
    free(*txn);
    *txn = NULL;
}

/* On SQLite the caller keeps the keys from changing. */
static void reset(struct store_txn *txn)
{
    struct store *store = txn->store;

    if (store->is_shared)
        pthread_mutex_lock(&store->reader_lock);
    *txn->keys = *store->keys;
    txn->stamp = store->stamp;
    txn->known_seq = atomic_load(&store->committed_seq);
    if (store->is_shared)
        pthread_mutex_unlock(&store->reader_lock);
    txn->changed_rows = txn->changed_keys = txn->is_news = false;
}

/* Reading the counter also fixes the snapshot. */
static bool take_snapshot(struct store_txn *txn, bool *keys_fit, struct err *err)
{
    bool is_shared = txn->store->is_shared;

    reset(txn);
    if (!db_begin(txn->db, err))
        return false;

    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        txn->db, is_shared ? SELECT_COUNTER_FORMAT_AND_KEYRING : SELECT_COUNTER, DB_NO_ARGS);
    txn->counter = txn->first_counter = db_next(&rows) ? db_int(&rows, 0) : -1;
    if (!db_rows_ok(&rows, err))
        return false;
    if (is_shared && schema_is_newer(db_int(&rows, 1))) {
        err_set(err, &ERR_STORE_UNAVAILABLE, "a newer Locum has upgraded the store");
        return fail_hint(err, "Upgrade this broker too.");
    }
    if (txn->counter < 0 || txn->counter > COUNTER_MAX) {
        err_set(err, &ERR_STORE_DAMAGED, "the store's revocation counter was edited outside Locum");
        return fail_hint(err, "Stop Locum, move the file aside and put a backup in its place.");
    }
    if (is_shared) {
        struct keyring_stamp stamp = keyring_stamp_of(db_bytes(&rows, 2));
        *keys_fit = keyring_stamp_equal(&stamp, &txn->stamp);
    }
    return true;
}

/* New keys may be slow to come, so no other broker is kept waiting for them. */
static bool begin(struct store_txn *txn, struct err *err)
{
    for (int reloads = 0; reloads <= MAX_KEY_RELOADS; reloads++) {
        bool keys_fit = true;

        if (!take_snapshot(txn, &keys_fit, err))
            return false;
        if (keys_fit)
            return true;
        db_rollback(txn->db);
        if (!shared_keys_reload(txn->store, txn->db, err))
            return false;
    }
    err_set(err, &ERR_STORE_UNAVAILABLE, "the store's keys keep changing");
    return fail_hint(err, "Try again once the rotations and restores have ended.");
}

/* After the server has restarted, each connection in the pool is found dead once. */
static bool begin_or_reconnect(struct store_txn *txn, struct err *err)
{
    if (begin(txn, err))
        return true;
    if (!db_was_stale(txn->db))
        return false;
    db_rollback(txn->db);
    return begin(txn, err);
}

/* Takes a place in the pool. *out is NULL if it has no connection yet. */
static bool take_reader(struct store *store, struct store_txn **out, struct err *err)
{
    const struct timespec deadline = clock_monotonic_after(READER_WAIT_MS);
    bool has_place = true;

    pthread_mutex_lock(&store->reader_lock);
    while (has_place && store->is_shared && store->reader_count == MAX_SHARED_READERS)
        has_place = pthread_cond_clockwait(&store->reader_returned, &store->reader_lock,
                                           CLOCK_MONOTONIC, &deadline) == 0;
    store->reader_count += has_place;
    *out = has_place ? store->idle : NULL;
    if (*out) {
        store->idle = (*out)->next_idle;
        store->idle_count--;
    }
    pthread_mutex_unlock(&store->reader_lock);
    if (has_place)
        return true;
    err_set(err, &ERR_STORE_UNAVAILABLE, "all %d connections for reading the store are busy",
            MAX_SHARED_READERS);
    return fail_hint(err, "Check the load on PostgreSQL and the network to it, then try again.");
}

/* txn is NULL if only its place is left. */
static void return_reader(struct store *store, struct store_txn *txn)
{
    pthread_mutex_lock(&store->reader_lock);
    bool keep = txn && (store->is_shared || store->idle_count < MAX_IDLE_READERS);
    if (keep) {
        txn->next_idle = store->idle;
        store->idle = txn;
        store->idle_count++;
    }
    store->reader_count--;
    pthread_cond_signal(&store->reader_returned);
    pthread_mutex_unlock(&store->reader_lock);
    if (!keep)
        txn_disconnect(&txn);
}

static bool begin_reading(struct store_txn *txn, struct err *err)
{
    if (txn->store->is_shared)
        return begin_or_reconnect(txn, err);
    pthread_mutex_lock(&txn->store->reader_lock);
    bool ok = begin(txn, err);
    pthread_mutex_unlock(&txn->store->reader_lock);
    return ok;
}

bool store_read(struct store *store, struct store_txn **out, struct err *err)
{
    int64_t asked_at_us = clock_steady_us();
    bool is_scout = false, ok = false;

    *out = NULL;
    if (!gate_enter(&store->read_gate, &is_scout, err))
        return false;
    if (take_reader(store, out, err)) {
        int64_t started_ms = clock_steady_ms();

        if (gate_still_open(&store->read_gate, is_scout, err)) {
            ok = (*out || txn_connect(store, DB_READ, out, err)) && begin_reading(*out, err);
            gate_note(&store->read_gate, started_ms, ok ? NULL : err);
        }
        if (ok) {
            (*out)->asked_at_us = asked_at_us;
        } else {
            txn_disconnect(out);
            return_reader(store, NULL);
        }
    }
    gate_leave(&store->read_gate, is_scout);
    return ok;
}

bool store_write(struct store *store, struct store_txn **out, struct err *err)
{
    int64_t asked_at_us = clock_steady_us();
    bool is_scout = false, ok = false;

    *out = NULL;
    if (!gate_enter(&store->write_gate, &is_scout, err))
        return false;
    pthread_mutex_lock(&store->writer_lock);
    *out = store->writer;
    (*out)->asked_at_us = asked_at_us;
    if (gate_still_open(&store->write_gate, is_scout, err)) {
        int64_t started_ms = clock_steady_ms();

        ok = begin_or_reconnect(*out, err);
        gate_note(&store->write_gate, started_ms, ok ? NULL : err);
    }
    gate_leave(&store->write_gate, is_scout);
    if (!ok)
        store_end(out);
    return ok;
}

bool txn_write_first(struct store *store, struct store_txn **out, struct err *err)
{
    pthread_mutex_lock(&store->writer_lock);
    *out = store->writer;
    reset(*out);
    if (db_begin((*out)->db, err) && schema_create((*out)->db, err))
        return true;
    store_end(out);
    return false;
}

void store_use_reserve(struct store_txn *txn, enum store_reserve share)
{
    db_use_reserve(txn->db, share);
}

void store_announce(struct store_txn *txn)
{
    txn->is_news = true;
}

/* Not if another broker's restore has been heard of since, which took the log back. */
static void note_seq(const struct store_txn *txn, int64_t seq)
{
    struct store *store = txn->store;

    if (store->is_shared)
        pthread_mutex_lock(&store->reader_lock);
    if (keyring_stamp_equal(&txn->stamp, &store->stamp))
        atomic_store(&store->committed_seq, seq);
    if (store->is_shared)
        pthread_mutex_unlock(&store->reader_lock);
}

static bool commit(struct store_txn *txn, struct err *err)
{
    int64_t seq = chain_seq(txn->chain);
    bool is_news = txn->is_news || txn->changed_rows || txn->changed_keys ||
                   txn->counter != txn->first_counter;

    if ((is_news && !db_announce(txn->db, err)) || !db_commit(txn->db, err))
        return false;
    if (seq > 0)
        note_seq(txn, seq);
    return true;
}

/* On SQLite no snapshot may start between the commit and the change of keys. */
static bool commit_with_keys(struct store_txn *txn, struct err *err)
{
    struct store *store = txn->store;

    /* The next transaction finds them, as it would another broker's. */
    if (store->is_shared)
        return commit(txn, err);
    pthread_mutex_lock(&store->reader_lock);
    bool ok = commit(txn, err);
    if (ok)
        *store->keys = *txn->keys;
    pthread_mutex_unlock(&store->reader_lock);
    return ok;
}

bool txn_check_audited(const struct store_txn *txn, int64_t seq, struct err *err)
{
    return !txn->changed_rows || chain_seq(txn->chain) != seq ||
           fail(err, &ERR_INTERNAL, "a change to the store has no audit event");
}

bool store_commit(struct store_txn **handle, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = *handle;

    *handle = NULL;
    if (!txn->chain)
        return true;
    if (!txn_check_audited(txn, 0, err) || !chain_finish(txn, err))
        return false;
    return txn->changed_keys ? commit_with_keys(txn, err) : commit(txn, err);
}

void store_end(struct store_txn **handle)
{
    struct store_txn *txn = *handle;

    if (!txn)
        return;
    *handle = NULL;
    db_rollback(txn->db);
    sodium_memzero(txn->keys, sizeof(*txn->keys));
    if (txn->asked_at_us)
        histogram_observe(txn->chain ? &store_stats.writes : &store_stats.reads,
                          clock_steady_us() - txn->asked_at_us);
    txn->asked_at_us = 0;
    if (!txn->chain) {
        return_reader(txn->store, txn);
        return;
    }
    chain_reset(txn->chain);
    pthread_mutex_unlock(&txn->store->writer_lock);
}

void store_shrink(struct store *store)
{
    parsed_clear(&store->parsed);
    if (pthread_mutex_trylock(&store->writer_lock) != 0)
        return;
    db_shrink(store->writer->db);
    pthread_mutex_lock(&store->reader_lock);
    for (struct store_txn *reader = store->idle; reader; reader = reader->next_idle)
        db_shrink(reader->db);
    pthread_mutex_unlock(&store->reader_lock);
    pthread_mutex_unlock(&store->writer_lock);
}

int64_t store_counter(const struct store_txn *txn)
{
    return txn->counter;
}
