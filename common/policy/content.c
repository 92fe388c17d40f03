#include "common/policy/content.h"

#include "common/encoding.h"
#include "common/policy/aws_endpoint.h"
#include "common/policy/json_text.h"

/* Any other server might take these types for a form's. */
static bool is_aws_json(const struct content *content, struct slice media)
{
    struct aws_endpoint endpoint;

    return (slice_is(media, "application/x-amz-json-1.0") ||
            slice_is(media, "application/x-amz-json-1.1")) &&
           content->host && aws_endpoint_read(content->host, &endpoint);
}

static bool is_json_in_utf8(const struct content *content)
{
    struct slice type = content->type;
    struct slice media = slice_trim(slice_take_until(&type, ';')), parameter = slice_trim(type);

    return (slice_equal_nocase(media, S("application/json")) || is_aws_json(content, media)) &&
           (parameter.len == 0 || slice_equal_nocase(parameter, S("charset=utf-8")) ||
            slice_equal_nocase(parameter, S("charset=\"utf-8\"")));
}

bool content_check_json(const struct content *content, size_t max_len, struct err *err)
{
    if (content->is_coded)
        return fail(err, &ERR_INVALID, "its body has a Content-Encoding");
    if (content->body.len > max_len)
        return fail(err, &ERR_INVALID, "its body is longer than %zu bytes", max_len);
    if (!is_json_in_utf8(content))
        return fail(err, &ERR_INVALID, "its Content-Type is not application/json in UTF-8");
    return true;
}

struct slice query_take_parameter(struct slice *query)
{
    struct slice parameter = slice_head(*query, 0);

    while (parameter.len < query->len && query->ptr[parameter.len] != '&' &&
           query->ptr[parameter.len] != ';')
        parameter.len++;
    *query = slice_skip(*query, parameter.len + 1);
    return parameter;
}

bool content_has_parameter_like(const struct content *content, struct slice name)
{
    struct slice query = slice_skip(content->query, 1);
    OWNED(buf_free) struct buf decoded = BUF(query.len);

    while (query.len) {
        struct slice parameter = query_take_parameter(&query);

        buf_clear(&decoded);
        form_decode(slice_take_until(&parameter, '='), &decoded);

        /* "a[b]" and "a.b" are inside "a". */
        struct slice whole = buf_slice(&decoded);
        size_t len = size_min(slice_find(whole, '['), slice_find(whole, '.'));
        if (!buf_ok(&decoded) || json_names_alike(slice_head(whole, len), name))
            return true;
    }
    return false;
}
