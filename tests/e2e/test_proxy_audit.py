"""Step 8, and the promise that no record, log or process gives a secret back."""

import json
from pathlib import Path

import pytest
from harness import WAYS_IN, bearer


@pytest.mark.parametrize("via", WAYS_IN)
def test_a_request_is_recorded_with_all_that_decided_it(site, via):
    locum = site.locum
    site.start()
    scope = locum.add_scope(f"posts-{via}", secret="api", allow=["POST api.test/v1/**"])
    token = locum.issue(scope["name"], subject="builder")
    site.api.handle(lambda exchange: exchange.respond(f"{site.key}!", 201))
    client = locum.client(token, via=via)
    client.request("POST", f"/v1/{via}?q=private", bearer(token.placeholder()), b"a private body")
    (event,) = locum.audit(type="request", token_id=token.id)
    secret = locum.api("GET", "/v1/secrets/api")
    expected = {
        "subject": "builder",
        "scope": scope["name"],
        "scope_id": scope["id"],
        "scope_version": scope["version"],
        "secret": "api",
        "secret_id": secret["id"],
        "secret_version": secret["version"],
        "rule": "POST api.test/v1/**",
        "method": "POST",
        "scheme": "https",
        "host": "api.test",
        "port": 443,
        "decision": "allow",
        "outcome": "complete",
        "code": None,
        "status": 201,
        "bytes_up": 14,
        "bytes_down": len(site.key) + 1,
        "masks": 1,
        "content": None,
    }
    assert {key: event[key] for key in expected} == expected
    assert event["path"].partition("?")[0] == f"/v1/{via}" and event["duration_ms"] >= 0
    assert "private" not in json.dumps(event)


def test_a_refusal_is_recorded_under_the_id_that_the_agent_was_given(site):
    problem = site.locum.client(site.token, "other.test").get("/refused").json()
    event = site.record("/refused")
    assert (event["request_id"], event["token_id"]) == (problem["request_id"], site.token.id)
    assert (event["decision"], event["outcome"]) == ("deny", "refused")
    assert (event["status"], event["code"], event["host"]) == (403, "scope_denied", "other.test")


def test_the_use_of_a_revoked_token_is_recorded_under_its_id(site):
    site.start()
    token = site.locum.issue("api", subject="former")
    site.locum.revoke(token)
    site.locum.client(token).get("/revoked")
    event = site.record("/revoked")
    assert (event["token_id"], event["subject"]) == (token.id, "former")
    assert event["code"] == "token_revoked"


def test_an_unknown_token_is_recorded_without_its_text(site):
    site.start()
    site.locum.client("my-own-password").get("/unknown")
    event = site.record("/unknown")
    assert (event["token_id"], event["code"]) == (None, "token_invalid")
    assert "my-own-password" not in json.dumps(event) + site.locum.log()


@pytest.mark.parametrize("host", ["api.test", "other.test"], ids=["allowed", "refused"])
def test_placeholders_are_masked_in_recorded_paths(site, host):
    site.start()
    token, bystander = site.locum.issue("api"), site.locum.issue("api")
    texts = [token.placeholder(), token.string, bystander.placeholder(), bystander.string]
    texts.append(site.locum.api("POST", "/v1/identities", {"name": host, "role": "auditor"})["key"])
    site.locum.client(token, host).get("".join(f"/a/{text}" for text in texts))
    (event,) = site.locum.audit(type="request", token_id=token.id)
    assert event["path"] == "".join(f"/a/{'*' * len(text)}" for text in texts)


def test_a_path_slot_is_recorded_as_it_was_before_injection(locum):
    locum.mock("api.test")
    locum.add_secret("bot", "api.test", slots=[{"type": "path", "template": "/bot{}"}])
    placeholder = locum.issue("bot").placeholder()
    assert locum.client(via="base").get(f"/bot{placeholder}/getMe").status == 200
    (event,) = locum.audit(type="request")
    assert event["path"] == f"/bot{'*' * len(placeholder)}/getMe"


def test_a_hostile_path_stays_text_and_the_chain_holds(site):
    site.start()
    token = site.locum.issue("api")
    paths = ['/"},{"a":"\';--%00%0a%1b[2J', "/" + "long/" * 4000]
    for path in paths:
        site.locum.client(token).get(path)
    odd, long = site.locum.audit(type="request", token_id=token.id)
    assert odd["path"] == paths[0] and long["path"].startswith("/long/long/")
    assert site.locum.api("POST", "/v1/audit/verify", {})["ok"]


def test_a_tokens_strings_are_in_no_file(own_site):
    own_site.locum.configure("log.level", "debug")
    for via in WAYS_IN:
        assert own_site.get(via=via).status == 200
    assert len(own_site.locum.audit(type="request")) == 3
    files = [path.read_bytes() for path in own_site.locum.home.rglob("*") if path.is_file()]
    everything = b"".join(files) + own_site.locum.log().encode()
    for text in (own_site.token.string, own_site.token.placeholder()):
        assert text.encode() not in everything


def test_neither_process_can_dump_core(site):
    site.start()
    for pid in site.locum.pids:
        (line,) = [
            line for line in Path(f"/proc/{pid}/limits").read_text().splitlines() if "core" in line
        ]
        assert line.split()[4:6] == ["0", "0"]


@pytest.mark.parametrize("path", ["/link/v1/resolve", "/v1/secrets/api", "/.locum/v1/secrets/api"])
def test_the_proxy_port_leads_to_neither_the_link_nor_the_admin_api(site, path):
    client = site.client("base")
    body = json.dumps({"credential": site.token.string})
    client.send(
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{site.locum.proxy[1]}\r\n"
        f"Authorization: Bearer {site.token.string}\r\nContent-Length: {len(body)}\r\n\r\n"
        f"{body}".encode()
    )
    assert client.read_response().status in (400, 401, 403, 404)


def test_a_value_is_masked_in_the_record_of_what_no_rule_saw(site):
    site.start()
    token = site.locum.issue("api")
    client = site.locum.client(token)
    assert client.get(f"/{site.key}", {"Host": "other.test"}).refusal == (400, "host_mismatch")
    (event,) = site.locum.audit(type="request", token_id=token.id)
    assert event["path"] == "/" + "*" * len(site.key)
