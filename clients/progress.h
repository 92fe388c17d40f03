/* clients/progress.h: a line on standard error that shows how far a long job has come. It appears
 * on a terminal alone, once the job has taken half a second, and other output clears it first. */
#pragma once
#include "common/base.h"

/* OWNED(progress_end) struct progress progress = { .label = "Exporting", .unit = "events" }; */
struct progress {
    const char *label;
    const char *unit; /* plural; NULL shows the percentage alone */
    int64_t start_ms, due_ms;
    bool is_shown;
};

/* Cheap enough to call for each item. total is 0 if it is not known. */
void progress_update(struct progress *progress, uint64_t done, uint64_t total);

/* For a job that cannot say how far it has come: shows how long it has taken. */
void progress_wait(struct progress *progress);

/* Clears the line. Safe to repeat. */
void progress_end(struct progress *progress);
