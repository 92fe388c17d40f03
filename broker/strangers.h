/* broker/strangers.h: a server's connections that have yet to show a key. They share a small room,
 * and a newcomer to a full one puts another out. So they can use up neither the connections of
 * those who have shown one, nor, by sitting still, the way in. */
#pragma once
#include <pthread.h>

#include "common/address.h"

#define STRANGERS_MAX 512

struct strangers {
    pthread_mutex_t mutex;
    struct stranger {
        int fd;
        struct address from;
    } oldest_first[STRANGERS_MAX];
    size_t count, limit;
};

#define STRANGERS_INIT(most)                                                                       \
    ((struct strangers){ .mutex = PTHREAD_MUTEX_INITIALIZER,                                       \
                         .limit = size_min(most, STRANGERS_MAX) })

/* May shut another's socket down; its server still closes it. */
void strangers_add(struct strangers *strangers, int fd, const struct address *from);
/* Once it has shown a key, and always before fd is closed. Safe to repeat. */
void strangers_remove(struct strangers *strangers, int fd);
