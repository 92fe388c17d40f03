/* The files and programs that config.json and Locum's variables name. Locum reads and runs them,
 * outside. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/output.h"
#include "clients/private_files.h"
#include "clients/view/internal.h"

/* A command's arguments may name its script, a key, or what the key decrypts. */
static bool hide_arguments(struct view *view, char *const *words, struct err *err)
{
    char path[PATH_MAX];
    struct stat status;

    for (char *const *word = words + 1; *word; word++) {
        const char *equals = (*word)[0] == '-' ? strchr(*word, '=') : NULL;
        const char *named = equals ? equals + 1 : *word;

        if (!path_join(view->request->paths->config_dir, named, path))
            continue;
        bool exists = stat(path, &status) == 0;
        if ((exists ? S_ISREG(status.st_mode) : errno == ENOENT && named[0] == '/') &&
            !plan_hide(&view->plan, path, exists ? MISSING_IGNORE : MISSING_FILE, err))
            return false;
    }
    return true;
}

static bool guard_command(struct view *view, char *const *words, const char *search_path,
                          struct err *err)
{
    char path[PATH_MAX];

    if (!strchr(words[0], '/'))
        return protect_on_path(view, search_path, words[0], err) &&
               hide_arguments(view, words, err);
    return (!path_join(view->request->paths->config_dir, words[0], path) ||
            plan_protect(&view->plan, path, MISSING_FILE, BLANK_STAND_IN, err)) &&
           hide_arguments(view, words, err);
}

/* An agent can make the broker run a source's command, so it must not add to that command's PATH.
 */
static bool protect_folders(struct view *view, const char *search_path, struct err *err)
{
    char folder[PATH_MAX];

    for (struct slice rest = slice_of(search_path); rest.len > 0;) {
        if (slice_to_string(slice_take_until(&rest, ':'), folder, sizeof(folder)) &&
            !plan_protect(&view->plan, folder, MISSING_FOLDER, NULL, err))
            return false;
    }
    return true;
}

/* A mask ends when its file is replaced, which is how a source's file is usually renewed. So its
 * folder is hidden, unless the command needs that: then *stays_shown is set. */
static bool hide_folder_of(struct view *view, const char *file, bool *stays_shown, struct err *err)
{
    char folder[PATH_MAX];
    struct route route;

    if (!path_join("/", file, folder) || !path_go_up(folder))
        return true;
    if (!route_find(folder, &view->plan.arena, &route, err))
        return false;
    if (route.error || !plan_shows(&view->plan, route.path))
        return true;

    bool is_needed = plan_writes(&view->plan, route.path) ||
                     plan_cover(&view->plan, route.path)->granted || !strchr(route.path + 1, '/') ||
                     strcmp(route.path, view->workspace.home) == 0;
    for (size_t i = 0; !is_needed && i < view->plan.count; i++) {
        const struct mount *mount = view->plan.mounts[i];

        is_needed = mount->granted && path_within(mount->path, route.path);
    }
    *stays_shown |= is_needed;
    return is_needed || plan_hide(&view->plan, route.path, MISSING_IGNORE, err);
}

static bool hide_source_file(struct view *view, struct slice mountinfo, const struct source *source,
                             struct err *err)
{
    struct route route;
    bool stays_shown = false;

    if (!route_find(source->file, &view->plan.arena, &route, err) ||
        !hide_folder_of(view, source->file, &stays_shown, err) ||
        (!route.error && !hide_folder_of(view, route.path, &stays_shown, err)))
        return false;
    if (stays_shown)
        print_warning("if %s is replaced during the run, the command can read the new value of "
                      "the secret %s; keep that file in a folder that the sandbox does not show",
                      source->file, source->name);
    return hide_everywhere(view, mountinfo, source->file, MISSING_FILE, err);
}

static bool guard_source(struct view *view, struct slice mountinfo, const struct source *source,
                         struct err *err)
{
    if (source->file)
        return hide_source_file(view, mountinfo, source, err);
    return protect_folders(view, source->search_path, err) &&
           guard_command(view, source->command, source->search_path, err);
}

/* What `locum` showed its broker. A pipe with no name has been read to its end. */
static bool hide_login(struct view *view, struct slice mountinfo, const char *variable,
                       bool is_renewed, struct err *err)
{
    const char *named = getenv(variable), *path;
    char real[PATH_MAX];
    struct stat file, input;
    bool stays_shown = false;

    if (!named || !named[0])
        return true;
    if (!path_absolute(named, NULL, &view->plan.arena, &path, err))
        return fail_context(err, "%s", variable);
    if (stat(path, &file) != 0)
        return true;
    if (S_ISREG(file.st_mode) && fstat(STDIN_FILENO, &input) == 0 && input.st_dev == file.st_dev &&
        input.st_ino == file.st_ino) {
        err_set(err, &ERR_INVALID, "the command's input is the file of %s", variable);
        return fail_hint(err, "It could read that. Name the file itself, or pipe it in.");
    }
    if (!realpath(path, real))
        return true;
    return (!is_renewed || hide_folder_of(view, path, &stays_shown, err)) &&
           hide_everywhere(view, mountinfo, path, MISSING_IGNORE, err);
}

static bool protect_roots(struct view *view, const char *named, struct err *err)
{
    const char *path;

    return !named || (path_absolute(named, NULL, &view->plan.arena, &path, err) &&
                      plan_protect(&view->plan, path, MISSING_IGNORE, NULL, err));
}

bool configured_hide(struct view *view, struct slice mountinfo, struct err *err)
{
    OWNED(config_free) struct config config = { 0 };

    if (!config_load(view->request->paths, &config, err) ||
        !hide_login(view, mountinfo, "LOCUM_KEY_FILE", false, err) ||
        !hide_login(view, mountinfo, "LOCUM_OIDC_TOKEN_FILE", true, err) ||
        !protect_roots(view, view->request->api->ca_file, err) ||
        !protect_roots(view, config.join.ca_file, err))
        return false;

    const struct private_files files = private_files_of(&config);

    for (size_t i = 0; i < COUNT(files.items); i++) {
        if (!hide_everywhere(view, mountinfo, files.items[i], MISSING_FILE, err))
            return false;
    }
    for (size_t i = 0; i < config.egress.ca_file_count; i++) {
        if (!plan_protect(&view->plan, config.egress.ca_files[i], MISSING_IGNORE, NULL, err))
            return false;
    }
    for (size_t i = 0; i < config.sources.count; i++) {
        if (!guard_source(view, mountinfo, &config.sources.items[i], err))
            return fail_context(err, "the source '%s'", config.sources.items[i].name);
    }
    return config.store.method != UNLOCK_COMMAND ||
           guard_command(view, config.store.key_command, getenv("PATH"), err);
}
