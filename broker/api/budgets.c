#include "broker/api/budgets.h"

#include <inttypes.h>

#include "broker/ledger.h"

static const struct err_kind ERR_TOO_MANY_USES = { "too_many_uses", 403 };

/* Sums and compares counts of uses, where INT64_MAX is no limit. */
static int64_t sum(int64_t a, int64_t b)
{
    return a == INT64_MAX || b == INT64_MAX ? INT64_MAX : a + b;
}

static json_t *count_to_json(int64_t count)
{
    return count == INT64_MAX ? json_null() : json_integer(count);
}

static bool check_ceilings(int64_t uses, const struct holdings *holdings, struct err *err)
{
    int64_t most = 0;

    for (size_t i = 0; i < json_array_size(holdings->scopes); i++) {
        int64_t ceiling = document_int(json_array_get(holdings->scopes, i), "max_uses");

        most = sum(most, ceiling ? ceiling : INT64_MAX);
    }
    if (uses <= most)
        return true;
    err_set(err, &ERR_TOO_MANY_USES, "the token's scopes allow %" PRId64 " use%s at most", most,
            most == 1 ? "" : "s");
    return fail_hint(err, "Ask for fewer, or have an admin raise a scope's --max-uses.");
}

bool budget_apply_request(const json_t *body, const struct holdings *holdings, json_t *token,
                          struct err *err)
{
    struct limits limits;

    return limits_parse(body, "uses", &limits, err) && check_ceilings(limits.uses, holdings, err) &&
           (limits_write(&limits, "uses", token) || fail_memory(err));
}

bool budget_apply_to_identity(const json_t *body, json_t *identity, struct err *err)
{
    struct limits limits;

    if (!document_copy(identity, body, KEYS("max_uses", "rate"), err) ||
        !limits_parse(identity, "max_uses", &limits, err))
        return false;
    if (limits_exist(&limits) &&
        strcmp(document_string(identity, "role"), ROLE_NAMES[ROLE_AGENT]) != 0) {
        err_set(err, &ERR_INVALID, "only an identity with the role 'agent' has a budget or a rate");
        return fail_hint(err, "For other tokens, put the limit on the scope or the token.");
    }
    return limits_write(&limits, "max_uses", identity) || fail_memory(err);
}

/* A request may count against several scopes, so this is the most that can still go. */
static int64_t uses_left(const struct purse *purse)
{
    int64_t left = INT64_MAX;

    for (; purse; purse = purse->parent) {
        int64_t in_scopes = purse->scope_count ? 0 : INT64_MAX;

        for (size_t i = 0; i < purse->scope_count; i++)
            in_scopes = sum(in_scopes, account_uses_left(purse->scopes[i]));
        left = int64_min(int64_min(left, in_scopes), int64_min(account_uses_left(purse->own),
                                                               account_uses_left(purse->identity)));
    }
    return left;
}

static void list_account(const struct account *account, json_t **list)
{
    if (!account || !limits_exist(&account->limits))
        return;
    bool is_identity = account->kind == ACCOUNT_IDENTITY;
    /* clang-format off */
    json_t *item = json_pack("{ss? ss? ss? so}",
        "token_id", is_identity ? NULL : account->holder_id,
        "scope", account->kind == ACCOUNT_SCOPE ? account->name : NULL,
        "identity", is_identity ? account->name : NULL,
        "uses_left", count_to_json(account_uses_left(account)));
    /* clang-format on */

    if (!limits_write(&account->limits, "uses", item))
        json_release(&item);
    json_append(list, item);
}

static json_t *list_accounts(const struct purse *purse)
{
    json_t *list = json_array();

    for (; purse; purse = purse->parent) {
        list_account(purse->own, &list);
        for (size_t i = 0; i < purse->scope_count; i++)
            list_account(purse->scopes[i], &list);
        list_account(purse->identity, &list);
    }
    return list;
}

static bool copy_limits(const json_t *row, const char *uses_key, json_t *view, struct limits *out,
                        struct err *err)
{
    return limits_parse(row, uses_key, out, err) &&
           (limits_write(out, uses_key, view) || fail_memory(err));
}

/* What rests on a damaged row can spend nothing, and must still be shown, to be revoked. */
static bool is_damage(const struct err *err)
{
    return err->kind == &ERR_STORE_DAMAGED || err->kind == &ERR_NOT_FOUND;
}

bool budget_describe(struct store_txn *txn, const json_t *token, json_t *view, struct err *err)
{
    OWNED(ledger_free) struct ledger ledger = { 0 };
    const struct purse *purse = NULL;
    struct limits limits;

    ledger_init(&ledger, txn);
    bool is_sound = ledger_open(&ledger, token, &purse, err);
    return (is_sound || is_damage(err)) && copy_limits(token, "uses", view, &limits, err) &&
           document_set(view, "uses_left", count_to_json(is_sound ? uses_left(purse) : 0), err) &&
           document_set(view, "budgets", list_accounts(is_sound ? purse : NULL), err);
}

bool budget_summarise(struct call *call, const json_t *token, json_t *summary, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *view = json_object();

    return call_read(call, &txn, err) && budget_describe(txn, token, view, err) &&
           document_copy(summary, view, KEYS("uses_left"), err);
}

bool budget_describe_identity(struct store_txn *txn, const json_t *identity, json_t *view,
                              struct err *err)
{
    struct account account = { 0 };

    if (!copy_limits(identity, "max_uses", view, &account.limits, err))
        return false;
    if (account.limits.uses > 0 &&
        !store_meter_get(txn, document_string(identity, "id"), "", &account.meter, err)) {
        if (!is_damage(err))
            return false;
        account.meter.used = account.limits.uses;
    }
    return document_set(view, "uses_left", count_to_json(account_uses_left(&account)), err);
}
