#include "broker/template.h"

#include "broker/document.h"
#include "common/id.h"
#include "common/policy/narrowing.h"

#define MAX_PARAMS 8
#define VALUE_MAX_LEN 200
#define NARROWING_MAX_LEN (16 * KIB)

static const char *const RULE_LISTS[] = { "allow", "approve", "deny" };

static size_t count_slashes(struct slice text)
{
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++)
        count += text.ptr[i] == '/';
    return count;
}

/* No character here means anything in a rule, so a value cannot widen one. */
static bool is_plain_segment(struct slice segment)
{
    for (size_t i = 0; i < segment.len; i++) {
        if (!ascii_is_alnum(segment.ptr[i]) && !ascii_in(segment.ptr[i], "-_."))
            return false;
    }
    return segment.len > 0 && !slice_is(segment, ".") && !slice_is(segment, "..");
}

/* The form, such as OWNER/NAME, says how many segments a value has. */
static bool fits_form(struct slice value, struct slice form)
{
    size_t slashes = count_slashes(form);

    if (value.len > VALUE_MAX_LEN || count_slashes(value) != slashes)
        return false;
    for (size_t i = 0; i <= slashes; i++) {
        if (!is_plain_segment(slice_take_until(&value, '/')))
            return false;
    }
    return true;
}

static bool check_value(const char *name, const json_t *form, const json_t *value, struct err *err)
{
    if (!value)
        err_set(err, &ERR_INVALID, "the parameter '%s' is missing", name);
    else if (!fits_form(json_slice(value), json_slice(form)))
        err_set(err, &ERR_INVALID,
                "the parameter '%s' must be %s, in letters, digits, '-', '_' and '.'", name,
                json_string_value(form));
    else if (slice_ends(json_slice(value), S(".git")))
        err_set(err, &ERR_INVALID, "the parameter '%s' is written without '.git'", name);
    else
        return true;
    return fail_hint(err, "Give --param %s=%s.", name, json_string_value(form));
}

static bool check_params(const json_t *template, const json_t *params, struct err *err)
{
    const char *names[MAX_PARAMS + 1] = { 0 }, *name = NULL;
    json_t *forms = json_object_get(template, "params"), *form = NULL;
    size_t count = 0;

    if (json_object_size(forms) > MAX_PARAMS)
        return fail(err, &ERR_INVALID, "'params' has more than %d names", MAX_PARAMS);
    json_object_foreach (forms, name, form) {
        names[count++] = name;
        if (!json_is_string(form))
            return fail(err, &ERR_INVALID, "each of 'params' is a form, such as \"OWNER/NAME\"");
        if (!name_check("parameter", slice_of(name), false, err) ||
            !check_value(name, form, json_object_get(params, name), err))
            return false;
    }
    return !params || json_check_keys(params, names, err) || fail_context(err, "params");
}

static bool fill_rule(struct slice text, const json_t *params, json_t *rules, struct err *err)
{
    OWNED(buf_free) struct buf filled = BUF(RULE_MAX_LEN + 1);
    OWNED(arena_free) struct arena arena = { 0 };
    struct rule rule;

    while (slice_has(text, '{')) {
        char name[NAME_MAX_LEN + 1];

        buf_add(&filled, slice_take_until(&text, '{'));
        if (!slice_has(text, '}') ||
            !slice_to_string(slice_take_until(&text, '}'), name, sizeof(name)) ||
            !json_object_get(params, name))
            return fail(err, &ERR_INVALID, "a rule has a {hole} that is not among 'params'");
        buf_add(&filled, json_slice(json_object_get(params, name)));
    }
    buf_add(&filled, text);
    if (!buf_ok(&filled))
        return fail_buf(err, &filled, &ERR_INVALID, "a rule is longer than %d bytes", RULE_MAX_LEN);
    return rule_parse(buf_slice(&filled), &arena, &rule, err) && strings_add(rules, rule.text, err);
}

static bool fill_list(const json_t *template, const char *key, const json_t *params, json_t *scope,
                      struct err *err)
{
    json_t *texts = NULL, *given = NULL;

    if (!json_get_strings(template, key, RULES_MAX, &texts, err) ||
        !json_get_strings(scope, key, RULES_MAX, &given, err) ||
        (!given && !document_set(scope, key, json_array(), err)))
        return false;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        if (!fill_rule(json_slice(json_array_get(texts, i)), params, json_object_get(scope, key),
                       err))
            return false;
    }
    return true;
}

/* A policy has braces of its own, in variables such as ${aws:username}, so only a parameter's name
 * in braces is a hole. Values have no character that JSON would escape. */
static bool fill_narrowing(const json_t *narrowing, const json_t *params, json_t **out,
                           struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(NARROWING_MAX_LEN);
    OWNED(buf_free) struct buf filled = BUF(NARROWING_MAX_LEN);

    json_write(narrowing, &text);
    for (struct slice rest = buf_slice(&text); rest.len > 0;) {
        struct slice inside = slice_head(slice_skip(rest, 1), NAME_MAX_LEN + 1);
        char name[NAME_MAX_LEN + 1];

        if (rest.ptr[0] == '{' &&
            slice_to_string(slice_take_until(&inside, '}'), name, sizeof(name)) &&
            json_object_get(params, name)) {
            buf_add(&filled, json_slice(json_object_get(params, name)));
            rest = slice_skip(rest, strlen(name) + 2);
        } else {
            buf_add_byte(&filled, rest.ptr[0]);
            rest = slice_skip(rest, 1);
        }
    }
    if (!buf_ok(&text) || !buf_ok(&filled))
        return fail_buf(err, buf_ok(&text) ? &filled : &text, &ERR_INVALID,
                        "'mint' is longer than %zu bytes", NARROWING_MAX_LEN);
    return json_parse(buf_slice(&filled), out, err);
}

static bool add_narrowing(const json_t *template, const json_t *params, json_t *scope,
                          struct err *err)
{
    OWNED(json_release) json_t *filled = NULL;
    OWNED(json_release) json_t *narrowing = NULL;
    json_t *own = NULL, *given = NULL;

    if (!json_get_object(template, "mint", &own, err) ||
        !json_get_object(scope, "mint", &given, err))
        return false;
    if (!own)
        return true;
    return fill_narrowing(own, params, &filled, err) &&
           (!given || json_object_update(filled, given) == 0 || fail_memory(err)) &&
           narrowing_parse(filled, &narrowing, err) &&
           document_set(scope, "mint", json_incref(filled), err);
}

bool template_apply(const json_t *template, const json_t *params, json_t *scope, struct err *err)
{
    if (!check_params(template, params, err) || !add_narrowing(template, params, scope, err))
        return false;
    for (size_t i = 0; i < COUNT(RULE_LISTS); i++) {
        if (!fill_list(template, RULE_LISTS[i], params, scope, err))
            return false;
    }
    return json_object_get(scope, "max_uses") ||
           document_copy(scope, template, KEYS("max_uses"), err);
}

bool template_check(const json_t *template, struct err *err)
{
    OWNED(json_release) json_t *sample = json_object();
    const char *notice = NULL;
    json_t *forms = NULL;
    int64_t max_uses = 0;

    /* Each form is itself a value of that form. */
    return json_check_keys(template,
                           KEYS("params", "allow", "approve", "deny", "max_uses", "mint", "notice"),
                           err) &&
           json_get_object(template, "params", &forms, err) &&
           json_get_string(template, "notice", &notice, err) &&
           json_get_int(template, "max_uses", 1, INT32_MAX, &max_uses, err) &&
           template_apply(template, forms, sample, err);
}
