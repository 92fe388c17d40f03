/* broker/ca_watch.h: keeps ca.pem as the store has it, and takes a rotation through its steps.
 * Every broker runs one; whichever comes first takes the step. */
#pragma once
#include "broker/lease.h"

struct ca_watch;

/* Makes or renews the root, writes path, and starts a thread that looks every second.
 * Borrows the first three for good. Caller owns *out, whatever the result. */
MUST_USE bool ca_watch_start(struct store *store, struct lease *lease, const char *path,
                             struct ca_watch **out, struct err *err);
void ca_watch_stop(struct ca_watch **handle);

/* Looks now. It may wait on injectors, so call it outside any transaction. */
MUST_USE bool ca_watch_look(struct ca_watch *watch, struct err *err);

/* The API's `Roots` as last seen, which needs no store. Caller owns it; NULL without memory. */
MUST_USE json_t *ca_watch_view(struct ca_watch *watch);
