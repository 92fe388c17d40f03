"""Locum for orchestrators: give an agent a short-lived token in place of real credentials."""

from ._client import Locum
from ._errors import (
    ConfigurationError,
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    LocumError,
    NotFoundError,
    UnauthenticatedError,
    UnavailableError,
)
from ._lease import Lease
from ._types import Approval, ApprovalState, AuditEvent, IssuedToken, StubFile, Token, TokenState

__all__ = [
    "Approval",
    "ApprovalState",
    "AuditEvent",
    "ConfigurationError",
    "ConflictError",
    "ForbiddenError",
    "InvalidRequestError",
    "IssuedToken",
    "Lease",
    "Locum",
    "LocumError",
    "NotFoundError",
    "StubFile",
    "Token",
    "TokenState",
    "UnauthenticatedError",
    "UnavailableError",
]
