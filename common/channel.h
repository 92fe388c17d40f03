/* common/channel.h: making connections to another process without a socket that has a name.
 * The caller makes a socket pair and passes one end, so it needs no right to connect anywhere.
 * Any thread. */
#pragma once
#include "common/err.h"

/* One end is for dialling, the other for accepting. Caller closes both. */
MUST_USE bool channel_make(int ends[2], struct err *err);

/* A blocking stream socket, or -1 with errno set. It does not wait to be accepted. */
MUST_USE int channel_dial(int channel);

/* Has the other side accept a copy of fd. It does not wait either. */
MUST_USE bool channel_pass(int channel, int fd);

/* Waits for the next connection. False once the channel is closed or shut down. Otherwise the
 * caller closes *out, which is -1 if the connection was lost, as for want of descriptors. */
MUST_USE bool channel_accept(int channel, int *out);
