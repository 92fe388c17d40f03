/* broker/api/denials.h: how many of an identity's refused requests for a token are recorded. */
#pragma once
#include "common/base.h"

/* Any thread. If so, *skipped is how many were not, since the last that was. */
MUST_USE bool denials_may_record(const char *actor, int64_t *skipped);
