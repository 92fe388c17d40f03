/* store/audit.c: the two ways into the log: the broker's events, and injectors' records. */
#include "store/audit.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/record.h"
#include "store/internal.h"

static void add_text_member(const char *key, const char *text, struct buf *line)
{
    buf_printf(line, ",\"%s\":", key);
    if (text)
        json_quote(slice_of(text), line);
    else
        buf_add(line, S("null"));
}

static bool check_event(const char *type, const json_t *fields, struct err *err)
{
    static const char *const own_keys[] = { "seq", "time", "type", "actor", "reason", "proof" };

    if (!json_is_object(fields))
        return fail_memory(err);
    for (size_t i = 0; i < COUNT(own_keys); i++) {
        if (json_object_get(fields, own_keys[i]))
            return fail(err, &ERR_INTERNAL, "an audit event has '%s' twice", own_keys[i]);
    }
    return name_check("event type", slice_of(type), false, err);
}

bool store_audit(struct store_txn *txn, const char *type, const struct store_actor *actor,
                 json_t *fields, struct err *err)
{
    OWNED(json_release) json_t *owned = fields;
    struct buf *line = NULL;

    if (!check_event(type, owned, err) || !chain_open_event(txn, clock_wall_ms(), type, &line, err))
        return false;
    add_text_member("actor", actor->name, line);
    add_text_member("reason", actor->reason, line);
    if (json_object_size(owned) > 0) {
        size_t start = line->len;
        json_write(owned, line);
        /* Splices the object's members in, without its braces. */
        if (buf_ok(line)) {
            line->ptr[start] = ',';
            line->len--;
        }
    }
    return chain_close_event(txn, NULL, err);
}

static bool check_spool(struct slice id, struct err *err)
{
    bool is_valid = id.len > 0 && id.len <= AUDIT_SPOOL_MAX_LEN;

    for (size_t i = 0; i < id.len; i++)
        is_valid = is_valid && (ascii_is_alnum(id.ptr[i]) || ascii_in(id.ptr[i], "._-"));
    return is_valid ||
           fail(err, &ERR_INVALID, "a spool's id is 1 to %d letters, digits and \"._-\"",
                AUDIT_SPOOL_MAX_LEN);
}

/* -1 for a spool that is new. */
static bool read_high_water(struct db *db, const char *spool, int64_t *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db, "SELECT high_water FROM spools WHERE id = $1", DB_ARGS(DB_STRING(spool)));

    *out = db_next(&rows) ? db_int(&rows, 0) : -1;
    return db_rows_ok(&rows, err);
}

static const struct {
    enum audit_field field;
    enum record_text text;
} indexed_texts[] = {
    { AUDIT_TOKEN_ID, RECORD_TOKEN_ID }, { AUDIT_SUBJECT, RECORD_SUBJECT },
    { AUDIT_SCOPE, RECORD_SCOPE },       { AUDIT_SECRET, RECORD_SECRET },
    { AUDIT_HOST, RECORD_HOST },
};

/* What event_read would find in a request's line, at a fraction of the cost: most records repeat
 * the texts of the one before. */
struct request_index {
    struct event event;
    struct slice texts[COUNT(indexed_texts)];
    struct buf quoted[COUNT(indexed_texts)];
};

static void request_index_free(struct request_index *index)
{
    for (size_t i = 0; i < COUNT(index->quoted); i++)
        buf_free(&index->quoted[i]);
}

static bool index_request(struct request_index *index, const struct record *record)
{
    index->event.fields[AUDIT_TYPE] = S("\"request\"");
    index->event.fields[AUDIT_DECISION] = record->result.allowed ? S("\"allow\"") : S("\"deny\"");
    for (size_t i = 0; i < COUNT(indexed_texts); i++) {
        struct slice text = record->text[indexed_texts[i].text];
        struct buf *quoted = &index->quoted[i];

        if (slice_equal(text, index->texts[i]))
            continue;
        quoted->limit = EVENT_MAX_SIZE;
        buf_clear(quoted);
        if (text.len > 0)
            json_quote(text, quoted);
        if (!buf_ok(quoted))
            return false;
        index->texts[i] = text;
        index->event.fields[indexed_texts[i].field] = buf_slice(quoted);
    }
    return true;
}

/* An event of its own, so that a search by type finds every leak that was stopped. */
static bool add_masks(struct store_txn *txn, const char *injector, const struct record *record,
                      struct err *err)
{
    struct buf *line = NULL;

    if (!chain_open_event(txn, record->time_ms, "response.masked", &line, err))
        return false;
    buf_add_byte(line, ',');
    record_write_masks_json(record, line);
    if (injector)
        add_text_member("injector", injector, line);
    return chain_close_event(txn, NULL, err);
}

static bool add_record(struct store_txn *txn, const char *injector, const struct record *record,
                       struct request_index *index, struct err *err)
{
    struct buf *line = NULL;

    if (!index_request(index, record))
        return fail_memory(err);
    if (!chain_open_event(txn, record->time_ms, "request", &line, err))
        return false;
    buf_add_byte(line, ',');
    record_write_json(record, line);
    if (injector)
        add_text_member("injector", injector, line);
    return chain_close_event(txn, &index->event, err) &&
           (record->result.masks == 0 || add_masks(txn, injector, record, err));
}

static bool add_records(struct store_txn *txn, const char *injector, struct slice batch,
                        int64_t *high_water, struct err *err)
{
    OWNED(request_index_free) struct request_index index = { 0 };
    int64_t previous = -1, now_ms = clock_wall_ms();

    for (size_t place = 1; batch.len > 0; place++) {
        struct record record;
        uint64_t number = 0;

        if (!record_batch_take(&batch, &number, &record) || number > INT64_MAX)
            return fail(err, &ERR_INVALID, "record %zu of the batch is malformed", place);
        /* Taken in that order, the lower number would be mistaken for a repeat and lost. */
        if ((int64_t)number <= previous)
            return fail(err, &ERR_INVALID, "record %zu of the batch is out of order", place);
        previous = (int64_t)number;
        if (previous <= *high_water)
            continue;
        /* An event from the far future would never be old enough to prune, nor any after it. */
        if (injector && record.time_ms > now_ms + HOUR_MS)
            record.time_ms = now_ms;
        if (!add_record(txn, injector, &record, &index, err))
            return false;
        *high_water = previous;
    }
    return true;
}

/* spool is the row's key. */
static bool commit_batch(struct store *store, const char *injector, const char *spool,
                         struct slice batch, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    int64_t high_water = -1;

    if (!store_write(store, &txn, err) || !read_high_water(txn->db, spool, &high_water, err) ||
        !add_records(txn, injector, batch, &high_water, err))
        return false;
    if (chain_seq(txn->chain) == 0)
        return true;
    return db_run(txn->db,
                  "INSERT INTO spools (id, high_water, last_seq) VALUES ($1, $2, $3)"
                  " ON CONFLICT (id) DO UPDATE SET high_water = $2, last_seq = $3",
                  DB_ARGS(DB_STRING(spool), DB_INT(high_water), DB_INT(chain_seq(txn->chain))),
                  err) &&
           store_commit(&txn, err);
}

bool store_audit_records(struct store *store, const char *spool, struct slice batch,
                         struct err *err)
{
    return check_spool(slice_of(spool), err) && commit_batch(store, NULL, spool, batch, err);
}

bool store_audit_remote_records(struct store *store, const char *injector, const char *spool,
                                struct slice batch, struct err *err)
{
    char key[NAME_MAX_LEN + 1 + AUDIT_SPOOL_MAX_LEN + 1];

    snprintf(key, sizeof(key), "%s/%s", injector, spool);
    return check_spool(slice_of(spool), err) && commit_batch(store, injector, key, batch, err);
}
