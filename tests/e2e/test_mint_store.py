"""Minted values and logins through restarts, restores and a store that fails."""

import signal

import pytest
from harness import Exchange, is_running, wait_until
from harness.minting import FAILED, LOGIN_REQUIRED, OK, Minting


@pytest.fixture
def own(locum):
    minting = Minting(locum)
    yield minting
    minting.reset()


def test_a_restart_and_a_new_key_mint_nothing_and_keep_the_login(own):
    value = own.add().sent()
    own.locum.api("POST", "/v1/key/rotate")
    own.locum.restart()
    assert own.sent() == value and len(own.issuer.calls) == 1
    own.force_refresh()


def test_stopping_lets_a_refresh_finish(own):
    own.add().begin_held_at_issuer()
    broker, injector = own.locum.pids
    own.locum.signal("broker", signal.SIGINT)
    wait_until(lambda: not is_running(injector), "the injector to stop")
    own.issuer.gate.set()
    wait_until(lambda: not is_running(broker), "the broker to stop")
    own.locum.restart()
    assert [own.sent()] == own.issuer.access_tokens
    own.force_refresh()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_silent_issuer_holds_up_neither_a_stop_nor_the_next_broker(own, ending):
    own.add("client_credentials").issuer.answer_next(Exchange.hang)
    own.begin()
    wait_until(lambda: own.issuer.calls, "the issuer to be asked")
    own.locum.signal("broker", ending)
    own.locum.restart()
    assert [own.sent()] == own.issuer.access_tokens


def test_a_store_that_cannot_be_written_loses_no_refresh_token(own):
    with own.add().unwritable():
        response = own.get()
    assert response.refusal == FAILED and "cannot write to its store" in response.text
    assert own.issuer.calls == []

    client = own.begin_held_at_issuer()
    with own.unwritable():
        own.issuer.gate.set()
        wait_until(lambda: "cannot store what was minted" in own.locum.log(), "the commit to fail")
        assert own.api.requests == []
    assert client.read_response().refusal == OK and len(own.issuer.calls) == 1
    own.force_refresh()


def test_a_restore_does_not_bring_back_a_spent_refresh_token(own):
    backup = {"path": str(own.locum.work / "backup")}
    own.add().locum.api("POST", "/v1/backup", backup)
    old = own.sent()
    key_file = own.locum.api("POST", "/v1/key/rotate")["previous_key_file"]
    own.locum.api("POST", "/v1/restore", {**backup, "key_file": key_file})
    own.token = own.locum.issue(own.name)
    assert own.sent() == old
    own.force_refresh()


def test_a_restore_gives_no_login_to_other_hosts(own):
    backup = {"path": str(own.locum.work / "backup")}
    own.add(host="other.test", logged_in=False).locum.api("POST", "/v1/backup", backup)
    value = {"refresh_token": own.issuer.new_refresh_token()}
    value["client_secret"] = own.issuer.client_secret
    body = {"value": value, "hosts": [{"host": "api.test"}]}
    own.locum.api("POST", f"/v1/secrets/{own.name}/rotate", body)
    own.sent()
    own.locum.api("POST", "/v1/restore", backup)
    assert own.locum.client(own.locum.issue(own.name), "other.test").get().refusal == LOGIN_REQUIRED


def test_a_minted_row_that_was_moved_is_not_believed(own):
    wide = own.add("client_credentials").sent()
    narrow = own.locum.issue(own.narrow("read", ["read"]))
    own.sent(narrow)
    own.locum.stop()
    with own.store() as db:
        db.execute("UPDATE minted SET record = (SELECT record FROM minted WHERE narrowing = '')")
    assert (own.sent(), own.scope_sent(narrow)) == (wide, "read")
    assert len(own.issuer.calls) == 3
