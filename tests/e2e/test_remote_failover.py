"""A remote injector whose brokers fail. Each is a gateway to one real broker."""

import json

import pytest
from harness import wait_until
from harness.gateway import Gateway, paths_served, remote_behind, status_of

UNAVAILABLE = (503, "broker_unavailable")


@pytest.fixture
def gateways(own_site):
    return Gateway(own_site.locum), Gateway(own_site.locum)


@pytest.fixture
def remote(own_site, gateways):
    with remote_behind(own_site.locum, gateways) as remote:
        yield remote


@pytest.mark.parametrize("fault", ["say_nothing", "hang_up", "lack_a_store"])
def test_it_moves_on_with_its_streams_open(own_site, remote, gateways, fault):
    first, second = gateways
    own_site.locum.configure("injector.lease", "7s")
    token = own_site.start()
    own_site.api.hold()
    client = remote.start().client(token)
    client.send(client.head("GET", "/stream"))
    upstream = own_site.api.take()
    own_site.api.handle(lambda exchange: exchange.respond())

    first.faults["*"] = getattr(first, fault)
    assert status_of(remote, own_site.locum.issue("api"), "/new") == 200
    remote.wait_for_log(f"joined {second.url}")
    upstream.respond(b"whole")
    assert client.read_response().body == b"whole"
    own_site.record("/stream")
    assert paths_served(own_site.locum) == ["/new", "/stream"]
    assert "run out" not in remote.log()


def test_a_lost_answer_is_asked_for_again_only_where_that_is_harmless(own_site, remote, gateways):
    locum = own_site.locum
    locum.configure("injector.lease", "1m")
    locum.configure("approvals.wait", 0)
    own_site.start()
    locum.add_scope("careful", secret="api", approve=["api.test"])
    limited, careful = locum.issue("api", uses=100), locum.issue("careful")
    remote.start()

    def call(route):
        if route == "agent":
            client = remote.client(None, ".locum", "base")
            return client.get("/v1/whoami", {"Authorization": f"Bearer {limited.string}"})
        return remote.client(limited if route == "spend" else careful, via="absolute").get()

    for route in ("spend", "hold", "agent"):
        for _ in range(4):  # so that there are kept connections, on which libcurl would resend
            assert call(route).status == (403 if route == "hold" else 200)
        before = sum(gateway.routes.count(route) for gateway in gateways)
        for gateway in gateways:
            gateway.faults = {route: gateway.lose_the_answer}
        assert call(route).refusal == UNAVAILABLE
        assert sum(gateway.routes.count(route) for gateway in gateways) == before + 1

    first, second = gateways
    first.faults, second.faults = dict.fromkeys(("resolve", "records"), first.lose_the_answer), {}
    assert status_of(remote, locum.issue("api"), "/once") == 200
    wait_until(lambda: "records" in second.routes, "the batch to be sent again")
    own_site.record("/once")


def test_a_call_that_cannot_have_arrived_goes_to_the_next_broker(own_site, remote, gateways):
    first, second = gateways
    own_site.start()
    limited = own_site.locum.issue("api", uses=1)
    remote.start()
    first.stop_accepting()
    assert status_of(remote, limited) == 200
    assert first.routes.count("spend") + second.routes.count("spend") == 1


def test_a_broker_that_is_behind_brings_back_no_grant(own_site, remote, gateways):
    locum, (first, second) = own_site.locum, gateways
    token = own_site.start()
    second.answers = first.answers
    assert status_of(remote.start(), token) == 200
    locum.revoke(token)
    wait_until(lambda: status_of(remote, token) == 401, "the revocation")

    first.faults["resolve"] = second.faults["resolve"] = first.answer_as_at_first
    assert remote.client(None, via="absolute").get("/", own_site.auth).refusal == UNAVAILABLE
    first.faults["*"], second.faults["lease"] = first.hang_up, second.answer_as_at_first
    remote.wait_for_log(f"{second.url}: the broker's store is behind")
    wait_until(lambda: status_of(remote, token) == 503, "the lease to run out")
    assert len(own_site.api.requests) == 1


def test_counters_that_a_store_uses_again_hide_no_revocation(own_site, remote, gateways):
    locum, (first, second) = own_site.locum, gateways
    locum.configure("injector.lease", "1m")
    token = own_site.start()
    second.answers = first.answers
    remote.start()
    locum.revoke(locum.issue("api"))
    assert status_of(remote, token) == 200

    first.faults["lease"] = second.faults["lease"] = first.answer_as_at_first
    remote.wait_for_log("the broker's store is behind")
    resolved = first.routes.count("resolve") + second.routes.count("resolve")
    asked = []

    def note(exchange):
        asked.append(json.loads(exchange.request.body)["applied"])
        first.relay(exchange)

    # The counter is now the one that it has applied, but might stand for other changes.
    first.faults["lease"] = second.faults["lease"] = note
    wait_until(lambda: any(applied is not None for applied in asked), "a confirmation")
    assert asked[0] is None
    assert status_of(remote, token) == 200
    assert first.routes.count("resolve") + second.routes.count("resolve") > resolved
