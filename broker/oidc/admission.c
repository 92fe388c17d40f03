#include "broker/oidc/admission.h"

#include <pthread.h>
#include <stdlib.h>

#include "broker/document.h"
#include "broker/http.h"
#include "broker/oidc/discovery.h"
#include "broker/oidc/jwks.h"
#include "broker/oidc/trust.h"
#include "broker/redact.h"
#include "common/allowance.h"
#include "common/policy/limits.h"
#include "store/audit.h"
#include "store/rows.h"

#define QUOTA_PERIOD_MS (10 * MINUTE_MS)
#define QUOTA_EVENTS 20
#define CANDIDATES_RECORDED 32
#define EXCERPT_MAX_LEN 256
#define FLOOD_MS SECOND_MS

/* Past this, tokens are first tried against the identities as they were last read. */
static const struct pace REFUSALS = { 1000, 100 };

/* A stranger must not fill the disk. */
struct quota {
    int64_t period_end_ms, recorded, skipped;
};

struct admission {
    struct store *store;
    struct discovery *discovery;
    pthread_mutex_t lock;
    struct quota forged, genuine; /* apart, so that noise cannot hide a real job's refusal */
    struct allowance refusals;
    json_t *last_read; /* the identities; never changed, only replaced */
    int64_t flooded_until_ms;
};

/* What is found out about one token. */
struct hearing {
    struct id_token token;
    json_t *identities;
    json_t *match;      /* borrowed from identities */
    json_t *candidates; /* [{"identity", "mismatch"}] of those whose issuer signed it */
    size_t match_count;
    bool is_hasty; /* the identities may be FLOOD_MS old */
    bool any_trust, issuer_known, is_signed;
    bool asked_issuer, issuer_signed, keys_missing;
    struct err key_failure;
};

static void hearing_free(struct hearing *hearing)
{
    id_token_free(&hearing->token);
    json_release(&hearing->identities);
    json_release(&hearing->candidates);
}

bool admission_create(struct store *store, const struct config *config, struct admission **out,
                      struct err *err)
{
    *out = malloc(sizeof(**out));
    if (!*out)
        return fail_memory(err);
    **out = (struct admission){ .store = store, .lock = PTHREAD_MUTEX_INITIALIZER };
    return discovery_create(config, &(*out)->discovery, err);
}

void admission_free(struct admission **admission)
{
    if (*admission) {
        discovery_free(&(*admission)->discovery);
        json_decref((*admission)->last_read);
    }
    free(*admission);
    *admission = NULL;
}

/* Clusters often share an issuer's name, so a trust's own keys speak for it alone. */
static bool is_signed_for(struct admission *admission, struct hearing *hearing, const json_t *trust)
{
    if (json_object_get(trust, "jwks"))
        return jwks_verify(json_object_get(trust, "jwks"), &hearing->token);
    if (!hearing->asked_issuer)
        hearing->keys_missing = !discovery_verify(admission->discovery, &hearing->token,
                                                  &hearing->issuer_signed, &hearing->key_failure);
    hearing->asked_issuer = true;
    return hearing->issuer_signed;
}

static void consider(struct admission *admission, struct hearing *hearing, json_t *identity)
{
    const json_t *trust = json_object_get(identity, "oidc");

    hearing->any_trust = hearing->any_trust || trust;
    if (!trust || strcmp(document_string(trust, "issuer"), hearing->token.issuer) != 0)
        return;
    hearing->issuer_known = true;
    if (!is_signed_for(admission, hearing, trust))
        return;
    hearing->is_signed = true;

    const char *mismatch = trust_mismatch(trust, hearing->token.claims);
    if (!mismatch) {
        hearing->match = identity;
        hearing->match_count++;
    }
    if (json_array_size(hearing->candidates) < CANDIDATES_RECORDED ||
        (!mismatch && hearing->match_count <= CANDIDATES_RECORDED))
        json_append(&hearing->candidates,
                    json_pack("{ss ss?}", "identity", document_string(identity, "name"), "mismatch",
                              mismatch));
}

/* *skipped is how many went unrecorded since the last that was. */
static bool quota_take(struct admission *admission, struct quota *quota, int64_t *skipped)
{
    int64_t now = clock_steady_ms();

    pthread_mutex_lock(&admission->lock);
    if (now >= quota->period_end_ms) {
        quota->period_end_ms = now + QUOTA_PERIOD_MS;
        quota->recorded = 0;
    }
    bool has_room = quota->recorded < QUOTA_EVENTS;
    *skipped = quota->skipped;
    quota->recorded += has_room;
    quota->skipped = has_room ? 0 : quota->skipped + 1;
    pthread_mutex_unlock(&admission->lock);
    return has_room;
}

struct cause {
    const char *code, *detail;
};

static struct cause cause_of(const struct hearing *hearing)
{
    if (hearing->match_count > 1)
        return (struct cause){ "ambiguous", "more than one identity matches" };
    if (hearing->is_signed)
        return (struct cause){ "no_match", "no identity's audience and claims match" };
    if (hearing->keys_missing)
        return (struct cause){ "keys_unavailable", hearing->key_failure.message };
    if (hearing->issuer_known)
        return (struct cause){ "bad_signature", "none of the issuer's keys signed it" };
    return (struct cause){ "unknown_issuer", "no identity names that issuer" };
}

static bool record_refusal(struct admission *admission, const struct hearing *hearing,
                           struct err *err)
{
    static const struct store_actor actor = { "oidc:unknown", NULL };
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *fields = NULL;
    OWNED(json_release) json_t *masked = NULL;
    struct cause cause = cause_of(hearing);
    bool is_signed = hearing->is_signed;
    int64_t skipped = 0;

    if (!hearing->any_trust ||
        !quota_take(admission, is_signed ? &admission->genuine : &admission->forged, &skipped))
        return true;
    /* clang-format off */
    fields = json_pack("{ss so so sO? sO? sI}",
        "code", cause.code,
        "detail", redact_to_json(slice_of(cause.detail)),
        "issuer", redact_to_json(slice_head(slice_of(hearing->token.issuer), EXCERPT_MAX_LEN)),
        "claims", is_signed ? hearing->token.claims : NULL,
        "candidates", hearing->candidates,
        "skipped", (json_int_t)skipped);
    /* clang-format on */
    return redact_document(fields, &masked, err) && store_write(admission->store, &txn, err) &&
           store_audit(txn, "oidc.denied", &actor, json_incref(masked), err) &&
           store_commit(&txn, err);
}

static void note_refusal(struct admission *admission, const struct hearing *hearing)
{
    int64_t now_ms = clock_steady_ms();

    if (allowance_take(&admission->refusals, REFUSALS, now_ms))
        return;
    pthread_mutex_lock(&admission->lock);
    json_decref(admission->last_read);
    admission->last_read = json_incref(hearing->identities);
    admission->flooded_until_ms = now_ms + FLOOD_MS;
    pthread_mutex_unlock(&admission->lock);
}

static bool refuse(struct admission *admission, const struct hearing *hearing, struct err *err)
{
    if (!record_refusal(admission, hearing, err))
        log_failure(LOG_ERROR, "cannot record a refused OIDC token", err);
    if (hearing->is_hasty) {
        err_set(err, &ERR_RATE_LIMITED,
                "too many OIDC tokens stand for no identity, as does this one");
        return fail_hint(err, "If its identity has just been added, try again in a second.");
    }
    note_refusal(admission, hearing);
    if (hearing->keys_missing && !hearing->is_signed)
        err_set(err, &ERR_UNAVAILABLE, "the OIDC token cannot be checked at present");
    else
        err_set(err, &ERR_UNAUTHENTICATED, "the OIDC token stands for no identity");
    return fail_hint(err, "An admin can see why with 'locum audit list --type oidc.denied'.");
}

static bool list_identities(struct store *store, json_t **out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_read(store, &txn, err) &&
           store_list(txn, STORE_IDENTITY, &(struct store_filter){ 0 }, out, NULL, err);
}

static void consider_all(struct admission *admission, struct hearing *hearing)
{
    for (size_t i = 0; i < json_array_size(hearing->identities); i++)
        consider(admission, hearing, json_array_get(hearing->identities, i));
}

/* In a flood, a token that fits nobody costs no read of the store. One that fits is heard afresh,
 * so the flood shuts no real job out. */
static bool screen(struct admission *admission, const struct id_token *token, struct err *err)
{
    struct hearing hasty = { .token = *token, .is_hasty = true };

    pthread_mutex_lock(&admission->lock);
    if (clock_steady_ms() < admission->flooded_until_ms)
        hasty.identities = json_incref(admission->last_read);
    pthread_mutex_unlock(&admission->lock);
    if (!hasty.identities)
        return true;

    hasty.candidates = json_array();
    consider_all(admission, &hasty);
    bool passes = hasty.match_count > 0 || refuse(admission, &hasty, err);
    json_decref(hasty.identities);
    json_decref(hasty.candidates);
    return passes;
}

bool admission_judge(struct admission *admission, struct slice bearer, json_t **identity,
                     json_t **claims, char job_id[ID_SIZE], struct err *err)
{
    OWNED(hearing_free) struct hearing hearing = { .candidates = json_array() };

    /* These faults are the token's own, and tell nothing of the identities. */
    if (!id_token_parse(bearer, &hearing.token, err) ||
        !id_token_check_time(&hearing.token, clock_wall_ms(), err)) {
        err->kind = &ERR_UNAUTHENTICATED;
        return fail_context(err, "the OIDC token");
    }
    if (!screen(admission, &hearing.token, err) ||
        !list_identities(admission->store, &hearing.identities, err))
        return false;
    consider_all(admission, &hearing);
    if (hearing.match_count != 1)
        return refuse(admission, &hearing, err);
    if (!trust_job_id(json_object_get(hearing.match, "oidc"), &hearing.token, job_id, err))
        return false;
    *identity = json_incref(hearing.match);
    *claims = json_incref(hearing.token.claims);
    return true;
}
