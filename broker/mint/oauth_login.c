#include "broker/mint/oauth_login.h"

#include <sodium.h>

#include "broker/document.h"
#include "common/json_memory.h"

#define CODE_FLOW_LIFETIME_MS (15 * MINUTE_MS)
#define DEVICE_FLOW_MAX_LIFETIME_MS HOUR_MS
#define DEVICE_DEFAULT_INTERVAL_MS (5 * SECOND_MS)
#define USER_CODE_MAX_LEN 64
#define RANDOM_SIZE 32
#define BASE64URL sodium_base64_VARIANT_URLSAFE_NO_PADDING

void login_start_free(struct login_start *start)
{
    json_release(&start->shown);
    json_release(&start->kept);
}

/* Wipes bytes. */
static json_t *as_base64url(uint8_t bytes[RANDOM_SIZE])
{
    char text[sodium_base64_ENCODED_LEN(RANDOM_SIZE, BASE64URL)];
    json_t *string =
        json_string(sodium_bin2base64(text, sizeof(text), bytes, RANDOM_SIZE, BASE64URL));

    sodium_memzero(bytes, RANDOM_SIZE);
    sodium_memzero(text, sizeof(text));
    return string;
}

static json_t *random_string(void)
{
    uint8_t bytes[RANDOM_SIZE];

    randombytes_buf(bytes, sizeof(bytes));
    return as_base64url(bytes);
}

static json_t *challenge_for(struct slice verifier)
{
    uint8_t digest[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(digest, verifier.ptr, verifier.len);
    return as_base64url(digest);
}

static bool start_code_flow(const struct mint_order *order, const char *redirect_uri,
                            struct login_start *out, struct err *err)
{
    const char *endpoint = secret_setting(order->secret, "authorize_url");
    OWNED(buf_free) struct buf url = BUF(FETCH_URL_MAX_LEN);
    OWNED(json_release) json_t *fields = NULL;

    if (!redirect_uri)
        redirect_uri = secret_setting(order->secret, "redirect_uri");
    if (!redirect_uri)
        return fail(err, &ERR_INVALID, "'redirect_uri' is required, as the secret has none");
    out->kept = json_pack("{so so ss}", "code_verifier", random_string(), "state", random_string(),
                          "redirect_uri", redirect_uri);
    if (!out->kept)
        return fail_memory(err);

    const char *state = document_string(out->kept, "state");
    fields = json_pack("{ss ss ss ss so ss}", "response_type", "code", "client_id",
                       secret_setting(order->secret, "client_id"), "redirect_uri", redirect_uri,
                       "state", state, "code_challenge",
                       challenge_for(json_slice(json_object_get(out->kept, "code_verifier"))),
                       "code_challenge_method", "S256");
    if (!oauth_add_wishes(order, fields, err))
        return false;
    buf_printf(&url, "%s%c", endpoint, strchr(endpoint, '?') ? '&' : '?');
    oauth_write_form(fields, &url);
    if (!buf_string(&url))
        return fail_buf(err, &url, &ERR_TOO_LARGE,
                        "the scopes and params make a URL of more than %zu bytes", url.limit);
    out->lifetime_ms = CODE_FLOW_LIFETIME_MS;
    out->shown = json_pack("{ss ss}", "url", buf_string(&url), "state", state);
    return out->shown || fail_memory(err);
}

/* The page for the user, if it is one that a browser would only show. */
static const char *find_page(const struct token_answer *answer)
{
    /* Google calls it verification_url. */
    static const char *const keys[] = { "verification_uri_complete", "verification_uri",
                                        "verification_url" };

    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *page = token_answer_text(answer, keys[i]);

        if (slice_starts(slice_of(page), S("https://")) ||
            slice_starts(slice_of(page), S("http://")))
            return page;
    }
    return NULL;
}

static bool start_device_flow(const struct mint_order *order, struct login_start *out,
                              struct err *err)
{
    OWNED(fetch_answer_free) struct fetch_answer fetched = FETCH_ANSWER(TOKEN_ANSWER_MAX_SIZE);
    OWNED(token_answer_free) struct token_answer answer = { 0 };
    OWNED(json_release) json_t *fields = json_object();

    if (!oauth_add_wishes(order, fields, err) ||
        !oauth_post(order, "device_url", fields, &fetched, err) ||
        !token_answer_open(&fetched, &answer, err))
        return false;

    const char *device_code = token_answer_text(&answer, "device_code");
    const char *user_code = token_answer_text(&answer, "user_code");
    const char *page = find_page(&answer);
    if (!device_code || !page || !user_code || strlen(user_code) > USER_CODE_MAX_LEN)
        return fail(err, &ERR_INVALID,
                    "the issuer gave no usable device_code, user_code and verification_uri");

    int64_t interval_ms = token_answer_duration(&answer, "interval");
    if (interval_ms == 0)
        interval_ms = DEVICE_DEFAULT_INTERVAL_MS;
    out->lifetime_ms = token_answer_duration(&answer, "expires_in");
    if (out->lifetime_ms == 0 || out->lifetime_ms > DEVICE_FLOW_MAX_LIFETIME_MS)
        out->lifetime_ms = DEVICE_FLOW_MAX_LIFETIME_MS;
    out->kept = json_pack("{ss}", "device_code", device_code);
    out->shown = json_pack("{ss ss sI}", "url", page, "user_code", user_code, "interval_seconds",
                           (json_int_t)((interval_ms + SECOND_MS - 1) / SECOND_MS));
    return (out->kept && out->shown) || fail_memory(err);
}

bool oauth_login_start(const struct mint_order *order, const char *redirect_uri,
                       struct login_start *out, struct err *err)
{
    if (oauth_grant_is(order->secret, "authorization_code"))
        return start_code_flow(order, redirect_uri, out, err);
    if (start_device_flow(order, out, err))
        return true;
    if (!err->hint[0])
        err_set_hint(err, "Check the secret's device_url, client_id and scopes.");
    return false;
}

static bool code_fields(const struct secret *secret, const json_t *kept, const json_t *given,
                        json_t **out, struct err *err)
{
    const char *issued = document_string(kept, "state"), *state = issued, *code = NULL;

    if (!json_need_string(given, "code", &code, err) ||
        !json_get_string(given, "state", &state, err))
        return false;
    if (strlen(code) > SECRET_VALUE_MAX_LEN)
        return fail(err, &ERR_INVALID, "the code is longer than %zu bytes", SECRET_VALUE_MAX_LEN);
    if (strcmp(state, issued) != 0)
        return fail(err, &ERR_INVALID, "that code is from another login");
    *out =
        json_pack_whole("{ss ss ss*}", "grant_type", "authorization_code", "code", code, "state",
                        json_is_true(json_object_get(secret->mint, "send_state")) ? state : NULL);
    return *out ? document_copy(*out, kept, KEYS("redirect_uri", "code_verifier"), err)
                : fail_memory(err);
}

bool oauth_login_finish(const struct mint_order *order, const json_t *kept, const json_t *given,
                        struct token_answer *answer, struct mint_result *out, struct err *err)
{
    OWNED(json_release) json_t *fields = NULL;

    if (oauth_grant_is(order->secret, "device_code"))
        fields = json_pack("{ss ss}", "grant_type", "urn:ietf:params:oauth:grant-type:device_code",
                           "device_code", document_string(kept, "device_code"));
    else if (!code_fields(order->secret, kept, given, &fields, err))
        return false;
    if (!oauth_exchange(order, fields, answer, out, err)) {
        if (answer->fault == TOKEN_FAULT_SETTINGS)
            err_set_hint(err, "Check the secret's client_id, client_auth and client secret.");
        return false;
    }
    if (answer->refresh_token)
        return true;
    err_set(err, &ERR_INVALID, "the issuer gave no refresh token, so the login could not last");
    return fail_hint(err, "Ask for one. Most issuers want the scope offline_access, some with "
                          "prompt=consent in params; Google wants access_type=offline there.");
}

/* Issuers often group their own claims in an object. */
static json_t *find_claim(json_t *claims, const char *name)
{
    json_t *found = json_object_get(claims, name), *group = NULL;
    const char *key = NULL;

    json_object_foreach (claims, key, group) {
        if (!found)
            found = json_object_get(group, name);
    }
    return found;
}

bool oauth_login_settings(const struct secret *secret, const struct token_answer *answer,
                          json_t **out, struct err *err)
{
    const char *name = secret_setting(secret, "account_claim");
    /* It came from the token endpoint itself, so its signature adds nothing (OIDC 3.1.3.7). */
    OWNED(json_release) json_t *claims = token_claims(token_answer_text(answer, "id_token"));
    OWNED(json_release) json_t *settings = json_deep_copy(secret->mint);
    json_t *account = name ? find_claim(claims, name) : NULL;

    if (!settings || (account && json_object_set(settings, "account_id", account) != 0))
        return fail_memory(err);
    return setting_parse_all(kind_of(KIND_OAUTH)->settings, settings, out, err) ||
           fail_context(err, "the issuer's ID token");
}
