#include "injector/confine/confine.h"

#include "common/instrumented.h"
#include "common/safeguards.h"

void confine(enum confined_role role)
{
    struct err why;

    if (IS_INSTRUMENTED)
        return;
    if (role != CONFINED_RESOLVER && !confine_files(role, &why))
        safeguard_note_lack(SAFEGUARD_LANDLOCK, why.message);
    if (!confine_calls(role, &why))
        safeguard_note_lack(SAFEGUARD_SECCOMP, why.message);
}
