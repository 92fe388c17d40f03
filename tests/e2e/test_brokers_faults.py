"""Two brokers on one database, when they differ, collide or are lost."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import fresh_secret, wait_until
from harness.clock import shifted
from harness.minting import OK
from harness.postgres import Postgres
from harness.programs import SANITIZED
from test_brokers import Pair, begin
from test_webhooks import arrived, trip


@pytest.fixture
def own_postgres():
    with Postgres() as server:
        yield server


def test_a_refresh_outlasts_a_restart_of_the_database(own_postgres, make_locum):
    pair = Pair(make_locum, own_postgres).start()
    minting = pair.minting.add()
    minting.begin_held_at_issuer()
    own_postgres.stop(crash=True)
    pair.issuer.gate.set()
    wait_until(lambda: "cannot store what was minted" in pair.a.log(), "a commit to fail")
    own_postgres.start()
    wait_until(lambda: begin(pair.b, minting.token).read_response().refusal == OK, "service")
    assert (len(pair.issuer.calls), pair.issuer.reused) == (1, 0)

    wait_until(lambda: minting.get().refusal == OK, "service on both")
    minting.force_refresh()
    assert pair.issuer.calls[1]["refresh_token"] == pair.issuer.refresh_tokens[1]


def test_brokers_that_start_at_once_renew_an_old_root_once(make_locum, postgres):
    if SANITIZED:
        pytest.skip("libfaketime cannot be loaded with ASan")
    pair = Pair(make_locum, postgres)
    pair.a.env |= shifted("-3400d")
    pair.a.start().stop()
    del pair.a.env["LD_PRELOAD"]
    earlier = pair.a.ca_file.read_text()

    pair.start()
    assert (pair.a.log() + pair.b.log()).count("renewing the root certificate") == 1
    assert pair.a.ca_file.read_text() == pair.b.ca_file.read_text() != earlier
    pair.a.add_secret("api", "api.test")
    token = pair.a.issue("api")
    assert [broker.client(token).get().refusal for broker in pair.both] == [OK, OK]


def test_both_prune_one_log(make_locum, postgres):
    pair = Pair(make_locum, postgres).start()
    for index in range(20):
        pair.a.add_scope(f"s{index}", allow=["api.test"])
    second = int(time.time()) + 1
    wait_until(lambda: time.time() > second, "the next second")
    before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda it: it.api("POST", "/v1/audit/prune", {"before": before}), pair.both))
    assert len(pair.a.audit(type="audit.pruned")) == 1
    assert all(broker.api("POST", "/v1/audit/verify")["ok"] for broker in pair.both)


def test_a_message_is_left_to_its_courier_until_that_is_surely_lost(make_locum, postgres):
    pair = Pair(make_locum, postgres)
    pair.receiver.hold()
    trip(pair.a)
    claimed = pair.receiver.take().request.header("webhook-id")
    pair.a.signal("broker", signal.SIGKILL)
    pair.receiver.reset()
    # A courier takes the oldest that is due, so this one has passed over the first.
    trip(pair.b)
    assert arrived(pair.receiver, 1)[0].header("webhook-id") != claimed
    wait_until(lambda: pair.count("outbox") == 1, "the second message to be removed")

    postgres.sql(pair.url, "UPDATE outbox SET due_at_ms = due_at_ms - 60000")
    trip(pair.b)
    assert arrived(pair.receiver, 3)[1].header("webhook-id") == claimed


def test_a_broker_without_a_webhook_leaves_its_messages(make_locum, postgres):
    pair = Pair(make_locum, postgres)
    pair.receiver.hold()
    trip(pair.a)
    pair.receiver.take()
    pair.a.stop()
    pair.receiver.reset()
    webhooks = pair.b.config.pop("webhooks")
    pair.b.start().stop()
    pair.b.config["webhooks"] = webhooks
    pair.b.start()
    assert arrived(pair.receiver, 1)[0].json()["type"] == "canary.tripped"


def test_each_broker_reads_a_source_itself_and_only_as_it_declares_it(make_locum, postgres):
    pair = Pair(make_locum, postgres)
    for broker in pair.both:
        (broker.work / "value").write_text(fresh_secret())
        broker.configure("sources.s", {"hosts": "api.test", "file": str(broker.work / "value")})
        broker.start()
    token = pair.a.issue("s")
    for broker in pair.both * 2:
        assert broker.client(token).get().refusal == OK
        assert pair.api.last.header("Authorization").endswith((broker.work / "value").read_text())

    pair.b.configure("sources.s.hosts", ["api.test", "other.test"])
    pair.b.restart()
    assert pair.b.client(token).get().refusal == OK
    response = pair.a.client(token).get()
    assert response.refusal == (502, "source_failed") and "every broker" in response.text

    del pair.b.config["sources"]
    pair.b.restart()
    assert "give every broker the same sources" in pair.b.log()
    assert pair.b.client(token).get().refusal == (502, "source_failed")
