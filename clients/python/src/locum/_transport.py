"""One call to the admin API."""

import json
import re
import ssl
from collections.abc import Mapping
from contextlib import closing
from datetime import date, datetime, timezone
from http.client import HTTPException, IncompleteRead
from typing import Any
from urllib.parse import quote, urlencode

from ._errors import ConfigurationError, InvalidRequestError, UnavailableError, from_answer, inert
from ._target import LocalDaemon, RemoteBroker

_ANSWER_MAX_BYTES = 256 << 20


def item_path(collection: str, id: str, action: str = "") -> str:
    """An id may have come from an agent, and must not lead to another route."""
    if not re.fullmatch(r"\w+", id, re.ASCII):
        raise InvalidRequestError(
            "invalid_request", f"that is not an id of one of the {collection}"
        )
    return f"/v1/{collection}/{id}{action}"


def _query_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc).isoformat(timespec="milliseconds")[:-6] + "Z"
    return str(value) if isinstance(value, str | date) else json.dumps(value)


class Transport:
    """Each call has a connection of its own, so none is sent twice or waits for another."""

    def __init__(self, target: LocalDaemon | RemoteBroker, timeout: float) -> None:
        self._target = target
        self.timeout = timeout
        # By token id. They outlast the OIDC token, and are kept from whatever sees a lease.
        self._renewal_keys: dict[str, str] = {}

    def forget(self, token_id: str) -> None:
        self._renewal_keys.pop(token_id, None)

    def call(
        self,
        method: str,
        path: str,
        members: Mapping[str, object] | None = None,
        *,
        timeout: float | None = None,
        start: bool = True,
        parent_id: object = None,
    ) -> Any:
        """start: whether a local daemon that is stopped is started.

        parent_id: the token on whose behalf the call is made, if the path names none.
        """
        if not re.fullmatch(r"/[!-~]*", path):
            raise InvalidRequestError(
                "invalid_request", "the path must be like /v1/status, encoded"
            )
        members = members or {}
        target = self._target
        named = re.fullmatch(r"/v1/(?:tokens|runs)/(\w+)(/\w+)?", path)
        key = self._renewal_keys.get(named[1] if named else str(parent_id))
        login = {"Authorization": f"Bearer {key}"} if key else target.headers()
        headers, body = {**login, "Connection": "close"}, None
        if method not in ("GET", "DELETE"):
            headers["Content-Type"] = "application/json"
            body = json.dumps(dict(members)).encode()
        elif query := {key: _query_text(v) for key, v in members.items() if v is not None}:
            path += "?" + urlencode(query, quote_via=quote)
        try:
            with closing(target.connect(timeout or self.timeout, start)) as connection:
                connection.request(method, target.prefix + path, body, headers)
                with connection.getresponse() as response:
                    status, data = response.status, response.read(_ANSWER_MAX_BYTES)
                    if response.length:  # with a limit, read() does not complain of this
                        raise IncompleteRead(data, response.length)
        except ssl.SSLCertVerificationError as error:
            raise ConfigurationError(
                "broker_untrusted",
                f"cannot verify {target.name}: {error.verify_message}",
                "Set LOCUM_CA_FILE, or ca_file, to the CA of the broker's certificate.",
            ) from error
        except (OSError, HTTPException) as error:
            detail = f"cannot reach {target.name}: {inert(error)}"
            raise UnavailableError("broker_unreachable", detail, target.hint) from error
        try:
            answer = {} if status == 204 else json.loads(data)
        except ValueError:
            answer = None
        if status // 100 != 2 or not isinstance(answer, dict):
            raise from_answer(status, answer)
        if "renewal_key" in answer:
            self._renewal_keys[answer["id"]] = answer.pop("renewal_key")
        return answer
