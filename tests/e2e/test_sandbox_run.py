"""A sandboxed run from start to end: its token, its record, its summary and its profile."""

import json
import shlex
import subprocess

import pytest
from harness import BIN, TIMEOUT, wait_until

RUN = ("run", "--scope", "api:read")
CURL = ("curl", "-sS", "-o", "/dev/null", "-w", "%{http_code} ")


@pytest.fixture(scope="module")
def shared(module_user_locum):
    locum = module_user_locum
    locum.env["HOME"] = str(locum.root / "user")
    (locum.root / "user").mkdir()
    locum.upstream = locum.mock("api.test", "files.test")
    locum.value = locum.add_secret("api", "api.test", env=["API_KEY"])
    locum.add_scope("api:read", secret="api", allow=["GET api.test"])
    return locum


def folder(locum, name):
    path = locum.work / name
    path.mkdir()
    return path


def last_end(locum):
    return locum.audit(type="run.ended")[-1]


def test_a_run_is_recorded_and_its_token_revoked(shared):
    repo = folder(shared, "repo")
    identity = {f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")}
    options = {"cwd": repo, "env": {**identity, "EMAIL": "test@example.com"}}
    setup = "git init -q; touch old same; git add .; git commit -qm one; git rev-parse HEAD"
    before = shared.run("sh", "-ec", setup, **options).stdout.strip()
    script = """curl -fsS -o /dev/null https://api.test/
        git rm -q old; git commit -qm two; touch new; git rev-parse HEAD; exit 3"""
    result = shared.cli(*RUN, "sh", "-ec", script, shared.value, check=False, **options)

    ended = last_end(shared)
    expected = {
        "command": ["sh", "-ec", script, "*" * len(shared.value)],
        "folder": str(repo),
        "sandboxed": True,
        "outcome": "exited",
        "exit_status": 3,
        "git_revision_before": before,
        "git_revision_after": result.stdout.strip(),
        "changed_paths": ["new", "old"],
        "changed_paths_complete": True,
    }
    assert {key: ended[key] for key in expected} == expected
    assert ended["usage"]["peak_memory_bytes"] > 0
    assert result.returncode == 3
    assert result.stderr == f"locum: run {ended['token_id']}: 1 call, 0 refused; 2 paths changed\n"
    assert shared.upstream.last.header("Authorization") == f"Bearer {shared.value}"
    assert shared.api("GET", f"/v1/tokens/{ended['token_id']}")["state"] == "revoked"
    row = shared.cli("audit", "list", "--type=run.ended", "--token", ended["token_id"]).stdout
    assert "exit 3" in row
    assert "-- sh -ec 'curl -fsS" in row


def test_following_the_summary_allows_what_was_refused(shared):
    requests = [
        ("https://files.test/a",),
        ("https://files.test/b",),
        ("-XPUT", "https://api.test/it's;$(touch${IFS}owned)", "--globoff"),
    ]
    script = "\n".join(shlex.join(CURL + request) for request in requests)
    result = shared.cli(*RUN, "sh", "-c", script)
    assert result.stdout == "403 " * 3
    assert "3 calls, 3 refused\n  scope_denied: GET files.test/a and 1 more like" in result.stderr

    flags = []
    for line in result.stderr.splitlines():
        label, _, words = line.strip().partition(": ")
        if label == "To allow it":
            shared.run("sh", "-c", words)
        elif label == "Then run with":
            flags += shlex.split(words)
    assert shared.cli(*RUN, *flags, "sh", "-c", script).stdout == "200 " * 3
    assert not (shared.work / "owned").exists()


def test_a_summary_is_short_and_safe_for_a_terminal(shared):
    paths = [f"/{number}\u202e\x9b{'x' * 300}" for number in range(12)]
    calls = [("--next", "-sXPUT", "--request-target", path, "https://api.test") for path in paths]
    said = shared.cli(*RUN, "curl", *[word for call in calls for word in call][1:]).stderr
    assert "12 calls, 12 refused" in said
    assert said.isascii()
    assert len(said.splitlines()) <= 32


def test_the_summary_as_json_or_not_at_all(shared):
    result = shared.cli(*RUN, "--json", *CURL, "-XPOST", "https://api.test/x")
    summary = json.loads(result.stderr)
    assert (result.stdout, summary["exit_status"], summary["refused"]) == ("403 ", 0, 1)
    assert summary["refusals"][0]["path"] == "/x"
    assert shared.cli(*RUN, "--quiet", *CURL, "-XPOST", "https://api.test/x").stderr == ""


def test_a_value_that_the_command_found_is_not_in_its_summary_or_the_audit(shared):
    project = folder(shared, "careless")
    (project / "notes").write_text(shared.value)
    script = 'v=$(cat notes); touch "$v-$v"; curl -so /dev/null "https://files.test/$v"'
    summary = json.loads(shared.cli(*RUN, "--json", "sh", "-c", script, cwd=project).stderr)
    stars = "*" * len(shared.value)
    assert summary["changed_paths"] == [f"{stars}-{stars}"]
    (request,) = shared.audit(type="request", token_id=summary["id"])
    assert request["path"] == summary["refusals"][0]["path"] == f"/{stars}"


def test_a_timeout_is_said_and_recorded(shared):
    result = shared.cli(*RUN, "--quiet", "--timeout=1s", "sleep", "600", check=False)
    assert (result.returncode, last_end(shared)["outcome"]) == (124, "timed_out")
    assert "--timeout of 1s" in result.stderr


@pytest.mark.parametrize("flags", [(), ("--no-sandbox",)])
def test_a_killed_run_loses_its_token(shared, flags):
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    env = {"TMPDIR": str(folder(shared, f"tmp{len(flags)}"))}
    run = shared.spawn(BIN / "locum", *RUN, *flags, "sh", "-c", "echo; cat", env=env, **pipes)
    assert run.stdout.readline() == b"\n"
    token = shared.audit(type="run.started")[-1]["token_id"]
    run.kill()
    wait_until(lambda: shared.audit(type="run.ended", token_id=token), "the run's end")
    assert last_end(shared).items() >= {"outcome": "abandoned", "exit_status": None}.items()
    assert shared.api("GET", f"/v1/tokens/{token}")["state"] == "revoked"
    run.communicate(timeout=TIMEOUT)


def test_a_run_that_cannot_start_runs_nothing_and_is_ended(shared):
    result = shared.cli(*RUN, "--read", "absent", "touch", "ran", check=False)
    assert (result.returncode, last_end(shared)["outcome"]) == (1, "failed")
    assert "absent" in result.stderr
    assert not (shared.work / "ran").exists()
    assert shared.api("GET", "/v1/tokens?state=active")["items"] == []


def test_any_command_line_fits_the_record(shared):
    words = ["\udcff", "\x01" * 100_000, "\x01" * 100_000, "last"]
    assert shared.cli(*RUN, "sh", "-c", "echo $#", *words).stdout == "3\n"
    assert last_end(shared)["command"][3:] == ["?", words[1], "[2 more words]"]


def test_a_profile_saves_flags_and_the_command_line_adds_to_them(shared):
    (shared.root / "user/todo").write_text("rest ")
    profile = {
        "scope": "api:read",
        "read": ["~/todo"],
        "env": ["A=saved", "B=saved"],
        "subject": "saved",
        "ttl": 120,
        "quiet": True,
    }
    shared.configure("profiles", {"coder": profile, "broken": {"colour": 1}})
    flags = ("--profile=coder", "--scope=api", "--subject=typed", "--env=B=typed")
    script = "cat ~/todo; echo $A $B"
    result = shared.cli("run", *flags, "sh", "-c", script)
    assert (result.stdout, result.stderr) == ("rest saved typed\n", "")
    token = shared.api("GET", f"/v1/tokens/{last_end(shared)['token_id']}")
    assert sorted(token["scopes"]) == ["api", "api:read"]
    assert (token["subject"], token["ttl_seconds"]) == ("typed", 120)


@pytest.mark.parametrize(
    ("profiles", "message"),
    [
        ({}, "no profile of that name"),
        ({"other": {}}, "It has: other."),
        ({"p": []}, "profiles: p: it must be an object"),
        ({"p": {"scopes": ["a"]}}, "unknown key 'scopes'"),
        ({"p": {"no-sandbox": True}}, "cannot be saved"),
        ({"p": {"profile": "p"}}, "cannot be saved"),
        ({"p": {"scope": [{}]}}, "'scope' must be a list of strings"),
        ({"p": {"home": ["a"]}}, "'home' must be a string"),
        ({"p": {"quiet": "yes"}}, "true or false"),
        ({"p": {"timeout": "soon"}}, "profiles: p: --timeout takes a duration"),
        ({"p": {"scope": "a", "memory": "lots"}}, "--memory: "),
        ({"p": {}}, "needs --scope"),
    ],
)
def test_a_bad_profile_is_named_and_starts_nothing(locum, profiles, message):
    locum.configure("profiles", profiles)
    result = locum.cli("run", "--profile=p", "true", check=False)
    assert result.returncode != 0
    assert message in result.stderr
    assert not locum.pids
