#include "common/environment.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/agent_api.h"
#include "common/encoding.h"
#include "common/policy/host.h"
#include "common/stubs.h"

#define VALUE_MAX_LEN (128 * KIB) /* the kernel takes no more */
#define GIT_CONFIG_MAX_COUNT 100000

const char *const ca_variables[] = {
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CARGO_HTTP_CAINFO",
    NULL,
};

static const char *const proxy_variables[] = { PROXY_VARIABLES, NULL };

static const char *const no_proxy_variables[] = { "no_proxy", "NO_PROXY", NULL };

/* In any letter case, as npm reads them. The first four lead to more tokens, and the rest would
 * override what is set here. */
static const char *const withheld_variables[] = {
    "LOCUM_KEY_FILE",
    "LOCUM_OIDC_TOKEN_FILE",
    "ACTIONS_ID_TOKEN_REQUEST_URL",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "npm_config_noproxy",
    "npm_config_cafile",
    "grpc_proxy",
    "no_grpc_proxy",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
};

static const struct loopback {
    const char *in_no_proxy, *as_host;
    bool served_in_sandbox; /* the injector listens there, on each port that a scope names */
} loopbacks[] = {
    { "localhost", "localhost", true },
    { "127.0.0.1", "127.0.0.1", true },
    { "::1", "[::1]", false },
};

static struct slice name_of(const char *item)
{
    return slice_make(item, strcspn(item, "="));
}

static bool append(struct environment *environment, struct slice item, struct err *err)
{
    char *copy = arena_string(&environment->arena, item);
    char **items = reallocarray(environment->items, environment->count + 2, sizeof *items);

    if (!items)
        return fail_memory(err);
    environment->items = items;
    items[environment->count] = copy;
    if (!copy)
        return fail_memory(err);
    items[++environment->count] = NULL;
    return true;
}

bool environment_set(struct environment *environment, const char *name, struct slice value,
                     struct err *err)
{
    OWNED(buf_free) struct buf item = BUF(VALUE_MAX_LEN);
    size_t kept = 0;

    buf_printf(&item, "%s=%.*s", name, SLICE_ARG(value));
    if (!buf_ok(&item))
        return fail_buf(err, &item, &ERR_TOO_LARGE, "the variable %s is too long", name);
    for (size_t i = 0; i < environment->count; i++) {
        if (!slice_is(name_of(environment->items[i]), name))
            environment->items[kept++] = environment->items[i];
    }
    environment->count = kept;
    return append(environment, buf_slice(&item), err);
}

static bool set_all(struct environment *environment, const char *const *names, struct slice value,
                    struct err *err)
{
    for (; *names; names++) {
        if (!environment_set(environment, *names, value, err))
            return false;
    }
    return true;
}

const char *environment_get(const struct environment *environment, const char *name)
{
    for (size_t i = 0; i < environment->count; i++) {
        const char *item = environment->items[i];

        if (slice_is(name_of(item), name) && item[strlen(name)] == '=')
            return item + strlen(name) + 1;
    }
    return NULL;
}

static bool is_withheld(struct slice name)
{
    for (size_t i = 0; i < COUNT(withheld_variables); i++) {
        if (slice_equal_nocase(name, slice_of(withheld_variables[i])))
            return true;
    }
    return false;
}

static bool is_among(struct slice name, const char *const *names)
{
    while (*names && !slice_is(name, *names))
        names++;
    return *names != NULL;
}

bool environment_reserves(struct slice name)
{
    return is_withheld(name) || is_among(name, proxy_variables) ||
           is_among(name, no_proxy_variables) || is_among(name, ca_variables) ||
           slice_is(name, "LOCUM_TOKEN") || slice_is(name, AGENT_URL_VARIABLE) ||
           slice_is(name, "NODE_USE_ENV_PROXY");
}

static bool inherit(struct environment *environment, char *const *inherited, struct err *err)
{
    for (; *inherited; inherited++) {
        if (!is_withheld(name_of(*inherited)) && !append(environment, slice_of(*inherited), err))
            return false;
    }
    return true;
}

static bool set_placeholders(struct environment *environment, const json_t *token, struct err *err)
{
    const char *name;
    json_t *placeholder;

    json_object_foreach (json_object_get(token, "env"), name, placeholder) {
        if (!environment_set(environment, name, json_slice(placeholder), err))
            return false;
    }
    return environment_set(environment, "LOCUM_TOKEN", json_slice(json_object_get(token, "token")),
                           err);
}

static bool add_password(const char *url, const json_t *token, struct buf *out, struct err *err)
{
    const char *password, *separator = strstr(url, "://");

    if (!json_need_string(token, "token", &password, err))
        return fail_context(err, "the broker's answer");
    if (!separator)
        return fail(err, &ERR_INTERNAL, "the broker's proxy_url is not a URL");
    /* Python sends no password without a user name. */
    buf_printf(out, "%.*s://locum:%s@%s", (int)(separator - url), url, password, separator + 3);
    return buf_ok(out) || fail_memory(err);
}

bool token_proxy_url(const json_t *token, struct buf *out, struct err *err)
{
    const char *url;

    if (!json_need_string(token, "proxy_url", &url, err))
        return fail_context(err, "the broker's answer");
    return add_password(url, token, out, err);
}

/* Clients read a name in no_proxy as covering every port, and its subdomains too. */
static bool covers_any(const char *host, const json_t *hosts)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        struct host_pattern pattern;
        struct err ignored;

        if (host_pattern_parse(json_slice(json_array_get(hosts, i)), &pattern, &ignored) &&
            slice_ends(slice_of(pattern.host), slice_of(host)))
            return true;
    }
    return false;
}

static bool set_proxy(struct environment *environment, struct slice url, const json_t *token,
                      bool sandboxed, struct err *err)
{
    OWNED(buf_free) struct buf direct = BUF(VALUE_MAX_LEN);
    const json_t *hosts = json_object_get(token, sandboxed ? "destinations" : "hosts");

    /* The inherited no_proxy is dropped: any entry could take a request round the proxy. */
    for (size_t i = 0; i < COUNT(loopbacks); i++) {
        if ((sandboxed && loopbacks[i].served_in_sandbox) ||
            !covers_any(loopbacks[i].as_host, hosts))
            buf_printf(&direct, "%s%s", direct.len ? "," : "", loopbacks[i].in_no_proxy);
    }
    if (!buf_ok(&direct))
        return fail_memory(err);
    return set_all(environment, proxy_variables, url, err) &&
           set_all(environment, no_proxy_variables, buf_slice(&direct), err) &&
           environment_set(environment, "NODE_USE_ENV_PROXY", S("1"), err);
}

bool environment_add_git_setting(struct environment *environment, struct slice key,
                                 struct slice value, struct err *err)
{
    struct slice so_far = slice_of(environment_get(environment, "GIT_CONFIG_COUNT"));
    char key_name[48], value_name[48], count[24];
    uint64_t index = 0;

    if (so_far.len && !slice_to_u64(so_far, GIT_CONFIG_MAX_COUNT, &index)) {
        err_set(err, &ERR_INVALID, "GIT_CONFIG_COUNT is not a number up to %d",
                GIT_CONFIG_MAX_COUNT);
        return fail_hint(err, "Correct it or unset it.");
    }
    snprintf(key_name, sizeof key_name, "GIT_CONFIG_KEY_%" PRIu64, index);
    snprintf(value_name, sizeof value_name, "GIT_CONFIG_VALUE_%" PRIu64, index);
    snprintf(count, sizeof count, "%" PRIu64, index + 1);
    return environment_set(environment, key_name, key, err) &&
           environment_set(environment, value_name, value, err) &&
           environment_set(environment, "GIT_CONFIG_COUNT", slice_of(count), err);
}

static bool set_git(struct environment *environment, const json_t *token, struct err *err)
{
    const json_t *rewrites = json_object_get(token, "git_rewrites");

    /* An empty helper clears the list, or git would save the token. */
    if (!environment_add_git_setting(environment, S("credential.helper"), S(""), err))
        return false;
    /* Over HTTP/2, libcurl may ask git for more after a large push's end, and git then hangs. */
    if (!environment_add_git_setting(environment, S("http.version"), S("HTTP/1.1"), err))
        return false;
    for (size_t i = 0; i < json_array_size(rewrites); i++) {
        const json_t *rewrite = json_array_get(rewrites, i);
        OWNED(buf_free) struct buf key = BUF(VALUE_MAX_LEN);
        const char *from, *to;

        if (!json_need_string(rewrite, "from", &from, err) ||
            !json_need_string(rewrite, "to", &to, err))
            return fail_context(err, "the broker's git_rewrites");
        buf_printf(&key, "url.%s.insteadOf", to);
        if (!buf_ok(&key))
            return fail_memory(err);
        if (!environment_add_git_setting(environment, buf_slice(&key), slice_of(from), err))
            return false;
    }
    return true;
}

bool stub_set_variables(const json_t *file, const char *folder, struct environment *environment,
                        struct err *err)
{
    const char *variable;
    json_t *target;

    json_object_foreach (json_object_get(file, "env"), variable, target) {
        OWNED(buf_free) struct buf path = BUF(PATH_MAX - 1);

        buf_printf(&path, "%s/%s", strcmp(folder, "/") ? folder : "", json_string_value(target));
        if (!buf_ok(&path))
            return fail_buf(err, &path, &ERR_INVALID, "the path for %s is too long", variable);
        if (!environment_set(environment, variable, buf_slice(&path), err))
            return false;
    }
    return true;
}

static bool any_is_set(const json_t *variables, const struct environment *environment)
{
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *name = json_string_value(json_array_get(variables, i));

        if (!name || slice_of(environment_get(environment, name)).len)
            return true;
    }
    return false;
}

bool stubs_set_defaults(const json_t *token, struct environment *environment, struct err *err)
{
    const json_t *defaults = json_object_get(token, "defaults");

    for (size_t i = 0; i < json_array_size(defaults); i++) {
        const json_t *variables = json_object_get(json_array_get(defaults, i), "env");
        struct slice value = json_slice(json_object_get(json_array_get(defaults, i), "value"));
        size_t count = any_is_set(variables, environment) ? 0 : json_array_size(variables);

        for (size_t k = 0; k < count; k++) {
            if (!environment_set(environment, json_string_value(json_array_get(variables, k)),
                                 value, err))
                return false;
        }
    }
    return true;
}

static bool set_token(struct environment *environment, const json_t *token, const char *bundle_file,
                      struct err *err)
{
    return stubs_validate(token, err) && set_placeholders(environment, token, err) &&
           stubs_set_defaults(token, environment, err) &&
           set_all(environment, ca_variables, slice_of(bundle_file), err) &&
           set_git(environment, token, err);
}

static bool set_agent_url(struct environment *environment, struct slice proxy, struct err *err)
{
    OWNED(buf_free) struct buf url = BUF(VALUE_MAX_LEN);

    buf_printf(&url, "%.*s" AGENT_API_PATH, SLICE_ARG(proxy));
    return (buf_ok(&url) || fail_memory(err)) &&
           environment_set(environment, AGENT_URL_VARIABLE, buf_slice(&url), err);
}

bool environment_build(char *const *inherited, const json_t *token, const char *bundle_file,
                       struct environment *out, struct err *err)
{
    OWNED(buf_free) struct buf url = BUF(VALUE_MAX_LEN);

    *out = (struct environment){ 0 };
    return inherit(out, inherited, err) && set_token(out, token, bundle_file, err) &&
           token_proxy_url(token, &url, err) &&
           set_agent_url(out, json_slice(json_object_get(token, "proxy_url")), err) &&
           set_proxy(out, buf_slice(&url), token, false, err);
}

bool environment_add_sandboxed(struct environment *environment, const json_t *token,
                               uint16_t proxy_port, const char *bundle_file, struct err *err)
{
    OWNED(buf_free) struct buf url = BUF(VALUE_MAX_LEN);
    char proxy[sizeof "http://127.0.0.1:65535"];

    snprintf(proxy, sizeof proxy, "http://127.0.0.1:%u", proxy_port);
    return set_token(environment, token, bundle_file, err) &&
           set_agent_url(environment, slice_of(proxy), err) &&
           add_password(proxy, token, &url, err) &&
           set_proxy(environment, buf_slice(&url), token, true, err);
}

bool environment_is_loopback(const char *host)
{
    for (size_t i = 0; i < COUNT(loopbacks); i++) {
        if (strcmp(host, loopbacks[i].as_host) == 0)
            return true;
    }
    return false;
}

bool environment_takes_path(const char *path)
{
    OWNED(buf_free) struct buf escaped = BUF(PATH_MAX - 1);

    terminal_escape(slice_of(path), &escaped);
    return path[0] == '/' && buf_ok(&escaped) && escaped.len == strlen(path);
}

/* A request to a base URL must not go through the proxy to reach the proxy. */
static bool bypass_proxy_host(struct environment *environment, const json_t *token, struct err *err)
{
    OWNED(buf_free) struct buf direct = BUF(VALUE_MAX_LEN);
    struct url proxy;

    if (!url_parse(json_slice(json_object_get(token, "proxy_url")), &proxy, err))
        return fail_context(err, "the broker's proxy_url");
    if (environment_is_loopback(proxy.origin.host))
        return true;

    struct slice host = slice_of(proxy.origin.host);

    if (slice_take_prefix(&host, S("[")))
        host.len--;
    buf_add(&direct, slice_of(environment_get(environment, "no_proxy")));
    buf_printf(&direct, "%s%.*s", direct.len ? "," : "", SLICE_ARG(host));
    return (buf_ok(&direct) || fail_memory(err)) &&
           set_all(environment, no_proxy_variables, buf_slice(&direct), err);
}

bool environment_build_outside(const json_t *token, const char *ca_file, const char *stubs_at,
                               struct environment *out, struct err *err)
{
    const json_t *files = stubs_of(token);
    const char *name;
    json_t *url;

    if (!environment_build((char *[]){ NULL }, token, ca_file, out, err) ||
        !bypass_proxy_host(out, token, err))
        return false;
    for (size_t i = 0; stubs_at && i < json_array_size(files); i++) {
        if (!stub_set_variables(json_array_get(files, i), stubs_at, out, err))
            return false;
    }
    json_object_foreach (json_object_get(token, "base_urls"), name, url) {
        if (!environment_get(out, name) && !environment_set(out, name, json_slice(url), err))
            return false;
    }
    return environment_set(out, "LOCUM_TOKEN_ID", json_slice(json_object_get(token, "id")), err);
}

void environment_free(struct environment *environment)
{
    free(environment->items);
    arena_free(&environment->arena);
    *environment = (struct environment){ 0 };
}
