#include "common/safeguards.h"

#include <stdatomic.h>

#include "common/log.h"

static const struct description {
    enum safeguard safeguard;
    const char *name, *effect, *remedy;
} DESCRIPTIONS[] = {
    { SAFEGUARD_SECCOMP, "seccomp",
      "runs without seccomp, so if taken over it could start programs and use the admin socket",
      "The kernel, and any container or service unit, must allow seccomp filters." },
    { SAFEGUARD_LANDLOCK, "landlock",
      "runs without Landlock, so if taken over it could read its user's files",
      "That takes Linux 5.13 with landlock in its lsm= list, and a container that allows it." },
    { SAFEGUARD_LOCKED_MEMORY, "locked_memory",
      "cannot lock all of its secrets in memory, so they may reach swap",
      "Raise its limit on locked memory (ulimit -l, or LimitMEMLOCK)." },
};

static atomic_uint lacking_here;

void safeguard_note_lack(enum safeguard safeguard, const char *cause)
{
    if (atomic_fetch_or(&lacking_here, safeguard) & safeguard)
        return;
    for (size_t i = 0; i < COUNT(DESCRIPTIONS); i++) {
        if (DESCRIPTIONS[i].safeguard == safeguard)
            log_line(LOG_WARNING, "this process %s (%s). %s", DESCRIPTIONS[i].effect, cause,
                     DESCRIPTIONS[i].remedy);
    }
}

unsigned safeguards_lacking(void)
{
    return atomic_load(&lacking_here);
}

json_t *safeguards_to_json(unsigned set)
{
    json_t *names = json_array();

    for (size_t i = 0; i < COUNT(DESCRIPTIONS); i++) {
        if (set & DESCRIPTIONS[i].safeguard)
            json_append(&names, json_string(DESCRIPTIONS[i].name));
    }
    return names;
}

unsigned safeguards_from_json(const json_t *names)
{
    unsigned set = 0;

    for (size_t at = 0; at < json_array_size(names); at++) {
        for (size_t i = 0; i < COUNT(DESCRIPTIONS); i++) {
            if (slice_is(json_slice(json_array_get(names, at)), DESCRIPTIONS[i].name))
                set |= DESCRIPTIONS[i].safeguard;
        }
    }
    return set;
}

void safeguards_warn(unsigned lacking, const char *who, json_t **list)
{
    for (size_t i = 0; i < COUNT(DESCRIPTIONS); i++) {
        if (lacking & DESCRIPTIONS[i].safeguard)
            json_append(list, json_sprintf("The %s %s. %s", who, DESCRIPTIONS[i].effect,
                                           DESCRIPTIONS[i].remedy));
    }
}
