/* common/policy/question.h: what the files behind decide.h share. */
#pragma once
#include "common/policy/decide.h"

#define QUESTION_MAX_METHODS 8

/* What is learnt while the rules are tried. */
struct notes {
    struct findings findings;
    const struct rule *near_miss; /* would have allowed the request, but for a condition */
    size_t near_miss_held_count;
    const struct secret_host *unsignable; /* of an AWS secret that must not sign the request */
};

/* A request as the rules see it. */
struct question {
    const struct policy *sender; /* the token's */
    const struct policy *policy; /* the same, and then each ancestor's in turn */
    const struct policy_request *request;
    struct slice methods[QUESTION_MAX_METHODS]; /* its own, then each override */
    size_t method_count;
    char overrides[QUESTION_MAX_METHODS][METHOD_MAX_LEN];
    struct path_readings path;
    size_t path_work;
    struct notes *notes;
};

/* question.c */

/* Fills in methods and path, or refuses what no rule can allow. Call question_end in any case. */
MUST_USE bool question_read(struct question *question, struct err *err);

/* Frees its path and notes, and reports its work. */
void question_end(struct question *question);

/* Whether the request may be for that rule, under any of its methods and conditions aside. */
bool question_may_concern(const struct question *question, const struct rule *rule);

/* formats.c */

/* Whether one of the token's AWS secrets goes there; or with by_wildcard, does so by a wildcard. */
bool policy_is_aws_host(const struct policy *policy, const struct origin *origin, bool by_wildcard);

/* decide.c */

/* Read as widely as a denial is: some server might take the request for a match. */
bool rules_may_match(const struct rules *rules, const struct policy_request *request);

/* refusals.c: each fills err for the agent, and is false. */

bool refuse_by_denial(const struct question *question, const struct decision *decision,
                      struct err *err);
bool refuse_for_no_rule(const struct question *question, struct err *err);
bool refuse_by_narrowing(const struct question *question, struct err *err);
bool refuse_unreadable(const struct question *question, const struct rule *approval,
                       struct err *err);
bool refuse_for_path_work(const struct question *question, struct err *err);
bool refuse_foreign(const struct question *question, struct err *err);
bool refuse_ambiguous(const struct secret *one, const struct secret *other, struct err *err);
/* Rewords the refusal that an ancestor would have had. */
bool refuse_by_ancestor(struct err *err);
