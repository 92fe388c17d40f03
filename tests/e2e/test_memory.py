"""What the daemons keep in memory: secrets are locked while they are held, and then wiped."""

import contextlib
import gzip
import os
import re
import resource
from mmap import PAGESIZE
from pathlib import Path

import pytest
from harness import INSTRUMENTED, Truncated, bearer, fresh_secret, wait_until
from harness.leaks import forms
from harness.process import children
from harness.remote import Remote

pytestmark = pytest.mark.skipif(
    INSTRUMENTED, reason="an instrumented build neither locks nor wipes"
)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a daemon's memory")

MAPPING = re.compile(r"^(\w+)-(\w+) rw.*?^VmFlags:(.*?)$", re.MULTILINE | re.DOTALL)
IN_USE = re.compile(rb"[\x40-\xff]+")  # the top bytes of pagemap's entries: present, or swapped


def read_used(pid, start, end):
    """Leaves out the pages that were never touched, which are most of a stack."""
    with open(f"/proc/{pid}/pagemap", "rb") as pages, open(f"/proc/{pid}/mem", "rb") as memory:
        entries = os.pread(pages.fileno(), (end - start) // PAGESIZE * 8, start // PAGESIZE * 8)
        for run in IN_USE.finditer(entries[7::8]):
            with contextlib.suppress(OSError):  # it has just been unmapped
                yield os.pread(
                    memory.fileno(), len(run[0]) * PAGESIZE, start + run.start() * PAGESIZE
                )


def places_of(pid, *needles):
    """For each writable mapping that holds one of them, whether it is "locked" or "swappable"."""
    return [
        "locked" if "lo" in flags.split() else "swappable"
        for start, end, flags in MAPPING.findall(Path(f"/proc/{pid}/smaps").read_text())
        for data in read_used(pid, int(start, 16), int(end, 16))
        if any(needle in data for needle in needles)
    ]


def traces_of(value):
    """The allocator overwrites the start of what is freed, so the last half is looked for too."""
    return [value[len(value) // 2 :].encode(), *forms(value.encode())]


def wait_until_gone(pids, value):
    def left():
        return {pid: places for pid in pids if (places := places_of(pid, *traces_of(value)))}

    with contextlib.suppress(TimeoutError):
        wait_until(lambda: not left(), "the value to be wiped")
    assert not left(), f"of {pids}"


@as_root
def test_a_value_is_locked_while_in_use_and_gone_once_replaced_or_removed(locum):
    plain, multiplexed = locum.mock("api.test"), locum.h2_mock("h2.test")
    locum.configure("injector.threads", 1)
    remote = Remote(locum).start()
    injectors = {locum.pids[1]: locum, remote.process.pid: remote}
    pids = [locum.pids[0], *injectors, *(children(pid)[0] for pid in injectors)]

    @plain.handle
    def echo(exchange):
        login = exchange.request.header("Authorization")
        if exchange.request.target == "/gzip":
            exchange.respond(gzip.compress(login.encode()), headers={"Content-Encoding": "gzip"})
        else:
            exchange.respond(login, headers={"X-Echo": login})

    def use(value, injector, proxy):
        auth = bearer(token.placeholder())
        assert proxy.client(token).get("/", auth).text == "Bearer " + "*" * len(value)
        with pytest.raises(Truncated):  # once the value has been inflated, and seen
            proxy.client(token).get("/gzip", auth)
        assert proxy.client(token, "h2.test").get("/", auth).status == 200
        assert multiplexed.last.header("authorization") == f"Bearer {value}"
        assert "locked" in places_of(injector, value.encode())

    first, second = locum.add_secret("api", "api.test", "h2.test"), fresh_secret()
    token = locum.issue("api")
    for injector in injectors.items():
        use(first, *injector)
    locum.api("POST", "/v1/secrets/api/rotate", {"value": second})
    for injector in injectors.items():
        use(second, *injector)
    locum.api("DELETE", "/v1/secrets/api")
    for value in (first, second):
        wait_until_gone(pids, value)


@as_root
def test_keys_are_only_in_locked_memory(locum):
    remote = Remote(locum).start()
    link_key = (remote.home / "injector.key").read_text().strip()
    assert "locked" in places_of(remote.process.pid, link_key.encode())
    assert places_of(children(remote.process.pid)[0], link_key.encode()) == []

    wait_until_gone(locum.pids, (locum.home / "key").read_text().strip())
    for pid in (*locum.pids, remote.process.pid):
        locked_kib = int(Path(f"/proc/{pid}/status").read_text().split("VmLck:")[1].split()[0])
        assert locked_kib >= 2048  # OpenSSL's heap for keys


@pytest.mark.parametrize("limit", [0, 2 << 20], ids=["none", "only_for_openssl"])
def test_a_low_limit_on_locked_memory_is_reported_and_stops_nothing(user_locum, limit):
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < limit:
        pytest.skip("the limit here is lower still")
    mock = user_locum.mock("api.test")
    user_locum.start("prlimit", f"--memlock={limit}")
    value = user_locum.add_secret("api", "api.test")
    token = user_locum.issue("api")
    assert user_locum.client(token).get("/", bearer(token.placeholder())).status == 200
    assert mock.last.header("Authorization") == f"Bearer {value}"

    warnings = [text for text in user_locum.status()["warnings"] if "cannot lock" in text]
    assert [text.split()[1] for text in warnings] == ["injector", "broker"]
    assert user_locum.log().count("cannot lock") == 2
