"""The admin API's objects, as docs/openapi.json describes them. Times are RFC 3339 text."""

from typing import Any, Literal, TypedDict

TokenState = Literal["active", "expired", "revoked"]
ApprovalState = Literal["pending", "approved", "denied", "used", "expired", "cancelled"]

# Each has `seq`, `time` and `type`. docs/audit.md lists the other members, by type.
AuditEvent = dict[str, Any]


class _OfWorkload(TypedDict, total=False):
    """Only if a workload asked for the token."""

    job_id: str


class Token(_OfWorkload):
    id: str
    state: TokenState
    parent_id: str | None
    subject: str
    actor: str
    reason: str | None
    scopes: list[str]
    allow: list[str]
    granted: list[dict[str, Any]]
    ttl_seconds: int
    uses: int | None
    uses_left: int | None
    rate: str | None
    budgets: list[dict[str, Any]]
    created_at: str
    expires_at: str
    max_expires_at: str
    revoked_at: str | None


class StubFile(TypedDict):
    secret: str
    path: str
    content: str
    env: dict[str, str]
    keep: list[str]


class IssuedToken(Token):
    """A token with its strings, which the broker gives only once."""

    token: str
    env: dict[str, str]
    placeholders: dict[str, dict[str, str]]
    hosts: list[str]
    git_rewrites: list[dict[str, str]]
    base_urls: dict[str, str]
    files: list[StubFile]
    defaults: list[dict[str, Any]]
    proxy_url: str
    environment: dict[str, str]


class _HeldRequest(TypedDict, total=False):
    """Left out of lists."""

    query: str | None
    headers: list[str] | None
    body: str | None
    body_bytes: int | None
    body_shown: Literal["all", "start", "none", "refs"] | None


class Approval(_HeldRequest):
    id: str
    state: ApprovalState
    kind: Literal["request", "rule"]
    token_id: str
    subject: str | None
    summary: str
    method: str | None
    url: str | None
    rule: str | None
    scope: str | None
    secret: str | None
    reason: str | None
    request_id: str | None
    decided_by: str | None
    decision_reason: str | None
    created_at: str
    expires_at: str
    decided_at: str | None
