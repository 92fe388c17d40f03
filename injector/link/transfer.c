#include "injector/link/transfer.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/file.h"
#include "injector/errors.h"

#define TERM_CHECK_MS 100
/* Well short of when a broker or a load balancer closes an idle connection. */
#define IDLE_KEPT_SECONDS 20L

#define SET(option, value) (curl_easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)

struct transfer {
    struct brokers *brokers; /* NULL on the private socket */
    CURLM *multi; /* rather than curl_easy_perform(), which another thread cannot interrupt */
    CURL *easy;
    struct curl_slist *json_headers, *bytes_headers;
    struct socket_name socket;
    unsigned term; /* in which its connection was made */
    struct attempt *attempt;
    char cause[CURL_ERROR_SIZE];
    atomic_bool cancelled;
};

static size_t collect(char *bytes, size_t size, size_t count, void *out)
{
    buf_add(out, slice_make(bytes, size * count));
    return buf_ok(out) ? size * count : 0;
}

/* libcurl calls it before each sending, and sends again by itself if a kept connection dies with
 * no answer. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's */
static int before_sending(void *context, char *peer, char *own, int peer_port, int own_port)
{
    struct transfer *transfer = context;
    struct attempt *attempt = transfer->attempt;
    struct address address;

    (void)own, (void)peer_port, (void)own_port;
    if (attempt->was_sent && !attempt->is_repeatable)
        return CURL_PREREQFUNC_ABORT;
    attempt->was_sent = true;
    if (transfer->brokers && address_parse_ip(slice_of(peer), &address))
        broker_ports_add_host(transfer->brokers->ports, &address);
    return CURL_PREREQFUNC_OK;
}

static struct curl_slist *make_headers(const char *content_type, const char *instance)
{
    struct curl_slist *list = curl_slist_append(NULL, content_type);
    char named[ID_SIZE + sizeof("Locum-Instance: ")];

    snprintf(named, sizeof(named), "Locum-Instance: %s", instance);
    if (list && curl_slist_append(list, "Expect:") && curl_slist_append(list, named))
        return list;
    curl_slist_free_all(list);
    return NULL;
}

static bool set_up_tls(struct transfer *transfer)
{
    const struct buf *roots = &transfer->brokers->roots;
    struct curl_blob blob = { roots->ptr, roots->len, CURL_BLOB_NOCOPY };

#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Or a name server that does not answer would hold the thread past its deadline. */
    if (!SET(QUICK_EXIT, 1L))
        return false;
#endif
    return SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(MAXAGE_CONN, IDLE_KEPT_SECONDS) &&
           (roots->len == 0 || (SET(CAINFO, NULL) && SET(CAPATH, NULL) && SET(CAINFO_BLOB, &blob)));
}

static bool set_up(struct transfer *transfer, const struct link_target *target, struct err *err)
{
    if (!target->brokers && !socket_name_open(target->socket_path, &transfer->socket, err))
        return false;
    transfer->brokers = target->brokers;
    transfer->multi = curl_multi_init();
    transfer->easy = curl_easy_init();
    transfer->json_headers = make_headers("Content-Type: application/json", target->instance);
    transfer->bytes_headers =
        make_headers("Content-Type: application/octet-stream", target->instance);

    /* An empty proxy overrides the environment's. */
    bool ok = transfer->multi && transfer->easy && transfer->json_headers &&
              transfer->bytes_headers &&
              curl_multi_setopt(transfer->multi, CURLMOPT_MAXCONNECTS, 1L) == CURLM_OK &&
              SET(PROXY, "") && SET(NOSIGNAL, 1L) && SET(HTTPAUTH, CURLAUTH_BEARER) &&
              SET(XOAUTH2_BEARER, target->key) && SET(WRITEFUNCTION, collect) &&
              SET(PREREQFUNCTION, before_sending) && SET(PREREQDATA, transfer) &&
              SET(ERRORBUFFER, transfer->cause) &&
              (target->brokers ? set_up_tls(transfer)
                               : SET(UNIX_SOCKET_PATH, transfer->socket.address.sun_path));
    return ok || fail(err, &ERR_INTERNAL, "cannot set up libcurl");
}

bool transfer_open(const struct link_target *target, struct transfer **out, struct err *err)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return fail_memory(err);
    (*out)->socket = SOCKET_NAME_NONE;
    if (set_up(*out, target, err))
        return true;
    transfer_close(out);
    return false;
}

void transfer_close(struct transfer **transfer)
{
    if (!*transfer)
        return;
    curl_easy_cleanup((*transfer)->easy);
    curl_multi_cleanup((*transfer)->multi);
    curl_slist_free_all((*transfer)->json_headers);
    curl_slist_free_all((*transfer)->bytes_headers);
    socket_name_close(&(*transfer)->socket);
    free(*transfer);
    *transfer = NULL;
}

void transfer_cancel(struct transfer *transfer)
{
    atomic_store(&transfer->cancelled, true);
    curl_multi_wakeup(transfer->multi);
}

bool transfer_is_cancelled(struct transfer *transfer)
{
    return atomic_load(&transfer->cancelled);
}

void transfer_pause(struct transfer *transfer, int64_t ms)
{
    if (!transfer_is_cancelled(transfer) &&
        curl_multi_poll(transfer->multi, NULL, 0, (int)ms, NULL) != CURLM_OK)
        clock_sleep_ms(ms);
}

static bool is_worth_waiting(struct transfer *transfer)
{
    const struct attempt *attempt = transfer->attempt;

    return !transfer_is_cancelled(transfer) &&
           (!attempt->follows_lease || (attempt->was_sent && !attempt->is_repeatable) ||
            brokers_chosen(transfer->brokers).term == transfer->term);
}

static CURLcode perform(struct transfer *transfer)
{
    int poll_ms = transfer->attempt->follows_lease ? TERM_CHECK_MS : (int)SECOND_MS;
    CURLcode result = CURLE_ABORTED_BY_CALLBACK;
    int running = 1, queued = 0;

    if (curl_multi_add_handle(transfer->multi, transfer->easy) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    while (is_worth_waiting(transfer) &&
           curl_multi_perform(transfer->multi, &running) == CURLM_OK && running &&
           curl_multi_poll(transfer->multi, NULL, 0, poll_ms, NULL) == CURLM_OK)
        continue;

    const CURLMsg *message = curl_multi_info_read(transfer->multi, &queued);
    if (message && message->msg == CURLMSG_DONE)
        result = message->data.result;
    curl_multi_remove_handle(transfer->multi, transfer->easy);
    return result;
}

static bool fail_with_cause(const struct transfer *transfer, CURLcode result, struct err *err)
{
    const char *cause = transfer->cause[0] ? transfer->cause : curl_easy_strerror(result);

    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
        err_set(err, &ERR_BROKER_UNAVAILABLE, "the broker's certificate is not trusted: %s", cause);
        return fail_hint(err, "It must name the host in join.brokers, and be signed by a CA in "
                              "join.ca_file.");
    }
    /* libcurl's longer causes tell the time taken, so the same fault would never read the same. */
    err_set(err, &ERR_BROKER_UNAVAILABLE, "the broker does not answer: %s",
            result == CURLE_ABORTED_BY_CALLBACK ? "the call was broken off"
                                                : curl_easy_strerror(result));
    if (transfer->brokers && !transfer->attempt->was_sent)
        err_set_hint(err, "Check that it runs, and that join.brokers has its link.listen.");
    return false;
}

bool transfer_run(struct transfer *transfer, struct attempt *attempt, struct buf *received,
                  struct err *err)
{
    const struct brokers *brokers = transfer->brokers;
    unsigned term = brokers ? brokers_chosen(brokers).term : 0;
    bool is_stale = attempt->follows_lease && term != transfer->term;
    char url[ORIGIN_TEXT_SIZE + 128];

    attempt->was_sent = false;
    attempt->status = 0;
    transfer->attempt = attempt;
    transfer->term = term;
    transfer->cause[0] = '\0';
    snprintf(url, sizeof(url), "%s/link/v1/%s",
             brokers ? brokers->join->brokers[attempt->broker].url : "http://broker",
             attempt->route);
    if (!SET(URL, url) ||
        !SET(HTTPHEADER, attempt->is_json ? transfer->json_headers : transfer->bytes_headers) ||
        !SET(POSTFIELDSIZE_LARGE, (curl_off_t)attempt->body.len) ||
        !SET(POSTFIELDS, attempt->body.ptr) || !SET(WRITEDATA, received) ||
        !SET(FRESH_CONNECT, (long)is_stale) || !SET(TIMEOUT_MS, (long)attempt->timeout_ms))
        return fail_memory(err);

    CURLcode result = perform(transfer);
    if (result == CURLE_OK)
        result = curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &attempt->status);
    return result == CURLE_OK || fail_with_cause(transfer, result, err);
}
