/* injector/pipeline/entrance.h: an agent's connection, from its first byte to its requests. */
#pragma once
#include "injector/http/stream.h"
#include "injector/net/conn.h"
#include "injector/pipeline/pipeline.h"
#include "injector/pipeline/target.h"

/* Takes a connection to injector.listen, which may have TLS. */
void entrance_open_port(struct pipeline *pipeline, struct conn *conn);

/* In each of these, sandbox is the one that the connection came from, which it keeps; or NULL. */

/* Takes a connection to a proxy port without TLS. */
void entrance_open(struct pipeline *pipeline, struct sandbox *sandbox, struct conn *conn);

/* Takes a connection whose CONNECT has been answered, and poses as the target on it, so that each
 * request inside is judged. */
void entrance_intercept(struct pipeline *pipeline, struct sandbox *sandbox, struct conn *conn,
                        const struct target *target);

/* Takes a connection with no TLS that was meant for a host itself, and poses as whichever host each
 * request names. dialled has the port, and the host for a request that names none. */
void entrance_open_plain(struct pipeline *pipeline, struct sandbox *sandbox, struct conn *conn,
                         const struct origin *dialled);
