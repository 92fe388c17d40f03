/* store/block.h: the stored form of the audit log: its blocks and its head. */
#pragma once
#include "common/audit/verdict.h"
#include "store/audit.h"
#include "store/keys.h"

#define TIME_SIZE 8 /* each event's time is kept, little-endian, for searches */

/* A block is closed once it reaches either. */
#define BLOCK_MAX_EVENTS 256
#define BLOCK_FULL_SIZE (128 * KIB)

#define BLOCK_ENCODING_PLAIN 0 /* the lines, each with a newline */

/* The index has rows for each run of this many events. */
#define SPAN_EVENTS 4096

void signer_describe(const struct keys *keys, struct signer *out);

/* As it is stored, so none of it is to be believed. It lasts until the next is read. */
struct block {
    int64_t first_seq, last_seq, encoding;
    struct slice hash, key_id, signature, marks, lines;
};

/* The blocks that start at first_seq or later, in order. */
MUST_USE struct db_rows blocks_from(struct db *db, int64_t first_seq);
MUST_USE bool blocks_next(struct db_rows *rows, struct block *out);

/* The first_seq of the last block that starts at seq or before, or 0. */
MUST_USE bool block_find(struct db *db, int64_t seq, int64_t *out, struct err *err);

/* The head that the block ending at seq claims, with its signature. Zeroed if no block ends there.
 */
MUST_USE bool block_end(struct db *db, int64_t seq, struct checkpoint *out, struct err *err);

/* The stored head also has a MAC. Every block has a signature, so that alone would let someone
 * cut the log and promote an earlier one. */
MUST_USE bool head_save(struct db *db, const struct keys *keys, const struct head *head,
                        const uint8_t signature[crypto_sign_BYTES], struct err *err);
/* Zeroes *out if the row is missing or was edited. */
MUST_USE bool head_load(struct db *db, const struct keys *keys, struct head *out, struct err *err);
