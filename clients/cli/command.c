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

struct slice command_group(const struct command *command)
{
    struct slice name = slice_of(command->name);

    return slice_take_until(&name, ' ');
}

struct slice command_verb(const struct command *command)
{
    return slice_skip(slice_of(command->name), command_group(command).len + 1);
}

bool command_leads_group(const struct command *command)
{
    const struct command *first = command_first();

    while (!slice_equal(command_group(first), command_group(command)))
        first = command_next(first);
    return first == command;
}

const char *command_group_summary(const struct command *command)
{
    for (const struct group *group = command_groups; group->name; group++) {
        if (command_in_group(command, group->name))
            return group->summary;
    }
    return command->summary;
}

bool command_in_group(const struct command *command, const char *group)
{
    return slice_is(command_group(command), group);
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
