#include "store/replica.h"

#include "store/internal.h"

bool replica_open(const char *path, const char *beside, const struct unlock *unlock,
                  const struct wrapper *known, struct replica *out, struct err *err)
{
    OWNED(unlocked_free) struct unlocked unlocked = { 0 };
    OWNED(db_close) struct db *db = NULL;

    return store_inspect(path, &db, err) && keyring_unlock(db, unlock, known, &unlocked, err) &&
           db_check(db, err) && staging_create(beside, &out->file, err) &&
           db_snapshot(db, out->file.path, err) &&
           store_attach(out->file.path, &unlocked, &out->store, err);
}

void replica_close(struct replica *replica)
{
    store_end(&replica->txn);
    store_close(&replica->store);
    staging_discard(&replica->file);
}
