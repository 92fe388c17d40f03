"""HTTP/2 on either leg or both: the same pipeline, and what only streams can get wrong."""

import contextlib
import hashlib
import os

import hpack
import pytest
from h2.errors import ErrorCodes
from harness import SANITIZED, H2Mock, StreamReset, Truncated, bearer, wait_until
from harness.http2 import Stream, raw_frame
from harness.pairings import HOSTS, PAIRINGS, Pairings
from harness.process import memory_bytes

MAX_STREAMS = 128
HEADERS, CONTINUATION = 1, 9

each_pairing = pytest.mark.parametrize("pairing", PAIRINGS)
with_http2 = pytest.mark.parametrize("pairing", [p for p in PAIRINGS if "h2" in p])
from_http2 = pytest.mark.parametrize("pairing", ["h2-h1", "h2-h2"])


def held(pairs, client, method="GET", path="/", headers=(), end=True):
    """Both ends of a stream to the HTTP/2 upstream."""
    pairs.h2.hold()
    stream = client.open(method, path, headers, end)
    return stream, pairs.h2.take()


def outcome(stream):
    """The status, or "cut"."""
    try:
        return stream.read_response().status
    except Truncated:
        return "cut"


@each_pairing
def test_the_secret_goes_in_and_its_echo_is_masked(pairs, pairing):
    upstream = pairs.upstream(pairing)

    @upstream.handle
    def _(exchange):
        echo = exchange.request.header("Authorization")
        exchange.respond(f"bad {echo}", 401, {"X-Echo": echo, "Set-Cookie": "a=1"})

    auth = bearer(pairs.token.placeholder())
    response = pairs.client(pairing).request("POST", "/a%2Fb?x=%2B+", auth, b"hello")
    assert (upstream.last.target, upstream.last.body) == ("/a%2Fb?x=%2B+", b"hello")
    assert upstream.last.header("Authorization") == f"Bearer {pairs.key}"
    assert (response.status, response.text) == (401, f"bad Bearer {pairs.mask}")
    assert response.header("X-Echo") == f"Bearer {pairs.mask}"
    assert response.header("Set-Cookie") is None


def remembered_names(mock):
    """Of the fields that HPACK's tables hold, and so Locum's copies of those tables too."""
    tables = [connection.state.decoder.header_table for connection in mock.connections]
    return {bytes(name) for table in tables for name, _ in table.dynamic_entries}


def test_no_credential_enters_the_table_of_earlier_fields(locum):
    upstream = locum.h2_mock("api.test")
    slot = {"type": "header", "name": "X-Key", "template": "{}"}
    key = locum.add_secret("api", hosts=[{"host": "api.test", "slots": [slot]}])
    token = locum.issue("api")
    client = locum.h2_client(token, "api.test")
    for headers in ({"x-plain": "1"}, {"x-key": token.placeholder()}):
        assert client.get("/", headers).status == 200
        assert upstream.last.header("X-Key") == key
    assert remembered_names(upstream) & {b"x-key", b"x-plain"} == {b"x-plain"}


def test_a_field_that_came_never_indexed_goes_on_so(pairs):
    client = pairs.client("h2-h2")
    with client.sending() as state:
        stream = client.streams[1] = Stream(client, 1)
        fields = [*client.pseudo(), hpack.NeverIndexedHeaderTuple("x-private", "1")]
        state.send_headers(stream.id, fields, end_stream=True)
    assert stream.read_response().status == 200
    assert pairs.h2.last.header("X-Private") == "1"
    assert b"x-private" not in remembered_names(pairs.h2)


@with_http2
def test_trailers_pass_both_ways_and_are_masked(pairs, pairing):
    @pairs.upstream(pairing).handle
    def _(exchange):
        exchange.read_body()
        exchange.start_chunked()
        exchange.chunk(b"down")
        exchange.end_chunked({"x-echo": pairs.key})

    response = pairs.send(pairs.client(pairing), "POST", "/", [], [b"up"], [("x-sum", "1")])
    assert pairs.upstream(pairing).last.trailers == [("x-sum", "1")]
    assert (response.body, response.trailers) == (b"down", [("x-echo", pairs.mask)])


@each_pairing
def test_an_upstream_cannot_pose_as_locum(pairs, pairing):
    @pairs.upstream(pairing).handle
    def _(exchange):
        exchange.start_chunked([("locum-ERROR", "login_required"), ("X-Kept", "1")])
        exchange.end_chunked({"locum-error": "login_required"})

    response = pairs.client(pairing).get()
    assert (response.status, response.header("X-Kept")) == (200, "1")
    assert response.header("Locum-Error") is None and not response.trailers


@with_http2
def test_head_keeps_its_length_and_has_no_body(pairs, pairing):
    client = pairs.client(pairing)
    response = client.request("HEAD")
    assert (response.header("Content-Length"), response.body) == ("2", b"")
    assert client.get().text == "ok"


@with_http2
@pytest.mark.parametrize("status", [204, 304])
def test_a_status_with_no_body_gets_none(pairs, pairing, status):
    pairs.h1.reply(f"HTTP/1.1 {status} None\r\n\r\n".encode())
    pairs.h2.handle(lambda exchange: exchange.start(status, end=True))
    client = pairs.client(pairing)
    for _ in range(2):
        response = client.get()
        assert (response.status, response.headers, response.body) == (status, [], b"")


@with_http2
def test_a_field_slot_is_filled_and_the_length_corrected(locum, pairing):
    pairs = Pairings(locum, slots=[{"type": "field", "name": "key"}])
    body = f'{{"key": "{pairs.token.placeholder()}"}}'.encode()
    headers = [("content-type", "application/json"), ("content-length", str(len(body)))]
    assert pairs.send(pairs.client(pairing), "POST", "/", headers, [body[:9], body[9:]], []).body
    sent = pairs.upstream(pairing).last
    assert (sent.json(), sent.header("Content-Length")) == ({"key": pairs.key}, str(len(sent.body)))


@from_http2
def test_both_ways_stream_at_once(pairs, pairing):
    @pairs.upstream(pairing).handle
    def _(exchange):
        exchange.start_chunked()
        for piece in exchange.body_pieces():
            exchange.chunk(piece.upper())
        exchange.end_chunked()

    stream = pairs.client(pairing).open("POST")
    assert stream.read_response_head().status == 200
    for line in (b"one\n", b"two\n", b"three\n"):
        stream.send(line)
        assert stream.read_exactly(len(line)) == line.upper()
    stream.end()
    assert stream.read_some() == b""


def test_an_interim_response_passes(pairs):
    stream, upstream = held(pairs, pairs.client("h2-h2"))
    upstream.start(103, {"link": pairs.key})
    hints = stream.read_response()
    assert (hints.status, hints.header("link")) == (103, pairs.mask)
    upstream.respond()
    assert stream.read_response().text == "ok"


def test_prior_knowledge_inside_connect_is_carried_on(locum):
    plain = H2Mock()
    locum.mocks.append(plain)
    locum.resolve("http://plain.test", plain.address)
    key = locum.add_secret("api", "http://plain.test")
    assert locum.h2_client(locum.issue("api"), "http://plain.test").get().text == "ok"
    assert plain.last.header("authorization") == f"Bearer {key}"


def test_fields_of_one_connection_do_not_reach_http2(pairs):
    """The mocks' library ends the connection on any of them."""
    hop = {"Connection": "keep-alive, X-Hop", "Keep-Alive": "timeout=5", "X-Hop": "1"}
    assert pairs.client("h1-h2").get("/", {**hop, "TE": "gzip", "X-Odd": "1"}).text == "ok"
    assert (pairs.h2.last.header("x-odd"), pairs.h2.last.header("x-hop")) == ("1", None)
    pairs.h1.handle(lambda exchange: exchange.respond(headers=hop))
    assert pairs.client("h2-h1").get().headers == [("content-length", "2")]


def test_split_cookies_are_joined_for_http1(pairs):
    pairs.client("h2-h1").get("/", [("cookie", "a=1"), ("x", "y"), ("cookie", "b=2")])
    assert pairs.h1.last.all("Cookie") == ["a=1; b=2"]


def test_streams_share_one_upstream_connection_and_end_in_any_order(pairs):
    client = pairs.client("h2-h2")
    ends = [held(pairs, client, path=f"/{number}") for number in range(20)]
    assert len({upstream.stream.connection for _, upstream in ends}) == 1
    for number, (stream, upstream) in reversed(list(enumerate(ends))):
        upstream.respond(upstream.request.target)
        assert stream.read_response().text == f"/{number}"


def test_a_removed_secret_takes_its_upstream_connections_along(locum):
    """nghttp2 keeps the last head that it sent, and an idle connection lasts 30 seconds."""
    pairs = Pairings(locum)
    assert pairs.client("h2-h2").get().status == 200
    (connection,) = pairs.h2.connections
    locum.api("DELETE", "/v1/secrets/api")
    wait_until(lambda: connection.closed, "the idle connection to close", timeout=25)


def fill(stream, block):
    """Sends until the window stays shut, and says how many whole blocks went."""
    for count in range(1000):
        try:
            stream.send(block, timeout=0.3)
        except TimeoutError:
            return count
    raise AssertionError("nothing holds the sender back")


@pytest.mark.parametrize("way", ["down", "up"])
def test_a_slow_reader_stalls_its_own_stream_alone(pairs, way):
    injector = pairs.locum.pids[1]
    client = pairs.client("h2-h2")
    stream, upstream = held(pairs, client, "POST", end=False)
    upstream.start()
    sender, reader = (upstream.stream, stream) if way == "down" else (stream, upstream.stream)
    before = memory_bytes(injector, "RssAnon")
    block = b"0123456\n" * 8192
    count = fill(sender, block)
    assert count * len(block) < 8 << 20
    assert SANITIZED or memory_bytes(injector, "RssAnon") - before < 16 << 20

    pairs.h2.handle(lambda exchange: exchange.respond(exchange.read_body()))
    body = os.urandom(2_000_000)
    assert client.request("POST", "/", body=body).body == body
    assert reader.read_exactly(count * len(block)) == block * count


def test_many_stalled_streams_leave_room_for_one_more(pairs):
    client = pairs.client("h2-h2")
    block = b"0123456\n" * 8192
    for _ in range(MAX_STREAMS - 1):
        _, upstream = held(pairs, client)
        upstream.start()
        with contextlib.suppress(TimeoutError):
            for _ in range(100):
                upstream.stream.send(block, timeout=0.005)
    pairs.h2.handle(lambda exchange: exchange.respond(block * 30))
    assert client.get().body == block * 30


@with_http2
def test_bodies_of_many_windows_arrive_whole(pairs, pairing):
    pairs.upstream(pairing).handle(lambda exchange: exchange.respond(exchange.read_body()))
    body = os.urandom(6_000_000)
    response = pairs.client(pairing).request("PUT", "/", body=body)
    assert hashlib.sha256(response.body).digest() == hashlib.sha256(body).digest()


def test_goaway_lets_open_streams_finish_and_new_ones_go_elsewhere(pairs):
    client = pairs.client("h2-h2")
    first, leaving = held(pairs, client)
    leaving.stream.connection.send_goaway(leaving.stream.id)
    leaving.stream.connection.ping()
    second, fresh = held(pairs, client)
    assert fresh.stream.connection is not leaving.stream.connection
    for stream, upstream in ((first, leaving), (second, fresh)):
        upstream.respond()
        assert stream.read_response().text == "ok"
    assert client.goaway is None


@pytest.mark.parametrize("how", ["reset", "goaway"])
def test_a_refused_stream_with_no_body_is_sent_again(pairs, how):
    stream, upstream = held(pairs, pairs.client("h2-h2"))
    if how == "reset":
        upstream.stream.reset(ErrorCodes.REFUSED_STREAM)
    else:
        upstream.stream.connection.send_goaway(max(upstream.stream.id - 2, 0))
    pairs.h2.take().respond()
    assert stream.read_response().text == "ok"


def test_a_refused_stream_with_a_body_is_the_clients_to_send_again(pairs):
    stream, upstream = held(pairs, pairs.client("h2-h2"), "POST", end=False)
    stream.send(b"once", end=True)
    upstream.read_body()
    upstream.stream.connection.send_goaway(max(upstream.stream.id - 2, 0))
    assert stream.wait_reset() == ErrorCodes.REFUSED_STREAM
    assert len(pairs.h2.requests) == 1


def test_a_stream_that_may_have_had_its_effect_is_not_sent_again(pairs):
    stream, upstream = held(pairs, pairs.client("h2-h2"), "POST")
    upstream.stream.connection.close()
    assert stream.read_response().refusal == (502, "upstream_protocol")
    assert len(pairs.h2.requests) == 1


def test_the_upstreams_own_limit_on_streams_is_kept(locum):
    pairs = Pairings(locum)
    pairs.h2.max_streams = 2
    client = pairs.client("h2-h2")
    assert client.get().text == "ok"
    streams = [client.open(end=True) for _ in range(12)]
    assert [outcome(stream) for stream in streams] == [200] * 12


def test_a_silent_upstream_times_out_and_its_stream_is_reset(locum):
    locum.configure("injector.timeouts.first_byte", "300ms")
    pairs = Pairings(locum)
    stream, upstream = held(pairs, pairs.client("h2-h2"))
    assert stream.read_response().refusal == (504, "upstream_timeout")
    assert upstream.stream.wait_reset() == ErrorCodes.CANCEL


def test_a_clients_reset_reaches_the_upstream(pairs):
    client = pairs.client("h2-h2")
    (stream, upstream), (neighbour, other) = held(pairs, client), held(pairs, client)
    stream.reset()
    assert upstream.stream.wait_reset() == ErrorCodes.CANCEL
    other.respond()
    assert neighbour.read_response().text == "ok"


@pytest.mark.parametrize("pairing", ["h1-h2", "h2-h1"])
def test_a_client_that_leaves_ends_the_upstreams_request(pairs, pairing):
    pairs.upstream(pairing).hold()
    client = pairs.client(pairing)
    if pairing == "h2-h1":
        stream = client.open(end=True)
        upstream = pairs.h1.take()
        stream.reset()
        assert upstream.wire.read_to_end() == b""
    else:
        client.send(client.head("POST", "/", {"Content-Length": "9"}))
        upstream = pairs.h2.take()
        client.close()
        assert upstream.stream.wait_reset() == ErrorCodes.CANCEL


@with_http2
def test_a_body_that_the_upstream_cuts_does_not_look_whole(pairs, pairing):
    @pairs.upstream(pairing).handle
    def _(exchange):
        exchange.start_chunked()
        exchange.chunk(b"some\n")
        if pairing.endswith("h2"):
            exchange.stream.connection.ping()
            exchange.stream.reset(ErrorCodes.NO_ERROR)
        else:
            exchange.drop()

    with pytest.raises(Truncated) as cut:
        pairs.client(pairing).get()
    assert pairing == "h1-h2" or cut.value.code != ErrorCodes.NO_ERROR


def test_an_early_answer_ends_the_upload_and_still_arrives(pairs):
    stream, upstream = held(pairs, pairs.client("h2-h2"), "POST", end=False)
    upstream.start(413)
    upstream.stream.send(b"too much", end=True)
    with contextlib.suppress(Truncated):  # the injector may have ended the upload first
        upstream.stream.reset(ErrorCodes.NO_ERROR)
    response = stream.read_response()
    assert (response.status, response.text) == (413, "too much")


def test_streams_past_the_limit_do_not_reach_the_upstream(pairs):
    client = pairs.client("h2-h2")
    assert client.state.remote_settings.max_concurrent_streams == MAX_STREAMS
    for _ in range(MAX_STREAMS):
        held(pairs, client)
    client.state.remote_settings.max_concurrent_streams = 1000
    client.state.remote_settings.acknowledge()
    assert outcome(client.open(end=True)) == "cut"
    assert len(pairs.h2.requests) == MAX_STREAMS


def test_rapid_resets_end_the_connection(pairs):
    client = pairs.client("h2-h2")
    with contextlib.suppress(Truncated):
        for _ in range(1500):
            client.open(path="/denied", end=False).reset()
    client.wait(lambda: client.closed)
    assert client.goaway == ErrorCodes.ENHANCE_YOUR_CALM
    assert pairs.client("h2-h2").get().text == "ok"


@pytest.mark.parametrize(
    "headers",
    [[(f"x-{n}", "a" * 4000) for n in range(17)], [(f"x-{n}", "a") for n in range(257)]],
    ids=["bytes", "count"],
)
def test_too_large_a_head_is_refused_and_the_connection_lives(pairs, headers):
    client = pairs.client("h2-h2")
    assert client.get("/", headers).refusal == (431, "headers_too_large")
    assert client.get().text == "ok" and len(pairs.h2.requests) == 1


@pytest.mark.parametrize("piece", [b"", b"\0\1x\x40" + b"a" * 64], ids=["empty", "fields"])
def test_endless_continuation_ends_the_connection(pairs, piece):
    client = pairs.client("h2-h2")
    start = raw_frame(HEADERS, 0, 1, client.state.encoder.encode(client.pseudo()))
    client.send_raw(start + raw_frame(CONTINUATION, 0, 1, piece) * 20_000)
    client.wait(lambda: client.closed)
    assert pairs.h2.requests == []


@pytest.mark.parametrize(
    "authority, host", [("h1.test", None), ("h2.test:8443", None), ("h2.test", "h1.test")]
)
def test_an_authority_that_disagrees_is_refused(pairs, authority, host):
    client = pairs.client("h2-h2")
    client.authority = authority
    assert client.get("/", {"host": host} if host else {}).status == 400
    assert pairs.h1.requests == pairs.h2.requests == []


@pytest.mark.parametrize(
    "changes",
    [
        {"x": "a\r\nInjected: 1"},
        {"x": "a\0b"},
        {"x: y": "a"},
        {"Upper": "a"},
        {"connection": "close"},
        {"transfer-encoding": "chunked"},
        {"content-length": "5"},
        {"content-length": "-0"},
        {":path": "/a HTTP/1.1\r\nX: /"},
        {":path": "/a b"},
        {":path": "https://h2.test/"},
        {":path": "/a/../denied"},
        {":path": ""},
        {":method": "GET /x"},
        {":method": "CONNECT"},
        {":authority": "user@h1.test"},
        {":status": "200"},
    ],
    ids=repr,
)
def test_a_malformed_request_never_reaches_http1(pairs, changes):
    client = pairs.client("h2-h1")
    stream = client.open_malformed({**dict(client.pseudo()), **changes})
    assert outcome(stream) in ("cut", 400, 403)
    assert pairs.h1.requests == []


def test_a_body_longer_than_its_length_smuggles_nothing(pairs):
    stream = pairs.client("h2-h1").open("POST", "/", {"content-length": "1"})
    stream.send(b"xGET /smuggled HTTP/1.1\r\nHost: h1.test\r\n\r\n", end=True)
    assert outcome(stream) in ("cut", 400)
    assert b"smuggled" not in pairs.h1.received


@pytest.mark.parametrize("field", [("x", "a\r\nInjected: 1"), ("transfer-encoding", "chunked")])
def test_a_malformed_response_never_reaches_http1(pairs, field):
    pairs.h2.handle(lambda exchange: exchange.start(200, [field], end=True))
    assert pairs.client("h1-h2").get().refusal == (502, "upstream_protocol")


def test_a_refusal_is_readable_and_the_connection_lives(pairs):
    client = pairs.client("h2-h2")
    response = client.request("POST", "/denied", body=b"x")
    assert response.refusal == (403, "scope_denied") and response.json()["hint"]
    assert client.get("/", bearer("other")).refusal == (403, "foreign_credential")
    assert client.get().text == "ok" and len(pairs.h2.requests) == 1


def test_revocation_cuts_one_stream_and_not_its_neighbour(pairs):
    doomed = pairs.locum.issue("api")
    client = pairs.client("h2-h2")
    cut, upstream = held(pairs, client, headers=bearer(doomed.placeholder()))
    neighbour, other = held(pairs, client)
    upstream.start()
    cut.read_response_head()
    pairs.locum.revoke(doomed)
    with pytest.raises(StreamReset):
        cut.read_some()
    assert upstream.stream.wait_reset() == ErrorCodes.CANCEL
    other.respond()
    assert neighbour.read_response().text == "ok"
    assert client.get("/", bearer(doomed.placeholder())).refusal == (401, "token_revoked")


def test_each_stream_is_recorded_with_its_masks(pairs):
    pairs.h2.handle(lambda exchange: exchange.respond(pairs.key))
    pairs.client("h2-h2").request("PUT", "/recorded", body=b"abc")
    (event,) = wait_until(
        lambda: [e for e in pairs.locum.events(type="request") if e["path"] == "/recorded"],
        "the record",
    )
    assert (event["method"], event["host"], event["status"]) == ("PUT", HOSTS["h2"], 200)
    assert (event["bytes_up"], event["bytes_down"], event["masks"]) == (3, len(pairs.key), 1)
