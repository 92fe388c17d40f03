"""The calls that an orchestrator makes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, Literal, cast

from . import _ending
from ._errors import ConflictError, InvalidRequestError, LocumError
from ._lease import Lease
from ._target import StrPath, find_target
from ._transport import Transport, item_path
from ._types import Approval, ApprovalState, AuditEvent, Token, TokenState

_PAGE = 500
_TAIL_WAIT_SECONDS = 25


class Locum:
    """A broker: the one at `url`, else at LOCUM_URL, else the local daemon. Threads may share it.

    A CI job or a pod gives `oidc_token_file` in place of `key`.

    `ca_file` is the CA of the broker's own certificate. Unless `catch_signals` is false, a SIGTERM
    or SIGHUP that would have ended the process at once first revokes the open leases.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        oidc_token_file: StrPath | None = None,
        ca_file: StrPath | None = None,
        timeout_seconds: float = 60,
        catch_signals: bool = True,
    ) -> None:
        target = find_target(url, key, ca_file, oidc_token_file)
        self._transport = Transport(target, timeout_seconds)
        if catch_signals:
            _ending.catch_signals()

    def lease(
        self,
        *scopes: str,
        subject: str | None = None,
        reason: str | None = None,
        ttl_seconds: int | None = None,
        uses: int | None = None,
        rate: str | None = None,
        allow: Sequence[str] | None = None,
        parent_id: str | None = None,
        ca_at: StrPath | None = None,
        stubs_at: StrPath | None = None,
        on_lost: Callable[[LocumError], object] | None = None,
    ) -> Lease:
        """A token for a `with` or `async with` block, renewed within it and revoked after it.

        `ca_at` and `stubs_at` say where the agent will find those, if not where they are here.
        `on_lost` is called, on another thread, if the token can no longer be renewed.
        """
        if allow is not None and not allow:
            detail = "an empty 'allow' would allow all that the scopes do"
            raise InvalidRequestError("invalid_request", detail, "Give a rule, or leave it out.")
        request = {
            "scopes": scopes or None,
            "subject": subject,
            "reason": reason,
            "ttl_seconds": ttl_seconds,
            "uses": uses,
            "rate": rate,
            "allow": allow,
            "parent_id": parent_id,
        }
        given = {name: value for name, value in request.items() if value is not None}
        return Lease(self._transport, given, ca_at, stubs_at, on_lost)

    def token(self, id: str) -> Token:
        return cast(Token, self._transport.call("GET", item_path("tokens", id)))

    def tokens(
        self,
        *,
        state: TokenState | Literal["all"] = "all",
        subject: str | None = None,
        scope: str | None = None,
        parent_id: str | None = None,
    ) -> Iterator[Token]:
        """Newest first."""
        query = {"state": state, "subject": subject, "scope": scope, "parent_id": parent_id}
        return self._items("/v1/tokens", query)

    def revoke(self, id: str, *, reason: str | None = None) -> Token:
        """Ends the token and its descendants. Their open streams are cut when this returns."""
        return cast(Token, self._act("tokens", id, "/revoke", reason))

    def approvals(
        self, *, state: ApprovalState | Literal["all"] = "pending", token_id: str | None = None
    ) -> Iterator[Approval]:
        """Oldest first, without their queries, headers and bodies."""
        return self._items("/v1/approvals", {"state": state, "token_id": token_id})

    def approval(self, id: str) -> Approval:
        """With the exact request."""
        return cast(Approval, self._transport.call("GET", item_path("approvals", id)))

    def approve(self, id: str, *, reason: str | None = None) -> Approval:
        return cast(Approval, self._act("approvals", id, "/approve", reason))

    def deny(self, id: str, *, reason: str | None = None) -> Approval:
        """The agent is told the reason."""
        return cast(Approval, self._act("approvals", id, "/deny", reason))

    def audit(
        self,
        *,
        type: str | None = None,
        token_id: str | None = None,
        family: str | None = None,
        actor: str | None = None,
        subject: str | None = None,
        scope: str | None = None,
        secret: str | None = None,
        host: str | None = None,
        decision: Literal["allow", "deny"] | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        order: Literal["asc", "desc"] = "asc",
        after_seq: int | None = None,
        follow: bool = False,
    ) -> Iterator[AuditEvent]:
        """The events that match every filter. Pages are fetched as they are needed.

        `after_seq` resumes after the event with that `seq`, in the same order. With `follow` it
        goes on to wait for new events, and never ends.
        """
        filters = {
            "type": type,
            "token_id": token_id,
            "family": family,
            "actor": actor,
            "subject": subject,
            "scope": scope,
            "secret": secret,
            "host": host,
            "decision": decision,
            "since": since,
            "until": until,
            "cursor": after_seq,
        }
        if not follow:
            return self._items("/v1/audit", {**filters, "order": order})
        if order != "asc":
            raise InvalidRequestError("invalid_request", "follow gives the oldest events first")
        return self._follow(filters)

    def request(self, method: str, path: str, members: Mapping[str, object] | None = None) -> Any:
        """Any JSON route of the admin API. `members` are the body, or a GET's or DELETE's query."""
        return self._transport.call(method, path, members)

    def _act(self, collection: str, id: str, action: str, reason: str | None) -> Any:
        return self._transport.call("POST", item_path(collection, id, action), {"reason": reason})

    def _items(self, path: str, query: Mapping[str, object]) -> Iterator[Any]:
        query = {**query, "limit": _PAGE}
        while True:
            page = self._transport.call("GET", path, query)
            yield from page["items"]
            if page["next"] is None:
                return
            query["cursor"] = page["next"]

    def _follow(self, filters: Mapping[str, object]) -> Iterator[AuditEvent]:
        query = {**filters, "limit": _PAGE, "cursor": filters["cursor"] or 0}
        page = self._transport.call("GET", "/v1/audit/tail", query)
        timeout = self._transport.timeout + _TAIL_WAIT_SECONDS
        while not page["rewound"]:
            yield from page["items"]
            query |= {"cursor": page["next"], "wait": _TAIL_WAIT_SECONDS}
            # Starting the daemon here would undo every `locum stop`.
            page = self._transport.call(
                "GET", "/v1/audit/tail", query, timeout=timeout, start=False
            )
        raise ConflictError("audit_rewound", "a restore took the audit log back", "Start again.")
