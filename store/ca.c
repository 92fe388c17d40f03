#include "store/ca.h"

#include "common/ca.h"
#include "store/internal.h"
#include "store/rows.h"

bool store_ca_put(struct store_txn *txn, const char *name, struct slice bytes, struct err *err)
{
    bool ok = bytes.len ? store_sealed_put(txn, name, bytes, err)
                        : db_run(txn->db, "DELETE FROM sealed WHERE name = $1",
                                 DB_ARGS(DB_STRING(name)), err);

    return ok && changes_note(txn, CA_CHANGE_ID, false, err);
}

bool store_ca_erase_replaced(struct store *store, struct err *err)
{
    pthread_mutex_lock(&store->writer_lock);
    bool ok = db_flush_log(store->writer->db, err);
    pthread_mutex_unlock(&store->writer_lock);
    return ok;
}
