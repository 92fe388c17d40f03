/* common/encoding.h: text encodings. Each appends to out, whose failure the caller checks. */
#pragma once
#include "common/buf.h"

/* The standard alphabet, padded. */
void base64_encode(struct slice in, struct buf *out);
/* Takes it with or without padding. */
MUST_USE bool base64_decode(struct slice in, struct buf *out);
/* The same in the URL-safe alphabet, written without padding. */
void base64url_encode(struct slice in, struct buf *out);
MUST_USE bool base64url_decode(struct slice in, struct buf *out);

void hex_encode(struct slice in, struct buf *out);
/* The whole of text as exactly size bytes in hex. */
MUST_USE bool hex_to_bytes(struct slice text, uint8_t *out, size_t size);

/* Escapes all but letters, digits, "-._~" and the characters of keep. */
void percent_encode(struct slice in, const char *keep, struct buf *out);
/* A '%' that starts no escape stays as it is. */
void percent_decode(struct slice in, struct buf *out);
/* As percent_decode, and '+' is a space. */
void form_decode(struct slice in, struct buf *out);
/* The byte that "%XX" at the start of in stands for, or -1. */
int percent_escape_value(struct slice in);

/* The length of the well-formed UTF-8 character at the start of in, or 0. */
size_t utf8_char_len(struct slice in);
bool utf8_is_valid(struct slice in);
/* Writes 1 to 4 bytes and returns the count; 0 if code is no Unicode scalar value. */
size_t utf8_encode(uint32_t code, uint8_t out[4]);

/* Decodes the JSON escape at the start of in into UTF-8 at out, setting *out_len.
 * Returns the bytes that it spans, or 0 if there is none. */
size_t json_escape_decode(struct slice in, uint8_t out[4], size_t *out_len);

/* The inside of a JSON string. Malformed UTF-8 becomes U+FFFD. */
void json_escape(struct slice in, struct buf *out);
/* The same, in quotes. */
void json_quote(struct slice in, struct buf *out);

/* How many bytes at the start of in are from ' ' to '~'. */
size_t printable_ascii_len(struct slice in);
/* Compact JSON, with all but printable ASCII as \uXXXX. Malformed UTF-8 becomes U+FFFD. */
void json_to_ascii(struct slice json, struct buf *out);

/* For a terminal or log: control codes, direction overrides and malformed UTF-8 become \xNN. */
void terminal_escape(struct slice in, struct buf *out);
