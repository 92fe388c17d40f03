#include "broker/oidc/discovery.h"

#include <pthread.h>
#include <stdlib.h>

#include "broker/document.h"
#include "broker/fetch.h"
#include "broker/oidc/jwks.h"
#include "common/map.h"

#define KEYS_FRESH_MS (5 * MINUTE_MS)
#define KEYS_USABLE_MS HOUR_MS /* while the issuer does not answer */
#define FETCH_PAUSE_MS (5 * SECOND_MS)
#define FETCH_TIMEOUT_MS (5 * SECOND_MS)
#define DOCUMENT_MAX_SIZE (256 * KIB)
#define MAX_WAITERS 64 /* each holds one of the API's connections */

struct issuer {
    json_t *keys; /* never changed, only replaced */
    int64_t fetched_ms, next_fetch_ms;
    bool fetching, failed;
    struct err failure;
};

struct discovery {
    const struct config *config;
    pthread_mutex_t lock;
    pthread_cond_t fetched;
    struct map issuers;
    unsigned waiters;
};

bool discovery_create(const struct config *config, struct discovery **out, struct err *err)
{
    *out = malloc(sizeof(**out));
    if (!*out)
        return fail_memory(err);
    **out = (struct discovery){ .config = config,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .fetched = PTHREAD_COND_INITIALIZER };
    return true;
}

static void issuer_free(void *value)
{
    struct issuer *issuer = value;

    json_decref(issuer->keys);
    free(issuer);
}

void discovery_free(struct discovery **discovery)
{
    if (*discovery)
        map_free(&(*discovery)->issuers, issuer_free);
    free(*discovery);
    *discovery = NULL;
}

static bool fetch_json(const struct config *config, const char *url, json_t **out, struct err *err)
{
    OWNED(fetch_answer_free) struct fetch_answer answer = FETCH_ANSWER(DOCUMENT_MAX_SIZE);
    const struct fetch_request request = { .url = url,
                                           .is_get = true,
                                           .timeout_ms = FETCH_TIMEOUT_MS };

    if (!slice_starts(slice_of(url), S("https://")))
        return fail(err, &ERR_INVALID, "it has no https:// URL");
    if (!fetch(config, &request, &answer, err))
        return false;
    if (answer.status != 200)
        return fail(err, &ERR_INVALID, "the answer has status %u", answer.status);
    return json_parse(buf_slice(&answer.body), out, err);
}

static bool fetch_keys(const struct config *config, const char *issuer, json_t **out,
                       struct err *err)
{
    OWNED(buf_free) struct buf url = BUF(FETCH_URL_MAX_LEN);
    OWNED(json_release) json_t *document = NULL;
    struct slice base = slice_of(issuer);

    base.len -= slice_ends(base, S("/"));
    buf_printf(&url, "%.*s/.well-known/openid-configuration", SLICE_ARG(base));
    if (!buf_string(&url))
        return fail_memory(err);
    if (!fetch_json(config, buf_string(&url), &document, err))
        return fail_context(err, "the discovery document");
    if (!slice_is(json_slice(json_object_get(document, "issuer")), issuer))
        return fail(err, &ERR_INVALID, "the discovery document names another issuer");
    return (fetch_json(config, document_string(document, "jwks_uri"), out, err) &&
            jwks_check(*out, err)) ||
           fail_context(err, "jwks_uri");
}

/* Called with the lock, which it lets go of meanwhile. */
static void refresh(struct discovery *discovery, struct issuer *issuer, const char *url)
{
    OWNED(json_release) json_t *keys = NULL;
    struct err err;

    issuer->fetching = true;
    pthread_mutex_unlock(&discovery->lock);
    bool ok = fetch_keys(discovery->config, url, &keys, &err);
    if (!ok)
        log_line(LOG_WARNING, "cannot get the keys of %s: %s", url, err.message);
    pthread_mutex_lock(&discovery->lock);

    if (ok) {
        json_decref(issuer->keys);
        issuer->keys = json_incref(keys);
        issuer->fetched_ms = clock_steady_ms();
    } else {
        issuer->failure = err;
    }
    issuer->failed = !ok;
    issuer->fetching = false;
    issuer->next_fetch_ms = clock_steady_ms() + FETCH_PAUSE_MS;
    pthread_cond_broadcast(&discovery->fetched);
}

static struct issuer *find_issuer(struct discovery *discovery, const char *url)
{
    struct issuer *issuer = map_get(&discovery->issuers, slice_of(url));

    if (issuer)
        return issuer;
    issuer = calloc(1, sizeof(*issuer));
    if (issuer && map_add(&discovery->issuers, slice_of(url), issuer))
        return issuer;
    free(issuer);
    return NULL;
}

/* Called with the lock, which it lets go of meanwhile. */
static bool verify(struct discovery *discovery, const struct issuer *issuer,
                   const struct id_token *token)
{
    bool is_usable = clock_steady_ms() - issuer->fetched_ms < KEYS_USABLE_MS;
    OWNED(json_release) json_t *keys = is_usable ? json_incref(issuer->keys) : NULL;

    pthread_mutex_unlock(&discovery->lock);
    bool is_signed = jwks_verify(keys, token);
    pthread_mutex_lock(&discovery->lock);
    return is_signed;
}

static bool is_stale(const struct issuer *issuer)
{
    return clock_steady_ms() - issuer->fetched_ms >= KEYS_FRESH_MS;
}

static bool may_fetch(const struct issuer *issuer)
{
    return !issuer->fetching && clock_steady_ms() >= issuer->next_fetch_ms;
}

static bool verify_locked(struct discovery *discovery, const struct id_token *token,
                          bool *is_signed, struct err *err)
{
    struct issuer *issuer = find_issuer(discovery, token->issuer);

    if (!issuer)
        return fail_memory(err);
    if (is_stale(issuer) && may_fetch(issuer))
        refresh(discovery, issuer, token->issuer);
    /* Stale keys may have been withdrawn. They serve only if the issuer has failed to say. */
    *is_signed = (!is_stale(issuer) || issuer->failed) && verify(discovery, issuer, token);
    if (*is_signed)
        return true;

    /* The issuer may have a new key. */
    if (may_fetch(issuer))
        refresh(discovery, issuer, token->issuer);
    if (issuer->fetching && discovery->waiters == MAX_WAITERS)
        return fail(err, &ERR_INTERNAL, "too many calls are waiting for them");
    discovery->waiters++;
    while (issuer->fetching)
        pthread_cond_wait(&discovery->fetched, &discovery->lock);
    discovery->waiters--;
    *is_signed = verify(discovery, issuer, token);
    if (*is_signed || !issuer->failed)
        return true;
    *err = issuer->failure;
    return false;
}

bool discovery_verify(struct discovery *discovery, const struct id_token *token, bool *is_signed,
                      struct err *err)
{
    pthread_mutex_lock(&discovery->lock);
    bool ok = verify_locked(discovery, token, is_signed, err);
    pthread_mutex_unlock(&discovery->lock);
    return ok;
}
