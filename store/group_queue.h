/* store/group_queue.h: those who wait to join a group. Only group.c changes it. */
#pragma once
#include <pthread.h>
#include <semaphore.h>

#include "store/group.h"

struct group_member {
    store_work *work;
    void *context;
    struct err *err;
    bool ok;
    bool is_out;     /* it failed, and is not run again */
    bool is_settled; /* else, once woken, it leads */
    sem_t woken;
    struct group_member *next;
};

struct group_queue {
    pthread_mutex_t lock; /* no other is taken under it */
    struct group_member *first, *last;
    bool has_leader;
    int64_t open_ms; /* then a group takes no more members, so that other writers get their turn */
};

#define GROUP_QUEUE_INIT ((struct group_queue){ .lock = PTHREAD_MUTEX_INITIALIZER, .open_ms = 20 })
