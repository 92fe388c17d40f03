/* injector/confine/confine.h: giving up, for good, all that a process has no more need of.
 * See docs/confinement.md. */
#pragma once
#include "common/err.h"

enum confined_role {
    CONFINED_INJECTOR,
    CONFINED_RESOLVER, /* it starts the next, so it keeps the files that those will need */
    CONFINED_LOOKUP,
};

/* Before a second thread starts, since Landlock binds just the caller and the threads that it
 * starts later. What cannot be had is noted in common/safeguards.h. An instrumented build is left
 * free. */
void confine(enum confined_role role);

/* Its two halves, in this order. They work in every build. */
MUST_USE bool confine_files(enum confined_role role, struct err *err);
MUST_USE bool confine_calls(enum confined_role role, struct err *err);

#define NAME_FILE_COUNT 6

/* Which files the name service's settings are now. CONFINED_LOOKUP is granted those, and cannot
 * read one that takes their place. */
struct name_files {
    uint64_t devices[NAME_FILE_COUNT], inodes[NAME_FILE_COUNT];
};

void name_files_identify(struct name_files *out);
