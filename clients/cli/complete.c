#include "clients/cli/complete.h"

#include "clients/cli/names.h"
#include "clients/output.h"
#include "common/config.h"
#include "common/id.h"

struct cursor {
    struct slice before; /* "--flag=", or empty */
    struct slice typed;
};

static void offer(const struct cursor *cursor, struct slice word, struct slice note)
{
    if (slice_starts(word, cursor->typed))
        print_line("%.*s%.*s %.*s", SLICE_ARG(cursor->before), SLICE_ARG(word), SLICE_ARG(note));
}

static void offer_choices(const struct cursor *cursor, struct slice choices)
{
    while (choices.len)
        offer(cursor, slice_take_until(&choices, '|'), S(""));
}

static void offer_names(const struct cursor *cursor, const struct name_kind *kind)
{
    OWNED(json_release) json_t *names = names_fetch(kind);
    json_t *pair;
    size_t i;

    json_array_foreach (names, i, pair)
        offer(cursor, json_slice(json_array_get(pair, 0)), json_slice(json_array_get(pair, 1)));
}

static void offer_profiles(const struct cursor *cursor)
{
    OWNED(paths_free) struct paths paths = { 0 };
    OWNED(config_free) struct config config = { 0 };
    struct err ignored;
    const char *name;
    json_t *profile;

    if (!paths_find(&paths, &ignored) || !config_load(&paths, &config, &ignored))
        return;
    json_object_foreach (config.profiles, name, profile) {
        if (name_check("profile", slice_of(name), true, &ignored))
            offer(cursor, slice_of(name), S(""));
    }
}

/* The groups, or the subcommands of group if that is not NULL. */
static void offer_commands(const struct cursor *cursor, const char *group)
{
    print_line("words");
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (!group && command_leads_group(command))
            offer(cursor, command_group(command), slice_of(command_group_summary(command)));
        else if (group && command_in_group(command, group) && command_verb(command).len)
            offer(cursor, command_verb(command), slice_of(command->summary));
    }
}

static bool is_given(const struct flag *flag, char *const *words)
{
    for (; words[0] && words[1]; words++) {
        struct slice word = slice_of(*words);

        if (slice_take_prefix(&word, S("--")) && slice_is(slice_take_until(&word, '='), flag->name))
            return true;
    }
    return false;
}

static void offer_flags(const struct command *command, char *const *words, struct slice typed)
{
    const struct flag *const lists[] = { command->flags, common_flags };
    const struct cursor cursor = { S("--"), slice_skip(typed, 2) };

    print_line("words");
    if (!slice_starts(S("--"), slice_head(typed, 2)))
        return;
    for (size_t i = 0; i < COUNT(lists); i++) {
        for (const struct flag *flag = lists[i]; flag && flag->name; flag++) {
            if (flag->type == FLAG_LIST || !is_given(flag, words))
                offer(&cursor, slice_of(flag->name), slice_of(flag->help));
        }
    }
}

/* value is what help calls it. kind may be NULL. */
static void offer_value(const struct cursor *cursor, struct slice value,
                        const struct name_kind *kind)
{
    print_line("%s", slice_is(value, "FILE") || slice_is(value, "[FILE]") || slice_is(value, "PATH")
                         ? "files"
                     : slice_is(value, "FOLDER") ? "folders"
                                                 : "words");
    if (kind)
        offer_names(cursor, kind);
    else if (slice_has(value, '|'))
        offer_choices(cursor, value);
    else if (slice_is(value, "METHOD"))
        offer_choices(cursor, S("GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS"));
}

static void offer_flag_value(const struct cursor *cursor, const struct flag *flag)
{
    offer_value(cursor, slice_of(flag->value), names_of_flag(flag));
    if (strcmp(flag->name, "profile") == 0)
        offer_profiles(cursor);
}

/* The flag that word spells, if it takes a value. */
static const struct flag *flag_with_value(const struct command *command, struct slice word)
{
    const struct flag *flag =
        slice_take_prefix(&word, S("--")) ? flag_find(command->flags, word) : NULL;

    return flag && flag->type != FLAG_SWITCH ? flag : NULL;
}

/* How far the words before the last have come. */
struct position {
    const struct flag *awaited; /* the flag whose value is next, or NULL */
    const char *first_argument;
    size_t argument_count;
    bool flags_ended;
};

static void advance(struct position *at, const struct command *command, const char *word)
{
    if (at->awaited) {
        at->awaited = NULL;
    } else if (at->flags_ended || word[0] != '-' || !word[1]) {
        if (at->argument_count++ == 0)
            at->first_argument = word;
        at->flags_ended = at->flags_ended || command->rest;
    } else {
        at->flags_ended = strcmp(word, "--") == 0;
        at->awaited = flag_with_value(command, slice_of(word));
    }
}

static void complete_command(const struct command *command, char *const *words)
{
    struct position at = { 0 };
    const char *typed = "";

    for (char *const *word = words; *word; word++) {
        if (word[1])
            advance(&at, command, *word);
        else
            typed = *word;
    }

    struct cursor cursor = { S(""), slice_of(typed) };
    struct slice value = cursor.typed, spelling = slice_take_until(&value, '=');
    const struct flag *joined =
        spelling.len < cursor.typed.len ? flag_with_value(command, spelling) : NULL;
    const char *argument =
        at.argument_count < COMMAND_MAX_ARGUMENTS ? command->arguments[at.argument_count] : NULL;

    if (at.awaited)
        offer_flag_value(&cursor, at.awaited);
    else if (!at.flags_ended && joined)
        offer_flag_value(&(struct cursor){ slice_head(cursor.typed, spelling.len + 1), value },
                         joined);
    else if (!at.flags_ended && (typed[0] == '-' || (!argument && !typed[0])))
        offer_flags(command, words, cursor.typed);
    else if (command->rest)
        print_line("%s", at.argument_count ? "files" : "programs");
    else if (argument && strcmp(command->name, "help") == 0)
        offer_commands(&cursor, at.first_argument);
    else
        offer_value(&cursor, slice_of(argument),
                    at.argument_count ? NULL : names_of_argument(command));
}

void complete_words(char *const *words)
{
    if (words[0] && words[1] && strcmp(words[0], "--json") == 0)
        words++;
    if (!words[0] || !words[1]) {
        offer_commands(&(struct cursor){ S(""), slice_of(words[0]) }, NULL);
        return;
    }

    const struct command *command = command_find(words[0], words[2] ? words[1] : NULL);

    if (command)
        complete_command(command, words + (command_verb(command).len ? 2 : 1));
    else if (!words[2])
        offer_commands(&(struct cursor){ S(""), slice_of(words[1]) }, words[0]);
    else
        print_line("words");
}
