/* An export of the audit log, a page at a time, so that no snapshot is held for long. The first
 * page fixes the range, and the cursor carries it to the others. */
#include <inttypes.h>

#include "broker/api/audit_filter.h"
#include "broker/api/handlers.h"
#include "broker/audit_csv.h"
#include "common/audit/export_line.h"
#include "common/encoding.h"
#include "store/proof.h"

#define PAGE_SIZE MIB
#define PAGE_MAX_SIZE (128 * MIB)

struct page {
    struct audit_query filter;
    bool is_csv, is_provable;
    struct audit_export range;
    int64_t fingerprint; /* of the range's last event */
    struct buf text;
    int64_t events;
};

static void page_free(struct page *page)
{
    buf_free(&page->text);
}

static bool read_seq(const struct call *call, const char *key, int64_t *out, struct err *err)
{
    const char *text = document_string(call->query, key);
    uint64_t seq = 0;

    if (text && (!slice_to_u64(slice_of(text), COUNTER_MAX, &seq) || seq == 0))
        return fail(err, &ERR_INVALID, "'%s' must be the seq of an event", key);
    *out = (int64_t)seq;
    return true;
}

static bool keep_seq(void *seq, struct slice line, struct err *err)
{
    (void)err;
    *(int64_t *)seq = line_seq(line);
    return true;
}

/* A proof needs every event between two, so a period becomes the first event in it and the last. */
static bool narrow_to_period(struct store_txn *txn, struct page *page, struct err *err)
{
    struct audit_query first = page->filter, last = page->filter;
    struct audit_export *range = &page->range;
    int64_t first_seq = 0, last_seq = 0, next = 0;

    first.cursor = range->first_seq - 1;
    last.cursor = range->last_seq + 1;
    last.descending = true;
    first.limit = last.limit = 1;
    if (!store_audit_search(txn, &first, keep_seq, &first_seq, &next, err) ||
        !store_audit_search(txn, &last, keep_seq, &last_seq, &next, err))
        return false;
    if (first_seq >= range->first_seq && first_seq <= last_seq && last_seq <= range->last_seq) {
        range->first_seq = first_seq;
        range->last_seq = last_seq;
    } else {
        range->last_seq = range->first_seq - 1;
    }
    return true;
}

static bool check_bounds(int64_t from_seq, int64_t to_seq, const struct audit_ends *ends,
                         struct err *err)
{
    int64_t lowest = from_seq ? from_seq : to_seq, highest = to_seq ? to_seq : from_seq - 1;

    if (to_seq && from_seq > to_seq)
        return fail(err, &ERR_INVALID, "'from_seq' is after 'to_seq'");
    if (lowest && lowest <= ends->anchor.seq) {
        err_set(err, &ERR_CONFLICT, "event %" PRId64 " was pruned", lowest);
        return fail_hint(err, "The log now starts at event %" PRId64 ".", ends->anchor.seq + 1);
    }
    if (highest > ends->last_seq) {
        err_set(err, &ERR_CONFLICT, "there is no event %" PRId64, highest);
        return fail_hint(err, "The log ends at event %" PRId64 ".", ends->last_seq);
    }
    return true;
}

static bool choose_range(const struct call *call, struct store_txn *txn, struct page *page,
                         struct err *err)
{
    struct audit_export *range = &page->range;
    int64_t from_seq = 0, to_seq = 0;
    struct audit_ends ends;

    if (!read_seq(call, "from_seq", &from_seq, err) || !read_seq(call, "to_seq", &to_seq, err) ||
        !store_audit_ends(txn, &ends, err) || !check_bounds(from_seq, to_seq, &ends, err))
        return false;
    range->first_seq = from_seq ? from_seq : ends.anchor.seq + 1;
    range->last_seq = to_seq ? to_seq : ends.last_seq;
    if (page->is_provable && (page->filter.since_ms || page->filter.until_ms) &&
        !narrow_to_period(txn, page, err))
        return false;
    range->done_seq = range->first_seq - 1;
    return store_audit_fingerprint(txn, range->last_seq, &page->fingerprint, err);
}

static bool take_number(struct slice *cursor, int64_t *out)
{
    uint64_t number = 0;

    if (!slice_to_u64(slice_take_until(cursor, '-'), COUNTER_MAX, &number))
        return false;
    *out = (int64_t)number;
    return true;
}

static bool resume_range(struct slice cursor, struct store_txn *txn, struct page *page,
                         struct err *err)
{
    struct audit_export *range = &page->range;
    struct audit_anchor anchor;
    int64_t fingerprint = 0;

    if (!take_number(&cursor, &range->first_seq) || !take_number(&cursor, &range->done_seq) ||
        !take_number(&cursor, &range->last_seq) || !take_number(&cursor, &page->fingerprint) ||
        cursor.len > 0 || range->first_seq < 1 || range->done_seq < range->first_seq ||
        range->last_seq <= range->done_seq)
        return fail(err, &ERR_INVALID, "'cursor' must be the 'next' of an earlier page");
    if (!anchor_load(txn, &anchor, NULL, err) ||
        !store_audit_fingerprint(txn, range->last_seq, &fingerprint, err))
        return false;
    if (anchor.seq <= range->done_seq && fingerprint == page->fingerprint)
        return true;
    err_set(err, &ERR_CONFLICT, "the log was pruned or restored during the export");
    return fail_hint(err, "Start the export again.");
}

static bool add_match(void *context, struct slice line, struct err *err)
{
    struct page *page = context;

    if (line_seq(line) > page->range.last_seq)
        return true;
    page->events++;
    if (page->is_csv)
        return audit_csv_row(line, &page->text, err);
    export_line_write(line, NULL, &page->text);
    return true;
}

static bool fill(struct store_txn *txn, struct page *page, struct err *err)
{
    struct audit_export *range = &page->range;
    int64_t next = 0;

    if (range->done_seq >= range->last_seq)
        return true;
    if (page->is_provable)
        return store_audit_export(txn, range, PAGE_SIZE, &page->text, &page->events, err);
    page->filter.cursor = range->done_seq;
    page->filter.size = PAGE_SIZE;
    if (!store_audit_search(txn, &page->filter, add_match, page, &next, err))
        return false;
    range->done_seq = next > 0 && next < range->last_seq ? next : range->last_seq;
    return true;
}

static bool reply(struct call *call, const struct page *page, struct err *err)
{
    const struct audit_export *range = &page->range;
    struct buf *body = &call->response->body;

    if (!buf_ok(&page->text))
        return fail_memory(err);
    buf_printf(body,
               "{\"provable\":%s,\"events\":%" PRId64 ",\"first_seq\":%" PRId64
               ",\"done_seq\":%" PRId64 ",\"last_seq\":%" PRId64 ",\"next\":",
               page->is_provable ? "true" : "false", page->events, range->first_seq,
               range->done_seq, range->last_seq);
    if (range->done_seq < range->last_seq)
        buf_printf(body, "\"%" PRId64 "-%" PRId64 "-%" PRId64 "-%" PRId64 "\"", range->first_seq,
                   range->done_seq, range->last_seq, page->fingerprint);
    else
        buf_add(body, S("null"));
    buf_add(body, S(",\"text\":"));
    json_quote(buf_slice(&page->text), body);
    buf_add_byte(body, '}');
    return true;
}

bool audit_export(struct call *call, struct err *err)
{
    OWNED(page_free) struct page page = { .text = BUF(PAGE_MAX_SIZE) };
    OWNED(store_end) struct store_txn *txn = NULL;
    const char *cursor = document_string(call->query, "cursor");
    size_t format = 0;

    if (!json_get_choice(call->query, "format", KEYS("jsonl", "csv"), &format, err) ||
        !audit_filter_read(call, &page.filter, err))
        return false;
    page.is_csv = format == 1;
    page.is_provable = !page.is_csv && !audit_filter_selects(&page.filter);
    if (!cursor)
        audit_collect_records(call);
    if (!cursor && page.is_csv)
        audit_csv_heading(&page.text);
    return call_read(call, &txn, err) &&
           (cursor ? resume_range(slice_of(cursor), txn, &page, err)
                   : choose_range(call, txn, &page, err)) &&
           fill(txn, &page, err) && reply(call, &page, err);
}
