/* broker/api/audit_filter.h: what the routes that read the audit log share. */
#pragma once
#include "broker/api/call.h"
#include "store/audit.h"

/* The keys of the query that audit_filter_read takes. */
#define AUDIT_FILTER_KEYS                                                                          \
    "type", "token_id", "family", "actor", "subject", "scope", "secret", "host", "decision",       \
        "since", "until"

/* Sets the filters and zeroes the rest. *out lasts as long as the call. */
MUST_USE bool audit_filter_read(struct call *call, struct audit_query *out, struct err *err);

/* Whether it has a filter other than the times. */
bool audit_filter_selects(const struct audit_query *query);

/* The filters, `cursor` and `limit`, and the most bytes that a page should have. */
MUST_USE bool audit_page_read(struct call *call, struct audit_query *out, struct err *err);

/* Has the injector deliver its finished records. It cannot fail: what is stored must be readable
 * when the injector is down, which is when it matters most. Not inside a transaction. */
void audit_collect_records(const struct call *call);
