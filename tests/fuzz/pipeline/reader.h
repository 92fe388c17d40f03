/* Reads one direction of a connection into messages, as its receiver would, and answers nothing. */
#pragma once
#include <nghttp2/nghttp2.h>

#include "injector/http/h1_parse.h"

#define READER_MAX_MESSAGES 64
#define H2_PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

enum {
    H2_FRAME_HEADER_SIZE = 9,
};

/* Of HTTP, or of a WebSocket, which has only a body. */
struct message {
    struct head head;
    struct fields trailers;
    struct buf body;
    uint32_t stream;
    bool is_whole;
};

struct reader {
    const struct reader *requests; /* that these answer; NULL if they are requests themselves */
    enum {
        AT_HEAD,
        AT_BODY,
        AT_H2_FRAME,
        AT_WEBSOCKET_FRAME,
        AT_OPAQUE, /* a tunnel, say, or more than a reader keeps */
        AT_MALFORMED,
    } state;
    struct buf bytes; /* all that came */
    size_t at, answered_count;
    struct message messages[READER_MAX_MESSAGES];
    size_t count;
    struct h1_body body;
    nghttp2_hd_inflater *inflater;
    struct buf block; /* of headers, until its last frame */
    struct arena arena;
};

void reader_init(struct reader *reader, const struct reader *requests);
void reader_free(struct reader *reader);
void reader_feed(struct reader *reader, struct slice bytes);
