/* broker/roll.h: an injector's place on the store's roll: joining, confirming and leaving.
 * docs/link.md says why these rules make revocation safe. */
#pragma once
#include "common/enrolments.h"
#include "store/injectors.h"

/* What an injector says when it asks for a lease. */
struct roll_report {
    struct injector_id id;
    const struct enrolment *enrolment; /* NULL for a broker's own */
    int64_t applied;                   /* -1: nothing yet */
    int64_t flushed;
    bool may_wait; /* for news */
    const char *problem, *address, *version;
};

struct roll_signing {
    bool wrote;
    bool advanced; /* it joined, or confirmed a change */
    bool has_news; /* for the injector, which should be answered at once */
};

/* Brings the row up to date. That writes nothing while the injector is idle. */
MUST_USE bool roll_sign(struct store *store, const struct roll_report *report, int64_t lease_ms,
                        struct roll_signing *out, struct err *err);

struct roll_standing {
    bool may_lease;
    bool must_reset;
    int64_t flush;
};

/* What an answer that is read from txn may give. txn began after the signing. */
MUST_USE bool roll_standing(struct store_txn *txn, const struct roll_report *report,
                            int64_t lease_ms, const struct roll_signing *signing,
                            struct roll_standing *out, struct err *err);

/* For an injector that can serve no more. */
MUST_USE bool roll_leave(struct store *store, const struct injector_id *id, struct err *err);

/* For one that was behind the counter, at `applied`, a whole lease ago. It stays if it has moved.
 */
MUST_USE bool roll_forget(struct store *store, const struct injector_id *id, int64_t applied,
                          struct err *err);
