/* A renewal key is "SECRET.TOKEN_ID". The token's row keeps `job_id` and `renewal_hash`. */
#include "broker/api/workload.h"

#include <sodium.h>

#include "broker/oidc/trust.h"
#include "common/policy/shape.h"

#define HASH_TEXT_SIZE (2 * crypto_hash_sha256_BYTES + 1)
/* The command of a run may outlive its token, and its end has still to be reported. */
#define KEY_GRACE_MS DAY_MS

static void hash_secret(struct slice secret, char out[HASH_TEXT_SIZE])
{
    uint8_t hash[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(hash, secret.ptr, secret.len);
    sodium_bin2hex(out, HASH_TEXT_SIZE, hash, sizeof(hash));
}

static bool is_secret_of(struct slice secret, const json_t *token)
{
    struct slice kept = json_slice(json_object_get(token, "renewal_hash"));
    char hash[HASH_TEXT_SIZE];

    hash_secret(secret, hash);
    return kept.len == sizeof(hash) - 1 && sodium_memcmp(kept.ptr, hash, kept.len) == 0;
}

static bool refuse_key(struct err *err)
{
    err_set(err, &ERR_UNAUTHENTICATED, "that is not the renewal key of any token");
    return fail_hint(err, "Get a new token with a new OIDC token.");
}

bool workload_by_renewal_key(struct call *call, struct store_txn *txn, json_t **identity,
                             struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    struct workload *workload = &call->workload;
    struct slice id = call->request->bearer, secret = slice_take_until(&id, '.');

    if (!slice_to_string(id, workload->token_id, sizeof(workload->token_id)) ||
        !name_check("token", id, false, err))
        return refuse_key(err);
    if (!store_get(txn, STORE_TOKEN, workload->token_id, &token, err))
        return (err->kind == &ERR_NOT_FOUND || err->kind == &ERR_STORE_DAMAGED) && refuse_key(err);
    if (!is_secret_of(secret, token) ||
        !slice_to_string(json_slice(json_object_get(token, "job_id")), workload->job_id,
                         sizeof(workload->job_id)))
        return refuse_key(err);
    if (clock_wall_ms() - KEY_GRACE_MS >= document_int(token, "max_expires_at_ms")) {
        err_set(err, &ERR_UNAUTHENTICATED, "the renewal key has expired with its token");
        return fail_hint(err, "Get a new token with a new OIDC token.");
    }
    workload->proof = PROOF_RENEWAL_KEY;
    return store_get(txn, STORE_IDENTITY, document_string(token, "identity_id"), identity, err) ||
           (err->kind == &ERR_NOT_FOUND && refuse_key(err));
}

bool workload_recheck(const struct call *call, struct store_txn *txn, json_t **identity,
                      struct err *err)
{
    if (store_get(txn, STORE_IDENTITY, document_string(call->identity, "id"), identity, err)) {
        if (trust_carries_on(json_object_get(call->identity, "oidc"),
                             json_object_get(*identity, "oidc")))
            return true;
    } else if (err->kind != &ERR_NOT_FOUND) {
        return false;
    }
    err_set(err, &ERR_UNAUTHENTICATED, "the identity has just been changed or removed");
    return fail_hint(err, "Try again.");
}

const char *workload_job(const struct call *call)
{
    return call->workload.proof ? call->workload.job_id : NULL;
}

bool workload_reaches(const struct call *call, const json_t *token)
{
    const struct workload *workload = &call->workload;

    if (workload->proof == PROOF_RENEWAL_KEY)
        return strcmp(document_string(token, "id"), workload->token_id) == 0 ||
               strings_have(json_object_get(token, "ancestor_ids"), workload->token_id);
    return !workload->proof ||
           slice_is(json_slice(json_object_get(token, "job_id")), workload->job_id);
}

bool workload_mark(const struct call *call, json_t *row, struct buf *secret, struct err *err)
{
    char hash[HASH_TEXT_SIZE];

    if (!call->workload.proof)
        return true;
    if (call->workload.proof == PROOF_RENEWAL_KEY && !document_has(row, "parent_id")) {
        err_set(err, &ERR_FORBIDDEN, "a renewal key can get only a child of its own token");
        return fail_hint(err, "Give 'parent_id', or send an OIDC token.");
    }
    shape_generate(RENEWAL_KEY_SHAPE, secret);
    if (!buf_ok(secret))
        return fail_memory(err);
    hash_secret(buf_slice(secret), hash);
    return document_set(row, "job_id", json_string(call->workload.job_id), err) &&
           document_set(row, "renewal_hash", json_string(hash), err);
}

bool workload_hand_out(struct slice secret, json_t *reply, struct err *err)
{
    return secret.len == 0 ||
           document_set(reply, "renewal_key",
                        json_sprintf("%.*s.%s", SLICE_ARG(secret), document_string(reply, "id")),
                        err);
}
