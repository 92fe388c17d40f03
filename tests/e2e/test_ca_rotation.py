"""Rotating the root CA, as seen by clients that verify strictly."""

import contextlib
import hashlib
import re
import signal
import sqlite3
import ssl
import subprocess
from datetime import datetime, timezone

import pytest
from harness import Client, bearer, wait_until
from harness.brokers import on_database, second_broker
from harness.client import client_context
from harness.leaks import read_files
from harness.remote import Remote

DAY = 24 * 60 * 60


def certificates(pem):
    return re.findall("-----BEGIN CERT.*?END CERTIFICATE-----\n", pem, re.DOTALL)


def fingerprint(pem):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).hexdigest()


def published(locum):
    return locum.api("GET", "/v1/ca")["certificate"]


def accepts(locum, bundle, proxy=None):
    """Whether a client that trusts just this completes a handshake and a request."""
    path = locum.work / "trusted.pem"
    path.write_text(bundle)
    client = Client(proxy or locum.proxy, "api.test", "connect", locum.token.string, locum.leaks)
    with contextlib.closing(client):
        assert client.connect().status == 200
        try:
            client.start_tls(client_context(path))
        except ssl.SSLCertVerificationError:
            return False
        assert client.get().status == 200
        return True


def start(locum):
    locum.add_secret("api", "api.test")
    locum.token = locum.issue("api")
    return locum


@pytest.fixture
def locum(make_locum):
    made = make_locum()
    made.mock("api.test")
    return start(made)


def rotate(locum, seconds=None):
    return locum.api("POST", "/v1/ca/rotate", {"overlap_seconds": seconds})


def end_of_overlap(roots):
    return datetime.fromisoformat(roots["overlap_ends_at"].replace("Z", "+00:00"))


def test_both_roots_are_published_while_the_old_one_serves(locum):
    old, pids = published(locum), locum.status()["pids"]
    answer = locum.cli_json("ca", "rotate", "--reason", "yearly")
    both = answer["certificate"]
    first, new = certificates(both)
    assert first == old
    assert both == locum.ca_file.read_text() == locum.cli("ca", "export").stdout
    assert accepts(locum, old) and accepts(locum, both) and not accepts(locum, new)

    roots = answer["roots"]
    assert roots["root"]["sha256"] == fingerprint(old)
    assert roots["next_root"]["sha256"] == fingerprint(new)
    end = end_of_overlap(roots)
    assert (end - datetime.now(timezone.utc)).total_seconds() == pytest.approx(7 * DAY, abs=600)
    assert locum.cli_json("status")["ca"] == roots
    assert "being rotated" in locum.cli("status").stdout
    assert fingerprint(new) in locum.cli("ca", "show").stdout

    open_before = locum.client(locum.token)
    assert "Retired the old root" in locum.cli("ca", "retire").stdout
    assert new == published(locum) == locum.ca_file.read_text()
    assert accepts(locum, both) and accepts(locum, new) and not accepts(locum, old)
    assert open_before.get().status == 200
    assert locum.status()["pids"] == pids
    assert "being rotated" not in locum.cli("status").stdout

    (started,), (ended,) = (locum.audit(type=f"ca.{t}") for t in ("rotation_started", "rotated"))
    assert (started["reason"], started["after"], ended["before"]) == ("yearly", roots, roots)
    assert ended["after"]["root"] == roots["next_root"]


def test_the_overlap_ends_by_itself_and_no_fresh_bundle_ever_fails(locum):
    for source in (published, lambda locum: locum.ca_file.read_text()):
        old, new = certificates(rotate(locum, 1)["certificate"])

        def has_ended(source=source, new=new):
            bundle = source(locum)
            assert accepts(locum, bundle)
            return bundle == new

        wait_until(has_ended, "the overlap to end")
        assert not accepts(locum, old)
    assert [event["actor"] for event in locum.audit(type="ca.rotated")] == ["locum", "locum"]


def test_an_overlap_that_ran_out_while_stopped_ends_before_anything_is_signed(locum):
    answer = rotate(locum, 1)
    locum.stop()
    old, new = certificates(answer["certificate"])
    end = end_of_overlap(answer["roots"])
    wait_until(lambda: datetime.now(timezone.utc) > end, "the overlap to run out")
    locum.start()
    assert accepts(locum, new) and not accepts(locum, old)
    wait_until(lambda: locum.ca_file.read_text() == new, "the old root to be unpublished")


def test_a_run_that_began_in_the_overlap_outlives_it(locum):
    script = "for _ in 1 2; do read -r _; curl -sS https://api.test/ 2>&1; echo; done"

    def start_agent():
        argv = ("locum", "run", "--no-sandbox", "--scope", "api", "--", "sh", "-c")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        agent = locum.spawn(*argv, f"echo ready; {script}", text=True, bufsize=1, **pipes)
        assert agent.stdout.readline() == "ready\n"
        return agent

    def fetch(agent):
        agent.stdin.write("\n")
        return agent.stdout.readline().strip()

    earlier = start_agent()
    rotate(locum)
    later = start_agent()
    assert fetch(earlier) == fetch(later) == "ok"
    locum.api("POST", "/v1/ca/retire")
    assert fetch(later) == "ok"
    assert "certificate" in fetch(earlier)


def sealed_roots(locum):
    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as db:
        rows = db.execute("SELECT * FROM sealed WHERE name IN ('ca', 'ca.next')").fetchall()
    return [value[-64:] for row in rows for value in row if isinstance(value, bytes)]


@pytest.mark.usefixtures("sqlite_only")
def test_with_no_overlap_every_earlier_key_is_gone_when_the_call_returns(locum):
    both = rotate(locum)["certificate"]
    sealed = sealed_roots(locum)

    def on_disk():
        return [any(box in data for _, data in read_files(locum.home)) for box in sealed]

    assert on_disk() == [True, True]
    answer = locum.cli_json("ca", "rotate", "--overlap", "0")
    (new,) = certificates(locum.ca_file.read_text())
    assert new == answer["certificate"] and new not in both
    assert accepts(locum, new) and not accepts(locum, both)
    assert on_disk() == [False, False]


def test_a_rotation_survives_a_restart_a_new_key_and_a_restore(locum):
    backup = str(locum.work / "backup.db")
    both = rotate(locum)["certificate"]
    old, new = certificates(both)
    locum.api("POST", "/v1/key/rotate")
    locum.restart()
    assert locum.ca_file.read_text() == both and accepts(locum, old)

    locum.api("POST", "/v1/backup", {"path": backup})
    other = rotate(locum, 0)["certificate"]
    pids = locum.status()["pids"]
    assert locum.api("POST", "/v1/restore", {"path": backup})["ca_changed"]
    locum.token = locum.issue("api")
    assert locum.ca_file.read_text() == both
    assert accepts(locum, old) and not accepts(locum, other)
    locum.api("POST", "/v1/ca/retire")
    assert accepts(locum, new) and locum.status()["pids"] == pids


def test_mistakes_change_nothing(locum):
    assert "locum ca rotate" in locum.cli("ca", "retire", check=False).stderr
    for overlap in ("366d", "soon", "1500ms", "-1"):
        result = locum.cli("ca", "rotate", f"--overlap={overlap}", check=False)
        assert result.returncode != 0 and "overlap" in result.stderr
    both = rotate(locum)["certificate"]
    assert "locum ca retire" in locum.cli("ca", "rotate", check=False).stderr
    assert published(locum) == both and len(certificates(both)) == 2


def test_other_brokers_and_remote_injectors_follow(make_locum, postgres):
    first = on_database(make_locum(), postgres.database())
    first.mock("api.test")
    second = second_broker(first, make_locum())
    remote = Remote(second)
    start(first)
    proxies = [first.proxy, second.proxy, remote.start().proxy]

    def all_accept(bundle):
        (verdict,) = {accepts(first, bundle, proxy) for proxy in proxies}
        return verdict

    both = rotate(first)["certificate"]
    old, new = certificates(both)
    assert published(second) == both and all_accept(old) and all_accept(both)
    wait_until(lambda: second.ca_file.read_text() == both, "the other broker's ca.pem")
    second.api("POST", "/v1/ca/retire")
    assert all_accept(new) and not all_accept(old)

    # The call outwaits this one's lease, and it catches up before it serves again.
    remote.process.send_signal(signal.SIGSTOP)
    newest = rotate(first, 0)["certificate"]
    remote.process.send_signal(signal.SIGCONT)

    def serves():
        return remote.client(None, via="base").get("/", bearer(first.token.string)).status == 200

    wait_until(serves, "the injector to serve again")
    assert all_accept(newest) and not all_accept(new)
    wait_until(lambda: second.ca_file.read_text() == newest, "the other broker's ca.pem")
    assert len(first.audit(type="ca.rotated")) == 2
