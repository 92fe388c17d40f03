/* The cache of certificates that agents are shown. */
#include "tests/unit/check.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/x509.h"
#include "injector/net/authority.h"

#define CACHED_HOSTS 1024

static void pose_as(struct authority *authority, int number)
{
    char host[32];
    SSL *ssl = NULL;
    struct err err;

    snprintf(host, sizeof(host), "h%d.test", number);
    assert_succeeds(authority_pose(authority, host, clock_wall_ms(), &ssl, &err));
    SSL_free(ssl);
}

static void a_full_cache_drops_the_host_least_lately_used(void **state)
{
    OWNED(authority_free) struct authority *authority = NULL;
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    OWNED(cert_free) X509 *issuer = NULL;
    struct err err;

    (void)state;
    assert_succeeds(cert_key_generate(&key, &err));
    const struct cert_request request = { .role = CERT_ROOT,
                                          .name = "issuer",
                                          .key = key,
                                          .not_before_ms = clock_wall_ms() - DAY_MS,
                                          .not_after_ms = clock_wall_ms() + DAY_MS };
    assert_succeeds(cert_make(&request, &issuer, &err) && authority_make(&authority, &err) &&
                    authority_set_intermediate(authority, issuer, key, &err));

    for (int i = 0; i < CACHED_HOSTS; i++)
        pose_as(authority, i);
    pose_as(authority, 0);
    assert_true(authority_has_leaf(authority, "h1.test"));
    pose_as(authority, CACHED_HOSTS);
    assert_false(authority_has_leaf(authority, "h1.test"));
    assert_true(authority_has_leaf(authority, "h0.test"));
    assert_true(authority_has_leaf(authority, "h2.test"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_cache_drops_the_host_least_lately_used),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
