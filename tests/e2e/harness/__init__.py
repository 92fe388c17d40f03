"""Runs Locum's real executables against mocks on loopback. See docs/development.md."""

from .certs import Authority
from .client import WAYS_IN, Client, basic, bearer
from .daemon import Locum, Token
from .http2 import H2Client, H2Mock, StreamReset
from .leaks import Register, fresh_secret
from .mock import Exchange, Mock, closed_port
from .process import TIMEOUT, is_running, wait_until
from .programs import BIN, INSTRUMENTED, SANITIZED
from .site import Site
from .wire import Request, Response, Truncated, Wire, chunk

__all__ = [
    "BIN",
    "INSTRUMENTED",
    "SANITIZED",
    "TIMEOUT",
    "WAYS_IN",
    "Authority",
    "Client",
    "Exchange",
    "H2Client",
    "H2Mock",
    "Locum",
    "Mock",
    "Register",
    "Request",
    "Response",
    "Site",
    "StreamReset",
    "Token",
    "Truncated",
    "Wire",
    "basic",
    "bearer",
    "chunk",
    "closed_port",
    "fresh_secret",
    "is_running",
    "wait_until",
]
