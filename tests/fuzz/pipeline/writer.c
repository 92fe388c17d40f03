#include "tests/fuzz/pipeline/writer.h"

#define ZLIB_CONST
#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

#include "tests/fuzz/fuzz.h"

#define H2_PAYLOAD_MAX_LEN (16 * KIB)

static void add_number(struct buf *out, uint64_t number, size_t size)
{
    while (size-- > 0)
        buf_add_byte(out, (uint8_t)(number >> 8 * size));
}

void write_h2_frame(struct peer *peer, uint8_t type, uint8_t flags, uint32_t stream,
                    struct slice payload)
{
    OWNED(buf_free) struct buf header = BUF(H2_FRAME_HEADER_SIZE);

    add_number(&header, payload.len, 3);
    buf_add_byte(&header, type);
    buf_add_byte(&header, flags);
    add_number(&header, stream, 4);
    peer_send(peer, buf_slice(&header));
    peer_send(peer, payload);
}

void write_h2_preface(struct peer *peer)
{
    peer->speaks_h2 = true;
    if (peer->is_agent)
        peer_send(peer, S(H2_PREFACE));
    write_h2_frame(peer, NGHTTP2_SETTINGS, 0, 0, S(""));
    write_h2_frame(peer, NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, S(""));
}

/* RFC 7541, 5.2, without Huffman's code. */
static void add_hpack_string(struct buf *block, struct slice text)
{
    buf_add_byte(block, (uint8_t)size_min(text.len, 127));
    if (text.len >= 127) {
        size_t rest = text.len - 127;

        for (; rest >= 128; rest /= 128)
            buf_add_byte(block, (uint8_t)(128 + rest % 128));
        buf_add_byte(block, (uint8_t)rest);
    }
    buf_add(block, text);
}

static void add_hpack_field(struct buf *block, struct slice name, struct slice value)
{
    buf_add_byte(block, 0);
    add_hpack_string(block, name);
    add_hpack_string(block, value);
}

static void write_h2_fields(struct peer *peer, struct buf *block, struct slice fields, bool ends)
{
    while (fields.len) {
        struct slice value = slice_take_until(&fields, '|');
        struct slice name = slice_take_until(&value, ':');

        if (!slice_is(name, "transfer-encoding")) /* so that one script suits both versions */
            add_hpack_field(block, slice_is(name, "host") ? S(":authority") : name,
                            slice_trim(value));
    }
    write_h2_frame(peer, NGHTTP2_HEADERS,
                   NGHTTP2_FLAG_END_HEADERS | (ends ? NGHTTP2_FLAG_END_STREAM : 0), peer->stream,
                   buf_slice(block));
}

static void write_h1_fields(struct peer *peer, struct slice fields)
{
    while (fields.len) {
        peer_send(peer, slice_take_until(&fields, '|'));
        peer_send(peer, S("\r\n"));
    }
    peer_send(peer, S("\r\n"));
}

void write_head(struct peer *peer, struct slice text, bool ends)
{
    OWNED(buf_free) struct buf block = BUF(MIB);
    struct slice line = slice_take_until(&text, '|');

    if (!peer->speaks_h2) {
        peer_send(peer, peer->is_agent ? S("") : S("HTTP/1.1 "));
        peer_send(peer, line);
        peer_send(peer, peer->is_agent ? S(" HTTP/1.1\r\n") : S("\r\n"));
        write_h1_fields(peer, text);
        peer->is_chunked = slice_contains(text, S("chunked"));
        return;
    }
    add_hpack_field(&block, peer->is_agent ? S(":method") : S(":status"),
                    slice_take_until(&line, ' '));
    if (peer->is_agent) {
        peer->stream = peer->last_stream += peer->last_stream ? 2 : 1;
        add_hpack_field(&block, S(":scheme"), peer->ssl ? S("https") : S("http"));
        add_hpack_field(&block, S(":path"), line);
    }
    write_h2_fields(peer, &block, text, ends);
}

void write_data(struct peer *peer, struct slice data)
{
    char size[32];

    if (peer->speaks_h2) {
        for (; data.len; data = slice_skip(data, H2_PAYLOAD_MAX_LEN))
            write_h2_frame(peer, NGHTTP2_DATA, 0, peer->stream,
                           slice_head(data, H2_PAYLOAD_MAX_LEN));
    } else if (peer->is_chunked && data.len) {
        snprintf(size, sizeof(size), "%zx\r\n", data.len);
        peer_send(peer, slice_of(size));
        peer_send(peer, data);
        peer_send(peer, S("\r\n"));
    } else {
        peer_send(peer, data);
    }
}

void write_end(struct peer *peer, struct slice trailers)
{
    OWNED(buf_free) struct buf block = BUF(MIB);

    if (peer->speaks_h2 && trailers.len) {
        write_h2_fields(peer, &block, trailers, true);
    } else if (peer->speaks_h2) {
        write_h2_frame(peer, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, peer->stream, S(""));
    } else if (peer->is_chunked) {
        peer_send(peer, S("0\r\n"));
        write_h1_fields(peer, trailers);
    }
}

void write_websocket_frame(struct peer *peer, uint8_t first, struct slice payload)
{
    OWNED(buf_free) struct buf header = BUF(16);
    size_t width = payload.len < 126 ? 0 : payload.len <= UINT16_MAX ? 2 : 8;

    buf_add_byte(&header, first);
    buf_add_byte(&header, width == 0 ? (uint8_t)payload.len : width == 2 ? 126 : 127);
    add_number(&header, payload.len, width);
    peer_send(peer, buf_slice(&header));
    peer_send(peer, payload);
}

static size_t deflate_into(struct slice text, bool as_gzip, uint8_t *room, size_t size)
{
    const int window_bits = 10, gzip_wrapper = 16;
    z_stream stream = { .next_in = text.ptr, .avail_in = (uInt)text.len, .avail_out = (uInt)size };

    stream.next_out = room;
    REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, window_bits + (as_gzip ? gzip_wrapper : 0), 2,
                         Z_DEFAULT_STRATEGY) == Z_OK);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
    return size - stream.avail_out;
}

void stage_compressed(struct peer *peer, struct slice coding)
{
    OWNED(buf_free) struct buf coded = BUF(MIB);
    struct slice text = buf_slice(&peer->staged);
    size_t size = 2 * text.len + KIB;
    uint8_t *room = buf_reserve(&coded, size);

    REQUIRE(room);
    if (slice_is(coding, "br"))
        REQUIRE(BrotliEncoderCompress(1, 10, BROTLI_MODE_GENERIC, text.len, text.ptr, &size, room));
    else if (slice_is(coding, "zstd"))
        REQUIRE(!ZSTD_isError(size = ZSTD_compress(room, size, text.ptr, text.len, 1)));
    else
        size = deflate_into(text, !slice_is(coding, "deflate"), room, size);
    buf_clear(&peer->staged);
    buf_add(&peer->staged, slice_make(room, size));
}

void stage_grpc_message(struct peer *peer, uint8_t flags)
{
    OWNED(buf_free) struct buf payload = peer->staged;

    peer->staged = BUF(payload.limit);
    buf_add_byte(&peer->staged, flags);
    add_number(&peer->staged, payload.len, 4);
    buf_add(&peer->staged, buf_slice(&payload));
}
