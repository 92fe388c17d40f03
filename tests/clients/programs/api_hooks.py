"""Steers Schemathesis towards things that exist, and away from what would end or escape the run.

API_THINGS is JSON: for each collection, the name or id of one of its items.
"""

import json
import os
import zlib
from typing import Any

import schemathesis

THINGS = json.loads(os.environ["API_THINGS"])
CALLER, LOGIN = "the-caller", "login"

SECRET = {"value": "not-a-real-value-0123456789", "hosts": [{"host": "api.test"}], "lift": None}
TOKEN = {"scopes": ["thing"], "parent_id": None, "allow": None}
# What chance would never get right, and without which a call is refused at its first check.
SENSIBLE: dict[str, dict[str, Any]] = {
    "/v1/secrets": {**SECRET, "preset": None, "kind": None, "mint": None, "parts": None},
    "/v1/secrets/{name}/rotate": {**SECRET, "mint": None},
    "/v1/tokens": TOKEN,
    "/v1/runs": {**TOKEN, "sandboxed": None},
    "/v1/explain": {"scopes": ["thing"], "token_id": None, "method": "GET", "url": "api.test/"},
}


def mostly(value: Any) -> bool:
    """True for three values in four, the same ones in every run."""
    return zlib.crc32(repr(value).encode()) % 4 != 0


def choose_item(method: str, path: str, value: Any) -> Any:
    thing = THINGS.get(path.split("/")[2])
    if "/login" in path:
        return LOGIN  # the only calls that make the broker dial; this secret's issuer is a mock
    if value in (CALLER, LOGIN) or (method == "DELETE" and value == thing):
        return "other"
    return thing if thing and method != "DELETE" and mostly(value) else value


def before_call(_context: Any, case: Any, _kwargs: Any) -> None:
    path = case.operation.path
    valid = case.meta is not None and case.meta.generation.mode.is_positive
    for key, value in dict(case.path_parameters or {}).items():
        case.path_parameters[key] = choose_item(case.method, path, value)
    if valid and path in SENSIBLE and isinstance(case.body, dict) and mostly(case.body):
        merged = {**case.body, **SENSIBLE[path]}
        case.body = {key: value for key, value in merged.items() if value is not None}
    if path == "/v1/audit/tail" and str((case.query or {}).get("wait")) in map(str, range(1, 31)):
        case.query["wait"] = 0


schemathesis.hook(before_call)
