/* Following the audit log. It looks at the store, so it sees what other brokers write too. */
#include <inttypes.h>
#include <stdatomic.h>

#include "broker/api/audit_filter.h"
#include "broker/api/handlers.h"
#include "common/policy/limits.h"

#define WAIT_MAX_SECONDS 30
#define LOOK_EVERY_MS 100
/* A look at a database's server costs more, and it tells of every change but requests' records. */
#define LOOK_UNTOLD_EVERY_MS 500
/* Each holds one of the API's connections. */
#define MAX_WAITING 64

static atomic_int waiting;

struct line {
    struct slice text;
    struct line *next;
};

struct tail {
    struct call *call;
    struct audit_query query;
    bool has_cursor, rewound;
    struct line *first, *last; /* oldest first */
};

static bool keep_line(void *context, struct slice text, struct err *err)
{
    struct tail *tail = context;
    struct line *line = arena_alloc(&tail->call->arena, 1, sizeof(*line));

    if (!line || !arena_keep(&tail->call->arena, &text))
        return fail_memory(err);
    line->text = text;
    if (!tail->first) {
        tail->first = tail->last = line;
    } else if (tail->query.descending) {
        line->next = tail->first;
        tail->first = line;
    } else {
        tail->last = tail->last->next = line;
    }
    return true;
}

/* Moves the cursor past all that it has searched, matching or not. */
static bool look(struct tail *tail, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct audit_query *query = &tail->query;
    int64_t last_seq = 0, next = 0;

    if (!call_read(tail->call, &txn, err) || !store_audit_last_seq(txn, &last_seq, err))
        return false;
    if (tail->has_cursor && query->cursor == last_seq)
        return true;
    tail->rewound = query->cursor > last_seq;
    query->descending = !tail->has_cursor || tail->rewound;
    if (query->descending)
        query->cursor = 0;
    if (!store_audit_search(txn, query, keep_line, tail, &next, err))
        return false;
    query->cursor = next && !query->descending ? next : last_seq;
    return true;
}

static bool has_news(const struct tail *tail)
{
    return tail->first || tail->rewound;
}

static void note_change(void *context)
{
    atomic_store((atomic_bool *)context, true);
}

static bool look_until(struct tail *tail, int64_t deadline_ms, struct err *err)
{
    atomic_bool was_told = true;
    OWNED(store_unwatch) struct store_watch *watch = NULL;
    int64_t due_ms = 0;

    if (!store_watch(tail->call->broker->store, note_change, &was_told, &watch, err))
        return false;
    while (!has_news(tail) && clock_steady_ms() < deadline_ms &&
           !http_stopping(tail->call->request)) {
        clock_sleep_ms(LOOK_EVERY_MS);
        if (watch && !atomic_exchange(&was_told, false) && clock_steady_ms() < due_ms)
            continue;
        due_ms = clock_steady_ms() + LOOK_UNTOLD_EVERY_MS;
        if (!look(tail, err))
            return false;
    }
    return true;
}

static bool wait_for_news(struct tail *tail, int64_t wait_ms, struct err *err)
{
    struct call *call = tail->call;
    enum role role = call->role;
    bool ok = false;

    if (atomic_fetch_add(&waiting, 1) < MAX_WAITING) {
        ok = look_until(tail, clock_steady_ms() + wait_ms, err);
    } else {
        err_set(err, &ERR_RATE_LIMITED, "%d callers are already waiting for events", MAX_WAITING);
        err_set_hint(err, "Close a console or a 'locum audit tail', or ask without 'wait'.");
    }
    atomic_fetch_sub(&waiting, 1);
    /* A caller whose key ended meanwhile must not see what followed. */
    if (!ok || !call_authenticate(call, false, err))
        return false;
    return call->role == role || fail(err, &ERR_FORBIDDEN, "the caller's role has changed");
}

static void reply(const struct tail *tail)
{
    struct buf *body = &tail->call->response->body;

    buf_add_string(body, "{\"items\":[");
    for (const struct line *line = tail->first; line; line = line->next) {
        buf_add(body, line->text);
        if (line->next)
            buf_add_byte(body, ',');
    }
    buf_printf(body, "],\"next\":\"%" PRId64 "\",\"rewound\":%s}", tail->query.cursor,
               tail->rewound ? "true" : "false");
}

bool audit_tail(struct call *call, struct err *err)
{
    struct tail tail = { .call = call, .has_cursor = document_has(call->query, "cursor") };
    int64_t wait_seconds = 0;

    if (!audit_page_read(call, &tail.query, err) ||
        !call_number(call, "wait", 0, WAIT_MAX_SECONDS, &wait_seconds, err))
        return false;

    /* The injector delivers by itself within a second, which will do for a caller who waits. */
    bool may_wait = tail.has_cursor && wait_seconds > 0;
    if (!may_wait)
        audit_collect_records(call);
    if (!look(&tail, err) ||
        (may_wait && !has_news(&tail) && !wait_for_news(&tail, wait_seconds * SECOND_MS, err)))
        return false;
    reply(&tail);
    return true;
}
