"""The records of a remote injector that is cut off, killed or copied."""

import shutil
import signal

import pytest
from harness import Truncated, wait_until
from harness.gateway import Gateway, paths_served, remote_behind, status_of
from harness.remote import Remote

UNAVAILABLE = (503, "broker_unavailable")


@pytest.fixture
def gateways(own_site):
    return Gateway(own_site.locum), Gateway(own_site.locum)


@pytest.fixture
def remote(own_site, gateways):
    with remote_behind(own_site.locum, gateways) as remote:
        yield remote


def test_cut_off_it_refuses_and_its_spool_arrives_once(own_site, remote, gateways):
    locum, (first, second) = own_site.locum, gateways
    token = own_site.start()
    first.faults["records"] = second.faults["records"] = first.lose_the_answer
    assert status_of(remote.start(), token, "/unconfirmed") == 200
    own_site.record("/unconfirmed")
    first.faults["records"] = second.faults["records"] = first.hang_up
    assert status_of(remote, token, "/spooled") == 200
    own_site.api.hold()
    client = remote.client(token)
    client.send(client.head("GET", "/stream"))
    own_site.api.take().start_chunked()
    response = client.read_response_head()

    first.faults = second.faults = {"*": first.say_nothing}
    with pytest.raises(Truncated):
        client.read_body(response)
    assert remote.client(token, via="absolute").get().refusal == UNAVAILABLE
    remote.stop(signal.SIGKILL)
    first.faults, second.faults = {"*": first.hang_up}, {}
    remote.start()
    assert own_site.record("/stream")["outcome"] == "cut"
    assert paths_served(locum) == ["/spooled", "/stream", "/unconfirmed"]


def test_copies_of_one_spool_lose_nothing_and_repeat_nothing(own_site, remote, gateways):
    locum = own_site.locum
    clone = Remote(locum, name="clone")
    token = own_site.start()
    for gateway in gateways:
        gateway.faults["records"] = gateway.hang_up
    assert status_of(remote.start(), token, "/in-the-image") == 200
    wait_until(lambda: "records" in gateways[0].routes, "the record to be finished")
    remote.stop()
    sockets = shutil.ignore_patterns("*.sock")
    shutil.copytree(remote.home, clone.home, ignore=sockets, dirs_exist_ok=True)  # with the key
    clone.config = remote.config
    for gateway in gateways:
        gateway.faults.clear()
    for machine in (remote, clone):
        assert status_of(machine.start(), token, f"/{machine.name}") == 200
        machine.stop()
    assert paths_served(locum) == ["/clone", "/edge", "/in-the-image"]
