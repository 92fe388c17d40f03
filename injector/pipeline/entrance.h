/* injector/pipeline/entrance.h: an agent's connection, from its first byte to its requests. */
#pragma once
#include "injector/http/stream.h"
#include "injector/limits/visitor.h"
#include "injector/pipeline/target.h"

/* Takes a connection to injector.listen, which may have TLS. */
void entrance_open_port(struct visitor *visitor);

/* Takes a connection to a proxy port without TLS. */
void entrance_open(struct visitor *visitor);

/* Takes a connection whose CONNECT has been answered, and poses as the target on it, so that each
 * request inside is judged. */
void entrance_intercept(struct visitor *visitor, const struct target *target);

/* Takes a connection with no TLS that was meant for a host itself, and poses as whichever host each
 * request names. dialled has the port, and the host for a request that names none. */
void entrance_open_plain(struct visitor *visitor, const struct origin *dialled);
