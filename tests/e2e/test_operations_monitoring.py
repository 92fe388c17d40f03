"""/metrics, /healthz, /readyz and JSON logs, in a broker and in a remote injector alike."""

import calendar
import json
import re
import resource
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from harness import Site, bearer, wait_until
from harness.brokers import on_database
from harness.minting import Minting
from harness.monitoring import KINDS, Watched, fetch
from harness.postgres import Postgres

ROOT = Path(__file__).parents[2]
REQUESTS = "locum_injector_requests_total"


@pytest.fixture(params=KINDS)
def daemon(request, own_site):
    return Watched(own_site, request.param)


@pytest.fixture
def broker(own_site):
    return Watched(own_site, "broker")


def test_requests_are_counted_over_all_threads(daemon):
    site = daemon.start(threads=4).site
    assert daemon.scrape()[f"{REQUESTS} allow none"] == 0
    site.api.handle(lambda exchange: (exchange.read_body(), exchange.respond(site.key)))
    for _ in range(12):
        assert daemon.client().request("POST", "/", site.auth, b"12345").text == site.mask
    assert daemon.client(origin="other.test").get().refusal == (403, "scope_denied")
    assert daemon.dial().get().status in (401, 407)
    daemon.begin("/open")

    daemon.wait_for("locum_injector_open_requests", 1)
    daemon.wait_for("locum_injector_spool_records", 0)
    seen = daemon.scrape()
    assert seen[f"{REQUESTS} allow none"] == 12 and seen[f"{REQUESTS} deny scope_denied"] == 1
    assert seen["locum_injector_request_bytes_total"] == 12 * 5
    assert seen["locum_injector_response_bytes_total"] == 12 * len(site.key)
    assert seen["locum_injector_echoes_masked_total"] == 12
    durations = "locum_injector_request_duration_seconds"
    buckets = [n for key, n in seen.items() if key.startswith(f"{durations}_bucket allow")]
    assert buckets == sorted(buckets) and buckets[-1] == seen[f"{durations}_count allow"] == 12
    audited = sum(event["duration_ms"] for event in site.locum.events(decision="allow"))
    assert seen[f"{durations}_sum allow"] == pytest.approx(audited / 1000, abs=0.012)
    assert seen["locum_ready"] == seen["locum_injector_lease_held"] == 1
    expiry = seen["locum_injector_certificate_expiry_timestamp_seconds intermediate"]
    assert 45 < (expiry - time.time()) / 3600 < 47
    assert seen[f"locum_build_info locum-{daemon.kind} {site.locum.status()['version']}"] == 1
    assert not re.search(r"\.test|tok_|/open", " ".join(seen))


def test_the_brokers_work_is_counted(broker):
    locum = broker.site.locum
    locum.configure("approvals.wait", 0)
    minting = Minting(locum)
    broker.start()
    locum.add_scope("careful", allow=["other.test"], approve=["other.test"])
    token = locum.issue("careful")
    assert locum.client(token, "other.test").get().refusal == (403, "approval_required")
    child = locum.dial(None, ".locum", "base").request(
        "POST", "/v1/tokens", bearer(token.string), b"{}"
    )
    refusal = locum.call("POST", "/v1/tokens", {"scopes": ["absent"]}).json()["code"]
    assert broker.scrape()["locum_broker_approvals_pending"] == 1 and child.status == 201

    waits = "locum_broker_revocation_wait_seconds_count"
    before = broker.scrape()[waits]
    locum.revoke(token)
    assert broker.scrape()[waits] == before + 1
    minting.add().sent()
    minting.add().issuer.answer_next(lambda exchange: exchange.respond("{}", 400))
    assert minting.get().status != 200

    seen = broker.scrape()
    assert seen["locum_broker_tokens_issued_total"] == len(locum.audit(type="token.issued")) == 5
    assert seen[f"locum_broker_tokens_refused_total {refusal}"] == 1
    assert seen["locum_broker_approvals_pending"] == 0
    assert seen["locum_broker_mints_total"] == 1
    assert seen["locum_broker_mint_failures_total mint_failed"] >= 1
    assert seen["locum_broker_store_transaction_duration_seconds_count write"] >= 5
    assert seen["locum_broker_store_errors_total"] == 0
    years = (seen["locum_broker_certificate_expiry_timestamp_seconds root"] - time.time()) / 31.5e6
    assert 9.9 < years < 10.1


def test_the_expiry_of_each_ports_certificate_is_given(own_site):
    locum = own_site.locum
    pem = locum.ca.issue("127.0.0.1")
    tls = {"cert_file": str(pem), "key_file": str(pem)}
    locum.config["link"], locum.config["broker"]["tls"] = {"tls": tls}, tls
    broker, injector = Watched(own_site, "broker"), Watched(own_site, "injector")
    seen = broker.start().scrape() | injector.start(tls=tls).scrape()
    ends = x509.load_pem_x509_certificate(pem.read_bytes()).not_valid_after
    for part, port in [("broker", "api"), ("broker", "link"), ("injector", "proxy")]:
        key = f"locum_{part}_certificate_expiry_timestamp_seconds {port}"
        assert seen[key] == calendar.timegm(ends.timetuple())
    broker.wait_for("locum_broker_injectors", 2)


def test_the_manual_and_the_alerts_name_the_metrics_that_there_are(broker):
    served = set(re.findall(r"# TYPE (\w+)", broker.start().metrics()))
    manual, alerts = ROOT / "docs/operations.md", ROOT / "config/prometheus/alerts.yml"
    assert set(re.findall(r"^\| `((?:locum|process)_\w+)`", manual.read_text(), re.M)) == served
    assert set(re.findall(r"\blocum_\w+", alerts.read_text().replace("_bucket", ""))) <= served


def test_the_port_has_three_pages_and_no_agent_reaches_it(daemon):
    locum = daemon.start().site.locum
    for method in ("GET", "HEAD", "OPTIONS"):
        assert daemon.get("/healthz?from=lb", method)[0] == 200
    assert daemon.get("/metrics", "POST")[0] == 405
    assert {daemon.get(path)[0] for path in ("/", "/v1/status", "/metrics/")} == {404}
    port = urlsplit(daemon.url)
    for sent, status in [
        (b"GET /readyz HTTP/1.0\r\n\r\n", b"200"),
        (b"GET / HTTP/x\r\n\r\n", b"4"),
    ]:
        with socket.create_connection((port.hostname, port.port)) as sock:
            sock.sendall(sent)
            assert sock.recv(100)[9:].startswith((status, b"505"))

    locum.add_scope("own", allow=[daemon.url])
    client = daemon.client(locum.issue("own"), daemon.url, via="absolute")
    assert client.get("/metrics").refusal == (403, "address_blocked")


def test_the_api_port_has_the_checks_but_no_metrics(locum):
    url = locum.status()["api_url"]
    assert fetch(url + "/healthz") == (200, "ok\n")
    wait_until(lambda: fetch(url + "/readyz") == (200, "ok\n"), "readiness")
    assert fetch(url + "/v1/status")[0] == 403
    assert fetch(url + "/metrics", host="localhost")[0] == 404
    assert "metrics" not in locum.log()


def test_a_port_that_is_taken_stops_the_start(locum):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        locum.configure("metrics.listen", f"127.0.0.1:{taken.getsockname()[1]}")
        assert "metrics: listen: cannot listen" in locum.cli("serve", check=False).stderr


def test_a_broker_answers_while_its_injector_hangs(broker):
    locum = broker.start(lease="500ms").site.locum
    locum.signal("injector", signal.SIGSTOP)
    broker.wait_unready("injector")
    seen = broker.scrape(whole=False)
    assert seen["locum_broker_injector_up"] == seen["locum_ready"] == 0
    locum.signal("injector", signal.SIGKILL)
    broker.wait_ready()
    broker.wait_for("locum_broker_injector_up", 1)
    assert broker.scrape()["locum_broker_injector_restarts_total"] == 1


def set_read_only(server, value):
    server.sql("postgres", f"ALTER SYSTEM SET default_transaction_read_only = {value}")
    server.sql("postgres", "SELECT pg_reload_conf()")


def test_a_broker_is_not_ready_while_its_database_hangs_or_is_read_only(locum):
    with Postgres() as server:
        on_database(locum, server.database())
        broker = Watched(Site(locum), "broker").start()
        server.signal(signal.SIGSTOP)
        with ThreadPoolExecutor(20) as pool:
            answers = set(pool.map(broker.get, ["/readyz"] * 20))
        assert answers == {(503, "the store does not answer\n")}
        assert (
            broker.get("/healthz")[0] == 200
            and broker.scrape(whole=False)["locum_broker_store_up"] == 0
        )
        server.stop(crash=True)
        errors = "locum_broker_store_errors_total"
        wait_until(lambda: broker.scrape(whole=False)[errors], "an error")
        server.start()
        broker.wait_ready()

        # Open connections outlive this, as they do not a restart.
        set_read_only(server, "on")
        wait_until(lambda: "read-only" in locum.call("GET", "/v1/scopes").text, "a refused read")
        broker.wait_unready("store")
        set_read_only(server, "off")
        broker.wait_ready()
        locum.stop()


def test_an_injector_without_a_broker_is_alive_but_not_ready(own_site):
    own_site.locum.configure("injector.lease", "500ms")
    injector = Watched(own_site, "injector").start()
    own_site.locum.stop()
    injector.wait_unready("no lease")
    injector.wait_for("locum_injector_lease_held", 0)
    wait_until(lambda: injector.scrape()["locum_injector_link_failures_total"], "a failed call")
    assert injector.get("/healthz")[0] == 200


def test_a_full_spool_keeps_an_injector_unready_with_no_traffic(own_site):
    locum = own_site.locum
    locum.configure("injector.lease", "60s")
    injector = Watched(own_site, "injector").start(spool_limit_mb=1)
    client = injector.client()
    assert client.get().status == 200
    locum.signal("broker", signal.SIGSTOP)
    assert any(client.get("/" + "x" * 900).status == 503 for _ in range(10_000))
    quiet_until = time.monotonic() + 2.5  # longer than one report stands
    wait_until(lambda: time.monotonic() > quiet_until, "the traffic to be over")
    injector.wait_unready("spool")
    assert injector.scrape()["locum_injector_spool_records"] > 100
    locum.signal("broker", signal.SIGCONT)
    injector.wait_ready()


def test_an_injector_says_that_it_has_no_descriptors(own_site):
    injector = Watched(own_site, "injector").start()
    resource.prlimit(injector.process.pid, resource.RLIMIT_NOFILE, (96, 96))
    crowd = [injector.dial() for _ in range(120)]
    injector.wait_unready("descriptors")
    for client in crowd:
        client.close()
    injector.wait_ready()


def test_json_logs_are_json_whatever_an_agent_sends(daemon):
    daemon.start(log={"format": "json", "level": "debug"})
    for path in (b'/a"\\}{\xff\xc3\xa9\xe2\x80\xa8\xc2\x9b', b"/" + b"\xff" * 3000, b"/%0a%00"):
        client = daemon.client()
        client.send(b"GET " + path + b" HTTP/1.1\r\nHost: api.test\r\n\r\n")
        client.read_response()
    daemon.get("/%0a%22%1b%ff")
    daemon.signal(signal.SIGTERM)
    assert daemon.wait_exit() == 0

    lines = daemon.log().splitlines()
    assert all(line.isascii() and line.isprintable() and len(line) < 4096 for line in lines)
    entries = [json.loads(line) for line in lines]
    assert {tuple(entry) for entry in entries} == {("time", "level", "program", "message")}
    said = [entry["message"] for entry in entries if entry["program"] == "locum-injector"]
    assert any('/a"\\}{\ufffd\xe9\u2028\x9b' in message for message in said)


def test_a_mistake_in_the_settings_is_logged_as_json(locum):
    locum.configure("log.format", "json")
    locum.configure("shutdown.drain", "2h")
    entry = json.loads(locum.cli("serve", check=False).stderr)
    assert entry["level"] == "error" and "'drain'" in entry["message"]
