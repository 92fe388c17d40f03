/* broker/migration.h: `locum-broker --migrate`, which runs in place of a daemon. */
#pragma once
#include "common/json.h"

/* Moves the store's file into the database of store.url. Caller owns *report. */
MUST_USE bool migration_run(int passphrase_fd, json_t **report, struct err *err);
