/* store/export.c: a range of the audit log, with what proves it. */
#include "common/audit/export_line.h"
#include "common/encoding.h"
#include "store/internal.h"
#include "store/proof.h"

/* What the first and last lines need is in no row, since a range may end inside a block. */
struct edges {
    bool is_sound; /* the block's lines lead to its signature */
    struct head before_first, last;
};

static bool head_before(struct store_txn *txn, const struct block *block, struct head *out,
                        struct err *err)
{
    struct audit_anchor anchor;
    struct checkpoint end;

    if (!anchor_load(txn, &anchor, NULL, err) ||
        !block_end(txn->db, block->first_seq - 1, &end, err))
        return false;
    *out = anchor.seq == block->first_seq - 1 ? anchor_head(&anchor) : end.head;
    return true;
}

static bool find_edges(struct store_txn *txn, const struct block *block,
                       const struct audit_export *export, struct edges *out, struct err *err)
{
    struct signer signer;
    struct head head;

    if (!head_before(txn, block, &head, err))
        return false;
    for (struct slice lines = block->lines; lines.len > 0;) {
        if (head.seq == export->first_seq - 1)
            out->before_first = head;
        head_advance(&head, slice_take_until(&lines, '\n'));
        if (head.seq == export->last_seq)
            out->last = head;
    }
    signer_describe(txn->keys, &signer);
    out->is_sound = out->last.seq > 0 && head_is_signed(&head, &signer, block->signature);
    return true;
}

static bool prove_start(const struct store_txn *txn, const struct edges *edges,
                        struct line_proof *proof)
{
    struct signer signer;

    signer_describe(txn->keys, &signer);
    memcpy(proof->previous, edges->before_first.hash, HASH_SIZE);
    return hex_to_bytes(slice_of(signer.id), proof->key_id, sizeof(proof->key_id));
}

/* Only what is already signed is signed again, and never the end of a log that may have been cut.
 */
static bool prove_end(struct store_txn *txn, const struct audit_export *export,
                      const struct edges *edges, struct line_proof *proof, struct err *err)
{
    struct audit_ends ends;

    if (!store_audit_ends(txn, &ends, err))
        return false;
    if (!edges->is_sound || (!ends.is_head_intact && export->last_seq == ends.last_seq))
        return true;
    proof->is_signed = proof->is_last = true;
    proof->first_seq = export->first_seq;
    head_sign(&edges->last, txn->keys->sign, proof->signature);
    range_sign(export->first_seq, &edges->last, txn->keys->sign, proof->range_signature);
    return true;
}

static void copy_stored(struct slice stored, uint8_t *out, size_t size)
{
    if (stored.len >= size)
        memcpy(out, stored.ptr, size);
}

static bool export_block(struct store_txn *txn, const struct block *block,
                         const struct audit_export *export, struct buf *out, int64_t *count,
                         struct err *err)
{
    struct slice lines = block->lines, marks = block->marks;
    struct edges edges = { 0 };

    if ((block->first_seq <= export->first_seq || block->last_seq >= export->last_seq) &&
        !find_edges(txn, block, export, &edges, err))
        return false;
    for (int64_t seq = block->first_seq; lines.len > 0 && seq <= export->last_seq; seq++) {
        struct slice line = slice_take_until(&lines, '\n');
        struct line_proof proof = { .is_signed = lines.len == 0 };

        copy_stored(marks, proof.mark, MARK_SIZE);
        marks = slice_skip(marks, MARK_SIZE);
        if (seq < export->first_seq)
            continue;
        if (proof.is_signed)
            copy_stored(block->signature, proof.signature, crypto_sign_BYTES);
        proof.is_first = seq == export->first_seq && prove_start(txn, &edges, &proof);
        if (seq == export->last_seq && !prove_end(txn, export, &edges, &proof, err))
            return false;
        export_line_write(line, &proof, out);
        ++*count;
    }
    return buf_ok(out) || fail_memory(err);
}

bool store_audit_export(struct store_txn *txn, struct audit_export *export, size_t size,
                        struct buf *out, int64_t *count, struct err *err)
{
    int64_t from_seq = export->done_seq + 1;
    struct block block;

    if (from_seq == export->first_seq && !block_find(txn->db, from_seq, &from_seq, err))
        return false;

    OWNED(db_rows_close) struct db_rows rows = blocks_from(txn->db, from_seq);
    while (blocks_next(&rows, &block) && block.first_seq <= export->last_seq) {
        if (out->len >= size && block.first_seq > export->first_seq) {
            export->done_seq = block.first_seq - 1;
            return true;
        }
        if (!export_block(txn, &block, export, out, count, err))
            return false;
    }
    export->done_seq = export->last_seq;
    return db_rows_ok(&rows, err);
}

bool store_audit_fingerprint(struct store_txn *txn, int64_t seq, int64_t *out, struct err *err)
{
    int64_t first_seq = 0;
    struct block block;

    *out = 0;
    if (!block_find(txn->db, seq, &first_seq, err))
        return false;

    OWNED(db_rows_close) struct db_rows rows = blocks_from(txn->db, first_seq);
    if (blocks_next(&rows, &block)) {
        for (size_t i = 0; i < size_min(block.hash.len, 6); i++)
            *out = *out << 8 | block.hash.ptr[i];
    }
    return db_rows_ok(&rows, err);
}
