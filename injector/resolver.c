#include "injector/resolver.h"

#include <netdb.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/log.h"
#include "common/safeguards.h"
#include "injector/confine/confine.h"
#include "injector/thread.h"

/* A question is a name, padded with zeros to this size. The answer is a struct resolution. */
#define QUESTION_SIZE 256

static int channel = -1;

static bool receive(int fd, void *out, size_t size)
{
    return recv(fd, out, size, MSG_WAITALL) == (ssize_t)size;
}

static bool transmit(int fd, const void *bytes, size_t size)
{
    return send(fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static void look_up_here(const char *host, struct resolution *out)
{
    const struct addrinfo wanted = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *found = NULL;

    memset(out, 0, sizeof(*out));
    out->error = getaddrinfo(host, NULL, &wanted, &found);
    if (out->error)
        return;
    for (const struct addrinfo *at = found; at && out->count < RESOLUTION_MAX_ADDRESSES;
         at = at->ai_next)
        out->count += address_from_socket(at->ai_addr, &out->addresses[out->count]);
    freeaddrinfo(found);
}

/* The child. */

static void *answer(void *argument)
{
    OWNED(fd_close) int fd = *(int *)argument;
    char host[QUESTION_SIZE + 1] = "";
    struct resolution found;

    free(argument);
    if (receive(fd, host, QUESTION_SIZE)) {
        look_up_here(host, &found);
        transmit(fd, &found, sizeof(found));
    }
    return NULL;
}

/* Takes fd. The injector's own threads bound how many there are at once. */
static void answer_on_thread(int fd)
{
    int *argument = malloc(sizeof(*argument));
    pthread_t thread;
    struct err ignored;

    if (argument)
        *argument = fd;
    if (argument && thread_start(&thread, answer, argument, &ignored)) {
        pthread_detach(thread);
        return;
    }
    free(argument);
    close(fd);
}

/* Its signals stay blocked: it must outlast the injector's drain. */
static _Noreturn void serve(int end)
{
    struct err err;

    prctl(PR_SET_NAME, "locum-resolver");
    if (dup2(end, STDIN_FILENO) < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDERR_FILENO + 1);
    /* The injector says what both lack, and why. */
    log_init("locum-resolver", LOG_ERROR);
    if (!confine(CONFINED_RESOLVER, &err)) {
        log_failure(LOG_ERROR, "cannot start", &err);
        _exit(EXIT_FAILURE);
    }

    unsigned lacking = safeguards_lacking();
    transmit(STDIN_FILENO, &lacking, sizeof(lacking));
    for (int fd = -1; channel_accept(STDIN_FILENO, &fd);) {
        if (fd >= 0)
            answer_on_thread(fd);
    }
    _exit(EXIT_SUCCESS);
}

/* The injector. */

bool resolver_start(unsigned *lacking, struct err *err)
{
    int ends[2];

    if (!channel_make(ends, err))
        return false;
    channel = ends[0];

    pid_t child = fork();
    if (child == 0)
        serve(ends[1]);
    fd_close(&ends[1]);
    if (child < 0)
        return fail_errno(err, "cannot start the resolver");
    return receive(channel, lacking, sizeof(*lacking)) ||
           fail(err, &ERR_INTERNAL, "the resolver ended as it started");
}

int resolver_lifeline(void)
{
    return channel;
}

int resolver_begin(const char *host)
{
    char question[QUESTION_SIZE] = "";
    int fd =
        slice_to_string(slice_of(host), question, sizeof(question)) ? channel_dial(channel) : -1;

    if (fd >= 0 && !transmit(fd, question, sizeof(question)))
        fd_close(&fd);
    return fd;
}

void resolver_finish(int fd, struct resolution *out)
{
    if (fd < 0 || !receive(fd, out, sizeof(*out)) || out->count > RESOLUTION_MAX_ADDRESSES)
        *out = (struct resolution){ .error = EAI_AGAIN };
}

void resolver_look_up(const char *host, struct resolution *out)
{
    if (channel < 0) {
        look_up_here(host, out);
        return;
    }
    OWNED(fd_close) int fd = resolver_begin(host);
    resolver_finish(fd, out);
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
