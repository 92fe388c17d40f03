/* A service account's access token, by the JWT bearer grant (RFC 7523). */
#include "broker/mint/jwt.h"
#include "broker/mint/minter.h"
#include "broker/mint/oauth.h"
#include "broker/mint/token_answer.h"
#include "common/json_memory.h"
#include "common/policy/narrowing.h"

#define GRANT "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion="
#define ASSERTION_SECONDS 600

static json_t *make_claims(const struct mint_order *order, int64_t skew_ms)
{
    const struct secret *secret = order->secret;
    OWNED(buf_free) struct buf words = BUF(JWT_MAX_LEN);
    json_int_t issued_at = jwt_issued_at(skew_ms);

    oauth_write_scopes(order, &words);
    return json_pack_whole("{ss ss* ss ss sI sI}", "iss", secret_setting(secret, "client_email"),
                           "sub", secret_setting(secret, "subject"), "aud",
                           secret_setting(secret, "token_url"), "scope", buf_string(&words), "iat",
                           issued_at, "exp", issued_at + ASSERTION_SECONDS);
}

static bool present(const struct mint_order *order, int64_t skew_ms, struct fetch_answer *answer,
                    struct err *err)
{
    OWNED(json_release) json_t *claims = make_claims(order, skew_ms);
    OWNED(buf_free) struct buf form = BUF(JWT_MAX_LEN);
    /* A key from an outside source can change at any time, so it comes with its id. */
    const char *key_id = json_string_value(json_object_get(order->master, "private_key_id"));

    buf_add(&form, S(GRANT));
    if (!jwt_sign(json_slice(json_object_get(order->master, "private_key")),
                  key_id ? key_id : secret_setting(order->secret, "private_key_id"), claims, &form,
                  err))
        return false;

    const struct fetch_request request = {
        .url = secret_setting(order->secret, "token_url"),
        .headers = { { "Content-Type", "application/x-www-form-urlencoded" },
                     { "Accept", "application/json" } },
        .body = buf_slice(&form),
        .cancelled = order->cancelled,
    };
    return fetch(order->config, &request, answer, err);
}

static bool fail_refused(const struct secret *secret, enum token_fault fault, struct err *err)
{
    bool delegates = secret_setting(secret, "subject") != NULL;

    if (fault == TOKEN_FAULT_GRANT)
        return fail_hint(err,
                         "Check that the key and its service account are enabled%s. To give a new "
                         "key: 'locum secret rotate %s < KEY.json'.",
                         delegates ? ", and that the subject exists" : "", secret->name);
    if (fault == TOKEN_FAULT_SETTINGS)
        return fail_hint(err, "Check the OAuth scopes of the secret and of the scope%s.",
                         delegates ? ", and that domain-wide delegation covers each" : "");
    return false;
}

bool mint_google(const struct mint_order *order, struct mint_result *out, struct err *err)
{
    OWNED(fetch_answer_free) struct fetch_answer answer = FETCH_ANSWER(TOKEN_ANSWER_MAX_SIZE);
    OWNED(token_answer_free) struct token_answer token = { 0 };
    int64_t asked_ms = clock_wall_ms(), skew_ms = 0;

    /* The secret may have lost OAuth scopes since the scope was saved. */
    if (!narrowing_check(order->narrowing, order->secret, err)) {
        out->is_lasting = true;
        return false;
    }
    if (!present(order, skew_ms, &answer, err) ||
        (answer.status == 400 && jwt_learn_skew(&answer, &skew_ms) &&
         !present(order, skew_ms, &answer, err)))
        return false;

    if (!token_answer_read(&answer, &token, err)) {
        out->is_lasting = token.fault == TOKEN_FAULT_GRANT || token.fault == TOKEN_FAULT_SETTINGS;
        err->retry_after_seconds = (unsigned)(answer.retry_after_ms / SECOND_MS);
        return fail_refused(order->secret, token.fault, err);
    }
    out->expires_at_ms = asked_ms + token.lifetime_ms;
    out->values = json_pack("{ss}", SECRET_DEFAULT_PART, token.access_token);
    return out->values || fail_memory(err);
}
