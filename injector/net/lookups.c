#include "injector/net/lookups.h"

#include <stdlib.h>

#include "common/policy/host.h"

/* It exists only while it has a look-up under way. */
struct party {
    struct lookups *lookups;
    uintptr_t key;
    size_t running;
    struct list waiting;
};

struct name_lookup {
    struct party *party;
    struct list in_line;
    uv_work_t request;
    struct resolution found;
    lookup_answer *on_answer; /* NULL once it is cancelled */
    void *owner;
    char host[HOST_SIZE];
};

static struct party *find_or_add(struct lookups *lookups, uintptr_t key)
{
    struct party *party = map_get(&lookups->parties, slice_make(&key, sizeof(key)));

    if (party)
        return party;
    party = malloc(sizeof(*party));
    if (!party || !map_add(&lookups->parties, slice_make(&key, sizeof(key)), party)) {
        free(party);
        return NULL;
    }
    *party = (struct party){ .lookups = lookups, .key = key };
    list_init(&party->waiting);
    return party;
}

static void drop_if_idle(struct party *party)
{
    if (party->running == 0)
        free(map_remove(&party->lookups->parties, slice_make(&party->key, sizeof(party->key))));
}

static void on_looked_up(uv_work_t *request, int status);

/* On one of libuv's threads. */
static void look_up(uv_work_t *request)
{
    struct name_lookup *lookup = CONTAINER_OF(request, struct name_lookup, request);

    resolver_look_up(lookup->host, &lookup->found);
}

static int begin(struct name_lookup *lookup)
{
    int status =
        uv_queue_work(&lookup->party->lookups->loop->uv, &lookup->request, look_up, on_looked_up);

    lookup->party->running += status == 0;
    return status;
}

static void finish(struct name_lookup *lookup)
{
    if (lookup->on_answer)
        lookup->on_answer(lookup->owner, &lookup->found);
    free(lookup);
}

static void begin_next(struct party *party)
{
    while (!list_is_empty(&party->waiting)) {
        struct name_lookup *next =
            CONTAINER_OF(list_take_first(&party->waiting), struct name_lookup, in_line);

        if (begin(next) == 0)
            return;
        finish(next);
    }
}

static void on_looked_up(uv_work_t *request, int status)
{
    struct name_lookup *lookup = CONTAINER_OF(request, struct name_lookup, request);
    struct party *party = lookup->party;

    (void)status; /* one that was cancelled has nobody to tell */
    loop_update_time(party->lookups->loop);
    finish(lookup);
    begin_next(party);
    party->running--;
    drop_if_idle(party);
}

struct name_lookup *lookup_start(struct lookups *lookups, const void *party, const char *host,
                                 lookup_answer *on_answer, void *owner)
{
    struct name_lookup *lookup = malloc(sizeof(*lookup));

    if (!lookup)
        return NULL;
    *lookup = (struct name_lookup){ .on_answer = on_answer, .owner = owner };
    list_init(&lookup->in_line);
    if (slice_to_string(slice_of(host), lookup->host, sizeof(lookup->host)))
        lookup->party = find_or_add(lookups, (uintptr_t)party);

    if (lookup->party && lookup->party->running >= lookups->most_at_once) {
        list_append(&lookup->party->waiting, &lookup->in_line);
    } else if (!lookup->party || begin(lookup) != 0) {
        if (lookup->party)
            drop_if_idle(lookup->party);
        free(lookup);
        return NULL;
    }
    return lookup;
}

void lookup_cancel(struct name_lookup **lookup)
{
    struct name_lookup *self = *lookup;

    *lookup = NULL;
    if (self && list_is_empty(&self->in_line)) {
        self->on_answer = NULL;
        uv_cancel((uv_req_t *)&self->request);
    } else if (self) {
        list_remove(&self->in_line);
        free(self);
    }
}

void lookups_free(struct lookups *lookups)
{
    map_free(&lookups->parties, free);
}
