/* common/audit/head.h: the audit chain's arithmetic, for the store that writes it and for whoever
 * checks it. docs/audit-proof.md specifies the bytes. */
#pragma once
#include <sodium.h>

#include "common/slice.h"

#define HASH_SIZE 32
#define MARK_SIZE 8 /* of each event's hash, kept so that the first bad one can be named */
#define AUDIT_HASH_TEXT_SIZE 65
#define AUDIT_KEY_ID_SIZE 17

#define EVENT_MAX_SIZE (32 * MIB)

/* No honest counter gets near this, and sums of such numbers cannot overflow. */
#define COUNTER_MAX (INT64_C(1) << 53)

/* The event that a writer leaves on finding that the head was tampered with. */
#define EVENT_BROKEN "audit.broken"

/* The chain as of one event. Zeroed, it is the chain before the first. */
struct head {
    int64_t seq;
    uint8_t hash[HASH_SIZE];
};

struct signer {
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];
    char public_hex[AUDIT_HASH_TEXT_SIZE];
    char id[AUDIT_KEY_ID_SIZE];
};

void signer_set(struct signer *signer, const uint8_t public_key[crypto_sign_PUBLICKEYBYTES]);

void head_advance(struct head *head, struct slice line);
void head_format(const struct head *head, char out[AUDIT_HASH_TEXT_SIZE]);

static inline bool head_equal(const struct head *a, const struct head *b)
{
    return a->seq == b->seq && memcmp(a->hash, b->hash, HASH_SIZE) == 0;
}

/* The statement that the log once ended at head. */
void head_sign(const struct head *head, const uint8_t key[crypto_sign_SECRETKEYBYTES],
               uint8_t out[crypto_sign_BYTES]);
MUST_USE bool head_is_signed(const struct head *head, const struct signer *signer,
                             struct slice signature);

/* The statement that an export was of the events from first_seq to head. */
void range_sign(int64_t first_seq, const struct head *head,
                const uint8_t key[crypto_sign_SECRETKEYBYTES], uint8_t out[crypto_sign_BYTES]);
MUST_USE bool range_is_signed(int64_t first_seq, const struct head *head,
                              const struct signer *signer, struct slice signature);

/* The `seq` that an event's line starts with, or 0. */
int64_t line_seq(struct slice line);

/* Advances head past line, which should be the next event and have that mark. Returns what is wrong
 * with it, to follow "event N", or NULL. */
MUST_USE const char *head_follow(struct head *head, struct slice line, struct slice mark);
