/* broker/broker.h: what the running broker's threads share. It is fixed once they start. */
#pragma once
#include <stdatomic.h>

#include "broker/lease.h"
#include "broker/local_actor.h"
#include "broker/unlock.h"
#include "common/config.h"

#define BROKER_URL_SIZE (ADDRESS_TEXT_SIZE + sizeof("https://"))
#define BROKER_STOPPING "the broker is stopping"

struct broker {
    struct paths paths;
    struct config config; /* with the ports that were bound in place of 0 */
    char local_actor[LOCAL_ACTOR_SIZE];
    char proxy_url[BROKER_URL_SIZE];
    char local_proxy_url[BROKER_URL_SIZE]; /* without TLS; empty unless the proxy port has it */
    char api_url[BROKER_URL_SIZE];         /* empty without TCP */
    char link_url[BROKER_URL_SIZE];        /* empty unless remote injectors can join */
    char metrics_url[BROKER_URL_SIZE];     /* empty without metrics */
    struct store *store;
    struct lease *lease;
    struct ca_watch *ca_watch;
    struct couriers *couriers;
    struct engine *engine;
    struct admission *admission;
    struct monitor *monitor;
    struct keeper keeper;       /* has a lock of its own */
    atomic_uint injector_lacks; /* the safeguards that its own injector last said it lacks */
    atomic_bool draining;
};
