/* injector/net/pool.h: upstream connections that can take another request. One pool a loop. */
#pragma once
#include "common/list.h"
#include "common/map.h"

struct pool {
    struct map groups;
    struct list all_groups;
    struct list by_age; /* of offers, oldest first */
    size_t offer_count;
};

/* Part of whatever speaks on a connection. */
struct pool_member {
    /* Set by the member. The pool withdraws it before calling either. */
    struct stream *(*open_stream)(struct pool_member *member); /* may give NULL */
    void (*retire)(struct pool_member *member);

    struct pool *pool;
    struct pool_group *group;
    struct list in_group, by_age;
};

void pool_init(struct pool *pool);

/* Every member must have left. */
void pool_free(struct pool *pool);

/* Connections are shared only under one key. Without memory it joins nothing, which is safe. */
void pool_join(struct pool *pool, struct slice key, struct pool_member *member);
void pool_leave(struct pool_member *member);

/* The member can take a request. False if it is in no pool, or its key has been closed. */
bool pool_offer(struct pool_member *member);
void pool_withdraw(struct pool_member *member);

/* A stream on the connection last offered under key, or NULL. */
struct stream *pool_open_stream(struct pool *pool, struct slice key);

void pool_retire_all(struct pool *pool);

/* Retires what is on offer under those keys, and refuses the offers of their busy members. */
void pool_close_keys(struct pool *pool, bool (*is_over)(struct slice key, const void *context),
                     const void *context);
