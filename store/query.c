/* store/query.c: searching the audit log: reads the events that the sieve finds, a page at a time.
 */
#include <inttypes.h>

#include "store/internal.h"
#include "store/sieve.h"
#include "store/summary.h"

#define BLOCK_LINES "SELECT first_seq, encoding, lines FROM audit_blocks"
#define UPWARDS " WHERE first_seq BETWEEN $1 AND $2 ORDER BY first_seq"
#define DOWNWARDS UPWARDS " DESC"
/* The block that has event $2, if any does. */
#define AROUND(seq) DB_ARGS(DB_INT((seq) - (BLOCK_MAX_EVENTS - 1)), DB_INT(seq))

struct search {
    const struct audit_query *query;
    struct db *db;
    struct sieve sieve;

    audit_visit *visit;
    void *context;
    size_t visited, visited_size;
    int64_t last_visited;
    bool has_more;
};

static void search_free(struct search *search)
{
    sieve_free(&search->sieve);
}

static bool fail_unreadable(int64_t seq, struct err *err)
{
    err_set(err, &ERR_STORE_DAMAGED, "audit event %" PRId64 " cannot be read", seq);
    return fail_hint(err, "Run `locum audit verify` to find what was changed.");
}

static bool is_before_cursor(const struct audit_query *query, int64_t seq)
{
    return query->cursor > 0 && (query->descending ? seq >= query->cursor : seq <= query->cursor);
}

static bool offer(struct search *search, int64_t seq, struct slice line, struct err *err)
{
    const struct audit_query *query = search->query;
    struct event event;

    if (is_before_cursor(query, seq))
        return true;
    if (!event_read(line, &event))
        return fail_unreadable(seq, err);
    if (!sieve_passes(&search->sieve, &event))
        return true;
    search->has_more = (query->limit > 0 && search->visited == query->limit) ||
                       (query->size > 0 && search->visited_size >= query->size);
    if (search->has_more)
        return true;
    search->visited++;
    search->visited_size += line.len;
    search->last_visited = seq;
    return search->visit(search->context, line, err);
}

/* Whether seq is among them. It then no longer is. */
static bool take_candidate(struct candidates *candidates, int64_t seq)
{
    size_t place = (size_t)(seq % SPAN_EVENTS);

    if (seq / SPAN_EVENTS != candidates->span || !span_set_has(&candidates->events, place))
        return false;
    span_set_drop(&candidates->events, place);
    return true;
}

/* Offers the events of a row of BLOCK_LINES: those among candidates, or all if that is NULL. */
static bool offer_block(struct search *search, const struct db_rows *block,
                        struct candidates *candidates, struct err *err)
{
    int64_t first_seq = db_int(block, 0);
    struct slice lines[BLOCK_MAX_EVENTS];
    size_t count = 0;

    if (first_seq < 1 || db_int(block, 1) != BLOCK_ENCODING_PLAIN)
        return fail_unreadable(first_seq, err);
    for (struct slice rest = db_bytes(block, 2); rest.len > 0 && count < COUNT(lines); count++)
        lines[count] = slice_take_until(&rest, '\n');

    for (size_t step = 0; step < count && !search->has_more; step++) {
        size_t i = search->query->descending ? count - 1 - step : step;
        int64_t seq = first_seq + (int64_t)i;
        if ((!candidates || take_candidate(candidates, seq)) && !offer(search, seq, lines[i], err))
            return false;
    }
    return true;
}

/* With no filter there is no need of the index, so damage to it hides nothing. */
static bool read_all(struct search *search, struct err *err)
{
    const struct audit_query *query = search->query;
    int64_t low = 1, high = COUNTER_MAX;

    if (query->cursor > 0 && query->descending && query->cursor <= high)
        high = query->cursor - 1;
    if (query->cursor >= BLOCK_MAX_EVENTS && !query->descending)
        low = query->cursor - (BLOCK_MAX_EVENTS - 2);

    OWNED(db_rows_close)
    struct db_rows rows =
        db_scan(search->db, query->descending ? BLOCK_LINES DOWNWARDS : BLOCK_LINES UPWARDS,
                DB_ARGS(DB_INT(low), DB_INT(high)));
    while (!search->has_more && db_next(&rows)) {
        if (!offer_block(search, &rows, NULL, err))
            return false;
    }
    return db_rows_ok(&rows, err);
}

/* A tick is coarse, so at the period's edge look at each event's time before the lines. */
static bool drop_untimely(const struct search *search, struct candidates *candidates, int64_t seq,
                          struct err *err)
{
    const struct period *period = &search->sieve.period;
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        search->db, "SELECT first_seq, times FROM audit_blocks" DOWNWARDS " LIMIT 1", AROUND(seq));

    if (!db_next(&rows) || db_int(&rows, 0) < 1)
        return db_rows_ok(&rows, err);

    int64_t first_seq = db_int(&rows, 0);
    struct slice times = db_bytes(&rows, 1);
    for (size_t i = 0; i < times.len / TIME_SIZE && i < BLOCK_MAX_EVENTS; i++) {
        int64_t time_ms = stored_time(times, i);
        if (time_ms < period->since_ms || time_ms >= period->until_ms)
            take_candidate(candidates, first_seq + (int64_t)i);
    }
    return true;
}

static bool read_around(struct search *search, struct candidates *candidates, int64_t seq,
                        struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(search->db, BLOCK_LINES DOWNWARDS " LIMIT 1", AROUND(seq));

    return db_next(&rows) ? offer_block(search, &rows, candidates, err) : db_rows_ok(&rows, err);
}

static bool read_candidates(struct search *search, struct candidates *candidates, struct err *err)
{
    for (size_t step = 0; step < SPAN_EVENTS && !search->has_more; step++) {
        size_t place = search->query->descending ? SPAN_EVENTS - 1 - step : step;
        int64_t seq = candidates->span * SPAN_EVENTS + (int64_t)place;

        if (!span_set_has(&candidates->events, place) || is_before_cursor(search->query, seq))
            continue;
        if (candidates->is_at_edge && !drop_untimely(search, candidates, seq, err))
            return false;
        if (span_set_has(&candidates->events, place) && !read_around(search, candidates, seq, err))
            return false;
    }
    return true;
}

static bool read_sifted(struct search *search, struct err *err)
{
    while (!search->has_more) {
        struct candidates candidates;
        if (!sieve_next(&search->sieve, &candidates, err))
            return false;
        if (candidates.span == SPAN_NONE)
            break;
        if (!read_candidates(search, &candidates, err))
            return false;
    }
    return true;
}

bool store_audit_search(struct store_txn *txn, const struct audit_query *query, audit_visit *visit,
                        void *context, int64_t *next, struct err *err)
{
    OWNED(search_free)
    struct search search = { .query = query, .db = txn->db, .visit = visit, .context = context };

    *next = 0;
    if (!sieve_start(&search.sieve, txn, query, err) ||
        !(sieve_passes_all(&search.sieve) ? read_all(&search, err) : read_sifted(&search, err)))
        return false;
    *next = search.has_more ? search.last_visited : 0;
    return true;
}

bool store_audit_query(struct store *store, const struct audit_query *query, audit_visit *visit,
                       void *context, int64_t *next, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    *next = 0;
    return store_read(store, &txn, err) &&
           store_audit_search(txn, query, visit, context, next, err);
}

bool store_audit_last_seq(struct store_txn *txn, int64_t *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT last_seq FROM audit_blocks" DOWNWARDS " LIMIT 1",
                 DB_ARGS(DB_INT(1), DB_INT(COUNTER_MAX)));

    *out = db_next(&rows) ? db_int(&rows, 0) : 0;
    if (*out < 0 || *out > COUNTER_MAX)
        return fail(err, &ERR_STORE_DAMAGED, "the audit log's end was edited outside Locum");
    return db_rows_ok(&rows, err);
}
