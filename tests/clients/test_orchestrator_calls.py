"""The SDKs: finding the broker, errors, approvals and the audit."""

import json
import os
import re
import signal

import pytest
from contract import add_identity
from harness import Mock, closed_port
from harness.user import ORDINARY_USER
from orchestrator import LANGUAGES, ROOT, Orchestrator, install

WHO = {
    "python": 'say(Locum().request("GET", "/v1/whoami")["name"])',
    "ts": 'say((await new Locum().request("GET", "/v1/whoami")).name);',
}
STATUS = ('Locum().request("GET", "/v1/status")', 'new Locum().request("GET", "/v1/status")')


@pytest.fixture(scope="module")
def shared(module_locum):
    module_locum.configure("approvals.wait", 0)
    module_locum.mock("api.test")
    module_locum.add_secret("api", "api.test")
    module_locum.add_scope("held", secret="api", approve=["POST api.test"])
    module_locum.agent_key = add_identity(module_locum, "ci", "agent", scopes=["api"])
    return module_locum


@pytest.fixture(params=LANGUAGES)
def on(request, tmp_path_factory):
    project = install(tmp_path_factory.getbasetemp())
    return lambda locum: Orchestrator(locum, request.param, project)


@pytest.fixture
def sdk(on, shared):
    return on(shared)


def remote(locum, url, key, encoding="utf-8"):
    (locum.work / "key").write_bytes(f"{key}\r\n".encode(encoding))
    return {"LOCUM_URL": url, "LOCUM_KEY_FILE": "key"}


# Finding the broker


def test_it_starts_the_local_daemon_even_under_a_long_path(on, make_locum):
    locum = make_locum(home_name="long" * 30)
    sdk = on(locum)
    failure = sdk.failure(*STATUS, PATH="/nonexistent")
    assert (failure["kind"], failure["code"]) == ("UnavailableError", "not_running")
    assert "locum serve" in failure["text"]
    (name,) = sdk.run(**WHO, LOCUM_HOME=f"../{locum.home.name}")
    assert name.startswith("local:") and locum.cli_json("status")["running"]


def test_it_says_why_the_daemon_cannot_start(on, locum):
    locum.configure("injector.lisen", "x")
    failure = on(locum).failure(*STATUS)
    assert failure["kind"] == "UnavailableError" and "lisen" in failure["text"]


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("XDG_RUNTIME_DIR", "locum"),
        ("XDG_STATE_HOME", "locum/run"),
        ("HOME", ".local/state/locum/run"),
    ],
)
def test_it_follows_the_xdg_folders(sdk, shared, tmp_path, variable, folder):
    (tmp_path / folder).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / folder).symlink_to(shared.home / "run")
    env = {"LOCUM_HOME": None, "XDG_RUNTIME_DIR": "relative", variable: str(tmp_path)}
    assert shared.cli_json("status", env=env)["running"]
    assert sdk.run(**WHO, **env, PATH="/nonexistent")[0].startswith("local:")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a daemon as another user")
def test_another_users_socket_is_refused(on, user_locum):
    sdk = on(user_locum.start())
    user_locum.uid = 0
    failure = sdk.failure(*STATUS)
    user_locum.uid = ORDINARY_USER
    assert failure["kind"] == "ConfigurationError" and "another user" in failure["text"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_uses_the_broker_and_key_file_that_the_variables_name(sdk, shared, encoding):
    env = remote(shared, shared.status()["api_url"] + "/", shared.agent_key, encoding)
    with closed_port() as port:
        assert sdk.run(**WHO, **env, http_proxy=f"http://127.0.0.1:{port}") == ["ci"]


def test_an_agents_lease_over_tls_is_revoked_even_by_a_signal(on, locum):
    pem = str(locum.ca.issue("127.0.0.1"))
    locum.configure("broker.tls", {"cert_file": pem, "key_file": pem})
    locum.add_secret("api", "api.test")
    sdk = on(locum)
    env = remote(
        locum, locum.status()["api_url"], add_identity(locum, "ci", "agent", scopes=["api"])
    )
    failure = sdk.failure(*STATUS, **env, NODE_TLS_REJECT_UNAUTHORIZED="0")
    assert (failure["kind"], failure["code"]) == ("ConfigurationError", "broker_untrusted")
    program = sdk.start(
        "with Locum().lease('api') as lease: say([lease.token, lease.env]); pause()",
        """await new Locum().withLease({ scopes: ["api"] }, (lease) =>
          (say([lease.token, lease.env]), pause()));""",
        **env,
        LOCUM_CA_FILE=str(locum.ca.file),
    )
    token, child_env = program.hear()
    assert token["actor"] == "ci" and not env.keys() & child_env.keys()
    program.child.terminate()
    program.child.wait(60)
    program.finish(-signal.SIGTERM)
    assert sdk.state(token["id"]) == "revoked"


def test_settings_that_would_expose_the_key_or_act_as_admin_are_refused(sdk):
    """Only the constructor is called, which connects to nothing."""
    cases = [
        ("http://broker.test", "k", "plain http"),
        ("http://localhost.broker.test", "k", "plain http"),
        ("http://127.0.0.1.broker.test", "k", "plain http"),
        ("https://me:hunter2@broker.test", "k", "not that of a broker"),
        ("https://broker.test:99999", "k", "not that of a broker"),
        ("broker.test:8641", "k", "not that of a broker"),
        ("https://broker.test", "hunter2\r\nX: y", "not a key"),
        ("https://broker.test", "", "go together"),
        ("", "", "go together"),
        (None, "hunter2", "go together"),
    ]
    failures = sdk.run(
        'for url, key, _ in json.loads(os.environ["CASES"]): say(failure(lambda: Locum(url, key)))',
        """for (const [url, key] of JSON.parse(process.env.CASES))
          say(await failure(() => new Locum({ url, key })));""",
        CASES=json.dumps(cases),
    )
    for env, cause in (
        ({"LOCUM_URL": "https://broker.test"}, "only one"),
        ({"LOCUM_KEY_FILE": "key"}, "only one"),
        ({"LOCUM_URL": "https://broker.test", "LOCUM_KEY_FILE": "hunter2"}, "cannot read"),
    ):
        cases.append((None, None, cause))
        failures.append(sdk.failure("Locum()", "new Locum()", **env))
    if sdk.language == "ts":
        cases.append((None, None, "unknown option"))
        failures.append(sdk.failure("", "new Locum({ uri: 'https://broker.test' })"))
    for (_, _, cause), failure in zip(cases, failures, strict=True):
        assert failure["kind"] == "ConfigurationError" and cause in failure["text"]
        assert "hunter2" not in failure["text"]


# Errors


def test_each_refusal_has_its_class_and_code(sdk, shared):
    revoked = shared.issue("api")
    shared.revoke(revoked)
    failures = sdk.run(
        """
        url, key, revoked = os.environ["GIVEN"].split()
        admin, agent = Locum(), Locum(url, key)
        for action in (
            Locum(url, "unknown").lease("api").__enter__,
            agent.lease("held").__enter__,
            lambda: list(agent.audit()),
            admin.lease("missing").__enter__,
            admin.lease("api", ttl_seconds=0).__enter__,
            admin.lease("api", ca_at="relative.pem").__enter__,
            lambda: admin.request("POST", f"/v1/tokens/{revoked}/renew"),
            lambda: admin.lease("api", allow=[]),
            lambda: admin.deny("x/approve?"),
            lambda: admin.request("GET", "/v1/a b"),
        ): say(failure(action))
        """,
        """
        const [url, key, revoked] = process.env.GIVEN.split(" ");
        const [admin, agent] = [new Locum(), new Locum({ url, key })];
        for (const action of [
          () => new Locum({ url, key: "unknown" }).lease({ scopes: ["api"] }),
          () => agent.lease({ scopes: ["held"] }),
          () => all(agent.audit()),
          () => admin.lease({ scopes: ["missing"] }),
          () => admin.lease({ scopes: ["api"], ttlSeconds: 0 }),
          () => admin.lease({ scopes: ["api"], caAt: "relative.pem" }),
          () => admin.request("POST", `/v1/tokens/${revoked}/renew`),
          () => admin.lease({ scopes: ["api"], allow: [] }),
          () => admin.deny("x/approve?"),
          () => admin.request("GET", "/v1/a b"),
        ]) say(await failure(action));
        """,
        GIVEN=f"{shared.status()['api_url']} {shared.agent_key} {revoked.id}",
    )
    assert [(f["kind"], f["code"], f["status"]) for f in failures] == [
        ("UnauthenticatedError", "unauthenticated", 401),
        ("ForbiddenError", "scope_denied", 403),
        ("ForbiddenError", "forbidden", 403),
        ("NotFoundError", "not_found", 404),
        ("InvalidRequestError", "invalid_request", 400),
        ("InvalidRequestError", "invalid_request", 400),
        ("ConflictError", "token_revoked", 409),
        *[("InvalidRequestError", "invalid_request", None)] * 3,
    ]
    assert failures[1]["text"].endswith("'held'. Ask an admin to add it to the identity's scopes.")
    assert failures[1]["request_id"] and sdk.leftovers() == []


def test_an_error_spells_out_the_control_codes_that_it_quotes(sdk):
    text = sdk.failure(
        'Locum().lease("api", allow=[os.environ["RULE"]]).__enter__()',
        'new Locum().lease({ scopes: ["api"], allow: [process.env.RULE] })',
        RULE="é\x1b[2J\x9b\u202e api.test",
    )["text"]
    assert text.isprintable() and re.search(r"é\\.*1b.*\[2J\\.*9b.*202e", text)


@pytest.fixture
def impostor(shared):
    mock = Mock()
    shared.mocks.append(mock)
    mock.env = remote(shared, f"http://127.0.0.1:{mock.port}", "k")
    return mock


def test_a_server_that_is_no_broker_or_is_silent_is_unavailable(sdk, shared, impostor):
    for raw in (
        b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n<html>",
        b"HTTP/1.1 302 Found\r\nLocation: /else\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{}",
        b"SSH-2.0\r\n",
    ):
        impostor.reply(raw, lambda exchange: exchange.drop())
        assert sdk.failure(*STATUS, **impostor.env)["kind"] == "UnavailableError", raw
    assert len(impostor.requests) == 4
    impostor.hold()
    python, ts = 'Locum(timeout_seconds=0.1).token("t")', "new Locum({ timeoutSeconds: 0.1 })"
    assert "timed out" in sdk.failure(python, ts + '.token("t")', **impostor.env)["text"]
    with closed_port() as port:
        failure = sdk.failure(*STATUS, **remote(shared, f"http://127.0.0.1:{port}", "k"))
    assert (failure["kind"], failure["code"]) == ("UnavailableError", "broker_unreachable")


@pytest.mark.parametrize(
    "change",
    [{"files": [{"path": "../../out", "content": "x"}]}, {"environment": {"A": "b\nC=d"}}],
)
def test_an_answer_that_cannot_be_written_safely_is_revoked(sdk, impostor, change):
    answer = {"certificate": "", "id": "tok_1", "environment": {}, "files": []} | change
    impostor.handle(lambda exchange: exchange.respond(json.dumps(answer)))
    lease = ('Locum().lease("api").__enter__()', 'new Locum().lease({ scopes: ["api"] })')
    assert sdk.failure(*lease, **impostor.env)["code"] == "invalid_answer"
    assert impostor.last.target == "/v1/tokens/tok_1/revoke" and sdk.leftovers() == []


def test_an_ending_program_tries_again_while_the_broker_restarts(sdk, impostor):
    answer = {"certificate": "", "id": "tok_1", "environment": {}, "files": [], "ttl_seconds": 900}
    impostor.handle(lambda exchange: exchange.respond(json.dumps(answer)))
    program = sdk.start(
        "with Locum().lease('api'): say(0); pause()",
        "await new Locum().withLease({ scopes: ['api'] }, () => (say(0), pause()));",
        **impostor.env,
    )
    program.hear()
    revocations = []

    def restart(exchange):
        revocations.append(impostor.last.target)
        if len(revocations) > 1:
            return exchange.respond("{}")
        # For Python, Ctrl-C in the midst of leaving the block; Node is ending already.
        if sdk.language == "python":
            program.child.send_signal(signal.SIGINT)
        return exchange.drop()

    impostor.handle(restart)
    if sdk.language == "python":
        program.resume()
    else:
        program.child.send_signal(signal.SIGINT)
    program.child.wait(60)
    program.finish(-signal.SIGINT)
    assert revocations == ["/v1/tokens/tok_1/revoke"] * 2
    assert "cannot revoke" not in program.errors and sdk.leftovers() == []


# Approvals and the audit


def test_approvals_are_listed_shown_and_decided(sdk, shared):
    token = shared.issue("held")
    client = shared.client(token)
    assert [client.request("POST", "/", body=body).status for body in (b"yes", b"no")] == [403, 403]
    shown, *decided, pending = sdk.run(
        """
        locum = Locum()
        first, second = (held["id"] for held in locum.approvals(token_id=os.environ["ID"]))
        say(locum.approval(first))
        say(locum.approve(first))
        say(locum.deny(second, reason="not today"))
        say(list(locum.approvals(token_id=os.environ["ID"])))
        """,
        """
        const locum = new Locum();
        const [first, second] = await all(locum.approvals({ tokenId: process.env.ID }));
        say(await locum.approval(first.id));
        say(await locum.approve(first.id));
        say(await locum.deny(second.id, { reason: "not today" }));
        say(await all(locum.approvals({ tokenId: process.env.ID })));
        """,
        ID=token.id,
    )
    assert (shown["body"], pending) == ("yes", [])
    assert [approval["state"] for approval in decided] == ["approved", "denied"]
    assert client.request("POST", "/", body=b"yes").status == 200
    assert "not today" in client.request("POST", "/", body=b"no").text


def test_the_audit_is_read_over_pages_in_either_order_and_resumed(sdk, shared):
    subject = f"a&b=c+d é#{sdk.language}"
    client = shared.client(shared.issue("api", subject=subject))
    for number in range(520):
        client.get(f"/{number}")
    events = shared.audit(type="request", subject=subject)
    numbers = [event["seq"] for event in events]
    since = events[300]["time"]
    assert len(numbers) == 520
    assert sdk.run(
        """
        subject, after, since = json.loads(os.environ["GIVEN"])
        moment = datetime.fromisoformat(since[:-1] + "+00:00").astimezone().replace(tzinfo=None)
        for more in ({}, {"order": "desc"}, {"after_seq": after}, {"since": moment}):
            say([e["seq"] for e in Locum().audit(type="request", subject=subject, **more)])
        """,
        """
        const [subject, afterSeq, since] = JSON.parse(process.env.GIVEN);
        for (const more of [{}, { order: "desc" }, { afterSeq }, { since: new Date(since) }]) {
          const events = await all(new Locum().audit({ type: "request", subject, ...more }));
          say(events.map((event) => event.seq));
        }
        """,
        GIVEN=json.dumps([subject, numbers[9], since]),
        TZ="XST-9",
    ) == [numbers, numbers[::-1], numbers[10:], [e["seq"] for e in events if e["time"] >= since]]


def test_following_gives_old_events_then_new_and_lets_the_daemon_stop(on, locum):
    locum.add_secret("api", "api.test")
    old = locum.issue("api")
    program = on(locum).start(
        """say(failure(lambda: [say(e["token_id"])
            for e in Locum().audit(type="token.issued", follow=True)]))""",
        """say(await failure(async () => {
          for await (const e of new Locum().audit({ type: "token.issued", follow: true }))
            say(e.token_id);
        }));""",
    )
    assert program.hear() == old.id
    new = locum.issue("api")
    assert program.hear() == new.id
    locum.stop()
    assert program.finish()[0]["kind"] == "UnavailableError"
    assert not locum.cli_json("status", check=False)["running"]


@pytest.mark.parametrize("name", ["Token", "IssuedToken", "StubFile", "Approval"])
def test_the_types_have_the_members_that_the_api_describes(sdk, name):
    schemas = json.loads((ROOT / "docs/openapi.json").read_text())["components"]["schemas"]
    if sdk.language == "python":
        (members,) = sdk.run(f"say(list({name}.__annotations__))")
    else:
        types = (ROOT / "clients/typescript/src/types.d.ts").read_text()
        blocks = dict(re.findall(r"^export interface (\w+)[^\n]*\n(.*?)^}", types, re.M | re.S))
        text = blocks[name] + (blocks["Token"] if name == "IssuedToken" else "")
        members = re.findall(r"^  (\w+)\??:", text, re.M)
    # The transport keeps a renewal key to itself, so that no caller can pass it to an agent.
    assert set(members) == schemas[name]["properties"].keys() - {"renewal_key"}
