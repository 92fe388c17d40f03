/* common/tls_files.h: a server's certificate chain and key, read from files. Needs libcrypto. */
#pragma once
#include "common/x509.h"

/* PEM, terminated. Both are empty without TLS, as when it is zeroed. */
struct tls_files {
    struct buf chain, key;
};

/* Checks that the key is that of the first certificate. cert_file is NULL without TLS. An error
 * begins with the setting's name. Call tls_files_free whatever the result. */
MUST_USE bool tls_files_read(const char *cert_file, const char *key_file, struct tls_files *out,
                             struct err *err);
void tls_files_free(struct tls_files *files);

/* Reads a file that must hold a certificate. Caller frees *pem whatever the result. */
MUST_USE bool tls_certificates_read(const char *path, struct buf *pem, struct err *err);
