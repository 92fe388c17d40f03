"""What stands between a remote injector and a real broker's link, and can make either look ill."""

import contextlib
import http.client
import json
import socket
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import urlsplit

from .client import client_context
from .daemon import Locum, Token
from .mock import Exchange, Mock
from .process import TIMEOUT
from .remote import Remote, open_link

PASSED_ON = ("Authorization", "Locum-Instance", "Content-Type")


def route_of(exchange: Exchange) -> str:
    return urlsplit(exchange.request.target).path.rpartition("/")[2]


class Gateway(Mock):
    """To an injector, one more broker. `faults` maps a route, or "*", to one of its methods."""

    def __init__(self, locum: Locum) -> None:
        self._link = urlsplit(open_link(locum)).netloc
        self._context = client_context(locum.ca.file)
        self.faults: dict[str, Callable[[Exchange], None]] = {}
        self.routes: list[str] = []
        self.answers: dict[str, tuple[bytes, int]] = {}  # each route's first
        super().__init__(locum.ca.server_context("127.0.0.1"))
        self.url = f"https://{self.address}"
        self.handler = self._dispatch
        locum.mocks.append(self)

    def stop_accepting(self) -> None:
        """Its open connections go on."""
        self._listener.shutdown(socket.SHUT_RDWR)

    def _dispatch(self, exchange: Exchange) -> None:
        exchange.read_body()
        route = route_of(exchange)
        self.routes.append(route)
        self.faults.get(route, self.faults.get("*", self.relay))(exchange)

    def _ask(self, exchange: Exchange) -> tuple[bytes, int]:
        request = exchange.request
        headers = {name: request.header(name) or "" for name in PASSED_ON}
        broker = http.client.HTTPSConnection(self._link, timeout=TIMEOUT, context=self._context)
        try:
            broker.request("POST", request.target, request.body, headers)
            answer = broker.getresponse()
            return answer.read(), answer.status
        except http.client.HTTPException as error:
            raise ConnectionError from error
        finally:
            broker.close()

    def relay(self, exchange: Exchange) -> None:
        answer = self._ask(exchange)
        self.answers.setdefault(route_of(exchange), answer)
        exchange.respond(*answer)

    def answer_as_at_first(self, exchange: Exchange) -> None:
        exchange.respond(*self.answers[route_of(exchange)])

    def say_nothing(self, exchange: Exchange) -> None:
        exchange.hang()

    def hang_up(self, exchange: Exchange) -> None:
        exchange.drop()

    def lose_the_answer(self, exchange: Exchange) -> None:
        self._ask(exchange)
        exchange.drop()

    def lack_a_store(self, exchange: Exchange) -> None:
        exchange.respond(json.dumps({"code": "store_unavailable", "detail": "no database"}), 503)


@contextlib.contextmanager
def remote_behind(locum: Locum, gateways: Sequence[Gateway]) -> Iterator[Remote]:
    """One that has yet to start, and that stops with the faults mended."""
    remote = Remote(locum)
    remote.config["join"]["brokers"] = [gateway.url for gateway in gateways]
    yield remote
    for gateway in gateways:
        gateway.faults.clear()
    remote.close()


def status_of(remote: Remote, token: Token, path: str = "/") -> int:
    return remote.client(token, via="absolute").get(path).status


def paths_served(locum: Locum) -> list[str]:
    return sorted(event["path"] for event in locum.audit(type="request") if event["status"] != 503)
