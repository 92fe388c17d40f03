"""Schemathesis makes calls from docs/openapi.json, valid and not, and holds each answer to it.

Every run makes the same calls. To search further, set LOCUM_API_SEED and LOCUM_API_EXAMPLES.
"""

import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

from agent import PROGRAMS, TOOLS
from contract import OPERATIONS, add_identity
from harness.issuer import Issuer

DESCRIPTION = Path(__file__).parents[2] / "docs/openapi.json"
SEED = os.environ.get("LOCUM_API_SEED", "1")
EXAMPLES = int(os.environ.get("LOCUM_API_EXAMPLES", "10"))
SECONDS = 600 + 10 * EXAMPLES
# Answers hold random ids and times. Fed back into later calls, they would undo the seed.
NO_FEEDBACK = """
analysis.constants.enabled = false
phases.examples.extra-data-sources.responses = false
phases.coverage.extra-data-sources.responses = false
phases.fuzzing.extra-data-sources.responses = false
phases.fuzzing.error-feedback.enabled = false
"""
# Left out: positive_data_acceptance, since no schema can say which rules or hosts make sense.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
    "allow_header_conformance",
    "ignored_auth",
]


def make_things(locum):
    locum.configure("approvals.wait", 0)
    Issuer(locum).add_secret("login", grant="device_code", logged_in=False)
    locum.add_secret("thing", "api.test")
    locum.add_scope("held", approve=["held.test"])
    add_identity(locum, "thing", "agent", scopes=["thing"])
    held = locum.client(locum.issue("held"), "held.test").get().json()["approval_id"]
    run = locum.api("POST", "/v1/runs", {"scopes": ["thing"], "command": ["true"]})
    named = dict.fromkeys(["secrets", "scopes", "identities"], "thing")
    ids = {"tokens": locum.issue("thing").id, "runs": run["id"], "approvals": held}
    return {**named, **ids, "presets": "github"}


def test_no_call_gets_a_server_error_or_an_undescribed_answer(locum):
    signal.alarm(SECONDS + 60)  # on a busy machine, 4,000 calls outlast the limit of other tests
    things = make_things(locum)
    # Over TCP, the routes that take a file's path refuse before they read it.
    key, report = add_identity(locum, "the-caller", "admin"), locum.work / "report.xml"
    (locum.work / "settings.toml").write_text(NO_FEEDBACK)
    result = locum.run(
        TOOLS / "venv/bin/schemathesis",
        *("--no-color", "--config-file", "settings.toml"),
        *("run", DESCRIPTION, "--url", locum.status()["api_url"]),
        *("--header", f"Authorization: Bearer {key}", "--exclude-operation-id", "stop"),
        *("--checks", ",".join(CHECKS), "--phases", "examples,coverage,fuzzing"),
        *("--max-examples", str(EXAMPLES), "--seed", SEED),
        *("--generation-database", "none", "--no-shrink"),
        *("--suppress-health-check", "all", "--warnings", "off", "--max-redirects", "0"),
        *("--request-timeout", "60", "--continue-on-failure"),
        *("--report", "junit", "--report-junit-path", report),
        env={
            "SCHEMATHESIS_HOOKS": str(PROGRAMS / "api_hooks.py"),
            "API_THINGS": json.dumps(things),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONHASHSEED": "0",
        },
        check=False,
        timeout=SECONDS,
    )
    print(result.stdout, result.stderr)
    assert result.returncode == 0

    tested = {case.get("name") for case in ElementTree.parse(report).iter("testcase")}
    assert tested == {" ".join(route) for route in OPERATIONS} - {"POST /v1/stop"}
    # A run that lost its key, or never got past the refusals, would have passed too.
    done = {event["type"] for event in locum.events(actor="the-caller")}
    assert done >= {"scope.added", "identity.added", "secret.rotated", "token.issued"}
    assert locum.api("GET", "/v1/whoami", key=key)["role"] == "admin"
    assert locum.api("POST", "/v1/audit/verify")["ok"]
