#include "broker/review/holders.h"

#include "broker/document.h"
#include "store/event.h"
#include "store/family.h"

#define CACHE_MAX_SIZE (8 * MIB)
#define MEMBER_MAX_LEN (64 * KIB)

static const char *const COUNT_NAMES[] = { "issued", "carried_over", "allowed", "refused", NULL };

static const struct {
    const char *name;
    const char *keys[5];
} GROUPINGS[GROUPING_COUNT] = {
    [BY_ALL] = { "groups", { "actor", "subject", "scopes", "reason" } },
    [BY_ACTOR] = { "by_actor", { "actor" } },
    [BY_SUBJECT] = { "by_subject", { "subject" } },
    [BY_REASON] = { "by_reason", { "reason" } },
    [BY_SCOPE] = { "by_scope", { "scope" } },
};

void holders_init(struct holders *holders)
{
    *holders = (struct holders){ 0 };
    for (size_t i = 0; i < GROUPING_COUNT; i++) {
        holders->tallies[i].key_names = GROUPINGS[i].keys;
        holders->tallies[i].count_names = COUNT_NAMES;
    }
}

static void empty_cache(struct holders *holders)
{
    map_free(&holders->by_id, NULL);
    arena_free(&holders->arena);
    holders->size = 0;
}

void holders_free(struct holders *holders)
{
    empty_cache(holders);
    for (size_t i = 0; i < GROUPING_COUNT; i++)
        tally_free(&holders->tallies[i]);
}

/* Leaves *out as it is if the token has no such member. */
static bool keep_member(struct holders *holders, const json_t *token, const char *key,
                        struct slice *out)
{
    OWNED(buf_free) struct buf text = BUF(MEMBER_MAX_LEN);

    if (!document_has(token, key))
        return true;
    json_write(json_object_get(token, key), &text);
    *out = buf_slice(&text);
    holders->size += text.len;
    return buf_ok(&text) && arena_keep(&holders->arena, out);
}

static bool keep_grants(struct holders *holders, const json_t *root, struct holder *holder)
{
    const json_t *ids = json_object_get(root, "scope_ids");
    const char *identity_id = document_string(root, "identity_id");

    holder->issued_at_ms = document_int(root, "issued_at_ms");
    holder->scope_count = json_array_size(ids);
    holder->scope_ids = arena_alloc(&holders->arena, holder->scope_count + 1, sizeof(char *));
    holders->size += (holder->scope_count + 1) * 2 * ID_SIZE;
    if (!holder->scope_ids)
        return false;
    for (size_t i = 0; i < holder->scope_count; i++) {
        holder->scope_ids[i] = arena_string(&holders->arena, json_slice(json_array_get(ids, i)));
        if (!holder->scope_ids[i])
            return false;
    }
    holder->identity_id = identity_id ? arena_string(&holders->arena, slice_of(identity_id)) : NULL;
    return holder->identity_id || !identity_id;
}

/* A child that a token's holder made has that token as its actor: look for the identity above. */
static const json_t *issued_by_identity(const json_t *token, const json_t *ancestors)
{
    for (size_t i = 0; i < json_array_size(ancestors); i++) {
        if (!json_equal(json_object_get(token, "actor"), json_object_get(token, "parent_id")))
            break;
        token = json_array_get(ancestors, i);
    }
    return token;
}

/* token is NULL if it cannot be read. */
static bool describe(struct holders *holders, const json_t *token, const json_t *ancestors,
                     struct holder *out)
{
    size_t depth = json_array_size(ancestors);
    struct slice subject = { 0 }, reason = { 0 };

    out->is_child = depth > 0;
    if (!keep_member(holders, issued_by_identity(token, ancestors), "actor", &out->actor) ||
        !keep_member(holders, token, "scopes", &out->scopes) ||
        !keep_member(holders, token, "subject", &subject) ||
        !keep_member(holders, token, "reason", &reason) ||
        !keep_grants(holders, depth ? json_array_get(ancestors, depth - 1) : token, out))
        return false;

    const struct slice *keys[BY_SCOPE] = {
        [BY_ALL] = (const struct slice[]){ out->actor, subject, out->scopes, reason },
        [BY_ACTOR] = &out->actor,
        [BY_SUBJECT] = &subject,
        [BY_REASON] = &reason,
    };
    for (size_t i = 0; i < BY_SCOPE; i++) {
        out->rows[i] = tally_row(&holders->tallies[i], keys[i]);
        if (!out->rows[i])
            return false;
    }
    return true;
}

static bool load(struct holders *holders, struct store_txn *txn, const char *id, struct holder *out,
                 struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *ancestors = NULL;

    if (!store_get(txn, STORE_TOKEN, id, &token, err) ||
        !store_token_ancestors(txn, token, &ancestors, err)) {
        if (err->kind != &ERR_NOT_FOUND && err->kind != &ERR_STORE_DAMAGED)
            return false;
        out->is_gone = !token && err->kind == &ERR_NOT_FOUND;
        out->is_damaged = !out->is_gone;
        json_release(&token);
    }
    return describe(holders, token, ancestors, out) || fail_memory(err);
}

bool holders_find(struct holders *holders, struct store_txn *txn, struct slice token_id,
                  const struct holder **out, struct err *err)
{
    char id[ID_SIZE] = "";

    *out = map_get(&holders->by_id, token_id);
    if (*out)
        return true;
    if (!slice_is_token(token_id) || !slice_to_string(token_id, id, sizeof(id))) {
        err_set(err, &ERR_STORE_DAMAGED, "an audit event has a malformed token id");
        return fail_hint(err, "Run `locum audit verify` to find what was changed.");
    }
    if (holders->size > CACHE_MAX_SIZE)
        empty_cache(holders);

    struct holder *holder = arena_alloc(&holders->arena, 1, sizeof(*holder));
    holders->size += 2 * sizeof(*holder); /* with its place in the map */
    if (!holder || !map_add(&holders->by_id, token_id, holder))
        return fail_memory(err);
    *out = holder;
    return load(holders, txn, id, holder, err);
}

static void count_in_rows(const struct holder *holder, enum token_count count)
{
    for (size_t i = 0; i < BY_SCOPE; i++)
        holder->rows[i]->counts[count]++;
}

bool holders_count_token(struct holders *holders, const struct holder *holder,
                         enum token_count count, struct err *err)
{
    struct slice scopes = holder->scopes, scope;

    count_in_rows(holder, count);
    while (event_take_item(&scopes, &scope)) {
        if (!tally_add(&holders->tallies[BY_SCOPE], &scope, count, err))
            return false;
    }
    return true;
}

bool holders_count_request(struct holders *holders, const struct holder *holder, bool allowed,
                           struct slice scope, struct err *err)
{
    enum token_count count = allowed ? COUNT_ALLOWED : COUNT_REFUSED;

    count_in_rows(holder, count);
    return tally_add(&holders->tallies[BY_SCOPE], &scope, count, err);
}

bool holders_write(const struct holders *holders, size_t limit, json_t *report, struct err *err)
{
    json_t *tokens = json_object();

    if (!document_set(report, "tokens", tokens, err))
        return false;
    for (size_t i = 0; i < GROUPING_COUNT; i++) {
        if (!tally_write(&holders->tallies[i], limit, tokens, GROUPINGS[i].name, err))
            return false;
    }
    return true;
}
