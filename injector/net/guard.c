#include "injector/net/guard.h"

#include "common/machine.h"

/* A system call is spent only where the guard needs the answer. */
static bool is_local_on_own_port(const struct egress *egress, const struct address *address)
{
    for (size_t i = 0; i < egress->own_count; i++) {
        if (egress->own[i].port == address->port)
            return machine_has_address(*address);
    }
    return false;
}

static bool is_a_brokers(struct broker_ports *brokers, const struct address *address)
{
    return brokers && broker_ports_have(brokers, address, machine_has_address);
}

bool guard_permits(const struct egress *egress, struct broker_ports *brokers,
                   const struct address *address, struct err *err)
{
    if (!is_a_brokers(brokers, address))
        return egress_permits(egress, address, is_local_on_own_port(egress, address), err);
    egress_describe_own(err);
    return false;
}

bool guard_is_own(const struct egress *egress, struct broker_ports *brokers,
                  const struct address *address)
{
    return egress_is_own(egress, address, is_local_on_own_port(egress, address)) ||
           is_a_brokers(brokers, address);
}
