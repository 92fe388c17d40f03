/* injector/net/broker_ports.h: where a remote injector's brokers listen, which no agent may reach.
 * Any thread.
 *
 * A port that one broker has is closed on the addresses of all, since one that has not been asked
 * yet is most likely set up alike. */
#pragma once
#include "common/address.h"
#include "common/join.h"

struct broker_ports;

/* Looks the brokers' names up before it returns, and then again and again on a thread.
 * Borrows join. Caller owns *out. */
MUST_USE bool broker_ports_start(const struct join *join, struct broker_ports **out,
                                 struct err *err);
void broker_ports_free(struct broker_ports **ports);

/* An address at which a broker was reached. Its port is not read. */
void broker_ports_add_host(struct broker_ports *ports, const struct address *address);

/* An address that a broker listens on, as it sees it. */
void broker_ports_add_listener(struct broker_ports *ports, const struct address *address);

/* is_local says whether an address is this machine's, and is asked only where that matters. */
bool broker_ports_have(struct broker_ports *ports, const struct address *address,
                       bool (*is_local)(struct address));
