#include "common/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define DURATION_MAX_MS (36500 * DAY_MS)

#ifdef CLOCK_BOOTTIME
#define STEADY_CLOCK CLOCK_BOOTTIME
#else
#define STEADY_CLOCK CLOCK_MONOTONIC
#endif

static int64_t read_us(clockid_t clock)
{
    struct timespec now = { 0 };
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int64_t clock_steady_us(void)
{
    return read_us(STEADY_CLOCK);
}

int64_t clock_steady_ms(void)
{
    return clock_steady_us() / 1000;
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec left = { .tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000 };
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

struct timespec clock_monotonic_after(int64_t ms)
{
    int64_t us = read_us(CLOCK_MONOTONIC) + ms * 1000;

    return (struct timespec){ .tv_sec = us / 1000000, .tv_nsec = us % 1000000 * 1000 };
}

static void put_digits(char *out, size_t count, int value)
{
    for (; count > 0; value /= 10)
        out[--count] = (char)('0' + value % 10);
}

void time_format(int64_t wall_ms, char out[TIME_TEXT_SIZE])
{
    wall_ms = wall_ms < 0 ? 0 : wall_ms > TIME_MAX_MS ? TIME_MAX_MS : wall_ms;
    time_t seconds = wall_ms / 1000;
    struct tm parts = { 0 };

    gmtime_r(&seconds, &parts);
    memcpy(out, "0000-00-00T00:00:00.000Z", TIME_TEXT_SIZE);
    put_digits(out, 4, parts.tm_year + 1900);
    put_digits(out + 5, 2, parts.tm_mon + 1);
    put_digits(out + 8, 2, parts.tm_mday);
    put_digits(out + 11, 2, parts.tm_hour);
    put_digits(out + 14, 2, parts.tm_min);
    put_digits(out + 17, 2, parts.tm_sec);
    put_digits(out + 20, 3, (int)(wall_ms % 1000));
}

/* Exactly count digits, then separator. */
static bool take_number(struct slice *in, size_t count, int max, struct slice separator, int *out)
{
    uint64_t value = 0;
    if (in->len < count || !slice_to_u64(slice_head(*in, count), (uint64_t)max, &value))
        return false;
    *in = slice_skip(*in, count);
    *out = (int)value;
    return slice_take_prefix(in, separator);
}

static bool take_date(struct slice *in, int64_t *ms)
{
    int year = 0, month = 0, day = 0;
    if (!take_number(in, 4, 9999, S("-"), &year) || !take_number(in, 2, 12, S("-"), &month) ||
        !take_number(in, 2, 31, S(""), &day))
        return false;

    /* timegm() rolls the 30th of February over, which shows in the month. */
    struct tm parts = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    *ms = (int64_t)timegm(&parts) * SECOND_MS;
    return parts.tm_mon == month - 1 && parts.tm_mday == day;
}

static bool take_time_of_day(struct slice *in, int64_t *ms)
{
    int hour = 0, minute = 0, second = 0;
    if (!take_number(in, 2, 23, S(":"), &hour) || !take_number(in, 2, 59, S(":"), &minute) ||
        !take_number(in, 2, 60, S(""), &second))
        return false;
    *ms += hour * HOUR_MS + minute * MINUTE_MS + second * SECOND_MS;

    if (!slice_take_prefix(in, S(".")))
        return true;
    size_t before = in->len;
    for (int64_t scale = 100; in->len && ascii_is_digit(in->ptr[0]); scale /= 10) {
        *ms += (in->ptr[0] - '0') * scale;
        *in = slice_skip(*in, 1);
    }
    return in->len < before;
}

static bool take_offset(struct slice *in, int64_t *ms)
{
    int hours = 0, minutes = 0;
    if (slice_take_prefix_nocase(in, S("Z")))
        return true;
    bool ahead = slice_take_prefix(in, S("+"));
    if ((!ahead && !slice_take_prefix(in, S("-"))) || !take_number(in, 2, 23, S(":"), &hours) ||
        !take_number(in, 2, 59, S(""), &minutes))
        return false;
    *ms += (ahead ? -1 : 1) * (hours * HOUR_MS + minutes * MINUTE_MS);
    return true;
}

bool time_parse(struct slice text, int64_t *wall_ms, struct err *err)
{
    struct slice rest = text;
    int64_t ms = 0;

    bool ok = take_date(&rest, &ms);
    if (ok && (slice_take_prefix_nocase(&rest, S("T")) || slice_take_prefix(&rest, S(" "))))
        ok = take_time_of_day(&rest, &ms) && take_offset(&rest, &ms);
    if (!ok || rest.len) {
        err_set(err, &ERR_INVALID, "'%.*s' is not a time", SLICE_ARG(slice_head(text, 40)));
        return fail_hint(err, "Write it as 2026-01-31 or 2026-01-31T09:30:00Z.");
    }
    *wall_ms = ms;
    return true;
}

/* Largest first; "ms" is looked for apart, since it starts like "m". */
static const struct unit {
    const char *name;
    int64_t ms;
} units[] = {
    { "w", 7 * DAY_MS }, { "d", DAY_MS },    { "h", HOUR_MS },
    { "m", MINUTE_MS },  { "s", SECOND_MS }, { "ms", 1 },
};

static int64_t take_unit(struct slice *in)
{
    for (size_t i = COUNT(units); i-- > 0;) {
        if (slice_take_prefix(in, slice_of(units[i].name)))
            return units[i].ms;
    }
    return 0;
}

bool duration_parse(struct slice text, int64_t *ms, struct err *err)
{
    struct slice rest = text;
    int64_t total = 0;

    do {
        bool first = rest.len == text.len;
        uint64_t count = 0;
        int64_t unit = 0;

        if (slice_take_u64(&rest, (uint64_t)DURATION_MAX_MS, &count))
            unit = first && rest.len == 0 ? SECOND_MS : take_unit(&rest);
        if (unit == 0 || (int64_t)count > (DURATION_MAX_MS - total) / unit) {
            err_set(err, &ERR_INVALID, "'%.*s' is not a duration of at most 100 years",
                    SLICE_ARG(slice_head(text, 40)));
            return fail_hint(err, "Write it as 90s, 15m, 1h30m or 7d.");
        }
        total += (int64_t)count * unit;
    } while (rest.len);
    *ms = total;
    return true;
}

void duration_format(int64_t ms, char out[DURATION_TEXT_SIZE])
{
    size_t used = 0;

    ms = ms > DURATION_MAX_MS ? DURATION_MAX_MS : ms;
    snprintf(out, DURATION_TEXT_SIZE, "0s");
    for (size_t i = 1; i < COUNT(units); i++) {
        /* "24h" reads better than "1d". */
        if (ms < units[i].ms || (units[i].ms == DAY_MS && ms < 2 * DAY_MS))
            continue;
        used += (size_t)snprintf(out + used, DURATION_TEXT_SIZE - used, "%" PRId64 "%s",
                                 ms / units[i].ms, units[i].name);
        ms %= units[i].ms;
    }
}
