/* clients/match.h: asking the local broker where texts hold stored secrets. */
#pragma once
#include "clients/api.h"

struct match {
    size_t text;        /* its index among those given */
    size_t offset, len; /* in bytes */
    const char *secret, *part;
};

/* In order of text, then offset; none overlap. Zeroed, there are none. */
struct matches {
    struct match *items;
    size_t count;
    struct arena arena;
};

#define MATCH_TEXT_MAX_LEN (128 * KIB)

/* A text matches a value that it equals, and one of 8 bytes or more that it contains. Texts may
 * hold any bytes. The call is audited, so ask about many at once.
 * Call matches_free whatever the result. */
MUST_USE bool matches_find(const struct api *api, const struct slice *texts, size_t count,
                           struct matches *out, struct err *err);
void matches_free(struct matches *matches);

/* What stands for the match under token, the broker's answer to starting a run.
 * NULL if the token does not hold that secret. */
const char *match_placeholder(const struct match *match, const json_t *token);

/* A match confirms a guess, so a broker answers only on its admin socket. */
static inline bool api_may_match(const struct api *api)
{
    return !api->url;
}
