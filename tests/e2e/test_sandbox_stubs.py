"""Stub files and default variables: in a sandbox, without one, and from `token issue`."""

import json
import shutil
from pathlib import Path

import pytest
from contract import add_identity, checked
from cryptography.hazmat.primitives.serialization import PrivateFormat, load_pem_private_key
from harness import BIN, TIMEOUT, bearer, fresh_secret
from harness.google import EMAIL, TOKEN_URL, Google
from harness.jwts import private_pem, rsa_key

FILE = {
    "path": ".acme/login.json",
    "env": {"ACME_HOME": ".acme"},
    "keep": ["settings", "absent"],
    "json": {"key": "{value}", "unset": "{mint.absent}", "list": ["{mint.absent}", 1, "a{b}"]},
}
ACME = {
    "parts": [{"env": ["ACME_KEY"]}],
    "hosts": [{"host": "api.test"}],
    "stubs": {"files": [FILE], "defaults": [{"env": ["ACME_A", "ACME_B"], "value": "plain"}]},
}
SHOW = 'echo "$ACME_HOME" "$ACME_KEY"; cat "$ACME_HOME/login.json"'
REAL = '{"key": "a login of the user\'s own"}'


def save_preset(locum, name, preset):
    (locum.home / "presets").mkdir(exist_ok=True)
    (locum.home / f"presets/{name}.json").write_text(json.dumps(preset))


@pytest.fixture(scope="module")
def shared(module_user_locum):
    locum = checked(module_user_locum)
    google = Google(locum)
    save_preset(locum, "acme", ACME)
    locum.add_secret("acme")
    locum.add_secret("twin", preset="acme", env=["TWIN_KEY"])
    google.add_secret("gcp")
    keys = {"access_key_id": fresh_secret("AKIA"), "secret_access_key": fresh_secret()}
    locum.add_secret("s3", "s3.test", value=keys, kind="aws", mint={"region": "eu-west-3"})
    return locum


@pytest.fixture
def locum(shared):
    (shared.work / "project").mkdir()
    yield shared
    for path in [*shared.work.iterdir(), shared.home / "data/homes"]:
        shutil.rmtree(path, ignore_errors=True)


def run(locum, script, *flags, scope="acme", **options):
    options = {"cwd": locum.work / "project", **options}
    return locum.cli("run", "--scope", scope, *flags, "--", "sh", "-ec", script, **options)


def folder_shown(result):
    """Checks what SHOW printed, and returns where the stub was."""
    first, content = result.stdout.splitlines()[:2]
    folder, placeholder = first.split()
    assert json.loads(content) == {"key": placeholder, "list": [1, "a{b}"]}
    return Path(folder)


def write_real_login(folder):
    (folder / ".acme").mkdir(parents=True)
    (folder / ".acme/login.json").write_text(REAL)
    return folder / ".acme/login.json"


def test_in_a_sandbox_it_is_in_the_home_folder_private_and_writable(locum):
    real = write_real_login(locum.work)
    result = run(
        locum, SHOW + "; cd $ACME_HOME; stat -c %a login.json; echo new >login.json; cat *"
    )
    assert folder_shown(result) == real.parent
    assert result.stdout.splitlines()[2:] == ["600", "new"]
    assert real.read_text() == REAL


def test_it_counts_against_the_scratch_space(locum):
    script = "head -c 20M /dev/zero >$ACME_HOME/login.json"
    assert "No space left" in run(locum, script, "--scratch", "8M", check=False).stderr


def test_a_kept_home_keeps_all_but_the_stub(locum):
    kept = locum.home / "data/homes/work/.acme"
    folder_shown(run(locum, SHOW + "; echo 1 >$ACME_HOME/history", "--home", "work"))
    assert [path.name for path in kept.iterdir()] == ["history"]

    (kept / "login.json").write_text(REAL)
    folder_shown(run(locum, SHOW + "; echo new >$ACME_HOME/login.json", "--home", "work"))
    assert (kept / "login.json").read_text() == REAL


def test_what_a_killed_run_left_in_a_kept_home_goes_with_the_next(locum):
    command = ("sh", "-c", "echo ready; read line")
    argv = (BIN / "locum", "run", "--scope", "acme", "--home", "work", "--", *command)
    child = locum.spawn(*argv, cwd=locum.work / "project", stdin=-1, stdout=-1)
    assert child.stdout.readline() == b"ready\n"
    child.kill()
    child.communicate(timeout=TIMEOUT)
    left = locum.home / "data/homes/work/.acme/login.json"
    assert json.loads(left.read_text()) == {}
    folder_shown(run(locum, SHOW, "--home", "work"))
    assert not left.exists()


@pytest.mark.parametrize(
    "script",
    [
        "ln -s {0} ~/.acme",
        "mkdir ~/.acme; ln -s {0}/x ~/.acme/login.json",
        "mkdir -p ~/.acme/login.json",
    ],
)
def test_what_is_in_its_way_in_a_kept_home_is_named_and_not_followed(locum, script):
    outside = locum.work / "outside"
    outside.mkdir()
    run(locum, script.format(outside), "--home", "work", scope="s3")
    result = run(locum, "true", "--home", "work", check=False)
    assert result.returncode != 0 and "is in the way" in result.stderr
    assert list(outside.iterdir()) == []


def test_where_the_users_own_folder_is_shown_it_goes_elsewhere(locum):
    assert folder_shown(run(locum, SHOW, cwd=locum.work)) == Path("/run/locum-stubs/.acme")
    assert not (locum.work / ".acme").exists()
    real = write_real_login(locum.work)
    assert folder_shown(run(locum, SHOW, "--write", "~/.acme")) == Path("/run/locum-stubs/.acme")
    assert real.read_text() == REAL


def test_it_takes_the_place_of_a_login_that_is_hidden(locum):
    locum.api("POST", "/v1/secrets", {"name": "codex", "value": {}})
    own = locum.work / ".codex"
    own.mkdir()
    (own / "auth.json").write_text(REAL)
    (own / "config.toml").write_text("settings\n")
    script = 'cd "$CODEX_HOME"; cat config.toml auth.json; echo new >auth.json'
    settings, login = run(locum, script, "--write", own, scope="codex").stdout.splitlines()
    assert settings == "settings" and json.loads(login)["tokens"]["access_token"][:4] == "lcp_"
    assert (own / "auth.json").read_text() == REAL


@pytest.mark.parametrize("moved", [False, True])
def test_without_a_sandbox_it_is_in_a_folder_that_ends_with_the_run(locum, moved):
    real = write_real_login(locum.work / "elsewhere" if moved else locum.work)
    (real.parent / "settings").mkdir()
    (real.parent / "settings/theme").write_text("dark\n")
    script = SHOW + "; cd $ACME_HOME; ls; cat settings/theme; echo new >login.json; mkdir -p a/b"
    result = run(
        locum, script, "--no-sandbox", env={"ACME_HOME": str(real.parent) if moved else None}
    )
    assert not folder_shown(result).parent.exists()
    assert result.stdout.splitlines()[2:] == ["login.json", "settings", "dark"]
    assert real.read_text() == REAL and (real.parent / "settings/theme").exists()


def test_without_a_sandbox_a_killed_runs_folder_goes_with_the_next_run(locum):
    def start():
        command = ("sh", "-c", 'echo "$ACME_HOME"; read line')
        argv = (BIN / "locum", "run", "--no-sandbox", "--scope", "acme", "--", *command)
        child = locum.spawn(*argv, cwd=locum.work / "project", stdin=-1, stdout=-1)
        return child, Path(child.stdout.readline().decode().strip())

    (live, kept), (killed, left) = start(), start()
    killed.kill()
    killed.communicate(timeout=TIMEOUT)
    assert left.exists()
    run(locum, "true", "--no-sandbox")
    assert (kept / "login.json").exists() and not left.parent.exists()
    live.communicate(b"\n", timeout=TIMEOUT)


def test_without_a_sandbox_or_a_folder_for_them_the_run_says_so(locum):
    key = locum.work / "ci.key"
    key.write_text(add_identity(locum, "homeless", "agent", scopes=["acme"]))
    env = {"LOCUM_URL": locum.status()["api_url"], "LOCUM_KEY_FILE": str(key)}
    result = run(locum, "true", "--no-sandbox", env=env | {"LOCUM_HOME": "/x" * 3000}, check=False)
    assert result.returncode == 1 and "LOCUM_HOME" in result.stderr


def test_a_key_in_an_env_file_is_withheld(locum):
    pem = private_pem(rsa_key(""), PrivateFormat.TraditionalOpenSSL)
    one_line = pem.replace("\n", "\\n")
    (locum.work / "project/.env").write_text(f"A=\"{pem.strip()}\"\nB='{one_line}'\nC=kept\n")
    shown = run(locum, "cat .env").stdout
    assert shown.count("withheld-by-locum") == 2 and shown.endswith("\nC=kept\n")
    assert not [line for line in pem.splitlines()[1:-2] if line in shown]


@pytest.mark.parametrize("flags", [("--no-sandbox",), ("--env", "AWS_DEFAULT_REGION")])
def test_defaults_give_way_to_the_users_own_choice(locum, flags):
    script = 'echo "$AWS_REGION,$AWS_DEFAULT_REGION"'
    assert run(locum, script, *flags, scope="s3").stdout == "eu-west-3,eu-west-3\n"
    chosen = run(locum, script, *flags, scope="s3", env={"AWS_DEFAULT_REGION": "us-west-2"})
    assert chosen.stdout == ",us-west-2\n"


def test_googles_key_file_has_a_key_that_parses_and_the_placeholder(locum):
    script = (
        'cat "$GOOGLE_APPLICATION_CREDENTIALS"; echo $CLOUDSDK_AUTH_ACCESS_TOKEN $GCLOUD_PROJECT'
    )
    content, variables = run(locum, script, scope="gcp").stdout.splitlines()
    stub = json.loads(content)
    assert load_pem_private_key(stub.pop("private_key").encode(), None).key_size == 2048
    assert [stub["private_key_id"], stub["project_id"]] == variables.split()
    assert (stub["client_email"], stub["token_uri"]) == (EMAIL, TOKEN_URL)


def issue(locum, *flags, **options):
    return locum.cli("token", "issue", "--scope", "acme", *flags, **options)


def test_token_issue_writes_them_where_it_is_told(locum):
    assert "--stubs FOLDER" in issue(locum, "--format", "env").stderr
    assert f"export ACME_HOME={locum.work}/out/.acme\n" in issue(locum, "--stubs", "out").stdout
    lines = issue(locum, "--format", "docker", "--stubs", "out", "--stubs-at", "/stubs").stdout
    variables = dict(line.split("=", 1) for line in lines.splitlines())
    assert (variables["ACME_HOME"], variables["ACME_B"]) == ("/stubs/.acme", "plain")
    stub = locum.work / "out/.acme/login.json"
    assert json.loads(stub.read_text())["key"] == variables["ACME_KEY"]
    assert stub.stat().st_mode & 0o777 == 0o600
    assert issue(locum, "--stubs-at", "/stubs", check=False).returncode == 2
    assert issue(locum, "--stubs", "out", "--stubs-at", "stubs", check=False).returncode == 2


def test_token_issue_overwrites_no_real_login(locum):
    real = write_real_login(locum.work)
    result = issue(locum, "--stubs", locum.work, "--subject", "unlucky", check=False)
    assert result.returncode == 1 and "must not replace a real login" in result.stderr
    assert [
        t["state"]
        for t in locum.cli_lines("token", "list", "--state", "all", "--subject", "unlucky")
    ] == ["revoked"]

    issue(locum, "--stubs", "out")
    stub = locum.work / "out/.acme/login.json"
    stub.unlink()
    stub.symlink_to(real)
    issue(locum, "--stubs", "out")
    assert not stub.is_symlink()
    shutil.rmtree(stub.parent)
    stub.parent.symlink_to(real.parent)
    assert "cannot write" in issue(locum, "--stubs", "out", check=False).stderr
    assert real.read_text() == REAL


def test_two_secrets_cannot_share_a_stub(locum):
    response = locum.call("POST", "/v1/tokens", {"scopes": ["acme", "twin"]})
    assert response.status == 409 and "'acme' and 'twin' both need" in response.json()["detail"]


def test_a_child_gets_its_own_and_is_led_away_from_its_parents(locum):
    parent = locum.issue("acme")
    headers = {**dict(bearer(parent.string)), "Content-Type": "application/json"}
    child = locum.dial(None, ".locum", "base").request("POST", "/v1/tokens", headers, b"{}").json()
    assert json.loads(child["files"][0]["content"])["key"] == child["env"]["ACME_KEY"]
    assert child["env"]["ACME_HOME"] == "/nonexistent/.acme"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"stubs": []}, "stubs"),
        *(
            ({"stubs": {"files": [{**FILE, "path": path}]}}, "beneath the home folder")
            for path in ("/etc/passwd", "../x", "a/../../x", "a//b", "a/", "", "a b", "a" * 201)
        ),
        ({"stubs": {"files": [{**FILE, "env": {}}]}}, "needs 'env'"),
        ({"stubs": {"files": [{**FILE, "env": {"A": ".ac"}}]}}, "a folder above it"),
        ({"stubs": {"files": [{**FILE, "keep": ["../.ssh"]}]}}, "'keep' takes names"),
        ({"stubs": {"files": [{**FILE, "json": {"a": "{vaule}"}}]}}, "no hole {vaule}"),
        ({"stubs": {"files": [{**FILE, "json": {"a": {"$jwt": 1}}}]}}, "'$jwt' stands alone"),
        ({"stubs": {"files": [{**FILE, "json": {"a": "x" * 40000}}]}}, "at most 32768 bytes"),
        ({"stubs": {"files": [{**FILE, "json": {"a": [[[[[[[[1]]]]]]]]}}]}}, "nested more than"),
        ({"stubs": {"files": [FILE, FILE]}}, "two files need"),
        ({"stubs": {"defaults": [{"env": ["A=B"], "value": ""}]}}, "environment variables"),
        ({"refresh": {"urls": [7]}}, "refresh"),
        ({"refresh": {"answer": {"access_token": "x"}}}, "sets 'access_token'"),
    ],
)
def test_a_faulty_preset_is_refused_with_its_fault(locum, keys, complaint):
    save_preset(locum, "faulty", {"hosts": ACME["hosts"], **keys})
    response = locum.call("POST", "/v1/secrets", {"name": "faulty", "value": fresh_secret()})
    assert response.status == 400 and complaint in response.json()["detail"]
