#include "broker/oidc/jwks.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "broker/document.h"
#include "common/encoding.h"
#include "common/x509.h"

#define RSA_MIN_BITS 2048
#define RSA_MAX_BYTES (KIB + 1) /* 8192 bits, which some issuers write after a zero */
#define RSA_EXPONENT_MAX_BYTES 8
#define P256_BYTES ((size_t)32)
#define P256_DER_MAX_BYTES 72

static bool member_is(const json_t *key, const char *name, const char *value)
{
    return slice_is(json_slice(json_object_get(key, name)), value);
}

static bool decode_member(const json_t *key, const char *name, struct buf *out)
{
    return base64url_decode(json_slice(json_object_get(key, name)), out) && buf_ok(out);
}

/* These give NULL for a key that cannot be used. Caller owns the result. */

static BIGNUM *read_number(const json_t *key, const char *name, size_t max_bytes)
{
    OWNED(buf_free) struct buf bytes = BUF(2 * RSA_MAX_BYTES);

    if (!decode_member(key, name, &bytes) || bytes.len == 0 || bytes.len > max_bytes)
        return NULL;
    return BN_bin2bn(bytes.ptr, (int)bytes.len, NULL);
}

static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY *key = NULL;

    if (!context || !params || EVP_PKEY_fromdata_init(context) != 1 ||
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params) != 1)
        cert_key_free(&key);
    OSSL_PARAM_free(params);
    EVP_PKEY_CTX_free(context);
    return key;
}

static EVP_PKEY *read_rsa(const json_t *jwk, OSSL_PARAM_BLD *builder)
{
    BIGNUM *n = read_number(jwk, "n", RSA_MAX_BYTES);
    BIGNUM *e = read_number(jwk, "e", RSA_EXPONENT_MAX_BYTES);
    EVP_PKEY *key = NULL;

    /* With an exponent of 1, anyone could sign. */
    if (member_is(jwk, "kty", "RSA") && n && e && BN_num_bits(n) >= RSA_MIN_BITS && BN_is_odd(e) &&
        !BN_is_one(e) && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e))
        key = build_key("RSA", builder);
    BN_free(n);
    BN_free(e);
    return key;
}

/* libcrypto refuses a point that is not on the curve. */
static EVP_PKEY *read_p256(const json_t *jwk, OSSL_PARAM_BLD *builder)
{
    OWNED(buf_free) struct buf point = BUF(KIB);

    buf_add_byte(&point, POINT_CONVERSION_UNCOMPRESSED);
    if (member_is(jwk, "kty", "EC") && member_is(jwk, "crv", "P-256") &&
        decode_member(jwk, "x", &point) && point.len == 1 + P256_BYTES &&
        decode_member(jwk, "y", &point) && point.len == 1 + 2 * P256_BYTES &&
        OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) &&
        OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.ptr, point.len))
        return build_key("EC", builder);
    return NULL;
}

static bool is_meant_for(const json_t *jwk, enum id_token_algorithm algorithm)
{
    return (!document_has(jwk, "use") || member_is(jwk, "use", "sig")) &&
           (!document_has(jwk, "alg") || member_is(jwk, "alg", ID_TOKEN_ALGORITHMS[algorithm])) &&
           (!document_has(jwk, "key_ops") ||
            strings_have(json_object_get(jwk, "key_ops"), "verify"));
}

static EVP_PKEY *read_key(const json_t *jwk, enum id_token_algorithm algorithm)
{
    OSSL_PARAM_BLD *builder = is_meant_for(jwk, algorithm) ? OSSL_PARAM_BLD_new() : NULL;
    EVP_PKEY *key = NULL;

    if (builder)
        key = algorithm == ID_TOKEN_RS256 ? read_rsa(jwk, builder) : read_p256(jwk, builder);
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
    return key;
}

bool jwks_check(const json_t *set, struct err *err)
{
    const json_t *keys = json_object_get(set, "keys");
    bool any_usable = false;

    if (!json_is_array(keys) || json_array_size(keys) > JWKS_MAX_KEYS)
        return fail(err, &ERR_INVALID, "a key set is {\"keys\": [...]}, with at most %d keys",
                    JWKS_MAX_KEYS);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *jwk = json_array_get(keys, i);
        OWNED(cert_key_free) EVP_PKEY *rsa = read_key(jwk, ID_TOKEN_RS256);
        OWNED(cert_key_free) EVP_PKEY *p256 = read_key(jwk, ID_TOKEN_ES256);

        if (json_object_get(jwk, "d") || json_object_get(jwk, "k"))
            return fail(err, &ERR_INVALID, "the key set holds a private key");
        any_usable = any_usable || rsa || p256;
    }
    return any_usable ||
           fail(err, &ERR_INVALID,
                "the key set has no signing key of RSA (%d to 8192 bits) or P-256", RSA_MIN_BITS);
}

/* A JWT has the two numbers side by side, and libcrypto wants DER. Empty on failure. */
static struct slice ecdsa_to_der(struct slice raw, uint8_t der[P256_DER_MAX_BYTES])
{
    if (raw.len != 2 * P256_BYTES)
        return S("");

    ECDSA_SIG *signature = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(raw.ptr, P256_BYTES, NULL);
    BIGNUM *s = BN_bin2bn(raw.ptr + P256_BYTES, P256_BYTES, NULL);
    uint8_t *end = der;
    int len = 0;

    if (signature && r && s && ECDSA_SIG_set0(signature, r, s) == 1) {
        len = i2d_ECDSA_SIG(signature, &end);
    } else {
        BN_free(r);
        BN_free(s);
    }
    ECDSA_SIG_free(signature);
    return slice_make(der, len > 0 ? (size_t)len : 0);
}

static bool signed_with(const json_t *jwk, const struct id_token *token)
{
    OWNED(cert_key_free) EVP_PKEY *key = read_key(jwk, token->algorithm);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    struct slice signature = buf_slice(&token->signature);
    uint8_t der[P256_DER_MAX_BYTES];

    if (token->algorithm == ID_TOKEN_ES256)
        signature = ecdsa_to_der(signature, der);

    bool ok = key && context && signature.len > 0 &&
              EVP_DigestVerifyInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
              EVP_DigestVerify(context, signature.ptr, signature.len, token->signed_part.ptr,
                               token->signed_part.len) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return ok;
}

bool jwks_verify(const json_t *set, const struct id_token *token)
{
    const json_t *keys = json_object_get(set, "keys");

    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *jwk = json_array_get(keys, i);
        bool is_other =
            token->key_id && document_has(jwk, "kid") && !member_is(jwk, "kid", token->key_id);

        if (!is_other && signed_with(jwk, token))
            return true;
    }
    return false;
}
