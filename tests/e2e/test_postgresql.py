"""A broker whose store is in PostgreSQL: its main job, its start, and a server that goes away.

`make test-postgres` runs the other files on PostgreSQL too.
"""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Site, closed_port, wait_until
from harness.brokers import on_database
from harness.postgres import Postgres


@pytest.fixture(scope="module")
def server():
    with Postgres() as own:
        yield own


def use(locum, server, url=None):
    """The test fails if the password shows anywhere but in the configuration."""
    locum.leaks.add_setting(server.password, locum.home / "config.json")
    return on_database(locum, url or server.database())


def failed_start(locum):
    result = locum.cli("serve", check=False)
    assert result.returncode != 0
    return result.stderr


def test_the_main_job(locum, server):
    site = Site(use(locum, server))
    site.start()
    token = locum.issue("api", subject="caf\u00e9 '; --", uses=2)
    results = [locum.client(token).get("/").refusal for _ in range(3)]
    assert results == [(200, None), (200, None), (403, "budget_exhausted")]
    assert site.get("/mine").status == 200
    locum.revoke(site.token)
    assert site.get().refusal[1] == "token_revoked"

    assert site.record("/mine")["token_id"] == site.token.id
    assert len(locum.audit(type="request", subject="caf\u00e9 '; --", decision="allow")) == 2
    assert locum.api("GET", "/v1/tokens?subject=nobody")["items"] == []
    locum.restart()
    assert locum.cli_json("audit", "verify")["ok"]
    locum.cli("status")
    locum.cli("doctor", check=False)
    assert not (locum.home / "data/store.db").exists()


@pytest.mark.parametrize("crash", [False, True])
def test_a_server_that_is_down_gives_503_and_nothing_is_lost(locum, server, crash):
    site = Site(use(locum, server))
    assert site.get("/before").status == 200
    fresh = locum.issue("api")
    server.stop(crash)
    try:
        for method, body in (("GET", None), ("POST", {"scopes": ["api"]})):
            response = locum.call(method, "/v1/tokens", body)
            assert response.refusal == (503, "store_unavailable")
            assert "PostgreSQL" in response.json()["message"]
        refused = locum.dial(fresh, via="absolute").get("/unknown")
        assert refused.status == 503
        assert str(server.port) not in refused.text
        assert "PostgreSQL" in locum.cli("token", "list", check=False).stderr
    finally:
        server.start()

    wait_until(lambda: locum.call("GET", "/v1/tokens").status == 200, "the store")
    assert len(locum.api("GET", "/v1/tokens")["items"]) == 2
    wait_until(lambda: locum.dial(fresh, via="absolute").get("/").status == 200, "the proxy")
    site.record("/before")
    assert locum.cli_json("audit", "verify")["ok"]


def test_a_server_that_falls_silent_holds_nobody_for_ever(locum, server):
    use(locum, server).start()
    server.signal(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda _: locum.call("GET", "/v1/tokens"), range(4)))
    finally:
        server.signal(signal.SIGCONT)
    assert {answer.refusal for answer in answers} == {(503, "store_unavailable")}
    wait_until(lambda: locum.call("GET", "/v1/tokens").status == 200, "the store")


def test_a_start_without_a_usable_database_says_why(locum, server):
    url = server.database()
    with closed_port() as port:
        use(locum, server, url.replace(f":{server.port}/", f":{port}/"))
        message = failed_start(locum)
    assert f"postgresql://locum@127.0.0.1:{port}/" in message and "refused" in message

    read_only = server.database()
    name = read_only.rpartition("/")[2]
    server.sql(name, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    for bad, words in (
        (url.replace("@", "x@"), "password authentication failed"),
        (url.replace("@", "%@"), "URL is malformed"),
        (url.replace("postgresql:", "mysql:"), "must begin with postgresql://"),
        (server.url("absent"), 'database "absent" does not exist'),
        (server.database("TEMPLATE template0 ENCODING 'LATIN1'"), "LATIN1, not UTF8"),
        (read_only, "read-only"),
    ):
        locum.configure("store.url", bad)
        assert words in failed_start(locum)
    assert not (locum.home / "data/store.db").exists()


def test_tls_is_verified_and_carries_large_rows(locum, server, ca):
    server.serve_tls(ca.issue("db.test"))
    url = f"{server.database()}?sslmode=verify-full&sslrootcert={ca.file}"
    assert "does not match host name" in failed_start(use(locum, server, url))

    locum.configure("store.url", url.replace("@127.0.0.1", "@db.test") + "&hostaddr=127.0.0.1")
    locum.add_secret("api", "api.test")
    rules = [f"api.test/{number}/{'x' * 500}" for number in range(64)]
    token = locum.issue("api", allow=rules)
    assert len(locum.api("GET", f"/v1/tokens/{token.id}")["allow"]) == 64
    assert locum.cli_json("audit", "verify")["ok"]


def test_a_standby_is_passed_over_until_it_is_promoted(locum, server):
    with closed_port() as port:
        use(locum, server, server.database().replace("@", f"@127.0.0.1:{port},")).start()
        (server.data / "standby.signal").touch()
        server.restart()
        try:
            response = locum.call("GET", "/v1/tokens")
        finally:
            server.sql("postgres", "SELECT pg_promote()")
        assert response.refusal == (503, "store_unavailable")
        assert "read-only" in response.json()["message"]
        wait_until(lambda: locum.call("GET", "/v1/tokens").status == 200, "the new primary")


def test_the_password_can_stay_in_a_file(locum, server):
    passfile = locum.work / "pgpass"
    passfile.touch(0o600)
    passfile.write_text(f"*:*:*:locum:{server.password}\n")
    url = server.database().replace(f":{server.password}", "")
    use(locum, server, f"{url}?passfile={passfile}")
    assert locum.api("GET", "/v1/secrets")["items"] == []
