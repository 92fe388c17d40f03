/* locum secret test: one harmless call through the proxy, under a token made for it. */
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "clients/proxied.h"
#include "clients/run/renewal.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/policy/secret.h"

#define TOKEN_TTL_SECONDS 120 /* a source or a mint may take a minute */
#define TEXT_MAX_LEN (16 * KIB)
#define EXCERPT_MAX_LEN 300

struct trial {
    const char *name;
    struct api api;
    struct secret *secret;
    json_t *test;   /* as in a preset */
    struct buf url; /* with its holes, so that it can be shown */
    struct proxied_answer answer;
};

static void trial_free(struct trial *trial)
{
    api_close(&trial->api);
    secret_free(&trial->secret);
    json_release(&trial->test);
    buf_free(&trial->url);
    proxied_answer_free(&trial->answer);
}

static const char *method_of(const struct trial *trial)
{
    const char *method = text_of(trial->test, "method");

    return method[0] ? method : "GET";
}

static bool find_test(const struct call *call, const char *preset_name, struct trial *trial,
                      struct err *err)
{
    OWNED(json_release) json_t *preset = NULL;

    if (call_flag(call, "url")) {
        trial->test = json_object();
        return member_set(trial->test, "url", json_string(call_text(call, "url")), err);
    }
    if (preset_name[0] &&
        !api_call_item(&trial->api, "GET", "/v1/presets", preset_name, NULL, NULL, &preset, err) &&
        err->kind != &ERR_NOT_FOUND)
        return false;
    trial->test = json_incref(json_object_get(preset, "test"));
    if (json_is_object(trial->test))
        return true;
    err_set(err, &ERR_USAGE, "no harmless call is known for the secret '%s'", trial->name);
    return fail_hint(err, "Add --url with a URL that answers a GET only if the value is right.");
}

/* A preset's call follows a secret that was given a host of its own. */
static bool choose_origin(const struct call *call, const struct secret *secret,
                          struct origin *origin, struct err *err)
{
    char first[ORIGIN_TEXT_SIZE];
    const char *host = call_text(call, "host");
    struct url url;

    host_pattern_format(&secret->hosts[0].pattern, first);
    if (!host && !call_flag(call, "url") && !secret_host_for(secret, origin)) {
        if (secret->hosts[0].pattern.subdomains) {
            err_set(err, &ERR_USAGE, "the secret goes to %s, and the call needs one host", first);
            return fail_hint(err, "Name it with --host.");
        }
        host = first;
    }
    if (host) {
        if (!url_parse(slice_of(host), &url, err) || url.path.len > 1 || url.query.len)
            return fail(err, &ERR_USAGE, "--host takes [http://]HOST[:PORT]");
        *origin = url.origin;
    }
    if (secret_host_for(secret, origin))
        return true;
    err_set(err, &ERR_USAGE, "the secret '%s' does not go to that host", secret->name);
    return fail_hint(err, "'locum secret show %s' lists its hosts.", secret->name);
}

static bool plan_call(const struct call *call, struct trial *trial, struct err *err)
{
    OWNED(json_release) json_t *view = NULL;
    char origin[ORIGIN_TEXT_SIZE];
    struct url url;

    if (!api_call_item(&trial->api, "GET", "/v1/secrets", trial->name, NULL, NULL, &view, err) ||
        !secret_parse(view, &trial->secret, err) ||
        !find_test(call, text_of(view, "preset"), trial, err) ||
        !url_parse(slice_of(text_of(trial->test, "url")), &url, err) ||
        !choose_origin(call, trial->secret, &url.origin, err))
        return false;
    origin_format(&url.origin, origin);
    buf_printf(&trial->url, "%s%s%.*s%.*s", url.origin.tls ? "https://" : "", origin,
               SLICE_ARG(url.path.len ? url.path : S("/")), SLICE_ARG(url.query));
    return buf_ok(&trial->url) ||
           fail(err, &ERR_USAGE, "the URL is longer than %zu bytes", TEXT_MAX_LEN);
}

static bool issue_token(const struct call *call, const struct trial *trial, json_t **out,
                        struct err *err)
{
    const char *name = call_flag(call, "scope") ? call_text(call, "scope") : trial->name;
    OWNED(json_release) json_t *scope = NULL;
    OWNED(json_release) json_t *request = NULL;
    int64_t ttl = TOKEN_TTL_SECONDS;

    if (!api_call_item(&trial->api, "GET", "/v1/scopes", name, NULL, NULL, &scope, err) &&
        err->kind != &ERR_NOT_FOUND)
        return false;
    if (strcmp(text_of(scope, "secret"), trial->name) != 0) {
        err_set(err, &ERR_USAGE, "no scope '%s' holds the secret '%s'", name, trial->name);
        return fail_hint(err, "Give --scope one of those in 'locum secret show %s'.", trial->name);
    }
    for (size_t i = 0; i < 2; i++) {
        const json_t *most = json_object_get(scope, i ? "max_lifetime_seconds" : "max_ttl_seconds");

        if (json_is_integer(most) && json_integer_value(most) < ttl)
            ttl = json_integer_value(most);
    }
    request = json_pack("{s[s] sI si ss}", "scopes", name, "ttl_seconds", (json_int_t)ttl, "uses",
                        1, "reason", "locum secret test");
    return request ? api_call(&trial->api, "POST", "/v1/tokens", request, out, err)
                   : fail_memory(err);
}

/* With each {PART} replaced by its placeholder. Caller owns it; NULL without memory. */
static json_t *fill_holes(struct slice text, const json_t *placeholders)
{
    OWNED(buf_free) struct buf filled = BUF(2 * TEXT_MAX_LEN);

    while (text.len > 0) {
        size_t end = text.ptr[0] == '{' ? slice_find(text, '}') : text.len;
        const json_t *placeholder =
            end < text.len ? json_object_getn(placeholders, (const char *)text.ptr + 1, end - 1)
                           : NULL;

        buf_add(&filled, placeholder ? json_slice(placeholder) : slice_head(text, 1));
        text = slice_skip(text, placeholder ? end + 1 : 1);
    }
    return json_string(buf_string(&filled));
}

static bool make_call(struct trial *trial, const json_t *token, struct err *err)
{
    const json_t *placeholders =
        json_object_get(json_object_get(token, "placeholders"), trial->name);
    OWNED(json_release) json_t *url = fill_holes(buf_slice(&trial->url), placeholders);
    OWNED(json_release)
    json_t *basic = fill_holes(slice_of(text_of(trial->test, "basic")), placeholders);
    OWNED(json_release) json_t *headers = json_object();
    OWNED(json_release) json_t *status = NULL;
    OWNED(json_release) json_t *ca = NULL;
    const char *name = NULL;
    json_t *value = NULL;

    if (!url || !basic)
        return fail_memory(err);
    json_object_foreach (json_object_get(trial->test, "headers"), name, value) {
        if (!member_set(headers, name, fill_holes(json_slice(value), placeholders), err))
            return false;
    }
    /* The token's proxy_url may be one that is advertised for containers. */
    if ((!trial->api.url && !api_call(&trial->api, "GET", "/v1/status", NULL, &status, err)) ||
        !api_call(&trial->api, "GET", "/v1/ca", NULL, &ca, err))
        return false;

    const char *url_key =
        json_object_get(status, "local_proxy_url") ? "local_proxy_url" : "proxy_url";
    const struct proxied_request request = {
        .proxy_url = text_of(status ? status : token, url_key),
        .proxy_ca_file = trial->api.ca_file,
        .token = text_of(token, "token"),
        .ca_pem = text_of(ca, "certificate"),
        .method = method_of(trial),
        .url = json_string_value(url),
        .headers = headers,
        .basic = json_string_length(basic) ? json_string_value(basic) : NULL,
        .body = text_of(trial->test, "body"),
        .timeout_ms = TOKEN_TTL_SECONDS * SECOND_MS,
    };
    return proxied_send(&request, &trial->answer, err);
}

/* The start of a body, on one line; nothing if it is not text. */
static void add_excerpt(struct slice body, struct buf *out)
{
    struct slice start = slice_head(body, EXCERPT_MAX_LEN);
    const char *gap = ": ";

    for (int i = 0; i < 3 && start.len > 0 && !utf8_is_valid(start); i++)
        start.len--;
    if (!utf8_is_valid(start) || slice_has(start, 0))
        return;
    for (size_t i = 0; i < start.len; i++) {
        if (start.ptr[i] <= ' ') {
            gap = gap[0] ? gap : " ";
            continue;
        }
        buf_printf(out, "%s%c", gap, start.ptr[i]);
        gap = "";
    }
    if (start.len < body.len)
        buf_add_string(out, "...");
}

static bool has_members(const json_t *body, json_t *expected)
{
    const char *key = NULL;
    json_t *value = NULL;

    json_object_foreach (expected, key, value) {
        if (!json_equal(json_object_get(body, key), value))
            return false;
    }
    return true;
}

static const char *hint_for(unsigned status, const char *note)
{
    if (status == 429 || status >= 500)
        return "That says nothing about the value. Try again later.";
    if (note[0])
        return note;
    if (status == 401 || status / 100 == 2)
        return "The value is probably wrong, expired or revoked.";
    if (status == 403)
        return "The value is wrong, or has no right to make this call. --url makes another.";
    return "The service does not take this call. --url makes another.";
}

/* False, with the reason, unless the service accepted the call. */
static bool judge(const struct trial *trial, struct err *verdict)
{
    const struct proxied_answer *answer = &trial->answer;
    OWNED(buf_free) struct buf excerpt = BUF(KIB);
    OWNED(json_release) json_t *body = NULL;
    struct err not_json;

    if (!json_parse(buf_slice(&answer->body), &body, &not_json))
        body = NULL;
    if (answer->status / 100 == 2 && has_members(body, json_object_get(trial->test, "expect")))
        return true;
    add_excerpt(buf_slice(&answer->body), &excerpt);
    if (!answer->refusal[0]) {
        err_set(verdict, &ERR_INVALID, "the service answered %u%.*s", answer->status,
                SLICE_ARG(buf_slice(&excerpt)));
        return fail_hint(verdict, "%s", hint_for(answer->status, text_of(trial->test, "note")));
    }
    if (!problem_read(body, &ERR_INVALID, verdict))
        err_set(verdict, &ERR_INVALID, "status %u%.*s", answer->status,
                SLICE_ARG(buf_slice(&excerpt)));
    return fail_context(verdict, "Locum answered %s", answer->refusal);
}

static bool report(struct call *call, const struct trial *trial, struct err *err)
{
    const struct proxied_answer *answer = &trial->answer;
    struct slice url = buf_slice(&trial->url);
    struct err verdict = { 0 };
    bool passed = judge(trial, &verdict);
    /* clang-format off */
    OWNED(json_release) json_t *result = json_pack("{ss sb ss ss% si ss? ss? ss?}",
        "secret", trial->name,
        "ok", passed,
        "method", method_of(trial),
        "url", url.ptr, url.len,
        "status", (int)answer->status,
        "code", answer->refusal[0] ? answer->refusal : NULL,
        "detail", passed ? NULL : verdict.message,
        "hint", verdict.hint[0] ? verdict.hint : NULL);
    /* clang-format on */

    if (!result)
        return fail_memory(err);
    call->exit_status = !passed;
    if (printed_as_json(call, result))
        return true;
    print_line("%s: %s %.*s with the secret %s", passed ? "Passed" : "Failed", method_of(trial),
               SLICE_ARG(url), trial->name);
    if (passed)
        print_line("  the service answered %u", answer->status);
    else
        print_line("  %s", verdict.message);
    if (verdict.hint[0])
        print_line("  %s", verdict.hint);
    return true;
}

static bool handle_secret_test(struct call *call, struct err *err)
{
    OWNED(trial_free)
    struct trial trial = { .name = call->arguments[0],
                           .url = BUF(TEXT_MAX_LEN),
                           .answer = PROXIED_ANSWER };
    OWNED(json_release) json_t *token = NULL;

    if (call_flag(call, "url") && call_flag(call, "host"))
        return fail(err, &ERR_USAGE, "give --url or --host, not both");
    if (!daemon_connect(&trial.api, err) || !plan_call(call, &trial, err) ||
        !issue_token(call, &trial, &token, err))
        return false;

    bool answered = make_call(&trial, token, err);
    token_revoke_or_warn(&trial.api, token, "the test has ended");
    return answered && report(call, &trial, err);
}

/* clang-format off */
const struct command secret_test_commands[] = {
    {
        .name = "secret test",
        .summary = "Make a harmless call with a secret, and say what happened",
        .arguments = { "NAME" },
        .flags = FLAGS(
            TEXT("url", "URL", NULL, "GET this, in place of the preset's call"),
            TEXT("host", "HOST", NULL, "Make the preset's call to another of its hosts"),
            TEXT("scope", "SCOPE", NULL, "Call under this scope (default: NAME)")),
        .details =
            "The call goes through the proxy, as an agent's would, under a token of one use.\n"
            "The exit status is 0 if the service accepts it.\n",
        .example = "locum secret test github",
        .handle = handle_secret_test,
    },
    { 0 },
};
/* clang-format on */
