#include "broker/oidc/id_token.h"

#include "broker/document.h"
#include "common/encoding.h"

#define LAST_SECOND 253402300799.0 /* of the year 9999 */

const char *const ID_TOKEN_ALGORITHMS[] = { "RS256", "ES256", NULL };

bool id_token_is_meant(struct slice bearer)
{
    return slice_starts(bearer, S("e")) && slice_has(bearer, '.');
}

static bool has_three_parts(struct slice text)
{
    size_t dots = 0;

    for (size_t i = 0; i < text.len; i++) {
        if (!ascii_is_alnum(text.ptr[i]) && !ascii_in(text.ptr[i], "-_."))
            return false;
        dots += text.ptr[i] == '.';
    }
    return dots == 2;
}

/* The claims go into audit events, whose readers have limits of their own. */
static bool is_shallow(struct slice json)
{
    size_t depth = 0;
    bool in_string = false;

    for (size_t i = 0; i < json.len && depth <= ID_TOKEN_MAX_DEPTH; i++) {
        uint8_t c = json.ptr[i];

        if (c == '"')
            in_string = !in_string;
        else if (in_string)
            i += c == '\\';
        else if (c == '{' || c == '[')
            depth++;
        else if ((c == '}' || c == ']') && depth > 0)
            depth--;
    }
    return depth <= ID_TOKEN_MAX_DEPTH;
}

static bool read_object(struct slice part, const char *name, json_t **out, struct err *err)
{
    OWNED(buf_free) struct buf json = BUF(ID_TOKEN_MAX_LEN);

    if (!base64url_decode(part, &json) && buf_ok(&json))
        return fail(err, &ERR_INVALID, "its %s is not base64url", name);
    if (!buf_ok(&json))
        return fail_buf(err, &json, &ERR_INVALID, "its %s is too long", name);
    if (!is_shallow(buf_slice(&json)))
        return fail(err, &ERR_INVALID, "its %s is nested more than %d deep", name,
                    ID_TOKEN_MAX_DEPTH);
    return (json_parse(buf_slice(&json), out, err) && json_is_object(*out)) ||
           fail(err, &ERR_INVALID, "its %s is not a JSON object with each key once", name);
}

/* `jwk`, `jku`, `x5c` and `x5u` are never read: a token does not choose its own key. */
static bool read_header(struct id_token *token, struct err *err)
{
    struct slice algorithm = json_slice(json_object_get(token->header, "alg"));

    if (json_object_get(token->header, "crit"))
        return fail(err, &ERR_INVALID, "it has 'crit', and no extension is supported");
    if (!json_get_string(token->header, "kid", &token->key_id, err))
        return false;
    for (size_t i = 0; ID_TOKEN_ALGORITHMS[i]; i++) {
        if (slice_is(algorithm, ID_TOKEN_ALGORITHMS[i])) {
            token->algorithm = (enum id_token_algorithm)i;
            return true;
        }
    }
    return fail(err, &ERR_INVALID, "its 'alg' is neither RS256 nor ES256");
}

/* RFC 7519 allows a fraction. */
static bool read_time(const json_t *claims, const char *name, int64_t *ms, struct err *err)
{
    const json_t *value = json_object_get(claims, name);
    double seconds = json_number_value(value);

    if (!json_is_number(value) || seconds < 0 || seconds > LAST_SECOND)
        return fail(err, &ERR_INVALID, "it needs '%s' as a number of seconds since 1970", name);
    *ms = (int64_t)seconds * SECOND_MS;
    return true;
}

static bool is_audience(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!json_is_string(json_array_get(value, i)))
            return false;
    }
    return json_is_string(value) || json_array_size(value) > 0;
}

static bool read_claims(struct id_token *token, struct err *err)
{
    const char *subject = NULL;

    for (const char *const *name = KEYS("nbf", "iat"); *name; name++) {
        int64_t ms = 0;

        if (json_object_get(token->claims, *name) && !read_time(token->claims, *name, &ms, err))
            return false;
        if (ms > token->not_before_ms)
            token->not_before_ms = ms;
    }
    if (!is_audience(json_object_get(token->claims, "aud")))
        return fail(err, &ERR_INVALID, "it needs 'aud' as a string or a list of strings");
    return json_need_string(token->claims, "iss", &token->issuer, err) &&
           json_need_string(token->claims, "sub", &subject, err) &&
           read_time(token->claims, "exp", &token->expires_at_ms, err);
}

bool id_token_parse(struct slice text, struct id_token *out, struct err *err)
{
    struct slice rest = text;
    struct slice header = slice_take_until(&rest, '.');
    struct slice payload = slice_take_until(&rest, '.');

    *out = (struct id_token){ .signed_part = slice_head(text, header.len + 1 + payload.len),
                              .signature = BUF(ID_TOKEN_MAX_LEN) };
    if (text.len > ID_TOKEN_MAX_LEN)
        return fail(err, &ERR_INVALID, "it is longer than %zu bytes", ID_TOKEN_MAX_LEN);
    if (!has_three_parts(text))
        return fail(err, &ERR_INVALID, "it is not three parts of base64url with dots between");
    if (!read_object(header, "header", &out->header, err) || !read_header(out, err) ||
        !read_object(payload, "payload", &out->claims, err) || !read_claims(out, err))
        return false;
    return (base64url_decode(rest, &out->signature) && buf_ok(&out->signature) &&
            out->signature.len > 0) ||
           fail(err, &ERR_INVALID, "it has no signature");
}

void id_token_free(struct id_token *token)
{
    json_release(&token->header);
    json_release(&token->claims);
    buf_free(&token->signature);
}

bool id_token_check_time(const struct id_token *token, int64_t now_ms, struct err *err)
{
    char time[TIME_TEXT_SIZE];

    if (now_ms - ID_TOKEN_SKEW_MS >= token->expires_at_ms) {
        time_format(token->expires_at_ms, time);
        err_set(err, &ERR_INVALID, "it expired at %s", time);
        return fail_hint(err, "Get a new one from its issuer just before it is used.");
    }
    if (now_ms + ID_TOKEN_SKEW_MS < token->not_before_ms) {
        time_format(token->not_before_ms, time);
        err_set(err, &ERR_INVALID, "it is not valid before %s", time);
        return fail_hint(err, "Check the clocks of the broker and the issuer.");
    }
    return true;
}
