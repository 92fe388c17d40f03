"""The SDKs' leases: what an agent gets, and that its token ends with the block."""

import json
import re
import signal
from datetime import datetime
from itertools import pairwise

import pytest
from harness import wait_until
from orchestrator import LANGUAGES, Orchestrator, install

ACME = {
    "parts": [{"env": ["ACME_KEY"]}],
    "hosts": [{"host": "api.test"}],
    "base_urls": {"ACME_URL": "https://api.test/v1"},
    "stubs": {
        "files": [
            {"path": ".acme/login.json", "env": {"ACME_HOME": ".acme"}, "json": {"key": "{value}"}}
        ],
        "defaults": [{"env": ["ACME_REGION"], "value": "a b=c"}],
    },
}
HOLD = {
    "python": """
        with Locum().lease("acme", ttl_seconds=int(os.environ.get("TTL", 900))) as lease:
            say(lease.id)
            pause()
    """,
    "ts": """
        const options = { scopes: ["acme"], ttlSeconds: Number(process.env.TTL ?? 900) };
        await new Locum().withLease(options, async (lease) => { say(lease.id); await pause(); });
    """,
}
only_python = pytest.mark.parametrize("language", ["python"])
only_ts = pytest.mark.parametrize("language", ["ts"])


def furnish(locum):
    (locum.home / "presets").mkdir()
    (locum.home / "presets/acme.json").write_text(json.dumps(ACME))
    locum.api_mock = locum.mock("api.test")
    locum.mock("pinned.test")
    locum.key = locum.add_secret("acme")
    locum.add_scope("pinned", tunnel=["pinned.test"])
    return locum


@pytest.fixture(scope="module")
def shared(module_locum):
    return furnish(module_locum)


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def sdk(shared, language, tmp_path_factory):
    sdk = Orchestrator(shared, language, install(tmp_path_factory.getbasetemp()))
    yield sdk
    assert sdk.leftovers() == []


@pytest.fixture
def own_sdk(locum, language, tmp_path_factory):
    """For a test that stops the daemon."""
    return Orchestrator(furnish(locum), language, install(tmp_path_factory.getbasetemp()))


def test_a_child_calls_the_api_by_proxy_base_url_and_stub_and_through_a_tunnel(sdk, shared):
    script = r"""
        call() { curl -fsS -o /dev/null -H "Authorization: Bearer $1" "$2"; }
        call "$ACME_KEY" https://api.test/proxy
        call "$ACME_KEY" "$ACME_URL/base"
        call "$(cut -d'"' -f4 "$ACME_HOME/login.json" | tr -d '{}\n')" https://api.test/stub
        curl -fsS -o /dev/null https://pinned.test/
        ! grep -q PRIVATE "$SSL_CERT_FILE"
    """
    earlier = shared.work / "company.pem"  # a root, saved on Windows beside a private key
    text = shared.ca.file.read_bytes() + shared.ca.issue("other.test").read_bytes()
    earlier.write_bytes(text.replace(b"\n", b"\r\n"))
    shared.api_mock.reset()
    (token_id,) = sdk.run(
        """
        with Locum().lease("acme", "pinned") as lease:
            subprocess.run(["sh", "-ec", os.environ["SCRIPT"]], env=lease.env, check=True)
            say(lease.id)
        """,
        """
        say(await new Locum().withLease({ scopes: ["acme", "pinned"] }, async (lease) => {
          process.exitCode = await lease.run("sh", ["-ec", process.env.SCRIPT]);
          return lease.id;
        }));
        """,
        SCRIPT=script,
        REQUESTS_CA_BUNDLE=str(earlier),
        PIP_CERT="/missing.pem",
    )
    seen = [(r.target, r.header("Authorization")) for r in shared.api_mock.requests]
    assert seen == [(path, f"Bearer {shared.key}") for path in ("/proxy", "/v1/base", "/stub")]
    assert sdk.state(token_id) == "revoked"


def test_a_lease_from_a_cas_overlap_trusts_the_next_root(sdk, shared):
    shared.api("POST", "/v1/ca/rotate")
    (bundle,) = sdk.run(
        """
        with Locum().lease("acme") as lease:
            say(lease.ca_file.read_text())
        """,
        """
        const { readFileSync } = await import("node:fs");
        await new Locum().withLease({ scopes: ["acme"] }, (lease) => {
          say(readFileSync(lease.caFile, "ascii"));
        });
        """,
    )
    both = shared.ca_file.read_text()
    new = shared.api("POST", "/v1/ca/retire")["certificate"]
    assert both.endswith(new) and both != new and both in bundle


def test_the_variables_are_the_command_lines_and_little_is_inherited(sdk, shared):
    ((variables, env, docker, shown),) = sdk.run(
        """
        with Locum().lease("acme", ca_at="/my ca.pem", stubs_at="/stubs") as lease:
            say([lease.variables, lease.env, lease.docker_args, repr(lease)])
        """,
        """
        const { inspect } = await import("node:util");
        const options = { scopes: ["acme"], caAt: "/my ca.pem", stubsAt: "/stubs" };
        await new Locum().withLease(options, (lease) => {
          const shown = inspect(lease) + JSON.stringify(lease);
          say([lease.variables, lease.env, lease.dockerArgs, shown]);
        });
        """,
        GITHUB_TOKEN="mine",
        npm_config_proxy="http://127.0.0.1:9",
    )
    flags = ("--ca-file", "/my ca.pem", "--stubs", "out", "--stubs-at", "/stubs")
    printed = shared.cli("token", "issue", "--scope", "acme", "--format", "docker", *flags).stdout

    def lines(text):
        return sorted(re.sub(r"(lcm|lcp|tok)_[\w-]+", r"\1_", text).splitlines())

    assert lines("\n".join(map("=".join, variables.items()))) == lines(printed)
    assert env.keys() - variables.keys() == {"HOME", "LANG", "PATH", "TMPDIR"}
    assert docker[::2] == ["--env-file", "--volume", "--volume"]
    assert docker[3].endswith("/ca.pem:/my ca.pem:ro") and docker[5].endswith("/stubs:/stubs")
    assert not re.search("lc[mp]_", " ".join([*docker, shown]))


def test_every_option_reaches_the_token_and_a_child_ends_with_its_parent(sdk):
    ((parent, child), ended) = sdk.run(
        """
        locum = Locum()
        options = dict(subject="a <b> é", reason="why", ttl_seconds=70, uses=3, rate="5/min",
                       allow=["GET api.test/a"])
        with locum.lease("acme", **options) as parent:
            child = locum.lease(parent_id=parent.id).__enter__()
            say([locum.token(parent.id), *locum.tokens(parent_id=parent.id)])
        say(locum.token(child.id)["state"])
        """,
        """
        const locum = new Locum();
        const parent = await locum.lease({ scopes: ["acme"], subject: "a <b> é", reason: "why",
          ttlSeconds: 70, uses: 3, rate: "5/min", allow: ["GET api.test/a"] });
        const child = await locum.lease({ parentId: parent.id });
        say([await locum.token(parent.id), ...await all(locum.tokens({ parentId: parent.id }))]);
        await Promise.all([parent.close(), parent.close()]);
        say((await locum.token(child.id)).state);
        """,
    )
    asked = {"subject": "a <b> é", "reason": "why", "ttl_seconds": 70, "uses": 3, "rate": "5/min"}
    assert parent.items() >= (asked | {"allow": ["GET api.test/a"]}).items()
    assert (child["parent_id"], child["state"], ended) == (parent["id"], "active", "revoked")


@pytest.mark.parametrize(
    ("python", "ts", "status"),
    [
        ("raise KeyError('its own')", "throw new Error('its own')", 1),
        ("sys.exit(7)", "process.exit(7)", 7),
        ("raise SystemExit(1)", "await new Promise(() => setTimeout(() => { throw 'late'; }))", 1),
    ],
)
def test_it_is_revoked_however_the_block_ends(sdk, python, ts, status):
    program = sdk.start(
        f"with Locum().lease('acme') as lease: say(lease.id); {python}",
        f"await new Locum().withLease({{ scopes: ['acme'] }}, async (l) => {{ say(l.id); {ts} }})",
    )
    (token_id,) = program.finish(status)
    assert sdk.state(token_id) == "revoked"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_revokes_it_and_still_ends_the_program(sdk, number):
    program = sdk.start(**HOLD)
    token_id = program.hear()
    program.child.send_signal(number)
    program.child.wait(60)
    program.finish(-number)
    assert sdk.state(token_id) == "revoked"


def test_a_programs_own_handler_decides(sdk):
    program = sdk.start(
        """
        signal.signal(signal.SIGTERM, lambda *_: say("handled"))
        with Locum().lease("acme") as lease: say(lease.id); pause()
        """,
        """
        process.on("SIGTERM", () => say("handled"));
        await new Locum().withLease({ scopes: ["acme"] }, (lease) => (say(lease.id), pause()));
        """,
    )
    token_id = program.hear()
    program.child.terminate()
    assert (program.hear(), sdk.state(token_id)) == ("handled", "active")
    program.resume()
    program.finish()
    assert sdk.state(token_id) == "revoked"


def test_more_leases_at_once_than_the_broker_takes_connections(sdk):
    assert sdk.run(
        """
        async def work(locum):
            async with locum.lease("acme", subject="crowd") as lease:
                return lease.id

        async def main(locum):
            say(len(set(await asyncio.gather(*(work(locum) for _ in range(300))))))
            say(list(locum.tokens(subject="crowd", state="active")))

        asyncio.run(main(Locum()))
        """,
        """
        const locum = new Locum();
        const work = () => locum.withLease({ scopes: ["acme"], subject: "crowd" }, (l) => l.id);
        say(new Set(await Promise.all(Array.from({ length: 300 }, work))).size);
        say(await all(locum.tokens({ subject: "crowd", state: "active" })));
        """,
    ) == [300, []]


def renewals(locum, token_id):
    return len(locum.audit(type="token.renewed", token_id=token_id))


def test_it_is_renewed_through_a_restart_of_the_daemon(own_sdk, locum):
    program = own_sdk.start(**HOLD, TTL="1")
    token_id = program.hear()
    wait_until(lambda: renewals(locum, token_id) >= 2, "renewals")
    locum.stop()
    assert b"will keep trying" in program.child.stderr.readline()
    assert not locum.cli_json("status", check=False)["running"]
    before = renewals(locum.start(), token_id)
    wait_until(lambda: renewals(locum, token_id) > before, "a renewal after the restart")
    program.resume()
    program.finish()
    assert own_sdk.state(token_id) == "revoked"


def test_renewal_keeps_up_with_a_ceiling_that_was_lowered(sdk, shared):
    name = f"lowered-{sdk.language}"
    shared.add_scope(name, secret="acme", allow=["GET api.test"])
    program = sdk.start(**{key: text.replace("acme", name) for key, text in HOLD.items()}, TTL="9")
    token_id = program.hear()
    shared.cli("scope", "edit", name, "--max-ttl", "1s")

    def is_faster():  # at the first pace, no two would ever be less than 3 seconds apart
        events = shared.audit(type="token.renewed", token_id=token_id)
        times = [datetime.fromisoformat(event["time"][:-1]) for event in events]
        return any((later - earlier).seconds < 2 for earlier, later in pairwise(times))

    wait_until(is_faster, "a faster pace")
    program.resume()
    program.finish()


CROWD = {
    "python": """
        leases = [Locum().lease("acme").__enter__() for _ in range(40)]
        say([lease.id for lease in leases])
        pause()
    """,
    "ts": """
        const open = () => new Locum().lease({ scopes: ["acme"] });
        say((await Promise.all(Array.from({ length: 40 }, open))).map((lease) => lease.id));
        await pause();
    """,
}


def test_a_signal_revokes_a_crowd(sdk):
    program = sdk.start(**CROWD)
    ids = program.hear()
    program.child.terminate()
    program.child.wait(60)
    program.finish(-signal.SIGTERM)
    assert {sdk.state(token_id) for token_id in ids} == {"revoked"} and program.errors == ""


def test_a_crowd_waits_once_for_a_broker_that_is_gone(own_sdk, locum):
    program = own_sdk.start(**CROWD)
    ids = program.hear()
    locum.stop()
    program.child.terminate()
    program.child.wait(100)  # in turn, they would wait for 200 seconds
    program.finish(-signal.SIGTERM)
    assert all(f"locum token revoke {token_id}" in program.errors for token_id in ids)
    assert own_sdk.leftovers() == []


def test_the_orchestrator_hears_that_its_token_was_revoked(sdk, shared):
    program = sdk.start(
        """
        import threading
        lost = threading.Event()
        with Locum().lease("acme", ttl_seconds=1, on_lost=lambda error: lost.set()) as lease:
            say(lease.id)
            lost.wait()
            say(dict(kind=type(lease.lost).__name__, code=lease.lost.code))
        """,
        """
        await new Locum().withLease({ scopes: ["acme"], ttlSeconds: 1 }, async (lease) => {
          say(lease.id);
          say(await failure(() => lease.run("sleep", ["600"])));
        });
        """,
    )
    shared.api("POST", f"/v1/tokens/{program.hear()}/revoke", {})
    (lost,) = program.finish()
    assert (lost["kind"], lost["code"]) == ("ConflictError", "token_revoked")
    assert "can no longer be renewed" in program.errors


def test_a_failure_to_revoke_is_told_and_hides_no_error_of_the_block(own_sdk, locum):
    python = "with Locum().lease('acme') as lease: say(lease.id); pause(); {}"
    ts = "await new Locum().withLease({{ scopes: ['acme'] }}, async (lease) => {{"
    ts += "say(lease.id); await pause(); {} }}).catch((e) => {{ console.error(e);"
    ts += "process.exitCode = 1; }});"
    programs = []
    for ending in (("pass", ""), ("raise KeyError('its own')", "throw new Error('its own');")):
        program = own_sdk.start(python.format(ending[0]), ts.format(ending[1]))
        programs.append((program, program.hear()))
    locum.stop()
    for program, _ in programs:
        program.resume()
    for program, token_id in programs:
        program.finish(1)
        assert f"locum token revoke {token_id}" in program.errors
    plain, failing = (program.errors for program, _ in programs)
    assert "UnavailableError" in plain
    assert "its own" in failing and "UnavailableError" not in failing
    assert own_sdk.leftovers() == [] and not locum.cli_json("status", check=False)["running"]


@only_python
def test_a_forked_worker_that_ends_leaves_the_token_alone(sdk):
    assert sdk.run(
        """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside a thread
        locum = Locum()
        with locum.lease("acme") as lease:
            for end in (sys.exit, lambda: signal.raise_signal(signal.SIGTERM)):
                if os.fork() == 0:
                    end()
                say(os.waitstatus_to_exitcode(os.wait()[1]))
            say([locum.token(lease.id)["state"], lease.ca_file.exists()])
        """
    ) == [0, -signal.SIGTERM, ["active", True]]


@only_python
def test_a_task_that_is_cancelled_at_any_point_leaves_no_token(sdk):
    assert sdk.run(
        """
        async def work(locum, inside):
            async with locum.lease("acme", subject="cancelled"):
                inside.set()
                await asyncio.sleep(600)

        async def main(locum):
            for while_issuing in (True, False):
                inside = asyncio.Event()
                task = asyncio.create_task(work(locum, inside))
                await (asyncio.sleep(0) if while_issuing else inside.wait())
                task.cancel()
                await asyncio.wait([task])
                say([task.cancelled(), *(t["state"] for t in locum.tokens(subject="cancelled"))])

        asyncio.run(main(Locum()))
        """
    ) == [[True, "revoked"], [True, "revoked", "revoked"]]


@only_python
def test_agents_that_fill_the_loops_threads_do_not_delay_a_revocation(sdk):
    assert sdk.run(
        """
        import threading
        from concurrent.futures import ThreadPoolExecutor

        async def main(locum):
            loop, done = asyncio.get_running_loop(), threading.Event()
            loop.set_default_executor(ThreadPoolExecutor(1))
            async with locum.lease("acme") as lease:
                agent = loop.run_in_executor(None, done.wait, 30)
            say([locum.token(lease.id)["state"], agent.done()])
            done.set()

        asyncio.run(main(Locum()))
        """
    ) == [["revoked", False]]


@only_python
def test_a_lease_takes_paths_and_says_that_it_must_be_entered(sdk):
    *complaints, ca_at = sdk.run(
        """
        from pathlib import Path
        lease = Locum().lease("acme", ca_at=Path("/ca.pem"), stubs_at=Path("/stubs"))
        for name in ("id", "env", "docker_args", "ca_file"):
            try: getattr(lease, name)
            except RuntimeError as error: say(str(error))
        with lease: say(lease.env["SSL_CERT_FILE"])
        """
    )
    assert ["until it is entered" in text for text in complaints] == [True] * 4
    assert ca_at == "/ca.pem"


@only_ts
def test_run_gives_the_status_and_a_closed_lease_leaves_no_listener(sdk):
    assert sdk.run(
        ts="""
        await new Locum().withLease({ scopes: ["acme"] }, async (lease) => {
          say(await lease.run("sh", ["-c", "exit $CODE"], { env: { CODE: "3" } }));
          say(await lease.run("sh", ["-c", "kill $$"]));
          say(await lease.run("no-such-program").catch((error) => error.code));
        });
        say(process.listenerCount("SIGTERM"));
        await new Locum({ catchSignals: false }).withLease({ scopes: ["acme"] }, () =>
          say(process.listenerCount("SIGTERM")));
        """
    ) == [3, 128 + signal.SIGTERM, "ENOENT", 0, 0]
