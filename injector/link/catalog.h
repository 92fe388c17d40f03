/* injector/link/catalog.h: which slots any secret has on which host, and what placeholders look
 * like. It holds no values. Never changed once made, so threads share it. */
#pragma once
#include "common/policy/secret.h"
#include "common/policy/token_endpoint.h"

#define CATALOG_MAX_SLOTS 256

struct catalog;

struct slot_list {
    const struct slot *items[CATALOG_MAX_SLOTS];
    size_t count;
    bool is_cut; /* the host has more */
};

/* From an array of definitions. Caller owns *out. */
MUST_USE bool catalog_make(const json_t *definitions, struct catalog **out, struct err *err);
void catalog_free(struct catalog **catalog);

void catalog_slots(const struct catalog *catalog, const struct origin *origin,
                   struct slot_list *out);

/* Whether some secret has that host. */
bool catalog_has(const struct catalog *catalog, const struct origin *origin);

/* Those of every secret on that host, as a list; or NULL. */
const struct token_endpoint *catalog_token_endpoints(const struct catalog *catalog,
                                                     const char *host);

/* The length of a placeholder at the start of text, or 0. Only shapes with a fixed prefix are
 * known here: the others look like any id. */
size_t catalog_match_placeholder(const struct catalog *catalog, struct slice text);
