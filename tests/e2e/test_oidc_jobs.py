"""What a job can do with its OIDC token and its renewal keys, by the API and the command line."""

import json
import signal
import subprocess

import pytest
from contract import OPERATIONS, checked, files_of, refused
from cryptography.hazmat.primitives.asymmetric import ec
from harness import TIMEOUT, bearer, wait_until
from harness.brokers import on_database, second_broker
from harness.clock import Clock
from harness.daemon import Token
from harness.workloads import AUDIENCE, ISSUER, TRUST, WorkloadIssuer, public_jwk

FOR_RENEWERS = {
    ("GET", "/v1/ca"),
    ("POST", "/v1/tokens"),
    ("GET", "/v1/tokens/{id}"),
    ("POST", "/v1/tokens/{id}/renew"),
    ("POST", "/v1/tokens/{id}/revoke"),
    ("POST", "/v1/runs"),
    ("POST", "/v1/runs/{id}/end"),
}
FOR_JOBS = FOR_RENEWERS | {
    ("GET", "/v1/status"),
    ("GET", "/v1/whoami"),
    ("GET", "/v1/tokens"),
    ("POST", "/v1/revoke"),
    ("POST", "/v1/explain"),
}
FROM_FILE = ("--scope", "api", "--oidc-token-file", "jwt")


@pytest.fixture
def issuer(locum):
    return WorkloadIssuer(checked(locum))


def prepare(issuer, **changes):
    value = issuer.locum.add_secret("api", "api.test")
    issuer.trust(scopes=("api",), **changes)
    return value


def issue(locum, key, **body):
    return Token(locum.api("POST", "/v1/tokens", {"scopes": ["api"], **body}, key=key))


def listed(locum, key):
    return {token["id"] for token in locum.api("GET", "/v1/tokens", key=key)["items"]}


def state(locum, token_id):
    return locum.api("GET", f"/v1/tokens/{token_id}")["state"]


def assert_out_of_reach(locum, key, token):
    for method, path, body in [
        ("GET", f"/v1/tokens/{token.id}", None),
        ("POST", f"/v1/tokens/{token.id}/renew", None),
        ("POST", f"/v1/tokens/{token.id}/revoke", None),
        ("POST", f"/v1/runs/{token.id}/end", {"outcome": "failed"}),
        ("POST", "/v1/tokens", {"parent_id": token.id}),
    ]:
        refused(locum.call(method, path, body, key=key), 404, "not_found")


def test_a_job_gets_a_working_token_and_its_claims_are_audited(locum, issuer):
    api = locum.mock("api.test")
    value = prepare(issuer)
    locum.add_secret("other", "other.test")
    jwt = issuer.token(run_id="42")
    token = issue(locum, jwt, reason=f"pasted {jwt}")
    assert locum.client(token).get("/", bearer(token.placeholder())).status == 200
    assert api.last.header("Authorization") == f"Bearer {value}"
    refused(locum.call("POST", "/v1/tokens", {"scopes": ["other"]}, key=jwt), 403, "scope_denied")

    locum.api("POST", f"/v1/tokens/{token.id}/renew", {"reason": token["renewal_key"]}, key=jwt)
    (issued,), (denied,) = locum.audit(type="token.issued"), locum.audit(type="token.denied")
    assert (issued["actor"], issued["subject"]) == ("ci", "repo:acme/app:ref:refs/heads/main")
    assert issued["claims"]["run_id"] == denied["claims"]["run_id"] == "42"
    assert issued["after"]["job_id"] == token["job_id"]
    secret = token["renewal_key"].partition(".")[0].encode()
    assert not [name for name, content in files_of(locum).items() if secret in content]
    assert locum.audit(type="token.renewed")[0]["reason"].startswith("lcr_***")
    locum.cli("audit", "verify")


def test_each_proof_opens_only_its_routes_and_the_agent_has_neither(locum, issuer):
    prepare(issuer)
    jwt = issuer.token()
    token = issue(locum, jwt)
    for key, allowed in ((jwt, FOR_JOBS), (token["renewal_key"], FOR_RENEWERS)):
        answers = {
            (method, path): locum.call(method, path.format(name="x", id="x"), key=key)
            for method, path in OPERATIONS
            if path.startswith("/v1/")
        }
        assert {route for route, answer in answers.items() if answer.status != 403} == allowed
    other = issue(locum, jwt)
    secret = token["renewal_key"].partition(".")[0]
    for key in (token.string, secret, f"{secret}.{other.id}", f"lcr_{'a' * 40}.{token.id}"):
        refused(locum.call("POST", f"/v1/tokens/{token.id}/renew", key=key), 401, "unauthenticated")


def test_a_renewal_key_reaches_its_token_and_descendants_alone(locum, issuer):
    prepare(issuer)
    jwt = issuer.token()
    token, sibling = issue(locum, jwt), issue(locum, jwt)
    key = token["renewal_key"]
    refused(locum.call("POST", "/v1/tokens", {"scopes": ["api"]}, key=key), 403, "forbidden")
    assert_out_of_reach(locum, key, sibling)
    child = issue(locum, key, parent_id=token.id)
    assert_out_of_reach(locum, child["renewal_key"], token)
    assert locum.api("GET", f"/v1/tokens/{child.id}", key=key)["job_id"] == token["job_id"]
    locum.api("POST", f"/v1/tokens/{token.id}/revoke", key=key)
    refused(locum.call("POST", f"/v1/tokens/{token.id}/renew", key=key), 409, "token_revoked")
    assert locum.call("POST", "/v1/tokens", {"parent_id": token.id}, key=key).status == 409
    assert (state(locum, child.id), state(locum, sibling.id)) == ("revoked", "active")


def test_a_renewal_key_ends_a_day_after_its_token(locum, issuer):
    locum.configure("injector.listen", None)
    clock = Clock(locum)
    prepare(issuer)
    locum.api("PATCH", "/v1/scopes/api", {"max_lifetime_seconds": 3600})
    token = issue(locum, issuer.token())
    key, path = token["renewal_key"], f"/v1/tokens/{token.id}"
    clock.jump(86400)
    assert locum.api("GET", path, key=key)["state"] == "expired"
    clock.jump(3601)
    refused(locum.call("GET", path, key=key), 401, "unauthenticated", "expired")
    assert locum.call("POST", "/v1/tokens", {"parent_id": token.id}, key=key).status == 401
    assert locum.audit(type="token.denied") == []


def test_any_claims_that_are_admitted_can_be_audited(locum, issuer):
    prepare(issuer)
    odd = {
        "sub": "\x1b[2J\u2028'\"\\" + "\U0001f600" * 100,
        "deep": json.loads("[" * 7 + "]" * 7),
        "numbers": [0.1, 1e300, -(2**63)],
        "padding": "x" * 9000,
    }
    issue(locum, issuer.token(**odd))
    assert locum.call("GET", "/v1/whoami", key=issuer.token(**odd, aud="other")).status == 401
    for kind in ("token.issued", "oidc.denied"):
        (event,) = locum.audit(type=kind)
        assert {name: event["claims"][name] for name in odd} == odd
    assert "\x1b" not in locum.cli("audit", "list").stdout
    locum.cli("audit", "verify")


def test_jobs_that_share_an_identity_are_kept_apart(locum, issuer):
    prepare(issuer)
    mine, theirs = issuer.token(), issuer.token()
    own, foreign = issue(locum, mine), issue(locum, theirs)
    child = locum.issue("api", parent_id=own.id)
    assert listed(locum, mine) == {own.id, child.id}
    assert_out_of_reach(locum, mine, foreign)
    asked = {"token_id": foreign.id, "method": "GET", "url": "https://api.test/"}
    refused(locum.call("POST", "/v1/explain", asked, key=mine), 404, "not_found")
    assert locum.api("POST", "/v1/revoke", {"all": True}, key=mine) == {"revoked": 2}
    assert state(locum, foreign.id) == "active"


def test_job_claims_join_the_tokens_of_one_pod(locum, issuer):
    prepare(issuer, job_claims=["/pod/uid"])
    token = issue(locum, issuer.token(pod={"uid": "a"}))
    assert listed(locum, issuer.token(pod={"uid": "a"})) == {token.id}
    assert listed(locum, issuer.token(pod={"uid": "b"})) == set()
    assert listed(locum, issuer.token(pod={"uid": "a"}, sub="another")) == set()
    for pod in (None, {"uid": ""}):
        issue(locum, issuer.token(pod=pod))
        assert listed(locum, issuer.token(pod=pod)) == set()


def test_a_change_of_trust_revokes_but_a_further_key_does_not(locum, issuer):
    first = public_jwk(issuer.keys["one"], "one")
    second = public_jwk(ec.generate_private_key(ec.SECP256R1()), "two")
    prepare(issuer, jwks={"keys": [first]})
    for change, outcome in [
        ({"oidc": TRUST | {"jwks": {"keys": [first, second]}}}, "active"),
        ({"max_uses": 5}, "active"),
        ({"oidc": TRUST | {"jwks": {"keys": [first]}}}, "revoked"),
        ({"oidc": TRUST}, "revoked"),
        ({"oidc": TRUST | {"claims": {"ref": "refs/heads/main"}}}, "revoked"),
        ({"disabled": True}, "revoked"),
    ]:
        token = issue(locum, issuer.token())
        locum.api("PATCH", "/v1/identities/ci", change)
        assert state(locum, token.id) == outcome, change
    for key in (issuer.token(), token["renewal_key"]):
        refused(locum.call("GET", "/v1/ca", key=key), 401, "unauthenticated", "disabled")
    locum.api("DELETE", "/v1/identities/ci")
    refused(locum.call("GET", "/v1/ca", key=token["renewal_key"]), 401, "unauthenticated")


def test_a_job_moves_between_brokers(make_locum, postgres):
    first = on_database(make_locum(), postgres.database())
    issuer = WorkloadIssuer(first)
    second = second_broker(first, make_locum())
    prepare(issuer)
    jwt = issuer.token()
    token = issue(first, jwt)
    assert listed(second, jwt) == {token.id}
    assert listed(second, issuer.token()) == set()
    second.api("POST", f"/v1/tokens/{token.id}/renew", key=token["renewal_key"])
    second.api("POST", f"/v1/tokens/{token.id}/revoke", key=token["renewal_key"])
    assert state(first, token.id) == "revoked"


# The command line


def as_job(issuer, encoding="utf-8"):
    (issuer.locum.work / "jwt").write_bytes(f"{issuer.token()}\r\n".encode(encoding))
    return {"LOCUM_URL": issuer.locum.status()["api_url"]}


@pytest.mark.parametrize(
    "command",
    [
        ("token", "issue", *FROM_FILE, "--ttl", "2s", "--keep-alive", "--json"),
        ("run", *FROM_FILE, "--ttl", "2s", "--no-sandbox", "sh", "-c", "echo on; exec sleep 100"),
    ],
)
def test_a_token_is_kept_and_ended_after_the_oidc_token_has_expired(locum, issuer, command):
    clock = Clock(locum)
    prepare(issuer)
    job = locum.spawn("locum", *command, env=as_job(issuer), stdout=subprocess.PIPE, text=True)
    assert "lcr_" not in job.stdout.readline()
    (token,) = locum.api("GET", "/v1/tokens")["items"]
    clock.jump(3600)
    late = locum.cli("token", "issue", *FROM_FILE, env=as_job(issuer), check=False)
    assert late.returncode == 1 and "expired" in late.stderr
    wait_until(lambda: state(locum, token["id"]) == "active", "a renewal")
    job.send_signal(signal.SIGTERM)
    job.wait(TIMEOUT)
    assert state(locum, token["id"]) == "revoked"


def test_the_command_of_a_run_gets_no_way_to_more_tokens(locum, issuer):
    prepare(issuer)
    env = as_job(issuer) | {
        "LOCUM_OIDC_TOKEN_FILE": "jwt",
        "ACTIONS_ID_TOKEN_REQUEST_URL": "https://ci.test/more",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "more",
    }
    line = "locum run --scope api --oidc-token-file <(cat jwt) --no-sandbox env"
    seen = locum.run("bash", "-c", line, env=env).stdout
    assert "HTTPS_PROXY" in seen
    assert not [word for word in ("OIDC", "ACTIONS_ID", "lcr_") if word in seen]
    assert locum.audit(type="run.ended")[0]["actor"] == "ci"


def test_later_steps_reach_the_token_with_the_same_file(locum, issuer):
    prepare(issuer)
    env = as_job(issuer, "utf-16") | {"LOCUM_OIDC_TOKEN_FILE": "jwt"}
    token = locum.cli_json("token", "issue", "--scope", "api", env=env)
    assert "renewal_key" not in token
    assert "BEGIN CERTIFICATE" in locum.cli("ca", "export", env=env).stdout
    assert locum.cli_json("token", "list", env=env)["id"] == token["id"]
    assert token["job_id"] in locum.cli("token", "show", token["id"], env=env).stdout
    locum.cli("token", "revoke", token["id"], "--oidc-token-file", "jwt", env=env)
    variables = locum.cli("token", "issue", *FROM_FILE, "--format", "env", env=env).stdout
    assert "HTTPS_PROXY" in variables and "lcr_" not in variables
    assert state(locum, token["id"]) == "revoked"


def test_a_mistake_never_falls_back_to_the_local_admin(locum, issuer):
    prepare(issuer)
    url, jwt = as_job(issuer), issuer.token()
    (locum.work / "answer").write_text(json.dumps({"value": jwt}))
    for flags, env, cause in [
        (("--oidc-token-file", "jwt"), {}, "LOCUM_URL is not"),
        (("--oidc-token-file", ""), {}, "--oidc-token-file"),
        (("--oidc-token-file", jwt), url, "does not exist"),
        (("--oidc-token-file", "answer"), url, "JWT alone"),
        ((), url | {"LOCUM_OIDC_TOKEN_FILE": "jwt", "LOCUM_KEY_FILE": "jwt"}, "both"),
    ]:
        result = locum.cli("token", "issue", "--scope", "api", *flags, env=env, check=False)
        assert result.returncode != 0 and cause in result.stderr and jwt[:40] not in result.stderr
    assert locum.api("GET", "/v1/tokens")["items"] == []


def test_a_trust_is_managed_by_flags_and_files_and_shown_in_the_review(locum, issuer):
    locum.add_secret("api", "api.test")
    jwks = {"keys": [public_jwk(issuer.keys["one"], "one")]}
    (locum.work / "jwks.json").write_text(json.dumps(jwks), encoding="utf-8-sig")
    flags = f"""--role agent --scope api --oidc-issuer {ISSUER} --oidc-audience {AUDIENCE}
        --oidc-claim ref=a=b --oidc-claim ref=c --oidc-job-claim run_id --oidc-jwks jwks.json"""
    assert "no key" in locum.cli("identity", "add", "ci", *flags.split()).stdout
    first = TRUST | {"claims": {"ref": ["a=b", "c"]}, "job_claims": ["run_id"], "jwks": jwks}
    assert locum.cli_json("identity", "show", "ci")["oidc"] == first
    edit = "--oidc-claim repository=acme/app --clear oidc-jwks --clear oidc-job-claim"
    assert "+ oidc" in locum.cli("identity", "edit", "ci", *edit.split()).stdout
    assert "repository=acme/app" in locum.cli("identity", "show", "ci").stdout

    policy = json.loads(locum.cli("policy", "export").stdout)
    assert policy["identities"]["ci"]["oidc"] == TRUST
    policy["identities"]["more"] = {"role": "agent", "oidc": TRUST | {"audience": "more"}}
    (locum.work / "policy.json").write_text(json.dumps(policy))
    (change,) = locum.cli_json("apply", "policy.json", "--key-dir", "keys")["changes"]
    assert change["name"] == "more" and not (locum.work / "keys").exists()
    assert locum.cli_json("apply", "policy.json")["changes"] == []

    before, after = locum.api("GET", "/v1/audit/report")["access"]
    assert (before["oidc"], after["oidc"], before["until"]) == (first, TRUST, after["from"])
    assert "repository=acme/app" in locum.cli("audit", "report").stdout
