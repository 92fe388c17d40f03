/* clients/run/stubs.h: writing a token's stub files (docs/stubs.md). */
#pragma once
#include "common/environment.h"
#include "common/paths.h"
#include "common/stubs.h"

/* Writes one of a token's files at its path beneath the open folder, in place of any that is there.
 * It follows no link, since an agent may have had the folder. Allocates nothing; sets errno. */
MUST_USE bool stub_write(int folder, const json_t *file);

struct stubs_folder {
    char *path; /* NULL: there is none */
    int lock;
};

/* For a run with no sandbox: writes the files to a new private folder, and sets their variables.
 * Removes the folders of runs that were killed. Call stubs_remove whatever the result. */
MUST_USE bool stubs_lay_out(const json_t *token, struct environment *environment,
                            struct stubs_folder *folder, struct err *err);

/* With whatever the command has added. */
void stubs_remove(struct stubs_folder *folder);

/* Writes the files to a folder that the user named. It must be new, empty, or from an earlier
 * call, so that no real login is overwritten. */
MUST_USE bool stubs_export(const json_t *token, const char *folder, struct err *err);
