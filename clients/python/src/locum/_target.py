"""Which broker to use, by the rules of the command line (docs/cli.md, "Which broker")."""

import contextlib
import ipaddress
import os
import re
import socket
import ssl
import struct
import subprocess
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from ._errors import ConfigurationError, UnavailableError

StrPath = str | os.PathLike[str]

_KEY_FILE_MAX_BYTES = 65536
_SOCKET_PATH_MAX_BYTES = 107


def _refuse(detail: str, hint: str) -> ConfigurationError:
    return ConfigurationError("invalid_configuration", detail, hint)


def _absolute(variable: str) -> Path | None:
    value = os.environ.get(variable, "")
    return Path(value) if value.startswith("/") else None


def _admin_socket() -> Path:
    if home := os.environ.get("LOCUM_HOME"):
        return Path(home).absolute() / "run/admin.sock"
    if runtime := _absolute("XDG_RUNTIME_DIR"):
        return runtime / "locum/admin.sock"
    return (_absolute("XDG_STATE_HOME") or Path.home() / ".local/state") / "locum/run/admin.sock"


class LocalDaemon:
    """The user's own daemon, on its Unix socket."""

    prefix = ""
    hint = "See 'locum status'."

    def __init__(self) -> None:
        self._path = _admin_socket()
        self._environ = dict(os.environ)  # so that the daemon that is started is this one
        if os.environ.get("LOCUM_HOME"):
            self._environ["LOCUM_HOME"] = str(self._path.parents[1])
        self.name = f"the daemon at {self._path}"

    def headers(self) -> dict[str, str]:
        return {}

    def connect(self, timeout: float, start: bool) -> HTTPConnection:
        connection = HTTPConnection("localhost")
        try:
            connection.sock = self._dial(timeout)
        except (FileNotFoundError, ConnectionRefusedError):
            if not start:
                raise UnavailableError(
                    "not_running", "the daemon is not running", "Run 'locum serve'."
                ) from None
            self._start()
            connection.sock = self._dial(timeout)
        return connection

    def _dial(self, timeout: float) -> socket.socket:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(timeout)
            if len(bytes(self._path)) <= _SOCKET_PATH_MAX_BYTES:
                sock.connect(bytes(self._path))
            else:
                folder = os.open(self._path.parent, os.O_PATH)
                try:
                    sock.connect(f"/proc/self/fd/{folder}/{self._path.name}")
                finally:
                    os.close(folder)
            # Its folder may be under /tmp, where another user could get there first.
            credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", credentials)[1] != os.geteuid():
                raise _refuse(
                    f"another user listens on {self._path}",
                    "Run this as that user, or set LOCUM_HOME to a folder of your own.",
                )
            return sock.dup()

    def _start(self) -> None:
        """Any command that needs the daemon starts it. This one changes nothing else."""
        try:
            result = subprocess.run(
                ["locum", "ca", "export"],
                env=self._environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        except FileNotFoundError:
            raise UnavailableError(
                "not_running",
                "the daemon is not running, and 'locum' is not on PATH to start it",
                "Run 'locum serve', or set LOCUM_URL and LOCUM_KEY_FILE.",
            ) from None
        if result.returncode != 0:
            raise UnavailableError("not_running", result.stderr.decode(errors="replace").strip())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_url(text: str) -> SplitResult:
    # No message quotes the URL, which may hold a password.
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", text) or re.search(r"[@?#]", text):
        raise _refuse("the URL is not that of a broker", "Write it as https://HOST[:PORT].")
    if url.scheme == "http" and not _is_loopback(url.hostname or ""):
        raise _refuse(
            "the broker's URL is plain http, which would expose the key",
            "Use https://. Only a loopback address may go without TLS.",
        )
    return url


def _read_text(path: StrPath) -> str:
    with open(path, "rb") as file:
        data = file.read(_KEY_FILE_MAX_BYTES)
    is_utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").strip()


class OidcTokenFile:
    """Read for each call, since a kubelet replaces it. If it goes, the last token stays."""

    def __init__(self, path: StrPath) -> None:
        self._path = os.path.abspath(path)
        self._token = ""
        hint = "Name a file with the JWT alone: three parts with dots between."
        try:
            self._load()
        except OSError as error:
            # Without the path, as it may be the token itself.
            raise _refuse(f"cannot read the OIDC token's file: {error.strerror}", hint) from None
        if not self._token:
            raise _refuse("the OIDC token's file does not hold one", hint)

    def _load(self) -> None:
        text = _read_text(self._path)
        if re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", text, re.ASCII):
            self._token = text

    def read(self) -> str:
        with contextlib.suppress(OSError):
            if os.path.isfile(self._path):  # a pipe can be read only once
                self._load()
        return self._token


class RemoteBroker:
    """A broker on TCP, with an identity's key or a workload's OIDC token."""

    hint = "Check the URL, and that the broker is running."

    def __init__(self, url: str, key: str | OidcTokenFile, ca_file: StrPath | None) -> None:
        self._url = _parse_url(url)
        self.name = f"the broker at {url}"
        self.prefix = self._url.path.removesuffix("/")
        self._key = key.strip() if isinstance(key, str) else key
        if isinstance(self._key, str) and not re.fullmatch(r"[\w.~+-]+", self._key, re.ASCII):
            raise _refuse("that is not a key", "Use the line that 'locum identity add' printed.")
        try:
            is_tls = self._url.scheme == "https"
            self._context = ssl.create_default_context(cafile=ca_file) if is_tls else None
        except OSError as error:
            raise _refuse(
                f"cannot use the CA file {ca_file}: {error.strerror}",
                "Name a PEM file with the CA of the broker's certificate.",
            ) from None

    def headers(self) -> dict[str, str]:
        key = self._key if isinstance(self._key, str) else self._key.read()
        return {"Authorization": f"Bearer {key}"}

    def connect(self, timeout: float, start: bool) -> HTTPConnection:
        if self._context:
            return HTTPSConnection(self._url.netloc, timeout=timeout, context=self._context)
        return HTTPConnection(self._url.netloc, timeout=timeout)


def _read_key(path: str) -> str:
    try:
        return _read_text(path)
    except OSError as error:
        # Without the path, as the variable may have been given the key itself.
        raise _refuse(
            f"cannot read the file that LOCUM_KEY_FILE names: {error.strerror}",
            "It names a file with the one line that 'locum identity add' printed.",
        ) from None


def _find_caller() -> str | OidcTokenFile:
    key_file, oidc_file = os.environ.get("LOCUM_KEY_FILE"), os.environ.get("LOCUM_OIDC_TOKEN_FILE")
    if key_file and oidc_file:
        raise _refuse("both LOCUM_KEY_FILE and LOCUM_OIDC_TOKEN_FILE are set", "Unset one.")
    return OidcTokenFile(oidc_file) if oidc_file else _read_key(key_file or "")


def find_target(
    url: str | None, key: str | None, ca_file: StrPath | None, oidc_token_file: StrPath | None
) -> LocalDaemon | RemoteBroker:
    if url is None and key is None:
        ca_file = ca_file or os.environ.get("LOCUM_CA_FILE") or None
    # With half of a pair ignored, a program meant to be an agent would run as the local admin.
    if oidc_token_file is not None:
        url = os.environ.get("LOCUM_URL") if url is None else url
        if not url or key is not None:
            raise _refuse("oidc_token_file needs a URL, and no key", "Give url, or set LOCUM_URL.")
        return RemoteBroker(url, OidcTokenFile(oidc_token_file), ca_file)
    if url is not None or key is not None:
        if not url or not key:
            raise _refuse("url and key go together", "Give both, or neither.")
        return RemoteBroker(url, key, ca_file)
    url = os.environ.get("LOCUM_URL")
    has_caller = os.environ.get("LOCUM_KEY_FILE") or os.environ.get("LOCUM_OIDC_TOKEN_FILE")
    if url and has_caller:
        return RemoteBroker(url, _find_caller(), ca_file)
    if url or has_caller:
        raise _refuse(
            "only one of LOCUM_URL and LOCUM_KEY_FILE (or LOCUM_OIDC_TOKEN_FILE) is set",
            "Set both to use another broker, or neither for the local daemon.",
        )
    return LocalDaemon()
