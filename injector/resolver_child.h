/* injector/resolver_child.h: the resolver's side, for resolver.c alone. */
#pragma once
#include "injector/resolver.h"

/* A question is a name, padded with zeros to this size. The answer is a struct resolution, sent in
 * one piece. Each has a connection of its own. */
#define RESOLVER_QUESTION_SIZE 256

/* In a process that was just forked. Sends the safeguards that it lacks, as an unsigned, and then
 * takes connections from channel until that closes. */
_Noreturn void resolver_child_run(int channel);

/* Asks the name service, in this process. */
void resolver_look_up_here(const char *host, struct resolution *out);
