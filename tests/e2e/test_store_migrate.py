"""Moving a store from its file to PostgreSQL."""

import contextlib
import json
import signal
import sqlite3

import pytest
from contract import failed_start
from harness import Site, wait_until
from harness.minting import Minting
from test_store_format import install_fixture, use_fixture

OK = (200, None)
# What the move's own event changes.
GROWING = {"audit_blocks", "audit_terms", "audit_ticks", "audit_spans", "audit_head"}


@pytest.fixture
def make_locum(make_locum):
    """These start from a file, whichever store the other tests are run on."""

    def make():
        locum = make_locum()
        locum.config.pop("store", None)
        return locum

    return make


def data_files(locum):
    return {p.name: p.read_bytes() for p in (locum.home / "data").iterdir() if p.is_file()}


def aim(locum, postgres):
    locum.stop()
    url = postgres.database()
    locum.leaks.add(postgres.password)

    locum.configure("store.url", url.replace(f":{postgres.password}", ""))
    locum.env["PGPASSWORD"] = postgres.password
    return url


def refusal(locum):
    result = locum.cli("store", "migrate", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def tables_in(postgres, url):
    return postgres.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'").split()


def rows_of_file(path):
    with contextlib.closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: {
                tuple("\\x" + v.hex() if isinstance(v, bytes) else v for v in row)
                for row in db.execute(f"SELECT * FROM {name}")
            }
            for (name,) in names
        }


def rows_of_database(postgres, url):
    parts = (f"'{name}', (SELECT json_agg(t) FROM {name} t)" for name in tables_in(postgres, url))
    tables = json.loads(postgres.sql(url, f"SELECT json_build_object({', '.join(parts)})"))
    return {name: {tuple(row.values()) for row in rows or []} for name, rows in tables.items()}


def test_a_store_of_format_1_works_as_before(locum, postgres):
    mocks = install_fixture(locum)
    aim(locum, postgres)
    assert locum.cli_json("store", "migrate")["audit_problem"] is None
    use_fixture(locum, *mocks, later_events=["store.migrated"])


def test_every_row_of_every_table_arrives(locum, postgres):
    install_fixture(locum)
    before = rows_of_file(locum.home / "data/store.db")
    url = aim(locum, postgres)
    report = locum.cli_json("store", "migrate")

    after = rows_of_database(postgres, url)
    assert rows_of_file(report["old_file"]) == before
    assert after.keys() == before.keys() and report["rows"] == sum(map(len, after.values()))
    assert not after.pop("mint_claims"), "they were a stopped broker's"
    for name, rows in after.items():
        assert len(rows) >= len(before[name]) if name in GROWING else rows == before[name], name
    assert after["audit_blocks"] > before["audit_blocks"]


def test_a_killed_broker_loses_nothing_and_repeats_nothing(locum, postgres):
    minting = Minting(locum).add()
    access_token = minting.sent()
    token = locum.issue(minting.name, uses=3)
    assert [minting.get(token).refusal for _ in range(2)] == [OK, OK]
    chain = locum.api("POST", "/v1/audit/verify")
    locum.signal("broker", signal.SIGKILL)
    assert (locum.home / "data/store.db-wal").stat().st_size > 0
    aim(locum, postgres)

    assert "Moved the store" in locum.cli("store", "migrate").stdout
    assert list(data_files(locum)) == ["store.db.migrated"]
    assert minting.sent(token) == access_token and len(minting.issuer.calls) == 1
    assert minting.get(token).refusal == (403, "budget_exhausted")
    wait_until(lambda: len(locum.audit(type="request")) >= 5, "the requests' records")
    assert len(locum.audit(type="request")) == 5
    verdict = locum.api("POST", "/v1/audit/verify")
    assert verdict["ok"] and verdict["key_id"] == chain["key_id"]


def test_neither_side_goes_on_as_a_fork(locum, postgres):
    site = Site(locum)
    site.start()
    assert "Set store.url" in refusal(locum)
    locum.configure("store.url", postgres.database().replace(f":{postgres.password}", ""))
    assert "Stop it first" in refusal(locum)

    url = aim(locum, postgres)
    assert "locum store migrate" in failed_start(locum)
    assert tables_in(postgres, url) == []
    locum.cli("store", "migrate")
    assert "moved already" in refusal(locum)

    store = locum.config.pop("store")
    assert "has moved to PostgreSQL" in failed_start(locum)
    aim(locum, postgres)
    assert "has moved to PostgreSQL" in failed_start(locum)
    locum.config["store"] = store
    assert site.get().refusal == OK


def test_a_database_with_a_store_is_refused(make_locum, postgres):
    owner, newcomer = make_locum(), make_locum()
    owner.start()
    url = aim(owner, postgres)
    owner.cli("store", "migrate")
    newcomer.start().stop()
    newcomer.configure("store.url", url)
    files, rows = data_files(newcomer), rows_of_database(postgres, url)
    assert "already has a store" in refusal(newcomer)
    assert (data_files(newcomer), rows_of_database(postgres, url)) == (files, rows)

    # Nor is it taken for the work of an interrupted move.
    (newcomer.home / "data/store.db").rename(newcomer.home / "data/store.db.migrating")
    assert "already has a store" in refusal(newcomer)


def on_creating(postgres, url, table, body):
    """Gives the table, once Locum makes it, a trigger with that body."""
    postgres.sql(
        url,
        f"""CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
        CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF to_regclass('{table}') IS NOT NULL THEN
                CREATE OR REPLACE TRIGGER fault BEFORE INSERT ON {table}
                FOR EACH ROW EXECUTE FUNCTION fault();
            END IF; END $$;
        CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
        EXECUTE FUNCTION arm()""",
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("RAISE 'no room'", "no room"),
        ("RETURN NULL", "'tokens' differs"),
        ("NEW.subject = 'other'; RETURN NEW", "'tokens' differs"),
    ],
)
def test_a_copy_that_fails_or_differs_changes_neither_side(locum, postgres, fault, words):
    install_fixture(locum)
    url, files = aim(locum, postgres), data_files(locum)
    on_creating(postgres, url, "tokens", fault)
    assert words in refusal(locum)
    assert tables_in(postgres, url) == [] and data_files(locum) == files


@pytest.mark.parametrize("had_committed", [False, True])
def test_an_interrupted_move_goes_on(locum, postgres, had_committed):
    site = Site(locum)
    site.start()
    aim(locum, postgres)
    if had_committed:
        locum.cli("store", "migrate")
    (name,) = data_files(locum)
    (locum.home / "data" / name).rename(locum.home / "data/store.db.migrating")
    for ending in ("", "-journal"):
        (locum.home / f"data/store.db.partial-abc123{ending}").write_text("its working copy")
    store = locum.config.pop("store")
    assert "was interrupted" in failed_start(locum)

    locum.config["store"] = store
    locum.cli("store", "migrate")
    assert list(data_files(locum)) == ["store.db.migrated"]
    assert site.get().refusal == OK and len(locum.audit(type="store.migrated")) == 1


def test_a_broken_log_moves_as_evidence(locum, postgres):
    install_fixture(locum)
    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        db.execute("DELETE FROM audit_blocks WHERE first_seq = (SELECT seq + 1 FROM audit_anchor)")
    aim(locum, postgres)
    assert "already broken" in locum.cli("store", "migrate").stderr
    assert not locum.api("POST", "/v1/audit/verify")["ok"]
