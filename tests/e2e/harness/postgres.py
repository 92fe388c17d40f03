"""A PostgreSQL server of the tests' own, in a scratch folder and never as root.

`python3 -m harness.postgres COMMAND...` runs a command with one, named by $LOCUM_TEST_POSTGRES.
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .process import TIMEOUT, children, start_janitor, wait_until

NOBODY = 65534  # initdb wants a user with an account


def find_programs() -> Path:
    """Debian keeps them off the PATH, in a folder for each version."""
    found = list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if found:
        return max(found, key=lambda path: float(path.parts[-3])).parent
    initdb = shutil.which("initdb")
    assert initdb, "PostgreSQL's server is not installed; `make test` installs it"
    return Path(initdb).resolve().parent


def _scratch_parent() -> str | None:
    """Memory, if there is room: a database is hundreds of files, which a disk is slow to make."""
    with contextlib.suppress(OSError):
        if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 2**31:
            return "/dev/shm"
    # TMPDIR may be closed to the server's user, or too long for its socket.
    return "/tmp" if os.access("/tmp", os.W_OK) else None


def _name_in(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[2]


def _give_up_root(folder: Path) -> list[str]:
    """The words that run a command as an ordinary user, who owns folder."""
    if os.geteuid() != 0:
        return []
    try:
        os.chown(folder, NOBODY, NOBODY)
    except OSError:  # root of a user namespace, which has no other user
        return ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


class Postgres:
    """Runs until close(). prefix, such as ("ip", "netns", "exec", NAME), goes before the server.

    Locum's role is no superuser, and has a password. sql() goes by a Unix socket, so it works
    whatever has been done to the network.
    """

    def __init__(
        self, address: str = "127.0.0.1", port: int = 0, prefix: Sequence[str] = ()
    ) -> None:
        # The server can bind beside this socket, which keeps its port from others while it is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if not port and not prefix:
            self._reserved.bind((address, 0))
        self.address, self.prefix = address, prefix
        self.port: int = port or self._reserved.getsockname()[1] or 5432
        self.password = secrets.token_hex(16)
        self.root = Path(tempfile.mkdtemp(prefix="locum-pg-", dir=_scratch_parent()))
        self.data = self.root / "data"
        self.process: subprocess.Popen[bytes] | None = None
        self._janitor = start_janitor(self.root)  # a server exits once its folder is gone
        self._programs = find_programs()
        self._as_owner = _give_up_root(self.root)
        self._env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
        self._run("initdb", "-D", self.data, "-U", "postgres", "-E", "UTF8", "--no-sync")
        (self.data / "pg_hba.conf").write_text(
            "local all all trust\nhost all locum all scram-sha-256\n"
        )
        self.start()
        self.sql("postgres", f"CREATE ROLE locum LOGIN CREATEDB PASSWORD '{self.password}'")

    def __enter__(self) -> "Postgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, program: str, *args: str | Path) -> str:
        result = subprocess.run(
            [*self._as_owner, self._programs / program, *args],
            env=self._env,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=4 * TIMEOUT,
        )
        assert result.returncode == 0, f"{program}: {result.stderr}"
        return result.stdout

    def log(self) -> str:
        return (self.root / "log").read_text(errors="replace")

    def _is_ready(self) -> bool:
        assert self.process and self.process.poll() is None, f"PostgreSQL ended:\n{self.log()}"
        with contextlib.suppress(OSError, IndexError):
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            return int(lines[0]) == self.process.pid and lines[7].strip() in ("ready", "standby")
        return False

    def start(self) -> None:
        settings = {
            "listen_addresses": self.address,
            "port": self.port,
            "unix_socket_directories": self.root,
            "fsync": "off",  # no test stops the kernel
            "shared_buffers": "32MB",
            "max_wal_size": "128MB",
            "dynamic_shared_memory_type": "mmap",
        }
        argv = [*self.prefix, *self._as_owner, str(self._programs / "postgres"), f"-D{self.data}"]
        argv += [f"--{name}={value}" for name, value in settings.items()]
        with (self.root / "log").open("ab") as log:
            self.process = subprocess.Popen(
                argv,
                env=self._env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        wait_until(self._is_ready, "PostgreSQL to start")

    def signal(self, number: int) -> None:
        """To all its processes. After SIGSTOP it takes connections and answers nothing."""
        assert self.process
        self.process.send_signal(number)
        for pid in children(self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self, crash: bool = False) -> None:
        """crash: with no checkpoint, so that the next start recovers from the log."""
        if self.process:
            self.signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(TIMEOUT)
            self.process = None

    def restart(self, crash: bool = False) -> None:
        self.stop(crash)
        self.start()

    def close(self) -> None:
        try:
            self.stop(crash=True)
        finally:
            self._reserved.close()
            self._janitor.communicate()

    def url(self, database: str) -> str:
        return f"postgresql://locum:{self.password}@{self.address}:{self.port}/{database}"

    def database(self, options: str = "") -> str:
        """Makes an empty database, and returns its URL."""
        name = f"locum_{secrets.token_hex(6)}"
        self.sql("postgres", f"CREATE DATABASE {name} OWNER locum {options}")
        return self.url(name)

    def drop(self, url: str) -> None:
        self.sql("postgres", f"DROP DATABASE {_name_in(url)} WITH (FORCE)")

    def serve_tls(self, pem: Path) -> None:
        """Restarts with TLS on offer. pem has a certificate and its key."""
        copy = Path(shutil.copy(pem, self.data / "server.pem"))
        os.chown(copy, self.data.stat().st_uid, -1)
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write("ssl = on\nssl_cert_file = 'server.pem'\nssl_key_file = 'server.pem'\n")
        self.restart()

    def sql(self, database: str, statement: str) -> str:
        """As the superuser. database: a name or a URL. Returns a line for each row."""
        where = f"host={self.root} port={self.port} user=postgres dbname={_name_in(database)}"
        return self._run("psql", "-XAtq", "-d", where, "-c", statement).strip()


if __name__ == "__main__":
    with Postgres() as server:
        environment = {**os.environ, "LOCUM_TEST_POSTGRES": server.url("postgres")}
        sys.exit(subprocess.run(sys.argv[1:], env=environment, close_fds=False).returncode)
