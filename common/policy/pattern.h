/* common/policy/pattern.h: the choices of a condition, in which '*' is any text. */
#pragma once
#include "common/slice.h"

bool pattern_matches(struct slice pattern, struct slice text, bool any_case);

/* Whether any of them does. They have commas between. Adds its steps to *work. */
bool pattern_list_matches(struct slice patterns, struct slice text, bool any_case, size_t *work);
