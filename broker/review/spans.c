#include "broker/review/spans.h"

#include <stdlib.h>

#include "broker/document.h"
#include "common/arena.h"

#define SPANS_MAX_SIZE (16 * MIB) /* as text; as objects they take several times as much */

struct span *spans_latest(const struct spans *spans, struct slice key)
{
    return map_get(&spans->latest, key);
}

struct span *span_at(struct span *latest, int64_t time_ms)
{
    while (latest && latest->earlier && latest->from_ms > time_ms)
        latest = latest->earlier;
    return latest;
}

json_t *span_defines(const struct span *span, const char *key)
{
    return json_object_get(json_object_get(span->view, "definition"), key);
}

static void span_free(struct span *span)
{
    json_decref(span->view);
    free(span);
}

/* span is the latest with that key. */
static bool forget(struct spans *spans, struct slice key, struct span *span, struct err *err)
{
    struct span *earlier = span->earlier;

    *(span->previous ? &span->previous->next : &spans->first) = span->next;
    *(span->next ? &span->next->previous : &spans->last) = span->previous;
    map_remove(&spans->latest, key);
    spans->size -= span->size;
    span_free(span);
    return !earlier || map_add(&spans->latest, key, earlier) || fail_memory(err);
}

bool spans_end(struct spans *spans, const char *key, int64_t time_ms, const struct period *period,
               struct err *err)
{
    struct span *span = spans_latest(spans, slice_of(key));

    if (!span)
        return true;
    if (time_ms < span->until_ms) /* and the clock may have been set back */
        span->until_ms = int64_max(time_ms, span->from_ms);
    return period_overlaps(period, span->from_ms, span->until_ms) ||
           forget(spans, slice_of(key), span, err);
}

bool spans_begin(struct spans *spans, const char *key, json_t *view, const json_t *event,
                 struct err *err)
{
    struct span *span = view ? calloc(1, sizeof(*span)) : NULL;

    if (!span) {
        json_decref(view);
        return fail_memory(err);
    }
    *span = (struct span){ .view = view,
                           .from_ms = time_at(event, "time"),
                           .until_ms = TIME_NEVER,
                           .earlier = map_remove(&spans->latest, slice_of(key)),
                           .previous = spans->last };
    *(spans->last ? &spans->last->next : &spans->first) = span;
    spans->last = span;
    if (!map_add(&spans->latest, slice_of(key), span))
        return fail_memory(err);
    if (!document_set(view, "changed_by", json_pack("s?", document_string(event, "actor")), err) ||
        !document_set(view, "reason", json_pack("s?", document_string(event, "reason")), err) ||
        !document_set(view, "seq", json_integer(document_int(event, "seq")), err))
        return false;
    span->size = json_dumpb(view, NULL, 0, JSON_COMPACT);
    spans->size += span->size;
    if (spans->size <= SPANS_MAX_SIZE)
        return true;
    err_set(err, &ERR_TOO_LARGE, "the period's secrets, scopes or grants come to over %zu MiB",
            SPANS_MAX_SIZE / MIB);
    return fail_hint(err, "Review it in shorter periods.");
}

void spans_free(struct spans *spans)
{
    while (spans->first) {
        struct span *span = spans->first;

        spans->first = span->next;
        span_free(span);
    }
    spans->last = NULL;
    map_free(&spans->latest, NULL);
}

static int compare_text(const json_t *a, const json_t *b, const char *key)
{
    const char *left = document_string(a, key), *right = document_string(b, key);

    return strcmp(left ? left : "", right ? right : "");
}

static int by_name_then_age(const void *left, const void *right)
{
    const json_t *a = ((const struct span *)left)->view, *b = ((const struct span *)right)->view;

    for (const char *const *key = KEYS("name", "identity", "scope"); *key; key++) {
        int order = compare_text(a, b, *key);

        if (order != 0)
            return order;
    }
    return (document_int(a, "seq") > document_int(b, "seq")) -
           (document_int(a, "seq") < document_int(b, "seq"));
}

static bool span_write(const struct span *span, json_t *items, struct err *err)
{
    json_t *view = span->view;

    return document_set(view, "from", time_to_json(span->from_ms), err) &&
           document_set(view, "until", time_to_json(span->until_ms), err) &&
           (!document_has(view, "identity") ||
            document_set(view, "tokens", json_integer(span->tokens), err)) &&
           document_set(view, "requests", json_integer(span->requests), err) &&
           (json_array_append(items, view) == 0 || fail_memory(err));
}

bool spans_write(const struct spans *spans, json_t *report, const char *name, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    size_t count = 0;

    for (const struct span *span = spans->first; span; span = span->next)
        count++;
    struct span *sorted = arena_alloc(&arena, count + 1, sizeof(*sorted));
    if (!sorted)
        return fail_memory(err);
    count = 0;
    for (const struct span *span = spans->first; span; span = span->next)
        sorted[count++] = *span;
    qsort(sorted, count, sizeof(*sorted), by_name_then_age);

    json_t *items = json_array();
    if (!document_set(report, name, items, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!span_write(&sorted[i], items, err))
            return false;
    }
    return true;
}
