#include "broker/review/review.h"

#include "broker/document.h"
#include "broker/review/activity.h"
#include "common/clock.h"
#include "store/anchor.h"

/* The log as the review found it. */
struct extent {
    struct audit_anchor anchor;
    json_t *carried, *last_event;
};

static void extent_free(struct extent *extent)
{
    json_release(&extent->carried);
    json_release(&extent->last_event);
}

/* last_seq is 0 for the end of the log. */
static bool extent_read(struct store *store, int64_t last_seq, struct extent *out, struct err *err)
{
    return store_audit_anchor(store, &out->anchor, &out->carried, err) &&
           event_before(store, last_seq ? last_seq + 1 : 0, &out->last_event, err);
}

/* The pages of a review are read at different moments, and must be of the same log. */
static bool check_unchanged(const struct period *period, const struct extent *found,
                            struct err *err)
{
    OWNED(extent_free) struct extent now = { 0 };

    if (!extent_read(period->store, period->last_seq, &now, err))
        return false;
    if (now.anchor.seq == found->anchor.seq &&
        (!found->last_event || json_equal(now.last_event, found->last_event)))
        return true;
    err_set(err, &ERR_CONFLICT, "the audit log was pruned or restored during the review");
    return fail_hint(err, "Run it again.");
}

struct gaps {
    const struct period *period;
    json_t *items;
};

/* Takes detail. from_ms is TIME_NEVER if the gap has no known start. */
static bool add_gap(const struct gaps *gaps, const char *kind, int64_t from_ms, int64_t until_ms,
                    json_t *detail, struct err *err)
{
    OWNED(json_release)
    json_t *gap = json_pack("{ss so so so}", "kind", kind, "from", time_to_json(from_ms), "until",
                            time_to_json(until_ms), "detail", detail);

    if (!period_overlaps(gaps->period, from_ms == TIME_NEVER ? 0 : from_ms, until_ms))
        return true;
    return json_array_append(gaps->items, gap) == 0 || fail_memory(err);
}

static bool note_restore(const struct gaps *gaps, const json_t *event, struct err *err)
{
    OWNED(json_release) json_t *last_kept = NULL;
    const json_t *copy = json_object_get(event, "safety_copy");

    /* A backup of another store replaces the whole log. */
    if (json_equal(json_object_get(json_object_get(event, "before"), "key_id"),
                   json_object_get(json_object_get(event, "after"), "key_id")) &&
        !event_before(gaps->period->store, document_int(event, "seq"), &last_kept, err))
        return false;
    return add_gap(gaps, "restored", time_at(last_kept, "time"), time_at(event, "time") + 1,
                   json_sprintf("A backup was restored. What happened after it was made is not in "
                                "this log, but in %.*s.",
                                SLICE_ARG(json_slice(copy))),
                   err);
}

static bool note_rewind(const struct gaps *gaps, const json_t *event, struct err *err)
{
    if (time_at(event, "time") == TIME_NEVER)
        return true;
    if (slice_is(json_slice(json_object_get(event, "type")), "store.restored"))
        return note_restore(gaps, event, err);
    return add_gap(gaps, "broken", TIME_NEVER, time_at(event, "time") + 1,
                   json_string("The log was changed outside Locum, so events may be missing or "
                               "false. 'locum audit verify' names the first."),
                   err);
}

static bool keep_event(void *events, json_t *event, struct err *err)
{
    return json_array_append(events, event) == 0 || fail_memory(err);
}

/* After the scan, since a restore takes another search, and no reader may wait for a second. */
static bool note_rewinds(const struct gaps *gaps, struct err *err)
{
    const struct audit_query rewinds = { .types = KEYS("store.restored", "audit.broken") };
    OWNED(json_release) json_t *events = json_array();

    if (!period_scan_events(gaps->period, rewinds, keep_event, events, err))
        return false;
    for (size_t i = 0; i < json_array_size(events); i++) {
        if (!note_rewind(gaps, json_array_get(events, i), err))
            return false;
    }
    return true;
}

static bool note_first(void *seq, struct slice line, struct err *err)
{
    (void)err;
    *(int64_t *)seq = line_seq(line);
    return true;
}

/* An anchor that was edited or removed reads as none, and the state that it carried is gone. */
static bool note_missing_start(const struct gaps *gaps, const struct audit_anchor *anchor,
                               struct err *err)
{
    const struct audit_query first = { .limit = 1 };
    int64_t seq = 0, next = 0;

    if (!store_audit_query(gaps->period->store, &first, note_first, &seq, &next, err))
        return false;
    return seq == anchor->seq + 1 ||
           add_gap(gaps, "broken", TIME_NEVER, gaps->period->until_ms,
                   json_string("The start of the log is missing, and with it the rights that were "
                               "granted then. Run 'locum audit verify'."),
                   err);
}

static bool write_gaps(const struct period *period, const struct audit_anchor *anchor,
                       const char *unreadable_id, json_t *report, struct err *err)
{
    struct gaps gaps = { period, json_array() };

    if (!document_set(report, "gaps", gaps.items, err))
        return false;
    if (anchor->seq > 0 &&
        !add_gap(&gaps, "pruned", TIME_NEVER, anchor->until_ms + 1,
                 json_string("Older events were pruned. What they recorded is not counted, and "
                             "rights that had ended are not listed."),
                 err))
        return false;
    if (unreadable_id[0] &&
        !add_gap(&gaps, "unreadable_tokens", period->since_ms, period->until_ms,
                 json_sprintf("Some tokens, such as %s, are damaged or not in the store. They and "
                              "their requests are counted with no actor.",
                              unreadable_id),
                 err))
        return false;
    return note_missing_start(&gaps, anchor, err) && note_rewinds(&gaps, err);
}

static bool write_rotation(const struct review_options *options, const struct spans *secrets,
                           json_t *report, struct err *err)
{
    json_t *overdue = json_array(), *external = json_array();

    for (const struct span *secret = secrets->first; secret; secret = secret->next) {
        const char *name = document_string(secret->view, "name");
        int64_t age_seconds = (options->until_ms - secret->from_ms) / SECOND_MS;

        if (secret->until_ms != TIME_NEVER)
            continue;
        if (json_is_string(span_defines(secret, "source")))
            json_append(&external, json_string(name));
        else if (age_seconds > options->max_secret_age_seconds)
            json_append(&overdue, json_pack("{ss ss so sI}", "secret", name, "secret_id",
                                            document_string(secret->view, "id"), "rotated_at",
                                            time_to_json(secret->from_ms), "age_seconds",
                                            (json_int_t)age_seconds));
    }
    return document_set(report, "rotation",
                        json_pack("{sI so so}", "max_age_seconds",
                                  (json_int_t)options->max_secret_age_seconds, "overdue", overdue,
                                  "external", external),
                        err);
}

bool review_make(struct store *store, const struct review_options *options, json_t **out,
                 struct err *err)
{
    OWNED(extent_free) struct extent extent = { 0 };
    OWNED(history_free) struct history history = { 0 };
    OWNED(activity_free) struct activity activity = { 0 };

    *out = NULL;
    if (!extent_read(store, 0, &extent, err))
        return false;

    const struct period period = { store, options->since_ms, options->until_ms,
                                   document_int(extent.last_event, "seq"),
                                   extent.anchor.seq > 0 ? extent.anchor.until_ms : 0 };
    /* clang-format off */
    *out = json_pack("{so so s{sI sI}}",
        "since", time_to_json(period.since_ms),
        "until", time_to_json(period.until_ms),
        "log", "first_seq", (json_int_t)extent.anchor.seq + 1,
               "last_seq", (json_int_t)period.last_seq);
    /* clang-format on */
    return history_replay(&period, extent.carried, &history, err) &&
           activity_read(&period, &history, &activity, err) &&
           write_gaps(&period, &extent.anchor, activity.unreadable_id, *out, err) &&
           history_write(&history, *out, err) &&
           activity_write(&activity, options->limit, *out, err) &&
           write_rotation(options, &history.secrets, *out, err) &&
           check_unchanged(&period, &extent, err);
}
