#include "common/notify.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/log.h"

static int connect_to(const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    size_t len = strlen(name);

    errno = EINVAL;
    if ((name[0] != '/' && name[0] != '@') || len >= sizeof(address.sun_path))
        return -1;
    memcpy(address.sun_path, name, len);
    if (name[0] == '@')
        address.sun_path[0] = '\0'; /* the abstract namespace */

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address,
                           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len)) != 0)
        fd_close(&fd);
    return fd;
}

int notify_open(void)
{
    const char *name = getenv("NOTIFY_SOCKET");

    if (!name || !name[0])
        return -1;

    int fd = connect_to(name);
    if (fd < 0)
        log_line(LOG_WARNING, "cannot send to NOTIFY_SOCKET (%s): %s", name, strerror(errno));
    return fd;
}

void notify_send(int fd, const char *state)
{
    if (fd >= 0 && send(fd, state, strlen(state), MSG_NOSIGNAL) < 0)
        log_line(LOG_WARNING, "cannot send %s to NOTIFY_SOCKET: %s", state, strerror(errno));
}

void notify_manager(const char *state)
{
    OWNED(fd_close) int fd = notify_open();

    notify_send(fd, state);
}
