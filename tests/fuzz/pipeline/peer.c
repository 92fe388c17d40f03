#include "tests/fuzz/pipeline/peer.h"

#include <openssl/err.h>
#include <sys/socket.h>

#include "tests/fuzz/fuzz.h"

struct peer *peer_make(bool is_agent, int *other_end)
{
    const int room = 16 * KIB; /* little, so that a peer that does not read is soon felt */
    struct peer *peer = calloc(1, sizeof(*peer));
    int ends[2];

    REQUIRE(peer && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0 &&
            setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)) == 0);
    peer->fd = ends[0];
    *other_end = ends[1];
    peer->is_agent = is_agent;
    reader_init(&peer->sent, NULL);
    reader_init(&peer->received, is_agent ? &peer->sent : NULL);
    peer->unsent = BUF(MIB);
    peer->staged = BUF(256 * KIB);
    return peer;
}

void peer_free(struct peer *peer)
{
    fd_close(&peer->fd);
    SSL_free(peer->ssl);
    reader_free(&peer->received);
    reader_free(&peer->sent);
    buf_free(&peer->unsent);
    buf_free(&peer->staged);
    free(peer);
}

void peer_start_tls(struct peer *peer, SSL *ssl)
{
    REQUIRE(ssl && SSL_set_fd(ssl, peer->fd));
    SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    (peer->is_agent ? SSL_set_connect_state : SSL_set_accept_state)(ssl);
    peer->ssl = ssl;
}

void peer_send(struct peer *peer, struct slice bytes)
{
    buf_add(&peer->unsent, bytes);
    if (peer->is_agent)
        reader_feed(&peer->sent, bytes);
}

/* OpenSSL must not be called again after a failure, nor leave its errors for the injector. */
static ssize_t tls_result(struct peer *peer, int result)
{
    int error = SSL_get_error(peer->ssl, result);

    peer->has_failed |= error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL;
    ERR_clear_error();
    return result;
}

static bool send_some(struct peer *peer)
{
    size_t len = size_min(peer->unsent.len, peer->piece_len ? peer->piece_len : SIZE_MAX);

    if (len == 0)
        return false;
    ssize_t sent = peer->ssl ? tls_result(peer, SSL_write(peer->ssl, peer->unsent.ptr, (int)len))
                             : send(peer->fd, peer->unsent.ptr, len, MSG_NOSIGNAL);
    buf_consume(&peer->unsent, sent > 0 ? (size_t)sent : 0);
    return sent > 0;
}

static bool receive_some(struct peer *peer)
{
    static uint8_t room[64 * KIB];
    ssize_t len = peer->ssl ? tls_result(peer, SSL_read(peer->ssl, room, sizeof(room)))
                            : recv(peer->fd, room, sizeof(room), 0);

    if (len > 0)
        reader_feed(&peer->received, slice_make(room, (size_t)len));
    return len > 0;
}

static uint64_t tls_byte_count(const struct peer *peer)
{
    return peer->ssl ? BIO_number_read(SSL_get_rbio(peer->ssl)) +
                           BIO_number_written(SSL_get_wbio(peer->ssl))
                     : 0;
}

bool peer_turn(struct peer *peer)
{
    uint64_t before = tls_byte_count(peer);
    bool moved = peer->fd >= 0 && !peer->has_failed && !peer->is_deaf && receive_some(peer);

    moved |= peer->fd >= 0 && !peer->has_failed && send_some(peer);
    return moved || tls_byte_count(peer) != before;
}

void peer_close(struct peer *peer, bool cleanly)
{
    if (peer->fd < 0)
        return;
    if (!cleanly) {
        fd_close(&peer->fd);
        return;
    }
    if (peer->ssl && !peer->has_failed)
        tls_result(peer, SSL_shutdown(peer->ssl));
    shutdown(peer->fd, SHUT_WR);
}
