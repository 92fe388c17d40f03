#include "common/policy/rule.h"

#include <stdio.h>

#include "common/policy/aws_condition.h"

/* TRACK is TRACE's twin on some servers: both echo the request, credential and all. */
bool method_is_never_relayed(struct slice method)
{
    return slice_equal_nocase(method, S("TRACE")) || slice_equal_nocase(method, S("TRACK")) ||
           slice_equal_nocase(method, S("CONNECT"));
}

bool rule_names_method(const struct rule *rule, struct slice method)
{
    for (size_t i = 0; i < rule->method_count; i++) {
        if (slice_is(method, rule->methods[i]))
            return true;
    }
    return false;
}

bool rule_allows(const struct rule *rule, struct slice method, const struct origin *origin,
                 const struct path_readings *path)
{
    if (rule->method_count ? !rule_names_method(rule, method) : slice_is(method, METHOD_WEBSOCKET))
        return false;
    return host_pattern_matches(&rule->host, origin) &&
           (!rule->path.text || path_matches_every(&rule->path, path));
}

static bool denies_method(const struct rule *rule, struct slice method)
{
    /* A WebSocket handshake is a GET to the server. */
    if (rule->method_count == 0 ||
        (slice_is(method, METHOD_WEBSOCKET) && rule_names_method(rule, S("GET"))))
        return true;
    for (size_t i = 0; i < rule->method_count; i++) {
        if (slice_equal_nocase(method, slice_of(rule->methods[i])))
            return true;
    }
    return false;
}

bool rule_denies_on(const struct rule *rule, const struct origin *origin)
{
    return (rule->host.port == 0 || rule->host.port == origin->port) &&
           host_pattern_names(&rule->host, origin->host);
}

bool rule_denies(const struct rule *rule, struct slice method, const struct origin *origin,
                 const struct path_readings *path)
{
    return rule_denies_on(rule, origin) && denies_method(rule, method) &&
           (!rule->path.text || path_matches_any(&rule->path, path));
}

/* Empty if it has no such condition. */
static struct slice choices_of(const struct rule *rule, struct slice key)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        if (slice_is(key, rule->conditions[i].key))
            return slice_of(rule->conditions[i].value);
    }
    return S("");
}

static bool has_condition(const struct rule *rule, struct slice key)
{
    return choices_of(rule, key).len > 0;
}

static bool all_must_hold(const struct rule *rule, unsigned formats, struct findings *findings)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        if (!(formats & FORMAT_BIT(condition_format(&rule->conditions[i]))))
            continue;
        if (!condition_must_hold(&rule->conditions[i], findings))
            return false;
        findings->held_count++;
    }
    return true;
}

bool rule_conditions_allow(const struct rule *rule, struct findings *findings)
{
    const unsigned mcp = FORMAT_BIT(FORMAT_MCP);

    findings->held_count = 0;
    if (!(rule->formats & mcp))
        return all_must_hold(rule, rule->formats, findings);
    if (!all_must_hold(rule, mcp, findings))
        return false;
    /* Naming tools must not open the server's resources and prompts. */
    if (findings->mcp.wishes_more_than_tools && !has_condition(rule, S("mcp.method"))) {
        snprintf(findings->reason, sizeof(findings->reason), "this is not a call of a tool");
        return false;
    }
    /* The others are about a call's arguments, which the session around it does not have. */
    return findings->mcp.wishes.len == 0 || findings->content.is_sketch ||
           all_must_hold(rule, ~mcp, findings);
}

bool rule_conditions_can_read(const struct rule *rule, struct findings *findings)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        if (!condition_can_read(&rule->conditions[i], findings))
            return false;
    }
    return true;
}

bool rule_conditions_deny(const struct rule *rule, struct findings *findings)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        if (!condition_may_hold(&rule->conditions[i], findings))
            return false;
    }
    return true;
}

static bool is_method_name(struct slice name)
{
    for (size_t i = 0; i < name.len; i++) {
        if (!ascii_is_alpha(name.ptr[i]) && name.ptr[i] != '-' && name.ptr[i] != '_')
            return false;
    }
    return name.len > 0 && name.len <= METHOD_MAX_LEN;
}

static bool add_method(struct slice name, struct arena *arena, struct rule *rule, struct err *err)
{
    if (!is_method_name(name)) {
        err_set(err, &ERR_INVALID, "'%.*s' is not a method", SLICE_ARG(slice_head(name, 40)));
        return fail_hint(err, "A rule reads like 'GET,POST api.example.com/v1/**'. "
                              "Leave the methods out to mean all.");
    }
    if (rule->method_count == RULE_MAX_METHODS)
        return fail(err, &ERR_INVALID, "it has more than %d methods", RULE_MAX_METHODS);
    if (!rule->methods)
        rule->methods = arena_alloc(arena, RULE_MAX_METHODS, sizeof(*rule->methods));
    char *method = arena_string(arena, name);
    if (!rule->methods || !method)
        return fail_memory(err);

    for (size_t i = 0; i < name.len; i++)
        method[i] = (char)ascii_upper(name.ptr[i]);
    if (method_is_never_relayed(name)) {
        err_set(err, &ERR_INVALID, "it can never match: %s is never relayed", method);
        return fail_hint(err, "Leave that method out. For an unread tunnel, use --tunnel HOST.");
    }
    if (!rule_names_method(rule, slice_of(method)))
        rule->methods[rule->method_count++] = method;
    return true;
}

static bool add_condition(struct slice key, struct slice value, struct arena *arena,
                          struct rule *rule, struct err *err)
{
    if (has_condition(rule, key)) {
        err_set(err, &ERR_INVALID, "it has the condition %.*s twice", SLICE_ARG(key));
        return fail_hint(err, "For any of several values, join them with commas.");
    }
    if (rule->condition_count == RULE_MAX_CONDITIONS)
        return fail(err, &ERR_INVALID, "it has more than %d conditions", RULE_MAX_CONDITIONS);
    if (!rule->conditions)
        rule->conditions = arena_alloc(arena, RULE_MAX_CONDITIONS, sizeof(*rule->conditions));
    if (!rule->conditions)
        return fail_memory(err);

    struct condition *condition = &rule->conditions[rule->condition_count++];
    if (!condition_parse(key, value, arena, condition, err))
        return false;
    rule->formats |= FORMAT_BIT(condition_format(condition));
    return true;
}

static struct slice after_last(struct slice text, uint8_t byte)
{
    while (slice_has(text, byte))
        slice_take_until(&text, byte);
    return text;
}

static struct slice last_segment(struct slice path)
{
    return after_last(slice_ends(path, S("/")) ? slice_head(path, path.len - 1) : path, '/');
}

static bool is_one_endpoint(struct slice path)
{
    return path.len > 0 && !slice_contains(path, S("**")) && !slice_has(last_segment(path), '*');
}

/* A denial on a repository's own URL would look right, and stop nothing. */
static bool could_match_push(const struct rule *rule, struct slice path)
{
    struct slice service = S("git-receive-pack"), segment = last_segment(path);
    struct slice end = after_last(segment, '*');

    if (slice_has(segment, '*') && end.len < service.len)
        service = slice_skip(service, service.len - end.len);
    return (rule->method_count == 0 || rule_names_method(rule, S("POST"))) &&
           (path.len == 0 || slice_equal_nocase(end, service));
}

static bool check_formats(const struct rule *rule, struct slice path, struct err *err)
{
    unsigned protocols = rule->formats & ~FORMAT_BIT(FORMAT_JSON_FIELDS);

    if ((protocols & (protocols - 1)) ||
        (protocols == FORMAT_BIT(FORMAT_GIT_PUSH) && protocols != rule->formats)) {
        err_set(err, &ERR_INVALID,
                "it can never match: its conditions are for different protocols");
        return fail_hint(err, "Write a rule for each.");
    }
    if (protocols == FORMAT_BIT(FORMAT_GIT_PUSH) && !could_match_push(rule, path)) {
        err_set(err, &ERR_INVALID, "it can never match: a push is a POST to git-receive-pack");
        return fail_hint(err,
                         "Write it as in 'POST HOST/acme/app.git/git-receive-pack git.ref=...', "
                         "or end the path with /**.");
    }
    /* It lets a session's GET and DELETE through, which on other paths could mean anything. */
    if (protocols == FORMAT_BIT(FORMAT_MCP) && !is_one_endpoint(path)) {
        err_set(err, &ERR_INVALID, "an mcp condition needs the path of the server's endpoint");
        return fail_hint(err, "Write it as in 'mcp.example.com/mcp mcp.tool=search', with no ** "
                              "and no * in the last segment.");
    }
    /* A rule for a narrower wildcard may be about hosts that a secret names one by one. */
    return aws_check_choices(choices_of(rule, S("aws.service")), choices_of(rule, S("aws.action")),
                             rule->host.subdomains && aws_is_api_domain(rule->host.host), err);
}

/* Sets the host and path, then the text. */
static bool finish_rule(struct slice host, struct slice path, struct arena *arena,
                        struct rule *rule, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(RULE_MAX_LEN);
    char host_text[ORIGIN_TEXT_SIZE];

    if (!host_pattern_parse(host, &rule->host, err) ||
        (path.len && !path_pattern_parse(path, arena, &rule->path, err)) ||
        !check_formats(rule, path, err))
        return false;

    for (size_t i = 0; i < rule->method_count; i++)
        buf_printf(&text, "%s%s", rule->methods[i], i + 1 < rule->method_count ? "," : " ");
    host_pattern_format(&rule->host, host_text);
    buf_add_string(&text, host_text);
    buf_add_string(&text, rule->path.text);
    for (size_t i = 0; i < rule->condition_count; i++)
        buf_printf(&text, " %s=%s", rule->conditions[i].key, rule->conditions[i].value);
    if (!buf_ok(&text))
        return fail_buf(err, &text, &ERR_INVALID, "it is longer than %d bytes", RULE_MAX_LEN);
    rule->text = arena_string(arena, buf_slice(&text));
    return rule->text || fail_memory(err);
}

static struct slice take_word(struct slice *text)
{
    struct slice word =
        slice_head(*text, size_min(slice_find(*text, ' '), slice_find(*text, '\t')));
    *text = slice_trim(slice_skip(*text, word.len));
    return word;
}

static bool is_condition(struct slice word)
{
    return slice_find(word, '=') < slice_find(word, '/');
}

static bool parse_conditions(struct slice text, struct arena *arena, struct rule *out,
                             struct err *err)
{
    while (text.len) {
        struct slice word = take_word(&text);

        if (!is_condition(word)) {
            err_set(err, &ERR_INVALID, "unexpected '%.*s'", SLICE_ARG(slice_head(word, 40)));
            return fail_hint(err, "A rule reads like 'GET,POST api.example.com/v1/**'. "
                                  "Write a space in a path as %%20.");
        }
        struct slice key = slice_take_until(&word, '=');
        if (!add_condition(key, word, arena, out, err))
            return false;
    }
    return true;
}

static bool parse_text(struct slice text, struct arena *arena, struct rule *out, struct err *err)
{
    struct slice rest = slice_trim(text), place = take_word(&rest);

    /* The first word holds methods if a host follows. "GET, POST" is taken too. */
    for (bool more = rest.len > 0 && !slice_has(place, '/'); more;) {
        struct slice after = rest, next = take_word(&after);

        if (is_condition(next) || slice_starts(next, S("/")))
            break;
        more = slice_ends(place, S(",")) && after.len > 0;
        while (place.len) {
            if (!add_method(slice_take_until(&place, ','), arena, out, err))
                return false;
        }
        place = next;
        rest = after;
    }
    if (!parse_conditions(rest, arena, out, err))
        return false;

    size_t slash = slice_find(place, '/');
    bool has_scheme = slash > 0 && slice_starts(slice_skip(place, slash - 1), S("://"));
    struct slice path = slice_skip(place, has_scheme ? slash + 2 : 0);

    path = slice_skip(path, slice_find(path, '/'));
    return finish_rule(slice_head(place, place.len - path.len), path, arena, out, err);
}

bool rule_parse(struct slice text, struct arena *arena, struct rule *out, struct err *err)
{
    *out = (struct rule){ 0 };
    if (text.len > RULE_MAX_LEN)
        return fail(err, &ERR_INVALID, "a rule is longer than %d bytes", RULE_MAX_LEN);
    if (parse_text(text, arena, out, err))
        return true;
    /* Not where a URL with a password was pasted. */
    if (slice_has(text, '@') && !out->host.host[0])
        return fail_context(err, "rule");
    return fail_context(err, "rule '%.*s'", SLICE_ARG(slice_head(text, 200)));
}

static bool parse_stored_conditions(const json_t *object, struct arena *arena, struct rule *out,
                                    struct err *err)
{
    static const char *const keys[] = { "key", "value", NULL };
    json_t *list = NULL;

    if (!json_get_array(object, "conditions", RULE_MAX_CONDITIONS, &list, err))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const char *key = NULL, *value = NULL;

        if (!json_check_keys(item, keys, err) || !json_need_string(item, "key", &key, err) ||
            !json_need_string(item, "value", &value, err) ||
            !add_condition(slice_of(key), slice_of(value), arena, out, err))
            return false;
    }
    return true;
}

static bool parse_object(const json_t *object, struct arena *arena, struct rule *out,
                         struct err *err)
{
    static const char *const keys[] = { "methods", "host", "path", "conditions", NULL };
    const char *host = NULL, *path = NULL;
    json_t *methods = NULL;

    *out = (struct rule){ 0 };
    if (!json_check_keys(object, keys, err) || !json_need_string(object, "host", &host, err) ||
        !json_get_string(object, "path", &path, err) ||
        !json_get_array(object, "methods", RULE_MAX_METHODS, &methods, err))
        return false;
    for (size_t i = 0; i < json_array_size(methods); i++) {
        if (!add_method(json_slice(json_array_get(methods, i)), arena, out, err))
            return false;
    }
    return parse_stored_conditions(object, arena, out, err) &&
           finish_rule(slice_of(host), slice_of(path), arena, out, err);
}

bool rules_parse(const json_t *object, const char *key, struct arena *arena, struct rules *out,
                 struct err *err)
{
    json_t *list = NULL;

    *out = (struct rules){ 0 };
    if (!json_get_array(object, key, RULES_MAX, &list, err))
        return false;
    if (json_array_size(list) == 0)
        return true;
    out->items = arena_alloc(arena, json_array_size(list), sizeof(*out->items));
    if (!out->items)
        return fail_memory(err);

    for (; out->count < json_array_size(list); out->count++) {
        const json_t *item = json_array_get(list, out->count);
        struct rule *rule = &out->items[out->count];

        if (!json_is_string(item) && !json_is_object(item))
            return fail(err, &ERR_INVALID, "'%s' must be a list of rules, each a string", key);
        if (json_is_string(item) ? !rule_parse(json_slice(item), arena, rule, err)
                                 : !parse_object(item, arena, rule, err))
            return false;
    }
    return true;
}

static json_t *conditions_to_json(const struct rule *rule)
{
    json_t *list = json_array();

    for (size_t i = 0; i < rule->condition_count; i++) {
        const struct condition *condition = &rule->conditions[i];
        json_append(&list, json_pack("{ss ss}", "key", condition->key, "value", condition->value));
    }
    return list;
}

static json_t *rule_to_object(const struct rule *rule)
{
    json_t *methods = json_array();
    char host[ORIGIN_TEXT_SIZE];

    for (size_t i = 0; i < rule->method_count; i++)
        json_append(&methods, json_string(rule->methods[i]));
    host_pattern_format(&rule->host, host);
    json_t *object =
        json_pack("{so ss ss?}", "methods", methods, "host", host, "path", rule->path.text);
    if (rule->condition_count &&
        json_object_set_new(object, "conditions", conditions_to_json(rule)) != 0)
        json_release(&object);
    return object;
}

json_t *rules_to_json(const struct rules *rules, enum rule_form form)
{
    json_t *list = json_array();

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        json_append(&list, form == RULE_AS_TEXT ? json_string(rule->text) : rule_to_object(rule));
    }
    return list;
}
