/* Asking an index where its files are. */
#include <curl/curl.h>
#include <stdlib.h>

#include "clients/discover/internal.h"
#include "common/environment.h"

#define PROBE_TIMEOUT_MS 15000L
#define MAX_REDIRECTS 5

struct probe {
    CURL *curl;
    struct curl_slist *headers;
    struct buf *page; /* NULL: ask with HEAD */
    struct buf hops;  /* each URL that it was redirected to, and a line end */
    long status;
};

static void probe_free(struct probe *probe)
{
    curl_easy_cleanup(probe->curl);
    curl_slist_free_all(probe->headers);
    buf_free(&probe->hops);
}

static size_t keep_page(char *bytes, size_t size, size_t count, void *page)
{
    buf_add(page, slice_make(bytes, size * count));
    return buf_ok(page) ? count : 0;
}

/* A company's own root is usually in a variable that some client reads. */
static const char *find_roots(void)
{
    for (const char *const *name = ca_variables; *name; name++) {
        const char *path = getenv(*name);

        if (path && path[0])
            return path;
    }
    return NULL;
}

#define SET(option, value) (curl_easy_setopt(probe->curl, CURLOPT_##option, value) == CURLE_OK)

static bool set_options(struct probe *probe)
{
    const char *roots = find_roots();

    return probe->curl && SET(NOSIGNAL, 1L) && SET(USERAGENT, "locum/" LOCUM_VERSION) &&
           SET(TIMEOUT_MS, PROBE_TIMEOUT_MS) && SET(ACCEPT_ENCODING, "") &&
           SET(HTTPHEADER, probe->headers) && (!roots || SET(CAINFO, roots)) &&
           (probe->page ? SET(WRITEFUNCTION, keep_page) && SET(WRITEDATA, probe->page)
                        : SET(NOBODY, 1L));
}

/* Redirects are followed here and not by libcurl, which does not tell of those in between. */
static bool follow(struct probe *probe, const char *url, struct err *err)
{
    probe->curl = curl_easy_init();
    if (!url || !set_options(probe))
        return fail(err, &ERR_INTERNAL, "cannot set up libcurl");
    for (int hop = 0; hop <= MAX_REDIRECTS; hop++) {
        if (!is_web_url(slice_of(url)) || !SET(URL, url))
            return fail(err, &ERR_INVALID, "it redirects to what is not a web address");
        if (probe->page)
            buf_clear(probe->page);

        /* Only the general message is used: the detailed one can quote the URL. */
        CURLcode code = curl_easy_perform(probe->curl);
        if (probe->page && !buf_ok(probe->page))
            return fail(err, &ERR_TOO_LARGE, "its answer is over %zu bytes", probe->page->limit);
        if (code != CURLE_OK)
            return fail(err, &ERR_INVALID, "%s", curl_easy_strerror(code));
        if (curl_easy_getinfo(probe->curl, CURLINFO_RESPONSE_CODE, &probe->status) != CURLE_OK ||
            curl_easy_getinfo(probe->curl, CURLINFO_REDIRECT_URL, &url) != CURLE_OK)
            return fail(err, &ERR_INTERNAL, "libcurl gave no status");
        if (!url)
            return buf_ok(&probe->hops) || fail(err, &ERR_INVALID, "its redirects are too long");
        buf_printf(&probe->hops, "%s\n", url);
    }
    return fail(err, &ERR_INVALID, "it redirects more than %d times", MAX_REDIRECTS);
}

static bool add_hops(struct discovery *found, const struct probe *probe, const char *from,
                     struct err *err)
{
    for (struct slice rest = buf_slice(&probe->hops); rest.len > 0;) {
        if (!add_file_host(found, slice_take_until(&rest, '\n'), from, err))
            return false;
    }
    return true;
}

static const char *page_url(struct slice index, const char *path, struct buf *out)
{
    buf_printf(out, "%.*s%s%s", SLICE_ARG(index), slice_ends(index, S("/")) ? "" : "/", path);
    return buf_string(out);
}

bool resolve_link(struct slice index, const char *path, struct slice link, struct buf *out,
                  struct err *err)
{
    OWNED(buf_free) struct buf base = BUF(URL_MAX_LEN);
    OWNED(buf_free) struct buf relative = BUF(URL_MAX_LEN);
    CURLU *url = curl_url();
    char *text = NULL;

    buf_add(&relative, link);
    bool ok = url &&
              curl_url_set(url, CURLUPART_URL, page_url(index, path, &base), 0) == CURLUE_OK &&
              curl_url_set(url, CURLUPART_URL, buf_string(&relative), 0) == CURLUE_OK &&
              curl_url_get(url, CURLUPART_URL, &text, 0) == CURLUE_OK;
    buf_add(out, slice_of(text));
    curl_free(text);
    curl_url_cleanup(url);
    return (ok && buf_ok(out)) || fail(err, &ERR_INVALID, "the index has a malformed link");
}

bool probe_index(struct discovery *found, struct slice index, const char *path, const char *accept,
                 struct buf *page, struct err *err)
{
    OWNED(probe_free)
    struct probe probe = { .page = page, .hops = BUF(MAX_REDIRECTS * URL_MAX_LEN) };
    OWNED(buf_free) struct buf url = BUF(URL_MAX_LEN);
    char host[ORIGIN_TEXT_SIZE];

    if (!is_web_url(index))
        return true;
    host_of(index, host);
    probe.headers = curl_slist_append(NULL, accept);
    if (!probe.headers)
        return fail_memory(err);
    if (!follow(&probe, page_url(index, path, &url), err))
        return fail_context(err, "asking its index, %s, where the files are", host);
    if (probe.status == 200)
        return add_hops(found, &probe, "a redirect from the index", err);
    buf_clear(page);
    add_doubt(found, "%s answered %ld when asked for '%s', so a separate file host may be missing",
              host, probe.status, path);
    return true;
}

bool probe_file(struct discovery *found, struct slice url, const char *from, struct err *err)
{
    OWNED(probe_free) struct probe probe = { .hops = BUF(MAX_REDIRECTS * URL_MAX_LEN) };
    OWNED(buf_free) struct buf text = BUF(URL_MAX_LEN);
    char host[ORIGIN_TEXT_SIZE];

    if (!is_web_url(url))
        return true;
    if (!add_file_host(found, url, from, err))
        return false;
    buf_add(&text, url);
    /* A store that signs its URLs for GET refuses HEAD, so the last status says nothing. */
    if (!follow(&probe, buf_string(&text), err)) {
        host_of(url, host);
        add_doubt(found, "a file at %s could not be tried: %s", host, err->message);
    }
    return add_hops(found, &probe, "a file's redirect", err);
}
