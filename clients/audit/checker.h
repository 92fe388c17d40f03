/* clients/audit/checker.h: checks an export with the public key alone, in bounded memory. */
#pragma once
#include "common/audit/verdict.h"

struct checker {
    struct audit_verdict verdict;
    int64_t line_number, bad_line_number; /* from 1; the second is 0 unless a line is to blame */

    enum {
        CHECKER_AT_START,
        CHECKER_LOST, /* the first line is not the export's first, so its last must say which is */
        CHECKER_INSIDE,
        CHECKER_AT_END,
    } state;
    int64_t first_seq;  /* of the export in hand, since several may be joined; if lost, a guess */
    struct head proved; /* as of the last signature */
    enum {
        CHECKER_UNREAD,
        CHECKER_UTF8,
        CHECKER_UTF16_LE,
        CHECKER_UTF16_BE,
    } encoding;
    struct buf undecoded, line, event;
};

/* checkpoint may be NULL. Call checker_free afterwards. */
void checker_init(struct checker *checker, const struct signer *signer,
                  const struct head *checkpoint);
void checker_free(struct checker *checker);

/* These fail if the file is not one that could be checked. A broken export is a verdict, and once
 * there is one, more bytes change nothing. */
MUST_USE bool checker_feed(struct checker *checker, struct slice bytes, struct err *err);
MUST_USE bool checker_finish(struct checker *checker, struct err *err);

/* The last event that a signature proves. Marks alone vouch for those between it and a break, and
 * anyone can compute marks. */
int64_t checker_signed_seq(const struct checker *checker);
