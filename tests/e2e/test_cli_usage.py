"""Help, parsing and output: what the command line does before and after it asks the broker."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import BIN, fresh_secret

MANUAL = Path(__file__).parents[2] / "docs/cli.md"


def assert_nothing_started(locum):
    assert [path.name for path in locum.home.iterdir()] == ["config.json"]


def test_every_command_has_help_with_an_example_and_its_flags(locum):
    table = locum.cli_lines("help")
    overview = locum.cli("--help").stdout
    assert len(table) > 30
    for command in table:
        words = command["name"].split()
        text = locum.cli(*words, "--help").stdout
        assert command["summary"] in overview
        assert re.search(r"Example:\n  .*locum ", text), command["name"]
        for flag in command["flags"]:
            assert f"  --{flag['name']} " in text.replace("\n", " \n")
        assert max(map(len, text.splitlines())) <= 100
    assert locum.cli("help", "secret", "add").stdout == locum.cli("secret", "add", "-h").stdout
    assert "secret rotate" in locum.cli("secret", "--help").stdout
    assert_nothing_started(locum)


def test_every_example_parses(locum):
    for command in locum.cli_lines("help"):
        for line in command["example"].replace("\\\n", "").splitlines():
            words = shlex.split(re.search(r'locum (.*?)(?:[<>]| \| |\)"$|$)', line)[1])
            words.insert(words.index("--") if "--" in words else len(words), "--help")
            assert "Usage:" in locum.cli(*words).stdout, line


def test_the_manual_names_every_command_and_flag(locum):
    manual = MANUAL.read_text()
    sections = dict(
        re.findall(r"^### `locum ([a-z ]*[a-z])[^\n]*(.*?)(?=^###? |\Z)", manual, re.S | re.M)
    )
    table = locum.cli_lines("help")
    assert set(sections) == {command["name"] for command in table}
    for command in table:
        for flag in command["flags"]:
            everywhere = flag["name"] in ("json", "help", "reason")
            text = manual if everywhere else sections[command["name"]]
            assert re.search(rf"`--{flag['name']}[` ]", text), (command["name"], flag["name"])
    known = {flag["name"] for command in table for flag in command["flags"]}
    assert set(re.findall(r"--([a-z][a-z-]*)", manual)) - known == {"flag", "version"}


def test_every_change_takes_a_reason(locum):
    changes = (
        r"\b(add|apply|import|rotate|remove|edit|disable|enable|issue|renew|revoke"
        r"|approve|deny|backup|restore|run|login|console|end|prune|retire)$"
    )
    for command in locum.cli_lines("help"):
        has_reason = any(flag["name"] == "reason" for flag in command["flags"])
        assert has_reason == bool(re.search(changes, command["name"])), command["name"]


def test_version(locum):
    assert locum.cli("--version").stdout == f"locum {locum.cli_json('version')['version']}\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("secrets", "no command 'secrets'"),
        ("secret", "needs a subcommand"),
        ("secret ad x", "no command 'secret ad'"),
        ("help nothing", "no command 'nothing'"),
        ("completion tcsh", "takes bash|zsh|fish"),
        ("secret add", "needs NAME"),
        ("secret add ''", "NAME is empty"),
        ("secret add x --hots a", "no flag --hots"),
        ("secret add x --host", "--host needs a value"),
        ("secret add x --host --json", "--host needs a value"),
        ("secret add x --cookies keep", "takes drop|pass"),
        ("secret list extra", "an argument too many"),
        ("status --json=yes", "takes no value"),
        ("token issue", "needs --scope"),
        ("token issue --scope a --ttl soon", "takes a duration"),
        ("token issue --scope a --ttl 0", "takes a duration"),
        ("token issue --scope a --ttl 1500ms", "whole seconds"),
        ("token issue --scope a --ttl 1m --ttl 2m", "given twice"),
        ("token issue --scope a --allow ''", "--allow needs a value"),
        ("audit list --since yesterday", "a duration ago or a time"),
        ("audit list --limit -1", "whole number"),
        ("identity add x", "needs --role"),
        ("explain GET https://api.test/", "--scope or --token"),
        ("scope edit x --reason why", "what to change"),
        ("scope edit x --allow a --add-allow b", "cannot go with"),
        ("run --scope a --no-sandbox", "needs COMMAND"),
        ("run -- true", "needs --scope"),
        ("run --scope a --no-sandbox --timeout 1m -- true", "--timeout needs the sandbox"),
        ("run --scope a --memory lots -- true", "--memory: "),
        ("restore f --key-file k --ask-passphrase", "cannot go together"),
        ("secret add x --host a --query k --host b --field f --host c", "unclear which slots"),
        ("secret add x --query k --host a --field f --host b --field g", "unclear which slots"),
        ("secret add x --host a --kind vault", "--kind"),
        ("scope add x --max-uses 0", "--max-uses takes a whole number"),
        ("scope add x --rate=5", "--rate takes a rate"),
        ("scope add x --host a.test", "--host goes with --preset"),
        ("secret import --from-env X", "takes the whole environment"),
        ("scope add x --param a", "--param takes KEY=VALUE"),
        ("token issue --scope a --uses 1.5", "--uses takes a whole number"),
        ("run --scope a --no-sandbox --rate 1/month -- true", "--rate takes a rate"),
    ],
)
def test_a_usage_error_names_cause_and_next_step_and_starts_nothing(locum, line, cause):
    result = locum.cli(*shlex.split(line), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    message, hint = result.stderr.splitlines()
    assert cause in message
    assert hint
    assert_nothing_started(locum)


def test_no_command_prints_help_and_fails(locum):
    result = locum.cli(check=False)
    assert result.returncode == 2
    assert "Usage:" in result.stdout


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "secret {}",
        "secret add {}",
        "secret add github {}",
        "secret rotate github {}",
        "secret add github --value={}",
        "secret add github --value {}",
        "secret add github -p{}",
        "secret add github --{}",
        "secret add github --from-env {}",
        "secret add github --env GH_TOKEN={}",
        "secret add github --cookies {}",
        "secret add x --host a.test --header 'Authorization: Bearer {}'",
        "secret add x --host a.test --basic user:{}",
        "secret add x --host a.test --query key={}",
        "token revoke {}",
        "audit list --token {}",
    ],
)
def test_a_secret_in_the_wrong_place_is_not_echoed(module_locum, line):
    value = fresh_secret()
    result = module_locum.cli(*shlex.split(line.format(value)), check=False)
    assert result.returncode in (1, 2)
    assert result.stderr.startswith("locum: ")
    assert value not in result.stdout + result.stderr


def test_flags_go_anywhere_and_take_an_equals_sign(locum):
    first = locum.cli("scope", "add", "--json", "--allow=GET a.test/x=y", "one", "--max-ttl", "5m")
    second = locum.cli("--json", "scope", "add", "--allow", "a.test", "--", "two")
    assert json.loads(first.stdout)["max_ttl_seconds"] == 300
    assert json.loads(first.stdout)["allow"] == ["GET a.test/x=y"]
    assert json.loads(second.stdout)["name"] == "two"


def test_empty_lists_say_what_to_do(locum):
    for group, step in [
        ("secret", "add"),
        ("scope", "add"),
        ("identity", "add"),
        ("token", "issue"),
    ]:
        assert f"'locum {group} {step}" in locum.cli(group, "list").stdout
        assert locum.cli(group, "list", "--json").stdout == ""


def test_tables_are_aligned_by_width_on_the_screen(locum):
    locum.add_scope("web", allow=["a.test"])
    for subject in ("a", "a-much-longer-subject", "日本語", "café"):
        locum.issue("web", subject=subject)
    heading, *rows = locum.cli("token", "list").stdout.replace("日本語", "x" * 6).splitlines()
    assert len(rows) == 4
    assert {row.index("web") for row in rows} == {heading.index("SCOPES")}


def test_control_codes_never_reach_the_terminal(locum):
    locum.mock("api.test")
    locum.add_secret("api", "api.test")
    token = locum.issue("api", reason="a\u202eb")
    locum.client(token).request("GET", "/\x9b31m\u202e".encode().decode("latin-1"))
    outputs = [
        locum.cli("audit", "list").stdout,
        locum.cli("audit", "list", "--json").stdout,
        locum.cli("explain", "--scope", "api", "GET", "https://a\x1b[2J/", check=False).stderr,
        locum.cli("restore", "no\x1b[2Jfile", check=False).stderr,
    ]
    assert "reason=a\\x" in outputs[0]
    assert "no\\x1B[2Jfile" in outputs[3]
    for output in outputs:
        assert re.fullmatch(r"[ -~\n]+", output)


@pytest.mark.parametrize("line", ["help", "version --json", "audit list", "ca export"])
def test_a_failed_write_is_a_failure(module_locum, line):
    with open("/dev/full", "w") as full:
        result = module_locum.cli(*line.split(), stdout=full, check=False)
    assert result.returncode == 1
    assert "cannot write to standard output: No space left" in result.stderr


def test_a_closed_output_is_a_failure(module_locum):
    result = module_locum.run("sh", "-c", "locum ca export >&-", check=False)
    assert result.returncode == 1
    assert "cannot write to standard output" in result.stderr


def test_a_reader_that_leaves_gets_no_message(locum):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    child = locum.spawn("sh", "-c", f"read go; exec {BIN}/locum help", **pipes)
    child.stdout.close()
    child.stdin.close()
    assert (child.stderr.read(), child.wait()) == (b"", 1)
