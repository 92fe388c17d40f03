/* common/safeguards.h: which of a daemon's protections the system has denied it. Any thread. */
#pragma once
#include "common/json.h"

/* An `unsigned` holds a set of them. */
enum safeguard {
    SAFEGUARD_SECCOMP = 1 << 0,
    SAFEGUARD_LANDLOCK = 1 << 1,
    SAFEGUARD_LOCKED_MEMORY = 1 << 2,
};

/* This process goes without one, for that cause. Logs a warning the first time. */
void safeguard_note_lack(enum safeguard safeguard, const char *cause);
unsigned safeguards_lacking(void);

/* As a list of names. NULL for want of memory; a name that is not known is passed over. */
json_t *safeguards_to_json(unsigned set);
unsigned safeguards_from_json(const json_t *names);

/* Appends a sentence or two to *list for each in the set. who is "broker" or "injector". */
void safeguards_warn(unsigned lacking, const char *who, json_t **list);
