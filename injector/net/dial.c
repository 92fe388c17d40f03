#include "injector/net/dial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "injector/errors.h"
#include "injector/health.h"
#include "injector/net/bridge.h"
#include "injector/net/guard.h"
#include "injector/net/parent.h"

/* How long an address that stays silent keeps the next one waiting. */
#define ATTEMPT_MS (2 * SECOND_MS)

struct dial {
    struct loop *loop;
    struct dial_request request;
    int64_t deadline_ms, attempt_began_ms;
    const struct parent *parent;   /* until it has opened the way to the origin */
    char target[ORIGIN_TEXT_SIZE]; /* what it is asked to CONNECT to; empty if it forwards */
    bool asked, offered_ticket, began_again;
    struct address addresses[EGRESS_MAX_ADDRESSES]; /* those that passed the guard */
    size_t address_count, next_address;
    struct conn *conn;
    struct err err; /* the latest failure */
    struct task begin;
    struct ticker ticker;
    struct name_lookup *lookup;
};

void dial_cancel(struct dial *dial)
{
    task_cancel(&dial->begin);
    ticker_stop(&dial->ticker);
    if (dial->conn)
        conn_close(dial->conn);
    lookup_cancel(&dial->lookup);
    free(dial);
}

static void succeed(struct dial *dial)
{
    struct conn *conn = dial->conn;

    dial->conn = NULL;
    dial->request.on_done(dial->request.owner, conn, NULL);
    dial_cancel(dial);
}

static void give_up(struct dial *dial)
{
    dial->request.on_done(dial->request.owner, NULL, &dial->err);
    dial_cancel(dial);
}

/* Whom the connection leads to, so far. */
static const struct origin *peer(const struct dial *dial)
{
    return dial->parent ? &dial->parent->origin : &dial->request.origin;
}

static void note_unreachable(struct dial *dial, const char *doing, const char *reason)
{
    char origin[ORIGIN_TEXT_SIZE];

    if (dial->parent) {
        err_set(&dial->err, &ERR_PARENT_UNREACHABLE, "cannot %s the parent proxy %s:%u: %s", doing,
                peer(dial)->host, peer(dial)->port, reason);
        err_set_hint(&dial->err,
                     "Nothing was sent. An admin can check egress.proxy in config.json, "
                     "or else the daemon's https_proxy, and restart Locum.");
        return;
    }
    origin_format(&dial->request.origin, origin);
    err_set(&dial->err, &ERR_UPSTREAM_UNREACHABLE, "cannot %s %s: %s", doing, origin, reason);
    err_set_hint(&dial->err, "Nothing was sent. Check the name and the network, then try again.");
}

static const char *why_ended(const struct conn *conn)
{
    return conn->failure ? conn->failure : "it closed the connection";
}

static void note_tls_failure(struct dial *dial)
{
    long verdict = SSL_get_verify_result(dial->conn->ssl);
    const struct err_kind *kind = dial->parent ? &ERR_PARENT_UNREACHABLE : &ERR_UPSTREAM_TLS;
    const char *role = dial->parent ? "the parent proxy " : "", *host = peer(dial)->host;

    if (verdict != X509_V_OK) {
        err_set(&dial->err, kind, "the certificate of %s%s was refused: %s", role, host,
                X509_verify_cert_error_string(verdict));
        err_set_hint(&dial->err,
                     "Nothing was sent. If a private CA signs it, an admin can add that "
                     "to egress.ca_files in config.json and restart Locum.");
        return;
    }
    err_set(&dial->err, kind, "the TLS handshake with %s%s failed: %s", role, host,
            why_ended(dial->conn));
    err_set_hint(&dial->err, "Nothing was sent. Check that this port speaks TLS 1.2 or later.");
}

static const struct conn_events dialling;

static void try_next_address(struct dial *dial)
{
    if (dial->conn)
        conn_close(dial->conn);
    dial->conn = NULL;

    while (!dial->conn && dial->next_address < dial->address_count) {
        dial->conn = conn_connect(dial->loop, &dial->addresses[dial->next_address++]);
        if (dial->conn)
            break;
        int number = errno;
        if (number == EMFILE || number == ENFILE)
            health_report(HEALTH_NO_DESCRIPTORS);
        note_unreachable(dial, "connect to", uv_strerror(uv_translate_sys_error(number)));
    }
    if (!dial->conn) {
        give_up(dial);
        return;
    }
    dial->attempt_began_ms = dial->loop->now_ms;
    conn_set_owner(dial->conn, &dialling, dial);
}

static void start_tls(struct dial *dial)
{
    SSL *ssl = tls_for_upstream(dial->request.tls, peer(dial)->host,
                                dial->request.offers_h2 && !dial->parent);

    /* Since they were forgotten, another connection may have brought more. */
    dial->offered_ticket =
        ssl && !dial->began_again && tickets_offer(dial->request.tls->tickets, peer(dial), ssl);
    if (ssl)
        conn_start_tls(dial->conn, ssl);
    else
        conn_fail(dial->conn, "out of memory");
}

/* Some servers break off at a ticket that they should only have passed over. */
static void begin_again_without_tickets(struct dial *dial)
{
    tickets_forget(dial->request.tls->tickets, peer(dial));
    conn_close(dial->conn);
    dial->conn = NULL;
    dial->parent = parents_choose(&dial->request.egress->parents, &dial->request.origin);
    dial->address_count = dial->next_address = 0;
    dial->asked = false;
    dial->began_again = true;
    loop_defer(dial->loop, &dial->begin);
}

static void ask_parent(struct dial *dial)
{
    OWNED(buf_free) struct buf request = BUF(HEAD_MAX_SIZE);

    parent_write_connect(dial->parent, dial->target, &request);
    if (buf_ok(&request))
        conn_write(dial->conn, buf_slice(&request));
    else
        conn_fail(dial->conn, "out of memory");
    dial->asked = true;
    conn_wake(dial->conn);
}

/* From here on it is as if the origin had accepted the connection. */
static void enter_tunnel(struct dial *dial)
{
    if (dial->conn->ssl)
        dial->conn = bridge_open(dial->conn);
    if (!dial->conn) {
        note_unreachable(dial, "go through", "out of memory or descriptors");
        give_up(dial);
        return;
    }
    dial->parent = NULL;
    dial->next_address = dial->address_count;
    conn_set_owner(dial->conn, &dialling, dial);
}

static size_t hear_parent(struct dial *dial, struct slice bytes)
{
    struct slice rest = bytes;
    enum h1_step step = parent_read_answer(dial->parent, dial->target, &rest, &dial->err);

    if (step == H1_END) {
        enter_tunnel(dial);
    } else if (step == H1_ERROR) {
        give_up(dial);
    } else if (dial->conn->end != CONN_OPEN) {
        note_unreachable(dial, "go through", why_ended(dial->conn));
        give_up(dial);
    }
    return bytes.len - rest.len;
}

static size_t on_input(void *owner, struct slice bytes)
{
    struct dial *dial = owner;
    struct conn *conn = dial->conn;
    bool wants_tls = peer(dial)->tls && (dial->parent || !dial->request.bare);

    if (dial->parent && dial->asked)
        return hear_parent(dial, bytes);
    if (conn->handshaking) {
        if (conn->end != CONN_OPEN && dial->offered_ticket) {
            begin_again_without_tickets(dial);
        } else if (conn->end != CONN_OPEN) {
            note_tls_failure(dial);
            give_up(dial);
        }
    } else if (!conn->ssl && conn->end == CONN_BROKEN) {
        note_unreachable(dial, "connect to", conn->failure);
        try_next_address(dial);
    } else if (!conn->ssl && wants_tls) {
        start_tls(dial);
        conn_wake(conn); /* it may have ended already */
    } else if (dial->parent && dial->target[0]) {
        ask_parent(dial);
    } else {
        succeed(dial);
    }
    return 0;
}

static void on_conn_tick(void *owner)
{
    struct dial *dial = owner;

    if (dial->conn->connecting && dial->next_address < dial->address_count &&
        dial->loop->now_ms - dial->attempt_began_ms >= ATTEMPT_MS && !dial->loop->stopping)
        try_next_address(dial);
}

static const struct conn_events dialling = { .on_input = on_input, .on_tick = on_conn_tick };

static bool origin_is_in_bounds(struct dial *dial, const struct address *address)
{
    return guard_permits(dial->request.egress, dial->request.broker_ports, address, &dial->err) ||
           fail_context(&dial->err, "%s is out of bounds", dial->request.origin.host);
}

/* The admin chose the parent, so it may be anywhere but here. */
static bool parent_is_in_bounds(struct dial *dial, const struct address *address)
{
    if (!guard_is_own(dial->request.egress, dial->request.broker_ports, address))
        return true;
    note_unreachable(dial, "use", "that is one of Locum's own ports");
    return false;
}

static void consider(struct dial *dial, const struct address *address)
{
    bool in_bounds =
        dial->parent ? parent_is_in_bounds(dial, address) : origin_is_in_bounds(dial, address);

    if (in_bounds && dial->address_count < COUNT(dial->addresses))
        dial->addresses[dial->address_count++] = *address;
}

/* The families take turns, so that a broken one delays the other only once. */
static void consider_all(struct dial *dial, const struct resolution *found)
{
    size_t cursors[2] = { 0, 0 };
    bool first_is_ipv4 = address_is_ipv4(&found->addresses[0]);

    while (cursors[0] < found->count || cursors[1] < found->count) {
        for (size_t turn = 0; turn < COUNT(cursors); turn++) {
            size_t at = cursors[turn];

            while (at < found->count &&
                   (address_is_ipv4(&found->addresses[at]) == first_is_ipv4) != (turn == 0))
                at++;
            cursors[turn] = at + 1;
            if (at < found->count) {
                struct address address = found->addresses[at];

                address.port = peer(dial)->port;
                consider(dial, &address);
            }
        }
    }
}

static void on_looked_up(void *owner, const struct resolution *found)
{
    struct dial *dial = owner;

    dial->lookup = NULL;
    note_unreachable(dial, "look up", resolution_failure(found));
    consider_all(dial, found);
    try_next_address(dial);
}

/* The parent looks names up, so the guard sees only the addresses that are known here. */
static bool choose_target(struct dial *dial)
{
    const struct dial_request *request = &dial->request;
    const struct origin *origin = &request->origin;
    struct slice host = slice_of(origin->host);
    const struct address loopback = { .ip = { [10] = 0xFF, 0xFF, 127, 0, 0, 1 },
                                      .port = origin->port };
    struct address known;

    if (egress_known_address(request->egress, origin, &known)) {
        if (!origin_is_in_bounds(dial, &known))
            return false;
        address_format(&known, dial->target);
    } else {
        bool is_loopback = slice_is(host, "localhost") || slice_ends(host, S(".localhost"));

        if (is_loopback && !origin_is_in_bounds(dial, &loopback))
            return false;
        snprintf(dial->target, sizeof(dial->target), "%s:%u", origin->host, origin->port);
    }
    if (!request->bare && !request->always_connect && parent_that_forwards(request->egress, origin))
        dial->target[0] = '\0';
    return true;
}

static void begin(struct task *task)
{
    struct dial *dial = CONTAINER_OF(task, struct dial, begin);
    const struct origin *origin = peer(dial);
    const struct egress_mapping *mapping = egress_find_mapping(dial->request.egress, origin);
    struct address address;

    if (dial->parent && !choose_target(dial)) {
        give_up(dial);
        return;
    }
    if (mapping) {
        for (size_t i = 0; i < mapping->to_count; i++)
            consider(dial, &mapping->to[i]);
        try_next_address(dial);
        return;
    }
    if (egress_known_address(dial->request.egress, origin, &address)) {
        consider(dial, &address);
        try_next_address(dial);
        return;
    }
    dial->lookup =
        lookup_start(dial->request.lookups, dial->request.party, origin->host, on_looked_up, dial);
    if (!dial->lookup) {
        note_unreachable(dial, "look up", "out of memory");
        give_up(dial);
    }
}

static void on_tick(struct ticker *ticker)
{
    struct dial *dial = CONTAINER_OF(ticker, struct dial, ticker);

    if (dial->loop->now_ms < dial->deadline_ms && !dial->loop->stopping)
        return;
    const char *doing = dial->parent && dial->asked ? "go through" : "connect to";
    note_unreachable(dial, dial->lookup ? "look up" : doing, "no answer in time");
    dial->err.kind = &ERR_UPSTREAM_TIMEOUT;
    give_up(dial);
}

struct dial *dial_start(struct loop *loop, const struct dial_request *request)
{
    struct dial *dial = calloc(1, sizeof(*dial));

    if (!dial)
        return NULL;
    dial->loop = loop;
    dial->request = *request;
    dial->parent = parents_choose(&request->egress->parents, &request->origin);
    dial->deadline_ms = loop->now_ms + request->timeout_ms;
    task_init(&dial->begin, begin);
    loop_defer(loop, &dial->begin);
    ticker_start(loop, &dial->ticker, on_tick);
    return dial;
}
