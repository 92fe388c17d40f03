/* store/traffic.c: counts requests by time and decision, from the index alone. */
#include "store/index.h"
#include "store/internal.h"

struct tally {
    struct db *db;
    struct period period;
    int64_t step_ms;
    struct audit_count *counts;
    struct span_set allowed, refused; /* of the span in hand */
};

/* -1 outside the period. */
static int64_t step_of(const struct tally *tally, int64_t time_ms)
{
    if (time_ms < tally->period.since_ms || time_ms >= tally->period.until_ms)
        return -1;
    return (time_ms - tally->period.since_ms) / tally->step_ms;
}

static void add_events(struct tally *tally, int64_t step, const struct span_set *events)
{
    if (step < 0)
        return;
    tally->counts[step].allowed += span_set_count_shared(events, &tally->allowed);
    tally->counts[step].refused += span_set_count_shared(events, &tally->refused);
}

static bool add_ticks(struct tally *tally, int64_t span, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = index_ticks(tally->db, span, tally->period);

    while (db_next(&rows)) {
        struct span_set events = { 0 };
        span_set_read(&events, db_bytes(&rows, 1));
        add_events(tally, step_of(tally, db_int(&rows, 0) * AUDIT_TICK_MS), &events);
    }
    return db_rows_ok(&rows, err);
}

static bool add_span(struct tally *tally, const struct span_times *times, struct err *err)
{
    struct index_key allow = { .span = times->span, .term = S("decision=allow") };
    struct index_key deny = { .span = times->span, .term = S("decision=deny") };
    int64_t step = step_of(tally, times->min_ms);
    struct span_set all;

    if (!index_load(tally->db, &allow, &tally->allowed, err) ||
        !index_load(tally->db, &deny, &tally->refused, err))
        return false;
    if (step < 0 || step != step_of(tally, times->max_ms))
        return add_ticks(tally, times->span, err);
    memset(&all, 0xff, sizeof(all));
    add_events(tally, step, &all);
    return true;
}

bool store_audit_count(struct store *store, int64_t since_ms, int64_t step_ms,
                       struct audit_count *out, size_t count, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct span_range range = { .high = SPAN_MAX };
    struct tally tally = {
        .period = { since_ms, since_ms + step_ms * (int64_t)count },
        .step_ms = step_ms,
        .counts = out,
    };

    memset(out, 0, count * sizeof(*out));
    if (!store_read(store, &txn, err))
        return false;
    tally.db = txn->db;
    for (;;) {
        struct span_times times;
        if (!index_next_span(txn->db, &range, tally.period, &times, err))
            return false;
        if (times.span == SPAN_NONE)
            return true;
        if (!add_span(&tally, &times, err))
            return false;
        range.low = times.span + 1;
    }
}
