"""token issue --format: a token for a sandbox that is not Locum's."""

import json
import re
import subprocess
import sys
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest
from harness import BIN, TIMEOUT, wait_until

ISSUE = ("token", "issue", "--scope", "openai")
CURL = 'curl -sS -H "Authorization: Bearer $OPENAI_API_KEY"'


@pytest.fixture(scope="module")
def openai(module_locum):
    return module_locum.mock("api.openai.com"), module_locum.add_secret("openai")


@pytest.fixture
def shared(module_locum, openai):
    return module_locum


def env_file(text):
    """As Docker reads one: no quoting at all."""
    return dict(line.split("=", 1) for line in text.splitlines())


def test_a_shell_that_evaluates_it_can_call_by_proxy_and_by_base_url(shared, openai):
    api, key = openai
    script = f"""eval "$(locum {" ".join(ISSUE)} --format env)"
    {CURL} https://api.openai.com/v1/one; {CURL} "$OPENAI_BASE_URL/two"
    """
    assert shared.run("sh", "-ec", script).stdout == "okok"
    seen = [(request.target, request.header("Authorization")) for request in api.requests]
    assert seen == [("/v1/one", f"Bearer {key}"), ("/v1/two", f"Bearer {key}")]


def test_both_formats_keep_an_odd_path_and_take_nothing_from_the_caller(shared):
    path = '/my certs/it\'s $(touch made) `x` "é"#.pem'
    options = {"env": {"PRIVATE": "mine", "GIT_CONFIG_COUNT": "30"}}
    flags = (*ISSUE, "--ca-file", path, "--format")
    docker = env_file(shared.cli(*flags, "docker", **options).stdout)
    script = shared.cli(*flags, "env", **options).stdout
    shell = env_file(shared.run("env", "-i", "/bin/sh", "-ec", f"{script}unset PWD; env").stdout)
    assert shell["SSL_CERT_FILE"] == docker["SSL_CERT_FILE"] == path
    assert shell.keys() - {"_", "SHLVL"} == docker.keys()
    assert not {"PRIVATE", "HOME", "PATH", "GIT_CONFIG_KEY_30"} & docker.keys()
    assert not (shared.work / "made").exists()


def test_docker_is_told_of_the_certificate_and_of_loopback(shared):
    result = shared.cli(*ISSUE, "--format", "docker")
    variables = env_file(result.stdout)
    assert variables["NODE_EXTRA_CA_CERTS"] == "/etc/locum/ca.pem"
    assert "'locum ca export' at /etc/locum/ca.pem" in result.stderr
    assert "injector.advertise_url" in result.stderr
    assert variables["LOCUM_TOKEN_ID"] in result.stderr
    assert variables["LOCUM_TOKEN"] not in result.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--format", "yaml"), "env"),
        (("--format", "env", "--json"), "not both"),
        (("--ca-file", "/ca.pem"), "goes with --format"),
        (("--format", "env", "--ca-file", "ca.pem"), "absolute"),
        (("--format", "docker", "--ca-file", "/ca\nPATH=/x"), "control characters"),
    ],
)
def test_a_wrong_flag_issues_nothing(shared, flags, complaint):
    before = shared.cli_lines("token", "list")
    result = shared.cli(*ISSUE, *flags, check=False)
    assert (result.returncode, result.stdout) == (2, "") and complaint in result.stderr
    assert shared.cli_lines("token", "list") == before


def test_keep_alive_ends_its_output_renews_and_at_last_revokes(shared):
    flags = ("--format", "docker", "--keep-alive", "--ttl", "2s")
    keeper = shared.spawn(BIN / "locum", *ISSUE, *flags, stdout=subprocess.PIPE, text=True)
    token_id = env_file(keeper.stdout.read())["LOCUM_TOKEN_ID"]
    wait_until(lambda: shared.audit(type="token.renewed", token_id=token_id), "a renewal")
    keeper.terminate()
    assert keeper.wait(TIMEOUT) == 0
    assert shared.api("GET", f"/v1/tokens/{token_id}")["state"] == "revoked"


def test_keep_alive_keeps_up_with_a_ceiling_that_was_lowered(shared):
    shared.add_scope("lowered", secret="openai", allow=["GET api.openai.com"])
    flags = ("--scope", "lowered", "--format", "docker", "--keep-alive", "--ttl", "9s")
    keeper = shared.spawn(BIN / "locum", *ISSUE[:2], *flags, stdout=subprocess.PIPE, text=True)
    token_id = env_file(keeper.stdout.read())["LOCUM_TOKEN_ID"]
    shared.cli("scope", "edit", "lowered", "--max-ttl", "1s")

    def is_faster():  # at the first pace, no two would ever be less than 3 seconds apart
        events = shared.audit(type="token.renewed", token_id=token_id)
        times = [datetime.fromisoformat(event["time"][:-1]) for event in events]
        return any((later - earlier).seconds < 2 for earlier, later in pairwise(times))

    wait_until(is_faster, "a faster pace")
    keeper.terminate()
    assert keeper.wait(TIMEOUT) == 0


def test_a_base_url_is_given_only_for_a_host_of_the_secret(shared):
    shared.add_secret("gateway", "gateway.test", preset="anthropic")
    assert shared.issue("gateway")["base_urls"] == {}
    shared.add_secret("anthropic")
    shared.cli("secret", "rotate", "anthropic", input="a-newer-value")
    expected = {"ANTHROPIC_BASE_URL": f"{shared.proxy_url()}/api.anthropic.com"}
    assert shared.issue("anthropic")["base_urls"] == expected


@pytest.mark.parametrize(
    "urls",
    [{"A;B": "https://acme.test"}, {"A": "https://other.test"}, {"A": "acme.test"}, {"A": 1}, []],
)
def test_a_preset_with_a_wrong_base_url_is_refused(shared, urls):
    file = shared.home / "presets/acme.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"hosts": [{"host": "acme.test"}], "base_urls": urls}))
    result = shared.cli("preset", "show", "acme", check=False)
    file.unlink()
    assert result.returncode == 1 and "base_urls" in result.stderr


def test_an_advertised_address_is_used_and_kept_off_the_proxy(locum):
    locum.configure("injector.advertise_url", "http://[2001:db8::1]:9000")
    locum.add_secret("openai")
    variables = env_file(locum.cli(*ISSUE, "--format", "docker").stdout)
    assert variables["https_proxy"].endswith("@[2001:db8::1]:9000")
    assert variables["OPENAI_BASE_URL"] == "http://[2001:db8::1]:9000/api.openai.com/v1"
    assert variables["no_proxy"] == variables["NO_PROXY"] == "localhost,127.0.0.1,::1,2001:db8::1"


def test_from_another_network_namespace(tmp_path):
    program = Path(__file__).with_name("two_networks.py")
    command = ["unshare", "--map-root-user", "--net", sys.executable, program, tmp_path]
    assert json.loads(subprocess.check_output(command, timeout=4 * TIMEOUT)) == {
        "statuses": ["200", "200", "403"],
        "warned": False,
        "with_the_key": ["/v1/by-proxy", "/v1/by-base-url"],
    }


def test_the_api_gives_the_same_variables(shared):
    def without_strings(variables):
        return {k: re.sub(r"(lcm_|tok_|sk-)[\w-]+", r"\1", v) for k, v in variables.items()}

    token = shared.issue("openai", environment={"ca_file": "/etc/locum/ca.pem"})
    printed = env_file(shared.cli(*ISSUE, "--format", "docker").stdout)
    assert without_strings(token["environment"]) == without_strings(printed)
    assert token["environment"]["LOCUM_TOKEN"] == token.string
    assert "environment" not in shared.issue("openai")


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ("/ca.pem", "object"),
        ({}, "ca_file"),
        ({"ca_file": "ca.pem"}, "absolute"),
        ({"ca_file": "/ca.pem\nA=b"}, "control"),
        ({"ca_file": "/" + "a" * 4096}, "ca_file"),
        ({"ca_file": "/ca.pem", "stubs_at": ""}, "stubs_at"),
        ({"ca_file": "/ca.pem", "stubs": "/s"}, "stubs"),
    ],
)
def test_the_api_issues_nothing_for_a_wrong_environment(shared, environment, cause):
    body = {"scopes": ["openai"], "subject": "unlucky", "environment": environment}
    response = shared.call("POST", "/v1/tokens", body)
    assert response.status == 400 and cause in response.json()["detail"]
    assert shared.api("GET", "/v1/tokens?subject=unlucky")["items"] == []
