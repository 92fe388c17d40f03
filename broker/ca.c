#include "broker/ca.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#include "broker/document.h"
#include "common/clock.h"
#include "common/id.h"
#include "common/log.h"
#include "common/x509.h"
#include "store/audit.h"
#include "store/ca.h"
#include "store/rows.h"

/* Sealed values. The last two are absent outside a rotation. */
#define SIGNING "ca"         /* the certificate, then the key, as PEM */
#define NEXT "ca.next"       /* a line with the overlap's end in milliseconds, then the same */
#define RETIRED "ca.retired" /* a certificate alone */

#define PEM_LIMIT (16 * KIB)
#define NAME_SIZE 64

#define ROOT_BACKDATE_MS DAY_MS
#define ROOT_LIFE_MS (3653 * DAY_MS)
#define ROOT_RENEWAL_MS (365 * DAY_MS) /* before its end */
#define INTERMEDIATE_BACKDATE_MS (2 * HOUR_MS)
#define INTERMEDIATE_LIFE_MS (48 * HOUR_MS)

/* Verifiers find issuers by name, and one machine may trust several Locums. */
static void make_name(const char *kind, char out[NAME_SIZE])
{
    char id[ID_SIZE];

    id_generate("crt", id);
    snprintf(out, NAME_SIZE, "Locum %s %s", kind, id + strlen("crt_"));
}

static bool sign_root(const char *name, EVP_PKEY *key, struct buf *out, struct err *err)
{
    OWNED(cert_free) X509 *root = NULL;
    int64_t now = clock_wall_ms();
    const struct cert_request request = { .role = CERT_ROOT,
                                          .name = name,
                                          .key = key,
                                          .not_before_ms = now - ROOT_BACKDATE_MS,
                                          .not_after_ms = now + ROOT_LIFE_MS };

    return cert_make(&request, &root, err) && cert_to_pem(root, out, err) &&
           cert_private_key_to_pem(key, out, err);
}

static bool make_root(struct buf *out, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    char name[NAME_SIZE];

    make_name("root", name);
    return cert_key_generate(&key, err) && sign_root(name, key, out, err);
}

/* Leaves out empty if the root's dates are good. The key and the name stay, so that clients with
 * the earlier certificate keep working, and a clock that was wrong for a while does no harm. */
static bool renew_root(struct slice pem, struct buf *out, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    OWNED(cert_free) X509 *root = NULL;
    int64_t now = clock_wall_ms(), not_before_ms = 0, not_after_ms = 0;
    char name[NAME_SIZE];

    if (!cert_from_pem(pem, &root, err))
        return false;
    if (!cert_dates(root, &not_before_ms, &not_after_ms) ||
        X509_NAME_get_text_by_NID(X509_get_subject_name(root), NID_commonName, name, NAME_SIZE) < 0)
        return fail(err, &ERR_INTERNAL, "the root certificate has no dates or no name");
    if (now >= not_before_ms && now < not_after_ms - ROOT_RENEWAL_MS)
        return true;
    log_line(LOG_WARNING, "renewing the root certificate: give clients 'locum ca export' again");
    return cert_private_key_from_pem(pem, &key, err) && sign_root(name, key, out, err);
}

bool ca_ensure(struct store *store, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(buf_free) struct buf stored = BUF(PEM_LIMIT);
    OWNED(buf_free) struct buf next = BUF(PEM_LIMIT);

    if (!store_write(store, &txn, err))
        return false;
    if (!store_sealed_get(txn, SIGNING, &stored, err))
        return err->kind == &ERR_NOT_FOUND && make_root(&next, err) &&
               store_sealed_put(txn, SIGNING, buf_slice(&next), err) && store_commit(&txn, err);
    if (!renew_root(buf_slice(&stored), &next, err))
        return false;
    return next.len == 0 ||
           (store_ca_put(txn, SIGNING, buf_slice(&next), err) && store_commit(&txn, err));
}

static bool unseal_root(struct store *store, X509 **root, EVP_PKEY **key, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(buf_free) struct buf pem = BUF(PEM_LIMIT);

    return store_read(store, &txn, err) && store_sealed_get(txn, SIGNING, &pem, err) &&
           cert_from_pem(buf_slice(&pem), root, err) &&
           cert_private_key_from_pem(buf_slice(&pem), key, err);
}

static bool is_p256(const EVP_PKEY *key)
{
    char group[32];

    return EVP_PKEY_get_group_name(key, group, sizeof(group), NULL) &&
           strcmp(group, SN_X9_62_prime256v1) == 0;
}

bool ca_issue(struct store *store, struct slice public_key, struct buf *out, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    OWNED(cert_key_free) EVP_PKEY *root_key = NULL;
    OWNED(cert_free) X509 *root = NULL;
    OWNED(cert_free) X509 *intermediate = NULL;
    int64_t start = clock_wall_ms() - INTERMEDIATE_BACKDATE_MS;
    char name[NAME_SIZE];

    if (!cert_public_key_from_pem(public_key, &key, err))
        return false;
    if (!is_p256(key))
        return fail(err, &ERR_INVALID, "the public key is not on P-256");
    if (!unseal_root(store, &root, &root_key, err))
        return false;
    make_name("injector", name);
    const struct cert_request request = { .role = CERT_INTERMEDIATE,
                                          .name = name,
                                          .key = key,
                                          .issuer = root,
                                          .issuer_key = root_key,
                                          .not_before_ms = start,
                                          .not_after_ms = start + INTERMEDIATE_LIFE_MS };
    return cert_make(&request, &intermediate, err) && cert_to_pem(intermediate, out, err);
}

static bool get_if_any(struct store_txn *txn, const char *name, struct buf *out, struct err *err)
{
    return store_sealed_get(txn, name, out, err) || err->kind == &ERR_NOT_FOUND;
}

/* *pem points into sealed, and is empty outside an overlap. */
static bool read_next(struct store_txn *txn, struct buf *sealed, struct slice *pem,
                      int64_t *retires_at_ms, struct err *err)
{
    uint64_t end_ms = 0;

    if (!get_if_any(txn, NEXT, sealed, err))
        return false;
    *pem = buf_slice(sealed);
    if (pem->len && !slice_to_u64(slice_take_until(pem, '\n'), INT64_MAX, &end_ms))
        return fail(err, &ERR_STORE_DAMAGED, "the next root has no time at which to take over");
    *retires_at_ms = (int64_t)end_ms;
    return true;
}

/* Adds the certificate in pem to the bundle, and to the view at key: null if pem is empty. */
static bool add_root(struct slice pem, const char *key, struct ca_state *state, struct err *err)
{
    OWNED(cert_free) X509 *root = NULL;
    uint8_t digest[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof(digest) + 1];
    int64_t not_before_ms = 0, not_after_ms = 0;

    if (pem.len == 0)
        return document_set(state->view, key, json_null(), err);
    if (!cert_from_pem(pem, &root, err))
        return false;
    if (!cert_dates(root, &not_before_ms, &not_after_ms) ||
        !X509_digest(root, EVP_sha256(), digest, NULL))
        return fail(err, &ERR_INTERNAL, "cannot describe a root certificate");
    sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest));
    return cert_to_pem(root, &state->bundle, err) &&
           document_set(
               state->view, key,
               json_pack("{ss so}", "sha256", hex, "expires_at", time_to_json(not_after_ms)), err);
}

bool ca_read(struct store_txn *txn, struct ca_state *out, struct err *err)
{
    OWNED(buf_free) struct buf signing = BUF(PEM_LIMIT);
    OWNED(buf_free) struct buf next = BUF(PEM_LIMIT);
    OWNED(buf_free) struct buf retired = BUF(PEM_LIMIT);
    struct slice next_pem;

    if (!store_sealed_get(txn, SIGNING, &signing, err) ||
        !read_next(txn, &next, &next_pem, &out->retires_at_ms, err) ||
        !get_if_any(txn, RETIRED, &retired, err))
        return false;
    out->has_retired_root = retired.len > 0;
    out->view = json_object();
    return add_root(buf_slice(&signing), "root", out, err) &&
           add_root(next_pem, "next_root", out, err) &&
           document_set(out->view, "overlap_ends_at",
                        out->retires_at_ms ? time_to_json(out->retires_at_ms) : json_null(), err) &&
           add_root(buf_slice(&retired), "retired_root", out, err);
}

void ca_state_free(struct ca_state *state)
{
    buf_free(&state->bundle);
    json_release(&state->view);
}

static bool record(struct store_txn *txn, const char *type, const struct ca_state *before,
                   const struct store_actor *actor, struct err *err)
{
    OWNED(ca_state_free) struct ca_state after = CA_STATE_INIT;

    return ca_read(txn, &after, err) &&
           store_audit(txn, type, actor,
                       json_pack("{sO sO}", "before", before->view, "after", after.view), err);
}

static bool replace_roots(struct store_txn *txn, struct slice signing, struct slice retired,
                          struct err *err)
{
    return store_ca_put(txn, SIGNING, signing, err) && store_ca_put(txn, NEXT, S(""), err) &&
           store_ca_put(txn, RETIRED, retired, err);
}

bool ca_rotate(struct store_txn *txn, int64_t overlap_ms, const struct store_actor *actor,
               struct err *err)
{
    OWNED(ca_state_free) struct ca_state before = CA_STATE_INIT;
    OWNED(buf_free) struct buf next = BUF(PEM_LIMIT);

    if (!ca_read(txn, &before, err))
        return false;
    /* Whoever has the old key may have the next one too, which was sealed beside it. */
    if (overlap_ms == 0)
        return make_root(&next, err) && replace_roots(txn, buf_slice(&next), S(""), err) &&
               record(txn, "ca.rotated", &before, actor, err);
    if (before.retires_at_ms) {
        err_set(err, &ERR_CONFLICT, "the CA is being rotated already, until %s",
                document_string(before.view, "overlap_ends_at"));
        return fail_hint(err, "Wait until then, or end that overlap with 'locum ca retire'.");
    }
    buf_printf(&next, "%" PRId64 "\n", clock_wall_ms() + overlap_ms);
    return make_root(&next, err) && store_ca_put(txn, NEXT, buf_slice(&next), err) &&
           record(txn, "ca.rotation_started", &before, actor, err);
}

bool ca_retire(struct store_txn *txn, const struct store_actor *actor, struct err *err)
{
    OWNED(ca_state_free) struct ca_state before = CA_STATE_INIT;
    OWNED(buf_free) struct buf next = BUF(PEM_LIMIT);
    OWNED(buf_free) struct buf retired = BUF(PEM_LIMIT);
    OWNED(cert_free) X509 *old = NULL;
    struct slice next_pem;
    int64_t retires_at_ms;

    if (!ca_read(txn, &before, err) || !read_next(txn, &next, &next_pem, &retires_at_ms, err))
        return false;
    if (next_pem.len == 0) {
        err_set(err, &ERR_CONFLICT, "the CA is not being rotated, so no root can take over");
        return fail_hint(err, "Make one with 'locum ca rotate'.");
    }
    return cert_from_pem(buf_slice(&before.bundle), &old, err) && cert_to_pem(old, &retired, err) &&
           replace_roots(txn, next_pem, buf_slice(&retired), err) &&
           record(txn, "ca.rotated", &before, actor, err);
}

bool ca_unpublish(struct store_txn *txn, struct err *err)
{
    return store_ca_put(txn, RETIRED, S(""), err);
}
