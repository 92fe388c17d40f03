/* store/table.h: the form that the rows of store/rows.h and approvals share: an id, a JSON
 * document, copies of some of the document's keys to search by, and a MAC over them all. */
#pragma once
#include "store/internal.h"

#define TABLE_MAX_COPIES 7

/* The columns of each SELECT, in order. The first copy is the name, where there is one. */
enum {
    COLUMN_MAC,
    COLUMN_ID,
    COLUMN_DOCUMENT,
    COLUMN_COPIES
};

#define SELECT_SECRETS "SELECT mac, id, document, name FROM secrets"
#define SELECT_SCOPES "SELECT mac, id, document, name, secret_id FROM scopes"
#define SELECT_IDENTITIES "SELECT mac, id, document, name FROM identities"
#define SELECT_CANARIES "SELECT mac, id, document, name FROM canaries"
#define SELECT_TOKENS                                                                              \
    "SELECT mac, id, document, created_at_ms, expires_at_ms, revoked_at_ms, identity_id, subject," \
    " root_id FROM tokens"

struct table {
    const char *noun, *id_prefix;
    struct {
        const char *key;
        enum db_type type;
    } copies[TABLE_MAX_COPIES];
    size_t copy_count;
    const char *by_id, *by_name, *insert, *remove; /* SQL; by_name is NULL for tokens */
};

const struct table *table_of(enum store_kind kind);

/* Checks the current row, and gives its document to the caller. */
MUST_USE bool table_read(const struct store_txn *txn, const struct table *table,
                         const struct db_rows *row, json_t **out, struct err *err);

/* The same, but other threads may hold that very document. */
MUST_USE bool table_peek(const struct store_txn *txn, const struct table *table,
                         const struct db_rows *row, json_t **out, struct err *err);

/* Reads a cursor "CREATED_AT_MS.ID", leaving the id in *cursor. An empty one changes nothing. */
MUST_USE bool table_take_age(const struct table *table, struct slice *cursor,
                             uint64_t *created_at_ms, struct err *err);

/* Adds or replaces the row, and leaves the document's stored bytes in text. */
MUST_USE bool table_write(struct store_txn *txn, const struct table *table, const json_t *document,
                          struct buf *text, struct err *err);
