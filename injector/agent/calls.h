/* injector/agent/calls.h: agents' calls that the broker has yet to answer. Each counts against the
 * limits until it is answered, even if its agent hangs up. */
#pragma once
#include "injector/pipeline/pipeline.h"

#define AGENT_CALLS_PER_FAMILY 32
#define AGENT_CALLS_PER_THREAD 256

struct agent_call;

/* Takes request, and defers `answered` once there is a result. Caller owns *out. */
MUST_USE bool agent_call_start(struct pipeline *pipeline, const struct share *share,
                               json_t *request, struct task *answered, struct agent_call **out,
                               struct err *err);

/* NULL while there is none. */
const struct link_call *agent_call_result(const struct agent_call *call);

/* Safe to repeat. */
void agent_call_release(struct agent_call **call);
