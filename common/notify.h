/* common/notify.h: telling a service manager such as systemd how the daemon stands. */
#pragma once

#define NOTIFY_READY "READY=1"
#define NOTIFY_STOPPING "STOPPING=1"

/* Sends state to $NOTIFY_SOCKET, if that is set. A failure is logged. */
void notify_manager(const char *state);

/* The same in two steps. Caller closes the descriptor, which is -1 if there is nobody to tell. */
int notify_open(void);
void notify_send(int fd, const char *state);
