#include "common/disk.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LEAST_ROOM MIB

bool disk_refused(int number)
{
    return number == ENOSPC || number == EDQUOT;
}

uint64_t disk_room(const char *path)
{
    struct statvfs disk;
    uint64_t room = 0;

    if (statvfs(path, &disk) != 0 || disk.f_blocks == 0 ||
        __builtin_mul_overflow(geteuid() == 0 ? disk.f_bfree : disk.f_bavail, disk.f_frsize, &room))
        return UINT64_MAX;
    return room;
}

bool disk_is_full(const char *path)
{
    return disk_room(path) < LEAST_ROOM;
}
