#include "store/minted.h"

#include "store/internal.h"

#define MINTED_MAX_SIZE (4 * MIB)
#define BINDING_MAX_SIZE 256

/* No name of a sealed value has a space, so neither can pass for the other. */
static void make_binding(struct slice secret_id, struct slice narrowing, struct buf *out)
{
    buf_printf(out, "minted %.*s %.*s", SLICE_ARG(secret_id), SLICE_ARG(narrowing));
}

static bool write_record(struct db *db, const uint8_t *key, const char *secret_id,
                         const char *narrowing, const json_t *record, struct err *err)
{
    OWNED(buf_free) struct buf binding = BUF(BINDING_MAX_SIZE);
    OWNED(buf_free) struct buf plain = BUF(MINTED_MAX_SIZE);
    OWNED(buf_free) struct buf sealed = BUF(MINTED_MAX_SIZE + KIB);

    make_binding(slice_of(secret_id), slice_of(narrowing), &binding);
    json_write(record, &plain);
    seal(key, buf_slice(&binding), buf_slice(&plain), &sealed);
    if (!buf_ok(&binding) || !buf_ok(&plain) || !buf_ok(&sealed))
        return fail_memory(err);
    return db_run(db,
                  "INSERT INTO minted (secret_id, narrowing, record) VALUES ($1, $2, $3)"
                  " ON CONFLICT (secret_id, narrowing) DO UPDATE SET record = excluded.record",
                  DB_ARGS(DB_STRING(secret_id), DB_STRING(narrowing), DB_BYTES(buf_slice(&sealed))),
                  err);
}

static bool add_record(const struct store_txn *txn, const char *secret_id,
                       const struct db_rows *row, json_t *records, struct err *err)
{
    OWNED(buf_free) struct buf binding = BUF(BINDING_MAX_SIZE);
    OWNED(buf_free) struct buf plain = BUF(MINTED_MAX_SIZE);
    char narrowing[NAME_MAX_LEN + 1];
    json_t *record = NULL;

    if (!slice_to_string(db_bytes(row, 0), narrowing, sizeof(narrowing)))
        return true;
    make_binding(slice_of(secret_id), slice_of(narrowing), &binding);
    if (!buf_ok(&binding))
        return fail_memory(err);
    if (!unseal(txn->keys->seal, buf_slice(&binding), db_bytes(row, 1), &plain))
        return buf_ok(&plain) || plain.overflowed || fail_memory(err);
    return json_parse(buf_slice(&plain), &record, err) &&
           (json_object_set_new(records, narrowing, record) == 0 || fail_memory(err));
}

bool store_minted_list(struct store_txn *txn, const char *secret_id, json_t **out, struct err *err)
{
    OWNED(json_release) json_t *records = json_object();
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT narrowing, record FROM minted WHERE secret_id = $1",
                 DB_ARGS(DB_STRING(secret_id)));

    *out = NULL;
    if (!records)
        return fail_memory(err);
    while (db_next(&rows)) {
        if (!add_record(txn, secret_id, &rows, records, err))
            return false;
    }
    if (!db_rows_ok(&rows, err))
        return false;
    *out = json_incref(records);
    return true;
}

bool store_minted_put(struct store_txn *txn, const char *secret_id, const char *narrowing,
                      const json_t *record, struct err *err)
{
    txn->changed_rows = true;
    if (record)
        return write_record(txn->db, txn->keys->seal, secret_id, narrowing, record, err);
    return db_run(txn->db, "DELETE FROM minted WHERE secret_id = $1 AND narrowing = $2",
                  DB_ARGS(DB_STRING(secret_id), DB_STRING(narrowing)), err);
}

bool store_minted_announce(struct store_txn *txn, const char *secret_id, struct err *err)
{
    return changes_note(txn, secret_id, false, err);
}

static bool reseal_records(struct store_txn *txn, const char *secret_id, const uint8_t *key,
                           struct err *err)
{
    OWNED(json_release) json_t *records = NULL;
    const char *narrowing;
    json_t *record;

    if (!store_minted_list(txn, secret_id, &records, err))
        return false;
    json_object_foreach (records, narrowing, record) {
        if (!write_record(txn->db, key, secret_id, narrowing, record, err))
            return false;
    }
    return true;
}

bool minted_reseal_all(struct store_txn *txn, const uint8_t *key, struct err *err)
{
    OWNED(json_release) json_t *secrets = NULL;

    if (!store_list(txn, STORE_SECRET, &(struct store_filter){ 0 }, &secrets, NULL, err))
        return false;
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *id = json_object_get(json_array_get(secrets, i), "id");

        if (!reseal_records(txn, json_string_value(id), key, err))
            return false;
    }
    return true;
}

bool minted_remove_orphans(struct store_txn *txn, struct err *err)
{
    return db_run(txn->db, "DELETE FROM minted WHERE secret_id NOT IN (SELECT id FROM secrets)",
                  DB_NO_ARGS, err);
}

/* Master values. */

bool store_master_get(struct store_txn *txn, const char *secret_id, json_t **out, struct err *err)
{
    return sealed_read_values(txn, secret_id, out, err);
}

bool store_master_put(struct store_txn *txn, const char *secret_id, const json_t *master,
                      struct err *err)
{
    OWNED(buf_free) struct buf plain = BUF(STORE_DOCUMENT_MAX_SIZE);
    OWNED(buf_free) struct buf document = BUF(STORE_DOCUMENT_MAX_SIZE);
    OWNED(json_release) json_t *before = NULL;

    /* That the old ones open proves the definition that the new ones are bound to. */
    if (!sealed_read_values(txn, secret_id, &before, err))
        return false;

    OWNED(db_rows_close)
    struct db_rows rows = db_query(txn->db, "SELECT document FROM secrets WHERE id = $1",
                                   DB_ARGS(DB_STRING(secret_id)));
    if (!db_next(&rows))
        return db_rows_ok(&rows, err) && fail(err, &ERR_NOT_FOUND, "the secret was removed");
    buf_add(&document, db_bytes(&rows, 0));
    db_rows_close(&rows);
    json_write(master, &plain);
    if (!buf_ok(&document) || !buf_ok(&plain))
        return fail_memory(err);
    txn->changed_rows = true;
    return sealed_write(txn, secret_id, buf_slice(&document), buf_slice(&plain), err);
}

/* Claims. */

bool store_mint_claim(struct store_txn *txn, const char *secret_id, const char *holder,
                      int64_t now_ms, int64_t until_ms, struct err *err)
{
    if (!db_run(txn->db,
                "INSERT INTO mint_claims (secret_id, holder, until_ms) VALUES ($1, $2, $3)"
                " ON CONFLICT (secret_id) DO UPDATE SET holder = $2, until_ms = $3"
                " WHERE mint_claims.holder = $2 OR mint_claims.until_ms <= $4",
                DB_ARGS(DB_STRING(secret_id), DB_STRING(holder), DB_INT(until_ms), DB_INT(now_ms)),
                err))
        return false;

    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT 1 FROM mint_claims WHERE secret_id = $1 AND holder = $2",
                 DB_ARGS(DB_STRING(secret_id), DB_STRING(holder)));
    return db_next(&rows) ||
           (db_rows_ok(&rows, err) && fail(err, &ERR_CONFLICT, "another broker is minting it"));
}

bool store_mint_renew(struct store_txn *txn, const char *secret_id, const char *holder,
                      int64_t until_ms, struct err *err)
{
    return db_run(txn->db,
                  "UPDATE mint_claims SET until_ms = $3 WHERE secret_id = $1 AND holder = $2",
                  DB_ARGS(DB_STRING(secret_id), DB_STRING(holder), DB_INT(until_ms)), err);
}

bool store_mint_release(struct store_txn *txn, const char *secret_id, const char *holder,
                        struct err *err)
{
    return db_run(txn->db, "DELETE FROM mint_claims WHERE secret_id = $1 AND holder = $2",
                  DB_ARGS(DB_STRING(secret_id), DB_STRING(holder)), err);
}

bool store_mint_release_all(struct store_txn *txn, struct err *err)
{
    /* With a condition it writes nothing if there are none, so a full disk stops no start. */
    return db_run(txn->db, "DELETE FROM mint_claims WHERE holder <> ''", DB_NO_ARGS, err);
}
