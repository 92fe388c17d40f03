#include "injector/net/broker_ports.h"

#include <limits.h>
#include <stdlib.h>

#include "common/chore.h"
#include "common/clock.h"
#include "common/egress.h"
#include "injector/resolver.h"

#define MAX_HOSTS 256
#define LOOK_UP_EVERY_MS (10 * SECOND_MS)

struct broker_ports {
    const struct join *join;
    struct chore looking_up;
    pthread_mutex_t lock;                        /* for all below */
    uint8_t closed[(UINT16_MAX + 1) / CHAR_BIT]; /* a bit for each port */
    struct address hosts[MAX_HOSTS];             /* the last seen comes first */
    size_t host_count;
};

static size_t find_host(const struct broker_ports *ports, const struct address *address)
{
    size_t i = 0;

    while (i < ports->host_count &&
           memcmp(ports->hosts[i].ip, address->ip, sizeof(address->ip)) != 0)
        i++;
    return i;
}

void broker_ports_add_host(struct broker_ports *ports, const struct address *address)
{
    pthread_mutex_lock(&ports->lock);
    size_t place = size_min(find_host(ports, address), MAX_HOSTS - 1);
    memmove(ports->hosts + 1, ports->hosts, place * sizeof(ports->hosts[0]));
    ports->hosts[0] = *address;
    ports->host_count = size_max(ports->host_count, place + 1);
    pthread_mutex_unlock(&ports->lock);
}

static void add_port(struct broker_ports *ports, uint16_t port)
{
    pthread_mutex_lock(&ports->lock);
    ports->closed[port / CHAR_BIT] |= (uint8_t)(1U << port % CHAR_BIT);
    pthread_mutex_unlock(&ports->lock);
}

void broker_ports_add_listener(struct broker_ports *ports, const struct address *address)
{
    add_port(ports, address->port);
    if (!address_is_unspecified(address) && !address_is_loopback(address))
        broker_ports_add_host(ports, address);
}

static bool is_here(const struct address *address, bool (*is_local)(struct address))
{
    return address_is_loopback(address) || address_is_unspecified(address) || is_local(*address);
}

bool broker_ports_have(struct broker_ports *ports, const struct address *address,
                       bool (*is_local)(struct address))
{
    const struct address plain = egress_without_nat64(address);
    bool found = false;

    pthread_mutex_lock(&ports->lock);
    if (ports->closed[plain.port / CHAR_BIT] & 1U << plain.port % CHAR_BIT) {
        found = find_host(ports, &plain) < ports->host_count;
        /* A broker on this machine may be listening on every address that it has. */
        size_t count = !found && is_here(&plain, is_local) ? ports->host_count : 0;
        for (size_t i = 0; i < count && !found; i++)
            found = is_here(&ports->hosts[i], is_local);
    }
    pthread_mutex_unlock(&ports->lock);
    return found;
}

static void look_up(struct broker_ports *ports, const char *host)
{
    struct resolution found = { .count = 1 };

    if (!address_parse_ip(slice_of(host), &found.addresses[0]))
        resolver_look_up(host, &found);
    for (size_t i = 0; i < found.count; i++)
        broker_ports_add_host(ports, &found.addresses[i]);
}

/* Never fails: a name that is not found now keeps the addresses that it had. */
static bool look_up_all(void *context, struct err *err)
{
    struct broker_ports *ports = context;

    (void)err;
    for (size_t i = 0; i < ports->join->broker_count; i++)
        look_up(ports, ports->join->brokers[i].origin.host);
    return true;
}

bool broker_ports_start(const struct join *join, struct broker_ports **out, struct err *err)
{
    struct broker_ports *ports = *out = calloc(1, sizeof(*ports));
    const struct chore_job job = { look_up_all, ports, .rest_ms = LOOK_UP_EVERY_MS };

    if (!ports)
        return fail_memory(err);
    ports->join = join;
    pthread_mutex_init(&ports->lock, NULL);
    for (size_t i = 0; i < join->broker_count; i++)
        add_port(ports, join->brokers[i].origin.port);
    if (!look_up_all(ports, err) || !chore_start(&ports->looking_up, &job, err))
        broker_ports_free(out);
    return *out != NULL;
}

void broker_ports_free(struct broker_ports **ports)
{
    struct broker_ports *self = *ports;

    if (!self)
        return;
    chore_stop(&self->looking_up);
    pthread_mutex_destroy(&self->lock);
    free(self);
    *ports = NULL;
}
