/* common/notify.h: telling a service manager such as systemd how the daemon stands. */
#pragma once

#define NOTIFY_READY "READY=1"
#define NOTIFY_STOPPING "STOPPING=1"

/* Sends state to $NOTIFY_SOCKET, if that is set. A failure is logged. */
void notify_manager(const char *state);
