#include "common/disk.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LEAST_ROOM MIB

bool disk_refused(int number)
{
    return number == ENOSPC || number == EDQUOT;
}

bool disk_is_full(const char *path)
{
    struct statvfs disk;

    if (statvfs(path, &disk) != 0 || disk.f_blocks == 0 || disk.f_frsize == 0)
        return false;
    return (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) < LEAST_ROOM / disk.f_frsize;
}
