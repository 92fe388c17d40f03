/* common/clock.h: times and durations, in milliseconds. */
#pragma once
#include <time.h>

#include "common/err.h"

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

#define TIME_MAX_MS INT64_C(253402300799999) /* the end of the year 9999 */
#define TIME_TEXT_SIZE sizeof("2026-01-02T03:04:05.678Z")
#define DURATION_TEXT_SIZE 32

/* Since 1970. */
int64_t clock_wall_ms(void);

/* Never steps, and counts the time that a machine sleeps: leases depend on that. */
int64_t clock_steady_us(void);
int64_t clock_steady_ms(void);

void clock_sleep_ms(int64_t ms);

/* For a timed wait on CLOCK_MONOTONIC, which stands still while the machine sleeps. */
struct timespec clock_monotonic_after(int64_t ms);

/* RFC 3339 in UTC. Times outside the years 1970 to 9999 are clamped. */
void time_format(int64_t wall_ms, char out[TIME_TEXT_SIZE]);

/* RFC 3339 with any offset, or a date alone (midnight UTC). */
MUST_USE bool time_parse(struct slice text, int64_t *wall_ms, struct err *err);

/* "500ms", "90s", "15m", "1h30m", "7d", "2w"; a bare number is seconds. At most 100 years. */
MUST_USE bool duration_parse(struct slice text, int64_t *ms, struct err *err);
void duration_format(int64_t ms, char out[DURATION_TEXT_SIZE]);
