#include "common/audit/export_line.h"

#include "common/encoding.h"

#define PROOF ",\"proof\":"

static void add_hex(const char *opening, const uint8_t *bytes, size_t size, struct buf *out)
{
    buf_add_string(out, opening);
    hex_encode(slice_make(bytes, size), out);
    buf_add_byte(out, '"');
}

void export_line_write(struct slice event, const struct line_proof *proof, struct buf *out)
{
    /* What is no object stays none, so that a check finds it. */
    if (!slice_ends(event, S("}"))) {
        buf_add(out, event);
        buf_add_byte(out, '\n');
        return;
    }
    buf_add(out, slice_head(event, event.len - 1));
    if (!proof) {
        buf_add(out, S(PROOF "null}\n"));
        return;
    }
    add_hex(PROOF "{\"mark\":\"", proof->mark, MARK_SIZE, out);
    if (proof->is_first) {
        add_hex(",\"key_id\":\"", proof->key_id, sizeof(proof->key_id), out);
        add_hex(",\"previous\":\"", proof->previous, HASH_SIZE, out);
    }
    if (proof->is_signed)
        add_hex(",\"signature\":\"", proof->signature, crypto_sign_BYTES, out);
    if (proof->is_last) {
        buf_add(out, S(",\"first_seq\":"));
        buf_add_u64(out, (uint64_t)proof->first_seq);
        add_hex(",\"range_signature\":\"", proof->range_signature, crypto_sign_BYTES, out);
    }
    buf_add(out, S("}}\n"));
}

/* Failure changes nothing of *in. */
static bool take_hex(struct slice *in, const char *opening, uint8_t *out, size_t size)
{
    struct slice rest = *in;

    if (!slice_take_prefix(&rest, slice_of(opening)) ||
        !hex_to_bytes(slice_head(rest, 2 * size), out, size))
        return false;
    rest = slice_skip(rest, 2 * size);
    if (!slice_take_prefix(&rest, S("\"")))
        return false;
    *in = rest;
    return true;
}

static bool read_proof(struct slice in, struct line_proof *out)
{
    uint64_t first_seq = 0;

    if (!take_hex(&in, "{\"mark\":\"", out->mark, MARK_SIZE))
        return false;
    out->is_first = take_hex(&in, ",\"key_id\":\"", out->key_id, sizeof(out->key_id));
    if (out->is_first && !take_hex(&in, ",\"previous\":\"", out->previous, HASH_SIZE))
        return false;
    out->is_signed = take_hex(&in, ",\"signature\":\"", out->signature, crypto_sign_BYTES);
    out->is_last = slice_take_prefix(&in, S(",\"first_seq\":"));
    if (out->is_last &&
        (!slice_take_u64(&in, COUNTER_MAX, &first_seq) || first_seq == 0 ||
         !take_hex(&in, ",\"range_signature\":\"", out->range_signature, crypto_sign_BYTES)))
        return false;
    out->first_seq = (int64_t)first_seq;
    return slice_equal(in, S("}}"));
}

bool export_line_read(struct slice line, struct slice *open_event, struct line_proof *out)
{
    /* A proof holds no brace, so it starts at the last one. */
    const uint8_t *brace = line.len ? memrchr(line.ptr, '{', line.len) : NULL;

    *out = (struct line_proof){ 0 };
    if (!brace)
        return false;
    struct slice before = slice_head(line, (size_t)(brace - line.ptr));
    if (!slice_ends(before, S(PROOF)))
        return false;
    *open_event = slice_head(before, before.len - S(PROOF).len);
    return read_proof(slice_skip(line, before.len), out);
}

bool export_line_is_unprovable(struct slice line)
{
    return slice_ends(line, S(PROOF "null}"));
}
