#include "injector/link/brokers.h"

#include "common/egress.h"
#include "common/tls_files.h"

static bool read_roots(const char *path, struct buf *out, struct err *err)
{
    if (tls_certificates_read(path, out, err))
        return true;
    err_set_hint(err, "Give the CA that signed the brokers' link certificates.");
    return fail_context(err, "join.ca_file");
}

bool brokers_open(struct brokers *brokers, const struct join *join, struct err *err)
{
    *brokers = (struct brokers){ .join = join };
    return !join->ca_file || read_roots(join->ca_file, &brokers->roots, err);
}

void brokers_close(struct brokers *brokers)
{
    broker_ports_free(&brokers->ports);
    buf_free(&brokers->roots);
}

struct broker_choice brokers_chosen(const struct brokers *brokers)
{
    unsigned choice = atomic_load(&brokers->choice);
    return (struct broker_choice){ choice % JOIN_MAX_BROKERS, choice / JOIN_MAX_BROKERS };
}

void brokers_choose(struct brokers *brokers, unsigned index)
{
    atomic_store(&brokers->choice, (brokers_chosen(brokers).term + 1) * JOIN_MAX_BROKERS + index);
}

bool brokers_note_hello(struct brokers *brokers, const json_t *hello, struct err *err)
{
    json_t *list = NULL;

    if (!json_get_array(hello, "own_addresses", EGRESS_MAX_OWN, &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct address address;

        if (!address_parse(json_slice(json_array_get(list, i)), &address, err))
            return false;
        broker_ports_add_listener(brokers->ports, &address);
    }
    return true;
}
