#include "injector/resolver.h"

#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/clock.h"
#include "injector/resolver_child.h"

/* Far longer than name servers are waited for. It frees the thread if the resolver hangs. */
#define PATIENCE_MS (2 * MINUTE_MS)

static int channel = -1;
static int given_up = -1; /* readable once nobody is to wait any more */

bool resolver_start(unsigned *lacking, struct err *err)
{
    int ends[2];

    given_up = eventfd(0, EFD_CLOEXEC);
    if (given_up < 0)
        return fail_errno(err, "cannot make an event's descriptor");
    if (!channel_make(ends, err))
        return false;
    channel = ends[0];

    pid_t child = fork();
    if (child == 0)
        resolver_child_run(ends[1]);
    fd_close(&ends[1]);
    if (child < 0)
        return fail_errno(err, "cannot start the resolver");
    return recv(channel, lacking, sizeof(*lacking), 0) == sizeof(*lacking) ||
           fail(err, &ERR_INTERNAL, "the resolver ended as it started");
}

int resolver_lifeline(void)
{
    return channel;
}

int resolver_begin(const char *host)
{
    char question[RESOLVER_QUESTION_SIZE] = "";
    int fd =
        slice_to_string(slice_of(host), question, sizeof(question)) ? channel_dial(channel) : -1;

    if (fd >= 0 && send(fd, question, sizeof(question), MSG_NOSIGNAL) != sizeof(question))
        fd_close(&fd);
    return fd;
}

/* The answer is trusted no more than a name server's would be. */
void resolver_finish(int fd, struct resolution *out)
{
    if (fd < 0 || recv(fd, out, sizeof(*out), MSG_DONTWAIT) != sizeof(*out) ||
        out->count > RESOLUTION_MAX_ADDRESSES)
        *out = (struct resolution){ .error = EAI_AGAIN };
}

void resolver_look_up(const char *host, struct resolution *out)
{
    if (channel < 0) {
        resolver_look_up_here(host, out);
        return;
    }
    OWNED(fd_close) int fd = resolver_begin(host);
    struct pollfd either[] = { { fd, POLLIN, 0 }, { given_up, POLLIN, 0 } };

    if (fd >= 0)
        poll(either, COUNT(either), PATIENCE_MS);
    resolver_finish(fd, out);
}

void resolver_give_up(void)
{
    if (given_up >= 0)
        eventfd_write(given_up, 1);
}

const char *resolution_failure(const struct resolution *found)
{
    switch (found->error) {
    case 0:
    case EAI_NODATA:
    case EAI_ADDRFAMILY:
        return "it has no address";
    case EAI_NONAME:
        return "no such name";
    default:
        return "the name service failed";
    }
}
