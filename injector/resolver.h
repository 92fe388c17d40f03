/* injector/resolver.h: looking names up, in a child process that holds no secret. The name service
 * reads much of /etc, loads code and parses what name servers send, and the injector may not. */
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

/* The same in two steps, for a caller that must be able to give up. Once the descriptor is
 * readable, finishing does not block. Caller closes it. Finishing -1 gives an error. */
int resolver_begin(const char *host);
void resolver_finish(int fd, struct resolution *out);

/* Why it has no address. */
const char *resolution_failure(const struct resolution *found);
