#include "store/index.h"

#include <endian.h>

#include "store/crowd.h"

/* A stored set is a count of zero bytes left off its start, then its bytes to the last set one. */
#define SKIP_SIZE 2
#define SET_SIZE (SPAN_EVENTS / 8)

#define NEXT_TERM "SELECT span, events FROM audit_terms WHERE term = $3 AND span BETWEEN $1 AND $2"
#define NEXT_SPAN                                                                                  \
    "SELECT span, min_time_ms, max_time_ms FROM audit_spans WHERE span BETWEEN $1 AND $2"          \
    " AND max_time_ms >= $3 AND min_time_ms < $4"
#define FIRST " ORDER BY span LIMIT 1"
#define LAST " ORDER BY span DESC LIMIT 1"

void span_set_unite(struct span_set *set, const struct span_set *other)
{
    for (size_t i = 0; i < COUNT(set->words); i++)
        set->words[i] |= other->words[i];
}

void span_set_subtract(struct span_set *set, const struct span_set *other)
{
    for (size_t i = 0; i < COUNT(set->words); i++)
        set->words[i] &= ~other->words[i];
}

bool span_set_intersect(struct span_set *set, const struct span_set *other)
{
    uint64_t any = 0;

    for (size_t i = 0; i < COUNT(set->words); i++) {
        set->words[i] &= other->words[i];
        any |= set->words[i];
    }
    return any != 0;
}

int64_t span_set_count_shared(const struct span_set *set, const struct span_set *other)
{
    int64_t count = 0;

    for (size_t i = 0; i < COUNT(set->words); i++) {
        uint64_t shared = set->words[i] & other->words[i];
        if (shared)
            count += __builtin_popcountll(shared);
    }
    return count;
}

void span_set_read(struct span_set *set, struct slice stored)
{
    struct span_set read = { 0 };

    if (stored.len <= SKIP_SIZE)
        return;
    size_t skipped = stored.ptr[0] | (size_t)stored.ptr[1] << 8;
    if (skipped >= SET_SIZE)
        return;
    memcpy((uint8_t *)read.words + skipped, stored.ptr + SKIP_SIZE,
           size_min(stored.len - SKIP_SIZE, SET_SIZE - skipped));
    for (size_t i = 0; i < COUNT(set->words); i++)
        set->words[i] |= le64toh(read.words[i]);
}

/* Empty for an empty set. */
static struct slice write_set(const struct span_set *set, uint8_t room[SKIP_SIZE + SET_SIZE])
{
    uint8_t *bytes = room + SKIP_SIZE;
    size_t start = 0, end = SET_SIZE;

    for (size_t i = 0; i < COUNT(set->words); i++) {
        uint64_t word = htole64(set->words[i]);
        memcpy(bytes + i * sizeof(word), &word, sizeof(word));
    }
    while (start < end && bytes[start] == 0)
        start++;
    while (start < end && bytes[end - 1] == 0)
        end--;
    room[start] = (uint8_t)start;
    room[start + 1] = (uint8_t)(start >> 8);
    return slice_make(room + start, start < end ? SKIP_SIZE + end - start : 0);
}

static struct db_value name_of(const struct index_key *key)
{
    return key->term.len ? DB_TEXT(key->term) : DB_INT(key->tick);
}

bool index_load(struct db *db, const struct index_key *key, struct span_set *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db,
                 key->term.len ? "SELECT events FROM audit_terms WHERE term = $1 AND span = $2"
                               : "SELECT events FROM audit_ticks WHERE tick = $1 AND span = $2",
                 DB_ARGS(name_of(key), DB_INT(key->span)));

    *out = (struct span_set){ 0 };
    if (db_next(&rows))
        span_set_read(out, db_bytes(&rows, 0));
    return db_rows_ok(&rows, err);
}

static bool load_together(struct db *db, int64_t span, const struct slice *terms, size_t count,
                          struct span_set *out, struct err *err)
{
    struct db_value values[1 + INDEX_TERMS_AT_ONCE] = { DB_INT(span) };

    for (size_t i = 0; i < INDEX_TERMS_AT_ONCE; i++)
        values[1 + i] = DB_TEXT(terms[size_min(i, count - 1)]);
    memset(out, 0, count * sizeof(*out));

    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db,
                 "SELECT term, events FROM audit_terms WHERE span = $1 AND term IN"
                 " ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
                 (struct db_args){ values, COUNT(values) });
    while (db_next(&rows)) {
        struct slice term = db_bytes(&rows, 0);

        for (size_t i = 0; i < count; i++) {
            if (slice_equal(terms[i], term))
                span_set_read(&out[i], db_bytes(&rows, 1));
        }
    }
    return db_rows_ok(&rows, err);
}

bool index_load_terms(struct db *db, int64_t span, const struct slice *terms, size_t count,
                      struct span_set *out, struct err *err)
{
    if (db_is_remote(db))
        return load_together(db, span, terms, count, out, err);
    /* SQLite is quicker at one at a time. */
    for (size_t i = 0; i < count; i++) {
        if (!index_load(db, &(struct index_key){ .span = span, .term = terms[i] }, &out[i], err))
            return false;
    }
    return true;
}

bool index_save(struct db *db, const struct index_key *key, const struct span_set *set,
                struct err *err)
{
    uint8_t room[SKIP_SIZE + SET_SIZE];
    struct slice stored = write_set(set, room);

    if (stored.len == 0)
        return db_run(db,
                      key->term.len ? "DELETE FROM audit_terms WHERE term = $1 AND span = $2"
                                    : "DELETE FROM audit_ticks WHERE tick = $1 AND span = $2",
                      DB_ARGS(name_of(key), DB_INT(key->span)), err);
    return db_run(db,
                  key->term.len ? "INSERT INTO audit_terms (term, span, events) VALUES ($1, $2, $3)"
                                  " ON CONFLICT (term, span) DO UPDATE SET events = $3"
                                : "INSERT INTO audit_ticks (tick, span, events) VALUES ($1, $2, $3)"
                                  " ON CONFLICT (span, tick) DO UPDATE SET events = $3",
                  DB_ARGS(name_of(key), DB_INT(key->span), DB_BYTES(stored)), err);
}

static bool read_span(const struct db_rows *rows, int64_t *out, struct err *err)
{
    *out = db_int(rows, 0);
    return *out >= 0 ||
           fail(err, &ERR_STORE_DAMAGED, "the audit log's index was edited outside Locum");
}

static bool next_row(struct db *db, const struct span_range *range, struct slice term,
                     struct posting *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db, range->descending ? NEXT_TERM LAST : NEXT_TERM FIRST,
                                   DB_ARGS(DB_INT(range->low), DB_INT(range->high), DB_TEXT(term)));

    *out = (struct posting){ .span = SPAN_NONE };
    if (!db_next(&rows))
        return db_rows_ok(&rows, err);
    span_set_read(&out->events, db_bytes(&rows, 1));
    return read_span(&rows, &out->span, err);
}

bool index_next_term(struct db *db, const struct span_range *range, struct slice term,
                     struct posting *out, struct err *err)
{
    return next_row(db, range, term, out, err) && crowd_next_term(db, range, term, out, err);
}

bool index_next_span(struct db *db, const struct span_range *range, struct period period,
                     struct span_times *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db, range->descending ? NEXT_SPAN LAST : NEXT_SPAN FIRST,
                                   DB_ARGS(DB_INT(range->low), DB_INT(range->high),
                                           DB_INT(period.since_ms), DB_INT(period.until_ms)));

    *out = (struct span_times){ .span = SPAN_NONE };
    if (!db_next(&rows))
        return db_rows_ok(&rows, err);
    out->min_ms = db_int(&rows, 1);
    out->max_ms = db_int(&rows, 2);
    return read_span(&rows, &out->span, err);
}

struct db_rows index_ticks(struct db *db, int64_t span, struct period period)
{
    return db_query(db,
                    "SELECT tick, events FROM audit_ticks WHERE span = $1"
                    " AND tick BETWEEN $2 AND $3",
                    DB_ARGS(DB_INT(span), DB_INT(period.since_ms / AUDIT_TICK_MS),
                            DB_INT((period.until_ms - 1) / AUDIT_TICK_MS)));
}
