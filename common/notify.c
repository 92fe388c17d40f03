#include "common/notify.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/log.h"

static bool send_state(const char *name, const char *state)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t len = strlen(name);

    errno = EINVAL;
    if ((name[0] != '/' && name[0] != '@') || len >= sizeof(address.sun_path))
        return false;
    memcpy(address.sun_path, name, len);
    if (name[0] == '@')
        address.sun_path[0] = '\0'; /* the abstract namespace */

    OWNED(fd_close) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len)) >= 0;
}

void notify_manager(const char *state)
{
    const char *name = getenv("NOTIFY_SOCKET");

    if (name && name[0] && !send_state(name, state))
        log_line(LOG_WARNING, "cannot send %s to NOTIFY_SOCKET (%s): %s", state, name,
                 strerror(errno));
}
