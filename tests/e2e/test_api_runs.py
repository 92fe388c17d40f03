"""The routes behind `locum run`: its start, its end and summary, and matching stored values."""

import socket

import pytest
from contract import add_identity, checked, refused
from harness import fresh_secret
from harness.daemon import Token

REVISION, NEXT_REVISION = "a" * 40, "b" * 40


@pytest.fixture(scope="module")
def shared(module_locum):
    locum = module_locum
    locum.mock("api.test", "files.test", "other.test", "new.test", "git.test", "api.openai.com")
    locum.mock("npm.test", "crates.test")
    locum.mock("down.test", context=locum.ca.server_context("misnamed.test"))
    locum.configure("injector.advertise_url", "http://gateway.test:3128/")
    blocked = socket.create_server(("127.0.0.2", 0))  # outside allow_private
    locum.resolve("inner.test", "{}:{}".format(*blocked.getsockname()))
    checked(locum)
    locum.value = locum.add_secret("api", "api.test", deny=["api.test/keys"])
    locum.add_scope("api:read", secret="api", allow=["GET api.test"], deny=["api.test/pay/**"])
    locum.add_scope("api:notes", secret="api", allow=["POST api.test/notes"])
    locum.add_secret("other", "other.test")
    locum.add_scope("other:read", secret="other", allow=["GET other.test"])
    locum.add_scope("files", allow=["files.test:8443", "inner.test"], tunnel=["pin.test:444"])
    locum.add_scope("down", allow=["down.test"])
    locum.add_secret("git", "git.test")
    locum.add_scope("git:read", secret="git", allow=["GET git.test"])
    with blocked:
        yield locum


def start(locum, *scopes, key=None, **keys):
    body = {"scopes": scopes, "command": ["agent"], **keys}
    return Token(locum.api("POST", "/v1/runs", body, key=key))


def end(locum, run, key=None, **keys):
    return locum.api("POST", f"/v1/runs/{run.id}/end", keys, key=key)


def status_of(locum, run, method, url, **options):
    origin, _, path = url.partition("/")
    return locum.client(run, origin).request(method, f"/{path}", **options).status


def test_a_start_and_an_end_are_recorded_once(shared):
    run = start(shared, "api", folder="/src", git_revision=REVISION)
    assert status_of(shared, run, "GET", "api.test/") == 200
    report = {
        "exit_status": 3,
        "usage": {"cpu_ms": 5, "peak_memory_bytes": 4096},
        "changed_paths": ["a.c"],
    }
    summary = end(shared, run, git_revision=NEXT_REVISION, **report)
    totals = {"calls": 1, "refused": 0, "failed": 0, "refusals": [], "complete": True}
    totals["uses_left"] = None
    assert summary == {"id": run.id, **totals} == end(shared, run, exit_status=9)

    events = [event for event in shared.audit(token_id=run.id) if event["type"] != "request"]
    types = ["token.issued", "run.started", "token.revoked", "run.ended"]
    assert [event["type"] for event in events] == types
    both = {"command": ["agent"], "folder": "/src", "sandboxed": False, "scopes": ["api"]}
    assert events[1].items() >= {**both, "git_revision": REVISION}.items()
    revisions = {"git_revision_before": REVISION, "git_revision_after": NEXT_REVISION}
    assert events[3].items() >= {**both, **report, **revisions, "outcome": "exited"}.items()


def test_a_call_to_an_unusable_upstream_counts_as_failed(shared):
    run = start(shared, "down")
    assert status_of(shared, run, "GET", "down.test/") == 502
    assert end(shared, run).items() >= {"calls": 1, "refused": 0, "failed": 1}.items()


def test_a_run_whose_token_was_revoked_still_gets_its_end(shared):
    run = start(shared, "api")
    shared.revoke(run)
    end(shared, run, exit_status=0)
    assert len(shared.audit(token_id=run.id, type="run.ended")) == 1


def test_values_and_placeholders_are_masked_in_what_a_run_reports(shared):
    token = shared.issue("api")
    words = ["curl", f"-HKey: {shared.value}é", token.placeholder(), ""]
    run = start(shared, "api", command=words)
    end(shared, run, changed_paths=[f"{shared.value}.txt"])
    stars = "*" * len(shared.value)
    (ended,) = shared.audit(token_id=run.id, type="run.ended")
    assert ended["command"] == ["curl", f"-HKey: {stars}é", "lcp_" + "*" * 32, ""]
    assert ended["changed_paths"] == [f"{stars}.txt"]


def test_a_value_is_masked_in_a_runs_folder_and_in_the_subject_that_its_program_gave(shared):
    value, stars = shared.value, "*" * len(shared.value)
    run = start(shared, "api", command=[f"./{value}"], subject=value, folder=f"/src/{value}")
    end(shared, run)
    (ended,) = shared.audit(token_id=run.id, type="run.ended")
    assert (ended["subject"], ended["folder"]) == (stars, f"/src/{stars}")


@pytest.mark.parametrize("role", ["agent", "admin"])
def test_a_remote_run_is_recorded_alike_whether_or_not_it_guesses_a_value(shared, role):
    scopes = {"scopes": ["api"]} if role == "agent" else {}
    key = add_identity(shared, f"remote-{role}", role, **scopes)
    guesses = [shared.value, "x" * len(shared.value)]
    run = start(shared, "api", key=key, command=["agent", *guesses], folder="/src")
    end(shared, run, key=key, changed_paths=guesses)
    (ended,) = shared.audit(token_id=run.id, type="run.ended")
    masked = ["*" * len(shared.value)] * 2
    assert (ended["command"], ended["changed_paths"]) == (["agent", *masked], masked)
    assert ended["folder"] == "/src"


def test_a_summary_masks_the_value_of_a_secret_that_the_run_does_not_hold(shared):
    value = shared.add_secret("unheld", "unheld.test")
    shared.leaks.forget(value)  # the injector never had it, so the request's record does
    run = start(shared, "api:read")
    assert status_of(shared, run, "PUT", f"api.test/{value}") == 403
    (refusal,) = end(shared, run)["refusals"]
    assert (refusal["path"], refusal["remedy"]) == ("/" + "*" * len(value), None)


def test_an_agent_has_its_own_runs_alone(shared):
    key = add_identity(shared, "ci", "agent", scopes=["api:read"])
    body = {"scopes": ["api:read"], "command": ["a"], "sandboxed": True}
    confined = shared.api("POST", "/v1/runs", body, key=key)
    assert confined["run_socket"] is None
    for foreign in (start(shared, "api"), shared.issue("api")):
        refused(shared.call("POST", f"/v1/runs/{foreign.id}/end", key=key), 404, "not_found")
    refused(shared.call("POST", f"/v1/runs/{foreign.id}/end"), 404, "not_found", "not a run's")

    run = start(shared, "api:read", key=key)
    assert (run["run_socket"], run["proxy_url"]) == (None, "http://gateway.test:3128")
    assert status_of(shared, run, "GET", "other.test/") == 403
    assert "other:read" not in str(end(shared, run, key=key))


def test_the_advertised_url_is_for_tokens_that_leave_the_machine(shared):
    assert shared.issue("api")["proxy_url"] == "http://gateway.test:3128"
    run = start(shared, "files")
    assert run["proxy_url"] == shared.proxy_url()
    assert run["destinations"] == ["files.test:8443", "inner.test", "pin.test:444"]


@pytest.mark.parametrize("url", ["gateway:1", "ftp://a", "http://a/b", "http://u@a", "http://a?"])
def test_an_advertised_url_is_an_origin(locum, url):
    locum.configure("injector.advertise_url", url)
    assert "'advertise_url' must be" in locum.run("locum-broker", check=False).stderr


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("", {"command": []}),
        ("", {"command": [1]}),
        ("", {"command": ["a"] * 1001}),
        ("", {"git_revision": "main"}),
        ("/end", {"outcome": "abandoned"}),
        ("/end", {"exit_status": 256}),
        ("/end", {"usage": {"disk": 1}}),
        ("/end", {"usage": {"cpu_ms": -1}}),
        ("/end", {"changed_paths": ["a"] * 1001}),
    ],
)
def test_a_bad_report_is_refused_and_changes_nothing(shared, route, body):
    run = start(shared, "api")
    before = shared.api("GET", "/v1/tokens?state=active")
    if route:
        response = shared.call("POST", f"/v1/runs/{run.id}/end", body)
    else:
        response = shared.call("POST", "/v1/runs", {"scopes": ["api"], "command": ["a"], **body})
    refused(response, 400, "invalid_request", *body)
    assert shared.api("GET", "/v1/tokens?state=active") == before


@pytest.mark.parametrize(
    ("method", "url", "command", "flags"),
    [
        ("POST", "api.test/notes", "", "--scope|api:notes"),
        ("GET", "other.test/", "", "--scope|other:read"),
        ("PUT", "other.test/", "", "--scope|other"),
        ("GET", "files.test:8443/", "", "--scope|files"),
        ("GET", "new.test/a", "scope|add|new.test|--allow|GET new.test", "--scope|new.test"),
        (
            "PUT",
            "api.test/a'b",
            "scope|add|api:extra|--secret|api|--allow|PUT api.test/a'b",
            "--scope|api:extra",
        ),
        (
            "GET",
            "git.test/r.git/info/refs?service=git-receive-pack",
            "scope|add|git:extra|--secret|git|--allow|POST git.test/r.git/git-receive-pack",
            "--scope|git:extra",
        ),
        ("GET", "api.test/pay/1", "scope|edit|api:read|--remove-deny|api.test/pay/**", ""),
        ("GET", "api.test/keys", "secret|rotate|api|--lift|api.test/keys", ""),
    ],
)
def test_a_refusal_comes_with_the_narrowest_remedy(shared, method, url, command, flags):
    run = start(shared, "api:read", "git:read")
    assert [status_of(shared, run, method, url) for _ in range(2)] == [403, 403]
    (refusal,) = end(shared, run)["refusals"]
    assert (refusal["code"], refusal["count"]) == ("scope_denied", 2)
    assert "|".join(refusal["remedy"]["command"][1:]) == command
    assert "|".join(refusal["remedy"]["flags"]) == flags


def test_a_remedy_names_the_preset_for_a_host_that_has_no_secret_yet(shared):
    run = start(shared, "api:read")
    assert status_of(shared, run, "GET", "api.openai.com/v1/models") == 403
    assert "preset show openai" in end(shared, run)["refusals"][0]["remedy"]["hint"]


@pytest.mark.parametrize(
    ("url", "preset"),
    [
        ("new.test/simple/requests/", "pip"),
        ("npm.test/left-pad", "npm"),
        ("crates.test/config.json", "cargo"),
        ("new.test/example.com/m/@v/list", "go"),
        ("new.test/debian/dists/stable/InRelease", "apt"),
        ("new.test/about", None),
        ("api.test/pay/simple/", None),
    ],
)
def test_a_remedy_names_the_preset_for_a_package_download(shared, url, preset):
    run = start(shared, "api:read")
    assert status_of(shared, run, "GET", url) == 403
    hint = end(shared, run)["refusals"][0]["remedy"]["hint"]
    assert f"'locum scope add {preset} --preset {preset}'" in hint if preset else hint is None


@pytest.mark.parametrize(
    ("rules", "narrow"),
    [
        ({"allow": ["POST api.test/chat json.model=small"]}, []),
        ({"allow": ["api.test"], "deny": ["api.test/chat graphql.field=makeKey"]}, []),
        ({"allow": ["api.test"]}, ["POST api.test/chat json.model=small"]),
    ],
)
def test_no_remedy_drops_a_condition(shared, rules, narrow):
    shared.add_scope("picky", secret="api", **rules)
    run = start(shared, "picky", allow=narrow)
    assert status_of(shared, run, "POST", "api.test/chat", body=b'{"model": "large"}') == 403
    remedy = end(shared, run)["refusals"][0]["remedy"]
    shared.api("DELETE", "/v1/scopes/picky")
    assert remedy["command"] == remedy["flags"] == [] and "looks inside" in remedy["hint"]


def test_an_agent_cannot_get_a_wide_rule_suggested(shared):
    run = start(shared, "api:read")
    for method, url in [("PUT", "api.test/**"), ("PUT", "api.test/a/../b"), ("TRACE", "api.test/")]:
        assert status_of(shared, run, method, url) == 403
    assert [refusal["remedy"] for refusal in end(shared, run)["refusals"]] == [None] * 3


def test_remedies_for_narrowing_credentials_and_addresses(shared):
    run = start(shared, "api:read", "files", allow=["api.test/a", "inner.test"])
    status_of(shared, run, "GET", "api.test/b")
    status_of(shared, run, "GET", "api.test/a", headers={"Authorization": "Bearer someone-elses"})
    status_of(shared, run, "GET", "inner.test/")
    remedies = {refusal["code"]: refusal["remedy"] for refusal in end(shared, run)["refusals"]}
    assert remedies["scope_denied"]["flags"] == ["--allow", "GET api.test/b"]
    passing = ["api:read", "--foreign-credentials", "pass"]
    assert remedies["foreign_credential"]["command"][3:] == passing
    assert "allow_private" in remedies["address_blocked"]["hint"]


def test_a_summary_is_bounded_and_new_scopes_get_names_of_their_own(shared):
    run = start(shared, "api:read")
    for number in range(105):
        assert status_of(shared, run, "PUT", f"api.test/{number}") == 403
    summary = end(shared, run)
    assert (summary["calls"], summary["refused"]) == (105, 105)
    assert len({refusal["remedy"]["flags"][1] for refusal in summary["refusals"]}) == 100


def test_matching_says_where_and_is_audited(shared):
    long = fresh_secret()
    parts = [{"name": "user"}, {"name": "key"}]
    slots = [{"type": "query", "name": name, "template": f"{{{name}}}"} for name in ("user", "key")]
    shared.add_secret(
        "pair", "p.test", value={"user": "bot", "key": long}, parts=parts, slots=slots
    )
    texts = ["robot", "bot", f"é{long}{long}", long[:-1], ""]
    matches = shared.api("POST", "/v1/match", {"texts": texts})["matches"]
    assert sorted(tuple(match.values()) for match in matches) == [
        (1, 0, 3, "pair", "user"),
        (2, 2, len(long), "pair", "key"),
        (2, 2 + len(long), len(long), "pair", "key"),
    ]
    (event,) = shared.audit(type="secret.matched")
    assert (event["texts"], event["secrets"]) == (5, ["pair"])
