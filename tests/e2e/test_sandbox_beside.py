"""Sandboxes under LOCUM_URL, which a remote injector on their own machine serves."""

import json
import shutil
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from harness import TIMEOUT, wait_until
from harness.daemon import Token
from harness.remote import Remote
from harness.workloads import WorkloadIssuer

RUN = ("run", "--scope", "api")
CURL = 'curl -sS -H "Authorization: Bearer $API_KEY" https://api.test/'
LOGINS = {"LOCUM_KEY_FILE": "ci:1.key", "LOCUM_OIDC_TOKEN_FILE": "job:1.jwt"}


@pytest.fixture(scope="module")
def fleet(module_user_locum):
    """A broker with no injector. The injector's folder is the user's LOCUM_HOME."""
    locum = module_user_locum
    locum.upstream = locum.mock("api.test")
    locum.issuer = WorkloadIssuer(locum)
    locum.configure("injector.listen", None)
    pair = str(shutil.copy(locum.ca.issue("127.0.0.1"), locum.root))
    locum.configure("link.tls", {"cert_file": pair, "key_file": pair})
    locum.edge = Remote(locum, scopes=["api", "broker"])
    locum.key_file = shutil.move(locum.edge.home / "injector.key", locum.work / "edge.key")
    locum.edge.config["join"] |= {
        "key_file": str(locum.key_file),
        "ca_file": str(shutil.copy(locum.ca.file, locum.work / "roots.pem")),
    }
    locum.edge.start()
    locum.value = locum.add_secret("api", "api.test", env=["API_KEY"])
    locum.add_secret("bank", "bank.test")
    locum.url = locum.status()["api_url"]
    locum.add_scope("broker", allow=[locum.url])
    scopes = ("api", "bank", "broker")
    locum.issuer.trust("job", scopes)
    ci = locum.api("POST", "/v1/identities", {"name": "ci", "role": "agent", "scopes": scopes})
    (locum.work / LOGINS["LOCUM_KEY_FILE"]).write_text(ci["key"])
    (locum.work / LOGINS["LOCUM_OIDC_TOKEN_FILE"]).write_text(locum.issuer.token())
    return locum


def remote(fleet, login="LOCUM_KEY_FILE"):
    return {
        "HOME": str(fleet.root / "user"),
        "LOCUM_HOME": str(fleet.edge.home),
        "LOCUM_URL": fleet.url,
        login: str(fleet.work / LOGINS[login]),
    }


def start(fleet, script, login="LOCUM_KEY_FILE"):
    """Returns the process, and the token that its command was given."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    argv = ("locum", *RUN, "sh", "-c", f"echo $LOCUM_TOKEN; {script}")
    child = fleet.spawn(*argv, env=remote(fleet, login), **pipes)
    string = child.stdout.readline().strip()
    assert string.startswith("lcm_")
    return child, Token(id=fleet.audit(type="run.started")[-1]["token_id"], token=string)


def state(fleet, token_id):
    return fleet.api("GET", f"/v1/tokens/{token_id}")["state"]


@pytest.mark.parametrize("login", LOGINS)
def test_a_run_is_served_recorded_and_ended(fleet, login):
    script = f"{CURL}direct --noproxy '*' && {CURL}proxied && touch {login}; exit 3"
    result = fleet.cli(*RUN, "--json", "sh", "-c", script, env=remote(fleet, login), check=False)
    summary = json.loads(result.stderr)
    assert (result.returncode, summary["changed_paths"]) == (3, [login])
    assert fleet.upstream.last.header("Authorization") == f"Bearer {fleet.value}"
    ended = fleet.audit(type="run.ended")[-1]
    assert (ended["sandboxed"], ended["outcome"]) == (True, "exited")
    calls = fleet.audit(type="request", token_id=ended["token_id"])
    assert [(c["path"], c["injector"]) for c in calls] == [
        ("/direct", "edge"),
        ("/proxied", "edge"),
    ]
    assert state(fleet, ended["token_id"]) == "revoked"


@pytest.mark.parametrize("login", LOGINS)
def test_the_token_works_only_inside_and_ends_with_a_killed_run(fleet, login):
    child, token = start(fleet, "read _", login)
    proxy = fleet.edge.proxy_url(token)
    outside = fleet.run("curl", "-sS", "--proxy", proxy, "http://api.test/").stdout
    assert "sandbox" in json.loads(outside)["code"]
    child.send_signal(signal.SIGKILL)
    child.communicate(timeout=TIMEOUT)
    (ended,) = wait_until(lambda: fleet.audit(type="run.ended", token_id=token.id), "its end")
    assert (ended["outcome"], state(fleet, token.id)) == ("abandoned", "revoked")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_outlives_its_injector(fleet, number):
    child, _ = start(fleet, f"read _; {CURL} -f")
    fleet.edge.stop(number)
    fleet.edge.start()
    child.communicate("\n", TIMEOUT)
    assert child.returncode == 0


@pytest.mark.parametrize("login", LOGINS)
def test_the_command_gets_no_key_and_none_of_the_injectors_files(fleet, login):
    env, home = remote(fleet, login), fleet.edge.home
    script = f"""cat {LOGINS[login]} edge.key; find {home} -mindepth 1 ! -type d
        env | grep -E 'LOCUM_(URL|KEY|OIDC)'; echo more >>roots.pem || ls {home.parent}"""
    assert (home / "run/run.sock").is_socket()
    shown = fleet.cli(*RUN, "--read", fleet.logs, "sh", "-c", script, env=env).stdout
    assert set(shown.split()) == {path.name for path in fleet.logs.iterdir()}


@pytest.mark.parametrize(
    ("given", "script"), [("<(cat job:1.jwt)", ""), ("/dev/fd/7 7<job:1.jwt", "cat job:1.jwt")]
)
def test_an_oidc_token_on_a_descriptor_is_not_inherited(fleet, given, script):
    line = f"locum run --scope api --oidc-token-file {given} -- sh -c 'ls /proc/$$/fd; {script}'"
    assert fleet.run("bash", "-c", line, env=remote(fleet)).stdout.split() == ["0", "1", "2"]


def test_a_login_that_the_command_could_reopen_is_refused(fleet):
    line = "locum run --scope api --oidc-token-file /dev/stdin cat /dev/stdin <job:1.jwt"
    result = fleet.run("sh", "-c", line, env=remote(fleet), check=False)
    assert (result.returncode, result.stdout) == (1, "") and "pipe it in" in result.stderr


def test_the_broker_is_out_of_reach_even_with_a_scope_for_it(fleet):
    port = urlsplit(fleet.url).port
    script = f"curl -sS --noproxy '' http://127.0.0.1:{port}/v1/status"
    result = fleet.cli("run", "--scope", "broker", "sh", "-c", script, env=remote(fleet))
    assert json.loads(result.stdout)["code"] == "address_blocked"


def test_env_files_cannot_be_searched_so_they_look_empty_unless_named(fleet):
    folder = fleet.work / "project"
    folder.mkdir()
    files = {".env": f"KEY={fleet.value}\n", ".env.example": "KEY=\n", "ci.env": "A=1\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
    result = fleet.cli(*RUN, "--read", "ci.env", "cat", *files, env=remote(fleet), cwd=folder)
    shutil.rmtree(folder)
    assert result.stdout == "KEY=\nA=1\n"
    assert result.stderr.count("will look empty") == 1


def test_a_scope_outside_the_enrolment_stops_the_run_before_it_starts(fleet):
    result = fleet.cli(*RUN, "--scope", "bank", "echo", "ran", env=remote(fleet), check=False)
    assert (result.returncode, result.stdout) == (1, "") and "not enrolled" in result.stderr
    assert state(fleet, fleet.audit(type="run.ended")[-1]["token_id"]) == "revoked"


def test_with_no_injector_it_says_what_to_start_and_takes_no_token(fleet):
    before = len(fleet.audit(type="run.started"))
    home = fleet.root / "stopped"
    home.mkdir()
    shutil.copy(fleet.edge.home / "config.json", home)
    env = remote(fleet) | {"LOCUM_HOME": str(home)}
    result = fleet.cli(*RUN, "echo", "ran", env=env, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Start 'locum-injector'" in result.stderr
    assert len(fleet.audit(type="run.started")) == before
