#include "tests/fuzz/pipeline/reader.h"

#include "injector/errors.h"
#include "tests/fuzz/fuzz.h"

#define KEPT_MAX_LEN (4 * MIB)

void reader_init(struct reader *reader, const struct reader *requests)
{
    *reader = (struct reader){
        .requests = requests,
        .bytes = BUF(KEPT_MAX_LEN),
        .block = BUF(KEPT_MAX_LEN),
    };
}

void reader_free(struct reader *reader)
{
    for (size_t i = 0; i < reader->count; i++)
        buf_free(&reader->messages[i].body);
    if (reader->inflater)
        nghttp2_hd_inflate_del(reader->inflater);
    buf_free(&reader->bytes);
    buf_free(&reader->block);
    arena_free(&reader->arena);
}

/* Each step below may add one, so reader_feed sees to the room. */
static struct message *add_message(struct reader *reader, uint32_t stream)
{
    struct message *message = &reader->messages[reader->count++];

    *message = (struct message){ .body = BUF(KEPT_MAX_LEN), .stream = stream };
    return message;
}

static struct message *open_message(struct reader *reader, uint32_t stream)
{
    for (size_t i = reader->count; i-- > 0;) {
        if (reader->messages[i].stream == stream && !reader->messages[i].is_whole)
            return &reader->messages[i];
    }
    return add_message(reader, stream);
}

/* Injection can take a head past the limits. */
static bool stop(struct reader *reader, const struct err *err)
{
    reader->state = err->kind == &ERR_HEADERS_TOO_LARGE ? AT_OPAQUE : AT_MALFORMED;
    return false;
}

static uint64_t take_number(struct slice *in, size_t size)
{
    uint64_t number = 0;

    while (size-- > 0)
        number = number << 8 | take_byte(in);
    return number;
}

/* Each step is false if it needs more, or cannot go on. */

static bool read_response_head(struct reader *reader, struct slice block, struct message *message,
                               struct err *err)
{
    const struct reader *requests = reader->requests;
    size_t index = reader->answered_count;
    struct slice method = index < requests->count ? requests->messages[index].head.method : S("");
    struct head *head = &message->head;
    struct h1_connection connection;

    if (!h1_parse_response(block, slice_is(method, "HEAD"), &reader->arena, head, &connection, err))
        return false;
    reader->answered_count += head->status >= 200;
    if (head->status == 200 && slice_is(method, "CONNECT"))
        head->body = BODY_NONE;
    return true;
}

static bool read_head(struct reader *reader, struct slice *in)
{
    struct h1_connection connection;
    size_t len = 0;
    struct err err;

    if (slice_take_prefix(in, S("\r\n")))
        return true;
    if (reader->requests ? in->ptr[0] == 0 : slice_take_prefix(in, S(H2_PREFACE))) {
        REQUIRE(nghttp2_hd_inflate_new(&reader->inflater) == 0);
        reader->state = AT_H2_FRAME;
        return true;
    }
    if (slice_starts(S(H2_PREFACE), *in))
        return false;
    enum h1_step step = h1_scan_block(*in, &len, &err);
    if (step != H1_END)
        return step == H1_ERROR && stop(reader, &err);

    struct message message = { 0 };
    struct slice block = slice_head(*in, len);
    if (reader->requests
            ? !read_response_head(reader, block, &message, &err)
            : !h1_parse_request(block, &reader->arena, &message.head, &connection, &err))
        return stop(reader, &err);
    add_message(reader, 0)->head = message.head;
    *in = slice_skip(*in, len);
    h1_body_start(&reader->body, &message.head);
    reader->state = AT_BODY;
    return true;
}

static bool read_body(struct reader *reader, struct slice *in)
{
    struct message *message = &reader->messages[reader->count - 1];
    struct slice piece;
    struct err err;

    enum h1_step step = h1_body_next(&reader->body, in, &piece, &err);
    if (step == H1_DATA) {
        buf_add(&message->body, piece);
        h1_body_consume(&reader->body, in, piece.len);
        return true;
    }
    if (step == H1_MORE)
        return false;
    if (step == H1_ERROR ||
        (piece.len && !h1_parse_trailers(piece, &reader->arena, &message->trailers, &err)))
        return stop(reader, &err);
    message->is_whole = true;
    reader->state = message->head.status == 101 ? AT_WEBSOCKET_FRAME : AT_HEAD;
    return true;
}

static bool read_websocket_frame(struct reader *reader, struct slice *in)
{
    struct slice rest = *in;
    uint8_t first = take_byte(&rest);
    uint64_t len = take_byte(&rest);
    size_t width = len == 126 ? 2 : len == 127 ? 8 : 0;

    if (in->len < 2 + width)
        return false;
    if (width)
        len = take_number(&rest, width);
    if (rest.len < len)
        return false;

    /* A control frame may come between the fragments of a message. */
    struct message *message = open_message(reader, first & 0x08);
    buf_add(&message->body, slice_head(rest, len));
    message->is_whole = first & 0x80;
    *in = slice_skip(rest, len);
    return true;
}

static void add_h2_field(struct reader *reader, struct message *message, bool is_trailer,
                         const nghttp2_nv *field)
{
    struct slice name = slice_make(field->name, field->namelen);
    struct slice value = slice_make(field->value, field->valuelen);
    struct head *head = &message->head;

    REQUIRE(arena_keep(&reader->arena, &name) && arena_keep(&reader->arena, &value));
    if (slice_is(name, ":method"))
        head->method = value;
    else if (slice_is(name, ":path"))
        head->target = value;
    else if (slice_is(name, ":authority"))
        head->authority = value;
    else if (slice_is(name, ":status"))
        head->status = slice_starts(value, S("1")) ? 100 : slice_is(value, "200") ? 200 : 300;
    else
        REQUIRE(fields_add(is_trailer ? &message->trailers : &head->fields, &reader->arena, name,
                           value));
}

static bool read_h2_block(struct reader *reader, struct message *message)
{
    bool is_trailer = message->head.status || message->head.method.len;
    struct slice block = buf_slice(&reader->block);

    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t len =
            nghttp2_hd_inflate_hd2(reader->inflater, &field, &flags, block.ptr, block.len, 1);

        if (len < 0) {
            reader->state = AT_MALFORMED;
            return false;
        }
        block = slice_skip(block, (size_t)len);
        if (flags & NGHTTP2_HD_INFLATE_EMIT)
            add_h2_field(reader, message, is_trailer, &field);
    }
    nghttp2_hd_inflate_end_headers(reader->inflater);
    buf_clear(&reader->block);
    message->is_whole |= message->head.status == 100;
    return true;
}

/* As Locum writes them: with no padding or priority. */
static bool read_h2_frame(struct reader *reader, struct slice *in)
{
    struct slice rest = *in;
    size_t len = take_number(&rest, 3);
    uint8_t type = take_byte(&rest), flags = take_byte(&rest);
    uint32_t stream = (uint32_t)take_number(&rest, 4);

    if (in->len < H2_FRAME_HEADER_SIZE + len)
        return false;
    *in = slice_skip(rest, len);
    if (type != NGHTTP2_DATA && type != NGHTTP2_HEADERS && type != NGHTTP2_CONTINUATION)
        return true;

    struct message *message = open_message(reader, stream);
    buf_add(type == NGHTTP2_DATA ? &message->body : &reader->block, slice_head(rest, len));
    if (type != NGHTTP2_DATA && !(flags & NGHTTP2_FLAG_END_HEADERS))
        return true;
    message->is_whole = flags & NGHTTP2_FLAG_END_STREAM;
    return type == NGHTTP2_DATA || read_h2_block(reader, message);
}

static bool read_step(struct reader *reader, struct slice *in)
{
    switch (reader->state) {
    case AT_HEAD:
        return in->len && read_head(reader, in);
    case AT_BODY:
        return read_body(reader, in);
    case AT_H2_FRAME:
        return read_h2_frame(reader, in);
    case AT_WEBSOCKET_FRAME:
        return read_websocket_frame(reader, in);
    default:
        return false;
    }
}

void reader_feed(struct reader *reader, struct slice bytes)
{
    buf_add(&reader->bytes, bytes);
    struct slice in = slice_skip(buf_slice(&reader->bytes), reader->at);

    while (reader->count < READER_MAX_MESSAGES && read_step(reader, &in))
        continue;
    reader->at = reader->bytes.len - in.len;
}
