#include "broker/mint/token_answer.h"

#include "broker/mint/minter.h"
#include "common/encoding.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Only these are ever repeated. */
static const struct known_error {
    const char *code;
    enum token_fault fault;
} KNOWN_ERRORS[] = {
    { "invalid_grant", TOKEN_FAULT_GRANT },
    { "access_denied", TOKEN_FAULT_GRANT },
    { "expired_token", TOKEN_FAULT_GRANT },
    { "interaction_required", TOKEN_FAULT_GRANT },
    { "consent_required", TOKEN_FAULT_GRANT },
    { "login_required", TOKEN_FAULT_GRANT },
    { "invalid_client", TOKEN_FAULT_SETTINGS },
    { "invalid_request", TOKEN_FAULT_SETTINGS },
    { "invalid_scope", TOKEN_FAULT_SETTINGS },
    { "invalid_target", TOKEN_FAULT_SETTINGS },
    { "unauthorized_client", TOKEN_FAULT_SETTINGS },
    { "unsupported_grant_type", TOKEN_FAULT_SETTINGS },
    { "authorization_pending", TOKEN_FAULT_PENDING },
    { "slow_down", TOKEN_FAULT_TOO_FAST },
    { "server_error", TOKEN_FAULT_PASSING },
    { "temporarily_unavailable", TOKEN_FAULT_PASSING },
    /* OpenAI's */
    { "refresh_token_expired", TOKEN_FAULT_GRANT },
    { "refresh_token_invalidated", TOKEN_FAULT_GRANT },
    { "refresh_token_reused", TOKEN_FAULT_GRANT },
    /* GitHub's */
    { "bad_refresh_token", TOKEN_FAULT_GRANT },
    { "bad_verification_code", TOKEN_FAULT_GRANT },
    { "incorrect_client_credentials", TOKEN_FAULT_SETTINGS },
};

void token_answer_free(struct token_answer *answer)
{
    json_decref(answer->document);
    *answer = (struct token_answer){ 0 };
}

static json_t *read_object(struct slice text)
{
    json_t *document = NULL;
    struct err ignored;

    if (json_parse(text, &document, &ignored) && !json_is_object(document))
        json_release(&document);
    return document;
}

static const struct known_error *find_error(const json_t *error)
{
    struct slice code = json_slice(json_is_object(error) ? json_object_get(error, "code") : error);

    for (size_t i = 0; i < COUNT(KNOWN_ERRORS); i++) {
        if (slice_is(code, KNOWN_ERRORS[i].code))
            return &KNOWN_ERRORS[i];
    }
    return NULL;
}

bool token_answer_open(const struct fetch_answer *fetched, struct token_answer *out,
                       struct err *err)
{
    struct slice body = buf_slice(&fetched->body);
    unsigned status = fetched->status;

    if (slice_starts(body, S(BYTE_ORDER_MARK)))
        body = slice_skip(body, strlen(BYTE_ORDER_MARK));
    *out = (struct token_answer){ .document = read_object(body) };

    /* Some issuers refuse with a 200. */
    const struct known_error *known = find_error(json_object_get(out->document, "error"));
    if (known) {
        /* A server in trouble is not believed when it says that a login is over. */
        if (status < 500 && (status != 429 || known->fault == TOKEN_FAULT_TOO_FAST))
            out->fault = known->fault;
        return fail(err, &ERR_INVALID, "the issuer answered %u (%s)", status, known->code);
    }
    if (status / 100 == 3)
        return fail(err, &ERR_INVALID, "the issuer answered %u, and no redirect is followed",
                    status);
    if (status / 100 != 2)
        return fail(err, &ERR_INVALID, "the issuer answered %u", status);
    return out->document ||
           fail(err, &ERR_INVALID, "the issuer answered %u, but with no JSON object", status);
}

const char *token_answer_text(const struct token_answer *answer, const char *key)
{
    const json_t *member = json_object_get(answer->document, key);
    struct slice text = json_slice(member);

    if (text.len == 0 || text.len > SECRET_VALUE_MAX_LEN || printable_ascii_len(text) != text.len)
        return NULL;
    return json_string_value(member);
}

static int64_t bounded_ms(double seconds)
{
    double ms = seconds * (double)SECOND_MS;

    if (ms >= (double)TOKEN_MAX_LIFETIME_MS)
        return TOKEN_MAX_LIFETIME_MS;
    return ms > 0 ? (int64_t)ms : 0;
}

int64_t token_answer_duration(const struct token_answer *answer, const char *key)
{
    const json_t *member = json_object_get(answer->document, key);
    uint64_t seconds = 0;

    /* Microsoft's older endpoints write the number as a string. */
    if (slice_to_u64(json_slice(member), UINT64_MAX, &seconds))
        return bounded_ms((double)seconds);
    return bounded_ms(json_number_value(member));
}

json_t *token_claims(const char *token)
{
    OWNED(buf_free) struct buf claims = BUF(TOKEN_ANSWER_MAX_SIZE);
    struct slice rest = slice_of(token);

    slice_take_until(&rest, '.');
    struct slice payload = slice_take_until(&rest, '.');

    if (rest.len == 0 || !base64url_decode(payload, &claims) || !buf_ok(&claims))
        return NULL;
    return read_object(buf_slice(&claims));
}

/* Without `expires_in` a JWT's own expiry counts, by the issuer's clock if it shows one. */
static int64_t find_lifetime(const struct token_answer *answer, int64_t issuer_now_ms)
{
    int64_t lifetime = token_answer_duration(answer, "expires_in");

    if (lifetime == 0) {
        OWNED(json_release) json_t *claims = token_claims(answer->access_token);
        int64_t now_ms = issuer_now_ms ? issuer_now_ms : clock_wall_ms();

        lifetime = bounded_ms(json_number_value(json_object_get(claims, "exp")) -
                              (double)now_ms / (double)SECOND_MS);
    }
    return lifetime ? lifetime : MINT_DEFAULT_LIFETIME_MS;
}

bool token_answer_read(const struct fetch_answer *fetched, struct token_answer *out,
                       struct err *err)
{
    if (!token_answer_open(fetched, out, err))
        return false;
    out->refresh_token = token_answer_text(out, "refresh_token");
    out->access_token = token_answer_text(out, "access_token");
    if (!out->access_token)
        return fail(err, &ERR_INVALID, "the issuer answered %u, but with no usable access token",
                    fetched->status);
    out->lifetime_ms = find_lifetime(out, fetched->date_ms);
    return true;
}
