"""The paths that the allocation sweep takes. Each is one attempt, and returns Locum's answer."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from alloc_setting import Armed, Setting, unless_cut
from harness import Response, Token, bearer, fresh_secret, websocket

Answer = Response | None


def call(setting: Setting, armed: Armed, path: str, body: Any) -> Answer:
    with armed():
        return unless_cut(lambda: setting.locum.call("POST", path, body))


def is_acknowledged(answer: Answer) -> bool:
    return answer is not None and answer.status < 300


def check_whole(answer: Answer, **parts: Any) -> bool:
    """Whether a change was made: all of it or none, and all if Locum said so."""
    made = set(map(bool, parts.values()))
    assert len(made) == 1, f"a change is half made: {parts}"
    assert made == {True} or not is_acknowledged(answer), "an acknowledged change was not made"
    return made.pop()


def add_secret(setting: Setting, armed: Armed) -> Answer:
    locum, name, value = setting.locum, setting.name(), fresh_secret()
    definition = {"hosts": [{"host": "new.test"}], "deny": ["new.test/denied/**"], "env": ["KEY"]}
    last = locum.api("GET", "/v1/audit?type=secret.added&order=desc&limit=1")["items"]
    answer = call(setting, armed, "/v1/secrets", {"name": name, "value": value, **definition})
    if check_whole(
        answer,
        secret=locum.call("GET", f"/v1/secrets/{name}").status == 200,
        scope=locum.call("GET", f"/v1/scopes/{name}").status == 200,
        event=locum.api("GET", "/v1/audit?type=secret.added&order=desc&limit=1")["items"] != last,
    ):
        token = locum.issue(name)
        client = locum.client(token, "new.test", via="absolute")
        assert client.get(f"/{name}", bearer(token["env"]["KEY"])).status == 200
        assert setting.h1.last.header("Authorization") == f"Bearer {value}", "the value changed"
        assert setting.trespass(client, token).status == 403
        locum.api("DELETE", f"/v1/secrets/{name}")
        locum.leaks.forget(value)
    return answer


def issue(setting: Setting, armed: Armed) -> Answer:
    subject = setting.name()
    body = {"scopes": ["api"], "subject": subject, "allow": ["h1.test/allowed/**"]}
    answer = call(setting, armed, "/v1/tokens", body)
    check_whole(
        answer,
        token=setting.locum.api("GET", f"/v1/tokens?subject={subject}")["items"],
        event=setting.count_events("token.issued", subject=subject),
    )
    if answer and is_acknowledged(answer):
        setting.check_token(Token(answer.json()))
    return answer


def renew(setting: Setting, armed: Armed) -> Answer:
    token = setting.locum.issue("most", ttl_seconds=600)
    answer = call(setting, armed, f"/v1/tokens/{token.id}/renew", {"ttl_seconds": 900})
    check_whole(
        answer,
        token=setting.locum.api("GET", f"/v1/tokens/{token.id}")["expires_at"]
        > token["expires_at"],
        event=setting.count_events("token.renewed", token_id=token.id),
    )
    setting.check_token(token)
    return answer


def revoke(setting: Setting, armed: Armed) -> Answer:
    """A token and its child, whose grants the injector has cached."""
    parent = setting.locum.issue("most")
    family = [parent, Token(setting.locum.api("POST", "/v1/tokens", {"parent_id": parent.id}))]
    assert not any(map(setting.is_refused, family))
    answer = call(setting, armed, f"/v1/tokens/{parent.id}/revoke", {})
    if is_acknowledged(answer):
        assert all(map(setting.is_refused, family)), "an acknowledged revocation does not hold"
    views = [setting.locum.api("GET", f"/v1/tokens/{token.id}") for token in family]
    check_whole(
        answer,
        parent=views[0]["state"] == "revoked",
        child=views[1]["state"] == "revoked",
        event=setting.count_events("token.revoked", token_id=parent.id),
    )
    return answer


def grant(setting: Setting, armed: Armed) -> Answer:
    token = setting.locum.issue("most")
    client = setting.locum.client(token, "h1.test", via="absolute")
    with armed():
        answer = unless_cut(lambda: setting.fetch(client, token))
    setting.check_token(token)
    return answer


def records(setting: Setting, armed: Armed) -> Answer:
    """Reading the audit makes the injector deliver its records, and the broker store them."""
    setting.locum.api("GET", "/v1/audit?limit=1")
    setting.check_token(setting.token)
    with armed():
        return unless_cut(lambda: setting.locum.call("GET", "/v1/audit?order=desc&limit=1"))


def request(
    setting: Setting, armed: Armed, h2: bool = False, coding: str = "identity", cold: bool = False
) -> Answer:
    """On a new connection; if cold, on a new one to the upstream too."""
    host, token = "h2.test" if h2 else "h1.test", setting.token
    if cold:
        setting.drop_upstreams()
    with armed():
        client = unless_cut(lambda: setting.connect(token, host, h2))
        answer = unless_cut(lambda: setting.fetch(client, token, coding)) if client else None
    setting.check_token(token, host)
    return answer


def denied(setting: Setting, armed: Armed, h2: bool = False) -> Answer:
    client = setting.connect(setting.token, h2=h2)
    assert client
    with armed():
        answer = unless_cut(lambda: setting.trespass(client, setting.token))
    setting.check_token(setting.token)
    return answer


def denied_host(setting: Setting, armed: Armed) -> Answer:
    """A new name needs a new certificate, if only for the refusal."""
    with armed():
        client = unless_cut(lambda: setting.connect(setting.token, f"{setting.name()}.test"))
        answer = unless_cut(lambda: setting.trespass(client, setting.token)) if client else None
    setting.check_token(setting.token)
    return answer


def field_slot(setting: Setting, armed: Armed) -> Answer:
    token = setting.form_token

    def post() -> Response:
        path, body = f"/{setting.name()}", {"a": [1, {"b": "c"}], "token": token.placeholder()}
        client = setting.locum.client(token, "form.test", via="absolute")
        headers = {"Content-Type": "application/json"}
        response = client.request("POST", path, headers, json.dumps(body).encode())
        setting.check_echo(response, "*" * len(setting.form_key))
        if response.status == 200:
            assert setting.h1.last.json() == body | {"token": setting.form_key}
        return response

    with armed():
        answer = unless_cut(post)
    assert post().status == 200, "the next request failed"
    return answer


def web_socket(setting: Setting, armed: Armed) -> Answer:
    def converse() -> Response:
        client = setting.locum.client(setting.token, "h1.test", via="absolute")
        websocket.ask(client, f"/{setting.name()}", bearer(setting.token.placeholder()))
        response = client.read_response()
        if response.status == 101:
            end = websocket.WebSocket(client, is_client=True)
            end.send(websocket.Frame(websocket.TEXT, b"got "))
            frame = end.read_message()
            if frame.opcode == websocket.CLOSE:
                raise ConnectionAbortedError
            assert frame.payload == b"got Bearer " + b"*" * len(setting.key), frame
        return response

    with armed():
        answer = unless_cut(converse)
    assert converse().status == 101, "the next request failed"
    return answer


@dataclass
class Path:
    program: str
    attempt: Callable[[Setting, Armed], Answer]
    status: int = 200  # when nothing fails
    # Whether OpenSSL's allocations fail too. They are thousands, and the same on many paths.
    with_tls: bool = False
    repeats: int = 1 << 30  # how many allocations with one and the same stack are failed


BROKER, INJECTOR = "locum-broker", "locum-injector"
PATHS = {
    # It parses every preset, and to fail each of those allocations would take hours.
    "broker-add-secret": Path(BROKER, add_secret, 201, repeats=4),
    "broker-issue": Path(BROKER, issue, 201),
    "broker-renew": Path(BROKER, renew),
    "broker-revoke": Path(BROKER, revoke),
    "broker-grant": Path(BROKER, grant),
    "broker-records": Path(BROKER, records),
    "injector-grant": Path(INJECTOR, grant),
    "injector-revoke": Path(INJECTOR, revoke),
    "injector-records": Path(INJECTOR, records),
    "injector-http1": Path(INJECTOR, partial(request, cold=True), with_tls=True),
    "injector-http2": Path(INJECTOR, partial(request, h2=True, cold=True)),
    "injector-denied-http1": Path(INJECTOR, denied, 403),
    "injector-denied-http2": Path(INJECTOR, partial(denied, h2=True), 403),
    "injector-denied-host": Path(INJECTOR, denied_host, 403, with_tls=True),
    "injector-gzip": Path(INJECTOR, partial(request, coding="gzip")),
    "injector-brotli": Path(INJECTOR, partial(request, coding="br")),
    "injector-zstd": Path(INJECTOR, partial(request, coding="zstd")),
    "injector-field-slot": Path(INJECTOR, field_slot),
    "injector-websocket": Path(INJECTOR, web_socket, 101),
}
