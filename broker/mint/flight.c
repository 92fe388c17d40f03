#include "broker/mint/flight.h"

#include "broker/document.h"
#include "broker/mint/keepalive.h"
#include "broker/redact.h"
#include "broker/source.h"
#include "broker/stats.h"
#include "common/log.h"
#include "store/audit.h"
#include "store/grant.h"

/* A claim also runs out while the database is away. Minting twice does no harm, unless it spends a
 * refresh token: that claim is taken over only once the store has answered for this many tries in
 * a row, in which a holder that lives would have renewed it. */
#define TRIES_BEFORE_TAKEOVER 20
#define CLAIM_RETRY_MS 500
#define MAX_LIFETIME_MS (30 * DAY_MS)
#define COMMIT_RETRY_MS SECOND_MS
#define MASKED_MIN_LEN 6

static const char *const CAUSE_NAMES[] = {
    [MINT_RENEWAL] = "renewal", [MINT_REJECTED] = "rejected", [MINT_NEEDED] = "needed"
};

struct flight {
    struct mint_base *base;
    const struct mint_wish *wish;
    const char *secret_id;
    enum mint_cause cause;
    struct secret *secret;
    json_t *master; /* as the minter had them */
    struct keepalive keepalive;
    struct mint_result result;
    int64_t ended_at_ms;
    bool ok;
    struct err why; /* unless ok */
};

static void flight_free(struct flight *flight)
{
    keepalive_stop(&flight->keepalive);
    secret_free(&flight->secret);
    json_release(&flight->master);
    mint_result_free(&flight->result);
}

void mint_wish_free(struct mint_wish *wish)
{
    json_release(&wish->row);
    json_release(&wish->scope);
}

/* A restart may have brought the setting that was missing. */
bool mint_must_wait(const struct mint_base *base, const json_t *failure, int64_t now_ms)
{
    return failure_is_backing_off(failure, now_ms) &&
           document_int(failure, "at_ms") >= base->started_at_ms;
}

/* *row is NULL if the secret was removed. Caller owns it and *record whatever the result. */
static bool read_state(const struct flight *flight, struct store_txn *txn, json_t **row,
                       json_t **record, struct err *err)
{
    OWNED(json_release) json_t *records = NULL;

    if (!store_get(txn, STORE_SECRET, flight->secret_id, row, err))
        return err->kind == &ERR_NOT_FOUND;
    if (!mint_cache_list(&flight->base->cache, txn, *row, &records, err))
        return false;
    *record = json_incref(json_object_get(records, flight->wish->narrowing));
    return true;
}

/* Setting out. */

static bool may_spend_refresh_token(const struct flight *flight)
{
    return json_object_get(flight->master, "refresh_token") != NULL;
}

/* Leaves the cause MINT_NOT_DUE if there is nothing to do: the wish may be older than a mint. */
static bool try_claim(struct flight *flight, bool has_waited, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *record = NULL;
    const struct mint_base *base = flight->base;

    if (!store_write(base->store, &txn, err) || !read_state(flight, txn, &row, &record, err))
        return false;

    int64_t now_ms = clock_wall_ms();
    if (!record_is_of(flight->wish->row, row) ||
        mint_must_wait(base, record_failure(record, row), now_ms))
        return true;
    flight->cause = record_cause(record, row, flight->wish->rejected_id, now_ms);
    if (flight->cause == MINT_NOT_DUE)
        return true;
    if (!secret_parse(row, &flight->secret, err))
        return false;
    if (flight->secret->source)
        return true;
    /* If they cannot be read, that is the mint's failure, and requests are told of it. */
    flight->ok = store_master_get(txn, flight->secret_id, &flight->master, &flight->why);

    int64_t lapsed_by_ms = has_waited || !may_spend_refresh_token(flight) ? now_ms : 0;
    return store_mint_claim(txn, flight->secret_id, base->holder, lapsed_by_ms,
                            now_ms + MINT_CLAIM_MS, err) &&
           store_commit(&txn, err) &&
           keepalive_start(&flight->keepalive, base->store, flight->secret_id, base->holder, err);
}

/* Waits while another broker has the claim. */
static bool claim(struct flight *flight, struct err *err)
{
    for (unsigned tries = 0; !atomic_load(&flight->base->stopping); tries++) {
        if (try_claim(flight, tries >= TRIES_BEFORE_TAKEOVER, err))
            return true;
        if (err->kind != &ERR_CONFLICT)
            return false;
        flight->cause = MINT_NOT_DUE;
        secret_free(&flight->secret);
        json_release(&flight->master);
        clock_sleep_ms(CLAIM_RETRY_MS);
    }
    return true;
}

/* Minting. */

bool mint_result_check(const struct secret *secret, struct mint_result *result, int64_t now_ms,
                       struct err *err)
{
    OWNED(json_release) json_t *parts = json_object();

    for (size_t i = 0; i < secret->part_count; i++) {
        const char *name = secret->parts[i].name;
        json_t *value = json_object_get(result->values, name);

        if (!secret_check_value(secret, i, json_slice(value), err)) {
            err->hint[0] = '\0';
            return fail_context(err, "what it gave cannot be sent");
        }
        if (json_slice(value).len && !document_set(parts, name, json_incref(value), err))
            return false;
    }
    json_decref(result->values);
    result->values = json_incref(parts);

    if (result->expires_at_ms == 0)
        result->expires_at_ms = now_ms + MINT_DEFAULT_LIFETIME_MS;
    if (result->expires_at_ms > now_ms + MAX_LIFETIME_MS)
        result->expires_at_ms = now_ms + MAX_LIFETIME_MS;
    if (result->expires_at_ms > now_ms)
        return true;
    err_set(err, &ERR_MINT_FAILED, "what it gave has expired already");
    return fail_hint(err, "Check this machine's clock.");
}

static bool run_minter(struct flight *flight, struct err *err)
{
    struct mint_base *base = flight->base;
    /* To hang up on a refresh is to lose the login, if the issuer has replaced its token. */
    bool may_spend = may_spend_refresh_token(flight);
    const struct mint_order order = {
        .secret = flight->secret,
        .master = flight->master,
        .narrowing = json_object_get(flight->wish->scope, "mint"),
        .config = base->config,
        .cancelled = may_spend ? &base->out_of_time : &base->stopping,
    };

    return mint_by_kind(&order, &flight->result, err);
}

static bool draw_from_source(struct flight *flight, struct err *err)
{
    struct mint_base *base = flight->base;
    int64_t expires_at_ms = 0;

    if (!source_read(base->config, flight->secret, &base->stopping, &flight->master, &expires_at_ms,
                     err))
        return false;
    if (secret_has_issuer(flight->secret))
        return run_minter(flight, err);
    flight->result.values = json_incref(flight->master);
    flight->result.expires_at_ms = expires_at_ms;
    return true;
}

static void mask_in(char *text, json_t *values)
{
    const char *name;
    json_t *value;

    json_object_foreach (values, name, value) {
        struct slice bytes = json_slice(value);

        for (char *at = text;
             bytes.len >= MASKED_MIN_LEN && (at = memmem(at, strlen(at), bytes.ptr, bytes.len));
             at += bytes.len)
            memset(at, '*', bytes.len);
    }
}

/* It may quote an issuer, and an issuer may quote what it was sent. */
static void make_failure_fit_to_show(struct flight *flight)
{
    json_t *const hidden[] = { flight->master, flight->result.master, flight->result.values };
    const char *name = flight->secret->name;
    struct err *why = &flight->why;

    for (size_t i = 0; i < COUNT(hidden); i++) {
        mask_in(why->message, hidden[i]);
        mask_in(why->hint, hidden[i]);
    }
    if (!mint_error_named(slice_of(why->kind->code)))
        why->kind = &ERR_MINT_FAILED;
    if (why->kind == &ERR_LOGIN_REQUIRED)
        flight->result.is_lasting = true;
    err_add_context(why, "secret '%s'", name);
    if (why->hint[0])
        return;
    if (why->kind == &ERR_LOGIN_REQUIRED)
        err_set_hint(why, "Nothing was sent. Ask the user to run `locum secret login %s`.", name);
    else
        err_set_hint(why, "Nothing was sent. %s `locum secret show %s`.",
                     flight->result.is_lasting ? "An admin can check"
                                               : "Try again. If it lasts, an admin can check",
                     name);
}

static void fly(struct flight *flight)
{
    if (flight->secret->source)
        flight->ok = draw_from_source(flight, &flight->why);
    else if (flight->ok)
        flight->ok = run_minter(flight, &flight->why);
    flight->ended_at_ms = clock_wall_ms();
    flight->ok = flight->ok && mint_result_check(flight->secret, &flight->result,
                                                 flight->ended_at_ms, &flight->why);
    if (flight->ok) {
        counter_add(&broker_stats.mints, 1);
        return;
    }
    make_failure_fit_to_show(flight);
    counter_set_add(&broker_stats.mint_failures, flight->why.kind->code, 1);
    log_failure(LOG_WARNING, "cannot mint", &flight->why);
}

/* Landing. */

/* A rotation in the meantime wins, unless it gave again the very value that has now been spent. */
static bool replace_master(const struct flight *flight, struct store_txn *txn, const json_t *row,
                           struct err *err)
{
    OWNED(json_release) json_t *master = NULL;
    const char *name;
    json_t *value;

    if (!flight->result.master || !row || flight->secret->source ||
        !json_equal(json_object_get(row, "mint"), json_object_get(flight->wish->row, "mint")))
        return true;
    if (!store_master_get(txn, flight->secret_id, &master, err))
        return false;
    json_object_foreach (flight->result.master, name, value) {
        if (slice_equal(json_slice(json_object_get(master, name)),
                        json_slice(json_object_get(flight->master, name))) &&
            !document_set(master, name, json_incref(value), err))
            return false;
    }
    return store_master_put(txn, flight->secret_id, master, err);
}

static json_t *describe_outcome(const struct flight *flight)
{
    char expiry[TIME_TEXT_SIZE];

    if (!flight->ok)
        return json_pack("{s:s, s:o}", "code", flight->why.kind->code, "error",
                         redact_to_json(slice_of(flight->why.message)));
    time_format(flight->result.expires_at_ms, expiry);
    return json_pack("{s:s}", "expires_at", expiry);
}

static bool audit(const struct flight *flight, struct store_txn *txn, bool is_discarded,
                  struct err *err)
{
    const struct mint_wish *wish = flight->wish;
    OWNED(json_release) json_t *outcome = describe_outcome(flight);
    /* clang-format off */
    OWNED(json_release) json_t *fields = json_pack(
        "{s:s, s:s, s:I, s:s, s:s, s:O, s:O?, s:s, s:b, s:b}",
        "secret", flight->secret->name,
        "secret_id", flight->secret_id,
        "secret_version", (json_int_t)flight->secret->version,
        "kind", kind_of(flight->secret->kind)->name,
        "token_id", wish->token_id,
        "scope", json_object_get(wish->scope, "name"),
        "narrowing", json_object_get(wish->scope, "mint"),
        "cause", CAUSE_NAMES[flight->cause],
        "refresh_token_replaced", json_object_size(flight->result.master) > 0,
        "discarded", is_discarded);
    /* clang-format on */

    if (json_object_update(fields, outcome) != 0)
        return fail_memory(err);
    return store_audit(txn, flight->ok ? "secret.minted" : "secret.mint_failed",
                       &(struct store_actor){ "locum", NULL }, json_incref(fields), err);
}

static json_t *next_record(const struct flight *flight, const json_t *record, const json_t *row)
{
    const struct mint_result *result = &flight->result;

    if (flight->ok)
        return record_with_value(record, row, flight->cause, result->values, result->expires_at_ms,
                                 flight->ended_at_ms);
    return record_with_failure(record, row, flight->cause, &flight->why, result->is_lasting,
                               clock_wall_ms());
}

static bool land(const struct flight *flight, int64_t *counter, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *record = NULL;
    struct mint_base *base = flight->base;

    if (!store_write(base->store, &txn, err) || !read_state(flight, txn, &row, &record, err))
        return false;

    bool is_discarded = !record_is_of(flight->wish->row, row);
    if (!replace_master(flight, txn, row, err) || !audit(flight, txn, is_discarded, err) ||
        !store_mint_release(txn, flight->secret_id, base->holder, err))
        return false;
    if (is_discarded)
        return store_commit(&txn, err);

    OWNED(json_release) json_t *next = next_record(flight, record, row);
    if (!next)
        return fail_memory(err);
    if (!store_minted_announce(txn, flight->secret_id, err))
        return false;

    int64_t announced = store_counter(txn);
    if (!mint_cache_commit(&base->cache, &txn, row, flight->wish->narrowing, next, err))
        return false;
    *counter = announced;
    return true;
}

/* The only copy of a new refresh token waits for room on the disk, however long that takes. Any
 * flight waits for a database to come back, since other brokers wait for its claim. */
static bool should_land_again(const struct flight *flight, const struct err *why)
{
    return !atomic_load(&flight->base->out_of_time) && why->kind != &ERR_STORE_DAMAGED &&
           (flight->result.master || why->kind == &ERR_STORE_UNAVAILABLE);
}

bool flight_run(struct mint_base *base, const struct mint_wish *wish, int64_t *counter)
{
    OWNED(flight_free)
    struct flight flight = { base, wish, .secret_id = document_string(wish->row, "id") };
    struct err err;

    if (!claim(&flight, &err)) {
        log_failure(LOG_WARNING, "cannot start to mint", &err);
        return false;
    }
    if (flight.cause == MINT_NOT_DUE)
        return true;
    fly(&flight);
    for (unsigned attempts = 0; !land(&flight, counter, &err); attempts++) {
        if (attempts % 60 == 0)
            log_failure(LOG_WARNING, "cannot store what was minted", &err);
        if (!should_land_again(&flight, &err))
            return false;
        clock_sleep_ms(COMMIT_RETRY_MS);
    }
    return true;
}
