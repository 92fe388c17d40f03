#include "clients/cli/unknown.h"

#include "clients/cli/nearest.h"

#define QUOTABLE_MAX_LEN 24
#define MAX_GUESSES 2

/* Whether word is short and plain enough to be a mistyped command or flag, and no secret. */
static bool is_quotable(struct slice word)
{
    for (size_t i = 0; i < word.len; i++) {
        if (!ascii_in(word.ptr[i], "abcdefghijklmnopqrstuvwxyz-"))
            return false;
    }
    return word.len <= QUOTABLE_MAX_LEN;
}

/* What other programs call Locum's subcommands. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    { "create", "add" },    { "create", "issue" },  { "new", "add" },   { "new", "issue" },
    { "add", "issue" },     { "set", "add" },       { "ls", "list" },   { "search", "list" },
    { "get", "show" },      { "describe", "show" }, { "rm", "remove" }, { "delete", "remove" },
    { "delete", "revoke" }, { "remove", "revoke" }, { "rm", "revoke" }, { "update", "edit" },
    { "update", "rotate" }, { "reject", "deny" },
};

static const struct command *guess_in_group(const char *group, const char *typed)
{
    struct nearest nearest = { .typed = slice_of(typed) };
    const struct command *guess = NULL;

    for (size_t i = 0; i < COUNT(synonyms) && !guess; i++) {
        if (slice_is(nearest.typed, synonyms[i].theirs))
            guess = command_find(group, synonyms[i].ours);
    }
    if (guess)
        return guess;
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (command_in_group(command, group) && nearest_offer(&nearest, command_verb(command)))
            guess = command;
    }
    return guess;
}

/* Takes one word for a group and the other, which may be NULL, for one of its subcommands. */
static bool guess_pair(const char *group_word, const char *verb_word, bool needs_verb,
                       struct buf *out)
{
    struct nearest nearest = { .typed = slice_of(group_word) };
    char group[QUOTABLE_MAX_LEN + 1];

    if (slice_ends(nearest.typed, S("ies"))) /* identities, canaries */
        nearest.typed.len -= 3;
    for (const struct command *command = command_first(); command; command = command_next(command))
        nearest_offer(&nearest, command_group(command));
    if (!nearest.best.len || !slice_to_string(nearest.best, group, sizeof group))
        return false;

    const struct command *guess = verb_word ? guess_in_group(group, verb_word) : NULL;

    if (!guess && needs_verb)
        return false;
    buf_printf(out, "'locum %s'", guess ? guess->name : group);
    return true;
}

/* As in `locum revoke`. */
static bool guess_by_verb(struct slice verb, struct buf *out)
{
    size_t count = 0;

    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (verb.len && slice_equal(command_verb(command), verb) && count++ < MAX_GUESSES)
            buf_printf(out, "%s'locum %s'", out->len ? " or " : "", command->name);
    }
    if (count > MAX_GUESSES)
        buf_add_string(out, " or the like");
    return count > 0;
}

bool refuse_unknown_command(const char *first, const char *second, struct err *err)
{
    OWNED(buf_free) struct buf guess = BUF(KIB);
    bool in_group = command_group_exists(first);
    const char *unknown = in_group ? second : first;

    if (!unknown || (in_group && unknown[0] == '-'))
        err_set(err, &ERR_USAGE, "'%s' needs a subcommand", first);
    else if (is_quotable(slice_of(unknown)))
        err_set(err, &ERR_USAGE, "there is no command '%s%s%s'", in_group ? first : "",
                in_group ? " " : "", unknown);
    else
        err_set(err, &ERR_USAGE, "there is no such command");

    bool guessed = guess_pair(first, second, true, &guess) ||
                   (!in_group && (guess_pair(second, first, true, &guess) ||
                                  guess_by_verb(slice_of(first), &guess) ||
                                  guess_pair(first, NULL, false, &guess)));

    return fail_hint(err, "%s%.*s%sRun 'locum help%s%s' for the list.",
                     guessed ? "Did you mean " : "", SLICE_ARG(buf_slice(&guess)),
                     guessed ? "? " : "", in_group ? " " : "", in_group ? first : "");
}

static void offer_flags(struct nearest *nearest, const struct flag *flags)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++)
        nearest_offer(nearest, slice_of(flag->name));
}

bool refuse_unknown_flag(const struct command *command, struct slice spelling, struct err *err)
{
    bool is_long = slice_starts(spelling, S("--"));
    struct nearest nearest = { .typed = slice_skip(spelling, is_long ? 2 : 1) };

    if (!is_long)
        spelling = slice_head(spelling, 2); /* the rest may be its value */
    if (is_quotable(spelling))
        err_set(err, &ERR_USAGE, "'%s' has no flag %.*s", command->name, SLICE_ARG(spelling));
    else
        err_set(err, &ERR_USAGE, "'%s' was given a flag that it does not have", command->name);

    offer_flags(&nearest, command->flags);
    offer_flags(&nearest, common_flags);
    if (nearest.best.len)
        err_set_hint(err, "Did you mean --%.*s? See 'locum %s --help'.", SLICE_ARG(nearest.best),
                     command->name);
    return false;
}
