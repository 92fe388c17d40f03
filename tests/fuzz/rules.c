/* The rule parser and matcher, on the lines RULE, METHOD and URL. A rule's text must read back as
 * itself, what it allows it would also deny, and its path must match as a plain reference does,
 * and never be set aside if it matches. */
#include "tests/fuzz/fuzz.h"

#include "common/policy/decide.h"

#define REFERENCE_MAX_LEN 24

/* NOLINTNEXTLINE(misc-no-recursion): plain is the point, and both texts are short */
static bool reference_matches(struct slice pattern, struct slice path, bool after_slash)
{
    if (path.len == 0 && (pattern.len == 0 || slice_equal(pattern, S("/**"))))
        return true;
    bool spans = slice_take_prefix(&pattern, S("**"));
    if (!spans && !slice_take_prefix(&pattern, S("*")))
        return pattern.len && path.len && pattern.ptr[0] == path.ptr[0] &&
               reference_matches(slice_skip(pattern, 1), slice_skip(path, 1), path.ptr[0] == '/');

    bool whole_segment = !spans && after_slash && (pattern.len == 0 || pattern.ptr[0] == '/');
    for (size_t len = whole_segment; len <= (spans ? path.len : slice_find(path, '/')); len++) {
        if (reference_matches(pattern, slice_skip(path, len), false))
            return true;
    }
    return false;
}

static void compare_with_reference(const struct rule *rule, const struct path_readings *path)
{
    struct slice pattern = slice_of(rule->path.text);

    if (pattern.len && pattern.len <= REFERENCE_MAX_LEN && path->raw.len <= REFERENCE_MAX_LEN &&
        rule->path.decoded.items == rule->path.raw.items && path->decoded.ptr == path->raw.ptr)
        REQUIRE(path_matches_every(&rule->path, path) ==
                reference_matches(pattern, path->raw, false));
}

static void check_decision(struct rule *rule, struct slice method, const struct url *url,
                           bool allows)
{
    struct scope scope = { .id = "", .name = "scope", .allow = { rule, 1 } };
    const struct policy policy = { .scopes = { &scope }, .scope_count = 1 };
    const struct policy_request request = {
        .method = method, .origin = &url->origin, .path = url->path, .query = url->query
    };
    struct decision decision;
    struct err err;

    REQUIRE(allows || !policy_decide(&policy, &request, &decision, &err));
    scope.deny = scope.allow;
    REQUIRE(!policy_decide(&policy, &request, &decision, &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(path_readings_free) struct path_readings path = { 0 };
    struct slice rest = fuzz_input(data, size), text = slice_take_until(&rest, '\n');
    struct slice method = slice_take_until(&rest, '\n');
    struct rule rule, again;
    struct url url;
    struct err err;

    if (!rule_parse(text, &arena, &rule, &err))
        return 0;
    REQUIRE(rule_parse(slice_of(rule.text), &arena, &again, &err));
    REQUIRE(strcmp(rule.text, again.text) == 0);
    if (!url_parse(rest, &url, &err) || !path_readings_make(url.path, &path, &err))
        return 0;

    bool allows = rule_allows(&rule, method, &url.origin, &path);
    REQUIRE(!allows || rule_denies(&rule, method, &url.origin, &path));
    REQUIRE(!path_cannot_match(&rule.path, &path) || !path_matches_any(&rule.path, &path));
    compare_with_reference(&rule, &path);
    check_decision(&rule, method, &url, allows);
    return 0;
}
