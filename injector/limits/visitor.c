#include "injector/limits/visitor.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "injector/errors.h"

/* A stranger that needs more to find its token is guessing. */
#define NEWCOMER_LOOKUPS 4

static const struct pace WARNINGS = { 1, MINUTE_MS };
static const char NEWCOMERS, GUESSERS;

struct visitor *visitor_keep(struct visitor *visitor)
{
    visitor->references++;
    return visitor;
}

void visitor_release(struct visitor **visitor)
{
    struct visitor *self = *visitor;

    *visitor = NULL;
    if (!self || --self->references > 0)
        return;
    share_release(&self->share);
    sandbox_release(&self->sandbox);
    free(self);
}

static void leave_room(struct visitor *visitor)
{
    if (!list_is_empty(&visitor->among_strangers))
        visitor->pipeline->stranger_count--;
    list_remove(&visitor->among_strangers);
}

static void on_conn_freed(void *context)
{
    struct visitor *visitor = context;

    leave_room(visitor);
    if (visitor->share)
        usage_give(&visitor->share->connections, 1);
    visitor->conn = NULL;
    visitor_release(&visitor);
}

static void put_out_oldest(struct pipeline *pipeline)
{
    static struct allowance warnings;
    struct visitor *oldest =
        CONTAINER_OF(pipeline->strangers.next, struct visitor, among_strangers);

    leave_room(oldest);
    conn_evict(oldest->conn);
    if (allowance_take(&warnings, WARNINGS, pipeline->loop->now_ms))
        log_line(LOG_WARNING,
                 "too many connections have shown no token, and the oldest are closed. "
                 "The limit is injector.limits.anonymous_connections");
}

static void enter_room(struct visitor *visitor)
{
    struct pipeline *pipeline = visitor->pipeline;
    const struct settings *settings = &pipeline->services->settings;

    if (pipeline->stranger_count >= size_max(settings->caps.strangers / settings->threads, 1))
        put_out_oldest(pipeline);
    list_append(&pipeline->strangers, &visitor->among_strangers);
    pipeline->stranger_count++;
}

bool visitor_vouch(struct visitor *visitor, struct share *share, struct err *err)
{
    size_t limit = visitor->pipeline->services->settings.caps.connections;

    if (visitor->share || !visitor->conn)
        return true;
    if (!usage_take(&share->connections, 1, limit)) {
        err_set(err, &ERR_TOO_MANY_CONNECTIONS,
                "the token and its family have %zu connections open already", limit);
        err->retry_after_seconds = 1;
        return fail_hint(err, "Nothing was sent. Use one of those, or close some. An admin can "
                              "raise injector.limits.connections_per_token.");
    }
    visitor->share = share_keep(share);
    leave_room(visitor);
    return true;
}

/* What it speaks is not known. A reset fails it at once, where the queue would hang it. */
static void turn_away(struct visitor *visitor, const struct err *err)
{
    struct sandbox *sandbox = visitor->sandbox;

    conn_reset(visitor->conn);
    if (allowance_take(&sandbox->warnings, WARNINGS, visitor->pipeline->loop->now_ms))
        log_line(LOG_WARNING, "connections of run %s are turned away: %s", sandbox->id,
                 err->message);
}

struct visitor *visitor_accept(struct pipeline *pipeline, struct sandbox *sandbox, int fd)
{
    struct conn *conn = conn_accept(pipeline->loop, fd);
    struct visitor *visitor = conn ? malloc(sizeof(*visitor)) : NULL;
    struct err err;

    if (!visitor) {
        if (conn)
            conn_close(conn);
        return NULL;
    }
    *visitor = (struct visitor){
        .references = 1, .pipeline = pipeline, .sandbox = sandbox_keep(sandbox), .conn = conn
    };
    list_init(&visitor->among_strangers);
    conn->on_freed = on_conn_freed;
    conn->freed_context = visitor;

    if (!sandbox) {
        enter_room(visitor);
    } else if (!visitor_vouch(visitor, sandbox->share, &err)) {
        turn_away(visitor, &err);
        return NULL;
    }
    return visitor;
}

const void *visitor_party(const struct visitor *visitor)
{
    if (visitor->share)
        return visitor->share;
    return visitor->lookup_count < NEWCOMER_LOOKUPS ? &NEWCOMERS : &GUESSERS;
}
