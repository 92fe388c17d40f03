#include "common/paths.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"

/* NULL if folder is, so that a run of joins needs one check. */
static const char *join(struct arena *arena, const char *folder, const char *name)
{
    OWNED(buf_free) struct buf path = BUF(PATH_MAX - 1);

    if (!folder)
        return NULL;
    buf_add_string(&path, folder);
    if (!slice_ends(buf_slice(&path), S("/")))
        buf_add_byte(&path, '/');
    buf_add_string(&path, name);
    return buf_ok(&path) ? arena_string(arena, buf_slice(&path)) : NULL;
}

bool path_absolute(const char *path, const char *base, struct arena *arena, const char **out,
                   struct err *err)
{
    char working[PATH_MAX];

    if (path[0] == '\0')
        return fail(err, &ERR_INVALID, "the path is empty");
    if (path[0] != '/' && !base) {
        base = getcwd(working, sizeof(working));
        if (!base)
            return fail_errno(err, "cannot find the working folder");
    }
    *out = path[0] == '/' ? arena_string(arena, slice_of(path)) : join(arena, base, path);
    return *out || fail(err, &ERR_INVALID, "the path is too long");
}

static const char *home_folder(void)
{
    const char *home = getenv("HOME");

    if (home && home[0] == '/')
        return home;
    const struct passwd *user = getpwuid(geteuid());
    return user && user->pw_dir[0] == '/' ? user->pw_dir : NULL;
}

/* The XDG specification says to ignore a relative path. */
static const char *xdg_folder(struct arena *arena, const char *variable, const char *otherwise)
{
    const char *base = getenv(variable);

    return base && base[0] == '/' ? join(arena, base, "locum") : otherwise;
}

/* Told by the home folder, so that `sudo -u locum locum` finds the service with nothing to set. */
static bool find_service_folders(struct paths *paths, const char *home)
{
    static const struct service {
        const char *name, *home, *config_dir, *run_dir, *key_file;
    } services[] = {
        { "locum", "/var/lib/locum", "/etc/locum", SERVICE_RUN_DIR, "/var/lib/locum-key/key" },
        { "locum-injector", "/var/lib/locum-injector", "/etc/locum-injector",
          SERVICE_INJECTOR_RUN_DIR, "/var/lib/locum-injector/injector.key" },
    };

    for (const struct service *s = services; s < services + COUNT(services); s++) {
        if (!slice_is(slice_of(home), s->home))
            continue;
        paths->service = s->name;
        paths->config_dir = s->config_dir;
        paths->data_dir = paths->state_dir = s->home;
        paths->run_dir = s->run_dir;
        paths->key_file = s->key_file;
        return true;
    }
    return false;
}

static void find_xdg_folders(struct paths *paths, const char *home)
{
    struct arena *arena = &paths->arena;

    paths->config_dir = xdg_folder(arena, "XDG_CONFIG_HOME", join(arena, home, ".config/locum"));
    paths->data_dir = xdg_folder(arena, "XDG_DATA_HOME", join(arena, home, ".local/share/locum"));
    paths->state_dir = xdg_folder(arena, "XDG_STATE_HOME", join(arena, home, ".local/state/locum"));
    /* Never /tmp, where another user could get there first. */
    paths->run_dir = xdg_folder(arena, "XDG_RUNTIME_DIR", join(arena, paths->state_dir, "run"));
}

bool paths_find(struct paths *out, struct err *err)
{
    const char *home = getenv("LOCUM_HOME");
    struct arena *arena = &out->arena;

    *out = (struct paths){ 0 };
    if (home && home[0]) {
        if (!path_absolute(home, NULL, arena, &home, err))
            return fail_context(err, "LOCUM_HOME");
        out->config_dir = out->state_dir = home;
        out->data_dir = join(arena, home, "data");
        out->run_dir = join(arena, home, "run");
    } else {
        home = home_folder();
        if (!find_service_folders(out, home))
            find_xdg_folders(out, home);
    }
    out->config_file = join(arena, out->config_dir, "config.json");
    if (!out->service)
        out->key_file = join(arena, out->config_dir, "key");
    out->store_file = join(arena, out->data_dir, "store.db");
    out->spool_dir = join(arena, out->data_dir, "spool");
    out->open_runs_dir = join(arena, out->data_dir, "runs");
    out->ca_file = join(arena, out->state_dir, "ca.pem");
    out->log_file = join(arena, out->state_dir, "locum.log");
    out->admin_socket = join(arena, out->run_dir, "admin.sock");
    out->run_socket = join(arena, out->run_dir, "run.sock");
    out->lock_file = join(arena, out->run_dir, "lock");

    if (out->config_file && out->key_file && out->store_file && out->spool_dir && out->ca_file &&
        out->log_file && out->admin_socket && out->run_socket && out->lock_file &&
        out->open_runs_dir)
        return true;
    err_set(err, &ERR_INVALID, "there is no home folder, or its path is too long");
    return fail_hint(err, "Set LOCUM_HOME to a folder for Locum's files.");
}

void paths_free(struct paths *paths)
{
    arena_free(&paths->arena);
    *paths = (struct paths){ 0 };
}

bool paths_create(const struct paths *paths, struct err *err)
{
    const char *folders[] = { paths->config_dir, paths->data_dir, paths->spool_dir,
                              paths->state_dir, paths->run_dir };
    struct stat status;

    for (size_t i = 0; i < COUNT(folders); i++) {
        if (!folder_make(folders[i], err))
            return false;
    }
    if (stat(paths->run_dir, &status) != 0)
        return fail_errno(err, "cannot read %s", paths->run_dir);
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH))) {
        err_set(err, &ERR_INVALID, "another user can write to %s", paths->run_dir);
        return fail_hint(err, "It holds Locum's sockets: make it yours, with mode 700.");
    }
    return true;
}
