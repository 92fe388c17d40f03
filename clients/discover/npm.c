#include "clients/discover/internal.h"
#include "common/json_memory.h"

/* Small, and a dependency of so much that every mirror has it. */
#define SAMPLE_PACKAGE "ms"

static bool find_file_host(struct discovery *found, struct slice registry, struct err *err)
{
    OWNED(buf_free) struct buf page = BUF(ANSWER_MAX_LEN);
    OWNED(json_release) json_t *package = NULL;

    if (!probe_index(found, registry, SAMPLE_PACKAGE,
                     "Accept: application/vnd.npm.install-v1+json, application/json", &page, err))
        return false;
    if (page.len == 0)
        return true;
    if (!json_try_parse(buf_slice(&page), 0, &package, NULL, err))
        return false;

    const json_t *latest = json_object_get(json_object_get(package, "dist-tags"), "latest");
    const json_t *version =
        json_object_get(json_object_get(package, "versions"), json_string_value(latest));
    const json_t *tarball = json_object_get(json_object_get(version, "dist"), "tarball");
    if (!json_is_string(tarball))
        return fail(err, &ERR_INVALID, "the registry's answer names no tarball");
    return probe_file(found, json_slice(tarball), "the registry's tarball links", err);
}

bool discover_npm(struct discovery *found, struct err *err)
{
    OWNED(json_release) json_t *settings = NULL;
    const char *key = NULL;
    json_t *value = NULL;

    if (!ask_client_json(WORDS("npm", "config", "list", "--json", "--no-update-notifier"), NULL,
                         &settings, err))
        return false;

    struct slice registry = json_slice(json_object_get(settings, "registry"));
    if (registry.len == 0)
        return fail(err, &ERR_INVALID,
                    "npm does not show its registry, as when that has a password");
    if (!add_index(found, registry, "npm config: registry", err))
        return false;
    json_object_foreach (settings, key, value) {
        if (key[0] == '@' && slice_ends(slice_of(key), S(":registry")) &&
            !add_index(found, json_slice(value), "npm config: a scope's registry", err))
            return false;
    }
    return find_file_host(found, registry, err);
}
