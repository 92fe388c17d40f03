#include "common/stubs.h"

#include "common/policy/secret.h"

bool is_stub_path(struct slice path)
{
    if (path.len == 0 || path.len > STUB_PATH_MAX_LEN || slice_ends(path, S("/")))
        return false;
    while (path.len) {
        struct slice name = slice_take_until(&path, '/');

        if (name.len == 0 || slice_is(name, ".") || slice_is(name, ".."))
            return false;
        for (size_t i = 0; i < name.len; i++) {
            if (!ascii_is_alnum(name.ptr[i]) && !ascii_in(name.ptr[i], "._-"))
                return false;
        }
    }
    return true;
}

bool stub_path_leads_to(struct slice path, struct slice file)
{
    return slice_take_prefix(&file, path) && (file.len == 0 || file.ptr[0] == '/');
}

const json_t *stubs_of(const json_t *token)
{
    const json_t *files = json_object_get(token, "files");

    return json_array_size(files) ? files : NULL;
}

static bool is_valid(const json_t *file)
{
    struct slice path = json_slice(json_object_get(file, "path"));
    const json_t *keep = json_object_get(file, "keep");
    bool valid = is_stub_path(path);
    const char *variable;
    json_t *target;

    json_object_foreach (json_object_get(file, "env"), variable, target) {
        valid = valid && is_variable_name(slice_of(variable)) && is_stub_path(json_slice(target)) &&
                stub_path_leads_to(json_slice(target), path);
    }
    for (size_t i = 0; i < json_array_size(keep); i++) {
        struct slice name = json_slice(json_array_get(keep, i));

        valid = valid && is_stub_path(name) && !slice_has(name, '/');
    }
    return valid;
}

bool stubs_validate(const json_t *token, struct err *err)
{
    const json_t *files = stubs_of(token);

    for (size_t i = 0; i < json_array_size(files); i++) {
        if (!is_valid(json_array_get(files, i)))
            return fail(err, &ERR_INVALID, "the broker's answer has a malformed stub file");
    }
    return true;
}
