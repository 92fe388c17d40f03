"""Every route with every role, and what all routes have in common."""

import json
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from contract import OPERATIONS, SPEC, add_identity, checked, follow, refused
from harness import TIMEOUT, fresh_secret
from harness.issuer import Issuer
from jsonschema import Draft202012Validator

ROLES = ["admin", "auditor", "approver", "agent"]
SIGNING_IN = ("createConsoleLink", "startSession")


@pytest.fixture(scope="module")
def shared(module_locum):
    return checked(module_locum)


def pending_approval(locum):
    locum.add_scope("held", approve=["held.test"])
    return locum.client(locum.issue("held"), "held.test").get().json()["approval_id"]


def approved_login(locum, issuer):
    issuer.add_secret("login", grant="device_code", logged_in=False)
    ticket = locum.api("POST", "/v1/secrets/login/login")["ticket"]
    issuer.approve()
    return ticket


def good_calls(locum, key, oauth):
    """A call that succeeds for each operation, in an order in which all can."""
    backup = str(locum.work / "backup")
    issuer = {"key": key} if locum.api("GET", "/v1/whoami", key=key)["role"] == "agent" else {}
    token = locum.api("POST", "/v1/runs", {"scopes": ["s"], "command": ["a"]}, **issuer)["id"]
    ids = {
        "approvals": pending_approval(locum),
        "sessions": locum.api("POST", "/v1/sessions", key=key)["id"],
    }
    secret = {"name": "new", "value": fresh_secret(), "hosts": [{"host": "api.test"}]}
    bodies = {
        "addSecret": secret,
        "rotateSecret": {"value": fresh_secret()},
        "finishLogin": {"ticket": approved_login(locum, oauth)},
        "importSecrets": {"variables": {"OPENAI_API_KEY": fresh_secret()}},
        "addScope": {"name": "egress", "allow": ["api.test"]},
        "editScope": {"deny": ["api.test/admin"]},
        "addIdentity": {"name": "new", "role": "auditor"},
        "applyPolicy": {"policy": {"scopes": {"applied": {"allow": ["api.test"]}}}},
        "addCanary": {"name": "s"},
        "editIdentity": {"disabled": True},
        "revokeTokens": {"subject": "nobody"},
        "issueToken": {"scopes": ["s"]},
        "startRun": {"scopes": ["s"], "command": ["true"]},
        "matchSecrets": {"texts": ["text"]},
        "explain": {"scopes": ["s"], "method": "GET", "url": "https://api.test/"},
        "pruneAudit": {"before": "2000-01-01"},
        "backup": {"path": backup},
        "restore": {"path": backup},
    }
    last = {"removeScope": 1, "removeSecret": 2, "removeIdentity": 2, "stop": 3}
    for (method, path), operation in sorted(
        OPERATIONS.items(), key=lambda item: last.get(item[1]["operationId"], 0)
    ):
        name = "github" if "presets" in path else "login" if "login" in path else "s"
        yield (
            method,
            path.format(name=name, id=ids.get(path.split("/")[2], token)),
            bodies.get(operation["operationId"]),
            operation,
        )


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("transport", ["socket", "tcp", "session"])
def test_every_route_with_every_role(locum, role, transport):
    locum.configure("approvals.wait", 0)
    oauth = Issuer(locum)
    checked(locum).add_secret("s", "api.test")
    add_identity(locum, "s", "auditor")
    key = add_identity(locum, "caller", role, scopes=["s"] if role == "agent" else [])
    login = {
        "socket": {"headers": {"Authorization": f"Bearer {key}"}},
        "tcp": {"key": key},
        "session": {"key": locum.api("POST", "/v1/sessions", key=key)["key"]},
    }[transport]
    calls = list(good_calls(locum, key, oauth))
    start = len(locum.audit())

    for method, path, body, operation in calls:
        if path == "/v1/stop" and role == "auditor":
            changes = [e["type"] for e in locum.audit()[start:] if e.get("holder") != "caller"]
            assert changes == ["token.denied"] * 2
        response = locum.call(method, path, body, **login)
        in_reach = transport == "socket" or not operation.get("x-local-only")
        if transport == "session" and operation["operationId"] in SIGNING_IN:
            in_reach = False
        if role in operation["x-roles"] and in_reach:
            assert response.status in (200, 201), f"{method} {path}: {response.text}"
        else:
            refused(response, 403, "forbidden")


def test_no_route_answers_a_stranger(shared):
    shared.add_secret("stranger", "api.test")
    token = shared.issue("stranger")
    before = shared.audit()
    for method, path in OPERATIONS:
        target = path.format(name="stranger", id=token.id)
        for login in (
            {"tcp": True},
            {"key": "lck_" + "a" * 40},
            {"key": "lcs_" + "a" * 40},
            {"key": token.string},
            {"key": ""},
        ):
            response = shared.call(method, target, **login)
            refused(response, 401, "unauthenticated")
            assert response.header("WWW-Authenticate").startswith("Bearer")
    assert shared.audit() == before


def test_a_links_code_opens_no_other_route(shared):
    code = shared.api("POST", "/v1/console/links")["code"]
    for method, path in set(OPERATIONS) - {("POST", "/v1/sessions")}:
        response = shared.call(method, path.format(name="x", id="x"), key=code)
        refused(response, 401, "unauthenticated")
    assert shared.api("POST", "/v1/sessions", key=code)["role"] == "admin"


def test_a_bad_key_on_the_socket_does_not_fall_back_to_the_local_admin(shared):
    for value in ("Bearer wrong", "Basic YTpi", ""):
        response = shared.call("GET", "/v1/whoami", headers={"Authorization": value})
        refused(response, 401, "unauthenticated")
    assert shared.api("GET", "/v1/whoami")["local"] is True


def test_the_description_has_the_routes_of_the_table():
    table = (Path(__file__).parents[2] / "broker/api/routes.c").read_text()
    assert set(re.findall(r'ROUTE\("(\w+)", +"([^"]+)"', table)) == set(OPERATIONS)
    for schema in SPEC["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize(("method", "path"), [key for key in OPERATIONS if key[1] != "/v1/stop"])
def test_the_description_has_the_keys_and_methods_that_the_broker_takes(shared, method, path):
    def keys_in(response):
        refused(response, 400, "invalid_request", "bogus")
        return set(re.findall(r"\w+", response.json()["hint"].partition(":")[2]))

    operation, target = OPERATIONS[method, path], path.format(name="x", id="x")
    parameters = map(follow, operation.get("parameters", []))
    query = {parameter["name"] for parameter in parameters if parameter["in"] == "query"}
    assert keys_in(shared.call(method, target + "?bogus=1")) == query

    content = operation.get("requestBody", {}).get("content", {})
    body = content["application/json"]["schema"]["properties"] if content else {}
    assert keys_in(shared.call(method, target, {"bogus": 1})) == set(body)

    response = shared.call("PUT", target)
    refused(response, 405, "method_not_allowed")
    assert set(response.header("Allow").lower().split(", ")) == set(SPEC["paths"][path])


@pytest.mark.parametrize(
    ("path", "body", "status", "word"),
    [
        ("/v1/scopes", b"{", 400, "not valid JSON"),
        ("/v1/scopes", b"[]", 400, "object"),
        ("/v1/scopes", b'{"name": "a", "name": "b"}', 400, "twice"),
        ("/v1/scopes", b'{"name": "a\\u0000b"}', 400, "NUL"),
        ("/v1/scopes", b"[" * 100_000, 400, "deeply"),
        ("/v1/scopes", b" " * (2**20 + 1), 413, "1048576"),
        ("/v1/scopes", {"name": "a", "reason": "r" * 1025}, 400, "1024"),
        ("/v1/scopes", {"name": "../a"}, 400, "name"),
        ("/v1/scopes/a%00b", None, 400, "not text"),
        ("/v1/scopes/%ff", None, 400, "not text"),
        ("/v1/scopes/a%2Fb", None, 404, "scope"),
        ("/v1/scopes/", None, 404, "no such path"),
        ("/v1/scopes?limit=0", None, 400, "limit"),
        ("/v1/scopes?limit=1001", None, 400, "limit"),
        ("/v1/scopes?limit=1&limit=2", None, 400, "twice"),
        ("/v1/tokens?cursor=%27", None, 400, "cursor"),
        ("/v1/audit?type=token.issue", None, 400, "token.issued"),
        ("/v1/audit?since=yesterday", None, 400, "since"),
        ("/link/v1/resolve", {"credential": "x"}, 404, "no such path"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(shared, path, body, status, word):
    response = shared.call("GET" if body is None else "POST", path, body)
    assert response.status == status
    assert word in response.json()["message"]


def test_a_huge_body_is_refused_before_it_is_sent(shared):
    response = shared.call("POST", "/v1/scopes", headers={"Content-Length": str(2**40)})
    assert response.status == 413


def test_a_value_of_any_type_in_any_key_is_never_a_server_error(locum):
    locum.configure("approvals.wait", 0)
    oauth = Issuer(locum)
    checked(locum).add_secret("s", "api.test")
    add_identity(locum, "s", "agent")
    odd = [None, True, -1, 2**63 - 1, 1.5, "", "é\n", [], [None], [{}], [[]], {}, {"a": None}]
    calls = good_calls(locum, add_identity(locum, "a", "admin"), oauth)
    for method, path, body, operation in calls:
        if "requestBody" not in operation or path == "/v1/stop":
            continue
        for key in operation["requestBody"]["content"]["application/json"]["schema"]["properties"]:
            for number, value in enumerate(odd):
                fresh = {"name": f"{key}{number}"} if "name" in (body or {}) else {}
                sent = json.dumps({**(body or {}), **fresh, key: value}).encode()
                assert locum.call(method, path, sent).status < 500, (method, path, sent)


@pytest.mark.parametrize("kind", ["scopes", "tokens", "presets", "audit"])
def test_pages_add_up_to_the_whole_list(shared, kind):
    for number in range(3):
        shared.issue(shared.add_scope(f"{kind}{number}", allow=["api.test"])["name"])
    whole = shared.api("GET", f"/v1/{kind}?limit=1000")
    page = shared.api("GET", f"/v1/{kind}?limit=2")
    items = page["items"]
    assert len(items) == 2 and whole["next"] is None
    while page["next"]:
        page = shared.api("GET", f"/v1/{kind}?limit=2&cursor={page['next']}")
        items += page["items"]
    assert items == whole["items"]


def test_idle_tcp_clients_cannot_lock_out_the_local_admin(locum):
    url = urlsplit(locum.status()["api_url"])
    idle = [socket.create_connection((url.hostname, url.port), TIMEOUT) for _ in range(260)]
    assert locum.api("GET", "/v1/whoami")["role"] == "admin"
    for connection in idle:
        connection.close()


def test_tcp_with_tls(locum, ca):
    both = str(ca.issue("127.0.0.1"))
    locum.configure("broker.tls", {"cert_file": both, "key_file": both})
    key = add_identity(checked(locum), "remote", "auditor")
    url = locum.status()["api_url"]
    assert url.startswith("https://127.0.0.1:")
    assert locum.api("GET", "/v1/whoami", key=key)["name"] == "remote"
    refused(locum.call("GET", "/v1/whoami", tcp=True), 401, "unauthenticated")
    assert locum.run("curl", "-s", url.replace("https", "http"), check=False).returncode != 0


def test_tcp_can_be_turned_off(locum):
    locum.configure("broker.listen", None)
    assert checked(locum).api("GET", "/v1/status")["api_url"] is None
