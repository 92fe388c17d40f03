/* The checker of exports says the same however the bytes are cut up, and accepts no event but those
 * that were signed. The input is either a file, or edits to a good export. */
#include "clients/audit/checker.h"
#include "common/audit/export_line.h"
#include "common/encoding.h"
#include "fuzz.h"

#define EVENTS 4

struct outcome {
    bool checked;
    struct audit_verdict verdict;
};

static struct signer signer;
static struct head signed_head;
static struct buf good = { .limit = MIB };

static void make_export(void)
{
    uint8_t seed[crypto_sign_SEEDBYTES] = { 0 }, key[crypto_sign_SECRETKEYBYTES];
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];

    crypto_sign_seed_keypair(public_key, key, seed);
    signer_set(&signer, public_key);
    for (int seq = 1; seq <= EVENTS; seq++) {
        struct line_proof proof = { .is_first = seq == 1,
                                    .is_signed = seq % 2 == 0,
                                    .is_last = seq == EVENTS,
                                    .first_seq = 1 };
        char event[64];

        snprintf(event, sizeof(event), "{\"seq\":%d,\"time\":\"\",\"type\":\"request\"}", seq);
        head_advance(&signed_head, slice_of(event));
        memcpy(proof.mark, signed_head.hash, MARK_SIZE);
        REQUIRE(hex_to_bytes(slice_of(signer.id), proof.key_id, sizeof(proof.key_id)));
        head_sign(&signed_head, key, proof.signature);
        range_sign(1, &signed_head, key, proof.range_signature);
        export_line_write(slice_of(event), &proof, &good);
    }
}

static struct outcome check(struct slice file, size_t piece)
{
    OWNED(checker_free) struct checker checker = { 0 };
    struct err err;
    bool ok = true;

    checker_init(&checker, &signer, NULL);
    for (; ok && file.len > 0; file = slice_skip(file, piece))
        ok = checker_feed(&checker, slice_head(file, piece), &err);
    ok = ok && checker_finish(&checker, &err);
    return (struct outcome){ ok, checker.verdict };
}

/* Each edit is a place in two bytes, how many bytes to drop there, and one to add unless it is 0.
 */
static void apply_edits(struct slice edits, struct buf *out)
{
    struct slice rest = buf_slice(&good);

    while (edits.len > 0) {
        size_t kept = take_byte(&edits);

        kept += (size_t)take_byte(&edits) << 8;
        buf_add(out, slice_head(rest, kept));
        rest = slice_skip(rest, kept + take_byte(&edits));

        uint8_t added = take_byte(&edits);
        if (added)
            buf_add_byte(out, added);
    }
    buf_add(out, rest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(buf_free) struct buf edited = BUF(4 * MIB);
    struct slice file = fuzz_input(data, size);
    uint8_t choice = take_byte(&file);

    if (good.len == 0) {
        make_export();
        struct outcome untouched = check(buf_slice(&good), 1);
        REQUIRE(untouched.checked && verdict_is_ok(&untouched.verdict));
    }
    if (choice % 2) {
        apply_edits(file, &edited);
        file = buf_slice(&edited);
    }

    struct outcome whole = check(file, file.len), in_pieces = check(file, 1 + choice / 2U);
    bool accepted = whole.checked && verdict_is_ok(&whole.verdict);

    REQUIRE(accepted == (in_pieces.checked && verdict_is_ok(&in_pieces.verdict)));
    if (whole.checked && in_pieces.checked)
        REQUIRE(strcmp(whole.verdict.problem, in_pieces.verdict.problem) == 0);
    if (accepted)
        REQUIRE(whole.verdict.first_seq == 1 && head_equal(&whole.verdict.good, &signed_head));
    return 0;
}
