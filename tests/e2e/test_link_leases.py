"""Revocation across many injectors and brokers. The test speaks for the injectors."""

import itertools
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from harness import TIMEOUT, wait_until
from harness.brokers import on_database, second_broker
from harness.postgres import Postgres
from harness.stand_in import StandIn, batch_of, enrol

FOR_EVER = "1h"


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as executor:
        yield executor


def prepare(locum, lease):
    locum.configure("injector.listen", None)
    locum.configure("injector.lease", lease)
    return enrol(locum)


def a_token(locum):
    locum.add_scope("web", allow=["api.test"])
    return locum.issue("web")


def joined(locum, key):
    injector = StandIn(locum, key)
    first = injector.renew()
    assert first["reset"] and first["lease_ms"] > 0
    return injector


def is_waiting(*calls):
    return not wait(calls, 0.2).done


def test_a_revocation_and_its_repeat_wait_for_every_injector(locum, pool):
    key = prepare(locum, FOR_EVER)
    token = a_token(locum)
    one, two = joined(locum, key), joined(locum, key)
    first = pool.submit(locum.revoke, token)
    assert one.await_news()["changes"] == [{"id": token.id, "ended": True}]
    repeat = pool.submit(locum.revoke, token)
    one.renew()
    assert is_waiting(first, repeat)
    two.renew()
    first.result(TIMEOUT)
    repeat.result(TIMEOUT)


def test_one_that_is_behind_gets_no_lease_and_cannot_confirm_ahead(locum, pool):
    key = prepare(locum, FOR_EVER)
    token = a_token(locum)
    injector = joined(locum, key)
    call = pool.submit(locum.revoke, token)
    assert injector.await_news()["lease_ms"] == 0
    ahead = injector.ask(applied=10**9)
    assert (ahead["lease_ms"], ahead["reset"]) == (0, True)
    assert is_waiting(call)
    assert injector.ask(applied=ahead["counter"])["lease_ms"] == 3_600_000
    call.result(TIMEOUT)


def test_an_enrolment_cannot_confirm_or_leave_for_another(locum, pool):
    key, other_key = prepare(locum, FOR_EVER), enrol(locum, "other")
    token = a_token(locum)
    injector, other = joined(locum, key), StandIn(locum, other_key)
    other.instance = injector.instance
    call = pool.submit(locum.revoke, token)
    injector.await_news()
    other.renew()
    assert other.post("leave", {}) == (200, {})
    assert is_waiting(call)
    assert injector.post("leave", {}) == (200, {})
    call.result(TIMEOUT)
    events = [(e["injector"], e["reason"]) for e in locum.audit(type="injector.left")]
    assert events == [("other", "it stopped"), ("edge", "it stopped")]


def test_a_dead_injector_holds_a_revocation_for_its_lease_and_is_forgotten(locum):
    key = prepare(locum, "1s")
    token = a_token(locum)
    injector = joined(locum, key)
    asked = time.monotonic()
    injector.renew()
    locum.revoke(token)
    assert time.monotonic() - asked >= 1
    wait_until(lambda: locum.status()["injectors"] == 0, "it to be forgotten")
    assert locum.audit(type="injector.left")[-1]["reason"] == "its lease ran out"
    again = injector.ask()
    assert again["reset"] and again["lease_ms"] == 1000


def test_silence_alone_takes_an_injector_off_the_roll(locum):
    StandIn(locum, prepare(locum, "300ms")).ask()
    wait_until(lambda: "left: its lease ran out" in locum.log(), "it to be forgotten")
    (event,) = locum.audit(type="injector.joined")
    assert (event["injector"], event["address"], event["version"]) == ("edge", "127.0.0.1", "9.9")


def test_a_restarted_broker_honours_the_longer_lease_of_its_predecessor(locum, pool):
    key = prepare(locum, FOR_EVER)
    token = a_token(locum)
    injector = joined(locum, key)
    locum.signal("broker", signal.SIGKILL)
    locum.configure("injector.lease", "200ms")
    locum.restart()
    call = pool.submit(locum.revoke, token)
    injector.await_news()
    assert not wait([call], 0.6).done
    injector.renew()
    call.result(TIMEOUT)


def test_idle_renewals_write_nothing(locum, postgres):
    url = postgres.database()
    injector = joined(locum, prepare(on_database(locum, url), FOR_EVER))
    last_writer = "SELECT xmin FROM injectors UNION ALL SELECT xmin FROM meta"
    before = postgres.sql(url, last_writer)
    assert all(injector.ask()["lease_ms"] for _ in range(5))
    assert postgres.sql(url, last_writer) == before


def test_an_injector_confirms_through_any_broker(make_locum, postgres, pool):
    first = on_database(make_locum(), postgres.database())
    key = prepare(first, FOR_EVER)
    second = second_broker(first, make_locum())
    token = a_token(first)
    injector = joined(second, key)
    calls = [pool.submit(broker.revoke, token) for broker in (first, second)]
    injector.await_news()
    assert is_waiting(*calls)
    injector.locum = first
    injector.renew()
    assert [call.result(TIMEOUT) for call in calls] == [None, None]


def test_a_revocation_waits_for_the_own_injector_of_another_broker(make_locum, postgres, pool):
    first = on_database(make_locum(), postgres.database())
    first.configure("injector.lease", FOR_EVER)
    second = second_broker(first, make_locum()).start()
    token = a_token(first)
    second.signal("injector", signal.SIGSTOP)
    call = pool.submit(first.revoke, token)
    assert not wait([call], 0.6).done
    second.signal("injector", signal.SIGCONT)
    call.result(TIMEOUT)
    second.stop()
    first.revoke(first.issue("web"))


def test_without_the_database_no_lease_is_granted_and_the_whole_bound_is_waited(locum, pool):
    with Postgres() as server:
        key = prepare(on_database(locum, server.database()), "3s")
        token = a_token(locum)
        injector = joined(locum, key)
        connection = injector.connect()
        asked = time.monotonic()
        injector.renew()
        call = pool.submit(locum.revoke, token)
        wait_until(lambda: token.id in str(injector.ask()["changes"]) or call.done(), "the commit")
        server.stop()
        assert injector.post_on(connection, "lease", {"applied": injector.applied})[0] == 503
        connection.close()
        call.result(TIMEOUT)
        assert time.monotonic() - asked >= 3
        locum.stop()


def test_reading_the_audit_collects_records(locum, pool):
    injector = joined(locum, prepare(locum, FOR_EVER))
    numbers = itertools.count(1)

    def is_collected():  # it can fail on a busy machine, where the reader gives up
        path = f"/{(number := next(numbers))}"
        reading = pool.submit(locum.audit, type="request")
        wait_until(lambda: injector.ask(wait=True)["flush"] != injector.flushed, "a flush")
        assert injector.post("records?spool=a", batch_of(number, path))[0] == 200
        injector.renew()
        return path in [event["path"] for event in reading.result(TIMEOUT)]

    wait_until(is_collected, "a record that was sent for the flush")


def test_a_reader_gives_up_on_a_silent_injector_only_once(locum):
    injector = joined(locum, prepare(locum, FOR_EVER))

    def is_silent():
        (item,) = locum.api("GET", "/v1/injectors")["items"]
        return (item["instance"], item["state"]) == (injector.instance, "silent")

    wait_until(is_silent, "a reader to give up")
    roll_call = injector.await_news()["counter"]  # giving up causes one
    for _ in range(3):
        locum.audit()
    assert injector.ask()["counter"] == roll_call


def test_a_confirmation_earns_a_lease_even_if_the_counter_has_moved_on(locum, pool):
    key = prepare(locum, FOR_EVER)
    tokens = [a_token(locum), locum.issue("web")]
    injector = joined(locum, key)
    calls = [pool.submit(locum.revoke, tokens[0])]
    first = injector.await_news()["counter"]
    calls.append(pool.submit(locum.revoke, tokens[1]))
    wait_until(lambda: injector.ask()["counter"] > first, "the second change")
    assert injector.ask(applied=first)["lease_ms"] > 0
    calls[0].result(TIMEOUT)
    assert injector.ask(applied=first)["lease_ms"] == 0
    assert is_waiting(calls[1])
    injector.renew()
    calls[1].result(TIMEOUT)
