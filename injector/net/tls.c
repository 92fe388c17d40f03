#include "injector/net/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/x509.h"

#define TICKET_LIFE_SECONDS 7200
#define OFFER_H1 "\x08http/1.1"
#define OFFER_BOTH "\x02h2" OFFER_H1

/* context is the protocols on offer. */
static int choose_protocol(SSL *ssl, const uint8_t **out, uint8_t *out_len, const uint8_t *offered,
                           unsigned offered_len, void *context)
{
    (void)ssl;
    if (offered_len > 0 &&
        SSL_select_next_proto((uint8_t **)out, out_len, context, (unsigned)strlen(context), offered,
                              offered_len) == OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_OK;
    return SSL_TLSEXT_ERR_NOACK;
}

/* OpenSSL would keep the private key of the exchange for as long as the connection lasts, in a heap
 * of fixed size (common/key_heap.h). Giving the key a type empties it. */
static void forget_exchange_key(const SSL *ssl, int event, int result)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;

    (void)result;
    if (event != SSL_CB_HANDSHAKE_DONE || !SSL_get_tmp_key((SSL *)ssl, &key))
        return;
    ERR_set_mark(); /* an error left behind would be taken for the connection's */
    EVP_PKEY_set_type(key, EVP_PKEY_EC);
    ERR_pop_to_mark();
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);

    /* AES-128 first: it is the quickest of the three, and as strong as the key exchange. */
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                           "TLS_CHACHA20_POLY1305_SHA256")) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_info_callback(context, forget_exchange_key);
    return context;
}

/* Resumed, TLS 1.2 would exchange no new key, and OpenSSL would not read the server name. */
static SSL_TICKET_RETURN judge_ticket(SSL *ssl, SSL_SESSION *session, const uint8_t *key_name,
                                      size_t key_name_len, SSL_TICKET_STATUS status, void *unused)
{
    (void)session, (void)key_name, (void)key_name_len, (void)unused;
    if (SSL_version(ssl) < TLS1_3_VERSION)
        return SSL_TICKET_RETURN_IGNORE;
    if (status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW)
        return SSL_TICKET_RETURN_USE_RENEW;
    return SSL_TICKET_RETURN_IGNORE_RENEW;
}

static SSL_CTX *make_server_context(const char *protocols)
{
    SSL_CTX *context = make_context(TLS_server_method());

    if (!context || !SSL_CTX_set_num_tickets(context, 1) ||
        !SSL_CTX_set_session_ticket_cb(context, NULL, judge_ticket, NULL)) {
        SSL_CTX_free(context);
        return NULL;
    }
    /* A client that puts ChaCha20 first has no AES in hardware. */
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(context, TICKET_LIFE_SECONDS);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, (void *)protocols);
    return context;
}

SSL_CTX *tls_context_for_agents(X509 *intermediate)
{
    SSL_CTX *context = make_server_context(OFFER_BOTH);

    if (context && X509_up_ref(intermediate)) {
        if (SSL_CTX_add_extra_chain_cert(context, intermediate))
            return context;
        X509_free(intermediate);
    }
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
}

static bool trust_roots(SSL_CTX *context, const struct egress *egress, struct err *err)
{
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* As in curl, a listed intermediate is enough to trust. */
    if (!X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN) ||
        !SSL_CTX_set_default_verify_paths(context))
        return fail(err, &ERR_INTERNAL, "cannot load the system's root certificates");

    for (size_t i = 0; i < egress->ca_file_count; i++) {
        if (!SSL_CTX_load_verify_file(context, egress->ca_files[i])) {
            err_set(err, &ERR_INVALID, "cannot read certificates from %s", egress->ca_files[i]);
            return fail_hint(err, "Each file in egress.ca_files must be readable, and in PEM.");
        }
    }
    ERR_clear_error();
    return true;
}

bool tls_init(struct tls *tls, const struct egress *egress, struct err *err)
{
    tls->to_upstreams = make_context(TLS_client_method());
    tls->tickets = tls->to_upstreams ? tickets_make(tls->to_upstreams) : NULL;
    if (!tls->tickets)
        return fail(err, &ERR_INTERNAL, "cannot set up TLS");
    return trust_roots(tls->to_upstreams, egress, err);
}

const char *tls_take_failure(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());

    ERR_clear_error();
    return reason ? reason : "TLS error";
}

static bool use_chain(SSL_CTX *context, const struct buf *pem)
{
    BIO *source = BIO_new_mem_buf(pem->ptr, (int)pem->len);
    size_t count = 0;
    bool ok = source != NULL;

    for (X509 *next = NULL; ok && (next = PEM_read_bio_X509(source, NULL, NULL, (void *)""));) {
        ok = count++ ? SSL_CTX_add1_chain_cert(context, next)
                     : SSL_CTX_use_certificate(context, next);
        X509_free(next);
    }
    BIO_free(source);
    return ok && count > 0;
}

static bool use_files(SSL_CTX *context, const struct tls_files *files, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;

    if (!cert_private_key_from_pem(buf_slice(&files->key), &key, err))
        return false;

    bool ok = use_chain(context, &files->chain) && SSL_CTX_use_PrivateKey(context, key);
    const char *why = tls_take_failure();
    return ok || fail(err, &ERR_INVALID, "tls: cannot use the certificate or its key: %s", why);
}

bool tls_equip_port(struct tls *tls, const struct tls_files *files, struct err *err)
{
    tls->of_port = make_server_context(OFFER_H1);
    if (!tls->of_port)
        return fail(err, &ERR_INTERNAL, "cannot set up TLS");
    return use_files(tls->of_port, files, err);
}

void tls_free(struct tls *tls)
{
    SSL_CTX_free(tls->of_port);
    SSL_CTX_free(tls->to_upstreams);
    tickets_free(&tls->tickets);
    *tls = (struct tls){ 0 };
}

static SSL *make_server(SSL_CTX *context)
{
    SSL *ssl = SSL_new(context);
    if (ssl)
        SSL_set_accept_state(ssl);
    return ssl;
}

SSL *tls_for_agent(SSL_CTX *context, const struct tls_guise *guise)
{
    SSL *ssl = make_server(context);

    if (ssl && SSL_use_cert_and_key(ssl, guise->leaf, guise->key, NULL, 1) &&
        SSL_set_session_id_context(ssl, guise->id, sizeof(guise->id)))
        return ssl;
    ERR_clear_error();
    SSL_free(ssl);
    return NULL;
}

SSL *tls_for_port(const struct tls *tls)
{
    return make_server(tls->of_port);
}

static bool expect_host(SSL *ssl, const char *host)
{
    struct address address;

    if (!address_parse_ip(slice_of(host), &address))
        return SSL_set_tlsext_host_name(ssl, host) && SSL_set1_host(ssl, host);
    size_t len = address_is_ipv4(&address) ? 4 : sizeof(address.ip);
    return X509_VERIFY_PARAM_set1_ip(SSL_get0_param(ssl), address.ip + sizeof(address.ip) - len,
                                     len);
}

SSL *tls_for_upstream(const struct tls *tls, const char *host, bool offers_h2)
{
    struct slice protocols = offers_h2 ? S(OFFER_BOTH) : S(OFFER_H1);
    SSL *ssl = SSL_new(tls->to_upstreams);

    if (!ssl || !expect_host(ssl, host) ||
        SSL_set_alpn_protos(ssl, protocols.ptr, (unsigned)protocols.len) != 0) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_connect_state(ssl);
    return ssl;
}

bool tls_server_name_differs(const SSL *ssl, const char *host)
{
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    struct origin named;
    struct err err;

    return name &&
           (!origin_parse(slice_of(name), true, &named, &err) || strcmp(named.host, host) != 0);
}

enum alpn tls_alpn(const SSL *ssl)
{
    const uint8_t *name = NULL;
    unsigned len = 0;

    if (ssl)
        SSL_get0_alpn_selected(ssl, &name, &len);
    if (len == 0)
        return ALPN_NONE;
    return slice_equal(slice_make(name, len), S("h2")) ? ALPN_HTTP2 : ALPN_HTTP1;
}
