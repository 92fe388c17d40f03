#include "clients/cli/help.h"

#include <stdio.h>

#include "clients/cli/call.h"
#include "clients/cli/commands.h"
#include "clients/cli/unknown.h"
#include "clients/output.h"

#define COMMAND_WIDTH 18
#define FLAG_WIDTH 24

void help_print_commands(const char *group)
{
    if (!group)
        print_lines("",
                    "Locum keeps real credentials, and gives agents short-lived placeholders.\n\n");
    print_line("Usage: locum %s%sCOMMAND [FLAGS]", group ? group : "", group ? " " : "");
    print_lines("", "\nCommands:");
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (!group || command_in_group(command, group))
            print_line("  %-*s%s", COMMAND_WIDTH, command->name, command->summary);
    }
    print_lines("", "\nExample:");
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (group && command_in_group(command, group)) {
            print_lines("  ", command->example);
            break;
        }
    }
    if (!group)
        print_lines("  ", HELP_FIRST_EXAMPLE);
    print_lines("", "\nEvery command takes --json, and --help for its flags and an example.");
}

void help_add_usage(const struct command *command, struct buf *out)
{
    for (size_t i = 0; i < COMMAND_MAX_ARGUMENTS && command->arguments[i]; i++)
        buf_printf(out, " %s", command->arguments[i]);
    for (const struct flag *flag = command->flags; flag && flag->name; flag++) {
        if (flag->required)
            buf_printf(out, " --%s %s", flag->name, flag->value);
    }
    buf_add_string(out, " [FLAGS]");
    if (command->rest)
        buf_printf(out, " [--] %s", command->rest);
}

static void print_usage(const struct command *command)
{
    OWNED(buf_free) struct buf line = BUF(KIB);

    help_add_usage(command, &line);
    if (!buf_ok(&line))
        output_note_no_memory();
    print_line("Usage: locum %s%.*s", command->name, SLICE_ARG(buf_slice(&line)));
}

static void print_flags(const struct flag *flags)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        char spelling[160];

        snprintf(spelling, sizeof spelling, "--%s%s%s%s", flag->name, flag->value ? " " : "",
                 flag->value ? flag->value : "", flag->type == FLAG_LIST ? "..." : "");
        if (strlen(spelling) > FLAG_WIDTH) {
            print_line("  %s", spelling);
            spelling[0] = '\0';
        }
        print_line("  %-*s  %s", FLAG_WIDTH, spelling, flag->help);
    }
}

void help_print_command(const struct command *command)
{
    print_line("%s.", command->summary);
    print_blank_line();
    print_usage(command);
    if (command->details) {
        print_blank_line();
        print_lines("", command->details);
    }
    print_lines("", "\nFlags:");
    print_flags(command->flags);
    print_flags(common_flags);
    print_lines("", "\nExample:");
    print_lines("  ", command->example);
}

static void describe_flags(const struct flag *flags, json_t **list)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        json_append(list, json_pack("{s:s, s:s?, s:s, s:b, s:b}", "name", flag->name, "value",
                                    flag->value, "help", flag->help, "required", flag->required,
                                    "repeatable", flag->type == FLAG_LIST));
    }
}

static void print_command_json(const struct command *command)
{
    OWNED(json_release) json_t *description = NULL;
    json_t *arguments = json_array(), *flags = json_array();

    for (size_t i = 0; i < COMMAND_MAX_ARGUMENTS && command->arguments[i]; i++)
        json_append(&arguments, json_string(command->arguments[i]));
    if (command->rest)
        json_append(&arguments, json_string(command->rest));
    describe_flags(command->flags, &flags);
    describe_flags(common_flags, &flags);
    description = json_pack("{s:s, s:s, s:o, s:o, s:s?, s:s}", "name", command->name, "summary",
                            command->summary, "arguments", arguments, "flags", flags, "details",
                            command->details, "example", command->example);
    print_json(description);
}

static bool handle_help(struct call *call, struct err *err)
{
    const char *group = call->arguments[0];
    const struct command *named = group ? command_find(group, call->arguments[1]) : NULL;

    if (group && !named && (call->arguments[1] || !command_group_exists(group)))
        return refuse_unknown_command(group, call->arguments[1], err);
    if (call->json) {
        for (const struct command *command = command_first(); command;
             command = command_next(command)) {
            if (named ? command == named : !group || command_in_group(command, group))
                print_command_json(command);
        }
    } else if (named) {
        help_print_command(named);
    } else {
        help_print_commands(group);
    }
    return true;
}

static bool handle_version(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *version = json_pack("{s:s}", "version", LOCUM_VERSION);

    if (!version)
        return fail_memory(err);
    if (call->json)
        print_json(version);
    else
        print_line("locum %s", LOCUM_VERSION);
    return true;
}

/* clang-format off */
const struct command help_commands[] = {
    {
        .name = "help",
        .summary = "Describe the commands",
        .arguments = { "[COMMAND]", "[SUBCOMMAND]" },
        .example = "locum help secret add",
        .handle = handle_help,
    }, {
        .name = "version",
        .summary = "Print the version",
        .example = "locum --version",
        .handle = handle_version,
    },
    { 0 },
};
/* clang-format on */
