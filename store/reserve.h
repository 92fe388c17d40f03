/* store/reserve.h: disk space that is kept for revocations. A part of db_sqlite.c.
 *
 * A commit needs room only in the write-ahead log. So that file is kept longer than its contents,
 * and a write that would come too near its end must lengthen it or fail. Nothing else can take that
 * room, as it could if it were a spare file to be removed in time of need. */
#pragma once
#include <sqlite3.h>

#include "store/store.h"

/* The name of the VFS to open a writer with. */
const char *reserve_vfs(void);

/* Sets the room aside now, if there is any, and not at the next write. */
void reserve_claim(sqlite3 *writer);

/* After a commit. Where room is short, has the log start over rather than take what is left:
 * with none for a checkpoint, it would never shrink. */
void reserve_curb_log(sqlite3 *writer);

/* How much of that room its writes may use. */
void reserve_allow(sqlite3 *writer, enum store_reserve share);
enum store_reserve reserve_allowed(sqlite3 *writer);

/* Whether any write has found no room in the last seconds. Any thread. */
bool reserve_lately_refused(void);
