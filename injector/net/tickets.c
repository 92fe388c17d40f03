#include "injector/net/tickets.h"

#include <pthread.h>
#include <sodium.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/x509.h"

#define MAX_TICKETS 256
#define MAX_TICKETS_OF_ORIGIN 16
#define TICKET_MAX_SIZE (8 * KIB)
#define CHAIN_MAX_SIZE (16 * KIB) /* a session keeps the chain that it was shown */
#define CHECK_LIFE_MS HOUR_MS

/* Names an origin. It is the session's id context, which OpenSSL too compares on resuming. */
struct label {
    uint8_t bytes[crypto_hash_sha256_BYTES];
};

/* When a check of a certificate holds, by the wall clock. It is the session's application data, so
 * the tickets of a resumed session inherit it. */
struct term {
    int64_t from_ms, until_ms;
};

struct ticket {
    struct label label;
    struct term term;
    SSL_SESSION *session;
};

struct tickets {
    pthread_mutex_t lock;
    struct ticket kept[MAX_TICKETS]; /* oldest first */
    size_t count;
};

static struct label label_of(const struct origin *origin)
{
    char text[ORIGIN_TEXT_SIZE];
    struct label label;

    origin_format(origin, text);
    crypto_hash_sha256(label.bytes, (const uint8_t *)text, strlen(text));
    return label;
}

static bool has_label(const struct ticket *ticket, const struct label *label)
{
    return memcmp(ticket->label.bytes, label->bytes, sizeof(label->bytes)) == 0;
}

static void end_by(struct term *term, int64_t latest_ms)
{
    if (term->until_ms > latest_ms)
        term->until_ms = latest_ms;
}

/* Collecting. */

static bool is_small(const STACK_OF(X509) * chain)
{
    size_t size = 0;

    for (int i = 0; i < sk_X509_num(chain) && size <= CHAIN_MAX_SIZE; i++) {
        int len = i2d_X509(sk_X509_value(chain, i), NULL);

        if (len <= 0)
            return false;
        size += (size_t)len;
    }
    return size <= CHAIN_MAX_SIZE;
}

static bool find_term(const STACK_OF(X509) * chain, struct term *term)
{
    int64_t not_before_ms = 0, not_after_ms = 0;

    term->from_ms = clock_wall_ms();
    term->until_ms = term->from_ms + CHECK_LIFE_MS;
    for (int i = 0; i < sk_X509_num(chain); i++) {
        if (!cert_dates(sk_X509_value(chain, i), &not_before_ms, &not_after_ms))
            return false;
        end_by(term, not_after_ms);
    }
    return true;
}

/* OpenSSL's own check. A session that is given no term here is never resumed. */
static int verify_chain(X509_STORE_CTX *check, void *unused)
{
    SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct term term;

    (void)unused;
    if (X509_verify_cert(check) != 1)
        return 0;
    if (SSL_version(ssl) < TLS1_3_VERSION || !is_small(X509_STORE_CTX_get0_untrusted(check)) ||
        !find_term(X509_STORE_CTX_get0_chain(check), &term))
        return 1;
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), &term, sizeof(term));
}

static bool make_ticket(SSL_SESSION *session, struct ticket *ticket)
{
    unsigned label_size = 0;
    const uint8_t *label = SSL_SESSION_get0_id_context(session, &label_size);
    size_t term_size = 0, size = 0;
    void *term = NULL;

    SSL_SESSION_get0_ticket(session, NULL, &size);
    SSL_SESSION_get0_ticket_appdata(session, &term, &term_size);
    if (label_size != sizeof(ticket->label) || term_size != sizeof(ticket->term) ||
        size > TICKET_MAX_SIZE)
        return false;
    memcpy(&ticket->label, label, label_size);
    memcpy(&ticket->term, term, term_size);
    end_by(&ticket->term,
           clock_wall_ms() + (int64_t)SSL_SESSION_get_ticket_lifetime_hint(session) * SECOND_MS);
    /* A copy: OpenSSL spoils a connection's own session if that ends without close_notify. */
    ticket->session = SSL_SESSION_dup(session);
    return ticket->session != NULL;
}

static SSL_SESSION *take(struct tickets *tickets, size_t place)
{
    struct ticket *ticket = &tickets->kept[place];
    SSL_SESSION *session = ticket->session;

    memmove(ticket, ticket + 1, (--tickets->count - place) * sizeof(*ticket));
    return session;
}

/* Drops all that have run out, and all but the newest `most` with this label. */
static void thin_out(struct tickets *tickets, const struct label *label, size_t most)
{
    int64_t now_ms = clock_wall_ms();
    size_t seen = 0;

    for (size_t i = tickets->count; i-- > 0;) {
        const struct ticket *ticket = &tickets->kept[i];

        if (now_ms < ticket->term.from_ms || now_ms >= ticket->term.until_ms ||
            (has_label(ticket, label) && ++seen > most))
            SSL_SESSION_free(take(tickets, i));
    }
}

/* Always 0: session stays OpenSSL's. */
static int on_ticket(SSL *ssl, SSL_SESSION *session)
{
    struct tickets *tickets = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    struct ticket ticket;

    if (!make_ticket(session, &ticket))
        return 0;
    pthread_mutex_lock(&tickets->lock);
    thin_out(tickets, &ticket.label, MAX_TICKETS_OF_ORIGIN - 1);
    if (tickets->count == MAX_TICKETS)
        SSL_SESSION_free(take(tickets, 0));
    tickets->kept[tickets->count++] = ticket;
    pthread_mutex_unlock(&tickets->lock);
    return 0;
}

struct tickets *tickets_make(SSL_CTX *context)
{
    struct tickets *tickets = calloc(1, sizeof(*tickets));

    if (!tickets || !SSL_CTX_set_app_data(context, tickets)) {
        free(tickets);
        return NULL;
    }
    pthread_mutex_init(&tickets->lock, NULL);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_set_cert_verify_callback(context, verify_chain, NULL);
    SSL_CTX_sess_set_new_cb(context, on_ticket);
    return tickets;
}

void tickets_free(struct tickets **tickets)
{
    if (!*tickets)
        return;
    for (size_t i = 0; i < (*tickets)->count; i++)
        SSL_SESSION_free((*tickets)->kept[i].session);
    pthread_mutex_destroy(&(*tickets)->lock);
    free(*tickets);
    *tickets = NULL;
}

/* Spending. */

bool tickets_offer(struct tickets *tickets, const struct origin *origin, SSL *ssl)
{
    const struct label label = label_of(origin);
    SSL_SESSION *session = NULL;

    if (!SSL_set_session_id_context(ssl, label.bytes, sizeof(label.bytes)))
        return false;
    pthread_mutex_lock(&tickets->lock);
    thin_out(tickets, &label, MAX_TICKETS_OF_ORIGIN);
    for (size_t i = tickets->count; !session && i-- > 0;) {
        if (has_label(&tickets->kept[i], &label))
            session = take(tickets, i);
    }
    pthread_mutex_unlock(&tickets->lock);

    bool offered = session && SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    return offered;
}

void tickets_forget(struct tickets *tickets, const struct origin *origin)
{
    const struct label label = label_of(origin);

    pthread_mutex_lock(&tickets->lock);
    thin_out(tickets, &label, 0);
    pthread_mutex_unlock(&tickets->lock);
}
