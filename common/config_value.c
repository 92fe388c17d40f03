#include "common/config_value.h"

#include "common/clock.h"
#include "common/paths.h"

#define COMMAND_MAX_WORDS 64

bool config_get_duration(const json_t *section, const char *key, int64_t min_ms, int64_t max_ms,
                         int64_t *out, struct err *err)
{
    const json_t *value = json_object_get(section, key);
    char min[DURATION_TEXT_SIZE], max[DURATION_TEXT_SIZE];
    double ms = json_is_number(value) ? json_number_value(value) * 1000 : -1;

    if (!value || json_is_null(value))
        return true;
    if (json_is_string(value)) {
        if (!duration_parse(json_slice(value), out, err))
            return fail_context(err, "%s", key);
        ms = (double)*out;
    }
    if (ms >= (double)min_ms && ms <= (double)max_ms) {
        *out = (int64_t)ms;
        return true;
    }
    duration_format(min_ms, min);
    duration_format(max_ms, max);
    return fail(err, &ERR_INVALID, "'%s' must be a duration from %s to %s", key, min, max);
}

bool config_get_path(const json_t *section, const char *key, const char *base_dir,
                     struct arena *arena, const char **out, struct err *err)
{
    const char *path = NULL;

    return json_get_string(section, key, &path, err) &&
           (!path || path_absolute(path, base_dir, arena, out, err) ||
            fail_context(err, "%s", key));
}

bool config_get_command(const json_t *section, const char *key, struct arena *arena, char ***out,
                        struct err *err)
{
    json_t *words = NULL;

    if (!json_get_array(section, key, COMMAND_MAX_WORDS, &words, err))
        return fail_hint(err, "No shell is run. Give each word: [\"pass\", \"show\", \"NAME\"].");
    if (!words)
        return true;
    if (json_slice(json_array_get(words, 0)).len == 0)
        return fail(err, &ERR_INVALID, "'%s' must start with a program's name", key);

    char **argv = arena_alloc(arena, json_array_size(words) + 1, sizeof(*argv));
    if (!argv)
        return fail_memory(err);
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (!json_is_string(json_array_get(words, i)))
            return fail(err, &ERR_INVALID, "'%s' must be a list of strings", key);
        argv[i] = arena_string(arena, json_slice(json_array_get(words, i)));
        if (!argv[i])
            return fail_memory(err);
    }
    *out = argv;
    return true;
}
