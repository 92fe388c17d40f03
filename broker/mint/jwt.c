#include "broker/mint/jwt.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/json_memory.h"
#include "common/x509.h"

#define MAX_BITS 8192
#define HARMLESS_SKEW_MS (30 * SECOND_MS)
/* No issuer may talk us into an assertion for next year. */
#define MAX_SKEW_MS DAY_MS

static bool add_document(const json_t *document, struct buf *out)
{
    OWNED(buf_free) struct buf text = BUF(JWT_MAX_LEN);

    if (!document)
        return false;
    json_write(document, &text);
    base64url_encode(buf_slice(&text), out);
    return buf_ok(&text) && buf_ok(out);
}

static void digest_free(EVP_MD_CTX **digest)
{
    EVP_MD_CTX_free(*digest);
}

bool jwt_sign(struct slice pem, const char *key_id, const json_t *claims, struct buf *out,
              struct err *err)
{
    OWNED(json_release)
    json_t *header = json_pack_whole("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid", key_id);
    OWNED(digest_free) EVP_MD_CTX *digest = EVP_MD_CTX_new();
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    uint8_t signature[MAX_BITS / 8];
    size_t len = sizeof(signature), start = out->len;

    if (!cert_private_key_from_pem(pem, &key, err))
        return false;
    bool has_header = add_document(header, out);
    buf_add_byte(out, '.');
    if (!has_header || !add_document(claims, out) || !digest)
        return fail(err, &ERR_INTERNAL, "cannot write the assertion");

    if (EVP_DigestSignInit(digest, NULL, EVP_sha256(), NULL, key) != 1 ||
        EVP_DigestSign(digest, signature, &len, out->ptr + start, out->len - start) != 1) {
        ERR_clear_error();
        return fail(err, &ERR_INTERNAL, "cannot sign with the private key");
    }
    buf_add_byte(out, '.');
    base64url_encode(slice_make(signature, len), out);
    sodium_memzero(signature, sizeof(signature));
    return buf_ok(out) || fail(err, &ERR_INTERNAL, "cannot write the assertion");
}

int64_t jwt_issued_at(int64_t skew_ms)
{
    return (clock_wall_ms() + skew_ms - MINUTE_MS) / SECOND_MS;
}

bool jwt_learn_skew(const struct fetch_answer *refusal, int64_t *skew_ms)
{
    int64_t seen_ms = refusal->date_ms - clock_wall_ms();

    if (llabs(seen_ms) > MAX_SKEW_MS || llabs(seen_ms - *skew_ms) <= HARMLESS_SKEW_MS)
        return false;
    *skew_ms = seen_ms;
    return true;
}
