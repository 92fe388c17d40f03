/* Secrets and scopes as documents: what is refused, and that what is read and written again is the
 * same, whichever allocation fails. */
#include "tests/unit/check.h"

#include "common/policy/granted.h"
#include "common/policy/scope.h"
#include "common/policy/shape.h"
#include "common/policy/token_endpoint.h"
#include "tests/unit/scarcity.h"

#define X10(text) text text text text text text text text text text
#define X300(text) X10(X10(text text text))
#define SECRET(more) "{'name': 's', 'hosts': [{'host': 'a.test'}], " more "}"
#define SLOT(slot) "{'name': 's', 'hosts': [{'host': 'a.test', 'slots': [{" slot "}]}]}"
#define SHAPE(shape) SECRET("'parts': [{'placeholder': '" shape "'}]")
#define OAUTH(more) SECRET("'kind': 'oauth', 'mint': {" more "}")
#define SCOPE(more) "{'name': 'c', " more "}"
#define RULE(rule) SCOPE("'allow': ['" rule "']")

/* Reads a document and writes it again. *out is NULL if memory ran out for that. */
typedef bool rewriter(const json_t *document, json_t **out, struct err *err);

static bool rewrite_secret(const json_t *document, json_t **out, struct err *err)
{
    OWNED(secret_free) struct secret *secret = NULL;

    if (!secret_parse(document, &secret, err))
        return false;
    *out = secret_to_json(secret, RULE_AS_OBJECT);
    return true;
}

static bool rewrite_scope(const json_t *document, json_t **out, struct err *err)
{
    OWNED(scope_free) struct scope *scope = NULL;

    if (!scope_parse(document, &scope, err))
        return false;
    *out = json_pack("{so so ss}", "stored", scope_to_json(scope, RULE_AS_OBJECT), "shown",
                     scope_to_json(scope, RULE_AS_TEXT), "digest", scope->mint_digest);
    return true;
}

static bool rewrite_granted(const json_t *document, json_t **out, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct granted granted;

    if (!granted_parse(document, &arena, &granted, err))
        return false;
    *out = json_pack("[s? o]", granted.items[0].secret_id,
                     rules_to_json(&granted.items[0].allow, RULE_AS_TEXT));
    return true;
}

static bool rewrite_endpoints(const json_t *document, json_t **out, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct token_endpoint *list = NULL;

    if (!token_endpoints_read(document, &arena, &list, err))
        return false;
    for (*out = json_array(); list; list = list->next)
        json_append(out, json_sprintf("%s%s %.*s", list->origin.host, list->path.text,
                                      SLICE_ARG(list->answer)));
    return true;
}

static const struct {
    rewriter *rewrite;
    const char *text;
} WHOLE[] = {
    { rewrite_secret,
      "{'id': 'sec_1', 'name': 's', 'version': 2, 'kind': 'static', 'source': 'file', 'cookies': "
      "'pass', 'mask_fields': ['token'], 'deny': ['POST a.test/keys/**'], 'parts': [{'name': 'a', "
      "'env': ['A_1'], 'placeholder': 'a-{hex:32}'}, {'name': 'b'}], 'hosts': [{'host': 'a.test', "
      "'slots': [{'type': 'basic', 'template': 'u:{a}'}, {'type': 'basic', 'template': '{b}:'}, "
      "{'type': 'path', 'template': '/bot{a}'}]}, {'host': '*.test', 'slots': [{'type': 'field', "
      "'name': 'k', 'template': '{b}'}]}]}" },
    { rewrite_secret, OAUTH("'grant': 'device_code', 'token_url': 'https://i.test/t', 'client_id': "
                            "'c', 'scopes': ['b', 'a'], 'params': {'audience': 'x'}, "
                            "'send_state': true") },
    { rewrite_secret, SECRET("'kind': 'aws', 'mint': {'duration': '1h', 'region': 'eu-west-1'}") },
    { rewrite_scope,
      SCOPE(
          "'id': 'scp_1', 'secret_id': 'sec_1', 'version': 3, 'foreign_credentials': 'pass', "
          "'allow': ['GET,POST a.test/a%20b/*;v=1 json.model=m', {'host': 'a.test', 'path': '/x', "
          "'methods': ['PUT'], 'conditions': [{'key': 'json.n', 'value': '1'}]}], 'approve': "
          "['a.test/b'], 'deny': ['a.test/c'], 'tunnel': ['b.test:22'], 'max_uses': 5, 'rate': "
          "'6/min', 'mint': {'repositories': ['Acme/b', 'acme/a'], 'permissions': {'issues': "
          "'read'}, 'scopes': ['b', 'a']}") },
    { rewrite_scope, SCOPE("'allow': ['http://a.test']") },
    { rewrite_granted, "{'granted': [{'secret_id': 'sec_1', 'allow': ['a.test']}]}" },
    { rewrite_endpoints, "{'refresh': {'urls': ['https://a.test'], 'answer': {}}}" },
};

static void assert_same_or_fails(rewriter *rewrite, const char *text)
{
    OWNED(json_release) json_t *document = json_from(text);
    OWNED(json_release) json_t *expected = NULL;
    struct err err;

    assert_succeeds(rewrite(document, &expected, &err));
    FOR_EACH_FAILURE () {
        OWNED(json_release) json_t *written = NULL;

        make_scarce();
        bool ok = rewrite(document, &written, &err);
        bool was_scarce = make_plenty();
        if (was_scarce && !ok)
            assert_refused(ok, "out of memory");
        if (was_scarce && (!ok || !written))
            continue;
        OWNED(buf_free) struct buf actual = BUF(4 * KIB), wanted = BUF(4 * KIB);
        json_write(written, &actual);
        json_write(expected, &wanted);
        assert_slice(buf_slice(&actual), buf_string(&wanted));
    }
}

static void a_document_is_read_and_written_whole_or_not_at_all(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(WHOLE); i++)
        assert_same_or_fails(WHOLE[i].rewrite, WHOLE[i].text);
    assert_same_or_fails(rewrite_scope,
                         SCOPE("'mint': {'policy': {'Statement': {'Effect': 'Allow'}}}"));
    assert_same_or_fails(rewrite_secret, SECRET("'kind': 'github-app', 'mint': {'app_id': 7}"));
    assert_same_or_fails(rewrite_endpoints,
                         "{'kind': 'google', 'mint': {'token_url': 'https://a.test/t'}, 'refresh': "
                         "{'answer': {'scope': 'x'}}}");
}

/* No member of any document takes a fraction. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the documents above */
static void spoil_each_member(rewriter *rewrite, const json_t *document, json_t *parent)
{
    void *member = json_object_iter(parent);

    for (size_t i = 0; member || i < json_array_size(parent); i++) {
        json_t *own =
            json_incref(member ? json_object_iter_value(member) : json_array_get(parent, i));
        json_t *values[] = { json_real(0.5), own }, *written = NULL;
        struct err err;

        for (size_t j = 0; j < COUNT(values); j++) {
            assert_int_equal(member ? json_object_iter_set_new(parent, member, values[j])
                                    : json_array_set_new(parent, i, values[j]),
                             0);
            if (values[j] != own && rewrite(document, &written, &err))
                assert_string_equal(member ? json_object_iter_key(member) : "an item", "refused");
        }
        assert_ptr_not_equal(err.kind, &ERR_INTERNAL);
        spoil_each_member(rewrite, document, own);
        member = json_object_iter_next(parent, member);
    }
}

static void a_member_of_the_wrong_type_is_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(WHOLE); i++) {
        OWNED(json_release) json_t *document = json_from(WHOLE[i].text);

        spoil_each_member(WHOLE[i].rewrite, document, document);
    }
}

static void assert_all_refused(rewriter *rewrite, const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        OWNED(json_release) json_t *document = json_from(cases[i][0]);
        OWNED(json_release) json_t *written = NULL;
        struct err err;

        assert_refused(rewrite(document, &written, &err), cases[i][1]);
    }
}

static void a_faulty_secret_is_refused_with_its_fault(void **state)
{
    static const char *const cases[][2] = {
        { "{'name': 's'}", "needs the hosts" },
        { "{'name': 'a b'}", "name" },
        { "{'name': 's', 'hosts': [{'host': 'a.test'}, {'host': 'A.test:443'}]}", "listed twice" },
        { "{'name': 's', 'hosts': [{'host': '*.10.0.0.1'}]}", "is not a host" },
        { "{'name': 's', 'hosts': [{'host': 'a..test'}]}", "is not a host" },
        { "{'name': 's', 'hosts': [{'host': '" X300("a") "'}]}", "is not a host" },
        { "{'name': 's', 'hosts': [{'host': '" X10("aaaaaaa") ".test'}]}", "is not a host" },
        { "{'name': 's', 'hosts': [{'host': '[::g]'}]}", "is not a host" },
        { "{'name': 's', 'hosts': [{'host': '[::1]x'}]}", "is not a host" },
        { SECRET("'parts': [{'name': 'a'}, {'name': 'a'}]"), "'a' is listed twice" },
        { SECRET("'parts': [{'name': 'a'}, {'name': 'b'}]"), "names no part" },
        { SECRET("'parts': [{'name': 'a b'}]"), "name" },
        { SECRET("'parts': [{'env': ['A=b']}]"), "environment variables" },
        { SECRET("'parts': [{'env': ['1A']}]"), "environment variables" },
        { SECRET("'parts': [{'env': ['" X300("A") "']}]"), "environment variables" },
        { SECRET("'kind': 'aws', 'parts': [{'name': 'a'}]"), "parts itself" },
        { SECRET("'mask_fields': ['a b']"), "names of JSON fields" },
        { SECRET("'mask_fields': ['a*']"), "names of JSON fields" },
        { SECRET("'mask_fields': ['\\u00e9']"), "names of JSON fields" },
        { SECRET("'mask_fields': ['" X300("a") "']"), "names of JSON fields" },
        { SHAPE("a{hex:31}"), "124 random bits" },
        { SHAPE("{hex:32"), "malformed" },
        { SHAPE("{octal:64}"), "malformed" },
        { SHAPE("{hex:x}"), "malformed" },
        { SHAPE("a/{hex:32}"), "malformed" },
        { SHAPE(X300("aaaa") "{hex:32}"), "at most" },
        { SLOT("'type': 'cookie'"), "cannot be 'cookie'" },
        { SLOT("'type': 'header'"), "needs a name" },
        { SLOT("'type': 'header', 'name': 'a b'"), "such as Authorization" },
        { SLOT("'type': 'header', 'name': 'host'"), "steers the connection" },
        { SLOT("'type': 'header', 'name': 'A', 'template': ' {}'"), "with a space" },
        { SLOT("'type': 'header', 'name': 'A', 'template': '{'"), "exactly one" },
        { SLOT("'type': 'header', 'name': 'A', 'template': '{}{}'"), "exactly one" },
        { SLOT("'type': 'header', 'name': 'A', 'template': '{{}'"), "exactly one" },
        { SLOT("'type': 'header', 'name': 'A', 'template': '{}\\n'"), "control codes" },
        { SLOT("'type': 'header', 'name': 'A', 'template': '{}" X300("a") "'"), "256 bytes" },
        { SLOT("'type': 'header', 'name': 'A', 'template': '{other}'"), "names no part" },
        { SLOT("'type': 'query', 'name': '\\u007f'"), "control codes" },
        { SLOT("'type': 'query', 'name': '" X300("a") "'"), "256 bytes" },
        { SLOT("'type': 'basic', 'name': 'A'"), "has no name" },
        { SLOT("'type': 'basic', 'template': '{}'"), "whole user name" },
        { SLOT("'type': 'basic', 'template': 'u:x{}'"), "whole password" },
        { SLOT("'type': 'basic', 'template': 'u:{}x'"), "whole password" },
        { SLOT("'type': 'path', 'template': 'bot{}'"), "plain beginning" },
        { SLOT("'type': 'path', 'template': '/a?{}'"), "plain beginning" },
        { SLOT("'type': 'path', 'template': '/\\u00e9{}'"), "plain beginning" },
        { OAUTH("'token_url': 'https://a b'"), "must be a URL" },
        { OAUTH("'token_url': 'https://a.test/\\\\'"), "must be a URL" },
        { OAUTH("'client_id': '\\u00e9'"), "ASCII" },
        { OAUTH("'scopes': '\\u00e9'"), "scopes" },
        { OAUTH("'params': {'a b': 'c'}"), "params" },
    };

    (void)state;
    assert_all_refused(rewrite_secret, cases, COUNT(cases));
}

static void a_faulty_scope_is_refused_with_its_fault(void **state)
{
    static const char *const cases[][2] = {
        { "{'name': 'a b'}", "name" },
        { SCOPE("'tunnel': ['http://a.test']"), "tunnel" },
        { SCOPE("'rate': 'fast'"), "a rate is" },
        { SCOPE("'mint': {'repositories': ['acme/.']}"), "OWNER/NAME" },
        { SCOPE("'mint': {'repositories': ['a*/b']}"), "OWNER/NAME" },
        { SCOPE("'mint': {'policy': {'Statement': ['" X300("aaaaaaa") "']}}"), "STS's limit" },
        { RULE("TRACE a.test"), "TRACE" },
        { RULE("CONNECT a.test"), "CONNECT" },
        { RULE(X10("ABCD") " a.test"), "is not a method" },
        { RULE("A,B,C,D,E,F,G,H,I,J,K,L,M,N,O,P,Q a.test"), "methods" },
        { RULE("a.test/" X300("aaaa")), "1024" },
        { RULE("a.test/a#b"), "'#" },
        { RULE("a.test/a/../b"), "'..'" },
        { RULE("a.test/%2a"), "as a wildcard" },
        { RULE("a.test json.a=1 json.a=2"), "twice" },
        { RULE("a.test json.a=1 json.b=1 json.c=1 json.d=1 json.e=1 json.f=1 json.g=1 json.h=1 "
               "json.i=1"),
          "conditions" },
        { RULE("a.test json..a=1"), "json" },
        { RULE("a.test json.a.=1"), "json" },
        { RULE("a.test json.a/b=1"), "json" },
        { RULE("a.test git.ref=refs/a~1"), "git.ref" },
        { RULE("a.test git.ref=refs/a/"), "git.ref" },
        { RULE("a.test mcp.tool=\\u00e9"), "mcp.tool" },
        { RULE("a.test graphql.field=1a"), "graphql.field" },
    };
    static const char *const endpoints[][2] = {
        { "{'refresh': {'answer': {'expires_in': 1}}}", "sets 'expires_in'" },
        { "{'refresh': {'answer': {'a': '" X300("aaaaaaaaaaaaaa") "'}}}", "is longer than" },
        { "{'mint': {'token_url': 'https://a b'}}", "token_url" },
    };

    (void)state;
    assert_all_refused(rewrite_scope, cases, COUNT(cases));
    assert_all_refused(rewrite_endpoints, endpoints, COUNT(endpoints));
}

static struct secret *secret_from(const char *text)
{
    OWNED(json_release) json_t *document = json_from(text);
    struct secret *secret = NULL;
    struct err err;

    assert_succeeds(secret_parse(document, &secret, &err));
    return secret;
}

static void a_scope_must_suit_its_secret(void **state)
{
    static const char *const cases[][2] = {
        { SCOPE(
              "'allow': ['x.a.test', '*.test'], 'approve': ['a.test:1'], 'tunnel': ['b.example'], "
              "'mint': {'permissions': {'issues': 'read', 'brand_new': 'read'}}"),
          "it succeeded" },
        { RULE("http://a.test"), "does not go there" },
        { RULE("a.test:8443"), "does not go there" },
        { SCOPE("'approve': ['b.test']"), "does not go there" },
        { SCOPE("'deny': ['*.example']"), "does not go there" },
        { RULE("WS a.test json.a=1"), "never allow a WebSocket" },
        { SCOPE("'tunnel': ['a.test:22']"), "cannot be a tunnel" },
        { SCOPE("'mint': {'permissions': {'Pull-Request': 'read'}}"), "no permission" },
        { SCOPE("'mint': {'permissions': {'ISSUES': 'read'}}"), "no permission" },
    };
    OWNED(secret_free)
    struct secret *secret = secret_from("{'name': 's', 'kind': 'github-app', 'hosts': [{'host': "
                                        "'a.test'}, {'host': '*.a.test'}]}");

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(json_release) json_t *document = json_from(cases[i][0]);
        OWNED(scope_free) struct scope *scope = NULL;
        struct err err;

        assert_succeeds(scope_parse(document, &scope, &err));
        assert_refused(scope_check(scope, secret, &err), cases[i][1]);
    }
}

static void a_value_must_suit_each_slot(void **state)
{
    static const char *const cases[][4] = {
        { SLOT("'type': 'field', 'name': 'k'"), "a\nb", "it succeeded",
          "the form or JSON field 'k'" },
        { SLOT("'type': 'query', 'name': 'k'"), "\xff", "UTF-8", "the query parameter 'k'" },
        { SLOT("'type': 'query', 'name': 'k'"), " a", "it succeeded", "the query parameter 'k'" },
        { SLOT("'type': 'header', 'name': 'K'"), "a\nb", "more than one line",
          "the header 'K: {}'" },
        { SLOT("'type': 'header', 'name': 'K'"), "a\rb", "more than one line",
          "the header 'K: {}'" },
        { SLOT("'type': 'header', 'name': 'K'"), "a ", "with a space", "the header 'K: {}'" },
        { SLOT("'type': 'path', 'template': '/{}'"), "a\x01", "control", "the path, as '/{}'" },
        { SLOT("'type': 'basic', 'template': '{}:'"), "a:b", "colon",
          "Basic authentication as '{}:'" },
        { SLOT("'type': 'basic', 'template': '{}:'"), "a", "it succeeded",
          "Basic authentication as '{}:'" },
        { SLOT("'type': 'basic', 'template': 'u:{}'"), "a:b", "it succeeded",
          "Basic authentication as 'u:{}'" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(secret_free) struct secret *secret = secret_from(cases[i][0]);
        OWNED(buf_free) struct buf place = BUF(KIB);
        struct err err;

        assert_refused(secret_check_value(secret, 0, slice_of(cases[i][1]), &err), cases[i][2]);
        slot_describe(secret->hosts[0].slots, &place);
        assert_slice(buf_slice(&place), cases[i][3]);
    }
}

static void a_kind_takes_its_preset_only_on_its_hosts(void **state)
{
    static const struct {
        const char *request, *preset;
        bool takes;
    } cases[] = {
        { "{}", "{'name': 'github', 'kind': 'static'}", false },
        { "{}", "{'name': 'aws', 'kind': 'aws'}", true },
        { "{'hosts': [{'host': 's3.amazonaws.com'}]}", "{'name': 'aws', 'kind': 'aws'}", true },
        { "{'hosts': [{'host': 'a b'}, {'host': 'minio.test'}]}", "{'name': 'aws', 'kind': 'aws'}",
          false },
        { "{'hosts': [{'host': 'b.test'}, {'host': 'x.a.test'}]}",
          "{'name': 'google', 'kind': 'google', 'hosts': [{}, {'host': '*.a.test'}]}", true },
    };
    struct err err;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(json_release) json_t *request = json_from(cases[i].request);
        OWNED(json_release) json_t *preset = json_from(cases[i].preset);

        assert_int_equal(kind_takes_preset(request, preset), cases[i].takes);
    }
    assert_succeeds(kind_check_preset(KIND_AWS, KIND_AWS, "p", &err));
    assert_succeeds(kind_check_preset(KIND_OAUTH, KIND_STATIC, "p", &err));
    assert_refused(kind_check_preset(KIND_AWS, KIND_STATIC, "p", &err), "static, not aws");
    assert_refused(kind_check_preset(KIND_OAUTH, KIND_GOOGLE, "p", &err), "google, not oauth");
}

static void a_token_endpoint_is_found_in_any_spelling(void **state)
{
    static const struct {
        const char *url;
        bool is_found;
    } cases[] = { { "a.test/token", true },       { "a.test//%54oken/", true },
                  { "a.test/other", false },      { "b.test/token", false },
                  { "a.test:8443/token", false }, { "http://a.test:443/token", false } };
    OWNED(json_release)
    json_t *secret = json_from("{'mint': {'token_url': 'https://a.test/token'}}");
    OWNED(arena_free) struct arena arena = { 0 };
    struct token_endpoint *list = NULL;
    struct err err;

    (void)state;
    assert_succeeds(token_endpoints_read(secret, &arena, &list, &err));
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(path_readings_free) struct path_readings path = { 0 };
        struct url url;

        assert_succeeds(url_parse(slice_of(cases[i].url), &url, &err) &&
                        path_readings_make(url.path, &path, &err));
        assert_int_equal(token_endpoint_find(list, &url.origin, &path) != NULL, cases[i].is_found);
    }
}

static void placeholders_and_locums_own_strings_are_known_by_shape(void **state)
{
    (void)state;
    assert_int_equal(shape_match("sk-{hex:4}", S("SK-12aB/")), 7);
    assert_int_equal(shape_match("sk-{hex:4}", S("sk-12a")), 0);
    assert_int_equal(shape_match("sk-{hex:4}", S("sk-12ag")), 0);
    assert_int_equal(shape_match("sk-{hex:4}", S("pk-12ab")), 0);
    assert_int_equal(shape_match_own(S("lcm_abcd"), 8), 8);
    assert_int_equal(shape_match_own(S("LCP_abcd/x"), 8), 8);
    assert_int_equal(shape_match_own(S("lcm_abcdlcp_efgh"), 8), 8);
    assert_int_equal(shape_match_own(S("lcm_abc"), 8), 0);
    assert_int_equal(shape_match_own(S("ghp_abcd"), 8), 0);
}

static void settings_merge_field_by_field(void **state)
{
    OWNED(json_release)
    json_t *changes =
        json_from("{'a': 2, 'p': {'x': null, 'z': 'c'}, 'q': {'y': 'd'}, 'r': {'y': null}}");
    OWNED(json_release)
    json_t *expected = json_from("{'a': 2, 'p': {'y': 'b', 'z': 'c'}, 'q': {'y': 'd'}, 'r': {}}");
    struct err err;

    (void)state;
    FOR_EACH_FAILURE () {
        OWNED(json_release)
        json_t *settings = json_from("{'a': 1, 'p': {'x': 'a', 'y': 'b'}, 'r': 1}");

        make_scarce();
        bool ok = setting_merge(settings, changes, &err);
        assert_int_equal(ok, !make_plenty());
        assert_true(!ok || json_equal(settings, expected));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_document_is_read_and_written_whole_or_not_at_all),
        cmocka_unit_test(a_member_of_the_wrong_type_is_refused),
        cmocka_unit_test(a_faulty_secret_is_refused_with_its_fault),
        cmocka_unit_test(a_faulty_scope_is_refused_with_its_fault),
        cmocka_unit_test(a_scope_must_suit_its_secret),
        cmocka_unit_test(a_value_must_suit_each_slot),
        cmocka_unit_test(a_kind_takes_its_preset_only_on_its_hosts),
        cmocka_unit_test(a_token_endpoint_is_found_in_any_spelling),
        cmocka_unit_test(placeholders_and_locums_own_strings_are_known_by_shape),
        cmocka_unit_test(settings_merge_field_by_field),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
