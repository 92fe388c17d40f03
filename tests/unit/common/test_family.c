/* Approvals, granted rules and ancestors in the decision function. */
#include <stdio.h>

#include "common/policy/decide.h"
#include "tests/unit/check.h"

#define SECRET_COUNT 2
#define MAX_SCOPES 3
#define GENERATIONS 3

static const char *const SECRETS[SECRET_COUNT] = {
    "{'id':'a','name':'a','hosts':[{'host':'h'}],'deny':['h/keys']}",
    "{'id':'b','name':'b','hosts':[{'host':'h'},{'host':'g'}]}",
};

/* tokens[0] is the root, and each of the others is the child of the one before. */
struct family {
    struct secret *secrets[SECRET_COUNT];
    struct scope *scopes[GENERATIONS][MAX_SCOPES];
    struct policy tokens[GENERATIONS];
    size_t count;
    struct arena arena;
};

static void family_free(struct family *family)
{
    for (size_t i = 0; i < SECRET_COUNT; i++)
        secret_free(&family->secrets[i]);
    for (size_t i = 0; i < family->count; i++) {
        for (size_t j = 0; j < MAX_SCOPES; j++)
            scope_free(&family->scopes[i][j]);
    }
    arena_free(&family->arena);
}

/* text has `scopes`, and may have `allow` and `granted`. */
static const struct policy *add_token(struct family *family, const char *text)
{
    OWNED(json_release) json_t *token = json_from(text);
    const json_t *scopes = json_object_get(token, "scopes");
    size_t level = family->count++;
    struct policy *policy = &family->tokens[level];
    struct err err;

    for (size_t i = 0; i < SECRET_COUNT; i++) {
        OWNED(json_release) json_t *secret = json_from(SECRETS[i]);

        if (level == 0)
            assert_succeeds(secret_parse(secret, &family->secrets[i], &err));
        policy->secrets[policy->secret_count++] = family->secrets[i];
    }
    for (size_t i = 0; i < json_array_size(scopes); i++) {
        json_t *scope = json_array_get(scopes, i);

        assert_int_equal(json_object_set_new(scope, "name", json_string("s")), 0);
        assert_succeeds(scope_parse(scope, &family->scopes[level][i], &err));
        policy->scopes[policy->scope_count++] = family->scopes[level][i];
    }
    assert_succeeds(rules_parse(token, "allow", &family->arena, &policy->narrow, &err));
    assert_succeeds(granted_parse(token, &family->arena, &policy->granted, &err));
    policy->parent = level ? policy - 1 : NULL;
    return policy;
}

/* "allow", "hold", or the refusal's words, which last as long as err. */
static const char *outcome(const struct policy *policy, const char *method, const char *address,
                           const char *body, struct err *err)
{
    struct decision decision;
    struct url url;

    assert_true(url_parse(slice_of(address), &url, err));

    struct policy_request request = { .method = slice_of(method),
                                      .origin = &url.origin,
                                      .path = url.path,
                                      .query = url.query,
                                      .content_type = S("application/json") };
    if (policy_formats(policy, &request))
        request.body = slice_of(body);
    if (!policy_decide(policy, &request, &decision, err))
        return err->message;
    return decision.needs_approval ? "hold" : "allow";
}

struct example {
    const char *method, *url, *expected, *body;
};

static void check_examples(const struct policy *policy, const struct example *examples)
{
    for (; examples->method; examples++) {
        struct err err;
        const char *got = outcome(policy, examples->method, examples->url, examples->body, &err);
        bool is_refusal = got == err.message && strchr(examples->expected, ' ');

        if (!is_refusal || !strstr(got, examples->expected))
            assert_string_equal(got, examples->expected);
    }
}

#define EXAMPLES(...) ((const struct example[]){ __VA_ARGS__, { 0 } })
#define QUERY(text) "{\"query\":\"" text "\"}"
#define NO_RULE "allowed by none"
#define ANCESTOR "descends from"

static void deny_beats_approve_beats_allow(void **state)
{
    OWNED(family_free) struct family family = { 0 };
    const struct policy *token =
        add_token(&family, "{'scopes':[{'secret_id':'a','allow':['h/r/**'],'deny':['h/r/x/merge']},"
                           "{'secret_id':'a','approve':['PUT h/r/*/merge','POST h/only','h/keys']},"
                           "{'secret_id':'b','approve':['h/r/other']}]}");

    (void)state;
    check_examples(token, EXAMPLES({ "GET", "https://h/r/1/merge", "allow", NULL },
                                   { "PUT", "https://h/r/1/merge", "hold", NULL },
                                   { "PUT", "https://h/r/1/MERGE/", "hold", NULL },
                                   { "PUT", "https://h/r/1/m%65rge;a", "hold", NULL },
                                   { "POST", "https://h/r/1/merge?_method=put", "hold", NULL },
                                   { "PUT", "https://h/r/x/merge", "denied by", NULL },
                                   { "GET", "https://h/keys", "denied by", NULL },
                                   { "POST", "https://h/only", "hold", NULL },
                                   { "POST", "https://h/ONLY", NO_RULE, NULL },
                                   { "POST", "http://h/only", NO_RULE, NULL }));
}

static void what_an_approve_rule_cannot_read_is_refused(void **state)
{
    OWNED(family_free) struct family family = { 0 };

    (void)state;
    add_token(&family, "{'scopes':[{'allow':['p'],'approve':['POST p/g graphql.field=merge']}]}");
    add_token(&family, "{'scopes':[{'allow':['p']}]}");
    for (size_t i = 0; i < family.count; i++)
        check_examples(&family.tokens[i],
                       EXAMPLES({ "POST", "https://p/g", "allow", QUERY("{a}") },
                                { "POST", "https://p/g", "hold", QUERY("mutation{a x:merge}") },
                                { "POST", "https://p/g", "cannot be judged", QUERY("{a") },
                                { "POST", "https://p/other", "allow", QUERY("{a") }));
}

static void granted_rules_override_only_the_narrowing(void **state)
{
    OWNED(family_free) struct family family = { 0 };
    const struct policy *token = add_token(
        &family, "{'scopes':[{'secret_id':'a','allow':['GET h'],'deny':['h/d'],'approve':['h/m']}],"
                 "'allow':['GET h/x'],'granted':[{'secret_id':'a','allow':['POST h','POST q']},"
                 "{'secret_id':'b','allow':['g']},{'secret_id':null,'allow':['p','h','g']}]}");

    (void)state;
    check_examples(token, EXAMPLES({ "POST", "https://h/new", "allow", NULL },
                                   { "GET", "https://p/", "allow", NULL },
                                   { "GET", "https://h/y", "narrowed to", NULL },
                                   { "POST", "https://h/m", "hold", NULL },
                                   { "POST", "https://h/d", "denied by", NULL },
                                   { "POST", "https://h/keys", "denied by", NULL },
                                   { "POST", "https://q/", NO_RULE, NULL },
                                   { "GET", "https://g/", NO_RULE, NULL }));

    const struct policy *child =
        add_token(&family, "{'scopes':[{'secret_id':'a','allow':['GET h']}],"
                           "'granted':[{'secret_id':'a','allow':['POST,PUT h/asked']}]}");
    check_examples(child, EXAMPLES({ "POST", "https://h/new", NO_RULE, NULL },
                                   { "POST", "https://h/asked", "allow", NULL },
                                   { "PUT", "https://h/asked", ANCESTOR, NULL }));
}

static void a_wider_child_gains_nothing_by_its_parents_grant(void **state)
{
    OWNED(family_free) struct family family = { 0 };

    (void)state;
    add_token(&family, "{'scopes':[{'secret_id':'a','allow':['GET h']}],'allow':['h/x'],"
                       "'granted':[{'secret_id':'a','allow':['h/asked']}]}");
    add_token(&family, "{'scopes':[{'secret_id':'a','allow':['h']}]}");
    add_token(&family, "{'scopes':[{'secret_id':'a','allow':['h']}],"
                       "'granted':[{'secret_id':'a','allow':['h/asked']}]}");
    for (size_t i = 1; i < family.count; i++)
        check_examples(&family.tokens[i], EXAMPLES({ "GET", "https://h/x", "allow", NULL },
                                                   { "GET", "https://h/asked", ANCESTOR, NULL },
                                                   { "POST", "https://h/asked", ANCESTOR, NULL }));
}

static void an_ancestor_must_allow_it_with_the_same_secret(void **state)
{
    OWNED(family_free) struct family family = { 0 };

    (void)state;
    add_token(&family, "{'scopes':[{'secret_id':'a','allow':['GET h']},"
                       "{'secret_id':'b','allow':['POST h']}]}");
    add_token(&family, "{'scopes':[{'secret_id':'a','allow':['h']}]}");
    check_examples(
        add_token(&family, "{'scopes':[{'secret_id':'a','allow':['h']}]}"),
        EXAMPLES({ "GET", "https://h/", "allow", NULL }, { "POST", "https://h/", ANCESTOR, NULL }));
}

/* The property. */

static uint64_t random_state;

static size_t below(size_t bound)
{
    random_state = random_state * UINT64_C(6364136223846793005) + 1;
    return (size_t)(random_state >> 33) % bound;
}

#define PICK(choices) ((choices)[below(COUNT(choices))])

static const char *const HOSTS[] = { "h", "h", "g", "p" };
static const char *const SECRET_IDS[] = { "'a'", "'b'", "null" };

static void write_rules(struct buf *out, const char *key, size_t count)
{
    static const char *const methods[] = { "", "", "", "GET ", "POST ", "GET,POST " };
    static const char *const paths[] = { "", "", "", "/x/**", "/*", "/x/y", "/keys" };
    static const char *const conditions[] = { " graphql.operation=query", " graphql.field=m*" };

    buf_printf(out, "'%s':[", key);
    for (size_t i = 0; i < count; i++) {
        buf_printf(out, "%s'%s", i ? "," : "", PICK(methods));
        buf_add_string(out, PICK(HOSTS));
        buf_add_string(out, PICK(paths));
        buf_printf(out, "%s'", below(8) ? "" : PICK(conditions));
    }
    buf_add_string(out, "],");
}

static void add_random_token(struct family *family)
{
    OWNED(buf_free) struct buf text = BUF(16 * KIB);

    buf_add_string(&text, "{");
    write_rules(&text, "allow", below(4) ? 0 : 3);
    buf_add_string(&text, "'granted':[{");
    write_rules(&text, "allow", below(2));
    buf_printf(&text, "'secret_id':%s}],'scopes':[", PICK(SECRET_IDS));
    for (size_t i = 0; i < MAX_SCOPES; i++) {
        buf_add_string(&text, i ? ",{" : "{");
        write_rules(&text, "allow", 2 + below(4));
        write_rules(&text, "approve", below(3) == 0);
        write_rules(&text, "deny", below(4) == 0);
        buf_printf(&text, "'tunnel':[%s],", below(3) ? "" : "'p'");
        buf_printf(&text, "'foreign_credentials':'%s',", below(2) ? "pass" : "refuse");
        buf_printf(&text, "'secret_id':%s}", PICK(SECRET_IDS));
    }
    buf_add_string(&text, "]}");
    add_token(family, buf_string(&text));
}

static struct policy_request random_request(struct origin *origin)
{
    static const char *const methods[] = { "GET", "POST", "PUT" };
    static const char *const paths[] = { "/", "/x", "/x/y", "/X/y/", "/x/%79", "/z", "/keys" };
    static const char *const bodies[] = { QUERY("{a}"), QUERY("mutation{merge}"), "{" };
    struct policy_request request = { .origin = origin, .content_type = S("application/json") };

    *origin = (struct origin){ .port = 443, .tls = true };
    snprintf(origin->host, sizeof(origin->host), "%s", PICK(HOSTS));
    request.method = slice_of(PICK(methods));
    request.path = slice_of(PICK(paths));
    request.query = below(8) ? S("") : S("?_method=POST");
    request.body = slice_of(PICK(bodies));
    request.has_foreign = below(6) == 0;
    request.has_placeholder = below(2);
    request.candidates = 1 + below(3);
    return request;
}

struct seen {
    size_t allowed, held_by_ancestor, refused_by_ancestor, tunnels;
};

/* Each ancestor, taken alone, could have sent that request with that secret. */
static void check_ancestors(const struct policy *child, struct policy_request request,
                            const struct decision *decision, struct seen *seen)
{
    for (const struct policy *above = child->parent; above; above = above->parent) {
        struct policy alone = *above;
        struct decision theirs;
        struct err err;

        alone.parent = NULL;
        if (decision->secret) {
            alone.secrets[0] = decision->secret;
            alone.secret_count = 1;
            request.candidates = 1;
        }
        assert_succeeds(policy_decide(&alone, &request, &theirs, &err));
        assert_true(!decision->secret || theirs.secret == decision->secret);
        assert_true(decision->needs_approval || !theirs.needs_approval);
        seen->held_by_ancestor += theirs.needs_approval;
    }
}

static void try_request(const struct policy *child, struct seen *seen)
{
    struct origin origin;
    struct policy_request request = random_request(&origin), as_sent = request;
    struct decision decision;
    struct err err;

    if (policy_tunnel(child, &origin)) {
        assert_non_null(policy_tunnel(child->parent, &origin));
        seen->tunnels++;
    }
    if (!policy_formats(child, &request))
        as_sent.body = S("");
    if (policy_decide(child, &as_sent, &decision, &err)) {
        check_ancestors(child, request, &decision, seen);
        seen->allowed++;
    }
    seen->refused_by_ancestor += decision.refused_by_ancestor;
}

static void no_child_is_allowed_what_an_ancestor_is_refused(void **state)
{
    struct seen seen = { 0 };

    (void)state;
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        OWNED(family_free) struct family family = { 0 };

        random_state = seed;
        while (family.count < GENERATIONS)
            add_random_token(&family);
        for (size_t i = 0; i < 200; i++)
            try_request(&family.tokens[1 + i % (GENERATIONS - 1)], &seen);
    }
    print_message("%zu allowed, %zu held and %zu refused by an ancestor, %zu tunnels\n",
                  seen.allowed, seen.held_by_ancestor, seen.refused_by_ancestor, seen.tunnels);
    assert_true(seen.allowed > 5000 && seen.refused_by_ancestor > 5000);
    assert_true(seen.held_by_ancestor > 500 && seen.tunnels > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deny_beats_approve_beats_allow),
        cmocka_unit_test(what_an_approve_rule_cannot_read_is_refused),
        cmocka_unit_test(granted_rules_override_only_the_narrowing),
        cmocka_unit_test(a_wider_child_gains_nothing_by_its_parents_grant),
        cmocka_unit_test(an_ancestor_must_allow_it_with_the_same_secret),
        cmocka_unit_test(no_child_is_allowed_what_an_ancestor_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
