#include "store/reserve.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/clock.h"
#include "common/disk.h"

#define RESERVE_SIZE ((sqlite3_int64)(2 * MIB))
#define GROWTH_STEP ((sqlite3_int64)(256 * KIB))
#define AMPLE_ROOM (32 * MIB) /* for a log at its longest, and a checkpoint of it */
#define REFUSAL_STANDS_MS (2 * SECOND_MS)

/* It lies behind the system's own file object, whose methods it stands in for. */
struct log {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *plain;
    sqlite3_int64 size; /* 0 if not known. Forgotten at each commit: others can truncate it. */
    enum store_reserve share;
    bool may_lack_room; /* it has grown since the disk was last seen to have plenty */
};

static sqlite3_vfs vfs, *system_vfs;
static _Atomic int64_t refusal_ends_ms;

static int log_offset(void)
{
    const int alignment = _Alignof(struct log);

    return (system_vfs->szOsFile + alignment - 1) / alignment * alignment;
}

static struct log *log_of(sqlite3_file *file)
{
    return (struct log *)((char *)file + log_offset());
}

static int write_plainly(sqlite3_file *file, const void *bytes, int len, sqlite3_int64 offset)
{
    int status = log_of(file)->plain->xWrite(file, bytes, len, offset);

    return status == SQLITE_IOERR_WRITE && disk_refused(errno) ? SQLITE_FULL : status;
}

/* With zeros, at which SQLite stops reading a log. */
static int lengthen(sqlite3_file *file, sqlite3_int64 needed)
{
    static const char zeros[16 * KIB];
    struct log *log = log_of(file);
    int status = log->size < needed ? log->plain->xFileSize(file, &log->size) : SQLITE_OK;

    if (log->size >= needed)
        return status;
    log->may_lack_room = true;
    while (status == SQLITE_OK && log->size < needed + GROWTH_STEP) {
        status = write_plainly(file, zeros, sizeof(zeros), log->size);
        if (status == SQLITE_OK)
            log->size += (sqlite3_int64)sizeof(zeros);
    }
    return log->size >= needed ? SQLITE_OK : status;
}

static int write_log(sqlite3_file *file, const void *bytes, int len, sqlite3_int64 offset)
{
    static const sqlite3_int64 must_leave[] = { [STORE_RESERVE_NONE] = RESERVE_SIZE,
                                                [STORE_RESERVE_HALF] = RESERVE_SIZE / 2,
                                                [STORE_RESERVE_ALL] = 0 };
    int status = lengthen(file, offset + len + must_leave[log_of(file)->share]);

    if (status == SQLITE_OK)
        status = write_plainly(file, bytes, len, offset);
    if (status == SQLITE_FULL)
        atomic_store(&refusal_ends_ms, clock_steady_ms() + REFUSAL_STANDS_MS);
    return status;
}

static int sync_log(sqlite3_file *file, int flags)
{
    log_of(file)->size = 0;
    return log_of(file)->plain->xSync(file, flags);
}

static int truncate_log(sqlite3_file *file, sqlite3_int64 size)
{
    log_of(file)->size = 0;
    return log_of(file)->plain->xTruncate(file, size);
}

static int open_file(sqlite3_vfs *self, const char *name, sqlite3_file *file, int flags, int *got)
{
    int status = system_vfs->xOpen(system_vfs, name, file, flags, got);
    struct log *log = log_of(file);

    (void)self;
    if (status != SQLITE_OK || !(flags & SQLITE_OPEN_WAL))
        return status;
    *log = (struct log){ .methods = *file->pMethods, .plain = file->pMethods };
    log->methods.xWrite = write_log;
    log->methods.xSync = sync_log;
    log->methods.xTruncate = truncate_log;
    file->pMethods = &log->methods;
    return SQLITE_OK;
}

/* If this fails, so does opening, for want of the VFS. */
static void register_vfs(void)
{
    system_vfs = sqlite3_vfs_find(NULL);
    if (!system_vfs)
        return;
    vfs = *system_vfs;
    vfs.zName = "locum-reserve";
    vfs.szOsFile = log_offset() + (int)sizeof(struct log);
    vfs.xOpen = open_file;
    sqlite3_vfs_register(&vfs, 0);
}

const char *reserve_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_vfs);
    return "locum-reserve";
}

/* NULL unless it is a writer with its log open. */
static sqlite3_file *find_log(sqlite3 *writer)
{
    sqlite3_file *file = NULL;

    sqlite3_file_control(writer, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&file);
    return file && file->pMethods && file->pMethods->xWrite == write_log ? file : NULL;
}

void reserve_claim(sqlite3 *writer)
{
    sqlite3_file *file = find_log(writer);

    if (file)
        lengthen(file, RESERVE_SIZE);
}

void reserve_curb_log(sqlite3 *writer)
{
    sqlite3_file *file = find_log(writer);

    if (!file || !log_of(file)->may_lack_room)
        return;
    log_of(file)->may_lack_room = disk_room(sqlite3_db_filename(writer, "main")) < AMPLE_ROOM;
    if (log_of(file)->may_lack_room)
        sqlite3_wal_checkpoint(writer, "main");
}

void reserve_allow(sqlite3 *writer, enum store_reserve share)
{
    sqlite3_file *file = find_log(writer);

    if (file)
        log_of(file)->share = share;
}

enum store_reserve reserve_allowed(sqlite3 *writer)
{
    sqlite3_file *file = find_log(writer);

    return file ? log_of(file)->share : STORE_RESERVE_NONE;
}

bool reserve_lately_refused(void)
{
    return clock_steady_ms() < atomic_load(&refusal_ends_ms);
}
