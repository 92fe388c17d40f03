"""Every part of both daemons at work together, which is where ThreadSanitizer has most to see."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness import Token, bearer, fresh_secret
from harness.minting import Minting
from harness.monitoring import fetch
from harness.pairings import PAIRINGS, Pairings
from test_webhooks import arrived, declare

ROUNDS = 2
OK = (200, None)


def use(pairs, pairing, token):
    host = f"{pairing[-2:]}.test"
    connect = pairs.locum.client if pairing.startswith("h1") else pairs.locum.h2_client
    client = connect(token, host)
    assert client.get("/", bearer(token.placeholder())).refusal == OK
    assert client.get("/denied").refusal == (403, "scope_denied")


def live_and_end(pairs):
    locum = pairs.locum
    parent = locum.issue("most", uses=100)
    child = Token(locum.api("POST", "/v1/tokens", {"parent_id": parent.id}))
    use(pairs, "h1-h2", child)
    locum.api("POST", f"/v1/tokens/{parent.id}/renew", {})
    locum.revoke(parent)
    assert locum.client(child, "h1.test").get().refusal == (401, "token_revoked")


def change_policy(locum):
    locum.api("POST", "/v1/secrets/api/rotate", {"value": fresh_secret()})
    locum.api("PATCH", "/v1/scopes/most", {"max_ttl_seconds": 3600})


def mint(minting):
    token = minting.locum.issue(minting.add().name)
    for client in [minting.begin(token) for _ in range(3)]:
        assert client.read_response().refusal == OK


def trip_canary(locum):
    name = fresh_secret("c")
    value = locum.api("POST", "/v1/canaries", {"name": name})["value"]
    client = locum.client(locum.issue("most"), "h1.test")
    assert client.get(f"/?{value}").refusal == (403, "canary_tripped")


def read_everything(locum):
    for path in ("tokens", "secrets", "scopes", "policy", "audit", "audit/report", "injectors"):
        locum.api("GET", f"/v1/{path}")
    (url,) = re.findall(r"metrics: (\S+)/metrics", locum.log())
    assert [fetch(f"{url}/{path}")[0] for path in ("metrics", "healthz")] == [200, 200]


def keep_the_store(locum):
    locum.api("POST", "/v1/backup", {"path": str(locum.work / fresh_secret("backup"))})
    locum.cli("key", "rotate")
    locum.cli("audit", "verify")


def test_no_part_disturbs_another(locum, sqlite_only):
    locum.configure("injector.threads", 3)
    locum.configure("injector.lease", "1m")
    locum.configure("metrics.listen", "127.0.0.1:0")
    receiver = locum.mock("hooks.test")
    declare(locum, "team", "https://hooks.test/")
    minting = Minting(locum)
    pairs = Pairings(locum)
    jobs = [partial(use, pairs, pairing, pairs.token) for pairing in PAIRINGS]
    jobs += [partial(live_and_end, pairs), partial(live_and_end, pairs), partial(mint, minting)]
    jobs += [partial(job, locum) for job in (change_policy, trip_canary, keep_the_store)]
    jobs += 2 * [partial(read_everything, locum)]
    together = threading.Barrier(len(jobs))

    def repeat(job):
        together.wait()
        for _ in range(ROUNDS):
            job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(repeat, jobs))
    assert len(arrived(receiver, ROUNDS)) >= ROUNDS
    uses = ROUNDS * (len(PAIRINGS) + 2)
    assert sum(event["path"] == "/denied" for event in locum.events(type="request")) == uses
    locum.cli("audit", "verify")
