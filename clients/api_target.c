/* Which broker the environment names. */
#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/api.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/policy/host.h"
#include "common/textfile.h"

#define CALL_TIMEOUT_MS MINUTE_MS
#define KEY_FILE_MAX_LEN (64 * KIB) /* the longest OIDC token, in UTF-16 */
#define OIDC_TOKEN_MAX_LEN (16 * KIB)
#define URL_MAX_LEN (2 * KIB)

struct key_file {
    const char *variable, *named_by, *holds, *hint;
};

static const struct key_file IDENTITY_KEY = {
    "LOCUM_KEY_FILE",
    "LOCUM_KEY_FILE",
    "a key",
    "LOCUM_KEY_FILE names a file with the one line that 'locum identity add' printed.",
};
static const struct key_file OIDC_TOKEN = {
    "LOCUM_OIDC_TOKEN_FILE",
    "--oidc-token-file or LOCUM_OIDC_TOKEN_FILE",
    "an OIDC token",
    "It must hold the JWT alone: three parts with dots between, and no JSON around them.",
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

static bool host_is_loopback(const char *host)
{
    struct address address;

    return strcmp(host, "localhost") == 0 ||
           (address_parse_ip(slice_of(host), &address) && address_is_loopback(&address));
}

static bool read_url(struct api *api, const char *text, struct err *err)
{
    OWNED(buf_free) struct buf rebuilt = BUF(URL_MAX_LEN);
    struct url url;

    /* The parser's message is dropped, since the URL may hold a password. */
    if (!url_parse(slice_of(text), &url, err) || url.query.len) {
        err_set(err, &ERR_INVALID, "LOCUM_URL is not the URL of a broker");
        return fail_hint(err, "Write it as https://HOST[:PORT], or unset it for the local daemon.");
    }
    api->is_loopback = host_is_loopback(url.origin.host);
    if (!url.origin.tls && !api->is_loopback) {
        err_set(err, &ERR_INVALID, "LOCUM_URL is plain http, which would expose the key");
        return fail_hint(err, "Use https://. Only a loopback address may go without TLS.");
    }
    if (slice_ends(url.path, S("/")))
        url.path.len--;

    /* libcurl gets the host that was judged here, not its own reading of the text. */
    buf_printf(&rebuilt, "%s://%s:%u%.*s", url.origin.tls ? "https" : "http", url.origin.host,
               url.origin.port, SLICE_ARG(url.path));
    if (!buf_ok(&rebuilt))
        return fail(err, &ERR_INVALID, "LOCUM_URL is longer than %zu bytes", URL_MAX_LEN);
    api->url = arena_string(&api->arena, buf_slice(&rebuilt));
    return api->url || fail_memory(err);
}

static bool fits(const struct key_file *kind, struct slice key)
{
    /* An identity's key must not pass for an OIDC token, or a job would rely on a lasting key. */
    return slice_is_token(key) &&
           (kind != &OIDC_TOKEN || (slice_has(key, '.') && key.len <= OIDC_TOKEN_MAX_LEN));
}

/* Once only, so that it may be a pipe. */
static bool read_key(struct api *api, const struct key_file *kind, struct err *err)
{
    const char *path = variable(kind->variable);
    OWNED(buf_free) struct buf text = BUF(KEY_FILE_MAX_LEN);
    struct slice key;

    if (!textfile_read(path, &text, err)) {
        bool missing = access(path, F_OK) != 0 && errno != EACCES;

        /* Unquoted, as the variable may have been given the key itself. */
        if (missing)
            err_set(err, &ERR_INVALID, "the file that %s names does not exist", kind->named_by);
        return missing ? false : fail_context(err, "%s", kind->named_by);
    }
    key = slice_trim_lines(buf_slice(&text));
    if (!fits(kind, key)) {
        err_set(err, &ERR_INVALID, "%s does not hold %s", path, kind->holds);
        return fail_hint(err, "%s", kind->hint);
    }
    api->key = arena_string(&api->arena, key);
    return api->key || fail_memory(err);
}

static const struct key_file *chosen_key_file(void)
{
    return variable(OIDC_TOKEN.variable) ? &OIDC_TOKEN : &IDENTITY_KEY;
}

bool api_key_is_piped(void)
{
    const char *path = variable(chosen_key_file()->variable);
    struct stat status;

    return path && stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

bool api_open(struct api *out, struct err *err)
{
    const struct key_file *kind = chosen_key_file();
    const char *url = variable("LOCUM_URL"), *key_file = variable(kind->variable);

    *out = (struct api){ .timeout_ms = CALL_TIMEOUT_MS };
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, &ERR_INTERNAL, "cannot initialise libcurl");
    if (!url && !key_file)
        return paths_find(&out->paths, err);
    /* With half of the pair ignored, a command meant for an agent would run as the local admin. */
    if (!url || !key_file) {
        err_set(err, &ERR_INVALID, "%s is set, but %s is not", url ? "LOCUM_URL" : kind->named_by,
                url ? "LOCUM_KEY_FILE" : "LOCUM_URL");
        return fail_hint(err, "Set both to use another broker, or neither for the local daemon.");
    }
    if (kind == &OIDC_TOKEN) {
        if (variable(IDENTITY_KEY.variable)) {
            err_set(err, &ERR_INVALID, "both LOCUM_KEY_FILE and LOCUM_OIDC_TOKEN_FILE are set");
            return fail_hint(err, "Unset one.");
        }
        out->renewal = arena_alloc(&out->arena, 1, sizeof *out->renewal);
        if (!out->renewal)
            return fail_memory(err);
    }
    out->ca_file = variable("LOCUM_CA_FILE");
    return read_url(out, url, err) && read_key(out, kind, err);
}

bool api_use_oidc_token(const char *path, struct err *err)
{
    if (!path)
        return true;
    /* A script's unset variable must not make it the local admin. */
    if (!path[0])
        return fail(err, &ERR_INVALID, "--oidc-token-file is empty");
    return (setenv(OIDC_TOKEN.variable, path, 1) == 0 && unsetenv(IDENTITY_KEY.variable) == 0) ||
           fail_errno(err, "cannot change the environment");
}

void api_close(struct api *api)
{
    paths_free(&api->paths);
    arena_free(&api->arena);
    *api = (struct api){ 0 };
}
