#include "common/policy/aws.h"

#include "common/encoding.h"

#define CREDENTIAL_MAX_LEN KIB

/* From the header, or from a presigned URL. *out stays empty if there is none; it borrows decoded.
 */
static bool read_claim(const struct content *content, struct buf *decoded, struct sigv4_claim *out,
                       struct err *err)
{
    bool found = sigv4_is_authorization(content->aws.authorization);

    if (found && !sigv4_claim_read(content->aws.authorization, out, err))
        return false;
    for (struct slice query = slice_skip(content->query, 1); query.len;) {
        struct slice value = slice_take_until(&query, '&');

        if (!slice_equal_nocase(slice_take_until(&value, '='), S("X-Amz-Credential")))
            continue;
        if (found) {
            err_set(err, &ERR_INVALID, "the request has more than one AWS signature");
            return fail_hint(err, "Sign it in its headers or in its URL, not in both.");
        }
        found = true;
        if (!buf_reserve(decoded, decoded->limit))
            return fail_memory(err);
        percent_decode(value, decoded);
        if (!sigv4_credential_read(buf_ok(decoded) ? buf_slice(decoded) : S(""), out, err))
            return false;
    }
    return true;
}

/* *value is the host's, and may be empty, as may the claim. */
static bool settle(const char *what, const char *host, struct slice claimed, struct slice *value,
                   struct err *err)
{
    if (value->len == 0)
        *value = claimed;
    if (claimed.len == 0 || slice_equal(claimed, *value))
        return true;
    err_set(err, &ERR_SCOPE_DENIED, "the request is signed for the %s '%.*s', but %s is for '%.*s'",
            what, SLICE_ARG(claimed), host, SLICE_ARG(*value));
    return fail_hint(err, "Sign it for the service and region that it is sent to.");
}

/* *endpoint is zeroed unless the host is listed. */
static bool read_scope(const struct content *content, struct aws_endpoint *endpoint,
                       struct aws_scope *out, struct err *err)
{
    OWNED(buf_free) struct buf decoded = BUF(CREDENTIAL_MAX_LEN);
    const char *host = content->host ? content->host : "";
    struct sigv4_claim claim = { 0 };

    if (!aws_endpoint_read(host, endpoint))
        *endpoint = (struct aws_endpoint){ 0 };

    struct slice service = endpoint->service, region = endpoint->region;
    if (!read_claim(content, &decoded, &claim, err) ||
        !settle("service", host, claim.scope.service, &service, err) ||
        !settle("region", host, claim.scope.region, &region, err))
        return false;
    if (service.len == 0 && aws_owns_domain(host)) {
        err_set(err, &ERR_SCOPE_DENIED, "it is not known which service %s is", host);
        return fail_hint(err, "Sign the request with the placeholders, as an AWS SDK does.");
    }
    return (slice_to_string(service.len ? service : S("s3"), out->service, sizeof(out->service)) &&
            slice_to_string(region.len ? region : S(AWS_GLOBAL_REGION), out->region,
                            sizeof(out->region))) ||
           fail(err, &ERR_INVALID, "the name of the request's region is too long");
}

bool aws_scope_read(const struct content *content, struct aws_scope *out, struct err *err)
{
    struct aws_endpoint endpoint;

    return read_scope(content, &endpoint, out, err);
}

/* What the head of a request tells. */
struct outline {
    struct aws_endpoint endpoint;
    struct aws_scope scope;
    bool is_listed, is_outside, is_s3;
    bool is_known; /* the service is one with a listed endpoint, here or elsewhere */
    unsigned styles;
    enum aws_form form;
};

static bool read_outline(const struct content *content, struct outline *out, struct err *err)
{
    if (!read_scope(content, &out->endpoint, &out->scope, err))
        return false;

    struct slice service = slice_of(out->scope.service);
    out->is_listed = out->endpoint.styles != 0;
    out->is_outside = !out->is_listed && !aws_owns_domain(content->host ? content->host : "");
    out->is_s3 = slice_is(service, "s3");
    out->styles = out->is_listed ? out->endpoint.styles : aws_styles_of(service);
    out->is_known = out->styles != 0;
    if (!out->is_known)
        out->styles = sigv4_is_s3(service) ? AWS_REST : AWS_JSON | AWS_REST;
    out->form = aws_form_of(content, service, out->styles);
    return true;
}

bool aws_reads_body(const struct content *content)
{
    struct outline outline;
    struct err err;

    /* It will be refused, unless memory is short only for now. */
    if (!read_outline(content, &outline, &err))
        return err.kind == &ERR_INTERNAL;
    return outline.form == AWS_BY_PARAMETER ||
           (outline.form == AWS_BY_CBOR_PATH &&
            (!aws_has_cbor_type(content) || !(outline.styles & AWS_JSON)));
}

/* Any S3 object may be a form, and have a key like a CBOR call's path. */
static bool mixes_forms(const struct content *content, const struct outline *outline)
{
    if (outline->form != AWS_BY_ROUTE || !outline->is_known)
        return false;
    if (!outline->is_s3)
        return aws_names_call(content) || aws_has_form_type(content);

    struct content bare = *content;
    bare.path = S("/");
    /* S3's look-alikes serve STS and IAM at their root. */
    return aws_names_call(&bare) ||
           (slice_is(content->method, "POST") && slice_is(content->path, "/") &&
            (content->query.len == 0 || aws_has_form_type(content)));
}

static void read_s3(const struct content *content, const struct outline *outline,
                    struct aws_request *out)
{
    if (!outline->is_listed && (!outline->is_outside || content->host_may_name_bucket))
        out->action.doubt = "it is not known whether its host names a bucket";
    else if (outline->is_outside && slice_starts(content->path, S("/minio/")))
        out->action.doubt = "MinIO serves its administration under that path";
    else
        aws_read_s3(content, outline->endpoint.bucket, &out->action, &out->buckets);
}

bool aws_read_request(const struct content *content, struct aws_request *out, struct err *err)
{
    struct outline outline;

    *out = (struct aws_request){ .buckets = BUF(KIB) };
    if (!read_outline(content, &outline, err))
        return false;
    out->scope = outline.scope;
    out->is_by_route = outline.form == AWS_BY_ROUTE;
    out->may_be_s3 = outline.is_s3 || (outline.is_outside && out->is_by_route);

    if (content->overrides_method)
        out->action.doubt = "it overrides its method";
    else if (mixes_forms(content, &outline))
        out->action.doubt = "it has both a route and the marks of a call by name";
    else if (!out->is_by_route)
        aws_read_call(content, outline.form, outline.styles, &out->action);
    else if (outline.is_s3)
        read_s3(content, &outline, out);
    else
        aws_read_route(content, slice_of(out->scope.service), &out->action);
    return buf_ok(&out->buckets) || fail_memory(err);
}

void aws_request_free(struct aws_request *request)
{
    buf_free(&request->buckets);
}

/* S3 hands a request for such an alias to a function of its owner's. */
static bool may_reach_function(const struct content *content, const struct aws_endpoint *endpoint)
{
    struct slice path = slice_skip(content->path, 1);
    struct slice bucket = endpoint->bucket.len ? endpoint->bucket : slice_take_until(&path, '/');
    struct slice end = slice_skip(bucket, bucket.len > 7 ? bucket.len - 7 : 0);

    if (!slice_is(endpoint->service, "s3") || (bucket.len == 0 && path.len == 0))
        return false;
    return !aws_s3_is_bucket_name(bucket) || slice_equal_nocase(end, S("--ol-s3"));
}

static bool check_wildcard(const struct content *content, struct err *err)
{
    struct aws_endpoint endpoint;

    if (!aws_owns_domain(content->host))
        return true;
    if (!aws_endpoint_read(content->host, &endpoint))
        err_set(err, &ERR_SCOPE_DENIED,
                "%s is not one of AWS's own endpoints that Locum knows, so it could be anyone's "
                "server",
                content->host);
    else if (may_reach_function(content, &endpoint))
        err_set(err, &ERR_SCOPE_DENIED,
                "the request's bucket is no plain name, or is an alias for anyone's function");
    else
        return true;
    return fail_hint(err,
                     "A wildcard does not cover that. If it is meant, an admin can add a "
                     "secret with --host %.200s.",
                     content->host);
}

/* S3's CreateSession. A preset's denial of it would stop every request whose action is unknown. */
static bool check_no_session(const struct content *content, const struct outline *outline,
                             struct err *err)
{
    if (!sigv4_is_s3(slice_of(outline->scope.service)) ||
        !content_has_parameter_like(content, S("session")))
        return true;
    err_set(err, &ERR_SCOPE_DENIED, "S3's CreateSession would give the agent real keys");
    return fail_hint(err, "Set AWS_S3_DISABLE_EXPRESS_SESSION_AUTH=true, so that the client signs "
                          "with its placeholders.");
}

bool aws_check_signable(const struct content *content, bool by_wildcard, struct err *err)
{
    struct outline outline;

    if ((by_wildcard && !check_wildcard(content, err)) || !read_outline(content, &outline, err))
        return false;
    if (!mixes_forms(content, &outline))
        return check_no_session(content, &outline, err);
    /* Rules on the path would judge one action, and the server might run the other. */
    err_set(err, &ERR_SCOPE_DENIED,
            "the request is for a route of %s, but has an Action, an X-Amz-Target or a form too",
            outline.scope.service);
    return fail_hint(err, "Send it as an AWS SDK does, with the Content-Type of its body.");
}
