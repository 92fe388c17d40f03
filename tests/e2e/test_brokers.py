"""Two brokers on one database: what is begun on one is true on the other."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest
from harness import BIN, bearer, wait_until
from harness.brokers import on_database, second_broker
from harness.minting import LOGIN_REQUIRED, OK, Minting
from test_webhooks import declare, trip


class Pair:
    def __init__(self, make_locum, postgres):
        self.postgres, self.url = postgres, postgres.database()
        self.a = on_database(make_locum(), self.url)
        self.minting = Minting(self.a)
        self.api, self.issuer = self.minting.api, self.minting.issuer
        self.receiver = self.a.mock("siem.test")
        declare(self.a, "siem", "https://siem.test/", events=["canary.tripped"])
        self.b = second_broker(self.a, make_locum())
        self.both = (self.a, self.b)

    def start(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda broker: broker.start(), self.both))
        return self

    def count(self, table):
        return int(self.postgres.sql(self.url, f"SELECT COUNT(*) FROM {table}"))


@pytest.fixture(scope="module")
def module_pair(make_module_locum, postgres):
    pair = Pair(make_module_locum, postgres).start()
    pair.a.add_secret("api", "api.test")
    return pair


@pytest.fixture
def pair(module_pair):
    yield module_pair
    module_pair.minting.reset()
    module_pair.issuer.reset()
    module_pair.receiver.reset()


def begin(broker, token, method="GET"):
    client = broker.client(via="base")
    client.send(client.head(method, "/", bearer(token.string)))
    return client


def at_once(brokers, token, count):
    clients = [begin(brokers[i % len(brokers)], token) for i in range(count)]
    return Counter(client.read_response().refusal for client in clients)


def test_brokers_that_start_at_once_make_one_store_and_one_ca(pair):
    assert len(pair.b.audit(type="store.created")) == 1
    assert pair.a.ca_file.read_text() == pair.b.ca_file.read_text()


def test_fifty_requests_on_both_spend_an_expired_login_once(pair):
    minting, issuer = pair.minting.add(), pair.issuer
    issuer.extra_once = {"expires_in": 3}
    minting.sent()
    issuer.gate.clear()
    expired = time.monotonic() + 3
    wait_until(lambda: time.monotonic() > expired, "the access token to expire")
    pair.api.reset()

    clients = [begin(broker, minting.token) for broker in pair.both * 25]
    wait_until(lambda: len(issuer.calls) > 1, "the issuer to be asked again")
    issuer.gate.set()
    assert [client.read_response().refusal for client in clients] == [OK] * 50
    assert (len(issuer.calls), issuer.reused) == (2, 0)
    sent = {request.header("Authorization") for request in pair.api.requests}
    assert sent == {f"Bearer {issuer.access_tokens[-1]}"} and len(minting.events()) == 2


def test_a_broker_that_starts_leaves_the_claim_of_another_and_hears_its_failure(pair):
    minting, issuer = pair.minting.add(), pair.issuer
    issuer.end_logins()
    first = minting.begin_held_at_issuer()
    pair.b.restart()
    assert pair.count("mint_claims") == 1
    second = begin(pair.b, minting.token)
    issuer.gate.set()
    assert first.read_response().refusal == second.read_response().refusal == LOGIN_REQUIRED
    assert pair.count("mint_claims") == 0
    issuer.reused = 0  # it counts the token of a login that has ended


def test_a_login_ends_on_another_broker(pair):
    pair.issuer.add_secret("login", grant="authorization_code", logged_in=False)
    path = "/v1/secrets/login/login"
    start = pair.a.api("POST", path, {"redirect_uri": "http://127.0.0.1:1/callback"})
    answer = dict(parse_qsl(urlsplit(pair.issuer.authorize(start["url"])).query))
    assert pair.b.api("POST", f"{path}/finish", {"ticket": start["ticket"], **answer})
    assert at_once(pair.both, pair.a.issue("login"), 2) == {OK: 2}
    assert len(pair.issuer.calls) == 1


@pytest.mark.parametrize(
    ("limit", "refusal"),
    [({"uses": 17}, (403, "budget_exhausted")), ({"rate": "17/day"}, (429, "rate_limited"))],
)
def test_a_limit_is_shared_exactly_and_one_chain_has_every_request(pair, limit, refusal):
    token = pair.a.issue("api", **limit)
    assert at_once(pair.both, token, 50) == {OK: 17, refusal: 33}
    assert len(pair.api.requests) == 17

    def passed():
        events = pair.b.audit(type="request", token_id=token.id)
        return sum(event.get("status") == 200 for event in events)

    wait_until(lambda: passed() >= 17, "the requests' records")
    assert passed() == 17
    verdicts = [broker.api("POST", "/v1/audit/verify") for broker in pair.both]
    assert all(verdict["ok"] for verdict in verdicts)


def test_a_request_held_on_one_is_approved_once_on_the_other(pair):
    pair.a.add_scope("careful", secret="api", approve=["api.test"])
    token = pair.a.issue("careful")
    held = begin(pair.a, token)
    pending = f"/v1/approvals?state=pending&token_id={token.id}"
    (approval,) = wait_until(lambda: pair.b.api("GET", pending)["items"], "an approval")
    pair.b.api("POST", f"/v1/approvals/{approval['id']}/approve")
    assert held.read_response().refusal == OK

    again = begin(pair.b, token)
    (second,) = wait_until(lambda: pair.a.api("GET", pending)["items"], "another approval")
    pair.a.api("POST", f"/v1/approvals/{second['id']}/deny")
    assert again.read_response().status == 403 and len(pair.api.requests) == 1


def test_each_message_arrives_once(pair):
    with ThreadPoolExecutor() as pool:
        list(pool.map(trip, pair.both * 5))
    wait_until(lambda: pair.count("outbox") == 0, "an empty outbox")
    ids = [request.header("webhook-id") for request in pair.receiver.requests]
    assert len(ids) == len(set(ids)) == 10


def test_a_link_works_once_and_its_session_on_both(pair):
    code = pair.a.api("POST", "/v1/console/links")["url"].rpartition("=")[2]
    key = pair.b.api("POST", "/v1/sessions", key=code)["key"]
    assert pair.a.call("POST", "/v1/sessions", key=code).status == 401
    pair.a.api("DELETE", "/v1/sessions/current", key=key)
    assert pair.b.call("GET", "/v1/whoami", key=key).status == 401


def test_a_tail_follows_the_other_broker(pair):
    cursor = pair.b.api("GET", "/v1/audit/tail?limit=1")["next"]
    path = f"/v1/audit/tail?cursor={cursor}&wait=30&subject=followed&type="
    with ThreadPoolExecutor() as pool:
        pages = [pool.submit(pair.b.api, "GET", path + it) for it in ("token.issued", "request")]
        token = pair.a.issue("api", subject="followed")
        assert at_once([pair.a], token, 1) == {OK: 1}
        for page in pages:
            assert [event["token_id"] for event in page.result()["items"]] == [token.id]


def test_a_broker_that_starts_ends_no_run_of_another(pair):
    script = "echo >ready; until [ -e done ]; do sleep 0.05; done"
    words = ("run", "--no-sandbox", "--scope", "api", "--", "sh", "-c", script)
    run = pair.a.spawn(BIN / "locum", *words)
    wait_until((pair.a.work / "ready").exists, "the run to start")
    pair.b.restart()
    assert pair.b.audit(type="run.ended") == []
    (pair.a.work / "done").touch()
    assert run.wait() == 0
    assert [event["outcome"] for event in pair.b.audit(type="run.ended")] == ["exited"]
