/* A role's credentials, from STS's AssumeRole. */
#include <stdio.h>

#include "broker/mint/jwt.h"
#include "broker/mint/minter.h"
#include "common/aws/sigv4.h"
#include "common/aws/sts_answer.h"
#include "common/encoding.h"
#include "common/policy/aws_endpoint.h"

#define DEFAULT_SECONDS 3600 /* the most that every role allows */
#define SESSION_NAME_MAX_LEN 64
#define FORM_TYPE "application/x-www-form-urlencoded; charset=utf-8"

/* STS's own words are never shown: those for a bad signature repeat the session token. */
static const struct refusal {
    const char *code, *hint;
    bool is_lasting, wants_new_keys;
} REFUSALS[] = {
    { "AccessDenied", "Check role_arn and external_id, and that the role trusts these keys.", true,
      false },
    { "ExpiredToken", "The stored session has ended.", true, true },
    { "InvalidClientTokenId", "The key is unknown or inactive, or the region is not enabled.", true,
      true },
    { "SignatureDoesNotMatch", "The secret key is not that key id's.", true, true },
    { "MalformedPolicyDocument", "Correct the scope's --policy.", true, false },
    { "PackedPolicyTooLarge", "Shorten the scope's --policy.", true, false },
    { "RegionDisabledException", "Turn STS on in that region, or set sts_url.", true, false },
    { "ValidationError", "Check role_arn and external_id, and that the role allows this duration.",
      true, false },
    { "Throttling", "Locum will try again.", false, false },
};

/* Where and how to ask. */
struct sts {
    char text[FETCH_URL_MAX_LEN];
    struct url url; /* this and the next borrow from it, or from the secret */
    struct slice region;
};

static bool goes_to_aws(const struct secret *secret)
{
    for (size_t i = 0; i < secret->host_count; i++) {
        const char *host = secret->hosts[i].pattern.host;

        if (aws_owns_domain(host) || aws_is_api_domain(host))
            return true;
    }
    return false;
}

static const struct partition {
    const char *arn_start, *region, *domain;
} PARTITIONS[] = {
    { "arn:aws:", AWS_GLOBAL_REGION, "amazonaws.com" },
    { "arn:aws-us-gov:", "us-gov-west-1", "amazonaws.com" },
    { "arn:aws-cn:", "cn-north-1", "amazonaws.com.cn" },
    { "arn:aws-eusc:", "eusc-de-east-1", "amazonaws.eu" },
};

/* A regional endpoint, since the global one's credentials do not work in every region. */
static bool derive_url(const struct secret *secret, struct sts *out)
{
    const char *region = secret_setting(secret, "region");
    struct aws_endpoint endpoint;
    char host[HOST_SIZE];

    for (size_t i = 0; i < COUNT(PARTITIONS) && goes_to_aws(secret); i++) {
        const struct partition *partition = &PARTITIONS[i];

        if (!slice_starts(slice_of(secret_setting(secret, "role_arn")),
                          slice_of(partition->arn_start)))
            continue;
        snprintf(host, sizeof(host), "sts.%.64s.%s", region ? region : partition->region,
                 partition->domain);
        snprintf(out->text, sizeof(out->text), "https://%s/", host);
        return aws_endpoint_read(host, &endpoint) && slice_is(endpoint.service, "sts");
    }
    return false;
}

static bool find_sts(const struct secret *secret, struct sts *out, struct err *err)
{
    const char *given = secret_setting(secret, "sts_url");
    const char *region = secret_setting(secret, "region");
    struct aws_endpoint endpoint;

    if (!given && !derive_url(secret, out)) {
        err_set(err, &ERR_MINT_FAILED, "its hosts, role and region do not tell where its STS is");
        return fail_hint(err, "Say so with 'locum secret rotate %s --set sts_url=URL'.",
                         secret->name);
    }
    if (given)
        snprintf(out->text, sizeof(out->text), "%s", given);
    if (!fetch_check_url(slice_of(out->text), &out->url, err))
        return false;
    out->region = aws_endpoint_read(out->url.origin.host, &endpoint) && endpoint.region.len
                      ? endpoint.region
                      : slice_of(region ? region : AWS_GLOBAL_REGION);
    return true;
}

static int64_t duration_seconds(const struct secret *secret)
{
    const json_t *given = json_object_get(secret->mint, "duration");

    return given ? json_integer_value(given) : DEFAULT_SECONDS;
}

static void add_field(struct buf *form, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(form, "&%s=", name);
    percent_encode(slice_of(value), "", form);
}

static bool write_form(const struct mint_order *order, struct buf *form, struct err *err)
{
    const struct secret *secret = order->secret;
    const json_t *narrowed = json_object_get(order->narrowing, "policy");
    OWNED(buf_free) struct buf policy = BUF(16 * KIB);
    char session[SESSION_NAME_MAX_LEN + 1];

    if (narrowed)
        json_write(narrowed, &policy);
    snprintf(session, sizeof(session), "locum-%.58s", secret->name);
    buf_printf(form, "Action=AssumeRole&Version=2011-06-15&DurationSeconds=%lld",
               (long long)duration_seconds(secret));
    add_field(form, "RoleArn", secret_setting(secret, "role_arn"));
    add_field(form, "RoleSessionName", session);
    add_field(form, "ExternalId", secret_setting(secret, "external_id"));
    add_field(form, "Policy", narrowed ? buf_string(&policy) : NULL);
    return (buf_ok(form) && buf_ok(&policy)) || fail_memory(err);
}

static struct slice master_value(const struct mint_order *order, const char *name)
{
    return json_slice(json_object_get(order->master, name));
}

static bool ask(const struct mint_order *order, const struct sts *sts, struct slice form,
                int64_t now_ms, struct fetch_answer *answer, struct err *err)
{
    const struct sigv4_scope scope = { .region = sts->region, .service = S("sts") };
    struct slice token = master_value(order, "session_token");
    OWNED(sigv4_signer_wipe) struct sigv4_signer signer = { 0 };
    OWNED(buf_free) struct buf authorization = BUF(SIGV4_AUTHORIZATION_MAX_LEN);
    char hash[SIGV4_HEX_SIZE], origin[ORIGIN_TEXT_SIZE];

    if (!sigv4_signer_init(&signer, master_value(order, "secret_access_key"), &scope, now_ms))
        return fail_memory(err);
    sigv4_hash(form, hash);
    origin_format(&sts->url.origin, origin);

    const char *host = origin + (sts->url.origin.tls ? 0 : strlen("http://"));
    const struct sigv4_header headers[] = {
        { S("Host"), slice_of(host) },
        { S("Content-Type"), S(FORM_TYPE) },
        { S("X-Amz-Date"), slice_of(signer.time) },
        { S("X-Amz-Security-Token"), token },
    };
    const struct sigv4_request to_sign = {
        .method = S("POST"),
        .path = sts->url.path.len ? sts->url.path : S("/"),
        .query = slice_skip(sts->url.query, 1),
        .headers = headers,
        .header_count = COUNT(headers) - (token.len ? 0 : 1),
        .payload_hash = slice_of(hash),
    };
    if (!sigv4_sign(&signer, master_value(order, "access_key_id"), &to_sign, &authorization) ||
        !buf_string(&authorization))
        return fail_memory(err);

    const struct fetch_request request = {
        .url = sts->text,
        .headers = { { "Host", host },
                     { "Content-Type", FORM_TYPE },
                     { "X-Amz-Date", signer.time },
                     { "Authorization", buf_string(&authorization) },
                     { token.len ? "X-Amz-Security-Token" : NULL, (const char *)token.ptr } },
        .body = form,
        .cancelled = order->cancelled,
    };
    return fetch(order->config, &request, answer, err);
}

static bool fail_refused(const struct secret *secret, const struct fetch_answer *answer,
                         struct mint_result *out, struct err *err)
{
    struct slice code = sts_error_code(buf_slice(&answer->body));
    const struct refusal *refusal = REFUSALS;

    while (refusal < REFUSALS + COUNT(REFUSALS) && !slice_is(code, refusal->code))
        refusal++;
    if (refusal == REFUSALS + COUNT(REFUSALS)) {
        err_set(err, &ERR_MINT_FAILED, "STS answered with status %u", answer->status);
    } else {
        err_set(err, &ERR_MINT_FAILED, "STS refused to assume the role: %s", refusal->code);
        if (refusal->wants_new_keys)
            err_set_hint(err, "%s Give new keys with 'locum secret rotate %s'.", refusal->hint,
                         secret->name);
        else
            err_set_hint(err, "%s", refusal->hint);
        out->is_lasting = refusal->is_lasting;
    }
    err->retry_after_seconds = (unsigned)(answer->retry_after_ms / SECOND_MS);
    return false;
}

static bool take_credentials(const struct secret *secret, const struct fetch_answer *answer,
                             int64_t asked_ms, struct mint_result *out, struct err *err)
{
    struct sts_credentials given;

    if (!sts_read_credentials(buf_slice(&answer->body), &given, err))
        return false;

    /* By the server's own clock, which this machine's may differ from. */
    int64_t lifetime_ms = given.expires_at_ms - (answer->date_ms ? answer->date_ms : asked_ms);
    int64_t most_ms = duration_seconds(secret) * SECOND_MS;
    if (lifetime_ms <= 0)
        return fail(err, &ERR_MINT_FAILED, "STS gave credentials that have expired already");
    out->expires_at_ms = asked_ms + int64_min(lifetime_ms, most_ms);
    out->values = json_pack("{ss% ss% ss%}", "access_key_id", given.access_key_id.ptr,
                            given.access_key_id.len, "secret_access_key",
                            given.secret_access_key.ptr, given.secret_access_key.len,
                            "session_token", given.session_token.ptr, given.session_token.len);
    return out->values || fail_memory(err);
}

bool mint_aws(const struct mint_order *order, struct mint_result *out, struct err *err)
{
    OWNED(fetch_answer_free) struct fetch_answer answer = FETCH_ANSWER(64 * KIB);
    OWNED(buf_free) struct buf form = BUF(64 * KIB);
    int64_t asked_ms = clock_wall_ms(), skew_ms = 0;
    struct sts sts;

    if (!find_sts(order->secret, &sts, err)) {
        out->is_lasting = true;
        return false;
    }
    if (!write_form(order, &form, err) ||
        !ask(order, &sts, buf_slice(&form), asked_ms, &answer, err))
        return false;
    if (answer.status / 100 == 4 && jwt_learn_skew(&answer, &skew_ms) &&
        !ask(order, &sts, buf_slice(&form), clock_wall_ms() + skew_ms, &answer, err))
        return false;
    return answer.status == 200 ? take_credentials(order->secret, &answer, asked_ms, out, err)
                                : fail_refused(order->secret, &answer, out, err);
}
