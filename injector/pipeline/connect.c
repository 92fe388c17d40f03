/* Step 4: a stream to the upstream, from the pool or on a new connection.
 *
 * Each client keeps its own version of HTTP wherever the upstream speaks it, since HTTP/2 cannot
 * carry the case of a header's name. Only the handshake can tell what an upstream speaks, and one
 * that is offered both picks HTTP/2; so that is tried again with HTTP/1.1 alone, and remembered. */
#include "injector/errors.h"
#include "injector/http/h1.h"
#include "injector/http/h2.h"
#include "injector/net/parent.h"
#include "injector/pipeline/exchange.h"

#define KEY_HOST_AT 3 /* after the flags and the port */
#define KEY_MAX_LEN (KEY_HOST_AT + HOST_SIZE + ID_SIZE)
#define MAX_REMEMBERED 4096

/* Requests with different secrets, or none, never share a connection: were the upstream to confuse
 * two requests on one, neither would learn the other's credential. */
static bool make_keys(struct exchange *exchange)
{
    const struct origin *origin = &exchange->target.origin;
    const struct head *head = &exchange->outgoing.head;
    const char *secret_id = exchange->decision.inject ? exchange->decision.secret->id : "";
    uintptr_t family = (uintptr_t)exchange->holding.share;
    uint8_t key[KEY_MAX_LEN + sizeof(family)], *end = key;

    *end++ = (uint8_t)(origin->tls | head->over_h2 << 1 | head->websocket << 2);
    end = mempcpy(end, &origin->port, sizeof(origin->port));
    end = mempcpy(end, origin->host, strlen(origin->host) + 1);
    end = mempcpy(end, secret_id, strnlen(secret_id, ID_SIZE));
    end = mempcpy(end, &family, sizeof(family));
    exchange->leader_key = slice_make(key, (size_t)(end - key));
    if (!arena_keep(&exchange->arena, &exchange->leader_key))
        return false;
    exchange->pool_key =
        slice_head(exchange->leader_key, exchange->leader_key.len - sizeof(family));
    return true;
}

static bool is_for_secret_among(struct slice pool_key, const void *ids)
{
    struct slice rest = slice_skip(pool_key, KEY_HOST_AT);

    slice_take_until(&rest, '\0');
    return map_get(ids, rest) != NULL;
}

void connect_forget_secrets(struct pipeline *pipeline, const struct map *ids)
{
    pool_close_keys(&pipeline->pool, is_for_secret_among, ids);
}

void connect_abandon(struct exchange *exchange)
{
    struct pipeline *pipeline = exchange->pipeline;

    if (exchange->dial)
        dial_cancel(exchange->dial);
    exchange->dial = NULL;
    if (exchange->leads)
        map_remove(&pipeline->leaders, exchange->leader_key);
    exchange->leads = false;
    list_move_all(&exchange->followers, &pipeline->loop->tasks);
}

/* A parent proxy can forward only plain HTTP/1.1. For anything else it is asked to CONNECT. */
static bool needs_direct_line(const struct exchange *exchange)
{
    return exchange->is_tunnel || exchange->outgoing.head.websocket ||
           exchange->outgoing.head.over_h2;
}

static void dial_upstream(struct exchange *exchange);

/* For a client of HTTP/1.1: whether the outcome of this handshake calls for another. */
static bool should_dial_again(struct exchange *exchange, const struct conn *conn,
                              const struct err *err)
{
    struct map *prefers_h2 = &exchange->pipeline->prefers_h2;
    enum alpn protocol = conn ? tls_alpn(conn->ssl) : ALPN_NONE;
    bool refused_h1 = conn ? protocol != ALPN_HTTP1 : err->kind == &ERR_UPSTREAM_TLS;

    if (!exchange->may_probe || (exchange->offered_h2 ? protocol != ALPN_HTTP2 : !refused_h1))
        return false;
    map_remove(prefers_h2, exchange->pool_key);
    if (prefers_h2->count == MAX_REMEMBERED)
        map_free(prefers_h2, NULL);
    /* A refusal is not remembered: it may have been a passing fault. */
    exchange->may_probe =
        exchange->offered_h2 && map_add(prefers_h2, exchange->pool_key, prefers_h2);
    return true;
}

static void start_request(struct exchange *exchange, struct conn *conn)
{
    struct pool *pool = &exchange->pipeline->pool;
    /* With no TLS there is no ALPN, and a client that spoke HTTP/2 knew that it could. */
    bool h2 = exchange->target.origin.tls ? tls_alpn(conn->ssl) == ALPN_HTTP2
                                          : exchange->outgoing.head.over_h2;
    struct stream *upstream = (h2 ? h2_open : h1_open)(conn, pool, exchange->pool_key);

    if (upstream)
        relay_begin(exchange, upstream);
    else
        exchange_fail_for_memory(exchange);
}

static void on_dialled(void *owner, struct conn *conn, const struct err *err)
{
    struct exchange *exchange = owner;

    exchange->dial = NULL;
    if (should_dial_again(exchange, conn, err)) {
        if (conn)
            conn_finish(conn, FAREWELL_CLEAN);
        dial_upstream(exchange);
        return;
    }
    connect_abandon(exchange);
    if (!conn)
        exchange_fail(exchange, err);
    else if (!exchange_check_lease(exchange))
        conn_close(conn);
    else if (exchange->is_tunnel)
        upgrade_to_tunnel(exchange, conn);
    else
        start_request(exchange, conn);
}

static void dial_upstream(struct exchange *exchange)
{
    struct pipeline *pipeline = exchange->pipeline;
    const struct services *services = pipeline->services;

    exchange->offered_h2 =
        !exchange->outgoing.head.websocket &&
        !(exchange->may_probe && map_get(&pipeline->prefers_h2, exchange->pool_key));
    const struct dial_request request = {
        .origin = exchange->target.origin,
        .bare = exchange->is_tunnel,
        .always_connect = needs_direct_line(exchange),
        .offers_h2 = exchange->offered_h2,
        .egress = &services->settings.egress,
        .broker_ports = services->broker_ports,
        .tls = &services->tls,
        .lookups = &pipeline->lookups,
        .party = exchange->holding.share,
        .timeout_ms = services->settings.timeouts.connect_ms,
        .on_done = on_dialled,
        .owner = exchange,
    };
    exchange->dial = dial_start(pipeline->loop, &request);
    if (!exchange->dial)
        exchange_fail_for_memory(exchange);
}

/* Streams that arrive together wait for one handshake, in the hope of sharing its connection.
 * Not for another family's, whose dial may wait behind that family's slow names. */
static bool follow_or_lead(struct exchange *exchange)
{
    struct map *leaders = &exchange->pipeline->leaders;
    struct exchange *leader = map_get(leaders, exchange->leader_key);

    if (!leader) {
        exchange->leads = map_add(leaders, exchange->leader_key, exchange);
        return false;
    }
    task_cancel(&exchange->next_step);
    list_append(&leader->followers, &exchange->next_step.link);
    return true;
}

void connect_upstream(struct exchange *exchange)
{
    const struct egress *egress = &exchange->pipeline->services->settings.egress;
    struct head *head = &exchange->outgoing.head;
    bool first_try = exchange->stage < STAGE_CONNECTING;

    exchange->stage = STAGE_CONNECTING;
    if (!first_try && !exchange_check_lease(exchange))
        return;
    if (first_try &&
        (!make_keys(exchange) ||
         (!needs_direct_line(exchange) &&
          !parent_prepare_request(egress, &exchange->target.origin, &exchange->arena, head)))) {
        exchange_fail_for_memory(exchange);
        return;
    }
    /* An HTTP/1.1 connection from the pool may be as dead as the last. */
    if (!exchange->is_tunnel && !head->websocket && (!exchange->was_resent || head->over_h2)) {
        struct stream *pooled = pool_open_stream(&exchange->pipeline->pool, exchange->pool_key);
        if (pooled) {
            relay_begin(exchange, pooled);
            return;
        }
    }
    exchange->may_probe =
        exchange->target.origin.tls && !exchange->is_tunnel && !head->over_h2 && !head->websocket;
    if (!first_try || !head->over_h2 || !follow_or_lead(exchange))
        dial_upstream(exchange);
}
