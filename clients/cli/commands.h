/* clients/cli/commands.h: for a file that defines commands. Its table stands at its end, laid out
 * by hand to keep a flag to a line, and commands.c lists the tables. docs/cli.md names every
 * command and flag, and a test holds it to that. */
#pragma once
#include "clients/cli/call.h"

/* clang-format off */
#define FLAGS(...) (const struct flag[]){ __VA_ARGS__, { 0 } }

#define SWITCH(name, help)               { name, FLAG_SWITCH, NULL, NULL, help, false }
#define TEXT(name, value, key, help)     { name, FLAG_TEXT, value, key, help, false }
#define REQUIRED(name, value, key, help) { name, FLAG_TEXT, value, key, help, true }
#define LIST(name, value, key, help)     { name, FLAG_LIST, value, key, help, false }
#define NUMBER(name, key, help)          { name, FLAG_NUMBER, "N", key, help, false }
#define SEQ(name, key, help)             { name, FLAG_SEQ, "N", key, help, false }
#define DELAY(name, key, help)           { name, FLAG_DELAY, "DURATION", key, help, false }
#define DURATION(name, key, help)        { name, FLAG_DURATION, "DURATION", key, help, false }
#define TIME(name, key, help)            { name, FLAG_TIME, "WHEN", key, help, false }
#define RATE(help)                       { "rate", FLAG_RATE, "N/PERIOD", "rate", help, false }

#define REASON TEXT("reason", "TEXT", "reason", "Why, for the audit")
#define OIDC_TOKEN_FILE \
    TEXT("oidc-token-file", "PATH", NULL, "Show LOCUM_URL this OIDC token in place of a key")

#define TOKEN_FLAGS \
    LIST("scope", "SCOPE", "scopes", "A scope that the token holds"), \
    DURATION("ttl", "ttl_seconds", "How long it lasts unrenewed (default: 15m)"), \
    NUMBER("uses", "uses", "The most requests that it may make"), \
    RATE("How fast it may make them, as in 60/min"), \
    LIST("allow", "RULE", "allow", "Narrow it to these rules"), \
    TEXT("subject", "NAME", "subject", "Who it is for, for the audit"), \
    REASON, \
    TEXT("parent", "ID", "parent_id", "Make it a child, held within this token"), \
    OIDC_TOKEN_FILE
/* clang-format on */
