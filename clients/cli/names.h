/* clients/cli/names.h: the names that a broker holds, for completion and for "did you mean".
 * Nothing here starts a daemon or waits long, and a caller learns only what it may list. */
#pragma once
#include "clients/cli/call.h"

struct name_kind;

/* What the flag's value, or the command's first argument, names; NULL if nothing that exists. */
const struct name_kind *names_of_flag(const struct flag *flag);
const struct name_kind *names_of_argument(const struct command *command);

/* An array of [NAME, NOTE], or NULL if they cannot be had. Caller owns it. */
MUST_USE json_t *names_fetch(const struct name_kind *kind);

/* If err says that a name is unknown, and one that exists is like it, starts the hint with that. */
void names_suggest(struct err *err);

/* For a list that came out empty: warns of each filter that looks like a mistyped name. */
void names_check_filters(const struct call *call);

/* Starts the hint with "Did you mean ...?" if typed is like a preset's name. */
void names_suggest_preset(const char *typed, struct err *err);
