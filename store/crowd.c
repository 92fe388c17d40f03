#include "store/crowd.h"

#include <endian.h>
#include <sodium.h>
#include <stdlib.h>

#define ENTRY_SIZE sizeof(uint64_t)
#define PLACE_MASK ((uint64_t)EPOCH_EVENTS - 1)
#define BUCKETS 256
#define UNSORTED (-1) /* the bucket of a block's own row */

#define ROWS "SELECT start, entries FROM audit_crowds WHERE bucket = $1 AND start BETWEEN $2 AND $3"

uint64_t crowd_hash(struct slice term)
{
    /* It needs no secret: a collision only offers a search one more event to check. */
    static const uint8_t key[crypto_shorthash_siphash24_KEYBYTES] = { 0 };
    uint64_t hash = 0;

    crypto_shorthash_siphash24((uint8_t *)&hash, term.ptr, term.len, key);
    return le64toh(hash) & ~PLACE_MASK;
}

static int64_t bucket_of(uint64_t entry)
{
    return (int64_t)(entry >> 56);
}

static int64_t epoch_start(int64_t seq)
{
    return seq - seq % EPOCH_EVENTS;
}

static uint64_t entry_at(struct slice entries, size_t index)
{
    uint64_t stored = 0;

    memcpy(&stored, entries.ptr + index * ENTRY_SIZE, ENTRY_SIZE);
    return le64toh(stored);
}

static void add_entry(uint64_t entry, struct buf *entries)
{
    uint64_t stored = htole64(entry);

    buf_add(entries, slice_make(&stored, sizeof(stored)));
}

void crowd_add_entry(uint64_t hash, int64_t seq, struct buf *entries)
{
    add_entry(hash | ((uint64_t)seq & PLACE_MASK), entries);
}

/* The event of a row's entry, or -1 if it is in the wrong row, where no search looks for it. */
static int64_t seq_of(uint64_t entry, int64_t bucket, int64_t start)
{
    int64_t seq = epoch_start(start) + (int64_t)(entry & PLACE_MASK);
    bool belongs = bucket == UNSORTED ? seq / SPAN_EVENTS == start / SPAN_EVENTS
                                      : bucket == bucket_of(entry) && start == epoch_start(start);

    return start >= 0 && belongs ? seq : -1;
}

/* An edited row may be of any size, and must not stop the log. */
static bool load(struct db *db, int64_t bucket, int64_t epoch, struct buf *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        db, ROWS, DB_ARGS(DB_INT(bucket), DB_INT(epoch), DB_INT(epoch + EPOCH_EVENTS - 1)));

    while (db_next(&rows)) {
        int64_t start = db_int(&rows, 0);
        struct slice entries = slice_head(db_bytes(&rows, 1), out->limit - out->len);

        for (size_t i = 0; i < entries.len / ENTRY_SIZE; i++) {
            if (seq_of(entry_at(entries, i), bucket, start) >= 0)
                add_entry(entry_at(entries, i), out);
        }
    }
    return db_rows_ok(&rows, err) && (buf_ok(out) || fail_memory(err));
}

/* Writing. */

static bool save_row(struct db *db, int64_t bucket, int64_t start, struct slice entries,
                     struct err *err)
{
    return db_run(db,
                  "INSERT INTO audit_crowds (bucket, start, entries) VALUES ($1, $2, $3)"
                  " ON CONFLICT (bucket, start) DO UPDATE SET entries = $3",
                  DB_ARGS(DB_INT(bucket), DB_INT(start), DB_BYTES(entries)), err);
}

static bool remove_rows(struct db *db, int64_t bucket, int64_t before, struct err *err)
{
    return db_run(db, "DELETE FROM audit_crowds WHERE bucket = $1 AND start < $2",
                  DB_ARGS(DB_INT(bucket), DB_INT(before)), err);
}

static bool sort_into_buckets(struct db *db, int64_t epoch, struct err *err)
{
    OWNED(buf_free) struct buf all = BUF(CROWD_MAX_SIZE);
    struct buf buckets[BUCKETS];
    bool ok = load(db, UNSORTED, epoch, &all, err);

    for (size_t i = 0; i < BUCKETS; i++)
        buckets[i] = BUF(CROWD_MAX_SIZE);
    for (size_t i = 0; ok && i < all.len / ENTRY_SIZE; i++) {
        uint64_t entry = entry_at(buf_slice(&all), i);
        add_entry(entry, &buckets[bucket_of(entry)]);
    }
    for (int64_t i = 0; i < BUCKETS; i++) {
        ok = ok && (buf_ok(&buckets[i]) || fail_memory(err)) &&
             (buckets[i].len == 0 || save_row(db, i, epoch, buf_slice(&buckets[i]), err));
        buf_free(&buckets[i]);
    }
    return ok;
}

/* Each save does this first, so the unsorted rows are all of one epoch. */
static bool close_earlier_epoch(struct db *db, int64_t epoch, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db, ROWS " ORDER BY start DESC LIMIT 1",
                                   DB_ARGS(DB_INT(UNSORTED), DB_INT(0), DB_INT(epoch - 1)));

    if (!db_next(&rows))
        return db_rows_ok(&rows, err);
    int64_t earlier = epoch_start(db_int(&rows, 0));
    db_rows_close(&rows);
    return sort_into_buckets(db, earlier, err) && remove_rows(db, UNSORTED, epoch, err);
}

bool crowd_save(struct db *db, int64_t start, struct slice entries, struct err *err)
{
    return close_earlier_epoch(db, epoch_start(start), err) &&
           save_row(db, UNSORTED, start, entries, err);
}

bool crowd_remove(struct db *db, int64_t start, int64_t end, struct err *err)
{
    for (int64_t bucket = 0; end % EPOCH_EVENTS == 0 && bucket < BUCKETS; bucket++) {
        if (!remove_rows(db, bucket, end, err))
            return false;
    }
    return remove_rows(db, UNSORTED, start + 1, err);
}

/* Searching. */

struct hunt {
    uint64_t hash;
    struct span_range range; /* it ends at the span that has been found */
    struct posting *found;
};

static void stop_at(struct hunt *hunt, int64_t span)
{
    *(hunt->range.descending ? &hunt->range.low : &hunt->range.high) = span;
}

static void note_event(struct hunt *hunt, int64_t seq)
{
    int64_t span = seq / SPAN_EVENTS;

    if (seq < 0 || span < hunt->range.low || span > hunt->range.high)
        return;
    if (span != hunt->found->span)
        *hunt->found = (struct posting){ .span = span };
    span_set_add(&hunt->found->events, (size_t)(seq % SPAN_EVENTS));
    stop_at(hunt, span);
}

static int64_t lowest_start(const struct hunt *hunt, int64_t bucket)
{
    int64_t seq = hunt->range.low * SPAN_EVENTS;

    return bucket == UNSORTED ? seq : epoch_start(seq);
}

static int64_t highest_start(const struct hunt *hunt)
{
    return (hunt->range.high + 1) * SPAN_EVENTS - 1;
}

static bool hunt_in(struct db *db, int64_t bucket, struct hunt *hunt, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_scan(
        db, hunt->range.descending ? ROWS " ORDER BY start DESC" : ROWS " ORDER BY start",
        DB_ARGS(DB_INT(bucket), DB_INT(lowest_start(hunt, bucket)), DB_INT(highest_start(hunt))));

    while (db_next(&rows)) {
        int64_t start = db_int(&rows, 0);

        if (start < 0)
            continue;
        if (start < lowest_start(hunt, bucket) || start > highest_start(hunt))
            break;
        struct slice entries = db_bytes(&rows, 1);
        for (size_t i = 0; i < entries.len / ENTRY_SIZE; i++) {
            if ((entry_at(entries, i) & ~PLACE_MASK) == hunt->hash)
                note_event(hunt, seq_of(entry_at(entries, i), bucket, start));
        }
    }
    return db_rows_ok(&rows, err);
}

bool crowd_next_term(struct db *db, const struct span_range *range, struct slice term,
                     struct posting *found, struct err *err)
{
    struct hunt hunt = { crowd_hash(term), *range, found };

    if (range->low > range->high)
        return true;
    if (found->span != SPAN_NONE)
        stop_at(&hunt, found->span);
    /* The unsorted rows are the latest. Whichever is nearer may spare reading the other. */
    int64_t bucket = bucket_of(hunt.hash);
    return hunt_in(db, range->descending ? UNSORTED : bucket, &hunt, err) &&
           hunt_in(db, range->descending ? bucket : UNSORTED, &hunt, err);
}

/* Checking. */

static int compare_entries(const void *a, const void *b)
{
    return memcmp(a, b, ENTRY_SIZE);
}

static bool load_epoch(struct crowd_check *check, struct db *db, int64_t epoch, struct err *err)
{
    crowd_check_free(check);
    *check = (struct crowd_check){ .epoch_start = epoch, .sorted = BUF(CROWD_MAX_SIZE) };
    for (int64_t bucket = UNSORTED; bucket < BUCKETS; bucket++) {
        if (!load(db, bucket, epoch, &check->sorted, err))
            return false;
    }
    if (check->sorted.len > 0)
        qsort(check->sorted.ptr, check->sorted.len / ENTRY_SIZE, ENTRY_SIZE, compare_entries);
    check->is_loaded = true;
    return true;
}

bool crowd_check_entry(struct crowd_check *check, struct db *db, uint64_t hash, int64_t seq,
                       bool *is_there, struct err *err)
{
    uint64_t stored = htole64(hash | ((uint64_t)seq & PLACE_MASK));

    if (!(check->is_loaded && check->epoch_start == epoch_start(seq)) &&
        !load_epoch(check, db, epoch_start(seq), err))
        return false;
    *is_there =
        check->sorted.len > 0 && bsearch(&stored, check->sorted.ptr, check->sorted.len / ENTRY_SIZE,
                                         ENTRY_SIZE, compare_entries);
    return true;
}

void crowd_check_free(struct crowd_check *check)
{
    buf_free(&check->sorted);
}
