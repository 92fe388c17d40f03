#include "common/policy/decide.h"

#include "common/policy/question.h"
#include "common/policy/seen.h"

enum verdict {
    NO_RULE,
    DENIED,
    ALLOWED,
};

static const struct rule *find_denial(const struct question *question, const struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];

        if (!path_cannot_match(&rule->path, &question->path) &&
            question_may_concern(question, rule) &&
            rule_conditions_deny(rule, &question->notes->findings))
            return rule;
    }
    return NULL;
}

/* The rule that came closest has the most useful reason. */
static void note_near_miss(struct notes *notes, const struct rule *rule)
{
    if (notes->near_miss && notes->findings.held_count < notes->near_miss_held_count)
        return;
    notes->near_miss = rule;
    notes->near_miss_held_count = notes->findings.held_count;
}

static const struct rule *find_allowance(const struct question *question, const struct rules *rules,
                                         struct slice method)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];

        if (path_cannot_match(&rule->path, &question->path) ||
            !rule_allows(rule, method, question->request->origin, &question->path))
            continue;
        if (rule_conditions_allow(rule, &question->notes->findings))
            return rule;
        note_near_miss(question->notes, rule);
    }
    return NULL;
}

static bool is_denied(const struct question *question, struct decision *out)
{
    const struct policy *policy = question->policy;

    if (out->secret && (out->rule = find_denial(question, &out->secret->deny)))
        return true;
    for (size_t i = 0; i < policy->scope_count; i++) {
        const struct scope *scope = policy->scopes[i];
        if (scope_holds(scope, out->secret) && (out->rule = find_denial(question, &scope->deny))) {
            out->scope = scope;
            return true;
        }
    }
    return false;
}

static const struct rule *find_granted_to(const struct question *question,
                                          const struct policy *policy, const struct secret *secret,
                                          struct slice method)
{
    const struct rule *rule = NULL;

    /* Plain egress would be a way around the denials on that secret. */
    if (policy->granted.count && !secret &&
        policy_is_secret_host(policy, question->request->origin->host))
        return NULL;
    for (size_t i = 0; !rule && i < policy->granted.count; i++) {
        if (secret_id_is(policy->granted.items[i].secret_id, secret))
            rule = find_allowance(question, &policy->granted.items[i].allow, method);
    }
    return rule;
}

/* An ancestor's grant is its own: it counts only if each token below it was granted as much.
 * Otherwise a child with a wider scope would get the use of it. */
static const struct rule *find_granted(const struct question *question, const struct secret *secret,
                                       struct slice method)
{
    for (const struct policy *policy = question->sender;; policy = policy->parent) {
        const struct rule *rule = find_granted_to(question, policy, secret, method);

        if (!rule || policy == question->policy)
            return rule;
    }
}

static bool is_allowed(const struct question *question, struct slice method, bool with_foreign,
                       struct decision *out)
{
    const struct policy *policy = question->policy;
    const struct scope *holder = NULL;

    for (size_t i = 0; i < policy->scope_count; i++) {
        const struct scope *scope = policy->scopes[i];

        if (!scope_holds(scope, out->secret) || (with_foreign && !scope->pass_foreign))
            continue;
        holder = holder ? holder : scope;
        if ((out->rule = find_allowance(question, &scope->allow, method)) ||
            (out->rule = find_allowance(question, &scope->approve, method))) {
            out->scope = scope;
            return true;
        }
    }
    /* What was granted on a secret ends with the last scope that holds it. */
    if (!holder && (out->secret || with_foreign))
        return false;
    out->scope = holder;
    out->rule = find_granted(question, out->secret, method);
    return out->rule != NULL;
}

static bool may_go_to(const struct question *question, const struct secret *secret,
                      bool with_foreign)
{
    const struct secret_host *host = secret_host_for(secret, question->request->origin);
    struct notes *notes = question->notes;
    struct err ignored;

    /* Nothing is signed where someone else's credential passes. */
    if (!host || secret->kind != KIND_AWS ||
        (with_foreign && !question->request->has_placeholder) ||
        aws_check_signable(&notes->findings.content, host->pattern.subdomains, &ignored))
        return host != NULL;
    notes->unsignable = host;
    return false;
}

/* What the scopes that hold secret say; with NULL, those of plain egress. */
static enum verdict judge(const struct question *question, const struct secret *secret,
                          bool with_foreign, struct decision *out)
{
    *out = (struct decision){ .secret = secret };
    if (secret && !may_go_to(question, secret, with_foreign))
        return NO_RULE;
    if (is_denied(question, out))
        return DENIED;

    /* Backwards, so that the decision names the rule for the request's own method. */
    for (size_t i = question->method_count; i-- > 0;) {
        if (!is_allowed(question, question->methods[i], with_foreign, out)) {
            *out = (struct decision){ .secret = secret };
            return NO_RULE;
        }
    }
    return ALLOWED;
}

/* Finds the one secret whose scopes allow the request, else plain egress. */
static enum verdict choose(const struct question *question, bool with_foreign, struct decision *out,
                           const struct secret **rival)
{
    const struct policy_request *request = question->request;
    const struct policy *policy = question->policy;
    enum verdict best = NO_RULE;
    struct decision decision;

    *out = (struct decision){ 0 };
    for (size_t i = 0; i < policy->secret_count; i++) {
        if (request->has_placeholder && !(request->candidates >> i & 1))
            continue;
        enum verdict verdict = judge(question, policy->secrets[i], with_foreign, &decision);
        if (verdict == ALLOWED && best == ALLOWED)
            *rival = policy->secrets[i];
        if (verdict > best) {
            best = verdict;
            *out = decision;
        }
    }
    /* A placeholder in a slot asks for its secret: sent on unswapped, it would only leak. */
    if (best == ALLOWED || request->has_placeholder)
        return best;

    enum verdict verdict = judge(question, NULL, with_foreign, &decision);
    if (verdict <= best)
        return best;
    *out = decision;
    return verdict;
}

static bool passes_narrowing(const struct question *question, const struct secret *secret)
{
    const struct rules *narrow = &question->policy->narrow;

    question->notes->near_miss = NULL;
    for (size_t i = 0; narrow->count > 0 && i < question->method_count; i++) {
        if (!find_allowance(question, narrow, question->methods[i]) &&
            !find_granted(question, secret, question->methods[i]))
            return false;
    }
    return true;
}

/* Notes the first `approve` rule that may match. Each must be able to read the request. */
static bool check_approvals(const struct question *question, struct decision *out, struct err *err)
{
    const struct policy *policy = question->policy;
    struct findings *findings = &question->notes->findings;

    for (size_t i = 0; i < policy->scope_count; i++) {
        const struct scope *scope = policy->scopes[i];

        for (size_t j = 0; scope_holds(scope, out->secret) && j < scope->approve.count; j++) {
            const struct rule *rule = &scope->approve.items[j];

            if (!question_may_concern(question, rule) || !rule_conditions_deny(rule, findings))
                continue;
            if (!rule_conditions_can_read(rule, findings)) {
                *out = (struct decision){ .secret = out->secret };
                return refuse_unreadable(question, rule, err);
            }
            if (!out->approve_rule) {
                out->approve_scope = scope;
                out->approve_rule = rule;
            }
        }
    }
    return true;
}

/* From what the scopes say to what the token says. */
static bool conclude(const struct question *question, enum verdict verdict, struct decision *out,
                     struct err *err)
{
    if (verdict == DENIED)
        return refuse_by_denial(question, out, err);
    if (verdict == NO_RULE)
        return refuse_for_no_rule(question, err);
    if (passes_narrowing(question, out->secret))
        return check_approvals(question, out, err);
    *out = (struct decision){ 0 };
    return refuse_by_narrowing(question, err);
}

/* For one token, as if it had no parent. */
static bool answer(const struct question *question, struct decision *out, struct err *err)
{
    const struct policy_request *request = question->request;
    const struct secret *rival = NULL;
    enum verdict verdict = choose(question, request->has_foreign, out, &rival);

    if (verdict != ALLOWED && request->has_foreign) {
        verdict = choose(question, false, out, &rival);
        if (verdict == ALLOWED) {
            out->rule = NULL;
            return refuse_foreign(question, err);
        }
    }
    if (!conclude(question, verdict, out, err))
        return false;

    const struct secret *chosen = out->secret;
    out->narrowed_by = out->scope;
    out->inject = chosen && (request->has_placeholder || !request->has_foreign);
    if (!out->inject || !rival)
        return true;
    *out = (struct decision){ 0 };
    return refuse_ambiguous(chosen, rival, err);
}

/* The same, with the secret that a descendant has chosen. */
static bool answer_with(const struct question *question, const struct secret *secret,
                        struct decision *out, struct err *err)
{
    bool has_foreign = question->request->has_foreign;
    enum verdict verdict = judge(question, secret, has_foreign, out);

    if (verdict == NO_RULE && has_foreign && judge(question, secret, false, out) == ALLOWED) {
        out->rule = NULL;
        return refuse_foreign(question, err);
    }
    return conclude(question, verdict, out, err);
}

static void inherit_approval(const struct decision *ancestor, struct decision *out)
{
    if (out->approve_rule)
        return;
    out->approve_scope = ancestor->approve_scope;
    out->approve_rule = ancestor->approve_rule;
}

/* A child's credential is never wider than its ancestor's would be. */
static bool inherit_narrowing(const struct policy *ancestor, const struct scope *theirs,
                              struct decision *out, struct err *err)
{
    const struct scope *ours = out->narrowed_by;

    /* Only plain egress can be allowed by no scope. */
    if (!out->inject || !ours || !theirs || narrowing_within(ours->mint, theirs->mint))
        return true;
    for (size_t i = 0; i < ancestor->scope_count; i++) {
        if (ours->id[0] && strcmp(ancestor->scopes[i]->id, ours->id) == 0)
            return true;
    }
    if (narrowing_within(theirs->mint, ours->mint)) {
        out->narrowed_by = theirs;
        return true;
    }
    *out = (struct decision){ .refused_by_ancestor = true };
    err_set(err, &ERR_SCOPE_DENIED,
            "scope '%s' and an ancestor's scope '%s' narrow the credential in different ways",
            ours->name, theirs->name);
    return fail_hint(err, "Give the child a scope whose narrowing lies within its ancestor's.");
}

static bool ask_ancestor(const struct question *question, struct decision *out, struct err *err)
{
    struct decision theirs;

    question->notes->near_miss = NULL;
    bool allowed = answer_with(question, out->secret, &theirs, err);

    /* The ancestor cannot choose plain egress where a secret fits, so neither is that a way out. */
    if (allowed && !out->secret) {
        struct question as_theirs = *question;

        as_theirs.sender = question->policy;
        inherit_approval(&theirs, out);
        allowed = answer(&as_theirs, &theirs, err);
    }
    if (allowed) {
        inherit_approval(&theirs, out);
        return inherit_narrowing(question->policy, theirs.scope, out, err);
    }
    *out = theirs;
    out->refused_by_ancestor = true;
    return refuse_by_ancestor(err);
}

struct content policy_content(const struct policy_request *request)
{
    return (struct content){
        .host = request->origin ? request->origin->host : NULL,
        .method = request->method,
        .path = request->path,
        .query = request->query,
        .type = request->content_type,
        .body = request->body,
        .mcp_method = request->mcp_method,
        .mcp_name = request->mcp_name,
        .aws = request->aws,
        .is_coded = request->body_is_coded,
        .is_sketch = request->is_sketch,
        .is_websocket = slice_is(request->method, METHOD_WEBSOCKET),
    };
}

bool rules_may_match(const struct rules *rules, const struct policy_request *request)
{
    struct notes notes = { .findings.content = policy_content(request) };
    struct question question = { .request = request, .notes = &notes };
    struct err ignored;
    bool may = !question_read(&question, &ignored) || find_denial(&question, rules);

    question_end(&question);
    return may;
}

static bool decide_one(const struct policy *policy, const struct policy_request *request,
                       struct decision *out, struct err *err)
{
    struct notes notes = { .findings.content = policy_content(request) };
    struct question question = {
        .sender = policy, .policy = policy, .request = request, .notes = &notes
    };

    *out = (struct decision){ 0 };
    bool allowed = question_read(&question, err);

    notes.findings.content.overrides_method = question.method_count > 1;
    notes.findings.content.host_may_name_bucket = policy_is_aws_host(policy, request->origin, true);
    allowed = allowed && answer(&question, out, err);
    while (allowed && (question.policy = question.policy->parent))
        allowed = ask_ancestor(&question, out, err);
    if (question.path_work > PATH_MAX_WORK) {
        *out = (struct decision){ 0 };
        allowed = refuse_for_path_work(&question, err);
    }
    /* The path of a call to AWS says little, so its record names the action in any case. */
    if (allowed && request->seen && out->inject && out->secret->kind == KIND_AWS)
        findings_read(&notes.findings, FORMAT_AWS);
    if (allowed && request->seen)
        seen_describe(&notes.findings, out->rule, request->seen);
    question_end(&question);
    out->allowed = allowed;
    out->needs_approval = allowed && out->approve_rule;
    out->overrides_method = question.method_count > 1;
    return allowed;
}

/* git opens a push with a GET, and shows the reason for a refusal only then. So that GET must
 * also be allowed as the POST that it leads to. */
bool policy_decide(const struct policy *policy, const struct policy_request *request,
                   struct decision *out, struct err *err)
{
    const struct slice discovery = S("/info/refs");

    if (!decide_one(policy, request, out, err))
        return false;
    if (!slice_equal(request->query, S("?service=git-receive-pack")) ||
        !slice_ends(request->path, discovery))
        return true;

    OWNED(buf_free) struct buf path = BUF(request->path.len + KIB);
    struct policy_request push = *request;
    struct decision decision = { 0 };

    buf_add(&path, slice_head(request->path, request->path.len - discovery.len));
    buf_add(&path, S("/git-receive-pack"));
    push.seen = NULL;
    push.method = S("POST");
    push.path = buf_slice(&path);
    if (buf_ok(&path) ? decide_one(policy, &push, &decision, err) : fail_memory(err)) {
        if (decision.secret == out->secret) /* the server, too, wants the right to push by now */
            out->narrowed_by = decision.narrowed_by;
        return true;
    }
    *out = decision;
    return false;
}
