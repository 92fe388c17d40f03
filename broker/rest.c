#include "broker/rest.h"

#include <malloc.h>
#include <time.h>

#include "common/clock.h"

#define LOOK_MS 900
#define BUSY_TRIM_MS (3 * SECOND_MS)
#define HEAP_END_SLACK (256 * 1024)
/* Renewing leases and watching the CA take far less. */
#define QUIET_CPU_US_PER_MS 3

static int64_t cpu_us(void)
{
    struct timespec used = { 0 };

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* Each thread has a heap of its own, whose gaps would keep their pages. malloc_trim leaves such a
 * heap's end to free(), which unless told would let that grow to twice the largest block. */
static void trim_heaps(struct rest *rest, int64_t now_ms)
{
#ifdef __GLIBC__
    mallopt(M_TRIM_THRESHOLD, HEAP_END_SLACK);
    malloc_trim(0);
#endif
    rest->trimmed_at_ms = now_ms;
}

void rest_if_due(struct rest *rest, struct store *store)
{
    int64_t now_ms = clock_steady_ms(), elapsed_ms = now_ms - rest->looked_at_ms;

    if (elapsed_ms < LOOK_MS)
        return;
    bool is_quiet =
        rest->looked_at_ms && cpu_us() - rest->cpu_us < elapsed_ms * QUIET_CPU_US_PER_MS;
    if (is_quiet && rest->has_worked) {
        store_shrink(store);
        trim_heaps(rest, now_ms);
    } else if (!is_quiet && now_ms - rest->trimmed_at_ms >= BUSY_TRIM_MS) {
        trim_heaps(rest, now_ms);
    }
    rest->looked_at_ms = now_ms;
    rest->cpu_us = cpu_us();
    rest->has_worked = !is_quiet;
}
