#include "broker/mint/github_answer.h"

#include "common/clock.h"
#include "common/encoding.h"
#include "common/policy/secret.h"

#define MAX_LIFETIME_MS HOUR_MS

/* In rising order. */
static const char *const LEVELS[] = { "read", "write", "admin" };

/* From 1; 0 for no level, and the highest of all for one that is unknown. */
static size_t rank(const json_t *level)
{
    size_t index = 0;

    while (index < COUNT(LEVELS) && !slice_is(json_slice(level), LEVELS[index]))
        index++;
    return level ? index + 1 : 0;
}

bool github_read_installation(const json_t *document, int64_t *id, const json_t **permissions,
                              struct err *err)
{
    if (json_is_array(document) && json_array_size(document) == 0) {
        err_set(err, &ERR_INVALID, "the App is not installed anywhere");
        return fail_hint(err, "Install it, from its settings on GitHub.");
    }
    if (json_array_size(document) > 1) {
        err_set(err, &ERR_INVALID, "the App has several installations");
        return fail_hint(err, "Give the scope a --repository, or the secret "
                              "--set installation_id=NUMBER.");
    }
    if (json_is_array(document))
        document = json_array_get(document, 0);
    *id = json_integer_value(json_object_get(document, "id"));
    *permissions = json_object_get(document, "permissions");
    return (*id > 0 && json_is_object(*permissions)) ||
           fail(err, &ERR_INVALID, "GitHub's answer describes no installation");
}

static bool cut_permissions(json_t *wanted, const json_t *granted, json_t *request, struct err *err)
{
    OWNED(json_release) json_t *common = json_object();
    const char *name = NULL;
    json_t *level = NULL;

    json_object_foreach (wanted, name, level) {
        size_t lower = size_min(rank(level), rank(json_object_get(granted, name)));

        if (lower > 0 && lower <= COUNT(LEVELS) &&
            json_object_set_new(common, name, json_string(LEVELS[lower - 1])) != 0)
            return fail_memory(err);
    }
    /* To ask for none is to ask for all. */
    if (json_object_size(common) == 0) {
        err_set(err, &ERR_INVALID, "the App's installation has none of the scope's permissions");
        return fail_hint(err, "Check their names with 'locum scope show', or grant them to the "
                              "App on GitHub.");
    }
    return json_object_set(request, "permissions", common) == 0 || fail_memory(err);
}

/* GitHub takes them without their owner. */
static bool add_repositories(const json_t *repositories, json_t *request, struct err *err)
{
    json_t *names = json_array();

    for (size_t i = 0; i < json_array_size(repositories); i++) {
        struct slice name = json_slice(json_array_get(repositories, i));

        slice_take_until(&name, '/');
        json_append(&names, json_stringn((const char *)name.ptr, name.len));
    }
    return json_object_set_new(request, "repositories", names) == 0 || fail_memory(err);
}

bool github_make_request(const json_t *narrowing, const json_t *granted, json_t **out,
                         struct err *err)
{
    const json_t *repositories = json_object_get(narrowing, "repositories");
    json_t *permissions = json_object_get(narrowing, "permissions");

    *out = json_object();
    return (*out || fail_memory(err)) &&
           (!repositories || add_repositories(repositories, *out, err)) &&
           (!permissions || cut_permissions(permissions, granted, *out, err));
}

static bool permissions_within(json_t *got, const json_t *wanted)
{
    const char *name = NULL;
    json_t *level = NULL;

    json_object_foreach (got, name, level) {
        /* GitHub adds this one to every token. */
        if (strcmp(name, "metadata") == 0 && slice_is(json_slice(level), "read"))
            continue;
        if (rank(level) > rank(json_object_get(wanted, name)))
            return false;
    }
    return json_is_object(got);
}

static bool is_listed(struct slice name, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (slice_equal_nocase(name, json_slice(json_array_get(names, i))))
            return true;
    }
    return false;
}

static bool repositories_within(const json_t *got, const json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(got); i++) {
        if (!is_listed(json_slice(json_object_get(json_array_get(got, i), "full_name")), wanted))
            return false;
    }
    return json_array_size(got) > 0;
}

/* A server passes over the members of a request that it does not know. */
static bool check_narrowed(const json_t *document, const json_t *narrowing, struct err *err)
{
    const json_t *repositories = json_object_get(narrowing, "repositories");
    const json_t *permissions = json_object_get(narrowing, "permissions");

    if (repositories &&
        !repositories_within(json_object_get(document, "repositories"), repositories))
        err_set(err, &ERR_INVALID, "GitHub did not hold the token to the scope's repositories");
    else if (permissions &&
             !permissions_within(json_object_get(document, "permissions"), permissions))
        err_set(err, &ERR_INVALID, "GitHub did not hold the token to the scope's permissions");
    else
        return true;
    return fail_hint(err, "It was not used. Check the secret's api_url, and whether a repository "
                          "has been renamed.");
}

static bool is_usable(struct slice token)
{
    return token.len > 0 && token.len <= SECRET_VALUE_MAX_LEN &&
           printable_ascii_len(token) == token.len && !slice_has(token, ' ');
}

bool github_read_token(const json_t *document, const json_t *narrowing, int64_t now_ms,
                       const char **token, int64_t *lifetime_ms, struct err *err)
{
    const json_t *text = json_object_get(document, "token");
    int64_t expiry_ms = 0;

    if (!is_usable(json_slice(text)))
        return fail(err, &ERR_INVALID, "GitHub's answer has no usable token");
    if (!time_parse(json_slice(json_object_get(document, "expires_at")), &expiry_ms, err) ||
        expiry_ms <= now_ms)
        return fail(err, &ERR_INVALID, "GitHub's token has no expiry in the future");
    *token = json_string_value(text);
    *lifetime_ms = expiry_ms - now_ms < MAX_LIFETIME_MS ? expiry_ms - now_ms : MAX_LIFETIME_MS;
    return check_narrowed(document, narrowing, err);
}
