/* tests/bench/load.h: the parts of the load generator. Any failure ends the program. */
#ifndef LOCUM_TESTS_BENCH_LOAD_H
#define LOCUM_TESTS_BENCH_LOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <openssl/ssl.h>

#define MAX_STREAMS 32
#define MAX_SAMPLES (1U << 22)

enum mode {
    KEEP_ALIVE,
    RECONNECT,
    RESUME,
    HTTP2
};

struct request {
    const char *authorization, *path;
    const char *body; /* NULL: a GET */
    char *http1;
    size_t http1_len;
};

struct load {
    enum mode mode;
    uint16_t port;
    const char *host;
    const char *proxy_login; /* NULL: no CONNECT */
    SSL_CTX *tls;            /* NULL: plain HTTP */
    size_t streams;          /* on each HTTP/2 connection */
    struct request *requests;
    size_t request_count, next_request;
    uint64_t deadline_ns;
    size_t unanswered;
    uint64_t answered, body_bytes, resumed;
    uint64_t latencies_ns[MAX_SAMPLES];
};

struct wire {
    int fd;
    enum {
        WIRE_CLOSED,
        WIRE_TUNNELLING,
        WIRE_SHAKING_HANDS,
        WIRE_READY
    } state;
    SSL *tls;
    SSL_SESSION *session; /* the last connection's */
    size_t answer_len;
    char answer[512]; /* to CONNECT */
};

struct connection {
    struct load *load;
    struct wire wire;
    struct nghttp2_session *http2;
    uint64_t sent_ns;
    bool sent, in_body;
    size_t body_left;
    size_t head_len;
    char head[4096];
};

_Noreturn void die(const char *problem, const char *detail);
uint64_t now_ns(void);
const struct request *next_request(struct load *load);
/* Counts an answer, and says whether there is time for another request. */
bool count_answer(struct load *load, uint64_t sent_ns);

SSL_CTX *wire_context(const char *ca_file, enum mode mode);
/* Dials if it is closed, and goes on until it must wait. True once it is ready for requests. */
bool wire_advance(struct wire *wire, struct load *load);
/* 0 when nothing more has arrived. */
size_t wire_read(struct wire *wire, char *out, size_t room);
void wire_write(struct wire *wire, const void *data, size_t len);
void wire_close(struct wire *wire);

void http1_start(struct connection *connection);
void http1_readable(struct connection *connection);
void http2_start(struct connection *connection);
void http2_readable(struct connection *connection);

#endif
