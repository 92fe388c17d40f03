#include "common/audit/verdict.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/encoding.h"

json_t *checkpoint_to_json(const struct checkpoint *checkpoint, const struct signer *signer)
{
    char hash[AUDIT_HASH_TEXT_SIZE], signature[2 * crypto_sign_BYTES + 1];

    head_format(&checkpoint->head, hash);
    sodium_bin2hex(signature, sizeof(signature), checkpoint->signature, crypto_sign_BYTES);
    return json_pack("{sI ss ss ss}", "seq", (json_int_t)checkpoint->head.seq, "hash", hash,
                     "key_id", signer->id, "signature", signature);
}

bool checkpoint_read(const json_t *document, const struct signer *signer, struct head *out,
                     struct err *err)
{
    uint8_t signature[crypto_sign_BYTES];

    out->seq = json_integer_value(json_object_get(document, "seq"));
    if (out->seq < 1 || out->seq > COUNTER_MAX ||
        !hex_to_bytes(json_slice(json_object_get(document, "hash")), out->hash, HASH_SIZE) ||
        !hex_to_bytes(json_slice(json_object_get(document, "signature")), signature,
                      sizeof(signature))) {
        err_set(err, &ERR_INVALID, "a checkpoint has a 'seq', a 'hash' and a 'signature'");
        return fail_hint(err, "Give what 'locum audit checkpoint' printed.");
    }
    if (head_is_signed(out, signer, slice_make(signature, sizeof(signature))))
        return true;
    err_set(err, &ERR_INVALID, "the checkpoint is not signed by the key %s", signer->id);
    return fail_hint(err, "It was edited, or it is another log's: compare its 'key_id'.");
}

void verdict_blame(struct audit_verdict *verdict, const char *problem)
{
    snprintf(verdict->problem, sizeof(verdict->problem), "event %" PRId64 " %s",
             verdict->good.seq + 1, problem);
}

static bool contradicts_checkpoint(const struct audit_verdict *verdict, const struct head *head)
{
    return head->seq > 0 && head->seq == verdict->checkpoint.seq &&
           !head_equal(head, &verdict->checkpoint);
}

bool verdict_start(struct audit_verdict *verdict, const struct head *previous, struct err *err)
{
    verdict->first_seq = previous->seq + 1;
    verdict->good = *previous;
    if (contradicts_checkpoint(verdict, previous))
        verdict_blame(verdict, "does not follow from the checkpoint: the log was rewritten");
    if (verdict->checkpoint.seq == 0 || verdict->checkpoint.seq >= previous->seq)
        return true;
    err_set(err, &ERR_INVALID,
            "the checkpoint is of event %" PRId64 ", and these events start at %" PRId64,
            verdict->checkpoint.seq, verdict->first_seq);
    return fail_hint(err, "Use a later checkpoint, or check an export that reaches back to it.");
}

void verdict_follow(struct audit_verdict *verdict, struct slice line, struct slice mark)
{
    struct head head = verdict->good;
    const char *problem = head_follow(&head, line, mark);

    if (problem)
        verdict_blame(verdict, problem);
    else if (contradicts_checkpoint(verdict, &head))
        verdict_blame(verdict, "is not the checkpoint's: the log was rewritten at or before it");
    else
        verdict->good = head;
}

void verdict_finish(struct audit_verdict *verdict)
{
    char problem[96];

    if (!verdict_is_ok(verdict) || verdict->checkpoint.seq <= verdict->good.seq)
        return;
    snprintf(problem, sizeof(problem),
             "is missing: the tail was cut, since the checkpoint is of event %" PRId64,
             verdict->checkpoint.seq);
    verdict_blame(verdict, problem);
}

json_t *verdict_to_json(const struct audit_verdict *verdict)
{
    bool ok = verdict_is_ok(verdict);
    char head[AUDIT_HASH_TEXT_SIZE];

    head_format(&verdict->good, head);
    /* clang-format off */
    return json_pack("{sb sI sI sI ss ss ss so ss?}",
        "ok", ok,
        "events", (json_int_t)(verdict->good.seq + 1 - verdict->first_seq),
        "first_seq", (json_int_t)verdict->first_seq,
        "last_seq", (json_int_t)verdict->good.seq,
        "head", head,
        "key_id", verdict->signer.id,
        "public_key", verdict->signer.public_hex,
        "first_bad_seq", ok ? json_null() : json_integer(verdict->good.seq + 1),
        "problem", ok ? NULL : verdict->problem);
    /* clang-format on */
}
