#include "broker/strangers.h"

#include <string.h>

/* An address with this many waiting makes room at its own expense. */
#define CROWD 8

static void remove_at(struct strangers *strangers, size_t index)
{
    struct stranger *place = &strangers->oldest_first[index];

    memmove(place, place + 1, (--strangers->count - index) * sizeof(*place));
}

static size_t choose_leaver(const struct strangers *strangers, const struct address *newcomer)
{
    size_t oldest = 0, count = 0;

    for (size_t i = strangers->count; i-- > 0;) {
        if (memcmp(strangers->oldest_first[i].from.ip, newcomer->ip, sizeof(newcomer->ip)) == 0) {
            oldest = i;
            count++;
        }
    }
    return count >= CROWD ? oldest : 0;
}

void strangers_add(struct strangers *strangers, int fd, const struct address *from)
{
    pthread_mutex_lock(&strangers->mutex);
    if (strangers->count == strangers->limit) {
        size_t index = choose_leaver(strangers, from);

        shutdown(strangers->oldest_first[index].fd, SHUT_RDWR);
        remove_at(strangers, index);
    }
    strangers->oldest_first[strangers->count++] = (struct stranger){ fd, *from };
    pthread_mutex_unlock(&strangers->mutex);
}

void strangers_remove(struct strangers *strangers, int fd)
{
    pthread_mutex_lock(&strangers->mutex);
    for (size_t i = strangers->count; i-- > 0;) {
        if (strangers->oldest_first[i].fd == fd)
            remove_at(strangers, i);
    }
    pthread_mutex_unlock(&strangers->mutex);
}
