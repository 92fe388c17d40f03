#include "store/sieve.h"

#include "store/family.h"
#include "store/internal.h"

#define TERM_MAX_LEN (64 * KIB)
#define SPAN_UNKNOWN (-2) /* outside every range, so it is fetched */

struct choice {
    struct slice term;
    struct span_set events; /* in its next span */
};

/* With room for that many choices. NULL without memory. */
static struct condition *add_condition(struct sieve *sieve, enum audit_field field, size_t room)
{
    struct condition *condition = &sieve->conditions[sieve->condition_count++];

    condition->field = field;
    condition->choices = arena_alloc(&sieve->arena, room, sizeof(*condition->choices));
    condition->spans = arena_alloc(&sieve->arena, room, sizeof(*condition->spans));
    return condition->choices && condition->spans ? condition : NULL;
}

static bool add_choice(struct sieve *sieve, struct condition *condition, const char *text,
                       struct err *err)
{
    if (!condition)
        return fail_memory(err);

    const char *name = event_field_name(condition->field);
    buf_clear(&sieve->scratch);
    buf_printf(&sieve->scratch, "%s=%s", name, text);
    if (!buf_ok(&sieve->scratch))
        return fail_buf(err, &sieve->scratch, &ERR_INVALID, "the %s to search for is too long",
                        name);

    struct slice term = buf_slice(&sieve->scratch);
    if (map_get(&condition->by_term, term))
        return true;
    struct choice *choice = &condition->choices[condition->count];
    if (!arena_keep(&sieve->arena, &term) || !map_add(&condition->by_term, term, choice))
        return fail_memory(err);
    choice->term = term;
    condition->spans[condition->count++] = SPAN_UNKNOWN;
    return true;
}

static bool add_types(struct sieve *sieve, const char *const *types, struct err *err)
{
    size_t count = 0;

    while (types[count])
        count++;
    struct condition *condition = add_condition(sieve, AUDIT_TYPE, count);
    for (; *types; types++) {
        if (!add_choice(sieve, condition, *types, err))
            return false;
    }
    return true;
}

static bool add_family(struct sieve *sieve, struct store_txn *txn, const char *id, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *descendants = NULL;

    if (!store_get(txn, STORE_TOKEN, id, &token, err) ||
        !store_token_descendants(txn, token, &descendants, err))
        return false;

    struct condition *condition =
        add_condition(sieve, AUDIT_TOKEN_ID, json_array_size(descendants) + 1);
    for (size_t i = 0; i < json_array_size(descendants); i++) {
        const json_t *child_id = json_object_get(json_array_get(descendants, i), "id");
        if (!add_choice(sieve, condition, json_string_value(child_id), err))
            return false;
    }
    return add_choice(sieve, condition, id, err);
}

/* Leaves out the spans before the period's first and after its last. */
static bool narrow_to_period(struct sieve *sieve, struct err *err)
{
    struct span_range up = { sieve->range.low, sieve->range.high, false };
    struct span_range down = { sieve->range.low, sieve->range.high, true };
    struct span_times first, last;

    if (!index_next_span(sieve->db, &up, sieve->period, &first, err) ||
        !index_next_span(sieve->db, &down, sieve->period, &last, err))
        return false;
    if (first.span != SPAN_NONE)
        sieve->range.low = first.span;
    sieve->range.high = last.span;
    return true;
}

bool sieve_start(struct sieve *out, struct store_txn *txn, const struct audit_query *query,
                 struct err *err)
{
    *out = (struct sieve){
        .db = txn->db,
        .has_period = query->since_ms != 0 || query->until_ms != 0,
        .period = { query->since_ms, query->until_ms ? query->until_ms : INT64_MAX },
        .range = { .high = SPAN_MAX, .descending = query->descending },
        .scratch = BUF(TERM_MAX_LEN),
    };
    if (query->cursor > 0)
        *(query->descending ? &out->range.high : &out->range.low) = query->cursor / SPAN_EVENTS;
    if (out->range.high > SPAN_MAX)
        out->range.high = SPAN_MAX;

    for (enum audit_field field = 0; field < AUDIT_FIELD_COUNT; field++) {
        const char *text = query->equals[field];
        if (text && !add_choice(out, add_condition(out, field, 1), text, err))
            return false;
    }
    /* These cost the most, so they are asked only about spans that the others leave. */
    return (!query->types || add_types(out, query->types, err)) &&
           (!query->family || add_family(out, txn, query->family, err)) &&
           (!out->has_period || narrow_to_period(out, err));
}

void sieve_free(struct sieve *sieve)
{
    for (size_t i = 0; i < sieve->condition_count; i++)
        map_free(&sieve->conditions[i].by_term, NULL);
    arena_free(&sieve->arena);
    buf_free(&sieve->scratch);
}

static bool is_sooner(const struct span_range *range, int64_t span, int64_t other)
{
    return range->descending ? span > other : span < other;
}

static int64_t *near_end(struct span_range *range)
{
    return range->descending ? &range->high : &range->low;
}

static bool fetch(struct sieve *sieve, struct condition *condition, size_t index, struct err *err)
{
    struct choice *choice = &condition->choices[index];
    struct posting next;

    if (!index_next_term(sieve->db, &sieve->range, choice->term, &next, err))
        return false;
    condition->spans[index] = next.span;
    choice->events = next.events;
    return true;
}

/* The first span in the range with events that meet the condition. */
static bool next_meeting(struct sieve *sieve, struct condition *condition, struct posting *out,
                         struct err *err)
{
    const struct span_range range = sieve->range;
    const int64_t *spans = condition->spans;

    out->span = SPAN_NONE;
    for (size_t i = 0; i < condition->count; i++) {
        bool is_passed = spans[i] != SPAN_NONE && (spans[i] < range.low || spans[i] > range.high);

        if (is_passed && !fetch(sieve, condition, i, err))
            return false;
        if (spans[i] == SPAN_NONE)
            continue;
        if (spans[i] == out->span)
            span_set_unite(&out->events, &condition->choices[i].events);
        else if (out->span == SPAN_NONE || is_sooner(&range, spans[i], out->span))
            *out = (struct posting){ spans[i], condition->choices[i].events };
    }
    return true;
}

/* Likewise for the period. One long request widens its span's times, but not its ticks. */
static bool next_in_period(struct sieve *sieve, struct posting *out, bool *is_at_edge,
                           struct err *err)
{
    struct span_times times;

    if (!index_next_span(sieve->db, &sieve->range, sieve->period, &times, err))
        return false;
    out->span = times.span;
    *is_at_edge = times.min_ms < sieve->period.since_ms || times.max_ms >= sieve->period.until_ms;
    memset(&out->events, *is_at_edge ? 0 : 0xff, sizeof(out->events));
    if (!*is_at_edge || times.span != *near_end(&sieve->range))
        return true;

    OWNED(db_rows_close) struct db_rows rows = index_ticks(sieve->db, times.span, sieve->period);
    while (db_next(&rows))
        span_set_read(&out->events, db_bytes(&rows, 1));
    return db_rows_ok(&rows, err);
}

/* Tries the span at the range's near end, then moves past all that it has ruled out. */
static bool try_span(struct sieve *sieve, struct candidates *out, struct err *err)
{
    int64_t span = *near_end(&sieve->range);
    bool has_any = true;

    memset(&out->events, 0xff, sizeof(out->events));
    for (size_t i = 0; has_any && i < sieve->condition_count + sieve->has_period; i++) {
        struct posting next;
        if (i < sieve->condition_count ? !next_meeting(sieve, &sieve->conditions[i], &next, err)
                                       : !next_in_period(sieve, &next, &out->is_at_edge, err))
            return false;
        if (next.span == SPAN_NONE) {
            sieve->range.high = SPAN_NONE;
            return true;
        }
        if (next.span != span) {
            *near_end(&sieve->range) = next.span;
            return true;
        }
        has_any = span_set_intersect(&out->events, &next.events);
    }
    if (has_any)
        out->span = span;
    *near_end(&sieve->range) += sieve->range.descending ? -1 : 1;
    return true;
}

bool sieve_next(struct sieve *sieve, struct candidates *out, struct err *err)
{
    *out = (struct candidates){ .span = SPAN_NONE };
    while (out->span == SPAN_NONE && sieve->range.low <= sieve->range.high) {
        if (!try_span(sieve, out, err))
            return false;
    }
    return true;
}

static bool is_choice(struct sieve *sieve, const struct condition *condition, struct slice value)
{
    buf_clear(&sieve->scratch);
    return event_term(condition->field, value, &sieve->scratch) && buf_ok(&sieve->scratch) &&
           map_get(&condition->by_term, buf_slice(&sieve->scratch));
}

static bool meets(struct sieve *sieve, const struct condition *condition, const struct event *event)
{
    struct slice scopes = event->scopes, scope;

    while (condition->field == AUDIT_SCOPE && event_take_item(&scopes, &scope)) {
        if (is_choice(sieve, condition, scope))
            return true;
    }
    return is_choice(sieve, condition, event->fields[condition->field]);
}

bool sieve_passes(struct sieve *sieve, const struct event *event)
{
    for (size_t i = 0; i < sieve->condition_count; i++) {
        if (!meets(sieve, &sieve->conditions[i], event))
            return false;
    }
    if (!sieve->has_period)
        return true;

    int64_t time_ms = event_time_ms(event);
    return time_ms >= sieve->period.since_ms && time_ms < sieve->period.until_ms;
}
