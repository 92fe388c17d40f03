/* broker/review/period.h: the time that a review covers, and reading the log for it. */
#pragma once
#include "broker/document.h"
#include "store/audit.h"

struct period {
    struct store *store;
    int64_t since_ms, until_ms; /* since <= time < until */
    int64_t last_seq;           /* later events are left out, so that all parts agree */
    int64_t pruned_until_ms;    /* 0 if the log has never been pruned */
};

/* Whether from_ms <= time < until_ms meets the period. What began and ended in one millisecond of
 * it does too. */
bool period_overlaps(const struct period *period, int64_t from_ms, int64_t until_ms);

/* line is borrowed, and so is txn, in which no other search may start. */
typedef bool line_visit(void *context, struct store_txn *txn, struct slice line, struct err *err);
typedef bool event_visit(void *context, json_t *event, struct err *err);

/* Both visit what query matches up to last_seq, in order. Each page has a snapshot of its own,
 * since a long one would keep the store from emptying its write-ahead log. */
MUST_USE bool period_scan(const struct period *period, struct audit_query query, line_visit *visit,
                          void *context, struct err *err);
MUST_USE bool period_scan_events(const struct period *period, struct audit_query query,
                                 event_visit *visit, void *context, struct err *err);

/* The last event before seq, or NULL if the log has none. Caller owns *out. */
MUST_USE bool event_before(struct store *store, int64_t seq, json_t **out, struct err *err);

/* The RFC 3339 time at key, or TIME_NEVER. */
int64_t time_at(const json_t *object, const char *key);
