/* store/chain.h: appends a write transaction's events to the audit log, a block at a time. */
#pragma once
#include "store/block.h"
#include "store/event.h"

struct chain;

/* NULL without memory. */
MUST_USE struct chain *chain_new(void);
void chain_free(struct chain **chain);

/* For a new store: there is no head to go on from. */
void chain_start(struct chain *chain);

/* Starts a line with `seq`, `time` and `type`. The caller appends ",MEMBER"s to *line, then calls
 * chain_close_event, with the indexed values if it knows them or NULL to have the line read. */
MUST_USE bool chain_open_event(struct store_txn *txn, int64_t time_ms, const char *type,
                               struct buf **line, struct err *err);
MUST_USE bool chain_close_event(struct store_txn *txn, const struct event *known, struct err *err);

/* The transaction's last event, or 0 if it has none. */
int64_t chain_seq(const struct chain *chain);

/* Whether an event has been opened and not closed, as after a failure. */
bool chain_is_in_event(const struct chain *chain);

/* Before the commit: writes the last block and the head. */
MUST_USE bool chain_finish(struct store_txn *txn, struct err *err);
/* After the transaction, committed or not. */
void chain_reset(struct chain *chain);
