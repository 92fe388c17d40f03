#include "store/outbox.h"

#include "common/clock.h"
#include "common/webhooks.h"
#include "store/internal.h"

#define DOCUMENT_MAX_SIZE (8 * MIB)

enum {
    ID,
    ATTEMPTS,
    DUE_AT_MS,
    DOCUMENT,
    MAC
};

bool outbox_add(struct store_txn *txn, const char *webhook, const char *family_id,
                const json_t *document, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(DOCUMENT_MAX_SIZE);
    uint8_t mac[MAC_SIZE];
    char id[ID_SIZE];

    json_write(document, &text);
    if (!buf_ok(&text))
        return fail_memory(err);
    id_generate("msg", id);
    /* Or whoever can write to the file could have Locum sign anything. */
    mac_compute(txn->keys->mac, "message",
                DB_ARGS(DB_STRING(id), DB_STRING(webhook), DB_TEXT(buf_slice(&text))), mac);
    return db_run(txn->db,
                  "INSERT INTO outbox (id, webhook, family_id, created_at_ms, attempts, due_at_ms,"
                  " document, mac) VALUES ($1, $2, $3, $4, 0, 0, $5, $6)",
                  DB_ARGS(DB_STRING(id), DB_STRING(webhook), DB_STRING(family_id),
                          DB_INT(clock_wall_ms()), DB_TEXT(buf_slice(&text)), DB_ARRAY(mac)),
                  err);
}

bool outbox_count(struct store_txn *txn, const char *webhook, const char *family_id, int64_t *out,
                  struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        txn->db, "SELECT COUNT(*) FROM outbox WHERE webhook = $1 AND ($2 = '' OR family_id = $2)",
        DB_ARGS(DB_STRING(webhook), DB_STRING(family_id)));

    *out = db_next(&rows) ? db_int(&rows, 0) : 0;
    return db_rows_ok(&rows, err);
}

bool outbox_next(struct store_txn *txn, const char *webhook, int64_t now_ms,
                 struct outbox_message *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        txn->db,
        "SELECT id, attempts, due_at_ms, document, mac FROM outbox WHERE webhook = $1 ORDER BY"
        " CASE WHEN due_at_ms > $2 THEN due_at_ms ELSE 0 END, attempts, created_at_ms LIMIT 1",
        DB_ARGS(DB_STRING(webhook), DB_INT(now_ms)));

    *out = (struct outbox_message){ 0 };
    if (!db_next(&rows))
        return db_rows_ok(&rows, err);
    if (!slice_to_string(db_bytes(&rows, ID), out->id, sizeof(out->id)))
        return fail(err, &ERR_STORE_DAMAGED, "the id of a message was edited outside Locum");
    out->attempts = db_int(&rows, ATTEMPTS);
    out->due_at_ms = db_int(&rows, DUE_AT_MS);

    struct db_args covered =
        DB_ARGS(db_column(&rows, ID), DB_STRING(webhook), db_column(&rows, DOCUMENT));
    if (out->attempts < 0 || !mac_matches(txn->keys->mac, "message", covered, db_bytes(&rows, MAC)))
        return true;
    return json_parse(db_bytes(&rows, DOCUMENT), &out->document, err);
}

bool outbox_postpone(struct store_txn *txn, const struct outbox_message *message, struct err *err)
{
    return db_run(
        txn->db, "UPDATE outbox SET attempts = $1, due_at_ms = $2 WHERE id = $3",
        DB_ARGS(DB_INT(message->attempts), DB_INT(message->due_at_ms), DB_STRING(message->id)),
        err);
}

bool outbox_remove(struct store_txn *txn, const char *id, struct err *err)
{
    return db_run(txn->db, "DELETE FROM outbox WHERE id = $1", DB_ARGS(DB_STRING(id)), err);
}

bool outbox_hasten(struct store_txn *txn, const char *const *webhooks, size_t count,
                   int64_t after_ms, struct err *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!db_run(txn->db,
                    "UPDATE outbox SET due_at_ms = 0 WHERE webhook = $1 AND due_at_ms > $2",
                    DB_ARGS(DB_STRING(webhooks[i]), DB_INT(after_ms)), err))
            return false;
    }
    return true;
}

bool outbox_remove_others(struct store_txn *txn, const char *const *webhooks, size_t count,
                          int64_t before_ms, struct err *err)
{
    OWNED(buf_free) struct buf sql = BUF(KIB);
    struct db_value values[1 + WEBHOOKS_MAX] = { DB_INT(before_ms) };

    if (count > WEBHOOKS_MAX)
        return fail(err, &ERR_INTERNAL, "too many webhooks");
    buf_add_string(&sql, "DELETE FROM outbox WHERE created_at_ms < $1");
    for (size_t i = 0; i < count; i++) {
        buf_printf(&sql, " AND webhook <> $%zu", i + 2);
        values[i + 1] = DB_STRING(webhooks[i]);
    }
    const char *text = buf_string(&sql);
    return text ? db_run(txn->db, text, (struct db_args){ values, 1 + count }, err)
                : fail_memory(err);
}
