"""The three ways to unlock a store, and changing the key."""

import os
import pty
import secrets
import shutil
import signal
import termios

import pytest
from contract import add_identity, checked, failed_start, files_of, refused
from harness import TIMEOUT, bearer, wait_until
from harness.programs import WATCHED_FOR_RACES

METHODS = {
    "key_file": {"key_file": "unlock"},
    "passphrase": {"passphrase": True, "passphrase_file": "unlock"},
    "key_command": {"key_command": ["cat", "unlock"]},
}


def write_key(locum, name="unlock"):
    path = locum.home / name
    path.touch(0o600)
    path.write_text(secrets.token_hex(32) + "\n")
    return path


def prepare(locum, method):
    """Returns a check that the secret, a token and an identity made now still work."""
    locum.configure("store", METHODS[method])
    write_key(locum)
    mock = locum.mock("api.test")
    value = checked(locum).add_secret("s", "api.test")
    token, key = locum.issue("s"), add_identity(locum, "a", "auditor")

    def still_works():
        assert locum.client(token).get("/", bearer(token.placeholder())).status == 200
        assert mock.last.header("Authorization") == f"Bearer {value}"
        assert locum.api("POST", "/v1/audit/verify", key=key)["ok"]

    return still_works


def rotate(locum, method):
    if method == "key_command":
        write_key(locum)
    body = {"passphrase": "a new passphrase, é"} if method == "passphrase" else {}
    return locum.api("POST", "/v1/key/rotate", body)


@pytest.mark.parametrize("method", METHODS)
def test_a_wrong_key_is_named_and_changes_nothing(locum, method):
    still_works = prepare(locum, method)
    locum.stop()
    right = (locum.home / "unlock").read_text()
    path = write_key(locum)
    before = files_of(locum)
    message = failed_start(locum)
    assert "store.db" in message and ("passphrase" if method == "passphrase" else "key") in message
    assert files_of(locum) == before

    path.write_bytes(right.replace("\n", "\r\n").encode("utf-16"))
    still_works()


@pytest.mark.parametrize("new", METHODS)
@pytest.mark.parametrize("old", METHODS)
def test_rotation_from_any_method_to_any(locum, old, new):
    still_works = prepare(locum, old)
    path = locum.home / "unlock"
    old_key = path.read_bytes()
    locum.configure("store", METHODS[new])
    locum.write_config()
    answer = rotate(locum, new)
    assert (answer["method"], answer["key_changed"]) == (new, True)
    assert path.stat().st_mode & 0o777 == 0o600
    if new != "key_command":
        assert answer["previous_key_file"] == f"{path}.old.1"
        assert (locum.home / "unlock.old.1").read_bytes() == old_key
    locum.restart()
    still_works()
    assert len(locum.audit(type="key.rotated")) == 1

    locum.stop()
    locum.configure("store", METHODS[old])
    path.write_bytes(old_key)
    assert "store.db" in failed_start(locum)


def test_a_refused_rotation_keeps_the_key(locum):
    still_works = prepare(locum, "passphrase")
    for body in ({}, {"passphrase": "short"}, {"passphrase": "two\nlines here"}):
        assert locum.call("POST", "/v1/key/rotate", body).status == 400
    locum.restart()
    still_works()


def test_a_command_that_prints_the_same_key_is_reported(locum):
    prepare(locum, "key_command")
    assert locum.api("POST", "/v1/key/rotate")["key_changed"] is False
    response = locum.call("POST", "/v1/key/rotate", {"passphrase": "not asked for"})
    refused(response, 400, "invalid_request", "does not ask for a passphrase")


def test_a_key_that_cannot_be_saved_leaves_the_old_one_working(locum):
    still_works = prepare(locum, "key_file")
    locum.configure("store", {"key_file": "config.json/key"})
    locum.write_config()
    assert "did not finish" in locum.call("POST", "/v1/key/rotate").json()["detail"]
    locum.configure("store", METHODS["key_file"])
    locum.restart()
    still_works()


@pytest.mark.parametrize("moment", ["unlock.old.1", "unlock"])
def test_a_kill_during_rotation(locum, moment):
    still_works = prepare(locum, "key_file")
    old_key, path = (locum.home / "unlock").read_bytes(), locum.home / moment
    url, admin = "http://locum/v1/key/rotate", locum.home / "run/admin.sock"
    client = locum.spawn("curl", "-so/dev/null", "-XPOST", "--unix-socket", admin, url)
    while client.poll() is None:  # no pause: each step lasts one write to the disk
        if path.exists() and (moment != "unlock" or path.read_bytes() != old_key):
            break
    locum.signal("broker", signal.SIGKILL)
    locum.restart()
    still_works()


def test_rotation_follows_a_symbolic_link(locum):
    locum.start().stop()
    shutil.move(locum.home / "key", locum.work / "key")
    (locum.home / "key").symlink_to(locum.work / "key")
    assert locum.api("POST", "/v1/key/rotate")["key_file"] == str(locum.work / "key")
    assert (locum.home / "key").is_symlink()
    locum.restart()


def test_a_store_never_gets_a_new_key(locum):
    locum.start().stop()
    (locum.home / "key").unlink()
    before = files_of(locum)
    assert f"{locum.home}/key is missing" in failed_start(locum)
    assert files_of(locum) == before


def test_a_key_that_others_can_read_is_refused(locum):
    write_key(locum, "key").chmod(0o640)
    assert f"chmod 600 {locum.home}/key" in failed_start(locum)


@pytest.mark.parametrize(
    ("argv", "word"),
    [
        (["false"], "exited with status 1"),
        (["no-such-program"], "cannot run no-such-program"),
        (["yes"], "printed more than"),
        (["echo", "$(cat unlock)"], "at least 32"),  # no shell expands it
    ],
)
def test_a_failing_key_command(locum, argv, word):
    write_key(locum)
    locum.configure("store.key_command", argv)
    assert word in failed_start(locum)
    assert not (locum.home / "data/store.db").exists()


@pytest.mark.skipif(WATCHED_FOR_RACES, reason="ThreadSanitizer holds signals back during a read")
def test_a_passphrase_at_the_terminal_then_by_descriptor(locum):
    locum.configure("store.passphrase", True)
    assert "no terminal" in failed_start(locum)

    ours, theirs = pty.openpty()
    broker = locum.spawn("locum-broker", stdin=theirs)
    for prompt, typed in (
        (b"new store: ", b"correct horsX\x7fe\n"),
        (b"again: ", b"correct horse\n"),
    ):
        shown = b""
        while not shown.endswith(prompt):
            shown += os.read(ours, 100)
        assert b"hors" not in shown
        os.write(ours, typed)
    locum.wait_healthy()
    locum.stop()
    assert broker.wait(TIMEOUT) == 0

    broker = locum.spawn("locum-broker", stdin=theirs)
    wait_until(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO, "the prompt")
    broker.send_signal(signal.SIGINT)
    assert broker.wait(TIMEOUT) == -signal.SIGINT
    assert termios.tcgetattr(theirs)[3] & termios.ECHO
    os.close(ours)
    os.close(theirs)

    (locum.work / "typed").write_text("correct horse\n")
    with (locum.work / "typed").open() as typed:
        locum.spawn("locum-broker", "--passphrase-fd", "0", stdin=typed)
    locum.wait_healthy()
