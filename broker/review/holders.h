/* broker/review/holders.h: who is behind each token, and the counts of tokens by that.
 *
 * A request's record names only its token, which may be older than the log. So the rest comes from
 * the token's row, through a cache of bounded size. */
#pragma once
#include "broker/review/tally.h"
#include "common/id.h"
#include "store/store.h"

enum token_count {
    COUNT_ISSUED,
    COUNT_CARRIED_OVER,
    COUNT_ALLOWED,
    COUNT_REFUSED,
};

enum grouping {
    BY_ALL,
    BY_ACTOR,
    BY_SUBJECT,
    BY_REASON,
    BY_SCOPE, /* last, since a token may have several */
    GROUPING_COUNT,
};

/* Of a token whose row is gone or damaged, only that and its rows are known. */
struct holder {
    struct slice actor, scopes; /* JSON text */
    struct tally_row *rows[BY_SCOPE];
    bool is_gone, is_damaged, is_child;
    /* Of its family's first token: */
    const char *identity_id; /* NULL for the daemon's own user */
    const char **scope_ids;
    size_t scope_count;
    int64_t issued_at_ms;
};

struct holders {
    struct tally tallies[GROUPING_COUNT];
    struct map by_id;
    struct arena arena;
    size_t size;
};

void holders_init(struct holders *holders);
void holders_free(struct holders *holders);

/* *out is valid until the next call. */
MUST_USE bool holders_find(struct holders *holders, struct store_txn *txn, struct slice token_id,
                           const struct holder **out, struct err *err);

/* count is COUNT_ISSUED or COUNT_CARRIED_OVER. */
MUST_USE bool holders_count_token(struct holders *holders, const struct holder *holder,
                                  enum token_count count, struct err *err);

/* scope is the JSON text of the one that decided the request. */
MUST_USE bool holders_count_request(struct holders *holders, const struct holder *holder,
                                    bool allowed, struct slice scope, struct err *err);

/* Sets the report's `tokens`. */
MUST_USE bool holders_write(const struct holders *holders, size_t limit, json_t *report,
                            struct err *err);
