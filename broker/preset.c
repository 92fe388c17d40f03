#include "broker/preset.h"

#include "broker/document.h"
#include "broker/preset_base.h"
#include "broker/stubs.h"
#include "broker/template.h"
#include "broker/test_call.h"
#include "common/id.h"
#include "common/policy/narrowing.h"

#define SECRET_KEYS                                                                                \
    KEYS("name", "description", "kind", "needs_host", "parts", "hosts", "deny", "cookies",         \
         "mask_fields", "scopes", "git_rewrites", "base_urls", "template", "mint", "stubs",        \
         "refresh", "test")
#define MAX_GIT_REWRITES 16
#define MAX_BASE_URLS 8

static const char *const CLIENTS[] = { "npm", "pip", "cargo", "go", "apt", NULL };

/* Takes value. */
static bool set_default(json_t *document, const char *key, json_t *value, struct err *err)
{
    if (!document_has(document, key))
        return document_set(document, key, value, err);
    json_decref(value);
    return true;
}

static bool preset_knows(const struct preset *preset, const struct host_pattern *host)
{
    for (size_t i = 0; i < preset->secret->host_count; i++) {
        if (host_patterns_share_name(&preset->secret->hosts[i].pattern, host))
            return true;
    }
    return false;
}

static bool check_rules(const struct preset *preset, json_t *owner, const char *key,
                        struct err *err)
{
    json_t *as_text = NULL;
    struct rules rules;

    if (!set_default(owner, key, json_array(), err) ||
        !json_get_strings(owner, key, RULES_MAX, &as_text, err) ||
        !rules_parse(owner, key, &preset->secret->arena, &rules, err))
        return false;
    /* A denial with a misspelt host would be dropped without a word. */
    for (size_t i = 0; i < rules.count; i++) {
        if (!preset_knows(preset, &rules.items[i].host))
            return fail(err, &ERR_INVALID, "rule '%s' names none of the preset's hosts",
                        rules.items[i].text);
    }
    return true;
}

static bool check_narrowing(const struct preset *preset, const json_t *scope, struct err *err)
{
    OWNED(json_release) json_t *narrowing = NULL;
    json_t *given = NULL;

    return json_get_object(scope, "mint", &given, err) && narrowing_parse(given, &narrowing, err) &&
           narrowing_check_keys(narrowing, preset->secret, err);
}

static bool check_scopes(const struct preset *preset, struct err *err)
{
    json_t *scopes = NULL, *scope = NULL;
    const char *name = NULL;

    if (!set_default(preset->document, "scopes", json_object(), err) ||
        !json_get_object(preset->document, "scopes", &scopes, err))
        return false;
    json_object_foreach (scopes, name, scope) {
        if (!name_check("scope", slice_of(name), false, err))
            return false;
        if (!json_check_keys(scope, KEYS("allow", "deny", "mint"), err) ||
            !check_narrowing(preset, scope, err) || !check_rules(preset, scope, "allow", err) ||
            !check_rules(preset, scope, "deny", err))
            return fail_context(err, "the scope '%s'", name);
    }
    return true;
}

static bool check_git_rewrites(json_t *document, struct err *err)
{
    json_t *rewrites = NULL;

    if (!set_default(document, "git_rewrites", json_array(), err) ||
        !json_get_array(document, "git_rewrites", MAX_GIT_REWRITES, &rewrites, err))
        return false;
    for (size_t i = 0; i < json_array_size(rewrites); i++) {
        const json_t *rewrite = json_array_get(rewrites, i);
        const char *from = NULL, *to = NULL;
        struct url url;

        if (!json_check_keys(rewrite, KEYS("from", "to"), err) ||
            !json_need_string(rewrite, "from", &from, err) ||
            !json_need_string(rewrite, "to", &to, err) || !url_parse(slice_of(to), &url, err))
            return fail_context(err, "git_rewrites");
    }
    return true;
}

static bool check_base_urls(const struct preset *preset, struct err *err)
{
    json_t *urls = NULL, *text = NULL;
    const char *variable = NULL;

    if (!json_get_object(preset->document, "base_urls", &urls, err))
        return false;
    if (json_object_size(urls) > MAX_BASE_URLS)
        return fail(err, &ERR_INVALID, "'base_urls' has more than %d variables", MAX_BASE_URLS);
    json_object_foreach (urls, variable, text) {
        struct url url;

        if (!is_variable_name(slice_of(variable)))
            return fail(err, &ERR_INVALID, "the keys of 'base_urls' are names of variables");
        if (!url_parse(json_slice(text), &url, err))
            return fail_context(err, "base_urls");
        if (!slice_starts(json_slice(text), S("https://")) ||
            !secret_host_for(preset->secret, &url.origin))
            return fail(err, &ERR_INVALID,
                        "base_urls: %s must be an https:// URL on one of the preset's hosts",
                        variable);
    }
    return true;
}

static bool check_template(const json_t *document, struct err *err)
{
    return !document_has(document, "template") ||
           template_check(json_object_get(document, "template"), err) ||
           fail_context(err, "template");
}

/* A kind may have parts of its own. */
static bool show_parts(const struct preset *preset, struct err *err)
{
    OWNED(json_release) json_t *definition = secret_to_json(preset->secret, RULE_AS_TEXT);

    return set_default(preset->document, "parts", json_incref(json_object_get(definition, "parts")),
                       err);
}

static bool parse_secret(struct preset *preset, struct err *err)
{
    json_t *document = preset->document;
    const char *sentence = NULL;

    return json_check_keys(document, SECRET_KEYS, err) &&
           json_get_string(document, "needs_host", &sentence, err) &&
           secret_parse(document, &preset->secret, err) && show_parts(preset, err) &&
           check_rules(preset, document, "deny", err) && check_scopes(preset, err) &&
           check_git_rewrites(document, err) && check_base_urls(preset, err) &&
           test_call_check(json_object_get(document, "test"), preset->secret, err) &&
           stubs_check(document, preset->secret, err) && check_template(document, err);
}

static bool check_egress(const struct preset *preset, struct err *err)
{
    const json_t *egress = json_object_get(preset->document, "egress");
    OWNED(json_release) json_t *samples = json_array();
    json_t *allow = NULL;
    size_t client = 0;

    if (!json_check_keys(preset->document, KEYS("name", "description", "egress"), err))
        return false;
    if (!json_check_keys(egress, KEYS("discover", "allow"), err) ||
        !json_get_choice(egress, "discover", CLIENTS, &client, err) ||
        !json_get_strings(egress, "allow", RULES_MAX, &allow, err) ||
        !preset_egress_rules(preset, S("host.invalid"), true, samples, err))
        return fail_context(err, "egress");
    return json_array_size(allow) > 0 || fail(err, &ERR_INVALID, "'egress' needs 'allow' rules");
}

bool preset_parse(struct slice text, struct preset *preset, struct err *err)
{
    const char *name = preset->name, *description = NULL;

    if (!name_check("preset", slice_of(name), false, err) ||
        !json_parse(text, &preset->document, err))
        return false;
    if (!json_is_object(preset->document))
        return fail(err, &ERR_INVALID, "it must be a JSON object");
    if (!preset_take_base(&preset->document, err) ||
        !json_get_string(preset->document, "name", &name, err) ||
        !json_get_string(preset->document, "description", &description, err))
        return false;
    if (strcmp(name, preset->name) != 0)
        return fail(err, &ERR_INVALID, "'name' must be '%s', as the file is called", preset->name);
    return set_default(preset->document, "name", json_string(name), err) &&
           set_default(preset->document, "description", json_string(""), err) &&
           (document_has(preset->document, "egress") ? check_egress(preset, err)
                                                     : parse_secret(preset, err));
}

void preset_free(struct preset *preset)
{
    json_release(&preset->document);
    secret_free(&preset->secret);
}

const char *preset_needs_host(const struct preset *preset)
{
    return document_string(preset->document, "needs_host");
}

/* What a rule's text has before its host (methods), and after it (path and conditions). */
static void split_rule(const struct rule *rule, struct slice *before, struct slice *after)
{
    struct slice text = slice_of(rule->text);
    char host[ORIGIN_TEXT_SIZE];

    host_pattern_format(&rule->host, host);
    *before = slice_head(text, rule->method_count ? slice_find(text, ' ') + 1 : 0);
    *after = slice_skip(text, before->len + strlen(host));
}

/* A wildcard may take in one of the preset's hosts, and names that it does not know besides. */
static bool reaches_further(const struct preset *preset, const struct host_pattern *host)
{
    for (size_t i = 0; i < preset->secret->host_count; i++) {
        const struct host_pattern *own = &preset->secret->hosts[i].pattern;
        if (own->subdomains && strcmp(own->host, host->host) == 0)
            return false;
    }
    return host->subdomains;
}

bool preset_fit_rules(const struct preset *preset, const struct rules *rules, bool denials,
                      const struct host_pattern *host, json_t *texts, struct err *err)
{
    bool known = preset_knows(preset, host) && !(denials && reaches_further(preset, host));
    char host_text[ORIGIN_TEXT_SIZE];

    host_pattern_format(host, host_text);
    for (size_t i = 0; i < rules->count; i++) {
        OWNED(buf_free) struct buf text = BUF(2 * RULE_MAX_LEN);
        const struct rule *rule = &rules->items[i];
        bool same_name = host_patterns_share_name(&rule->host, host);
        struct slice before, after;

        split_rule(rule, &before, &after);
        /* A new host stands for the first. Moved there, the denial of a whole host would deny
         * everything, and "GET files.example.com" would allow every GET of the API. */
        bool movable =
            after.len > 0 ||
            (!denials && host_patterns_share_name(&rule->host, &preset->secret->hosts[0].pattern));

        if (!preset_needs_host(preset) &&
            (denials ? same_name : host_patterns_overlap(&rule->host, host)))
            buf_add_string(&text, rule->text);
        else if (same_name || (!known && movable))
            buf_printf(&text, "%.*s%s%.*s", SLICE_ARG(before), host_text, SLICE_ARG(after));
        else
            continue;
        if (!strings_add(texts, buf_string(&text), err))
            return false;
    }
    return true;
}

static void fill_template(struct slice template, const struct url *url, struct buf *out)
{
    struct slice path = url->path;
    char host[ORIGIN_TEXT_SIZE];

    origin_format(&url->origin, host);
    while (slice_ends(path, S("/")))
        path.len--;
    while (template.len > 0) {
        if (slice_take_prefix(&template, S("{host}"))) {
            buf_add_string(out, host);
        } else if (slice_take_prefix(&template, S("{index}"))) {
            buf_printf(out, "%s%.*s", host, SLICE_ARG(path));
        } else {
            buf_add_byte(out, template.ptr[0]);
            template = slice_skip(template, 1);
        }
    }
}

/* A password with an unescaped '/' reads as a path. Only a package's scope, "/@acme", passes. */
static bool has_login(struct slice url)
{
    if (slice_contains(url, S("://")))
        url = slice_skip(url, slice_find(url, '/') + 2);
    for (size_t i = 0; i < url.len; i++) {
        if (url.ptr[i] == '@' && (i == 0 || url.ptr[i - 1] != '/'))
            return true;
    }
    return false;
}

bool preset_egress_rules(const struct preset *preset, struct slice url, bool is_index,
                         json_t *texts, struct err *err)
{
    const json_t *templates = json_object_get(json_object_get(preset->document, "egress"), "allow");
    OWNED(arena_free) struct arena arena = { 0 };
    struct url parsed;

    if (has_login(url))
        return fail(err, &ERR_INVALID, "a host takes no user name or password");
    if (!url_parse(url, &parsed, err))
        return false;
    for (size_t i = 0; i < json_array_size(templates); i++) {
        struct slice template = json_slice(json_array_get(templates, i));
        OWNED(buf_free) struct buf text = BUF(RULE_MAX_LEN);
        struct rule rule;

        if (!is_index && slice_contains(template, S("{index}")))
            continue;
        fill_template(template, &parsed, &text);
        if (!buf_ok(&text))
            return fail_buf(err, &text, &ERR_INVALID, "a rule is longer than %d bytes",
                            RULE_MAX_LEN);
        if (!rule_parse(buf_slice(&text), &arena, &rule, err) ||
            !strings_add(texts, rule.text, err))
            return false;
    }
    return true;
}
