#include "common/tls_files.h"

#include <openssl/err.h>

#include "common/textfile.h"

#define PEM_FILE_LIMIT (8 * MIB)

static bool read_pem(const char *path, struct buf *out, struct err *err)
{
    *out = BUF(PEM_FILE_LIMIT);
    return textfile_read(path, out, err) && (buf_string(out) || fail_memory(err));
}

static bool read_chain(const char *path, struct buf *pem, X509 **first, struct err *err)
{
    return read_pem(path, pem, err) &&
           (cert_from_pem(buf_slice(pem), first, err) ||
            fail(err, &ERR_INVALID, "%s holds no certificate in PEM", path));
}

static bool read_key(const char *path, struct buf *pem, X509 *cert, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;

    if (!read_pem(path, pem, err))
        return false;
    if (!cert_private_key_from_pem(buf_slice(pem), &key, err))
        return fail(err, &ERR_INVALID, "%s holds no private key in PEM, or an encrypted one", path);
    if (X509_check_private_key(cert, key) == 1)
        return true;
    ERR_clear_error();
    return fail(err, &ERR_INVALID, "the key in %s is not that of the first certificate", path);
}

bool tls_files_read(const char *cert_file, const char *key_file, struct tls_files *out,
                    struct err *err)
{
    OWNED(cert_free) X509 *cert = NULL;

    *out = (struct tls_files){ 0 };
    if (!cert_file)
        return true;
    if (!read_chain(cert_file, &out->chain, &cert, err))
        return fail_context(err, "tls: cert_file");
    return read_key(key_file, &out->key, cert, err) || fail_context(err, "tls: key_file");
}

void tls_files_free(struct tls_files *files)
{
    buf_free(&files->chain);
    buf_free(&files->key);
}

bool tls_certificates_read(const char *path, struct buf *pem, struct err *err)
{
    OWNED(cert_free) X509 *first = NULL;

    return read_chain(path, pem, &first, err);
}
