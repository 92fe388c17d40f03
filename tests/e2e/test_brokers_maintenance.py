"""Backup, restore and key rotation, on a database that two brokers share."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from contract import failed_start, refused
from harness import Site, bearer, fresh_secret, wait_until
from harness.brokers import give_key, on_database, second_broker
from test_store_migrate import rows_of_database, rows_of_file

OK = (200, None)


@pytest.fixture
def url(postgres):
    return postgres.database()


@pytest.fixture
def site(make_locum, url):
    return Site(on_database(make_locum(), url))


@pytest.fixture
def a(site):
    site.start()
    return site.locum


@pytest.fixture
def b(a, make_locum):
    return second_broker(a, make_locum()).start()


def use(broker, token):
    return broker.client(via="base").get("/", bearer(token.string)).refusal


def check_whole(*brokers):
    """Each seals a value that all can open, and none takes the log for broken."""
    values = [broker.add_secret(fresh_secret()[-12:].join("ss"), "api.test") for broker in brokers]
    for broker in brokers:
        assert len(broker.api("POST", "/v1/match", {"texts": values})["matches"]) == len(values)
        assert broker.api("POST", "/v1/audit/verify")["ok"]
    assert brokers[0].audit(type="audit.broken") == []


def test_a_backup_is_a_store_in_a_file(site, a, make_locum, postgres, url):
    backup = a.work / "backup.db"
    a.cli("backup", backup)
    assert [path.name for path in a.work.iterdir()] == ["backup.db"]
    assert backup.stat().st_mode & 0o777 == 0o600 and site.key.encode() not in backup.read_bytes()
    copied, live = rows_of_file(backup), rows_of_database(postgres, url)
    assert copied.keys() == live.keys() and copied["sealed"] == live["sealed"]

    laptop = second_broker(a, make_locum())
    del laptop.config["store"]
    (laptop.home / "data").mkdir(0o700)
    shutil.copy(backup, laptop.home / "data/store.db")
    assert use(laptop, site.token) == OK
    check_whole(laptop)


def test_a_restore_on_one_rewinds_the_other(site, a, b):
    a.cli("backup", "backup.db")
    b.api("POST", "/v1/secrets/api/rotate", {"value": fresh_secret()})
    late = [b.issue("api") for _ in range(5)][-1]
    assert use(b, late) == use(b, site.token) == OK
    answer = a.cli_json("restore", "backup.db")
    assert (use(b, site.token), use(b, late)) == ((401, "token_revoked"), (401, "token_invalid"))
    assert use(b, b.issue("api")) == OK
    assert site.api.last.header("Authorization") == f"Bearer {site.key}"
    check_whole(a, b)

    assert answer["safety_copy"].startswith(f"{a.home}/data/store.db.replaced-")
    b.cli("restore", answer["safety_copy"])
    assert a.api("GET", "/v1/secrets/api")["version"] == 2
    check_whole(a, b)


def test_a_backup_of_another_store_brings_both_its_keys_and_its_ca(a, b, make_locum):
    laptop = make_locum()
    laptop.add_secret("theirs", "api.test")
    laptop.cli("backup", a.work / "backup.db")
    a.cli("restore", "backup.db", "--key-file", laptop.home / "key")
    check_whole(b, a)
    wait_until(lambda: b.ca_file.read_text() == laptop.ca_file.read_text(), "the new root")
    assert b.client(b.issue("theirs")).get().refusal == OK


def test_a_key_that_every_broker_has_is_taken_up_without_a_failure(site, a, b):
    old = (a.home / "key").read_text()
    give_key(b, give_key(a))
    with ThreadPoolExecutor() as pool:
        rotation = pool.submit(a.cli_json, "key", "rotate")
        while not rotation.done():
            b.api("POST", "/v1/secrets/api/rotate", {"value": fresh_secret()})
    assert rotation.result()["key_changed"] and use(b, site.token) == OK
    check_whole(a, b)

    assert not b.cli_json("key", "rotate")["key_changed"]
    check_whole(a, b)
    b.stop()
    give_key(b, old)
    assert "wrong key" in failed_start(b)


def test_a_broker_without_the_new_key_refuses_until_it_has_it(site, a, b):
    key = give_key(a)
    a.cli("key", "rotate")
    secret = {"name": "late", "hosts": [{"host": "api.test"}], "value": fresh_secret()}
    refused(b.call("POST", "/v1/secrets", secret), 503, "store_unavailable", "was rotated")
    refused(b.call("GET", "/v1/secrets"), 503, "store_unavailable", "was rotated")
    give_key(b, key)
    wait_until(lambda: b.call("GET", "/v1/secrets").status == 200, "the key to be read")
    wait_until(lambda: use(b, site.token) == OK, "the injector to serve")
    check_whole(a, b)


def test_maintenance_on_both_at_once_takes_turns(a, b):
    a.cli("backup", "backup.db")
    restore = ("/v1/restore", {"path": str(a.work / "backup.db")})
    rotate = ("/v1/key/rotate", {})

    def work(broker, calls):
        for path, body in calls:
            broker.api("POST", path, body)

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, (a, b), ([restore, rotate] * 2, [rotate, restore] * 2)))
    check_whole(a, b)


def test_a_passphrase_must_be_in_its_file_first(a, b):
    passphrase = "five words that are random"
    for broker in (a, b):
        (broker.work / "words").touch(0o600)
        (broker.work / "words").write_text(passphrase + "\n")
        broker.configure("store.passphrase", True)
        broker.configure("store.passphrase_file", str(broker.work / "words"))
        broker.write_config()
    refused(a.call("POST", "/v1/key/rotate", {"passphrase": "some other words"}), 400, "wrong_key")
    a.cli("key", "rotate", input=passphrase)
    check_whole(b, a)


def test_no_key_is_made_for_a_database(locum, url):
    locum.configure("store.url", url)
    assert "openssl rand -hex 32" in failed_start(locum)
    assert not (locum.home / "key").exists()
