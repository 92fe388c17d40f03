/* The words in which a decision refuses. */
#include <stdio.h>

#include "common/policy/question.h"

#define SHOWN_PATH_MAX_LEN 160
#define SHOWN_RULE_MAX_LEN 140
#define ASK_HINT "Ask an admin, or propose a rule at $LOCUM_AGENT_URL/asks."

static bool refuse(const struct question *question, const char *why, struct err *err)
{
    const struct policy_request *request = question->request;
    struct slice method = question->methods[question->method_count - 1];
    char origin[ORIGIN_TEXT_SIZE];

    origin_format(request->origin, origin);
    return fail(err, &ERR_SCOPE_DENIED, "%.*s%s%.*s %.100s%.*s%s %s", SLICE_ARG(request->method),
                question->method_count > 1 ? " as " : "",
                SLICE_ARG(question->method_count > 1 ? method : S("")), origin,
                SLICE_ARG(slice_head(request->path, SHOWN_PATH_MAX_LEN)),
                request->path.len > SHOWN_PATH_MAX_LEN ? "..." : "", why);
}

static void add_reason(const struct question *question, struct err *err)
{
    size_t len = strlen(err->message);
    snprintf(err->message + len, sizeof(err->message) - len, ": %s",
             question->notes->findings.reason);
}

static void add_near_miss(const struct question *question, struct err *err)
{
    struct notes *notes = question->notes;

    if (notes->near_miss && !rule_conditions_allow(notes->near_miss, &notes->findings))
        add_reason(question, err);
}

static const char *cut_mark(const struct rule *rule)
{
    return strlen(rule->text) > SHOWN_RULE_MAX_LEN ? "..." : "";
}

bool refuse_by_denial(const struct question *question, const struct decision *decision,
                      struct err *err)
{
    char why[256];

    snprintf(why, sizeof(why), "is denied by the rule '%.*s%s' of the %s '%s'", SHOWN_RULE_MAX_LEN,
             decision->rule->text, cut_mark(decision->rule), decision->scope ? "scope" : "secret",
             decision->scope ? decision->scope->name : decision->secret->name);
    refuse(question, why, err);
    if (decision->rule->condition_count &&
        rule_conditions_deny(decision->rule, &question->notes->findings))
        add_reason(question, err);
    if (decision->scope)
        return fail_hint(err,
                         "If it is needed, an admin can change that with `locum scope edit %s`.",
                         decision->scope->name);
    return fail_hint(err,
                     "That binds every scope. If it is needed, an admin can lift it with "
                     "`locum secret rotate %s --lift RULE`.",
                     decision->secret->name);
}

bool refuse_for_no_rule(const struct question *question, struct err *err)
{
    const struct policy *policy = question->policy;
    const struct notes *notes = question->notes;
    OWNED(buf_free) struct buf names = BUF(160);

    if (notes->unsignable &&
        !aws_check_signable(&notes->findings.content, notes->unsignable->pattern.subdomains, err))
        return false;
    for (size_t i = 0; i < policy->scope_count; i++)
        buf_printf(&names, "%s%s", i ? ", " : "", policy->scopes[i]->name);
    refuse(question,
           question->request->has_placeholder
               ? "is allowed by no scope that holds this placeholder's secret"
               : "is allowed by none of the token's scopes",
           err);
    add_near_miss(question, err);
    return fail_hint(err, "The token has: %.*s%s. " ASK_HINT,
                     SLICE_ARG(names.len ? buf_slice(&names) : S("no scopes")),
                     buf_ok(&names) ? "" : " and more");
}

bool refuse_foreign(const struct question *question, struct err *err)
{
    const struct policy *policy = question->policy;
    const struct origin *origin = question->request->origin;
    OWNED(buf_free) struct buf where = BUF(KIB);

    for (size_t i = 0; i < policy->secret_count && where.len == 0; i++) {
        const struct secret_host *host = secret_host_for(policy->secrets[i], origin);
        if (host)
            slot_describe(&host->slots[0], &where);
    }
    err_set(
        err, &ERR_FOREIGN_CREDENTIAL,
        "the request to %s carries a credential that is not this token's placeholder in its slot",
        origin->host);
    return fail_hint(err,
                     "Put the placeholder in %.*s. To let other credentials through, an admin can "
                     "set --foreign-credentials pass on the scope.",
                     SLICE_ARG(slice_head(buf_slice(&where), 200)));
}

bool refuse_ambiguous(const struct secret *one, const struct secret *other, struct err *err)
{
    err_set(err, &ERR_AMBIGUOUS_CREDENTIAL, "both '%s' and '%s' could be used for this request",
            one->name, other->name);
    return fail_hint(err, "Send the placeholder of the secret that is meant.");
}

bool refuse_by_narrowing(const struct question *question, struct err *err)
{
    refuse(question, "is outside the rules that this token was narrowed to", err);
    add_near_miss(question, err);
    return fail_hint(err, "Its --allow is too narrow. " ASK_HINT);
}

bool refuse_unreadable(const struct question *question, const struct rule *approval,
                       struct err *err)
{
    char why[256];

    snprintf(why, sizeof(why), "cannot be judged by the approve rule '%.*s%s'", SHOWN_RULE_MAX_LEN,
             approval->text, cut_mark(approval));
    refuse(question, why, err);
    add_reason(question, err);
    return fail_hint(err,
                     "A person cannot approve what cannot be read. Send it in a plainer form.");
}

bool refuse_for_path_work(const struct question *question, struct err *err)
{
    refuse(question, "takes too long to compare with the token's rules", err);
    return fail_hint(err, "Send a shorter or plainer path, or use rules with fewer wildcards.");
}

bool refuse_by_ancestor(struct err *err)
{
    if (err->kind == &ERR_INTERNAL)
        return false;
    err_add_context(err, "for a token that this one descends from");
    return fail_hint(err, "A child never gets more than its ancestors. That one needs it first.");
}
