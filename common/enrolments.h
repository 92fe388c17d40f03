/* common/enrolments.h: the `link.injectors` settings: who may join. See docs/link.md. */
#pragma once
#include "common/arena.h"
#include "common/json.h"

#define ENROLMENTS_MAX 1024
#define ENROLMENT_HASH_SIZE 32
#define ENROLMENT_KEYS_MAX 4
/* What a broker's own injector is called, so no enrolment can be. */
#define OWN_INJECTOR_NAME "local"

struct enrolment {
    const char *name;
    uint8_t key_hashes[ENROLMENT_KEYS_MAX][ENROLMENT_HASH_SIZE];
    size_t key_count;
    const char **scopes; /* sorted names; NULL: any scope */
    size_t scope_count;
};

struct enrolments {
    struct enrolment *items;
    size_t count;
};

/* *out lives in arena. */
MUST_USE bool enrolments_parse(json_t *section, struct arena *arena, struct enrolments *out,
                               struct err *err);

/* The one with that key, or NULL. */
const struct enrolment *enrolments_find(const struct enrolments *enrolments, struct slice key);

bool enrolment_has_scope(const struct enrolment *enrolment, struct slice scope);
