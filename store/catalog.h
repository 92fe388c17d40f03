/* store/catalog.h: all secrets in outline, kept in memory and brought up to date by reading only
 * those that have changed. Any thread, and any transaction.
 *
 * What comes out is shared: release it, but change no part of it. */
#pragma once
#include "store/rows.h"

/* Their definitions by name, without their denials, which are most of a preset's bulk. A damaged
 * secret is left out. afresh reads every row again. */
MUST_USE bool store_catalog(struct store_txn *txn, bool afresh, json_t **out, struct err *err);

/* An object whose keys are the shapes of their placeholders. */
MUST_USE bool store_placeholder_shapes(struct store_txn *txn, json_t **out, struct err *err);
