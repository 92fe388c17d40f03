"""Machines on one wire, each a network namespace, and the test's own shelter from the host."""

import os
import signal
import subprocess
import sys

HUB = "192.0.2.1"  # the test itself: the agents, the admin and the mock
NO_SUCH_CARD = "02:00:00:00:de:ad"
INSIDE = "LOCUM_FLEET_IS_INSIDE"
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# The kernel ends all of a PID namespace with its first process, and the rest goes with them.
SHELTER = ("--net", "--ipc", "--pid", "--mount-proc", "--kill-child")
SCRATCH = "/dev/shm"


def run(*argv: str) -> str:
    result = subprocess.run(argv, env={"PATH": PATH}, capture_output=True, text=True)
    assert result.returncode == 0, f"{' '.join(argv)}: {result.stderr}"
    return result.stdout


def enter_shelter() -> str | None:
    """Runs this program again in namespaces of its own. Returns the reason, if that can't be."""
    if os.environ.get(INSIDE):
        assert os.getpid() == 1, f"{INSIDE} is set outside the test's namespaces"
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        run("mount", "-t", "tmpfs", "-o", "mode=1777", "scratch", SCRATCH)
        run("ip", "link", "set", "lo", "up")
        run("ip", "link", "add", "hub", "up", "type", "bridge")
        run("ip", "address", "add", f"{HUB}/24", "dev", "hub")
        return None
    for user in ((), ("--map-root-user",)):
        unshare = ("unshare", *user, *SHELTER)
        probe = subprocess.run([*unshare, "true"], capture_output=True, text=True)
        if probe.returncode == 0:
            argv = ("setpriv", "--pdeathsig=KILL", *unshare, sys.executable, "-u", *sys.argv)
            environment = {**os.environ, INSIDE: "1", "TMPDIR": SCRATCH}
            sys.exit(subprocess.run(argv, env=environment).returncode)
    return probe.stderr.strip()


class Machine:
    """`enter` is the words that run a command there."""

    def __init__(self, name: str, number: int) -> None:
        self.name, self.address = name, f"192.0.2.{number}"
        pipe = subprocess.PIPE
        self._holder = subprocess.Popen(
            ("unshare", "--net", "sh", "-c", "echo; exec cat"), stdin=pipe, stdout=pipe
        )
        assert self._holder.stdout and self._holder.stdout.readline()
        pid = str(self._holder.pid)
        self.enter = ("nsenter", "--net", "--target", pid)
        peer = ("peer", "name", "eth0", "netns", pid)
        run("ip", "link", "add", f"to-{name}", "up", "master", "hub", "type", "veth", *peer)
        self.run("ip", "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            self.run("ip", "link", "set", device, "up")

    def run(self, *argv: str) -> str:
        return run(*self.enter, *argv)


def cut(one: Machine, other: Machine) -> None:
    """Each sends the other's packets to a card that is not there: no reset, and no ICMP."""
    for here, there in ((one, other), (other, one)):
        entry = (there.address, "dev", "eth0", "lladdr", NO_SUCH_CARD, "nud", "permanent")
        here.run("ip", "neighbour", "replace", *entry)


def join(one: Machine, other: Machine) -> None:
    for here, there in ((one, other), (other, one)):
        here.run("ip", "neighbour", "delete", there.address, "dev", "eth0")
