#include "injector/link/grants.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "injector/errors.h"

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

/* Asking the broker. */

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
        ok = grant_read(grant, &fetch->grants->facts, call->answer, &call->err);
    else
        ok = grant_read_refusal(grant, call->answer);
    if (!ok) {
        log_failure(LOG_WARNING, "cannot check a token", &call->err);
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

static struct grant *start_fetch(struct grants *grants, struct slice credential, const void *party)
{
    if (credential.len > PLACEHOLDER_MAX_LEN)
        return NULL;

    struct grant *grant = grant_make(credential);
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
