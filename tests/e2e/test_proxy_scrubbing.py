"""Step 7, and the promise that what an upstream echoes is masked."""

import contextlib
import gzip
import json
import os
import time
import zlib

import brotli
import pytest
import zstandard
from harness import WAYS_IN, Truncated, basic, closed_port, fresh_secret

READABLE = {"gzip", "deflate", "br", "zstd", "identity"}
GZIP = {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("via", WAYS_IN)
def test_an_echo_is_masked_in_every_part_of_a_response(site, via):
    def response(key):
        body = f'{{"error": "bad key {key}{key}"}}'
        return (
            f"HTTP/1.1 103 {key}\r\nLink: <{key}>\r\n\r\n"
            f"HTTP/1.1 401 Bad {key}\r\nX-Echo: Bearer {key}\r\nX-{key}: name\r\n"
            f"Location: https://other.test/?key={key}&a=1\r\nTransfer-Encoding: chunked\r\n\r\n"
            f"{len(body):x}\r\n{body}\r\n0\r\nX-Trailer: {key}\r\n\r\n"
        ).encode()

    site.api.reply(response(site.key))
    client = site.client(via)
    hints, final = client.get("/", site.auth), client.read_response()
    mask = site.mask
    assert (hints.start_line, hints.header("Link")) == (f"HTTP/1.1 103 {mask}", f"<{mask}>")
    assert final.start_line == f"HTTP/1.1 401 Bad {mask}"
    assert final.headers[:3] == [
        ("X-Echo", f"Bearer {mask}"),
        (f"X-{mask}", "name"),
        ("Location", f"https://other.test/?key={mask}&a=1"),
    ]
    assert final.json() == {"error": f"bad key {mask}{mask}"}
    assert final.trailers == [("X-Trailer", mask)]


@pytest.mark.parametrize(
    "template",
    ["{key}", "{key}\n", "x{key}x", "{start}{key}{start}", "{long}{key}{long}", "\0\xff{key}\0"],
)
def test_the_mask_has_the_same_length_and_all_else_is_left(site, template):
    def body(key):
        return template.format(key=key, start=site.key[:9], long="a" * 100_000).encode()

    site.api.handle(lambda exchange: exchange.respond(body(site.key)))
    response = site.get()
    assert response.body == body(site.mask)
    assert response.header("Content-Length") == str(len(response.body))


def test_a_near_miss_is_left_alone(site):
    body = f"{site.key[:-1]}! {site.key[1:]} {site.key[:-1]}"
    site.api.handle(lambda exchange: exchange.respond(body))
    assert site.get().text == body


@pytest.mark.parametrize(
    "slot, path, login, body",
    [
        ({"type": "basic", "template": "u:{}"}, "/", "u", ""),
        ({"type": "basic", "template": "us:{}"}, "/", "us", ""),
        ({"type": "basic", "template": "use:{}"}, "/", "use", ""),
        ({"type": "query", "name": "key"}, "/?key=$PH", None, ""),
        ({"type": "path", "template": "/bot{}"}, "/bot$PH/x", None, ""),
        ({"type": "field", "name": "key"}, "/", None, "key=$PH"),
        ({"type": "field", "name": "key"}, "/", None, '{"key": "$PH"}'),
    ],
    ids=["basic+2", "basic+0", "basic+1", "query", "path", "form", "json"],
)
def test_the_form_that_a_secret_was_sent_in_is_masked(locum, slot, path, login, body):
    api = locum.mock("api.test")
    tail = fresh_secret()
    key = locum.add_secret("api", "api.test", value='a+b&c="d\\?' + tail, slots=[slot])
    token = locum.issue("api")
    api.handle(lambda ex: (ex.read_body(), ex.respond(api.received + b" " + key.encode())))
    kind = "json" if body.startswith("{") else "x-www-form-urlencoded"
    headers = {"Content-Type": f"application/{kind}"}
    if login:
        headers["Authorization"] = basic(login, token.placeholder())
    path, body = (text.replace("$PH", token.placeholder()) for text in (path, body))
    response = locum.client(token).request("POST", path, headers, body.encode())
    assert len(response.body) == len(api.received) + 1 + len(key)
    assert response.text.count("*") >= 2 * len(key) and tail not in response.text


def deliver_in_two(site, headers, first, second):
    """The second part is sent only when the client has the newline that the first one holds."""
    client, upstream = site.begin(headers={"Accept-Encoding": "gzip"})
    upstream.start_chunked(headers)
    upstream.chunk(first)
    pieces = client.body_pieces(client.read_response_head())
    body = next(pieces)
    upstream.chunk(second)
    upstream.end_chunked()
    upstream.release()
    body += b"".join(pieces)
    client.close()
    return body.decode()


def test_a_secret_split_at_any_offset_is_masked(site):
    for offset in range(len(site.key) + 1):
        first, second = "\n" + site.key[:offset], site.key[offset:] + "."
        assert deliver_in_two(site, {}, first.encode(), second.encode()) == f"\n{site.mask}."


def test_a_secret_split_at_any_offset_is_masked_through_gzip(site):
    for offset in range(len(site.key) + 1):
        packer = zlib.compressobj(wbits=31)
        first = packer.compress(f"\n{site.key[:offset]}".encode()) + packer.flush(zlib.Z_SYNC_FLUSH)
        second = packer.compress(f"{site.key[offset:]}.".encode()) + packer.flush()
        assert deliver_in_two(site, GZIP, first, second) == f"\n{site.mask}."


@pytest.mark.parametrize("coded", [False, True], ids=["plain", "gzip"])
def test_one_byte_chunks_are_masked_with_no_empty_chunk_before_the_end(site, coded):
    body = f"{site.key} and {site.key}".encode()

    @site.api.handle
    def _(exchange):
        exchange.start_chunked(GZIP if coded else {})
        for byte in gzip.compress(body) if coded else body:
            exchange.chunk(bytes([byte]))
        exchange.end_chunked()

    client = site.client()
    for _ in range(2):  # what followed an early end would spoil the second response
        assert client.get("/", {"Accept-Encoding": "gzip"}).text == f"{site.mask} and {site.mask}"


def test_a_secret_with_delimiters_in_it_is_masked_at_any_offset(own_site):
    own_site.key = 'pass word, "quoted" {x};' + fresh_secret()
    for offset in range(1, len(own_site.key)):
        first, second = "\n" + own_site.key[:offset], own_site.key[offset:]
        body = deliver_in_two(own_site, {}, first.encode(), second.encode())
        assert body == "\n" + "*" * len(own_site.key)


def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(site):
    def delivered_at_once(guess):
        client, response, upstream = site.open_stream()
        upstream.chunk(f"data: {guess}".encode())
        pieces = client.body_pieces(response)
        body = next(pieces)
        client.sock.settimeout(0.3)
        with contextlib.suppress(TimeoutError):
            for piece in pieces:
                body += piece
        return body

    guesses = [site.key[:1], site.key[:12], site.key[:-1], "z", site.key[:11] + "z", "z" * 36]
    assert {delivered_at_once(guess) for guess in guesses} == {b"data: "}


def test_what_is_held_back_is_bounded(site):
    client, response, upstream = site.open_stream()
    upstream.chunk(b"a" * 100_000)
    assert next(client.body_pieces(response)).startswith(b"a")


def raw_deflate(data):
    packer = zlib.compressobj(wbits=-15)
    return packer.compress(data) + packer.flush()


@pytest.mark.parametrize(
    "coding, pack",
    [
        ("gzip", gzip.compress),
        ("GZip", gzip.compress),
        ("x-gzip", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:20]) + gzip.compress(data[20:])),
        ("gzip", lambda data: gzip.compress(data, compresslevel=0)),
        ("deflate", zlib.compress),
        ("deflate", raw_deflate),
        ("br", brotli.compress),
        ("zstd", zstandard.compress),
    ],
    ids=["gzip", "case", "x-gzip", "two members", "stored", "deflate", "raw deflate", "br", "zstd"],
)
def test_a_compressed_body_is_delivered_decoded_and_masked(site, coding, pack):
    def body(key):
        return json.dumps({"key": key, "pad": ["x y"] * 50_000}).encode()

    packed = pack(body(site.key))
    site.api.handle(lambda exchange: exchange.respond(packed, headers={"Content-Encoding": coding}))
    response = site.get("/", {"Accept-Encoding": "gzip, deflate, br, zstd"})
    assert response.header("Content-Encoding") is None
    assert response.body == body(site.mask)


def test_a_compressed_body_that_was_not_asked_for_arrives_as_it_was_sent(site):
    packed = gzip.compress(b"an archive, perhaps")
    site.api.handle(lambda exchange: exchange.respond(packed, headers=GZIP))
    response = site.get()
    assert (response.header("Content-Encoding"), response.body) == ("gzip", packed)


@pytest.mark.parametrize("offset", [0, 12, 36])
def test_such_a_body_is_cut_before_any_part_of_an_echo(site, offset):
    client, upstream = site.begin(path=f"/echo/{offset}")
    upstream.start_chunked(GZIP)
    response = client.read_response_head()
    packer = zlib.compressobj(wbits=31)
    with contextlib.suppress(OSError):
        for text in (f"key: {site.key[:offset]}", f"{site.key[offset:]}\n"):
            upstream.chunk(packer.compress(text.encode()) + packer.flush(zlib.Z_SYNC_FLUSH))
            time.sleep(0.1)
        upstream.chunk(packer.flush())
        upstream.end_chunked()
    with pytest.raises(Truncated):
        client.read_body(response)
    assert b"key: ".startswith(zlib.decompressobj(wbits=31).decompress(response.body))
    event = site.record(f"/echo/{offset}")
    assert (event["outcome"], event["code"]) == ("failed", "secret_echoed")


@pytest.mark.parametrize("asked", ["dcb, gzip;q=0.8, zstd", "mystery", "*", "br, compress"])
def test_accept_encoding_is_narrowed_to_what_can_be_read(site, asked):
    site.get("/", {"Accept-Encoding": asked})
    offered = site.api.last.header("Accept-Encoding").split(",")
    assert {coding.split(";")[0].strip() for coding in offered} <= READABLE


@pytest.mark.parametrize("codings", [["compress"], ["mystery"], ["gzip, x"], ["gzip", "x"]])
def test_a_coding_that_cannot_be_read_is_withheld(site, codings):
    headers = [("Content-Encoding", coding) for coding in codings]
    site.api.handle(lambda exchange: exchange.respond(site.key, headers=headers))
    assert site.get("/", {"Accept-Encoding": "gzip"}).refusal == (502, "unreadable_coding")


@pytest.mark.parametrize(
    "spoil",
    [lambda data: data[:-20], lambda data: data[:-8] + bytes(8), lambda data: b"plain"],
    ids=["cut short", "wrong checksum", "not gzip"],
)
def test_a_spoilt_gzip_body_does_not_end_as_if_it_were_whole(site, spoil):
    packed = spoil(gzip.compress(os.urandom(2000).hex(" ").encode()))
    site.api.handle(lambda exchange: exchange.respond(packed, headers=GZIP))
    with contextlib.suppress(Truncated):
        assert site.get("/", {"Accept-Encoding": "gzip"}).status == 502


def test_a_zstd_window_may_be_as_large_as_its_limit(site):
    def is_whole(window_log):
        settings = zstandard.ZstdCompressionParameters(window_log=window_log)
        packer = zstandard.ZstdCompressor(compression_params=settings).compressobj()
        packed = packer.compress(b"text") + packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        packed += packer.flush()
        headers = {"Content-Encoding": "zstd"}
        site.api.handle(lambda exchange: exchange.respond(packed, headers=headers))
        with contextlib.suppress(Truncated):
            return site.get("/", {"Accept-Encoding": "zstd"}).status == 200
        return False

    assert (is_whole(24), is_whole(25)) == (True, False)


@pytest.mark.parametrize("method, status", [("HEAD", 200), ("GET", 200), ("GET", 304)])
def test_an_empty_body_may_claim_to_be_gzip(site, method, status):
    site.api.handle(lambda exchange: exchange.respond(b"", status, GZIP))
    response = site.client().request(method, "/", {"Accept-Encoding": "gzip"})
    assert (response.status, response.body) == (status, b"")


def test_plain_egress_keeps_its_codings_and_cookies(locum):
    web = locum.mock("web.test")
    headers = [("Content-Encoding", "br"), ("Set-Cookie", "a=1")]
    web.handle(lambda exchange: exchange.respond(b"\x1b\x03\0", headers=headers))
    locum.add_scope("web", allow=["web.test"])
    response = locum.client(locum.issue("web"), "web.test").get("/", {"Accept-Encoding": "br"})
    assert web.last.header("Accept-Encoding") == "br"
    assert (response.headers[:2], response.body) == (headers, b"\x1b\x03\0")


@pytest.mark.parametrize("cookies, passed", [("drop", []), ("pass", ["session=1", "k=$MASK"])])
def test_cookies_are_dropped_unless_the_secret_passes_them(locum, cookies, passed):
    api = locum.mock("api.test")
    key = locum.add_secret("api", "api.test", cookies=cookies)
    headers = [("Set-Cookie", "session=1"), ("set-cookie", f"k={key}")]
    api.handle(lambda exchange: exchange.respond(headers=headers))
    response = locum.client(locum.issue("api")).get()
    assert response.all("Set-Cookie") == [text.replace("$MASK", "*" * len(key)) for text in passed]


def test_a_query_secret_is_in_no_error_or_log_when_the_upstream_is_down(locum):
    locum.configure("log.level", "debug")
    with closed_port() as port:
        locum.resolve("api.test", f"127.0.0.1:{port}")
        key = locum.add_secret("api", "api.test", slots=[{"type": "query", "name": "key"}])
        token = locum.issue("api")
        response = locum.client(token).get(f"/x?key={token.placeholder()}")
    assert response.refusal == (502, "upstream_unreachable")
    everything = response.text + json.dumps(locum.audit()) + locum.log()
    assert key not in everything
    assert token.placeholder() not in everything and token.string not in everything


def test_an_echo_in_a_malformed_response_is_in_no_error_or_log(own_site):
    own_site.locum.configure("log.level", "debug")
    own_site.api.reply(f"{own_site.key} 200 OK\r\n{own_site.key}\r\n\r\n".encode())
    response = own_site.get()
    assert response.refusal == (502, "upstream_protocol")
    assert own_site.key not in response.text + own_site.locum.log()
