#include "broker/mint/engine.h"

#include <stdlib.h>

#include "broker/document.h"
#include "broker/mint/crew.h"
#include "store/grant.h"

struct engine {
    struct mint_base base;
    struct crew crew;
};

bool engine_start(struct store *store, struct lease *lease, const struct config *config,
                  struct engine **out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct engine *engine = *out = malloc(sizeof(*engine));

    if (!engine)
        return fail_memory(err);
    engine->base =
        (struct mint_base){ .store = store, .config = config, .started_at_ms = clock_wall_ms() };
    id_generate("brk", engine->base.holder);
    crew_init(&engine->crew, &engine->base, lease);
    if (!mint_cache_init(&engine->base.cache, err))
        return false;
    /* If no other broker has this store, any claim is that of one that was killed. */
    return store_is_shared(store) || (store_write(store, &txn, err) &&
                                      store_mint_release_all(txn, err) && store_commit(&txn, err));
}

void engine_stop(struct engine **engine)
{
    if (!*engine)
        return;
    crew_stop(&(*engine)->crew);
    mint_cache_free(&(*engine)->base.cache);
    free(*engine);
    *engine = NULL;
}

/* The link. */

/* holder is a grant or one of its ancestors. */
static const json_t *scope_of(const json_t *holder, const char *id)
{
    const json_t *scopes = json_object_get(holder, "scopes");

    for (size_t i = 0; i < json_array_size(scopes); i++) {
        if (slice_is(json_slice(json_object_get(json_array_get(scopes, i), "id")), id))
            return json_array_get(scopes, i);
    }
    return NULL;
}

static const json_t *minted_secret_of(const json_t *grant, const json_t *scope)
{
    const json_t *secrets = json_object_get(grant, "secrets");

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        const json_t *row = json_object_get(secret, "definition");

        if (json_equal(json_object_get(row, "id"), json_object_get(scope, "secret_id")) &&
            !document_has(secret, "values"))
            return row;
    }
    return NULL;
}

static bool read_wish(struct store_txn *txn, const json_t *request, struct mint_wish *out,
                      struct err *err)
{
    OWNED(json_release) json_t *grant = NULL;
    const char *credential = NULL, *scope_id = NULL, *rejected_id = "";

    if (!json_need_string(request, "credential", &credential, err) ||
        !json_need_string(request, "scope_id", &scope_id, err) ||
        !json_get_string(request, "rejected", &rejected_id, err) ||
        !store_grant(txn, slice_of(credential), clock_wall_ms(), &grant, err))
        return false;

    const json_t *ancestors = json_object_get(grant, "ancestors");
    const json_t *scope = scope_of(grant, scope_id);
    for (size_t i = 0; !scope && i < json_array_size(ancestors); i++)
        scope = scope_of(json_array_get(ancestors, i), scope_id);

    const json_t *row = minted_secret_of(grant, scope);
    if (!row)
        return fail(err, &ERR_NOT_FOUND, "the token has no such scope on a minted secret");
    if (!slice_to_string(slice_of(rejected_id), out->rejected_id, ID_SIZE) ||
        !slice_to_string(json_slice(json_object_get(json_object_get(grant, "token"), "id")),
                         out->token_id, ID_SIZE))
        return fail(err, &ERR_INVALID, "an id is too long");
    out->row = json_deep_copy(row);
    out->scope = json_deep_copy(scope);
    return (out->row && out->scope &&
            narrowing_digest(json_object_get(scope, "mint"), out->narrowing)) ||
           fail_memory(err);
}

static bool answer(const char *state, json_t **out, struct err *err)
{
    *out = json_pack("{s:s}", "state", state);
    return *out || fail_memory(err);
}

static bool fail_lost(const json_t *row, struct err *err)
{
    err_set(err, &ERR_MINT_FAILED, "secret '%s': the broker cannot write to its store",
            document_string(row, "name"));
    return fail_hint(err, "Nothing was sent. An admin can check the disk, and Locum's log.");
}

bool engine_ask(struct engine *engine, const json_t *request, json_t **out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(mint_wish_free) struct mint_wish wish = { 0 };
    OWNED(json_release) json_t *records = NULL;
    int64_t since_ms = 0;

    *out = NULL;
    if (!json_get_int(request, "since_ms", 0, INT64_MAX, &since_ms, err) ||
        !store_read(engine->base.store, &txn, err) || !read_wish(txn, request, &wish, err) ||
        !mint_cache_list(&engine->base.cache, txn, wish.row, &records, err))
        return false;
    store_end(&txn);

    int64_t now_ms = clock_wall_ms();
    const json_t *record = json_object_get(records, wish.narrowing);
    const json_t *failure = record_failure(record, wish.row);
    enum mint_cause cause = record_cause(record, wish.row, wish.rejected_id, now_ms);

    if (cause == MINT_NOT_DUE)
        return answer("fresh", out, err);
    if (since_ms && crew_has_lost(&engine->crew, document_string(wish.row, "id"), since_ms))
        return cause == MINT_NEEDED ? fail_lost(wish.row, err) : answer("usable", out, err);

    /* A failure is the answer for all who waited for it, however late they come for it. */
    int64_t failed_at_ms = document_int(failure, "at_ms");
    bool waited_for_failure = since_ms && since_ms <= failed_at_ms && failed_at_ms <= now_ms;
    if (!waited_for_failure && !mint_must_wait(&engine->base, failure, now_ms))
        return crew_add(&engine->crew, &wish, err) &&
               answer(cause == MINT_RENEWAL ? "usable" : "pending", out, err);
    if (cause != MINT_NEEDED)
        return answer("usable", out, err);
    failure_describe(failure, now_ms, err);
    return false;
}

static bool fill_secret(struct engine *engine, struct store_txn *txn, json_t *secret,
                        struct err *err)
{
    OWNED(json_release) json_t *records = NULL;
    const json_t *row = json_object_get(secret, "definition");
    const char *narrowing;
    json_t *record;

    if (!mint_cache_list(&engine->base.cache, txn, row, &records, err))
        return false;

    json_t *list = json_array();
    json_object_foreach (records, narrowing, record)
        record_add_to_grant(record, row, narrowing, clock_wall_ms(), &list);
    return document_set(secret, "minted", list, err);
}

bool engine_fill_grant(struct engine *engine, struct store_txn *txn, json_t *grant, struct err *err)
{
    const json_t *secrets = json_object_get(grant, "secrets");

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        json_t *secret = json_array_get(secrets, i);

        if (!document_has(secret, "values") && !fill_secret(engine, txn, secret, err))
            return false;
    }
    return true;
}

/* The admin API. */

/* A login that has yet to happen is known without asking the issuer. */
static bool lacks_login(struct store_txn *txn, const struct secret *secret)
{
    OWNED(json_release) json_t *master = NULL;
    struct err ignored;

    return secret_uses_refresh_token(secret) && !secret->source &&
           store_master_get(txn, secret->id, &master, &ignored) &&
           !document_has(master, "refresh_token");
}

bool engine_add_state(struct engine *engine, struct store_txn *txn, const json_t *row, json_t *view,
                      struct err *err)
{
    OWNED(secret_free) struct secret *secret = NULL;
    OWNED(json_release) json_t *records = NULL;

    if (!secret_parse(row, &secret, err))
        return false;
    return !secret_is_minted(secret) ||
           (mint_cache_list(&engine->base.cache, txn, row, &records, err) &&
            document_set(view, "mint_state",
                         records_describe(records, row, lacks_login(txn, secret), clock_wall_ms()),
                         err));
}

bool mint_adopt(struct store_txn *txn, json_t *row, const struct mint_result *result,
                struct err *err)
{
    OWNED(secret_free) struct secret *secret = NULL;
    OWNED(json_release) json_t *master = NULL;
    OWNED(json_release) json_t *records = NULL;
    OWNED(mint_result_free)
    struct mint_result checked = { json_incref(result->values), result->expires_at_ms, NULL,
                                   false };
    int64_t now_ms = clock_wall_ms();
    struct err unfit;

    if (!secret_parse(row, &secret, err) || !store_master_get(txn, secret->id, &master, err) ||
        !store_minted_list(txn, secret->id, &records, err))
        return false;
    if (result->master && json_object_update(master, result->master) != 0)
        return fail_memory(err);
    if (!store_secret_put(txn, row, master, err))
        return false;
    /* The person's consent is not lost for it: the refresh token gets another. */
    if (!mint_result_check(secret, &checked, now_ms, &unfit))
        return true;

    OWNED(json_release)
    json_t *record = record_with_value(json_object_get(records, ""), row, MINT_NEEDED,
                                       checked.values, checked.expires_at_ms, now_ms);
    return record ? store_minted_put(txn, secret->id, "", record, err) : fail_memory(err);
}
