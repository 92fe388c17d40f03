#include "injector/link/grant.h"

#include <stdlib.h>

#include "injector/errors.h"
#include "injector/scrub/scrubber.h"

#define CREDENTIAL_MIN_LEN 22 /* 128 bits, at six to a character */

bool could_be_credential(struct slice text)
{
    bool ok = text.len >= CREDENTIAL_MIN_LEN && text.len <= PLACEHOLDER_MAX_LEN;

    for (size_t i = 0; ok && i < text.len; i++) {
        uint8_t c = text.ptr[i];
        ok = ascii_is_alnum(c) || c == '_' || c == '-' || c == '.' || c == ':';
    }
    return ok;
}

struct grant *grant_make(struct slice credential)
{
    struct grant *grant = calloc(1, sizeof(*grant) + credential.len + 1);

    if (!grant)
        return NULL;
    grant->references = 1;
    grant->pending = true;
    list_init(&grant->waiters);
    list_init(&grant->link);
    if (!slice_to_string(credential, grant->credential, credential.len + 1))
        grant_release(&grant);
    return grant;
}

static void drop_facts(struct grant *grant)
{
    while (grant->ancestor_count > 0) {
        struct ancestor *ancestor = &grant->ancestors[--grant->ancestor_count];

        fact_release(&ancestor->token);
        while (ancestor->scope_count > 0)
            fact_release(&ancestor->scopes[--ancestor->scope_count]);
    }
    share_release(&grant->share);
    fact_release(&grant->token);
    while (grant->scope_count > 0)
        fact_release(&grant->scopes[--grant->scope_count]);
    while (grant->secret_count > 0)
        fact_release(&grant->secrets[--grant->secret_count]);
}

void grant_release(struct grant **grant)
{
    if (*grant && --(*grant)->references == 0) {
        drop_facts(*grant);
        free((*grant)->ancestors);
        free((*grant)->scopes);
        free((*grant)->needles);
        explicit_bzero((*grant)->credential, strlen((*grant)->credential));
        free(*grant);
    }
    *grant = NULL;
}

void grant_await(struct grant *grant, struct task *task)
{
    task_cancel(task);
    list_append(&grant->waiters, &task->link);
}

static bool any_is_stale(struct fact *const *facts, size_t count)
{
    bool stale = false;

    for (size_t i = 0; i < count; i++)
        stale |= fact_is_stale(facts[i]);
    return stale;
}

bool grant_is_stale(const struct grant *grant)
{
    if (grant->pending || grant->refusal)
        return false;
    bool stale = fact_is_stale(grant->token) || any_is_stale(grant->scopes, grant->scope_count) ||
                 any_is_stale(grant->secrets, grant->secret_count);

    for (size_t i = 0; i < grant->ancestor_count; i++) {
        const struct ancestor *ancestor = &grant->ancestors[i];
        stale |=
            fact_is_stale(ancestor->token) || any_is_stale(ancestor->scopes, ancestor->scope_count);
    }
    return stale;
}

bool grant_is_worn_out(const struct grant *grant, int64_t wall_ms)
{
    return !grant->pending && !grant->refusal &&
           (grant_is_stale(grant) || wall_ms >= grant->expires_at_ms);
}

bool grant_ancestry_has(const struct grant *grant, const struct map *ids,
                        const struct secret *secret)
{
    bool found = false;

    for (size_t i = 0; i < grant->ancestor_count; i++) {
        const struct ancestor *ancestor = &grant->ancestors[i];

        found |= map_get(ids, slice_of(ancestor->token->id)) != NULL;
        for (size_t j = 0; j < ancestor->scope_count; j++)
            found |= map_get(ids, slice_of(ancestor->scopes[j]->id)) &&
                     scope_holds(ancestor->scopes[j]->scope, secret);
    }
    return found;
}

const char *grant_root_id(const struct grant *grant)
{
    const struct fact *token = grant->token;

    if (grant->ancestor_count)
        return grant->ancestors[grant->ancestor_count - 1].token->id;
    return token->root_id && token->root_id[0] ? token->root_id : token->id;
}

/* For the token itself, or one of its ancestors. It leaves out->parent. */
static void fill_policy(const struct grant *grant, const struct fact *token,
                        struct fact *const *scopes, size_t scope_count, struct policy *out)
{
    out->scope_count = scope_count;
    out->secret_count = grant->secret_count;
    out->narrow = token->narrow;
    out->granted = token->granted;
    for (size_t i = 0; i < scope_count; i++)
        out->scopes[i] = scopes[i]->scope;
    for (size_t i = 0; i < grant->secret_count; i++)
        out->secrets[i] = grant->secrets[i]->secret;
}

void grant_policy(const struct grant *grant, struct policy *out)
{
    fill_policy(grant, grant->token, grant->scopes, grant->scope_count, out);
    out->parent = grant->ancestor_count ? &grant->ancestors[0].policy : NULL;
}

bool grant_mask_values(const struct grant *grant, struct slice *text, struct arena *arena)
{
    if (!grant || grant->secret_count == 0 || text->len == 0)
        return true;

    OWNED(scrubber_free) struct scrubber scrubber = { 0 };
    scrubber_init(&scrubber, grant->needles, grant->secret_count, NULL, NULL);
    return scrubber_clean(&scrubber, text, arena);
}

/* Reading the broker's answer. */

static void read_placeholder(const json_t *placeholder, struct grant *grant)
{
    struct slice id = json_slice(json_object_get(placeholder, "secret_id"));
    struct slice part = json_slice(json_object_get(placeholder, "part"));

    grant->is_placeholder = json_is_object(placeholder);
    for (grant->secret = 0; grant->secret < grant->secret_count; grant->secret++) {
        const struct secret *secret = grant->secrets[grant->secret]->secret;

        for (grant->part = 0; grant->part < secret->part_count; grant->part++) {
            if (slice_is(id, secret->id) && slice_is(part, secret->parts[grant->part].name))
                return;
        }
    }
}

static bool read_ancestor(struct map *facts, const json_t *object, const struct grant *grant,
                          struct ancestor *out, struct err *err)
{
    json_t *scopes = NULL;

    if (!json_get_array(object, "scopes", POLICY_MAX_SCOPES, &scopes, err) ||
        !fact_of_token(facts, json_object_get(object, "token"), &out->token, err))
        return false;
    for (size_t i = 0; i < json_array_size(scopes); out->scope_count = ++i) {
        if (!fact_of_scope(facts, json_array_get(scopes, i), &out->scopes[i], err))
            return false;
    }
    fill_policy(grant, out->token, out->scopes, out->scope_count, &out->policy);
    return true;
}

static bool read_ancestors(struct map *facts, const json_t *answer, struct grant *grant,
                           struct err *err)
{
    json_t *list = NULL;

    if (!json_get_array(answer, "ancestors", POLICY_MAX_ANCESTORS, &list, err))
        return false;

    size_t count = json_array_size(list);
    if (count > 0 && !(grant->ancestors = calloc(count, sizeof(*grant->ancestors))))
        return fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        struct ancestor *ancestor = &grant->ancestors[grant->ancestor_count++];

        ancestor->policy.parent = i + 1 < count ? &ancestor[1].policy : NULL;
        if (!read_ancestor(facts, json_array_get(list, i), grant, ancestor, err))
            return false;
    }
    return true;
}

static bool read_grant(struct map *facts, const json_t *answer, struct grant *grant,
                       struct err *err)
{
    const json_t *token = json_object_get(answer, "token");
    int64_t counter = json_integer_value(json_object_get(answer, "counter"));
    json_t *scopes = NULL, *secrets = NULL;

    if (!json_get_array(answer, "scopes", POLICY_MAX_SCOPES, &scopes, err) ||
        !json_get_array(answer, "secrets", POLICY_MAX_SCOPES, &secrets, err) ||
        !json_get_int(token, "expires_at_ms", 0, INT64_MAX, &grant->expires_at_ms, err) ||
        !fact_of_token(facts, token, &grant->token, err))
        return false;
    grant->scopes =
        calloc(json_array_size(scopes) + json_array_size(secrets) + 1, sizeof(struct fact *));
    grant->needles = calloc(json_array_size(secrets) + 1, sizeof(struct needles *));
    if (!grant->scopes || !grant->needles)
        return fail_memory(err);
    grant->secrets = grant->scopes + json_array_size(scopes);

    for (size_t i = 0; i < json_array_size(scopes); grant->scope_count = ++i) {
        if (!fact_of_scope(facts, json_array_get(scopes, i), &grant->scopes[i], err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(secrets); grant->secret_count = ++i) {
        if (!fact_of_secret(facts, json_array_get(secrets, i), counter, &grant->secrets[i], err))
            return false;
        grant->needles[i] = grant->secrets[i]->needles;
    }
    grant->is_limited = json_is_true(json_object_get(answer, "limited"));
    read_placeholder(json_object_get(answer, "placeholder"), grant);
    if (!read_ancestors(facts, answer, grant, err))
        return false;
    grant->share = share_of(grant_root_id(grant));
    return grant->share || fail_memory(err);
}

bool grant_read(struct grant *grant, struct map *facts, const json_t *answer, struct err *err)
{
    if (read_grant(facts, answer, grant, err))
        return true;
    drop_facts(grant);
    return false;
}

bool grant_read_refusal(struct grant *grant, const json_t *problem)
{
    const struct err_kind *const kinds[] = { &ERR_TOKEN_INVALID, &ERR_TOKEN_EXPIRED,
                                             &ERR_TOKEN_REVOKED, &ERR_OUTSIDE_ENROLMENT };

    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (slice_is(json_slice(json_object_get(problem, "code")), kinds[i]->code))
            grant->refusal = kinds[i];
    }
    if (grant->refusal)
        grant->token = fact_of_dead_token(problem);
    return grant->refusal != NULL;
}
