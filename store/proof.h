/* store/proof.h: proving the audit log, exporting it with its proof, and pruning it.
 * See docs/audit-proof.md. */
#pragma once
#include "common/audit/verdict.h"
#include "store/anchor.h"
#include "store/rows.h"

/* The two ends of the log. Reading them checks nothing in between. */
struct audit_ends {
    struct signer signer;
    struct audit_anchor anchor;
    int64_t oldest_ms; /* the earliest time in the first block; -1 if there is none */
    int64_t last_seq;
    bool is_head_intact;
    struct checkpoint checkpoint; /* of the head, if that is intact */
};

MUST_USE bool store_audit_ends(struct store_txn *txn, struct audit_ends *out, struct err *err);

/* Zeroed, it checks the whole log. */
struct audit_check {
    const json_t *checkpoint; /* or NULL */
    int64_t cursor;           /* the `next` of the part before, or 0 */
    size_t limit;             /* a part ends with the block that has this many events; 0: none */
};

/* A broken log is a verdict, not a failure. *next is 0 once the verdict is final. */
MUST_USE bool store_audit_check(struct store *store, const struct audit_check *check,
                                struct audit_verdict *out, int64_t *next, struct err *err);

struct audit_export {
    int64_t first_seq, last_seq;
    int64_t done_seq; /* first_seq - 1 at first, and last_seq at the end */
};

/* Appends the next lines, with their proof, until out has size bytes, and adds to *count. The
 * events of a broken log are exported as they are, so that a check names the same one. */
MUST_USE bool store_audit_export(struct store_txn *txn, struct audit_export *export, size_t size,
                                 struct buf *out, int64_t *count, struct err *err);

/* A number that changes if a restore replaces that event. */
MUST_USE bool store_audit_fingerprint(struct store_txn *txn, int64_t seq, int64_t *out,
                                      struct err *err);

/* Zeroed but for the first two, it is ready. */
struct audit_pruning {
    int64_t before_ms;
    bool dry_run;

    bool is_done;
    int64_t events, tokens;
    char token_cursor[STORE_CURSOR_SIZE];
    struct head cut; /* the last event that is gone, or would be */
};

/* Removes some of the oldest blocks whose events are all before that time, in one short commit with
 * its event; after the last of them, some of the tokens that had ended by then. Call it until
 * is_done. It stops at a break, with ERR_STORE_DAMAGED. */
MUST_USE bool store_audit_prune(struct store *store, struct audit_pruning *pruning,
                                const struct store_actor *actor, struct err *err);
