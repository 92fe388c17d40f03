#include "broker/fetch.h"

#include <curl/curl.h>
#include <openssl/x509.h>
#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#include "broker/http.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/textfile.h"

#define HEADER_MAX_LEN (64 * KIB)
#define ANSWER_HEAD_MAX_LEN (128 * KIB) /* older libcurls have no limit */
#define ROOTS_MAX_SIZE (16 * MIB)
#define DEFAULT_TIMEOUT_MS (30 * SECOND_MS)

struct transfer {
    const struct fetch_request *request;
    struct fetch_answer *answer;
    CURL *easy;
    struct curl_slist *headers, *parent_headers, *connect_to, *resolve;
    struct buf roots; /* PEM */
    size_t head_len;
    struct url url;
    struct egress egress; /* with Locum's own ports */
    const struct parent *parent;
    struct err refusal; /* our own reason not to go on; its kind is NULL if there was none */
};

static void list_wipe_free(struct curl_slist *list)
{
    for (const struct curl_slist *item = list; item; item = item->next)
        sodium_memzero(item->data, strlen(item->data));
    curl_slist_free_all(list);
}

static void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    list_wipe_free(transfer->headers);
    list_wipe_free(transfer->parent_headers);
    curl_slist_free_all(transfer->connect_to);
    curl_slist_free_all(transfer->resolve);
    buf_free(&transfer->roots);
}

/* Empties line. */
static bool list_add(struct curl_slist **list, struct buf *line)
{
    const char *text = buf_string(line);
    struct curl_slist *longer = text ? curl_slist_append(*list, text) : NULL;

    buf_clear(line);
    if (longer)
        *list = longer;
    return longer != NULL;
}

static bool add_header(struct curl_slist **list, const char *name, const char *value)
{
    OWNED(buf_free) struct buf line = BUF(HEADER_MAX_LEN);

    buf_printf(&line, "%s: %s", name, value ? value : "");
    return value && list_add(list, &line);
}

static bool is_printable_ascii(struct slice text)
{
    return printable_ascii_len(text) == text.len;
}

bool fetch_check_url(struct slice text, struct url *out, struct err *err)
{
    if ((slice_starts(text, S("https://")) || slice_starts(text, S("http://"))) &&
        text.len <= FETCH_URL_MAX_LEN && is_printable_ascii(text) && !slice_has(text, ' ') &&
        url_parse(text, out, err))
        return true;
    return fail(err, &ERR_INVALID,
                "the URL must be http[s]://HOST[:PORT][/PATH], in ASCII, of 8 KiB at most");
}

/* The way there. */

static bool guard_permits(struct transfer *transfer, const struct address *address)
{
    if (egress_permits(&transfer->egress, address, true, &transfer->refusal))
        return true;
    return fail_hint(&transfer->refusal, "Check the URL. A private address must be listed under "
                                         "egress.allow_private in config.json.");
}

/* The guard sees the very address that is dialled. The admin chose the parent, so that may be
 * anywhere but here. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
    struct transfer *transfer = context;
    struct address address;

    (void)purpose;
    if (!address_from_socket(&to->addr, &address) ||
        (transfer->parent ? egress_is_own(&transfer->egress, &address, true)
                          : !guard_permits(transfer, &address)))
        return CURL_SOCKET_BAD;
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

static bool route_by_parent(struct transfer *transfer)
{
    OWNED(buf_free) struct buf text = BUF(KIB);
    const struct parent *parent = transfer->parent;
    struct address address = { .port = parent->origin.port };
    char ip[ADDRESS_TEXT_SIZE];

    if (egress_find_mapping(&transfer->egress, &parent->origin) &&
        egress_known_address(&transfer->egress, &parent->origin, &address)) {
        address_format_ip(&address, ip);
        buf_printf(&text, "%s:%u:%s", parent->origin.host, address.port, ip);
        if (!list_add(&transfer->resolve, &text))
            return false;
    }
    buf_printf(&text, "%s://%s:%u", parent->origin.tls ? "https" : "http", parent->origin.host,
               address.port);
    return (!parent->login ||
            add_header(&transfer->parent_headers, "Proxy-Authorization", parent->login)) &&
           buf_string(&text) && !curl_easy_setopt(transfer->easy, CURLOPT_PROXY, text.ptr) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_NOPROXY, "") &&
           !curl_easy_setopt(transfer->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_PROXYHEADER, transfer->parent_headers) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_RESOLVE, transfer->resolve);
}

static bool route(struct transfer *transfer, const struct config *config)
{
    OWNED(buf_free) struct buf line = BUF(KIB);
    struct egress *egress = &transfer->egress;
    char text[ADDRESS_TEXT_SIZE];
    struct address known;

    *egress = config->egress;
    config_own_addresses(config, egress);
    transfer->parent = parents_choose(&egress->parents, &transfer->url.origin);

    if (egress_known_address(egress, &transfer->url.origin, &known)) {
        address_format(&known, text);
        buf_printf(&line, "::%s", text);
        if (!guard_permits(transfer, &known) || !list_add(&transfer->connect_to, &line))
            return false;
    }
    return !curl_easy_setopt(transfer->easy, CURLOPT_CONNECT_TO, transfer->connect_to) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_OPENSOCKETDATA, transfer) &&
           (transfer->parent ? route_by_parent(transfer)
                             : !curl_easy_setopt(transfer->easy, CURLOPT_PROXY, ""));
}

/* libcurl takes roots in place of its bundle, not besides, so the system's come first. */
static bool read_roots(const struct egress *egress, struct buf *roots, struct err *err)
{
    const char *system = getenv(X509_get_default_cert_file_env());

    system = system ? system : X509_get_default_cert_file();
    if (!file_read(system, roots, err) && err->kind != &ERR_NOT_FOUND)
        return false;
    for (size_t i = 0; i < egress->ca_file_count; i++) {
        buf_add_byte(roots, '\n');
        if (!textfile_read(egress->ca_files[i], roots, err))
            return false;
    }
    return true;
}

static bool trust(struct transfer *transfer)
{
    struct curl_blob roots = { transfer->roots.ptr, transfer->roots.len, CURL_BLOB_NOCOPY };

    return !curl_easy_setopt(transfer->easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           (roots.len == 0 ||
            (!curl_easy_setopt(transfer->easy, CURLOPT_CAINFO_BLOB, &roots) &&
             !curl_easy_setopt(transfer->easy, CURLOPT_PROXY_CAINFO_BLOB, &roots)));
}

/* The request. */

/* The host as the guard reads it, which libcurl cannot then read in another way. */
static bool set_url(struct transfer *transfer)
{
    OWNED(buf_free) struct buf text = BUF(2 * FETCH_URL_MAX_LEN);
    const struct url *url = &transfer->url;

    buf_printf(&text, "%s://%s:%u%.*s%.*s", url->origin.tls ? "https" : "http", url->origin.host,
               url->origin.port, SLICE_ARG(url->path), SLICE_ARG(url->query));
    return buf_string(&text) && !curl_easy_setopt(transfer->easy, CURLOPT_URL, text.ptr);
}

static bool set_headers(struct transfer *transfer)
{
    const struct fetch_header *headers = transfer->request->headers;

    for (size_t i = 0; i < FETCH_MAX_HEADERS && headers[i].name; i++) {
        if (!is_printable_ascii(slice_of(headers[i].value)))
            return fail(&transfer->refusal, &ERR_INVALID, "the header %s must be printable ASCII",
                        headers[i].name);
        if (!add_header(&transfer->headers, headers[i].name, headers[i].value))
            return false;
    }
    return add_header(&transfer->headers, "User-Agent", "Locum/" LOCUM_VERSION) &&
           add_header(&transfer->headers, "Expect", "") &&
           !curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
}

static bool set_body(struct transfer *transfer)
{
    struct slice body = transfer->request->body.ptr ? transfer->request->body : S("");

    return transfer->request->is_get ||
           (!curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDSIZE, (long)body.len) &&
            !curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDS, body.ptr));
}

/* The answer. */

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type */
static size_t take_header(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct fetch_answer *answer = transfer->answer;
    struct slice line = text_without_line_end(slice_make(bytes, size * count));
    char date[64];

    if (slice_take_prefix_nocase(&line, S("date:")) && slice_to_string(line, date, sizeof(date))) {
        time_t seconds = curl_getdate(date, NULL);

        answer->date_ms = seconds > 0 && seconds < INT64_MAX / SECOND_MS ? seconds * SECOND_MS : 0;
    }
    transfer->head_len += size * count;
    return transfer->head_len <= ANSWER_HEAD_MAX_LEN ? size * count : 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type */
static size_t take_body(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *body = context;

    if (body->limit > 0)
        buf_add(body, slice_make(bytes, size * count));
    return buf_ok(body) ? size * count : 0;
}

static int is_cancelled(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent)
{
    const struct fetch_request *request = ((const struct transfer *)context)->request;

    (void)to_get, (void)got, (void)to_send, (void)sent;
    return request->cancelled && atomic_load(request->cancelled);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type */
static int note_sending(void *answer, char *peer, char *local, int peer_port, int local_port)
{
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    ((struct fetch_answer *)answer)->was_sent = true;
    return CURL_PREREQFUNC_OK;
}

static bool watch(struct transfer *transfer)
{
    int64_t timeout_ms = transfer->request->timeout_ms;
    CURL *easy = transfer->easy;

    return !curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS,
                             (long)(timeout_ms > 0 ? timeout_ms : DEFAULT_TIMEOUT_MS)) &&
           !curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, note_sending) &&
           !curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer->answer) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_header) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_body) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer->answer->body) &&
           !curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L) &&
           !curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, is_cancelled) &&
           !curl_easy_setopt(easy, CURLOPT_XFERINFODATA, transfer);
}

static bool fail_unanswered(const struct transfer *transfer, CURLcode result, struct err *err)
{
    long parent_status = 0;

    /* Any other result means that the guard let another address of the host through. */
    if (transfer->refusal.kind &&
        (result == CURLE_FAILED_INIT || result == CURLE_COULDNT_CONNECT)) {
        *err = transfer->refusal;
        return false;
    }
    if (!buf_ok(&transfer->answer->body) && !transfer->answer->body.overflowed)
        return fail_memory(err);
    if (result == CURLE_WRITE_ERROR) {
        err_set(err, &ERR_UNAVAILABLE, "its answer is longer than %zu bytes",
                buf_ok(&transfer->answer->body) ? ANSWER_HEAD_MAX_LEN
                                                : transfer->answer->body.limit);
        return fail_hint(err, "Check the URL.");
    }
    if (!curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_CONNECTCODE, &parent_status) &&
        parent_status >= 300) {
        err_set(err, &ERR_UNAVAILABLE, "the parent proxy answered %ld", parent_status);
        return fail_hint(err, "Check egress.proxy in config.json.");
    }
    err_set(err, &ERR_UNAVAILABLE, "%s", curl_easy_strerror(result));
    return fail_hint(err, "%s",
                     result == CURLE_PEER_FAILED_VERIFICATION
                         ? "If a private CA signs it, add that to egress.ca_files in config.json."
                         : "Check the URL, the network and egress.proxy.");
}

static bool perform(struct transfer *transfer, const struct config *config, struct err *err)
{
    struct fetch_answer *answer = transfer->answer;
    CURLcode result = CURLE_FAILED_INIT;
    curl_off_t seconds = 0;
    long status = 0;

    if (set_url(transfer) && set_headers(transfer) && set_body(transfer) && watch(transfer) &&
        trust(transfer) && route(transfer, config))
        result = curl_easy_perform(transfer->easy);
    if (curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status) || status < 200 ||
        (result != CURLE_OK && answer->body.limit > 0))
        return fail_unanswered(transfer, result, err);
    answer->status = (unsigned)status;
    if (!curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds) && seconds > 0)
        answer->retry_after_ms = seconds < DAY_MS / SECOND_MS ? seconds * SECOND_MS : DAY_MS;
    return true;
}

static bool libcurl_is_ready;

static void ready_libcurl(void)
{
    libcurl_is_ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

bool fetch(const struct config *config, const struct fetch_request *request,
           struct fetch_answer *answer, struct err *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    OWNED(transfer_free)
    struct transfer transfer = { request, answer, .roots = BUF(ROOTS_MAX_SIZE) };

    fetch_answer_free(answer);
    if (!fetch_check_url(slice_of(request->url), &transfer.url, err))
        return false;
    if (pthread_once(&once, ready_libcurl) == 0 && libcurl_is_ready)
        transfer.easy = curl_easy_init();
    if (!transfer.easy)
        return fail(err, &ERR_UNAVAILABLE, "cannot set up libcurl");
    if (!read_roots(&config->egress, &transfer.roots, err)) {
        err->kind = &ERR_UNAVAILABLE;
        return fail_hint(err, "Check egress.ca_files in config.json.");
    }
    return perform(&transfer, config, err) || fail_context(err, "%s", transfer.url.origin.host);
}

void fetch_answer_free(struct fetch_answer *answer)
{
    buf_free(&answer->body);
    *answer = FETCH_ANSWER(answer->body.limit);
}
