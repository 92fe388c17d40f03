"""A token that lasts as long as a block of code."""

import asyncio
import functools
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import _ending, _files
from ._errors import LocumError, UnavailableError
from ._target import StrPath
from ._transport import Transport, item_path
from ._types import IssuedToken

_log = logging.getLogger("locum")

# All that an agent inherits. Anything else could be a credential, or a way round the proxy.
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
_RENEWALS_PER_TTL = 3  # so that two thirds of its time are left for trying again
_TICK_SECONDS = 0.25
_CALL_SECONDS = 20
_REVOKE_PATIENCE_SECONDS = 5
_NOT_ENTERED = "a lease has no token until it is entered: write 'with locum.lease(...) as lease:'"
_MAX_CALLS = 32  # at once; the broker takes 256 connections from all of its callers


@functools.cache
def _threads() -> ThreadPoolExecutor:
    """Not the event loop's: a revocation must not wait for the agents that may fill those."""
    return ThreadPoolExecutor(_MAX_CALLS, "locum")


os.register_at_fork(after_in_child=_threads.cache_clear)


class Lease:
    """Made by `Locum.lease`. Entering it issues the token, and leaving it revokes the token."""

    lost: LocumError | None = None
    """Why the token can no longer be renewed, once that is so."""

    def __init__(
        self,
        transport: Transport,
        request: Mapping[str, object],
        ca_at: StrPath | None,
        stubs_at: StrPath | None,
        on_lost: Callable[[LocumError], object] | None,
    ) -> None:
        self._transport = transport
        self._request = request
        self._ca_at, self._stubs_at = ca_at, stubs_at
        self._on_lost = on_lost
        self._token: IssuedToken | None = None
        self._made_folder: Path | None = None
        self._closing = False

    @property
    def token(self) -> IssuedToken:
        """The broker's answer, with the token's strings."""
        if self._token is None:
            raise RuntimeError(_NOT_ENTERED)
        return self._token

    @property
    def id(self) -> str:
        """The token's id, for the audit and for `parent_id`."""
        return self.token["id"]

    @property
    def variables(self) -> dict[str, str]:
        """Those of `locum token issue --format`."""
        return self.token["environment"]

    @property
    def ca_file(self) -> Path:
        """The CA bundle, on this machine."""
        return self._folder / "ca.pem"

    @property
    def stubs(self) -> Path:
        """The folder of stub files, on this machine. It may be empty."""
        return self._folder / "stubs"

    @property
    def _folder(self) -> Path:
        if self._made_folder is None:
            raise RuntimeError(_NOT_ENTERED)
        return self._made_folder

    @property
    def env(self) -> dict[str, str]:
        """A child process's whole environment: `variables`, with PATH, HOME and the like."""
        return {
            name: os.environ[name] for name in _INHERITED if name in os.environ
        } | self.variables

    @property
    def docker_args(self) -> list[str]:
        """Arguments for `docker run` or `podman run`. They hold no token."""
        args = ["--env-file", str(self._folder / "env")]
        args += ["--volume", f"{self.ca_file}:{self._ca_at}:ro"]
        if self.token["files"]:
            args += ["--volume", f"{self.stubs}:{self._stubs_at}"]
        return args

    def __enter__(self) -> "Lease":
        if self._made_folder:
            raise RuntimeError("a lease is used once: call lease() again")
        self._made_folder = Path(tempfile.mkdtemp(prefix="locum-lease-")).absolute()
        _ending.closers.add(self._close_or_warn)
        try:
            self._issue()
            threading.Thread(target=self._keep_alive, name=f"locum {self.id}", daemon=True).start()
        except BaseException:
            self._close_or_warn(time.monotonic())
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._close(time.monotonic())
        else:
            self._close_or_warn(time.monotonic())  # the block's own error comes first

    async def __aenter__(self) -> "Lease":
        entering = asyncio.wrap_future(_threads().submit(self.__enter__))
        try:
            return await asyncio.shield(entering)
        except asyncio.CancelledError:
            # The thread cannot be stopped, and will yet get a token.
            await asyncio.gather(entering, return_exceptions=True)
            await self.__aexit__(asyncio.CancelledError)
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await asyncio.shield(asyncio.wrap_future(_threads().submit(self.__exit__, kind)))

    def _issue(self) -> None:
        self._ca_at = os.fspath(self._ca_at or self.ca_file)
        self._stubs_at = os.fspath(self._stubs_at or self.stubs)
        environment = {"ca_file": self._ca_at, "stubs_at": self._stubs_at}
        request = {**self._request, "environment": environment}
        parent_id = request.get("parent_id")
        root = self._transport.call("GET", "/v1/ca", parent_id=parent_id)["certificate"]
        self._token = self._transport.call("POST", "/v1/tokens", request, parent_id=parent_id)

        ca_variables = [name for name, value in self.variables.items() if value == self._ca_at]
        _files.write(self.ca_file, _files.ca_bundle(root, ca_variables), 0o644)
        _files.write_stubs(self.stubs, self.token["files"])
        _files.write_env_file(self._folder / "env", self.variables)

    def _post(self, action: str, reason: str | None = None) -> Any:
        """Never starts a daemon: whoever stopped it meant to."""
        path, timeout = item_path("tokens", self.id, action), _CALL_SECONDS
        token = self._transport.call("POST", path, {"reason": reason}, timeout=timeout, start=False)
        if action == "/revoke":
            self._transport.forget(self.id)
        return token

    def _wait(self, seconds: float) -> bool:
        """Watches both clocks, since the steady one stands still while a machine sleeps."""
        steady_end, wall_end = time.monotonic() + seconds, time.time() + seconds
        while not self._closing and time.monotonic() < steady_end and time.time() < wall_end:
            time.sleep(min(seconds, _TICK_SECONDS))
        return not self._closing

    def _keep_alive(self) -> None:
        period = self.token["ttl_seconds"] / _RENEWALS_PER_TTL
        failing = False
        while self._wait(min(period, 1) if failing else period):
            try:
                # A scope's ceiling may have been lowered since.
                period = self._post("/renew")["ttl_seconds"] / _RENEWALS_PER_TTL
                failing = False
            except LocumError as error:
                if self._closing:
                    return
                # After a sleep, a child's renewal may come just before its parent's.
                if not isinstance(error, UnavailableError) and error.code != "parent_expired":
                    self._lose(error)
                    return
                if not failing:
                    _log.warning("cannot renew token %s, and will keep trying: %s", self.id, error)
                failing = True

    def _lose(self, error: LocumError) -> None:
        _log.warning("token %s can no longer be renewed: %s", self.id, error)
        self.lost = error
        if self._on_lost:
            self._on_lost(error)

    def _revoke(self, began: float) -> None:
        deadline = began + _REVOKE_PATIENCE_SECONDS
        while True:
            try:
                self._post("/revoke", "its lease ended")
                return
            except LocumError as error:
                if not isinstance(error, UnavailableError) or time.monotonic() > deadline:
                    raise type(error)(
                        error.code,
                        f"cannot revoke token {self.id}: {error.detail}",
                        f"It will expire, or end it now with 'locum token revoke {self.id}'.",
                        error.status,
                        error.request_id,
                    ) from None
            time.sleep(_TICK_SECONDS)

    def _close(self, began: float) -> None:
        if self._close_or_warn not in _ending.closers:  # closed already, or this is a fork
            return
        self._closing = True
        # Not `finally`: after a KeyboardInterrupt here, the program's exit must finish the job.
        try:
            if self._token:
                self._revoke(began)
        except LocumError:
            self._forget()
            raise
        self._forget()

    def _forget(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._folder.exists():
            _log.warning("cannot remove all of %s", self._folder)
        _ending.closers.discard(self._close_or_warn)

    def _close_or_warn(self, began: float) -> None:
        try:
            self._close(began)
        except LocumError as error:
            _log.warning("%s", error)
