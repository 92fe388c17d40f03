#include "injector/process.h"

#include <curl/curl.h>
#include <signal.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/harden.h"
#include "common/port.h"

static volatile sig_atomic_t interrupted, terminated, terminated_again;

static void on_stop_signal(int number)
{
    if (number == SIGINT)
        interrupted = 1;
    else if (terminated)
        terminated_again = 1;
    else
        terminated = 1;
}

/* Signals stay blocked but in the main thread's wait, so no other call is ever interrupted. */
bool process_prepare(struct err *err)
{
    const struct sigaction stop = { .sa_handler = on_stop_signal },
                           ignore = { .sa_handler = SIG_IGN };
    sigset_t stopping;

    if (!harden_process(err))
        return false;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    if (sigprocmask(SIG_BLOCK, &stopping, NULL) != 0 || sigaction(SIGTERM, &stop, NULL) != 0 ||
        sigaction(SIGINT, &stop, NULL) != 0 || sigaction(SIGPIPE, &ignore, NULL) != 0 ||
        sigaction(SIGXFSZ, &ignore, NULL) != 0)
        return fail_errno(err, "cannot set up the process");
    raise_file_limit();
    /* These threads wait for names, so one slow name need not stall the rest. */
    if (setenv("UV_THREADPOOL_SIZE", "32", 0) != 0)
        return fail_memory(err);
    return (base_init() && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) ||
           fail(err, &ERR_INTERNAL, "cannot start libsodium or libcurl");
}

void process_finish(void)
{
    curl_global_cleanup();
}

void process_wait(struct pollfd *fds, size_t count, int64_t timeout_ms)
{
    const struct timespec wait = { timeout_ms / SECOND_MS, timeout_ms % SECOND_MS * 1000000 };
    sigset_t none;

    sigemptyset(&none);
    ppoll(fds, count, &wait, &none);
}

bool process_is_asked_to_stop(void)
{
    return interrupted || terminated;
}

bool process_is_hurried(bool second_term_counts)
{
    return interrupted || (terminated_again && second_term_counts);
}
