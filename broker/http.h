/* broker/http.h: a server, mostly of JSON, on libmicrohttpd. Each connection has a thread, so
 * handlers may block. Bodies and keys are wiped once used. */
#pragma once
#include "common/address.h"
#include "common/json.h"

extern const struct err_kind ERR_UNAUTHENTICATED; /* 401 */
extern const struct err_kind ERR_METHOD;          /* 405 */
extern const struct err_kind ERR_UNAVAILABLE;     /* 503 */

struct http_server;
struct http_peer;

struct http_request {
    const char *method;
    struct slice path; /* as sent, with its escapes */
    json_t *query;     /* an object of decoded strings */
    struct slice body;
    bool has_authorization;
    struct slice bearer; /* empty for any other scheme */
    bool over_tcp;
    struct address peer;  /* over TCP */
    const char *instance; /* the Locum-Instance header, or NULL */
    bool from_own_user;   /* on a Unix socket, from the user that this process runs as */
    const char *host, *origin, *fetch_site; /* those headers (Sec-Fetch-Site), or NULL */
    const struct http_server *server;
    struct http_peer *connection;
};

/* The strings must outlive the handler's call. */
struct http_response {
    unsigned status;
    const char *content_type; /* NULL: JSON. A failure has its own */
    const char *location;     /* of a redirect, or NULL */
    struct buf body;
    struct buf allow;        /* with ERR_METHOD: the methods that the path has */
    json_t *problem_members; /* added to a failure's document; the server releases it */
};

/* False sends err as a problem document. */
typedef bool http_handler(void *context, const struct http_request *request,
                          struct http_response *response, struct err *err);

typedef bool http_key_check(void *context, struct slice key);

struct http_header {
    const char *name, *value;
};

struct http_options {
    const char *name; /* for the log */
    bool unix_socket;
    const char *tls_cert, *tls_key;    /* PEM, borrowed until http_stop; NULL without TLS */
    const struct http_header *headers; /* on every answer; ends with a NULL name, or is NULL */
    size_t body_limit;
    unsigned connection_limit;
    unsigned stranger_limit; /* of those that have shown no key (broker/strangers.h); 0: none */
    /* Of one caller's. If it is set, only http_vouch ends a connection's being a stranger. */
    unsigned caller_limit;
    unsigned idle_seconds; /* 0: no limit */
    http_handler *handle;
    /* May be NULL. A request with any other bearer reaches the handler without its body. With
     * a caller_limit, it is asked only about large bodies. */
    http_key_check *knows_key;
    void *context;
};

/* Takes *listener, whatever the result; it is -1 for a server that only adopts.
 * Caller owns *out. */
MUST_USE bool http_start(const struct http_options *options, int *listener,
                         struct http_server **out, struct err *err);

/* Takes fd, a Unix socket that is connected, as if it had accepted it. Any thread. */
void http_adopt(struct http_server *server, int fd);

/* Takes no more connections, and refuses requests that have not yet begun. Once only. */
void http_close_port(struct http_server *server);

/* Whether any that began before that is still being received or answered. */
bool http_has_requests(const struct http_server *server);

/* Lets the requests that are being answered finish first. Safe to repeat. */
void http_stop(struct http_server **server);

/* Whether a stop is waiting for this request, so that a handler that waits should answer now. */
bool http_stopping(const struct http_request *request);

/* For a handler that has authenticated the request: counts its connection against that caller. */
MUST_USE bool http_vouch(const struct http_request *request, const char *caller, struct err *err);

/* The body as an object; an empty body is {}. Caller owns *out. */
MUST_USE bool http_json_body(const struct http_request *request, json_t **out, struct err *err);

/* Sets the body. It takes document, and reads NULL as a lack of memory. */
MUST_USE bool http_reply(struct http_response *response, json_t *document, struct err *err);

/* Appends a part of a URL without its escapes. Refuses NUL and malformed UTF-8. */
MUST_USE bool http_unescape(struct slice text, struct buf *out, struct err *err);
