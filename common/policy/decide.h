/* common/policy/decide.h: the one decision function, behind both the injector and `explain`.
 * It is pure: no clock, no store, no network and no secret's value. */
#pragma once
#include "common/policy/granted.h"
#include "common/policy/scope.h"

#define POLICY_MAX_SCOPES 64
#define POLICY_MAX_ANCESTORS 4

/* All that one token may do. Everything is borrowed. */
struct policy {
    const struct scope *scopes[POLICY_MAX_SCOPES];
    size_t scope_count;
    /* Those that the scopes hold, once each. A child lists its ancestors' too, in their order: it
     * cannot use them, but their hosts must not become ordinary ones to it. */
    const struct secret *secrets[POLICY_MAX_SCOPES];
    size_t secret_count;
    struct rules narrow; /* the token's own `allow`: if there are any, one must match too */
    struct granted granted;
    const struct policy *parent; /* must allow the request too, with the same secret */
};

/* Zeroed but for the first four, it is a request with empty slots. */
struct policy_request {
    struct slice method;
    const struct origin *origin;
    struct slice path, query;      /* as sent */
    const struct slice *overrides; /* the values of method-override headers */
    size_t override_count;
    struct aws_headers aws;
    bool has_placeholder; /* a slot holds one of the token's strings, which may stand for… */
    uint64_t candidates;  /* …these secrets: bit i is policy.secrets[i] */
    bool has_foreign;     /* it carries someone else's credential */
    /* For conditions. The body may be left empty if policy_formats gives none. */
    struct slice body;
    struct slice content_type; /* empty if there are several headers */
    bool body_is_coded;        /* it has a Content-Encoding */
    bool is_sketch;            /* this and the next are as in struct content */
    struct slice mcp_method, mcp_name;
    struct buf *seen; /* may be NULL; if it is allowed, gets what seen_describe writes */
    size_t *work;     /* may be NULL; the steps of each comparison with rules are added there */
};

/* Points into the policy. On a refusal, these name the denial that matched, if one did. */
struct decision {
    const struct scope *scope;   /* NULL for a secret's denial, and for some granted egress */
    const struct secret *secret; /* NULL for plain egress */
    const struct rule *rule;
    bool allowed, overrides_method;
    bool refused_by_ancestor;
    /* Allowed, but only once a person agrees. The rule may be an ancestor's. */
    bool needs_approval;
    const struct scope *approve_scope;
    const struct rule *approve_rule;
    /* The scope whose narrowing the credential gets. It may be an ancestor's. */
    const struct scope *narrowed_by;
    bool inject; /* false also where a foreign credential passes in the secret's place */
};

/* The formats in which policy_decide must read the body, as FORMAT_BITs: none unless a rule with a
 * condition could apply, or the body names an AWS action. It does not look at the body itself. */
unsigned policy_formats(const struct policy *policy, const struct policy_request *request);

/* Borrows from request. */
struct content policy_content(const struct policy_request *request);

/* True if the request may go, perhaps after approval. Otherwise err is the refusal, fit to show
 * the agent. An `approve` rule allows what it certainly matches, and holds all that it may match.
 */
MUST_USE bool policy_decide(const struct policy *policy, const struct policy_request *request,
                            struct decision *out, struct err *err);

bool policy_is_secret_host(const struct policy *policy, const char *host);

/* The scope that lets origin be tunnelled unread, or NULL. Never for a host of a secret, and
 * only if each ancestor has that tunnel too. */
const struct scope *policy_tunnel(const struct policy *policy, const struct origin *origin);
