#include "injector/net/authority.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/list.h"
#include "common/map.h"
#include "common/policy/host.h"
#include "common/x509.h"
#include "injector/net/tls.h"

#define LEAF_LIFE_MS DAY_MS
/* How wrong a client's clock may be, either way. */
#define CLOCK_SLACK_MS HOUR_MS
#define MAX_LEAVES 1024

struct leaf {
    struct list by_use;
    struct tls_guise guise; /* owns the certificate, and borrows the key */
    int64_t made_ms;
    char host[HOST_SIZE];
};

struct authority {
    pthread_mutex_t lock;
    X509 *intermediate;
    EVP_PKEY *intermediate_key;
    int64_t not_before_ms, not_after_ms;
    EVP_PKEY *leaf_key; /* one for all hosts, since they share a process anyway */
    SSL_CTX *context;   /* with the keys of the tickets, which end with the intermediate */
    struct map leaves;
    struct list by_use; /* least recent first */
};

static void free_leaf(void *value)
{
    struct leaf *leaf = value;

    list_remove(&leaf->by_use);
    X509_free(leaf->guise.leaf);
    free(leaf);
}

static void drop_leaf(struct authority *authority, struct leaf *leaf)
{
    map_remove(&authority->leaves, slice_of(leaf->host));
    free_leaf(leaf);
}

bool authority_make(struct authority **out, struct err *err)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return fail_memory(err);
    pthread_mutex_init(&(*out)->lock, NULL);
    list_init(&(*out)->by_use);
    if (cert_key_generate(&(*out)->leaf_key, err))
        return true;
    authority_free(out);
    return false;
}

static void forget_intermediate(struct authority *authority)
{
    map_free(&authority->leaves, free_leaf);
    SSL_CTX_free(authority->context);
    X509_free(authority->intermediate);
    EVP_PKEY_free(authority->intermediate_key);
}

void authority_free(struct authority **authority)
{
    if (!*authority)
        return;
    forget_intermediate(*authority);
    EVP_PKEY_free((*authority)->leaf_key);
    pthread_mutex_destroy(&(*authority)->lock);
    free(*authority);
    *authority = NULL;
}

bool authority_set_intermediate(struct authority *authority, X509 *certificate, EVP_PKEY *key,
                                struct err *err)
{
    int64_t not_before_ms = 0, not_after_ms = 0;

    if (!cert_dates(certificate, &not_before_ms, &not_after_ms) ||
        !X509_check_private_key(certificate, key))
        return fail(err, &ERR_INTERNAL, "the intermediate certificate does not fit its key");

    SSL_CTX *context = tls_context_for_agents(certificate);
    if (!context || !X509_up_ref(certificate)) {
        SSL_CTX_free(context);
        return fail_memory(err);
    }
    if (!EVP_PKEY_up_ref(key)) {
        SSL_CTX_free(context);
        X509_free(certificate);
        return fail_memory(err);
    }

    pthread_mutex_lock(&authority->lock);
    forget_intermediate(authority);
    authority->context = context;
    authority->intermediate = certificate;
    authority->intermediate_key = key;
    authority->not_before_ms = not_before_ms;
    authority->not_after_ms = not_after_ms;
    pthread_mutex_unlock(&authority->lock);
    return true;
}

bool authority_needs_intermediate(struct authority *authority, int64_t now_ms)
{
    pthread_mutex_lock(&authority->lock);
    bool needed = !authority->intermediate || now_ms < authority->not_before_ms + CLOCK_SLACK_MS ||
                  now_ms > (authority->not_before_ms + authority->not_after_ms) / 2;
    pthread_mutex_unlock(&authority->lock);
    return needed;
}

int64_t authority_expiry(struct authority *authority)
{
    pthread_mutex_lock(&authority->lock);
    int64_t not_after_ms = authority->intermediate ? authority->not_after_ms : 0;
    pthread_mutex_unlock(&authority->lock);
    return not_after_ms;
}

static struct leaf *add_leaf(struct authority *authority, const char *host, int64_t now_ms,
                             struct err *err)
{
    const struct cert_request request = {
        .role = CERT_LEAF,
        .name = host,
        .key = authority->leaf_key,
        .issuer = authority->intermediate,
        .issuer_key = authority->intermediate_key,
        .not_before_ms = now_ms - CLOCK_SLACK_MS,
        .not_after_ms = now_ms + LEAF_LIFE_MS,
    };
    OWNED(cert_free) X509 *certificate = NULL;

    if (!cert_make(&request, &certificate, err))
        return NULL;
    if (authority->leaves.count == MAX_LEAVES)
        drop_leaf(authority, CONTAINER_OF(authority->by_use.next, struct leaf, by_use));

    struct leaf *leaf = calloc(1, sizeof(*leaf));
    if (!leaf || !slice_to_string(slice_of(host), leaf->host, sizeof(leaf->host)) ||
        !map_add(&authority->leaves, slice_of(host), leaf)) {
        free(leaf);
        err_set(err, &ERR_INTERNAL, "out of memory");
        return NULL;
    }
    leaf->guise = (struct tls_guise){ .leaf = certificate, .key = authority->leaf_key };
    certificate = NULL;
    randombytes_buf(leaf->guise.id, sizeof(leaf->guise.id));
    leaf->made_ms = now_ms;
    list_init(&leaf->by_use);
    return leaf;
}

static bool pose(struct authority *authority, const char *host, int64_t now_ms, SSL **out,
                 struct err *err)
{
    struct leaf *leaf = map_get(&authority->leaves, slice_of(host));

    if (!authority->intermediate || now_ms < authority->not_before_ms ||
        now_ms >= authority->not_after_ms)
        return fail(err, &ERR_INTERNAL, "the injector has no valid intermediate certificate");
    if (leaf && (now_ms < leaf->made_ms - MINUTE_MS || now_ms > leaf->made_ms + LEAF_LIFE_MS / 2)) {
        drop_leaf(authority, leaf);
        leaf = NULL;
    }
    if (!leaf && !(leaf = add_leaf(authority, host, now_ms, err)))
        return false;
    list_remove(&leaf->by_use);
    list_append(&authority->by_use, &leaf->by_use);

    *out = tls_for_agent(authority->context, &leaf->guise);
    return *out || fail_memory(err);
}

bool authority_pose(struct authority *authority, const char *host, int64_t now_ms, SSL **out,
                    struct err *err)
{
    *out = NULL;
    pthread_mutex_lock(&authority->lock);
    bool ok = pose(authority, host, now_ms, out, err);
    pthread_mutex_unlock(&authority->lock);
    return ok;
}

bool authority_has_leaf(struct authority *authority, const char *host)
{
    pthread_mutex_lock(&authority->lock);
    bool found = map_get(&authority->leaves, slice_of(host)) != NULL;
    pthread_mutex_unlock(&authority->lock);
    return found;
}
