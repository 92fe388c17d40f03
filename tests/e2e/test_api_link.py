"""The broker's end of docs/link.md. A script stands in for the injector, and the test speaks."""

import http.client
import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from contract import add_identity, failed_start
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from harness import BIN, TIMEOUT, wait_until
from harness.issuer import Issuer

# It notes what it was given, and passes each connection to link.sock on to the broker.
PASS_ON = """
import os, select, socket
channel, port = socket.socket(fileno=5), socket.socket(socket.AF_UNIX)
port.bind("link.sock")
port.listen()
os.rename("new", "key")
while select.select([0, port], [], [])[0] == [port]:
    with port.accept()[0] as connection:
        socket.send_fds(channel, [b"."], [connection.fileno()])
"""
STAND_IN = f"""read key
env >"$8/env"; ls /proc/self/fd >"$8/fds"; echo "$key" >"$8/new"
cd "$8"; rm -f link.sock; exec {sys.executable} -IS -c '{PASS_ON}'
"""


def install(locum, script):
    shutil.copy(BIN / "locum-broker", locum.work)
    (locum.work / "locum-injector").write_text("#!/bin/sh\n" + script)
    (locum.work / "locum-injector").chmod(0o700)
    locum.env["PATH"] = f"{locum.work}:{locum.env['PATH']}"


class Link:
    def __init__(self, locum):
        self.locum, self.spool = locum, locum.home / "data/spool"
        install(locum, STAND_IN)
        locum.spawn("locum-broker", stderr=subprocess.DEVNULL)
        wait_until((self.spool / "key").exists, "the injector's key")
        self.key = (self.spool / "key").read_text().strip()
        self.first = self.lease(None)
        self.counter = self.lease(self.first["counter"])["counter"]
        locum.wait_healthy()

    def post(self, route, body, key=None):
        connection = http.client.HTTPConnection("link")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(TIMEOUT)
            connection.sock.connect(str(self.spool / "link.sock"))
            login = {"Authorization": f"Bearer {self.key if key is None else key}"}
            connection.request("POST", f"/link/v1/{route}", json.dumps(body).encode(), login)
            response = connection.getresponse()
            return response.status, json.load(response)

    def lease(self, applied, flushed=0, problem=None):
        report = {"applied": applied, "flushed": flushed, "problem": problem}
        status, answer = self.post("lease", report)
        assert status == 200, answer
        return answer

    def news(self):
        return wait_until(
            lambda: (answer := self.lease(self.counter))["counter"] > self.counter and answer,
            "news",
        )

    def change(self, action, *args):
        """Runs a call that waits for the injector, and confirms it."""
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(action, *args)
            news = self.news()
            assert not call.done(), "it returned before the injector had confirmed it"
            self.counter = news["counter"]
            self.lease(self.counter)
            return call.result(), news


@pytest.fixture
def link(locum):
    locum.configure("injector.lease", "1m")
    locum.env |= {"TZ": "UTC", "MY_API_KEY": "private", "https_proxy": "http://x:lcm_a@127.0.0.1:1"}
    return Link(locum)


def test_the_injector_inherits_little_and_is_told_its_settings(locum, link):
    names = {line.partition("=")[0] for line in (link.spool / "env").read_text().splitlines()}
    assert names - {"PWD", "SHLVL", "_"} == {"TZ", "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}
    assert (link.spool / "fds").read_text().split() == [*"012345", "6"]  # 6 is ls's own
    assert (link.first["reset"], link.first["catalog"]) == (True, [])

    settings, status = link.post("hello", {})[1], locum.status()
    own = [status[key].removeprefix("http://") for key in ("proxy_url", "api_url")]
    assert settings["own_addresses"] == own and settings["timeouts_ms"]["idle"] == 900_000


def test_only_the_injectors_key_opens_the_link(locum, link):
    for key in ("", "0" * 64, add_identity(locum, "root", "admin")):
        for route in ("hello", "certificate", "lease", "resolve", "abandon", "records?spool=a"):
            assert link.post(route, {}, key)[0] == 401
    assert locum.call("GET", "/v1/whoami", key=link.key).status == 401


def test_a_change_returns_once_it_is_confirmed(locum, link):
    value, news = link.change(locum.add_secret, "s", "api.test")
    assert [secret["name"] for secret in news["catalog"]] == ["s"] and value not in str(news)

    token = locum.issue("s", subject="ci")
    grant = link.post("resolve", {"credential": token.placeholder()})[1]
    assert grant["secrets"][0]["values"] == {"value": value}

    _, news = link.change(locum.revoke, token)
    assert news["changes"] == [{"id": token.id, "ended": True}] and "catalog" not in news
    status, problem = link.post("resolve", {"credential": token.string})
    assert (status, problem["code"]) == (401, "token_revoked")
    assert (problem["token_id"], problem["subject"]) == (token.id, "ci")


def test_a_waiting_change_does_not_hold_up_others(locum, link):
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(locum.add_secret, "s", "api.test")
        counter = link.news()["counter"]
        assert locum.issue("s")["state"] == "active" and not adding.done()
        link.lease(counter)


def test_an_unconfirmed_change_returns_when_the_lease_has_run_out(locum):
    locum.configure("injector.lease", "3s")
    Link(locum)
    locum.add_secret("s", "api.test")
    assert "has not renewed its lease" in locum.status()["problem"]


def test_reading_the_audit_waits_for_a_flush(locum, link):
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(locum.audit)
        flush = wait_until(lambda: link.lease(link.counter)["flush"], "a flush")
        assert not reading.done()
        link.lease(link.counter, flushed=flush)
        assert reading.result()[0]["type"] == "store.created"


def test_status_repeats_the_injectors_problem(locum, link):
    link.lease(link.counter, problem="the spool is full")
    status = locum.status()
    assert (status["healthy"], status["problem"]) == (False, "the spool is full")


def test_the_intermediate(locum, link):
    def request(curve):
        public = ec.generate_private_key(curve).public_key()
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        pem = public.public_bytes(serialization.Encoding.PEM, form).decode()
        return link.post("certificate", {"public_key": pem})

    assert request(ec.SECP384R1())[0] == 400
    pem = request(ec.SECP256R1())[1]["certificate"]
    locum.run("openssl", "verify", "-x509_strict", "-CAfile", locum.ca_file, input=pem)
    cert = x509.load_pem_x509_certificate(pem.encode())
    root = x509.load_pem_x509_certificate(locum.ca_file.read_bytes())
    assert cert.extensions.get_extension_for_class(x509.BasicConstraints).value.path_length == 0
    assert cert.not_valid_after - cert.not_valid_before == timedelta(hours=48)
    assert root.not_valid_before < cert.not_valid_before
    assert root.not_valid_after - cert.not_valid_after > timedelta(days=3640)


def test_an_injector_that_cannot_start_fails_the_start(locum):
    install(locum, "exit 3\n")
    assert "the injector exited with status 3" in failed_start(locum)


def test_only_a_live_token_mints_and_master_values_stay_behind(locum):
    locum.configure("injector.lease", "1m")
    issuer = Issuer(locum)
    link = Link(locum)
    for name in ("api", "other"):
        link.change(issuer.add_secret, name, "api.test", "authorization_code")
    token, dead = locum.issue("api"), locum.issue("api")
    link.change(locum.revoke, dead)
    scope_id, other_id = (locum.api("GET", f"/v1/scopes/{name}")["id"] for name in ("api", "other"))

    def mint(credential, scope):
        status, answer = link.post("mint", {"credential": credential, "scope_id": scope})
        return answer["state" if status == 200 else "code"]

    def secret():
        return link.post("resolve", {"credential": token.string})[1]["secrets"][0]

    assert mint(dead.string, scope_id) == "token_revoked"
    assert mint(token.string, other_id) == "not_found"
    assert secret().keys() == {"definition", "minted"} and secret()["minted"] == []
    assert mint(token.string, scope_id) == "pending"
    assert link.news()["changes"] == [{"id": secret()["definition"]["id"], "ended": False}]
    assert mint(token.string, scope_id) == "fresh"

    assert [item["values"] for item in secret()["minted"]] == [{"value": issuer.access_tokens[0]}]
    sent = json.dumps(secret())
    assert not any(value in sent for value in (issuer.client_secret, *issuer.refresh_tokens))
