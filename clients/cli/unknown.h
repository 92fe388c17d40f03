/* clients/cli/unknown.h: refusing a command or a flag that is not in the table, with a guess at
 * what was meant. Both return false. */
#pragma once
#include "clients/cli/command.h"

/* second may be NULL. */
bool refuse_unknown_command(const char *first, const char *second, struct err *err);

/* spelling has its dashes, and no "=VALUE". */
bool refuse_unknown_flag(const struct command *command, struct slice spelling, struct err *err);
