/* clients/run/beside.h: the remote injector on this machine, which serves a sandbox whose broker is
 * at $LOCUM_URL. */
#pragma once
#include "common/paths.h"

/* The user's own if their config.json joins a broker, or else the service's. Fails, saying what to
 * start, unless it listens. *run_socket lives as long as paths. */
MUST_USE bool beside_find(const struct paths *paths, const char **run_socket, struct err *err);
