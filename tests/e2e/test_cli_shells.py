"""Completion in the real shells, the man pages, and where `make install` puts them."""

import re
import stat
from pathlib import Path

import pytest
from cli_terminal import Terminal
from contract import add_identity
from harness import BIN

ROOT = Path(__file__).parents[2]
SHARE = "usr/local/share"
SUBJECT = "$(touch ran) `touch ran` %F{red} \\e[2J"

# What is typed before Tab, and the line after it.
COMPLETIONS = [
    ("ident", "identity"),
    ("--json secret rot", "--json secret rotate"),
    ("help token rev", "help token revoke"),
    ("token issue --kee", "token issue --keep-alive"),
    ("token issue --format d", "token issue --format docker"),
    ("token issue --format=d", "token issue --format=docker"),
    ("token issue --reason 'a b' --scope github:r", "token issue --reason a b --scope github:read"),
    ("token issue --scope=github:r", "token issue --scope=github:read"),
    ("scope show 'github:r", "scope show github:read"),
    ("secret show g", "secret show github"),
    ("secret add anthr", "secret add anthropic"),
    ("identity disable c", "identity disable ci"),
    ("run --profile n", "run --profile nightly"),
    ("apply pol", "apply policy file.json"),
    ("scope add x --policy=pol", "scope add x --policy=policy file.json"),
    ("apply x --key-dir ke", "apply x --key-dir keys"),
    ("run --scope github -- locum-inj", "run --scope github -- locum-injector"),
    ("run --scope github cat pol", "run --scope github cat policy file.json"),
    ("token issue --reason pol", "token issue --reason pol"),
]


def make(locum, target, folder):
    line = 'umask 077; exec make -s -C "$0" -o all "$@"'
    locum.run("sh", "-c", line, ROOT, f"OUT={BIN.parent}", f"DESTDIR={folder}", target)


@pytest.fixture(scope="module")
def home(module_locum):
    locum = module_locum
    locum.configure("profiles", {"nightly": {"scope": ["github"]}})
    locum.add_secret("github")
    add_identity(locum, "ci", "agent", scopes=["github:read"])
    for name in ("policy file.json", "kept"):
        (locum.work / name).touch()
    (locum.work / "keys").mkdir()
    make(locum, "install", locum.root / "staged")
    return locum


def open_shell(locum, shell, setup):
    options = {"bash": ["--norc", "--noprofile"], "zsh": ["-f"]}[shell]
    env = {"TERM": "vt100", "PS1": "ready> ", "INPUTRC": "/dev/null"}
    terminal = Terminal(locum, *options, "-i", program=shell, columns=200, env=env)
    terminal.answer("ready> ", f"""{setup}; show() {{ echo "<""<$*>"">"; }}; show""")
    terminal.expect("<<>>")
    return terminal


def press_tab(terminal, typed):
    terminal.answer("ready> ", f"locum {typed}\t\x01show ")
    terminal.expect(">>")
    return re.findall(r"<<locum (.*?)>>", terminal.screen.decode())[-1].rstrip("/")


def zsh_setup(folder):
    return f"bindkey -e; fpath+=({folder}); autoload -U compinit; compinit -u -D"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes(home, shell):
    share = home.root / "staged" / SHARE
    setup = {
        "bash": f"source {share}/bash-completion/completions/locum",
        "zsh": zsh_setup(share / "zsh/site-functions"),
    }[shell]
    with open_shell(home, shell, setup) as terminal:
        assert [(typed, press_tab(terminal, typed)) for typed, _ in COMPLETIONS] == COMPLETIONS


def ask_fish(locum, *lines):
    script = f"""
        source {locum.root}/staged/{SHARE}/fish/vendor_completions.d/locum.fish
        for line in $argv; complete -C "locum $line"; echo ====; end
    """
    output = locum.run("fish", "--no-config", "-c", script, "--", *lines).stdout
    return [answer.splitlines() for answer in output.split("====\n")[:-1]]


def test_fish_completes(home):
    answers = ask_fish(home, *(typed for typed, _ in COMPLETIONS))
    assert answers.pop() == []
    for (typed, line), answer in zip(COMPLETIONS[:-1], answers, strict=True):
        words = [candidate.split("\t")[0].rstrip("/") for candidate in answer]
        assert len(words) == 1 and f" {line}".endswith(f" {words[0]}"), (typed, answer)


def test_an_agents_text_is_only_a_note_beside_its_token(home):
    ids = sorted(home.issue("github", subject=SUBJECT).id for _ in range(2))
    home.revoke(home.issue("github"))
    assert sorted(ask_fish(home, "token revoke ")[0]) == [f"{id}\t{SUBJECT}" for id in ids]
    setup = zsh_setup("") + '; eval "$(locum completion zsh)"'
    with open_shell(home, "zsh", setup) as terminal:
        terminal.expect("ready> ")
        terminal.type("locum token revoke tok_\x04")
        terminal.expect(SUBJECT)
    with open_shell(home, "bash", 'eval "$(locum completion bash)"') as terminal:
        assert press_tab(terminal, f"token revoke {ids[0][:-1]}") == f"token revoke {ids[0]}"
    assert not (home.work / "ran").exists()


def offered(locum, *words, **options):
    result = locum.cli("__complete", *words, **options)
    kind, *lines = result.stdout.splitlines()
    assert (kind, result.stderr) == ("words", "")
    return [line.split(" ")[0] for line in lines]


def test_every_command_and_flag_is_offered(home):
    table = home.cli_lines("help")
    groups = dict.fromkeys(command["name"].split()[0] for command in table)
    assert offered(home, "") == list(groups)
    for command in table:
        flags = [f"--{flag['name']}" for flag in command["flags"]]
        assert offered(home, *command["name"].split(), "-") == flags
    assert offered(home, "run", "--scope", "a", "--scratch", "1G", "--sc") == ["--scope"]
    assert offered(home, "nothing", "") == offered(home, "secret", "nothing", "") == []


def test_a_session_is_offered_to_be_ended(home):
    home.cli("console", "--no-browser")
    (session,) = home.cli_lines("session", "list")
    assert offered(home, "session", "end", "") == [session["id"]]


def test_completion_starts_no_daemon(locum):
    for words in (["scope", "show", ""], ["secret", "add", ""], ["run", "--parent", ""]):
        assert offered(locum, *words) == []
    assert [path.name for path in locum.home.iterdir()] == ["config.json"]


def test_a_caller_is_offered_only_what_it_may_list(home):
    key = home.work / "agent.key"
    key.touch(0o600)
    key.write_text(add_identity(home, "builder", "agent", scopes=["github:read"]))
    env = {"LOCUM_URL": home.cli_json("status")["api_url"], "LOCUM_KEY_FILE": str(key)}
    assert offered(home, "run", "--scope", "") == ["github", "github:read"]
    assert offered(home, "run", "--scope", "", env=env) == ["github:read"]
    assert offered(home, "secret", "show", "", env=env) == []


def test_the_man_pages_are_well_formed_and_say_all_that_help_does(home):
    folder = home.root / "staged" / SHARE / "man/man1"
    assert home.run("mandoc", "-Tlint", *sorted(folder.iterdir()), check=False).stdout == ""

    def squeeze(text):
        return re.sub(r".\x08|\s", "", text)

    pages = {
        page.stem: squeeze(home.run("mandoc", "-Tutf8", page).stdout) for page in folder.iterdir()
    }
    for command in home.cli_lines("help"):
        name = "locum-" + command["name"].split()[0]
        assert squeeze(command["name"] + command["summary"]) in pages["locum"]
        assert f"{name}(1)" in pages["locum"]
        texts = [command["summary"], command["details"] or "", command["example"]]
        for flag in command["flags"]:
            texts += [f"--{flag['name']} {flag['value'] or ''}", flag["help"]]
        for text in texts:
            assert squeeze(text) in pages[name].replace("\u200b", "")


def test_the_man_pages_can_be_dated_and_need_a_folder(locum):
    written = locum.cli_lines("manual", ".", env={"SOURCE_DATE_EPOCH": "86400"})
    assert written[0] == {"file": "./locum.1"}
    assert ".TH LOCUM 1 1970-01-02 " in (locum.work / "locum.1").read_text()
    result = locum.cli("manual", "missing", check=False)
    assert result.returncode == 1
    assert "cannot write missing/locum.1" in result.stderr


def test_uninstall_removes_what_install_put_there_and_no_more(locum):
    staged = locum.root / "with space"
    make(locum, "install", staged)
    assert all(path.stat().st_mode & stat.S_IROTH for path in staged.rglob("*"))
    links = [
        page.parent / link
        for page in (staged / SHARE / "doc/locum").rglob("*.md")
        for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []
    foreign = staged / SHARE / "man/man1/locum-tenens.1"
    foreign.write_text(".TH LOCUM-TENENS 1\n")
    make(locum, "uninstall", staged)
    assert [path for path in staged.rglob("*") if path.is_file()] == [foreign]
