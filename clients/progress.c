#include "clients/progress.h"

#include <inttypes.h>

#include "clients/output.h"
#include "common/clock.h"

#define FIRST_DELAY_MS 500
#define REDRAW_MS 100
#define BAR_WIDTH 20

static void add_grouped(uint64_t number, struct buf *out)
{
    uint64_t scale = 1;

    while (number / scale >= 1000)
        scale *= 1000;
    buf_printf(out, "%" PRIu64, number / scale);
    for (scale /= 1000; scale > 0; scale /= 1000)
        buf_printf(out, ",%03" PRIu64, number / scale % 1000);
}

static void add_bar(uint64_t done, uint64_t total, struct buf *out)
{
    int percent = done >= total ? 100 : (int)(100.0 * (double)done / (double)total);

    buf_add_string(out, " [");
    for (int i = 0; i < BAR_WIDTH; i++)
        buf_add_byte(out, i < percent * BAR_WIDTH / 100 ? '#' : '.');
    buf_printf(out, "] %d%%", percent);
}

static bool is_due(struct progress *progress)
{
    int64_t now = clock_steady_ms();

    if (!progress->due_ms) {
        progress->start_ms = now;
        progress->due_ms = now + FIRST_DELAY_MS;
    }
    if (now < progress->due_ms)
        return false;
    progress->due_ms = now + REDRAW_MS;
    progress->is_shown = true;
    return true;
}

void progress_update(struct progress *progress, uint64_t done, uint64_t total)
{
    OWNED(buf_free) struct buf line = BUF(KIB);

    if (!is_due(progress))
        return;
    buf_add_string(&line, progress->label);
    if (total)
        add_bar(done, total, &line);
    if (progress->unit) {
        buf_add_string(&line, "  ");
        add_grouped(done, &line);
        buf_printf(&line, " %s", progress->unit);
    }
    print_status(buf_slice(&line));
}

void progress_wait(struct progress *progress)
{
    OWNED(buf_free) struct buf line = BUF(KIB);

    if (!is_due(progress))
        return;
    buf_printf(&line, "%s  %" PRId64 " s", progress->label,
               (clock_steady_ms() - progress->start_ms) / SECOND_MS);
    print_status(buf_slice(&line));
}

void progress_end(struct progress *progress)
{
    if (progress->is_shown)
        print_status(S(""));
    progress->due_ms = 0;
    progress->is_shown = false;
}
