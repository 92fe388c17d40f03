#include "injector/pipeline/refresh.h"

#include "common/encoding.h"
#include "injector/pipeline/canary.h"
#include "injector/pipeline/token_request.h"

#define ANSWER_MAX_LEN (8 * KIB)
#define EXPIRES_IN_SECONDS 3600 /* says only when the client will ask again */

struct refresh {
    struct exchange *exchange;
    struct path_readings path;
    struct token_request request;
    struct places places;
    struct place *offered; /* where request.credential is */

    const struct token_endpoint *endpoint;
    const struct secret *secret;
};

static void refresh_free(struct refresh *refresh)
{
    path_readings_free(&refresh->path);
}

static const struct token_endpoint *next_endpoint(const struct refresh *refresh,
                                                  const struct token_endpoint *list)
{
    return token_endpoint_find(list, &refresh->exchange->target.origin, &refresh->path);
}

/* As for any request, with what the body offers as one more place. */
static enum identification identify_asker(struct refresh *refresh, struct err *err)
{
    struct exchange *exchange = refresh->exchange;
    struct slot_list slots;

    catalog_slots(exchange->pipeline->catalog, &exchange->target.origin, &slots);
    if (!places_find(&exchange->request, &slots, &exchange->arena, &refresh->places, err))
        return UNIDENTIFIED;
    if (!token_request_read(exchange->request.head, exchange->request.body, &exchange->arena,
                            &refresh->request)) {
        err_set(err, &ERR_INTERNAL, "out of memory");
        return UNIDENTIFIED;
    }
    refresh->offered = &refresh->places.items[refresh->places.count++];
    *refresh->offered = (struct place){ .type = PLACE_FIELD,
                                        .value = refresh->request.credential,
                                        .candidate = refresh->request.credential,
                                        .fits = true };
    return identify(exchange, &refresh->places, err);
}

/* Whether the string that identified the request can stand for the secret. */
static bool is_asked_for(const struct refresh *refresh, const struct secret *secret)
{
    const struct grant *grant = refresh->exchange->grant;
    const char *account = secret_setting(secret, "client_email");

    if (refresh->request.credential.len && !refresh->offered->grant)
        return false;
    if (refresh->request.grant == GRANT_JWT_BEARER &&
        !(account && slice_is(refresh->request.issuer, account)))
        return false;
    return !grant->is_placeholder ||
           (grant->secret < grant->secret_count && grant->secrets[grant->secret]->secret == secret);
}

/* Of the token's secrets with this endpoint: the one that is asked for, or else any. */
static void choose_secret(struct refresh *refresh, const struct token_endpoint *first)
{
    const struct grant *grant = refresh->exchange->grant;

    for (const struct token_endpoint *at = first; at; at = next_endpoint(refresh, at->next)) {
        for (size_t i = 0; i < grant->secret_count; i++) {
            const struct secret *secret = grant->secrets[i]->secret;

            if (strcmp(secret->id, at->secret_id) == 0 &&
                (!refresh->secret || is_asked_for(refresh, secret))) {
                refresh->secret = secret;
                refresh->endpoint = at;
            }
        }
    }
}

static bool check_assertion(const struct token_request *request, const struct secret *secret,
                            struct err *err)
{
    if (request->wants_id_token) {
        err_set(err, &ERR_NOT_SUPPORTED, "Locum stands in for access tokens, not for ID tokens");
        return fail_hint(err, "Ask for scopes in place of a target audience.");
    }
    /* It would otherwise act as someone other than the client believes. */
    if (request->subject.len && !slice_equal(request->subject, request->issuer) &&
        !slice_is(request->subject, secret_setting(secret, "subject"))) {
        err_set(err, &ERR_SCOPE_DENIED, "the secret '%s' does not act for that subject",
                secret->name);
        return fail_hint(err, "An admin can add a secret with --set subject=EMAIL.");
    }
    return true;
}

static bool check_request(const struct refresh *refresh, struct err *err)
{
    const struct secret *secret = refresh->secret;

    if (refresh->request.grant == GRANT_OTHER) {
        token_endpoint_refuse(secret->name, err);
        return false;
    }
    if (!is_asked_for(refresh, secret)) {
        err_set(err, &ERR_FOREIGN_CREDENTIAL,
                "the request for a token carries a credential that does not stand for '%s'",
                secret->name);
        return fail_hint(err,
                         "Use this token's placeholder or stub file, not a login of your own.");
    }
    return check_assertion(&refresh->request, secret, err);
}

static void write_answer(const struct refresh *refresh, struct buf *out)
{
    struct slice placeholder = refresh->exchange->credential;

    buf_add(out, S("{\"access_token\":"));
    json_quote(placeholder, out);
    if (refresh->request.grant == GRANT_REFRESH_TOKEN) {
        buf_add(out, S(",\"refresh_token\":"));
        json_quote(placeholder, out);
    }
    buf_printf(out, ",\"token_type\":\"Bearer\",\"expires_in\":%d%s%.*s}\n", EXPIRES_IN_SECONDS,
               refresh->endpoint->answer.len ? "," : "", SLICE_ARG(refresh->endpoint->answer));
}

static bool answer(const struct refresh *refresh, struct err *err)
{
    OWNED(buf_free) struct buf body = BUF(ANSWER_MAX_LEN);
    struct exchange *exchange = refresh->exchange;
    struct field fields[] = {
        { .name = S("Content-Type"), .value = S("application/json") },
        { .name = S("Cache-Control"), .value = S("no-store") },
    };

    write_answer(refresh, &body);
    if (!buf_ok(&body))
        return fail_memory(err);
    exchange->record.text[RECORD_RULE] = S(RULE_ANSWERED_LOCALLY);
    if (!audit_begin(exchange, err))
        return false;
    exchange->record.result.status = 200;
    stream_send_head(exchange->agent,
                     &(struct head){ .status = 200,
                                     .reason = S("OK"),
                                     .fields = { fields, COUNT(fields), COUNT(fields) },
                                     .body = BODY_SIZED,
                                     .length = body.len });
    stream_send_data(exchange->agent, buf_slice(&body));
    stream_send_end(exchange->agent, &(struct ending){ 0 });
    exchange_complete(exchange);
    return true;
}

/* The endpoint's own spelling of the path, in which the agent can have written nothing. */
static bool describe(const struct refresh *refresh)
{
    struct exchange *exchange = refresh->exchange;
    struct slice *path = &exchange->record.text[RECORD_PATH];

    if (!audit_describe(exchange, &refresh->places))
        return false;
    if (!refresh->endpoint)
        return true;
    *path = slice_of(arena_string(&exchange->arena, slice_of(refresh->endpoint->path.text)));
    return path->len > 0;
}

static bool serve(struct refresh *refresh, const struct token_endpoint *first)
{
    struct exchange *exchange = refresh->exchange;
    struct err err;

    enum identification result = identify_asker(refresh, &err);
    if (result == IDENTITY_PENDING)
        return true;
    if (result == IDENTIFIED) {
        choose_secret(refresh, first);
        if (!refresh->secret)
            return false;
        exchange->decision.secret = refresh->secret;
    }

    bool ok = result == IDENTIFIED && canary_check(exchange, &err) && check_request(refresh, &err);
    if (!describe(refresh))
        exchange_fail_for_memory(exchange);
    else if (!ok || !answer(refresh, &err))
        exchange_fail(exchange, &err);
    return true;
}

static bool intercept(struct exchange *exchange, const struct token_endpoint *on_host)
{
    OWNED(refresh_free) struct refresh refresh = { .exchange = exchange };
    struct err err;

    if (!path_readings_make(exchange->target.path, &refresh.path, &err)) {
        exchange_fail(exchange, &err);
        return true;
    }

    const struct token_endpoint *first = next_endpoint(&refresh, on_host);
    if (!first)
        return false;
    if (buffering_is_done(exchange))
        return serve(&refresh, first);
    buffering_start(exchange);
    return true;
}

bool refresh_intercept(struct exchange *exchange)
{
    const struct token_endpoint *on_host =
        catalog_token_endpoints(exchange->pipeline->catalog, exchange->target.origin.host);

    return on_host && intercept(exchange, on_host);
}
