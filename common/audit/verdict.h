/* common/audit/verdict.h: what a check of the audit log is held to, and what it finds. */
#pragma once
#include "common/audit/head.h"
#include "common/json.h"

/* A signed head, kept away from the store. */
struct checkpoint {
    struct head head;
    uint8_t signature[crypto_sign_BYTES];
};

/* Caller owns it; NULL without memory. */
MUST_USE json_t *checkpoint_to_json(const struct checkpoint *checkpoint,
                                    const struct signer *signer);

/* Fails unless signer signed it. */
MUST_USE bool checkpoint_read(const json_t *document, const struct signer *signer, struct head *out,
                              struct err *err);

struct audit_verdict {
    struct signer signer;
    struct head checkpoint; /* its seq is 0 if there is none */
    int64_t first_seq;
    struct head good;  /* the last event with nothing wrong up to it */
    char problem[256]; /* with the one after that, in a sentence that names it; or empty */
};

static inline bool verdict_is_ok(const struct audit_verdict *verdict)
{
    return verdict->problem[0] == '\0';
}

/* problem follows "event N". */
void verdict_blame(struct audit_verdict *verdict, const char *problem);

/* Starts after that head. Fails if the checkpoint is before it, and so could prove nothing. */
MUST_USE bool verdict_start(struct audit_verdict *verdict, const struct head *previous,
                            struct err *err);

/* Takes the next event, or blames it. */
void verdict_follow(struct audit_verdict *verdict, struct slice line, struct slice mark);

/* For when there are no more events. */
void verdict_finish(struct audit_verdict *verdict);

/* Caller owns it; NULL without memory. */
MUST_USE json_t *verdict_to_json(const struct audit_verdict *verdict);
