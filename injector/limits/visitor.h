/* injector/limits/visitor.h: an agent's connection, as the limits count it.
 *
 * It counts against its sandbox's token, or else the first live token that it shows. Until then it
 * is a stranger. Strangers share a room, and a newcomer to a full one puts the oldest out: so they
 * can use up neither the descriptors nor, by sitting still, the way in. */
#pragma once
#include "injector/net/conn.h"
#include "injector/pipeline/pipeline.h"

struct visitor {
    size_t references;
    struct pipeline *pipeline;
    struct sandbox *sandbox; /* that it came from, or NULL */
    struct conn *conn;       /* NULL once that is gone */
    struct share *share;     /* NULL for a stranger */
    struct list among_strangers;
    unsigned lookup_count; /* of credentials that the broker had to be asked about */
};

/* Takes fd. The result lasts as long as its connection, which needs an owner. NULL without memory,
 * or if the sandbox has too many. */
MUST_USE struct visitor *visitor_accept(struct pipeline *pipeline, struct sandbox *sandbox, int fd);

/* Another reference. */
MUST_USE struct visitor *visitor_keep(struct visitor *visitor);
void visitor_release(struct visitor **visitor);

/* It has shown a live token. If that has too many connections, it stays a stranger. */
MUST_USE bool visitor_vouch(struct visitor *visitor, struct share *share, struct err *err);

/* In whose turn the broker is asked about its credentials. */
const void *visitor_party(const struct visitor *visitor);
