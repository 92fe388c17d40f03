/* Whole decisions, with what they record and charge. Lack of memory may refuse a request, or hold
 * it for approval, but never lets more through. */
#include "tests/unit/check.h"

#include "common/policy/charges.h"
#include "common/policy/git_push.h"
#include "common/policy/graphql_request.h"
#include "common/policy/summary.h"
#include "tests/unit/scarcity.h"

#define X10(text) text text text text text text text text text text
#define API "{'id': 's', 'name': 's', 'hosts': [{'host': '*.test'}, {'host': 'a.test'}]}"
#define APP "{'id': 's', 'name': 's', 'kind': 'github-app', 'hosts': [{'host': 'a.test'}]}"
#define AWS                                                                                        \
    "{'id': 's', 'name': 's', 'kind': 'aws', 'hosts': [{'host': '*.amazonaws.com'}, {'host': "     \
    "'minio.test'}]}"
#define SCOPE(id, keys) "{'id': '" id "', 'name': '" id "', 'secret_id': 's', " keys "}"
#define ALLOW(rule) SCOPE("c", "'allow': ['" rule "']")
#define DENY(rule) SCOPE("c", "'allow': ['a.test'], 'deny': ['" rule "']")
#define BUDGET(id, rule) SCOPE(id, "'max_uses': 9, 'allow': ['" rule "']")
#define REPOSITORIES(id, names)                                                                    \
    SCOPE(id, "'allow': ['a.test'], 'mint': {'repositories': '" names "'}")
#define EVERY_AWS SCOPE("c", "'allow': ['*.amazonaws.com', 'minio.test']")
#define OLD X10("1111")
#define NEW X10("2222")
#define PUSH "0064" OLD " " NEW " refs/heads/ab\n0000"
#define CALL(tool)                                                                                 \
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/call\",\"params\":{\"name\":\"" tool "\"}}"
#define JSON "application/json"
#define FORM "application/x-www-form-urlencoded"
#define CREDENTIAL(service)                                                                        \
    "X-Amz-Credential=AKID%2F20260101%2Fus-east-1%2F" service "%2Faws4_request"

struct trial {
    const char *scopes, *request;
    /* Words of the refusal; or "allowed by SCOPE, seen 'SEEN', charged [IDS], WHAT IT DOES". */
    const char *outcome;
    const char *body, *type, *override, *secret, *parent;
};

struct token {
    struct policy policy;
    struct scope *scopes[4];
};

static void token_make(const char *scopes, const struct secret *secret, struct token *out)
{
    OWNED(buf_free) struct buf text = BUF(4 * KIB);
    struct err err;

    buf_printf(&text, "[%s]", scopes);
    OWNED(json_release) json_t *list = json_from(buf_string(&text));
    out->policy = (struct policy){ .secrets = { secret }, .secret_count = 1 };
    for (size_t i = 0; i < json_array_size(list); i++) {
        assert_succeeds(scope_parse(json_array_get(list, i), &out->scopes[i], &err));
        out->policy.scopes[out->policy.scope_count++] = out->scopes[i];
    }
}

static void token_free(struct token *token)
{
    for (size_t i = 0; i < COUNT(token->scopes); i++)
        scope_free(&token->scopes[i]);
}

static void describe(const struct policy *policy, struct policy_request request, struct buf *out)
{
    OWNED(buf_free) struct buf seen = BUF(4 * KIB);
    const struct content content = policy_content(&request);
    struct decision decision;
    struct err err;

    request.seen = &seen;
    if (!policy_decide(policy, &request, &decision, &err)) {
        buf_printf(out, "refused: %s", err.message);
        return;
    }
    request.seen = NULL;
    OWNED(json_release)
    json_t *charged = policy_charged_scopes(policy, decision.secret, request.origin, &request);
    buf_printf(out, "%s by %s, seen '%.*s', charged ", decision.needs_approval ? "held" : "allowed",
               decision.narrowed_by->name, SLICE_ARG(buf_slice(&seen)));
    json_write(charged, out);
    buf_add(out, S(", "));
    content_summarize(&content, policy->secrets[0]->kind == KIND_AWS, out);
}

static bool lists(const json_t *ids, const json_t *id)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (json_equal(json_array_get(ids, i), id))
            return true;
    }
    return false;
}

static void assert_scarcity_gains_nothing(const struct policy *policy,
                                          struct policy_request request)
{
    struct decision whole, decision;
    struct err err;
    bool allowed = policy_decide(policy, &request, &whole, &err);
    OWNED(json_release)
    json_t *due = policy_charged_scopes(policy, whole.secret, request.origin, &request);
    bool needs_body = policy_formats(policy, &request) != 0;

    FOR_EACH_FAILURE () {
        OWNED(buf_free) struct buf seen = BUF(4 * KIB);
        struct policy_request recorded = request;

        recorded.seen = &seen;
        make_scarce();
        bool reads_body = policy_formats(policy, &request) != 0;
        bool goes = policy_decide(policy, &recorded, &decision, &err);
        OWNED(json_release)
        json_t *charged = policy_charged_scopes(policy, whole.secret, request.origin, &request);
        make_plenty();
        assert_true(reads_body || !needs_body);
        assert_true(!goes || (allowed && decision.needs_approval >= whole.needs_approval));
        for (size_t i = 0; goes && charged && i < json_array_size(due); i++)
            assert_true(lists(charged, json_array_get(due, i)));
    }
}

static void try_all(const struct trial *trials, size_t count)
{
    for (const struct trial *trial = trials; trial < trials + count; trial++) {
        OWNED(json_release) json_t *definition = json_from(trial->secret ? trial->secret : API);
        OWNED(secret_free) struct secret *secret = NULL;
        OWNED(token_free) struct token token = { 0 }, parent = { 0 };
        OWNED(buf_free) struct buf outcome = BUF(16 * KIB);
        struct slice place = slice_of(trial->request), override = slice_of(trial->override);
        struct policy_request request = { .method = slice_take_until(&place, ' '),
                                          .overrides = &override,
                                          .override_count = trial->override != NULL,
                                          .body = slice_of(trial->body),
                                          .content_type =
                                              slice_of(trial->type ? trial->type : JSON) };
        struct url url;
        struct err err;

        assert_succeeds(secret_parse(definition, &secret, &err) && url_parse(place, &url, &err));
        request.origin = &url.origin;
        request.path = url.path;
        request.query = url.query;
        token_make(trial->scopes, secret, &token);
        if (trial->parent) {
            token_make(trial->parent, secret, &parent);
            token.policy.parent = &parent.policy;
        }
        describe(&token.policy, request, &outcome);
        const char *text = buf_string(&outcome);
        assert_string_equal(strstr(text, trial->outcome) ? trial->outcome : text, trial->outcome);
        assert_scarcity_gains_nothing(&token.policy, request);
    }
}

#define TRIAL(scopes_, request_, ...)                                                              \
    {                                                                                              \
        .scopes = scopes_, .request = request_, .outcome = __VA_ARGS__                             \
    }

static void a_method_is_judged_with_its_overrides(void **state)
{
    static const struct trial trials[] = {
        TRIAL(DENY("DELETE a.test"), "POST a.test/", "POST as DELETE", .override = " delete"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/", "allowed", .override = " "),
        TRIAL(DENY("DELETE a.test"), "POST a.test/", "unclear", .override = "a b"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/", "unclear", .override = X10("LONG")),
        TRIAL(DENY("DELETE a.test"), "POST a.test/?a=1;%5Fmethod=DELETE", "POST as DELETE"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/?+.method=DELETE", "POST as DELETE"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/?$httpMethod=DELETE", "POST as DELETE"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/?%24httpHeaders=x", "unclear"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/?" X10("_method=A&_method=B&"), "unclear"),
        TRIAL(DENY("DELETE a.test"), "POST a.test/?a%20b=DELETE", "allowed"),
        TRIAL(ALLOW("a.test"), "TRACE a.test/", "TRACE is never relayed"),
        TRIAL(ALLOW("a.test"), "TRACK a.test/", "TRACK is never relayed"),
        TRIAL(ALLOW("a.test"), "GET a.test/?_method=connect", "CONNECT is never relayed"),
    };

    (void)state;
    try_all(trials, COUNT(trials));
}

static void a_path_is_denied_in_any_reading(void **state)
{
    static const struct trial trials[] = {
        TRIAL(DENY("a.test/keys"), "GET a.test/%6beys", "is denied"),
        TRIAL(DENY("a.test/keys"), "GET a.test/%256beys;x", "is denied"),
        TRIAL(DENY("a.test/keys"), "GET a.test/%u006beys", "is denied"),
        TRIAL(DENY("a.test/keys"), "GET a.test/keys%3Fx", "is denied"),
        TRIAL(DENY("a.test/a/b"), "GET a.test/a\\b", "is denied"),
        TRIAL(DENY("a.test/keys"), "GET a.test/%u00zz%u006z%u00", "allowed"),
        TRIAL(DENY("a.test/keys"), "GET a.test/a/%2e%2e/keys", "'..' segment"),
        TRIAL(DENY("a.test:8443"), "GET a.test/", "allowed"),
        TRIAL(DENY("a.test/" X10(X10("aa"))), "GET a.test/" X10(X10("aa")), "a... is denied"),
        TRIAL("", "GET a.test/", "none of the token's scopes"),
    };

    (void)state;
    try_all(trials, COUNT(trials));
}

static void a_body_is_judged_recorded_and_summed_up(void **state)
{
    static const struct trial trials[] = {
        TRIAL(ALLOW("a.test git.ref=refs/heads/a*"), "POST a.test/r/git-receive-pack",
              "seen 'git.ref=refs/heads/ab git.action=update', charged [], git push: update",
              .body = PUSH),
        TRIAL(DENY("a.test git.ref=refs/heads/ab"), "POST a.test/r/git-receive-pack", "is denied",
              .body = PUSH),
        TRIAL(ALLOW("GET a.test"), "GET a.test/r/info/refs?service=git-receive-pack",
              "refused: POST"),
        TRIAL(ALLOW("GET a.test"), "GET a.test/r?service=git-receive-pack", "allowed"),
        TRIAL(ALLOW("a.test"), "GET a.test/r/info/refs?service=git-receive-pack", "allowed"),
        TRIAL(ALLOW("a.test graphql.operation=query"), "POST a.test/graphql",
              "seen 'graphql.operation=query graphql.field=a,b', charged [], GraphQL query: a, b",
              .body = "{\"query\": \"query A {a} query B {b a}\", \"extensions\": null}"),
        TRIAL(DENY("a.test graphql.field=drop"),
              "GET a.test/graphql?query=%7Bdrop%7D&extensions=%7B%7D", "is denied"),
        TRIAL(DENY("a.test graphql.field=drop"), "GET a.test/graphql?query=%7Ba%7D&extensions=%7B",
              "is denied"),
        TRIAL(ALLOW("a.test/mcp mcp.tool=read"), "POST a.test/mcp",
              "seen 'mcp.method=tools/call mcp.tool=read', charged [], MCP tools/call: read",
              .body = CALL("read")),
        TRIAL(DENY("a.test/mcp mcp.tool=drop"), "POST a.test/mcp", "is denied",
              .body = "[" CALL("read") "," CALL("drop") "]"),
        TRIAL(DENY("a.test/mcp mcp.tool=drop"), "POST a.test/mcp", "empty batch", .body = "[]"),
        TRIAL(DENY("a.test/mcp mcp.tool=drop"), "POST a.test/mcp", "is not a name",
              .body = CALL("")),
        TRIAL(DENY("a.test/mcp mcp.tool=drop"), "POST a.test/mcp?params=x", "is denied",
              .body = CALL("read")),
        TRIAL(DENY("a.test/mcp mcp.tool=drop"), "POST a.test/mcp", "is denied",
              .body = "{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"ping\"}"),
        TRIAL(ALLOW("a.test json.model=*"), "POST a.test/", "seen 'json.model=m,*'",
              .body = "{\"model\":\t[\"m\", \"a b\", \"m\"], \"n\": [1E+2, false]}"),
        TRIAL(DENY("a.test json.a.b=x"), "POST a.test/", "is denied",
              .body = "{\"a\": {\"b\": \"\\u0078\"}}"),
        TRIAL(DENY("a.test json.a=x"), "POST a.test/?%61=x", "parameter named a", .body = "{}"),
        TRIAL(DENY("a.test json.a=1"), "POST a.test/", "is denied", .body = "{\"a\": 1e0}"),
        TRIAL(DENY("a.test json.a=1"), "POST a.test/", "is denied", .body = "{\"a\": 1E0}"),
        TRIAL(DENY("a.test json.a=0"), "POST a.test/", "is denied", .body = "{\"a\": -0}"),
        TRIAL(DENY("a.test json.a=x"), "POST a.test/", "is denied", .body = "{\"a\": [[\"x\"]]}"),
        TRIAL(DENY("a.test json.a=x"), "POST a.test/", "is denied", .body = "{\"b\": \"\\u00zz\"}"),
        TRIAL(SCOPE("c", "'allow': ['a.test'], 'approve': ['a.test json.a=x']"), "POST a.test/",
              "held", .body = "{\"\\u0061\": \"x\"}"),
    };

    (void)state;
    try_all(trials, COUNT(trials));
}

#define ON_AWS(request, ...) TRIAL(EVERY_AWS, request, __VA_ARGS__, .secret = AWS)

static void aws_keys_sign_only_what_is_clear(void **state)
{
    static const struct trial trials[] = {
        ON_AWS("DELETE b.s3.amazonaws.com/k", "AWS s3:DeleteObject in us-east-1, bucket b"),
        ON_AWS("HEAD s3.amazonaws.com/bucket", "aws.bucket=bucket"),
        ON_AWS("GET s3.amazonaws.com/", "AWS s3:"),
        ON_AWS("GET s3.amazonaws.com/bucket?analytics&id=1", "AWS s3:Get"),
        ON_AWS("PATCH s3.amazonaws.com/bucket/k", "the action is unknown"),
        ON_AWS("POST s3.amazonaws.com/bucket/k", "aws.region=us-east-1', charged",
               .override = "DELETE"),
        ON_AWS("POST sts.amazonaws.com/", "AWS sts:GetCallerIdentity",
               .body = "Action=GetCallerIdentity", .type = FORM "; charset=utf-8"),
        ON_AWS("POST sts.amazonaws.com/", "aws.action=*", .body = "Action=A\r", .type = FORM),
        ON_AWS("POST sts.amazonaws.com/service/a/operation/B", "AWS sts:B"),
        ON_AWS("POST sqs.us-east-1.amazonaws.com/service/a/operation/B", "AWS sqs:B",
               .type = "application/cbor"),
        ON_AWS("GET x.compute.amazonaws.com/", "could be anyone's server"),
        ON_AWS("GET s3.amazonaws.com/a--ol-s3/k", "anyone's function"),
        ON_AWS("GET s3.amazonaws.com/%61/k", "no plain name"),
        ON_AWS("GET s3.amazonaws.com/bucket?session", "CreateSession"),
        ON_AWS("GET s3.amazonaws.com/bucket?" CREDENTIAL("iam"), "signed for the service 'iam'"),
        ON_AWS("GET s3.amazonaws.com/bucket?X-Amz-Credential=x", "refused"),
        ON_AWS("POST minio.test/?x", "has an Action, an X-Amz-Target or a form", .type = FORM),
        ON_AWS("GET minio.test/bucket/k", "AWS s3:GetObject"),
        TRIAL(SCOPE("c", "'allow': ['*.amazonaws.com'], 'deny': ['*.amazonaws.com "
                         "aws.action=sts:AssumeRole']"),
              "POST sts.amazonaws.com/?" CREDENTIAL("sts"), "is denied",
              .body = "%41ction=AssumeRole", .type = FORM, .secret = AWS),
        TRIAL(SCOPE("c",
                    "'allow': ['*.amazonaws.com'], 'deny': ['*.amazonaws.com aws.bucket=private']"),
              "GET s3.amazonaws.com/private/k", "is denied", .secret = AWS),
    };

    (void)state;
    try_all(trials, COUNT(trials));
}

static void a_request_counts_against_each_ceiling_that_may_cover_it(void **state)
{
    static const struct trial trials[] = {
        TRIAL(BUDGET("b", "a.test"), "GET a.test/", "charged [\"b\"]"),
        TRIAL(ALLOW("a.test") "," BUDGET("b", "a.test/mail"), "GET a.test/mail", "charged [\"b\"]"),
        TRIAL(ALLOW("a.test") "," BUDGET("b", "a.test/mail"), "GET a.test/%4Dail/",
              "charged [\"b\"]"),
        TRIAL(ALLOW("a.test") "," BUDGET("b", "a.test/mail"), "GET a.test/other", "charged []"),
        TRIAL(ALLOW("a.test") "," SCOPE("b", "'rate': '1/s', 'approve': ['a.test/mail']"),
              "GET a.test/Mail", "charged [\"b\"]"),
        TRIAL(ALLOW("a.test") "," ALLOW(
                  "b.test") ", {'name': 'e', 'max_uses': 1, 'allow': ['a.test']}",
              "GET a.test/", "charged []"),
        TRIAL(ALLOW("a.test"), "GET a.test/", "charged [\"p\"]", .parent = BUDGET("p", "a.test")),
    };

    (void)state;
    try_all(trials, COUNT(trials));
}

static void a_childs_credential_is_no_wider_than_its_parents(void **state)
{
    static const struct trial trials[] = {
        TRIAL(REPOSITORIES("c", "o/a"), "GET a.test/", "allowed by c", .secret = APP,
              .parent = REPOSITORIES("p", "o/a,o/b")),
        TRIAL(REPOSITORIES("c", "o/a,o/b"), "GET a.test/", "allowed by p", .secret = APP,
              .parent = REPOSITORIES("p", "o/a")),
        TRIAL(REPOSITORIES("c", "o/a"), "GET a.test/", "in different ways", .secret = APP,
              .parent = REPOSITORIES("p", "o/b")),
        TRIAL(REPOSITORIES("c", "o/a"), "GET a.test/", "allowed by c", .secret = APP,
              .parent = REPOSITORIES("p", "o/b") "," REPOSITORIES("c", "o/a")),
    };

    (void)state;
    try_all(trials, COUNT(trials));
}

static void no_start_of_a_graphql_document_passes_for_one(void **state)
{
    const struct slice document =
        S("query Q($a: [[I!]]! = [{x: -1.5e3}] @d(x: 1), $b: T) @d(x: $a) { al: f(x: $b) @d(x: 1) "
          "{ ...F "
          "@d(x: 1) ... on T @d(x: 1) { g } } ...F } fragment F on T @d(x: 1) { h }");

    (void)state;
    for (size_t len = 0; len <= document.len; len++) {
        OWNED(graphql_summary_free) struct graphql_summary summary;
        OWNED(buf_free) struct buf body = BUF(KIB);
        struct err err;

        graphql_summary_init(&summary);
        buf_printf(&body, "{\"query\": \"%.*s\"}", SLICE_ARG(slice_head(document, len)));
        const struct content content = { .type = S(JSON), .body = buf_slice(&body) };
        assert_int_equal(graphql_read_request(&content, &summary, &err), len == document.len);
    }
}

static void no_start_of_a_push_passes_for_one(void **state)
{
    const struct slice signed_push = S("001fpush-cert\0report-status-v2\n"
                                       "001ccertificate version 0.1\n"
                                       "000dpusher a\n"
                                       "0005\n"
                                       "0064" OLD " " NEW " refs/heads/ab\n"
                                       "0011-----BEGIN X\n"
                                       "0006x\n"
                                       "0012push-cert-end\n"
                                       "0000");
    size_t scanned = 0;

    (void)state;
    for (size_t len = 1; len <= signed_push.len; len++) {
        OWNED(git_push_free) struct git_push push = { 0 };
        struct err err;

        assert_int_equal(git_push_parse(slice_head(signed_push, len), &push, &err),
                         len == signed_push.len);
        assert_false(git_push_head_has_ended(slice_head(signed_push, len), &scanned));
    }
    scanned = 0;
    assert_true(git_push_head_has_ended(S(PUSH "PACK"), &scanned));
}

/* Each argument is a packet; "" is a flush. */
#define PACKETS(...) ((const struct slice[]){ __VA_ARGS__, S(""), { 0 } })
#define COMMAND(ref) S(OLD " " NEW " " ref "\n")
#define CERTIFICATE S("push-cert\0report-status"), S("certificate version 0.1\n")
#define SIGNED CERTIFICATE, S("\n"), COMMAND("refs/a"), S("-----BEGIN X\n")

static void a_push_that_servers_might_read_differently_is_refused(void **state)
{
    const struct {
        const struct slice *packets;
        const char *words;
    } cases[] = {
        { PACKETS(S(OLD "111111111111111111111111 " NEW "222222222222222222222222 refs/a")),
          "it succeeded" },
        { PACKETS(COMMAND("refs/a\x7f")), "ref" },
        { PACKETS(COMMAND("refs/a@{1}")), "ref" },
        { PACKETS(COMMAND("refs/a.")), "ref" },
        { PACKETS(COMMAND("refs/" X10(X10(X10("aa"))))), "ref" },
        { PACKETS(S("shallow x"), COMMAND("refs/a")), "shallow" },
        { PACKETS(S("shallow " OLD " x"), COMMAND("refs/a")), "shallow" },
        { PACKETS(S("push-cert\0"), S("certificate version 0.2\n")), "version 0.1" },
        { PACKETS(CERTIFICATE, S("push-cert-end\n")), "has no commands" },
        { PACKETS(SIGNED, S("-----BEGIN Y\n")), "more after the start" },
        { PACKETS(SIGNED, S("push-cert-end\n"), COMMAND("refs/b")), "commands after" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(git_push_free) struct git_push push = { 0 };
        OWNED(buf_free) struct buf body = BUF(8 * KIB);
        struct err err;

        for (const struct slice *packet = cases[i].packets; packet->ptr; packet++) {
            buf_printf(&body, "%04zx", packet->len ? packet->len + 4 : 0);
            buf_add(&body, *packet);
        }
        assert_refused(git_push_parse(buf_slice(&body), &push, &err), cases[i].words);
    }
}

static void a_push_is_rejected_in_gits_own_words(void **state)
{
    OWNED(git_push_free) struct git_push push = { 0 };
    OWNED(buf_free) struct buf out = BUF(KIB);
    struct err err;

    (void)state;
    assert_succeeds(git_push_parse(S(PUSH), &push, &err));
    git_write_rejection(&push, S("no"), S("why"), &out);
    assert_slice(buf_slice(&out), "000eunpack ok\n0018ng refs/heads/ab no\n0000");
    buf_clear(&out);
    push.wants_sideband = true;
    git_write_rejection(&push, S("no"), S("why"), &out);
    assert_slice(buf_slice(&out), "0008\2why002f\1"
                                  "000eunpack ok\n0018ng refs/heads/ab no\n00000000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_method_is_judged_with_its_overrides),
        cmocka_unit_test(a_path_is_denied_in_any_reading),
        cmocka_unit_test(a_body_is_judged_recorded_and_summed_up),
        cmocka_unit_test(aws_keys_sign_only_what_is_clear),
        cmocka_unit_test(a_request_counts_against_each_ceiling_that_may_cover_it),
        cmocka_unit_test(a_childs_credential_is_no_wider_than_its_parents),
        cmocka_unit_test(no_start_of_a_graphql_document_passes_for_one),
        cmocka_unit_test(no_start_of_a_push_passes_for_one),
        cmocka_unit_test(a_push_that_servers_might_read_differently_is_refused),
        cmocka_unit_test(a_push_is_rejected_in_gits_own_words),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
