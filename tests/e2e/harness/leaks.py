"""The register of stored values, and the search for them where they must never be."""

import base64
import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, quote_plus

# A shorter value would turn up by chance.
MIN_LENGTH = 5


def fresh_secret(prefix: str = "real-") -> str:
    return prefix + secrets.token_hex(16)


def _base64_core(value: bytes, offset: int) -> bytes:
    """The base64 digits that depend on value alone, when offset bytes come before it."""
    encoded = base64.b64encode(bytes(offset) + value)
    return encoded[-(-offset * 8 // 6) : (offset + len(value)) * 8 // 6]


def forms(value: bytes) -> dict[bytes, str]:
    """Each spelling of value, with its name."""
    text = value.decode(errors="replace")
    named = {
        "raw": value,
        "percent": quote(value, safe="").encode(),
        "form": quote_plus(value).encode(),
        "JSON": json.dumps(text)[1:-1].encode(),
        "JSON (UTF-8)": json.dumps(text, ensure_ascii=False)[1:-1].encode(),
        "hex": value.hex().encode(),
        "HEX": value.hex().upper().encode(),
    }
    for offset in range(3):
        core = _base64_core(value, offset)
        named[f"base64+{offset}"] = core
        named[f"base64url+{offset}"] = core.translate(bytes.maketrans(b"+/", b"-_"))
    return {form: name for name, form in reversed(named.items())}


def _without_padding(data: bytes | bytearray) -> bytes:
    """Keeps each stretch that has no zero byte. Spools and WALs are mostly zeros and repeats."""
    return b"\0".join(set(bytes(data).split(bytes(32))))


class Register:
    def __init__(self) -> None:
        self._values: dict[bytes, dict[bytes, str]] = {}
        self._homes: dict[bytes, str] = {}
        self._outputs: list[tuple[str, bytes | bytearray]] = []

    def add(self, value: str | bytes | dict[str, str]) -> None:
        if isinstance(value, dict) and value.get("type") == "service_account":
            self.add(value.get("private_key", ""))  # the rest of Google's key file is no secret
        elif isinstance(value, dict):
            for part in value.values():
                self.add(part)
        elif isinstance(value, (str, bytes)):
            raw = value.encode(errors="replace") if isinstance(value, str) else value
            raw = raw.rstrip(b"\r\n")
            if len(raw) >= MIN_LENGTH:
                self._values[raw] = forms(raw)

    def add_setting(self, value: str, file: Path) -> None:
        """A value that belongs in that one file."""
        self.add(value)
        self._homes[value.encode()] = str(file)

    def forget(self, value: str) -> None:
        """For a test that itself shows the value to a client."""
        del self._values[value.encode()]

    def watch(self, label: str, output: bytes | bytearray) -> None:
        """A bytearray is searched as it stands at the time of the search."""
        self._outputs.append((label, output))

    def outputs(self) -> list[tuple[str, bytes | bytearray]]:
        return list(self._outputs)

    def clear_outputs(self) -> None:
        self._outputs.clear()

    def search(self, *folders: Path) -> list[str]:
        """Describes each leak in the watched outputs and in the files under folders."""
        if not self._values:
            return []
        return [
            f"the {name} form of {value!r} is in {label}"
            for label, data in (*self._outputs, *read_files(*folders))
            for short in [_without_padding(data)]
            for value, spellings in self._values.items()
            if self._homes.get(value) != label
            for form, name in spellings.items()
            if form in (data if 0 in form else short)
        ]


def read_files(*folders: Path) -> Iterator[tuple[str, bytes]]:
    for folder in folders:
        for path in folder.rglob("*"):
            try:
                if path.is_file():
                    yield str(path), path.read_bytes()
            except (FileNotFoundError, PermissionError):
                continue  # a daemon just removed it, or a test made it unreadable
