"""Requests that wait for a person: holding, deciding, and what an approval is bound to."""

import gzip
import json
import os
import resource
import signal
import sqlite3
import subprocess

import pytest
from cli_terminal import Terminal
from contract import add_identity, checked
from harness import BIN, Site, Token, bearer, wait_until, websocket
from test_proxy_clients import GitHub

JSON = {"Content-Type": "application/json"}
MERGE = b'{"sha": "abc", "merge_method": "squash"}'
RULES = [
    "api.test/held/**",
    "WS api.test/socket",
    "POST api.test/graphql graphql.operation=mutation",
    "POST api.test/mcp mcp.tool=delete_*",
    "api.test/*.git/git-receive-pack",
]


class Desk:
    """The scope `careful` allows all of api.test, and holds what RULES match."""

    def __init__(self, locum, **settings):
        for key, value in settings.items():
            locum.configure(f"approvals.{key}", value)
        self.locum, self.site = checked(locum), Site(locum)
        self.api = self.site.api
        self.site.start()
        locum.add_scope("careful", secret="api", allow=["api.test"], approve=RULES)
        self.renew()

    def renew(self, **keys):
        self.api.reset()
        self.token = self.locum.issue("careful", subject="bot", **keys)
        return self

    def begin(self, path="/held/merge", body=MERGE, headers=(), method="PUT", token=None):
        token = token or self.token
        client = self.locum.client(token)
        fields = [*bearer(token.placeholder()).items(), *dict(headers).items()]
        client.send(client.head(method, path, [*fields, ("Content-Length", str(len(body)))]) + body)
        return client

    def send(self, *args, **options):
        return self.begin(*args, **options).read_response()

    def ask(self, *args, **options):
        """Where nobody is waited for: the id in the refusal."""
        response = self.send(*args, **options)
        assert response.refusal == (403, "approval_required")
        return response.json()["approval_id"]

    def list(self, state="pending"):
        path = f"/v1/approvals?state={state}&token_id={self.token.id}"
        return self.locum.api("GET", path)["items"]

    def waiting(self):
        (approval,) = wait_until(self.list, "an approval")
        return approval["id"]

    def show(self, approval_id):
        return self.locum.api("GET", f"/v1/approvals/{approval_id}")

    def approve(self, approval_id, **options):
        return self.locum.api("POST", f"/v1/approvals/{approval_id}/approve", **options)

    def events(self):
        events = self.locum.audit(token_id=self.token.id)
        return [event for event in events if event["type"].startswith("approval.")]


@pytest.fixture(scope="module")
def patient_desk(make_module_locum):
    return Desk(make_module_locum(), wait="10m")


@pytest.fixture(scope="module")
def hasty_desk(make_module_locum):
    return Desk(make_module_locum(), wait=0)


@pytest.fixture
def patient(patient_desk):
    """Its requests are held until they are decided."""
    return patient_desk.renew()


@pytest.fixture
def hasty(hasty_desk):
    """Its requests are answered at once with approval_required."""
    return hasty_desk.renew()


def test_a_held_request_goes_once_it_is_approved(patient):
    locum = patient.locum
    client = patient.begin("/held/merge?draft=secret-plans", headers=JSON)
    approval_id = patient.waiting()
    assert patient.send("/free").status == 200
    assert [request.target for request in patient.api.requests] == ["/free"]

    assert approval_id in locum.cli("approval", "list").stdout
    shown = locum.cli("approval", "show", approval_id).stdout
    for text in ("PUT https://api.test/held/merge?draft=secret-plans", "bot", RULES[0]):
        assert text in shown
    assert f"  | {MERGE.decode()}\n" in shown

    key = add_identity(locum, "reviewer", "approver")
    patient.approve(approval_id, body={"reason": "reviewed"}, key=key)
    assert client.read_response().status == 200
    assert patient.api.last.body == MERGE
    assert patient.api.last.header("Authorization") == f"Bearer {patient.site.key}"

    requested, approved, used = events = patient.events()
    assert [event["type"] for event in events] == [
        "approval.requested",
        "approval.approved",
        "approval.used",
    ]
    assert {event["approval_id"] for event in events} == {approval_id}
    assert requested["summary"] == "PUT api.test/held/merge"
    assert (approved["actor"], approved["reason"]) == ("reviewer", "reviewed")
    assert used["decided_by"] == "reviewer"
    record = patient.site.record("/held/merge")
    assert (record["request_id"], record["rule"]) == (used["request_id"], RULES[0])
    assert "squash" not in json.dumps(events)
    assert "secret-plans" not in json.dumps(events)


def test_a_denial_and_its_reason_reach_the_agent(patient):
    client = patient.begin()
    approval_id = patient.waiting()
    too_long = patient.locum.cli(
        "approval", "deny", approval_id, "--reason", "x" * 401, check=False
    )
    assert "400 bytes" in too_long.stderr
    patient.locum.cli("approval", "deny", approval_id, "--reason", 'fix the "tests" first')
    for response in (client.read_response(), patient.send()):
        assert response.refusal == (403, "approval_denied")
        assert response.json()["detail"].endswith('fix the "tests" first')
        assert response.json()["approval_id"] == approval_id
    assert not patient.api.requests

    patient.approve(approval_id)
    assert patient.send().status == 200


def test_one_approval_lets_one_of_many_through(patient):
    clients = [patient.begin() for _ in range(20)]
    first = patient.waiting()
    patient.approve(first)
    wait_until(lambda: patient.api.requests, "the approved request")
    patient.locum.cli("approval", "deny", patient.waiting())
    assert sorted(client.read_response().status for client in clients) == [200] + [403] * 19
    assert len(patient.api.requests) == 1


def test_revoking_the_token_ends_the_wait(patient):
    client = patient.begin()
    approval_id = patient.waiting()
    patient.locum.revoke(patient.token)
    assert client.read_response().refusal == (401, "token_revoked")
    assert (patient.list(), patient.show(approval_id)["state"]) == ([], "cancelled")
    assert "revoked" in patient.locum.cli("approval", "approve", approval_id, check=False).stderr


def test_a_child_is_held_by_its_parents_rule_and_ends_with_it(patient):
    parent = patient.token
    patient.token = patient.locum.issue("careful", parent_id=parent.id, allow=["PUT api.test"])
    client = patient.begin()
    approval_id = patient.waiting()
    patient.locum.revoke(parent)
    assert client.read_response().refusal == (401, "token_revoked")
    assert patient.show(approval_id)["state"] == "cancelled"


def test_a_renewal_does_not_disturb_the_wait(patient):
    client = patient.begin()
    approval_id = patient.waiting()
    patient.locum.api("POST", f"/v1/tokens/{patient.token.id}/renew")
    patient.approve(approval_id)
    assert client.read_response().status == 200


def test_a_denial_added_while_it_waits_beats_the_approval(patient):
    locum = patient.locum
    locum.add_scope("edited", secret="api", approve=RULES)
    patient.token = locum.issue("edited")
    client = patient.begin()
    approval_id = patient.waiting()
    locum.api("PATCH", "/v1/scopes/edited", {"deny": ["api.test/held/**"]})
    patient.approve(approval_id)
    assert client.read_response().refusal == (403, "scope_denied")
    assert not patient.api.requests


def test_an_agent_that_hung_up_can_come_back(patient):
    client = patient.begin("/held/gone")
    approval_id = patient.waiting()
    client.close()
    assert patient.site.record("/held/gone")["code"] == "client_gone"
    patient.approve(approval_id)
    assert patient.show(approval_id)["state"] == "approved"
    assert not patient.api.requests
    assert patient.send("/held/gone").status == 200


def test_other_http2_streams_pass_a_held_one(patient):
    client = patient.locum.h2_client(patient.token)
    held = client.open("PUT", "/held/merge")
    held.send(MERGE, end=True)
    approval_id = patient.waiting()
    assert client.request("GET", "/free").status == 200
    patient.approve(approval_id)
    assert held.read_response().status == 200
    assert patient.api.last.body == MERGE


def test_a_websocket_is_approved_by_its_handshake(hasty):
    client = hasty.locum.client(hasty.token)
    websocket.ask(client, "/socket")
    approval_id = client.read_response().json()["approval_id"]
    assert hasty.approve(approval_id)["method"] == "WS"

    hasty.api.hold()
    client = hasty.locum.client(hasty.token)
    key = websocket.ask(client, "/socket")
    websocket.accept(hasty.api.take())
    assert websocket.finish(client, key)[1].status == 101


def test_an_approval_is_for_that_exact_request_once(hasty):
    headers = {"X-A": "1", "X-B": "2", "X-Stainless-Retry-Count": "0", "Idempotency-Key": "a"}
    approval_id = hasty.ask(headers=headers)
    assert hasty.ask(headers=headers) == approval_id
    hasty.approve(approval_id)

    others = [
        hasty.ask(headers=headers, body=MERGE.replace(b"abc", b"abd")),
        hasty.ask(headers=headers, body=MERGE + b" "),
        hasty.ask(headers=headers, method="POST"),
        hasty.ask("/held/merge?force=1", headers=headers),
        hasty.ask("/held/Merge", headers=headers),
        hasty.ask(headers=headers | {"X-A": "2"}),
        hasty.ask(headers=headers | {"X-HTTP-Method-Override": "DELETE"}),
        hasty.ask(headers=headers, token=hasty.locum.issue("careful")),
    ]
    assert len({approval_id, *others}) == len(others) + 1
    assert "method override" in hasty.show(others[6])["summary"]
    assert not hasty.api.requests

    retry = {"x-b": "2", "x-a": "1", "X-Stainless-Retry-Count": "1", "Idempotency-Key": "b"}
    assert hasty.send(headers=retry).status == 200
    assert hasty.ask(headers=headers) != approval_id
    assert len(hasty.api.requests) == 1
    refused = hasty.locum.cli("approval", "approve", approval_id, check=False)
    assert "the request was sent" in refused.stderr


def test_trailers_count_and_chunks_do_not(hasty):
    def send(*pieces, trailer):
        client = hasty.locum.client(hasty.token)
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        head = client.head("PUT", "/held/x", {"Transfer-Encoding": "chunked"})
        client.send(head + chunks + b"0\r\nX-Late: " + trailer + b"\r\n\r\n")
        return client.read_response()

    approval = hasty.approve(send(b"ab", b"c", trailer=b"1").json()["approval_id"])
    assert (approval["body"], approval["headers"][-1]) == ("abc", "X-Late: 1")
    assert send(b"abc", trailer=b"2").refusal == (403, "approval_required")
    assert send(b"a", b"bc", trailer=b"1").status == 200


def test_a_mutation_and_a_tool_call_are_summed_up(hasty):
    def call(path, number, file="a"):
        params = {"name": "delete_file", "arguments": {"path": file}}
        message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        return hasty.send(path, json.dumps(message).encode(), JSON, "POST")

    mutation = json.dumps({"query": "mutation { mergePullRequest(input: {}) { id } }"})
    hasty.send("/graphql", mutation.encode(), JSON, "POST")
    call("/mcp", 1)
    call("/held/rest", 1)
    summaries = {item["url"]: item["summary"] for item in hasty.list()}
    assert "mutation: mergePullRequest" in summaries["https://api.test/graphql"]
    assert "tools/call: delete_file" in summaries["https://api.test/mcp"]
    for item in hasty.list():
        hasty.approve(item["id"])

    # A message's id is left out only where the rule says that it is MCP.
    call("/held/rest", 2)
    call("/mcp", 2, file="b")
    assert not hasty.api.requests
    call("/mcp", 3)
    assert json.loads(hasty.api.last.body)["id"] == 3


def test_an_approval_can_be_withdrawn_before_it_is_used(hasty):
    approval_id = hasty.ask()
    hasty.approve(approval_id)
    hasty.locum.cli("approval", "deny", approval_id)
    assert hasty.send().refusal == (403, "approval_denied")


def test_a_held_request_spends_nothing_and_a_refused_one_keeps_its_approval(hasty):
    hasty.renew(uses=1)
    approval_id = hasty.ask()
    assert hasty.send("/free").status == 200
    hasty.approve(approval_id)
    for _ in range(2):
        assert hasty.send().refusal == (403, "budget_exhausted")
        assert hasty.show(approval_id)["state"] == "approved"
    assert hasty.events()[-1]["type"] == "approval.returned"


def test_a_request_refused_for_its_rate_keeps_its_approval(hasty):
    hasty.renew(rate="1/h")
    approval_id = hasty.ask()
    assert hasty.send("/free").status == 200
    hasty.approve(approval_id)
    assert hasty.send().refusal == (429, "rate_limited")
    assert hasty.show(approval_id)["state"] == "approved"
    assert len(hasty.api.requests) == 1


def test_only_a_rule_for_pushes_lets_gits_probe_pass(hasty):
    for path, headers in ("/held/delete.php", {}), ("/app.git", {"X-HTTP-Method-Override": "PUT"}):
        response = hasty.send(f"{path}/git-receive-pack", b"0000", headers, "POST")
        assert response.refusal == (403, "approval_required")
    assert not hasty.api.requests
    assert hasty.send("/app.git/git-receive-pack", b"0000", method="POST").status == 200


def test_only_admins_and_approvers_decide(hasty):
    locum = hasty.locum
    keys = {
        role: add_identity(locum, role, role, **more)
        for role, more in [("agent", {"scopes": ["careful"]}), ("auditor", {}), ("admin", {})]
    }
    hasty.token = Token(locum.api("POST", "/v1/tokens", {"scopes": ["careful"]}, key=keys["agent"]))
    path = f"/v1/approvals/{hasty.ask()}"
    for key, status in [(hasty.token.string, 401), (keys["agent"], 403), (keys["auditor"], 403)]:
        assert locum.call("POST", f"{path}/approve", key=key).status == status
        assert locum.call("GET", path, key=key).status == status
    assert locum.call("GET", "/v1/approvals", key=keys["agent"]).status == 403
    assert locum.call("GET", "/v1/approvals", key=keys["auditor"]).status == 200

    hasty.token = Token(locum.api("POST", "/v1/tokens", {"scopes": ["careful"]}, key=keys["admin"]))
    assert hasty.approve(hasty.ask(), key=keys["admin"])["decided_by"] == "admin"


def test_what_is_shown_is_inert_and_has_no_credential(hasty):
    strings = [hasty.token.string, hasty.token.placeholder(), hasty.site.key]
    body = "\x1b[2J\u202e\r\nState  approved\n".encode() + b"\xff\0 " + " ".join(strings).encode()
    headers = {"X-Note": " ".join(strings), "Cookie": "session=crumbs"}
    approval_id = hasty.ask(f"/held/{strings[0]}?a={strings[1]}&b={strings[2]}", body, headers)

    shown = hasty.locum.cli("approval", "show", approval_id).stdout
    assert "  | \\x1B[2J\\xE2\\x80\\xAE\\x0D\n  | State  approved\n  | \\xFF\\x00 ***" in shown
    assert hasty.show(approval_id)["body"].startswith("\\x1B[2J\\xE2\\x80\\xAE\\x0D\nState")
    everything = shown + json.dumps([hasty.show(approval_id), hasty.list(), hasty.events()])
    assert not [string for string in [*strings, "crumbs"] if string in everything]


def test_invisible_characters_are_spelled_out(hasty):
    hidden = "\u00ad\u200b\u206a\ufeff\U000e0041\U000e0100"
    approval_id = hasty.ask(body=f"é{hidden}".encode())
    spelled = "".join(f"\\x{byte:02X}" for byte in hidden.encode())
    assert hasty.show(approval_id)["body"] == f"é{spelled}"


def test_the_longest_spelling_can_be_held(hasty):
    headers = {"X-Odd": "\xff" * 60_000}
    assert hasty.show(hasty.ask(body=bytes(2**20), headers=headers))["body"] == "\\x00" * 2**16


def test_the_approver_is_told_what_is_not_shown(hasty):
    split = b"x " * 32760 + hasty.token.string.encode() + b" unseen"
    approval_id = hasty.ask(body=split)
    shown = hasty.show(approval_id)
    assert (shown["body_shown"], shown["body_bytes"]) == ("start", len(split))
    assert shown["body"].endswith("x " + "*" * 16)
    assert "ONLY THE START" in hasty.locum.cli("approval", "show", approval_id).stdout

    approval_id = hasty.ask(body=gzip.compress(MERGE), headers={"Content-Encoding": "gzip"})
    assert "NOT SHOWN" in hasty.locum.cli("approval", "show", approval_id).stdout


def test_what_is_too_large_to_hold_is_refused(hasty):
    client = hasty.locum.client(hasty.token)
    client.send(client.head("PUT", "/held/big", {"Content-Length": str(2**20 + 1)}))
    response = client.read_response()
    assert response.refusal == (413, "too_large")
    assert "approval" in response.json()["hint"]
    assert hasty.send("/held/" + "x" * 4096).refusal == (413, "too_large")
    assert not hasty.list()


def test_a_family_has_only_so_many_waiting(hasty):
    ids = [hasty.ask(f"/held/{number}") for number in range(32)]
    child = hasty.locum.issue("careful", parent_id=hasty.token.id)
    assert hasty.send("/held/more", token=child).refusal == (429, "too_many_approvals")
    assert hasty.ask("/held/0") == ids[0]

    path = f"/v1/approvals?token_id={hasty.token.id}&limit=20"
    first = hasty.locum.api("GET", path)
    second = hasty.locum.api("GET", f"{path}&cursor={first['next']}")
    listed = [item["id"] for item in first["items"] + second["items"]]
    assert (sorted(listed), second["next"]) == (sorted(ids), None)

    hasty.locum.cli("approval", "deny", ids[0])
    hasty.ask("/held/more", token=child)


@pytest.mark.parametrize("state", ["pending", "all"])
def test_the_list_pages_in_either_order(hasty, state):
    ids = [hasty.ask(f"/held/{number}") for number in range(5)]
    hasty.locum.cli("approval", "deny", ids[2])

    def listed(order):
        path = f"/v1/approvals?token_id={hasty.token.id}&state={state}&order={order}&limit=3"
        first = hasty.locum.api("GET", path)
        second = hasty.locum.api("GET", f"{path}&cursor={first['next']}")
        assert second["next"] is None
        return [(item["created_at"], item["id"]) for item in first["items"] + second["items"]]

    oldest_first = listed("asc")
    assert len(set(oldest_first)) == {"pending": 4, "all": 5}[state]
    assert oldest_first == sorted(oldest_first)
    assert listed("desc") == oldest_first[::-1]


def test_more_tokens_do_not_make_more_room(hasty):
    key = add_identity(hasty.locum, "fleet", "agent", scopes=["careful"])
    codes = []
    for _ in range(9):
        token = Token(hasty.locum.api("POST", "/v1/tokens", {"scopes": ["careful"]}, key=key))
        client = hasty.locum.client(token)
        codes += [client.get(f"/held/{number}").refusal[1] for number in range(32)]
    assert codes == ["approval_required"] * 256 + ["too_many_approvals"] * 32
    hasty.ask()


def test_watch_prints_each_once(hasty):
    first = hasty.ask("/held/1")
    arguments = ["approval", "watch", "--json", "--token", hasty.token.id]
    watch = hasty.locum.spawn(BIN / "locum", *arguments, stdout=subprocess.PIPE)
    assert json.loads(watch.stdout.readline())["id"] == first
    second = hasty.ask("/held/2")
    assert json.loads(watch.stdout.readline())["id"] == second
    watch.terminate()


def test_watch_ends_when_it_cannot_print(hasty):
    arguments = ["approval", "watch", "--json", "--token", hasty.token.id]
    hasty.ask("/held/1")
    pipe = subprocess.PIPE
    shell = ["sh", "-c", 'trap "" XFSZ; exec "$@" >watched', "sh"]
    watch = hasty.locum.spawn(*shell, BIN / "locum", *arguments, stdout=pipe, stderr=pipe)
    watched = hasty.locum.work / "watched"
    size = wait_until(lambda: watched.exists() and watched.stat().st_size, "the first approval")
    resource.prlimit(watch.pid, resource.RLIMIT_FSIZE, (size, size))
    hasty.ask("/held/2")
    assert watch.wait(timeout=30) == 1
    assert b"cannot write to standard output" in watch.stderr.read()


def test_watch_asks_on_a_terminal(patient):
    with Terminal(patient.locum, "approval", "watch", "--token", patient.token.id) as terminal:
        client = patient.begin()
        terminal.expect("squash")
        terminal.answer("Approve it?", "y")
        assert client.read_response().status == 200

        client = patient.begin("/held/other")
        terminal.answer("Approve it?", "n")
        terminal.answer("Why not?", "not today")
        assert client.read_response().json()["detail"].endswith("not today")

        patient.begin("/held/third")
        terminal.answer("Approve it?", "yesterday")
        terminal.expect("Left apr_")
        patient.begin("/held/fourth")
        terminal.expect("Approve it?")
        terminal.type("\x04")
        assert terminal.finish() == 0
    assert len(patient.list()) == 2


def test_a_run_says_how_to_approve(hasty):
    command = ["curl", "-sS", "-X", "PUT", "https://api.test/held/merge"]
    run = hasty.locum.cli("run", "--no-sandbox", "--scope", "careful", "--", *command)
    assert "approval_required: PUT api.test/held/merge" in run.stderr
    assert "locum approval watch" in run.stderr


def test_the_wait_and_the_approval_run_out(locum):
    desk = Desk(locum, wait="200ms", expiry="2s")
    clients = [desk.begin("/held/1"), desk.begin("/held/2")]
    undecided, unused = (client.read_response().json()["approval_id"] for client in clients)
    locum.call("POST", f"/v1/approvals/{unused}/approve")
    for approval_id in (undecided, unused):
        wait_until(lambda id_=approval_id: desk.show(id_)["state"] == "expired", "the expiry")
    assert "expired" in locum.cli("approval", "approve", undecided, check=False).stderr
    assert desk.ask("/held/2") != unused


def test_decisions_outlast_a_crash_and_cannot_be_forged(locum):
    desk = Desk(locum, wait=0)
    used, unused, forged = (desk.ask(f"/held/{name}") for name in ("used", "unused", "forged"))
    desk.approve(used)
    desk.approve(unused)
    assert desk.send("/held/used").status == 200
    locum.signal("broker", signal.SIGKILL)
    locum.stop()
    with sqlite3.connect(locum.home / "data/store.db") as store:
        store.execute(
            "UPDATE approvals SET state = 'approved',"
            " document = replace(document, '\"pending\"', '\"approved\"') WHERE id = ?",
            [forged],
        )
    store.close()
    locum.start()

    assert desk.ask("/held/used") != used
    assert desk.ask("/held/forged") != forged
    assert desk.send("/held/unused").status == 200
    assert "edited outside" in locum.cli("approval", "show", forged, check=False).stderr


def test_what_was_held_is_sealed_in_the_store(sqlite_only, hasty):
    private = ["private-query", "private-header", "private-body"]
    approval_id = hasty.ask(f"/held/x?{private[0]}", private[2].encode(), {"X-A": private[1]})
    stored = b"".join(file.read_bytes() for file in hasty.locum.home.glob("data/store.db*"))
    assert approval_id.encode() in stored
    assert not [text for text in private if text.encode() in stored]
    hasty.locum.cli("key", "rotate")
    shown = hasty.locum.cli("approval", "show", approval_id).stdout
    assert all(text in shown for text in private)


def test_the_daemon_stops_with_requests_held(locum):
    desk = Desk(locum, wait="10m")
    desk.begin()
    approval_id = desk.waiting()
    locum.restart()
    desk.approve(approval_id)
    assert not desk.api.requests
    assert desk.send().status == 200


def test_a_push_is_approved_by_its_refs(locum):
    locum.configure("approvals.wait", 0)
    github, url = GitHub(locum), "https://github.com/acme/app.git"
    rule = "POST github.com/acme/app.git/git-receive-pack git.ref=refs/heads/main"
    locum.add_scope("push", secret="github", allow=["github.com"], approve=[rule])
    token = locum.issue("push")
    env = {"https_proxy": locum.proxy_url(token), "GIT_SSL_CAINFO": str(locum.ca_file)}

    def push(refspec, level=0):
        options = ["-C", "seed", "-c", f"pack.compression={level}"]
        return locum.run("git", *options, "push", url, refspec, env=env, check=False)

    # Large enough that git probes first, and that the pack could not be held whole.
    before = github.head()
    wanted = github.commit("seed", "large", os.urandom(1_500_000).hex().encode()).strip()
    refused = push("main")
    (approval,) = locum.cli_lines("approval", "list")
    assert refused.returncode != 0 and approval["id"] in refused.stderr
    assert "update refs/heads/main" in approval["summary"]
    shown = locum.cli("approval", "show", approval["id"]).stdout
    assert f"  | {before.strip()} {wanted} refs/heads/main\n" in shown
    locum.cli("approval", "approve", approval["id"])

    github.commit("seed", "more", b"unseen")
    assert push("main").returncode != 0
    assert github.head() == before
    assert push(f"{wanted}:main", level=1).returncode == 0
    assert github.head().strip() == wanted
