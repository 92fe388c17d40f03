"""The checks that run at the end of every test can themselves fail."""

import base64
import json
import signal
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from harness import BIN, is_running, wait_until
from harness.leaks import Register

VALUE = 'sp ace/and+"quote"?>>>~~~0123456789'
RAW = VALUE.encode()
SPELLINGS = {
    "raw": RAW,
    "percent": quote(VALUE, safe="").encode(),
    "json": json.dumps({"key": VALUE}).encode(),
    "hex": RAW.hex().encode(),
    "base64": base64.b64encode(RAW + b"tail"),
    "base64 after one byte": base64.b64encode(b"u" + RAW + b"tail"),
    "base64 after two bytes": base64.b64encode(b"u:" + RAW),
    "base64url": base64.urlsafe_b64encode(b"user:" + RAW),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_value_in_a_file_is_found(locum, spelling):
    locum.leaks.add(VALUE)
    planted = locum.home / "data" / "spool" / "planted"
    planted.parent.mkdir(parents=True)
    planted.write_bytes(b"\0before" + SPELLINGS[spelling] + b"after")
    (problem,) = locum.problems()
    assert str(planted) in problem
    planted.unlink()


def test_a_stored_value_in_a_commands_output_is_found(locum):
    value = locum.add_secret("api", "api.test")
    assert locum.problems() == []
    locum.run("echo", value)
    (problem,) = locum.problems()
    assert "the output of echo" in problem


def test_a_stored_value_that_reaches_a_client_in_pieces_is_found(locum):
    other = locum.mock("other.test")
    locum.cli("secret", "add", "api", "--host", "api.test", input=VALUE + "\n")
    locum.add_scope("web", allow=["other.test"])

    @other.handle
    def _(exchange):
        exchange.start_chunked()
        exchange.chunk(RAW[:9])
        exchange.chunk(RAW[9:])
        exchange.end_chunked()

    locum.client(locum.issue("web"), "other.test").get()
    assert any("a client received" in problem for problem in locum.problems())


@pytest.mark.parametrize(
    "line",
    [
        "==1==ERROR: AddressSanitizer: heap-use-after-free",
        "WARNING: ThreadSanitizer: data race (pid=1)",
        "FATAL: ThreadSanitizer: unexpected memory mapping",
    ],
)
def test_a_sanitizer_report_is_found(locum, line):
    report = locum.logs / "sanitizer.1"
    report.write_text(line)
    (problem,) = locum.problems()
    assert line.partition(": ")[2] in problem
    report.unlink()


def test_an_injector_that_dies_unasked_is_noticed(locum):
    injector = locum.start().pids[1]
    locum.run("sh", "-c", f"kill -{signal.SIGKILL.value} {injector}")
    wait_until(lambda: locum.status()["pids"][1:] not in ([], [injector]), "a new injector")
    assert locum.problems() == [f"the injector ({injector}) ended unasked"]


def test_no_daemon_outlives_a_test_run_that_is_killed(locum):
    script = """
import os, pathlib, harness
doomed = harness.Locum(harness.Authority(pathlib.Path.cwd())).start()
print(*doomed.pids, flush=True)
os.kill(os.getpid(), 9)
"""
    env = {"PYTHONPATH": str(Path(__file__).parent), "LOCUM_BIN": str(BIN)}
    broker, injector = locum.run(sys.executable, "-c", script, env=env, check=False).stdout.split()
    wait_until(lambda: not (is_running(int(broker)) or is_running(int(injector))), "both to exit")


@pytest.mark.parametrize("value", [b"real-value", b"real" + bytes(40) + b"value"])
@pytest.mark.parametrize("gap", [0, 1, 32, 33, 4096, 9000])
def test_a_leak_is_found_among_zeros(value, gap):
    register = Register()
    register.add(value)
    register.watch("a spool", bytes(gap).join([b"", b"x", value, b"x", b""]))
    assert register.search() == [f"the raw form of {value!r} is in a spool"]
