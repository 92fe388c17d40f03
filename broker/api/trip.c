#include "broker/api/trip.h"

#include <stdio.h>

#include "broker/api/identities.h"
#include "broker/api/tokens.h"
#include "broker/webhook.h"
#include "store/family.h"
#include "store/grant.h"

/* Anyone who can reach the proxy can repeat a sighting that revokes nothing. */
#define QUIET_MS MINUTE_MS

struct trip {
    struct store_txn *txn;
    json_t *canary;
    json_t *token; /* NULL if the request had none */
    struct identity_change identity;
    bool revoked, disabled;
};

static void trip_free(struct trip *trip)
{
    store_end(&trip->txn);
    json_release(&trip->canary);
    json_release(&trip->token);
    identity_change_free(&trip->identity);
}

/* What is gone or damaged grants nothing, and must not stop the rest. */
static bool is_absent(const struct err *err)
{
    return err->kind == &ERR_NOT_FOUND || err->kind == &ERR_TOKEN_INVALID ||
           err->kind == &ERR_STORE_DAMAGED;
}

static bool find_token(struct trip *trip, const json_t *sighting, struct err *err)
{
    const char *id = document_string(sighting, "token_id");
    struct slice credential = json_slice(json_object_get(sighting, "credential"));

    if (id ? store_get(trip->txn, STORE_TOKEN, id, &trip->token, err)
           : store_token_by_string(trip->txn, credential, &trip->token, err))
        return true;
    json_release(&trip->token);
    return is_absent(err);
}

/* A token that was revoked beforehand has no more say: or whoever found an old one could keep
 * disabling its identity. One whose run ended just after the request is still answerable. */
static bool is_answerable(const json_t *token, const json_t *sighting)
{
    int64_t revoked_at_ms = document_int(token, "revoked_at_ms");

    return token && (revoked_at_ms == 0 || revoked_at_ms >= document_int(sighting, "time_ms"));
}

static bool revoke_family(struct call *call, struct trip *trip, struct err *err)
{
    OWNED(json_release) json_t *root = NULL;
    OWNED(json_release) json_t *after = NULL;
    const char *id = store_token_root(trip->token);

    if (!store_get(trip->txn, STORE_TOKEN, id, &root, err) && err->kind != &ERR_STORE_DAMAGED)
        return err->kind == &ERR_NOT_FOUND;
    call_use_reserve(call, trip->txn);
    trip->revoked = document_int(root, "revoked_at_ms") == 0;
    return token_end(call, trip->txn, id, root, &after, err);
}

static bool disable_agent(struct call *call, struct trip *trip, struct err *err)
{
    OWNED(json_release) json_t *row = NULL;
    const char *id = document_string(trip->token, "identity_id");

    if (!id)
        return true;
    if (!store_get(trip->txn, STORE_IDENTITY, id, &row, err))
        return is_absent(err);
    if (!slice_is(json_slice(json_object_get(row, "role")), ROLE_NAMES[ROLE_AGENT]) ||
        json_is_true(json_object_get(row, "disabled")))
        return true;
    trip->disabled = true;
    return identities_open(trip->txn, document_string(row, "name"), &trip->identity, err) &&
           document_set(trip->identity.row, "disabled", json_true(), err) &&
           identities_save(call, trip->txn, &trip->identity, err);
}

static bool describe(const struct trip *trip, const json_t *sighting, json_t **out, struct err *err)
{
    /* clang-format off */
    *out = json_pack("{ss ss? ss? ss? ss?}",
        "canary", document_string(trip->canary, "name"),
        "token_id", document_string(trip->token, "id"),
        "subject", document_string(trip->token, "subject"),
        "family_revoked", trip->revoked ? store_token_root(trip->token) : NULL,
        "identity_disabled", document_string(trip->identity.row, "name"));
    /* clang-format on */
    return document_copy(*out, sighting, KEYS("seen_in", "method", "host", "path", "request_id"),
                         err);
}

static bool announce(struct call *call, struct trip *trip, const json_t *sighting, struct err *err)
{
    OWNED(json_release) json_t *data = NULL;
    const char *name = document_string(trip->canary, "name");
    const char *token_id = document_string(trip->token, "id");
    char title[256], next_step[128];

    snprintf(title, sizeof(title), "Locum blocked a request that carried the canary '%s'.", name);
    snprintf(next_step, sizeof(next_step), "locum audit list %s %s",
             token_id ? "--token" : "--type", token_id ? token_id : "canary.tripped");
    log_line(LOG_WARNING, "the canary '%s' was seen in a request of %s", name,
             token_id ? token_id : "no known token");
    return document_set(trip->canary, "trips",
                        json_integer(document_int(trip->canary, "trips") + 1), err) &&
           document_set(trip->canary, "tripped_at_ms", json_integer(clock_wall_ms()), err) &&
           store_update(trip->txn, STORE_CANARY, trip->canary, err) &&
           describe(trip, sighting, &data, err) &&
           call_audit(call, trip->txn, "canary.tripped", json_incref(data), err) &&
           webhook_queue(
               call->broker, trip->txn,
               &(struct webhook_event){
                   .type = "canary.tripped", .title = title, .next_step = next_step, .data = data },
               err);
}

static bool is_news(const struct trip *trip)
{
    int64_t since_ms = clock_wall_ms() - document_int(trip->canary, "tripped_at_ms");

    return trip->revoked || trip->disabled || since_ms < 0 || since_ms >= QUIET_MS;
}

bool canary_trip(struct broker *broker, const json_t *sighting, struct err *err)
{
    struct call call = { .broker = broker,
                         .role = ROLE_ADMIN,
                         .actor = { "locum", "a request carried a canary" } };
    OWNED(trip_free) struct trip trip = { 0 };
    const char *id = NULL;

    if (!json_need_string(sighting, "canary_id", &id, err) || !call_write(&call, &trip.txn, err))
        return false;
    if (!store_get(trip.txn, STORE_CANARY, id, &trip.canary, err))
        return is_absent(err);
    if (!find_token(&trip, sighting, err))
        return false;
    if (is_answerable(trip.token, sighting) &&
        !(revoke_family(&call, &trip, err) && disable_agent(&call, &trip, err)))
        return false;
    return (!is_news(&trip) || announce(&call, &trip, sighting, err)) &&
           call_commit(&call, &trip.txn, err);
}
