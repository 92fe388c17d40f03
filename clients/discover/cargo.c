/* Stable Cargo has no command that prints its configuration, so this reads the files. */
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/discover/internal.h"
#include "clients/discover/toml.h"
#include "common/file.h"
#include "common/json_memory.h"
#include "common/paths.h"
#include "common/textfile.h"

#define DEFAULT_SOURCE "crates-io"
#define MAX_REPLACEMENTS 8

struct cargo {
    const char *home;
    json_t *settings; /* by dotted key */
    struct arena arena;
};

static void cargo_free(struct cargo *cargo)
{
    json_decref(cargo->settings);
    arena_free(&cargo->arena);
}

static bool read_config(struct cargo *cargo, const char *folder, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(ANSWER_MAX_LEN);
    const char *path = NULL;

    /* Where both exist, Cargo reads the one with the older name. */
    if (!path_absolute("config", folder, &cargo->arena, &path, err) ||
        (!file_exists(path) && !path_absolute("config.toml", folder, &cargo->arena, &path, err)))
        return false;
    return !file_exists(path) || (textfile_read(path, &text, err) &&
                                  toml_collect_strings(buf_slice(&text), cargo->settings, err));
}

/* Nearest first: those of the working folder and its parents, then the one in Cargo's home. */
static bool read_configs(struct cargo *cargo, struct err *err)
{
    OWNED(string_free) char *folder = realpath(".", NULL);
    const char *home = getenv("CARGO_HOME"), *path = NULL;

    if (!folder)
        return fail_errno(err, "cannot find the working folder");
    for (char *slash = folder; slash;) {
        if (!path_absolute(".cargo", folder[0] ? folder : "/", &cargo->arena, &path, err) ||
            !read_config(cargo, path, err))
            return false;
        slash = strrchr(folder, '/');
        if (slash)
            *slash = '\0';
    }
    return (home && home[0]
                ? path_absolute(home, NULL, &cargo->arena, &cargo->home, err)
                : path_absolute(".cargo", getenv("HOME"), &cargo->arena, &cargo->home, err)) &&
           read_config(cargo, cargo->home, err);
}

/* The value of TABLE.NAME.KEY, or NULL. */
static const char *setting(const struct cargo *cargo, const char *table, const char *name,
                           const char *key)
{
    OWNED(buf_free) struct buf dotted = BUF(URL_MAX_LEN);

    buf_printf(&dotted, "%s.%s.%s", table, name, key);
    return json_string_value(json_object_get(cargo->settings, buf_string(&dotted)));
}

/* An index's config.json has in "dl" the start of its files' URLs, or a template for them. */
static bool add_download_host(struct discovery *found, struct slice config, struct err *err)
{
    OWNED(json_release) json_t *document = NULL;

    if (!json_try_parse(config, 0, &document, NULL, err))
        return false;
    const json_t *url = json_object_get(document, "dl");
    if (!json_is_string(url))
        return fail(err, &ERR_INVALID, "the index's config.json has no \"dl\"");
    return add_file_host(found, json_slice(url), "\"dl\" in the index's config.json", err);
}

static bool add_registry(struct discovery *found, struct slice url, const char *from,
                         struct err *err)
{
    OWNED(buf_free) struct buf config = BUF(ANSWER_MAX_LEN);

    if (!slice_take_prefix(&url, S("sparse+"))) {
        add_doubt(found, "an index in %s is a git repository, and is left out", from);
        return true;
    }
    return add_index(found, url, from, err) &&
           probe_index(found, url, "config.json", "Accept: application/json", &config, err) &&
           (config.len == 0 || add_download_host(found, buf_slice(&config), err));
}

/* path is …/HOST-HASH/config.json. */
static bool add_cached(struct discovery *found, const char *path, struct err *err)
{
    OWNED(buf_free) struct buf config = BUF(ANSWER_MAX_LEN);
    OWNED(buf_free) struct buf url = BUF(URL_MAX_LEN);
    struct slice host = slice_make(path, (size_t)(strrchr(path, '-') - path));

    while (slice_has(host, '/'))
        slice_take_until(&host, '/');
    buf_printf(&url, "https://%.*s", SLICE_ARG(host));
    return add_index(found, buf_slice(&url), path, err) && textfile_read(path, &config, err) &&
           add_download_host(found, buf_slice(&config), err);
}

/* Cargo tells its default index only by naming a folder of its cache after the host. */
static bool add_default(struct discovery *found, struct cargo *cargo, struct err *err)
{
    OWNED(globfree) glob_t matches = { 0 };
    const char *pattern = NULL;

    if (!path_absolute("registry/index/*crates*-*/config.json", cargo->home, &cargo->arena,
                       &pattern, err))
        return false;
    if (glob(pattern, 0, NULL, &matches) != 0)
        return fail(err, &ERR_INVALID,
                    "no registry replaces its default one, which is unknown until 'cargo fetch' "
                    "has downloaded a crate");
    return add_cached(found, matches.gl_pathv[0], err);
}

static bool add_default_or_replacement(struct discovery *found, struct cargo *cargo,
                                       struct err *err)
{
    const char *name = DEFAULT_SOURCE;

    for (int i = 0; i < MAX_REPLACEMENTS && setting(cargo, "source", name, "replace-with"); i++)
        name = setting(cargo, "source", name, "replace-with");
    if (strcmp(name, DEFAULT_SOURCE) == 0)
        return add_default(found, cargo, err);

    /* Otherwise it is a folder, or one of the registries. */
    const char *url = setting(cargo, "source", name, "registry");
    return !url || add_registry(found, slice_of(url), "Cargo's configuration: source", err);
}

bool discover_cargo(struct discovery *found, struct err *err)
{
    OWNED(cargo_free) struct cargo cargo = { .settings = json_object() };
    const char *key = NULL;
    json_t *url = NULL;

    if (!read_configs(&cargo, err) || !add_default_or_replacement(found, &cargo, err))
        return false;
    json_object_foreach (cargo.settings, key, url) {
        if (slice_starts(slice_of(key), S("registries.")) &&
            slice_ends(slice_of(key), S(".index")) &&
            !add_registry(found, json_slice(url), "Cargo's configuration: registries", err))
            return false;
    }
    for (char **variable = environ; *variable; variable++) {
        struct slice value = slice_of(*variable), name = slice_take_until(&value, '=');

        if (slice_starts(name, S("CARGO_REGISTRIES_")) && slice_ends(name, S("_INDEX")) &&
            !add_registry(found, value, "a CARGO_REGISTRIES_ variable", err))
            return false;
    }
    return true;
}
