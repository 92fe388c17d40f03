#include "broker/review/period.h"

#include <inttypes.h>

#include "common/audit/head.h"
#include "common/clock.h"
#include "common/json_memory.h"

#define PAGE_EVENTS 8192

bool period_overlaps(const struct period *period, int64_t from_ms, int64_t until_ms)
{
    return from_ms < period->until_ms &&
           (until_ms > period->since_ms || from_ms >= period->since_ms);
}

struct scan {
    const struct period *period;
    struct store_txn *txn;
    line_visit *visit;
    void *context;
};

static bool visit_line(void *context, struct slice line, struct err *err)
{
    const struct scan *scan = context;

    return line_seq(line) > scan->period->last_seq ||
           scan->visit(scan->context, scan->txn, line, err);
}

bool period_scan(const struct period *period, struct audit_query query, line_visit *visit,
                 void *context, struct err *err)
{
    struct scan scan = { .period = period, .visit = visit, .context = context };
    int64_t next = 0;

    query.limit = PAGE_EVENTS;
    do {
        OWNED(store_end) struct store_txn *txn = NULL;

        if (!store_read(period->store, &txn, err))
            return false;
        scan.txn = txn;
        if (!store_audit_search(txn, &query, visit_line, &scan, &next, err))
            return false;
        query.cursor = next;
    } while (next != 0 && next < period->last_seq);
    return true;
}

/* An agent's text may hold NUL. */
static bool parse_event(void *out, struct slice line, struct err *err)
{
    json_t **event = out;

    if (!json_try_parse(line, JSON_ALLOW_NUL, event, NULL, err))
        return false;
    if (*event)
        return true;
    err_set(err, &ERR_STORE_DAMAGED, "audit event %" PRId64 " cannot be read", line_seq(line));
    return fail_hint(err, "Run `locum audit verify` to find what was changed.");
}

struct event_scan {
    event_visit *visit;
    void *context;
};

static bool visit_event(void *context, struct store_txn *txn, struct slice line, struct err *err)
{
    const struct event_scan *scan = context;
    OWNED(json_release) json_t *event = NULL;

    (void)txn;
    return parse_event(&event, line, err) && scan->visit(scan->context, event, err);
}

bool period_scan_events(const struct period *period, struct audit_query query, event_visit *visit,
                        void *context, struct err *err)
{
    struct event_scan scan = { visit, context };

    return period_scan(period, query, visit_event, &scan, err);
}

bool event_before(struct store *store, int64_t seq, json_t **out, struct err *err)
{
    const struct audit_query query = { .descending = true, .cursor = seq, .limit = 1 };
    int64_t next = 0;

    *out = NULL;
    return store_audit_query(store, &query, parse_event, out, &next, err);
}

int64_t time_at(const json_t *object, const char *key)
{
    int64_t wall_ms = 0;
    struct err ignored;

    return time_parse(json_slice(json_object_get(object, key)), &wall_ms, &ignored) ? wall_ms
                                                                                    : TIME_NEVER;
}
