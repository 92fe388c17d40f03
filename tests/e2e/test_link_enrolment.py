"""Who may use the link's port, and for what."""

import base64
import contextlib
import hashlib
import socket
import time
from urllib.parse import urlsplit

import pytest
from contract import failed_start
from harness import TIMEOUT, bearer
from harness.remote import Remote
from harness.stand_in import StandIn, batch_of, enrol

HASH = "ab" * 32


@pytest.fixture(scope="module")
def keys(module_locum):
    locum = module_locum
    made = {"any": enrol(locum, "any"), "build": enrol(locum, "build", ["api", "not-yet"])}
    made["next"] = "the next key of 'any'"
    entry = locum.config["link"]["injectors"]["any"]
    entry["key_sha256"] = [entry["key_sha256"], hashlib.sha256(made["next"].encode()).hexdigest()]
    locum.add_secret("api", "api.test")
    locum.add_secret("bank", "bank.test")
    return made


@pytest.fixture
def free(module_locum, keys):
    return StandIn(module_locum, keys["any"])


@pytest.fixture
def limited(module_locum, keys):
    return StandIn(module_locum, keys["build"])


def code(answer):
    return answer[0], answer[1].get("code")


def test_only_an_enrolled_key_opens_the_port(module_locum, keys, free):
    stored = module_locum.config["link"]["injectors"]["build"]["key_sha256"]
    for key in ("", "wrong", stored, module_locum.issue("api").string):
        assert code(StandIn(module_locum, key).post("hello", {})) == (401, "unauthenticated")
    assert module_locum.log().count("its key is not in link.injectors") < 4
    assert "refused an injector at 127.0.0.1" in module_locum.log()
    assert module_locum.call("GET", "/v1/secrets", key=free.key).status == 401
    for key in (keys["any"], keys["next"]):
        hello = StandIn(module_locum, key).post("hello", {})[1]
        assert (hello["name"], set(hello)) == ("any", {"name", "version", "own_addresses"})


@pytest.mark.parametrize(
    ("path", "body", "refusal"),
    [
        ("/link/v2/hello", {}, (400, "link_version")),
        ("/v1/status", {}, (404, "not_found")),
        ("abandon", {}, (400, "invalid_request")),
        ("lease", {"applied": -2}, (400, "invalid_request")),
        ("lease", {"problem": "x" * 512}, (400, "invalid_request")),
        ("lease", [], (400, "invalid_request")),
        ("spend", {"claims": [{}] * 257}, (400, "invalid_request")),
        ("canary", {"canary_id": "cny_a", "path": {}}, (400, "invalid_request")),
        ("records?spool=build/a", b"", (400, "invalid_request")),
        ("records?spool=a", b"torn", (400, "invalid_request")),
        (
            "hold",
            {"token_id": "tok_a", "digest": "d", "details": {"request_id": "r", "decided_by": "a"}},
            (400, "invalid_request"),
        ),
    ],
)
def test_bad_calls_are_refused(free, path, body, refusal):
    assert code(free.post(path, body)) == refusal


@pytest.mark.parametrize("instance", ["", "a b", "x" * 65])
def test_an_instance_must_name_itself(free, instance):
    free.instance = instance
    status, problem = free.post("hello", {})
    assert status == 400 and "Locum-Instance" in problem["detail"]


def test_a_spool_is_its_enrolments_and_its_records_say_so(module_locum, free, limited):
    for injector, number in [(free, 9), (limited, 1), (limited, 1)]:
        assert injector.post("records?spool=same", batch_of(number, "/own", 2**62))[0] == 200
    events = [e for e in module_locum.audit(type="request") if e["path"] == "/own"]
    assert [event["injector"] for event in events] == ["any", "build"]
    assert int(events[0]["time"][:4]) <= time.gmtime().tm_year


def test_a_limited_enrolment_gets_nothing_for_a_token_outside_it(module_locum, free, limited):
    token = module_locum.issue("api", "bank")
    whoami = {"method": "GET", "path": base64.b64encode(b"/.locum/v1/whoami").decode(), "body": ""}
    hold = {"token_id": token.id, "digest": "d", "details": {"request_id": "req_1"}}
    approval = free.post("hold", hold)[1]
    inside = {"token_id": module_locum.issue("api").id}
    for route, body in [
        ("resolve", {"credential": token.string}),
        ("resolve", {"credential": token.placeholder("api")}),
        ("mint", {"credential": token.string, "scope_id": "scp_a"}),
        ("agent", {"credential": token.string, **whoami}),
        ("spend", {"claims": [inside, {"token_id": token.id}]}),
        ("hold", hold),
        ("abandon", {"token_id": token.id}),
        ("give-back", {"id": approval["id"], "request_id": "req_1"}),
    ]:
        status, problem = limited.post(route, body)
        assert (status, problem["code"]) == (403, "outside_enrolment"), route
        assert "'bank'" in problem["detail"] and problem["token_id"] == token.id
    events = module_locum.audit(type="injector.refused")
    assert 0 < len(events) < 7 and events[0]["injector"] == "build"
    assert free.post("resolve", {"credential": token.string})[0] == 200
    assert limited.post("spend", {"claims": [inside]}) == (200, {"refusals": [None]})


def test_a_child_does_not_bring_its_parents_other_secrets(module_locum, limited):
    module_locum.add_scope("api-too", secret="api", allow=["api.test"])
    for scope, status in [("bank", 403), ("api-too", 200)]:
        child = module_locum.issue("api", parent_id=module_locum.issue("api", scope).id)
        assert limited.post("resolve", {"credential": child.string})[0] == status


def test_a_canary_report_cannot_revoke_a_token_outside(module_locum, free, limited):
    canary = module_locum.api("POST", "/v1/canaries", {"name": "decoy"})
    token = module_locum.issue("bank")
    sighting = {"canary_id": canary["id"], "token_id": token.id}
    for injector, status in [(limited, 200), (free, 401)]:
        assert injector.post("canary", sighting) == (200, {})
        assert free.post("resolve", {"credential": token.string})[0] == status


def test_idle_strangers_keep_no_injector_out(module_locum, free):
    url = urlsplit(module_locum.status()["link_url"])
    with contextlib.ExitStack() as stack:
        known = stack.enter_context(contextlib.closing(free.connect()))
        assert free.post_on(known, "hello", {})[0] == 200
        crowd = [
            stack.enter_context(socket.create_connection((url.hostname, url.port), TIMEOUT))
            for _ in range(160)
        ]
        assert free.post("hello", {})[0] == 200
        assert free.post_on(known, "hello", {})[0] == 200
        while crowd[0].recv(4096):  # it was put out to make room
            pass


def test_a_narrowed_enrolment_is_reset_until_it_confirms(locum):
    locum.configure("injector.lease", "1h")
    injector = StandIn(locum, enrol(locum))
    injector.renew()
    assert not injector.ask()["reset"]
    locum.configure("link.injectors.edge.scopes", ["api"])
    locum.restart()
    assert injector.ask()["reset"] and injector.renew()["reset"]
    assert not injector.ask()["reset"]


def test_a_real_injector_serves_its_scopes_and_explains_the_rest(own_site):
    locum = own_site.locum
    remote = Remote(locum, scopes=["api"])
    locum.configure("link.injectors.spare", {"key_sha256": HASH})
    locum.configure("injector.listen", None)
    remote.start()
    assert remote.client(own_site.token).get("/", own_site.auth).status == 200
    value = locum.add_secret("other", "other.test")
    outside = locum.issue("other")
    response = remote.client(outside, "other.test").get("/out", bearer(outside.placeholder()))
    assert response.refusal == (403, "outside_enrolment") and value not in response.text
    assert own_site.other.requests == []
    event = own_site.record("/out")
    assert (event["injector"], event["token_id"]) == ("edge", outside.id)

    items = locum.api("GET", "/v1/injectors")["items"]
    found = [(item["name"], item["state"], item["scopes"]) for item in items]
    assert found[1:] == [("spare", "absent", None)] and found[0][::2] == ("edge", ["api"])
    assert "spare" in locum.cli("injector", "list").stdout
    assert "injector=edge" in locum.cli("audit", "list", "--type", "injector.joined").stdout

    locum.configure("injector.advertise_url", remote.proxy_url())
    locum.restart()
    status = locum.status()
    assert (status["proxy_url"], len(status["pids"])) == (remote.proxy_url(), 1)
    ran = locum.cli("run", "--no-sandbox", "--scope", "api", "--", "printenv", "HTTPS_PROXY")
    assert ran.stdout.strip().endswith(f":{remote.proxy[1]}")
    refused = locum.call(
        "POST", "/v1/runs", {"scopes": ["api"], "command": ["true"], "sandboxed": True}
    )
    assert refused.status == 409 and "--no-sandbox" in refused.text


def test_the_links_port_cannot_be_dialled(module_locum, keys):
    place = urlsplit(module_locum.status()["link_url"]).netloc
    module_locum.add_scope("link", allow=[place])
    response = module_locum.client(module_locum.issue("link"), place).get()
    assert response.refusal == (403, "address_blocked") and "own ports" in response.text


@pytest.mark.parametrize(
    ("link", "words"),
    [
        ({"listen": "127.0.0.1:0"}, "requires TLS"),
        ({"injectors": {"a": {"key_sha256": HASH}}}, "without 'listen'"),
        ({"injectors": {"a": {}}}, "64 hex digits"),
        ({"injectors": {"a": {"key_sha256": "z" * 64}}}, "64 hex digits"),
        ({"injectors": {"a": {"key_sha256": []}}}, "64 hex digits"),
        ({"injectors": {"local": {"key_sha256": HASH}}}, "broker's own injector"),
        ({"injectors": {"a": {"key_sha256": HASH, "scopes": []}}}, "'scopes' must be"),
        ({"injectors": {"a": {"key_sha256": HASH, "scopes": None}}}, "'scopes' must be"),
        ({"injectors": {"a": {"key_sha256": HASH}, "b": {"key_sha256": HASH}}}, "the same key"),
    ],
)
def test_mistakes_in_the_settings_are_named(locum, link, words):
    locum.configure("link", link)
    assert words in failed_start(locum)


def test_an_enrolment_abandons_only_runs_within_its_scopes(module_locum, limited):
    def run(scope):
        return module_locum.api("POST", "/v1/runs", {"scopes": [scope], "command": ["a"]})["id"]

    for token_id, status, state in [
        (run("bank"), 403, "active"),
        (module_locum.issue("api").id, 200, "active"),
        (run("api"), 200, "revoked"),
    ]:
        assert limited.post("abandon", {"token_id": token_id})[0] == status
        assert module_locum.api("GET", f"/v1/tokens/{token_id}")["state"] == state
