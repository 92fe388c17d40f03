#include "broker/oidc/trust.h"

#include <sodium.h>
#include <stdio.h>

#include "broker/document.h"
#include "broker/fetch.h"
#include "broker/oidc/jwks.h"
#include "broker/redact.h"

#define MAX_CLAIMS 32
#define MAX_PATTERNS 100
#define TEXT_MAX_LEN 512
#define JOB_ID_BYTES 13 /* as many as fit in an id */

/* Anyone can get a token from these, with the audience and branch of their choice. */
static const struct shared_issuer {
    const char *url;
    const char *owner_claims[9]; /* the first is the one to suggest */
} SHARED_ISSUERS[] = {
    { "https://token.actions.githubusercontent.com",
      { "repository_id", "repository", "repository_owner_id", "repository_owner", "enterprise_id",
        "enterprise", "workflow_ref", "sub" } },
    { "https://gitlab.com",
      { "project_id", "project_path", "namespace_id", "namespace_path", "job_project_id",
        "job_namespace_id", "sub" } },
};

/* One value stands for a list of one. */
static size_t count_of(const json_t *values)
{
    return json_is_array(values) ? json_array_size(values) : 1;
}

static const json_t *item_of(const json_t *values, size_t index)
{
    return json_is_array(values) ? json_array_get(values, index) : values;
}

static bool check_text(const char *what, struct slice text, struct err *err)
{
    if (text.len == 0 || text.len > TEXT_MAX_LEN)
        return fail(err, &ERR_INVALID, "%s must be a string of 1 to %d bytes", what, TEXT_MAX_LEN);
    return redact_refuse(what, text, err);
}

static bool check_issuer(const json_t *trust, struct err *err)
{
    struct slice issuer = json_slice(json_object_get(trust, "issuer"));
    struct url url;

    if (!check_text("'issuer'", issuer, err))
        return false;
    if (json_object_get(trust, "jwks"))
        return jwks_check(json_object_get(trust, "jwks"), err) || fail_context(err, "'jwks'");
    if (fetch_check_url(issuer, &url, err) && url.origin.tls && !slice_has(issuer, '?') &&
        !slice_has(issuer, '#'))
        return true;
    err_set(err, &ERR_INVALID, "'issuer' must be an https:// URL with no query");
    return fail_hint(err, "Copy the tokens' 'iss'. If it has no discovery, give its keys as well.");
}

static bool check_patterns(const json_t *patterns, struct err *err)
{
    if (count_of(patterns) == 0 || count_of(patterns) > MAX_PATTERNS)
        return fail(err, &ERR_INVALID, "it needs 1 to %d values", MAX_PATTERNS);
    for (size_t i = 0; i < count_of(patterns); i++) {
        struct slice pattern = json_slice(item_of(patterns, i));

        if (!check_text("each value", pattern, err))
            return false;
        if (slice_find(pattern, '*') < pattern.len - 1) {
            err_set(err, &ERR_INVALID, "'*' may stand only at the end of a value");
            return fail_hint(err, "Match the parts by claims of their own.");
        }
    }
    return true;
}

static const struct shared_issuer *find_shared(const json_t *trust)
{
    for (size_t i = 0; i < COUNT(SHARED_ISSUERS); i++) {
        if (strcmp(document_string(trust, "issuer"), SHARED_ISSUERS[i].url) == 0)
            return &SHARED_ISSUERS[i];
    }
    return NULL;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

/* Whether the condition keeps out the issuer's other users. "acme*" would let in "acme-evil". */
static bool narrows(const struct shared_issuer *shared, const char *name, const json_t *patterns)
{
    name += name[0] == '/';
    if (shared ? !is_among(name, shared->owner_claims)
               : is_among(name, KEYS("iss", "aud", "exp", "nbf", "iat")))
        return false;
    for (size_t i = 0; i < count_of(patterns); i++) {
        struct slice pattern = json_slice(item_of(patterns, i));

        if (slice_is(pattern, "*") ||
            (shared && slice_has(pattern, '*') && !slice_has(pattern, '/')))
            return false;
    }
    return true;
}

static bool check_claims(const json_t *trust, struct err *err)
{
    const struct shared_issuer *shared = find_shared(trust);
    json_t *claims = NULL, *patterns = NULL;
    const char *name = NULL;
    bool is_narrow = false;

    if (!json_get_object(trust, "claims", &claims, err))
        return false;
    if (json_object_size(claims) > MAX_CLAIMS)
        return fail(err, &ERR_INVALID, "'claims' has more than %d members", MAX_CLAIMS);
    json_object_foreach (claims, name, patterns) {
        if (!check_text("a claim's name", slice_of(name), err))
            return false;
        if (!check_patterns(patterns, err))
            return fail_context(err, "the claim '%.64s'", name);
        is_narrow = is_narrow || narrows(shared, name, patterns);
    }
    if (is_narrow)
        return true;
    err_set(err, &ERR_INVALID, "anyone who can get a token from that issuer would match");
    return fail_hint(err, "Name a claim that says whose job it is, such as '%s', with its value.",
                     shared ? shared->owner_claims[0] : "sub");
}

bool trust_check(const json_t *trust, struct err *err)
{
    json_t *job_claims = NULL;

    if (!json_check_keys(trust, KEYS("issuer", "audience", "claims", "job_claims", "jwks"), err) ||
        !check_issuer(trust, err) ||
        !check_text("'audience'", json_slice(json_object_get(trust, "audience")), err) ||
        !check_claims(trust, err) ||
        !json_get_strings(trust, "job_claims", MAX_CLAIMS, &job_claims, err))
        return false;
    for (size_t i = 0; i < json_array_size(job_claims); i++) {
        if (!check_text("a claim's name", json_slice(json_array_get(job_claims, i)), err))
            return false;
    }
    return true;
}

/* A name that starts with '/' is a JSON Pointer (RFC 6901) through objects. */
static const json_t *find_claim(const json_t *claims, const char *name)
{
    struct slice path = slice_of(name);

    if (!slice_take_prefix(&path, S("/")))
        return json_object_get(claims, name);
    do {
        struct slice step = slice_take_until(&path, '/');
        char key[TEXT_MAX_LEN];
        size_t len = 0;

        for (size_t i = 0; i < step.len && len < sizeof(key); i++) {
            if (step.ptr[i] == '~' && i + 1 < step.len && ascii_in(step.ptr[i + 1], "01"))
                key[len++] = step.ptr[++i] == '0' ? '~' : '/';
            else
                key[len++] = (char)step.ptr[i];
        }
        claims = json_object_getn(claims, key, len);
    } while (path.len > 0);
    return claims;
}

static bool value_fits(const json_t *value, struct slice pattern)
{
    char digits[sizeof("-9223372036854775808")];
    struct slice text = json_slice(value);

    if (json_is_integer(value)) {
        snprintf(digits, sizeof(digits), "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        text = slice_of(digits);
    } else if (json_is_boolean(value)) {
        text = slice_of(json_is_true(value) ? "true" : "false");
    }
    if (slice_ends(pattern, S("*")))
        return text.len > 0 && slice_starts(text, slice_head(pattern, pattern.len - 1));
    return slice_equal(text, pattern);
}

static bool claim_fits(const json_t *values, const json_t *patterns)
{
    for (size_t i = 0; i < count_of(values); i++) {
        for (size_t j = 0; j < count_of(patterns); j++) {
            if (value_fits(item_of(values, i), json_slice(item_of(patterns, j))))
                return true;
        }
    }
    return false;
}

static bool has_item(const json_t *values, const json_t *wanted)
{
    for (size_t i = 0; i < count_of(values); i++) {
        if (json_equal(item_of(values, i), wanted))
            return true;
    }
    return false;
}

const char *trust_mismatch(const json_t *trust, const json_t *claims)
{
    const char *name = NULL;
    json_t *patterns = NULL;

    if (!has_item(json_object_get(claims, "aud"), json_object_get(trust, "audience")))
        return "aud";
    json_object_foreach (json_object_get(trust, "claims"), name, patterns) {
        if (!claim_fits(find_claim(claims, name), patterns))
            return name;
    }
    return NULL;
}

bool trust_carries_on(const json_t *before, const json_t *after)
{
    const json_t *old_keys = json_object_get(json_object_get(before, "jwks"), "keys");
    const json_t *new_keys = json_object_get(json_object_get(after, "jwks"), "keys");

    for (const char *const *key = KEYS("issuer", "audience", "claims", "job_claims"); *key; key++) {
        const json_t *was = json_object_get(before, *key), *is = json_object_get(after, *key);

        if (was != is && !json_equal(was, is))
            return false;
    }
    for (size_t i = 0; i < json_array_size(old_keys); i++) {
        if (!has_item(new_keys, json_array_get(old_keys, i)))
            return false;
    }
    return !old_keys == !new_keys;
}

/* False if one is missing or empty, since all jobs that lack it would count as one. */
static bool write_job_claims(const json_t *names, const json_t *claims, struct buf *out)
{
    json_write(json_object_get(claims, "sub"), out);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *value = find_claim(claims, json_string_value(json_array_get(names, i)));

        if (!value_fits(value, S("*")))
            return false;
        buf_add_byte(out, ',');
        json_write(value, out);
    }
    return json_array_size(names) > 0;
}

bool trust_job_id(const json_t *trust, const struct id_token *token, char out[ID_SIZE],
                  struct err *err)
{
    OWNED(buf_free) struct buf values = BUF(MIB);
    struct slice source = token->signed_part;
    uint8_t hash[crypto_hash_sha256_BYTES];
    char hex[2 * JOB_ID_BYTES + 1];

    if (write_job_claims(json_object_get(trust, "job_claims"), token->claims, &values))
        source = buf_slice(&values);
    if (!buf_ok(&values))
        return fail_memory(err);
    crypto_hash_sha256(hash, source.ptr, source.len);
    snprintf(out, ID_SIZE, "job_%s", sodium_bin2hex(hex, sizeof(hex), hash, JOB_ID_BYTES));
    return true;
}
