#include "injector/net/conn.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "injector/net/conn_buffers.h"
#include "injector/net/conn_outer.h"
#include "injector/net/conn_tls.h"

#define CONGESTED_AT (96 * KIB)
/* Owners stop at CONGESTED_AT, and may then still write one buffered body or message. */
#define OUTGOING_MAX (12 * MIB)
#define UNREAD_LIMIT (CONN_UNREAD_MAX + sizeof(((struct loop *)NULL)->plain))

#define FINISH_SEND_MS (5 * MINUTE_MS)
#define LINGER_QUIET_MS (5 * SECOND_MS)
#define LINGER_MAX_MS (30 * SECOND_MS)

static void schedule(struct conn *conn)
{
    if (!conn->closed)
        loop_defer(conn->loop, &conn->settle);
}

static size_t queued(const struct conn *conn)
{
    return conn->outgoing.len + conn->staged.len + (conn->outer ? conn->outer->sealed.len : 0);
}

static struct buf *for_socket(struct conn *conn)
{
    return conn->outer ? &conn->outer->sealed : &conn->outgoing;
}

void conn_wake(struct conn *conn)
{
    conn->wake = true;
    schedule(conn);
}

void conn_fail(struct conn *conn, const char *failure)
{
    if (conn->end != CONN_BROKEN)
        conn->failure = failure;
    conn->end = CONN_BROKEN;
    conn_wake(conn);
}

void conn_evict(struct conn *conn)
{
    if (conn->closed)
        return;
    shutdown(conn->fd, SHUT_RDWR);
    conn_fail(conn, "there are too many connections");
}

static void fail_with_errno(struct conn *conn, int number)
{
    conn_fail(conn, uv_strerror(uv_translate_sys_error(number)));
}

/* Input. */

static void deliver(struct conn *conn, struct slice fresh)
{
    bool buffered = conn->unread.len > 0;

    if (buffered)
        buf_add(&conn->unread, fresh);
    if (!buf_ok(&conn->unread)) {
        conn_fail(conn, "out of memory");
        buf_clear(&conn->unread);
        fresh = S("");
    }
    conn->wake = false;
    size_t used = conn->events->on_input(conn->owner, buffered ? buf_slice(&conn->unread) : fresh);

    if (buffered)
        buf_consume(&conn->unread, used);
    else
        buf_add(&conn->unread, slice_skip(fresh, used));
    if (!buf_ok(&conn->unread))
        conn_fail(conn, "out of memory");
}

static void take_in(struct conn *conn, struct slice bytes)
{
    conn->active_ms = conn->loop->now_ms;
    deliver(conn, conn->ssl && !conn->finishing ? conn_tls_decrypt(conn, bytes) : bytes);
}

static void decrypt_unread(struct conn *conn)
{
    OWNED(buf_free) struct buf ciphertext = conn->unread;

    conn->unread = BUF(UNREAD_LIMIT);
    conn->unread_is_ciphertext = false;
    for (struct slice rest = buf_slice(&ciphertext); rest.len && !conn->closed;) {
        take_in(conn, slice_head(rest, LOOP_READ_SIZE));
        rest = slice_skip(rest, LOOP_READ_SIZE);
    }
}

static bool wants_input(const struct conn *conn)
{
    return conn->end == CONN_OPEN && !conn->connecting && conn->unread.len < CONN_UNREAD_MAX;
}

static void note_end(struct conn *conn)
{
    conn->active_ms = conn->loop->now_ms;
    conn->end = conn->ssl ? CONN_CLOSED_RAGGED : CONN_CLOSED;
    conn_wake(conn);
}

static void take_in_through_outer(struct conn *conn, struct slice ciphertext)
{
    bool has_ended = false;

    take_in(conn, conn_outer_decrypt(conn, ciphertext, &has_ended));
    if (has_ended && conn->end == CONN_OPEN)
        note_end(conn);
}

/* One read a turn: the poll is level-triggered, so there is no need to read until it would block.
 */
static void receive(struct conn *conn)
{
    /* Not left to settle(): one turn may read thousands of connections before any settles. */
    conn_buffers_keep(conn);

    /* Each layer of TLS decrypts from one of the loop's two buffers into the other. */
    bool has_outer = conn->outer && !conn->finishing;
    uint8_t *room = has_outer ? conn->loop->plain : conn->loop->wire;
    ssize_t len = recv(conn->fd, room, has_outer ? CONN_OUTER_READ_SIZE : LOOP_READ_SIZE, 0);
    int number = errno;

    /* A thread can stall at any point. The lease must still hold after these bytes came. */
    loop_update_time(conn->loop);
    if (len > 0) {
        if (has_outer)
            take_in_through_outer(conn, slice_make(room, (size_t)len));
        else
            take_in(conn, slice_make(room, (size_t)len));
    } else if (len == 0) {
        note_end(conn);
    } else if (number != EAGAIN && number != EINTR) {
        fail_with_errno(conn, number);
    }
}

static void finish_connecting(struct conn *conn)
{
    int number = 0;
    socklen_t size = sizeof(number);

    if (getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &number, &size) != 0)
        number = errno;
    if (number != 0)
        fail_with_errno(conn, number);
    conn->connecting = false;
    conn->wake = true;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct conn *conn = CONTAINER_OF(poll, struct conn, poll);

    if (status < 0) {
        /* libuv has stopped watching. What the peer sent before the error can still be read. */
        conn->watching = 0;
        events = UV_READABLE;
    }
    if (conn->connecting)
        finish_connecting(conn);
    else if ((events & UV_READABLE) && wants_input(conn) && !conn->unread_is_ciphertext)
        receive(conn);
    schedule(conn);
}

/* Output. */

void conn_write(struct conn *conn, struct slice bytes)
{
    if (conn->unwritable || conn->shutting || conn->closed)
        return;
    if (conn->ssl)
        conn_tls_write(conn, bytes);
    else
        buf_add(&conn->outgoing, bytes);
    schedule(conn);
}

bool conn_is_congested(struct conn *conn)
{
    bool congested = queued(conn) >= CONGESTED_AT;
    conn->was_congested |= congested;
    return congested;
}

static void give_up_sending(struct conn *conn)
{
    /* A peer that closed early may still have answered, so reading goes on. */
    conn->unwritable = true;
    buf_clear(&conn->outgoing);
    buf_clear(for_socket(conn));
    conn_wake(conn);
}

static void send_outgoing(struct conn *conn)
{
    struct buf *ready = for_socket(conn);

    if (conn->ssl)
        conn_tls_flush(conn);
    if (conn->outer && buf_ok(&conn->outgoing))
        conn_outer_seal(conn);
    if (!buf_ok(&conn->outgoing) || !buf_ok(ready)) {
        conn_fail(conn, "out of memory");
        give_up_sending(conn);
    }
    if (ready->len == 0 || conn->connecting)
        return;

    ssize_t len = send(conn->fd, ready->ptr, ready->len, MSG_NOSIGNAL);
    if (len > 0) {
        buf_consume(ready, (size_t)len);
        conn->active_ms = conn->loop->now_ms;
    } else if (errno != EAGAIN && errno != EINTR) {
        give_up_sending(conn);
    }
}

static void watch(struct conn *conn)
{
    int wanted = (wants_input(conn) ? UV_READABLE : 0) |
                 (conn->connecting || for_socket(conn)->len > 0 ? UV_WRITABLE : 0);

    if (wanted == conn->watching)
        return;
    conn->watching = wanted;
    if ((wanted ? uv_poll_start(&conn->poll, wanted, on_poll) : uv_poll_stop(&conn->poll)) != 0)
        conn_fail(conn, "cannot watch the socket");
}

static void settle_when_sent(struct conn *conn)
{
    if (conn->shutting && conn->shut_at_ms == 0 && !conn->reset_when_sent) {
        shutdown(conn->fd, SHUT_WR);
        conn->shut_at_ms = conn->loop->now_ms;
    }
    if (conn->reset_when_sent)
        conn_reset(conn);
    else if (conn->finishing && (conn->end != CONN_OPEN || conn->unwritable))
        conn_close(conn);
    else if (conn->was_congested && conn->events->on_drain) {
        conn->was_congested = false;
        conn->events->on_drain(conn->owner);
    }
}

static void settle(struct task *task)
{
    struct conn *conn = CONTAINER_OF(task, struct conn, settle);

    conn_buffers_keep(conn);
    if (conn->unread_is_ciphertext)
        decrypt_unread(conn);
    if (conn->wake && !conn->closed)
        deliver(conn, S(""));
    if (!conn->closed)
        send_outgoing(conn);
    if (!conn->closed && queued(conn) == 0)
        settle_when_sent(conn);
    if (!conn->closed)
        watch(conn);
}

/* Life cycle. */

static void on_tick(struct ticker *ticker)
{
    struct conn *conn = CONTAINER_OF(ticker, struct conn, ticker);

    if (conn->loop->now_ms - conn->active_ms >= LOOP_TICK_MS)
        conn_buffers_shed(conn);
    conn->events->on_tick(conn->owner);
}

bool conn_any_unsent(struct loop *loop)
{
    LIST_EACH (member, &loop->tickers) {
        struct ticker *ticker = CONTAINER_OF(member, struct ticker, link);

        if (ticker->tick == on_tick && queued(CONTAINER_OF(ticker, struct conn, ticker)) > 0)
            return true;
    }
    return false;
}

struct conn *conn_accept(struct loop *loop, int fd)
{
    struct conn *conn = calloc(1, sizeof(*conn));
    int on = 1;

    if (!conn || uv_poll_init_socket(&loop->uv, &conn->poll, fd) != 0) {
        free(conn);
        close(fd);
        errno = ENOMEM;
        return NULL;
    }
    /* Either may fail on a socket that is already dead, as the next read will show. */
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));

    conn->loop = loop;
    conn->fd = fd;
    conn->active_ms = loop->now_ms;
    conn->unread = BUF(UNREAD_LIMIT);
    conn->staged = BUF(16 * KIB);
    conn->outgoing = BUF(OUTGOING_MAX);
    list_init(&conn->buffered);
    loop->conn_count++;
    task_init(&conn->settle, settle);
    ticker_start(loop, &conn->ticker, on_tick);
    schedule(conn);
    return conn;
}

struct conn *conn_connect(struct loop *loop, const struct address *address)
{
    struct sockaddr_storage target;
    socklen_t size = address_to_socket(address, &target);
    int fd = socket(target.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return NULL;
    if (connect(fd, (struct sockaddr *)&target, size) != 0 && errno != EINPROGRESS) {
        int number = errno;
        close(fd);
        errno = number;
        return NULL;
    }
    struct conn *conn = conn_accept(loop, fd);
    if (conn)
        conn->connecting = true;
    return conn;
}

void conn_set_owner(struct conn *conn, const struct conn_events *events, void *owner)
{
    conn->events = events;
    conn->owner = owner;
    if (!conn->connecting)
        conn_wake(conn);
}

void conn_start_tls(struct conn *conn, SSL *ssl)
{
    conn->ssl = ssl;
    conn->handshaking = conn->unread_is_ciphertext = true;
    conn_tls_attach(conn);
    schedule(conn);
}

void conn_start_outer_tls(struct conn *conn, SSL *ssl)
{
    conn->outer = conn_outer_make(ssl);
    conn->outer_handshaking = true;
    if (!conn->outer)
        conn_fail(conn, "out of memory");
}

void conn_shutdown(struct conn *conn)
{
    if (conn->outer && !conn->shutting)
        conn->outer->owes_close_notify = true;
    if (conn->ssl && !conn->shutting)
        conn_tls_notify_close(conn);
    conn->shutting = true;
    schedule(conn);
}

static size_t discard_input(void *owner, struct slice bytes)
{
    (void)owner;
    return bytes.len;
}

static void limit_lingering(void *owner)
{
    struct conn *conn = owner;
    int64_t now = conn->loop->now_ms, quiet = now - conn->active_ms;

    if (conn->shut_at_ms == 0 && quiet > FINISH_SEND_MS)
        conn_reset(conn);
    else if (conn->loop->stopping || (conn->shut_at_ms && (quiet > LINGER_QUIET_MS ||
                                                           now - conn->shut_at_ms > LINGER_MAX_MS)))
        conn_close(conn);
}

void conn_finish(struct conn *conn, enum conn_farewell farewell)
{
    static const struct conn_events lingering = { .on_input = discard_input,
                                                  .on_tick = limit_lingering };

    if (farewell == FAREWELL_CLEAN)
        conn_shutdown(conn);
    conn->shutting = conn->finishing = true;
    conn->reset_when_sent = farewell == FAREWELL_RESET;
    conn->active_ms = conn->loop->now_ms;
    conn_set_owner(conn, &lingering, conn);
}

static void on_closed(uv_handle_t *handle)
{
    struct conn *conn = CONTAINER_OF(handle, struct conn, poll);

    if (conn->on_freed)
        conn->on_freed(conn->freed_context);
    conn_buffers_shed(conn);
    conn->loop->conn_count--;
    SSL_free(conn->ssl);
    conn_outer_free(&conn->outer);
    buf_free(&conn->unread);
    buf_free(&conn->staged);
    buf_free(&conn->outgoing);
    free(conn);
}

void conn_close(struct conn *conn)
{
    if (conn->closed)
        return;
    conn->closed = true;
    task_cancel(&conn->settle);
    ticker_stop(&conn->ticker);
    uv_close((uv_handle_t *)&conn->poll, on_closed);
    fd_close(&conn->fd);
}

void conn_reset(struct conn *conn)
{
    const struct linger at_once = { .l_onoff = 1 };

    if (!conn->closed)
        setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    conn_close(conn);
}
