#include "common/harden.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/instrumented.h"

bool harden_process(struct err *err)
{
    const struct rlimit none = { 0, 0 };

    if (setrlimit(RLIMIT_CORE, &none) != 0)
        return fail_errno(err, "cannot turn off core dumps");
    if (!IS_INSTRUMENTED && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        return fail_errno(err, "cannot turn off tracing");
    return true;
}
