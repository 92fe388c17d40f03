#include "injector/link/grants.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "injector/errors.h"

#define CREDENTIAL_MIN_LEN 22 /* 128 bits, at six to a character */
#define EVICTION_SAMPLE 8
#define MAX_ATTEMPTS 8
#define RECENT_GRANTS 4
#define LOOK_EVERY_MS (10 * SECOND_MS)
#define REFUSAL_KEPT_MS (10 * SECOND_MS)
#define UNUSED_KEPT_MS (15 * MINUTE_MS)

struct fetch {
    struct link_call *call;
    struct task answered;
    struct grants *grants;
    struct grant *grant;
    const void *party;
    unsigned attempts;
};

void grants_init(struct grants *grants, struct loop *loop, struct link_lanes *lanes)
{
    *grants = (struct grants){ .loop = loop, .lanes = lanes, .limit = GRANTS_MAX };
    list_init(&grants->settled);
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
        explicit_bzero((*grant)->credential, strlen((*grant)->credential));
        free(*grant);
    }
    *grant = NULL;
}

static void release_entry(void *entry)
{
    struct grant *grant = entry;
    grant_release(&grant);
}

void grants_free(struct grants *grants)
{
    map_free(&grants->by_credential, release_entry);
    facts_make_all_stale(&grants->facts);
}

bool could_be_credential(struct slice text)
{
    bool ok = text.len >= CREDENTIAL_MIN_LEN && text.len <= PLACEHOLDER_MAX_LEN;

    for (size_t i = 0; ok && i < text.len; i++) {
        uint8_t c = text.ptr[i];
        ok = ascii_is_alnum(c) || c == '_' || c == '-' || c == '.' || c == ':';
    }
    return ok;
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

void grant_await(struct grant *grant, struct task *task)
{
    task_cancel(task);
    list_append(&grant->waiters, &task->link);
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

static const char *root_id(const struct grant *grant)
{
    return (grant->ancestor_count ? grant->ancestors[grant->ancestor_count - 1].token
                                  : grant->token)
        ->id;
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
    if (!grant->scopes)
        return fail_memory(err);
    grant->secrets = grant->scopes + json_array_size(scopes);

    for (size_t i = 0; i < json_array_size(scopes); grant->scope_count = ++i) {
        if (!fact_of_scope(facts, json_array_get(scopes, i), &grant->scopes[i], err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(secrets); grant->secret_count = ++i) {
        if (!fact_of_secret(facts, json_array_get(secrets, i), counter, &grant->secrets[i], err))
            return false;
    }
    grant->is_limited = json_is_true(json_object_get(answer, "limited"));
    read_placeholder(json_object_get(answer, "placeholder"), grant);
    if (!read_ancestors(facts, answer, grant, err))
        return false;
    grant->share = share_of(root_id(grant));
    return grant->share || fail_memory(err);
}

/* False if it is no verdict on the credential. */
static bool read_refusal(const json_t *problem, struct grant *grant)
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

/* News that came while the broker was answering may be about this very grant. */
static bool was_overtaken(const struct fetch *fetch)
{
    const json_t *counter = json_object_get(fetch->call->answer, "counter");
    return fetch->call->ok && json_integer_value(counter) < fetch->grants->counter;
}

static void settle(struct fetch *fetch)
{
    struct link_call *call = fetch->call;
    struct grant *grant = fetch->grant;
    bool ok = false;

    if (was_overtaken(fetch))
        err_set(&call->err, &ERR_INTERNAL, "revocations keep overtaking the answer");
    else if (call->ok)
        ok = read_grant(&fetch->grants->facts, call->answer, grant, &call->err);
    else
        ok = read_refusal(call->answer, grant);
    if (!ok) {
        log_failure(LOG_WARNING, "cannot check a token", &call->err);
        drop_facts(grant);
        grant->refusal = &ERR_BROKER_UNAVAILABLE;
    }
}

/* The secrets of the latest grants, whose definitions the broker need not send again: they are most
 * of an answer. It is a hint, so a lack of memory only shortens it. Caller owns it. */
static json_t *known_secrets(const struct grants *grants)
{
    const struct list *at = grants->settled.previous;
    json_t *known = json_object();

    for (size_t count = 0; count < RECENT_GRANTS && at != &grants->settled;
         count++, at = at->previous) {
        const struct grant *grant = CONTAINER_OF(at, struct grant, link);

        for (size_t i = 0; i < grant->secret_count; i++) {
            const struct fact *secret = grant->secrets[i];

            if (!fact_is_stale(secret) &&
                json_object_set_new(known, secret->id, json_integer(secret->version)) != 0)
                return known;
        }
    }
    return known;
}

/* Whether the answer leaves out a definition that has been dropped since it was asked for. */
static bool lacks_definition(const struct fetch *fetch)
{
    const json_t *secrets = json_object_get(fetch->call->answer, "secrets");

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *definition = json_object_get(json_array_get(secrets, i), "definition");
        const struct fact *held =
            map_get(&fetch->grants->facts, json_slice(json_object_get(definition, "id")));

        if (!json_object_get(definition, "name") &&
            !(held && held->version == json_integer_value(json_object_get(definition, "version"))))
            return true;
    }
    return false;
}

static bool ask(struct fetch *fetch)
{
    struct link_call *call =
        link_call_start_for(fetch->party, fetch->grants->lanes, LANE_GRANTS, "resolve",
                            json_pack("{ss so*}", "credential", fetch->grant->credential, "known",
                                      fetch->attempts ? NULL : known_secrets(fetch->grants)),
                            fetch->grants->loop, &fetch->answered);
    if (!call)
        return false;
    link_call_release(&fetch->call);
    fetch->call = call;
    return true;
}

static void fetch_free(struct fetch *fetch)
{
    if (!fetch)
        return;
    link_call_release(&fetch->call);
    free(fetch);
}

/* The cache. A pending entry is never dropped, so its fetch needs no reference. */

bool grant_is_worn_out(const struct grant *grant, int64_t wall_ms)
{
    return !grant->pending && !grant->refusal &&
           (grant_is_stale(grant) || wall_ms >= grant->expires_at_ms);
}

static void forget(struct grants *grants, struct grant *grant)
{
    list_remove(&grant->link);
    release_entry(map_remove(&grants->by_credential, slice_of(grant->credential)));
}

static void send_to_back(struct grants *grants, struct grant *grant)
{
    list_remove(&grant->link);
    list_append(&grants->settled, &grant->link);
    grant->looked_at_ms = grants->loop->now_ms;
}

static struct grant *first_settled(const struct grants *grants)
{
    return list_is_empty(&grants->settled) ? NULL
                                           : CONTAINER_OF(grants->settled.next, struct grant, link);
}

/* When it will no longer be worth keeping, unless it is used again. */
static int64_t useless_at_ms(const struct grant *grant, int64_t wall_ms)
{
    if (grant_is_worn_out(grant, wall_ms))
        return INT64_MIN;
    return grant->used_at_ms + (grant->refusal ? REFUSAL_KEPT_MS : UNUSED_KEPT_MS);
}

void grants_tidy(struct grants *grants)
{
    int64_t now_ms = grants->loop->now_ms, wall_ms = clock_wall_ms();

    for (struct grant *grant;
         (grant = first_settled(grants)) && now_ms - grant->looked_at_ms >= LOOK_EVERY_MS;) {
        if (useless_at_ms(grant, wall_ms) <= now_ms)
            forget(grants, grant);
        else
            send_to_back(grants, grant);
    }
}

/* The least useful of a few. Keeping them in order of use would cost every request. */
static void evict_one(struct grants *grants)
{
    int64_t wall_ms = clock_wall_ms();
    struct grant *worst = first_settled(grants);

    for (size_t i = 0; worst && i < EVICTION_SAMPLE; i++) {
        struct grant *grant = first_settled(grants);

        if (useless_at_ms(grant, wall_ms) < useless_at_ms(worst, wall_ms))
            worst = grant;
        send_to_back(grants, grant);
    }
    if (worst)
        forget(grants, worst);
}

static void on_answer(struct task *task)
{
    struct fetch *fetch = CONTAINER_OF(task, struct fetch, answered);
    struct grants *grants = fetch->grants;
    struct grant *grant = fetch->grant;

    if ((was_overtaken(fetch) || lacks_definition(fetch)) && ++fetch->attempts < MAX_ATTEMPTS &&
        ask(fetch))
        return;
    settle(fetch);
    grant->pending = false;
    list_move_all(&grant->waiters, &grants->loop->tasks);

    /* A token that has lapsed can be renewed, and an enrolment widened, with no news of it.
     * And made-up tokens must not crowd the real ones out of the cache. */
    if (grant->refusal == &ERR_TOKEN_EXPIRED || grant->refusal == &ERR_OUTSIDE_ENROLMENT ||
        grant->refusal == &ERR_BROKER_UNAVAILABLE ||
        (grant->refusal && grants->by_credential.count > grants->limit / 2))
        forget(grants, grant);
    else
        send_to_back(grants, grant);
    if (grants->by_credential.count > grants->limit)
        evict_one(grants);
    fetch_free(fetch);
}

static struct grant *grant_new(struct slice credential)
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

static struct grant *start_fetch(struct grants *grants, struct slice credential, const void *party)
{
    if (credential.len > PLACEHOLDER_MAX_LEN)
        return NULL;

    struct grant *grant = grant_new(credential);
    struct fetch *fetch = calloc(1, sizeof(*fetch));

    if (fetch) {
        fetch->grants = grants;
        fetch->grant = grant;
        fetch->party = party;
        task_init(&fetch->answered, on_answer);
    }
    if (!grant || !fetch || !ask(fetch) || !map_add(&grants->by_credential, credential, grant)) {
        grant_release(&grant);
        fetch_free(fetch);
        return NULL;
    }
    return grant;
}

struct grant *grants_get(struct grants *grants, struct slice credential, const void *party)
{
    struct grant *grant = map_get(&grants->by_credential, credential);

    if (grant && grant_is_worn_out(grant, clock_wall_ms())) {
        forget(grants, grant);
        grant = NULL;
    }
    if (!grant && !(grant = start_fetch(grants, credential, party)))
        return NULL;
    grant->references++;
    grant->used_at_ms = grants->loop->now_ms;
    return grant;
}

const struct grant *grants_peek(const struct grants *grants, struct slice credential)
{
    const struct grant *grant = map_get(&grants->by_credential, credential);
    return grant && !grant->pending ? grant : NULL;
}

void grants_apply(struct grants *grants, const struct news *news)
{
    if (news->reset)
        facts_make_all_stale(&grants->facts);
    for (size_t i = 0; i < json_array_size(news->changes); i++)
        facts_make_stale(&grants->facts,
                         json_slice(json_object_get(json_array_get(news->changes, i), "id")));
    grants->counter = news->counter;
}
