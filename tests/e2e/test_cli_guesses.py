"""'Did you mean', for commands, flags and names."""

import json
import os

import pytest
from contract import add_identity
from harness import fresh_secret


@pytest.fixture(scope="module")
def home(module_locum):
    module_locum.add_secret("github")
    module_locum.add_scope("payroll", allow=["pay.test"])
    add_identity(module_locum, "ci", "auditor")
    policy = {"scopes": {"triage": {"secret": "gihtub", "allow": ["api.github.com"]}}}
    (module_locum.work / "policy.json").write_text(json.dumps(policy))
    return module_locum


def hint(locum, line, **options):
    result = locum.cli(*line.split(), check=False, **options)
    assert result.returncode in (1, 2)
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("stauts", "'locum status'"),
        ("secrets", "'locum secret'"),
        ("secret ad x", "'locum secret add'"),
        ("tokn isue", "'locum token issue'"),
        ("list secrets", "'locum secret list'"),
        ("identities ls", "'locum identity list'"),
        ("token create", "'locum token issue'"),
        ("scope delete x", "'locum scope remove'"),
        ("revoke", "'locum token revoke'"),
        ("help secrt", "'locum secret'"),
        ("audit list --sinse=2h", "--since"),
        ("token issue --keep", "--keep-alive"),
        ("token issue -ttl 5m", "--ttl"),
        ("status --JSON", "--json"),
        ("secret show gihub", "'github'"),
        ("secret test GitHub", "'github'"),
        ("secret add antropic", "'anthropic'"),
        ("preset show opnai", "'openai'"),
        ("scope add x --secret githb", "'github'"),
        ("scope edit payrol --add-deny a.test", "'payroll'"),
        ("token issue --scope github --scope github:raed", "'github:read'"),
        ("run --no-sandbox --scope github-read -- true", "'github:read'"),
        ("explain --scope pay GET https://pay.test/", "'payroll'"),
        ("identity show cl", "'ci'"),
        ("apply policy.json --dry-run", "'github'"),
    ],
)
def test_a_near_miss_gets_a_guess_before_the_usual_hint(home, line, meant):
    guess, _, rest = hint(home, line).partition("? ")
    assert guess == f"Did you mean {meant}"
    assert rest


@pytest.mark.parametrize(
    "line",
    ["xyzzy", "scope x", "status --frobnicate", "secret show vault", "x" * 500, "scope add github"],
)
def test_nothing_near_gets_no_guess(home, line):
    assert "Did you mean" not in hint(home, line)


def test_an_empty_list_points_at_a_mistyped_filter(home):
    for group in ("audit", "token"):
        result = home.cli(group, "list", "--scope", "payrol", "--json")
        assert result.stdout == ""
        assert "Did you mean --scope payroll?" in result.stderr
    assert home.cli("token", "list", "--scope", "payroll").stderr == ""
    assert home.cli("audit", "list", "--secret", fresh_secret()).stderr == ""


def test_a_caller_gets_guesses_only_from_what_it_may_list(home):
    def become(role, **keys):
        key = home.work / f"{role}.key"
        key.touch(0o600)
        key.write_text(add_identity(home, role, role, **keys))
        return {"LOCUM_URL": home.cli_json("status")["api_url"], "LOCUM_KEY_FILE": str(key)}

    agent, auditor = become("agent", scopes=["github:read"]), become("auditor")
    assert "Did you mean 'github:read'?" in hint(home, "token issue --scope github:rea", env=agent)
    for line in ("token issue --scope payrol", "scope show payrol", "secret show gihub"):
        assert "Did you mean" not in hint(home, line, env=agent)
    assert home.cli("token", "list", "--scope", "payrol", env=agent).stderr == ""
    assert "Did you mean 'payroll'?" in hint(home, "scope show payrol", env=auditor)


def test_a_key_from_a_named_pipe_is_not_waited_for_again(home):
    os.mkfifo(home.work / "pipe")
    (home.work / "piped.key").write_text(add_identity(home, "piped", "auditor"))
    env = {"LOCUM_URL": home.status()["api_url"], "LOCUM_KEY_FILE": "pipe"}
    script = "cat piped.key >pipe & exec locum scope show payrol"
    result = home.run("sh", "-c", script, env=env, check=False)
    assert result.returncode == 1 and "there is no scope 'payrol'" in result.stderr
