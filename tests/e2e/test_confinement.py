"""The running injector is confined, still does its work, and says when it is not confined.

tests/unit/injector/test_confine.c tries each forbidden act.
"""

import contextlib
import os
import shutil
import signal
import socket
import socketserver
import sys
import threading
from pathlib import Path

import pytest
from harness import INSTRUMENTED, wait_until
from harness.process import children, is_running
from harness.remote import Remote

pytestmark = pytest.mark.skipif(INSTRUMENTED, reason="an instrumented build is not confined")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root")

# Runs a command as on a kernel that lacks one call.
WITHOUT = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
ALLOW, FAIL = 0x7FFF0000, 0x50000 | getattr(errno, sys.argv[2])
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
call = seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode())
assert seccomp.seccomp_rule_add(rules, FAIL, call, 0) == seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[3], sys.argv[3:])
"""
LACKS = [("landlock_create_ruleset", "without Landlock"), ("seccomp", "without seccomp")]


def without(call, error="ENOSYS"):
    return sys.executable, "-ISc", WITHOUT, call, error


def filters_of(task):
    return int(Path(task, "status").read_text().split("Seccomp_filters:")[1].split()[0])


def worker_of(injector):
    (resolver,) = children(injector)
    (worker,) = children(resolver)
    return worker


def start_injector(site, kind, *wrapper):
    """Returns its process id, and what makes its clients."""
    if kind == "own":
        return site.locum.start(*wrapper).pids[1], site.locum
    remote = Remote(site.locum).start(*wrapper)
    return remote.process.pid, remote


@pytest.mark.parametrize("kind", ["own", "remote"])
def test_every_thread_of_a_running_injector_is_confined(own_site, kind):
    own_site.locum.configure("injector.require_confinement", True)
    pid, injector = start_injector(own_site, kind)
    assert injector.client(own_site.token).get("/", own_site.auth).status == 200

    (resolver,) = children(pid)
    tasks = [task for each in (pid, resolver) for task in Path(f"/proc/{each}/task").iterdir()]
    assert len(tasks) > 5
    assert {filters_of(task) for task in tasks} == {filters_of("/proc/self") + 1}
    assert filters_of(f"/proc/{worker_of(pid)}") == filters_of("/proc/self") + 2
    assert "runs without" not in injector.log()


def test_the_spool_grows_on_a_file_system_that_cannot_allocate(own_site):
    own_site.locum.start(*without("fallocate", "EOPNOTSUPP"))
    assert own_site.get().status == 200


@as_root
@pytest.mark.parametrize("kind", ["own", "remote"])
def test_it_holds_no_file_of_the_brokers_and_no_unix_datagram_socket(own_site, kind):
    own_site.locum.env["NOTIFY_SOCKET"] = str(own_site.locum.work / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(own_site.locum.env["NOTIFY_SOCKET"])
        leaky = "sh", "-c", 'exec "$@" 9<"$0" <&-', str(own_site.locum.ca.file)
        pid, _ = start_injector(own_site, kind, *leaky)
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    datagrams = {f"socket:[{row[6]}]" for row in rows if int(row[4], 16) == socket.SOCK_DGRAM}

    held = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.add(os.readlink(fd))
    assert not held & datagrams
    files = {Path(name).name for name in held if name.startswith("/")}
    assert files - {"null", "serve.log", "injector.log"} == {"spool", "short", "long"}


def test_a_running_injector_cannot_read_a_file_that_it_was_not_given(own_site):
    """Roots are read when first needed, so a link among them shows what can be read."""
    locum = own_site.locum
    roots, elsewhere = locum.work / "roots", shutil.copy(locum.ca.file, locum.home / "root.pem")
    roots.mkdir()
    locum.config["egress"]["ca_files"] = []
    locum.env["SSL_CERT_DIR"] = str(roots)
    own_site.start()

    name = locum.run("openssl", "x509", "-hash", "-noout", "-in", elsewhere).stdout.strip() + ".0"
    (roots / name).symlink_to(elsewhere)
    assert own_site.get().status == 502
    (roots / name).unlink()
    shutil.copy(elsewhere, roots / name)
    assert own_site.get().status == 200


class NameService(socketserver.BaseRequestHandler):
    """Gives 127.0.0.1 for any name, or else says that there is none."""

    def handle(self):
        query, sock = self.request
        question = query[12 : query.index(0, 12) + 5]
        record = bytes.fromhex("c00c 0001 0001 00000000 0004 7f000001")
        answers = [record] if self.server.knows and question[-4:-2] == b"\0\1" else []
        flags = bytes.fromhex("8180" if self.server.knows else "8183")
        counts = bytes([0, 1, 0, len(answers), 0, 0, 0, 0])
        sock.sendto(query[:2] + flags + counts + question + b"".join(answers), self.client_address)


@pytest.fixture
def name_server():
    with contextlib.ExitStack() as stack:

        def start(knows):
            address = "127.53.{}.{}".format(*(byte % 254 + 1 for byte in os.urandom(2)))
            try:
                server = stack.enter_context(socketserver.UDPServer((address, 53), NameService))
            except OSError as error:
                pytest.skip(f"cannot serve names on loopback: {error}")
            server.knows = knows
            threading.Thread(target=server.serve_forever, args=(0.05,)).start()
            stack.callback(server.shutdown)
            return f"nameserver {address}\n"

        yield start


@as_root
def test_names_follow_the_systems_files_when_those_are_replaced(locum, name_server):
    """In a mount namespace with an /etc of its own."""
    etc = locum.work / "etc"
    etc.mkdir()
    for name in ("passwd", "ld.so.cache"):
        shutil.copy(f"/etc/{name}", etc)

    def replace(name, text):
        (etc / "new").write_text(text)
        (etc / "new").replace(etc / name)

    replace("nsswitch.conf", "hosts: files dns\n")
    replace("resolv.conf", name_server(knows=False))
    replace("hosts", "")
    mock = locum.mock("http://elsewhere.test")
    if locum.run("unshare", "--mount", "true", check=False).returncode != 0:
        pytest.skip("mount namespaces are not allowed here")
    locum.start("unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc; exec "$@"', str(etc))
    locum.add_scope("web", allow=[f"http://*.named.test:{mock.port}"])
    token = locum.issue("web")

    def get(name):
        origin = f"http://{name}.named.test:{mock.port}"
        return locum.client(token, origin, via="absolute").get("/")

    assert "no such name" in get("listed").text
    replace("hosts", "127.0.0.1 listed.named.test\n")
    assert get("listed").status == 200
    assert "no such name" in get("served").text
    replace("resolv.conf", name_server(knows=True))
    assert get("served").status == 200


def test_an_injector_whose_resolver_dies_is_replaced_and_leaves_none_behind(own_site):
    locum = own_site.locum
    own_site.start()
    injector = locum.pids[1]
    locum.expect_exit()
    os.kill(children(injector)[0], signal.SIGKILL)
    wait_until(lambda: not is_running(injector), "the injector to exit")
    locum.wait_healthy()
    assert own_site.get().status == 200 and "the resolver has died" in locum.log()

    both = *children(locum.pids[1]), worker_of(locum.pids[1])
    locum.signal("injector", signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, both)), "the resolver to exit")


def start_with_a_name(locum):
    """Returns a function that makes a request for which localhost must be looked up."""
    origin = f"http://localhost:{locum.mock('http://elsewhere.test').port}"
    locum.add_scope("web", allow=[origin])
    token = locum.issue("web")
    return lambda: locum.client(token, origin, via="absolute").get("/")


def test_the_injector_outlives_a_crash_in_the_name_service(locum):
    get = start_with_a_name(locum)
    worker = worker_of(locum.pids[1])
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{worker}").exists(), "the worker to be reaped")
    assert get().status == 200 and "has died" not in locum.log()


def test_a_look_up_that_hangs_does_not_keep_the_injector_from_stopping(locum):
    locum.configure("injector.timeouts", {"connect": "1s"})
    get = start_with_a_name(locum)
    worker = worker_of(locum.pids[1])
    os.kill(worker, signal.SIGSTOP)
    assert get().status == 504
    locum.stop()
    assert "did not stop" not in locum.log()
    wait_until(lambda: not is_running(worker), "the worker to be killed")


@pytest.mark.parametrize(("call", "warning"), LACKS)
def test_a_kernel_that_lacks_a_part_is_reported_and_can_be_refused(own_site, call, warning):
    locum = own_site.locum
    locum.start(*without(call))
    assert own_site.get().status == 200
    assert [
        text for text in locum.status()["warnings"] if "runs without" in text and warning in text
    ]
    assert locum.log().count(warning) == 1 and warning in locum.cli("status").stdout
    assert warning in locum.cli("doctor", check=False).stdout

    locum.stop()
    locum.configure("injector.require_confinement", True)
    result = locum.run(*without(call), locum.bin / "locum-broker", check=False)
    assert result.returncode == 1 and "injector.require_confinement is set" in result.stderr
