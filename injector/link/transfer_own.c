/* Exchanges with the broker that started this injector, over connections passed down a channel.
 * libcurl 7.88 cannot be handed a connected socket, and little HTTP is needed: the broker gives the
 * length of every answer. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/channel.h"
#include "common/clock.h"
#include "injector/errors.h"
#include "injector/link/transfer.h"

#define HEAD_MAX_SIZE (4 * KIB)

struct own_transfer {
    struct transfer base;
    const struct link_target *target;
    int connection; /* -1 until one is needed */
    int alarm;      /* readable once it is cancelled */
    int64_t deadline_ms;
};

static struct own_transfer *own_of(struct transfer *transfer)
{
    return CONTAINER_OF(transfer, struct own_transfer, base);
}

/* These set errno on failure. */

static bool await(const struct own_transfer *own, short events)
{
    struct pollfd fds[] = { { own->alarm, POLLIN, 0 }, { own->connection, events, 0 } };

    for (int64_t left_ms = 0; (left_ms = own->deadline_ms - clock_steady_ms()) > 0;) {
        int ready = poll(fds, COUNT(fds), left_ms < INT_MAX ? (int)left_ms : INT_MAX);

        if (ready > 0) {
            errno = ECANCELED;
            return !fds[0].revents;
        }
        if (ready < 0 && errno != EINTR)
            return false;
    }
    errno = ETIMEDOUT;
    return false;
}

/* An idle connection has something to read only if it has ended. */
static bool connect_if_need_be(struct own_transfer *own)
{
    if (own->connection >= 0 && poll(&(struct pollfd){ own->connection, POLLIN, 0 }, 1, 0) != 0)
        fd_close(&own->connection);
    if (own->connection < 0)
        own->connection = channel_dial(own->target->channel);
    return own->connection >= 0;
}

static bool send_all(const struct own_transfer *own, struct slice head, struct slice body)
{
    while (head.len + body.len > 0) {
        struct iovec parts[] = { { (void *)head.ptr, head.len }, { (void *)body.ptr, body.len } };
        const struct msghdr message = { .msg_iov = parts, .msg_iovlen = COUNT(parts) };
        ssize_t sent = sendmsg(own->connection, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent < 0 && (errno != EAGAIN || !await(own, POLLOUT)))
            return false;
        if (sent > 0) {
            size_t of_head = size_min((size_t)sent, head.len);

            head = slice_skip(head, of_head);
            body = slice_skip(body, (size_t)sent - of_head);
        }
    }
    return true;
}

static bool receive_some(const struct own_transfer *own, size_t most, struct buf *out)
{
    uint8_t *room = most ? buf_reserve(out, most) : NULL;

    errno = most ? ENOMEM : EPROTO;
    if (!room || !await(own, POLLIN))
        return false;

    ssize_t len = recv(own->connection, room, most, MSG_DONTWAIT);
    if (len == 0)
        errno = ECONNRESET;
    if (len > 0)
        out->len += (size_t)len;
    return len > 0;
}

static bool parse_head(struct slice head, uint64_t *status, uint64_t *length)
{
    errno = EPROTO;
    if (!slice_take_prefix(&head, S("HTTP/1.1 ")) ||
        !slice_to_u64(slice_head(head, 3), 999, status))
        return false;
    while (head.len > 0) {
        struct slice line = slice_take_until(&head, '\n');

        if (slice_take_prefix_nocase(&line, S("Content-Length:")))
            return slice_to_u64(slice_trim(slice_take_until(&line, '\r')), SIZE_MAX, length);
    }
    return false;
}

static bool receive_answer(const struct own_transfer *own, long *out_status, struct buf *body)
{
    OWNED(buf_free) struct buf first = BUF(HEAD_MAX_SIZE);
    const uint8_t *gap = NULL;
    uint64_t status = 0, length = 0;

    while (!gap) {
        if (!receive_some(own, HEAD_MAX_SIZE - first.len, &first))
            return false;
        gap = memmem(first.ptr, first.len, "\r\n\r\n", 4);
    }

    size_t head_len = (size_t)(gap - first.ptr) + 4, left = 0;
    if (!parse_head(slice_make(first.ptr, head_len), &status, &length) ||
        __builtin_sub_overflow(length, first.len - head_len, &left))
        return false;
    buf_add(body, slice_skip(buf_slice(&first), head_len));
    for (size_t end = body->len + left; body->len != end;) {
        if (!receive_some(own, end - body->len, body))
            return false;
    }
    *out_status = (long)status;
    errno = ENOMEM;
    return buf_ok(body);
}

static bool run(struct transfer *transfer, struct attempt *attempt, struct buf *received,
                struct err *err)
{
    struct own_transfer *own = own_of(transfer);
    OWNED(buf_free) struct buf head = BUF(HEAD_MAX_SIZE);

    buf_printf(&head,
               "POST /link/v1/%s HTTP/1.1\r\nHost: broker\r\n%s\r\nContent-Type: application/%s\r\n"
               "Content-Length: %zu\r\n\r\n",
               attempt->route, own->target->login, attempt->is_json ? "json" : "octet-stream",
               attempt->body.len);
    if (!buf_ok(&head))
        return fail_memory(err);
    own->deadline_ms = clock_steady_ms() + attempt->timeout_ms;
    errno = ECANCELED;
    attempt->was_sent = !transfer_is_cancelled(transfer) && connect_if_need_be(own);
    if (attempt->was_sent && send_all(own, buf_slice(&head), attempt->body) &&
        receive_answer(own, &attempt->status, received))
        return true;
    err_set(err, &ERR_BROKER_UNAVAILABLE, "the broker does not answer: %s", strerror(errno));
    fd_close(&own->connection);
    return false;
}

static void rest(struct transfer *transfer, int64_t ms)
{
    poll(&(struct pollfd){ own_of(transfer)->alarm, POLLIN, 0 }, 1, (int)ms);
}

static void wake(struct transfer *transfer)
{
    eventfd_write(own_of(transfer)->alarm, 1);
}

static void release(struct transfer *transfer)
{
    struct own_transfer *own = own_of(transfer);

    fd_close(&own->connection);
    fd_close(&own->alarm);
    free(own);
}

bool transfer_open_own(const struct link_target *target, struct transfer **out, struct err *err)
{
    static const struct transfer_methods methods = { run, rest, wake, release };
    struct own_transfer *own = calloc(1, sizeof(*own));

    if (!own)
        return fail_memory(err);
    *out = &own->base;
    own->base.methods = &methods;
    own->target = target;
    own->connection = -1;
    own->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return own->alarm >= 0 || fail_errno(err, "cannot make an event's descriptor");
}
