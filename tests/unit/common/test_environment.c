#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* common/err.h has its own */

#include "common/environment.h"

#define VARIABLES(...) ((char *const[]){ __VA_ARGS__, NULL })

/* members are added to those that every token has. */
static bool build(char *const *inherited, const char *members, struct environment *out)
{
    OWNED(json_release) json_t *token = json_loads(members, 0, NULL);
    struct err err;

    assert_int_equal(json_object_set_new(token, "token", json_string("lcm_x")), 0);
    assert_int_equal(json_object_set_new(token, "proxy_url", json_string("http://[::1]:8642")), 0);
    return environment_build(inherited, token, "/bundle.pem", out, &err);
}

static void test_every_copy_of_a_variable_is_replaced(void **state)
{
    OWNED(environment_free) struct environment environment = { 0 };

    (void)state;
    assert_true(build(VARIABLES("KEY=real", "KEY_2=kept", "KEY=real", "no-equals-sign"),
                      "{\"env\": {\"KEY\": \"placeholder\"}}", &environment));
    for (char **item = environment.items; *item; item++)
        assert_null(strstr(*item, "real"));
    assert_string_equal(environment_get(&environment, "KEY"), "placeholder");
    assert_string_equal(environment_get(&environment, "KEY_2"), "kept");
    assert_null(environment_get(&environment, "no-equals-sign"));
}

static void test_a_placeholder_cannot_displace_the_proxy(void **state)
{
    OWNED(environment_free) struct environment environment = { 0 };

    (void)state;
    assert_true(build(VARIABLES("A=b"), "{\"env\": {\"HTTPS_PROXY\": \"x\"}}", &environment));
    assert_string_equal(environment_get(&environment, "HTTPS_PROXY"),
                        "http://locum:lcm_x@[::1]:8642");
}

static void test_no_proxy_leaves_out_the_hosts_of_secrets(void **state)
{
    static const char *const cases[][2] = {
        { "{\"hosts\": [\"localhost.test\"]}", "localhost,127.0.0.1,::1" },
        { "{\"hosts\": [\"http://localhost:8080\"]}", "127.0.0.1,::1" },
        { "{\"hosts\": [\"*.app.localhost\"]}", "127.0.0.1,::1" },
        { "{\"hosts\": [\"[::1]:8443\", \"127.0.0.1\"]}", "localhost" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(environment_free) struct environment environment = { 0 };

        assert_true(build(VARIABLES("no_proxy=*"), cases[i][0], &environment));
        assert_string_equal(environment_get(&environment, "no_proxy"), cases[i][1]);
    }
}

static void test_git_settings_follow_those_that_exist(void **state)
{
    OWNED(environment_free) struct environment environment = { 0 };

    (void)state;
    assert_true(build(
        VARIABLES("GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_1=a.b", "GIT_CONFIG_KEY_2=c.d"),
        "{\"git_rewrites\": [{\"from\": \"git@h:\", \"to\": \"https://h/\"}]}", &environment));
    assert_string_equal(environment_get(&environment, "GIT_CONFIG_COUNT"), "5");
    assert_string_equal(environment_get(&environment, "GIT_CONFIG_KEY_1"), "a.b");
    assert_string_equal(environment_get(&environment, "GIT_CONFIG_KEY_2"), "credential.helper");
    assert_string_equal(environment_get(&environment, "GIT_CONFIG_VALUE_2"), "");
    assert_string_equal(environment_get(&environment, "GIT_CONFIG_KEY_4"),
                        "url.https://h/.insteadOf");
    assert_string_equal(environment_get(&environment, "GIT_CONFIG_VALUE_4"), "git@h:");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_copy_of_a_variable_is_replaced),
        cmocka_unit_test(test_a_placeholder_cannot_displace_the_proxy),
        cmocka_unit_test(test_no_proxy_leaves_out_the_hosts_of_secrets),
        cmocka_unit_test(test_git_settings_follow_those_that_exist),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
