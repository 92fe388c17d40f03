#include "common/port.h"

#include <errno.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/log.h"

#define RETRY_MS 10

/* Sets errno on failure. */
static bool listen_on(int fd, struct address *address)
{
    struct sockaddr_storage name;
    socklen_t len = address_to_socket(address, &name);
    const int on = 1;

    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
           bind(fd, (struct sockaddr *)&name, len) == 0 && listen(fd, SOMAXCONN) == 0 &&
           getsockname(fd, (struct sockaddr *)&name, &len) == 0 &&
           address_from_socket((struct sockaddr *)&name, address);
}

bool claim_port(struct address *address, int64_t patience_ms, int *out, struct err *err)
{
    int64_t deadline = clock_steady_ms() + patience_ms;
    char text[ADDRESS_TEXT_SIZE];

    address_format(address, text);
    for (;;) {
        *out = socket(address_is_ipv4(address) ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (*out >= 0 && listen_on(*out, address))
            return true;

        bool in_use = errno == EADDRINUSE;
        err_set_errno(err, "cannot listen on %s", text);
        fd_close(out);
        if (!in_use || clock_steady_ms() >= deadline)
            return fail_hint(err, "Choose another address; port 0 picks a free port.");
        clock_sleep_ms(RETRY_MS);
    }
}

void raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) != 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) != 0)
        log_line(LOG_WARNING, "cannot raise the limit on open files");
}
