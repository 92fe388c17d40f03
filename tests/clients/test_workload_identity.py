"""OIDC tokens that other software made, and the SDKs as a workload."""

import base64
import hashlib
import json
import os
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from agent import PYTHON
from browser import expect
from harness import wait_until
from harness.clock import Clock
from harness.workloads import ISSUER, WorkloadIssuer
from oidc import FORM, URL, Provider
from orchestrator import LANGUAGES, Orchestrator, install

SIGN_WITH_PYJWT = """
import json, sys, jwt
from cryptography.hazmat.primitives.asymmetric import ec
key = ec.generate_private_key(ec.SECP256R1())
public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
print(json.dumps([public, jwt.encode(json.load(sys.stdin), key, "ES256")]))
"""


def id_token_of(provider):
    verifier, back = "v" * 43, "http://127.0.0.1/callback"
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    client = {"client_id": "person", "redirect_uri": back}
    asked = {"response_type": "code", "scope": "openid", "code_challenge_method": "S256"}
    redirect = provider.consent(
        f"{URL}/auth?{urlencode(client | asked | {'code_challenge': challenge})}"
    )
    code = dict(parse_qsl(urlsplit(redirect).query))["code"]
    grant = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    answer = provider.send("POST", "/token", FORM, urlencode(client | grant))
    return json.loads(answer.text)["id_token"]


def test_oidc_providers_token_is_checked_by_its_own_discovery(agent):
    provider, locum = Provider(agent), agent.locum
    provider.relay.handle(
        lambda exchange: exchange.respond(provider.send("GET", exchange.request.target, {}).text)
    )
    trust = {"issuer": URL, "audience": "person", "claims": {"sub": "user"}}
    locum.api("POST", "/v1/identities", {"name": "ci", "role": "agent", "oidc": trust})
    assert locum.api("GET", "/v1/whoami", key=id_token_of(provider))["name"] == "ci"


def test_pyjwts_es256_token_is_checked_by_its_key(locum):
    issuer = WorkloadIssuer(locum)
    made = locum.run(PYTHON, "-c", SIGN_WITH_PYJWT, input=json.dumps(issuer.claims()))
    public, token = json.loads(made.stdout)
    issuer.trust(jwks={"keys": [public]})
    assert locum.api("GET", "/v1/whoami", key=token)["name"] == "ci"


@pytest.fixture(params=LANGUAGES)
def sdk(request, locum, tmp_path_factory):
    return Orchestrator(locum, request.param, install(tmp_path_factory.getbasetemp()))


def test_a_lease_outlasts_the_oidc_token_and_a_new_file_is_read(sdk, locum):
    issuer = WorkloadIssuer(locum)
    clock = Clock(locum)
    locum.add_secret("api", "api.test")
    issuer.trust(scopes=("api",))
    file = locum.work / "jwt"
    file.write_text(issuer.token() + "\n")
    program = sdk.start(
        """
        locum = Locum(oidc_token_file="jwt")
        with locum.lease("api", ttl_seconds=600) as lease:
            say(lease.token)
            pause()
            locum.request("POST", f"/v1/tokens/{lease.id}/renew")
            with locum.lease(parent_id=lease.id) as child:
                say(failure(lambda: locum.request("GET", "/v1/whoami")))
            pause()
            say(locum.request("GET", "/v1/whoami"))
        """,
        """
        const locum = new Locum({ oidcTokenFile: "jwt" });
        await locum.withLease({ scopes: ["api"], ttlSeconds: 600 }, async (lease) => {
          say(lease.token);
          await pause();
          await locum.request("POST", `/v1/tokens/${lease.id}/renew`);
          process.stdin.ref();
          const resumed = pause();
          await locum.withLease({ parentId: lease.id }, async () => {
            say(await failure(() => locum.request("GET", "/v1/whoami")));
          });
          await resumed;
          say(await locum.request("GET", "/v1/whoami"));
        });
        """,
        LOCUM_URL=locum.status()["api_url"],
    )
    token = program.hear()
    assert "lcr_" not in json.dumps(token)
    os.remove(file)
    clock.jump(3600)
    program.resume()
    assert "expired" in program.hear()["text"]
    file.write_text(issuer.token(exp=clock.now() + 300))
    program.resume()
    (caller,) = program.finish()
    assert caller["name"] == "ci" and caller["job_id"] != token["job_id"]
    assert [each["state"] for each in locum.api("GET", "/v1/tokens")["items"]] == ["revoked"] * 2


def test_a_signal_revokes_with_the_renewal_key(sdk, locum):
    issuer = WorkloadIssuer(locum)
    locum.add_secret("api", "api.test")
    issuer.trust(scopes=("api",))
    (locum.work / "jwt").write_text(issuer.token())
    program = sdk.start(
        'with Locum().lease("api") as lease: say(lease.id); pause()',
        'say((await new Locum().lease({ scopes: ["api"] })).id); await pause();',
        LOCUM_URL=locum.status()["api_url"],
        LOCUM_OIDC_TOKEN_FILE="jwt",
    )
    token_id = program.hear()
    (locum.work / "jwt").write_text(issuer.token(iss=ISSUER + "/other"))
    program.child.terminate()
    wait_until(lambda: sdk.state(token_id) == "revoked", "the revocation")


def test_half_a_setting_is_refused(sdk, locum):
    (locum.work / "jwt").write_text('{"value": "a.b.c"}')
    url = {"LOCUM_URL": "https://broker.test"}
    with_file = ('Locum(oidc_token_file="jwt")', 'new Locum({ oidcTokenFile: "jwt" })')
    plain = ("Locum()", "new Locum()")
    for source, env, cause in [
        (with_file, {}, "needs a URL"),
        (with_file, url, "does not hold"),
        (plain, {"LOCUM_OIDC_TOKEN_FILE": "jwt"}, "only one"),
        (plain, url | {"LOCUM_OIDC_TOKEN_FILE": "hunter2"}, "cannot read"),
        (plain, url | {"LOCUM_OIDC_TOKEN_FILE": "jwt", "LOCUM_KEY_FILE": "jwt"}, "both"),
    ]:
        failure = sdk.failure(*source, **env)
        assert failure["kind"] == "ConfigurationError" and cause in failure["text"]
        assert "hunter2" not in failure["text"]


def test_the_console_shows_a_trust_as_text(open_tab, locum):
    issuer = WorkloadIssuer(locum)
    locum.add_secret("api", "api.test")
    issuer.trust(scopes=("api",), claims={"ref": ["<b>main</b>", "v*"]})
    assert locum.call("GET", "/v1/whoami", key=issuer.token()).status == 401
    tab = open_tab(locum).follow_link()
    expect(tab.visit("identities")).to_contain_text("No key")
    expect(tab.visit("audit")).to_contain_text("no_match")
    for route in ("audit/review", "identities/ci"):
        expect(tab.visit(route)).to_contain_text("ref = <b>main</b> or v*")
    expect(tab.main.get_by_role("button", name="New key")).to_have_count(0)
    assert tab.barriers() == []
