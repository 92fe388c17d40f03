#include "common/policy/question.h"

#include "common/encoding.h"

static bool fail_unclear(struct err *err)
{
    err_set(err, &ERR_SCOPE_DENIED, "the request overrides its method in a way that is unclear");
    return fail_hint(err, "Send it with the method that is meant.");
}

static bool add_override(struct question *question, struct slice method, struct err *err)
{
    method = slice_trim(method);
    if (method.len == 0)
        return true;
    if (question->method_count == QUESTION_MAX_METHODS || method.len > METHOD_MAX_LEN ||
        !slice_is_token(method))
        return fail_unclear(err);

    char *upper = question->overrides[question->method_count];
    for (size_t i = 0; i < method.len; i++)
        upper[i] = (char)ascii_upper(method.ptr[i]);
    question->methods[question->method_count++] = slice_make(upper, method.len);
    return true;
}

/* PHP reads a leading '.' in a name as '_', and drops spaces before it. The last is Google's. */
static bool is_override_parameter(struct slice name)
{
    name = slice_trim(name);
    return slice_equal_nocase(name, S("_method")) || slice_equal_nocase(name, S(".method")) ||
           slice_equal_nocase(name, S("$httpMethod"));
}

static bool add_query_overrides(struct question *question, struct err *err)
{
    struct slice query = slice_skip(question->request->query, 1);
    OWNED(buf_free) struct buf decoded = BUF(query.len);

    while (query.len) {
        struct slice value = query_take_parameter(&query), name = slice_take_until(&value, '=');

        if (slice_has(name, '%') || slice_has(name, '+')) {
            buf_clear(&decoded);
            form_decode(name, &decoded);
            name = buf_slice(&decoded);
        }
        /* Google reads this as more headers, which can hold an override. */
        if (slice_equal_nocase(name, S("$httpHeaders")))
            return fail_unclear(err);
        if (buf_ok(&decoded) && !is_override_parameter(name))
            continue;
        decoded.len = 0;
        form_decode(value, &decoded);
        if (!buf_ok(&decoded))
            return fail_memory(err);
        if (!add_override(question, buf_slice(&decoded), err))
            return false;
    }
    return true;
}

bool question_read(struct question *question, struct err *err)
{
    const struct policy_request *request = question->request;

    if (!path_readings_make(request->path, &question->path, err))
        return false;
    question->path.work = &question->path_work;
    if (question->path.has_dot_segment) {
        err_set(err, &ERR_SCOPE_DENIED, "the path has a '.' or '..' segment");
        return fail_hint(err, "Servers differ on where that leads. Send the path that is meant.");
    }

    question->methods[question->method_count++] = request->method;
    for (size_t i = 0; i < request->override_count; i++) {
        if (!add_override(question, request->overrides[i], err))
            return false;
    }
    if (!add_query_overrides(question, err))
        return false;

    for (size_t i = 0; i < question->method_count; i++) {
        struct slice method = question->methods[i];
        if (method_is_never_relayed(method)) {
            err_set(err, &ERR_SCOPE_DENIED, "%.*s is never relayed", SLICE_ARG(method));
            return fail_hint(err, "Use another method.");
        }
    }
    return true;
}

/* A few readings of a body cost no more than relaying it. */
static size_t extra_reading(const struct findings *findings)
{
    size_t ordinary = 4 * findings->content.body.len;

    return findings->json.work - size_min(findings->json.work, ordinary);
}

void question_end(struct question *question)
{
    size_t work = question->path_work;

    path_readings_free(&question->path);
    if (question->notes) {
        work += question->notes->findings.work + extra_reading(&question->notes->findings);
        findings_free(&question->notes->findings);
    }
    if (question->request->work)
        *question->request->work += work;
}

bool question_may_concern(const struct question *question, const struct rule *rule)
{
    for (size_t i = 0; i < question->method_count; i++) {
        if (rule_denies(rule, question->methods[i], question->request->origin, &question->path))
            return true;
    }
    return false;
}
