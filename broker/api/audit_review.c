/* The access review. */
#include "broker/api/audit_filter.h"
#include "broker/api/handlers.h"
#include "broker/review/review.h"
#include "broker/review/tally.h"

#define DEFAULT_PERIOD_MS (90 * DAY_MS)
#define DEFAULT_SECRET_AGE_SECONDS (90 * DAY_MS / SECOND_MS)
#define DEFAULT_ROWS 100

static bool read_period(struct call *call, struct review_options *out, struct err *err)
{
    int64_t end_ms = clock_wall_ms() + 1;
    struct audit_query times;

    if (!audit_filter_read(call, &times, err))
        return false;
    /* Nobody can be said to have had access, or a secret to be old, in time that is yet to come. */
    out->until_ms = times.until_ms && times.until_ms < end_ms ? times.until_ms : end_ms;
    out->since_ms = times.since_ms;
    if (!out->since_ms)
        out->since_ms = out->until_ms > DEFAULT_PERIOD_MS ? out->until_ms - DEFAULT_PERIOD_MS : 1;
    if (out->since_ms < out->until_ms)
        return true;
    err_set(err, &ERR_INVALID, "the period is empty: 'since' is not before %s",
            out->until_ms == end_ms ? "the broker's present time" : "'until'");
    return fail_hint(err, "A date alone is its midnight in UTC, and 'until' is not included: for "
                          "one day, give the next as 'until'.");
}

bool audit_review(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *report = NULL;
    struct review_options options = { .max_secret_age_seconds = DEFAULT_SECRET_AGE_SECONDS };
    int64_t limit = DEFAULT_ROWS;

    if (!read_period(call, &options, err) ||
        !call_number(call, "max_secret_age_seconds", 1, SECONDS_MAX,
                     &options.max_secret_age_seconds, err) ||
        !call_number(call, "limit", 1, TALLY_MAX_ROWS, &limit, err))
        return false;
    options.limit = (size_t)limit;
    audit_collect_records(call);
    return review_make(call->broker->store, &options, &report, err) &&
           call_reply(call, 200, json_incref(report), err);
}
