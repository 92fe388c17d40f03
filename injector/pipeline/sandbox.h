/* injector/pipeline/sandbox.h: a sandboxed run, as the requests from it see it. All that comes from
 * one sandbox is served by one thread. */
#pragma once
#include "common/policy/shape.h"
#include "injector/link/grant.h"

struct sandbox {
    size_t references;
    char id[ID_SIZE]; /* of the run, and of its token */
    char subject[SUBJECT_MAX_LEN + 1];
    char token[PLACEHOLDER_MAX_LEN + 1]; /* stands in for the proxy password */
    bool ended;
    struct share *share;
    struct allowance warnings;
};

/* grant is the run's, and string its string. Caller releases it; NULL without memory. */
MUST_USE struct sandbox *sandbox_make(const struct grant *grant, const char *string);

/* Another reference. Each takes NULL, which stands for the injector's own port. */
MUST_USE struct sandbox *sandbox_keep(struct sandbox *sandbox);
void sandbox_release(struct sandbox **sandbox);

/* Whether the token is one for use in this sandbox; or, if that is NULL, outside them all. */
bool sandbox_owns(const struct sandbox *sandbox, const struct fact *token);
