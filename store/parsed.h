/* store/parsed.h: documents that have been parsed, for threads to share. A secret made from a
 * preset takes far longer to parse than a token takes to issue.
 *
 * One is used only if its row still has the same MAC, so none is ever out of date. */
#pragma once
#include <pthread.h>

#include "common/json.h"
#include "common/map.h"

struct parsed {
    pthread_mutex_t lock;
    struct map by_id;
    size_t text_size; /* of them all */
};

#define PARSED_INIT ((struct parsed){ .lock = PTHREAD_MUTEX_INITIALIZER })

/* Its MAC has been checked. */
struct parsed_row {
    struct slice id, mac, text;
};

/* The caller releases *out, and must not change it. */
MUST_USE bool parsed_get(struct parsed *parsed, const struct parsed_row *row, json_t **out,
                         struct err *err);
void parsed_clear(struct parsed *parsed);
void parsed_free(struct parsed *parsed);
