#include "injector/limits/share.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/map.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map shares;

bool usage_take(struct usage *usage, size_t amount, size_t limit)
{
    size_t used = atomic_load(&usage->amount);

    do {
        if (amount > limit || used > limit - amount)
            return false;
    } while (!atomic_compare_exchange_weak(&usage->amount, &used, used + amount));
    return true;
}

void usage_give(struct usage *usage, size_t amount)
{
    atomic_fetch_sub(&usage->amount, amount);
}

static struct share *add(struct slice root_id)
{
    struct share *share = calloc(1, sizeof(*share));

    if (share && slice_to_string(root_id, share->root_id, sizeof(share->root_id)) &&
        map_add(&shares, root_id, share))
        return share;
    free(share);
    return NULL;
}

struct share *share_of(const char *root_id)
{
    pthread_mutex_lock(&lock);
    struct share *share = map_get(&shares, slice_of(root_id));
    if (share || (share = add(slice_of(root_id))))
        atomic_fetch_add(&share->references, 1);
    pthread_mutex_unlock(&lock);
    return share;
}

struct share *share_keep(struct share *share)
{
    atomic_fetch_add(&share->references, 1);
    return share;
}

/* Under the lock, since share_of may be about to hand it out again. */
static void release_last(struct share *share)
{
    pthread_mutex_lock(&lock);
    if (atomic_fetch_sub(&share->references, 1) == 1)
        free(map_remove(&shares, slice_of(share->root_id)));
    if (shares.count == 0)
        map_free(&shares, NULL);
    pthread_mutex_unlock(&lock);
}

void share_release(struct share **share)
{
    struct share *self = *share;

    *share = NULL;
    if (!self)
        return;
    for (size_t count = atomic_load(&self->references); count > 1;) {
        if (atomic_compare_exchange_weak(&self->references, &count, count - 1))
            return;
    }
    release_last(self);
}
