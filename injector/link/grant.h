/* injector/link/grant.h: what the broker has said of one credential. It stays on one thread. */
#pragma once
#include "common/policy/decide.h"
#include "common/policy/shape.h"
#include "injector/limits/share.h"
#include "injector/link/facts.h"
#include "injector/net/loop.h"

struct ancestor {
    struct fact *token;
    struct fact *scopes[POLICY_MAX_SCOPES];
    size_t scope_count;
    struct policy policy;
};

struct grant {
    size_t references;
    bool pending; /* nothing below is set yet */
    struct list waiters;

    const struct err_kind *refusal;  /* NULL if the token is live */
    struct fact *token;              /* also for one that is expired or revoked */
    struct fact **scopes, **secrets; /* the secrets are those of its ancestors too */
    const struct needles **needles;  /* one set for each secret */
    size_t scope_count, secret_count;
    struct ancestor *ancestors; /* its parent first */
    size_t ancestor_count;
    struct share *share;   /* of its family; NULL unless the token is live */
    bool is_limited;       /* each request must be paid for, whatever its scopes say */
    int64_t expires_at_ms; /* wall time */

    /* If the credential is a placeholder, and not the token's own string: */
    bool is_placeholder;
    size_t secret, part; /* secret is secret_count if the token no longer reaches it */

    /* For the cache. */
    struct list link;
    int64_t used_at_ms, looked_at_ms;
    char credential[];
};

/* Whether text could be a token or a placeholder. Nothing else is worth a look-up. */
bool could_be_credential(struct slice text);

/* It is pending. Caller releases it; NULL without memory, or if credential has a zero byte. */
MUST_USE struct grant *grant_make(struct slice credential);
void grant_release(struct grant **grant);

/* From an answer to /link/v1/resolve. It shares what is in facts. A failure leaves it empty. */
MUST_USE bool grant_read(struct grant *grant, struct map *facts, const json_t *answer,
                         struct err *err);

/* False if the problem is no verdict on the credential. */
MUST_USE bool grant_read_refusal(struct grant *grant, const json_t *problem);

/* Defers task when the answer has come. task_cancel withdraws it. */
void grant_await(struct grant *grant, struct task *task);

/* Some part of it has changed since it was read. */
bool grant_is_stale(const struct grant *grant);

/* Stale, or past its expiry: either way the broker must be asked again. */
bool grant_is_worn_out(const struct grant *grant, int64_t wall_ms);

/* Whether ids has an ancestor, or an ancestor's scope on secret, which is NULL for egress. */
bool grant_ancestry_has(const struct grant *grant, const struct map *ids,
                        const struct secret *secret);

/* *out borrows from grant. */
void grant_policy(const struct grant *grant, struct policy *out);

/* Of its family's first token. It must have a token. */
const char *grant_root_id(const struct grant *grant);

/* If text has a value of its secrets, it becomes a masked copy. grant may be NULL. False without
 * memory. */
MUST_USE bool grant_mask_values(const struct grant *grant, struct slice *text, struct arena *arena);
