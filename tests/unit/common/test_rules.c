#include "tests/unit/check.h"

#include "common/policy/rule.h"
#include "common/policy/shape.h"

static void rules_have_one_spelling_that_survives_the_store(void **state)
{
    static const char *const cases[][2] = {
        { " get, Post  API.Test./v1/** ", "GET,POST api.test/v1/**" },
        { "https://*.dev.test:8443", "*.dev.test:8443" },
        { "GET,GET HTTP://0x7f.1/a=b%2fc", "GET http://127.0.0.1/a=b%2Fc" },
        { "[0::1]:80/caf\xC3\xA9", "[::1]:80/caf%C3%A9" },
        { "GET localhost", "GET localhost" },
    };
    OWNED(arena_free) struct arena arena = { 0 };
    struct rules stored;
    struct rule rule;
    struct err err;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_succeeds(rule_parse(slice_of(cases[i][0]), &arena, &rule, &err));
        assert_string_equal(rule.text, cases[i][1]);

        OWNED(json_release)
        json_t *row =
            json_pack("{so}", "allow", rules_to_json(&(struct rules){ &rule, 1 }, RULE_AS_OBJECT));
        assert_succeeds(rules_parse(row, "allow", &arena, &stored, &err));
        assert_string_equal(stored.items[0].text, cases[i][1]);
    }
}

static void a_bad_rule_is_told_why(void **state)
{
    static const char *const cases[][2] = {
        { "", "not a host" },
        { "*", "not a host" },
        { "a.*.test", "not a host" },
        { "a.test:0", "not a host" },
        { "GET /path", "unexpected '/path'" },
        { "a.test b.test", "not a method" },
        { "TRACE a.test", "never match" },
        { "track a.test", "never match" },
        { "a.test/x/../y", "never match" },
        { "a.test/x?y=1", "reserved" },
        { "a.test/***", "not a wildcard" },
        { "a.test colour=red", "unknown condition 'colour'" },
        { "https://me:hunter2@a.test/", "rule: a host cannot have a user name" },
    };
    OWNED(arena_free) struct arena arena = { 0 };
    struct rule rule;
    struct err err;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(rule_parse(slice_of(cases[i][0]), &arena, &rule, &err), cases[i][1]);
}

/* "both": it allows, and would deny. "deny": some server might read it as a match. */
static const char *verdict(const char *text, const char *method, const char *address)
{
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(path_readings_free) struct path_readings path = { 0 };
    struct rule rule;
    struct url url;
    struct err err;

    assert_succeeds(rule_parse(slice_of(text), &arena, &rule, &err));
    assert_succeeds(url_parse(slice_of(address), &url, &err));
    assert_succeeds(path_readings_make(url.path, &path, &err));
    if (path.has_dot_segment)
        return "dots";
    bool allows = rule_allows(&rule, slice_of(method), &url.origin, &path);
    bool denies = rule_denies(&rule, slice_of(method), &url.origin, &path);
    return allows ? (denies ? "both" : "allow") : (denies ? "deny" : "neither");
}

static void allow_reads_narrowly_and_deny_widely(void **state)
{
    static const char *const cases[][4] = {
        { "h/repos/*", "GET", "h/repos/a", "both" },
        { "h/repos/*", "GET", "h/repos/a/b", "neither" },
        { "h/repos/*", "GET", "h/repos/", "deny" },
        { "h/repos/*", "GET", "h/repos/a%2Fb", "deny" },
        { "h/repos/*", "GET", "h/repos/a\\b", "deny" },
        { "h/x/**", "GET", "h/x", "both" },
        { "h/x/**", "GET", "h/x/a/b/", "both" },
        { "h/x/**", "GET", "h/xy", "neither" },
        { "h/**", "GET", "h", "both" },
        { "h/**/a*c/*.js", "GET", "h/1/ac/2/abbc/x.js", "both" },
        { "h/**/a*c/*.js", "GET", "h/1/a/c/x.js", "neither" },
        { "h/@a%2fb", "GET", "h/@a%2Fb", "both" },
        { "h/@a%2fb", "GET", "h/@a/b", "deny" },
        { "h/a/key", "GET", "h/A/KEY", "deny" },
        { "h/a/key", "GET", "h//a//key/", "deny" },
        { "h/a/key/", "GET", "h/a/key", "deny" },
        { "h/a/key", "GET", "h/a;v=1/key;x", "deny" },
        { "h/a/key", "GET", "h/a/key;/x", "deny" },
        { "h/a/key", "GET", "h/a/%6bey", "deny" },
        { "h/a/key", "GET", "h/a%252f%256Bey", "deny" },
        { "h/a/key", "GET", "h/a/key%3Fx", "deny" },
        { "h/a/key", "GET", "h/a/key%00.png", "deny" },
        { "h/a/key", "GET", "h/a/keys", "neither" },
        { "h/p/*/vars", "GET", "h/p/g%2Fp/%76ars", "deny" },
        { "h/p/*/vars", "GET", "h/p/g%5Cp//%2576ars/", "deny" },
        { "h", "GET", "h/a/../b", "dots" },
        { "h", "GET", "h/a/%2e%2E%2fb", "dots" },
        { "h", "GET", "h/a/%252e/b", "dots" },
        { "h", "GET", "h/a/..;x/b", "dots" },
        { "h", "GET", "h/a\\..\\b", "dots" },
        { "h", "GET", "h/a/%c0%ae%u002e/b", "dots" },
        { "h", "GET", "h/a/.../..b/c../.git", "both" },
        { "h", "GET", "h:8443/", "deny" },
        { "h", "GET", "http://h/", "deny" },
        { "h:8443", "GET", "h/", "neither" },
        { "h", "WS", "h/", "deny" },
        { "GET h", "WS", "h/", "deny" },
        { "DELETE h", "delete", "h/", "deny" },
        { "GET h", "HEAD", "h/", "neither" },
        { "*.h.test", "GET", "a.b.h.test", "both" },
        { "*.h.test", "GET", "h.test", "neither" },
        { "*.h.test", "GET", "ah.test", "neither" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *actual = verdict(cases[i][0], cases[i][1], cases[i][2]);
        if (strcmp(actual, cases[i][3]) != 0)
            print_error("'%s' on %s %s: %s", cases[i][0], cases[i][1], cases[i][2], actual);
        assert_string_equal(actual, cases[i][3]);
    }
}

static void placeholders_have_their_shape_and_enough_bits(void **state)
{
    OWNED(buf_free) struct buf first = BUF(KIB), second = BUF(KIB);
    const char *shape = "{digit:10}:sbp_{hex:40}";
    struct err err;

    (void)state;
    assert_succeeds(shape_check(shape, &err));
    shape_generate(shape, &first);
    shape_generate(shape, &second);
    assert_int_equal(strspn(buf_string(&first), "0123456789"), 10);
    assert_int_equal(strspn(buf_string(&first) + 15, "0123456789abcdef"), 40);
    assert_int_equal(shape_match(shape, buf_slice(&first)), 55);
    assert_false(slice_equal(buf_slice(&first), buf_slice(&second)));

    assert_refused(shape_check("k_{hex:31}", &err), "124 random bits");
    assert_refused(shape_check("k {hex:40}", &err), "malformed");
    assert_refused(shape_check("k_{hex:40", &err), "malformed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_have_one_spelling_that_survives_the_store),
        cmocka_unit_test(a_bad_rule_is_told_why),
        cmocka_unit_test(allow_reads_narrowly_and_deny_widely),
        cmocka_unit_test(placeholders_have_their_shape_and_enough_bits),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
