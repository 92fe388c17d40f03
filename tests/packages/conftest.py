"""Nothing is installed on this machine: each test boots a copy of one scratch system."""

import contextlib
import ctypes
import os
import re
import shutil
import signal

import pytest
from harness import Authority
from machine import CannotBoot, Machine, check_host, run
from release import Release
from shop import Shop

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000


def pytest_configure():
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fixtures clean up
    os.umask(0o022)  # the machines' commands inherit it


@contextlib.contextmanager
def ending_if_no_boot():
    """Every other test would fail in the same way."""
    try:
        yield
    except CannotBoot as error:
        pytest.exit(f"cannot boot a scratch system here: {error}", returncode=1)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    try:
        with ending_if_no_boot():
            check_host()
            made = Release(folder)
        yield made
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def namespaces(release):
    """After the downloads: mounts of the tests' own, and no network but their own loopback."""
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) == 0, "cannot make namespaces"
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def machine(release, namespaces, tmp_path):
    """The package is in /root, and not yet installed."""
    made = Machine(release.image, tmp_path)
    try:
        shutil.copy(release.package, made.root / "root")
        # A system call outside the filter then kills, where it might have failed unnoticed.
        for unit in ("locum", "locum-injector"):
            strict = made.root / f"etc/systemd/system/{unit}.service.d/strict.conf"
            strict.parent.mkdir(0o755)
            strict.write_text("[Service]\nSystemCallErrorNumber=\n")
        with ending_if_no_boot():
            made.boot()
        yield made
        journal = made.journal()
        print(journal)
        assert not re.search(r"/SYS\b|signal 31|Bad system call", journal)
    finally:
        made.close()


@pytest.fixture
def shop(machine, ca):
    made = Shop(machine, ca)
    yield made
    made.api.stop()
    assert made.key not in machine.journal()
