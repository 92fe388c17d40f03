/* What must hold of all that the peers received, and of the audit, whatever the script was. */
#pragma once
#include "tests/fuzz/pipeline/peer.h"

extern const char *const HOST_NAMES[HOST_COUNT];

void check_agent(const struct peer *agent);

/* Returns how many requests it got. */
size_t check_upstream(const struct peer *upstream);

void check_records(struct slice batch, size_t upstream_request_count);

/* The message's head and trailers, a line to a field. */
void describe_message(const struct message *message, struct buf *out);
