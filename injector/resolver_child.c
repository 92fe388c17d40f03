/* Two processes. The worker looks names up, and of /etc can read only the name service's files.
 * Landlock grants a file and not its name, so once one is replaced it takes a new worker. The
 * keeper starts those. It passes connections on unread, and so parses nothing. */
#include "injector/resolver_child.h"

#include <netdb.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/safeguards.h"
#include "injector/confine/confine.h"
#include "injector/thread.h"

#define RETIRING_POLL_MS 100

void resolver_look_up_here(const char *host, struct resolution *out)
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

/* Leaves the process with channel as its standard input, and nothing else but its log. */
static void settle(const char *name, int channel, enum confined_role role)
{
    prctl(PR_SET_NAME, name);
    if (dup2(channel, STDIN_FILENO) < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDERR_FILENO + 1);
    confine(role);
}

static void report(unsigned lacking)
{
    send(STDIN_FILENO, &lacking, sizeof(lacking), MSG_NOSIGNAL);
}

/* The worker. */

static atomic_uint unanswered;

static void *answer(void *argument)
{
    OWNED(fd_close) int fd = *(int *)argument;
    char host[RESOLVER_QUESTION_SIZE + 1] = "";
    struct resolution found;

    free(argument);
    if (recv(fd, host, RESOLVER_QUESTION_SIZE, MSG_WAITALL) == RESOLVER_QUESTION_SIZE) {
        resolver_look_up_here(host, &found);
        send(fd, &found, sizeof(found), MSG_NOSIGNAL);
    }
    unanswered--;
    return NULL;
}

/* Takes fd. The injector's own threads bound how many there are at once. */
static void answer_on_thread(int fd)
{
    int *argument = malloc(sizeof(*argument));
    pthread_t thread;
    struct err ignored;

    unanswered++;
    if (argument)
        *argument = fd;
    if (argument && thread_start(&thread, answer, argument, &ignored)) {
        pthread_detach(thread);
        return;
    }
    unanswered--;
    free(argument);
    close(fd);
}

static _Noreturn void work(int channel)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    settle("locum-lookup", channel, CONFINED_LOOKUP);
    report(safeguards_lacking());
    for (int fd = -1; channel_accept(STDIN_FILENO, &fd);) {
        if (fd >= 0)
            answer_on_thread(fd);
    }
    while (unanswered > 0)
        clock_sleep_ms(RETIRING_POLL_MS);
    _exit(EXIT_SUCCESS);
}

/* The keeper. */

struct worker {
    int channel; /* closing it retires the worker */
    struct name_files files;
    unsigned lacking;
};

static bool replace(struct worker *worker)
{
    int ends[2];
    struct err ignored;

    fd_close(&worker->channel);
    name_files_identify(&worker->files);
    if (!channel_make(ends, &ignored))
        return false;
    if (fork() == 0)
        work(ends[1]);
    fd_close(&ends[1]);
    if (recv(ends[0], &worker->lacking, sizeof(worker->lacking), 0) == sizeof(worker->lacking))
        worker->channel = ends[0];
    else
        fd_close(&ends[0]);
    return worker->channel >= 0;
}

static bool is_out_of_date(const struct worker *worker)
{
    struct name_files now;

    name_files_identify(&now);
    return memcmp(&now, &worker->files, sizeof(now)) != 0;
}

/* A worker that has died, or has stopped taking connections, is replaced too. None is used that
 * lacks more than the injector was told. */
static void pass_on(struct worker *worker, unsigned may_lack, int fd)
{
    if (!is_out_of_date(worker) && channel_pass(worker->channel, fd))
        return;
    if (!replace(worker) || (worker->lacking & ~may_lack) || !channel_pass(worker->channel, fd))
        fd_close(&worker->channel);
}

/* Its signals stay blocked: it must outlast the injector's drain. */
void resolver_child_run(int channel)
{
    struct worker worker = { .channel = -1 };

    /* The injector says what they all lack, and why. */
    log_init("locum-resolver", LOG_ERROR);
    signal(SIGCHLD, SIG_IGN);
    settle("locum-resolver", channel, CONFINED_RESOLVER);
    if (!replace(&worker))
        _exit(EXIT_FAILURE);

    const unsigned reported = worker.lacking;
    report(reported);
    for (int fd = -1; channel_accept(STDIN_FILENO, &fd); fd_close(&fd)) {
        if (fd >= 0)
            pass_on(&worker, reported, fd);
    }
    _exit(EXIT_SUCCESS);
}
