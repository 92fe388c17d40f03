/* clients/cli/ca.h: the API's `Roots`, for people. */
#pragma once
#include "common/json.h"

/* For a field of `locum status`. */
void format_roots(const json_t *roots, struct buf *out);
