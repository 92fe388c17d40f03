"""What reaches a terminal: tables that fit, colour, progress, and no control code of an agent's."""

import json
import re
import signal
import subprocess
import time
import unicodedata

import pytest
from cli_terminal import Terminal
from harness import BIN, TIMEOUT, Token, bearer, wait_until

COLOUR = re.compile(r"\x1b\[(?:0|1|2|31|32|33)m")
STATUS = re.compile(r"\r[ -~]*\x1b\[K")
XTERM = {"TERM": "xterm"}

# U+00DB is C3 9B in UTF-8, and 9B is CSI to a terminal that reads bytes.
SLY = "\u202e\u2066\u200b\u2028\U000e0041\xdb2J"
CODES = "\x1b]0;title\x07\x1b[2J\x9b2J\r\b\x7f" + SLY
WIDE = "日本語のとても長い件名がここに続いています café"
LONG_PATH = "/" + "abcdefghij" * 30
FORGERY = "".join(" " * n + "State           approved" for n in (3, 11, 29)) + "\u2800" * 99 + "x"


def on_screen(locum, *args, status=0, **options):
    with Terminal(locum, *args, **options) as terminal:
        assert terminal.finish() == status, terminal.screen
    return terminal.screen.decode().replace("\r\n", "\n")


def width(line):
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def latin(text):
    return text.encode().decode("latin-1")


class Scene:
    """An agent has put its text wherever Locum takes any."""

    def __init__(self, locum):
        self.locum = locum
        locum.mock("api.test")
        locum.configure("approvals.wait", "0s")
        locum.add_secret("api", "api.test")
        locum.add_scope("work", secret="api", allow=["GET api.test"], approve=["api.test/merge"])
        self.token = locum.issue("work", subject=WIDE)
        self.child = Token(self.tell("tokens", subject="s" + SLY, reason="r" + SLY))
        self.ask = self.tell("asks", rule="PUT api.test/x", secret="api", reason="r" + SLY)["id"]
        self.forgery = self.tell("asks", rule="PUT api.test/y", secret="api", reason=FORGERY)["id"]
        for method, path in [("GET", LONG_PATH), ("DELETE", "/a")]:
            self.send(self.token, method, path)
        for path in (SLY + "\x9b2J", "%1b[2J%00%c2%9b", "\x1b[2J\x7f"):
            self.send(self.child, "GET", "/" + latin(path))
            self.send(self.child, "DELETE", "/" + latin(path))
        headers = {"X-Note": latin("h\x9b" + SLY) + "\x9b"}
        body = f"b{CODES}\0tail\n{FORGERY}".encode()
        self.send(self.child, "POST", "/merge?q=%1b[2J", headers, body)
        (self.held,) = [
            a["id"] for a in locum.cli_lines("approval", "list") if a["kind"] == "request"
        ]
        run = locum.api("POST", "/v1/runs", {"scopes": ["work"], "command": ["sh", "c" + CODES]})
        ending = {"outcome": "exited", "exit_status": 0, "changed_paths": ["p" + CODES]}
        locum.api("POST", f"/v1/runs/{run['id']}/end", ending)
        wait_until(lambda: len(locum.audit(type="request")) >= 9, "the requests' records")

    def tell(self, route, **body):
        client = self.locum.dial(None, ".locum", "base")
        data = json.dumps(body).encode()
        response = client.request("POST", f"/v1/{route}", bearer(self.token.string), data)
        assert response.status == 201, response.text
        return response.json()

    def send(self, token, *request):
        self.locum.client(token).request(*request)


@pytest.fixture(scope="module")
def scene(module_locum):
    return Scene(module_locum)


def assert_inert(text):
    text = STATUS.sub("", COLOUR.sub("", text))
    active = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")}
    assert active <= {"\n"}, ascii(text)


def readings(scene):
    """Commands that show something of the agent's."""
    return [
        ["token", "list"],
        ["token", "show", scene.child.id],
        ["approval", "list"],
        ["approval", "show", scene.ask],
        ["approval", "show", scene.held],
        ["audit", "list"],
        ["audit", "report"],
        ["audit", "export"],
        ["audit", "export", "--format", "csv"],
    ]


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("language", ["C.UTF-8", "C"])
def test_an_agents_text_is_shown_and_never_obeyed(scene, language, flags):
    for words in readings(scene):
        text = on_screen(scene.locum, *words, *flags, columns=2000, env={**XTERM, "LANG": language})
        assert "2J" in text, words
        assert_inert(text)
        assert text.isascii() or (language != "C" and (not flags or "export" in words))


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
@pytest.mark.parametrize("line", ["approval watch", "audit tail"])
def test_nor_is_it_obeyed_as_it_comes(scene, line, flags):
    with Terminal(scene.locum, *line.split(), *flags, env=XTERM) as terminal:
        if line == "approval watch" and not flags:
            for _ in range(3):
                terminal.answer("leave it waiting.", "")
        else:
            terminal.expect("2J")
        terminal.process.terminate()
        terminal.finish()
    assert b"2J" in terminal.screen
    assert_inert(terminal.screen.decode(errors="ignore").replace("\r\n", "\n").rstrip("\r"))


def test_nor_in_a_runs_summary(scene):
    script = 'curl -so /dev/null -X DELETE --request-target "$0" https://api.test/'
    for flags in ([], ["--json"]):
        words = ["run", "--scope", "work", "--no-sandbox", *flags, "--", "sh", "-c", script]
        text = on_screen(scene.locum, *words, "/\x9b2J" + SLY, env=XTERM)
        assert "2J" in text
        assert_inert(text)


def test_json_keeps_every_character(scene):
    event = scene.locum.cli_lines("audit", "list", "--type", "run.started")[0]
    assert event["command"] == ["sh", "c" + CODES]


@pytest.mark.parametrize("columns", [40, 61, 80])
def test_folded_text_cannot_pass_for_a_line_of_locums(scene, columns):
    for approval in (scene.forgery, scene.held):
        lines = on_screen(scene.locum, "approval", "show", approval, columns=columns).splitlines()
        rows = [line[i : i + columns] for line in lines for i in range(0, len(line), columns)]
        assert [row.split() for row in rows if row.startswith("State")] == [["State", "pending"]]
        assert all(len(line) <= columns for line in lines if "\u2800" in line or "State" in line)


@pytest.mark.parametrize("columns", [44, 80, 132])
def test_a_table_fits_the_terminal_and_loses_nothing(scene, columns):
    for group in ("token", "approval", "preset", "scope"):
        piped = scene.locum.cli(group, "list").stdout
        text = on_screen(scene.locum, group, "list", columns=columns)
        assert max(map(width, text.splitlines())) <= columns
        for character in set(piped) - set(" \n-ABCDEFGHIJKLMNOPQRSTUVWXYZ"):
            assert text.count(character) == piped.count(character), (group, character)
    assert scene.token.id in on_screen(scene.locum, "token", "list", columns=columns)


def test_columns_with_no_room_go_below_their_row(scene):
    words = ["token", "list", "--subject", WIDE]
    assert on_screen(scene.locum, *words, columns=200, env={"COLUMNS": "40"}).splitlines() == [
        "ID                        STATE",
        f"{scene.token.id}  active",
        "  SUBJECT  日本語のとても長い件名がここ",
        "             に続いています café",
        f"  EXPIRES  {scene.token['expires_at'][:19]}Z",
        "  SCOPES   work",
    ]


def test_any_width_will_do(scene):
    for columns in (1, 2, 7, 13, 19):
        for words in (["token", "list"], ["approval", "show", scene.held]):
            assert scene.child.id[:4] in on_screen(scene.locum, *words, columns=columns)


def test_in_a_pipe_a_row_is_one_plain_line(scene):
    text = scene.locum.cli("audit", "list", env={**XTERM, "COLUMNS": "40"}).stdout
    assert len(text.splitlines()) == 1 + len(scene.locum.audit())
    assert LONG_PATH in text and "\x1b" not in text


def test_only_locums_verdicts_are_coloured(scene):
    scene.locum.issue("work", subject="revoked")
    text = on_screen(scene.locum, "token", "list", "--subject", "revoked", columns=200, env=XTERM)
    assert text.startswith("\x1b[1mID\x1b[0m ")
    assert "\x1b[32mactive\x1b[0m  revoked  " in text
    text = on_screen(scene.locum, "audit", "list", "--decision", "deny", columns=200, env=XTERM)
    assert "\x1b[31m403 scope_denied\x1b[0m" in text


@pytest.mark.parametrize(
    ("env", "coloured"),
    [({"NO_COLOR": "1"}, False), ({"NO_COLOR": ""}, True), ({"TERM": "dumb"}, False)],
)
def test_colour_can_be_declined(scene, env, coloured):
    for words, status in [(["token", "list"], 0), (["scope", "show", "none"], 1)]:
        text = on_screen(scene.locum, *words, status=status, env=XTERM | env)
        assert ("\x1b" in text) == coloured


def test_a_long_wait_is_shown_and_then_cleared(locum):
    locum.start()
    locum.signal("broker", signal.SIGSTOP)
    with Terminal(locum, "backup", "copy.db", env=XTERM) as terminal:
        terminal.expect("\rWaiting for the broker  ")
        locum.signal("broker", signal.SIGCONT)
        assert terminal.finish() == 0
    assert re.fullmatch(
        r"(\rWaiting[ -~]*\x1b\[K)+\r\x1b\[K[^\x1b]*copy.db[^\x1b]*", terminal.screen.decode()
    )


class EndlessExport:
    """A broker whose export stays a quarter done, until it is let go."""

    def __init__(self, locum):
        self.may_end = False
        self.pages = 0
        mock = locum.mock("http://broker.test")
        mock.handle(self.answer)
        (locum.work / "key").write_text("lck_key")
        self.env = {"LOCUM_URL": f"http://{mock.address}", "LOCUM_KEY_FILE": "key", **XTERM}

    def answer(self, exchange):
        self.pages += 1
        page = {"text": "", "first_seq": 1, "done_seq": 1_000_050, "last_seq": 4_000_000}
        exchange.respond(json.dumps({**page, "next": None if self.may_end else "1"}))


def test_a_long_export_shows_a_bar_that_fits_and_then_clears_it(locum):
    bar = "Exporting [#####...............] 25%  1,000,050 events"
    for columns in (80, 30):
        export = EndlessExport(locum)
        options = {"columns": columns, "env": export.env}
        with Terminal(locum, "audit", "export", "--output", "out", **options) as terminal:
            terminal.expect(f"\r{bar[: columns - 1]}\x1b[K")
            export.may_end = True
            assert terminal.finish() == 0
        assert b"\x1b[K\r\x1b[KNo events" in terminal.screen


def test_progress_is_not_written_to_a_pipe(locum):
    export = EndlessExport(locum)
    child = locum.spawn(
        BIN / "locum",
        "audit",
        "export",
        "--output",
        "out",
        env=export.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    wait_until(lambda: export.pages > 1, "the export to start")
    overdue = time.monotonic() + 0.7
    wait_until(lambda: time.monotonic() > overdue, "progress to be due")
    export.may_end = True
    assert child.communicate(timeout=TIMEOUT)[1] == b""
