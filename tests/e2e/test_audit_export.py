"""Exports of the audit log, and checking one with the public key alone."""

import csv
import gzip
import io
import json
import re
import resource
import signal
from subprocess import PIPE

import independent_checker as independent
import pytest
from cli_terminal import Terminal
from contract import add_identity, checked, refused

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "+1",
    "-2+3",
    "@SUM(A1)",
    "\uff1dSUM(A1)",
    " =1",
    "'quoted",
    'a,"b"',
    'x","proof":{"mark":"00"}}',
    "caf\u00e9 \U0001f600",
]
SPLIT = "a;=1; \"@b\n-c;'d; e;"  # by a spreadsheet that expects semicolons


class Log:
    """A short log with blocks of one event and of two, as it was when it was exported."""

    def __init__(self, locum):
        self.locum = checked(locum)
        for name in "abc":
            locum.add_secret(name, "api.test")
        for text in HOSTILE:
            locum.issue("a", subject="hostile", reason=text)
        locum.issue("b", subject="semicolons", reason=SPLIT)
        locum.issue("b", subject="lines", reason="one\ntwo\r\x1b[2J\u009b\u202e\x7f")
        self.key = locum.cli("audit", "key").stdout.strip()
        self.checkpoint = locum.cli_json("audit", "checkpoint")
        self.lines = self.export().splitlines(keepends=True)
        (locum.work / "key").write_text(self.key + "\n")
        (locum.work / "checkpoint").write_text(json.dumps(self.checkpoint))

    def export(self, *flags):
        return self.locum.cli("audit", "export", *flags).stdout.encode()

    def run(self, export, *flags):
        """As an auditor elsewhere would: there is no home, and none is made."""
        nowhere = self.locum.work / "nowhere"
        (self.locum.work / "export").write_bytes(export)
        flags = flags if "--key" in flags else ("--key", "key", *flags)
        result = self.locum.run(
            "locum", "audit", "verify", "export", *flags,
            env={"LOCUM_HOME": str(nowhere)}, check=False,
        )  # fmt: skip
        assert not nowhere.exists()
        return result

    def verify(self, lines, *flags):
        result = self.run(b"".join(lines), "--json", *flags)
        verdict = json.loads(result.stdout)
        assert result.returncode == (0 if verdict["ok"] else 1)
        return verdict


@pytest.fixture(scope="module")
def log(module_locum):
    return Log(module_locum)


def join(event, proof):
    return event[:-1] + b',"proof":' + json.dumps(proof, separators=(",", ":")).encode() + b"}\n"


def remarked(lines):
    """With each mark made to fit, as a forger who has read the manual would."""
    head, result = bytes(32), []
    for event, proof in (independent.split(line.rstrip()) for line in lines):
        head = independent.digest(head + event)
        result.append(join(event, {**proof, "mark": head[:8].hex()}))
    return result


def test_an_independent_checker_proves_an_export(log):
    verdict = log.verify(log.lines, "--checkpoint", "checkpoint")
    count = len(log.lines)
    assert independent.check(b"".join(log.lines), log.key, log.checkpoint) == (
        1,
        count,
        verdict["head"],
    )
    assert (verdict["ok"], verdict["events"], verdict["line"]) == (True, count, None)
    events = [json.loads(line) for line in log.lines]
    assert [event.pop("proof") and event for event in events] == log.locum.audit()[:count]
    assert f"events 1 to {count}" in log.run(b"".join(log.lines)).stdout


def edit(lines, at):
    lines[at] = lines[at].replace(b'"time":"2', b'"time":"1')


def renumber(lines, at):
    lines[at] = lines[at].replace(b'"seq":', b'"seq":9', 1)


def rewrite(lines, at):
    lines[at] = json.dumps(json.loads(lines[at])).encode() + b"\n"


def smuggle(lines, at):
    lines[at] = lines[at].replace(b"}}\n", b'},"actor":"someone else"}\n')


def drop(lines, at):
    del lines[at]


def drop_three(lines, at):
    del lines[at : at + 3]


def move(lines, at):
    lines.insert(at + 3, lines.pop(at))


@pytest.mark.parametrize("harm", [edit, renumber, rewrite, smuggle, drop, drop_three, move])
def test_the_first_bad_event_is_named(log, harm):
    for at in [0, 1, 2, 9] + ([] if harm is move else [len(log.lines) - 1]):
        lines = list(log.lines)
        harm(lines, at)
        verdict = log.verify(lines)
        assert (verdict["first_bad_seq"], verdict["events"]) == (at + 1, at), verdict
        assert verdict["problem"].startswith(f"event {at + 1} ")
        assert verdict["line"] == (at + 1 if at < len(lines) else None)
        if harm is not smuggle:
            with pytest.raises((independent.NotWholeError, ValueError)):
                independent.check(b"".join(lines), log.key)


def test_recomputed_marks_fail_at_the_signature(log):
    assert b'"signature"' not in log.lines[3] and b'"signature"' in log.lines[4]
    lines = list(log.lines)
    edit(lines, 4)
    verdict = log.verify(remarked(lines))
    assert verdict["problem"] == "event 4 starts a block that does not match its signature"

    unsigned = [
        join(event, {key: value for key, value in proof.items() if key != "signature"})
        for event, proof in (independent.split(line.rstrip()) for line in remarked(lines))
    ]
    assert log.verify(unsigned)["first_bad_seq"] == 1


def test_a_plain_break_does_not_vouch_for_an_edit_before_it(log):
    lines = list(log.lines)
    edit(lines, 7)
    forged = lines[:7] + [
        join(event, {"mark": proof["mark"]})
        for event, proof in (independent.split(line.rstrip()) for line in remarked(lines)[7:12])
    ]
    verdict = log.verify(forged)
    assert (verdict["first_bad_seq"], verdict["signed_seq"]) == (13, 7)
    assert "Nothing from event 8 on is proved" in log.run(b"".join(forged)).stdout
    assert "Nothing from" not in log.run(b"".join(log.lines[:12])).stdout
    assert log.verify(log.lines)["signed_seq"] == len(log.lines)
    assert log.verify(log.lines[3:])["signed_seq"] == 0


def test_an_export_cannot_be_shortened_or_lengthened(log):
    count = len(log.lines)
    start = log.export("--from-seq", "6").splitlines(keepends=True)[0]
    assert log.verify([start, *log.lines[6:]])["first_bad_seq"] == 1
    assert "both its start and its end" in log.verify(log.lines[6:9])["problem"]
    unescaped = [line.replace(b"\\u00E9", "\u00e9".encode()) for line in log.lines]
    assert "such as jq" in log.verify(unescaped)["problem"]

    event, proof = independent.split(log.lines[9].rstrip())
    end = join(event, independent.split(log.lines[-1].rstrip())[1] | proof)
    assert log.verify([*log.lines[:9], end])["first_bad_seq"] == 11

    for rest in (b"", log.lines[9][:40], b"INCOMPLETE: the export failed here\n"):
        verdict = log.verify([*log.lines[:9], rest])
        assert verdict["problem"] == "event 10 is missing: the export was cut short"
    extra = log.lines[-1].replace(b'"seq":%d' % count, b'"seq":%d' % (count + 1))
    assert log.verify(remarked([*log.lines, extra]))["first_bad_seq"] == count + 1


def test_a_checkpoint_catches_an_earlier_export(log):
    earlier = [log.export("--to-seq", "10")]
    assert log.verify(earlier)["ok"]
    verdict = log.verify(earlier, "--checkpoint", "checkpoint")
    assert verdict["first_bad_seq"] == 11 and "the tail was cut" in verdict["problem"]


def test_every_range_is_provable_and_ranges_join(log):
    for first, last in [(1, 1), (2, 2), (3, 3), (3, 4), (2, 6), (5, 12)]:
        export = log.export("--from-seq", str(first), "--to-seq", str(last))
        assert independent.check(export, log.key)[:2] == (first, last)
        verdict = log.verify([export])
        assert (verdict["ok"], verdict["first_seq"], verdict["last_seq"]) == (True, first, last)

    head = log.export("--to-seq", "4")
    assert log.verify([head, log.export("--from-seq", "5")], "--checkpoint", "checkpoint")["ok"]
    for first, words in [("6", "a gap"), ("4", "overlap"), ("1", "overlap")]:
        verdict = log.verify([head, log.export("--from-seq", first)])
        assert verdict["first_bad_seq"] == 5 and words in verdict["problem"]


def test_an_events_number_may_pass_32_bits(log):
    for flag, last in [("--from-seq", 2**32), ("--to-seq", 2**32 + 1)]:
        result = log.locum.cli("audit", "export", flag, str(2**32 + 1), check=False)
        assert f"there is no event {last}" in result.stderr


def test_exports_do_not_join_across_a_restore(locum):
    locum.api("POST", "/v1/backup", {"path": str(locum.work / "backup")})
    locum.add_scope("abandoned", allow=["api.test"])
    before, key = locum.cli("audit", "export").stdout, locum.cli("audit", "key").stdout.strip()
    locum.api("POST", "/v1/restore", {"path": str(locum.work / "backup")})
    for name in "abc":
        locum.add_scope(name, allow=["api.test"])
    seq = len(before.splitlines()) + 1
    joined = before + locum.cli("audit", "export", "--from-seq", str(seq)).stdout
    result = locum.cli("audit", "verify", "-", "--key", key, input=joined.encode(), check=False)
    assert result.returncode == 1 and f"event {seq} does not follow" in result.stdout


def test_a_period_is_a_provable_range(log):
    times = [json.loads(line)["time"] for line in log.lines]
    since, until = times[3], times[-1]
    inside = [seq for seq, time in enumerate(times, 1) if since <= time < until]
    export = log.export("--since", since, "--until", until)
    assert independent.check(export, log.key)[:2] == (inside[0], inside[-1])
    nothing = log.locum.cli("audit", "export", "--until", "2001-01-01")
    assert (nothing.stdout, nothing.stderr) == ("", "No events match.\n")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\ufeff" + text).encode("utf-16-be"),
        lambda text: text.rstrip().encode(),
        lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    ],
)
def test_files_work_as_people_save_them(log, save):
    for name, text in [("k", log.key + "\n"), ("c", json.dumps(log.checkpoint, indent=2))]:
        (log.locum.work / name).write_bytes(save(text))
    assert log.verify([save(b"".join(log.lines).decode())], "--key", "k", "--checkpoint", "c")["ok"]


def test_the_key_may_be_hex_or_json_and_the_export_a_pipe(log):
    (log.locum.work / "k").write_text(log.locum.cli("audit", "key", "--json").stdout)
    for key in ("k", log.key):
        log.locum.cli("audit", "verify", "-", "--key", key, input=b"".join(log.lines))


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_a_file_that_the_shell_adds_to_keeps_what_it_had(log, name):
    path = log.locum.work / "all.csv"
    with path.open("wb", buffering=0) as file:
        file.write(b"earlier\n")
        log.locum.cli("audit", "export", "--format", "csv", "--output", name, stdout=file)
        file.write(b"later\n")
    assert path.read_bytes() == b"earlier\n" + log.export("--format", "csv") + b"later\n"


def test_what_cannot_be_checked_says_why(log):
    whole = b"".join(log.lines)
    (log.locum.work / "forged").write_text(json.dumps({**log.checkpoint, "seq": 3}))
    for export, flags, words in [
        (log.export("--subject", "hostile"), [], "filtered"),
        (log.export("--format", "csv"), [], "no line of it has a proof"),
        (gzip.compress(whole), [], "gzip -dc"),
        (b"", [], "empty"),
        (whole, ["--key", "ab" * 32], log.checkpoint["key_id"]),
        (whole, ["--key", "missing"], "neither 64 hex digits nor a file"),
        (whole, ["--checkpoint", "key"], "not a checkpoint"),
        (whole, ["--checkpoint", "forged"], "not signed"),
    ]:
        result = log.run(export, *flags)
        assert (result.returncode, result.stdout) == (1, "") and words in result.stderr, result
    for words in (["export"], ["--key", "key"]):
        assert log.locum.cli("audit", "verify", *words, check=False).returncode == 2


def test_a_filtered_export_is_marked(log):
    events = [json.loads(line) for line in log.export("--subject", "hostile").splitlines()]
    assert events == [{**event, "proof": None} for event in log.locum.audit(subject="hostile")]
    seq = events[2]["seq"]
    assert len(log.export("--subject", "hostile", "--to-seq", str(seq)).splitlines()) == 3


def test_a_mistyped_filter_is_pointed_out(log):
    log.locum.add_scope("production", allow=["api.test"])
    assert "production" in log.locum.cli("audit", "export", "--scope", "prodution").stderr


def test_csv_cells_stay_text(log):
    assert "no proof" in log.locum.cli("audit", "export", "--output", "log.CSV").stdout
    text = (log.locum.work / "log.CSV").read_bytes().decode()
    rows = list(csv.DictReader(io.StringIO(text, newline=""), strict=True))
    events = log.locum.audit()
    assert [int(row["seq"]) for row in rows] == [event["seq"] for event in events]
    assert not [cell for row in rows for cell in row.values() if cell.lstrip()[:1] in list("=+-@")]
    reasons = [row["reason"] for row in rows if row["subject"] == "hostile"]
    assert reasons == ["'" + text for text in HOSTILE[:7]] + HOSTILE[7:]

    row, event = rows[len(log.lines) - 1], events[len(log.lines) - 1]
    assert row["reason"] == "one\ntwo\\x0D\\x1B[2J\\xC2\\x9B\\xE2\\x80\\xAE\\x7F"
    assert rows[len(log.lines) - 2]["reason"] == "a;'=1;' \"@b\n'-c;''d; e;"
    assert not re.search(r'[;\n][ "]*[-=+@]', text)
    assert json.loads(rows[len(log.lines) - 2]["details"])["after"]["reason"] == SPLIT
    assert json.loads(row["scopes"]) == ["b"]
    assert json.loads(row["details"]) == {k: v for k, v in event.items() if k not in row}


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_terminal_gets_no_control_codes(log, kind):
    with Terminal(log.locum, "audit", "export", "--format", kind, "--subject", "lines") as terminal:
        assert terminal.finish() == 0
    screen = terminal.screen.decode()
    assert "[2J" in screen and not set(screen) & set("\x1b\u009b\u202e\x7f")


def test_text_is_ascii_in_an_export_and_found_as_it_was_typed(locum):
    subject = "caf\u00e9 \U0001f600"
    locum.add_scope("s", allow=["api.test"])
    locum.issue("s", subject=subject, reason="\u009b2J\u202e\x7f")
    for flags in ([], ["--subject", subject]):
        line = locum.cli("audit", "export", *flags).stdout.splitlines()[-1]
        assert line.isascii() and line.isprintable()
        assert json.loads(line)["subject"] == subject
        assert json.loads(line)["reason"] == "\u009b2J\u202e\x7f"
    locum.cli("audit", "verify")


def test_bad_queries_are_refused(log):
    for query, status, code, words in [
        ("from_seq=0", 400, "invalid_request", "from_seq"),
        ("from_seq=5&to_seq=4", 400, "invalid_request", "after"),
        ("to_seq=100000", 409, "conflict", "no event 100000"),
        ("format=xml", 400, "invalid_request", "format"),
        ("cursor=1-0-5-0", 400, "invalid_request", "cursor"),
        ("cursor=1-2-9007199254740992-7", 409, "conflict", "during the export"),
    ]:
        refused(log.locum.call("GET", "/v1/audit/export?" + query), status, code, words)


def fill_pages(locum):
    """More than one page of export, from few calls."""
    locum.add_scope("s", allow=["api.test"])
    for _ in range(14):
        locum.api("POST", "/v1/runs", {"scopes": ["s"], "command": ["a b " * 250] * 100})


def test_a_long_export_is_paged_and_is_written_whole_or_not_at_all(locum):
    fill_pages(checked(locum))
    key, out = locum.cli("audit", "key").stdout.strip(), locum.work / "out"
    out.mkdir()
    (out / "log").write_text("earlier")

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_250_000, 1_250_000))

    failed = locum.cli("audit", "export", "--output", "out/log", check=False, preexec_fn=small_disk)
    assert failed.returncode == 1 and "cannot write" in failed.stderr
    assert {path.name: path.read_text() for path in out.iterdir()} == {"log": "earlier"}

    (locum.work / "auditor").write_text(add_identity(locum, "eve", "auditor"))
    (locum.work / "auditor").chmod(0o600)
    remote = {"LOCUM_URL": locum.status()["api_url"], "LOCUM_KEY_FILE": str(locum.work / "auditor")}
    done = locum.cli_json("audit", "export", "--output", "out/log", env=remote)
    count = len(locum.audit())
    assert done == {"events": count, "first_seq": 1, "last_seq": count, "provable": True}
    assert independent.check((out / "log").read_bytes(), key)[:2] == (1, count)
    assert (out / "log").stat().st_mode & 0o777 == 0o600
    assert len(locum.cli("audit", "export", "--type", "run.started").stdout.splitlines()) == 14
    assert locum.run("sh", "-c", "locum audit export | head -c 1").stderr == ""


def test_an_export_that_is_overtaken_does_not_look_whole(locum):
    locum.api("POST", "/v1/backup", {"path": str(locum.work / "backup")})
    fill_pages(locum)
    export = locum.spawn(
        "locum", "audit", "export", "--format", "csv", stdout=PIPE, stderr=PIPE, bufsize=0
    )
    assert export.stdout.read(1)  # it now waits for room in the pipe, within its first page
    locum.api("POST", "/v1/restore", {"path": str(locum.work / "backup")})
    out, err = export.communicate(timeout=60)
    assert export.returncode == 1 and b"restored during the export" in err
    assert out.splitlines()[-1].startswith(b"INCOMPLETE")
