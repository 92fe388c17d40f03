/* injector/limits/share.h: what one family of tokens holds of the injector, on all threads.
 * Children count with their first token, or each would multiply its share. */
#pragma once
#include "common/allowance.h"
#include "common/id.h"

/* How much of something is in use. Zeroed, none is. */
struct usage {
    atomic_size_t amount;
};

/* False, and nothing is taken, if that would pass limit. */
MUST_USE bool usage_take(struct usage *usage, size_t amount, size_t limit);
void usage_give(struct usage *usage, size_t amount);

struct share {
    atomic_size_t references;
    struct usage requests, connections, unread_responses, body_bytes;
    struct allowance refusal_records, crowded_records, certificates, decisions;
    char root_id[ID_SIZE];
};

/* Takes a lock. Caller releases it; NULL without memory. */
MUST_USE struct share *share_of(const char *root_id);

/* Another reference. Only the release of the last takes a lock. */
MUST_USE struct share *share_keep(struct share *share);
void share_release(struct share **share);
