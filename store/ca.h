/* store/ca.h: the root CA's sealed values, whose meaning is broker/ca.c's. */
#pragma once
#include "store/store.h"

/* As store_sealed_put, and tells injectors and other brokers. Empty bytes remove the value. */
MUST_USE bool store_ca_put(struct store_txn *txn, const char *name, struct slice bytes,
                           struct err *err);

/* Clears replaced values out of the store's own files, where the database allows that. */
MUST_USE bool store_ca_erase_replaced(struct store *store, struct err *err);
