/* injector/link/facts.h: the tokens, scopes and secrets that grants are made of. Each is parsed
 * once however many grants share it, and goes stale when the broker says it has changed.
 * One thread to a table. */
#pragma once
#include "common/id.h"
#include "common/map.h"
#include "common/policy/granted.h"
#include "common/policy/scope.h"
#include "injector/link/masks.h"

struct fact {
    struct map *table; /* NULL once stale */
    size_t references;
    char id[ID_SIZE];
    uint32_t version;
    struct arena arena;

    /* Of a token. */
    char *subject;
    char *sandbox_id; /* the one run that it works in; empty if it is for use outside */
    char *root_id;    /* of its family; NULL unless it is dead, and so comes with no ancestors */
    struct rules narrow;
    struct granted granted;

    struct scope *scope;

    struct secret *secret;
    struct slice values[SECRET_MAX_PARTS]; /* empty if it is minted */
    const struct needles *needles;         /* for minted values too, old and new; the mask's */
    struct mask *mask;
    struct mask_board *board;
    bool is_minted;
    struct minted *minted;
    size_t minted_count;
};

/* A minted value that may be sent. Its times are wall times, but for the last. */
struct minted {
    struct fact to_inject; /* has only the secret, borrowed, and these values */
    char id[ID_SIZE], narrowing[NARROWING_DIGEST_SIZE];
    int64_t until_ms, renew_at_ms, rejectable_from_ms;
    bool was_rejected;
    int64_t next_note_ms; /* of its being in use */
};

/* Each reads its part of a grant, or shares the fact already in table. Caller releases *out. */
MUST_USE bool fact_of_token(struct map *table, const json_t *object, struct fact **out,
                            struct err *err);
MUST_USE bool fact_of_scope(struct map *table, const json_t *object, struct fact **out,
                            struct err *err);
MUST_USE bool fact_of_secret(struct map *table, const json_t *object, int64_t counter,
                             struct fact **out, struct err *err);

/* What the broker's refusal of a token says of it; or NULL. */
MUST_USE struct fact *fact_of_dead_token(const json_t *problem);

/* The secret's value for the narrowing with that digest, or NULL if it has none that is fresh. */
struct minted *fact_minted_for(struct fact *secret, const char *narrowing, int64_t wall_ms);

void fact_release(struct fact **fact);

static inline bool fact_is_stale(const struct fact *fact)
{
    return fact->table == NULL;
}

void facts_make_stale(struct map *table, struct slice id);
void facts_make_all_stale(struct map *table);
