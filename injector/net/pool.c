#include "injector/net/pool.h"

#include <stdlib.h>

#define MAX_OFFERS 512
/* In a full pool, a group with this many makes room at its own expense. */
#define CROWD 64

struct pool_group {
    struct list link, offers;
    bool is_closed; /* it takes no offers */
    size_t member_count, offer_count, key_len;
    uint8_t key[];
};

void pool_init(struct pool *pool)
{
    *pool = (struct pool){ 0 };
    list_init(&pool->all_groups);
    list_init(&pool->by_age);
}

void pool_free(struct pool *pool)
{
    map_free(&pool->groups, free);
}

static struct pool_group *add_group(struct pool *pool, struct slice key)
{
    struct pool_group *group = calloc(1, sizeof(*group) + key.len);

    if (!group || !map_add(&pool->groups, key, group)) {
        free(group);
        return NULL;
    }
    list_append(&pool->all_groups, &group->link);
    list_init(&group->offers);
    group->key_len = key.len;
    memcpy(group->key, key.ptr, key.len);
    return group;
}

void pool_join(struct pool *pool, struct slice key, struct pool_member *member)
{
    member->pool = pool;
    member->group = map_get(&pool->groups, key);
    if (member->group || (member->group = add_group(pool, key)))
        member->group->member_count++;
    list_init(&member->in_group);
    list_init(&member->by_age);
}

void pool_withdraw(struct pool_member *member)
{
    if (!member->group || list_is_empty(&member->by_age))
        return;
    list_remove(&member->in_group);
    list_remove(&member->by_age);
    member->group->offer_count--;
    member->pool->offer_count--;
}

static void leave_group(struct pool *pool, struct pool_group *group)
{
    if (--group->member_count > 0)
        return;
    list_remove(&group->link);
    free(map_remove(&pool->groups, slice_make(group->key, group->key_len)));
}

void pool_leave(struct pool_member *member)
{
    struct pool_group *group = member->group;

    pool_withdraw(member);
    member->group = NULL;
    if (group)
        leave_group(member->pool, group);
}

static void retire(struct pool_member *member)
{
    pool_withdraw(member);
    member->retire(member);
}

static void retire_oldest(struct pool *pool)
{
    retire(CONTAINER_OF(pool->by_age.next, struct pool_member, by_age));
}

bool pool_offer(struct pool_member *member)
{
    struct pool *pool = member->pool;

    if (!member->group || member->group->is_closed)
        return false;
    pool_withdraw(member);
    if (pool->offer_count == MAX_OFFERS && member->group->offer_count >= CROWD)
        retire(CONTAINER_OF(member->group->offers.next, struct pool_member, in_group));
    else if (pool->offer_count == MAX_OFFERS)
        retire_oldest(pool);
    list_append(&member->group->offers, &member->in_group);
    list_append(&pool->by_age, &member->by_age);
    member->group->offer_count++;
    pool->offer_count++;
    return true;
}

struct stream *pool_open_stream(struct pool *pool, struct slice key)
{
    /* Looked up each time: a member that fails may take its group with it. */
    for (struct pool_group *group = NULL;
         (group = map_get(&pool->groups, key)) && !list_is_empty(&group->offers);) {
        struct pool_member *member =
            CONTAINER_OF(group->offers.previous, struct pool_member, in_group);

        pool_withdraw(member);
        struct stream *stream = member->open_stream(member);
        if (stream)
            return stream;
    }
    return NULL;
}

void pool_retire_all(struct pool *pool)
{
    while (pool->offer_count > 0)
        retire_oldest(pool);
}

void pool_close_keys(struct pool *pool, bool (*is_over)(struct slice key, const void *context),
                     const void *context)
{
    LIST_EACH (link, &pool->all_groups) {
        struct pool_group *group = CONTAINER_OF(link, struct pool_group, link);

        if (!is_over(slice_make(group->key, group->key_len), context))
            continue;
        group->is_closed = true;
        group->member_count++; /* or its last member would take it along */
        while (group->offer_count > 0)
            retire(CONTAINER_OF(group->offers.next, struct pool_member, in_group));
        leave_group(pool, group);
    }
}
