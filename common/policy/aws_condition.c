#include "common/policy/aws_condition.h"

#include "common/policy/pattern.h"

static bool is_made_of(struct slice choice, bool has_capitals, const char *marks)
{
    for (size_t i = 0; i < choice.len; i++) {
        uint8_t c = choice.ptr[i];

        if (ascii_is_alnum(c) ? !has_capitals && c != ascii_lower(c) : !ascii_in(c, marks))
            return false;
    }
    return choice.len > 0;
}

bool aws_is_name_choice(struct slice choice)
{
    return is_made_of(choice, false, "-*");
}

/* Consumes the service of an action's choice. */
static struct slice take_service(struct slice *choice)
{
    return slice_has(*choice, ':') ? slice_take_until(choice, ':') : S("*");
}

bool aws_is_action_choice(struct slice choice)
{
    return aws_is_name_choice(take_service(&choice)) && is_made_of(choice, true, "*");
}

bool aws_is_bucket_choice(struct slice choice)
{
    return is_made_of(choice, true, "-._*");
}

static bool names_service(struct slice choices, struct slice service)
{
    while (choices.len) {
        struct slice choice = slice_take_until(&choices, ',');

        if (pattern_matches(take_service(&choice), service, false))
            return true;
    }
    return false;
}

static enum reading conclude(enum reading reading, const char *why, struct err *err)
{
    err_set(err, &ERR_INVALID, "%s", why);
    return reading;
}

static enum reading refer_to_service(const struct aws_request *request, struct err *err)
{
    err_set(err, &ERR_INVALID, "this is for the service %s", request->scope.service);
    return READING_UNRELATED;
}

static enum reading read_action(const struct aws_request *request, struct slice choices,
                                struct buf *out, struct err *err)
{
    if (!request->action.doubt) {
        buf_printf(out, "%s:%s", request->scope.service, request->action.name);
        return READING_SURE;
    }
    /* Whatever it is, it is no action of another service's. */
    if (!names_service(choices, slice_of(request->scope.service)))
        return refer_to_service(request, err);
    return conclude(READING_UNSURE, request->action.doubt, err);
}

static enum reading read_buckets(const struct aws_request *request, struct buf *out,
                                 struct err *err)
{
    struct slice service = slice_of(request->scope.service);

    if (!sigv4_is_s3(service))
        return refer_to_service(request, err);
    if (request->action.doubt)
        return conclude(READING_UNSURE, request->action.doubt, err);
    if (request->buckets.len == 0)
        return conclude(READING_UNRELATED, "this names no bucket", err);
    buf_add(out, buf_slice(&request->buckets));
    return READING_SURE;
}

/* Whether a denial is about S3, and the request is signed for something else, perhaps to slip by.
 */
static bool may_dodge(const struct aws_request *request, enum aws_key key, struct slice choices)
{
    size_t work = 0;

    if (!request->may_be_s3 || strcmp(request->scope.service, "s3") == 0)
        return false;
    if (key == AWS_KEY_SERVICE)
        return pattern_list_matches(choices, S("s3"), false, &work);
    return key == AWS_KEY_BUCKET || (key == AWS_KEY_ACTION && names_service(choices, S("s3")));
}

enum reading aws_values(const struct aws_request *request, enum aws_key key, struct slice choices,
                        bool denying, struct buf *out, struct err *err)
{
    enum reading reading = READING_SURE;

    buf_free(out);
    *out = BUF(KIB);
    if (denying && may_dodge(request, key, choices))
        return conclude(READING_UNSURE, "a server outside AWS might take it for S3's", err);
    if (key == AWS_KEY_ACTION)
        reading = read_action(request, choices, out, err);
    else if (key == AWS_KEY_BUCKET)
        reading = read_buckets(request, out, err);
    else
        buf_add_string(out, key == AWS_KEY_REGION ? request->scope.region : request->scope.service);
    return buf_ok(out) ? reading : conclude(READING_UNSURE, "out of memory", err);
}

bool aws_action_fits(const struct aws_request *request, struct slice choices, bool denying)
{
    const struct aws_action *action = &request->action;
    const char *names[] = { action->name, action->alias, action->implied[0], action->implied[1] };
    size_t count = denying ? COUNT(names) : COUNT(names) - AWS_MAX_IMPLIED;

    while (choices.len) {
        struct slice choice = slice_take_until(&choices, ',');

        if (!pattern_matches(take_service(&choice), slice_of(request->scope.service), false))
            continue;
        for (size_t i = 0; i < count; i++) {
            if (names[i] && pattern_matches(choice, slice_of(names[i]), denying))
                return true;
        }
    }
    return false;
}

static bool check_service(struct slice pattern, struct err *err)
{
    for (size_t i = 0; aws_service_at(i).len; i++) {
        if (pattern_matches(pattern, aws_service_at(i), false))
            return true;
    }
    err_set(err, &ERR_INVALID, "it can never match: no endpoint under a wildcard is for '%.*s'",
            SLICE_ARG(slice_head(pattern, 64)));
    return fail_hint(err, "Give the name that requests are signed for: CloudWatch's is "
                          "'monitoring'. For a service that Locum does not list, name its host.");
}

static bool fits_name(const char *name, const void *pattern)
{
    return pattern_matches(*(const struct slice *)pattern, slice_of(name), false);
}

static bool check_s3_action(struct slice pattern, struct err *err)
{
    if (aws_visit_s3(fits_name, &pattern))
        return true;
    err_set(err, &ERR_INVALID, "it can never match: S3 has no operation '%.*s'",
            SLICE_ARG(slice_head(pattern, 64)));
    return fail_hint(err, "Give the name in S3's API reference, such as PutBucketEncryption. IAM "
                          "has other names for some.");
}

bool aws_check_choices(struct slice services, struct slice actions, bool listed_only,
                       struct err *err)
{
    for (struct slice rest = services; listed_only && rest.len;) {
        if (!check_service(slice_take_until(&rest, ','), err))
            return false;
    }
    while (actions.len) {
        struct slice name = slice_take_until(&actions, ','), service = take_service(&name);
        bool is_s3 =
            slice_is(service, "s3") || (slice_is(service, "*") && slice_is(services, "s3"));

        if ((listed_only && !check_service(service, err)) || (is_s3 && !check_s3_action(name, err)))
            return false;
    }
    return true;
}
