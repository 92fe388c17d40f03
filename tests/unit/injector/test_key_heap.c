/* OpenSSL's heap for keys has a fixed size, so a connection must not keep a part of it. */
#include "tests/unit/check.h"

#include <openssl/err.h>

#include "common/clock.h"
#include "common/x509.h"
#include "injector/net/tls.h"

#define HOST "api.test"

struct pair {
    SSL *client, *server;
};

static SSL_CTX *make_server(const struct tls *trusting, struct tls_guise *guise)
{
    OWNED(cert_free) X509 *root = NULL;
    int64_t from = clock_wall_ms() - HOUR_MS, until = from + DAY_MS;
    struct err err;

    assert_true(cert_key_generate(&guise->key, &err));
    EVP_PKEY *key = guise->key;
    assert_true(cert_make(&(struct cert_request){ CERT_ROOT, "root", key, NULL, NULL, from, until },
                          &root, &err));
    assert_true(cert_make(&(struct cert_request){ CERT_LEAF, HOST, key, root, key, from, until },
                          &guise->leaf, &err));
    assert_true(X509_STORE_add_cert(SSL_CTX_get_cert_store(trusting->to_upstreams), root));
    return tls_context_for_agents(root);
}

static struct pair shake_hands(const struct tls *tls, SSL *server, int version)
{
    struct pair pair = { tls_for_upstream(tls, HOST, false), server };
    BIO *near = NULL, *far = NULL;
    char byte = 0;

    assert_true(BIO_new_bio_pair(&near, 0, &far, 0));
    assert_true(SSL_set_max_proto_version(pair.client, version));
    /* One share, whatever this OpenSSL would offer. */
    assert_true(SSL_set1_groups_list(pair.client, "X25519:P-256"));
    SSL_set_bio(pair.client, near, near);
    SSL_set_bio(pair.server, far, far);
    for (int flight = 0; flight < 3; flight++) {
        SSL_do_handshake(pair.client);
        assert_int_equal(ERR_peek_error(), 0);
        SSL_do_handshake(pair.server);
        assert_int_equal(ERR_peek_error(), 0);
    }
    if (version == TLS1_3_VERSION)
        assert_true(SSL_key_update(pair.server, SSL_KEY_UPDATE_REQUESTED));
    assert_int_equal(SSL_write(pair.server, "x", 1), 1);
    assert_int_equal(SSL_read(pair.client, &byte, 1), 1);
    assert_int_equal(SSL_write(pair.client, "y", 1), 1);
    assert_int_equal(SSL_read(pair.server, &byte, 1), 1);
    return pair;
}

static void open_connections_take_none_of_it(void **state)
{
    struct pair pairs[6];
    struct tls tls = { 0 };
    struct tls_guise guise = { 0 };
    struct err err;
    size_t used = 0;

    (void)state;
    assert_int_not_equal(CRYPTO_secure_malloc_init(256 * KIB, 32), 0);
    assert_true(tls_init(&tls, &(struct egress){ 0 }, &err));
    SSL_CTX *server = make_server(&tls, &guise);

    for (size_t i = 0; i < COUNT(pairs); i++) {
        if (i == 2) /* by now OpenSSL has made what it keeps for itself */
            used = CRYPTO_secure_used();
        pairs[i] = shake_hands(&tls, tls_for_agent(server, &guise),
                               i % 2 ? TLS1_2_VERSION : TLS1_3_VERSION);
    }
    assert_int_equal(CRYPTO_secure_used(), used);

    for (size_t i = 0; i < COUNT(pairs); i++) {
        SSL_free(pairs[i].client);
        SSL_free(pairs[i].server);
    }
    SSL_CTX_free(server);
    X509_free(guise.leaf);
    EVP_PKEY_free(guise.key);
    tls_free(&tls);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(open_connections_take_none_of_it) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
