#include "common/x509.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <time.h>

#include "common/address.h"
#include "common/clock.h"

#define COMMON_NAME_MAX_LEN 64 /* ub-common-name, RFC 5280 appendix A */
#define SERIAL_BITS 127        /* positive in 16 bytes */

static const struct profile {
    const char *constraints, *usage, *purpose;
} PROFILES[] = {
    [CERT_ROOT] = { "critical,CA:TRUE,pathlen:1", "critical,keyCertSign,cRLSign", NULL },
    [CERT_INTERMEDIATE] = { "critical,CA:TRUE,pathlen:0", "critical,keyCertSign,cRLSign",
                            "serverAuth" },
    [CERT_LEAF] = { "critical,CA:FALSE", "critical,digitalSignature", "serverAuth" },
};

/* Empties OpenSSL's queue, so that a later TLS call does not find this failure there. */
static bool fail_openssl(struct err *err, const struct err_kind *kind, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    ERR_clear_error();
    return fail(err, kind, "%s: %s", what, reason ? reason : "no cause was given");
}

void cert_free(X509 **cert)
{
    X509_free(*cert);
    *cert = NULL;
}

void cert_key_free(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
    *key = NULL;
}

static void bio_free(BIO **bio)
{
    BIO_free(*bio);
    *bio = NULL;
}

bool cert_key_generate(EVP_PKEY **out, struct err *err)
{
    *out = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    return *out || fail_openssl(err, &ERR_INTERNAL, "cannot make a key");
}

static bool time_to_ms(const ASN1_TIME *time, int64_t *out)
{
    struct tm parts;

    if (!time || !ASN1_TIME_to_tm(time, &parts))
        return false;
    *out = (int64_t)timegm(&parts) * SECOND_MS;
    return true;
}

bool cert_dates(const X509 *cert, int64_t *not_before_ms, int64_t *not_after_ms)
{
    return time_to_ms(X509_get0_notBefore(cert), not_before_ms) &&
           time_to_ms(X509_get0_notAfter(cert), not_after_ms);
}

static bool set_dates(X509 *cert, const struct cert_request *request, struct err *err)
{
    int64_t start = request->not_before_ms, end = request->not_after_ms;
    int64_t earliest = start, latest = end;

    if (request->issuer && !cert_dates(request->issuer, &earliest, &latest))
        return fail_openssl(err, &ERR_INTERNAL, "cannot read the issuer's dates");
    start = int64_max(start, earliest);
    end = int64_min(end, latest);
    if (start >= end) {
        err_set(err, &ERR_INTERNAL, "the issuing certificate is not valid at this time");
        return fail_hint(err, "Check this machine's clock.");
    }
    if (!ASN1_TIME_set(X509_getm_notBefore(cert), (time_t)(start / SECOND_MS)) ||
        !ASN1_TIME_set(X509_getm_notAfter(cert), (time_t)(end / SECOND_MS)))
        return fail_openssl(err, &ERR_INTERNAL, "cannot date a certificate");
    return true;
}

static bool set_serial(X509 *cert)
{
    BIGNUM *serial = BN_new();
    bool ok = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(cert));

    BN_free(serial);
    return ok;
}

static bool add_name_part(X509_NAME *name, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(name, nid, MBSTRING_UTF8, (const uint8_t *)text, -1, -1, 0);
}

/* Clients go by the alternative name, so a host that is no fit common name is left out. */
static bool set_names(X509 *cert, const struct cert_request *request)
{
    X509_NAME *subject = X509_get_subject_name(cert);
    bool fits = strlen(request->name) <= COMMON_NAME_MAX_LEN && request->name[0] != '[';

    if (!add_name_part(subject, NID_organizationName, "Locum"))
        return false;
    if ((fits || request->role != CERT_LEAF) &&
        !add_name_part(subject, NID_commonName, request->name))
        return false;
    return X509_set_issuer_name(cert,
                                request->issuer ? X509_get_subject_name(request->issuer) : subject);
}

static bool add_extension(X509 *cert, X509V3_CTX *context, int nid, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, context, nid, value);
    bool ok = extension && X509_add_ext(cert, extension, -1);

    X509_EXTENSION_free(extension);
    return ok;
}

/* Built as a structure: in OpenSSL's text syntax a comma in host would add a second name. */
static bool add_alternative_name(X509 *cert, const char *host)
{
    struct address address;
    bool is_ip = address_parse_ip(slice_of(host), &address);
    struct slice bytes = slice_of(host);

    if (is_ip)
        bytes = slice_skip(slice_make(address.ip, 16), strchr(host, ':') ? 0 : 12);

    ASN1_STRING *value = ASN1_STRING_type_new(is_ip ? V_ASN1_OCTET_STRING : V_ASN1_IA5STRING);
    GENERAL_NAME name = { .type = is_ip ? GEN_IPADD : GEN_DNS, .d.ia5 = value };
    GENERAL_NAMES *names = sk_GENERAL_NAME_new_null();
    bool ok = value && names && bytes.len <= INT_MAX &&
              ASN1_STRING_set(value, bytes.ptr, (int)bytes.len) &&
              sk_GENERAL_NAME_push(names, &name) > 0 &&
              X509_add1_ext_i2d(cert, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;

    sk_GENERAL_NAME_free(names);
    ASN1_STRING_free(value);
    return ok;
}

static bool add_extensions(X509 *cert, const struct cert_request *request)
{
    const struct profile *profile = &PROFILES[request->role];
    X509V3_CTX context = { 0 };

    X509V3_set_ctx(&context, request->issuer ? request->issuer : cert, cert, NULL, NULL, 0);
    return add_extension(cert, &context, NID_basic_constraints, profile->constraints) &&
           add_extension(cert, &context, NID_key_usage, profile->usage) &&
           (!profile->purpose ||
            add_extension(cert, &context, NID_ext_key_usage, profile->purpose)) &&
           add_extension(cert, &context, NID_subject_key_identifier, "hash") &&
           add_extension(cert, &context, NID_authority_key_identifier, "keyid:always") &&
           (request->role != CERT_LEAF || add_alternative_name(cert, request->name));
}

bool cert_make(const struct cert_request *request, X509 **out, struct err *err)
{
    OWNED(cert_free) X509 *cert = X509_new();

    *out = NULL;
    if (!cert)
        return fail_memory(err);
    if (!set_dates(cert, request, err))
        return false;
    if (!X509_set_version(cert, X509_VERSION_3) || !set_serial(cert) || !set_names(cert, request) ||
        !X509_set_pubkey(cert, request->key) || !add_extensions(cert, request) ||
        X509_sign(cert, request->issuer ? request->issuer_key : request->key, EVP_sha256()) <= 0)
        return fail_openssl(err, &ERR_INTERNAL, "cannot make a certificate");
    *out = cert;
    cert = NULL;
    return true;
}

static BIO *bio_reading(struct slice bytes)
{
    return bytes.len > 0 && bytes.len <= INT_MAX ? BIO_new_mem_buf(bytes.ptr, (int)bytes.len)
                                                 : NULL;
}

/* The readers give "" as the passphrase, or OpenSSL would ask for one on the terminal. */

bool cert_from_pem(struct slice pem, X509 **out, struct err *err)
{
    OWNED(bio_free) BIO *bio = bio_reading(pem);

    *out = bio ? PEM_read_bio_X509(bio, NULL, NULL, "") : NULL;
    return *out || fail_openssl(err, &ERR_INVALID, "not a PEM certificate");
}

bool cert_public_key_from_pem(struct slice pem, EVP_PKEY **out, struct err *err)
{
    OWNED(bio_free) BIO *bio = bio_reading(pem);

    *out = bio ? PEM_read_bio_PUBKEY(bio, NULL, NULL, "") : NULL;
    return *out || fail_openssl(err, &ERR_INVALID, "not a PEM public key");
}

bool cert_private_key_from_pem(struct slice pem, EVP_PKEY **out, struct err *err)
{
    OWNED(bio_free) BIO *bio = bio_reading(pem);

    *out = bio ? PEM_read_bio_PrivateKey(bio, NULL, NULL, "") : NULL;
    return *out || fail_openssl(err, &ERR_INVALID, "not an unencrypted PEM private key");
}

static bool take_pem(BIO *bio, bool written, struct buf *out, struct err *err)
{
    char *text = NULL;
    long len = written ? BIO_get_mem_data(bio, &text) : 0;

    if (len <= 0)
        return fail_openssl(err, &ERR_INTERNAL, "cannot write PEM");
    buf_add(out, slice_make(text, (size_t)len));
    return buf_ok(out) || fail_memory(err);
}

bool cert_to_pem(X509 *cert, struct buf *out, struct err *err)
{
    OWNED(bio_free) BIO *bio = BIO_new(BIO_s_mem());

    return take_pem(bio, bio && PEM_write_bio_X509(bio, cert), out, err);
}

bool cert_public_key_to_pem(EVP_PKEY *key, struct buf *out, struct err *err)
{
    OWNED(bio_free) BIO *bio = BIO_new(BIO_s_mem());

    return take_pem(bio, bio && PEM_write_bio_PUBKEY(bio, key), out, err);
}

bool cert_private_key_to_pem(EVP_PKEY *key, struct buf *out, struct err *err)
{
    OWNED(bio_free) BIO *bio = BIO_new(BIO_s_secmem());

    return take_pem(bio, bio && PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL), out,
                    err);
}

int64_t cert_pem_expiry(struct slice pem)
{
    OWNED(cert_free) X509 *cert = NULL;
    int64_t not_before_ms, not_after_ms;
    struct err ignored;

    if (pem.len == 0 || !cert_from_pem(pem, &cert, &ignored) ||
        !cert_dates(cert, &not_before_ms, &not_after_ms))
        return 0;
    return not_after_ms;
}
