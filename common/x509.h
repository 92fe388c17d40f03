/* common/x509.h: making certificates that the strictest verifiers accept. Needs libcrypto. */
#pragma once
#include <openssl/x509.h>

#include "common/err.h"

enum cert_role {
    CERT_ROOT,
    CERT_INTERMEDIATE, /* may sign leaves only */
    CERT_LEAF,         /* of a TLS server */
};

/* Everything is borrowed. */
struct cert_request {
    enum cert_role role;
    const char *name; /* a CA's common name, or a leaf's host as common/policy/host.h spells it */
    EVP_PKEY *key;    /* its public half is enough, unless issuer is NULL */
    X509 *issuer;     /* NULL: self-signed */
    EVP_PKEY *issuer_key;
    int64_t not_before_ms, not_after_ms; /* clamped inside the issuer's */
};

/* The caller owns each *out, which is NULL on failure. These release and null it, for OWNED. */
void cert_free(X509 **cert);
void cert_key_free(EVP_PKEY **key);

MUST_USE bool cert_make(const struct cert_request *request, X509 **out, struct err *err);
MUST_USE bool cert_dates(const X509 *cert, int64_t *not_before_ms, int64_t *not_after_ms);

/* When the first certificate in pem expires; 0 if there is none. */
int64_t cert_pem_expiry(struct slice pem);

/* P-256. */
MUST_USE bool cert_key_generate(EVP_PKEY **out, struct err *err);

/* Each reads the first block of its kind in pem. An encrypted key is refused. */
MUST_USE bool cert_from_pem(struct slice pem, X509 **out, struct err *err);
MUST_USE bool cert_public_key_from_pem(struct slice pem, EVP_PKEY **out, struct err *err);
MUST_USE bool cert_private_key_from_pem(struct slice pem, EVP_PKEY **out, struct err *err);

/* Each appends to out. */
MUST_USE bool cert_to_pem(X509 *cert, struct buf *out, struct err *err);
MUST_USE bool cert_public_key_to_pem(EVP_PKEY *key, struct buf *out, struct err *err);
MUST_USE bool cert_private_key_to_pem(EVP_PKEY *key, struct buf *out, struct err *err);
