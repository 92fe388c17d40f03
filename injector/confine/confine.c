#include "injector/confine/confine.h"

#include <sys/single_threaded.h>

#include "common/instrumented.h"
#include "common/safeguards.h"

bool confine(enum confined_role role, struct err *err)
{
    struct err why;

    if (IS_INSTRUMENTED)
        return true;
    if (!__libc_single_threaded)
        return fail(err, &ERR_INTERNAL, "a thread was started before the process was confined");
    if (!confine_files(role, &why))
        safeguard_note_lack(SAFEGUARD_LANDLOCK, why.message);
    if (!confine_calls(role, &why))
        safeguard_note_lack(SAFEGUARD_SECCOMP, why.message);
    return true;
}
