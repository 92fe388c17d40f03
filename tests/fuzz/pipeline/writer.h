/* Framing for what a peer sends, in the version of HTTP that it speaks. Nothing is checked, so
 * a script can get any part wrong. */
#pragma once
#include "tests/fuzz/pipeline/peer.h"

void write_h2_preface(struct peer *peer);
void write_h2_frame(struct peer *peer, uint8_t type, uint8_t flags, uint32_t stream,
                    struct slice payload);

/* text is "METHOD TARGET" or "STATUS REASON", and then fields, each after a '|'. */
void write_head(struct peer *peer, struct slice text, bool ends);
void write_data(struct peer *peer, struct slice data);
/* Fields as above. */
void write_end(struct peer *peer, struct slice trailers);

void write_websocket_frame(struct peer *peer, uint8_t first, struct slice payload);

/* These replace what the peer has staged. */
void stage_compressed(struct peer *peer, struct slice coding);
void stage_grpc_message(struct peer *peer, uint8_t flags);
