/* Searching the audit log, and counting its requests. */
#include <inttypes.h>

#include "broker/api/audit_filter.h"
#include "broker/api/handlers.h"

#define STEP_MIN_SECONDS (AUDIT_TICK_MS / SECOND_MS)
#define STEP_MAX_SECONDS (366 * DAY_MS / SECOND_MS)
#define MAX_BUCKETS 1000

static bool add_event(void *context, struct slice line, struct err *err)
{
    struct buf *body = context;

    if (!slice_ends(buf_slice(body), S("[")))
        buf_add_byte(body, ',');
    buf_add(body, line);
    (void)err; /* the server reports a body that is too large */
    return true;
}

bool audit_list(struct call *call, struct err *err)
{
    struct buf *body = &call->response->body;
    struct audit_query query;
    int64_t next = 0;
    size_t order = 0;

    if (!audit_page_read(call, &query, err) ||
        !json_get_choice(call->query, "order", KEYS("asc", "desc"), &order, err))
        return false;
    query.descending = order == 1;
    audit_collect_records(call);
    buf_add_string(body, "{\"items\":[");
    if (!store_audit_query(call->broker->store, &query, add_event, body, &next, err))
        return false;
    if (next)
        buf_printf(body, "],\"next\":\"%" PRId64 "\"}", next);
    else
        buf_add_string(body, "],\"next\":null}");
    return true;
}

struct buckets {
    int64_t since_ms, step_ms, count;
};

/* They start at multiples of the step, so a chart's bars keep their places as time passes. */
static bool read_buckets(const struct call *call, struct buckets *out, struct err *err)
{
    const char *until = document_string(call->query, "until");
    int64_t step = 60, count = 60, until_ms = clock_wall_ms();

    if (!call_number(call, "step", STEP_MIN_SECONDS, STEP_MAX_SECONDS, &step, err) ||
        !call_number(call, "count", 1, MAX_BUCKETS, &count, err))
        return false;
    if (step % STEP_MIN_SECONDS != 0)
        return fail(err, &ERR_INVALID, "'step' must be a multiple of %" PRId64 " seconds",
                    STEP_MIN_SECONDS);
    if (until && !time_parse(slice_of(until), &until_ms, err))
        return fail_context(err, "until");

    int64_t step_ms = step * SECOND_MS, since_1970 = (until_ms > 0 ? until_ms / step_ms : 0) + 1;
    if (count > since_1970)
        count = since_1970;
    *out = (struct buckets){ (since_1970 - count) * step_ms, step_ms, count };
    return true;
}

static json_t *traffic_view(const struct buckets *buckets, const struct audit_count *counts)
{
    struct audit_count total = { 0 };
    json_t *items = json_array();

    for (int64_t i = 0; i < buckets->count; i++) {
        char time[TIME_TEXT_SIZE];

        time_format(buckets->since_ms + i * buckets->step_ms, time);
        json_append(&items,
                    json_pack("{ss sI sI}", "time", time, "allowed", (json_int_t)counts[i].allowed,
                              "refused", (json_int_t)counts[i].refused));
        total.allowed += counts[i].allowed;
        total.refused += counts[i].refused;
    }
    return json_pack("{sI sI sI so}", "step_seconds", (json_int_t)(buckets->step_ms / SECOND_MS),
                     "allowed", (json_int_t)total.allowed, "refused", (json_int_t)total.refused,
                     "buckets", items);
}

bool audit_traffic(struct call *call, struct err *err)
{
    struct audit_count counts[MAX_BUCKETS];
    struct buckets buckets = { 0 };

    if (!read_buckets(call, &buckets, err))
        return false;
    audit_collect_records(call);
    return store_audit_count(call->broker->store, buckets.since_ms, buckets.step_ms, counts,
                             (size_t)buckets.count, err) &&
           call_reply(call, 200, traffic_view(&buckets, counts), err);
}
