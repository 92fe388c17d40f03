#include "broker/console/site.h"

#include "broker/api/routes.h"
#include "broker/console/same_origin.h"
#include "broker/monitor/monitor.h"
#include "common/embedded.h"

extern const struct embedded_file embedded_console[];

/* With no Trusted Types policy to be had, the browser refuses to parse any string as markup. */
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

const struct http_header SITE_HEADERS[] = {
    { "Content-Security-Policy", CONTENT_POLICY },
    { "Cross-Origin-Opener-Policy", "same-origin" },
    { "Cross-Origin-Embedder-Policy", "require-corp" },
    { "Cross-Origin-Resource-Policy", "same-origin" },
    /* Under no-referrer, a browser may send the console's own calls with "Origin: null". */
    { "Referrer-Policy", "same-origin" },
    { "X-Frame-Options", "DENY" },
    { NULL, NULL },
};

static const char *type_of(struct slice name)
{
    static const char *const types[][2] = {
        { ".html", "text/html; charset=utf-8" },
        { ".css", "text/css; charset=utf-8" },
        { ".js", "text/javascript; charset=utf-8" },
        { ".svg", "image/svg+xml" },
    };

    for (size_t i = 0; i < COUNT(types); i++) {
        if (slice_ends(name, slice_of(types[i][0])))
            return types[i][1];
    }
    return "application/octet-stream";
}

static bool send_file(struct slice name, struct http_response *response, struct err *err)
{
    for (const struct embedded_file *file = embedded_console; file->name; file++) {
        if (slice_is(name, file->name)) {
            response->content_type = type_of(name);
            buf_add(&response->body, file->bytes);
            return true;
        }
    }
    err_set(err, &ERR_NOT_FOUND, "the console has no such file");
    return fail_hint(err, "Its first page is " CONSOLE_PATH ".");
}

static bool serve_console(const struct http_request *request, struct http_response *response,
                          struct err *err)
{
    struct slice name = request->path;

    if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0) {
        buf_add(&response->allow, S("GET, HEAD"));
        return fail(err, &ERR_METHOD, "this path takes only GET and HEAD");
    }
    if (slice_take_prefix(&name, S(CONSOLE_PATH)))
        return send_file(name.len ? name : S("index.html"), response, err);
    response->status = 302;
    response->content_type = "text/plain";
    response->location = CONSOLE_PATH;
    return true;
}

bool site_handle(void *context, const struct http_request *request, struct http_response *response,
                 struct err *err)
{
    const struct broker *broker = context;
    const struct site site = { .tls = broker->config.broker.cert_file != NULL,
                               .advertise_url = broker->config.broker.advertise_url };

    /* A load balancer sends any Host it likes, and these tell a page nothing of use. */
    if (monitor_is_check(request))
        return monitor_handle(broker->monitor, request, response, err);
    if (!site_check_host(&site, request, err))
        return false;
    /* The files are the same for everyone, and a link on any page may lead to them. */
    if (slice_is(request->path, "/") || slice_is(request->path, "/console") ||
        slice_starts(request->path, S(CONSOLE_PATH)))
        return serve_console(request, response, err);
    return site_check_origin(&site, request, err) && api_handle(context, request, response, err);
}
