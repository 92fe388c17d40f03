/* common/disk.h: telling that a disk is full. */
#pragma once
#include "common/base.h"

#define DISK_FULL_HINT "Free some space on that disk, then try again."

/* Whether that errno of a write means a full disk or a spent quota. */
bool disk_refused(int number);

/* The bytes that this user can add to the file system that holds path. UINT64_MAX if unknown. */
uint64_t disk_room(const char *path);
/* Whether that is next to nothing. */
bool disk_is_full(const char *path);
