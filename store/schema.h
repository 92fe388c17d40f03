/* store/schema.h: the tables, and the steps from each format to the next. */
#pragma once
#include "store/db.h"

/* Fails with ERR_STORE_FORMAT unless db is a store that this release can read. */
MUST_USE bool schema_check(struct db *db, struct err *err);

/* Whether a newer release has upgraded a store whose format is that. */
bool schema_is_newer(int64_t format);

/* Sets *out if db has a store, or what is left of one. */
MUST_USE bool schema_find(struct db *db, bool *out, struct err *err);

/* Inside the caller's transaction. Fails with ERR_CONFLICT on a store. */
MUST_USE bool schema_create(struct db *db, struct err *err);

/* Brings an empty database or an older store to the present format, in one transaction. */
MUST_USE bool schema_upgrade(struct db *db, struct err *err);

#define SCHEMA_NAME_SIZE 64

/* Names each table in turn, from index 0. False past the last. */
bool schema_table(size_t index, char out[SCHEMA_NAME_SIZE]);

/* What a restore takes from a backup; ends with NULL. The other tables describe this
 * installation or its present moment, and never go back. */
extern const char *const schema_restored_tables[];
