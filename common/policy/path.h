/* common/policy/path.h: path patterns, and the ways in which servers may read one path. */
#pragma once
#include "common/arena.h"
#include "common/err.h"

#define PATH_PATTERN_MAX_LEN 512
#define PATH_MAX_READINGS 25
/* An agent can choose both the path and, in a child token, the patterns. */
#define PATH_MAX_WORK (32 * MIB)

struct glob {
    const uint16_t *items; /* bytes and wildcards */
    size_t count;
};

struct path_pattern {
    const char *text;
    struct glob raw, decoded, tidied;
    uint64_t segments; /* a bit for each segment that all three spell out in full */
};

/* It borrows the path that it was made from. */
struct path_readings {
    struct slice raw, decoded;
    struct slice all[PATH_MAX_READINGS];
    size_t count;
    bool has_dot_segment; /* in any spelling */
    uint64_t lacking;     /* the bits that no segment of any reading has */
    struct arena arena;
    /* May be set once they are made: matching then adds its steps there. Past PATH_MAX_WORK it
     * gives up, and every pattern matches for denying and none for allowing. */
    size_t *work;
};

/* *out lives in arena. */
MUST_USE bool path_pattern_parse(struct slice text, struct arena *arena, struct path_pattern *out,
                                 struct err *err);

/* A path with nothing unusual in it has one reading and allocates nothing.
 * Call path_readings_free whatever the result. */
MUST_USE bool path_readings_make(struct slice path, struct path_readings *out, struct err *err);
void path_readings_free(struct path_readings *readings);

/* Sets most of a long list of patterns aside without reading them. A zeroed pattern never is. */
static inline bool path_cannot_match(const struct path_pattern *pattern,
                                     const struct path_readings *path)
{
    return (pattern->segments & path->lacking) != 0;
}

/* For allowing: both the raw and the decoded path match. */
bool path_matches_every(const struct path_pattern *pattern, const struct path_readings *path);
/* For denying: some reading matches, in any letter case. */
bool path_matches_any(const struct path_pattern *pattern, const struct path_readings *path);
