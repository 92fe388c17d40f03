#include "broker/stubs.h"

#include "broker/document.h"
#include "broker/stub_template.h"
#include "common/policy/token_endpoint.h"
#include "common/stubs.h"

#define MAX_FILES 4
#define MAX_DEFAULTS 8
#define MAX_KEPT 32
#define CONTENT_MAX_LEN (32 * KIB)

static const struct {
    const char *kind, *stubs;
} stubs_of_kinds[] = {
    { "aws", "{\"defaults\": [{\"env\": [\"AWS_REGION\", \"AWS_DEFAULT_REGION\"],"
             "                 \"value\": \"{mint.region}\"}]}" },
    /* The libraries name the key by its id in what they sign, which brings the placeholder back. */
    { "google", "{\"defaults\": [{\"env\": [\"GOOGLE_CLOUD_PROJECT\", \"GCLOUD_PROJECT\"],"
                "                 \"value\": \"{mint.project_id}\"}],"
                " \"files\": [{\"path\": \".config/gcloud/application_default_credentials.json\","
                "              \"env\": {\"GOOGLE_APPLICATION_CREDENTIALS\":"
                "                        \".config/gcloud/application_default_credentials.json\"},"
                "              \"json\": {\"type\": \"service_account\","
                "                         \"project_id\": \"{mint.project_id}\","
                "                         \"private_key_id\": \"{value}\","
                "                         \"private_key\": \"{throwaway_key}\","
                "                         \"client_email\": \"{mint.client_email}\","
                "                         \"client_id\": \"0\","
                "                         \"token_uri\": \"{mint.token_url}\"}}]}" },
};

/* Making them. */

static bool fill_content(const json_t *file, const struct stub_holes *holes, json_t **out,
                         struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(CONTENT_MAX_LEN);
    OWNED(json_release) json_t *filled = NULL;

    if (!stub_template_fill(json_object_get(file, "json"), holes, &filled, err))
        return false;
    json_write(filled, &text);
    buf_add_byte(&text, '\n');
    if (!buf_string(&text))
        return fail_buf(err, &text, &ERR_INVALID, "a stub file is at most %zu bytes",
                        CONTENT_MAX_LEN);
    *out = json_string(buf_string(&text));
    return *out || fail_memory(err);
}

static bool add_file(const json_t *file, const struct stub_holes *holes, const char *secret,
                     json_t *files, struct err *err)
{
    const json_t *keep = json_object_get(file, "keep");
    json_t *content = NULL;

    if (!fill_content(file, holes, &content, err))
        return false;
    json_t *made =
        json_pack("{ss ss so so so}", "secret", secret, "path", document_string(file, "path"),
                  "content", content, "env", json_deep_copy(json_object_get(file, "env")), "keep",
                  json_is_array(keep) ? json_deep_copy(keep) : json_array());
    return json_array_append_new(files, made) == 0 || fail_memory(err);
}

static bool add_default(const json_t *setting, const struct stub_holes *holes, json_t *defaults,
                        struct err *err)
{
    OWNED(json_release) json_t *value = NULL;

    if (!stub_template_fill(json_object_get(setting, "value"), holes, &value, err))
        return false;
    if (!json_is_string(value))
        return true;
    json_t *made = json_pack("{so sO}", "env", json_deep_copy(json_object_get(setting, "env")),
                             "value", value);
    return json_array_append_new(defaults, made) == 0 || fail_memory(err);
}

/* The path or variable that both would take, or NULL. */
static const char *shared_by(const json_t *file, const json_t *other)
{
    const char *path = document_string(file, "path"), *variable = NULL;
    struct slice other_path = json_slice(json_object_get(other, "path"));
    json_t *target = NULL;

    json_object_foreach (json_object_get(file, "env"), variable, target) {
        if (json_object_get(json_object_get(other, "env"), variable))
            return variable;
    }
    return stub_path_leads_to(slice_of(path), other_path) ||
                   stub_path_leads_to(other_path, slice_of(path))
               ? path
               : NULL;
}

static bool check_free(const json_t *file, const char *secret, const json_t *files, struct err *err)
{
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *other = json_array_get(files, i);
        const char *shared = shared_by(file, other), *owner = document_string(other, "secret");

        if (shared && strcmp(owner, secret) == 0)
            return fail(err, &ERR_INVALID, "two files need %s", shared);
        if (shared) {
            err_set(err, &ERR_CONFLICT, "the secrets '%s' and '%s' both need %s for a stub file",
                    owner, secret, shared);
            return fail_hint(err, "Use two tokens.");
        }
    }
    return true;
}

static bool make_stubs(const json_t *stubs, const struct stub_holes *holes, const char *secret,
                       json_t *handout, struct err *err)
{
    const json_t *files = json_object_get(stubs, "files");
    const json_t *defaults = json_object_get(stubs, "defaults");
    json_t *made = json_object_get(handout, "files");

    for (size_t i = 0; i < json_array_size(files); i++) {
        if (!check_free(json_array_get(files, i), secret, made, err) ||
            !add_file(json_array_get(files, i), holes, secret, made, err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(defaults); i++) {
        if (!add_default(json_array_get(defaults, i), holes, json_object_get(handout, "defaults"),
                         err))
            return false;
    }
    return true;
}

/* Caller owns *out, which is NULL if there are none. */
static bool secret_stubs(const json_t *secret, json_t **out, struct err *err)
{
    *out = json_incref(json_object_get(secret, "stubs"));
    for (size_t i = 0; !*out && i < COUNT(stubs_of_kinds); i++) {
        if (slice_is(json_slice(json_object_get(secret, "kind")), stubs_of_kinds[i].kind))
            return json_parse(slice_of(stubs_of_kinds[i].stubs), out, err);
    }
    return true;
}

bool stubs_hand_out(const json_t *secret, json_t *handout, struct err *err)
{
    const char *name = document_string(secret, "name");
    const struct stub_holes holes = {
        .placeholders = json_object_get(json_object_get(handout, "placeholders"), name),
        .settings = json_object_get(secret, "mint"),
    };
    OWNED(json_release) json_t *stubs = NULL;

    return secret_stubs(secret, &stubs, err) && make_stubs(stubs, &holes, name, handout, err);
}

/* Checking a preset's. */

static bool check_file(const json_t *file, struct err *err)
{
    json_t *env = NULL, *keep = NULL, *content = NULL, *target = NULL;
    const char *path = NULL, *variable = NULL;

    if (!json_check_keys(file, KEYS("path", "env", "keep", "json"), err) ||
        !json_need_string(file, "path", &path, err) || !json_get_object(file, "env", &env, err) ||
        !json_get_strings(file, "keep", MAX_KEPT, &keep, err) ||
        !json_get_object(file, "json", &content, err))
        return false;
    if (!is_stub_path(slice_of(path))) {
        err_set(err, &ERR_INVALID, "'path' must lie beneath the home folder");
        return fail_hint(err, "Write it like .acme/login.json, in letters, digits and '._-'.");
    }
    if (!content)
        return fail(err, &ERR_INVALID, "%s needs 'json', its content", path);
    if (json_object_size(env) == 0 || json_object_size(env) > SECRET_MAX_ENV)
        return fail(err, &ERR_INVALID, "%s needs 'env', with 1 to %d variables that lead to it",
                    path, SECRET_MAX_ENV);
    json_object_foreach (env, variable, target) {
        if (!is_variable_name(slice_of(variable)) || !is_stub_path(json_slice(target)) ||
            !stub_path_leads_to(json_slice(target), slice_of(path)))
            return fail(err, &ERR_INVALID,
                        "'env' takes variables, each with %s or a folder above it", path);
    }
    for (size_t i = 0; i < json_array_size(keep); i++) {
        struct slice name = json_slice(json_array_get(keep, i));

        if (!is_stub_path(name) || slice_has(name, '/'))
            return fail(err, &ERR_INVALID, "'keep' takes names of what lies beside %s", path);
    }
    return true;
}

static bool check_default(const json_t *setting, struct err *err)
{
    const char *value = NULL;
    json_t *env = NULL;

    if (!json_check_keys(setting, KEYS("env", "value"), err) ||
        !json_need_string(setting, "value", &value, err) ||
        !json_get_strings(setting, "env", SECRET_MAX_ENV, &env, err))
        return false;

    bool valid = json_array_size(env) > 0;
    for (size_t i = 0; i < json_array_size(env); i++)
        valid = valid && is_variable_name(json_slice(json_array_get(env, i)));
    return valid || fail(err, &ERR_INVALID, "'env' takes names of environment variables");
}

static bool try_stubs(const json_t *stubs, const struct secret *secret, struct err *err)
{
    OWNED(json_release) json_t *handout = json_pack("{s[] s[]}", "files", "defaults");
    OWNED(json_release) json_t *placeholders = json_object();
    const struct stub_holes holes = { .placeholders = placeholders, .is_trial = true };

    for (size_t i = 0; i < secret->part_count; i++) {
        if (!document_set(placeholders, secret->parts[i].name, json_string(""), err))
            return false;
    }
    return make_stubs(stubs, &holes, secret->name, handout, err);
}

static bool check_stubs(const json_t *stubs, const struct secret *secret, struct err *err)
{
    json_t *files = NULL, *defaults = NULL;

    if (!json_check_keys(stubs, KEYS("files", "defaults"), err) ||
        !json_get_array(stubs, "files", MAX_FILES, &files, err) ||
        !json_get_array(stubs, "defaults", MAX_DEFAULTS, &defaults, err))
        return false;
    for (size_t i = 0; i < json_array_size(files); i++) {
        if (!check_file(json_array_get(files, i), err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(defaults); i++) {
        if (!check_default(json_array_get(defaults, i), err))
            return false;
    }
    return try_stubs(stubs, secret, err);
}

bool stubs_check(const json_t *document, const struct secret *secret, struct err *err)
{
    const json_t *stubs = json_object_get(document, "stubs");
    OWNED(arena_free) struct arena arena = { 0 };
    struct token_endpoint *endpoints = NULL;

    if (stubs && !check_stubs(stubs, secret, err))
        return fail_context(err, "stubs");
    return token_endpoints_read(document, &arena, &endpoints, err);
}
