#include "tests/unit/common/scratch.h"

#include "injector/net/broker_ports.h"

static struct address address_of(const char *text)
{
    struct address address;
    struct err err;

    assert_succeeds(address_parse(slice_of(text), &address, &err));
    return address;
}

static bool is_local(struct address address)
{
    return memcmp(address.ip, address_of("192.0.2.9:0").ip, sizeof(address.ip)) == 0;
}

static bool is_closed(struct broker_ports *ports, const char *text)
{
    const struct address address = address_of(text);
    return broker_ports_have(ports, &address, is_local);
}

static void every_brokers_port_is_closed_on_every_broker(void **state)
{
    struct join_broker brokers[] = { { .origin = { .host = "192.0.2.1", .port = 8643 } },
                                     { .origin = { .host = "[2001:db8::2]", .port = 443 } } };
    const struct join join = { .brokers = brokers, .broker_count = COUNT(brokers) };
    const struct address api = address_of("0.0.0.0:8641"), here = address_of("192.0.2.9:1");
    OWNED(broker_ports_free) struct broker_ports *ports = NULL;
    struct err err;

    (void)state;
    assert_succeeds(broker_ports_start(&join, &ports, &err));
    assert_false(is_closed(ports, "192.0.2.1:8641"));
    broker_ports_add_listener(ports, &api);
    assert_true(is_closed(ports, "192.0.2.1:8641") && is_closed(ports, "[2001:db8::2]:8643"));
    assert_true(is_closed(ports, "[::ffff:192.0.2.1]:443"));
    assert_true(is_closed(ports, "[64:ff9b::192.0.2.1]:8643"));
    assert_false(is_closed(ports, "192.0.2.1:80") || is_closed(ports, "192.0.2.2:443"));
    assert_false(is_closed(ports, "127.0.0.2:8641"));

    broker_ports_add_host(ports, &here);
    assert_true(is_closed(ports, "127.0.0.2:8641") && is_closed(ports, "0.0.0.0:8641"));
    assert_false(is_closed(ports, "192.0.2.2:8641"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_brokers_port_is_closed_on_every_broker),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
