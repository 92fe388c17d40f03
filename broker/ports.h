/* broker/ports.h: the sockets on which the broker and its injector listen. */
#pragma once
#include "broker/broker.h"

/* Each is -1 if it is not configured, or has been closed or taken by a server. */
struct ports {
    /* The broker holds these for its injectors, so that they outlive each one. */
    int proxy;
    int local_proxy; /* without TLS, if the other has it */
    int runs;

    int api, link, metrics;
};

#define PORTS_NONE ((struct ports){ -1, -1, -1, -1, -1, -1 })

/* Binds those on TCP, and fills in the broker's URLs. Call ports_close whatever the result. */
MUST_USE bool ports_claim(struct broker *broker, struct ports *ports, struct err *err);

/* Both are safe to repeat. */
void ports_close_injectors(struct ports *ports);
void ports_close(struct ports *ports);
