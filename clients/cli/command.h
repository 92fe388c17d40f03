/* clients/cli/command.h: what a command is. Parsing and help are both made from these tables. */
#pragma once
#include "common/err.h"

#define COMMAND_MAX_ARGUMENTS 2

struct call;

enum flag_type {
    FLAG_SWITCH,
    FLAG_TEXT,
    FLAG_LIST,     /* text, and may be repeated */
    FLAG_NUMBER,   /* above zero, and of 31 bits */
    FLAG_SEQ,      /* an audit event's number, which may be larger */
    FLAG_DURATION, /* whole seconds, above zero */
    FLAG_DELAY,    /* the same, or zero */
    FLAG_TIME,     /* a time, or a duration ago */
    FLAG_RATE,
};

struct flag {
    const char *name; /* without its dashes */
    enum flag_type type;
    const char *value; /* what help calls its value; "a|b" lists all that it takes */
    const char *key;   /* the admin API's name for it, if it goes there as it is */
    const char *help;
    bool required;
};

struct command {
    const char *name; /* one word or two */
    const char *summary;
    const char *arguments[COMMAND_MAX_ARGUMENTS]; /* one in brackets may be left out */
    const char *rest; /* names a command line that it takes; its first word ends the flags */
    const struct flag *flags; /* ends with a NULL name; may be NULL */
    const char *details;      /* whole lines; may be NULL */
    const char *example;      /* whole lines */
    const char *stray_hint;   /* for an argument too many; may be NULL */
    bool (*handle)(struct call *call, struct err *err);
};

/* A first word that several commands share. */
struct group {
    const char *name, *summary;
};

/* The list ends with NULL. Each table has a command or more, and ends with a NULL name. */
extern const struct command *const command_tables[];
/* These end with a NULL name too. */
extern const struct group command_groups[];
extern const struct flag common_flags[];

/* Walks every table. NULL follows the last command. */
const struct command *command_first(void);
const struct command *command_next(const struct command *command);

/* A mistake on the command line: the exit status is EXIT_USAGE. */
extern const struct err_kind ERR_USAGE;
#define EXIT_USAGE 2

/* The command that the first word names, alone or with the second, which may be NULL. */
const struct command *command_find(const char *first, const char *second);

/* The first word of its name, and the second, which may be empty. */
struct slice command_group(const struct command *command);
struct slice command_verb(const struct command *command);

/* Whether it is the first of its group. */
bool command_leads_group(const struct command *command);
const char *command_group_summary(const struct command *command);

/* Whether command is called group, or is one of its subcommands. */
bool command_in_group(const struct command *command, const char *group);
bool command_group_exists(const char *group);

/* The flag of that name among flags, which may be NULL; or NULL. */
const struct flag *flag_find(const struct flag *flags, struct slice name);
