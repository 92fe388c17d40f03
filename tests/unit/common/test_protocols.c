/* Conditions on git pushes, MCP and JSON fields, and the readers behind them. */
#include "tests/unit/check.h"

#include "common/policy/json_text.h"
#include "common/policy/rule.h"
#include "common/policy/summary.h"

#define ZERO "0000000000000000000000000000000000000000"
#define ID "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define CREATE ZERO " " ID " "
#define UPDATE ID " " ID " "
#define DELETE ID " " ZERO " "
#define CERTIFICATE "push-cert%|certificate version 0.1\n|nonce 1\n|\n|"
#define SIGNATURE "-----BEGIN X-----\n|AA\n|-----END X-----\n|push-cert-end\n|"
#define CALL(name) "{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'" name "'}}"
#define ASK(method) "{'jsonrpc':'2.0','id':1,'method':'" method "'}"

/* Each '|' ends a packet, so "||" adds a flush. '%' is NUL. */
static struct content push_of(const char *lines, struct buf *body)
{
    struct slice rest = slice_of(lines);

    while (slice_has(rest, '|')) {
        struct slice line = slice_take_until(&rest, '|');

        buf_printf(body, "%04zx", line.len ? line.len + 4 : 0);
        for (size_t i = 0; i < line.len; i++)
            buf_add_byte(body, line.ptr[i] == '%' ? 0 : line.ptr[i]);
    }
    buf_add(body, rest);
    return (struct content){ .method = S("POST"),
                             .path = S("/r/git-receive-pack"),
                             .body = buf_slice(body) };
}

/* From JSON written with single quotes. */
static struct content post_of(const char *json, struct buf *body)
{
    for (; *json; json++)
        buf_add_byte(body, *json == '\'' ? '"' : (uint8_t)*json);
    return (struct content){ .method = S("POST"),
                             .type = S("application/json"),
                             .body = buf_slice(body) };
}

/* What the conditions say of it: "allow" as an allowance, "deny" as a denial, both or neither.
 * Then comes the last reason given. Valid until the next call. */
static const char *verdict_on(const char *conditions, struct content content)
{
    OWNED(findings_free) struct findings findings = { .content = content };
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(buf_free) struct buf text = BUF(KIB);
    static struct err err;
    struct rule rule;

    buf_printf(&text, "h/git-receive-pack %s", conditions);
    assert_succeeds(rule_parse(buf_slice(&text), &arena, &rule, &err));
    bool denies = rule_conditions_deny(&rule, &findings);
    bool allows = rule_conditions_allow(&rule, &findings);
    err_set(&err, &ERR_INVALID, "[%s%s] %s", allows ? "allow" : "", denies ? "deny" : "",
            findings.reason);
    return err.message;
}

static void assert_mentions(const char *text, const char *words)
{
    assert_string_equal(strstr(text, words) ? words : text, words);
}

#define FITS "[allowdeny]"
#define MISSES "[] "
#define DOUBT "[deny] this cannot be read"

static void check_table(const char *const (*cases)[3], size_t count,
                        struct content (*make)(const char *, struct buf *))
{
    for (size_t i = 0; i < count; i++) {
        OWNED(buf_free) struct buf body = BUF(MIB);
        assert_mentions(verdict_on(cases[i][0], make(cases[i][1], &body)), cases[i][2]);
    }
}

static void a_push_is_judged_by_its_commands(void **state)
{
    static const char *const cases[][3] = {
        { "git.ref=refs/a/*", CREATE "refs/a/b/c%caps||PACK", FITS },
        { "git.ref=refs/a/*", CREATE "refs/a/b\n||", FITS },
        { "git.ref=refs/a/*", CREATE "refs/a||", MISSES "this pushes to refs/a" },
        { "git.ref=refs/a/*", CREATE "refs/A/b||", "[deny] this pushes to refs/A/b" },
        { "git.ref=refs/a/*", CREATE "refs/a/b|" UPDATE "refs/m||",
          "[deny] this pushes to refs/m" },
        { "git.ref=refs/a,refs/b", CREATE "refs/a,refs/b||", MISSES },
        { "git.ref=refs/a", "shallow " ID "\n|" CREATE "refs/a||", FITS },
        { "git.ref=refs/a", CERTIFICATE CREATE "refs/a\n|" SIGNATURE "|PACK", FITS },
        { "git.action=create", CREATE "refs/a||", FITS },
        { "git.action=update", UPDATE "refs/a||", FITS },
        { "git.action=delete", DELETE "refs/a|" ZERO " " ZERO " refs/b||", FITS },
        { "git.option=ci.*", CREATE "refs/a%push-options||ci.skip||PACK", FITS },
        { "git.option=*", CREATE "refs/a||PACK", "[allow]" },
        /* These change nothing. */
        { "git.ref=*", "", "[allow]" },
        { "git.ref=*", "|", "[allow]" },
        { "git.ref=*", "shallow " ID "||", "[allow]" },
    };

    (void)state;
    check_table(cases, COUNT(cases), push_of);
}

static void a_doubtful_push_is_unreadable(void **state)
{
    static const char *const cases[] = {
        "|PACK",
        "0001",
        "0004",
        "-004",
        CREATE "refs/a|",
        CREATE "refs/a||" CREATE "refs/b||",
        CREATE "refs/a||merge||PACK",
        CREATE "refs/a%push-options=1||merge||PACK",
        CREATE "refs/a%push-options||PACK",
        CREATE "refs/a%push-options||a\nb||PACK",
        CREATE "refs/a%x\tpush-options||",
        CREATE "refs/a|" CREATE "refs/b%push-options||",
        CREATE "refs/a\n" CREATE "refs/b||",
        CREATE "refs/a|shallow " ID "||",
        ZERO " " ID "aaaaaaaaaaaaaaaaaaaaaaaa refs/a||",
        ZERO "  " ID " refs/a||",
        CREATE "HEAD||",
        CREATE "refs/a/../b||",
        CREATE "refs//a||",
        CREATE "refs/a/||",
        CREATE "refs/.a||",
        CREATE "refs/a.lock/b||",
        CREATE "refs/a\\b||",
        CREATE "refs/a ||",
        CREATE "refs/a\r\n||",
        CREATE "refs/\xFF||",
        CERTIFICATE SIGNATURE "|",
        CERTIFICATE CREATE "refs/a|" SIGNATURE "|",
        CERTIFICATE CREATE "refs/a\n|push-cert-end\n||",
        CERTIFICATE CREATE "refs/a\n|" SIGNATURE CREATE "refs/b||",
        CERTIFICATE CREATE "refs/a\n|-----BEGIN X-----\n|" CREATE "refs/b\n|push-cert-end\n||",
        "push-cert%|certificate version 0.1\n|x\n\n" CREATE "refs/b\n|\n|" CREATE
        "refs/a\n|" SIGNATURE "|",
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(buf_free) struct buf body = BUF(MIB);
        assert_mentions(verdict_on("git.ref=*", push_of(cases[i], &body)), DOUBT);
    }
}

static void a_git_condition_leaves_alone_what_is_certainly_no_push(void **state)
{
    struct content content = { .method = S("GET"), .path = S("/r/info/refs") };

    (void)state;
    assert_mentions(verdict_on("git.ref=*", content), MISSES);
    content = (struct content){ .method = S("POST"), .body = S("x"), .is_coded = true };
    content.path = S("/r/git-upload-pack");
    assert_mentions(verdict_on("git.ref=*", content), MISSES);
    content.path = S("/r/git-receive-pack;/git-upload-pack");
    assert_mentions(verdict_on("git.ref=*", content), DOUBT);
    content.path = S("/r/git-receive-pack/");
    assert_mentions(verdict_on("git.ref=*", content), DOUBT);
}

static void an_mcp_request_is_judged_by_its_methods_and_tools(void **state)
{
    static const char *const cases[][3] = {
        { "mcp.tool=get_*", CALL("get_\\u0061"), FITS },
        { "mcp.tool=get_*", CALL("GET_a"), "[deny] this calls the tool GET_a" },
        { "mcp.tool=a", "[" CALL("a") "," CALL("b") "]", "[deny] this calls the tool b" },
        { "mcp.tool=a,b", CALL("a,b"), MISSES },
        { "mcp.tool=a", ASK("resources/read"), MISSES "this is not a call of a tool" },
        { "mcp.tool=a", ASK("notifications/made-up"), MISSES },
        { "mcp.tool=a", "{'jsonrpc':'2.0','method':'Tools/Call','params':{'name':'a'}}", "[deny]" },
        { "mcp.tool=a mcp.method=*", ASK("resources/read"), "[allow]" },
        { "mcp.method=resources/*", ASK("resources/read"), FITS },
        { "mcp.method=resources/*", CALL("a"), MISSES "this has the method tools/call" },
        { "mcp.method=tools/list", ASK("tools/list"), FITS },
        { "mcp.method=x", ASK("initialize"), "[allow]" },
        { "mcp.tool=a", "{'jsonrpc':'2.0','id':1,'result':{}}", "[allow]" },
        { "mcp.tool=a json.params.arguments.n=1", ASK("ping"), "[allow]" },
        { "mcp.tool=a json.params.arguments.n=1", CALL("a"), MISSES "this has no params." },
        { "mcp.tool=a json.params.arguments.n=1", "[" CALL("a") "]", DOUBT },
        { "mcp.tool=a", "", DOUBT },
        { "mcp.tool=a", "[]", DOUBT },
        { "mcp.tool=a", "[[" CALL("b") "]]", DOUBT },
        { "mcp.tool=a", CALL("b") CALL("a"), DOUBT },
        { "mcp.tool=a", CALL("a "), DOUBT },
        { "mcp.tool=a", CALL("a\\u0000b"), DOUBT },
        { "mcp.tool=a", CALL("\\u212a"), DOUBT },
        { "mcp.tool=a", CALL("b','name':'a"), DOUBT },
        { "mcp.tool=a", CALL("b','Name':'a"), DOUBT },
        { "mcp.tool=a", ASK("tools/call"), DOUBT },
        { "mcp.tool=a", ASK("ping','method':'x"), DOUBT },
        { "mcp.tool=a", ASK("ping','Method':'x"), DOUBT },
        { "mcp.tool=a", ASK("ping','result':'x"), DOUBT },
        { "mcp.tool=a", "{'method':'ping'}", DOUBT },
    };
    struct content content = { .method = S("DELETE") };

    (void)state;
    check_table(cases, COUNT(cases), post_of);
    assert_mentions(verdict_on("mcp.tool=a", content), "[allow]");
    content.query = S("?a=1&%6Dethod=tools/call");
    assert_mentions(verdict_on("mcp.tool=a", content), DOUBT);
    assert_mentions(verdict_on("mcp.tool=a", (struct content){ .method = S("PUT") }), DOUBT);
}

static void a_json_field_is_judged_if_it_has_one_meaning(void **state)
{
    static const char *const cases[][3] = {
        { "json.model=m-*", " {'a':{'model':'x'},'mod\\u0065l' : 'm-\\u0031','b':1e999}\n", FITS },
        { "json.model=m", "{'model':'m,x'}", MISSES "its model is 'm,x'" },
        { "json.model=m", "{'model':'M'}", "[deny] its model is 'M'" },
        { "json.model=m", "{'model':''}", MISSES },
        { "json.model=*", "{'a':1,'a':2}", MISSES "this has no model" },
        { "json.model=*", "", MISSES },
        { "json.to=a,b", "{'to':['a','b']}", FITS },
        { "json.to=a", "{'to':['a','b']}", "[deny] its to is 'b'" },
        { "json.to=*", "{'to':[]}", MISSES },
        { "json.a.b=-12 json.c=true json.d=null", "{'a':{'b':-12},'c':true,'d':null}", FITS },
        { "json.a.b=*", "{'a':null}", MISSES },
        { "json.a.b=*", "{'a':[{'b':1}]}", DOUBT },
        { "json.n=*", "{'n':1.0}", DOUBT },
        { "json.n=*", "{'n':{}}", DOUBT },
        { "json.n=*", "{'n':' x'}", DOUBT },
        { "json.n=*", "{'n':'x\\ny'}", DOUBT },
        { "json.n=*", "{'n':'x\\ud800'}", DOUBT },
        { "json.n=*", "[{'n':1}]", DOUBT },
        { "json.n=*", "\xEF\xBB\xBF{'n':1}", DOUBT },
        { "json.max_tokens=1", "{'max_tokens':1,'max_tokens':1}", DOUBT },
        { "json.max_tokens=1", "{'max_tokens':1,'maxTokens':2}", DOUBT },
        { "json.max_tokens=1", "{'max_to\\u212aen\xC5\xBF':2}", DOUBT },
        { "json.max_tokens=1", "{'max_tokens\\u0000x':2}", DOUBT },
        { "json.max_tokens=1", "{'max_tokens\\ud800':1}", DOUBT },
    };
    OWNED(buf_free) struct buf body = BUF(KIB);
    struct content content = post_of("{'a':{'b':1}}", &body);

    (void)state;
    check_table(cases, COUNT(cases), post_of);
    content.query = S("?beta=true");
    assert_mentions(verdict_on("json.a.b=1", content), FITS);
    content.query = S("?a%5Bb%5D=2");
    assert_mentions(verdict_on("json.a.b=1", content), DOUBT);
    assert_mentions(verdict_on("json.a=1", (struct content){ .is_websocket = true }), DOUBT);
}

static void json_is_checked_strictly(void **state)
{
    static const char *const cases[] = { "",      "{",      "[1,]",       "{'a':1,}", "{'a'}",
                                         "{1:1}", "[1}",    "01",         "1.",       "-",
                                         "1e",    "NaN",    "tru",        "[1 2]",    "'\t'",
                                         "'\\x'", "'\\u1'", "'\xC0\x80'", "1 //",     "'a",
                                         "[] []" };
    struct slice value;
    struct err err;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(buf_free) struct buf body = BUF(KIB);
        assert_refused(json_text_check(post_of(cases[i], &body).body, &value, &err), "not valid");
    }
    for (size_t depth = JSON_TEXT_MAX_DEPTH; depth <= JSON_TEXT_MAX_DEPTH + 1; depth++) {
        OWNED(buf_free) struct buf body = BUF(KIB);

        for (size_t i = 0; i < 2 * depth; i++)
            buf_add_byte(&body, i < depth ? '[' : ']');
        assert_int_equal(json_text_check(buf_slice(&body), &value, &err),
                         depth == JSON_TEXT_MAX_DEPTH);
    }
}

static void rules_cannot_have_a_body_searched_without_end(void **state)
{
    OWNED(json_fields_free) struct json_fields fields = { 0 };
    OWNED(buf_free) struct buf body = BUF(KIB);
    struct content content = post_of("{}", &body);
    const struct slice names = S("abcdefghijklmnopqrstuvwxyz");
    struct slice values;
    struct err err;

    (void)state;
    assert_succeeds(json_fields_start(&content, &fields, &err));
    for (size_t i = 1; i <= JSON_FIELDS_MAX + 1; i++)
        assert_int_equal(json_fields_read(&content, &fields, slice_head(names, i), &values, &err),
                         i <= JSON_FIELDS_MAX ? READING_UNRELATED : READING_UNSURE);
    assert_int_equal(json_fields_read(&content, &fields, S("a"), &values, &err), READING_UNRELATED);
    /* Nor its URL: it is not looked at again for a field that is known. */
    content.query = S("?a=1");
    assert_int_equal(json_fields_read(&content, &fields, S("a"), &values, &err), READING_UNRELATED);
}

static void a_condition_that_cannot_work_is_refused(void **state)
{
    static const char *const cases[][2] = {
        { "h git.ref=main", "not a value of git.ref" },
        { "h git.ref=refs/heads/", "not a value of git.ref" },
        { "h git.action=force", "not a value of git.action" },
        { "h json.model=", "not a value of json.model" },
        { "h json.=a", "unknown condition" },
        { "h json.a..b=c", "unknown condition" },
        { "h git.ref=* json.a=b", "different protocols" },
        { "h/x mcp.tool=* graphql.field=*", "different protocols" },
        { "h/acme/app.git git.ref=*", "a push is a POST" },
        { "h/acme/*.git git.ref=*", "a push is a POST" },
        { "h/ git.action=delete", "a push is a POST" },
        { "GET h/** git.ref=*", "a push is a POST" },
        { "h mcp.tool=a", "the server's endpoint" },
        { "h/**/mcp mcp.tool=a", "the server's endpoint" },
        { "h/mcp/*/ mcp.tool=a", "the server's endpoint" },
    };
    OWNED(arena_free) struct arena arena = { 0 };
    struct rule rule;
    struct err err;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(rule_parse(slice_of(cases[i][0]), &arena, &rule, &err), cases[i][1]);
    assert_succeeds(rule_parse(S("h/ mcp.method=tools/*"), &arena, &rule, &err));
    assert_succeeds(rule_parse(S("GET,POST h/a/git-*-pack git.ref=*"), &arena, &rule, &err));
    assert_succeeds(rule_parse(S("h/a** git.ref=*"), &arena, &rule, &err));
}

static void assert_summary(struct content content, const char *words)
{
    OWNED(buf_free) struct buf summary = BUF(SUMMARY_MAX_LEN + 1);

    assert_true(content_summarize(&content, false, &summary));
    assert_mentions(buf_string(&summary), words);
}

static void a_summary_says_what_it_leaves_out(void **state)
{
    OWNED(buf_free) struct buf body = BUF(MIB), lines = BUF(MIB);

    (void)state;
    assert_summary(push_of(DELETE "refs/a%push-options||x||", &body),
                   "git push: delete refs/a (aaaaaaaaaaaa..000000000000), option x");
    buf_clear(&body);
    assert_summary(post_of("[" CALL("a") "," CALL("b") "]", &body), "MCP tools/call: a, b");
    buf_clear(&body);
    assert_summary(post_of("{'query':'mutation{x:merge}'}", &body), "GraphQL mutation: merge");
    buf_clear(&body);
    for (size_t i = 0; i < 100; i++)
        buf_add(&lines, S(CREATE "refs/a|"));
    buf_add(&lines, S("|"));
    assert_summary(push_of(buf_string(&lines), &body), "), and 78 more");
    assert_false(content_summarize(&(struct content){ .method = S("GET") }, false, &body));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push_is_judged_by_its_commands),
        cmocka_unit_test(a_doubtful_push_is_unreadable),
        cmocka_unit_test(a_git_condition_leaves_alone_what_is_certainly_no_push),
        cmocka_unit_test(an_mcp_request_is_judged_by_its_methods_and_tools),
        cmocka_unit_test(a_json_field_is_judged_if_it_has_one_meaning),
        cmocka_unit_test(json_is_checked_strictly),
        cmocka_unit_test(rules_cannot_have_a_body_searched_without_end),
        cmocka_unit_test(a_condition_that_cannot_work_is_refused),
        cmocka_unit_test(a_summary_says_what_it_leaves_out),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
