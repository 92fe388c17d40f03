/* Step 2: the placeholder in a slot, else the proxy password, else the sandbox that it came from.
 */
#include "common/clock.h"
#include "injector/errors.h"
#include "injector/pipeline/exchange.h"
#include "injector/pipeline/refusal.h"

/* A grant can go stale between its arrival and its use, but not for ever. */
#define MAX_REFETCHES 8

void identify_forget(struct exchange *exchange)
{
    exchange->grant = NULL;
    grant_release(&exchange->renewed_grant);
    while (exchange->lookup_count > 0)
        grant_release(&exchange->lookups[--exchange->lookup_count].grant);
}

static void forget_if_stale(struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->lookup_count; i++) {
        if (grant_is_stale(exchange->lookups[i].grant)) {
            identify_forget(exchange);
            exchange->refetch_count++;
        }
    }
}

/* The exchange keeps each answer, since the cache does not keep them all. */
static struct grant *look_up(struct exchange *exchange, struct slice credential, struct err *err)
{
    for (size_t i = 0; i < exchange->lookup_count; i++) {
        if (slice_equal(exchange->lookups[i].credential, credential))
            return exchange->lookups[i].grant;
    }
    if (exchange->lookup_count == COUNT(exchange->lookups) ||
        exchange->refetch_count > MAX_REFETCHES) {
        describe_no_broker(err);
        return NULL;
    }

    struct grant *grant =
        grants_get(&exchange->pipeline->grants, credential, visitor_party(exchange->visitor));
    if (!grant) {
        describe_too_many_calls(err);
        return NULL;
    }
    exchange->visitor->lookup_count += grant->pending;
    exchange->lookups[exchange->lookup_count++] = (struct lookup){ credential, grant };
    return grant;
}

/* On IDENTIFIED, *out is NULL if the string is not one of Locum's. */
static enum identification recognise(struct exchange *exchange, struct slice credential,
                                     const struct grant **out, struct err *err)
{
    *out = NULL;
    if (!could_be_credential(credential))
        return IDENTIFIED;

    struct grant *grant = look_up(exchange, credential, err);
    if (!grant)
        return UNIDENTIFIED;
    if (grant->pending) {
        grant_await(grant, &exchange->next_step);
        return IDENTITY_PENDING;
    }
    if (grant->refusal == &ERR_BROKER_UNAVAILABLE) {
        describe_no_broker(err);
        return UNIDENTIFIED;
    }
    if (grant->refusal != &ERR_TOKEN_INVALID)
        *out = grant;
    return IDENTIFIED;
}

static enum identification refuse(const struct err_kind *kind, struct err *err)
{
    describe_token_refusal(kind, err);
    return UNIDENTIFIED;
}

static enum identification refuse_misplaced(const struct sandbox *sandbox, struct err *err)
{
    if (sandbox) {
        err_set(err, &ERR_WRONG_SANDBOX, "the token was not issued for this run");
        err_set_hint(err,
                     "Use the placeholders in this run's environment, not ones saved earlier.");
    } else {
        err_set(err, &ERR_WRONG_SANDBOX, "the token works only inside the sandbox of its run");
        err_set_hint(err, "For use elsewhere, get one from `locum token issue`.");
    }
    return UNIDENTIFIED;
}

static enum identification take_as_identity(struct exchange *exchange, const struct grant *grant,
                                            struct slice credential, struct err *err)
{
    const struct grant *earlier = exchange->grant;

    exchange->grant = grant;
    exchange->credential = credential;
    if (grant->refusal)
        return refuse(grant->refusal, err);
    if (!sandbox_owns(exchange->sandbox, grant->token))
        return refuse_misplaced(exchange->sandbox, err);
    if (exchange->sandbox && exchange->sandbox->ended)
        return refuse(&ERR_TOKEN_REVOKED, err);
    if (clock_wall_ms() >= grant->expires_at_ms)
        return refuse(&ERR_TOKEN_EXPIRED, err);
    if (!earlier || strcmp(earlier->token->id, grant->token->id) == 0)
        return IDENTIFIED;
    err_set(err, &ERR_AMBIGUOUS_CREDENTIAL, "the request carries placeholders of two tokens");
    err_set_hint(err, "Send those of one.");
    return UNIDENTIFIED;
}

static bool looks_like_ours(struct slice text)
{
    return slice_starts(text, S(TOKEN_PREFIX)) ||
           slice_starts(text, shape_prefix(DEFAULT_PLACEHOLDER_SHAPE));
}

static enum identification identify_by_place(struct exchange *exchange, struct place *place,
                                             struct err *err)
{
    enum identification result = recognise(exchange, place->candidate, &place->grant, err);

    if (result != IDENTIFIED || !place->fits)
        return result;
    if (place->grant)
        return take_as_identity(exchange, place->grant, place->candidate, err);
    return looks_like_ours(place->candidate) ? refuse(&ERR_TOKEN_INVALID, err) : IDENTIFIED;
}

static void describe_anonymous(const struct target *target, const struct places *places,
                               struct err *err)
{
    bool offered = target->password.len > 0;

    /* Clients that wait to be asked for the proxy's password need a 407. */
    if (!offered && (target->way == WAY_CONNECT || target->way == WAY_ABSOLUTE)) {
        describe_token_refusal(&ERR_PROXY_PASSWORD_MISSING, err);
        return;
    }
    for (size_t i = 0; i < places->count; i++)
        offered |= places->items[i].value.len > 0 && !places->items[i].grant &&
                   places->items[i].type != PLACE_BASIC_USER;
    describe_token_refusal(offered ? &ERR_TOKEN_INVALID : &ERR_TOKEN_MISSING, err);
    if (!offered && target->way == WAY_BASE_URL)
        err_set_hint(err,
                     "A base URL starts with the API's host, here '%.60s'. Check that, and put the "
                     "placeholder where that host takes its key.",
                     target->origin.host);
}

static enum identification find_identity(struct exchange *exchange, struct places *places,
                                         struct err *err)
{
    enum identification result = IDENTIFIED;
    const struct grant *grant = NULL;

    forget_if_stale(exchange);
    exchange->grant = NULL;
    for (size_t i = 0; result == IDENTIFIED && i < places->count; i++)
        result = identify_by_place(exchange, &places->items[i], err);
    if (result != IDENTIFIED || exchange->grant)
        return result;

    struct slice password = exchange->target.password;
    if (password.len == 0 && exchange->sandbox)
        password = slice_of(exchange->sandbox->token);
    result = recognise(exchange, password, &grant, err);
    if (result != IDENTIFIED)
        return result;
    if (grant)
        return take_as_identity(exchange, grant, password, err);
    describe_anonymous(&exchange->target, places, err);
    return UNIDENTIFIED;
}

enum identification identify(struct exchange *exchange, struct places *places, struct err *err)
{
    enum identification result = find_identity(exchange, places, err);

    if (result == IDENTIFIED && !fairness_admit(exchange, exchange->grant->share, err))
        return UNIDENTIFIED;
    return result;
}

enum identification identify_again(struct exchange *exchange, const struct grant **out,
                                   struct err *err)
{
    const struct grant *grant = exchange->renewed_grant ? exchange->renewed_grant : exchange->grant;

    if (grant_is_worn_out(grant, clock_wall_ms())) {
        grant_release(&exchange->renewed_grant);
        grant = exchange->renewed_grant =
            grants_get(&exchange->pipeline->grants, exchange->credential, exchange->holding.share);
    }
    *out = grant;
    if (grant && grant->pending)
        return IDENTITY_PENDING;
    return grant && !grant->refusal ? IDENTIFIED
                                    : refuse(grant ? grant->refusal : &ERR_BROKER_UNAVAILABLE, err);
}
