/* clients/cli/help.h: help, made from the command table. */
#pragma once
#include "clients/cli/command.h"

#define HELP_FIRST_EXAMPLE                                                                         \
    "locum secret add github\n"                                                                    \
    "locum run --scope github:read -- gh api user"

/* Lists the commands of a group such as "secret", or all of them if group is NULL. */
void help_print_commands(const char *group);

void help_print_command(const struct command *command);

/* Appends what follows the command's name in its usage, starting with a space. */
void help_add_usage(const struct command *command, struct buf *out);
