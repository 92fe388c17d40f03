#include "injector/net/tls_pipes.h"

#include <pthread.h>

static int read_incoming(BIO *bio, char *out, size_t size, size_t *done)
{
    struct tls_pipes *pipes = BIO_get_data(bio);

    BIO_clear_retry_flags(bio);
    *done = size_min(size, pipes->in.len);
    if (*done == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, pipes->in.ptr, *done);
    pipes->in = slice_skip(pipes->in, *done);
    return 1;
}

static int write_outgoing(BIO *bio, const char *bytes, size_t len, size_t *done)
{
    struct tls_pipes *pipes = BIO_get_data(bio);

    buf_add(pipes->out, slice_make(bytes, len));
    *done = len;
    return buf_ok(pipes->out);
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *buffer_method;

static void make_buffer_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "connection buffers");

    if (method && BIO_meth_set_read_ex(method, read_incoming) &&
        BIO_meth_set_write_ex(method, write_outgoing) && BIO_meth_set_ctrl(method, control))
        buffer_method = method;
    else
        BIO_meth_free(method);
}

bool tls_pipes_attach(struct tls_pipes *pipes, SSL *ssl)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_buffer_method);
    BIO *bio = buffer_method ? BIO_new(buffer_method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, pipes);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return true;
}
