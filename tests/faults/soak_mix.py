"""The soak's traffic. Each action checks its answer, and the test itself keeps nothing for long."""

import contextlib
import gzip
import random
import threading
from collections.abc import Callable
from typing import Any

from harness import (
    Client,
    Exchange,
    H2Client,
    Response,
    Token,
    Truncated,
    chunk,
    wait_until,
    websocket,
)
from harness.client import client_context
from harness.http2 import H2Exchange
from harness.issuer import answer_json
from harness.leaks import Register, fresh_secret
from harness.websocket import CLOSE, TEXT, Frame
from subject import Subject

HOSTS = [f"h{number}.many.test" for number in range(1500)]  # more than it keeps certificates for
CLOSED_PORT = 9  # in the trial's own network
LARGE = bytes(range(256)) * 1024
HOUR = 3600
ENDINGS: dict[str, Callable[[Exchange], None]] = {
    "/stream": Exchange.end_chunked,
    "/endless": Exchange.hang,
    "/broken": Exchange.reset,
}


def serve(exchange: Exchange) -> None:
    """Most answers echo the credential."""
    path, echo = exchange.request.target, (exchange.request.header("Authorization") or "").encode()
    if path == "/socket":
        socket = websocket.accept(exchange)
        while (frame := socket.read_message()).opcode != CLOSE:
            socket.send(Frame(TEXT, frame.payload + echo))
        socket.send(frame)
    elif path in ENDINGS:
        exchange.start_chunked()
        for _ in range(8):
            exchange.chunk(b"data: " + echo + b"\n\n")
        ENDINGS[path](exchange)
    elif path == "/gzip":
        exchange.respond(gzip.compress(LARGE + echo, 1), headers={"Content-Encoding": "gzip"})
    elif path == "/reset":
        exchange.reset()
    elif path == "/garbage":
        exchange.send(b"not HTTP\r\n\r\n")
        exchange.drop()
    elif path == "/last":
        exchange.respond(headers={"Connection": "close"})
        exchange.close()
    else:
        exchange.respond(exchange.read_body() + echo)


def serve_http2(exchange: H2Exchange) -> None:
    exchange.respond(
        exchange.read_body() + (exchange.request.header("authorization") or "").encode()
    )
    connection = exchange.stream.connection
    with connection.changed:
        del connection.streams[exchange.stream.id]


class Upstreams:
    """The upstreams, secrets and scopes. Make it before the daemon starts."""

    def __init__(self, locum: Subject) -> None:
        self.locum = locum
        self.value = fresh_secret()  # minted values begin with it too
        self.mints = 0
        self.mint_lock = threading.Lock()
        locum.leaks.add(self.value)
        names = ("api.test", "minted.test", "pinned.test", "*.many.test")
        self.api = locum.mock(*names[:-1], context=locum.ca.server_context(*names))
        self.api.handle(serve)
        for host in HOSTS:
            locum.resolve(host, self.api.address)
        locum.resolve("down.test", f"127.0.0.1:{CLOSED_PORT}")
        self.http2 = locum.h2_mock("h2.test")
        self.http2.handle(serve_http2)
        self.issuer = locum.mock("issuer.test")
        self.issuer.handle(self._mint)

    def _mint(self, exchange: Exchange) -> None:
        self.mints += 1
        token = {"access_token": f"{self.value}-{self.mints}", "token_type": "Bearer"}
        answer_json(exchange, {**token, "expires_in": HOUR})

    def start(self) -> None:
        locum = self.locum.start()
        locum.add_secret("api", "api.test", "h2.test", "down.test", value=self.value)
        mint = {
            "grant": "client_credentials",
            "client_id": "soak",
            "token_url": "https://issuer.test/token",
        }
        secret = {"client_secret": f"{self.value}-client"}
        locum.add_secret("minted", "minted.test", value=secret, kind="oauth", mint=mint)
        hosts = ["api.test", "h2.test", "down.test", "WS api.test/socket"]
        locum.add_scope(
            "work", secret="api", allow=hosts, approve=["api.test/held/**"], deny=["api.test/no"]
        )
        locum.add_scope("open", allow=["*.many.test"], tunnel=["pinned.test"])
        self.tls, self.pinned_tls = client_context(locum.ca_file), client_context(locum.ca.file)

    def issue(self, **keys: Any) -> Token:
        return self.locum.issue("work", "open", "minted", **{"ttl_seconds": 24 * HOUR, **keys})

    def forget(self) -> None:
        """Between bursts: what the mocks recorded."""
        for mock in (self.api, self.issuer, self.http2):
            mock.requests.clear()
            mock.server_names.clear()
            mock.wires[:] = [wire for wire in mock.wires if wire.sock.fileno() >= 0]
            for wire in mock.wires:
                wire.received.clear()
        self.http2.connections.clear()


class Agent:
    """One thread's actions. It keeps three connections for the whole soak."""

    def __init__(self, site: Upstreams, dice: random.Random) -> None:
        self.site, self.locum, self.dice = site, site.locum, dice
        self.token = site.issue()
        self._http1, self._http2 = self._open(), self._open_http2("h2.test")
        self._socket = self._upgrade(self._open())

    def _open(
        self, origin: str = "api.test", token: Token | None = None, tls: Any = None
    ) -> Client:
        password = (token or self.token).string
        client = Client(self.locum.proxy, origin, "connect", password, Register())
        client.record = False
        assert client.connect().status == 200
        client.start_tls(tls or self.site.tls)
        return client

    def _briefly(self, *args: Any, **keys: Any) -> contextlib.closing[Client]:
        return contextlib.closing(self._open(*args, **keys))

    def _open_http2(self, origin: str) -> H2Client:
        tls = client_context(self.locum.ca_file)
        tls.set_alpn_protocols(["h2"])
        return H2Client(self._open(origin, tls=tls).sock, origin)

    def _upgrade(self, client: Client) -> websocket.WebSocket:
        return websocket.finish(client, websocket.ask(client, "/socket"))[0]

    def _masked(self, body: bytes) -> None:
        assert b"Bearer " in body, f"no echo in {body[-200:]!r}"
        assert self.site.value.encode() not in body, "an echo was not masked"

    def _served(self, response: Response) -> None:
        assert response.refusal == (200, None), response
        self._masked(response.body)

    def _body(self) -> bytes:
        return LARGE[: self.dice.choice((0, 100, 1000, 20_000, len(LARGE)))]

    def _chat(self, socket: websocket.WebSocket) -> None:
        socket.send(Frame(TEXT, b"hello ", final=False), Frame(0, b"again "))
        self._masked(socket.read_message().payload)

    def http1(self) -> None:
        path = f"/items/{self.dice.getrandbits(32)}"
        self._served(self._http1.request("POST", path, body=self._body()))

    def http2(self) -> None:
        self._served(self._http2.request("POST", "/", body=self._body()[:20_000] or None))
        with self._http2.changed:
            self._http2.streams.clear()

    def http2_connection(self) -> None:
        """To an upstream of HTTP/1.1, with one stream reset and one left open."""
        with contextlib.closing(self._open_http2("api.test")) as client:
            streams = [client.open("GET", "/endless", end=True) for _ in range(2)]
            assert [stream.read_response_head().status for stream in streams] == [200, 200]
            streams[0].reset()
            self._served(client.get())

    def websocket_message(self) -> None:
        self._chat(self._socket)

    def websocket_connection(self) -> None:
        with self._briefly() as client:
            self._chat(socket := self._upgrade(client))
            socket.send(Frame(CLOSE))
            assert socket.read_message().opcode == CLOSE

    def stream(self) -> None:
        self._served(self._http1.get("/stream"))

    def compressed_echo(self) -> None:
        response = self._http1.get("/gzip", {"Accept-Encoding": "gzip"})
        if response.header("Content-Encoding"):
            response.body = gzip.decompress(response.body)
        self._served(response)

    def tunnel(self) -> None:
        with self._briefly("pinned.test", tls=self.site.pinned_tls) as client:
            assert client.request("POST", "/", body=(body := self._body())).body == body

    def new_host(self) -> None:
        with self._briefly(self.dice.choice(HOSTS)) as client:
            assert client.get("/last").refusal == (200, None)

    def abort(self) -> None:
        """In the head, in the body, or in the response."""
        with self._briefly() as client:
            upload = client.head("POST", "/", {"Transfer-Encoding": "chunked"}) + chunk(b"part")
            download = client.head("GET", "/endless")
            client.send(sent := self.dice.choice((upload[:20], upload, download)))
            assert sent != download or client.read_response_head().status == 200

    def upstream_failure(self) -> None:
        origin, path = self.dice.choice(
            [("down.test", "/"), *(("api.test", end) for end in ("/reset", "/garbage", "/broken"))]
        )
        with self._briefly(origin) as client:
            try:
                assert client.request("POST", path, body=b"").status == 502
            except Truncated:
                assert path == "/broken"

    def refusal(self) -> None:
        assert self._http1.get("/no").refusal == (403, "scope_denied")

    def stranger(self) -> None:
        guess = f"lcm_{self.dice.getrandbits(160):040x}"
        client = Client(self.locum.proxy, "api.test", "absolute", guess, Register())
        with contextlib.closing(client):
            assert client.get().status in (401, 407, 429)

    def approval(self) -> None:
        with self._briefly() as client:
            path, is_approved = f"/held/{self.dice.getrandbits(64)}", self.dice.random() < 0.7
            client.send(client.head("GET", path))
            query = f"/v1/approvals?state=pending&token_id={self.token.id}"
            (held,) = wait_until(lambda: self.locum.api("GET", query)["items"], "an approval")
            decision = "approve" if is_approved else "deny"
            self.locum.api("POST", f"/v1/approvals/{held['id']}/{decision}", {})
            assert client.read_response().status == (200 if is_approved else 403)

    def mint(self) -> None:
        with self.site.mint_lock, self._briefly("minted.test") as client:
            before = self.site.mints
            value = {"client_secret": f"{self.site.value}-client"}
            self.locum.api("POST", "/v1/secrets/minted/rotate", {"value": value})
            self._served(client.get())
            assert self.site.mints > before, "nothing was minted"

    def revocation(self) -> None:
        """Of a new token with a budget, in mid-stream."""
        token = self.site.issue(uses=5)
        with self._briefly(token=token) as client:
            self.locum.api("POST", f"/v1/tokens/{token.id}/renew", {})
            client.send(client.head("GET", "/endless"))
            response = client.read_response_head()
            assert response.status == 200
            self.locum.revoke(token)
            with contextlib.suppress(Truncated):
                client.read_body(response)
                raise AssertionError("a stream that was cut looked whole")

    def expiry(self) -> None:
        """A token that is used once, and left to lapse."""
        with self._briefly(token=self.site.issue(ttl_seconds=2)) as client:
            assert client.get().refusal in ((200, None), (401, "token_expired"))

    def audit_search(self) -> None:
        query = self.dice.choice(
            ("type=token.issued", f"token_id={self.token.id}&type=request", "decision=deny")
        )
        assert "items" in self.locum.api("GET", f"/v1/audit?limit=50&{query}")


# With how often each is drawn.
ACTIONS: dict[Callable[[Agent], None], int] = {
    Agent.http1: 20,
    Agent.http2: 10,
    Agent.http2_connection: 1,
    Agent.websocket_message: 5,
    Agent.websocket_connection: 2,
    Agent.stream: 5,
    Agent.compressed_echo: 3,
    Agent.tunnel: 2,
    Agent.new_host: 6,
    Agent.abort: 3,
    Agent.upstream_failure: 3,
    Agent.refusal: 3,
    Agent.stranger: 2,
    Agent.approval: 1,
    Agent.mint: 1,
    Agent.revocation: 2,
    Agent.expiry: 1,
    Agent.audit_search: 1,
}
