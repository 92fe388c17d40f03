"""Starting, watching and ending the daemon of a scratch home."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import threading
from typing import Any, TypeVar

from .certs import Authority
from .leaks import read_files
from .process import TIMEOUT, is_running, state, wait_until
from .programs import BIN
from .scratch import Scratch
from .user import connect_as
from .wire import Headers, Response, Wire, as_fields, format_head

SANITIZER_REPORT = re.compile(
    rb"(?:(?:ERROR|FATAL): \w+Sanitizer|ThreadSanitizer: |: runtime error: ).{0,6000}", re.DOTALL
)

Started = TypeVar("Started", bound="Lifecycle")


class Lifecycle(Scratch):
    def __init__(self, ca: Authority, home_name: str = "home", unprivileged: bool = False) -> None:
        super().__init__(ca, home_name, unprivileged)
        self.server: subprocess.Popen[bytes] | None = None
        self._status: dict[str, Any] = {}
        self._ending: set[int] = set()  # pids that were asked to end
        self._problems: list[str] = []

    def _dial_admin(self) -> socket.socket:
        if self.uid != os.geteuid():
            return connect_as(self.uid, self.home / "run/admin.sock")
        folder = os.open(self.home / "run", os.O_PATH)  # the whole path may not fit in sun_path
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.settimeout(TIMEOUT)
            sock.connect(f"/proc/self/fd/{folder}/admin.sock")
        except OSError:
            sock.close()
            raise
        finally:
            os.close(folder)
        return sock

    def _exchange(
        self, sock: socket.socket, method: str, path: str, body: Any, headers: Headers
    ) -> Response:
        fields = {"Host": "localhost", "Connection": "close"}
        data = b""
        if body is not None:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            fields |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
        fields |= as_fields(headers)
        with sock:
            wire = Wire(sock)
            with contextlib.suppress(ConnectionError):  # it may refuse before it has read all
                wire.send(format_head(f"{method} {path} HTTP/1.1", fields) + data)
            response = wire.read_response(method)
        self.leaks.watch(f"the answer to {method} {path}", wire.received)
        return response

    def _look(self) -> dict[str, Any] | None:
        """The status, if a daemon answers. Notes a process that has gone unasked."""
        try:
            status: dict[str, Any] = self._exchange(
                self._dial_admin(), "GET", "/v1/status", None, ()
            ).json()
        except OSError:
            status = {}
        pids = [pid for pid in status.get("pids", []) if pid]
        for name, pid in zip(("broker", "injector"), self.pids, strict=False):
            if pid not in pids and pid not in self._ending and (pids or not is_running(pid)):
                self._problems.append(f"the {name} ({pid}) ended unasked")
                self._ending.add(pid)
        if pids:
            self.pids, self._status = pids, status
        elif not any(map(is_running, self.pids)):
            self.pids = []
        return status or None

    def status(self) -> dict[str, Any]:
        if not self.pids:
            self.start()
        status = self._look()
        assert status, f"the daemon does not answer:\n{self.log()}"
        return status

    def wait_healthy(self) -> None:
        def healthy() -> bool:
            ended = self.server is not None and self.server.poll() is not None
            status = self._look()
            assert status or not ended, f"locum serve ended:\n{self.log()}"
            return bool(status and status["healthy"] and not self._ending & set(self.pids[1:]))

        wait_until(healthy, "the daemon to be healthy")

    def start(self: Started, *wrapper: str) -> Started:
        """Runs `locum serve`, under a wrapper such as prlimit if given, unless a daemon is up."""
        if self._look() is None:
            with (self.logs / "serve.log").open("ab") as log:
                self.server = self.spawn(*wrapper, BIN / "locum", "serve", stdout=log, stderr=log)
            # Reaped at once, or `locum stop` would wait on a zombie.
            threading.Thread(target=self.server.wait, daemon=True).start()
        self.wait_healthy()
        return self

    def expect_exit(self) -> None:
        """Says that the test is about to end the daemon by means of its own."""
        self._look()
        self._ending.update(self.pids)

    def signal(self, process: str, number: int) -> None:
        """process: "broker" or "injector". Waits for the effect, but not for a broker to drain."""
        index = ("broker", "injector").index(process)
        pid = self.pids[index]
        if number not in (signal.SIGSTOP, signal.SIGCONT):
            self._ending.update(self.pids[index:])
        os.kill(pid, number)
        if number == signal.SIGSTOP:
            wait_until(lambda: state(pid) == "T", f"the {process} to stop")
        elif number == signal.SIGKILL or (process, number) == ("injector", signal.SIGTERM):
            wait_until(lambda: not is_running(pid), f"the {process} to die")

    def _signal_all(self, number: int) -> None:
        for pid in filter(is_running, self.pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self) -> None:
        """Stops the daemon without draining, if one runs, however it was started."""
        self._signal_all(signal.SIGCONT)
        if self._look():
            self._ending.update(self.pids)
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pids[0], signal.SIGINT)
        try:
            wait_until(lambda: not any(map(is_running, self.pids)), "the daemon to stop")
        except TimeoutError as error:
            self._problems.append(str(error))
            self._signal_all(signal.SIGKILL)
        if self.server and self.pids and self.server.pid == self.pids[0]:
            code = self.server.wait(TIMEOUT)
            if code not in (0, -signal.SIGKILL):
                self._problems.append(f"locum serve exited {code}")
        self.pids, self.server = [], None

    def restart(self) -> None:
        self.stop()
        self.start()

    def log(self) -> str:
        paths = (self.logs / "serve.log", self.home / "locum.log")
        return "".join(path.read_text(errors="replace") for path in paths if path.is_file())

    def problems(self) -> list[str]:
        """What went wrong since the last call, whatever the test was looking at."""
        if self.pids:
            self._look()
        found = self._problems + self.leaks.search(self.home, self.logs)
        outputs = [*self.leaks.outputs(), *read_files(self.logs), ("the log", self.log().encode())]
        for label, data in outputs:
            if report := SANITIZER_REPORT.search(data):
                found.append(f"a sanitizer report in {label}: {report[0].decode(errors='replace')}")
        for mock in self.mocks:
            found += [f"a mock failed: {error}" for error in mock.errors]
            mock.errors.clear()
        self._problems = []
        self.leaks.clear_outputs()
        return found
