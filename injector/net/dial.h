/* injector/net/dial.h: from an origin to a verified connection, by way of the address guard and
 * any parent proxy. */
#pragma once
#include "injector/net/broker_ports.h"
#include "injector/net/conn.h"
#include "injector/net/lookups.h"
#include "injector/net/tls.h"

struct dial;

struct dial_request {
    struct origin origin;
    bool bare;           /* no TLS of our own, whatever the origin says: for a tunnel */
    bool always_connect; /* a parent is asked to CONNECT even for http:// */
    bool offers_h2;
    const struct egress *egress;
    struct broker_ports *broker_ports; /* may be NULL */
    const struct tls *tls;
    struct lookups *lookups;
    const void *party;  /* in whose turn the name is looked up */
    int64_t timeout_ms; /* for all of it: the name, each address and the handshake */
    /* Called once, never before dial_start returns, after which the dial is gone.
     * conn is the callee's; if it is NULL, err says why. */
    void (*on_done)(void *owner, struct conn *conn, const struct err *err);
    void *owner;
};

/* NULL without memory. */
MUST_USE struct dial *dial_start(struct loop *loop, const struct dial_request *request);

/* In place of on_done. */
void dial_cancel(struct dial *dial);
