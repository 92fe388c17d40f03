#include "store/summary.h"

#include <endian.h>

#include "store/index.h"

/* In a block with more terms than that, those that are this rare go into a crowd.
 * Both numbers are part of the format: checking and pruning look for each term where they put it.
 */
#define CROWDED_TERMS 128
#define RARE_USES 15

static void event_set_add(struct event_set *set, size_t index)
{
    set->bits[index / 8] |= (uint8_t)(1U << (index % 8));
}

int64_t stored_time(struct slice times, size_t index)
{
    uint64_t stored = 0;

    memcpy(&stored, times.ptr + index * TIME_SIZE, TIME_SIZE);
    return (int64_t)le64toh(stored);
}

static struct term *find_or_add(struct summary *summary, struct slice text)
{
    struct term *term = map_get(&summary->by_text, text);

    if (term)
        return term;
    term = arena_alloc(&summary->arena, 1, sizeof(*term));
    if (!term || !arena_keep(&summary->arena, &text) || !map_add(&summary->by_text, text, term))
        return NULL;
    term->text = text;
    term->next = summary->terms;
    summary->terms = term;
    return term;
}

static bool add_term(struct summary *summary, enum audit_field field, struct slice value)
{
    struct term *term = summary->latest[field].term;

    if (!term || !slice_equal(value, summary->latest[field].value)) {
        buf_clear(&summary->scratch);
        if (!event_term(field, value, &summary->scratch))
            return true;
        term =
            buf_ok(&summary->scratch) ? find_or_add(summary, buf_slice(&summary->scratch)) : NULL;
        if (!term || !arena_keep(&summary->arena, &value))
            return false;
        term->field = field;
        summary->latest[field].term = term;
        summary->latest[field].value = value;
    }
    event_set_add(&term->events, summary->count);
    term->uses++;
    return true;
}

static void add_time(struct summary *summary, int64_t time_ms)
{
    uint64_t stored = htole64((uint64_t)time_ms);

    memcpy(summary->times + summary->count * TIME_SIZE, &stored, TIME_SIZE);
    if (summary->count == 0 || time_ms < summary->min_time_ms)
        summary->min_time_ms = time_ms;
    if (summary->count == 0 || time_ms > summary->max_time_ms)
        summary->max_time_ms = time_ms;
}

bool summary_add(struct summary *summary, const struct event *event, int64_t time_ms,
                 struct err *err)
{
    struct slice scopes = event->scopes, scope;

    summary->scratch.limit = EVENT_MAX_SIZE;
    for (enum audit_field field = 0; field < AUDIT_FIELD_COUNT; field++) {
        if (!add_term(summary, field, event->fields[field]))
            return fail_memory(err);
    }
    while (event_take_item(&scopes, &scope)) {
        if (!add_term(summary, AUDIT_SCOPE, scope))
            return fail_memory(err);
    }
    add_time(summary, time_ms);
    summary->count++;
    return true;
}

/* The events from start to end of a block, which are all in one span. */
struct part {
    const struct summary *summary;
    struct db *db;
    int64_t first_seq; /* the block's */
    size_t start, end;
    int64_t span;
    size_t hidden; /* the block's first event that the index was found to lack */
};

/* Moves on to the block's next span, from an end of 0. False after its last. */
static bool next_part(struct part *part)
{
    int64_t seq = part->first_seq + (int64_t)part->end;

    part->start = part->end;
    part->end =
        size_min(part->summary->count, part->start + (size_t)(SPAN_EVENTS - seq % SPAN_EVENTS));
    part->span = seq / SPAN_EVENTS;
    return part->start < part->end;
}

static size_t place_of(const struct part *part, size_t index)
{
    return (size_t)((part->first_seq + (int64_t)index) % SPAN_EVENTS);
}

static int64_t time_of(const struct part *part, size_t index)
{
    return stored_time(summary_times(part->summary), index);
}

/* stored is what the index has in a row, and events is what this part has for it. */
typedef bool row_action(struct part *part, const struct index_key *key, struct span_set *stored,
                        const struct span_set *events, struct err *err);

static bool act_on_row(struct part *part, const struct index_key *key, struct span_set *stored,
                       const struct event_set *set, row_action *action, struct err *err)
{
    struct span_set events = { 0 };

    for (size_t i = part->start; i < part->end; i++) {
        if (event_set_has(set, i))
            span_set_add(&events, place_of(part, i));
    }
    return action(part, key, stored, &events, err);
}

static bool act_on_ticks(struct part *part, row_action *action, struct err *err)
{
    struct event_set done = { 0 };

    for (size_t first = part->start; first < part->end; first++) {
        if (event_set_has(&done, first))
            continue;

        struct index_key key = { .span = part->span, .tick = time_of(part, first) / AUDIT_TICK_MS };
        struct event_set set = { 0 };
        struct span_set stored;
        for (size_t i = first; i < part->end; i++) {
            if (time_of(part, i) / AUDIT_TICK_MS == key.tick) {
                event_set_add(&set, i);
                event_set_add(&done, i);
            }
        }
        if (!index_load(part->db, &key, &stored, err) ||
            !act_on_row(part, &key, &stored, &set, action, err))
            return false;
    }
    return true;
}

/* Decisions are counted from their own rows. */
static bool is_in_crowd(const struct summary *summary, const struct term *term)
{
    return summary->by_text.count > CROWDED_TERMS && term->uses <= RARE_USES &&
           term->field != AUDIT_DECISION;
}

/* The part's first event from index on that has the term, or else the part's end. */
static size_t next_with(const struct part *part, const struct term *term, size_t index)
{
    while (index < part->end && !event_set_has(&term->events, index))
        index += term->events.bits[index / 8] ? 1 : 8 - index % 8;
    return size_min(index, part->end);
}

/* Takes as many terms off *next as can be loaded at once. */
static bool act_on_terms(struct part *part, const struct term **next, row_action *action,
                         struct err *err)
{
    const struct term *terms[INDEX_TERMS_AT_ONCE];
    struct slice texts[INDEX_TERMS_AT_ONCE] = { 0 };
    struct span_set stored[INDEX_TERMS_AT_ONCE];
    size_t count = 0;

    for (; *next && count < COUNT(texts); *next = (*next)->next) {
        if (is_in_crowd(part->summary, *next))
            continue;
        terms[count] = *next;
        texts[count++] = (*next)->text;
    }
    if (count > 0 && !index_load_terms(part->db, part->span, texts, count, stored, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct index_key key = { .span = part->span, .term = texts[i] };
        if (!act_on_row(part, &key, &stored[i], &terms[i]->events, action, err))
            return false;
    }
    return true;
}

static bool act_on_rows(struct part *part, row_action *action, struct err *err)
{
    for (const struct term *next = part->summary->terms; next;) {
        if (!act_on_terms(part, &next, action, err))
            return false;
    }
    return act_on_ticks(part, action, err);
}

static struct span_times times_of(const struct part *part)
{
    struct span_times times = { part->span, INT64_MAX, INT64_MIN };

    for (size_t i = part->start; i < part->end; i++) {
        int64_t time_ms = time_of(part, i);
        times.min_ms = int64_min(time_ms, times.min_ms);
        times.max_ms = int64_max(time_ms, times.max_ms);
    }
    return times;
}

static bool add_to_row(struct part *part, const struct index_key *key, struct span_set *stored,
                       const struct span_set *events, struct err *err)
{
    span_set_unite(stored, events);
    return index_save(part->db, key, stored, err);
}

static bool widen_span(const struct part *part, struct err *err)
{
    struct span_times times = times_of(part);

    return db_run(
        part->db,
        "INSERT INTO audit_spans AS s (span, min_time_ms, max_time_ms) VALUES ($1, $2, $3)"
        " ON CONFLICT (span) DO UPDATE SET"
        " min_time_ms = CASE WHEN $2 < s.min_time_ms THEN $2 ELSE s.min_time_ms END,"
        " max_time_ms = CASE WHEN $3 > s.max_time_ms THEN $3 ELSE s.max_time_ms END",
        DB_ARGS(DB_INT(times.span), DB_INT(times.min_ms), DB_INT(times.max_ms)), err);
}

static bool save_crowd(const struct part *part, struct err *err)
{
    OWNED(buf_free) struct buf entries = BUF(CROWD_MAX_SIZE);

    for (const struct term *term = part->summary->terms; term; term = term->next) {
        if (!is_in_crowd(part->summary, term))
            continue;
        uint64_t hash = crowd_hash(term->text);
        for (size_t i = part->start; (i = next_with(part, term, i)) < part->end; i++)
            crowd_add_entry(hash, part->first_seq + (int64_t)i, &entries);
    }
    if (!buf_ok(&entries))
        return fail_memory(err);
    return entries.len == 0 ||
           crowd_save(part->db, part->first_seq + (int64_t)part->start, buf_slice(&entries), err);
}

bool summary_save(const struct summary *summary, struct db *db, int64_t first_seq, struct err *err)
{
    struct part part = { .summary = summary, .db = db, .first_seq = first_seq };

    while (next_part(&part)) {
        if (!act_on_rows(&part, add_to_row, err) || !save_crowd(&part, err) ||
            !widen_span(&part, err))
            return false;
    }
    return true;
}

static bool remove_from_row(struct part *part, const struct index_key *key, struct span_set *stored,
                            const struct span_set *events, struct err *err)
{
    span_set_subtract(stored, events);
    return index_save(part->db, key, stored, err);
}

bool summary_remove(const struct summary *summary, struct db *db, int64_t first_seq,
                    struct err *err)
{
    struct part part = { .summary = summary, .db = db, .first_seq = first_seq };

    while (next_part(&part)) {
        if (!act_on_rows(&part, remove_from_row, err) ||
            !crowd_remove(db, first_seq + (int64_t)part.start, first_seq + (int64_t)part.end,
                          err) ||
            !db_run(db,
                    "DELETE FROM audit_spans WHERE span = $1"
                    " AND NOT EXISTS (SELECT 1 FROM audit_ticks WHERE span = $1)",
                    DB_ARGS(DB_INT(part.span)), err))
            return false;
    }
    return true;
}

/* Only a missing bit matters: a search checks each event that the index offers. */
static bool check_row(struct part *part, const struct index_key *key, struct span_set *stored,
                      const struct span_set *events, struct err *err)
{
    (void)key;
    (void)err;
    for (size_t i = part->start; i < part->end && i < part->hidden; i++) {
        if (span_set_has(events, place_of(part, i)) && !span_set_has(stored, place_of(part, i)))
            part->hidden = i;
    }
    return true;
}

static bool check_crowd(struct part *part, struct crowd_check *crowd, struct err *err)
{
    for (const struct term *term = part->summary->terms; term; term = term->next) {
        if (!is_in_crowd(part->summary, term))
            continue;
        uint64_t hash = crowd_hash(term->text);
        for (size_t i = part->start; (i = next_with(part, term, i)) < part->end; i++) {
            bool is_there = false;

            if (!crowd_check_entry(crowd, part->db, hash, part->first_seq + (int64_t)i, &is_there,
                                   err))
                return false;
            if (!is_there)
                part->hidden = size_min(part->hidden, i);
        }
    }
    return true;
}

static bool check_times(struct part *part, struct err *err)
{
    const struct summary *summary = part->summary;
    struct span_times times = times_of(part);
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        part->db,
        "SELECT 1 FROM audit_blocks AS b, audit_spans AS s"
        " WHERE b.first_seq = $1 AND b.min_time_ms <= $2 AND b.max_time_ms >= $3 AND b.times = $4"
        " AND s.span = $5 AND s.min_time_ms <= $6 AND s.max_time_ms >= $7",
        DB_ARGS(DB_INT(part->first_seq), DB_INT(summary->min_time_ms), DB_INT(summary->max_time_ms),
                DB_BYTES(summary_times(summary)), DB_INT(times.span), DB_INT(times.min_ms),
                DB_INT(times.max_ms)));

    if (!db_next(&rows))
        part->hidden = size_min(part->hidden, part->start);
    return db_rows_ok(&rows, err);
}

bool summary_check(const struct summary *summary, struct db *db, int64_t first_seq,
                   struct crowd_check *crowd, size_t *hidden, struct err *err)
{
    struct part part = {
        .summary = summary, .db = db, .first_seq = first_seq, .hidden = summary->count
    };

    while (next_part(&part)) {
        if (!act_on_rows(&part, check_row, err) || !check_crowd(&part, crowd, err) ||
            !check_times(&part, err))
            return false;
    }
    *hidden = part.hidden;
    return true;
}

void summary_free(struct summary *summary)
{
    map_free(&summary->by_text, NULL);
    buf_free(&summary->scratch);
    arena_free(&summary->arena);
    *summary = (struct summary){ 0 };
}
