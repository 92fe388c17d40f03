#include "common/machine.h"

#include <errno.h>

#include "common/file.h"

/* Binding succeeds only on an address of this machine. */
bool machine_has_address(struct address address)
{
    struct sockaddr_storage local;

    address.port = 0;
    socklen_t size = address_to_socket(&address, &local);
    OWNED(fd_close) int fd = socket(local.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd < 0 || bind(fd, (struct sockaddr *)&local, size) == 0 || errno != EADDRNOTAVAIL;
}
