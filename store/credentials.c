/* store/credentials.c: keyed hashes of the strings that tokens and identities present. */
#include "store/grant.h"
#include "store/table.h"

enum {
    OWNER_ID,
    SECRET_ID,
    PART,
    MAC
};

/* The owner's kind is hashed in, so an identity's key is never taken for a token. */
static void hash_string(const struct store_txn *txn, enum store_kind kind, struct slice string,
                        uint8_t hash[MAC_SIZE])
{
    mac_compute(txn->keys->lookup, table_of(kind)->noun, DB_ARGS(DB_BYTES(string)), hash);
}

static bool add(struct store_txn *txn, enum store_kind kind, struct slice string,
                const char *owner_id, const char *secret_id, const char *part, struct err *err)
{
    uint8_t hash[MAC_SIZE], mac[MAC_SIZE];
    struct db_args row = DB_ARGS(DB_ARRAY(hash), DB_STRING(owner_id), DB_STRING(secret_id),
                                 DB_STRING(part), DB_ARRAY(mac));

    hash_string(txn, kind, string, hash);
    mac_compute(txn->keys->mac, "credential", (struct db_args){ row.values, row.count - 1 }, mac);
    txn->changed_rows = true;
    return db_run(txn->db,
                  "INSERT INTO credentials (hash, owner_id, secret_id, part, mac)"
                  " VALUES ($1, $2, $3, $4, $5)",
                  row, err);
}

bool credential_find(struct store_txn *txn, enum store_kind kind, struct slice string,
                     struct credential *out, struct err *err)
{
    const char *noun = table_of(kind)->noun;
    uint8_t hash[MAC_SIZE];

    hash_string(txn, kind, string, hash);
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT owner_id, secret_id, part, mac FROM credentials WHERE hash = $1",
                 DB_ARGS(DB_ARRAY(hash)));
    if (!db_next(&rows))
        return db_rows_ok(&rows, err) && fail(err, &ERR_NOT_FOUND, "no %s has that key", noun);

    struct slice owner_id = db_bytes(&rows, OWNER_ID);
    struct db_args covered = DB_ARGS(DB_ARRAY(hash), db_column(&rows, OWNER_ID),
                                     db_column(&rows, SECRET_ID), db_column(&rows, PART));
    if (mac_matches(txn->keys->mac, "credential", covered, db_bytes(&rows, MAC)) &&
        slice_to_string(owner_id, out->owner_id, sizeof(out->owner_id)) &&
        slice_to_string(db_bytes(&rows, SECRET_ID), out->secret_id, sizeof(out->secret_id)) &&
        slice_to_string(db_bytes(&rows, PART), out->part, sizeof(out->part)))
        return true;
    err_set(err, &ERR_STORE_DAMAGED, "a credential of %s %.*s was edited outside Locum", noun,
            SLICE_ARG(owner_id));
    return fail_hint(err, "%s",
                     kind == STORE_TOKEN ? "Revoke the token and issue another."
                                         : "Make a new key with `locum identity rotate`.");
}

bool credentials_remove(struct store_txn *txn, const char *owner_id, struct err *err)
{
    return db_run(txn->db, "DELETE FROM credentials WHERE owner_id = $1",
                  DB_ARGS(DB_STRING(owner_id)), err);
}

bool store_token_add_string(struct store_txn *txn, const char *token_id, struct slice string,
                            const char *secret_id, const char *part, struct err *err)
{
    return add(txn, STORE_TOKEN, string, token_id, secret_id, part, err);
}

bool store_token_string_exists(struct store_txn *txn, struct slice string, bool *out,
                               struct err *err)
{
    struct credential credential;

    *out = credential_find(txn, STORE_TOKEN, string, &credential, err) ||
           err->kind == &ERR_STORE_DAMAGED;
    return *out || err->kind == &ERR_NOT_FOUND;
}

bool store_identity_set_key(struct store_txn *txn, const char *identity_id, struct slice key,
                            struct err *err)
{
    return credentials_remove(txn, identity_id, err) &&
           add(txn, STORE_IDENTITY, key, identity_id, NULL, NULL, err);
}

bool store_identity_by_key(struct store_txn *txn, struct slice key, json_t **out, struct err *err)
{
    struct credential credential;

    *out = NULL;
    return credential_find(txn, STORE_IDENTITY, key, &credential, err) &&
           store_peek(txn, STORE_IDENTITY, credential.owner_id, out, err);
}
