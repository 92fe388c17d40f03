/* An agent or an upstream: the far end of a socket pair, with or without TLS. It never blocks. */
#pragma once
#include <openssl/ssl.h>

#include "tests/fuzz/pipeline/reader.h"
#include "tests/fuzz/pipeline/values.h"

struct peer {
    int fd;
    SSL *ssl;
    bool is_agent, is_deaf, has_failed;
    enum host host; /* of an upstream */
    struct reader received;
    struct reader sent; /* by an agent, since a response's framing depends on its request */
    struct buf unsent;
    size_t piece_len; /* the most that it sends in a turn of the loop; 0 is no limit */

    /* What it is in the middle of writing. */
    bool speaks_h2, is_chunked;
    uint32_t stream, last_stream;
    struct buf staged;
};

/* The caller owns the result, and *other_end. */
struct peer *peer_make(bool is_agent, int *other_end);
void peer_free(struct peer *peer);

/* Takes ssl. */
void peer_start_tls(struct peer *peer, SSL *ssl);

void peer_send(struct peer *peer, struct slice bytes);

/* Sends and receives what it can. True if anything moved. */
bool peer_turn(struct peer *peer);

void peer_close(struct peer *peer, bool cleanly);
