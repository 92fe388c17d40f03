#include "injector/pipeline/token_request.h"

#include "common/encoding.h"
#include "common/json.h"
#include "injector/errors.h"
#include "injector/pipeline/target.h"

#define JWT_MAX_LEN (16 * KIB)

enum jwt_part {
    JWT_HEADER,
    JWT_CLAIMS,
};

/* NULL unless it is there, and an object. Caller owns it. */
static json_t *jwt_object(struct slice jwt, enum jwt_part part)
{
    if (!slice_starts(jwt, S("ey")) || jwt.len > JWT_MAX_LEN)
        return NULL;

    OWNED(buf_free) struct buf text = BUF(JWT_MAX_LEN);
    struct slice header = slice_take_until(&jwt, '.'), claims = slice_take_until(&jwt, '.');
    json_t *object = NULL;
    struct err ignored;

    if (jwt.len == 0 || slice_has(jwt, '.') ||
        !base64url_decode(part == JWT_HEADER ? header : claims, &text) ||
        !json_parse(buf_slice(&text), &object, &ignored) || !json_is_object(object))
        json_release(&object);
    return object;
}

static bool keep_member(const json_t *object, const char *key, struct arena *arena,
                        struct slice *out)
{
    *out = json_slice(json_object_get(object, key));
    return arena_keep(arena, out);
}

struct slice jwt_key_id(struct slice text, struct arena *arena)
{
    OWNED(json_release) json_t *header = jwt_object(text, JWT_HEADER);
    struct slice id;

    return header && keep_member(header, "kid", arena, &id) ? id : S("");
}

static bool read_assertion(struct slice jwt, struct arena *arena, struct token_request *out)
{
    OWNED(json_release) json_t *claims = jwt_object(jwt, JWT_CLAIMS);

    if (!claims)
        return true;
    out->grant = GRANT_JWT_BEARER;
    out->credential = jwt_key_id(jwt, arena);
    out->wants_id_token = json_object_get(claims, "target_audience") != NULL;
    return keep_member(claims, "iss", arena, &out->issuer) &&
           keep_member(claims, "sub", arena, &out->subject);
}

struct parameters {
    enum body_format format;
    struct slice members;
    struct arena *arena;
};

/* The first of that name, decoded; empty if there is none, or it is no string. */
static bool find_parameter(const struct parameters *parameters, const char *name, struct slice *out)
{
    struct slice rest = parameters->members;
    struct body_field field;

    *out = S("");
    while (body_field_take(parameters->format, &rest, &field)) {
        if (!slice_is(field.name, name))
            continue;
        if (parameters->format == FORMAT_JSON && !slice_take_prefix(&field.value, S("\"")))
            return true;
        if (parameters->format == FORMAT_JSON)
            field.value.len--;

        OWNED(buf_free) struct buf decoded = BUF(field.value.len);
        body_text_decode(parameters->format, field.value, &decoded);
        *out = buf_slice(&decoded);
        return buf_ok(&decoded) && arena_keep(parameters->arena, out);
    }
    return true;
}

static bool find_client_secret(const struct head *head, const struct parameters *parameters,
                               struct slice *out)
{
    const struct field *field = fields_find(&head->fields, FIELD_AUTHORIZATION);
    struct slice user;

    return (field && basic_decode(field->value, parameters->arena, &user, out) && out->len) ||
           find_parameter(parameters, "client_secret", out);
}

bool token_request_read(const struct head *head, struct slice body, struct arena *arena,
                        struct token_request *out)
{
    struct parameters parameters = { .members = body, .arena = arena };
    struct slice grant, assertion;
    struct err fault;

    *out = (struct token_request){ .grant = GRANT_OTHER };
    if (!slice_is(head->method, "POST") || !body_format_of(head, &parameters.format, &fault) ||
        parameters.format == FORMAT_OTHER)
        return true;
    if (parameters.format == FORMAT_JSON && !json_members_of(body, &parameters.members, &fault))
        return fault.kind == &ERR_MALFORMED;
    if (!find_parameter(&parameters, "grant_type", &grant))
        return false;

    if (slice_is(grant, "refresh_token")) {
        out->grant = GRANT_REFRESH_TOKEN;
        return find_parameter(&parameters, "refresh_token", &out->credential);
    }
    if (slice_is(grant, "client_credentials")) {
        out->grant = GRANT_CLIENT_CREDENTIALS;
        return find_client_secret(head, &parameters, &out->credential);
    }
    return !slice_is(grant, "urn:ietf:params:oauth:grant-type:jwt-bearer") ||
           (find_parameter(&parameters, "assertion", &assertion) &&
            read_assertion(assertion, arena, out));
}
