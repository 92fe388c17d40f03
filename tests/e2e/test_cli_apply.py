"""locum apply and locum policy export."""

import copy
import json
import re
from pathlib import Path

import pytest
from contract import SPEC, add_identity, checked, refused
from harness import bearer

POLICY = {
    "scopes": {
        "triage": {
            "secret": "api",
            "allow": ["GET api.test/issues/**", "POST api.test/graphql graphql.operation=query"],
            "approve": ["DELETE api.test/issues/*"],
            "deny": ["api.test/issues/private/**"],
            "foreign_credentials": "pass",
            "max_ttl_seconds": 600,
            "max_lifetime_seconds": 7200,
            "max_uses": 500,
            "rate": "60/min",
        },
        "docs": {"allow": ["GET other.test"], "tunnel": ["pinned.test"]},
    },
    "identities": {
        "ci": {"role": "agent", "scopes": ["triage", "docs"], "max_uses": 9000, "rate": "10/s"},
        "on-call": {"role": "approver"},
    },
}


def apply(locum, policy, *flags, **options):
    return locum.cli("apply", "-", *flags, input=json.dumps(policy), **options)


def export(locum):
    return locum.api("GET", "/v1/policy")


def state_of(locum):
    return locum.api("GET", "/v1/scopes"), locum.api("GET", "/v1/identities"), locum.audit()


@pytest.fixture
def applied(own_site):
    """Returns the key of the identity `ci`."""
    own_site.start()
    report = checked(own_site.locum).api("POST", "/v1/policy/apply", {"policy": POLICY})
    return next(change["key"] for change in report["changes"] if change["name"] == "ci")


@pytest.fixture(scope="module")
def shared(module_site):
    module_site.start()
    apply(module_site.locum, POLICY)
    return module_site.locum


def test_a_file_becomes_working_scopes_and_identities(own_site):
    locum = checked(own_site.locum)
    own_site.start()
    before = state_of(locum)
    plan = apply(locum, POLICY, "--dry-run").stdout
    assert state_of(locum) == before
    assert "add scope docs\n    + allow: GET other.test\n    + tunnel: pinned.test\n" in plan
    assert "keep scope api (not in the file; it came with its secret)\n" in plan
    assert plan.endswith("Would make 4 changes. This was a dry run.\n")
    assert "lck_" not in plan

    done = apply(locum, POLICY, "--reason", "review 12").stdout
    assert [line for line in done.splitlines() if "lck_" not in line][:-1] == plan.splitlines()[:-1]
    key, _ = re.findall(r"lck_\w+", done)
    token = locum.api("POST", "/v1/tokens", {"scopes": ["triage"]}, key=key)["token"]
    assert locum.client(token).get("/issues/1", bearer(token)).status == 200
    assert locum.client(token).get("/issues/private/1", bearer(token)).status == 403
    events = [event for event in locum.audit() if event.get("reason") == "review 12"]
    assert [event["type"] for event in events] == ["scope.added"] * 2 + ["identity.added"] * 2


def test_every_setting_comes_back_from_an_export(shared):
    scope, identity = (
        SPEC["paths"][path]["patch"]["requestBody"]["content"]["application/json"]["schema"]
        for path in ("/v1/scopes/{name}", "/v1/identities/{name}")
    )
    used = {key for section in POLICY.values() for entry in section.values() for key in entry}
    assert {*scope["properties"], *identity["properties"]} - used == {
        "version",
        "reason",
        "disabled",
        "mint",  # in test_cli_narrowing.py
        "oidc",  # in test_oidc_jobs.py
    }
    text = shared.cli("policy", "export").stdout
    own = {"api": {"secret": "api", "allow": ["api.test"]}}
    assert json.loads(text) == {**POLICY, "scopes": POLICY["scopes"] | own}
    assert '\n        "GET other.test"\n' in text
    before = state_of(shared)
    assert shared.cli("apply", "-", "--prune", input=text).stdout == "Nothing to change.\n"
    assert state_of(shared) == before


def test_spelling_order_and_comments_change_nothing(shared):
    policy = copy.deepcopy(POLICY) | {"comment": ["Reviewed", "café"]}
    policy["scopes"]["triage"]["allow"].reverse()
    policy["scopes"]["docs"] |= {"allow": ["get  OTHER.test"], "deny": [], "comment": "manuals"}
    policy["identities"]["ci"]["scopes"].reverse()
    report = json.loads(apply(shared, policy, "--json").stdout)
    assert (report["changes"], report["unchanged"]) == ([], 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_people_save_them(shared, encoding):
    policy = {"comment": "café", "scopes": {"new": {"allow": ["other.test/café"]}}}
    text = json.dumps(policy, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (shared.work / "my policy.json").write_bytes(text.encode(encoding))
    (change,) = shared.cli_json("apply", "my policy.json", "--dry-run")["changes"]
    assert change["added"] == {"allow": ["other.test/caf%C3%A9"]}


def test_an_edit_shows_the_difference_and_reaches_running_tokens(own_site, applied):
    locum = own_site.locum
    kept, lost = (
        locum.api("POST", "/v1/tokens", {"scopes": [name]}, key=applied)
        for name in ("triage", "docs")
    )
    policy = copy.deepcopy(POLICY)
    policy["scopes"]["triage"] = {"secret": "api", "allow": ["GET api.test/pulls"], "max_uses": 7}
    policy["identities"]["ci"] = {"role": "agent", "scopes": ["triage"]}
    out = apply(locum, policy).stdout
    for line in (
        "- rate: 60/min",
        "- max_uses: 500",
        "+ max_uses: 7",
        "+ allow: GET api.test/pulls",
    ):
        assert f"    {line}\n" in out
    assert (
        "edit identity ci\n    - scopes: docs\n    - max_uses: 9000\n    - rate: 10/s\n"
        "    This revoked 1 of its tokens.\n"
    ) in out
    assert export(locum)["scopes"]["triage"] == policy["scopes"]["triage"]
    assert export(locum)["identities"] == policy["identities"]
    client = locum.client(kept["token"])
    assert client.get("/pulls", bearer(kept["token"])).status == 200
    assert client.get("/issues/1", bearer(kept["token"])).status == 403
    assert locum.api("GET", f"/v1/tokens/{lost['id']}")["state"] == "revoked"
    assert locum.api("GET", "/v1/whoami", key=applied)["name"] == "ci"


def test_what_is_not_listed_stays_unless_pruned(own_site, applied):
    locum = own_site.locum
    token = locum.api("POST", "/v1/tokens", {"scopes": ["docs"]}, key=applied)
    only_docs = {"scopes": {"docs": POLICY["scopes"]["docs"]}}
    assert "keep scope triage (not in the file)\n" in apply(locum, only_docs).stdout
    assert "remove scope triage\n    - secret: api\n" in apply(locum, only_docs, "--prune").stdout
    assert set(export(locum)["scopes"]) == {"api", "docs"}
    assert set(export(locum)["identities"]) == {"ci", "on-call"}

    apply(locum, {"identities": {}}, "--prune", "--dry-run")
    assert locum.api("GET", f"/v1/tokens/{token['id']}")["state"] == "active"
    apply(locum, {"identities": {}}, "--prune")
    assert export(locum)["identities"] == {}
    assert locum.api("GET", f"/v1/tokens/{token['id']}")["state"] == "revoked"


def test_a_disabled_identity_is_enabled_only_in_so_many_words(own_site, applied):
    locum = own_site.locum
    locum.cli("identity", "disable", "ci")
    assert "Nothing to change." in apply(locum, POLICY).stdout
    assert export(locum)["identities"]["ci"]["disabled"] is True
    entry = POLICY["identities"]["ci"] | {"disabled": False}
    assert "    - disabled: true\n" in apply(locum, {"identities": {"ci": entry}}).stdout
    assert locum.api("GET", "/v1/whoami", key=applied)["name"] == "ci"


def test_a_secrets_own_scope_follows_it_until_its_allow_changes(own_site):
    locum = own_site.locum
    own_site.start()
    for allow, automatic in (["api.test"], True), (["GET api.test"], False):
        apply(locum, {"scopes": {"api": {"secret": "api", "allow": allow, "max_uses": 5}}})
        scope = locum.api("GET", "/v1/scopes/api")
        assert (scope["max_uses"], scope["automatic"]) == (5, automatic)


def test_a_preset_gives_its_rules_and_its_notice(locum):
    locum.add_secret("github")
    policy = {"scopes": {"widgets": {"preset": "github", "params": {"repo": "acme/widgets"}}}}
    assert "fine-grained" in apply(locum, policy).stdout
    locum.cli("scope", "add", "by-hand", "--preset", "github", "--param", "repo=acme/widgets")
    scopes = export(locum)["scopes"]
    assert scopes["widgets"] == scopes["by-hand"]
    assert "Nothing to change." in apply(locum, policy).stdout


def test_an_admin_cannot_lock_itself_out(locum):
    key = add_identity(checked(locum), "deploy", "admin")
    for identities, word in (
        ({}, "remove"),
        ({"deploy": {"role": "admin", "disabled": True}}, "disable"),
    ):
        body = {"policy": {"identities": identities}, "prune": True}
        refused(locum.call("POST", "/v1/policy/apply", body, key=key), 409, "conflict", word)


def test_keys_go_to_private_files_and_replace_none(locum):
    policy = {"identities": {"a": {"role": "auditor", "expires_in_seconds": 3600}}}
    out = apply(locum, policy, "--key-dir", "new/keys").stdout
    file = locum.work / "new/keys/a.key"
    assert "Its key is in new/keys/a.key" in out
    assert "lck_" not in out
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    key = file.read_text().strip()
    whoami = locum.api("GET", "/v1/whoami", key=key)
    assert whoami["expires_at"] in out
    assert "Nothing to change." in apply(locum, policy, "--key-dir", "new/keys").stdout
    assert locum.api("GET", "/v1/whoami", key=key) == whoami

    locum.cli("identity", "remove", "a")
    for folder, cause in ("new/keys", "in the way"), ("new/keys/a.key", "a.key"):
        assert cause in apply(locum, policy, "--key-dir", folder, check=False).stderr
    assert (file.read_text().strip(), export(locum)["identities"]) == (key, {})


def test_a_key_that_could_not_be_printed_is_reported(locum):
    with Path("/dev/full").open("wb") as full:
        result = apply(locum, {"identities": {"a": {"role": "auditor"}}}, stdout=full, check=False)
    assert result.returncode == 1
    assert "locum identity rotate" in result.stderr


@pytest.mark.parametrize(
    ("section", "name", "entry", "words"),
    [
        ("scopes", "z", {"alow": []}, "scope 'z': unknown key 'alow'"),
        ("scopes", "z", ["other.test"], "scope 'z': expected a JSON object"),
        ("scopes", "z", {"allow": "other.test"}, "'allow' must be a list"),
        ("scopes", "z", {"allow": ["other.test/a?b"]}, "rule 'other.test/a?b'"),
        ("scopes", "z", {"secret": "api"}, "needs 'allow'"),
        ("scopes", "z", {"secret": "nope", "allow": []}, "nope"),
        ("scopes", "z", {"secret": "api", "allow": ["other.test"]}, "can never match"),
        ("scopes", "../z", {}, "name"),
        ("scopes", "triage", {"allow": ["api.test"]}, "its secret is 'api', and cannot be changed"),
        ("identities", "z", {}, "identity 'z': 'role' is required"),
        ("identities", "z", {"role": "agent", "scopes": ["nope"]}, "nope"),
        ("identities", "z", {"role": "agent", "key": "x"}, "unknown key 'key'"),
        ("identities", "z", {"role": "agent", "scopes": ["docs"]}, "the identity 'z' lists it"),
        ("identities", "ci", {"role": "admin"}, "its role is 'agent', and cannot be changed"),
        ("secrets", "z", {}, "unknown key 'secrets'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_one_fault_anywhere_changes_nothing(shared, section, name, entry, words):
    policy = {
        "scopes": {"first": {"allow": ["other.test"]}},
        "identities": {"a": {"role": "admin"}},
    }
    policy.setdefault(section, {})[name] = entry
    before = state_of(shared)
    result = apply(shared, policy, "--prune", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert words in result.stderr
    assert state_of(shared) == before


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "it is empty"),
        ("[]", "not a JSON object"),
        ('{"scopes": []}', '{"scopes": {"NAME"'),
        ('{\n"scopes": {},\n}', "line 3"),
        ("// why\n{}", '"comment"'),
        ('{"scopes": {"a": {}, "a": {}}}', "twice"),
        (json.dumps({"comment": "x" * 2**20}), "1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_policy_is_named(shared, text, words):
    (shared.work / "bad.json").write_text(text)
    result = shared.cli("apply", "bad.json", check=False)
    assert result.returncode == 1
    assert words in result.stderr


def test_the_manuals_example_applies(shared):
    manual = (Path(__file__).parents[2] / "docs/policy-files.md").read_text()
    example = re.findall(r"```json\n(.*?)```", manual, re.S)[0]
    example = example.replace("api.github.com", "api.test").replace('"github"', '"api"')
    assert shared.cli_json("apply", "-", "--dry-run", input=example)["changes"]
