"""Backup and restore, edited rows, and a store of a newer format."""

import contextlib
import sqlite3
from pathlib import Path

import pytest
from contract import add_identity, checked, failed_start, files_of, refused
from cryptography import x509
from harness import SANITIZED, bearer, fresh_secret
from harness.clock import shifted


@pytest.fixture
def locum(locum):
    return checked(locum)


def edit_store(locum, statement):
    locum.stop()
    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        assert db.execute(statement).rowcount > 0


def use(locum, token):
    return locum.client(via="base").get("/", bearer(token.string)).refusal


def identity_of(pem):
    """What a root keeps when it is renewed."""
    root = x509.load_pem_x509_certificate(pem.encode())
    return root.subject, root.public_key().public_numbers()


def test_restore_rewinds_revokes_and_can_be_undone(locum):
    mock, backup = locum.mock("api.test"), str(locum.work / "a backup")
    value = locum.add_secret("s", "api.test")
    early = locum.issue("s")
    locum.api("POST", "/v1/backup", {"path": backup})
    refused(locum.call("POST", "/v1/backup", {"path": backup}), 409, "conflict")
    assert value.encode() not in Path(backup).read_bytes()

    locum.api("POST", "/v1/secrets/s/rotate", {"value": fresh_secret()})
    late = locum.issue("s")
    assert use(locum, early) == use(locum, late) == (200, None)
    answer = locum.api("POST", "/v1/restore", {"path": backup, "reason": "a drill"})
    assert (answer["tokens_revoked"], answer["ca_changed"]) == (1, False)
    assert use(locum, early) == (401, "token_revoked")
    assert use(locum, late) == (401, "token_invalid")
    assert use(locum, locum.issue("s")) == (200, None)
    assert mock.last.header("Authorization") == f"Bearer {value}"
    assert [event["reason"] for event in locum.audit(type="store.restored")] == ["a drill"]

    locum.api("POST", "/v1/restore", {"path": answer["safety_copy"]})
    assert locum.api("GET", "/v1/secrets/s")["version"] == 2
    assert locum.api("POST", "/v1/audit/verify")["ok"]


def test_a_backup_from_before_a_rotation_needs_the_key_that_was_kept(locum):
    body = {"path": str(locum.work / "backup")}
    locum.api("POST", "/v1/backup", body)
    old_key = locum.api("POST", "/v1/key/rotate")["previous_key_file"]
    refused(locum.call("POST", "/v1/restore", body), 400, "wrong_key")
    locum.api("POST", "/v1/restore", {**body, "key_file": old_key})
    locum.restart()


def test_restore_on_another_machine_brings_the_ca(make_locum):
    old, new = make_locum(), checked(make_locum())
    mock, backup = new.mock("api.test"), str(old.work / "backup")
    (old.home / "words").touch(0o600)
    (old.home / "words").write_text("correct horse")
    old.configure("store", {"passphrase": True, "passphrase_file": "words"})
    value = old.add_secret("s", "api.test")
    old.api("POST", "/v1/backup", {"path": backup})

    answer = new.api("POST", "/v1/restore", {"path": backup, "passphrase": "correct horse"})
    assert answer["ca_changed"] and new.ca_file.read_text() == old.ca_file.read_text()
    assert new.client(new.issue("s")).get("/").status == 200
    assert mock.last.header("Authorization") == f"Bearer {value}"


def test_bad_paths_and_files_change_nothing(locum):
    (locum.work / "notes").write_text("not a database\n" * 100)
    before = locum.audit()
    for route, path, status in [
        ("backup", "relative", 400),
        ("backup", locum.work / "no/such/folder", 400),
        ("backup", locum.home / "key", 409),
        ("restore", locum.work / "missing", 404),
        ("restore", locum.work / "notes", 400),
        ("restore", locum.work, 400),
    ]:
        response = locum.call("POST", f"/v1/{route}", {"path": str(path)})
        assert response.status == status, response.text
    assert locum.audit() == before


@pytest.mark.parametrize(
    ("table", "old", "new"),
    [
        ("secrets", "api.test", "bad.test"),
        ("scopes", "86400", "99999"),
        ("tokens", '"ci"', '"cd"'),
        ("identities", '"agent"', '"admin"'),
    ],
)
def test_an_edited_row_is_named_never_used_and_can_be_removed(locum, table, old, new):
    mock = locum.mock("api.test", "bad.test")
    locum.add_secret("s", "api.test")
    token, key = locum.issue("s", subject="ci"), add_identity(locum, "s", "agent", scopes=["s"])
    locum.stop()
    edit_store(locum, f"UPDATE {table} SET document = replace(document, '{old}', '{new}')")

    name = token.id if table == "tokens" else "s"
    response = locum.call("GET", f"/v1/{table}/{name}")
    refused(response, 500, "store_damaged", name if table == "tokens" else "'s'")
    assert [item["damaged"] for item in locum.api("GET", f"/v1/{table}")["items"]] == [True]
    if table == "identities":
        assert locum.call("GET", "/v1/secrets", key=key).status == 500
    else:
        assert use(locum, token)[0] >= 400 and not mock.requests

    if table == "tokens":
        locum.revoke(token)
        assert locum.api("GET", "/v1/tokens")["items"][0]["state"] == "revoked"
    else:
        locum.api("DELETE", f"/v1/{table}/s")
        assert locum.api("GET", f"/v1/{table}")["items"] == []


def test_an_edited_event_is_found(locum):
    locum.add_scope("e", allow=["api.test"], reason="honest")
    (event,) = locum.audit(type="scope.added")
    edit = "CAST(replace(CAST(lines AS TEXT), 'honest', 'forged') AS BLOB)"
    edit_store(locum, f"UPDATE audit_blocks SET lines = {edit}")
    report = locum.api("POST", "/v1/audit/verify")
    assert (report["ok"], report["first_bad_seq"]) == (False, event["seq"])


def test_a_newer_format_is_refused_untouched(locum):
    locum.start()
    edit_store(locum, "UPDATE meta SET value = 999 WHERE name = 'format'")
    before = files_of(locum)
    assert "newer Locum" in failed_start(locum)
    assert files_of(locum) == before


@pytest.mark.skipif(SANITIZED, reason="libfaketime cannot be loaded with ASan")
@pytest.mark.parametrize(
    ("made", "renewed", "copy_works"),
    [
        ("-3000d", False, True),
        ("-3400d", True, True),
        ("-4000d", True, False),
        ("+9d", True, False),
    ],
)
def test_a_root_near_its_end_or_out_of_its_dates_is_renewed(locum, made, renewed, copy_works):
    locum.mock("api.test")
    locum.env |= shifted(made)
    locum.start().stop()
    del locum.env["LD_PRELOAD"]
    earlier = locum.ca_file.read_text()

    locum.add_secret("s", "api.test")
    present = locum.ca_file.read_text()
    assert (present != earlier) == renewed and identity_of(present) == identity_of(earlier)
    assert locum.client(locum.issue("s")).get("/").status == 200
    if copy_works:
        locum.ca_file.write_text(earlier)
        assert locum.client(locum.issue("s")).get("/").status == 200
