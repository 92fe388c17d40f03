"""Real clients in the sandbox, as an ordinary user, with nothing configured for Locum."""

import json
import os
import shutil
import subprocess

import pytest
from agent import PROGRAMS, TOOLS, demanding
from harness import Authority, fresh_secret
from test_packages import pip_index
from test_proxy_clients import GitHub
from test_sdks import Anthropic, event

KEY = fresh_secret()
NO_PROXY = [
    word
    for name in ("http_proxy", "https_proxy", "all_proxy")
    for word in ("-u", name, "-u", name.upper())
]
CURL = """curl -sS --noproxy '*' -H "Authorization: Bearer $API_KEY" -o /tmp/answer \
    -w '%{http_code} ' "$0" && cat /tmp/answer"""
GO = 'post "$0" /dev/null | cut -d " " -f 2-'

# Each takes a URL, and prints the status and the body.
CLIENTS = {
    "curl-noproxy": ("sh", "-c", CURL),
    "node-fetch": ("node", "fetch.cjs"),
    "java-httpclient": ("java", "Fetch.java"),
    "go": ("sh", "-c", GO),
    "go-without-proxy": ("env", *NO_PROXY, "sh", "-c", GO),
}


class User:
    """Has a project in an otherwise empty home, and programs of their own in ~/.local/bin."""

    def __init__(self, locum):
        self.locum = locum
        self.project, self.bin = locum.work / "project", locum.work / ".local/bin"
        self.project.mkdir()
        self.bin.mkdir(parents=True)
        locum.env["PATH"] = f"{self.bin}:{locum.env['PATH']}"

    def run(self, scope, *command, flags=(), **options):
        options = {"cwd": self.project, **options}
        return self.locum.cli("run", "--scope", scope, *flags, "--", *command, **options)


@pytest.fixture
def user(user_locum):
    return User(user_locum)


@pytest.fixture(scope="module")
def api_user(module_user_locum):
    locum, user = module_user_locum, User(module_user_locum)
    api = locum.mock("api.test", "other.test")
    api.handler = demanding("Authorization", f"Bearer {KEY}", lambda call: call.respond(KEY))
    locum.mock("pinned.test")
    locum.add_secret("api", "api.test", value=KEY, env=["API_KEY"])
    locum.add_scope("pinned", tunnel=["pinned.test"])
    # Copies, since the originals may lie where only root can go.
    node = subprocess.check_output(["node", "-p", "process.execPath"], text=True).strip()
    shutil.copy(node, user.bin / "node")
    shutil.copy(TOOLS / "go/post", user.bin)
    for name in ("fetch.cjs", "Fetch.java"):
        shutil.copy(PROGRAMS / name, user.project)
    return user


@pytest.mark.parametrize("client", CLIENTS)
def test_a_call_gets_the_key_and_its_echo_is_masked(api_user, client):
    printed = api_user.run("api", *CLIENTS[client], "https://api.test/").stdout
    assert printed.split() == ["200", "*" * len(KEY)]


@pytest.mark.parametrize("client", ["curl-noproxy", "node-fetch", "java-httpclient"])
def test_a_host_that_no_scope_names_is_refused_in_words(api_user, client):
    status, body = api_user.run("api", *CLIENTS[client], "https://other.test/").stdout.split(" ", 1)
    assert (status, json.loads(body)["code"]) == ("403", "scope_denied")


def test_java_trusts_the_users_roots_whatever_else_their_file_holds(api_user, ca):
    folder = api_user.locum.root / 'it\'s a "folder"'
    unrelated = Authority(folder).file.read_text()
    damaged = "-----BEGIN CERTIFICATE-----\nMAMCAQE=\n-----END CERTIFICATE-----\n"
    roots = folder / "roots.pem"
    roots.write_text("\ufeff" + unrelated + damaged + ca.file.read_text(), newline="\r\n")
    env = {"NODE_EXTRA_CA_CERTS": str(roots), "TMPDIR": str(folder)}
    result = api_user.run("pinned", *CLIENTS["java-httpclient"], "https://pinned.test/", env=env)
    assert result.stdout == "200 ok\n"


@pytest.mark.parametrize("client", ["node-fetch", "java-httpclient", "go"])
def test_a_run_from_a_cas_overlap_trusts_the_next_root(api_user, client):
    locum = api_user.locum
    locum.api("POST", "/v1/ca/rotate")
    waiting = ("sh", "-c", 'echo; read -r _; exec "$@"', "sh", *CLIENTS[client])
    argv = ("locum", "run", "--scope", "api", "--", *waiting, "https://api.test/")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    run = locum.spawn(*argv, cwd=api_user.project, text=True, **pipes)
    run.stdout.readline()
    locum.api("POST", "/v1/ca/retire")
    assert run.communicate("\n")[0].split() == ["200", "*" * len(KEY)]


def test_pip_installs(user):
    user.locum.mock("index.test", "files.test").handler = pip_index("files.test")
    user.locum.add_scope("pip", allow=["GET index.test", "GET files.test"])
    script = """python3 -m venv venv
    venv/bin/pip install --disable-pip-version-check greeting >&2
    venv/bin/python -m greeting"""
    # A machine's pip.conf may name a mirror.
    env = {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": "https://index.test/simple"}
    flags = tuple(f"--env={name}" for name in env)
    result = user.run("pip", "sh", "-ec", script, flags=flags, env=env)
    assert result.stdout == "hello\n"


@pytest.mark.parametrize("url", ["https://github.com/acme/app.git", "git@github.com:acme/app.git"])
def test_git_commits_branches_pushes_and_pulls(user, url):
    locum, github = user.locum, GitHub(user.locum)
    locum.env = {name: value for name, value in locum.env.items() if not name.startswith("GIT_")}
    github.git("config", "--global", "user.name", "Test User")
    github.git("config", "--global", "user.email", "user@example.test")
    github.git("clone", "served/acme/app.git", user.project)
    github.git("-C", user.project, "remote", "set-url", "origin", url)
    newer = github.commit("seed", "NEWS", b"news\n")
    github.git("-C", "seed", "push", "../served/acme/app.git", "main")

    script = """git pull; git switch -c topic origin/main
    echo change >README; git commit -am Change; git push; git pull origin topic"""
    result = user.run("github", "sh", "-ec", script)
    assert "error" not in result.stderr
    pushed = github.git("-C", "served/acme/app.git", "log", "-1", "--format=%an %ae %P", "topic")
    assert pushed == f"Test User user@example.test {newer}"


class Model:
    """Asks for a shell command, and then repeats what it printed."""

    command = "echo $((6 * 7)) | tee answer.txt"

    def __call__(self, exchange):
        if not exchange.request.target.startswith("/v1/messages"):
            return exchange.respond("{}", 404)
        results = [
            block
            for message in json.loads(exchange.read_body())["messages"]
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "tool_result"
        ]
        if results:
            block, reason = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": f"It printed {results[0]['content']}."}
        else:
            block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
            arguments, reason = json.dumps({"command": self.command}), "tool_use"
            delta = {"type": "input_json_delta", "partial_json": arguments}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {**Anthropic.message, "type": "message", "model": "test", "usage": usage}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]
        stream = b"".join(map(event, events))
        exchange.respond(stream, headers={"Content-Type": "text/event-stream"})


def test_claude_code_completes_a_turn_that_runs_a_command(user):
    api = user.locum.mock(Anthropic.host)
    api.handler = demanding("x-api-key", Anthropic.key, Model())
    user.locum.add_secret("anthropic", value=Anthropic.key)
    # The package's install script does no more than put this file in place.
    packages = TOOLS / "node/node_modules/@anthropic-ai"
    shutil.copy(
        min(packages.glob("claude-code-linux-*/claude"), key=lambda p: len(str(p))), user.bin
    )

    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = ("claude", "--print", "What is six times seven?", "--allowedTools", "Bash")
    result = user.run("anthropic", *command, flags=("--env", *quiet), env=quiet, timeout=150)
    assert result.stdout == "It printed 42.\n"
    assert (user.project / "answer.txt").read_text() == "42\n"
    assert not (user.locum.work / ".claude").exists()
    assert not user.locum.leaks.search(user.project)
