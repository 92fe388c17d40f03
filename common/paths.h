/* common/paths.h: where Locum keeps its files: under $LOCUM_HOME, in the XDG folders, or in
 * the system's folders for a service's user. */
#pragma once
#include "common/arena.h"
#include "common/err.h"

/* Exists once the system's broker has been started. */
#define SERVICE_RUN_DIR "/run/locum"
/* The system's remote injector takes sandboxes here, from this group. */
#define SERVICE_INJECTOR_RUN_DIR "/run/locum-injector"
#define SERVICE_RUN_GROUP "locum-run"

/* Each is absolute, and need not exist. */
struct paths {
    const char *service; /* no path: the name of the service whose files these are, or NULL */
    const char *config_dir, *config_file, *key_file;
    const char *data_dir, *store_file, *spool_dir, *open_runs_dir;
    const char *state_dir, *ca_file, *log_file;
    const char *run_dir, *admin_socket, *run_socket, *lock_file;
    struct arena arena;
};

/* Reads the environment and creates nothing. Call paths_free whatever the result. */
MUST_USE bool paths_find(struct paths *out, struct err *err);
void paths_free(struct paths *paths);

/* Makes the folders that are missing, and refuses a socket folder that others could write to. */
MUST_USE bool paths_create(const struct paths *paths, struct err *err);

/* path, taken from base if it is relative; from the working folder if base is NULL.
 * *out lives in arena. */
MUST_USE bool path_absolute(const char *path, const char *base, struct arena *arena,
                            const char **out, struct err *err);
