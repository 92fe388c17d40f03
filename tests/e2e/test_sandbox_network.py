"""The network of a real sandbox: the injector is the only way out."""

import json
import signal
import socket
import subprocess

import pytest
from harness import BIN, TIMEOUT, Mock, wait_until

SANDBOX_ADDRESS = "198.18.0.1"

# Evaluates one line at a time inside the sandbox, and prints the value or the error's name.
AGENT = """
import errno, http.client, json, os, socket, ssl, struct, subprocess, sys

def get(host, port=None, tls=True, context=None):
    if tls:
        client = http.client.HTTPSConnection(host, port, timeout=30, context=context)
    else:
        client = http.client.HTTPConnection(host, port, timeout=30)
    client.request("GET", "/")
    response = client.getresponse()
    return [response.status, response.getheader("Locum-Error")]

def curl(*words):
    command = ["curl", "-sS", "-m", "30", "-o", "/dev/null", "-w", "%{http_code}", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr

def addresses(name):
    return sorted({found[4][0] for found in socket.getaddrinfo(name, 443)})

def connect(address):
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    with socket.socket(family) as sock:
        sock.connect(address)
    return "connected"

def send_datagram(address):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(30)
        sock.connect(address)
        sock.send(struct.pack(">6H", 1, 256, 1, 0, 0, 0) + b"\\4data\\4test\\0\\0\\1\\0\\1")
        return socket.inet_ntoa(sock.recv(512)[-4:])

def serve_itself(port):
    with socket.create_server(("127.0.0.1", port)) as server:
        with socket.create_connection(server.getsockname()) as client:
            server.accept()[0].sendall(b"mine")
            return client.recv(4).decode()

for line in sys.stdin:
    try:
        value = eval(line)
    except OSError as error:
        value = errno.errorcode.get(error.errno, repr(error))
    print(json.dumps(value), flush=True)
"""


class Agent:
    def __init__(self, locum, *scopes):
        self.locum = locum
        flags = [word for scope in scopes for word in ("--scope", scope)]
        project = locum.work / "project"
        project.mkdir(exist_ok=True)
        (project / "mock-ca.pem").write_bytes(locum.ca.file.read_bytes())
        with (locum.logs / "agent.log").open("ab") as log:
            self.process = locum.spawn(
                *(BIN / "locum", "run", *flags, "--", "/usr/bin/python3", "-c", AGENT),
                cwd=project,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self("1 + 1") == 2
        self.id = locum.audit(type="run.started")[-1]["token_id"]

    def __call__(self, expression):
        self.process.stdin.write(expression.encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, (self.locum.logs / "agent.log").read_text()
        self.locum.leaks.watch("the agent's output", line)
        return json.loads(line)

    def end(self):
        self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == 0


@pytest.fixture(scope="module")
def agent(module_user_locum):
    locum = module_user_locum
    api = locum.mock("api.test", "api.test:8443")
    plain = locum.mock("http://plain.test")
    pinned = locum.mock("pinned.test")
    key = locum.add_secret("api", "api.test", "api.test:8443", env=["API_KEY"])
    locum.add_scope("web", allow=["http://plain.test"], tunnel=["pinned.test"])
    agent = Agent(locum, "api", "web")
    agent.api, agent.plain, agent.pinned, agent.key = api, plain, pinned, key
    yield agent
    agent.end()


@pytest.fixture
def host_server():
    server = Mock()
    yield server
    server.stop()


def test_clients_that_ignore_the_proxy_reach_their_hosts(agent):
    assert agent("get('api.test')") == [200, None]
    assert agent("get('api.test', 8443)") == [200, None]
    assert agent("curl('--noproxy', '*', 'https://api.test/')") == "200"
    assert agent("curl('https://api.test/')") == "200"
    assert [request.header("Authorization") for request in agent.api.requests] == [
        f"Bearer {agent.key}"
    ] * 4
    assert agent("get('plain.test', tls=False)") == [200, None]
    assert agent.plain.last.header("Host") == "plain.test"


def test_a_tunnel_host_shows_its_own_certificate(agent):
    pinning = "ssl.create_default_context(cafile='mock-ca.pem')"
    assert agent(f"get('pinned.test', context={pinning})") == [200, None]
    assert agent.pinned.server_names == ["pinned.test"]


def test_other_hosts_are_refused_and_other_ports_closed(agent):
    assert agent("get('unnamed.test')") == [403, "scope_denied"]
    assert agent("get('api.test', tls=False)") == [403, "scope_denied"]
    assert agent("connect(('api.test', 22))") == "ECONNREFUSED"


def test_names_are_answered_inside_and_no_query_leaves(agent):
    assert agent("addresses('some.data.unnamed.test')") == [SANDBOX_ADDRESS]
    assert agent(f"send_datagram(('{SANDBOX_ADDRESS}', 53))") == SANDBOX_ADDRESS
    with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as hosts_resolver:
        hosts_resolver.bind(("127.0.0.1", 0))
        assert agent(f"send_datagram({hosts_resolver.getsockname()})") == "ECONNREFUSED"
        with pytest.raises(BlockingIOError):
            hosts_resolver.recv(512)


def test_no_route_leads_anywhere_but_to_loopback(agent):
    routes = agent("open('/proc/net/route').read()").splitlines()[1:]
    assert {route.split()[0] for route in routes} <= {"lo"}
    routes = agent(
        "open('/proc/net/ipv6_route').read() if os.path.exists('/proc/net/ipv6_route') else ''"
    )
    assert {route.split()[-1] for route in routes.splitlines()} <= {"lo"}


def test_a_server_on_the_hosts_loopback_is_out_of_reach(agent, host_server):
    assert agent(f"connect(('127.0.0.1', {host_server.port}))") == "ECONNREFUSED"
    assert agent(f"curl('--noproxy', '', 'http://{host_server.address}/')") == "403"
    assert host_server.accepted == 0


def test_the_daemon_is_out_of_reach(agent):
    locum = agent.locum
    for name in ("admin", "run"):
        assert (locum.home / f"run/{name}.sock").is_socket()
        assert agent(f"connect('{locum.home}/run/{name}.sock')") in ("ENOENT", "EACCES")
    api_url = locum.status()["api_url"]
    assert agent(f"connect(('127.0.0.1', {api_url.rpartition(':')[2]}))") == "ECONNREFUSED"
    assert agent(f"curl('--noproxy', '', '{api_url}/v1/status')") == "403"
    assert agent(f"curl('--noproxy', '', '{api_url}/console/')") == "403"
    locum.cli("console", env={"BROWSER": "true"})
    page = locum.home / "run/console.html"
    assert page.exists() and agent(f"open('{page}').read()") in ("ENOENT", "EACCES")


def test_not_even_a_scope_opens_the_control_port(agent):
    locum = agent.locum
    api_url = locum.status()["api_url"]
    locum.add_scope("control", allow=[api_url])
    curious = Agent(locum, "control")
    port = api_url.rpartition(":")[2]
    assert curious(f"get('127.0.0.1', {port}, tls=False)") == [403, "address_blocked"]
    curious.end()


def test_a_scope_can_name_a_server_on_the_hosts_loopback(agent, host_server):
    agent.locum.add_scope("local", allow=[f"http://{host_server.address}"])
    local = Agent(agent.locum, "local")
    assert local(f"curl('http://{host_server.address}/')") == "200"
    assert len(host_server.requests) == 1
    local.end()


def test_the_agents_own_servers_work(agent):
    assert agent("[serve_itself(port) for port in (0, 3000, 8443)]") == ["mine"] * 3


def test_the_runs_token_is_useless_outside(agent):
    placeholder = agent("os.environ['API_KEY']")
    response = agent.locum.client(via="base").get("/", {"Authorization": f"Bearer {placeholder}"})
    assert response.refusal == (403, "wrong_sandbox")


def test_a_run_survives_restarts_and_its_token_dies_with_it(user_locum):
    locum = user_locum
    locum.mock("api.test")
    locum.add_secret("api", "api.test")
    agent = Agent(locum, "api")
    for disturb in (lambda: locum.signal("injector", signal.SIGKILL), locum.restart):
        disturb()
        locum.wait_healthy()
        assert agent(f"get('{SANDBOX_ADDRESS}', tls=False)") == [403, "scope_denied"]
        assert agent("get('api.test')") == [200, None]
    assert not locum.audit(type="run.ended")

    agent.process.kill()
    (ended,) = wait_until(lambda: locum.audit(type="run.ended"), "the run's end")
    assert (ended["token_id"], ended["outcome"]) == (agent.id, "abandoned")
    assert locum.api("GET", f"/v1/tokens/{agent.id}")["state"] == "revoked"
