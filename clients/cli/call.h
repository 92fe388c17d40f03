/* clients/cli/call.h: one use of a command, with its flags and arguments parsed and checked.
 * Any word may be a secret typed in the wrong place, so errors quote none that could be one. */
#pragma once
#include "clients/cli/command.h"
#include "common/json.h"

struct given_flag {
    const struct flag *flag;
    const char *text;
    int64_t number; /* a number, seconds, or milliseconds since 1970 */
};

/* It borrows the words that it was parsed from. */
struct call {
    const struct command *command;
    const char *arguments[COMMAND_MAX_ARGUMENTS];
    char *const *rest;
    struct given_flag *flags; /* in the order given */
    size_t flag_count, added_count;
    bool json, help;
    int exit_status; /* of a handler that returns true */
};

/* words follow the command's name and end with NULL. Call call_free whatever the result. */
MUST_USE bool call_parse(const struct command *command, char *const *words, struct call *out,
                         struct err *err);
void call_free(struct call *call);

/* As if it had been given before those that were typed. text is borrowed, and NULL for a switch. */
MUST_USE bool call_add_flag(struct call *call, const struct flag *flag, const char *text,
                            struct err *err);

static inline bool flag_is(const struct given_flag *given, const char *name)
{
    return strcmp(given->flag->name, name) == 0;
}

/* The first use of the flag, or NULL. */
const struct given_flag *call_flag(const struct call *call, const char *name);
/* Its value, or NULL. */
const char *call_text(const struct call *call, const char *name);
/* Whether any use of it has that value. */
bool call_has(const struct call *call, const char *name, const char *text);

/* The flags that have a key, as an object for the admin API. Caller owns *out. */
MUST_USE bool call_members(const struct call *call, json_t **out, struct err *err);

/* Takes value, which may be NULL after a failed allocation. */
MUST_USE bool member_set(json_t *object, const char *key, json_t *value, struct err *err);
/* The same, appending to the array at key, which is made if need be. */
MUST_USE bool member_append(json_t *object, const char *key, json_t *value, struct err *err);
