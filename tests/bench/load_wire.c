/* tests/bench/load_wire.c: one connection to loopback, through CONNECT and TLS if asked. */
#include "tests/bench/load.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

SSL_CTX *wire_context(const char *ca_file, enum mode mode)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());

    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set1_groups_list(context, "X25519") ||
        !SSL_CTX_load_verify_file(context, ca_file) ||
        (mode == HTTP2 && SSL_CTX_set_alpn_protos(context, (const uint8_t *)"\2h2", 3) != 0))
        die("cannot set up TLS with ", ca_file);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static int dial(uint16_t port)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0)
        die("cannot connect: ", strerror(errno));
    return fd;
}

static void send_connect(struct wire *wire, const struct load *load)
{
    wire->answer_len = 0;
    if (dprintf(wire->fd,
                "CONNECT %s:443 HTTP/1.1\r\nHost: %s:443\r\nProxy-Authorization: %s\r\n\r\n",
                load->host, load->host, load->proxy_login) < 0)
        die("cannot send CONNECT", "");
}

/* The client speaks next, so all that arrives is the answer. */
static bool read_connect_answer(struct wire *wire)
{
    size_t room = sizeof(wire->answer) - 1 - wire->answer_len;

    wire->answer_len += wire_read(wire, wire->answer + wire->answer_len, room);
    wire->answer[wire->answer_len] = '\0';
    if (strstr(wire->answer, "\r\n\r\n") == NULL)
        return false;
    if (strncmp(wire->answer, "HTTP/1.1 200", 12) != 0)
        die("CONNECT was refused: ", wire->answer);
    return true;
}

static bool shake_hands(struct wire *wire, struct load *load)
{
    if (wire->tls == NULL) {
        wire->tls = SSL_new(load->tls);
        if (wire->tls == NULL || !SSL_set_fd(wire->tls, wire->fd) ||
            !SSL_set_tlsext_host_name(wire->tls, load->host) ||
            !SSL_set1_host(wire->tls, load->host) ||
            (load->mode == RESUME && !SSL_set_session(wire->tls, wire->session)))
            die("cannot set up TLS with ", load->host);
    }
    int result = SSL_connect(wire->tls);
    if (result != 1 && SSL_get_error(wire->tls, result) != SSL_ERROR_WANT_READ)
        die("no TLS session with ", load->host);
    if (result == 1 && SSL_session_reused(wire->tls))
        load->resumed++;
    return result == 1;
}

bool wire_advance(struct wire *wire, struct load *load)
{
    if (wire->state == WIRE_CLOSED) {
        wire->fd = dial(load->port);
        wire->state = load->proxy_login != NULL ? WIRE_TUNNELLING : WIRE_SHAKING_HANDS;
        if (wire->state == WIRE_TUNNELLING)
            send_connect(wire, load);
    }
    if (wire->state == WIRE_TUNNELLING && read_connect_answer(wire))
        wire->state = WIRE_SHAKING_HANDS;
    if (wire->state == WIRE_SHAKING_HANDS && (load->tls == NULL || shake_hands(wire, load)))
        wire->state = WIRE_READY;
    return wire->state == WIRE_READY;
}

size_t wire_read(struct wire *wire, char *out, size_t room)
{
    size_t len;

    if (wire->tls == NULL) {
        ssize_t got = read(wire->fd, out, room);
        if (got == 0 || (got < 0 && errno != EAGAIN))
            die("a connection ended", "");
        return got < 0 ? 0 : (size_t)got;
    }
    if (SSL_read_ex(wire->tls, out, room, &len))
        return len;
    if (SSL_get_error(wire->tls, 0) != SSL_ERROR_WANT_READ)
        die("a connection ended", "");
    return 0;
}

/* Requests are small and wait for their answers, so the socket's buffer always has room. */
void wire_write(struct wire *wire, const void *data, size_t len)
{
    size_t written;

    if (wire->tls != NULL ? !SSL_write_ex(wire->tls, data, len, &written)
                          : write(wire->fd, data, len) != (ssize_t)len)
        die("cannot send a request", "");
}

void wire_close(struct wire *wire)
{
    if (wire->state == WIRE_CLOSED)
        return;
    if (wire->tls != NULL) {
        /* OpenSSL resumes only a session that was shut down. */
        (void)SSL_shutdown(wire->tls);
        SSL_SESSION_free(wire->session);
        wire->session = SSL_get1_session(wire->tls);
        SSL_free(wire->tls);
        wire->tls = NULL;
    }
    close(wire->fd);
    wire->fd = -1;
    wire->state = WIRE_CLOSED;
}
