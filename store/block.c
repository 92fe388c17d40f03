#include "store/block.h"

void signer_describe(const struct keys *keys, struct signer *out)
{
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];

    crypto_sign_ed25519_sk_to_pk(public_key, keys->sign);
    signer_set(out, public_key);
}

struct db_rows blocks_from(struct db *db, int64_t first_seq)
{
    return db_scan(db,
                   "SELECT first_seq, last_seq, encoding, hash, key_id, signature, marks, lines"
                   " FROM audit_blocks WHERE first_seq >= $1 ORDER BY first_seq",
                   DB_ARGS(DB_INT(first_seq)));
}

bool blocks_next(struct db_rows *rows, struct block *out)
{
    if (!db_next(rows))
        return false;
    *out = (struct block){ .first_seq = db_int(rows, 0),
                           .last_seq = db_int(rows, 1),
                           .encoding = db_int(rows, 2),
                           .hash = db_bytes(rows, 3),
                           .key_id = db_bytes(rows, 4),
                           .signature = db_bytes(rows, 5),
                           .marks = db_bytes(rows, 6),
                           .lines = db_bytes(rows, 7) };
    return true;
}

bool block_find(struct db *db, int64_t seq, int64_t *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db,
                                   "SELECT first_seq FROM audit_blocks WHERE first_seq BETWEEN 1"
                                   " AND $1 ORDER BY first_seq DESC LIMIT 1",
                                   DB_ARGS(DB_INT(seq)));

    *out = db_next(&rows) ? db_int(&rows, 0) : 0;
    return db_rows_ok(&rows, err);
}

bool block_end(struct db *db, int64_t seq, struct checkpoint *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db,
                                   "SELECT last_seq, hash, signature FROM audit_blocks"
                                   " WHERE first_seq <= $1 ORDER BY first_seq DESC LIMIT 1",
                                   DB_ARGS(DB_INT(seq)));
    struct checkpoint end = { .head.seq = seq };
    bool is_found = db_next(&rows) && db_int(&rows, 0) == seq &&
                    db_copy_bytes(&rows, 1, end.head.hash, HASH_SIZE) &&
                    db_copy_bytes(&rows, 2, end.signature, sizeof(end.signature));

    *out = is_found ? end : (struct checkpoint){ 0 };
    return db_rows_ok(&rows, err);
}

bool head_save(struct db *db, const struct keys *keys, const struct head *head,
               const uint8_t signature[crypto_sign_BYTES], struct err *err)
{
    uint8_t mac[MAC_SIZE];
    struct db_args row = DB_ARGS(DB_INT(head->seq), DB_ARRAY(head->hash),
                                 DB_BYTES(slice_make(signature, crypto_sign_BYTES)), DB_ARRAY(mac));

    mac_compute(keys->mac, "audit head", (struct db_args){ row.values, row.count - 1 }, mac);
    return db_run(
        db,
        "INSERT INTO audit_head (id, seq, hash, signature, mac) VALUES (1, $1, $2, $3, $4)"
        " ON CONFLICT (id) DO UPDATE SET seq = $1, hash = $2, signature = $3, mac = $4",
        row, err);
}

bool head_load(struct db *db, const struct keys *keys, struct head *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db, "SELECT seq, hash, signature, mac FROM audit_head WHERE id = 1", DB_NO_ARGS);

    *out = (struct head){ 0 };
    if (!db_next(&rows))
        return db_rows_ok(&rows, err);

    struct db_args covered = DB_ARGS(db_column(&rows, 0), db_column(&rows, 1), db_column(&rows, 2));
    if (mac_matches(keys->mac, "audit head", covered, db_bytes(&rows, 3)) &&
        db_copy_bytes(&rows, 1, out->hash, HASH_SIZE))
        out->seq = db_int(&rows, 0);
    return true;
}
