#include "broker/api/denials.h"

#include <pthread.h>
#include <stdlib.h>

#include "common/allowance.h"
#include "common/clock.h"
#include "common/map.h"

/* Each costs a commit, and even a disabled identity can provoke them. */
static const struct pace PACE = { 1000, 10 * SECOND_MS };

struct denials {
    struct allowance allowance;
    int64_t skipped;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map by_actor; /* only an admin can add a name */

static struct denials *find_or_add(struct slice actor)
{
    struct denials *denials = map_get(&by_actor, actor);

    if (denials)
        return denials;
    denials = calloc(1, sizeof(*denials));
    if (denials && map_add(&by_actor, actor, denials))
        return denials;
    free(denials);
    return NULL;
}

bool denials_may_record(const char *actor, int64_t *skipped)
{
    bool may = true;

    *skipped = 0;
    pthread_mutex_lock(&lock);
    struct denials *denials = find_or_add(slice_of(actor));
    if (denials) {
        may = allowance_take(&denials->allowance, PACE, clock_steady_ms());
        *skipped = denials->skipped;
        denials->skipped = may ? 0 : denials->skipped + 1;
    }
    pthread_mutex_unlock(&lock);
    return may;
}
