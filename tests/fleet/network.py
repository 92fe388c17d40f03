"""Machines on one wire, each a network namespace."""

import subprocess

from harness.shelter import run

HUB = "192.0.2.1"  # the test itself: the agents, the admin and the mock
NO_SUCH_CARD = "02:00:00:00:de:ad"


def lay_wire() -> None:
    run("ip", "link", "add", "hub", "up", "type", "bridge")
    run("ip", "address", "add", f"{HUB}/24", "dev", "hub")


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
