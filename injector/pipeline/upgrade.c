/* Tunnels and WebSockets: after the heads, the two connections carry bytes of their own. */
#include "injector/errors.h"
#include "injector/http/raw.h"
#include "injector/pipeline/exchange.h"

/* The request's head goes with its stream, later in this turn. The credential may lie in it, and is
 * shown again whenever its grant wears out. False without memory. */
static bool forget_head(struct exchange *exchange)
{
    struct target *target = &exchange->target;

    exchange->request.head = NULL;
    exchange->outgoing = (struct outgoing){ 0 };
    target->authority = target->path = target->query = target->password = S("");
    return arena_keep(&exchange->arena, &exchange->credential);
}

/* Takes both, and the agent's stream has been given up. */
static bool relay_connections(struct exchange *exchange, struct conn *agent, struct conn *upstream)
{
    struct stream *from_agent = raw_open(agent, &ERR_CLIENT_GONE);
    struct stream *from_upstream = raw_open(upstream, &ERR_UPSTREAM_PROTOCOL);
    bool has_credential = forget_head(exchange);

    exchange->request_ended = false;
    exchange->response_began = true;
    if (from_agent)
        exchange_own_agent(exchange, from_agent);
    if (from_upstream)
        relay_own_upstream(exchange, from_upstream);
    return from_agent && from_upstream && has_credential;
}

struct conn *upgrade_accept_connect(struct exchange *exchange)
{
    struct conn *conn = stream_surrender(&exchange->agent);

    if (!exchange->is_direct)
        conn_write(conn, S("HTTP/1.1 200 Connection established\r\n\r\n"));
    return conn;
}

void upgrade_to_tunnel(struct exchange *exchange, struct conn *conn)
{
    exchange->record.result.status = 200;
    exchange->hello = hello_make(exchange->target.origin.host);
    if (!relay_connections(exchange, upgrade_accept_connect(exchange), conn) || !exchange->hello)
        exchange_fail_for_memory(exchange);
}

/* Otherwise a tunnel to one site would reach all that share its address. */
bool upgrade_check_hello(struct exchange *exchange, struct slice data)
{
    enum hello_verdict verdict = hello_read(exchange->hello, data);
    struct err err;

    if (verdict == HELLO_FITS)
        hello_free(&exchange->hello);
    if (verdict != HELLO_DIFFERS)
        return true;
    err_set(&err, &ERR_HOST_MISMATCH, "the TLS server name is not the tunnel's host");
    exchange_cut(exchange, &err);
    return false;
}

void upgrade_to_websocket(struct exchange *exchange, const struct head *response)
{
    struct err err;

    if (exchange->needles_count && fields_find(&response->fields, FIELD_WEBSOCKET_EXTENSIONS)) {
        err_set(&err, &ERR_UNREADABLE_CODING,
                "the upstream chose a WebSocket extension that was not offered");
        err_set_hint(&err, "Locum passes on only what it can check for the credential.");
        exchange_fail(exchange, &err);
        return;
    }
    if (exchange->needles_count &&
        !(exchange->websocket =
              websocket_make(exchange->needles, exchange->needles_count, relay_emit, exchange))) {
        exchange_fail_for_memory(exchange);
        return;
    }
    exchange->record.result.status = (uint16_t)response->status;
    stream_send_head(exchange->agent, response);

    struct conn *agent = stream_surrender(&exchange->agent);
    if (!relay_connections(exchange, agent, stream_surrender(&exchange->upstream)))
        exchange_fail_for_memory(exchange);
}
