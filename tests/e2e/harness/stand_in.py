"""A test's own end of a broker's link port, in place of a remote injector."""

import hashlib
import http.client
import json
import secrets
import struct
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from .client import client_context
from .daemon import Locum
from .process import TIMEOUT, wait_until
from .remote import open_link


def enrol(locum: Locum, name: str = "edge", scopes: Sequence[str] = ()) -> str:
    """For a broker that has not started. Returns the key."""
    key = secrets.token_hex(32)
    entry: dict[str, Any] = {"key_sha256": hashlib.sha256(key.encode()).hexdigest()}
    locum.configure("link.listen", "127.0.0.1:0")
    open_link(locum)
    locum.configure(f"link.injectors.{name}", entry | ({"scopes": list(scopes)} if scopes else {}))
    return key


def batch_of(
    number: int, path: str, time_ms: int = 1_700_000_000_000, token_id: str = "", code: str = ""
) -> bytes:
    """One record of a request: complete, or refused with that code."""
    result = (2, 0, 401) if code else (1, 1, 200)
    record = struct.pack("<BBBHIQQQ24s", 1, *result, 0, 0, 0, 0, code.encode())
    record += struct.pack("<QIIH", time_ms, 0, 0, 443)
    for text in ("req_1", token_id, *[""] * 6, "GET", "https", "api.test", path, ""):
        record += struct.pack("<H", len(text)) + text.encode()
    return struct.pack("<QI", number, len(record)) + record


class StandIn:
    """It does nothing unless told to, so between calls it is an injector that was cut off."""

    def __init__(self, locum: Locum, key: str) -> None:
        self.locum, self.key = locum, key
        self.instance = "inj_" + secrets.token_hex(10)
        self.applied: int | None = None
        self.flushed = 0

    def connect(self) -> http.client.HTTPSConnection:
        place = urlsplit(self.locum.status()["link_url"]).netloc
        context = client_context(self.locum.ca.file)
        return http.client.HTTPSConnection(place, timeout=TIMEOUT, context=context)

    def post_on(self, connection: http.client.HTTPSConnection, path: str, body: Any) -> Any:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        login = {"Authorization": f"Bearer {self.key}", "Locum-Instance": self.instance}
        connection.request("POST", path if path[0] == "/" else f"/link/v1/{path}", data, login)
        response = connection.getresponse()
        return response.status, json.load(response)

    def post(self, path: str, body: Any) -> Any:
        """The status and the JSON."""
        connection = self.connect()
        try:
            return self.post_on(connection, path, body)
        finally:
            connection.close()

    def ask(self, **keys: Any) -> Any:
        """Asks for a lease, and does not act on the answer."""
        report = {"applied": self.applied, "flushed": self.flushed, "wait": False, **keys}
        status, answer = self.post("lease", {"version": "9.9", **report})
        assert status == 200, answer
        return answer

    def renew(self, **keys: Any) -> Any:
        """Acts on an answer, and confirms that. Returns the first answer."""
        answer = self.ask(**keys)
        self.applied, self.flushed = answer["counter"], answer["flush"]
        self.ask(**keys)
        return answer

    def await_news(self) -> Any:
        return wait_until(
            lambda: (answer := self.ask(wait=True))["counter"] != self.applied and answer, "news"
        )
