"""locum run --no-sandbox, and token issue --keep-alive."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cli_terminal import Terminal
from harness import BIN, TIMEOUT, Authority, closed_port, fresh_secret, wait_until

RUN = ("run", "--scope", "api", "--no-sandbox")
CURL = 'curl -sS -o /dev/null -w "%{http_code}\\n" -H "Authorization: Bearer $API_KEY" https://api.test'
CA_VARIABLES = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CARGO_HTTP_CAINFO",
]

# Prints the name of each signal that it gets, until SIGTERM.
SIGNAL_PRINTER = """
import signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
raise SystemExit(7)
"""


@pytest.fixture
def api(locum):
    """The mock behind the secret `api`. The daemon is not started yet."""
    (locum.work / "tmp").mkdir()
    locum.env["TMPDIR"] = str(locum.work / "tmp")
    return locum.mock("api.test")


def add_secret(locum):
    return locum.add_secret("api", "api.test", env=["API_KEY"])


def assert_cleaned_up(locum):
    assert {token["state"] for token in locum.cli_lines("token", "list")} == {"revoked"}
    assert list((locum.work / "tmp").iterdir()) == []


def environment_of(locum, *args, env=None):
    output = locum.cli(*args, "--", "env", "-0", env=env).stdout
    return dict(item.split("=", 1) for item in output.split("\0")[:-1])


def spawn(locum, *args):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return locum.spawn(BIN / "locum", *args, text=True, **pipes)


def start_caller(locum, *flags):
    """A run, and a function that has its command make one request and returns the status."""
    run = spawn(locum, *RUN, *flags, "sh", "-c", f"while read go; do {CURL}; done")

    def call():
        print(file=run.stdin, flush=True)
        return int(run.stdout.readline())

    return run, call


def wait_for_renewals(locum, count):
    goal = len(locum.audit(type="token.renewed")) + count
    wait_until(lambda: len(locum.audit(type="token.renewed")) >= goal, "renewals")


def certificates(text):
    return re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.S)


def test_curl_and_requests_work_unchanged(locum, api):
    value = fresh_secret()
    locum.cli("secret", "add", "api", "--host", "api.test", "--env", "API_KEY", input=value)
    locum.cli("stop")
    assert locum.cli(*RUN, "--", "sh", "-c", CURL, env={"API_KEY": value}).stdout == "200\n"
    locum.cli(*RUN, "--", sys.executable, "-c", "import requests; requests.get('https://api.test')")
    assert [request.header("Authorization") for request in api.requests] == [f"Bearer {value}"] * 2
    assert locum.audit(type="request")[0]["subject"] == "sh"
    assert_cleaned_up(locum)


def test_the_environment(locum, api):
    value = add_secret(locum)
    inherited = {
        "API_KEY": value,
        "KEPT": "a=b c",
        "https_proxy": "http://elsewhere.test",
        "ALL_PROXY": "socks5://elsewhere.test",
        "no_proxy": "api.test,.test",
        "NO_PROXY": "*",
        "NPM_CONFIG_NOPROXY": "api.test",
    }
    env = environment_of(locum, *RUN, env=inherited)
    proxy = "http://locum:{}@{}:{}".format(env["LOCUM_TOKEN"], *locum.proxy)
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        assert env[name] == env[name.upper()] == proxy
    assert env["no_proxy"] == env["NO_PROXY"] == "localhost,127.0.0.1,::1"
    assert "NPM_CONFIG_NOPROXY" not in env
    assert env["API_KEY"].startswith("lcp_")
    assert (env["KEPT"], env["NODE_USE_ENV_PROXY"]) == ("a=b c", "1")
    assert len({env[name] for name in CA_VARIABLES}) == 1


def test_a_secrets_host_on_loopback_goes_through_the_proxy(locum):
    mock = locum.mock("http://unused.test")
    value = locum.add_secret("api", f"http://{mock.address}")
    assert environment_of(locum, *RUN)["no_proxy"] == "localhost,::1"
    locum.cli(*RUN, "curl", "-fsS", f"http://{mock.address}/")
    assert mock.last.header("Authorization") == f"Bearer {value}"


def test_an_identitys_key_is_not_passed_on(locum, api):
    add_secret(locum)
    key = locum.cli("identity", "add", "ci", "--role", "agent", "--scope", "api").stdout
    (locum.work / "ci.key").write_text(key)
    remote = {"LOCUM_URL": locum.status()["api_url"], "LOCUM_KEY_FILE": "ci.key"}
    env = environment_of(locum, *RUN, env=remote)
    assert "LOCUM_KEY_FILE" not in env
    assert key.strip() not in json.dumps(env)
    assert locum.cli(*RUN, "sh", "-c", CURL, env=remote).stdout == "200\n"
    assert_cleaned_up(locum)


def test_the_bundle_has_the_systems_roots_the_users_and_locums(locum, api, tmp_path):
    add_secret(locum)
    system = Path("/etc/ssl/certs/ca-certificates.crt")
    company = Authority(tmp_path).file.read_text()
    private_key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n"
    saved = (private_key + company.strip()).replace("\n", "\r\n").encode("utf-8-sig")
    (locum.work / "company.pem").write_bytes(saved)
    env = {
        "NODE_EXTRA_CA_CERTS": "company.pem",
        "REQUESTS_CA_BUNDLE": str(locum.ca.file),
        "SSL_CERT_FILE": str(system),
        "AWS_CA_BUNDLE": "missing.pem",
    }
    result = locum.cli(*RUN, "sh", "-c", 'cd /; cat "$SSL_CERT_FILE"', env=env)
    sources = system.read_text() + company + locum.ca.file.read_text() + locum.ca_file.read_text()
    assert sorted(certificates(result.stdout)) == sorted(set(certificates(sources)))
    assert "PRIVATE" not in result.stdout
    assert "left AWS_CA_BUNDLE out" in result.stderr


def test_one_process_verifies_a_terminated_host_and_a_tunnelled_one(locum, api):
    pinned = locum.mock("pinned.test")
    add_secret(locum)
    locum.add_scope("pinned", tunnel=["pinned.test"])
    urls = ("https://api.test", "https://pinned.test")
    env = {"CURL_CA_BUNDLE": str(locum.ca.file)}
    locum.cli(*RUN, "--scope", "pinned", "curl", "-fsS", *urls, env=env)
    assert (len(api.requests), len(pinned.requests)) == (1, 1)


def test_git_keeps_its_settings_and_uses_https(locum):
    locum.add_secret("github")
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Bot"}
    (locum.work / ".gitconfig").write_text("[credential]\nhelper = store\n")
    script = """git config user.name; git config credential.helper; git config http.version
        git ls-remote --get-url git@github.com:acme/app.git
        git ls-remote --get-url ssh://git@github.com/acme/app.git"""
    result = locum.cli("run", "--scope", "github:read", "--no-sandbox", "sh", "-c", script, env=env)
    url = "https://github.com/acme/app.git"
    assert result.stdout.splitlines() == ["Bot", "", "HTTP/1.1", url, url]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["true"], 0),
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["sh", "-c", "kill -PIPE $$"], 141),
        (["no-such-command"], 127),
        (["/etc/passwd"], 126),
    ],
)
def test_the_exit_status_is_the_commands(locum, api, command, status):
    add_secret(locum)
    result = locum.cli(*RUN, "--", *command, check=False)
    assert result.returncode == status
    assert (command[0] in result.stderr) == (status in (126, 127))
    assert_cleaned_up(locum)


def test_the_command_gets_its_words_its_input_and_no_stray_descriptor(locum, api):
    add_secret(locum)
    assert locum.cli(*RUN, "printf", "%s|", "--help", "--", "a b", "").stdout == "--help|--|a b||"
    assert locum.cli(*RUN, "cat", input="piped").stdout == "piped"
    listing = ("ls", "/proc/self/fd")
    assert locum.cli(*RUN, *listing).stdout == locum.run(*listing).stdout


def test_a_failure_before_the_command_runs_nothing_and_leaves_nothing(locum, api):
    add_secret(locum)
    for flags, env in [(("--scope", "absent"), {}), ((), {"GIT_CONFIG_COUNT": "many"})]:
        assert locum.cli(*RUN, *flags, "touch", "ran", env=env, check=False).returncode == 1
    assert not (locum.work / "ran").exists()
    assert_cleaned_up(locum)


def test_it_is_audited_as_a_run_and_says_only_what_was_refused(locum, api):
    add_secret(locum)
    assert locum.cli(*RUN, "sh", "-c", CURL).stderr == ""
    result = locum.cli(*RUN, "--allow", "api.test/a", "sh", "-c", CURL)
    assert "run with: --allow 'GET api.test/'" in result.stderr
    ends = [(end["sandboxed"], end["exit_status"]) for end in locum.audit(type="run.ended")]
    assert ends == [(False, 0)] * 2


def test_signals_are_passed_on(locum, api):
    add_secret(locum)
    run = spawn(locum, *RUN, sys.executable, "-c", SIGNAL_PRINTER)
    assert run.stdout.readline() == "ready\n"
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1):
        run.send_signal(number)
        assert run.stdout.readline() == f"{number.name}\n"
    run.terminate()
    assert run.wait(TIMEOUT) == 7
    assert_cleaned_up(locum)


def test_a_terminals_ctrl_c_arrives_once(locum, api):
    add_secret(locum)
    with Terminal(locum, *RUN, sys.executable, "-c", SIGNAL_PRINTER) as terminal:
        terminal.expect("ready")
        # Held back until the command has taken the terminal's, or the two could merge into one.
        terminal.process.send_signal(signal.SIGSTOP)
        terminal.type("\x03")
        terminal.expect("SIGINT")
        terminal.process.send_signal(signal.SIGCONT)
        terminal.process.terminate()
        assert terminal.finish() == 7
        assert terminal.screen.count(b"SIGINT") == 1
    assert_cleaned_up(locum)


def test_the_token_outlives_its_ttl_and_a_sleep(locum, api):
    add_secret(locum)
    run, call = start_caller(locum, "--ttl", "2s")
    wait_for_renewals(locum, 4)
    assert call() == 200

    run.send_signal(signal.SIGSTOP)
    wait_until(lambda: locum.cli_json("token", "list")["state"] == "expired", "a lapse")
    run.send_signal(signal.SIGCONT)
    wait_for_renewals(locum, 1)
    assert call() == 200
    assert run.communicate(timeout=TIMEOUT) == ("", "")
    assert_cleaned_up(locum)


def test_renewal_goes_on_across_a_restart(locum, api):
    with closed_port() as port:
        locum.configure("injector.listen", f"127.0.0.1:{port}")
    add_secret(locum)
    run, call = start_caller(locum, "--ttl", "2s")
    assert call() == 200
    locum.stop()
    assert "will keep trying" in run.stderr.readline()
    locum.start()
    wait_for_renewals(locum, 1)
    assert call() == 200
    run.communicate(timeout=TIMEOUT)
    assert_cleaned_up(locum)


def test_a_failed_revocation_is_reported_and_keeps_the_status(locum, api):
    add_secret(locum)
    locum.expect_exit()
    result = locum.cli(*RUN, "sh", "-c", "locum stop; exit 3", check=False)
    assert result.returncode == 3
    assert "locum token revoke tok_" in result.stderr
    assert list((locum.work / "tmp").iterdir()) == []


def test_a_revoked_token_stays_revoked_and_the_command_goes_on(locum, api):
    add_secret(locum)
    run, call = start_caller(locum, "--ttl", "2s")
    assert call() == 200
    locum.cli("token", "revoke", locum.cli_json("token", "list")["id"])
    assert "can no longer be renewed" in run.stderr.readline()
    assert call() != 200
    assert len(api.requests) == 1
    run.communicate(timeout=TIMEOUT)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_keep_alive_renews_until_a_signal_and_then_revokes(locum, api, number):
    add_secret(locum)
    keeper = spawn(locum, "token", "issue", "--scope=api", "--ttl=2s", "--keep-alive", "--json")
    token = json.loads(keeper.stdout.readline())
    wait_for_renewals(locum, 4)
    assert locum.client(token["token"]).request("GET", "/").status == 200
    keeper.send_signal(number)
    assert (keeper.communicate(timeout=TIMEOUT), keeper.returncode) == (("", ""), 0)
    assert_cleaned_up(locum)


def test_keep_alive_fails_at_the_end_of_the_lifetime_and_no_sooner(locum):
    locum.add_scope("brief", allow=["a.test"], max_lifetime_seconds=3)
    result = locum.cli("token", "issue", "--scope=brief", "--ttl=2s", "--keep-alive", check=False)
    assert result.returncode == 1
    assert "has ended" in result.stderr
    token = locum.cli_json("token", "list")
    assert all(e["time"] >= token["max_expires_at"] for e in locum.audit(type="token.revoked"))
