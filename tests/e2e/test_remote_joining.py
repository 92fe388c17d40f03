"""A remote injector's command line, its start and its stop."""

import hashlib
import json
import signal

import pytest
from harness import Authority, Mock, bearer, closed_port
from harness.gateway import Gateway
from harness.remote import Remote


@pytest.fixture
def remote(own_site):
    remote = Remote(own_site.locum)
    yield remote
    remote.close()


def test_it_serves_records_and_obeys_a_revocation(own_site, remote):
    token = own_site.start()
    client = remote.start().client(token)
    own_site.api.handle(lambda exchange: exchange.respond(exchange.request.header("Authorization")))
    assert client.get("/one", own_site.auth).text == f"Bearer {own_site.mask}"
    assert own_site.api.last.header("Authorization") == f"Bearer {own_site.key}"
    assert own_site.record("/one")["injector"] == "edge"
    own_site.locum.revoke(token)
    assert client.get("/two", own_site.auth).refusal == (401, "token_revoked")


def test_a_token_outside_its_enrolment_is_told_so(own_site):
    remote = Remote(own_site.locum, scopes=["other"])
    token = own_site.start()
    assert remote.start().client(token).get("/no").refusal == (403, "outside_enrolment")
    assert own_site.record("/no")["token_id"] == token.id
    assert not own_site.api.accepted


@pytest.mark.parametrize("advertised", [None, "https://pool.test:8642"])
def test_a_child_token_leads_back_to_the_injector_that_was_asked(own_site, remote, advertised):
    own_site.locum.configure("injector.advertise_url", "https://elsewhere.test:8642")
    if advertised:
        remote.config["injector"]["advertise_url"] = advertised
    token = own_site.start()
    client = remote.start().client(None, ".locum", "base")
    client.record = False
    child = client.request("POST", "/v1/tokens", bearer(token.string), b"{}").json()
    assert child["proxy_url"] == (advertised or remote.proxy_url())
    assert child["env"]["HTTPS_PROXY"].endswith(child["proxy_url"].partition("//")[2])


def test_help_version_and_usage(remote):
    assert "--enrol NAME" in remote.run("--help").stdout
    assert remote.run("--version").stdout.split()[1] in remote.locum.cli("--version").stdout
    for words in (["--nonsense"], ["serve"], ["--enrol"], ["--spool", "x"], ["--link-fd", "x"]):
        result = remote.run(*words, check=False)
        assert (result.returncode, result.stdout) == (2, "") and "Usage:" in result.stderr


def test_enrolling_keeps_the_key_however_it_was_saved(remote):
    path = remote.home / "injector.key"
    key = path.read_text().strip()
    assert path.stat().st_mode & 0o777 == 0o600
    entry = {"pool": {"key_sha256": hashlib.sha256(key.encode()).hexdigest()}}
    for text, encoding in [(key, "ascii"), (f"{key}\r\n", "utf-16"), (f"{key} \n\n", "utf-8-sig")]:
        path.write_bytes(text.encode(encoding))
        result = remote.run("--enrol", "pool")
        assert json.loads(result.stdout) == entry and key not in result.stdout + result.stderr
    assert "not a valid injector name" in remote.run("--enrol", 'a"b', check=False).stderr


def test_what_cannot_work_stops_it_at_once(remote):
    def failure(**join):
        remote.config["join"] = {**good, **join}
        result = remote.run(check=False)
        assert result.returncode == 1
        return result.stderr

    good, junk = remote.config["join"], remote.home / "junk"
    junk.touch(0o600)
    junk.write_text("two\nlines")
    assert "names no broker" in failure(brokers=[])
    for url in (
        "http://127.0.0.1:1",
        "127.0.0.1:1",
        "https://127.0.0.1:1/link",
        "https://a:b@c",
        1,
    ):
        assert "must be https://HOST:PORT" in failure(brokers=[url])
    assert "--enrol NAME" in failure(key_file="missing")
    assert "must be one line" in failure(key_file="junk")
    assert "join.ca_file" in failure(ca_file="missing")
    assert "holds no certificate" in failure(ca_file="junk")
    remote.config["injector"]["listen"] = "0.0.0.0:0"
    assert "allow_remote_plaintext" in failure()
    remote.config["injector"]["listen"] = None
    assert "injector.listen is null" in failure()


def test_it_waits_for_a_broker_and_refuses_meanwhile(own_site, remote):
    locum = own_site.locum
    locum.add_secret("gh", preset="github")
    token, placeholder = own_site.start(), locum.issue("gh").placeholder()
    locum.stop()
    remote.launch().wait_for_log("does not answer.*link.listen")
    assert remote.client(token, via="absolute").get(f"/{placeholder}").refusal == (
        503,
        "broker_unavailable",
    )
    locum.start()
    remote.wait_for_log("joined")
    assert remote.client(token).get("/after").status == 200
    own_site.record("/after")
    assert [event["status"] for event in locum.audit(type="request")] == [503, 200]
    assert placeholder not in json.dumps(locum.audit())


def test_each_wrong_way_to_a_broker_is_named(own_site, remote, tmp_path):
    locum = own_site.locum
    stranger = Mock(Authority(tmp_path).server_context("127.0.0.1"))
    misnamed, plain = Mock(locum.ca.server_context("else.test")), Mock()
    website = Mock(locum.ca.server_context("127.0.0.1"))
    plain.serve = lambda wire: wire.send(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    locum.mocks += [stranger, misnamed, plain, website]
    remote.entry["key_sha256"] = "0" * 64
    locum.start()
    with closed_port() as port:
        expected = {
            remote.config["join"]["brokers"][0]: "does not accept this injector's key.*--enrol",
            f"https://{stranger.address}": "not trusted.*join.ca_file",
            f"https://{misnamed.address}": "not trusted.*must name the host",
            f"https://{plain.address}": "does not answer.*link.listen",
            f"https://{website.address}": "cannot be read.*link.listen",
            f"https://127.0.0.1:{port}": "does not answer.*link.listen",
        }
        remote.config["join"]["brokers"] = list(expected)
        remote.launch()
        for url, complaint in expected.items():
            remote.wait_for_log(f"{url}: .*{complaint}")
        remote.stop()
    assert not stranger.received and not misnamed.received


def test_the_link_never_goes_through_the_environments_proxy(own_site, remote):
    parent = Mock()
    own_site.locum.mocks.append(parent)
    names = ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
    remote.env = dict.fromkeys(names, f"http://{parent.address}")
    remote.start().stop()
    assert not parent.accepted


def test_no_port_of_a_broker_or_its_own_can_be_dialled(own_site, remote):
    locum = own_site.locum
    spare = Gateway(locum)
    remote.config["join"]["brokers"].append(f"https://localhost:{spare.port}")
    remote.start()
    ports = [spare.port, remote.proxy[1], locum.proxy[1]]
    ports += [
        int(url.rpartition(":")[2])
        for url in (locum.status()["api_url"], locum.config["link"]["listen"])
    ]
    hosts = [f"127.0.0.1:{port}" for port in ports]
    locum.add_scope("ports", tunnel=hosts)
    token = locum.issue("ports")
    for host in hosts:
        refusal = remote.client(token, host, "absolute").connect()
        assert refusal.refusal == (403, "address_blocked") and "own ports" in refusal.text, host
    assert not spare.accepted


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_clean_stop_delivers_the_spool_and_leaves(own_site, remote, number):
    own_site.locum.configure("injector.lease", "1h")  # which the revocation would have to wait for
    token = own_site.start()
    assert remote.start().client(token).get("/last", bearer(token.string)).status == 200
    remote.stop(number)
    own_site.locum.revoke(token)
    assert own_site.record("/last")["outcome"] == "complete"


def test_two_injectors_cannot_share_a_spool(own_site, remote):
    result = remote.start().run(check=False)
    assert result.returncode == 1 and "another injector may be using" in result.stderr
