#include "broker/ledger.h"

#include "broker/document.h"
#include "store/rows.h"

void ledger_init(struct ledger *ledger, struct store_txn *txn)
{
    *ledger = (struct ledger){ .txn = txn, .now_ms = clock_wall_ms() };
    list_init(&ledger->accounts);
}

void ledger_free(struct ledger *ledger)
{
    map_free(&ledger->purses, NULL);
    map_free(&ledger->identities, NULL);
    arena_free(&ledger->arena);
}

static const char *keep(struct ledger *ledger, const json_t *row, const char *key)
{
    return arena_string(&ledger->arena, json_slice(json_object_get(row, key)));
}

/* source is the row that has the limits: the holder's, or a scope's. */
static bool open_account(struct ledger *ledger, enum account_kind kind, const json_t *holder,
                         const json_t *source, struct account **out, struct err *err)
{
    struct account *account = *out = arena_alloc(&ledger->arena, 1, sizeof(*account));

    if (!account)
        return fail_memory(err);
    account->kind = kind;
    account->holder_id = keep(ledger, holder, "id");
    account->scope_id = kind == ACCOUNT_SCOPE ? keep(ledger, source, "id") : "";
    account->name = keep(ledger, source, "name");
    if (!account->holder_id || !account->scope_id || !account->name)
        return fail_memory(err);
    if (!limits_parse(source, kind == ACCOUNT_TOKEN ? "uses" : "max_uses", &account->limits, err) ||
        (limits_exist(&account->limits) &&
         !store_meter_get(ledger->txn, account->holder_id, account->scope_id, &account->meter,
                          err)))
        return false;
    account->changed = meter_follow_clock(&account->meter, ledger->now_ms);
    list_append(&ledger->accounts, &account->link);
    return true;
}

static bool open_scopes(struct ledger *ledger, const json_t *token, struct purse *purse,
                        struct err *err)
{
    const json_t *ids = json_object_get(token, "scope_ids");

    purse->scopes = arena_alloc(&ledger->arena, json_array_size(ids), sizeof(struct account *));
    if (!purse->scopes)
        return fail_memory(err);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        OWNED(json_release) json_t *scope = NULL;

        if (store_peek(ledger->txn, STORE_SCOPE, json_string_value(json_array_get(ids, i)), &scope,
                       err)) {
            if (!open_account(ledger, ACCOUNT_SCOPE, token, scope,
                              &purse->scopes[purse->scope_count++], err))
                return false;
        } else if (err->kind != &ERR_NOT_FOUND) {
            return false;
        }
    }
    return true;
}

static bool family_has(const struct purse *purse, const struct account *identity)
{
    while (purse && purse->identity != identity)
        purse = purse->parent;
    return purse != NULL;
}

static bool open_identity(struct ledger *ledger, const char *id, struct purse *purse,
                          struct err *err)
{
    struct account *account = map_get(&ledger->identities, slice_of(id));
    OWNED(json_release) json_t *row = NULL;

    if (!account) {
        /* Removing an identity revoked its tokens. */
        if (!store_peek(ledger->txn, STORE_IDENTITY, id, &row, err))
            return err->kind == &ERR_NOT_FOUND;
        if (!open_account(ledger, ACCOUNT_IDENTITY, row, row, &account, err))
            return false;
        if (!map_add(&ledger->identities, slice_of(id), account))
            return fail_memory(err);
    }
    purse->identity = family_has(purse->parent, account) ? NULL : account;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): a family's depth is bounded, and its rows are authentic */
bool ledger_open(struct ledger *ledger, const json_t *token, const struct purse **out,
                 struct err *err)
{
    const char *parent_id = document_string(token, "parent_id");
    const char *identity_id = document_string(token, "identity_id");
    struct purse *purse = arena_alloc(&ledger->arena, 1, sizeof(*purse));

    *out = purse;
    if (!purse)
        return fail_memory(err);
    return (!parent_id || ledger_find(ledger, parent_id, &purse->parent, err)) &&
           open_account(ledger, ACCOUNT_TOKEN, token, token, &purse->own, err) &&
           open_scopes(ledger, token, purse, err) &&
           (!identity_id || open_identity(ledger, identity_id, purse, err)) &&
           (map_add(&ledger->purses, slice_of(purse->own->holder_id), purse) || fail_memory(err));
}

/* NOLINTNEXTLINE(misc-no-recursion): as above */
bool ledger_find(struct ledger *ledger, const char *token_id, const struct purse **out,
                 struct err *err)
{
    OWNED(json_release) json_t *token = NULL;

    *out = map_get(&ledger->purses, slice_of(token_id));
    return *out || (store_get(ledger->txn, STORE_TOKEN, token_id, &token, err) &&
                    ledger_open(ledger, token, out, err));
}

bool ledger_save(struct ledger *ledger, struct err *err)
{
    LIST_EACH (member, &ledger->accounts) {
        const struct account *account = CONTAINER_OF(member, struct account, link);

        if (account->changed && !store_meter_put(ledger->txn, account->holder_id, account->scope_id,
                                                 &account->meter, err))
            return false;
    }
    return true;
}

int64_t account_uses_left(const struct account *account)
{
    if (!account || account->limits.uses == 0)
        return INT64_MAX;
    return account->limits.uses > account->meter.used ? account->limits.uses - account->meter.used
                                                      : 0;
}
