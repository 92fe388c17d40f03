#include "common/aws/sts_answer.h"

#include <stdio.h>

#include "common/clock.h"

/* Where the tag first stands, or text.len. */
static size_t find_tag(struct slice text, const char *opening, const char *name)
{
    char tag[32];
    int len = snprintf(tag, sizeof(tag), "%s%s>", opening, name);

    return slice_search(text, slice_make(tag, (size_t)len));
}

/* What is inside the one element of that name. Empty if there is none, or more than one. */
static struct slice element(struct slice text, const char *name)
{
    struct slice rest = slice_skip(text, find_tag(text, "<", name) + strlen(name) + 2);
    size_t end = find_tag(rest, "</", name);

    return end < rest.len && find_tag(rest, "<", name) == rest.len ? slice_head(rest, end) : S("");
}

/* The examples in AWS's reference have line ends around their values. */
static bool read_word(struct slice credentials, const char *name, struct slice *out,
                      struct err *err)
{
    struct slice word = slice_trim_lines(element(credentials, name));
    bool is_plain = word.len > 0;

    for (size_t i = 0; is_plain && i < word.len; i++)
        is_plain = word.ptr[i] > ' ' && word.ptr[i] <= '~' && !ascii_in(word.ptr[i], "<>&");
    *out = word;
    return is_plain || fail(err, &ERR_INVALID, "STS's answer has no usable %s", name);
}

bool sts_read_credentials(struct slice document, struct sts_credentials *out, struct err *err)
{
    struct slice credentials = element(document, "Credentials"), expiration;

    /* A comment or a CDATA section could hold what only looks like an element. */
    if (credentials.len == 0 || slice_contains(document, S("<!")))
        return fail(err, &ERR_INVALID, "STS's answer is not a plain document with Credentials");
    if (!read_word(credentials, "AccessKeyId", &out->access_key_id, err) ||
        !read_word(credentials, "SecretAccessKey", &out->secret_access_key, err) ||
        !read_word(credentials, "SessionToken", &out->session_token, err) ||
        !read_word(credentials, "Expiration", &expiration, err))
        return false;
    return time_parse(expiration, &out->expires_at_ms, err) ||
           fail(err, &ERR_INVALID, "STS's answer has no usable Expiration");
}

struct slice sts_error_code(struct slice document)
{
    return element(element(document, "Error"), "Code");
}
