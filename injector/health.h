/* injector/health.h: why the injector cannot serve, for `locum status` and /readyz. Any thread. */
#pragma once
#include "common/base.h"

extern const char HEALTH_NO_DESCRIPTORS[], HEALTH_SPOOL_FULL[], HEALTH_SPOOL_UNSYNCED[];

/* One of the above. It stands for a few seconds, so report it for as long as it lasts. */
void health_report(const char *problem);

/* From now on, that is the problem. */
void health_begin_stopping(void);

/* NULL when all is well. */
const char *health_problem(void);

/* For /metrics: calls on the link that no broker answered. */
void health_note_link_failure(void);
uint64_t health_link_failures(void);
