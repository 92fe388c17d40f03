"""Conditions on git pushes: real git against git-http-backend, then pushes written by hand."""

import gzip
import os

import pytest
from harness import chunk
from harness.pairings import PAIRINGS, Pairings
from test_proxy_clients import GitHub

URL = "https://github.com/acme/app.git"
READ = ["GET github.com/acme/*/info/refs", "POST github.com/acme/*/git-upload-pack"]
PUSH = "POST github.com/acme/*/git-receive-pack"
SIGNER = """#!/bin/sh
cat >/dev/null
printf '\\n[GNUPG:] SIG_CREATED \\n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\\n\\nAAAA\\n-----END PGP SIGNATURE-----\\n'
"""


class Checkout:
    def __init__(self, locum):
        self.locum, self.server = locum, GitHub(locum)
        for setting in ("advertisePushOptions true", "certNonceSeed x"):
            key, value = setting.split()
            self.server.git("-C", "served/acme/app.git", "config", f"receive.{key}", value)
        locum.add_scope(
            "branches",
            secret="github",
            allow=[*READ, f"{PUSH} git.ref=refs/heads/agent/* git.action=create,update"],
            deny=["github.com/acme/** git.option=merge*"],
        )
        deny = ["github.com/acme/** git.ref=refs/heads/main"]
        locum.add_scope("not-main", secret="github", allow=["github.com"], deny=deny)
        self.settings = []
        self.git("clone", URL, "app")

    def git(self, *args, scope="branches", check=True):
        run = ("run", "--no-sandbox", "--scope", scope, "--")
        return self.locum.cli(*run, "git", *self.settings, *args, check=check)

    def push(self, *args, folder="app", **options):
        return self.git("-C", folder, "push", "origin", *args, **options)

    def refs(self, repository="app"):
        lines = self.server.git("-C", f"served/acme/{repository}.git", "show-ref").splitlines()
        return {ref.removeprefix("refs/heads/"): id_ for id_, ref in map(str.split, lines)}

    def commit(self, size=10, folder="app"):
        return self.server.commit(folder, "file", os.urandom(size)).strip()

    def refused(self, *args, **options):
        """What git prints of a push that must change nothing."""
        before = self.refs()
        self.server.mock.requests.clear()
        result = self.push(*args, check=False, **options)
        assert result.returncode == 1, result.stderr
        assert "[remote rejected]" in result.stderr, result.stderr
        assert "fatal" not in result.stderr
        assert self.refs() == before
        assert {seen.body for seen in self.server.mock.requests} <= {b"", b"0000"}
        return result.stderr


@pytest.fixture(scope="module")
def checkout(make_module_locum):
    return Checkout(make_module_locum())


# Past 1 MiB git sends a probe first, and then the push in chunks. An old one can hang on that over
# HTTP/2, so there it is given room for the whole.
@pytest.mark.parametrize("size, http", [(10, "2"), (3_000_000, "2"), (3_000_000, "1.1")])
def test_only_the_branches_of_the_rule_can_be_pushed(checkout, size, http, monkeypatch):
    if http == "2":
        settings = ["-c", "http.version=HTTP/2", "-c", "http.postBuffer=8m"]
        monkeypatch.setattr(checkout, "settings", settings)
    pushed = checkout.commit(size)
    said = checkout.refused("HEAD:main")
    assert "remote: Locum: POST" in said
    assert "this pushes to refs/heads/main" in said
    assert "HEAD -> main (Locum: scope_denied)" in said
    assert checkout.refused("HEAD:refs/heads/agent/x", "HEAD:main").count("[remote rejected]") == 2

    checkout.push("HEAD:refs/heads/agent/x")
    assert checkout.refs()["agent/x"] == pushed


def test_actions_options_and_signed_pushes_are_judged(checkout):
    checkout.push("-o", "ci.skip", "HEAD:refs/heads/agent/a,b")
    assert "has the action delete" in checkout.refused(":agent/a,b")

    pushed = checkout.commit()
    assert "has the option merge.now" in checkout.refused("-o", "merge.now", "HEAD:agent/a,b")

    signer = checkout.locum.work / "signer"
    signer.write_text(SIGNER)
    signer.chmod(0o755)
    checkout.server.git("-C", "app", "config", "gpg.program", signer)
    assert "pushes to refs/heads/main" in checkout.refused("--signed", "HEAD:main")
    checkout.push("--signed", "--atomic", "-o", "ci.skip", "HEAD:agent/a,b")
    assert b"push-cert-end" in checkout.server.mock.last.body
    assert checkout.refs()["agent/a,b"] == pushed


def test_a_denial_of_one_ref_leaves_the_rest_to_a_shallow_clone(checkout):
    checkout.git("clone", "--depth", "1", URL, "shallow", scope="not-main")
    pushed = checkout.commit(folder="shallow")
    options = {"folder": "shallow", "scope": "not-main"}
    assert "denied by the rule" in checkout.refused("HEAD:main", **options)
    checkout.push("HEAD:refs/heads/topic", **options)
    assert checkout.server.mock.last.body[4:12] == b"shallow "
    assert checkout.refs()["topic"] == pushed
    checkout.push("HEAD:topic", **options)  # with nothing to do
    checkout.push(":topic", **options)
    assert "topic" not in checkout.refs()


def test_a_repository_may_use_sha256(checkout):
    git = checkout.server.git
    git("init", "--object-format=sha256", "--bare", "served/acme/new.git")
    git("init", "--object-format=sha256", "new")
    git("-C", "new", "remote", "add", "origin", "https://github.com/acme/new.git")
    pushed = checkout.commit(folder="new")
    assert "refs/tags/v1" in checkout.refused("HEAD:refs/tags/v1", folder="new")
    checkout.push("HEAD:refs/heads/agent/x", folder="new")
    assert (checkout.refs("new"), len(pushed)) == ({"agent/x": pushed}, 64)


PATH = "/r.git/git-receive-pack"


def packet(line):
    return b"%04x%s" % (len(line) + 4, line)


def head_of(ref, capabilities=b"report-status"):
    return packet(b"%s %s %s\0%s" % (b"0" * 40, b"a" * 40, ref, capabilities)) + b"0000"


@pytest.fixture(scope="module")
def module_pairs(module_locum):
    pairs = Pairings(module_locum)
    allow = [f"{host}{PATH} git.ref=refs/heads/agent/*" for host in ("h1.test", "h2.test")]
    module_locum.add_scope("push", secret="api", allow=allow)
    pairs.token = module_locum.issue("push")
    return pairs


@pytest.mark.parametrize("pairing", PAIRINGS)
@pytest.mark.parametrize("code", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_push_arrives_as_it_was_sent(pairs, pairing, code):
    headers = [] if code is bytes else [("Content-Encoding", "gzip")]
    client, upstream = pairs.client(pairing), pairs.upstream(pairing)

    def push(ref):
        body = code(head_of(ref) + b"PACK" + os.urandom(400_000))
        pieces = [body[at : at + 7] for at in range(0, 210, 7)] + [body[210:]]
        return body, pairs.send(client, "POST", PATH, headers, pieces, [])

    _, response = push(b"refs/heads/main")
    assert response.refusal == (200, "scope_denied")
    assert response.body.startswith(b"000eunpack ok\n")
    assert b"ng refs/heads/main Locum: POST" in response.body
    assert not upstream.requests

    body, response = push(b"refs/heads/agent/x")
    assert (response.refusal, upstream.last.body) == ((200, None), body)


def test_the_pack_streams_on(pairs):
    pairs.h1.hold()
    client, start = pairs.client("h1-h1"), head_of(b"refs/heads/agent/x") + b"PACK"
    headers = {"Transfer-Encoding": "chunked", "Expect": "100-continue"}
    client.send(client.head("POST", PATH, headers))
    assert client.read_response_head().status == 100
    client.send(chunk(start))

    upstream = pairs.h1.take()
    assert upstream.request.header("Expect") is None
    client.send(chunk(b"rest") + b"0\r\n\r\n")
    upstream.respond()
    assert (client.read_response().status, upstream.request.body) == (200, start + b"rest")


GOOD = head_of(b"refs/heads/agent/x")
MANY = packet(b"shallow " + b"a" * 40) * 21_000 + GOOD


@pytest.mark.parametrize(
    "coding, body, status, reason",
    [
        (None, GOOD + head_of(b"refs/heads/main"), 403, "not their pack"),
        (None, b"0000" + head_of(b"refs/heads/main"), 403, "not their pack"),
        (None, head_of(b"refs/heads/agent/../main"), 403, "not one that git allows"),
        (None, GOOD[:-4], 403, "end too soon"),
        (None, head_of(b"refs/heads/main", b""), 403, "pushes to refs/heads/main"),
        ("br", GOOD, 403, "is not gzip"),
        ("gzip", GOOD, 403, "damaged"),
        ("gzip", gzip.compress(GOOD)[:-6], 403, "ends too soon"),
        (None, MANY, 413, "fewer refs"),
        ("gzip", gzip.compress(MANY), 413, "fewer refs"),
    ],
    ids=range(10),
)
def test_a_push_that_cannot_be_reported_on_gets_plain_text(pairs, coding, body, status, reason):
    headers = {"Content-Encoding": coding} if coding else {}
    response = pairs.client("h1-h1").request("POST", PATH, headers, body)
    assert (response.status, pairs.h1.requests) == (status, [])
    assert response.header("Content-Type").startswith("text/plain")
    assert reason in response.text
