/* injector/link/grants.h: what the broker has said of each credential. One cache to a thread, so
 * a request that finds its grant here takes no lock, makes no call and parses nothing. */
#pragma once
#include "common/policy/decide.h"
#include "common/policy/shape.h"
#include "injector/limits/share.h"
#include "injector/link/calls.h"
#include "injector/link/facts.h"
#include "injector/link/lease.h"

#define GRANTS_MAX 250000 /* in one thread */

struct grants {
    struct loop *loop;
    struct link_lanes *lanes;
    struct map by_credential, facts;
    int64_t counter;     /* of the latest news */
    struct list settled; /* all that are not pending, the longest since a look first */
    size_t limit;        /* past it, each answer evicts one */
};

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
    size_t scope_count, secret_count;
    struct ancestor *ancestors; /* its parent first */
    size_t ancestor_count;
    struct share *share;   /* of its family; NULL unless the token is live */
    bool is_limited;       /* each request must be paid for, whatever its scopes say */
    int64_t expires_at_ms; /* wall time */

    /* If the credential is a placeholder, and not the token's own string: */
    bool is_placeholder;
    size_t secret, part; /* secret is secret_count if the token no longer reaches it */

    struct list link;
    int64_t used_at_ms, looked_at_ms;
    char credential[];
};

void grants_init(struct grants *grants, struct loop *loop, struct link_lanes *lanes);
void grants_free(struct grants *grants);

/* Whether text could be a token or a placeholder. Nothing else is worth a look-up. */
bool could_be_credential(struct slice text);

/* The grant, which the caller releases; NULL if the injector is overloaded. If it is pending, give
 * it a task with grant_await. party is in whose turn the broker is asked, if it has to be. */
MUST_USE struct grant *grants_get(struct grants *grants, struct slice credential,
                                  const void *party);
void grant_release(struct grant **grant);

/* An answer that is at hand, borrowed until the loop turns; or NULL. It may be stale. */
const struct grant *grants_peek(const struct grants *grants, struct slice credential);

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

void grants_apply(struct grants *grants, const struct news *news);

/* Call often. It looks at each grant every few seconds, and drops what is stale or unused, and with
 * that the values in it. */
void grants_tidy(struct grants *grants);
