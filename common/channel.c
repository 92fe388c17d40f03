#include "common/channel.h"

#include <errno.h>
#include <sys/socket.h>

union attachment {
    struct cmsghdr header;
    uint8_t room[CMSG_SPACE(sizeof(int))];
};

/* With no room for the padding, the kernel drops any descriptor after the first. */
static struct msghdr make_packet(struct iovec *bytes, union attachment *attachment)
{
    *attachment = (union attachment){ .room = { 0 } };
    return (struct msghdr){ .msg_iov = bytes,
                            .msg_iovlen = 1,
                            .msg_control = attachment,
                            .msg_controllen = CMSG_LEN(sizeof(int)) };
}

bool channel_make(int ends[2], struct err *err)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ||
           fail_errno(err, "cannot make a socket pair");
}

bool channel_pass(int channel, int fd)
{
    union attachment attachment;
    struct iovec byte = { &(char){ 0 }, 1 };
    struct msghdr packet = make_packet(&byte, &attachment);

    attachment.header.cmsg_level = SOL_SOCKET;
    attachment.header.cmsg_type = SCM_RIGHTS;
    attachment.header.cmsg_len = CMSG_LEN(sizeof(int));
    memcpy(attachment.room + CMSG_LEN(0), &fd, sizeof(int));
    return sendmsg(channel, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

int channel_dial(int channel)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    if (!channel_pass(channel, ends[1]))
        fd_close(&ends[0]);
    fd_close(&ends[1]);
    return ends[0];
}

bool channel_accept(int channel, int *out)
{
    union attachment attachment;
    struct iovec byte = { &(char){ 0 }, 1 };
    struct msghdr packet = make_packet(&byte, &attachment);
    ssize_t len = recvmsg(channel, &packet, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *header = &attachment.header;

    *out = -1;
    if (len < 0)
        return errno == EINTR || errno == ENOMEM;
    if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(out, attachment.room + CMSG_LEN(0), sizeof(int));
    if (len == 0)
        fd_close(out);
    return len > 0;
}
