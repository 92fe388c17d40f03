/* injector/resolver.h: looking names up, in a child process that holds no secret. The name service
 * reads files in /etc, loads code and parses what name servers send, and the injector may not. */
#pragma once
#include "common/address.h"

#define RESOLUTION_MAX_ADDRESSES 64

struct resolution {
    int error; /* 0, or as from getaddrinfo() */
    size_t count;
    struct address addresses[RESOLUTION_MAX_ADDRESSES]; /* best first; each port is 0 */
};

/* Before any thread starts, and before any key is read. Returns once the child is confined, with
 * the safeguards that it lacks. Until then, resolver_look_up works in this process. */
MUST_USE bool resolver_start(unsigned *lacking, struct err *err);

/* The child exits when this process does. This descriptor is readable if it has died first. */
int resolver_lifeline(void);

/* From any thread. It may take as long as the name servers do. */
void resolver_look_up(const char *host, struct resolution *out);

/* For stopping: that call waits no longer, now or later. */
void resolver_give_up(void);

/* A look-up in two steps, for a caller that does its own waiting, and closes the descriptor.
 * Finishing never blocks: it gives an error for one that is not yet readable, or is -1. */
int resolver_begin(const char *host);
void resolver_finish(int fd, struct resolution *out);

/* Why it has no address. */
const char *resolution_failure(const struct resolution *found);
