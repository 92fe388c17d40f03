#include "clients/run/tether.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"

#define FIRST_ANSWER_MS ((int)(30 * SECOND_MS))
#define RETRY_MS 100
#define FOR_EVER (-1)

enum waited {
    WAITED_READY,
    WAITED_TOO_LONG,
    WAITED_CLOSING
};

/* fd may be -1, to wait for the time alone. */
static enum waited wait_for(const struct tether *tether, int fd, int wait_ms)
{
    struct pollfd watched[] = { { .fd = tether->wake[0], .events = POLLIN },
                                { .fd = fd, .events = POLLIN } };
    int ready;

    while ((ready = poll(watched, COUNT(watched), wait_ms)) < 0 && errno == EINTR)
        continue;
    if (ready == 0)
        return WAITED_TOO_LONG;
    return ready < 0 || watched[0].revents ? WAITED_CLOSING : WAITED_READY;
}

static bool hand_over(struct tether *tether, int wait_ms, struct err *err)
{
    fd_close(&tether->connection);
    if (!unix_connect_for_packets(tether->socket_path, &tether->connection, err) ||
        !handover_offer(tether->connection, tether->token, tether->sockets, err))
        return false;
    if (wait_for(tether, tether->connection, wait_ms) != WAITED_READY)
        return fail(err, &ERR_INTERNAL, "it did not answer");
    return handover_read_answer(tether->connection, err);
}

bool tether_open(const char *socket_path, const char *token, const struct handover_sockets *sockets,
                 struct tether *out, struct err *err)
{
    *out = (struct tether){ .socket_path = socket_path,
                            .token = token,
                            .sockets = sockets,
                            .connection = -1,
                            .wake = { -1, -1 },
                            .open = true };
    if (hand_over(out, FIRST_ANSWER_MS, err))
        return true;
    tether_close(out);
    return fail_context(err, "the injector did not take the run");
}

/* An offer is never given up on, since the injector would take that for the end of the run. */
static void *keep(void *argument)
{
    struct tether *tether = argument;
    struct err ignored;

    while (wait_for(tether, tether->connection, FOR_EVER) == WAITED_READY) {
        while (!hand_over(tether, FOR_EVER, &ignored)) {
            if (wait_for(tether, -1, RETRY_MS) == WAITED_CLOSING)
                return NULL;
        }
    }
    return NULL;
}

bool tether_keep(struct tether *tether, struct err *err)
{
    if (pipe2(tether->wake, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    errno = pthread_create(&tether->thread, NULL, keep, tether);
    tether->kept = errno == 0;
    return tether->kept || fail_errno(err, "cannot start a thread");
}

void tether_close(struct tether *tether)
{
    if (!tether->open)
        return;
    fd_close(&tether->wake[1]);
    if (tether->kept)
        pthread_join(tether->thread, NULL);
    fd_close(&tether->wake[0]);
    fd_close(&tether->connection);
    tether->open = tether->kept = false;
}
