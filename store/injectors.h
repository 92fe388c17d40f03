/* store/injectors.h: the roll: a row for each injector process that may hold a lease.
 * docs/link.md has the rules that make it safe. Every change here is news to the other brokers. */
#pragma once
#include "common/address.h"
#include "common/id.h"
#include "store/store.h"

#define INJECTOR_VERSION_SIZE 33
#define INJECTOR_REACH_SIZE 65
#define INJECTOR_PROBLEM_SIZE 512

struct injector_id {
    char name[NAME_MAX_LEN + 1]; /* of its enrolment */
    char instance[NAME_MAX_LEN + 1];
};

struct injector_row {
    struct injector_id id;
    int64_t applied;  /* it can act on nothing from before this counter */
    int64_t lease_ms; /* the longest that it was ever granted */
    int64_t flushed;
    char reach[INJECTOR_REACH_SIZE]; /* a digest of the scopes that it may serve */
    int64_t reset_below;             /* before this counter, it may have had others */
    int64_t joined_at_ms;
    char address[ADDRESS_TEXT_SIZE], version[INJECTOR_VERSION_SIZE];
    char problem[INJECTOR_PROBLEM_SIZE];
};

struct injector_rows {
    struct injector_row *items;
    size_t count;
};

bool injector_id_equal(const struct injector_id *a, const struct injector_id *b);

/* By name, then by age. Call injector_rows_free whatever the result. */
MUST_USE bool store_injectors(struct store_txn *txn, struct injector_rows *out, struct err *err);
void injector_rows_free(struct injector_rows *rows);

/* Zeroes *out if there is none. */
MUST_USE bool store_injector_get(struct store_txn *txn, const struct injector_id *id,
                                 struct injector_row *out, bool *found, struct err *err);
MUST_USE bool store_injector_put(struct store_txn *txn, const struct injector_row *row,
                                 struct err *err);
MUST_USE bool store_injector_remove(struct store_txn *txn, const struct injector_id *id,
                                    struct err *err);

/* How many have that name. */
MUST_USE bool store_injector_count(struct store_txn *txn, const char *name, int64_t *out,
                                   struct err *err);

/* The longest lease of those that have yet to confirm the counter; 0 if all have. */
MUST_USE bool store_injectors_lag(struct store_txn *txn, int64_t *lease_ms, struct err *err);

/* Raises the counter though nothing has changed, so that each injector has to confirm it. */
MUST_USE bool store_roll_call(struct store_txn *txn, struct err *err);

/* The number that rises when a reader of the audit wants the injectors' records. */
MUST_USE bool store_flush_get(struct store_txn *txn, int64_t *out, struct err *err);
MUST_USE bool store_flush_set(struct store_txn *txn, int64_t flush, struct err *err);
