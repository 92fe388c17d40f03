#include "clients/cli/command.h"

const struct err_kind ERR_USAGE = { "usage", 400 };

const struct command *command_first(void)
{
    return command_tables[0];
}

const struct command *command_next(const struct command *command)
{
    if (command[1].name)
        return command + 1;
    for (const struct command *const *table = command_tables; *table; table++) {
        for (const struct command *member = *table; member->name; member++) {
            if (member == command)
                return table[1];
        }
    }
    return NULL;
}

const struct command *command_find(const char *first, const char *second)
{
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        const char *space = strchr(command->name, ' ');

        if (command_in_group(command, first) && (!space || slice_is(slice_of(second), space + 1)))
            return command;
    }
    return NULL;
}

bool command_in_group(const struct command *command, const char *group)
{
    struct slice name = slice_of(command->name);

    return slice_is(slice_take_until(&name, ' '), group);
}

bool command_group_exists(const char *group)
{
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (command_in_group(command, group))
            return true;
    }
    return false;
}

const struct flag *flag_find(const struct flag *flags, struct slice name)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        if (slice_is(name, flag->name))
            return flag;
    }
    return NULL;
}
