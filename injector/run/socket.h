/* injector/run/socket.h: a remote injector's run socket. A broker binds its own injector's. */
#pragma once
#include "common/paths.h"

/* Caller closes *out. A service's socket is open to whoever may enter its folder. */
MUST_USE bool run_socket_claim(const struct paths *paths, int *out, struct err *err);
