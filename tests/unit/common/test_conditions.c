/* Conditions on rules, and the GraphQL reader behind them. */
#include "tests/unit/check.h"

#include "common/encoding.h"
#include "common/policy/decide.h"
#include "common/policy/graphql_request.h"

#define JSON "application/json"

/* "OPERATIONS ROOT-FIELDS", or why it is unreadable. Valid until the next call. */
static const char *summary_of(struct content content)
{
    OWNED(graphql_summary_free) struct graphql_summary summary;
    static struct err err;

    graphql_summary_init(&summary);
    if (graphql_read_request(&content, &summary, &err))
        err_set(&err, &ERR_INVALID, "%.*s %.*s", SLICE_ARG(buf_slice(&summary.operations)),
                SLICE_ARG(buf_slice(&summary.fields)));
    return err.message;
}

static void write_body(const char *document, struct buf *out)
{
    buf_add(out, S("{\"query\":"));
    json_quote(slice_of(document), out);
    buf_add(out, S("}"));
    assert_true(buf_ok(out));
}

static const char *summary_of_document(const char *document)
{
    OWNED(buf_free) struct buf body = BUF(2 * MIB);

    write_body(document, &body);
    return summary_of((struct content){ .type = S(JSON), .body = buf_slice(&body) });
}

static void assert_mentions(const char *text, const char *words)
{
    assert_string_equal(strstr(text, words) ? words : text, words);
}

static void a_document_gives_its_operations_and_root_fields(void **state)
{
    static const char *const cases[][2] = {
        { "{a}", "query a" },
        { "\xEF\xBB\xBF ,\r\n\tquery{a,b{c}}", "query a,b" },
        { "subscription S @live { a }", "subscription a" },
        { "query mutation { mutation: query, subscription }", "query query,subscription" },
        { "mutation query { viewer: deleteAll }", "mutation deleteAll" },
        { "query A { a } mutation B { b }", "query,mutation a,b" },
        { "# mutation { x } \"\r\n{ a # }\n b } # caf\xC3\xA9", "query a,b" },
        { "{ a(s: \"} mutation { x } # \\\" \\\\\", t: \"\") b }", "query a,b" },
        { "{ a(s: \"\\u0022 \\u{1F600}\") b }", "query a,b" },
        { "{ a(s: \"\"\"\n\") } \\\"\"\" mutation { x } \\n \"\"\") b }", "query a,b" },
        { "{ a(s: \"\"\"\"\"\") } mutation { b }", "query,mutation a,b" },
        { "query Q($a: [[Int!]]! = [[-0, 1.5e+3, 2E1]] @d, $b: In = {x: {y: null}}) { a(b: $b) }",
          "query a" },
        { "mutation { a @skip(if: true) ... @include(if: false) { b } }", "mutation a,b" },
        { "mutation { ...on Mutation { ...F } } fragment F on Mutation { x: a ...G } "
          "fragment G on Mutation @d { b { ...H } } fragment H on T { c }",
          "mutation a,b" },
        { "fragment F on Q { a } { ...F ...F } query F { ...F }", "query,query a" },
        { "{ a } fragment Unused on Mutation { b }", "query a" },
        /* In the styles of gh's three query builders. */
        { "query UserCurrent{viewer{login}}", "query viewer" },
        { "query LabelList($endCursor:String$name:String!$owner:String!){repository(owner: $owner, "
          "name: $name){labels(first: 100, orderBy: {field: NAME, direction: ASC}, after: "
          "$endCursor){nodes{id,name}}}}",
          "query repository" },
        { "fragment pr on PullRequest{number,headRepositoryOwner{id,login,...on User{name}}}\n"
          "\t\tquery PullRequestList(\n$owner: String!,\n$state: [PullRequestState!] = OPEN\n) {\n"
          "repository(owner: $owner, name: \"r\") { pullRequests(states: $state) { nodes { ...pr } "
          "} } }",
          "query repository" },
        { "query PullRequest_fields{PullRequest: __type(name: \"PullRequest\"){fields("
          "includeDeprecated: true){name}}}",
          "query __type" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(summary_of_document(cases[i][0]), cases[i][1]);
}

static void a_doubtful_document_is_unreadable(void **state)
{
    static const char *const cases[][2] = {
        { "", "no operation" },
        { "fragment F on Q { a }", "no operation" },
        { "{ a", "ends too soon" },
        { "{ a } }", "at byte 7" },
        { "{}", "at byte 2" },
        { "Mutation { a }", "at byte 1" },
        { "\"query\" { a }", "at byte 1" },
        { "type Query { a: Int }", "at byte 1" },
        { "{ a: b: c }", "at byte 7" },
        { "{ a .. b }", "at byte 5" },
        { "{ caf\xC3\xA9 }", "at byte 6" },
        { "{ a(n: 01) }", "at byte 8" },
        { "{ a(n: 1b: 2) }", "at byte 8" },
        { "{ a(n: 1.) }", "at byte 8" },
        { "{ a(s: \"x\n\") }", "at byte 8" },
        { "{ a(s: \"\\x\") }", "at byte 8" },
        { "{ a(s: \"\\u12\") }", "at byte 8" },
        { "{ a(s: \"\"\"x) }", "at byte 8" },
        { "{ a(s: [\"\"\"x\"\"\"\"y\"]) }", "at byte 9" },
        { "{ a(s: \"\"\"\\\\\"\"\") } mutation { b } #\"\"\") }", "at byte 8" },
        { "{ a } #\rmutation { b }", "at byte 7" },
        { "{ a } #\xE2\x80\xA8mutation { b }", "at byte 7" },
        { "{ a } #\fmutation { b }", "at byte 7" },
        { "{ ...F }", "lacks" },
        { "{ ...F } fragment F on Q { a ...G } fragment G on Q { ...F }", "includes itself" },
        { "{ ...F } fragment F on Q { a } fragment F on Q { b }", "two fragments" },
        { "{ a } fragment on on Q { b }", "at byte 16" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_mentions(summary_of_document(cases[i][0]), cases[i][1]);
}

static void a_request_is_read_only_if_it_has_one_meaning(void **state)
{
    static const char *const cases[][4] = {
        { "", "Application/JSON; charset=UTF-8",
          "{'query':'{a}','variables':{'query':1},'operationName':null}", "query a" },
        { "", JSON, "{'quer\\u0079':'\\u006dutation{a}'}", "mutation a" },
        { "", JSON, "[{'query':'{a}'},{'query':'mutation{b}'}]", "query,mutation a,b" },
        { "", JSON, "{'query':'{a}','extensions':{'clientLibrary':{}}}", "query a" },
        { "?operationName=A", JSON, "{'query':'{a}'}", "query a" },
        { "?query=%6Dutation+%7Ba%7D&variables=%7B%7D&extensions=%7B%7D", "", "", "mutation a" },
        { "", "", "", "no query" },
        { "?query={a}", JSON, "{'query':'{a}'}", "a body too" },
        { "?query={a}&query={b}", "", "", "another" },
        { "?query={a}&%71uery={b}", "", "", "a parameter besides" },
        { "?_json[][query]=mutation{b}", JSON, "{'query':'{a}'}", "a parameter besides" },
        { "?query={a}&variables=1;query={b}", "", "", "a bare" },
        { "?query={a(s:%22%u0022%22)}", "", "", "a bare" },
        { "?query={a}&extensions={%22persistedQuery%22:{}}", "", "", "persisted" },
        { "", JSON, "{'extensions':{'persistedQuery':{'sha256Hash':'00'}}}", "persisted" },
        { "", JSON, "{'query':'{a}','extensions':'{}'}", "persisted" },
        { "", JSON, "{'documentId':'1'}", "no text" },
        { "", JSON, "{'query':'{a}','id':'1'}", "a key besides" },
        { "", JSON, "{'query':'{a}','Query':'mutation{b}'}", "a key besides" },
        { "", JSON, "{'query':'{a}','quer\\u0079':'mutation{b}'}", "appears twice" },
        { "", JSON, "{'query':'{a}'}{'query':'mutation{b}'}", "after the end" },
        { "", JSON, "{'query':'{a}#\\u0000'}", "NUL" },
        { "", JSON, "{'query':['{a}']}", "no text" },
        { "", JSON, "[]", "no text" },
        { "", JSON, "[{'query':'{a}'},[{'query':'mutation{b}'}]]", "no text" },
        { "", "", "{'query':'{a}'}", "Content-Type" },
        { "", "application/x-www-form-urlencoded", "{'query':'{a}'}", "Content-Type" },
        { "", JSON "; charset=utf-7", "{'query':'{a}'}", "Content-Type" },
        { "", JSON ", text/plain", "{'query':'{a}'}", "Content-Type" },
        { "", "application/graphql", "{a}", "Content-Type" },
    };
    const struct slice body = S("{\"query\":\"{a}\"}");

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(buf_free) struct buf text = BUF(KIB);

        for (const char *c = cases[i][2]; *c; c++)
            buf_add_byte(&text, *c == '\'' ? '"' : (uint8_t)*c);
        assert_mentions(summary_of((struct content){ .query = slice_of(cases[i][0]),
                                                     .type = slice_of(cases[i][1]),
                                                     .body = buf_slice(&text) }),
                        cases[i][3]);
    }
    assert_mentions(summary_of((struct content){ .type = S(JSON), .body = body, .is_coded = true }),
                    "Content-Encoding");
    assert_mentions(summary_of((struct content){ .query = S("?query={a}"), .is_websocket = true }),
                    "WebSocket");
}

static void repeat(struct buf *out, const char *text, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_add_string(out, text);
}

static void each_limit_is_exact(void **state)
{
    static const struct {
        const char *start, *opener, *closer, *end;
        size_t most;
        const char *refusal;
    } cases[] = {
        { "{a", "{a", "}", "}", GRAPHQL_MAX_DEPTH - 1, "nests deeper" },
        { "{a(x:", "[", "]", ")}", GRAPHQL_MAX_DEPTH - 2, "nests deeper" },
        { "{", "a ", "", "}", GRAPHQL_MAX_ROOT_SELECTIONS, "selections" },
        { "{", "a", "", "}", GRAPHQL_FIELD_MAX_LEN, "longer" },
        { "", "{a}", "", "", GRAPHQL_MAX_DEFINITIONS, "definitions" },
        { "{a}", " ", "", "", POLICY_BODY_MAX_LEN - sizeof("{'query':'{a}'}") + 1, "longer" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        for (size_t count = cases[i].most; count <= cases[i].most + 1; count++) {
            OWNED(buf_free) struct buf text = BUF(2 * MIB);

            buf_add_string(&text, cases[i].start);
            repeat(&text, cases[i].opener, count);
            repeat(&text, cases[i].closer, count);
            buf_add_string(&text, cases[i].end);
            const char *summary = summary_of_document(buf_string(&text));
            if (count > cases[i].most)
                assert_mentions(summary, cases[i].refusal);
            else
                assert_memory_equal(summary, "query", 5);
        }
    }
}

static void fragments_that_double_at_each_level_are_read_once(void **state)
{
    OWNED(buf_free) struct buf text = BUF(MIB);

    (void)state;
    buf_add_string(&text, "{...F0} fragment F100 on Q {a}");
    for (int i = 0; i < 100; i++)
        buf_printf(&text, "fragment F%d on Q {...F%d ...F%d}", i, i + 1, i + 1);
    assert_string_equal(summary_of_document(buf_string(&text)), "query a");
}

static void a_condition_is_checked_and_stored_with_its_rule(void **state)
{
    static const char *const bad[][2] = {
        { "h graphql.operation=Query", "'Query' is not a value" },
        { "h graphql.operation=", "'' is not a value" },
        { "h graphql.field=a, b", "'' is not a value" },
        { "h graphql.field=a.b", "'a.b' is not a value" },
        { "h graphql.field=a graphql.field=b", "twice" },
        { "h graphql.field=a POST", "unexpected 'POST'" },
        { "h graphql=a", "unknown condition" },
    };
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(json_release) json_t *given = json_from("{'r':['post h/g\\t graphql.field=a*,b']}");
    OWNED(json_release)
    json_t *stored = json_from("{'r':[{'methods':['POST'],'host':'h','path':'/"
                               "g','conditions':[{'key':'graphql.field','value':'a*,b'}]}]}");
    struct rules rules;
    struct rule rule;
    struct err err;

    (void)state;
    assert_succeeds(rules_parse(given, "r", &arena, &rules, &err));
    OWNED(json_release) json_t *written = rules_to_json(&rules, RULE_AS_OBJECT);
    assert_true(json_equal(written, json_object_get(stored, "r")));
    assert_succeeds(rules_parse(stored, "r", &arena, &rules, &err));
    assert_string_equal(rules.items[0].text, "POST h/g graphql.field=a*,b");
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_refused(rule_parse(slice_of(bad[i][0]), &arena, &rule, &err), bad[i][1]);
}

/* A token on one scope and secret. rules has any of allow, deny, secret_deny and narrow. */
struct token {
    struct scope *scope;
    struct secret *secret;
    struct policy policy;
};

static void token_free(struct token *token)
{
    scope_free(&token->scope);
    secret_free(&token->secret);
}

static struct token token_with(const char *text)
{
    OWNED(json_release) json_t *rules = json_from(text);
    OWNED(json_release) json_t *secret = json_from("{'id':'1','name':'s','hosts':[{'host':'h'}]}");
    OWNED(json_release) json_t *scope = json_from("{'name':'s','secret_id':'1','allow':['h']}");
    struct token token = { .policy = { .scope_count = 1, .secret_count = 1 } };
    struct err err;

    assert_int_equal(json_object_update(scope, rules), 0);
    assert_succeeds(scope_parse(scope, &token.scope, &err));
    assert_succeeds(secret_parse(secret, &token.secret, &err));
    assert_succeeds(
        rules_parse(rules, "secret_deny", &token.secret->arena, &token.secret->deny, &err));
    assert_succeeds(rules_parse(rules, "narrow", &token.scope->arena, &token.policy.narrow, &err));
    token.policy.scopes[0] = token.scope;
    token.policy.secrets[0] = token.secret;
    return token;
}

static const struct origin origin = { "h", 443, true };

static void allow_needs_certainty_and_deny_only_doubt(void **state)
{
    static const char *const cases[][3] = {
        { "{'allow':['h/g graphql.operation=query']}", "{a}", NULL },
        { "{'allow':['h/g graphql.operation=query']}", "{a} mutation{b}",
          "scopes: this is a mutation" },
        { "{'allow':['h/g graphql.operation=query']}", "{a", "cannot be read as GraphQL" },
        { "{'allow':['h/g graphql.operation=query', 'h/g']}", "{a", NULL },
        { "{'allow':['h graphql.operation=query,mutation']}", "{a} mutation{b}", NULL },
        { "{'allow':['h graphql.field=a*b*,c']}", "{ab a_abx c}", NULL },
        { "{'allow':['h graphql.field=a*b']}", "{ab ab: abc}", "the root field abc" },
        { "{'allow':['h graphql.field=a']}", "{A}", "the root field A" },
        { "{'allow':['h graphql.field=a graphql.operation=query']}", "mutation{a}", "a mutation" },
        { "{'allow':['h graphql.selects=a,b']}", "{a{b{c}}}", "selects the field c" },
        { "{'deny':['h graphql.field=*Key']}", "{a{newKey} newKey: b}", NULL },
        { "{'deny':['h graphql.field=*Key']}", "{a x: NEWKEY}",
          "scope 's': this has the root field NEWKEY" },
        { "{'deny':['h graphql.field=a graphql.operation=mutation']}", "{a}", NULL },
        { "{'deny':['h/other graphql.field=a']}", "{a", NULL },
        { "{'secret_deny':['h graphql.field=a']}", "{b", "secret 's': this cannot be read" },
        { "{'secret_deny':['h graphql.selects=key']}", "{a(key: \"key\"){key: b}}", NULL },
        { "{'secret_deny':['h graphql.selects=key']}", "{a{...F}} fragment F on T{b{x: key}}",
          "selects the field key" },
        { "{'narrow':['h graphql.operation=query']}", "{a}", NULL },
        { "{'narrow':['h graphql.operation=query']}", "mutation{a}",
          "narrowed to: this is a mutation" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(token_free) struct token token = token_with(cases[i][0]);
        OWNED(buf_free) struct buf body = BUF(KIB);
        struct policy_request request = {
            .method = S("POST"), .origin = &origin, .path = S("/g"), .content_type = S(JSON)
        };
        struct decision decision;
        struct err err;

        write_body(cases[i][1], &body);
        request.body = buf_slice(&body);
        if (cases[i][2])
            assert_refused(policy_decide(&token.policy, &request, &decision, &err), cases[i][2]);
        else
            assert_succeeds(policy_decide(&token.policy, &request, &decision, &err));
    }
}

static void the_body_is_wanted_only_where_a_condition_could_apply(void **state)
{
    static const struct {
        const char *rules, *method, *path, *query;
        bool needs;
    } cases[] = {
        { "{}", "POST", "/g", "", false },
        { "{'allow':['POST h/g graphql.field=a']}", "POST", "/g", "", true },
        { "{'allow':['POST h/g graphql.field=a']}", "PUT", "/g", "", false },
        { "{'allow':['POST h/g graphql.field=a']}", "POST", "/upload", "", false },
        { "{'deny':['POST h/g graphql.field=a']}", "PUT", "//%47/", "?_method=post", true },
        { "{'secret_deny':['h/g graphql.field=a']}", "GET", "/g", "", true },
        { "{'narrow':['h/g graphql.field=a']}", "GET", "/g", "", true },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(token_free) struct token token = token_with(cases[i].rules);
        const struct policy_request request = { .method = slice_of(cases[i].method),
                                                .origin = &origin,
                                                .path = slice_of(cases[i].path),
                                                .query = slice_of(cases[i].query) };

        assert_int_equal(policy_formats(&token.policy, &request) != 0, cases[i].needs);
    }
}

static void no_condition_opens_what_it_cannot_see_into(void **state)
{
    OWNED(token_free) struct token socket = token_with("{'allow':['WS h graphql.field=a']}");
    OWNED(token_free)
    struct token narrowed = token_with("{'tunnel':['t'],'narrow':['t graphql.field=a']}");
    const struct origin tunnelled = { "t", 443, true };
    struct err err;

    (void)state;
    assert_refused(scope_check(socket.scope, socket.secret, &err), "never allow a WebSocket");
    assert_null(policy_tunnel(&narrowed.policy, &tunnelled));
    narrowed.policy.narrow.count = 0;
    assert_non_null(policy_tunnel(&narrowed.policy, &tunnelled));
}

static void a_body_is_not_compared_with_choices_without_end(void **state)
{
    static const char *const cases[][3] = { { "narrow", "a", "narrowed to: this has too many" },
                                            { "deny", "c", "scope 's': this has too many" },
                                            { "approve", "c", "cannot be judged" } };
    OWNED(buf_free) struct buf body = BUF(MIB);

    (void)state;
    buf_add_string(&body, "{\"query\":\"{a{");
    repeat(&body, "a ", 50000);
    buf_add_string(&body, "}}\"}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(buf_free) struct buf rules = BUF(2 * KIB);
        const struct policy_request request = { .method = S("POST"),
                                                .origin = &origin,
                                                .content_type = S(JSON),
                                                .body = buf_slice(&body) };
        struct decision decision;
        struct err err;

        buf_printf(&rules, "{'%s':['h graphql.selects=", cases[i][0]);
        repeat(&rules, "b", 900);
        buf_printf(&rules, ",%s']}", cases[i][1]);
        OWNED(token_free) struct token token = token_with(buf_string(&rules));
        assert_refused(policy_decide(&token.policy, &request, &decision, &err), cases[i][2]);
    }
}

static void a_path_is_not_compared_with_patterns_without_end(void **state)
{
    OWNED(buf_free) struct buf rules = BUF(2 * KIB), path = BUF(MIB);
    struct policy_request request = { .method = S("GET"), .origin = &origin };
    struct decision decision;
    struct err err;

    (void)state;
    buf_add_string(&rules, "{'narrow':['h/**");
    repeat(&rules, "a", 500);
    buf_add_string(&rules, "b','h']}");
    OWNED(token_free) struct token token = token_with(buf_string(&rules));
    buf_add_byte(&path, '/');
    repeat(&path, "a", PATH_MAX_WORK / 500 + 500);

    request.path = slice_head(buf_slice(&path), KIB);
    assert_succeeds(policy_decide(&token.policy, &request, &decision, &err));
    request.path = buf_slice(&path);
    assert_refused(policy_decide(&token.policy, &request, &decision, &err), "takes too long");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_document_gives_its_operations_and_root_fields),
        cmocka_unit_test(a_doubtful_document_is_unreadable),
        cmocka_unit_test(a_request_is_read_only_if_it_has_one_meaning),
        cmocka_unit_test(each_limit_is_exact),
        cmocka_unit_test(fragments_that_double_at_each_level_are_read_once),
        cmocka_unit_test(a_condition_is_checked_and_stored_with_its_rule),
        cmocka_unit_test(allow_needs_certainty_and_deny_only_doubt),
        cmocka_unit_test(the_body_is_wanted_only_where_a_condition_could_apply),
        cmocka_unit_test(no_condition_opens_what_it_cannot_see_into),
        cmocka_unit_test(a_body_is_not_compared_with_choices_without_end),
        cmocka_unit_test(a_path_is_not_compared_with_patterns_without_end),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
