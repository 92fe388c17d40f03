/* What must be read of a request before it can be decided. */
#include "common/policy/question.h"

bool policy_is_aws_host(const struct policy *policy, const struct origin *origin, bool by_wildcard)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        const struct secret *secret = policy->secrets[i];
        const struct secret_host *host =
            secret->kind == KIND_AWS ? secret_host_for(secret, origin) : NULL;

        if (host && (!by_wildcard || host->pattern.subdomains))
            return true;
    }
    return false;
}

static unsigned formats_of_rules(const struct question *question, const struct rules *rules)
{
    unsigned formats = 0;

    for (size_t i = 0; i < rules->count; i++) {
        /* The wide reading takes in the narrow one. */
        if ((rules->items[i].formats & ~formats) &&
            question_may_concern(question, &rules->items[i]))
            formats |= rules->items[i].formats;
    }
    return formats;
}

static unsigned formats_of_policy(const struct question *question, const struct policy *policy)
{
    unsigned formats = formats_of_rules(question, &policy->narrow);

    for (size_t i = 0; i < policy->secret_count; i++)
        formats |= formats_of_rules(question, &policy->secrets[i]->deny);
    for (size_t i = 0; i < policy->scope_count; i++)
        formats |= formats_of_rules(question, &policy->scopes[i]->allow) |
                   formats_of_rules(question, &policy->scopes[i]->approve) |
                   formats_of_rules(question, &policy->scopes[i]->deny);
    for (size_t i = 0; i < policy->granted.count; i++)
        formats |= formats_of_rules(question, &policy->granted.items[i].allow);
    return formats;
}

unsigned policy_formats(const struct policy *policy, const struct policy_request *request)
{
    struct question question = { .request = request };
    struct err err;
    unsigned formats = 0;

    if (question_read(&question, &err)) {
        const struct content content = policy_content(request);

        if (policy_is_aws_host(policy, request->origin, false))
            formats = FORMAT_BIT(FORMAT_AWS);
        for (; policy; policy = policy->parent)
            formats |= formats_of_policy(&question, policy);
        /* Most name their action in the head, and an upload must stream. */
        if ((formats & FORMAT_BIT(FORMAT_AWS)) && !aws_reads_body(&content))
            formats &= ~FORMAT_BIT(FORMAT_AWS);
    } else if (err.kind == &ERR_INTERNAL) {
        /* Otherwise it will be refused, but memory may be short only for now. */
        formats = FORMAT_BIT(FORMAT_COUNT) - 1;
    }
    question_end(&question);
    return formats;
}
