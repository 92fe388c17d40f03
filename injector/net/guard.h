/* injector/net/guard.h: the address guard of common/egress.h, with what only a running injector
 * knows: this machine's addresses, and where its brokers listen. In each, brokers may be NULL. */
#pragma once
#include "common/egress.h"
#include "injector/net/broker_ports.h"

/* Whether an agent's request may go there. */
MUST_USE bool guard_permits(const struct egress *egress, struct broker_ports *brokers,
                            const struct address *address, struct err *err);

/* Whether it is one of Locum's own ports. */
bool guard_is_own(const struct egress *egress, struct broker_ports *brokers,
                  const struct address *address);
