#include "clients/run/stubs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "clients/output.h"
#include "clients/view/route.h"
#include "common/file.h"

#define MARK ".locum-stubs"
#define FOLDER_PREFIX "stubs-"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define WALK_MAX_OPEN 16

static struct slice path_of(const json_t *file)
{
    return json_slice(json_object_get(file, "path"));
}

/* Writing. */

/* Makes the folders above *path, and leaves its last name. Caller closes the result. */
static int open_parent(int top, struct slice *path)
{
    int folder = openat(top, ".", OPEN_FOLDER);

    while (folder >= 0 && slice_has(*path, '/')) {
        OWNED(fd_close) int above = folder;
        char name[STUB_PATH_MAX_LEN + 1];

        if (!slice_to_string(slice_take_until(path, '/'), name, sizeof name) ||
            (mkdirat(above, name, 0700) != 0 && errno != EEXIST))
            return -1;
        folder = openat(above, name, OPEN_FOLDER | O_NOFOLLOW);
    }
    return folder;
}

bool stub_write(int folder, const json_t *file)
{
    struct slice rest = path_of(file);
    OWNED(fd_close) int parent = open_parent(folder, &rest);
    const char *name = (const char *)rest.ptr;

    if (parent < 0 || (unlinkat(parent, name, 0) != 0 && errno != ENOENT))
        return false;

    OWNED(fd_close) int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0 && fd_write_all(fd, json_slice(json_object_get(file, "content")));
}

static bool write_all(const json_t *files, const char *folder, struct err *err)
{
    OWNED(fd_close) int top = open(folder, OPEN_FOLDER);

    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);

        if (top < 0 || !stub_write(top, file))
            return fail_errno(err, "cannot write %s/%.*s", folder, SLICE_ARG(path_of(file)));
    }
    return true;
}

/* A run with no sandbox. */

/* Where the client would have looked for the file. False if there is no telling. */
static bool find_usual_folder(const json_t *file, const char *inner, char out[PATH_MAX])
{
    const char *variable, *home = absolute_variable("HOME");
    json_t *target;

    json_object_foreach (json_object_get(file, "env"), variable, target) {
        if (slice_is(json_slice(target), inner) && absolute_variable(variable))
            return path_join("/", absolute_variable(variable), out);
    }
    return home && path_join(home, inner, out);
}

/* A variable that names the stub's folder takes the client away from its settings too. */
static bool link_kept(const json_t *file, const char *folder, struct err *err)
{
    const json_t *keep = json_object_get(file, "keep");
    char inner[STUB_PATH_MAX_LEN + 1], usual[PATH_MAX], beside[PATH_MAX];
    char *slash = slice_to_string(path_of(file), inner, sizeof inner) ? strrchr(inner, '/') : NULL;

    if (!slash)
        return true;
    *slash = '\0';
    if (!find_usual_folder(file, inner, usual) || !path_join(folder, inner, beside))
        return true;
    for (size_t i = 0; i < json_array_size(keep); i++) {
        const char *name = json_string_value(json_array_get(keep, i));
        char own[PATH_MAX], link[PATH_MAX];

        if (entry_type(usual, name) && path_join(usual, name, own) &&
            path_join(beside, name, link) && symlink(own, link) != 0 && errno != EEXIST)
            return fail_errno(err, "cannot make the link %s", link);
    }
    return true;
}

static bool is_empty(const char *path)
{
    DIR *folder = opendir(path);
    size_t count = 0;

    if (!folder)
        return false;
    while (count <= 2 && readdir(folder))
        count++;
    closedir(folder);
    return count <= 2;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path) != 0 && errno != ENOENT ? -1 : 0;
}

static void remove_folder(const char *path)
{
    if (nftw(path, remove_entry, WALK_MAX_OPEN, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) &&
        errno != ENOENT)
        print_warning("cannot remove %s: %s", path, strerror(errno));
}

/* Those of runs that were killed. A run locks its own before it puts anything there. */
static void remove_abandoned(const char *run_dir)
{
    DIR *folder = opendir(run_dir);
    char path[PATH_MAX];

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!slice_starts(slice_of(entry->d_name), S(FOLDER_PREFIX)) ||
            !path_join(run_dir, entry->d_name, path))
            continue;

        OWNED(fd_close) int lock = open(path, OPEN_FOLDER | O_NOFOLLOW);
        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 && !is_empty(path))
            remove_folder(path);
    }
    closedir(folder);
}

bool stubs_lay_out(const json_t *token, struct environment *environment,
                   struct stubs_folder *folder, struct err *err)
{
    OWNED(paths_free) struct paths paths = { 0 };
    const json_t *files = stubs_of(token);
    char made[PATH_MAX];

    *folder = (struct stubs_folder){ .lock = -1 };
    if (!files)
        return true;
    /* Here no sandbox can see them, whatever it is granted. */
    if (!paths_find(&paths, err) || !paths_create(&paths, err))
        return false;
    remove_abandoned(paths.run_dir);
    if (!path_join(paths.run_dir, FOLDER_PREFIX "XXXXXX", made) || !mkdtemp(made))
        return fail_errno(err, "cannot make a folder in %s", paths.run_dir);
    folder->path = strdup(made);
    if (!folder->path)
        return fail_memory(err);
    folder->lock = open(made, OPEN_FOLDER);
    if (folder->lock < 0 || flock(folder->lock, LOCK_EX) != 0)
        return fail_errno(err, "cannot lock %s", made);
    if (!write_all(files, made, err))
        return false;
    for (size_t i = 0; i < json_array_size(files); i++) {
        if (!link_kept(json_array_get(files, i), made, err) ||
            !stub_set_variables(json_array_get(files, i), made, environment, err))
            return false;
    }
    return true;
}

void stubs_remove(struct stubs_folder *folder)
{
    if (!folder->path)
        return;
    remove_folder(folder->path);
    fd_close(&folder->lock);
    string_free(&folder->path);
}

/* A folder of the user's. */

bool stubs_export(const json_t *token, const char *folder, struct err *err)
{
    char mark[PATH_MAX];

    if (!path_join(folder, MARK, mark))
        return fail(err, &ERR_INVALID, "the path of the stubs' folder is too long");
    if (!folder_make(folder, err))
        return false;
    if (!entry_type(folder, MARK)) {
        if (!is_empty(folder)) {
            err_set(err, &ERR_CONFLICT, "%s is not a folder that is empty, or holds stubs", folder);
            return fail_hint(err, "Name a new one: a stub must not replace a real login.");
        }
        if (!file_write(mark, S(""), 0600, err))
            return false;
    }
    return write_all(stubs_of(token), folder, err);
}
