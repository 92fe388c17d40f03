"""Namespaces of a trial's own, which keep its ports, mounts and processes from the host."""

import os
import signal
import subprocess
import sys

INSIDE = "LOCUM_TRIAL_IS_INSIDE"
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
        return None
    for user in ((), ("--map-root-user",)):
        unshare = ("unshare", *user, *SHELTER)
        probe = subprocess.run([*unshare, "true"], capture_output=True, text=True)
        if probe.returncode == 0:
            argv = ("setpriv", "--pdeathsig=KILL", *unshare, sys.executable, "-u", *sys.argv)
            environment = {**os.environ, INSIDE: "1", "TMPDIR": SCRATCH}
            sys.exit(subprocess.run(argv, env=environment).returncode)
    return probe.stderr.strip()
