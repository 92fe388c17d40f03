#include "broker/migration.h"

#include "broker/claim.h"
#include "broker/local_actor.h"
#include "broker/redact.h"
#include "broker/unlock.h"
#include "store/migrate.h"

/* With the folders held, nothing can be written to the file after it has been read. */
static bool keep_brokers_out(const struct paths *paths, struct claim *claim, struct err *err)
{
    if (paths_create(paths, err) && claim_folders(paths, claim, err))
        return true;
    if (err->kind == &ERR_CONFLICT)
        err_set_hint(err, "Stop it first, with 'locum stop' or its service manager.");
    return false;
}

static bool describe(const struct store_migrated *migrated, json_t **out, struct err *err)
{
    const struct audit_verdict *log = &migrated->log;

    *out = json_pack("{sI sI ss? so}", "rows", (json_int_t)migrated->rows, "verified_seq",
                     (json_int_t)log->good.seq, "audit_problem",
                     verdict_is_ok(log) ? NULL : log->problem, "old_file",
                     redact_to_json(slice_of(migrated->old_file)));
    return *out || fail_memory(err);
}

bool migration_run(int passphrase_fd, json_t **report, struct err *err)
{
    OWNED(paths_free) struct paths paths = { 0 };
    OWNED(config_free) struct config config = { 0 };
    OWNED(claim_release) struct claim claim = CLAIM_NONE;
    OWNED(buf_free) struct buf key = BUF(UNLOCK_KEY_LIMIT);
    char actor[LOCAL_ACTOR_SIZE];
    struct store_migrated migrated;

    if (!paths_find(&paths, err) || !config_load(&paths, &config, err))
        return false;
    if (!config.store.url) {
        err_set(err, &ERR_INVALID, "%s names no database to move to", paths.config_file);
        return fail_hint(err, "Set store.url there to an empty PostgreSQL database.");
    }
    if (!keep_brokers_out(&paths, &claim, err) ||
        !unlock_read_key(&paths, &config, passphrase_fd, &key, err))
        return false;
    local_actor_name(actor);
    return store_migrate(paths.store_file, config.store.url,
                         &(struct unlock){ config.store.method, buf_slice(&key) },
                         &(struct store_actor){ actor, NULL }, &migrated, err) &&
           describe(&migrated, report, err);
}
