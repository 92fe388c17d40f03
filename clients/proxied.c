#include "clients/proxied.h"

#include <curl/curl.h>

#include "clients/api.h"

#define CONNECT_TIMEOUT_MS 10000L
#define HEADER_MAX_LEN (16 * KIB)

struct transfer {
    CURL *curl;
    struct curl_slist *headers;
    char failure[CURL_ERROR_SIZE];
};

static void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->curl);
    curl_slist_free_all(transfer->headers);
}

static size_t note_header(char *bytes, size_t size, size_t count, void *context)
{
    struct proxied_answer *answer = context;
    struct slice line = slice_make(bytes, count);

    (void)size; /* always 1 */
    if (slice_take_prefix_nocase(&line, S("Locum-Error:"))) {
        struct slice code = slice_trim(slice_take_until(&line, '\r'));

        if (!slice_is_token(code) ||
            !slice_to_string(code, answer->refusal, sizeof answer->refusal))
            answer->refusal[0] = '\0';
    }
    return count;
}

/* A short count ends the transfer. */
static size_t keep_body(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *body = context;
    size_t kept = size_min(count, body->limit - body->len);

    (void)size;
    buf_add(body, slice_make(bytes, kept));
    return buf_ok(body) ? kept : 0;
}

static bool list_headers(const json_t *headers, struct transfer *transfer)
{
    const char *name = NULL;
    json_t *value = NULL;

    json_object_foreach ((json_t *)headers, name, value) {
        OWNED(buf_free) struct buf line = BUF(HEADER_MAX_LEN);

        buf_printf(&line, "%s: %.*s", name, SLICE_ARG(json_slice(value)));
        const char *text = buf_string(&line);
        struct curl_slist *longer = text ? curl_slist_append(transfer->headers, text) : NULL;
        if (!longer)
            return false;
        transfer->headers = longer;
    }
    return true;
}

#define SET(option, value) (curl_easy_setopt(transfer->curl, CURLOPT_##option, value) == CURLE_OK)

static bool set_options(struct transfer *transfer, const struct proxied_request *request,
                        struct proxied_answer *answer)
{
    struct curl_blob ca = { (void *)request->ca_pem, strlen(request->ca_pem), CURL_BLOB_COPY };

    return SET(URL, request->url) && SET(PROXY, request->proxy_url) && SET(NOPROXY, "") &&
           SET(PROXYUSERNAME, "locum") && SET(PROXYPASSWORD, request->token) &&
           SET(CAINFO_BLOB, &ca) && SET(CAPATH, NULL) && SET(NOSIGNAL, 1L) &&
           SET(USERAGENT, "locum/" LOCUM_VERSION) && SET(TIMEOUT_MS, request->timeout_ms) &&
           SET(CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS) && SET(ERRORBUFFER, transfer->failure) &&
           SET(USERPWD, request->basic) && SET(HTTPHEADER, transfer->headers) &&
           SET(HEADERFUNCTION, note_header) && SET(HEADERDATA, answer) &&
           SET(WRITEFUNCTION, keep_body) && SET(WRITEDATA, &answer->body) &&
           (!request->proxy_ca_file || SET(PROXY_CAINFO, request->proxy_ca_file)) &&
           (strcmp(request->method, "HEAD") != 0 || SET(NOBODY, 1L)) &&
           (strcmp(request->method, "POST") != 0 ||
            SET(POSTFIELDS, request->body ? request->body : ""));
}

bool proxied_send(const struct proxied_request *request, struct proxied_answer *out,
                  struct err *err)
{
    OWNED(transfer_free) struct transfer transfer = { .curl = curl_easy_init() };
    long status = 0;

    if (!transfer.curl || !list_headers(request->headers, &transfer) ||
        !set_options(&transfer, request, out))
        return fail(err, &ERR_INTERNAL, "cannot set up libcurl");

    CURLcode code = curl_easy_perform(transfer.curl);
    bool is_cut = code == CURLE_WRITE_ERROR && out->body.len == out->body.limit;
    bool connect_refused = code != CURLE_OK && out->refusal[0];

    if (code != CURLE_OK && !is_cut && !connect_refused) {
        err_set(err, &ERR_UNREACHABLE, "no answer came through the proxy at %s: %s",
                request->proxy_url,
                transfer.failure[0] ? transfer.failure : curl_easy_strerror(code));
        return fail_hint(err, "See 'locum status'. From another machine, the proxy is looked for "
                              "at the broker's injector.advertise_url.");
    }
    if (curl_easy_getinfo(transfer.curl,
                          connect_refused ? CURLINFO_HTTP_CONNECTCODE : CURLINFO_RESPONSE_CODE,
                          &status) != CURLE_OK)
        return fail(err, &ERR_INTERNAL, "libcurl gave no status");
    out->status = (unsigned)status;
    return true;
}

void proxied_answer_free(struct proxied_answer *answer)
{
    buf_free(&answer->body);
}
