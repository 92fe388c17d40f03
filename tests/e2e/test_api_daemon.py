"""The broker's start and stop, its configuration, its CA and its care of the injector."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from contract import checked, failed_start, files_of
from harness import BIN, SANITIZED, TIMEOUT, is_running, wait_until

EXAMPLE = Path(__file__).parents[2] / "config/config.example.json"


def start_with_ready_fd(locum):
    """Returns the process, and all that it wrote there."""
    reading, writing = os.pipe()
    options = {"pass_fds": [writing], "stderr": subprocess.DEVNULL}
    broker = locum.spawn("locum-broker", "--ready-fd", str(writing), **options)
    os.close(writing)
    with open(reading) as report:
        return broker, report.read()


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("injectr", {}, ["'injectr'"]),
        ("injector.timeouts.conect", "1s", ["injector: timeouts", "'conect'"]),
        ("injector.timeouts.idle", "soon", ["idle"]),
        ("injector.threads", 0, ["threads", "1 to 64"]),
        ("injector.lease", 0.01, ["lease", "200ms"]),
        ("injector.listen", "8642", ["injector: listen"]),
        ("injector.listen", "0.0.0.0:0", ["allow_remote_plaintext"]),
        ("broker.listen", "0.0.0.0:0", ["requires TLS"]),
        ("broker.tls.cert_file", "a.pem", ["key_file"]),
        ("broker.tls", {"cert_file": "a.pem", "key_file": "a.pem"}, ["cert_file", "not exist"]),
        ("egress.ca_files", ["config.json"], ["ca_files", "holds no certificate"]),
        ("egress.allow_private", ["10.0.0.0/99"], ["allow_private"]),
        ("store", {"passphrase": True, "key_file": "k"}, ["choose one"]),
        ("store.key_command", "pass show locum", ["key_command", "list"]),
        ("log.level", "loud", ["level", "debug"]),
    ],
)
def test_a_bad_configuration_is_named_and_nothing_is_made(locum, key, value, words):
    locum.configure(key, value)
    message = failed_start(locum)
    for word in (str(locum.home / "config.json"), *words):
        assert word in message
    assert os.listdir(locum.home) == ["config.json"]


def test_a_certificate_and_key_that_do_not_match(locum, ca):
    cert_file, key_file = (str(ca.issue("127.0.0.1")) for _ in range(2))
    locum.configure("broker.tls", {"cert_file": cert_file, "key_file": key_file})
    assert "is not that of the first certificate" in failed_start(locum)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_example_works_however_it_is_saved(locum, encoding):
    text = EXAMPLE.read_text().replace(":8642", ":0").replace(":8641", ":0")
    locum.config = None
    (locum.home / "config.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert locum.status()["healthy"]


@pytest.mark.parametrize("section", ["injector", "broker"])
def test_a_port_in_use(locum, section):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        locum.configure(f"{section}.listen", address)
        broker, report = start_with_ready_fd(locum)
    problem = json.loads(report)
    assert f"{section}: listen" in problem["detail"] and address in problem["detail"]
    assert problem["code"] != "conflict" and broker.wait(TIMEOUT) == 1
    assert set(files_of(locum)) == {"config.json", "run/lock"}


def test_ready_means_serving_and_a_second_broker_gives_way(locum):
    first, report = start_with_ready_fd(locum)
    assert report == "ready\n"
    second, report = start_with_ready_fd(locum)
    assert json.loads(report)["code"] == "conflict" and second.wait(TIMEOUT) == 1
    status = checked(locum).api("GET", "/v1/status")
    assert status["healthy"] and status["pids"][0] == first.pid


def test_a_store_is_not_shared_between_runtime_folders(locum):
    locum.start()
    other = locum.work / "other"
    other.mkdir()
    (other / "data").symlink_to(locum.home / "data")
    shutil.copy(locum.home / "config.json", other)
    assert "XDG_RUNTIME_DIR" in failed_start(locum, env={"LOCUM_HOME": str(other)})


def test_files_are_private_and_a_long_home_works(make_locum):
    locum = make_locum(home_name="long " * 40)
    locum.add_secret("s", "api.test")
    for name, mode in {"key": 0o600, "data/store.db": 0o600, "run/admin.sock": 0o600}.items():
        assert (locum.home / name).stat().st_mode & 0o777 == mode
    assert {(locum.home / name).stat().st_mode & 0o777 for name in ("data", "run")} == {0o700}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, "api", "lock removed"])
def test_a_clean_stop(locum, how):
    pids = locum.start().pids
    if how == "api":
        assert checked(locum).api("POST", "/v1/stop")["pids"] == pids
    elif how == "lock removed":
        locum.expect_exit()
        (locum.home / "run/lock").unlink()
    else:
        locum.signal("broker", how)
    assert locum.server.wait(TIMEOUT) == 0
    assert not is_running(pids[1])
    assert how == "lock removed" or os.listdir(locum.home / "run") == ["lock"]


def test_a_killed_broker_takes_its_injector_and_loses_nothing(locum):
    locum.add_scope("e", allow=["api.test"])
    token, injector = locum.issue("e"), locum.pids[1]
    locum.signal("broker", signal.SIGKILL)
    wait_until(lambda: not is_running(injector), "the injector to exit")
    locum.restart()
    assert locum.api("GET", f"/v1/tokens/{token.id}")["state"] == "active"


def test_after_a_kill_the_next_broker_waits_seconds_for_the_proxy_port(locum):
    proxy, injector = locum.proxy, locum.pids[1]
    locum.configure("injector.listen", "{}:{}".format(*proxy))
    locum.signal("broker", signal.SIGKILL)
    wait_until(lambda: not is_running(injector), "the injector to exit")

    def as_a_slow_orphan():
        with contextlib.suppress(OSError):  # its threads may still be closing it
            return socket.create_server(proxy)

    threading.Timer(2, wait_until(as_a_slow_orphan, "the port").close).start()
    assert locum.start().proxy == proxy


def test_a_killed_injector_is_replaced_on_the_same_port(locum):
    before = locum.status()
    for _ in range(3):
        locum.signal("injector", signal.SIGKILL)
        locum.wait_healthy()
    after = locum.status()
    assert after["proxy_url"] == before["proxy_url"] and after["pids"][1] != before["pids"][1]
    assert "killed by signal 9" in locum.log()


def test_status_tells_of_a_stalled_injector(locum):
    locum.configure("injector.lease", "500ms")
    locum.start().signal("injector", signal.SIGSTOP)
    assert "lease" in wait_until(lambda: locum.status()["problem"], "the lease to run out")
    assert not locum.status()["healthy"]
    locum.signal("injector", signal.SIGCONT)
    locum.wait_healthy()


def test_the_broker_leaves_no_core(locum):
    limits = Path(f"/proc/{locum.start().pids[0]}/limits").read_text()
    assert limits.partition("Max core file size")[2].split()[:2] == ["0", "0"]
    if not SANITIZED and os.geteuid() != 0:
        assert Path(f"/proc/{locum.pids[0]}/mem").stat().st_uid == 0  # not traceable


def test_the_root_lasts_and_is_published_again(make_locum):
    locum, other = checked(make_locum()), make_locum().start()
    root = locum.api("GET", "/v1/ca")["certificate"]
    assert root == locum.ca_file.read_text() != other.ca_file.read_text()
    locum.ca_file.unlink()
    locum.restart()
    assert locum.ca_file.read_text() == root
    assert not any(b"PRIVATE KEY" in data for data in files_of(locum).values())


def test_a_missing_injector_is_named(locum):
    shutil.copy(BIN / "locum-broker", locum.work)
    message = failed_start(locum, env={"PATH": str(locum.work)})
    assert str(locum.work / "locum-injector") in message
