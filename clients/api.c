#include "clients/api.h"

#include <curl/curl.h>
#include <stdio.h>
#include <unistd.h>

#include "clients/progress.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/id.h"
#include "common/json_memory.h"

#define REQUEST_MAX_LEN (4 * MIB)
#define ANSWER_MAX_LEN (256 * MIB)
#define CONNECT_TIMEOUT_MS 10000L

const struct err_kind ERR_NOT_RUNNING = { "not_running", 503 };
const struct err_kind ERR_UNREACHABLE = { "broker_unreachable", 503 };

bool api_failure_may_pass(const struct err *err)
{
    return err->kind == &ERR_NOT_RUNNING || err->kind == &ERR_UNREACHABLE ||
           err->kind == &ERR_INTERNAL;
}

/* Each call has a connection of its own: libcurl then never resends a request, and leaves no
 * descriptor open for a child to inherit. */
struct exchange {
    const struct api *api;
    const char *bearer;
    struct progress progress;
    CURL *curl;
    struct curl_slist *headers;
    struct socket_name socket_name; /* of the local daemon */
    int socket;                     /* libcurl's, borrowed */
    struct buf url, request, answer;
    char failure[CURL_ERROR_SIZE];
};

static void exchange_free(struct exchange *exchange)
{
    progress_end(&exchange->progress);
    curl_easy_cleanup(exchange->curl);
    curl_slist_free_all(exchange->headers);
    socket_name_close(&exchange->socket_name);
    buf_free(&exchange->url);
    buf_free(&exchange->request);
    buf_free(&exchange->answer);
}

static bool peer_is_us(int fd)
{
    uid_t peer;

    return unix_peer_uid(fd, &peer) && peer == geteuid();
}

bool api_check_listening(const struct api *api, struct err *err)
{
    OWNED(fd_close) int fd = -1;

    if (!unix_connect(api->paths.admin_socket, &fd, err)) {
        if (err->kind != &ERR_NOT_FOUND)
            return false;
        err_set(err, &ERR_NOT_RUNNING, "the daemon is not running");
        if (api->paths.service)
            return fail_hint(err, "It is a service: 'systemctl status %s' says why.",
                             api->paths.service);
        return fail_hint(err, "It starts on first use, or with 'locum serve'.");
    }
    if (!peer_is_us(fd)) {
        err_set(err, &ERR_INVALID, "another user listens on %s", api->paths.admin_socket);
        return fail_hint(err, "Run this as that user, or set LOCUM_HOME to a folder of your own.");
    }
    return true;
}

static int note_socket(void *socket, curl_socket_t fd, curlsocktype purpose)
{
    (void)purpose;
    *(int *)socket = fd;
    return CURL_SOCKOPT_OK;
}

/* The socket's folder may be under /tmp, and a request may hold a secret. */
static int check_peer(void *socket, char *peer_ip, char *own_ip, int peer_port, int own_port)
{
    (void)peer_ip, (void)own_ip, (void)peer_port, (void)own_port;
    return peer_is_us(*(int *)socket) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static size_t keep_answer(char *bytes, size_t size, size_t count, void *answer)
{
    (void)size; /* always 1 */
    buf_add(answer, slice_make(bytes, count));
    return buf_ok(answer) ? count : 0;
}

static int while_waiting(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                         curl_off_t up)
{
    struct exchange *exchange = context;
    const struct api *api = exchange->api;

    (void)down_total, (void)down, (void)up_total, (void)up;
    if (api->timeout_ms == 0)
        progress_wait(&exchange->progress);
    return api->cancel && atomic_load(api->cancel);
}

#define SET(option, value) (curl_easy_setopt(exchange->curl, CURLOPT_##option, value) == CURLE_OK)

static bool set_local_options(struct exchange *exchange)
{
    return SET(PROXY, "") && SET(UNIX_SOCKET_PATH, exchange->socket_name.address.sun_path) &&
           SET(SOCKOPTFUNCTION, note_socket) && SET(SOCKOPTDATA, &exchange->socket) &&
           SET(PREREQFUNCTION, check_peer) && SET(PREREQDATA, &exchange->socket);
}

static bool set_remote_options(struct exchange *exchange, const struct api *api)
{
    return SET(HTTPAUTH, CURLAUTH_BEARER) && SET(XOAUTH2_BEARER, exchange->bearer) &&
           SET(CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS) && (!api->is_loopback || SET(PROXY, "")) &&
           (!api->ca_file || (SET(CAINFO, api->ca_file) && SET(CAPATH, NULL)));
}

static bool set_body_options(struct exchange *exchange)
{
    exchange->headers = curl_slist_append(NULL, "Content-Type: application/json");
    return exchange->headers && curl_slist_append(exchange->headers, "Expect:") &&
           SET(HTTPHEADER, exchange->headers) && SET(POSTFIELDS, exchange->request.ptr) &&
           SET(POSTFIELDSIZE, (long)exchange->request.len);
}

static bool set_options(struct exchange *exchange, const struct api *api, const char *method)
{
    const char *url = buf_string(&exchange->url);

    return url && SET(URL, url) && SET(CUSTOMREQUEST, method) && SET(NOSIGNAL, 1L) &&
           SET(USERAGENT, "locum/" LOCUM_VERSION) && SET(TIMEOUT_MS, api->timeout_ms) &&
           SET(ERRORBUFFER, exchange->failure) && SET(WRITEFUNCTION, keep_answer) &&
           SET(WRITEDATA, &exchange->answer) &&
           (api->url ? set_remote_options(exchange, api) : set_local_options(exchange)) &&
           (exchange->request.len == 0 || set_body_options(exchange)) &&
           SET(XFERINFOFUNCTION, while_waiting) && SET(XFERINFODATA, exchange) &&
           SET(NOPROGRESS, 0L);
}

static void add_query(const json_t *members, struct buf *url)
{
    const char *key, *separator = "?";
    json_t *value;

    json_object_foreach ((json_t *)members, key, value) {
        buf_printf(url, "%s%s=", separator, key);
        if (json_is_string(value))
            percent_encode(json_slice(value), "", url);
        else
            json_write(value, url);
        separator = "&";
    }
}

static bool build_request(struct exchange *exchange, const struct api *api, const char *method,
                          const char *path, const json_t *members, struct err *err)
{
    buf_printf(&exchange->url, "%s%s", api->url ? api->url : "http://localhost", path);
    if (strcmp(method, "GET") == 0 || strcmp(method, "DELETE") == 0)
        add_query(members, &exchange->url);
    else if (members)
        json_write(members, &exchange->request);
    else
        buf_add_string(&exchange->request, "{}");
    if (!buf_ok(&exchange->url) || !buf_ok(&exchange->request))
        return fail(err, &ERR_TOO_LARGE, "the request is larger than %zu bytes", REQUEST_MAX_LEN);

    exchange->curl = curl_easy_init();
    if (!exchange->curl || !set_options(exchange, api, method))
        return fail(err, &ERR_INTERNAL, "cannot set up libcurl");
    return true;
}

static bool report_unreachable(const struct exchange *exchange, const struct api *api,
                               CURLcode code, struct err *err)
{
    const char *cause = exchange->failure[0] ? exchange->failure : curl_easy_strerror(code);

    if (!buf_ok(&exchange->answer))
        return fail(err, &ERR_TOO_LARGE, "the answer is larger than %zu bytes", ANSWER_MAX_LEN);
    if (!api->url) {
        err_set(err, &ERR_UNREACHABLE, "the daemon did not answer: %s", cause);
        return fail_hint(err, "See 'locum status', and the log in %s.", api->paths.log_file);
    }
    err_set(err, code == CURLE_COULDNT_CONNECT ? &ERR_NOT_RUNNING : &ERR_UNREACHABLE,
            "cannot reach the broker at %s: %s", api->url, cause);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail_hint(err, "Set LOCUM_CA_FILE to the CA of the broker's certificate.");
    return fail_hint(err, "Check LOCUM_URL, and that the broker is running.");
}

bool problem_read(const json_t *problem, const struct err_kind *kind, struct err *err)
{
    const char *detail = json_string_value(json_object_get(problem, "detail"));

    if (!detail)
        return false;
    err_set(err, kind, "%s", detail);
    err_set_hint(err, "%.*s", SLICE_ARG(json_slice(json_object_get(problem, "hint"))));
    return true;
}

static const struct err_kind *kind_of_problem(const json_t *problem, long status)
{
    /* After a sleep, a child's renewal may come just before its parent's. */
    if (slice_is(json_slice(json_object_get(problem, "code")), "parent_expired"))
        return &ERR_INTERNAL;
    if (status == 404)
        return &ERR_NOT_FOUND;
    if (status == 409)
        return &ERR_CONFLICT;
    return status >= 500 || status == 408 || status == 429 ? &ERR_INTERNAL : &ERR_INVALID;
}

static bool read_answer(const struct exchange *exchange, json_t **answer, struct err *err)
{
    OWNED(json_release) json_t *parsed = NULL;
    long status = 0;

    if (curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status) != CURLE_OK)
        return fail(err, &ERR_INTERNAL, "libcurl gave no status");
    /* An audited path may hold a NUL, which json_parse refuses. */
    if (!json_try_parse(status == 204 ? S("{}") : buf_slice(&exchange->answer), JSON_ALLOW_NUL,
                        &parsed, NULL, err))
        return false;
    if (status / 100 == 2 && json_is_object(parsed)) {
        *answer = json_incref(parsed);
        return true;
    }
    if (problem_read(parsed, kind_of_problem(parsed, status), err))
        return false;
    err_set(err, &ERR_UNREACHABLE, "the answer, with status %ld, is not a Locum broker's", status);
    return fail_hint(err, "Check that LOCUM_URL is the api_url that 'locum status' shows there.");
}

static const char *bearer_for(const struct api *api, const char *path)
{
    const struct renewal_key *renewal = api->renewal;

    return renewal && renewal->key[0] && strstr(path, renewal->token_id) ? renewal->key : api->key;
}

static bool take_renewal_key(const struct api *api, json_t *answer, struct err *err)
{
    struct slice key = json_slice(json_object_get(answer, "renewal_key"));
    struct renewal_key *renewal = api->renewal;

    if (renewal && key.len &&
        !(slice_is_token(key) &&
          slice_to_string(json_slice(json_object_get(answer, "id")), renewal->token_id,
                          sizeof renewal->token_id) &&
          slice_to_string(key, renewal->key, sizeof renewal->key)))
        return fail(err, &ERR_INTERNAL, "the broker's answer has a malformed renewal key");
    json_object_del(answer, "renewal_key");
    return true;
}

bool api_call(const struct api *api, const char *method, const char *path, const json_t *members,
              json_t **answer, struct err *err)
{
    OWNED(exchange_free)
    struct exchange exchange = {
        .api = api,
        .bearer = bearer_for(api, path),
        .progress = { .label = "Waiting for the broker" },
        .socket_name = SOCKET_NAME_NONE,
        .socket = -1,
        .url = BUF(REQUEST_MAX_LEN),
        .request = BUF(REQUEST_MAX_LEN),
        .answer = BUF(ANSWER_MAX_LEN),
    };
    CURLcode code;

    *answer = NULL;
    /* libcurl would not say why it cannot connect. */
    if (!api->url && (!api_check_listening(api, err) ||
                      !socket_name_open(api->paths.admin_socket, &exchange.socket_name, err)))
        return false;
    if (!build_request(&exchange, api, method, path, members, err))
        return false;
    code = curl_easy_perform(exchange.curl);
    if (code != CURLE_OK)
        return report_unreachable(&exchange, api, code, err);
    if (read_answer(&exchange, answer, err) && take_renewal_key(api, *answer, err))
        return true;
    json_release(answer);
    return false;
}

bool api_call_item(const struct api *api, const char *method, const char *collection,
                   const char *name, const char *action, const json_t *members, json_t **answer,
                   struct err *err)
{
    char path[256];

    *answer = NULL;
    /* No character of a valid name means anything in a path. */
    if (!name_check("secret, scope, identity or token", slice_of(name), true, err))
        return false;
    snprintf(path, sizeof path, "%s/%s%s%s", collection, name, action ? "/" : "",
             action ? action : "");
    return api_call(api, method, path, members, answer, err);
}
