/* clients/cli/audit.h: the flags of the commands that search the audit log. */
#pragma once
#include "clients/cli/commands.h"

/* clang-format off */
#define AUDIT_MATCH_FLAGS \
    TEXT("type", "TYPE", "type", "Only these types: request,token.issued or 'token.*'"), \
    TEXT("token", "ID", "token_id", "Only this token's"), \
    TEXT("family", "ID", "family", "Only this token's and its descendants'"), \
    TEXT("actor", "IDENTITY", "actor", "Only what this identity did"), \
    TEXT("subject", "NAME", "subject", "Only this subject's"), \
    TEXT("scope", "SCOPE", "scope", "Only this scope's"), \
    TEXT("secret", "SECRET", "secret", "Only this secret's"), \
    TEXT("host", "HOST", "host", "Only requests to this host"), \
    TEXT("decision", "allow|deny", "decision", "Only requests with this decision")

#define AUDIT_FILTER_FLAGS \
    AUDIT_MATCH_FLAGS, \
    TIME("since", "since", "From then: a duration ago, a date or a time"), \
    TIME("until", "until", "Up to then")
/* clang-format on */
