#include "common/audit/head.h"

#include <inttypes.h>
#include <stdio.h>

#define STATEMENT_SIZE 160

void signer_set(struct signer *signer, const uint8_t public_key[crypto_sign_PUBLICKEYBYTES])
{
    uint8_t hash[HASH_SIZE];

    memcpy(signer->public_key, public_key, sizeof(signer->public_key));
    sodium_bin2hex(signer->public_hex, sizeof(signer->public_hex), public_key,
                   sizeof(signer->public_key));
    crypto_generichash(hash, sizeof(hash), public_key, sizeof(signer->public_key), NULL, 0);
    sodium_bin2hex(signer->id, sizeof(signer->id), hash, (sizeof(signer->id) - 1) / 2);
}

void head_advance(struct head *head, struct slice line)
{
    crypto_generichash_state state;

    crypto_generichash_init(&state, NULL, 0, HASH_SIZE);
    crypto_generichash_update(&state, head->hash, HASH_SIZE);
    crypto_generichash_update(&state, line.ptr, line.len);
    crypto_generichash_final(&state, head->hash, HASH_SIZE);
    head->seq++;
}

void head_format(const struct head *head, char out[AUDIT_HASH_TEXT_SIZE])
{
    sodium_bin2hex(out, AUDIT_HASH_TEXT_SIZE, head->hash, HASH_SIZE);
}

static struct slice head_statement(const struct head *head, char text[STATEMENT_SIZE])
{
    char hash[AUDIT_HASH_TEXT_SIZE];

    head_format(head, hash);
    snprintf(text, STATEMENT_SIZE, "locum-audit-v1 %" PRId64 " %s", head->seq, hash);
    return slice_of(text);
}

static struct slice range_statement(int64_t first_seq, const struct head *head,
                                    char text[STATEMENT_SIZE])
{
    char hash[AUDIT_HASH_TEXT_SIZE];

    head_format(head, hash);
    snprintf(text, STATEMENT_SIZE, "locum-export-v1 %" PRId64 " %" PRId64 " %s", first_seq,
             head->seq, hash);
    return slice_of(text);
}

static void sign(struct slice statement, const uint8_t *key, uint8_t *out)
{
    crypto_sign_detached(out, NULL, statement.ptr, statement.len, key);
}

static bool is_signed(struct slice statement, const struct signer *signer, struct slice signature)
{
    return signature.len == crypto_sign_BYTES &&
           crypto_sign_verify_detached(signature.ptr, statement.ptr, statement.len,
                                       signer->public_key) == 0;
}

void head_sign(const struct head *head, const uint8_t key[crypto_sign_SECRETKEYBYTES],
               uint8_t out[crypto_sign_BYTES])
{
    char text[STATEMENT_SIZE];

    sign(head_statement(head, text), key, out);
}

bool head_is_signed(const struct head *head, const struct signer *signer, struct slice signature)
{
    char text[STATEMENT_SIZE];

    return is_signed(head_statement(head, text), signer, signature);
}

void range_sign(int64_t first_seq, const struct head *head,
                const uint8_t key[crypto_sign_SECRETKEYBYTES], uint8_t out[crypto_sign_BYTES])
{
    char text[STATEMENT_SIZE];

    sign(range_statement(first_seq, head, text), key, out);
}

bool range_is_signed(int64_t first_seq, const struct head *head, const struct signer *signer,
                     struct slice signature)
{
    char text[STATEMENT_SIZE];

    return is_signed(range_statement(first_seq, head, text), signer, signature);
}

int64_t line_seq(struct slice line)
{
    uint64_t seq = 0;

    if (!slice_take_prefix(&line, S("{\"seq\":")) || !slice_take_u64(&line, COUNTER_MAX, &seq))
        return 0;
    return (int64_t)seq;
}

/* The type is the third member, and the two before it hold no comma. */
static bool records_a_break(struct slice line)
{
    slice_take_until(&line, ',');
    slice_take_until(&line, ',');
    return slice_starts(line, S("\"type\":\"" EVENT_BROKEN "\""));
}

const char *head_follow(struct head *head, struct slice line, struct slice mark)
{
    int64_t seq = line_seq(line);

    head_advance(head, line);
    if (seq != 0 && seq != head->seq)
        return "is missing or out of order";
    if (seq == 0 || !slice_equal(mark, slice_make(head->hash, MARK_SIZE)))
        return "was edited";
    if (records_a_break(line))
        return "records that the head of the log had been edited, removed or moved back";
    return NULL;
}
