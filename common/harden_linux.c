#include "common/harden.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/instrumented.h"

bool harden_process(struct err *err)
{
    const struct rlimit none = { 0, 0 };

    /* Were standard error closed, the log would be written into the next file opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fail_errno(err, "cannot open /dev/null");
    }
    if (setrlimit(RLIMIT_CORE, &none) != 0)
        return fail_errno(err, "cannot turn off core dumps");
    if (!IS_INSTRUMENTED && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        return fail_errno(err, "cannot turn off tracing");
    return true;
}
