"""Which OIDC tokens stand for an identity, and where the keys come from."""

import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from contract import checked, refused
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from harness import wait_until
from harness.clock import Clock
from harness.jwts import rsa_key
from harness.mock import Mock
from harness.workloads import AUDIENCE, ISSUER, TRUST, WorkloadIssuer, encode, public_jwk, sign

GITHUB = "https://token.actions.githubusercontent.com"
CLUSTER = "https://kubernetes.default.svc.cluster.local"
FETCH = ["/.well-known/openid-configuration", "/keys"]


@pytest.fixture
def issuer(locum):
    locum.configure("injector.listen", None)
    return WorkloadIssuer(checked(locum))


def who(locum, token):
    """The identity's name, or the status of the refusal."""
    response = locum.call("GET", "/v1/whoami", key=token)
    return response.json()["name"] if response.status == 200 else response.status


def denials(locum):
    return locum.audit(type="oidc.denied")


def test_claims_match_exactly_by_prefix_in_lists_and_nested(locum, issuer):
    wanted = {
        "ref": ["refs/heads/main", "refs/tags/v*"],
        "/a.io/x~1y/id": "7",
        "groups": "builders",
        "protected": "true",
    }
    issuer.trust(claims=wanted)
    good = {"a.io": {"x/y": {"id": 7}}, "groups": ["all", "builders"], "protected": True}
    for change, result in [
        ({}, "ci"),
        ({"ref": "refs/tags/v1.2"}, "ci"),
        ({"aud": ["other", AUDIENCE]}, "ci"),
        ({"groups": "builders", "protected": "true"}, "ci"),
        ({"ref": "refs/heads/main2"}, 401),
        ({"ref": "Refs/heads/main"}, 401),
        ({"ref": "*"}, 401),
        ({"ref": None}, 401),
        ({"ref": {"refs/heads/main": 1}}, 401),
        ({"a.io": {"x/y": {"id": 70}}}, 401),
        ({"a.io": None, "/a.io/x~1y/id": "7"}, 401),
        ({"groups": []}, 401),
        ({"protected": False}, 401),
        ({"aud": ["other"]}, 401),
        ({"aud": AUDIENCE + "/"}, 401),
        ({"iss": ISSUER + "/"}, 401),
    ]:
        assert who(locum, issuer.token(**good | change)) == result, change
    assert issuer.asked == FETCH


def test_a_malformed_token_is_told_why_and_costs_no_fetch_or_event(locum, issuer):
    issuer.trust()
    now, key, header = int(time.time()), issuer.keys["one"], {"alg": "RS256"}
    claims = json.dumps(issuer.claims()).encode()
    with_mac = f"{encode({'alg': 'HS256'})}.{encode(claims)}"
    for token, cause in [
        (f"{encode({'alg': 'none'})}.{encode(claims)}.", "'alg'"),
        (f"{with_mac}.{encode(hmac.digest(b'', with_mac.encode(), 'sha256'))}", "'alg'"),
        (f"{encode(header)}.{encode(claims)}.", "no signature"),
        (issuer.token(header={"crit": ["b64"]}), "'crit'"),
        (issuer.token(header={"kid": 1}), "'kid'"),
        (sign(key, b'{"alg":"none","alg":"RS256"}', claims), "each key once"),
        (sign(key, header, b'{"repository":"evil/app",' + claims[1:]), "each key once"),
        (sign(key, header, [1]), "JSON object"),
        (issuer.token() + ".more", "three parts"),
        (issuer.token() + "=", "three parts"),
        (issuer.token(exp=now - 61), "expired"),
        (issuer.token(nbf=now + 3600), "not valid before"),
        (issuer.token(iat=now + 3600), "not valid before"),
        (issuer.token(exp=None), "'exp'"),
        (issuer.token(exp=str(now + 300)), "'exp'"),
        (issuer.token(exp=1e300), "'exp'"),
        (issuer.token(aud=[]), "'aud'"),
        (issuer.token(sub=None), "'sub'"),
        (issuer.token(deep=json.loads("[" * 8 + "]" * 8)), "nested"),
        (issuer.token(padding="x" * 12300), "longer"),
    ]:
        refused(locum.call("GET", "/v1/whoami", key=token), 401, "unauthenticated", cause)
    assert (issuer.asked, denials(locum)) == ([], [])
    assert who(locum, issuer.token(nbf=now + 50, exp=now + 300.5, padding="[" * 11000)) == "ci"


def test_only_the_audit_says_why_a_token_stands_for_nobody(locum, issuer):
    issuer.trust()
    issuer.trust("release", claims={"ref": "refs/tags/*"})
    stranger = ec.generate_private_key(ec.SECP256R1())
    own_key = {"jwk": public_jwk(stranger, "one"), "jku": f"{ISSUER}/elsewhere"}
    answers = [
        locum.call("GET", "/v1/whoami", key=token).json()
        for token in (
            issuer.token(iss=f"{ISSUER}/other"),
            issuer.token(stranger, own_key),
            issuer.token(rsa_key("other")),
            issuer.token(repository="acme/other"),
            issuer.token(ref="refs/tags/v1"),
        )
    ]
    assert len({(each["status"], each["detail"], each["hint"]) for each in answers}) == 1
    unknown, named, forged, unmatched, ambiguous = denials(locum)
    assert (unknown["code"], unknown["issuer"]) == ("unknown_issuer", f"{ISSUER}/other")
    for event in (named, forged):
        assert (event["code"], event["claims"]) == ("bad_signature", None)
    assert (unmatched["code"], unmatched["claims"]["repository"]) == ("no_match", "acme/other")
    assert [each["mismatch"] for each in unmatched["candidates"]] == ["repository", "ref"]
    assert ambiguous["code"] == "ambiguous"
    assert set(issuer.asked) == set(FETCH)

    # Or shutting out one identity would let its jobs in as the other.
    locum.api("PATCH", "/v1/identities/release", {"disabled": True})
    assert who(locum, issuer.token(ref="refs/tags/v1")) == 401


def test_noise_is_bounded_and_hides_no_real_refusal(locum, issuer):
    forged = issuer.token(rsa_key("other"))
    assert who(locum, forged) == 401
    assert (issuer.asked, denials(locum)) == ([], [])  # no identity has a trust
    issuer.trust()
    start = time.monotonic()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: who(locum, forged), range(40))) == {401}
    assert issuer.asked.count("/keys") <= 1 + (time.monotonic() - start) / 5
    assert who(locum, issuer.token(repository="acme/other")) == 401
    assert [event["code"] for event in denials(locum)] == ["bad_signature"] * 20 + ["no_match"]


def test_keys_follow_the_issuer_and_outlast_a_short_outage(locum, issuer):
    clock = Clock(locum)
    issuer.trust()
    later = int(time.time()) + 86400
    old = issuer.token(exp=later)
    assert who(locum, old) == "ci"

    issuer.keys["two"] = ec.generate_private_key(ec.SECP256R1())
    new = issuer.token(issuer.keys["two"], {"kid": "two"}, exp=later)
    clock.jump(6)
    assert (who(locum, new), issuer.asked) == ("ci", FETCH * 2)

    del issuer.keys["one"]
    clock.jump(301)
    assert (who(locum, old), who(locum, new)) == (401, "ci")

    issuer.status = 500
    clock.jump(1800)
    assert who(locum, new) == "ci"
    clock.jump(1801)
    assert who(locum, new) == 503
    assert "status 500" in denials(locum)[-1]["detail"]
    issuer.status = 200
    clock.jump(6)
    assert who(locum, new) == "ci"


def test_a_withdrawn_key_does_not_slip_in_while_the_keys_are_fetched(locum, issuer):
    clock = Clock(locum)
    issuer.trust()
    stolen = issuer.token(exp=int(time.time()) + 86400)
    assert who(locum, stolen) == "ci"
    issuer.keys = {"two": ec.generate_private_key(ec.SECP256R1())}
    issuer.gate.clear()
    clock.jump(301)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(who, locum, stolen)
        wait_until(lambda: len(issuer.asked) > len(FETCH), "the fetch to begin")
        second = pool.submit(who, locum, stolen)
        wait([second], timeout=0.3)  # time to get it wrong
        issuer.gate.set()
        assert (first.result(), second.result()) == (401, 401)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"issuer": "https://other.test"}, "another issuer"),
        ({"jwks_uri": "http://ci.test/keys"}, "https://"),
        ({"jwks_uri": "https://guarded.test/keys"}, "guarded.test"),
    ],
)
def test_a_discovery_document_cannot_lead_astray(locum, issuer, change, cause):
    guarded = Mock(locum.ca.server_context("guarded.test"), "127.0.0.2")  # not in allow_private
    locum.mocks.append(guarded)
    locum.resolve("guarded.test", guarded.address)
    locum.resolve("http://ci.test", guarded.address)
    issuer.discovery |= change
    issuer.trust()
    response = locum.call("GET", "/v1/whoami", key=issuer.token())
    assert response.status == 503 and cause not in response.text
    (event,) = denials(locum)
    assert event["code"] == "keys_unavailable" and cause in event["detail"]
    assert not guarded.received and issuer.asked == FETCH[:1]


def test_clusters_of_one_name_are_told_apart_by_their_own_keys(locum, issuer):
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("east", "west", "none")}
    for name in ("east", "west"):
        jwks = {"keys": [{"kty": "OKP"}, public_jwk(keys[name], "one")]}
        issuer.trust(name, issuer=CLUSTER, jwks=jwks, claims={"/kubernetes.io/namespace": "bots"})
    pod = {"iss": CLUSTER, "aud": [AUDIENCE], "kubernetes.io": {"namespace": "bots"}}
    assert [who(locum, issuer.token(key, **pod)) for key in keys.values()] == ["east", "west", 401]


def test_a_trust_that_is_too_wide_or_malformed_is_refused(locum, issuer):
    good = public_jwk(issuer.keys["one"], "one")
    weak = public_jwk(rsa.generate_private_key(65537, 1024), "weak")
    off_curve = {"kty": "EC", "crv": "P-256", "x": encode(b"1" * 32), "y": encode(b"2" * 32)}
    for change, cause in [
        ({"claims": None}, "anyone"),
        ({"claims": {}}, "anyone"),
        ({"claims": {"sub": "*"}}, "anyone"),
        ({"claims": {"sub": ["one", "*"]}}, "anyone"),
        ({"claims": {"/aud": AUDIENCE, "iss": ISSUER}}, "anyone"),
        ({"issuer": GITHUB, "claims": {"ref": "refs/heads/main"}}, "repository_id"),
        ({"issuer": GITHUB, "claims": {"sub": "repo:acme*"}}, "anyone"),
        ({"issuer": "https://gitlab.com", "claims": {"ref_protected": "true"}}, "project_id"),
        ({"claims": {"sub": "*/app"}}, "only at the end"),
        ({"claims": {"sub": ""}}, "string"),
        ({"claims": {"id": 7}}, "string"),
        ({"claims": {"sub": []}}, "values"),
        ({"audience": None}, "'audience'"),
        ({"issuer": "http://ci.test"}, "https://"),
        ({"job_claims": "run_id"}, "job_claims"),
        ({"claim": {}}, "'claim'"),
        ({"jwks": [good]}, "key set"),
        ({"jwks": {"keys": [good | {"d": "AQAB"}]}}, "private"),
        ({"jwks": {"keys": [weak, off_curve, good | {"e": "AQ"}, good | {"use": "enc"}]}}, "no s"),
    ]:
        body = {"name": "ci", "role": "agent", "oidc": TRUST | change}
        refused(locum.call("POST", "/v1/identities", body), 400, "invalid_request", cause)
    for change in ({"role": "admin"}, {"expires_in_seconds": 60}):
        body = {"name": "ci", "role": "agent", "oidc": TRUST} | change
        refused(locum.call("POST", "/v1/identities", body), 400, "invalid_request", "'oidc'")
    assert "key" not in issuer.trust(issuer=GITHUB, claims={"sub": "repo:acme/*"})
    refused(locum.call("POST", "/v1/identities/ci/rotate"), 409, "conflict", "no key")
    refused(locum.call("PATCH", "/v1/identities/ci", {"oidc": None}), 409, "conflict")
    locum.api("POST", "/v1/identities", {"name": "keyed", "role": "agent"})
    refused(locum.call("PATCH", "/v1/identities/keyed", {"oidc": TRUST}), 409, "conflict")
