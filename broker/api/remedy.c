/* An agent chose the request, so a rule is suggested only if it means just what it seems to, and
 * the decision function agrees that it helps. Where anything fails there is no suggestion. */
#include "broker/api/remedy.h"

#include <stdio.h>

#include "broker/api/family_policy.h"
#include "common/approval.h"
#include "common/json_memory.h"
#include "common/minting.h"

#define NAME_STEM_MAX_LEN 48
#define NAME_TRIES 200

struct refused {
    const struct remedy_context *context;
    struct origin origin;
    struct policy_request request;
    struct owned_policy held;     /* the token's scopes, without its narrowing */
    const struct secret *secret;  /* the one among them that goes to this host, or NULL */
    const struct scope *narrowed; /* its first scope, if each of them narrows it; else NULL */
    struct buf path, rule;
};

static void refused_free(struct refused *refused)
{
    owned_policy_free(&refused->held);
    buf_free(&refused->path);
    buf_free(&refused->rule);
}

/* Takes command and flags. */
static json_t *remedy(json_t *command, json_t *flags, const char *hint)
{
    return json_pack("{so so ss?}", "command", command, "flags", flags, "hint", hint);
}

static bool allows(const struct policy *policy, const struct refused *refused)
{
    struct decision decision;
    struct err ignored;

    return policy_decide(policy, &refused->request, &decision, &ignored);
}

static bool load_policy(const struct remedy_context *context, json_t *extra_scope,
                        struct owned_policy *out)
{
    OWNED(holdings_free) struct holdings holdings = { 0 };
    struct err ignored;

    return holdings_of_token(context->txn, context->token, &holdings, &ignored) &&
           (!extra_scope || holdings_add(context->txn, &holdings, extra_scope, &ignored)) &&
           holdings_policy(&holdings, out, &ignored);
}

static bool helps(const struct refused *refused, json_t *scope)
{
    OWNED(owned_policy_free) struct owned_policy wider = { 0 };

    return load_policy(refused->context, scope, &wider) && allows(&wider.policy, refused);
}

/* Records have no query, but a refusal of what git may fetch was the start of a push. */
static void read_as_push(struct refused *refused)
{
    const struct slice discovery = S("/info/refs");
    struct slice path = refused->request.path;

    if (!slice_ends(path, discovery) || !allows(&refused->held.policy, refused))
        return;
    buf_add(&refused->path, slice_head(path, path.len - discovery.len));
    buf_add_string(&refused->path, "/git-receive-pack");
    refused->request.method = S("POST");
    refused->request.path = buf_slice(&refused->path);
}

/* With a secret it names the one path. Without, the host will do: a download takes many. */
static bool write_rule(struct refused *refused)
{
    struct slice path = refused->secret ? refused->request.path : S("");
    char origin[ORIGIN_TEXT_SIZE];

    /* At AWS one path may serve every action, and a refusal's record does not say which. */
    if (refused->secret && refused->secret->kind == KIND_AWS && slice_is(path, "/"))
        return false;
    origin_format(&refused->origin, origin);
    buf_printf(&refused->rule, "%.*s %s%.*s", SLICE_ARG(refused->request.method), origin,
               SLICE_ARG(path));
    return buf_string(&refused->rule) && !slice_has(buf_slice(&refused->rule), '*') &&
           !slice_has(path, ' ');
}

static const struct scope *find_narrowed(const struct policy *held, const struct secret *secret)
{
    const struct scope *first = NULL;

    for (size_t i = 0; secret && i < held->scope_count; i++) {
        const struct scope *scope = held->scopes[i];

        if (!scope_holds(scope, secret))
            continue;
        if (!scope->mint)
            return NULL;
        first = first ? first : scope;
    }
    return first;
}

static bool read_refused(const json_t *event, struct refused *out)
{
    bool tls = !slice_is(json_slice(json_object_get(event, "scheme")), "http");
    const struct policy *held = &out->held.policy;
    struct err ignored;

    out->request = (struct policy_request){ .method = json_slice(json_object_get(event, "method")),
                                            .origin = &out->origin,
                                            .path = json_slice(json_object_get(event, "path")) };
    if (!origin_parse(json_slice(json_object_get(event, "host")), tls, &out->origin, &ignored) ||
        !slice_is_token(out->request.method) || !slice_starts(out->request.path, S("/")) ||
        !load_policy(out->context, NULL, &out->held))
        return false;
    out->origin.port = (uint16_t)document_int(event, "port");
    for (size_t i = 0; i < held->secret_count && !out->secret; i++) {
        if (secret_host_for(held->secrets[i], &out->origin))
            out->secret = held->secrets[i];
    }
    out->narrowed = find_narrowed(held, out->secret);
    read_as_push(out);
    return true;
}

enum breadth {
    NO_SECRET,
    PART_OF_A_SECRET,
    ALL_OF_A_SECRET,
    UNFIT,
};

static enum breadth breadth_of(const struct refused *refused, const json_t *scope)
{
    const struct call *call = refused->context->call;
    const char *secret_id = document_string(scope, "secret_id");
    OWNED(json_release) json_t *secret = NULL;
    struct err ignored;

    if (document_has(scope, "damaged") ||
        (call->role == ROLE_AGENT && !strings_have(json_object_get(call->identity, "scope_ids"),
                                                   document_string(scope, "id"))) ||
        (refused->secret && !slice_is(slice_of(secret_id), refused->secret->id)) ||
        (refused->narrowed && !document_has(scope, "mint")))
        return UNFIT;
    if (!secret_id)
        return NO_SECRET;
    if (!store_get(refused->context->txn, STORE_SECRET, secret_id, &secret, &ignored))
        return UNFIT;
    if (!json_equal(json_object_get(secret, "name"), json_object_get(scope, "name")))
        return PART_OF_A_SECRET;
    /* Whoever chose a part of this secret does not want all of it for one request. */
    return refused->secret ? UNFIT : ALL_OF_A_SECRET;
}

/* The name of the narrowest stored scope that would help. Caller owns it; NULL if there is none. */
static json_t *find_scope(const struct refused *refused)
{
    OWNED(json_release) json_t *scopes = NULL;
    enum breadth narrowest = UNFIT;
    json_t *name = NULL;
    struct err ignored;

    if (!store_list(refused->context->txn, STORE_SCOPE, &(struct store_filter){ 0 }, &scopes, NULL,
                    &ignored))
        return NULL;
    for (size_t i = 0; i < json_array_size(scopes); i++) {
        json_t *scope = json_array_get(scopes, i);
        enum breadth breadth = breadth_of(refused, scope);

        if (breadth < narrowest && helps(refused, scope)) {
            narrowest = breadth;
            name = json_object_get(scope, "name");
        }
    }
    return json_incref(name);
}

static bool name_is_free(const struct remedy_context *context, const char *name)
{
    char id[ID_SIZE];
    const char *rule;
    json_t *taken;
    struct err err;

    json_object_foreach (context->new_scopes, rule, taken) {
        if (slice_is(json_slice(taken), name))
            return false;
    }
    return !store_find_id(context->txn, STORE_SCOPE, name, id, &err) && err.kind == &ERR_NOT_FOUND;
}

/* Borrowed from the context; NULL if there is none. */
static const char *name_new_scope(const struct refused *refused, const char *rule)
{
    json_t *named = refused->context->new_scopes;
    const char *stem = refused->secret ? refused->secret->name : refused->origin.host;
    struct err ignored;

    if (!name_check("scope", slice_head(slice_of(stem), NAME_STEM_MAX_LEN), true, &ignored))
        stem = "host";
    for (int number = 1; number < NAME_TRIES && !json_object_get(named, rule); number++) {
        char name[NAME_MAX_LEN + 1], suffix[16] = "";

        if (number > 1)
            snprintf(suffix, sizeof suffix, "-%d", number);
        snprintf(name, sizeof name, "%.*s%s%.4s", NAME_STEM_MAX_LEN, stem,
                 refused->secret ? ":extra" : "", suffix);
        if (name_is_free(refused->context, name) &&
            !document_set(named, rule, json_string(name), &ignored))
            break;
    }
    return document_string(named, rule);
}

/* For a host that no stored secret goes to. NULL unless a preset knows it. */
static const char *suggest_preset(const struct refused *refused, struct buf *hint)
{
    const struct presets *presets = refused->context->presets;

    for (size_t i = 0; i < presets->count && !refused->secret; i++) {
        const struct preset *preset = &presets->items[i];

        if (preset->secret && secret_host_for(preset->secret, &refused->origin)) {
            buf_printf(hint, "That sends no credential. For one, see 'locum preset show %s'.",
                       preset->name);
            return buf_string(hint);
        }
    }
    return NULL;
}

/* An index can be at any host, so a download is known by its protocol's paths. npm's have no mark
 * until the tarball, so there the host's name has to do. */
static const struct {
    const char *preset, *in_host, *in_path;
} DOWNLOADS[] = {
    { "go", "", "/@v/" },      { "go", "", "/@latest" },    { "pip", "", "/simple/" },
    { "pip", "", ".whl" },     { "apt", "", "/InRelease" }, { "apt", "", ".deb" },
    { "cargo", "crates", "" }, { "cargo", "cargo", "" },    { "npm", "npm", "" },
    { "npm", "", "/-/npm/" },
};

static bool has_mark(struct slice text, const char *mark)
{
    return !mark[0] || slice_contains(text, slice_of(mark));
}

/* Its files often come from a second host, which the preset finds. NULL unless it is a download. */
static const char *suggest_downloads(const struct refused *refused, struct buf *hint)
{
    for (size_t i = 0; i < COUNT(DOWNLOADS) && !refused->secret; i++) {
        const char *preset = DOWNLOADS[i].preset;

        if (has_mark(slice_of(refused->origin.host), DOWNLOADS[i].in_host) &&
            has_mark(refused->request.path, DOWNLOADS[i].in_path) &&
            name_is_free(refused->context, preset)) {
            buf_printf(
                hint,
                "Or, for all of %s's downloads: 'locum scope add %s --preset %s', then --scope %s.",
                preset, preset, preset, preset);
            return buf_string(hint);
        }
    }
    return NULL;
}

static void add_flags(const char *flag, const json_t *values, json_t **command)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        json_append(command, json_string(flag));
        json_append(command, json_incref(json_array_get(values, i)));
    }
}

/* One more rule is no reason for a wider credential. Returns what to say of that, or NULL. */
static const char *keep_narrowing(const struct scope *scope, json_t **command, struct buf *hint)
{
    const char *name = NULL;
    json_t *level = NULL;

    if (!scope)
        return NULL;
    add_flags("--repository", json_object_get(scope->mint, "repositories"), command);
    add_flags("--oauth-scope", json_object_get(scope->mint, "scopes"), command);
    json_object_foreach (json_object_get(scope->mint, "permissions"), name, level) {
        json_append(command, json_string("--permission"));
        json_append(command, json_sprintf("%s=%s", name, json_string_value(level)));
    }
    buf_printf(hint, "That keeps the narrowing of '%s', which the service may find too narrow.",
               scope->name);
    if (json_object_get(scope->mint, "policy")) {
        json_append(command, json_string("--policy"));
        json_append(command, json_string("POLICY.json"));
        buf_printf(hint, " 'locum scope show %s' has the policy for that file.", scope->name);
    }
    return buf_string(hint);
}

static json_t *with_new_scope(const struct refused *refused, const char *rule)
{
    OWNED(buf_free) struct buf hint = BUF(KIB);
    const struct secret *secret = refused->secret;
    OWNED(json_release)
    json_t *scope = json_pack_whole("{ss ss ss* s[s]}", "id", "scp_new", "name", "new", "secret_id",
                                    secret ? secret->id : NULL, "allow", rule);
    const char *name = scope && helps(refused, scope) ? name_new_scope(refused, rule) : NULL;

    if (!name)
        return json_null();

    json_t *command =
        json_pack_whole("[ssss s*s* ss]", "locum", "scope", "add", name, secret ? "--secret" : NULL,
                        secret ? secret->name : NULL, "--allow", rule);
    const char *advice = secret ? keep_narrowing(refused->narrowed, &command, &hint)
                                : suggest_downloads(refused, &hint);

    return remedy(command, json_pack("[ss]", "--scope", name),
                  advice ? advice : suggest_preset(refused, &hint));
}

static bool is_for_token_endpoint(const struct refused *refused)
{
    const struct secret *secret = NULL;
    struct err ignored;

    return policy_find_token_endpoint(refused->context->txn, &refused->held.policy,
                                      &refused->request, &secret, &ignored) &&
           secret;
}

static bool parent_refuses(const struct refused *refused)
{
    OWNED(family_policy_free) struct family_policy family = { 0 };
    struct err ignored;

    return document_has(refused->context->token, "parent_id") &&
           family_policy_load(refused->context->txn, refused->context->token, &family, &ignored) &&
           !allows(family.levels[0].policy.parent, refused);
}

static bool any_is_conditional_on(const struct rules *rules, const struct refused *refused,
                                  const struct path_readings *path)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];

        if (rule->condition_count &&
            rule_allows(rule, refused->request.method, &refused->origin, path))
            return true;
    }
    return false;
}

/* The record lacks the body, so any rule made from it would drop the condition altogether. */
static bool failed_a_condition(const struct refused *refused)
{
    OWNED(path_readings_free) struct path_readings path = { 0 };
    OWNED(arena_free) struct arena arena = { 0 };
    const struct policy *held = &refused->held.policy;
    struct rules narrow;
    struct err ignored;

    if (!path_readings_make(refused->request.path, &path, &ignored) ||
        !rules_parse(refused->context->token, "allow", &arena, &narrow, &ignored))
        return false;
    for (size_t i = 0; i < held->scope_count; i++) {
        if (any_is_conditional_on(&held->scopes[i]->allow, refused, &path))
            return true;
    }
    return any_is_conditional_on(&narrow, refused, &path);
}

static bool has_condition(const char *text)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct rule rule;
    struct err ignored;

    return rule_parse(slice_of(text), &arena, &rule, &ignored) && rule.condition_count;
}

static json_t *for_a_condition(void)
{
    return remedy(json_array(), json_array(),
                  "A rule looks inside this request, and refused what it found or could not read "
                  "it. The command was told which. 'locum scope show' lists the rules.");
}

static json_t *for_no_rule(const struct remedy_context *context, const json_t *event)
{
    OWNED(refused_free)
    struct refused refused = { .context = context,
                               .path = BUF(RULE_MAX_LEN),
                               .rule = BUF(RULE_MAX_LEN) };
    bool narrowed = json_array_size(json_object_get(context->token, "allow")) > 0;
    json_t *found, *scope;

    if (!read_refused(event, &refused))
        return json_null();
    if (is_for_token_endpoint(&refused))
        return remedy(json_array(), json_array(),
                      "That is a secret's token endpoint, which no rule opens. The command needs "
                      "no login of its own.");
    if (parent_refuses(&refused))
        return remedy(json_array(), json_array(),
                      "Its parent is refused that too, and a child never gets more.");
    if (failed_a_condition(&refused))
        return for_a_condition();

    const char *rule = write_rule(&refused) ? buf_string(&refused.rule) : NULL;
    if (narrowed && !rule)
        return json_null();
    if (allows(&refused.held.policy, &refused))
        found = narrowed ? remedy(json_array(), json_array(), NULL) : json_null();
    else if ((scope = find_scope(&refused)))
        found = remedy(json_array(), json_pack("[so]", "--scope", scope), NULL);
    else
        found = rule ? with_new_scope(&refused, rule) : json_null();

    json_t *flags = json_object_get(found, "flags");
    if (narrowed && flags &&
        (json_array_append_new(flags, json_string("--allow")) != 0 ||
         json_array_append_new(flags, json_string(rule)) != 0))
        json_release(&found);
    return found;
}

json_t *remedy_find(const struct remedy_context *context, const json_t *event)
{
    struct slice code = json_slice(json_object_get(event, "code"));
    const char *scope = document_string(event, "scope"), *secret = document_string(event, "secret");
    const char *rule = document_string(event, "rule");

    if (slice_is(code, ERR_APPROVAL_REQUIRED.code) || slice_is(code, ERR_TOO_MANY_APPROVALS.code))
        return remedy(json_array(), json_array(),
                      "It needed a person's approval. Keep 'locum approval watch' open in another "
                      "terminal while the command runs.");
    if (slice_is(code, ERR_ADDRESS_BLOCKED.code))
        return remedy(json_array(), json_array(),
                      "List its address under egress.allow_private in config.json, then run "
                      "'locum stop'. Locum's own ports stay closed.");
    if (slice_is(code, ERR_AMBIGUOUS_CREDENTIAL.code))
        return remedy(json_array(), json_array(),
                      "Two secrets fit it: have the client send one's placeholder, or leave out "
                      "the other's scope.");
    if (slice_is(code, ERR_FOREIGN_CREDENTIAL.code) && scope)
        return remedy(
            json_pack("[ssssss]", "locum", "scope", "edit", scope, "--foreign-credentials", "pass"),
            json_array(), "The command could then act as any account whose credential it has.");
    if (slice_is(code, ERR_BUDGET_EXHAUSTED.code) || slice_is(code, ERR_RATE_LIMITED.code))
        return remedy(json_array(), json_array(),
                      "'locum token show' with the run's id lists the limits that bind it.");
    if (slice_is(code, ERR_LOGIN_REQUIRED.code) && secret)
        return remedy(json_pack("[ssss]", "locum", "secret", "login", secret), json_array(), NULL);
    if (mint_error_named(code) && secret)
        return remedy(json_array(), json_array(),
                      "Its secret had no value to send. 'locum secret show' says why.");
    if (!slice_is(code, ERR_SCOPE_DENIED.code) ||
        !json_equal(json_object_get(event, "token_id"), json_object_get(context->token, "id")))
        return json_null(); /* a child may have been given less on purpose */
    if (rule && has_condition(rule))
        return for_a_condition();
    if (rule && scope)
        return remedy(json_pack("[ssssss]", "locum", "scope", "edit", scope, "--remove-deny", rule),
                      json_array(), NULL);
    if (rule && secret)
        return remedy(json_pack("[ssssss]", "locum", "secret", "rotate", secret, "--lift", rule),
                      json_array(),
                      "Take care: such a denial often guards a route that gives out credentials.");
    return for_no_rule(context, event);
}
