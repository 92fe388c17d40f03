/* Exchanges with the brokers that a remote injector joins, over TLS. */
#include <curl/curl.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "injector/errors.h"
#include "injector/link/transfer.h"
#include "injector/resolver.h"

#define TERM_CHECK_MS 100
/* Well short of when a broker or a load balancer closes an idle connection. */
#define IDLE_KEPT_SECONDS 20L

#define SET(option, value) (curl_easy_setopt(transfer->easy, CURLOPT_##option, value) == CURLE_OK)

struct remote_transfer {
    struct transfer base;
    struct brokers *brokers;
    CURLM *multi; /* rather than curl_easy_perform(), which another thread cannot interrupt */
    CURL *easy;
    struct curl_slist *json_headers, *bytes_headers;
    struct curl_slist login; /* put before either; libcurl would keep a copy of a bearer option */
    struct curl_slist *addresses; /* of the name last looked up, for CURLOPT_RESOLVE */
    bool needs_addresses;
    unsigned term; /* in which its connection was made */
    struct attempt *attempt;
    char cause[CURL_ERROR_SIZE];
};

/* libcurl may keep the buffer that it lends, but never reads those bytes again. */
static size_t collect(char *bytes, size_t size, size_t count, void *out)
{
    buf_add(out, slice_make(bytes, size * count));
    explicit_bzero(bytes, size * count);
    return buf_ok(out) ? size * count : 0;
}

/* libcurl calls it before each sending, and sends again by itself if a kept connection dies with
 * no answer. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libcurl's */
static int before_sending(void *context, char *peer, char *own, int peer_port, int own_port)
{
    struct remote_transfer *transfer = context;
    struct attempt *attempt = transfer->attempt;
    struct address address;

    (void)own, (void)peer_port, (void)own_port;
    if (attempt->was_sent && !attempt->is_repeatable)
        return CURL_PREREQFUNC_ABORT;
    attempt->was_sent = true;
    if (address_parse_ip(slice_of(peer), &address))
        broker_ports_add_host(transfer->brokers->ports, &address);
    return CURL_PREREQFUNC_OK;
}

static const struct origin *origin_of(const struct remote_transfer *transfer)
{
    return &transfer->brokers->join->brokers[transfer->attempt->broker].origin;
}

/* libcurl calls it when it needs a connection, and has no fresh address. Only the resolver can look
 * a name up, so this stops the transfer. */
static int before_resolving(void *resolver, void *reserved, void *context)
{
    struct remote_transfer *transfer = context;
    struct address literal;

    (void)resolver, (void)reserved;
    transfer->needs_addresses = !address_parse_ip(slice_of(origin_of(transfer)->host), &literal);
    return transfer->needs_addresses;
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

/* Or OpenSSL's buffer would hold the last answer for as long as the connection is idle. */
static CURLcode cleanse_plaintext(CURL *easy, void *context, void *unused)
{
    (void)easy, (void)unused;
    SSL_CTX_set_options(context, SSL_OP_CLEANSE_PLAINTEXT);
    return CURLE_OK;
}

static bool curl_uses_openssl(void)
{
    return slice_starts(slice_of(curl_version_info(CURLVERSION_NOW)->ssl_version), S("OpenSSL/3"));
}

static bool set_up_tls(struct remote_transfer *transfer)
{
    const struct buf *roots = &transfer->brokers->roots;
    struct curl_blob blob = { roots->ptr, roots->len, CURL_BLOB_NOCOPY };

    if (curl_uses_openssl() && !SET(SSL_CTX_FUNCTION, cleanse_plaintext))
        return false;
    return SET(RESOLVER_START_FUNCTION, before_resolving) && SET(RESOLVER_START_DATA, transfer) &&
           SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(MAXAGE_CONN, IDLE_KEPT_SECONDS) &&
           (roots->len == 0 || (SET(CAINFO, NULL) && SET(CAPATH, NULL) && SET(CAINFO_BLOB, &blob)));
}

static bool set_up(struct remote_transfer *transfer, const struct link_target *target,
                   struct err *err)
{
    transfer->login.data = target->login;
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
              SET(PROXY, "") && SET(NOSIGNAL, 1L) && SET(WRITEFUNCTION, collect) &&
              SET(PREREQFUNCTION, before_sending) && SET(PREREQDATA, transfer) &&
              SET(ERRORBUFFER, transfer->cause) && set_up_tls(transfer);
    return ok || fail(err, &ERR_INTERNAL, "cannot set up libcurl");
}

static bool is_worth_waiting(struct remote_transfer *transfer)
{
    const struct attempt *attempt = transfer->attempt;

    return !transfer_is_cancelled(&transfer->base) &&
           (!attempt->follows_lease || (attempt->was_sent && !attempt->is_repeatable) ||
            brokers_chosen(transfer->brokers).term == transfer->term);
}

static CURLcode perform(struct remote_transfer *transfer)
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

static bool await_resolver(struct remote_transfer *transfer, int fd, int64_t deadline_ms)
{
    struct curl_waitfd answer = { .fd = fd, .events = CURL_WAIT_POLLIN };

    while (!answer.revents && is_worth_waiting(transfer) && clock_steady_ms() < deadline_ms &&
           curl_multi_poll(transfer->multi, &answer, 1, TERM_CHECK_MS, NULL) == CURLM_OK)
        continue;
    return answer.revents != 0;
}

/* The plus sign has them expire, as if libcurl had looked them up. */
static bool give_addresses(struct remote_transfer *transfer, const struct resolution *found)
{
    OWNED(buf_free) struct buf entry = BUF(8 * KIB);
    char text[ADDRESS_TEXT_SIZE];

    buf_printf(&entry, "+%s:%u", origin_of(transfer)->host, origin_of(transfer)->port);
    for (size_t i = 0; i < found->count; i++) {
        address_format_ip(&found->addresses[i], text);
        buf_printf(&entry, "%c%s", i ? ',' : ':', text);
    }
    curl_slist_free_all(transfer->addresses);
    transfer->addresses = buf_string(&entry) ? curl_slist_append(NULL, buf_string(&entry)) : NULL;
    return SET(RESOLVE, transfer->addresses) && transfer->addresses;
}

static CURLcode look_up_and_perform(struct remote_transfer *transfer, int64_t deadline_ms)
{
    OWNED(fd_close) int fd = resolver_begin(origin_of(transfer)->host);
    struct resolution found = { 0 };

    if (fd >= 0 && await_resolver(transfer, fd, deadline_ms))
        resolver_finish(fd, &found);

    int64_t left_ms = deadline_ms - clock_steady_ms();
    if (found.count == 0 || left_ms <= 0)
        return CURLE_COULDNT_RESOLVE_HOST;
    if (!give_addresses(transfer, &found) || !SET(TIMEOUT_MS, (long)left_ms))
        return CURLE_OUT_OF_MEMORY;
    return perform(transfer);
}

static bool fail_with_cause(const struct remote_transfer *transfer, CURLcode result,
                            struct err *err)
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
    if (!transfer->attempt->was_sent)
        err_set_hint(err, "Check that it runs, and that join.brokers has its link.listen.");
    return false;
}

static struct remote_transfer *remote_of(struct transfer *transfer)
{
    return CONTAINER_OF(transfer, struct remote_transfer, base);
}

static bool run(struct transfer *base, struct attempt *attempt, struct buf *received,
                struct err *err)
{
    struct remote_transfer *transfer = remote_of(base);
    const struct brokers *brokers = transfer->brokers;
    unsigned term = brokers_chosen(brokers).term;
    bool is_stale = attempt->follows_lease && term != transfer->term;
    int64_t deadline_ms = clock_steady_ms() + attempt->timeout_ms;
    char url[ORIGIN_TEXT_SIZE + 128];

    transfer->attempt = attempt;
    transfer->term = term;
    transfer->login.next = attempt->is_json ? transfer->json_headers : transfer->bytes_headers;
    transfer->needs_addresses = false;
    transfer->cause[0] = '\0';
    snprintf(url, sizeof(url), "%s/link/v1/%s", brokers->join->brokers[attempt->broker].url,
             attempt->route);
    if (!SET(URL, url) || !SET(HTTPHEADER, &transfer->login) ||
        !SET(POSTFIELDSIZE_LARGE, (curl_off_t)attempt->body.len) ||
        !SET(POSTFIELDS, attempt->body.ptr) || !SET(WRITEDATA, received) ||
        !SET(FRESH_CONNECT, (long)is_stale) || !SET(TIMEOUT_MS, (long)attempt->timeout_ms))
        return fail_memory(err);

    CURLcode result = perform(transfer);
    if (result != CURLE_OK && transfer->needs_addresses)
        result = look_up_and_perform(transfer, deadline_ms);
    if (result == CURLE_OK)
        result = curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &attempt->status);
    return result == CURLE_OK || fail_with_cause(transfer, result, err);
}

static void rest(struct transfer *base, int64_t ms)
{
    if (curl_multi_poll(remote_of(base)->multi, NULL, 0, (int)ms, NULL) != CURLM_OK)
        clock_sleep_ms(ms);
}

static void wake(struct transfer *base)
{
    curl_multi_wakeup(remote_of(base)->multi);
}

static void release(struct transfer *base)
{
    struct remote_transfer *transfer = remote_of(base);

    curl_easy_cleanup(transfer->easy);
    curl_multi_cleanup(transfer->multi);
    curl_slist_free_all(transfer->json_headers);
    curl_slist_free_all(transfer->bytes_headers);
    curl_slist_free_all(transfer->addresses);
    free(transfer);
}

bool transfer_open_remote(const struct link_target *target, struct transfer **out, struct err *err)
{
    static const struct transfer_methods methods = { run, rest, wake, release };
    struct remote_transfer *transfer = calloc(1, sizeof(*transfer));

    if (!transfer)
        return fail_memory(err);
    *out = &transfer->base;
    transfer->base.methods = &methods;
    return set_up(transfer, target, err);
}
