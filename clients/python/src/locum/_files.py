"""The files that a lease gives its agent."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ._errors import LocumError
from ._types import StubFile

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def ca_bundle(locum_root: str, ca_variables: Iterable[str]) -> str:
    """The CA variables replace a client's roots, and a tunnelled host shows its real certificate.

    So this has the system's roots too, and those that the variables name now.
    """
    system = next(filter(os.path.isfile, _SYSTEM_BUNDLES), "")
    paths = dict.fromkeys([system, *(os.environ.get(name, "") for name in ca_variables)])
    texts = [
        Path(path).read_text("ascii", "replace")
        for path in paths
        if os.path.isfile(path) and os.access(path, os.R_OK)
    ]
    # Certificates alone: a PEM file may also hold a private key.
    found = _CERTIFICATE.findall("\n".join([*texts, locum_root]))
    return "\n".join(dict.fromkeys(found)) + "\n"


def write(path: Path, text: str, mode: int) -> None:
    path.write_text(text, "utf-8")
    path.chmod(mode)


def write_stubs(folder: Path, files: Iterable[StubFile]) -> None:
    folder.mkdir(0o700)
    for file in files:
        if {"", ".", ".."} & set(file["path"].split("/")):
            raise LocumError("invalid_answer", "the broker's answer has a malformed stub file")
        path = folder / file["path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, file["content"], 0o600)


def write_env_file(path: Path, variables: dict[str, str]) -> None:
    """Docker's format has no quoting, so it cannot hold a line break."""
    lines = [f"{name}={value}" for name, value in variables.items()]
    if any(re.search(r"[\r\n]", line) for line in lines):
        raise LocumError("invalid_answer", "the broker's answer has a variable with a line break")
    write(path, "\n".join(lines) + "\n", 0o600)
