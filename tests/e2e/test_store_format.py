"""A store of format 1, as tests/fixtures/make_store.py made it, which every release must read."""

import contextlib
import copy
import json
import shutil
import sqlite3
import time
from pathlib import Path

import pytest
from contract import checked
from harness import SANITIZED, bearer, wait_until
from harness.clock import shifted
from harness.issuer import Issuer
from harness.sigv4 import Keys, verify
from test_store_recovery import identity_of
from test_webhooks import arrived, declare

FIXTURE = Path(__file__).parents[1] / "fixtures/store-format-1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
SCHEMA = "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL"


@pytest.fixture
def locum(locum, sqlite_only):
    return checked(locum)


def query(path, sql):
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
        return db.execute(sql).fetchall()


def install_fixture(locum):
    """Returns the mocks that use_fixture needs."""
    (locum.home / "data").mkdir(0o700)
    for name, place in (("store.db", "data/store.db"), ("key", "key")):
        shutil.copy(FIXTURE / name, locum.home / place)
        (locum.home / place).chmod(0o600)
    return locum.mock("api.test"), locum.mock("s3.test"), Issuer(locum)


def test_a_store_of_format_1_opens_whole(locum):
    use_fixture(locum, *install_fixture(locum))


def check_audit(locum, later_events):
    """The fixture's remote injector is gone, which the broker soon finds."""
    wait_until(lambda: locum.audit(type="injector.left"), "the injector to be forgotten")
    events = [event for event in locum.audit() if event["seq"] > EXPECTED["crowd_end"]]
    count = len(EXPECTED["audit"])
    assert events[:count] == EXPECTED["audit"]
    assert [event["type"] for event in events[count:]] == [*later_events, "injector.left"]
    crowded = locum.audit(host=EXPECTED["crowded_host"])
    assert [event["seq"] for event in crowded] == [EXPECTED["crowd_end"]]
    assert locum.api("POST", "/v1/audit/verify", {"checkpoint": EXPECTED["checkpoint"]})["ok"]


def use_fixture(locum, mock, s3, issuer, later_events=()):
    expected = copy.deepcopy(EXPECTED)
    check_audit(locum, later_events)
    for kind in ("secrets", "scopes", "identities", "tokens", "canaries"):
        items = locum.api("GET", f"/v1/{kind}")["items"]
        for item, wanted in zip(items, expected[kind], strict=True):
            wanted.get("mint_state", {}).pop("state", None)  # which depends on the date
            item.get("mint_state", {}).pop("state", None)
            assert item | wanted == item
    assert identity_of(locum.ca_file.read_text()) == identity_of(expected["ca"])

    assert locum.api("GET", "/v1/whoami", key=expected["identity_key"])["scopes"] == ["api:items"]
    client = locum.client(via="base")
    assert client.get("/items/1", bearer(expected["placeholder"])).status == 200
    assert mock.last.header("Authorization") == f"Bearer {expected['value']}"
    assert client.get("/", bearer(expected["revoked_token"])).refusal == (401, "token_revoked")
    assert client.get("/items/1", bearer(expected["outlives_scope"])).status == 200

    approval = locum.api("GET", f"/v1/approvals/{expected['approval_id']}")
    assert (approval["method"], approval["decision_reason"]) == ("DELETE", "not that one")
    child = bearer(expected["child_token"])
    assert client.get("/", child).status == 200
    assert client.get("/", child).refusal == (403, "budget_exhausted")
    assert client.get(f"/{expected['canary']}", child).refusal == (403, "canary_tripped")

    for _ in range(2):
        issuer.answer_next({"access_token": "a-new-access-token"})
    mock.handle(lambda exchange: exchange.respond(status=401))  # if the stored one is still fresh
    login = bearer(locum.issue("login").string)
    assert [client.get("/", login).status, client.get("/", login).status] == [401, 401]
    assert issuer.calls[0]["refresh_token"] == expected["refresh_token"]

    keys = Keys(**expected["aws_keys"])
    assert locum.client(locum.issue("s3"), "s3.test").get("/bucket").status == 200
    verify(s3.last, keys)
    # A search unseals every secret, and fails if one does not open.
    matches = locum.api("POST", "/v1/match", {"texts": [keys.secret_access_key]})["matches"]
    assert sorted(match["secret"] for match in matches) == ["role", "s3"]


def test_the_fixture_has_a_row_in_every_table():
    path = FIXTURE / "store.db"
    tables = query(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert [name for (name,) in tables if not query(path, f"SELECT 1 FROM {name} LIMIT 1")] == []


def test_once_opened_it_has_the_tables_of_a_new_store(make_locum, sqlite_only):
    """So a change to the schema that has no migration fails."""
    old, new = make_locum(), make_locum()
    install_fixture(old)
    schemas = []
    for locum in (old, new):
        locum.start().stop()
        schemas.append(sorted(query(locum.home / "data/store.db", SCHEMA)))
    assert schemas[0] == schemas[1]


@pytest.mark.skipif(SANITIZED, reason="libfaketime cannot be loaded with ASan")
def test_on_its_own_day_its_session_works_and_its_message_is_sent(locum):
    install_fixture(locum)
    receiver = locum.mock("http://hook.test")
    declare(locum, "hook", "http://hook.test/")
    locum.env |= shifted(f"{EXPECTED['made_at'] + 60 - int(time.time()):+}")
    assert locum.api("GET", "/v1/whoami", key=EXPECTED["session_key"])["name"] == "bot"
    assert json.loads(arrived(receiver, 1)[0].body)["type"] == "approval.denied"
