/* store/audit.h: the audit log: adding to it and searching it. See docs/audit.md. */
#pragma once
#include "common/json.h"
#include "store/store.h"

#define AUDIT_SPOOL_MAX_LEN 64

/* Adds an event to a write transaction: `seq`, `time`, `type`, `actor` and `reason`, then the
 * members of fields, which is an object without those keys. It takes fields, whatever the
 * result, and reads NULL as a lack of memory: pass json_pack(…) straight in. */
MUST_USE bool store_audit(struct store_txn *txn, const char *type, const struct store_actor *actor,
                          json_t *fields, struct err *err);

/* Commits a batch of request records (docs/link.md), passing over those that it has had from that
 * spool. One with masks makes two events. A malformed batch or spool id is ERR_INVALID, and adds
 * nothing. */
MUST_USE bool store_audit_records(struct store *store, const char *spool, struct slice batch,
                                  struct err *err);

/* The same from a remote injector, whose enrolment each event names and whose spools are its own.
 * A time more than an hour ahead becomes the present. */
MUST_USE bool store_audit_remote_records(struct store *store, const char *injector,
                                         const char *spool, struct slice batch, struct err *err);

enum audit_field {
    AUDIT_TYPE,
    AUDIT_TOKEN_ID,
    AUDIT_SUBJECT,
    AUDIT_SCOPE, /* `scope`, or one of `scopes` */
    AUDIT_SECRET,
    AUDIT_HOST,
    AUDIT_DECISION,
    AUDIT_ACTOR,
    AUDIT_FIELD_COUNT,
};

/* Zeroed, it lists everything, oldest first. */
struct audit_query {
    const char *equals[AUDIT_FIELD_COUNT]; /* all that are not NULL must match exactly */
    const char *const *types;              /* any of these, which end with NULL; or NULL */
    const char *family;                    /* a token's id, for it and its descendants; or NULL */
    int64_t since_ms, until_ms;            /* since <= time < until; 0: no bound */
    bool descending;
    int64_t cursor; /* the `next` of the page before, or 0 */
    size_t limit;   /* 0: none */
    size_t size;    /* a page also ends once its lines have this many bytes; 0: never */
};

/* line is one JSON object, borrowed for the call. False ends the query with err. */
typedef bool audit_visit(void *context, struct slice line, struct err *err);

/* Visits the matching events in order of seq. *next is 0 after the last page. */
MUST_USE bool store_audit_query(struct store *store, const struct audit_query *query,
                                audit_visit *visit, void *context, int64_t *next, struct err *err);
/* The same, in the caller's snapshot. visit may not start another search in it. */
MUST_USE bool store_audit_search(struct store_txn *txn, const struct audit_query *query,
                                 audit_visit *visit, void *context, int64_t *next, struct err *err);

/* Of the last event that a search could find. */
MUST_USE bool store_audit_last_seq(struct store_txn *txn, int64_t *out, struct err *err);

#define AUDIT_TICK_MS 10000 /* the index knows each event's time to within this */

struct audit_count {
    int64_t allowed, refused;
};

/* Counts the requests that began in each of count periods of step_ms from since_ms. Both are
 * multiples of AUDIT_TICK_MS. */
MUST_USE bool store_audit_count(struct store *store, int64_t since_ms, int64_t step_ms,
                                struct audit_count *out, size_t count, struct err *err);
