/* clients/run/passed.h: the few of this process's variables that go into a sandbox. */
#pragma once
#include "clients/api.h"
#include "clients/run/options.h"
#include "common/environment.h"

/* Checks a value of --env. The error never quotes what follows the name. */
MUST_USE bool passed_check(const char *variable, struct err *err);

/* The allowlist, the variables asked for, and git's identity and settings: all but what holds a
 * stored secret. Call environment_free whatever the result. */
MUST_USE bool passed_collect(const struct api *api, const json_t *token,
                             const struct word_list *variables, const struct view *view,
                             struct environment *out, struct err *err);
