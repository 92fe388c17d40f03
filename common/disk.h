/* common/disk.h: telling that a disk is full. */
#pragma once
#include "common/base.h"

#define DISK_FULL_HINT "Free some space on that disk, then try again."

/* Whether that errno of a write means a full disk or a spent quota. */
bool disk_refused(int number);

/* Whether the file system that holds path has next to no room for this user. False if it does not
 * say. */
bool disk_is_full(const char *path);
