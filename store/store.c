#include "store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/disk.h"
#include "common/log.h"
#include "store/audit.h"
#include "store/internal.h"
#include "store/postgres/url.h"
#include "store/reserve.h"
#include "store/schema.h"
#include "store/staging.h"

const struct err_kind ERR_STORE_KEY = { "wrong_key", 400 };
const struct err_kind ERR_STORE_FORMAT = { "unknown_format", 400 };
const struct err_kind ERR_STORE_DAMAGED = { "store_damaged", 500 };
const struct err_kind ERR_STORE_FULL = { "store_full", 503 };
const struct err_kind ERR_STORE_UNAVAILABLE = { "store_unavailable", 503 };

bool store_exists(const char *path)
{
    return db_files_exist(path);
}

bool store_is_url(const char *path)
{
    return db_is_url(path);
}

bool store_is_shared(const struct store *store)
{
    return store->is_shared;
}

bool store_is_full(const struct store *store)
{
    return !store->is_shared && (reserve_lately_refused() || disk_is_full(store->path));
}

/* Puts the store's name before the message. Always false. */
static bool fail_at(const char *path, struct err *err)
{
    OWNED(buf_free) struct buf name = BUF(PATH_MAX);
    struct err malformed;

    if (!db_is_url(path))
        return fail_context(err, "%s", path);
    if (pg_url_describe(path, &name, &malformed))
        err_add_context(err, "%s", buf_string(&name));
    return false;
}

bool store_probe(const char *path, bool *exists, struct err *err)
{
    OWNED(db_close) struct db *db = NULL;

    if (db_is_url(path))
        return (db_open(path, DB_READ, &db, err) && schema_find(db, exists, err)) ||
               fail_at(path, err);
    *exists = store_exists(path);
    return true;
}

void store_close(struct store **handle)
{
    struct store *store = *handle;

    if (!store)
        return;
    listener_stop(&store->listener);
    while (store->idle) {
        struct store_txn *reader = store->idle;
        store->idle = reader->next_idle;
        txn_disconnect(&reader);
    }
    /* Last, so that it can fold the log into the file. */
    txn_disconnect(&store->writer);
    keys_free(&store->keys);
    wrapper_free(&store->wrapper);
    pthread_mutex_destroy(&store->maintenance_lock);
    pthread_mutex_destroy(&store->writer_lock);
    pthread_mutex_destroy(&store->wrapper_lock);
    pthread_mutex_destroy(&store->reader_lock);
    pthread_cond_destroy(&store->reader_returned);
    pthread_mutex_destroy(&store->read_gate.lock);
    pthread_mutex_destroy(&store->write_gate.lock);
    pthread_mutex_destroy(&store->watch_lock);
    pthread_mutex_destroy(&store->queue.lock);
    pthread_mutex_destroy(&store->outlines_lock);
    outlines_free(&store->outlines);
    parsed_free(&store->parsed);
    string_wipe_free(&store->path);
    free(store);
    *handle = NULL;
}

/* Opens the database for writing. Takes what unlocked holds. */
static bool store_connect(const char *location, struct unlocked *unlocked, struct store **out,
                          struct err *err)
{
    struct store *store = *out = malloc(sizeof(*store));

    if (!store)
        return fail_memory(err);
    *store = (struct store){
        .path = strdup(location),
        .is_shared = db_is_url(location),
        .maintenance_lock = PTHREAD_MUTEX_INITIALIZER,
        .writer_lock = PTHREAD_MUTEX_INITIALIZER,
        .wrapper_lock = PTHREAD_MUTEX_INITIALIZER,
        .reader_lock = PTHREAD_MUTEX_INITIALIZER,
        .reader_returned = PTHREAD_COND_INITIALIZER,
        .read_gate = GATE_OPEN,
        .write_gate = GATE_OPEN,
        .watch_lock = PTHREAD_MUTEX_INITIALIZER,
        .outlines_lock = PTHREAD_MUTEX_INITIALIZER,
        .queue = GROUP_QUEUE_INIT,
        .parsed = PARSED_INIT,
        .wrapper = unlocked->wrapper,
        .keys = unlocked->keys,
        .stamp = unlocked->stamp,
    };
    unlocked->wrapper = NULL;
    unlocked->keys = NULL;
    bool ok =
        (store->path || fail_memory(err)) && txn_connect(store, DB_WRITE, &store->writer, err);
    if (!ok)
        store_close(out);
    return ok;
}

bool store_attach(const char *path, struct unlocked *unlocked, struct store **out, struct err *err)
{
    if (store_connect(path, unlocked, out, err) && schema_upgrade((*out)->writer->db, err))
        return true;
    store_close(out);
    return false;
}

static bool initialize(const char *path, struct unlocked *unlocked, const struct store_actor *actor,
                       struct err *err)
{
    OWNED(store_close) struct store *store = NULL;
    OWNED(store_end) struct store_txn *txn = NULL;
    struct signer signer;

    if (!store_connect(path, unlocked, &store, err) || !txn_write_first(store, &txn, err))
        return false;
    signer_describe(txn->keys, &signer);
    chain_start(txn->chain);
    if (!keyring_add(txn->db, store->wrapper, txn->keys, err) ||
        !store_audit(txn, "store.created", actor,
                     json_pack("{s:s, s:s}", "key_id", signer.id, "public_key", signer.public_hex),
                     err) ||
        !store_commit(&txn, err))
        return false;
    /* Only the file itself gets the new name, so nothing may be left in its log. */
    return db_flush_log(store->writer->db, err);
}

bool store_create(const char *path, const struct unlock *unlock, const struct store_actor *actor,
                  struct err *err)
{
    OWNED(unlocked_free) struct unlocked unlocked = { .keys = keys_new() };
    OWNED(staging_discard) struct staging staging = { 0 };

    if (!unlocked.keys)
        return fail_memory(err);
    keys_generate(unlocked.keys);
    if (db_is_url(path))
        return wrapper_make(unlock, &unlocked.wrapper, err) &&
               (initialize(path, &unlocked, actor, err) || fail_at(path, err));
    return staging_check_free(path, err) && wrapper_make(unlock, &unlocked.wrapper, err) &&
           staging_create(path, &staging, err) && initialize(staging.path, &unlocked, actor, err) &&
           staging_publish(&staging, path, err);
}

static bool inspect_database(const char *url, struct db **out, struct err *err)
{
    bool exists = false;

    if (!db_open(url, DB_INSPECT, out, err) || !schema_find(*out, &exists, err))
        return false;
    if (exists)
        return schema_check(*out, err);
    err_set(err, &ERR_NOT_FOUND, "the database holds no store");
    return fail_hint(err, "Check store.url.");
}

static bool inspect_file(const char *path, struct db **out, struct err *err)
{
    struct stat status;

    if (stat(path, &status) != 0) {
        err_set(err, errno == ENOENT ? &ERR_NOT_FOUND : &ERR_INVALID, "%s", strerror(errno));
        return fail_hint(err, "Check the path, and that the broker's user can read it.");
    }
    if (!S_ISREG(status.st_mode)) {
        err_set(err, &ERR_STORE_FORMAT, "it is not a file, so not a Locum store");
        return fail_hint(err, "Check the path.");
    }
    return db_open(path, DB_INSPECT, out, err) && schema_check(*out, err);
}

bool store_inspect(const char *path, struct db **out, struct err *err)
{
    *out = NULL;
    if (db_is_url(path) ? inspect_database(path, out, err) : inspect_file(path, out, err))
        return true;
    db_close(out);
    return false;
}

static bool unlock_untouched(const char *path, const struct unlock *unlock, struct unlocked *out,
                             struct err *err)
{
    OWNED(db_close) struct db *db = NULL;

    return store_inspect(path, &db, err) && keyring_unlock(db, unlock, NULL, out, err);
}

bool store_open(const char *path, const struct unlock *unlock, struct store **out, struct err *err)
{
    OWNED(unlocked_free) struct unlocked unlocked = { 0 };
    struct err unsettled;

    *out = NULL;
    if (!unlock_untouched(path, unlock, &unlocked, err) || !store_attach(path, &unlocked, out, err))
        return fail_at(path, err);
    /* The store works meanwhile, and whatever is in the way can be mended only while it is open. */
    if (!rotation_settle(*out, unlocked.is_oldest, &unsettled))
        log_failure(LOG_WARNING, "ending an interrupted key rotation", &unsettled);
    return true;
}
