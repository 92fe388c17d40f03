/* common/audit/export_line.h: a line of an export: an event, with `proof` as its last member. */
#pragma once
#include "common/audit/head.h"
#include "common/buf.h"

#define EXPORT_LINE_MAX_SIZE (EVENT_MAX_SIZE + KIB)

/* The last line of a stream whose export failed. */
#define EXPORT_FAILED "INCOMPLETE: the export failed here"

struct line_proof {
    uint8_t mark[MARK_SIZE];

    bool is_first;
    uint8_t key_id[AUDIT_KEY_ID_SIZE / 2];
    uint8_t previous[HASH_SIZE];

    bool is_signed;
    uint8_t signature[crypto_sign_BYTES];

    bool is_last;
    int64_t first_seq;
    uint8_t range_signature[crypto_sign_BYTES];
};

/* Appends the line and a newline. A NULL proof marks it as unprovable. */
void export_line_write(struct slice event, const struct line_proof *proof, struct buf *out);

/* *open_event is the event without its closing brace. Any other spelling of the proof is refused,
 * since it is not hashed: nothing can be added there. */
MUST_USE bool export_line_read(struct slice line, struct slice *open_event, struct line_proof *out);

bool export_line_is_unprovable(struct slice line);
