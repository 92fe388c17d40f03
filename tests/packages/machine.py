"""A scratch system with its own files, users and processes, booted by a real systemd."""

import os
import platform
import secrets
import subprocess
from pathlib import Path
from typing import Any

from harness import wait_until
from harness.process import children

SLOW = 1200.0  # bounds a download or a build
BOOT = 180.0
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "HOME": "/root",
}

Result = subprocess.CompletedProcess[str]


class CannotBoot(Exception):
    """This machine's fault, and not the package's."""


def run(*argv: str | Path, check: bool = True, input: str = "", **options: Any) -> Result:
    result = subprocess.run(
        argv, input=input, capture_output=True, text=True, timeout=SLOW, **options
    )
    assert not check or result.returncode == 0, f"{argv}:\n{result.stdout}{result.stderr}"
    return result


def bootstrap(root: Path, packages: list[str]) -> None:
    """The smallest system of this machine's release, from the archive that its apt uses."""
    release = platform.freedesktop_os_release()
    line = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    origin = f"Origin: {release['ID'].capitalize()}"
    sources = set(run("apt-get", "indextargets", "--format", line, origin).stdout.splitlines())
    if not sources:
        raise CannotBoot(f"apt has no package lists with '{origin}'; run apt-get update")
    options = ["--variant=apt", f"--include={','.join(packages)}", release["VERSION_CODENAME"]]
    run("unshare", "--mount", "mmdebstrap", *options, root, *sorted(sources))
    for timer in ("apt-daily", "apt-daily-upgrade"):  # they would take dpkg's lock at random
        (root / f"etc/systemd/system/{timer}.timer").symlink_to(os.devnull)


def make_groups(name: str) -> list[Path]:
    """A control group in each hierarchy that systemd tracks its processes with."""
    if os.path.isdir("/run/systemd/system"):
        return []  # where systemd runs, it gives the machine a group
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    top = Path("/sys/fs/cgroup")
    places = {"": "unified", "name=systemd": "systemd"} if (top / "systemd").is_dir() else {"": ""}
    groups = [top / f"./{places[kind]}{own[kind]}" / name for kind in places if kind in own]
    groups = [group for group in groups if group.parent.is_dir()]
    try:
        for group in groups:
            group.mkdir()
    except OSError as error:
        remove_groups(groups)
        raise CannotBoot(f"systemd needs a control group of its own: {error}") from error
    return groups


def remove_groups(groups: list[Path]) -> None:
    for group in groups:
        run("find", group, "-type", "d", "-delete", check=False)


def check_host() -> None:
    """What can be known before the minutes of building."""
    if os.geteuid() != 0:
        raise CannotBoot("that takes root")
    probe = run("unshare", "--mount", "--net", "--pid", "--fork", "true", check=False)
    if probe.returncode != 0:
        raise CannotBoot(f"that takes namespaces, which a container may forbid: {probe.stderr}")
    remove_groups(make_groups(f"locum-test-{secrets.token_hex(4)}"))


class Machine:
    """It shares the caller's network, so that it reaches mocks on loopback."""

    def __init__(self, image: Path, folder: Path) -> None:
        self.root, self.console = folder / "root", folder / "console"
        self.root.mkdir()
        run("mount", "-t", "tmpfs", "-o", "mode=755", "machine", self.root)
        run("cp", "-aT", image, self.root)
        self.nspawn: subprocess.Popen[bytes] | None = None
        self.init = 0
        self.name = f"locum-test-{secrets.token_hex(4)}"
        self.groups = make_groups(self.name)

    def boot(self) -> None:
        enter = "".join(f"echo $$ >{group}/cgroup.procs; " for group in self.groups)
        # The machine ends with this process, however that ends.
        argv = ["setpriv", "--pdeathsig=TERM", "sh", "-ec", enter + 'exec "$@"', "sh"]
        argv += ["unshare", "--mount", "systemd-nspawn", "--boot", f"--directory={self.root}"]
        argv += [f"--machine={self.name}", "--register=no", "--link-journal=no", "--console=pipe"]
        argv += ["--keep-unit"] if self.groups else []
        with self.console.open("ab") as log:
            self.nspawn = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            wait_until(self._is_up, "systemd to start", BOOT)
        except (TimeoutError, ChildProcessError) as error:
            console = self.console.read_text(errors="replace")[-3000:]
            raise CannotBoot(f"{error}. Its console says:\n{console}") from error
        self.sh("echo 127.0.0.1 localhost $(uname -n) >>/etc/hosts")

    def _is_up(self) -> bool:
        assert self.nspawn
        if self.nspawn.poll() is not None:
            raise ChildProcessError(f"systemd-nspawn exited {self.nspawn.returncode}")
        for pid in children(self.nspawn.pid):
            if os.path.exists(f"/proc/{pid}/root/run/systemd/private") and _is_init(pid):
                self.init = pid
                state = self.sh("systemctl is-system-running", check=False).stdout.strip()
                return state in ("running", "degraded")
        return False

    def halt(self) -> None:
        if self.nspawn:
            self.nspawn.terminate()
            try:
                self.nspawn.wait(BOOT)
            except subprocess.TimeoutExpired:
                self.nspawn.terminate()  # the second time, it kills the machine
                self.nspawn.wait(BOOT)
        self.nspawn, self.init = None, 0

    def close(self) -> None:
        self.halt()
        run("umount", "--lazy", self.root)
        remove_groups(self.groups)

    def command(self, script: str) -> list[str]:
        """Runs script as the machine's root."""
        assert self.init
        return ["nsenter", f"--target={self.init}", "--all", "bash", "-ec", script]

    def sh(self, script: str, **options: Any) -> Result:
        return run(*self.command(script), env=ENVIRONMENT, **options)

    def out(self, script: str) -> str:
        return self.sh(script).stdout.strip()

    def write(self, path: str, text: str) -> None:
        self.sh(f"mkdir -p $(dirname {path}); cat >{path}", input=text)

    def show(self, unit: str, name: str) -> str:
        return self.out(f"systemctl show --value --property {name} {unit}")

    def journal(self) -> str:
        return self.out("journalctl --no-pager --unit locum --unit locum-injector")


def _is_init(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/comm").read_text() == "systemd\n"
    except OSError:
        return False
