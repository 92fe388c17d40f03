#include "injector/pipeline/entrance.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "injector/errors.h"
#include "injector/http/h1.h"
#include "injector/http/h2.h"
#include "injector/pipeline/exchange.h"
#include "injector/pipeline/redact.h"

#define TLS_HANDSHAKE_RECORD 0x16
#define H2_PREFACE_START "PRI "

static const char ADVICE_OUTSIDE[] =
    "Most likely it does not trust Locum's CA: start it with "
    "`locum run`, or give it the certificate from `locum ca export`.";
static const char ADVICE_IN_SANDBOX[] = "Most likely it has roots of its own: give it the file in "
                                        "$SSL_CERT_FILE, or name the host in a scope's --tunnel.";

struct entrance {
    struct server server;
    struct pipeline *pipeline;
    struct visitor *visitor;
    bool is_connected;
    struct connected connected;
    struct conn *conn; /* until a codec has it */
    int64_t opened_ms;
};

static struct entrance *entrance_of(struct server *server)
{
    return CONTAINER_OF(server, struct entrance, server);
}

static const struct connected *connected_of(const struct entrance *entrance)
{
    return entrance->is_connected ? &entrance->connected : NULL;
}

static void on_request(struct server *server, struct stream *stream, struct head *head)
{
    struct entrance *entrance = entrance_of(server);
    exchange_start(entrance->visitor, stream, head, connected_of(entrance));
}

static void on_malformed(struct server *server, struct stream *stream, const struct err *err)
{
    struct entrance *entrance = entrance_of(server);
    exchange_reject(entrance->visitor, stream, connected_of(entrance), err);
}

static void on_close(struct server *server)
{
    struct entrance *entrance = entrance_of(server);

    entrance->pipeline->entrance_count--;
    explicit_bzero(entrance->connected.password, sizeof(entrance->connected.password));
    visitor_release(&entrance->visitor);
    free(entrance);
}

static struct entrance *make(struct visitor *visitor)
{
    struct pipeline *pipeline = visitor->pipeline;
    const struct timeouts *timeouts = &pipeline->services->settings.timeouts;
    struct entrance *entrance = calloc(1, sizeof(*entrance));

    if (!entrance) {
        conn_close(visitor->conn);
        return NULL;
    }
    entrance->server = (struct server){ on_request, on_malformed, on_close, timeouts->header_ms,
                                        timeouts->idle_ms };
    entrance->pipeline = pipeline;
    pipeline->entrance_count++;
    entrance->visitor = visitor_keep(visitor);
    entrance->conn = visitor->conn;
    entrance->opened_ms = pipeline->loop->now_ms;
    return entrance;
}

void entrance_open(struct visitor *visitor)
{
    struct entrance *entrance = make(visitor);
    if (entrance)
        h1_serve(visitor->conn, &entrance->server);
}

/* Inside a CONNECT, until it is clear what the client speaks. */

static void abandon(struct entrance *entrance)
{
    conn_finish(entrance->conn, FAREWELL_RAGGED);
    on_close(&entrance->server);
}

static void warn(struct entrance *entrance, const char *what, const char *why, const char *advice)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct slice host = slice_of(entrance->connected.origin.host);

    if (pipeline_may_warn(entrance->pipeline) &&
        redact(entrance->pipeline->catalog, NULL, &host, &arena))
        log_line(LOG_WARNING, "%s %.*s (%s). %s", what, SLICE_ARG(host), why, advice);
}

static void start_tls(struct entrance *entrance)
{
    const struct services *services = entrance->pipeline->services;
    SSL *ssl = NULL;
    struct err err;

    if (authority_pose(services->authority, entrance->connected.origin.host, clock_wall_ms(), &ssl,
                       &err)) {
        conn_start_tls(entrance->conn, ssl);
        return;
    }
    warn(entrance, "cannot make a certificate for", err.message, "Check `locum status`.");
    abandon(entrance);
}

static void serve(struct entrance *entrance, bool as_h2)
{
    struct connected *connected = &entrance->connected;
    const SSL *ssl = entrance->conn->ssl;

    connected->origin.tls = ssl != NULL;
    connected->server_name_differs = ssl && tls_server_name_differs(ssl, connected->origin.host);
    (as_h2 ? h2_serve : h1_serve)(entrance->conn, &entrance->server);
}

static size_t on_first_input(void *owner, struct slice bytes)
{
    struct entrance *entrance = owner;
    struct conn *conn = entrance->conn;

    if (!conn->ssl && bytes.len && bytes.ptr[0] == TLS_HANDSHAKE_RECORD) {
        start_tls(entrance);
    } else if (conn->ssl && !conn->handshaking) {
        serve(entrance, tls_alpn(conn->ssl) == ALPN_HTTP2);
    } else if (!conn->ssl && bytes.len >= S(H2_PREFACE_START).len) {
        serve(entrance, slice_starts(bytes, S(H2_PREFACE_START)));
    } else if (conn->end != CONN_OPEN) {
        /* Clients show their distrust in many ways, some by just hanging up. */
        if (conn->ssl)
            warn(entrance, "a client broke off its TLS handshake for",
                 conn->failure ? conn->failure : "it hung up",
                 entrance->visitor->sandbox ? ADVICE_IN_SANDBOX : ADVICE_OUTSIDE);
        abandon(entrance);
    }
    return 0;
}

static void on_first_tick(void *owner)
{
    struct entrance *entrance = owner;
    const struct loop *loop = entrance->pipeline->loop;
    int64_t limit_ms = loop->draining ? FIRST_REQUEST_GRACE_MS : entrance->server.header_timeout_ms;

    if (loop->stopping || loop->now_ms - entrance->opened_ms > limit_ms)
        abandon(entrance);
}

static struct connected *pose(struct visitor *visitor, const struct origin *origin)
{
    static const struct conn_events events = { .on_input = on_first_input,
                                               .on_tick = on_first_tick };
    struct entrance *entrance = make(visitor);

    if (!entrance)
        return NULL;
    entrance->is_connected = true;
    entrance->connected.origin = *origin;
    conn_set_owner(visitor->conn, &events, entrance);
    return &entrance->connected;
}

void entrance_intercept(struct visitor *visitor, const struct target *target)
{
    struct connected *connected = pose(visitor, &target->origin);

    /* One that does not fit is no token, and any other that is none will do in its place. */
    if (connected &&
        !slice_to_string(target->password, connected->password, sizeof(connected->password)))
        connected->password[0] = '?';
}

void entrance_open_plain(struct visitor *visitor, const struct origin *dialled)
{
    struct connected *connected = pose(visitor, dialled);

    if (connected)
        connected->host_is_open = true;
}

/* On a port with TLS, until the handshake is done. */

/* In its own language, or all that it would see is a connection that closes. */
static void refuse_plain_client(struct conn *conn)
{
    OWNED(buf_free) struct buf body = BUF(4 * KIB), answer = BUF(8 * KIB);
    struct err err;

    err_set(&err, &ERR_TLS_REQUIRED, "this is Locum's proxy, and its port takes only TLS");
    err_set_hint(&err, "Write https:// in the proxy's URL. If a token was sent, it crossed the "
                       "network unencrypted: revoke it.");
    err_write_problem(&err, S(""), &body);
    buf_printf(&answer,
               "HTTP/1.1 %u Use https:// for this proxy\r\nLocum-Error: %s\r\nConnection: close\r\n"
               "Content-Type: application/problem+json\r\nContent-Length: %zu\r\n\r\n%.*s",
               err.kind->status, err.kind->code, body.len, SLICE_ARG(buf_slice(&body)));
    if (buf_ok(&body) && buf_ok(&answer))
        conn_write(conn, buf_slice(&answer));
}

static size_t on_handshake_input(void *owner, struct slice bytes)
{
    struct entrance *entrance = owner;
    struct conn *conn = entrance->conn;

    if (!conn->outer && bytes.len) {
        refuse_plain_client(conn);
        abandon(entrance);
    } else if (conn->outer && !conn->outer_handshaking) {
        h1_serve(conn, &entrance->server);
    } else if (conn->end != CONN_OPEN) {
        if (conn->failure && pipeline_may_warn(entrance->pipeline))
            log_line(LOG_WARNING,
                     "a client's TLS handshake with the proxy port failed (%s). It must trust "
                     "the CA of injector.tls.cert_file",
                     conn->failure);
        abandon(entrance);
    }
    return 0;
}

void entrance_open_port(struct visitor *visitor)
{
    static const struct conn_events events = { .on_input = on_handshake_input,
                                               .on_tick = on_first_tick };
    const struct tls *tls = &visitor->pipeline->services->tls;

    if (!tls->of_port) {
        entrance_open(visitor);
        return;
    }
    struct entrance *entrance = make(visitor);
    if (entrance) {
        conn_start_outer_tls(visitor->conn, tls_for_port(tls));
        conn_set_owner(visitor->conn, &events, entrance);
    }
}
