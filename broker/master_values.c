#include "broker/master_values.h"

#include "broker/document.h"
#include "common/encoding.h"
#include "common/textfile.h"
#include "common/x509.h"

#define KEY_FILE_MAX_LEN (32 * KIB)
#define RSA_MIN_BITS 2048

/* RFC 6749 appendix A gives both values that alphabet. */
static bool add_oauth_value(const json_t *given, const char *name, json_t *values, struct err *err)
{
    struct slice text = text_without_line_end(json_slice(given));

    if (!given || json_is_null(given))
        return true;
    if (text.len == 0 || text.len > SECRET_VALUE_MAX_LEN || printable_ascii_len(text) != text.len ||
        slice_trim(text).len != text.len) {
        err_set(err, &ERR_INVALID,
                "'%s' must be one line of 1 to %zu ASCII characters, with no space at either end",
                name, SECRET_VALUE_MAX_LEN);
        return fail_hint(err, "Check that you copied the credential alone.");
    }
    return document_set(values, name, json_stringn((const char *)text.ptr, text.len), err);
}

static bool check_oauth_values(const struct secret *secret, const json_t *values, struct err *err)
{
    struct slice auth = slice_of(secret_setting(secret, "client_auth"));
    bool has_secret = document_has(values, "client_secret");
    bool has_token = document_has(values, "refresh_token");

    if (!secret_uses_refresh_token(secret) && has_token) {
        err_set(err, &ERR_INVALID, "the grant client_credentials has no use for a refresh token");
        return fail_hint(err, "Add --set grant=refresh_token.");
    }
    if (secret_uses_refresh_token(secret) && !secret_needs_login(secret) && !has_token) {
        err_set(err, &ERR_INVALID, "the grant refresh_token needs a refresh token");
        return fail_hint(err, "Give it as the value, or as {\"refresh_token\": \"...\"}.");
    }
    if (has_secret && slice_is(auth, "none")) {
        err_set(err, &ERR_INVALID, "with client_auth none, a client secret is never sent");
        return fail_hint(
            err, "Give no value, or {\"refresh_token\": \"...\"}; or add --set client_auth=basic.");
    }
    if (!has_secret &&
        (!secret_uses_refresh_token(secret) || (auth.len > 0 && !slice_is(auth, "none")))) {
        err_set(err, &ERR_INVALID, "the client secret is missing");
        return fail_hint(err, "Give it as the value, or as {\"client_secret\": \"...\"}.");
    }
    return true;
}

/* A lone string is the one value that the grant cannot do without. */
static bool read_oauth(const json_t *given, const struct secret *secret, json_t *values,
                       struct err *err)
{
    const char *const *names = kind_of(KIND_OAUTH)->stored;
    bool is_token = secret_uses_refresh_token(secret) && !secret_needs_login(secret);
    OWNED(json_release) json_t *parsed = NULL;

    if (json_opens_object(json_slice(given)) && !json_parse(json_slice(given), &parsed, err)) {
        err_add_context(err, "the value");
        return fail_hint(err, "Give it alone, or as {\"client_secret\": \"...\"}.");
    }
    given = parsed ? parsed : given;
    if (!json_is_object(given))
        return add_oauth_value(given, is_token ? "refresh_token" : "client_secret", values, err) &&
               check_oauth_values(secret, values, err);
    size_t known = 0;
    for (; *names; names++) {
        known += json_object_get(given, *names) != NULL;
        if (!add_oauth_value(json_object_get(given, *names), *names, values, err))
            return false;
    }
    if (known != json_object_size(given)) {
        err_set(err, &ERR_INVALID, "the value has keys besides client_secret and refresh_token");
        return fail_hint(err, "The rest is no secret: give it with --set, as in client_id=ID.");
    }
    return check_oauth_values(secret, values, err);
}

/* The key is written out afresh, so that whatever surrounded it is not stored. */
static bool add_private_key(struct slice pem, const char *hint, json_t *values, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    OWNED(buf_free) struct buf text = BUF(SECRET_VALUE_MAX_LEN);

    if (pem.len > KEY_FILE_MAX_LEN || !cert_private_key_from_pem(pem, &key, err)) {
        err_set(err, &ERR_INVALID, "the private key is %s",
                slice_contains(pem, S("ENCRYPTED"))     ? "encrypted"
                : slice_contains(pem, S("PRIVATE KEY")) ? "damaged or cut short"
                                                        : "missing, or not in PEM");
        return fail_hint(err, "%s", hint);
    }
    if (!EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_get_bits(key) < RSA_MIN_BITS ||
        !cert_private_key_to_pem(key, &text, err)) {
        err_set(err, &ERR_INVALID, "the private key is not an RSA key of %d to 8192 bits",
                RSA_MIN_BITS);
        return fail_hint(err, "%s", hint);
    }
    return document_set(values, "private_key", json_stringn((const char *)text.ptr, text.len), err);
}

#define GOOGLE_HINT                                                                                \
    "Pipe in the JSON key file as it was downloaded from IAM, Service accounts, Keys."

/* Caller owns *out, whatever the result. */
static bool open_google_file(const json_t *given, json_t **out, struct err *err)
{
    if (json_is_object(given)) {
        *out = json_deep_copy(given);
        return *out || fail_memory(err);
    }
    if (!json_opens_object(json_slice(given)))
        err_set(err, &ERR_INVALID, "the value is not a service account's key file");
    else if (!json_parse(json_slice(given), out, err))
        err_add_context(err, "the key file");
    else
        return true;
    return fail_hint(err, GOOGLE_HINT);
}

static bool read_google_file(const json_t *given, json_t **out, struct err *err)
{
    if (!open_google_file(given, out, err))
        return false;
    const char *type = document_string(*out, "type");
    if (type ? strcmp(type, "service_account") == 0 : document_has(*out, "private_key"))
        return true;
    if (slice_is(slice_of(type), "authorized_user") || document_has(*out, "installed") ||
        document_has(*out, "web")) {
        err_set(err, &ERR_INVALID, "the file is for a user's login, not a service account");
        return fail_hint(err, "Add it with --kind oauth, or download a service account's key.");
    }
    err_set(err, &ERR_INVALID, "the value is not a service account's key file");
    return fail_hint(err, GOOGLE_HINT);
}

static bool take_setting(json_t *settings, const char *name, const json_t *file, const char *key,
                         struct err *err)
{
    return !document_has(file, key) ||
           document_set(settings, name, json_deep_copy(json_object_get(file, key)), err);
}

bool master_values_google_settings(const json_t *given, const struct secret *current,
                                   json_t *settings, struct err *err)
{
    OWNED(json_release) json_t *file = NULL;

    if (!read_google_file(given, &file, err))
        return false;
    /* A new key of the same account leaves alone what the admin may have chosen. */
    bool same_account = current && json_equal(json_object_get(current->mint, "client_email"),
                                              json_object_get(file, "client_email"));
    json_object_del(settings, "private_key_id");
    return take_setting(settings, "client_email", file, "client_email", err) &&
           take_setting(settings, "private_key_id", file, "private_key_id", err) &&
           (same_account || take_setting(settings, "project_id", file, "project_id", err)) &&
           (current || take_setting(settings, "token_url", file, "token_uri", err));
}

static bool read_google(const json_t *given, json_t *values, struct err *err)
{
    OWNED(json_release) json_t *file = NULL;

    return read_google_file(given, &file, err) &&
           add_private_key(json_slice(json_object_get(file, "private_key")), GOOGLE_HINT, values,
                           err);
}

static bool read_github_app(const json_t *given, json_t *values, struct err *err)
{
    if (json_object_size(given) == 1)
        given = json_object_get(given, "private_key");
    return add_private_key(json_slice(given),
                           "Pipe in the .pem file as it was downloaded from the App's settings.",
                           values, err);
}

bool master_values_read(const json_t *given, const struct secret *secret, json_t *values,
                        struct err *err)
{
    switch (secret->kind) {
    case KIND_OAUTH:
        return read_oauth(given, secret, values, err);
    case KIND_GOOGLE:
        return read_google(given, values, err);
    case KIND_GITHUB_APP:
        return read_github_app(given, values, err);
    default:
        return fail(err, &ERR_INTERNAL, "the kind has no master values");
    }
}
